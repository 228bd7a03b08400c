"""The model as a black box: it answers queries, counts them, and remembers the nearest success.

Attacks speak in offsets: changes to the row, in units of each feature's range. They are compiled,
and so is a forest's answer. Any other classifier is reached by a call back into Python.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit, objmode
from numba.extending import register_jitable
from numpy.typing import NDArray

from advrepro.attacks.contract import Task
from advrepro.attacks.victim import Victim
from advrepro.trees.forest import Floats, Forest
from advrepro.trees.predict import label_of, margins, within

FOOLED = -1.0  # the answer for a point that gets another label; all other answers are at least 0

_INTS, _FLOATS = np.empty(0, np.uint32), np.empty(0, np.float32)
_NO_FOREST = Forest(_INTS, _FLOATS, _INTS, _FLOATS, _INTS, _INTS, _INTS, _FLOATS, 0, 0, False)
_callbacks: dict[int, Callable[[Floats], Floats]] = {}


class Row(NamedTuple):
    """The row under attack, and what has been spent and found on it."""

    x: Floats
    lower: Floats
    upper: Floats
    span: Floats  # each feature's range
    least: Floats  # the offsets that reach the bounds; both are 0 for a frozen feature
    most: Floats
    label: int
    is_l2: bool
    queries_left: NDArray[np.int64]  # one number each, in arrays so that they can change
    best_distance: NDArray[np.float64]
    best: Floats


class Oracle(NamedTuple):
    """A model and a row."""

    forest: Forest
    callback: int  # a key of _callbacks, or 0 where the forest answers
    gives_leads: bool
    row: Row


@contextmanager
def oracle_for(victim: Victim, task: Task, gives_leads: bool = False) -> Iterator[Oracle]:
    """An oracle with no queries left; the caller grants them."""
    # A little too far, since a split can lie on a bound and rounding must not stop short of it.
    reach = task.scale * (1 + 1e-6)
    offsets = ((side.astype(float) - task.x) * reach for side in (task.lower, task.upper))
    span, least, most = np.array([1 / task.scale, *offsets], np.float32)
    progress = np.zeros(1, np.int64), np.full(1, np.inf), np.zeros_like(task.x)
    row = Row(
        task.x, task.lower, task.upper, span, least, most, task.label, task.norm == 2, *progress
    )
    if victim.forest is not None:
        yield Oracle(victim.forest, 0, gives_leads, row)
        return
    _callbacks[id(row)] = partial(_ask_classifier, victim, task.label, gives_leads)
    try:
        yield Oracle(_NO_FOREST, id(row), gives_leads, row)
    finally:
        del _callbacks[id(row)]


@njit(cache=True, nogil=True)
def ask(oracle: Oracle, offsets: Floats) -> Floats:
    """FOOLED or not, for each offset. This is the one place where queries are made and counted.

    A point that keeps its label gets 0, or with `gives_leads` its class's lead over the others.
    Once the queries are spent, the answer is infinity: nothing more fools the model.
    """
    row, forest = oracle.row, oracle.forest
    answers = np.empty(len(offsets), np.float32)
    answers.fill(np.inf)
    n_queries = min(len(offsets), row.queries_left[0])
    if n_queries == 0:
        return answers
    row.queries_left[0] -= n_queries
    points = points_at(row, offsets[:n_queries])
    if oracle.callback:
        _call_back(oracle.callback, points, answers)
        return answers
    margin = margins(forest, points)
    for query in range(n_queries):
        if label_of(forest, margin[query]) != row.label:
            answers[query] = FOOLED
        elif oracle.gives_leads:
            answers[query] = _lead(margin[query], forest.n_classes, row.label)
        else:
            answers[query] = 0
    return answers


@njit(cache=True, nogil=True)
def focus(oracle: Oracle, offsets: Floats) -> Oracle:
    """A faster oracle, for queries that stay in the smallest box around `offsets`."""
    box = np.empty((2, offsets.shape[1]), np.float32)
    for feature in range(offsets.shape[1]):
        box[0, feature] = box[1, feature] = offsets[0, feature]
    low, high = box[0], box[1]
    for offset in offsets:
        for feature in range(len(offset)):
            low[feature] = min(low[feature], offset[feature])
            high[feature] = max(high[feature], offset[feature])
    corners = points_at(oracle.row, box)
    forest = within(oracle.forest, corners[0], corners[1])
    return Oracle(forest, oracle.callback, oracle.gives_leads, oracle.row)


@njit(cache=True, nogil=True)
def points_at(row: Row, offsets: Floats) -> Floats:
    """The float32 points that `offsets` lead to, inside the bounds."""
    x, span, lower, upper = row.x, row.span, row.lower, row.upper
    points = np.empty((len(offsets), len(x)), np.float32)
    for query in range(len(offsets)):
        for feature in range(len(x)):
            moved = x[feature] + offsets[query, feature] * span[feature]
            points[query, feature] = min(max(moved, lower[feature]), upper[feature])
    return points


@njit(cache=True, nogil=True)
def keep(row: Row, offset: Floats) -> float:
    """Remember an offset that fooled the model, if it is the nearest yet; return its length."""
    distance = length(offset, row.is_l2)
    if distance < row.best_distance[0]:
        row.best_distance[0] = distance
        assign(row.best, offset)
    return distance


@register_jitable
def assign(target: Floats, source: Floats) -> None:
    """`target[:] = source`, which takes numba seconds to compile."""
    for feature in range(len(source)):
        target[feature] = source[feature]


@register_jitable
def length(offset: Floats, is_l2: bool) -> float:
    """The L2 or Linf norm, summed in order so that every processor gets the same bits."""
    total = 0.0
    if is_l2:
        for entry in offset:
            total += np.float64(entry) * entry
        return np.sqrt(total)
    for entry in offset:
        if abs(entry) > total:
            total = np.float64(abs(entry))
    return total


@register_jitable
def _lead(margin: Floats, n_classes: int, label: int) -> float:
    """The margin that the best rival lacks, summed over the cheapest views that win it the vote."""
    n_views = len(margin) // n_classes
    lacks = np.empty(n_views, np.float32)
    lead = np.inf
    for rival in range(n_classes):
        if rival == label:
            continue
        for view in range(n_views):
            lack = np.float32(0)
            for other in range(view * n_classes, (view + 1) * n_classes):
                lack = max(lack, margin[other] - margin[view * n_classes + rival])
            rank = view
            while rank > 0 and lacks[rank - 1] > lack:
                lacks[rank], rank = lacks[rank - 1], rank - 1
            lacks[rank] = lack
        total = 0.0
        for view in range((n_views + 1 + (rival > label)) // 2):  # the lower class wins a tie
            total += lacks[view]
        lead = min(lead, total)
    return lead


@register_jitable
def _call_back(callback: int, points: Floats, answers: Floats) -> None:
    with objmode():
        _answer_in_python(callback, points, answers)


def _answer_in_python(callback: int, points: Floats, answers: Floats) -> None:
    answers[: len(points)] = _callbacks[callback](points)


def _ask_classifier(victim: Victim, label: int, gives_leads: bool, points: Floats) -> Floats:
    leads = np.zeros(len(points))
    if gives_leads:
        scores = victim.call(scorer_of(victim.model), points)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros(len(points)), scores])
        leads = scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)
    # Only `predict` says what is fooled: an SVC's scores can rank its classes otherwise.
    return np.where(victim.predict(points) == label, np.maximum(leads, 0), FOOLED)


def scorer_of(model: Any) -> Callable[[Any], Any]:
    """The method that gives a classifier's margins."""
    for name in ("decision_function", "predict_proba"):
        if hasattr(model, name):
            return getattr(model, name)
    raise TypeError(
        f"Cube needs margins, but {type(model).__name__} has neither decision_function nor "
        "predict_proba. opt, sign_opt and hsja need labels only."
    )
