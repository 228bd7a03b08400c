"""The unit behind notebooks 07-09: attack a block of test rows, and show the points to each judge.

One run of an attack serves every table, so a unit keeps all the labels that any of them needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from advrepro import attacks
from advrepro.datasets import Dataset, unit_split
from advrepro.experiments.models import defense, trained
from advrepro.symmetry import VIEWS, SymmetryDefense
from advrepro.trees.forest import Forest
from advrepro.trees.xgboost_import import import_forest

# The setting of each attack that a unit's `effort` stands for.
EFFORT = {
    "exact": "work_limit",
    "lt": "n_starts",
    "cube": "n_starts",
    "opt": "max_queries",
    "sign_opt": "max_queries",
    "hsja": "max_queries",
}
NOISE = 0.001
OVERSHOOTS = (0, 0.001, 0.01, 0.03, 0.1)
TINY_STEP = 1e-10  # how far the authors' LT-Attack steps past a split

Labels = dict[str, np.ndarray]


def attack_rows(
    data: Dataset,
    kind: str,
    attack: str,
    norm: float,
    effort: int,
    start: int,
    stop: int,
    small: bool,
    deployed: bool,
    before: str,
    second_model: bool,
) -> pd.DataFrame:
    """Attack test rows `start` to `stop`: the bare model, or the defence if `deployed`.

    `before` is the view that the attacker takes of an image first. `status` and the distances
    are about the attacked model. `clean` and `answer` are the defender's labels for the row and
    for the attack's point, which is the row itself where the attack failed.
    """
    _, X, _, y = unit_split(data)
    X, y = X[start:stop], y[start:stop]
    bare = trained(data, kind, small).model
    defender: Any = defense(data, kind).adopt(bare) if kind in ("inversion", "group") else bare
    if before != "identity":
        X = defender.view(X, VIEWS[before])
    options = {EFFORT[attack]: effort} | ({} if attack == "exact" else {"random_state": start})
    target = defender if deployed else bare
    result = getattr(attacks, attack)(target, X, y, norm=norm, n_jobs=1, **options)

    columns = {"row": start + np.arange(len(y)), "label": y, "status": result.status}
    columns |= {name: np.float32(getattr(result, name)) for name in ("distance", "lower_bound")}
    columns |= {"clean": defender.predict(X), "answer": defender.predict(result.X_adv)}
    if kind == "group" and not deployed:
        columns |= _votes(defender, result.X_adv, y)
    if kind in ("default", "inversion") and attack == "exact" and not deployed:
        judges = {"bare": bare.predict, "inverted": defender.predict}
        if kind == "default":
            judges = {"bare": bare.predict, "noise": lambda X: bare.predict(add_noise(X, start))}
        if second_model:
            judges["second"] = trained(data, "reseeded", small).model.predict
        columns |= _controls(judges, X, result.X_adv)
        steps = {"tiny_step": TINY_STEP, "gap_step": closest_splits(import_forest(bare)) / 3}
        columns |= {name: bare.predict(restep(X, result.X_adv, s)) for name, s in steps.items()}
    return pd.DataFrame(columns)


def add_noise(X: np.ndarray, random_state: int = 0) -> np.ndarray:
    """Move each feature at random by at most NOISE, within [0, 1]."""
    noise = np.random.default_rng(random_state).uniform(-NOISE, NOISE, X.shape)
    return np.clip(X + noise, 0, 1).astype(np.float32)


def overshoot(X: np.ndarray, X_adv: np.ndarray, extra: float) -> np.ndarray:
    """Push each feature that the attack moved `extra` further the same way, within [0, 1]."""
    return np.clip(X_adv + extra * np.sign(X_adv - X), 0, 1).astype(np.float32)


def restep(X: np.ndarray, X_adv: np.ndarray, step: float) -> np.ndarray:
    """The exact attack's points, had it gone `step` below a split in float64.

    A feature that the attack lowered rests on the last float32 below its split.
    """
    split = np.nextafter(X_adv, np.float32(np.inf)).astype(float)
    return np.where(X_adv < X, split - step, X_adv)


def closest_splits(forest: Forest) -> float:
    """The least gap between two thresholds of one feature; 1 if no feature has two."""
    splits = pd.DataFrame({"feature": forest.feature, "at": forest.threshold.astype(float)})
    ordered = splits[~forest.is_leaf].drop_duplicates().sort_values("at")
    return float(np.nanmin([1, *ordered.groupby("feature")["at"].diff()]))


def _controls(judges: dict[str, Callable[..., Any]], X: np.ndarray, X_adv: np.ndarray) -> Labels:
    """Each judge's labels at each overshoot, in columns such as "noise+0.01"."""
    return {
        f"{name}+{extra}": judge(overshoot(X, X_adv, extra))
        for name, judge in judges.items()
        for extra in OVERSHOOTS
    }


def _votes(group: SymmetryDefense, X_adv: np.ndarray, y: np.ndarray) -> Labels:
    """The vote, and the views that give the true label, for each symmetry applied afterwards."""
    columns = {}
    for name, view in VIEWS.items():
        sent = group.view(X_adv, view)
        columns[f"answer_{name}"] = group.predict(sent)
        columns[f"right_{name}"] = (group.votes(sent) == y[:, None]).sum(axis=1)
    return columns
