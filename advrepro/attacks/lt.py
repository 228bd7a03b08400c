"""LT-Attack (Zhang, Zhang and Hsieh 2020): from cell to adversarial cell, toward the row."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import ArrayLike

from advrepro.attacks.boundary import examples_from, random_starts
from advrepro.attacks.contract import Candidate, Result, Search, Task, check_counts, run
from advrepro.attacks.leaf_tuple import (
    LeafTuple,
    face_of,
    go_to,
    is_fooled,
    leaf_tuple,
    move,
    overshoot,
    plant,
    tighten,
    wiring_of,
)
from advrepro.attacks.oracle import oracle_for, points_at
from advrepro.attacks.proof.grid import Grid, Ints, Site, distance_to, locate, point_in, shift
from advrepro.attacks.victim import Victim
from advrepro.inputs import Bounds, Floats
from advrepro.trees.predict import labels

MAX_ESCAPES, ESCAPE_MOVES = 8, 100  # a search ends when its escapes have used up either
LAST_EFFORT = 10  # the last search gets this many times as much
MAX_DRAWS, N_MORE_DRAWS = 300, 20  # to find an escape, and then to find a better one
# Until the last search, Linf leaves features alone that have moved less than this share of the
# radius: bringing them home takes most of the time, and spends margin that the others need.
WORTH_MOVING = 0.8
RETRIES_PER_MOVE = 2  # of stuck features; retrying all after every move takes twice as long
CAUTION = 1e-3  # a lead that no rounding of float32 sums can undo


def lt(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    norm: float = np.inf,
    bounds: Bounds = (0, 1),
    *,
    frozen: ArrayLike | None = None,
    n_starts: int = 20,
    max_moves: int = 100_000,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Attack a forest by local search over its cells; it reads the trees, so it counts no queries.

    Each of `n_starts` searches begins in a random adversarial cell, and crosses one face at a
    time toward the row, at most `max_moves` times. When it is stuck, it jumps to a random
    adversarial cell nearby. The best cell of all gets a last, longer search.
    """
    check_counts(n_starts=n_starts, max_moves=max_moves)

    def prepare(victim: Victim) -> Search:
        forest = victim.forest
        assert forest is not None
        (grid, wiring), examples = wiring_of(forest), examples_from(X)

        def search(task: Task) -> Candidate:
            rng = np.random.default_rng(task.seed)
            with oracle_for(victim, task) as oracle:
                oracle.row.queries_left[0] = np.iinfo(np.int64).max
                offsets = random_starts(oracle, examples, rng, n_starts, n_starts)
            if not len(offsets):
                return Candidate(None)
            starts = points_at(oracle.row, np.resize(offsets, (n_starts, len(task.x))))
            state = leaf_tuple(forest, wiring, locate(grid, task), task.label)
            return Candidate(_search(state, grid, task.x, starts, int(max_moves), rng))

        return search

    return run(prepare, model, X, y, norm, bounds, frozen, n_jobs, random_state)


@njit(cache=True, nogil=True)
def _search(
    state: LeafTuple, grid: Grid, x: Floats, starts: Floats, max_moves: int, rng: Generator
) -> Floats:
    """The nearest adversarial point that is reached from any of `starts`."""
    site, best, best_distance = state.site, starts[0], np.inf
    for index in range(len(starts) + 1):
        is_last = index == len(starts)
        start = best if is_last else starts[index]
        rival = labels(state.forest, start.reshape(1, -1))[0]
        for caution in (0.0, CAUTION):
            plant(state, grid, start, rival, caution)
            cell = _explore(state, rival, is_last, max_moves, rng)
            distance = distance_to(site, cell)
            if distance > best_distance:
                break
            # The search adds up leaves in its own order, so a near tie can go the other way.
            point = point_in(grid, site, x, cell)
            if labels(state.forest, point.reshape(1, -1))[0] != state.label:
                best, best_distance = point, distance
                break
    return best


@register_jitable
def _explore(state: LeafTuple, rival: int, is_last: bool, moves_left: int, rng: Generator) -> Ints:
    """Descend and escape in turns; return the nearest cell seen."""
    share = 0.0 if is_last or state.site.is_l2 else WORTH_MOVING
    effort = LAST_EFFORT if is_last else 1
    moves_left = _descend(state, share, moves_left)
    best, enough = state.cell.copy(), max(0, moves_left - effort * ESCAPE_MOVES)
    for _ in range(effort * MAX_ESCAPES):
        if moves_left <= enough or not _escape(state, best, rival, rng):
            break
        moves_left = _descend(state, share, moves_left)
        if distance_to(state.site, state.cell) < distance_to(state.site, best):
            best = state.cell.copy()
    return best


@register_jitable
def _descend(state: LeafTuple, share: float, moves_left: int) -> int:
    """Cross a face of the most moved feature that allows it, until none does.

    Features below `share` of the radius are left alone. The result is the number of moves left.
    """
    cell, gap, home = state.cell, state.site.gap, state.site.home
    before, is_stuck = cell.copy(), np.zeros(len(cell), np.bool_)
    n_stuck = n_moves = 0
    squares = tighten(state)
    while moves_left:
        chosen, largest, radius = -1, 0.0, 0.0
        for feature in range(len(cell)):
            before[feature] = cell[feature]
            moved = shift(gap, home[feature], cell[feature])
            radius = max(radius, moved)
            if moved > largest and not is_stuck[feature]:
                chosen, largest = feature, moved
        has_choice = largest > share * radius
        # Stuck features get another try once enough has moved to pay for it.
        if n_stuck and n_moves and (not has_choice or RETRIES_PER_MOVE * n_moves >= n_stuck):
            is_stuck.fill(False)
            n_stuck = n_moves = 0
            continue
        if not has_choice:
            break
        # Linf ranks cells by radius, then by how many features reach it, then by L2.
        if state.site.is_l2:
            has_moved = _cross(state, chosen, np.inf, squares)
        else:
            has_moved = _cross(state, chosen, radius, np.inf if largest == radius else squares)
        if has_moved:
            squares, moves_left = tighten(state), moves_left - 1
            n_moves += n_stuck > 0
        else:
            go_to(state, before)
            is_stuck[chosen], n_stuck = True, n_stuck + 1
    return moves_left


@register_jitable(_nrt=False)
def _cross(state: LeafTuple, feature: int, radius: float, squares: float) -> bool:
    """Step across a feature's face. If the label returns, try the face's trees' other leaves."""
    wiring, site = state.wiring, state.site
    face = face_of(site.home[feature], state.cell[feature])
    move(state, feature, face + (site.home[feature] > face))
    if is_fooled(state):
        return True
    spare = squares * (1 - 1e-9) - tighten(state)
    for entry in range(wiring.first[face], wiring.first[face + 1]):
        node = wiring.nodes[entry]
        root = state.forest.root[wiring.tree[node]]
        if state.on_path[node] and _other_leaves(state, root, feature, radius, spare):
            return True
    return False


@register_jitable(_nrt=False)
def _other_leaves(state: LeafTuple, root: int, fixed: int, radius: float, spare: float) -> bool:
    """Visit a tree's leaves, depth first, and stop at one that fools the model.

    No visit moves the `fixed` feature, moves another as far as `radius`, or adds `spare` to the
    squared distance.
    """
    forest, cell, gap, home = state.forest, state.cell, state.site.gap, state.site.home
    detours, n_detours = state.detours, 0  # a node that was crossed, and its feature's position
    node = np.int64(root)
    while True:
        if forest.left[node] == node:
            if n_detours == 0:
                return False
            n_detours -= 1
            node, position = detours[n_detours, 0], detours[n_detours, 1]
            feature = np.int64(forest.feature[node])
            spare += shift(gap, home[feature], cell[feature]) ** 2
            move(state, feature, position)
            spare -= shift(gap, home[feature], cell[feature]) ** 2
        else:
            feature, split = np.int64(forest.feature[node]), np.int64(state.wiring.split[node])
            position = split + (cell[feature] <= split)
            moved = shift(gap, home[feature], position)
            cost = moved**2 - shift(gap, home[feature], cell[feature]) ** 2
            if feature != fixed and moved < radius and cost < spare:
                detours[n_detours, 0], detours[n_detours, 1] = node, cell[feature]
                n_detours, spare = n_detours + 1, spare - cost
                move(state, feature, position)
                if is_fooled(state):
                    return True
        node = forest.left[node] + np.int64(cell[feature] > state.wiring.split[node])


@register_jitable
def _escape(state: LeafTuple, origin: Ints, rival: int, rng: Generator) -> bool:
    """Move by noise to another adversarial cell in the Linf ball of `origin`, if one turns up.

    A few more draws look for a cell with more margin to spare, which the next descent can spend.
    """
    radius = 0.0
    for feature in range(len(origin)):
        radius = max(radius, shift(state.site.gap, state.site.home[feature], origin[feature]))
    best_overshoot, draws_left = -np.inf, MAX_DRAWS
    while draws_left:
        draws_left -= 1
        shaken = origin.copy()
        if not _shake(state.site, shaken, radius, rng):
            continue
        go_to(state, shaken)
        if is_fooled(state) and overshoot(state, rival) > best_overshoot:
            if best_overshoot == -np.inf:
                draws_left = N_MORE_DRAWS
            origin, best_overshoot = shaken, overshoot(state, rival)
    go_to(state, origin)
    return best_overshoot > -np.inf


@register_jitable
def _shake(site: Site, cell: Ints, radius: float, rng: Generator) -> bool:
    """Add noise to a tenth of the features, within `radius`; return whether the cell changed."""
    gap, home, box, has_changed = site.gap, site.home, site.box, False
    for _ in range(1 + len(cell) // 10):
        feature = int(rng.random() * len(cell))
        target = shift(gap, home[feature], cell[feature])
        target *= 1 if cell[feature] > home[feature] else -1
        target += 2 * radius * rng.standard_normal()
        position, reach = np.int64(home[feature]), min(abs(target), radius)
        while target > 0 and position < box[1, feature] and gap[position] <= reach:
            position += 1
        while target < 0 and position > box[0, feature] and gap[position - 1] <= reach:
            position -= 1
        has_changed |= position != cell[feature]
        cell[feature] = position
    return has_changed
