"""The two kernels of the paper, read from a scikit-learn SVC."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from advrepro.flips.arithmetic import round_to_float32

MAX_ROWS = 20_000  # One Gram matrix then takes 3.2 GB.
BLOCK_ENTRIES = 2**16  # A block of a matrix that stays in the processor's cache.


class Kernel(NamedTuple):
    """exp(-gamma |a - b|^2), or a . b where gamma is None."""

    gamma: float | None

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """The matrix between the rows of A and of B, built with no temporary of its size."""
        if self.gamma is None:
            # A copy, because for A @ A.T numpy fills one triangle and mirrors it, more slowly.
            return round_to_float32(A @ B.T.copy())
        # Centring keeps a large common offset from cancelling the distances' digits.
        centre = A.mean(axis=0)
        # (a, -|a|^2 / 2, 1) . (b, 1, -|b|^2 / 2) is -|a - b|^2 / 2, in one matrix product.
        left, right = _lifted(A, centre, -2), _lifted(B, centre, -1).T.copy()
        left *= 2 * self.gamma
        matrix = np.empty((len(A), len(B)))
        height = max(64, BLOCK_ENTRIES // len(B))
        for top in range(0, len(A), height):
            block = np.matmul(left[top : top + height], right, out=matrix[top : top + height])
            round_to_float32(np.exp(block, out=block))
        return matrix

    def gram(self, X: np.ndarray, noise_rate: float = 0.0) -> np.ndarray:
        """The training matrix. LN-SVM shrinks it off the diagonal, for an assumed rate of flips."""
        check_size(X, "X")
        if not 0 <= noise_rate < 0.5:
            raise ValueError(f"noise_rate must be at least 0 and below 0.5, not {noise_rate!r}.")
        gram = self(X, X)
        if noise_rate:
            diagonal = gram.diagonal().copy()
            gram *= 1 - 4 * noise_rate * (1 - noise_rate)
            np.fill_diagonal(gram, diagonal)
        return gram


def _lifted(X: np.ndarray, centre: np.ndarray, column: int) -> np.ndarray:
    """Centred rows and two columns of ones, of which `column` is replaced by -|x|^2 / 2."""
    lifted = np.ones((len(X), X.shape[1] + 2))
    centred = np.subtract(X, centre, out=lifted[:, :-2])
    lifted[:, column] = np.einsum("ij,ij->i", centred, centred) / -2
    return lifted


def check_size(X: np.ndarray, name: str) -> None:
    """Refuse more rows than a kernel matrix can be expected to hold."""
    if len(X) > MAX_ROWS:
        raise ValueError(f"{name} has {len(X):,} rows, above the limit of {MAX_ROWS:,}: sample it.")


def svm_or_default(svm: SVC | None) -> SVC:
    """The paper's SVM where none is given: RBF, C = 1 and gamma = 1 / features."""
    return SVC(kernel="rbf", gamma="auto") if svm is None else svm


def kernel_of(svm: SVC, X: np.ndarray) -> Kernel:
    """The kernel that `svm` would use on X. Refuses settings that our solver does not model."""
    if not isinstance(svm, SVC):
        raise TypeError(f"svm must be a scikit-learn SVC, not {type(svm).__name__}.")
    if svm.kernel not in ("linear", "rbf"):
        raise ValueError(f"Unsupported kernel {svm.kernel!r}: use 'linear' or 'rbf'.")
    if svm.class_weight is not None:
        raise ValueError("Unsupported SVM setting class_weight: leave it at None.")
    if svm.max_iter != -1:
        raise ValueError("Unsupported SVM setting max_iter: leave it at -1.")
    if svm.kernel == "linear":
        _check_positive(C=svm.C, tol=svm.tol)
        return Kernel(None)
    gamma = svm.gamma
    if gamma == "auto":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        gamma = 1 / (X.shape[1] * X.var() or 1)
    _check_positive(C=svm.C, tol=svm.tol, gamma=gamma)
    return Kernel(float(gamma))


def _check_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < value < np.inf):
            raise ValueError(f"The SVM's {name} must be a finite positive number, not {value!r}.")
