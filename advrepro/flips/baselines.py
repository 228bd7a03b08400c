"""Flips chosen by a fixed ranking: the paper's three baselines, and one control.

Each goes down its ranking and takes every row that the rest of the budget can pay for, so
`flipped` comes in the ranking's order. The arguments are those of `alfa`.
"""

import numpy as np
from numpy.typing import ArrayLike

from advrepro.flips.problem import Flips, Problem, Seed, Victim


def by_distance(problem: Problem, furthest_first: bool) -> np.ndarray:
    """Rows by their distance |f(x)| from the clean boundary; ties go to the earlier row."""
    distances = np.abs(problem.clean.decisions)
    return np.argsort(-distances if furthest_first else distances, kind="stable")


def uniform(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    random_state: Seed = None,
) -> Flips:
    """Flip rows at random, as noise would."""
    problem = Problem(X, y, budget, svm, costs)
    order = np.random.default_rng(random_state).permutation(len(problem.X))
    return problem.result(problem.afford(order))


def nearest(
    X: ArrayLike, y: ArrayLike, budget: float, svm: Victim = None, costs: ArrayLike | None = None
) -> Flips:
    """Flip the rows nearest to the clean boundary, as a careless labeller would."""
    problem = Problem(X, y, budget, svm, costs)
    return problem.result(problem.afford(by_distance(problem, furthest_first=False)))


def furthest(
    X: ArrayLike, y: ArrayLike, budget: float, svm: Victim = None, costs: ArrayLike | None = None
) -> Flips:
    """Flip the rows furthest from the clean boundary, as a naive attacker would."""
    problem = Problem(X, y, budget, svm, costs)
    return problem.result(problem.afford(by_distance(problem, furthest_first=True)))


def one_class(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    random_state: Seed = None,
) -> Flips:
    """Flip random rows of the smaller class (of a random one, if they tie), and no others.

    A control: it never looks at X, so what it achieves is due to unbalanced labels alone.
    """
    problem = Problem(X, y, budget, svm, costs)
    rng = np.random.default_rng(random_state)
    smaller = -np.sign(problem.signs.sum()) or rng.choice([-1, 1])
    return problem.result(problem.afford(rng.permutation(np.flatnonzero(problem.signs == smaller))))
