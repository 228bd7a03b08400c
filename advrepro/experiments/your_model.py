"""A reader's XGBoost model: how far each row is from another prediction, in the file's terms."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from xgboost import XGBClassifier

from advrepro.attacks import Result, Status
from advrepro.attacks.victim import Victim, as_victim
from advrepro.datasets import Dataset, split_rows
from advrepro.datasets.formats import file_hash
from advrepro.datasets.tables import find_column

MAX_TRAINING_ROWS = 50_000


class Subject(NamedTuple):
    """A model with the file's columns in its order, and the file's name for each of its classes."""

    victim: Victim
    X: pd.DataFrame
    predicted: np.ndarray
    class_names: np.ndarray
    notes: list[str]


def subject(data: Dataset, model_path: str | None) -> Subject:
    """The saved model, matched to the data, or else one trained on the data."""
    classes, y = np.unique(data.y, return_inverse=True)
    if model_path is None:
        train = split_rows(data)[0]
        # The first row of each class must stay, however the training rows are ordered.
        firsts = train[np.unique(y[train], return_index=True)[1]]
        train = np.union1d(firsts, train[:MAX_TRAINING_ROWS])
        # "exact" splits between values; "hist" splits on them, and leaves rows at distance 0.
        trainer = XGBClassifier(n_estimators=30, max_depth=4, tree_method="exact", n_jobs=1)
        victim = as_victim(trainer.fit(data.X[train], y[train]).get_booster(), needs_forest=True)
        columns = list(range(data.X.shape[1]))
        notes = [f"No model was given, so one was trained on {len(train):,} of the rows."]
    else:
        path = Path(model_path).expanduser()
        victim = as_victim(path, needs_forest=True)
        columns, notes = _match_features(victim, data)
        notes.insert(0, f"The model is {path.name} (SHA-256 {file_hash(path)[:12]}).")
    names = [data.feature_names[column] for column in columns]
    X = pd.DataFrame(data.X[:, columns].astype(np.float32), columns=names)
    predicted = victim.predict(X.to_numpy())

    if model_path is None:
        class_names = classes
    elif set(classes.tolist()) <= set(victim.classes.tolist()):
        class_names = victim.classes
    elif len(classes) == len(victim.classes):
        # A saved model holds class numbers only, and people number their classes in any order.
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (predicted, y), 1)
        class_names = classes[linear_sum_assignment(counts, maximize=True)[1]]
        reading = ", ".join(f"{k} as {name!r}" for k, name in enumerate(class_names.tolist()))
        notes.append(f"The model's classes are read in the way that fits best: {reading}.")
    else:
        notes.append(
            f"The model has {len(victim.classes)} classes and {data.label!r} has {len(classes)}, "
            "so predictions are given by number."
        )
        return Subject(
            victim, X, predicted, np.array([f"class {k}" for k in victim.classes]), notes
        )
    agreement = np.mean(class_names[predicted] == data.y)
    notes.append(f"The model agrees with {data.label!r} on {agreement:.1%} of the rows.")
    return Subject(victim, X, predicted, class_names, notes)


def _match_features(victim: Victim, data: Dataset) -> tuple[list[int], list[str]]:
    names = data.feature_names
    if victim.feature_names is None:
        if victim.n_features != len(names):
            raise ValueError(
                f"The model has {victim.n_features} features with no names, and {data.name} has "
                f"{len(names)}. Leave columns out with `ignore`, or train on a DataFrame."
            )
        return list(range(len(names))), ["The model names no features: they are taken in order."]
    exact = {name: index for index, name in enumerate(names)}
    try:
        columns = [
            exact[name] if name in exact else find_column(name, names)
            for name in victim.feature_names
        ]
    except ValueError as error:
        raise ValueError(f"{data.name} lacks a feature of the model. {error}") from None
    if len(set(columns)) < len(columns):
        raise ValueError(f"Two of the model's features match the same column of {data.name}.")
    unused = [names[index] for index in sorted(set(exact.values()) - set(columns))]
    return columns, [f"The model does not use: {', '.join(unused)}."] if unused else []


def feature_limits(
    data: Dataset, X: pd.DataFrame, frozen: Sequence[str], bounds: Sequence[str]
) -> pd.DataFrame:
    """Each feature's lower and upper bound, and whether it is frozen.

    Bounds are the smallest and largest value in the data, unless given as "name:lower:upper", where
    a side may be left empty. Categories are frozen, since no real row lies between two of them.
    """
    limits = pd.DataFrame({"lower": X.min(), "upper": X.max()}).rename_axis("feature")
    names = [*data.feature_names, *data.categories]
    chosen = [names[find_column(name, names, "frozen feature")] for name in frozen]
    limits["frozen"] = limits.index.isin([*chosen, *chain(*data.categories.values())])
    for text in bounds:
        name, sides = _parse_bound(text)
        feature = X.columns[find_column(name, list(X.columns), "bounded feature")]
        for side, value in sides.items():
            limits.loc[feature, side] = value
        outside = ~X[feature].between(limits.at[feature, "lower"], limits.at[feature, "upper"])
        if outside.any():
            row = int(outside.argmax())
            raise ValueError(
                f"Row {row + 1} has {feature!r} {_number(X.at[row, feature])}, outside {text!r}."
            )
    return limits


def _parse_bound(text: str) -> tuple[str, dict[str, np.float32]]:
    try:
        name, lower, upper = text.rsplit(":", 2)
        sides = {"lower": lower, "upper": upper}
        return name, {side: np.float32(value) for side, value in sides.items() if value.strip()}
    except ValueError:
        raise ValueError(f"Write a bound as name:lower:upper, not as {text!r}.") from None


def distances(data: Dataset, subject: Subject, rows: np.ndarray, result: Result) -> pd.DataFrame:
    """A line for each attacked row, numbered from 1 as under the file's header.

    Where a feature holds whole numbers only, a last column has the same changes rounded away from
    the row's values, if the model confirms that they still change its prediction.
    """
    X, names = subject.X.to_numpy()[rows], np.array(subject.X.columns)
    before, after = subject.predicted[rows], subject.victim.predict(result.X_adv)
    table = pd.DataFrame(
        {
            "label": data.y[rows],
            "prediction": subject.class_names[before],
            "becomes": np.where(result.success, subject.class_names[after].astype(str), ""),
            "distance": result.distance,
            "proved at least": result.lower_bound,
            "status": result.status,
            "changes": [_changes(names, *pair) for pair in zip(X, result.X_adv)],
        },
        index=pd.Index(rows + 1, name="row"),
    )
    whole = (subject.X % 1 == 0).all().to_numpy()
    outward = np.where(result.X_adv > X, np.ceil(result.X_adv), np.floor(result.X_adv))
    rounded = np.where(whole, outward, result.X_adv)
    if (rounded != result.X_adv).any():
        works = subject.victim.predict(rounded) != before
        texts = [_changes(names, *pair) for pair in zip(X, rounded)]
        table["in whole numbers"] = np.where(works, texts, "")
    return table


def changed_features(subject: Subject, rows: np.ndarray, result: Result) -> pd.DataFrame:
    """A line for each feature of each row that changes, with its old and new value."""
    X = subject.X.to_numpy()[rows]
    row, feature = np.nonzero(result.X_adv != X)
    values = {"from": X[row, feature], "to": result.X_adv[row, feature]}
    return pd.DataFrame({"row": rows[row] + 1, "feature": subject.X.columns[feature], **values})


def describe(result: Result, n_rows: int) -> list[str]:
    """The outcome in sentences, each with its denominator."""
    count, total = result.status.tolist().count, len(result.status)
    sample = "" if total == n_rows else f", a random sample of the {n_rows:,} (see `n_rows`)"
    lines = [f"{total:,} rows were examined{sample}."]
    meanings = {
        Status.OPTIMAL: "Nearest change found, and proved to be the nearest",
        Status.FOUND: "A change found, but the work limit came before the proof",
        Status.IMPOSSIBLE: "Proved to keep their prediction everywhere within the bounds",
        Status.NOT_FOUND: "No change found within the work limit, which proves only a bound",
    }
    lines += [f"{text}: {count(status):,}." for status, text in meanings.items() if count(status)]
    if result.success.any():
        median = np.median(result.distance[result.success])
        lines.append(f"The median of the {result.success.sum():,} distances is {median:.3f}.")
    if on_split := np.count_nonzero(result.distance < 1e-6):
        lines.append(f"Lying on a split, so that the smallest step changes them: {on_split:,}.")
    return lines


def _changes(names: np.ndarray, x: np.ndarray, point: np.ndarray) -> str:
    moved = np.flatnonzero(x != point)
    return "; ".join(f"{names[k]}: {_number(x[k])} → {_number(point[k])}" for k in moved)


def _number(value: float) -> str:
    """The shortest digits that give the same float32: fewer could fall short of the split."""
    return repr(float(str(np.float32(value)))).removesuffix(".0")
