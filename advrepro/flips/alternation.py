"""ALFA, the paper's Algorithm 1: choose flips for a classifier, train one on them, and repeat.

The paper doubles the training set, and gives row i the shares q[i] for its true label and
q[n + i] for the flipped one. They sum to 1, so `shares` here is the second half alone. The
paper's gamma is the SVM's C, its C is `budget`, and its xi and epsilon are the hinge losses of
the clean and the current classifier.
"""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from advrepro.flips.problem import Flips, Problem, Victim
from advrepro.flips.smo import Fit

MAX_ROUNDS = 100


class Steps(Protocol):
    """A solver for ALFA's steps. `gains` says how far flipping each row lowers the objective."""

    def clean(self) -> Fit: ...
    def choose(self, gains: np.ndarray) -> np.ndarray: ...
    def train(self, shares: np.ndarray, last: Fit) -> Fit: ...


class FastSteps:
    """The linear program (11) by a sort, and the quadratic program (10) by warm-started SMO."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def clean(self) -> Fit:
        """The classifier trained on the true labels."""
        return self.problem.clean

    def choose(self, gains: np.ndarray) -> np.ndarray:
        """(11) is a fractional knapsack: buy the best gain per cost until the budget is spent."""
        order = self.problem.by_value(gains)
        order = order[: np.count_nonzero(gains > 0)]
        costs, budget = self.problem.costs[order], self.problem.budget
        whole = costs.cumsum().searchsorted(budget, side="right")
        shares = np.zeros(len(gains))
        shares[order[:whole]] = 1
        if whole < len(order):
            shares[order[whole]] = (budget - costs[:whole].sum()) / costs[whole]
        return shares

    def train(self, shares: np.ndarray, last: Fit) -> Fit:
        """(10) is an SVM whose labels move from y to -y as the share goes from 0 to 1."""
        return self.problem.train(self.problem.signs * (1 - 2 * shares), last)


def flip_penalty(margins: np.ndarray) -> np.ndarray:
    """The hinge loss of the flipped label less that of the true one, at margins y f(x)."""
    return margins + np.maximum(-1, np.minimum(margins, 1))


def alternate(
    problem: Problem, steps: Steps, guess: np.ndarray | None = None
) -> tuple[np.ndarray, list[float]]:
    """The rows to flip, and objective (9) after each round.

    `guess` holds the decisions of a classifier to start from. The paper starts from zero losses.
    """
    fit = steps.clean()
    clean_margins = problem.signs * fit.decisions
    clean_loss = np.maximum(1 - clean_margins, 0).sum()
    clean_penalty = flip_penalty(clean_margins)
    gains = clean_penalty - (0 if guess is None else flip_penalty(problem.signs * guess))
    shares = steps.choose(gains)
    objective = []
    for _ in range(MAX_ROUNDS):
        fit = steps.train(shares, fit)
        margins = problem.signs * fit.decisions
        gains = clean_penalty - flip_penalty(margins)
        loss = np.maximum(1 - margins, 0).sum() - clean_loss - shares @ gains
        objective.append(problem.C * loss + fit.weights @ fit.outputs / 2)
        chosen = steps.choose(gains)
        # Rows on the margin tie, so a gain within the solver's tolerance is no progress.
        if (chosen - shares) @ gains <= problem.tolerance * np.abs(chosen - shares).sum():
            break
        shares = chosen
    order = problem.by_value(gains)
    # Rounded, so that a general solver's 0.9999999 ties with 1 and the gain decides.
    order = order[np.argsort(-shares[order].round(6), kind="stable")]
    return problem.afford(order), objective


def alfa(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    solver: str = "fast",
) -> Flips:
    """Flip the labels that the clean SVM rejects most and a retrained one accepts best.

    `svm` is the learner under attack, fitted or not: a linear or RBF `SVC`, or a `LabelNoiseSVC`.
    Flipping row i costs `costs[i]` (default 1), and the total stays within `budget`. As in the
    paper, the last step spends all that it can. `flipped` is ordered by the relaxed share q, then
    by gain per cost. `solver="cvxpy"` solves equations (10) and (11) as the paper writes them.
    """
    problem = Problem(X, y, budget, svm, costs)
    if problem.sanitizer is not None:
        raise TypeError("ALFA cannot model a SanitizedSVC: pass its svm, or use flips.search.")
    if solver == "fast":
        return problem.result(*alternate(problem, FastSteps(problem)))
    if solver == "cvxpy":
        from advrepro.flips.convex import ConvexSteps

        return problem.result(*alternate(problem, ConvexSteps(problem)))
    raise ValueError(f"solver must be 'fast' or 'cvxpy', not {solver!r}.")
