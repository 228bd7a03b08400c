"""LT-Attack (Zhang, Zhang and Hsieh 2020): from cell to adversarial cell, toward the row."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import ArrayLike

from advrepro.attacks.boundary import MAX_EXAMPLES, random_starts
from advrepro.attacks.contract import Candidate, Result, Search, Task, check_counts, run
from advrepro.attacks.leaf_tuple import (
    LeafTuple,
    face_of,
    go_to,
    is_fooled,
    leaf_tuple,
    move,
    plant,
    tighten,
    wiring_of,
)
from advrepro.attacks.oracle import oracle_for, points_at
from advrepro.attacks.proof.grid import Grid, Ints, distance_to, locate, point_in, shift
from advrepro.attacks.victim import Victim
from advrepro.inputs import Bounds, Floats, as_rows
from advrepro.trees.predict import labels

MAX_ESCAPES, N_DRAWS = 20, 300
PATIENCE = 2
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
    adversarial cell nearby.
    """
    check_counts(n_starts=n_starts, max_moves=max_moves)

    def prepare(victim: Victim) -> Search:
        forest = victim.forest
        assert forest is not None
        (grid, wiring), examples = wiring_of(forest), as_rows(X)[:MAX_EXAMPLES]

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
    site, rivals = state.site, labels(state.forest, starts)
    best, best_distance = starts[0], np.inf
    for start in range(len(starts)):
        for caution in (0.0, CAUTION):
            plant(state, grid, starts[start], rivals[start], caution)
            cell = _explore(state, max_moves, rng)
            distance = distance_to(site, cell)
            if distance >= best_distance:
                break
            # The search adds up leaves in its own order, so a near tie can go the other way.
            point = point_in(grid, site, x, cell)
            if labels(state.forest, point.reshape(1, -1))[0] != state.label:
                best, best_distance = point, distance
                break
    return best


@register_jitable
def _explore(state: LeafTuple, moves_left: int, rng: Generator) -> Ints:
    """Descend, and escape by noise for as long as that helps; return the nearest cell seen."""
    best, best_distance, failures = state.cell.copy(), np.inf, 0
    for _ in range(1 + MAX_ESCAPES):
        moves_left = _descend(state, moves_left)
        distance = distance_to(state.site, state.cell)
        if distance < best_distance:
            best, best_distance, failures = state.cell.copy(), distance, 0
        else:
            failures += 1
        if failures == PATIENCE or not moves_left or not _escape(state, best, rng):
            break
    return best


@register_jitable
def _descend(state: LeafTuple, moves_left: int) -> int:
    """Cross faces, of the most moved feature first, until none can be; return the moves left."""
    cell, gap, home = state.cell, state.site.gap, state.site.home
    # A feature that was stuck waits until the others have had their turn.
    stuck_at = np.empty(len(cell), np.int64)
    stuck_at.fill(-1)
    before, sweep, has_moved = cell.copy(), 0, False
    tighten(state)
    while moves_left:
        chosen, chosen_shift, radius, squares = -1, 0.0, 0.0, 0.0
        for feature in range(len(cell)):
            before[feature] = cell[feature]
            moved = shift(gap, home[feature], cell[feature])
            radius, squares = max(radius, moved), squares + moved**2
            if moved > chosen_shift and stuck_at[feature] != sweep:
                chosen, chosen_shift = feature, moved
        if chosen < 0:
            if not has_moved:
                break
            sweep, has_moved = sweep + 1, False
            continue
        # Linf ranks cells by radius, then by how many features reach it, then by L2.
        if state.site.is_l2:
            radius = np.inf
        elif chosen_shift == radius:
            squares = np.inf
        if _cross(state, chosen, radius, squares):
            tighten(state)
            moves_left, has_moved = moves_left - 1, True
        else:
            go_to(state, before)
            stuck_at[chosen] = sweep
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
def _escape(state: LeafTuple, origin: Ints, rng: Generator) -> bool:
    """Shake a tenth of the features, within the Linf ball of `origin`, until it fools the model."""
    gap, home, box = state.site.gap, state.site.home, state.site.box
    radius = 0.0
    for feature in range(len(origin)):
        radius = max(radius, shift(gap, home[feature], origin[feature]))
    for _ in range(N_DRAWS):
        shaken, is_new = origin.copy(), False
        for _ in range(1 + len(origin) // 10):
            feature = int(rng.random() * len(origin))
            target = shift(gap, home[feature], origin[feature])
            target *= 1 if origin[feature] > home[feature] else -1
            target += 2 * radius * rng.standard_normal()
            position, reach = np.int64(home[feature]), min(abs(target), radius)
            while target > 0 and position < box[1, feature] and gap[position] <= reach:
                position += 1
            while target < 0 and position > box[0, feature] and gap[position - 1] <= reach:
                position -= 1
            shaken[feature], is_new = position, is_new or position != origin[feature]
        if is_new:
            go_to(state, shaken)
            if is_fooled(state):
                return True
    return False
