"""A forest's margins and labels, compiled, with XGBoost's arithmetic and tie rule."""

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from advrepro.trees.forest import Floats, Forest

BLOCK = 64  # rows that walk a tree together; their loads overlap, and the tree stays in cache


@njit(cache=True, nogil=True)
def margins(forest: Forest, X: Floats) -> Floats:
    """One row of margins per row of the C-ordered float32 `X`, summed in XGBoost's order."""
    result = np.empty((len(X), len(forest.base_margin)), np.float32)
    if len(X) == 1:
        _walk_alone(forest, X[0], result[0])
    else:
        for start in range(0, len(X), BLOCK):
            _walk_together(forest, X[start : start + BLOCK], result[start : start + BLOCK])
    return result


@register_jitable
def _walk_alone(forest: Forest, x: Floats, margin: Floats) -> None:
    feature, threshold, left = forest.feature, forest.threshold, forest.left
    for output in range(len(margin)):
        margin[output] = forest.base_margin[output]
    for tree in range(len(forest.root)):
        node = forest.root[tree]
        for _ in range(forest.depth[tree]):
            node = np.uint32(left[node] + (x[feature[node]] >= threshold[node]))
        margin[forest.output[tree]] += forest.value[node]


@register_jitable
def _walk_together(forest: Forest, rows: Floats, result: Floats) -> None:
    feature, threshold, left = forest.feature, forest.threshold, forest.left
    nodes = np.empty(BLOCK, np.uint32)
    sums = np.empty((len(forest.base_margin), BLOCK), np.float32)
    for output in range(len(sums)):
        for row in range(len(rows)):
            sums[output, row] = forest.base_margin[output]
    for tree in range(len(forest.root)):
        root, output = forest.root[tree], forest.output[tree]
        if forest.depth[tree] == 0:  # most trees of a forest that is cut to a small box
            value = forest.value[root]
            for row in range(len(rows)):
                sums[output, row] += value
            continue
        column, split, child = feature[root], threshold[root], left[root]
        for row in range(len(rows)):
            nodes[row] = child + (rows[row, column] >= split)
        for _ in range(1, forest.depth[tree]):
            for row in range(len(rows)):
                node = nodes[row]
                nodes[row] = left[node] + (rows[row, feature[node]] >= threshold[node])
        for row in range(len(rows)):
            sums[output, row] += forest.value[nodes[row]]
    for row in range(len(rows)):
        for output in range(len(sums)):
            result[row, output] = sums[output, row]


@njit(cache=True, nogil=True)
def within(forest: Forest, lower: Floats, upper: Floats) -> Forest:
    """A smaller forest with the same margins, bit for bit, on the box from `lower` to `upper`.

    Only the splits that pass through the box are kept. All trees descend together, through one
    queue, so that their loads overlap. The nodes therefore do not come out tree by tree: use the
    result for prediction only.
    """
    n_trees, size = len(forest.root), len(forest.left)
    feature, left = np.empty(size, np.uint32), np.empty(size, np.uint32)
    threshold, value = np.empty(size, np.float32), np.empty(size, np.float32)
    root, depth = np.empty(n_trees, np.uint32), np.empty(n_trees, np.uint32)
    tree_of, depth_of = np.empty(size, np.uint32), np.empty(size, np.uint32)
    old_nodes, new_nodes = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for tree in range(n_trees):
        root[tree] = tree_of[tree] = new_nodes[tree] = tree
        depth[tree] = depth_of[tree] = 0
        old_nodes[tree] = forest.root[tree]
    head, tail, n_new = 0, n_trees, n_trees
    while head < tail:
        old, new = old_nodes[head], new_nodes[head]
        head += 1
        column, split, child = forest.feature[old], forest.threshold[old], forest.left[old]
        if child == old:
            feature[new], threshold[new], left[new] = 0, np.inf, new
            value[new] = forest.value[old]
        elif (lower[column] >= split) == (upper[column] >= split):
            old_nodes[tail], new_nodes[tail] = child + (lower[column] >= split), new
            tail += 1
        else:
            feature[new], threshold[new], left[new] = column, split, n_new
            depth[tree_of[new]] = max(depth[tree_of[new]], np.uint32(depth_of[new] + 1))
            for side in range(2):
                tree_of[n_new], depth_of[n_new] = tree_of[new], depth_of[new] + 1
                old_nodes[tail], new_nodes[tail] = child + side, n_new
                tail, n_new = tail + 1, n_new + 1
    return Forest(
        feature[:n_new],
        threshold[:n_new],
        left[:n_new],
        value[:n_new],
        root,
        depth,
        forest.output,
        forest.base_margin,
        forest.n_features,
        forest.n_classes,
        forest.rounds_to_tie,
    )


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


@register_jitable
def _view_label(margin: Floats, rounds_to_tie: bool) -> int:
    best = 0
    for label in range(1, len(margin)):
        if margin[label] > margin[best]:
            best = label
    if rounds_to_tie:
        for label in range(best):
            if margin[label] - margin[best] > -1e-6 and _is_tied(margin, label, best):
                return label
    return best


@register_jitable
def _is_tied(margin: Floats, label: int, best: int) -> bool:
    """Whether XGBoost's logistic or softmax gives two classes the same float32 probability."""
    one, odds = np.float32(1), np.exp(margin[label] - margin[best])
    if len(margin) == 2:
        return one + odds == 2
    total = 0.0
    for other in margin:
        total += np.exp(other - margin[best])
    return odds / np.float32(total) == one / np.float32(total)


@njit(cache=True, nogil=True)
def labels(forest: Forest, X: Floats) -> NDArray[np.int64]:
    """The index of the predicted class for each row of the C-ordered float32 `X`."""
    margin = margins(forest, X)
    result = np.empty(len(X), np.int64)
    for row in range(len(X)):
        result[row] = label_of(forest, margin[row])
    return result
