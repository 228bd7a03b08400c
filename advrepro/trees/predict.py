"""A forest's margins and labels, compiled, with XGBoost's arithmetic and tie rule."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from advrepro.trees.forest import Floats, Forest

BLOCK = 64  # rows that walk a tree together; their loads overlap, and the tree stays in cache


@njit(cache=True, nogil=True)
def margins(forest: Forest, X: Floats) -> Floats:
    """One row of margins per row of the C-ordered float32 `X`, summed in XGBoost's order."""
    feature, threshold, left = forest.feature, forest.threshold, forest.left
    result = np.empty((len(X), len(forest.base_margin)), np.float32)
    nodes = np.empty(BLOCK, np.uint32)
    for row in range(len(X)):
        for output in range(result.shape[1]):
            result[row, output] = forest.base_margin[output]
    for start in range(0, len(X), BLOCK):
        rows, sums = X[start : start + BLOCK], result[start : start + BLOCK]
        for tree in range(len(forest.root)):
            for row in range(len(rows)):
                nodes[row] = forest.root[tree]
            for _ in range(forest.depth[tree]):
                for row in range(len(rows)):
                    node = nodes[row]
                    nodes[row] = left[node] + (rows[row, feature[node]] >= threshold[node])
            for row in range(len(rows)):
                sums[row, forest.output[tree]] += forest.value[nodes[row]]
    return result


@njit(cache=True, nogil=True)
def label_of(forest: Forest, margin: Floats) -> int:
    """The class that one row of margins stands for. Tied classes and votes go to the lower."""
    n_classes = forest.n_classes
    if len(margin) == n_classes:
        return _view_label(margin, forest.rounds_to_tie)
    votes = np.zeros(n_classes, np.float32)
    for start in range(0, len(margin), n_classes):
        votes[_view_label(margin[start : start + n_classes], forest.rounds_to_tie)] += 1
    return _view_label(votes, False)


@njit(cache=True, nogil=True)
def _view_label(margin: Floats, rounds_to_tie: bool) -> int:
    best = 0
    for label in range(1, len(margin)):
        if margin[label] > margin[best]:
            best = label
    if rounds_to_tie:
        one = np.float32(1)
        for label in range(best):
            lag = margin[label] - margin[best]
            if lag > -1e-6 and one + np.exp(lag) == 2:
                return label
    return best


@njit(cache=True, nogil=True)
def labels(forest: Forest, X: Floats) -> NDArray[np.int64]:
    """The index of the predicted class for each row of the C-ordered float32 `X`."""
    margin = margins(forest, X)
    result = np.empty(len(X), np.int64)
    for row in range(len(X)):
        result[row] = label_of(forest, margin[row])
    return result
