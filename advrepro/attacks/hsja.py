"""HopSkipJump (Chen, Jordan and Wainwright 2020): follow the boundary's normal, from labels."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import ArrayLike

from advrepro.attacks.boundary import bisect, gaussian, rescale, run_queries, step
from advrepro.attacks.contract import Result
from advrepro.attacks.oracle import FOOLED, Oracle, ask, focus, keep
from advrepro.inputs import Bounds, Floats

FIRST_PROBES, MAX_PROBES = 100, 1000
MAX_HALVINGS = 25


def hsja(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    norm: float = np.inf,
    bounds: Bounds = (0, 1),
    *,
    frozen: ArrayLike | None = None,
    n_starts: int = 1,
    max_queries: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Attack any classifier through its labels alone.

    Round t bisects to the boundary, estimates its normal from 100 sqrt(t) random probes, and
    steps along it. A row gets `max_queries` in all; by default 20,000 for each of `n_starts`,
    which is about the paper's 40 rounds.
    """
    settings = y, norm, bounds, frozen, n_jobs, random_state
    return run_queries(_walk, model, X, settings, n_starts, max_queries, per_start=20_000)


@njit(cache=True, nogil=True)
def _walk(oracle: Oracle, start: Floats, noise: Floats, rng: Generator) -> None:
    row, n_features = oracle.row, len(start)
    tolerance = min(n_features ** (-1.5 if row.is_l2 else -2.0), 1e-3)
    n_halvings = int(1 - np.log2(tolerance))
    here, trial = np.empty((1, n_features), np.float32), np.empty((1, n_features), np.float32)
    step(row, start, 0.0, start, here[0])
    rounds = 0
    while row.queries_left[0]:
        rounds += 1
        bisect(oracle, here, 0.0, n_halvings, not row.is_l2)
        distance = keep(row, here[0])
        n_probes = min(int(FIRST_PROBES * np.sqrt(rounds)), MAX_PROBES)
        reach = 0.1 if rounds == 1 else distance / n_features
        normal = _normal(oracle, here[0], reach, n_probes, noise, rng)
        size = distance / np.sqrt(rounds)
        for _ in range(MAX_HALVINGS):
            step(row, here[0], size, normal, trial[0])
            if ask(oracle, trial)[0] == FOOLED:
                here, trial = trial, here
                break
            size /= 2


@register_jitable
def _normal(
    oracle: Oracle, offset: Floats, reach: float, n_probes: int, noise: Floats, rng: Generator
) -> Floats:
    """The direction in which probes at about `reach` fool the model, with length 1."""
    row, n_features = oracle.row, len(offset)
    probes = np.empty((n_probes, n_features), np.float32)
    for probe in probes:
        step(row, offset, reach / np.sqrt(n_features), gaussian(noise, rng), probe)
    answers = ask(focus(oracle, probes), probes)
    n_fooled = 0
    for answer in answers:
        n_fooled += answer == FOOLED
    # Subtracting the mean answer lowers the variance, unless it would leave nothing.
    mean = n_fooled / n_probes if 0 < n_fooled < n_probes else 0.5
    normal = np.zeros(n_features, np.float32)
    for index in range(n_probes):
        weight = np.float32((answers[index] == FOOLED) - mean)
        for feature in range(n_features):
            normal[feature] += weight * (probes[index, feature] - offset[feature])
    if row.is_l2:
        rescale(normal, 1.0, row.is_l2)
    else:
        for feature in range(n_features):
            normal[feature] = np.sign(normal[feature])
    return normal
