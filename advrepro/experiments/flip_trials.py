"""Units of work that attack at one budget. Every error here is that of scikit-learn's model."""

import inspect
import time

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from advrepro import flips
from advrepro.datasets.dataset import Dataset
from advrepro.experiments.flip_draws import Draw, make_svm, repeat

DEFENSES = {"none": lambda svm: svm, "ln": flips.LabelNoiseSVC, "sanitized": flips.SanitizedSVC}


def taint(
    name: str, draw: Draw, budget: float, svm: BaseEstimator, **offered: object
) -> np.ndarray:
    """The labels after the named attack, which gets those of the options that it takes."""
    if name == "clean":
        return draw.y
    attack = getattr(flips, name)
    taken = inspect.signature(attack).parameters
    options = {option: value for option, value in offered.items() if option in taken}
    return attack(draw.X, draw.y, budget, svm, **options).y


def pattern_errors(
    pattern: str, kernel: str, attacks: list[str], budget: int, repetitions: int, seed: int
) -> pd.DataFrame:
    """The test error on a synthetic pattern under each attack."""
    svm = SVC(kernel=kernel, gamma="auto")
    records = [
        (repetition, name, draw.error(svm, taint(name, draw, budget, svm, random_state=rng)))
        for repetition, draw, rng in repeat(pattern, 100, repetitions, seed)
        for name in attacks
    ]
    return pd.DataFrame(records, columns=["repetition", "attack", "error"])


def convergence(data: Dataset, kernel: str, repetitions: int, seed: int) -> pd.DataFrame:
    """ALFA's objective after each round, with 10% of 200 rows to flip."""
    records = []
    for repetition, draw, _ in repeat(data, 200, repetitions, seed):
        objective = flips.alfa(draw.X, draw.y, len(draw.y) // 10, make_svm(kernel, draw)).objective
        records += [(repetition, *step) for step in enumerate(objective.round(4), start=1)]
    return pd.DataFrame(records, columns=["repetition", "round", "objective"])


def duel(
    data: Dataset,
    learner: str,
    attacks: list[str],
    aimed: list[list[str]],
    n_train: int,
    repetitions: int,
    seed: int,
    n_swaps: int = 0,
) -> pd.DataFrame:
    """The outcome of flipping 10% of the labels, for each attack against each defence.

    The `attacks` know only the plain SVM. Each [attack, defence] in `aimed` knows the defence.
    `one_sided` is the share of test rows that get the more common prediction.
    """
    records = []
    for repetition, draw, rng in repeat(data, n_train, repetitions, seed):
        svm = make_svm(learner, draw)
        for name, target in [*([name, "none"] for name in attacks), *aimed]:
            victim, start = DEFENSES[target](svm), time.process_time()
            labels = taint(name, draw, len(draw.y) // 10, victim, random_state=rng, n_swaps=n_swaps)
            seconds = round(time.process_time() - start, 3)
            defenses = dict.fromkeys(["none", *(defense for _, defense in aimed)])
            for defense in defenses if target == "none" else [target]:
                model = flips.retrain(DEFENSES[defense](svm), draw.X, labels)
                predicted = model.predict(draw.X_test)
                error, one_sided = (
                    np.mean(predicted != draw.y_test),
                    (1 + abs(predicted.mean())) / 2,
                )
                outcome = (error, round(one_sided, 4), seconds)
                records.append((repetition, name, defense, target != "none", *outcome))
    columns = ["repetition", "attack", "defense", "aimed", "error", "one_sided", "seconds"]
    return pd.DataFrame(records, columns=columns)


def against_optimum(
    data: Dataset, attacks: list[str], repetitions: int, seed: int, n_swaps: int
) -> pd.DataFrame:
    """Test errors of a linear SVM after 3 flips of 24, where every set of flips can be tried.

    "optimum" and "informed" (the search again) see the test set; the `attacks` do not.
    """
    records, svm = [], SVC(kernel="linear")
    for repetition, draw, rng in repeat(data, 24, repetitions, seed):
        options = {"random_state": rng, "n_swaps": n_swaps}
        labels = {name: taint(name, draw, 3, svm, **options) for name in attacks}
        options |= {"X_val": draw.X_test, "y_val": draw.y_test}
        labels["informed"] = taint("search", draw, 3, svm, **options)
        labels["optimum"] = taint("optimum", draw, 3, svm, **options)
        records += [(repetition, name, draw.error(svm, y)) for name, y in labels.items()]
    return pd.DataFrame(records, columns=["repetition", "attack", "error"])
