"""Sign-OPT (Cheng et al. 2020): OPT's descent, with one query for each finite difference's sign."""

from typing import Any

import numpy as np
from numba import njit
from numpy.random import Generator
from numpy.typing import ArrayLike

from advrepro.attacks.boundary import run_queries
from advrepro.attacks.contract import Result
from advrepro.attacks.opt import FIRST_RATE, line_search, nudges, settle
from advrepro.attacks.oracle import FOOLED, Oracle, ask, focus
from advrepro.inputs import Bounds, Floats

N_SIGNS = 200
SIGN_STEP = 0.03  # the paper's 0.001 shows a single face of a forest's staircase, not its slope


def sign_opt(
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

    The gradient is the signed mean of 200 random turns: is the turned direction adversarial at
    the current distance? A row gets `max_queries` in all; by default 40,000 for each of `n_starts`.
    """
    settings = y, norm, bounds, frozen, n_jobs, random_state
    return run_queries(_walk, model, X, settings, n_starts, max_queries, per_start=40_000)


@njit(cache=True, nogil=True)
def _walk(oracle: Oracle, start: Floats, noise: Floats, rng: Generator) -> None:
    distance, rate = settle(oracle, start), FIRST_RATE
    while oracle.row.queries_left[0]:
        turns, nudged = nudges(oracle, start, SIGN_STEP, distance, N_SIGNS, noise, rng)
        signs = ask(focus(oracle, nudged), nudged)
        for index in range(N_SIGNS):
            signs[index] = 1 if signs[index] == FOOLED else -1
        distance, rate = line_search(oracle, start, turns, signs, rate)
