"""A forest in two dimensions, small enough to draw: its data, its cells, and the attacks' paths."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles

from advrepro import attacks
from advrepro.attacks.victim import deployed_forest
from advrepro.trees.forest import Floats, just_below


def rings(n_rows: int = 400, random_state: int = 0) -> tuple[Floats, np.ndarray]:
    """Synthetic data: a disc inside a ring, in the unit square. Inversion keeps a point's class."""
    X, y = make_circles(n_rows, noise=0.2, factor=0.35, random_state=random_state)
    return np.clip(0.5 + X / 2.8, 0, 1).astype(np.float32), y


def cells_of(model: Any) -> pd.DataFrame:
    """The rectangles of the unit square in which no tree changes its leaf, with their labels.

    A cell holds its four sides: `right` and `top` are the last float32 before the next cell.
    """
    forest = deployed_forest(model)
    if forest.n_features != 2:
        raise ValueError(f"Cells are drawn for 2 features, but the model has {forest.n_features}.")
    inside = (forest.threshold > 0) & (forest.threshold <= 1)
    edges = [{0, *forest.threshold[inside & (forest.feature == axis)]} for axis in (0, 1)]
    corners = np.array(list(product(*edges)), np.float32)
    low, high, rows = np.zeros_like(corners), np.ones_like(corners), np.arange(len(corners))
    for root, depth in zip(forest.root, forest.depth, strict=True):
        nodes = np.full(len(corners), root)
        for _ in range(depth):
            side, split = (rows, forest.feature[nodes]), forest.threshold[nodes]
            right = corners[side] >= split
            low[side] = np.maximum(low[side], np.where(right, split, 0))
            high[side] = np.minimum(high[side], np.where(right, 1, just_below(split)))
            nodes = forest.left[nodes] + right
    boxes = np.unique(np.hstack([low, high]), axis=0)
    cells = pd.DataFrame(boxes, columns=["left", "bottom", "right", "top"])
    return cells.assign(label=model.predict(boxes[:, :2]))


class Recorder:
    """An XGBoost model that hides its trees, and notes every point that it is asked about."""

    def __init__(self, model: Any) -> None:
        self.model, self.classes_ = model, model.classes_
        self.asked: list[Floats] = []

    def predict(self, X: Floats) -> np.ndarray:
        self.asked.append(X.copy())
        return self.model.predict(X)

    def decision_function(self, X: Floats) -> np.ndarray:
        return self.model.predict(X, output_margin=True)


def paths(model: Any, x: Floats, norm: float, max_queries: int = 1000) -> pd.DataFrame:
    """The points that one start of each heuristic visits; `on_path` marks each nearest so far."""
    label, visits = model.predict(x[None]), {}
    for attack in (attacks.cube, attacks.opt, attacks.sign_opt, attacks.hsja):
        recorder = Recorder(model)
        attack(recorder, x[None], label, norm, n_starts=1, max_queries=max_queries)
        visits[attack.__name__] = np.concatenate(recorder.asked)
    # LT-Attack asks nothing, so it is stopped after 1, 2, ... moves. Its start is the others' too.
    start = visits["opt"][model.predict(visits["opt"]) != label][:1]
    stops = [attacks.lt(model, x[None], label, norm, n_starts=1, max_moves=n) for n in range(1, 9)]
    visits = {"lt": np.concatenate([start, *(stop.X_adv for stop in stops)])} | visits

    tables = []
    for name, points in visits.items():
        distance = np.linalg.norm(points - x, norm, axis=1)
        best = np.minimum.accumulate(np.where(model.predict(points) != label, distance, np.inf))
        columns = {"attack": name, "across": points[:, 0], "up": points[:, 1], "distance": distance}
        tables.append(pd.DataFrame(columns | {"on_path": best < np.append(np.inf, best[:-1])}))
    return pd.concat(tables, ignore_index=True)
