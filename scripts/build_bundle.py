"""Build advrepro/datasets/bundled from Debian's packages.

apt-get download r-cran-mlbench dataset-fashion-mnist
for package in *.deb; do dpkg -x "$package" ROOT; done
pip install rdata
python scripts/build_bundle.py ROOT
"""

import argparse
from pathlib import Path

import numpy as np
import rdata

from advrepro.datasets.formats import read_idx

BUNDLE = Path(__file__).parents[1] / "advrepro/datasets/bundled"

# Our name: mlbench's name, its label column, and the number of training rows.
MLBENCH = {
    "breast-cancer": ("BreastCancer", "Class", 0),
    "dna": ("DNA", "Class", 2000),
    "letter": ("LetterRecognition", "lettr", 15000),
    "satimage": ("Satellite", "classes", 4435),
}
IMAGES = {"train": 4000, "t10k": 1000}


def save(name: str, X: np.ndarray, y: np.ndarray, n_train: int) -> None:
    X = X.astype(np.min_scalar_type(X.max()))
    np.savez_compressed(BUNDLE / f"{name}.npz", X=X, y=y.astype(np.uint8), n_train=n_train)


def main(root: Path) -> None:
    for name, (table_name, label, n_train) in MLBENCH.items():
        path = root / f"usr/lib/R/site-library/mlbench/data/{table_name}.rda"
        table = rdata.read_rda(path, default_encoding="ascii")[table_name].dropna()
        y = table.pop(label).cat.codes.to_numpy() + 1
        X = table.astype(float).to_numpy().astype(int)
        save(name, X, 2 * y if name == "breast-cancer" else y, n_train)

    folder = root / "usr/share/datasets/fashion-mnist"
    X, y = (
        np.concatenate([read_idx(folder / f"{part}-{kind}.gz")[:n] for part, n in IMAGES.items()])
        for kind in ("images-idx3-ubyte", "labels-idx1-ubyte")
    )
    save("fashion-mnist", X.reshape(len(X), -1), y, IMAGES["train"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the bundled data sets.")
    parser.add_argument("root", type=Path, help="where the two Debian packages are unpacked")
    main(parser.parse_args().root)
