"""Two defences against wrong labels, as scikit-learn classifiers that wrap an SVC."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from advrepro.flips.arithmetic import on_grid
from advrepro.flips.kernels import kernel_of, svm_or_default


def retrain(svm: BaseEstimator, X: ArrayLike, y: ArrayLike) -> BaseEstimator:
    """A copy of `svm` fitted to (X, y), or a constant classifier if flips have left one class."""
    return (clone(svm) if len(np.unique(y)) > 1 else DummyClassifier()).fit(X, y)


class _TwoClassDefense(ClassifierMixin, BaseEstimator):
    def _read(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Validate training data, set `classes_`, and return the labels as -1 and +1."""
        rows, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise ValueError(f"Only binary classification is supported; y has {count} class(es).")
        return rows, 2.0 * codes - 1

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row, in the labels given to `fit`."""
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class LabelNoiseSVC(_TwoClassDefense):
    """LN-SVM (Biggio, Nelson and Laskov 2011): an SVM that expects random flips.

    With S = 4 noise_rate (1 - noise_rate), it trains `svm` on (1 - S) K + S diag(K), which
    spreads the weight over more rows, and predicts with the plain kernel K. It models random
    noise only, and makes no promise against chosen flips.
    """

    def __init__(self, svm: SVC | None = None, noise_rate: float = 0.1) -> None:
        self.svm = svm
        self.noise_rate = noise_rate

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the corrected Gram matrix."""
        rows, signs = self._read(X, y)
        svm = svm_or_default(self.svm)
        self.kernel_ = kernel_of(svm, rows)
        fitted = clone(svm).set_params(kernel="precomputed")
        fitted.fit(self.kernel_.gram(rows, self.noise_rate), signs)
        self.support_vectors_ = rows[fitted.support_]
        self.dual_coef_, self.intercept_ = fitted.dual_coef_, fitted.intercept_
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """f at each row: positive for `classes_[1]`."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        return self.dual_coef_[0] @ self.kernel_(self.support_vectors_, rows) + self.intercept_[0]


class SanitizedSVC(_TwoClassDefense):
    """Relabel each row that its nearest neighbours outvote, then train `svm`.

    A row takes the other label when at least the share `agreement` of its `n_neighbors` nearest
    rows hold it (after Paudice, Munoz-Gonzalez and Lupu 2018, with one pass). This undoes lone
    flips, but flips that sit together outvote their honest neighbours. `relabelled_` lists the
    rows that changed.
    """

    def __init__(
        self, svm: SVC | None = None, n_neighbors: int = 9, agreement: float = 0.75
    ) -> None:
        self.svm = svm
        self.n_neighbors = n_neighbors
        self.agreement = agreement

    def voters(self, X: np.ndarray) -> np.ndarray:
        """The indices of each row's nearest other rows."""
        if not 0.5 < self.agreement <= 1:
            raise ValueError(f"agreement must be above 0.5 and at most 1, not {self.agreement!r}.")
        finder = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(X) - 1))
        return finder.fit(on_grid(X)).kneighbors(return_distance=False)

    def sanitize(self, signs: np.ndarray, voters: np.ndarray) -> np.ndarray:
        """Labels of -1 and +1 after the vote."""
        size = voters.shape[1]
        against = (size - signs * (signs[voters] @ np.ones(size))) / 2
        return np.where(against / size >= self.agreement, -signs, signs)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Hold the vote, and train on its outcome."""
        rows, signs = self._read(X, y)
        sanitized = self.sanitize(signs, self.voters(rows))
        self.relabelled_ = np.flatnonzero(sanitized != signs)
        self.estimator_ = retrain(svm_or_default(self.svm), rows, sanitized)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """f at each row: positive for `classes_[1]`."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        if isinstance(self.estimator_, DummyClassifier):
            return self.estimator_.predict(rows)
        return self.estimator_.decision_function(rows)
