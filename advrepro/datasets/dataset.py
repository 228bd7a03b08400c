"""A data set in memory, with all that its two views need to know about it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows `X` and labels `y`, with the values that the source gives them.

    `positive` is the label that `two_class` sets against the rest, and `svm_range` the range to
    which it scales each feature (None: as they are). Where the source publishes a split, the first
    `n_train` rows are for training. `files` maps each file that was read to its SHA-256. A
    user's file has a `path`, the name of its `label` column, the columns `ignored`, the 0/1
    features of each text column's `categories`, and `notes` on what was done to it.
    """

    name: str
    X: np.ndarray
    y: np.ndarray
    feature_names: tuple[str, ...]
    positive: Any
    svm_range: tuple[int, int] | None = (-1, 1)
    n_train: int | None = None
    image_shape: tuple[int, int] | None = None
    subset: bool = False
    label: str = "label"
    path: Path | None = None
    files: dict[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """The name for tables and figures, which says so when rows of the real set are missing."""
        return f"{self.name} (subset)" if self.subset else self.name

    @property
    def sha256(self) -> str:
        """A hash of the values and of the rules for using them, whatever file they came from."""
        rules = [self.X.shape, self.X.dtype.name, self.feature_names, self.positive]
        rules += [self.svm_range, self.n_train, self.image_shape, self.subset]
        digest = hashlib.sha256(ascii([*rules, self.y.tolist()]).encode())
        digest.update(np.ascontiguousarray(self.X).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        rows, features = self.X.shape
        return f"{self.title}: {rows:,} rows, {features:,} features, {len(set(self.y))} classes"
