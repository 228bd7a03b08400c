"""Arithmetic whose result does not depend on the processor.

BLAS adds in an order that suits the machine, which moves the last bit. The attacks keep choosing
between tied rows, so that bit would decide which labels a given seed flips.
"""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def round_to_float32(matrix: np.ndarray) -> np.ndarray:
    """Drop the digits that differ between machines, in place. LIBSVM keeps no more of a kernel."""
    for row in matrix:
        for column in range(len(row)):
            row[column] = np.float32(row[column])
    return matrix


@njit(cache=True, nogil=True)
def combine(weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """weights @ matrix, added up from the first row to the last."""
    total = np.zeros(matrix.shape[1], matrix.dtype)
    for index in range(len(weights)):
        weight, row = weights[index], matrix[index]
        if weight != 0:
            for column in range(len(total)):
                total[column] += weight * row[column]
    return total


def on_grid(X: np.ndarray) -> np.ndarray:
    """X centred, and each row cut to so few digits that the products of rows are exact.

    Equally distant neighbours then come in the same order everywhere.
    """
    moved, bits = X - np.median(X, axis=0), (53 - X.shape[1].bit_length()) // 2
    _, exponents = np.frexp(np.abs(moved).max(axis=1, keepdims=True))
    return np.ldexp(np.round(np.ldexp(moved, bits - exponents)), exponents - bits)
