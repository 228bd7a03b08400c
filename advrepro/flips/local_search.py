"""A stronger attack than ALFA: many starts, then annealed swaps, each judged by retraining."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from advrepro.flips.alternation import FastSteps, alternate
from advrepro.flips.arithmetic import combine
from advrepro.flips.damage import Damage, stand_ins
from advrepro.flips.problem import Flips, Problem, Seed, Victim, check_count
from advrepro.flips.smo import Fit

RANDOM_STARTS = 12
SURVIVORS = (8, 3, 1)  # How many candidates go into each stage; stages share the swaps equally.
TEMPERATURE = 0.003  # A swap that loses this much error is first accepted with chance 1 / e.
BLIND_SHARE = 0.2  # Swaps that ignore the first-order guess, which can be wrong.
STEPS_PER_ROW = 20  # Solver steps that a swap may use on average; badly scaled data needs more.


class Candidate(NamedTuple):
    """A set of flips, the SVM that it leads to, and that SVM's smoothed error."""

    score: float
    rows: np.ndarray
    fit: Fit


class Search:
    """The state that all stages of one search share."""

    def __init__(self, problem: Problem, damage: Damage, rng: np.random.Generator) -> None:
        self.problem, self.damage, self.rng = problem, damage, rng
        # Ranking swaps needs f to a few per cent only, which saves the solver many steps.
        self.tolerance = 0.05 * min(1.0, float(problem.clean.outputs.std()))

    def judge(self, rows: np.ndarray, start: Fit | None = None) -> Candidate:
        """Retrain with `rows` flipped, and score the result."""
        fit = self.problem.react(rows, start, self.tolerance)
        return Candidate(self.damage(fit), rows, fit)

    def starts(self) -> Iterator[np.ndarray]:
        """No flips; ALFA from the paper's start, from constant classifiers and from random ones;
        the far end of each class; and tight groups of rows, which outvote a sanitiser."""
        problem, gram, size = self.problem, self.problem.gram, len(self.problem.X)
        steps = FastSteps(problem)
        yield np.empty(0, dtype=np.intp)
        yield alternate(problem, steps)[0]
        for sign in (-1, 1):
            yield alternate(problem, steps, np.full(size, sign))[0]
            yield problem.afford(problem.by_value(sign * problem.clean.decisions))
        for centre in self.rng.integers(size, size=RANDOM_STARTS):
            outputs = combine(self.rng.normal(size=size), gram)
            guess = 2 * (outputs - outputs.mean()) / (outputs.std() + 1e-12) + self.rng.normal()
            yield alternate(problem, steps, guess)[0]
            order = np.argsort(gram.diagonal() - 2 * gram[centre], kind="stable")
            yield problem.afford(order[problem.signs[order] == problem.signs[centre]])

    def swaps(self, current: Candidate) -> Iterator[np.ndarray]:
        """Endless variations on a set of flips, mostly with the changes that promise most."""
        problem, rng = self.problem, self.rng
        labels = problem.tainted(current.rows)
        promise = self.damage.promise(current.fit, labels)
        is_flipped = labels != problem.signs
        order = problem.by_value(promise)
        kept = order[~is_flipped[order] & (problem.costs[order] <= problem.allowance)].tolist()
        flipped = order[is_flipped[order]].tolist()
        while True:
            blind = rng.random() < BLIND_SHARE
            count = 1 + int(rng.exponential(len(flipped) / 60))
            # Now and then the counts differ, as cheap rows can replace a dear one.
            extra = int(rng.integers(-1, 3)) if blind else 0
            dropped = self._pick(flipped, count, np.inf if blind else 0.3 * len(flipped))
            added = self._pick(kept, count + extra, np.inf if blind else 0.1 * len(kept))
            staying = [row for row in reversed(flipped) if row not in dropped]
            yield problem.afford(np.array(added[:count] + staying + added[count:], dtype=np.intp))

    def _pick(self, ranking: list[int], count: int, reach: float) -> list[int]:
        """Up to `count` distinct rows, mostly from the first `reach` places of a ranking."""
        size = len(ranking)
        places = self.rng.exponential(min(reach, 10 * size), size=count if size else 0)
        return list(dict.fromkeys(ranking[int(place) % size] for place in places))

    def anneal(self, current: Candidate, n_swaps: int) -> Candidate:
        """The best candidate on a walk that accepts ever fewer steps downhill."""
        best, swaps = current, self.swaps(current)
        steps_left = n_swaps * STEPS_PER_ROW * max(len(self.problem.X), 200)
        for temperature in np.linspace(TEMPERATURE, 0, n_swaps):
            trial = self.judge(next(swaps), current.fit)
            if trial.score > current.score - temperature * self.rng.exponential():
                current, swaps = trial, self.swaps(trial)
                best = trial if trial.score > best.score else best
            if (steps_left := steps_left - trial.fit.steps) < 0:
                break
        return best

    def run(self, n_swaps: int) -> np.ndarray:
        """The best flips found, ordered by the damage lost if that row alone is put right."""
        candidates = [self.judge(rows) for rows in self.starts()]
        for count in SURVIVORS:
            distinct = {frozenset(each.rows.tolist()): each for each in candidates}
            leaders = sorted(distinct.values(), key=lambda each: -each.score)[:count]
            candidates = [self.anneal(each, n_swaps // len(SURVIVORS) // count) for each in leaders]
        _, rows, fit = candidates[0]
        without = [self.damage(self.problem.react(rows[rows != row], fit)) for row in rows]
        return rows[np.argsort(without, kind="stable")]


def search(
    X: ArrayLike,
    y: ArrayLike,
    budget: float,
    svm: Victim = None,
    costs: ArrayLike | None = None,
    *,
    X_val: ArrayLike | None = None,
    y_val: ArrayLike | None = None,
    n_swaps: int = 8_000,
    random_state: Seed = None,
) -> Flips:
    """Search for the flips that raise the retrained classifier's error most.

    The first five arguments are those of `alfa`; `svm` may be either defence too. The error is
    estimated on rows mixed from X, unless held-out rows are given as `X_val` and `y_val`, which
    is the paper's objective (2). Time grows with `n_swaps`. Budget that would not help is left
    unspent. `flipped` lists first the row whose correction would undo the most damage.
    """
    problem, rng = Problem(X, y, budget, svm, costs), np.random.default_rng(random_state)
    check_count("n_swaps", n_swaps, least=0)
    if X_val is None and y_val is None:
        target = stand_ins(problem, rng)
    else:
        target = problem.held_out(X_val, y_val)
    if problem.costs.min() > problem.allowance:
        return problem.result(np.empty(0, dtype=np.intp))
    return problem.result(Search(problem, Damage(problem, *target), rng).run(n_swaps))
