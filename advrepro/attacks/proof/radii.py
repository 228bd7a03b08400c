"""One round of the search: grow the radius until a point is found, then close in on the optimum."""

from typing import NamedTuple

import numpy as np
from numba import njit

from advrepro.attacks.proof.branching import SHRINK, Row, conditions_of, refute
from advrepro.attacks.proof.diagram import Diagram, cut, differences
from advrepro.attacks.proof.grid import Doubles, Ints, Site, narrow
from advrepro.attacks.proof.relaxation import FIRST_TOLL, dual_of, tighten

FIRST_RADIUS = 0.002
GROWTH = 2.0
MAX_UNRESOLVED = 3  # goals at one radius, before the round tries a smaller one
MAX_FAILURES = 2  # radii that are left unsettled, before the round ends
CLOSE = 1.15  # under L2, bisect until the bounds are within this ratio, then search exhaustively


class Goals(NamedTuple):
    """The ways to fool the model. See `attacks.goals`."""

    rivals: Ints  # a row per goal: the margins' numbers, padded with -1
    proved: Doubles  # per goal: no point nearer than this meets it


class Plan(NamedTuple):
    """The limits of one round."""

    effort: int  # visits to nodes, per goal and radius
    floor: float  # a point this near is good enough
    ceiling: float  # no point beyond this is wanted
    tolerance: float  # a gap this small between the bounds is not worth closing


@njit(cache=True, nogil=True)
def _beyond(site: Site, radius: float) -> float:
    """The least distance that a point outside `radius` can have."""
    following, squares = np.inf, 0.0
    for gap in site.gap:
        if gap > radius:
            following = min(following, gap)
        else:
            squares += gap**2
    if site.is_l2 and np.sqrt(squares) > radius:
        return min(following, radius / SHRINK)
    return following


@njit(cache=True, nogil=True)
def _promise(
    row: Row, ball: Diagram, box: Ints, goals: Goals, radius: float, beyond: float
) -> Doubles:
    """Rate each goal by the bound on its weakest rival; minus infinity marks a refuted goal.

    A vote has thousands of goals, made of a few dozen rivals: one hopeless rival refutes many.
    """
    promise, bounds = np.empty(len(goals.proved)), np.empty(ball.n_roots)
    bounds[:] = np.nan
    for index, rivals in enumerate(goals.rivals):
        promise[index] = -np.inf if goals.proved[index] > radius else np.inf
        for place, rival in enumerate(rivals):
            if rival < 0 or promise[index] < 0 or len(promise) == 1:
                break
            if np.isnan(bounds[rival]):
                pair = conditions_of(row, rivals[place : place + 1])
                alone = cut(differences(ball, pair, row.slack), row.site, box)
                dual = dual_of(alone, row.site, box, radius)
                bounds[rival], _, work = tighten(alone, dual, FIRST_TOLL)
                row.work[0] -= work + len(ball.parent) // 8
            promise[index] = min(promise[index], bounds[rival])
            if bounds[rival] < 0:
                promise[index], goals.proved[index] = -np.inf, beyond
    return promise


@njit(cache=True, nogil=True)
def _settle(
    row: Row, ball: Diagram, box: Ints, goals: Goals, radius: float, effort: int, exhaust: bool
) -> None:
    """Try the goals at one radius, the most promising first."""
    beyond, unresolved = _beyond(row.site, radius), 0
    promise = _promise(row, ball, box, goals, radius, beyond)
    while unresolved < MAX_UNRESOLVED and row.work[0] > 0:
        index = promise.argmax()
        if promise[index] == -np.inf or (row.distance[0] <= radius and not exhaust):
            return
        promise[index], within = -np.inf, min(radius, SHRINK * row.distance[0])
        if refute(row, ball, goals.rivals[index], box, within, effort, exhaust):
            goals.proved[index] = min(beyond, row.distance[0])
        else:
            unresolved += 1


@njit(cache=True, nogil=True)
def search_round(row: Row, whole: Diagram, goals: Goals, plan: Plan) -> None:
    """Improve `row.point` and `goals.proved` as far as `plan` allows."""
    site, outer, too_hard, failures = row.site, row.site.box, np.inf, 0
    while row.work[0] > 0 and failures < MAX_FAILURES:
        low, best = goals.proved.min(), row.distance[0]
        if low > plan.ceiling or best <= plan.floor or low >= SHRINK * best - plan.tolerance:
            return
        if too_hard < best and too_hard <= max(CLOSE * low, plan.floor):
            return
        exhaust = site.is_l2 and best < CLOSE * low
        middle = max((low + min(best, too_hard)) / 2, low + plan.tolerance)
        radius = max(min(max(GROWTH * low, FIRST_RADIUS), middle), plan.floor)
        radius = min(np.inf if exhaust else radius, SHRINK * best, plan.ceiling)
        box = outer.copy()
        narrow(site, box, whole.splits, radius)
        ball = cut(whole, site, box)
        row.work[0] -= len(whole.parent) // 8
        _settle(row, ball, box, goals, radius, plan.effort, exhaust)
        if exhaust:
            return
        if row.distance[0] <= radius:
            whole, outer = ball, box  # all later radii are smaller
        elif goals.proved.min() <= radius:
            too_hard, failures = radius, failures + 1
