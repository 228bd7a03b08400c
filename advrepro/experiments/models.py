"""The symmetry paper's models: their settings, their training, and a cache that notebooks share."""

import hashlib
import time
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xgboost
from xgboost import XGBClassifier

from advrepro import storage
from advrepro.datasets import Dataset, unit_split
from advrepro.symmetry import GroupDefense, InversionDefense, SymmetryDefense
from advrepro.trees.robust import RobustGBDTClassifier

# "reseeded" is a control: the default model again, with another seed and a subsample per tree.
KINDS = ("default", "robust", "inversion", "group", "reseeded")


class Settings(NamedTuple):
    """A line of the paper's Table 9. Each pair is for the default model, then the robust one."""

    rounds: tuple[int, int]
    depth: tuple[int, int]
    eta: tuple[float, float]
    gamma: float
    epsilon: float


TABLE_9 = {
    "breast-cancer": Settings((10, 4), (6, 8), (0.3, 0.2), 1, 0.3),
    "diabetes": Settings((25, 20), (5, 5), (0.3, 0.2), 1, 0.2),
    "mnist2-6": Settings((1000, 1000), (4, 6), (0.02, 0.01), 0, 0.3),
    "ijcnn1": Settings((100, 60), (8, 8), (0.3, 0.3), 1, 0.1),
    "mnist": Settings((200, 200), (8, 8), (0.3, 0.3), 0, 0.3),
    "fashion-mnist": Settings((200, 200), (8, 8), (0.3, 0.3), 0, 0.1),
    "webspam": Settings((100, 100), (8, 8), (0.3, 0.3), 1, 0.05),
    "covtype": Settings((200, 80), (8, 6), (0.2, 0.3), 0, 0.2),
    "higgs": Settings((300, 300), (8, 8), (0.2, 0.15), 1, 0.05),
}
OTHER_DATA = Settings((50, 50), (6, 6), (0.3, 0.3), 1, 0.05)


class Trained(NamedTuple):
    """A model, and the CPU time that its training took."""

    model: XGBClassifier
    seconds: float


def settings(data: Dataset, kind: str, small: bool = False) -> dict[str, Any]:
    """The keyword arguments of a model's estimator. `small` cuts it to train in a second or so."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
    line, which = TABLE_9.get(data.name, OTHER_DATA), int(kind == "robust")
    rounds, depth = line.rounds[which], line.depth[which]
    if small:
        rounds, depth = (2, 4) if data.image_shape else (min(rounds, 10), depth)
    shared = {"n_estimators": rounds, "max_depth": depth, "learning_rate": line.eta[which]}
    shared |= {"gamma": line.gamma, "min_child_weight": 1}
    if kind == "robust":
        return shared | {"epsilon": line.epsilon}
    sampling = {"subsample": 0.8, "random_state": 1} if kind == "reseeded" else {}
    return shared | {"tree_method": "hist"} | sampling


def defense(data: Dataset, kind: str) -> SymmetryDefense:
    """The defence of this kind, "inversion" or "group", before it has adopted a model."""
    if kind == "inversion":
        return InversionDefense(XGBClassifier())
    return GroupDefense(XGBClassifier(), image_shape(data))


def image_shape(data: Dataset) -> tuple[int, int]:
    """How to see a row as an image. A table's row is a square if it fills one, or else a strip."""
    n_features = data.X.shape[1]
    side = isqrt(n_features)
    return data.image_shape or ((side, side) if side**2 == n_features else (1, n_features))


def trained(data: Dataset, kind: str, small: bool = False) -> Trained:
    """The bare model of this kind, with labels 0, 1, ..., from the cache if it is there."""
    path = cache_path(data, kind, small)
    if not path.exists():
        booster = train(data, kind, settings(data, kind, small))
        with storage.atomic_path(path) as temporary:
            booster.save_model(temporary)
    model = XGBClassifier(n_jobs=1)
    model.load_model(path)
    return Trained(model, float(model.get_booster().attributes()["cpu_seconds"] or 0))


def train(data: Dataset, kind: str, options: dict[str, Any]) -> xgboost.Booster:
    """Train on one thread, so that the trees do not depend on the machine's cores."""
    X, _, y, _ = unit_split(data)
    X, y = _training_rows(data, kind, X, y)
    build: Any = RobustGBDTClassifier if kind == "robust" else partial(XGBClassifier, n_jobs=1)
    build(n_estimators=1).fit([[0], [1]], [0, 1])  # load and compile before the clock starts
    start = time.process_time()
    booster = build(**options).fit(X, y).get_booster()
    booster.set_attr(cpu_seconds=str(time.process_time() - start))
    return booster


def cache_path(data: Dataset, kind: str, small: bool = False) -> Path:
    """A model's file, named by all that decides its trees and by nothing else."""
    X, _, y, _ = unit_split(data)
    recipe = [X.shape, sorted(settings(data, kind, small).items()), xgboost.__version__]
    if kind == "robust":
        recipe.append(storage.code_fingerprint(RobustGBDTClassifier.__module__))
    digest = hashlib.sha256(repr(recipe).encode())
    # The views of a few rows stand for the transforms, whose code may then change freely.
    for array in (X, y.astype(np.int64), _training_rows(data, kind, X[:100], y[:100])[0]):
        digest.update(np.ascontiguousarray(array).data)
    return storage.cache_folder() / "models" / f"{kind}-{digest.hexdigest()[:24]}.ubj"


def _training_rows(
    data: Dataset, kind: str, X: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return defense(data, kind).augment(X, y) if kind in ("inversion", "group") else (X, y)
