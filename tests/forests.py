"""Small trained forests, and the nearest adversarial point by brute force."""

import json
from itertools import product

import numpy as np
from xgboost import XGBClassifier

from advrepro.symmetry import SymmetryDefense


def noisy_data(seed, n_features=3, n_classes=2, levels=7, n_rows=150):
    """Rows on a coarse lattice, so that many of them sit exactly on a split."""
    rng = np.random.default_rng(seed)
    X = (rng.integers(levels + 1, size=(n_rows, n_features)) / levels).astype(np.float32)
    score = np.sin(4 * X @ rng.normal(size=(n_features, n_classes)))
    y = (score + 0.3 * rng.normal(size=score.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y


def booster(**settings):
    return XGBClassifier(**{"n_estimators": 6, "max_depth": 3, "n_jobs": 1, **settings})


def thresholds(model):
    """Each feature's splits, read from XGBoost's own dump."""
    bare = model.estimator_ if isinstance(model, SymmetryDefense) else model
    found = [set() for _ in range(bare.n_features_in_)]
    learner = json.loads(bare.get_booster().save_raw("json"))["learner"]
    ensemble = learner["gradient_booster"]
    for tree in ensemble.get("gbtree", ensemble)["model"]["trees"]:
        nodes = zip(
            tree["left_children"], tree["split_indices"], tree["split_conditions"], strict=True
        )
        for left, feature, threshold in nodes:
            if left >= 0:
                found[feature].add(threshold)
    return [np.array(sorted(values), np.float32) for values in found]


def borders(model):
    """For each feature, the first float32 of every interval on which the model is constant."""
    splits = thresholds(model)
    if not isinstance(model, SymmetryDefense):
        return splits
    direct = np.unique(np.concatenate(splits))
    mirrored = []
    for threshold in direct:
        low, high = np.float32(-1), np.float32(2)
        while np.nextafter(low, high) < high:
            middle = np.float32((float(low) + float(high)) / 2)
            low, high = (low, middle) if np.float32(1) - middle < threshold else (middle, high)
        mirrored.append(high)
    return [np.unique(np.append(direct, mirrored)).astype(np.float32)] * len(splits)


def enumerate_optimum(model, X, y, norm, bounds=(0, 1), frozen=None):
    """Ask the model about the nearest point of every cell; infinity if none fools it."""
    lower, upper = (np.full(X.shape[1], side, np.float32) for side in bounds)
    starts = [
        np.append(a, t[(t > a) & (t <= b)])
        for t, a, b in zip(borders(model), lower, upper, strict=True)
    ]
    ends = [
        np.append(np.nextafter(s[1:], np.float32(-np.inf)), b)
        for s, b in zip(starts, upper, strict=True)
    ]
    first, last = (np.array(list(product(*sides)), np.float32) for sides in (starts, ends))
    answers, optimum = model.predict(first), []
    for x, label in zip(X, y, strict=True):
        moves = (np.clip(x, first, last).astype(float) - x) / (upper.astype(float) - lower)
        allowed = answers != label
        if frozen is not None:
            allowed &= ~moves[:, frozen].any(axis=1)
        optimum.append(np.linalg.norm(moves[allowed], norm, axis=1).min(initial=np.inf))
    return np.array(optimum)
