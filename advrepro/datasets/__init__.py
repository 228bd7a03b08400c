"""The papers' data sets and users' own files, behind one `load`."""

from collections.abc import Sequence
from pathlib import Path

from advrepro.datasets.catalogue import CATALOGUE
from advrepro.datasets.dataset import Dataset
from advrepro.datasets.sources import DataUnavailable, load_named
from advrepro.datasets.views import split_rows, two_class, unit_split

__all__ = [
    "CATALOGUE",
    "DataUnavailable",
    "Dataset",
    "load",
    "split_rows",
    "two_class",
    "unit_split",
]


def load(
    name_or_path: str | Path,
    label: str | None = None,
    source: str = "auto",
    ignore: Sequence[str] = (),
) -> Dataset:
    """Load a set of the catalogue by name, or a file. Nothing is rescaled.

    A file's `label` column becomes y, and all others but those to `ignore` become X.

    A named set is looked for in ADVREPRO_DATA, among earlier downloads and in the package, and is
    then downloaded. `source="bundled"` looks in the package first, and `source="full"` passes over
    a packaged copy that is only a sample.
    """
    if source not in ("auto", "bundled", "full"):
        raise ValueError(f"source must be 'auto', 'bundled' or 'full', not {source!r}.")
    if isinstance(name_or_path, str) and name_or_path in CATALOGUE:
        if ignore:
            raise ValueError(f"`ignore` is for files, and {name_or_path} is a named set.")
        return load_named(name_or_path, source)

    from advrepro.datasets.files import load_file

    ignore = [ignore] if isinstance(ignore, str) else ignore
    return load_file(Path(name_or_path).expanduser(), label, ignore)
