"""What the heuristic attacks share: a first point across the boundary, and bisection back to it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from advrepro.attacks.contract import Candidate, Result, Search, Task, check_counts, run
from advrepro.attacks.oracle import (
    FOOLED,
    Oracle,
    Row,
    ask,
    focus,
    keep,
    length,
    oracle_for,
    points_at,
    scorer_of,
)
from advrepro.attacks.victim import Victim
from advrepro.inputs import Bounds, Floats, as_rows

N_DRAWS = 100  # in one round of the search for a start
N_BISECTED = 20  # of the draws that fool the model, the faintest
MAX_EXAMPLES = 1000
N_WINDOWS = 2**16

# Improves on a start, given the oracle, the start's offset, a noise table and a generator.
Walk = Callable[[Oracle, Floats, Floats, Generator], None]


def run_queries(
    walk: Walk,
    model: Any,
    X: ArrayLike,
    settings: tuple[ArrayLike, float, Bounds, ArrayLike | None, int | None, Any],
    n_starts: int,
    max_queries: int | None,
    per_start: int,
    needs_leads: bool = False,
) -> Result:
    """`contract.run`, with its `settings`, for a black-box attack. Starts share queries evenly."""
    check_counts(n_starts=n_starts)
    budget = n_starts * per_start if max_queries is None else max_queries
    check_counts(max_queries=budget)

    def prepare(victim: Victim) -> Search:
        if needs_leads and victim.forest is None:
            scorer_of(victim.model)
        examples = examples_from(X)
        noise = noise_table(examples.shape[1])

        def search(task: Task) -> Candidate:
            rng = np.random.default_rng(task.seed)
            with oracle_for(victim, task, needs_leads) as oracle:
                row = oracle.row
                for index in range(n_starts):
                    row.queries_left[0] += (budget + index) // n_starts
                    start = nearest_start(oracle, examples, rng)
                    if start.any() or needs_leads:
                        walk(oracle, start, noise, rng)
            found = np.isfinite(row.best_distance[0])
            point = points_at(row, row.best[None])[0] if found else None
            return Candidate(point, queries=int(budget - row.queries_left[0]))

        return search

    return run(prepare, model, X, *settings, needs_forest=False)


def examples_from(X: ArrayLike) -> Floats:
    """Rows from all over `X`, to start from when nothing random fools the model."""
    rows = as_rows(X)
    return rows[:: 1 + len(rows) // MAX_EXAMPLES]


def nearest_start(oracle: Oracle, examples: Floats, rng: Generator) -> Floats:
    """The nearest of a round of random starts; all zeros if none fools the model."""
    starts = random_starts(oracle, examples, rng, at_least=1, at_most=N_BISECTED)
    distances = [keep(oracle.row, start) for start in starts]
    return starts[np.argmin(distances)] if distances else np.zeros_like(oracle.row.x)


def random_starts(
    oracle: Oracle, examples: Floats, rng: Generator, at_least: int, at_most: int
) -> Floats:
    """Offsets that fool the model, bisected toward the row. There may be too few, or none."""
    row = oracle.row
    starts = np.empty((0, len(row.x)), np.float32)
    for draws in _draws(row, examples, rng):
        offsets = np.clip(draws, row.least, row.most, dtype=np.float32)
        starts = np.concatenate([starts, offsets[ask(oracle, offsets) == FOOLED]])[:at_most]
        if len(starts) >= at_least or not row.queries_left[0]:
            break
    if len(starts):
        bisect(oracle, starts, 0.0, 6, False)
    return starts


def _draws(row: Row, examples: Floats, rng: Generator) -> Iterator[NDArray[np.floating]]:
    """Gaussian noise, from faint to strong; then corners of the bounds; then the other rows."""
    shape = N_DRAWS, len(row.x)
    strength = np.linspace(0.2, 1.2, N_DRAWS, dtype=np.float32)[:, None] ** 2
    for _ in range(2):
        yield strength * rng.standard_normal(shape, np.float32)
    # To an image model all Gaussian noise looks alike, while dark and bright corners do not.
    for _ in range(2):
        share_high, share_moved = rng.random((2, N_DRAWS, 1))
        corners = np.where(rng.random(shape) < 1.2 * share_high - 0.1, row.most, row.least)
        yield np.where(rng.random(shape) < 2 * share_moved, corners, 0)
    for first in range(0, len(examples), N_DRAWS):
        yield (examples[first : first + N_DRAWS] - row.x) / row.span


@njit(cache=True, nogil=True)
def bisect(
    oracle: Oracle, offsets: Floats, low: float, n_halvings: int, by_clipping: bool
) -> NDArray[np.float64]:
    """Shrink each offset in place while it fools the model, to no less than `low` of its size.

    An offset shrinks along its line, or `by_clipping` to a smaller Linf ball. The result is the
    share of its size that each has kept.
    """
    n_offsets = len(offsets)
    shares, width = np.empty(n_offsets), 1 - low
    shares.fill(1.0)
    sizes = np.empty(n_offsets)
    for index in range(n_offsets):
        sizes[index] = length(offsets[index], False) if by_clipping else 0.0
    trials = np.empty((2 * n_offsets, offsets.shape[1]), np.float32)
    halvings_since_focus = 4
    for halving in range(n_halvings):
        # A cut costs about one query on the whole forest, and more while the bracket is wide.
        if width < 0.1 and halvings_since_focus >= 4 and halving + 2 < n_halvings:
            for index in range(n_offsets):
                _shrink(offsets[index], shares[index] - width, sizes[index], trials[index])
                _shrink(offsets[index], shares[index], sizes[index], trials[n_offsets + index])
            oracle, halvings_since_focus = focus(oracle, trials), 0
        width, halvings_since_focus = width / 2, halvings_since_focus + 1
        for index in range(n_offsets):
            _shrink(offsets[index], shares[index] - width, sizes[index], trials[index])
        answers = ask(oracle, trials[:n_offsets])
        for index in range(n_offsets):
            if answers[index] == FOOLED:
                shares[index] -= width
    for index in range(n_offsets):
        _shrink(offsets[index], shares[index], sizes[index], offsets[index])
    return shares


@register_jitable
def _shrink(offset: Floats, share: float, size: float, out: Floats) -> None:
    factor = np.float32(1 if size else share)
    cap = np.float32(share * size if size else np.inf)
    for feature in range(len(offset)):
        out[feature] = min(max(factor * offset[feature], -cap), cap)


@register_jitable
def step(row: Row, offset: Floats, size: float, direction: Floats, out: Floats) -> None:
    """Write `offset + size * direction` to `out`, clipped to the bounds."""
    least, most, factor = row.least, row.most, np.float32(size)
    for feature in range(len(offset)):
        moved = offset[feature] + factor * direction[feature]
        out[feature] = min(max(moved, least[feature]), most[feature])


@register_jitable
def rescale(vector: Floats, new_length: float, is_l2: bool) -> None:
    """Give `vector` a new length, unless it is zero."""
    old_length = length(vector, is_l2)
    if old_length > 1e-30:
        factor = np.float32(new_length / old_length)
        for feature in range(len(vector)):
            vector[feature] *= factor


@cache
def noise_table(n_features: int) -> Floats:
    """Standard normal numbers to take windows from; fresh ones would cost more than the queries."""
    return np.random.default_rng(0).standard_normal(N_WINDOWS + n_features, np.float32)


@register_jitable
def gaussian(noise: Floats, rng: Generator) -> Floats:
    """A standard normal vector: a random window of the table."""
    first = int(rng.random() * N_WINDOWS)
    return noise[first : first + len(noise) - N_WINDOWS]
