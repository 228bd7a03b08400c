"""Branch and bound: is there a cell within one radius that meets one goal?"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from advrepro.attacks.proof.diagram import Diagram, cut, differences
from advrepro.attacks.proof.grid import (
    Doubles,
    Grid,
    Ints,
    Site,
    distance_to,
    keep_side,
    narrow,
    nearest_cell,
    point_in,
)
from advrepro.attacks.proof.relaxation import (
    FIRST_TOLL,
    Dual,
    dual_of,
    leads,
    most_disputed,
    tighten,
)
from advrepro.trees.forest import Floats, Forest
from advrepro.trees.predict import labels, margins

SHRINK = 1 - 1e-10  # the next point must be this much nearer than the best


class Row(NamedTuple):
    """The row under attack, and the state of its search, which is updated in place."""

    forest: Forest
    grid: Grid
    site: Site
    x: Floats
    label: int
    slack: float  # how far float32 rounding can move one margin's lead over another
    point: Floats  # the nearest adversarial point so far
    distance: Doubles  # one entry: that point's distance
    work: NDArray[np.int64]  # one entry: the visits to nodes that are left


@njit(cache=True, nogil=True)
def fools(row: Row, point: Floats) -> bool:
    """Whether the forest, with XGBoost's own rounding and tie rule, gets `point` wrong."""
    return labels(row.forest, point.reshape(1, -1))[0] != row.label


@njit(cache=True, nogil=True)
def undo_needless_moves(row: Row) -> None:
    """Return features of `row.point` to the row's own values while the point stays adversarial."""
    point, changed = row.point, True
    while changed:
        changed = False
        for feature in range(len(point)):
            moved = point[feature]
            if moved != row.x[feature]:
                point[feature] = row.x[feature]
                if fools(row, point):
                    changed = True
                else:
                    point[feature] = moved


@njit(cache=True, nogil=True)
def conditions_of(row: Row, rivals: Ints) -> Ints:
    """Pairs of margins, the first of which must reach the second: each rival and the true class."""
    pairs, count = np.empty((len(rivals), 2), np.int32), 0
    for rival in rivals:
        if rival >= 0:
            pairs[count, 0] = rival
            pairs[count, 1] = rival - rival % row.forest.n_classes + row.label
            count += 1
    return pairs[:count]


@njit(cache=True, nogil=True)
def _with_missed_condition(row: Row, pairs: Ints, point: Floats) -> Ints:
    """A rival must beat every class of its view. Add one that it loses to at `point`, if any."""
    margin, n_classes = margins(row.forest, point.reshape(1, -1))[0], row.forest.n_classes
    for rival in pairs[:, 0]:
        for other in range(rival - rival % n_classes, rival - rival % n_classes + n_classes):
            if margin[other] > margin[rival] + 2 * row.slack:
                longer = np.empty((len(pairs) + 1, 2), np.int32)
                for index in range(len(pairs)):
                    longer[index, 0], longer[index, 1] = pairs[index, 0], pairs[index, 1]
                longer[-1, 0], longer[-1, 1] = rival, other
                return longer
    return pairs


@njit(cache=True, nogil=True)
def _preferred(site: Site, diagram: Diagram, dual: Dual, box: Ints, strength: float) -> Ints:
    """The part of `box` on the preferred side of each split whose preference is this strong."""
    part = box.copy()
    for index, split in enumerate(diagram.splits):
        if abs(dual.preference[index]) >= strength:
            keep_side(part, site.feature[split], split, dual.preference[index] > 0)
    return part


@njit(cache=True, nogil=True)
def refute(
    row: Row, ball: Diagram, rivals: Ints, box: Ints, radius: float, effort: int, exhaust: bool
) -> bool:
    """Spend `effort` visits to nodes on finding a cell of `box` that meets the goal `rivals`.

    `ball` is the whole forest within `box`. Stop at the first adversarial cell or, with `exhaust`,
    go on to look for nearer ones. True means that none is left that is within `radius` and nearer
    than `row.distance`.
    """
    site, pairs = row.site, conditions_of(row, rivals)
    stack = [(differences(ball, pairs, row.slack), box.copy(), FIRST_TOLL)]
    row.work[0] -= len(pairs) * len(ball.parent) // 8
    stop = max(0, row.work[0] - effort)
    while stack:
        if row.work[0] <= stop:
            return False
        diagram, box, toll = stack.pop()
        if diagram.n_roots < len(pairs):
            diagram = differences(ball, pairs, row.slack)
        if not narrow(site, box, diagram.splits, radius):
            continue
        diagram = cut(diagram, site, box)
        dual = dual_of(diagram, site, box, radius)
        bound, toll, work = tighten(diagram, dual, toll if len(diagram.parent) else 0.0)
        row.work[0] -= work
        if bound < 0:
            continue

        cell = nearest_cell(site, _preferred(site, diagram, dual, box, 0.0))
        distance = distance_to(site, cell)
        if distance <= radius and leads(diagram, dual).min() >= 0:
            point = point_in(row.grid, site, row.x, cell)
            row.work[0] -= len(row.forest.root)
            found = fools(row, point)
            if found:
                row.distance[0], radius = distance, SHRINK * distance
                for feature in range(len(point)):
                    row.point[feature] = point[feature]
                if not exhaust:
                    return False
            else:
                pairs = _with_missed_condition(row, pairs, point)
            if found or diagram.n_roots < len(pairs):
                stack.append((diagram, box, toll))  # the same box again, under stricter terms
                continue

        if len(diagram.parent):
            index = most_disputed(diagram, dual, bound)
            split, right = diagram.splits[index], dual.preference[index] > 0
        elif leads(diagram, dual).min() < 0:
            continue
        else:
            # The goal's trees are decided, and only a tie holds: other trees may yet break it.
            others = cut(ball, site, box)
            row.work[0] -= len(ball.parent)
            if not len(others.parent):
                continue
            split, right = others.splits[others.split[0]], False
        # Going against a preference costs that much of the bound, which must stay at least zero.
        box, feature = _preferred(site, diagram, dual, box, bound + 1e-9), site.feature[split]
        if box[0, feature] <= split < box[1, feature]:
            second = box.copy()
            keep_side(second, feature, split, not right)
            keep_side(box, feature, split, right)
            stack.append((diagram, second, toll))
        stack.append((diagram, box, toll))
    return True
