"""The best possible attack on a tiny problem, by trying every affordable set of flips."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from advrepro.flips.problem import Flips, Problem, Victim

MAX_SETS = 200_000


def _subsets(costs: np.ndarray, budget: float) -> Iterator[tuple[int, ...]]:
    """Every affordable set of rows, smallest first."""
    order = np.argsort(costs, kind="stable").tolist()
    level: list[tuple[tuple[int, ...], int, float]] = [((), 0, budget)]
    yield ()
    while level:
        parents, level = level, []
        for rows, first, left in parents:
            for place in range(first, len(order)):
                if (cost := costs[order[place]]) > left:
                    break
                level.append(((*rows, order[place]), place + 1, left - cost))
                yield level[-1][0]


def optimum(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    X_val: ArrayLike | None = None,
    y_val: ArrayLike | None = None,
) -> Flips:
    """The flips that maximise the error on (X_val, y_val), by default the training set.

    This solves the paper's problem (2)-(4) with the 0/1 loss, up to the SVM's own `tol`. Of equal
    sets it returns a smallest, cheapest row first. It refuses more than 200,000 sets of flips.
    """
    problem = Problem(X, y, budget, svm, costs)
    on_training_set = X_val is None and y_val is None
    rows, signs = (problem.X, problem.signs) if on_training_set else problem.held_out(X_val, y_val)
    subsets = list(islice(_subsets(problem.costs, problem.allowance), MAX_SETS + 1))
    if len(subsets) > MAX_SETS:
        raise ValueError(f"The budget allows over {MAX_SETS:,} sets of flips: use flips.search.")
    kernel = problem.kernel(problem.X, rows)
    candidates = (np.array(subset, dtype=np.intp) for subset in subsets)
    best = max(candidates, key=lambda flipped: problem.react(flipped).error(kernel, signs))
    return problem.result(best)
