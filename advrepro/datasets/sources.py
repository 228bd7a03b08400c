"""Find a set of the catalogue: in ADVREPRO_DATA, in the package, or by downloading it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from advrepro.datasets.catalogue import CATALOGUE
from advrepro.datasets.dataset import Dataset
from advrepro.datasets.formats import DAMAGE, file_hash, read_published
from advrepro.storage import cache_folder

BUNDLE = Path(__file__).parent / "bundled"

BREAST_CANCER_FEATURES = (
    *("sample number", "clump thickness", "cell size", "cell shape", "marginal adhesion"),
    *("epithelial size", "bare nuclei", "bland chromatin", "normal nucleoli", "mitoses"),
)


class DataUnavailable(OSError):
    """A set is not on this machine, and could not be downloaded."""


def load_named(name: str, source: str) -> Dataset:
    """The first copy of a set that `source` allows; see `load`."""
    entry = CATALOGUE[name]
    folder = entry.part_of or name
    bundled = (BUNDLE / f"{name}.npz").exists()
    if bundled and source == "bundled":
        return _read_bundled(name)

    if root := os.environ.get("ADVREPRO_DATA"):
        if not Path(root).expanduser().is_dir():
            raise NotADirectoryError(f"ADVREPRO_DATA is {root}, which is not a folder.")
        for names in (entry.files, entry.other_files):
            if paths := _present(Path(root).expanduser() / folder, names):
                return _read(name, paths)

    downloads = cache_folder() / "data" / folder
    if paths := _present(downloads, entry.files):
        try:
            return _read_download(name, paths)
        except ValueError:
            pass  # Damaged since it was downloaded, so it counts as absent.
    if bundled:
        data = _read_bundled(name)
        if source == "auto" or not data.subset:
            return data
    return _download(name, downloads)


def _present(folder: Path, names: Iterable[str]) -> list[Path]:
    paths = [folder / name for name in names]
    return paths if all(path.is_file() for path in paths) else []


def _read_bundled(name: str) -> Dataset:
    path = BUNDLE / f"{name}.npz"
    with np.load(path) as arrays:
        X, y, n_train = arrays["X"], arrays["y"], int(arrays["n_train"])
    if CATALOGUE[name].image_shape is None:
        X = X.astype(float)
    if name in ("letter", "satimage"):
        # The LIBSVM collection scales these two to [-1, 1], satimage by its training rows alone.
        rows = X[:n_train] if name == "satimage" else X
        low, high = rows.min(axis=0), rows.max(axis=0)
        X = 2 * (X - low) / (high - low) - 1
    return _dataset(name, X, y, n_train or None, [path])


def _read(name: str, paths: list[Path]) -> Dataset:
    entry = CATALOGUE[name]
    try:
        parts = read_published(paths, entry.shape[1])
        if any(X.shape != (len(y), entry.shape[1]) or not len(y) for X, y in parts):
            raise ValueError(f"it should hold rows of {entry.shape[1]} features, with a label each")
        if entry.part_of:
            parts = [(X[keep := np.isin(y, entry.classes)], y[keep]) for X, y in parts]
        X, y = (np.concatenate(arrays) for arrays in zip(*parts))
        if not np.isin(y, entry.classes).all():
            raise ValueError(f"its labels should be among {entry.classes}")
        if not np.isfinite(X).all():
            raise ValueError("it holds values that are not finite")
    except DAMAGE as error:
        files = ", ".join(map(str, paths))
        raise ValueError(f"{files} cannot be read as {name}: {error}") from error
    n_train = len(parts[0][1]) if len(parts) > 1 else None
    if entry.test_rows and len(y) == entry.shape[0]:
        n_train = len(y) - entry.test_rows
    return _dataset(name, X, y, n_train, paths)


def _dataset(
    name: str, X: np.ndarray, y: np.ndarray, n_train: int | None, paths: list[Path]
) -> Dataset:
    entry = CATALOGUE[name]
    numbered = tuple(f"x{index + 1}" for index in range(X.shape[1]))
    return Dataset(
        name,
        X,
        y.astype(np.int64),
        BREAST_CANCER_FEATURES if name == "breast-cancer" else numbered,
        positive=entry.positive,
        svm_range=entry.svm_range,
        n_train=n_train,
        image_shape=entry.image_shape,
        subset=len(y) < entry.shape[0],
        files={path.name: file_hash(path) for path in paths},
    )


def _read_download(name: str, paths: list[Path]) -> Dataset:
    """Read downloaded files, which must have the published hashes, shape and classes."""
    from pooch.hashes import hash_matches

    entry = CATALOGUE[name]
    for path in paths:
        hash_matches(str(path), entry.files[path.name], strict=True, source=path.name)
    data = _read(name, paths)
    if data.X.shape != entry.shape or set(data.y) != set(entry.classes):
        raise ValueError(
            f"it has {len(data.y):,} rows and {len(set(data.y))} classes, "
            f"not {entry.shape[0]:,} and {len(entry.classes)}"
        )
    return data


def _download(name: str, folder: Path) -> Dataset:
    entry = CATALOGUE[name]
    urls = [f"{entry.url}/{file}" for file in entry.files]
    remedy = (
        f"Fetch {' and '.join(urls)} into {folder}, or into the folder "
        f"'{folder.name}' of the one that ADVREPRO_DATA names."
    )
    if os.environ.get("ADVREPRO_OFFLINE", "") not in ("", "0"):
        raise DataUnavailable(f"{name} is not on this machine, and downloads are off. {remedy}")

    import pooch

    fetch = pooch.HTTPDownloader(progressbar=True, timeout=30)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Files get their real names only when the whole set has passed its checks.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
            paths = [Path(staging, file) for file in entry.files]
            for url, path in zip(urls, paths):
                fetch(url, str(path), None)
            data = _read_download(name, paths)
            for path in paths:
                path.replace(folder / path.name)
    except (OSError, ValueError) as error:
        raise DataUnavailable(f"{name} could not be downloaded ({error}). {remedy}") from error
    return data
