"""Grow one tree with Chen et al.'s robust split, from histograms of binned features.

A row's gradient and Hessian travel as one int64, the gradient in its upper half. One addition
then updates both sums, and sums are exact: a child's histogram is its parent's minus its
sibling's with no rounding residue, and equal splits get equal scores.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

LEAF = -1


class Bins(NamedTuple):
    """The training rows, binned.

    A histogram is one array of slots. Each feature has an empty slot, then a slot per bin. Once
    cumulated, a slot holds the sum over the rows left of that slot's threshold.
    """

    first_slot: np.ndarray  # per feature, and one past the last
    threshold: np.ndarray  # per slot: the cut between this bin and the next
    surely_left: np.ndarray  # per slot: the last slot whose rows cannot be pushed to the right
    maybe_left: np.ndarray  # per slot: the last slot whose rows can be pushed to the left
    codes: np.ndarray  # features x rows: the bin, from 0
    common_slot: np.ndarray  # per feature: its fullest bin, which `row_slots` leaves out
    row_start: np.ndarray  # per row, and one past the last: its place in `row_slots`
    row_slots: np.ndarray


class Rules(NamedTuple):
    """XGBoost's settings of the same names, in the units of the packed sums."""

    max_depth: int
    reg_lambda: float
    min_child_weight: float
    gamma: float
    min_gain: float


class Nodes(NamedTuple):
    """A tree under construction. A right child follows its left sibling."""

    left: np.ndarray
    feature: np.ndarray
    slot: np.ndarray
    gain: np.ndarray
    total: np.ndarray  # the packed sum over the node's rows
    start: np.ndarray  # the node's rows are order[start:stop]
    stop: np.ndarray


@njit(cache=True, nogil=True)
def list_slots(bins: Bins) -> None:
    """Fill `row_slots`. Leaving out each feature's fullest bin skips four fifths of MNIST."""
    n_features, n_rows = bins.codes.shape
    place = 0
    for row in range(n_rows):
        for feature in range(n_features):
            slot = bins.first_slot[feature] + 1 + bins.codes[feature, row]
            if slot != bins.common_slot[feature]:
                bins.row_slots[place] = slot
                place += 1
        bins.row_start[row + 1] = place


@njit(cache=True, nogil=True)
def _fill_histogram(bins: Bins, packed: np.ndarray, rows: np.ndarray, below: np.ndarray) -> int:
    """Write the cumulated histogram of `rows` into `below`, and return their packed sum."""
    for slot in range(len(below)):
        below[slot] = 0
    total = 0
    for row in rows:
        pair = packed[row]
        total += pair
        for place in range(bins.row_start[row], bins.row_start[row + 1]):
            below[bins.row_slots[np.uint64(place)]] += pair
    for feature in range(len(bins.common_slot)):
        sums = below[bins.first_slot[feature] : bins.first_slot[feature + 1]]
        running = 0
        for index in range(len(sums)):
            running += sums[index]
        below[bins.common_slot[feature]] = total - running
        running = 0
        for index in range(len(sums)):
            running += sums[index]
            sums[index] = running
    return total


@njit(cache=True, nogil=True)
def _hessian(pair: int) -> int:
    return pair & 0xFFFFFFFF


@njit(cache=True, nogil=True, error_model="numpy")
def _score(left: int, total: int, reg_lambda: float) -> float:
    """G^2 / (H + lambda) of the left side plus that of the right, with a single division."""
    right = total - left
    left_weight, right_weight = _hessian(left) + reg_lambda, _hessian(right) + reg_lambda
    numerator = float(left >> 32) ** 2 * right_weight + float(right >> 32) ** 2 * left_weight
    return numerator / (left_weight * right_weight)


@njit(cache=True, nogil=True)
def _best_split(bins: Bins, below: np.ndarray, total: int, rules: Rules) -> tuple[int, int, float]:
    """The feature, slot and gain of the split whose worst case is best; LEAF if none gains."""
    unsplit = _score(0, total, rules.reg_lambda)
    best, best_feature, first_tie, last_tie = unsplit + rules.min_gain, LEAF, 0, 0
    for feature in range(len(bins.common_slot)):
        for index in range(bins.first_slot[feature] + 1, bins.first_slot[feature + 1] - 1):
            slot = np.uint64(index)  # unsigned, so that numba does not test for a negative index
            left = below[slot]
            fewest, most = below[bins.surely_left[slot]], below[bins.maybe_left[slot]]
            if _hessian(fewest) < rules.min_child_weight:
                continue
            if _hessian(total - most) < rules.min_child_weight:
                break
            score = _score(left, total, rules.reg_lambda)  # nobody moves
            if score < best:
                continue
            score = min(
                score,
                _score(most, total, rules.reg_lambda),  # all rows within reach go left
                _score(fewest, total, rules.reg_lambda),  # all go right
                _score(fewest + most - left, total, rules.reg_lambda),  # the two sides swap
            )
            if score > best:
                best, best_feature, first_tie, last_tie = score, feature, index, index
            elif score == best and index == last_tie + 1:
                last_tie = index
    # Neighbouring cuts tie where the node has no rows; the middle one is furthest from them.
    return best_feature, (first_tie + last_tie) // 2, best - unsplit


@njit(cache=True, nogil=True)
def _partition(codes: np.ndarray, last_left: int, rows: np.ndarray, spare: np.ndarray) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    n_left = n_right = 0
    for row in rows:
        # Writing to both sides avoids a branch that the processor cannot predict.
        rows[n_left] = spare[n_right] = row
        goes_left = codes[row] <= last_left
        n_left += goes_left
        n_right += 1 - goes_left
    for index in range(n_right):
        rows[n_left + index] = spare[index]
    return n_left


@njit(cache=True, nogil=True)
def _prune(nodes: Nodes, n_nodes: int, gamma: float) -> None:
    """Undo, from the leaves up, the splits that gain less than gamma."""
    for node in range(n_nodes - 1, -1, -1):
        left = nodes.left[node]
        is_twig = left != LEAF and nodes.left[left] == LEAF and nodes.left[left + 1] == LEAF
        if is_twig and nodes.gain[node] < gamma:
            nodes.left[node] = LEAF


@njit(cache=True, nogil=True)
def grow(
    bins: Bins,
    packed: np.ndarray,
    rules: Rules,
    nodes: Nodes,
    order: np.ndarray,
    histograms: np.ndarray,
) -> int:
    """Grow and prune a tree in `nodes`, sort `order` by leaf, and return the number of nodes.

    Waiting nodes form a stack, each with the histogram of the same index. The smaller child is
    on top, so the stack is never higher than log2 of the rows, however deep the tree.
    """
    spare = np.empty_like(order)
    waiting = np.zeros(len(histograms), np.int64)
    depths = np.zeros(len(histograms), np.int64)
    nodes.start[0], nodes.stop[0], nodes.left[0] = 0, len(order), LEAF
    nodes.total[0] = _fill_histogram(bins, packed, order, histograms[0])
    n_nodes, top = 1, 0
    while top >= 0:
        node, below = waiting[top], histograms[top]
        feature, slot, gain = _best_split(bins, below, nodes.total[node], rules)
        if feature == LEAF:
            top -= 1
            continue
        left, right, n_nodes = n_nodes, n_nodes + 1, n_nodes + 2
        start, stop = nodes.start[node], nodes.stop[node]
        last_left = slot - bins.first_slot[feature] - 1
        middle = start + _partition(bins.codes[feature], last_left, order[start:stop], spare)
        nodes.left[node], nodes.feature[node] = left, feature
        nodes.slot[node], nodes.gain[node] = slot, gain
        nodes.start[left], nodes.stop[left], nodes.left[left] = start, middle, LEAF
        nodes.start[right], nodes.stop[right], nodes.left[right] = middle, stop, LEAF
        nodes.total[left], nodes.total[right] = below[slot], nodes.total[node] - below[slot]
        if depths[top] + 1 == rules.max_depth:
            top -= 1
            continue
        small, large = (left, right) if middle - start <= stop - middle else (right, left)
        sibling = histograms[top + 1]
        _fill_histogram(bins, packed, order[nodes.start[small] : nodes.stop[small]], sibling)
        for index in range(len(below)):
            below[index] -= sibling[index]
        waiting[top], waiting[top + 1] = large, small
        depths[top] = depths[top + 1] = depths[top] + 1
        top += 1
    _prune(nodes, n_nodes, rules.gamma)
    return n_nodes
