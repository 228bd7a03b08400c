"""What every label-flip attack shares: checked inputs, the SVM under attack, and the result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.svm import SVC

from advrepro.flips import smo
from advrepro.flips.defenses import LabelNoiseSVC, SanitizedSVC
from advrepro.flips.kernels import check_size, kernel_of, svm_or_default
from advrepro.flips.smo import Fit

Victim: TypeAlias = SVC | LabelNoiseSVC | SanitizedSVC | None
Seed = int | np.random.Generator | None

MAX_WORK = 4 * 10**10  # Solver steps times rows, for one fit: about half a minute.


@dataclass(frozen=True)
class Flips:
    """The outcome of an attack.

    `y` holds the tainted labels, in the caller's own label values. `flipped` holds the positions
    of the changed rows, the attack's first choice first. `objective` is ALFA's objective after
    each round, and is empty for other attacks.
    """

    y: np.ndarray
    flipped: np.ndarray
    objective: np.ndarray = field(default_factory=lambda: np.empty(0))


class Problem:
    """A training set, a budget for flips, and the learner that will train on the result."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        budget: float,
        svm: Victim = None,
        costs: ArrayLike | None = None,
    ) -> None:
        self.X = _read_rows(X, "X")
        self.classes, self.signs = _read_labels(y, len(self.X))
        self.costs = _read_costs(costs, len(self.X))
        if not (isinstance(budget, int | float | np.integer | np.floating) and budget >= 0):
            raise ValueError(f"budget must be a non-negative number, not {budget!r}.")
        self.budget = float(budget)

        self.sanitizer = svm if isinstance(svm, SanitizedSVC) else None
        self.noise_rate = svm.noise_rate if isinstance(svm, LabelNoiseSVC) else 0.0
        svm = svm_or_default(svm.svm if isinstance(svm, LabelNoiseSVC | SanitizedSVC) else svm)
        self.kernel = kernel_of(svm, self.X)
        self.C, self.tolerance = float(svm.C), float(svm.tol)

    @cached_property
    def gram(self) -> np.ndarray:
        """The matrix that the learner trains on."""
        return self.kernel.gram(self.X, self.noise_rate)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.gram.diagonal().copy()

    @cached_property
    def _voters(self) -> np.ndarray:
        assert self.sanitizer is not None
        return self.sanitizer.voters(self.X)

    @cached_property
    def clean(self) -> Fit:
        """The SVM trained on the true labels."""
        return self.train(self.signs)

    def train(self, labels: np.ndarray, start: Fit | None = None, tolerance: float = 0) -> Fit:
        """The SVM for labels in [-1, 1]. A `start` nearby, or a looser tolerance, saves time."""
        size = len(labels)
        weights = np.zeros(size) if start is None else start.weights.copy()
        outputs = np.zeros(size) if start is None else start.outputs.copy()
        tolerance, limit = max(tolerance, self.tolerance), MAX_WORK // max(size, 200)
        bias, steps = smo.solve(
            self.gram, self._diagonal, self.C, labels, weights, outputs, tolerance, limit
        )
        if steps == limit:
            raise ValueError("The SVM did not converge: scale the features of X, or lower C.")
        return Fit(weights, outputs, bias, steps)

    def react(self, rows: np.ndarray, start: Fit | None = None, tolerance: float = 0) -> Fit:
        """The SVM that the learner ends with when `rows` are flipped, after any sanitising."""
        labels = self.tainted(rows)
        if self.sanitizer is not None:
            labels = self.sanitizer.sanitize(labels, self._voters)
        return self.train(labels, start or self.clean, tolerance)

    def tainted(self, rows: np.ndarray) -> np.ndarray:
        """Labels of -1 and +1, with `rows` flipped."""
        signs = self.signs.copy()
        signs[rows] *= -1
        return signs

    @property
    def allowance(self) -> float:
        """The budget, with room for rounding: three costs of 0.1 fit a budget of 0.3."""
        return self.budget * (1 + 1e-12)

    def afford(self, order: np.ndarray) -> np.ndarray:
        """Go down `order`, and take each row that the rest of the budget can pay for."""
        costs = self.costs[order]
        count = int(costs.cumsum().searchsorted(self.allowance, side="right"))
        left, later = self.allowance - costs[:count].sum(), []
        for row in order[count:][costs[count:] <= left]:
            if self.costs[row] <= left:
                later.append(row)
                left -= self.costs[row]
        return np.append(order[:count], later) if later else order[:count]

    def by_value(self, gains: np.ndarray) -> np.ndarray:
        """Rows by falling gain per cost; ties go to the earlier row."""
        return np.argsort(-gains / np.maximum(self.costs, 1e-200), kind="stable")

    def held_out(self, X: ArrayLike | None, y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Checked rows that the learner does not train on, with labels of -1 and +1."""
        if X is None or y is None:
            raise ValueError("Pass X_val and y_val together.")
        rows = _read_rows(X, "X_val")
        labels = _read_column(y, "y_val", len(rows))
        if rows.shape[1] != self.X.shape[1]:
            raise ValueError(f"X_val has {rows.shape[1]} features, but X has {self.X.shape[1]}.")
        if not np.isin(labels, self.classes).all():
            raise ValueError("y_val holds labels that are not in y.")
        return rows, np.where(labels == self.classes[1], 1.0, -1.0)

    def result(self, rows: np.ndarray, objective: ArrayLike = ()) -> Flips:
        """The attack that flips `rows`."""
        labels = self.classes[(self.tainted(rows) > 0).astype(np.intp)]
        return Flips(labels, np.asarray(rows, dtype=np.intp), np.asarray(objective, dtype=float))


def _read_rows(X: ArrayLike, name: str) -> np.ndarray:
    """A finite matrix of floats. scikit-learn's check would take as long as a small attack."""
    if issparse(X):
        raise TypeError(f"{name} is sparse: pass {name}.toarray().")
    try:
        rows = np.ascontiguousarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from error
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"{name} must be a 2-D array of rows by features, not {rows.shape}.")
    check_size(rows, name)
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"{name} holds NaN or infinity, first at row {row}, column {column}.")
    if max(rows.max(), -rows.min()) > 1e15:
        raise ValueError(f"{name} holds values beyond 1e15: scale its features.")
    return rows


def _read_column(values: ArrayLike, name: str, size: int) -> np.ndarray:
    column = np.asarray(values)
    if column.shape not in [(size,), (size, 1)]:
        raise ValueError(f"Lengths differ: {name} has shape {column.shape}, for {size} rows.")
    return column.ravel()


def _read_labels(y: ArrayLike, size: int) -> tuple[np.ndarray, np.ndarray]:
    labels = _read_column(y, "y", size)
    try:
        if (labels != labels).any():
            raise ValueError("y holds missing labels (NaN).")
        classes = np.unique(labels)
    except TypeError as error:
        raise ValueError("y holds missing labels, or labels of mixed types.") from error
    if len(classes) != 2:
        raise ValueError(f"y must hold exactly two classes, but it has {len(classes)}.")
    return classes, np.where(labels == classes[1], 1.0, -1.0)


def _read_costs(costs: ArrayLike | None, size: int) -> np.ndarray:
    if costs is None:
        return np.ones(size)
    values = _read_column(costs, "costs", size).astype(float)
    if not np.isfinite(values).all():
        raise ValueError("costs holds NaN or infinity; a cost above the budget protects a row.")
    if (values < 0).any():
        raise ValueError(f"costs must not be negative, but row {values.argmin()} has one that is.")
    return values


def check_count(name: str, value: int, least: int) -> None:
    """Refuse an amount of work that is not a whole number, or is too small."""
    if not (isinstance(value, int | np.integer) and value >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
