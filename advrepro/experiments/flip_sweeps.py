"""Units of work that raise the budget one flip at a time: the paper's Figure 2 and Table 1.

They retrain about a million SVMs at paper scale, so errors here come from our own solver, which
shares one Gram matrix between budgets. The tests hold them to scikit-learn's.
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from advrepro.datasets.dataset import Dataset
from advrepro.experiments.flip_draws import Draw, make_svm, repeat
from advrepro.flips.alternation import FastSteps, alternate
from advrepro.flips.baselines import by_distance
from advrepro.flips.problem import Problem

STRATEGIES = ("uniform", "nearest", "furthest", "alfa")


class Sweep:
    """One draw and one SVM, attacked at every budget."""

    def __init__(self, draw: Draw, svm: SVC, rng: np.random.Generator) -> None:
        self.problem, self.rng = Problem(draw.X, draw.y, 0, svm), rng
        self.to_test, self.y_test = self.problem.kernel(draw.X, draw.X_test), draw.y_test

    def errors(self, strategy: str) -> Iterator[float]:
        """The test error after 0, 1, 2, ... flips. Random flips are drawn anew each time."""
        problem, fit = self.problem, self.problem.clean
        ranking = by_distance(problem, furthest_first=strategy == "furthest")
        for budget in range(len(problem.X) + 1):
            if strategy == "alfa":
                problem.budget = budget
                rows = alternate(problem, FastSteps(problem))[0]
            elif strategy == "uniform":
                rows = self.rng.permutation(len(problem.X))[:budget]
            else:
                rows = ranking[:budget]
            fit = problem.react(rows, fit)
            yield fit.error(self.to_test, self.y_test)


def error_curves(
    data: Dataset, kernel: str, n_train: int, repetitions: int, seed: int
) -> pd.DataFrame:
    """Each strategy's test error, for every number of flips up to 30% of the rows."""
    tables = []
    for repetition, draw, rng in repeat(data, n_train, repetitions, seed):
        sweep, points = Sweep(draw, make_svm(kernel, draw), rng), 3 * len(draw.y) // 10 + 1
        errors = {name: list(islice(sweep.errors(name), points)) for name in STRATEGIES}
        where = {"rows": len(draw.y), "repetition": repetition, "flips": range(points)}
        tables.append(pd.DataFrame(where | errors))
    return pd.concat(tables)


def flips_to_chance(
    data: Dataset, kernel: str, n_train: int, repetitions: int, seed: int
) -> pd.DataFrame:
    """The smallest share of flips at which each strategy's test error is 50% or more.

    There always is one: flipping every label turns an error of e into 1 - e.
    """
    records = []
    for repetition, draw, rng in repeat(data, n_train, repetitions, seed):
        sweep, size = Sweep(draw, make_svm(kernel, draw), rng), len(draw.y)
        for name in STRATEGIES:
            reached = (flips for flips, error in zip(count(), sweep.errors(name)) if error >= 0.5)
            records.append((size, repetition, name, next(reached, size) / size))
    return pd.DataFrame(records, columns=["rows", "repetition", "attack", "share"])
