"""Two other published attacks. Both retrain, and score by the error on the true training labels.

Their first five arguments are those of `alfa`, and `svm` may be either defence too.
"""

import heapq

import numpy as np
from numpy.typing import ArrayLike

from advrepro.flips.arithmetic import combine
from advrepro.flips.problem import Flips, Problem, Seed, Victim, check_count
from advrepro.flips.smo import Fit

TILT = 0.1  # The weight of the clean margin, and of the random one.
FIRST_PAIRS = 2_000  # Pairs of single rows that `clusters` scores at the start.
PARTNERS = 200  # Sets that each merged set is tried with.


def _training_error(problem: Problem, fit: Fit) -> float:
    """The number of rows misclassified. The mean hinge loss, kept below 1, breaks ties."""
    margins = problem.signs * fit.decisions
    hinge = np.maximum(1 - margins, 0).sum() / len(margins)
    return np.count_nonzero(margins <= 0) + hinge / (1 + hinge)


def tilt(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    n_trials: int = 500,
    random_state: Seed = None,
) -> Flips:
    """Tilt the boundary toward a random classifier (Biggio, Nelson and Laskov 2011).

    Each trial flips rows that have little weight in the clean SVM, and that both it and a random
    classifier are sure of, in that order. The best of `n_trials` is kept.
    """
    problem, rng = Problem(X, y, budget, svm, costs), np.random.default_rng(random_state)
    check_count("n_trials", n_trials, least=1)
    signs, clean = problem.signs, problem.clean

    def sureness(decisions: np.ndarray) -> np.ndarray:
        margins = signs * decisions
        return margins / (abs(margins.max()) or 1)

    def trial() -> np.ndarray:
        random = combine(signs * rng.random(len(signs)), problem.gram) + rng.random()
        return problem.afford(np.argsort(reluctance - TILT * sureness(random), kind="stable"))

    reluctance = np.abs(clean.weights) / problem.C - TILT * sureness(clean.decisions)
    trials = (trial() for _ in range(n_trials))
    best = max(trials, key=lambda rows: _training_error(problem, problem.react(rows)))
    return problem.result(best)


def clusters(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    random_state: Seed = None,
) -> Flips:
    """Grow correlated clusters of flips (Xiao, Biggio, Nelson, Xiao, Eckert and Roli 2015).

    Every row starts as a set of its own. The pair of sets that does the most harm together is
    merged, until the budget allows no merge. Pairs are sampled, as scoring all of them takes
    quadratic time. `flipped` lists the rows in the order in which they joined.
    """
    problem, rng = Problem(X, y, budget, svm, costs), np.random.default_rng(random_state)
    sets = {row: [row] for row in np.flatnonzero(problem.costs <= problem.allowance).tolist()}
    offers: list[tuple[float, int, int]] = []

    def offer(name: int, n_partners: int) -> tuple[float, list[int]]:
        """Score a set joined with some others; return its own score and rows."""
        fit = problem.react(np.array(sets[name]))
        for other in rng.permutation(list(sets))[:n_partners].tolist():
            rows = np.array(sets[name] + sets[other])
            if other != name and problem.costs[rows].sum() <= problem.allowance:
                score = _training_error(problem, problem.react(rows, fit))
                heapq.heappush(offers, (-score, name, other))
        return _training_error(problem, fit), sets[name]

    scored = [offer(row, max(2, FIRST_PAIRS // len(sets))) for row in sets]
    while offers:
        _, first, second = heapq.heappop(offers)
        if first in sets and second in sets:
            name = len(problem.X) + len(scored)
            sets[name] = sets.pop(first) + sets.pop(second)
            scored.append(offer(name, PARTNERS))
            if problem.costs[sets[name]].sum() + problem.costs.min() > problem.allowance:
                break
    return problem.result(np.array(max(scored, default=(0, []))[1], dtype=np.intp))
