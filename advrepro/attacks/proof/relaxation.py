"""An upper bound on the lead of a wrong class within a box: the Lagrangian dual of the MILP.

Let every node pick its side freely, and every feature its position. To discourage disagreement,
a node pays its `price` for going right (or minus a negative price, for going left), and the
feature earns that price if it lies on that side. Where they agree the payments cancel, so for any
prices the best total is an upper bound. Under L2 the features also pay `toll` times the share of
the squared radius that they use, and get `toll` back. Sweeps lower the bound by moving each price
until node and feature want the same side; a few come close to the linear relaxation's value.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from advrepro.attacks.proof.diagram import Diagram, depth_first
from advrepro.attacks.proof.grid import Doubles, Ints, Site, distance_to, nearest_cell, shift

# These settings change the speed only: any prices and any toll give a valid bound.
NODE_SHARE = 3.0  # over the number of nodes that ask about a feature, which pools the rest
MOMENTUM = 0.7
FIRST_TOLL = 3.0
MIN_SWEEPS, MAX_SWEEPS = 3, 40
PATIENCE = 12  # give up if this many sweeps at the present pace would not bring the bound to zero


class Dual(NamedTuple):
    """Working arrays for one diagram."""

    walk: Ints
    best: Doubles  # per edge: its value plus the best that the nodes below it can add
    edge_lead: Doubles  # per edge: how much better it is to take it than not, without `best`
    chain: Ints  # per split: where the splits of its feature begin and end
    cost: Doubles  # per split: the share of the squared radius that passing it rightward adds
    slope: Doubles  # per split: what its feature gains by passing it rightward
    preference: Doubles  # per split: its feature's best total right of it, minus that left of it
    share: Doubles  # per split: how much of the joint preference for a side a node takes
    room: float  # the share of the squared radius that is left if all features go far left


@njit(cache=True, nogil=True)
def dual_of(diagram: Diagram, site: Site, box: Ints, radius: float) -> Dual:
    """Lay out the features' chains of splits, and their costs under L2."""
    splits, n_splits, n_edges = diagram.splits, len(diagram.splits), len(diagram.value)
    chain, cost = np.empty((n_splits, 2), np.int32), np.zeros(n_splits)
    cell = nearest_cell(site, box)
    room = 1 - (distance_to(site, cell) / radius) ** 2 if site.is_l2 else 0.0
    begin = 0
    while begin < n_splits:
        feature, end = site.feature[splits[begin]], begin + 1
        while end < n_splits and site.feature[splits[end]] == feature:
            end += 1
        for index in range(begin, end):
            chain[index, 0], chain[index, 1] = begin, end
        if site.is_l2:
            # Costs telescope outward from the nearest cell, on either side.
            lower = upper = (shift(site.gap, site.home[feature], cell[feature]) / radius) ** 2
            for index in range(begin, end):
                if splits[index] >= cell[feature]:
                    share = (site.gap[splits[index]] / radius) ** 2
                    cost[index], upper = share - upper, share
            for index in range(end - 1, begin - 1, -1):
                if splits[index] < cell[feature]:
                    share = (site.gap[splits[index]] / radius) ** 2
                    cost[index], lower = lower - share, share
                    room += cost[index]
        begin = end
    askers, share = np.zeros(n_splits), np.empty(n_splits)
    for index in diagram.split:
        askers[chain[index, 0]] += 1
    for index in range(n_splits):
        share[index] = min(0.4, NODE_SHARE / askers[chain[index, 0]])
    per_edge = np.empty(n_edges), np.empty(n_edges)
    per_split = np.empty(n_splits), np.empty(n_splits)
    return Dual(depth_first(diagram), *per_edge, chain, cost, *per_split, share, room)


@njit(cache=True, nogil=True, fastmath=True)
def _evaluate(diagram: Diagram, dual: Dual, toll: float) -> tuple[float, float]:
    """The bound at the present prices, and the share of the squared radius left unused."""
    best, slope, preference, price = dual.best, dual.slope, dual.preference, diagram.price
    bound, unused = toll * dual.room, dual.room
    for edge in range(len(best)):
        best[edge] = diagram.value[edge]
    for index in range(len(slope)):
        slope[index] = -toll * dual.cost[index]
    for node in range(len(price) - 1, -1, -1):
        left, pay_left = diagram.n_roots + 2 * node, max(0.0, -price[node])
        pay_right = pay_left + price[node]
        best[diagram.parent[node]] += max(best[left] - pay_left, best[left + 1] - pay_right)
        slope[diagram.split[node]] += price[node]
        bound += pay_left
    for root in range(diagram.n_roots):
        bound += best[root]
    ahead = behind = 0.0
    for index in range(len(slope) - 1, -1, -1):
        preference[index] = slope[index] + ahead
        ahead = max(0.0, preference[index])
        if index == dual.chain[index, 0]:
            bound, ahead = bound + ahead, 0.0
    for index in range(len(slope)):
        behind = 0.0 if index == dual.chain[index, 0] else max(0.0, behind - slope[index - 1])
        preference[index] -= behind
        unused -= dual.cost[index] * (preference[index] > 0)
    return bound, unused


@njit(cache=True, nogil=True, fastmath=True)
def _sweep(diagram: Diagram, dual: Dual) -> None:
    """Reprice each node in turn, which never raises the bound. Call `_evaluate` first."""
    best, edge_lead, slope, price = dual.best, dual.edge_lead, dual.slope, diagram.price
    for step in dual.walk:
        node, stage = step >> 2, step & 3
        above, left = diagram.parent[node], diagram.n_roots + 2 * node
        to_left, to_right, old = best[left], best[left + 1], price[node]
        arriving = stage == 0 or stage == 3
        if arriving:
            best[above] -= max(to_left + min(old, 0.0), to_right - max(old, 0.0))
        # The node matters only if it adds more than `floor`; else the best path avoids it.
        at_root = above < diagram.n_roots
        floor = -1e30 if at_root else -edge_lead[above] - best[above]
        if arriving:
            index, ahead, behind = diagram.split[node], 0.0, 0.0
            for other in range(dual.chain[index, 1] - 1, index, -1):
                ahead = max(0.0, ahead + slope[other])
            for other in range(dual.chain[index, 0], index):
                behind = max(0.0, behind - slope[other])
            node_wants = max(floor, to_right) - max(floor, to_left)
            feature_wants = slope[index] - old + ahead - behind
            share = 0.0 if at_root and stage == 3 else dual.share[index]
            price[node] = node_wants - share * (node_wants + feature_wants)
            slope[index] += price[node] - old
        pay_left, pay_right = max(0.0, -price[node]), max(0.0, price[node])
        if stage == 0:
            edge_lead[left] = -pay_left - max(floor, to_right - pay_right)
        elif stage == 1:
            edge_lead[left + 1] = -pay_right - max(floor, to_left - pay_left)
        else:
            best[above] += max(to_left - pay_left, to_right - pay_right)


@njit(cache=True, nogil=True)
def tighten(diagram: Diagram, dual: Dual, toll: float) -> tuple[float, float, int]:
    """Sweep until the bound is negative or stalls. Return it, the new toll and the work done."""
    bound, unused = _evaluate(diagram, dual, toll)
    stride, sweeps, two_back, one_back = 0.2, 0, np.inf, np.inf
    price, last = diagram.price, np.zeros(len(diagram.price))
    while bound >= 0 and sweeps < MAX_SWEEPS:
        if sweeps >= MIN_SWEEPS and PATIENCE * (two_back - bound) / 2 < bound:
            break
        _sweep(diagram, dual)
        # Prices creep the same way for many sweeps, so push them on while that helps.
        push = MOMENTUM if sweeps >= MIN_SWEEPS and bound < one_back else 0.0
        for node in range(len(price)):
            swept = price[node]
            price[node], last[node] = swept + push * (swept - last[node]), swept
        if sweeps:
            # Features that overspend the radius raise the toll, and those that underspend lower it.
            toll *= np.exp(-stride * np.sign(unused) * np.sqrt(min(1.0, abs(unused))))
        if diagram.n_roots > 1:
            _reweigh(diagram, dual, 1 / (3 + sweeps))
        two_back, one_back, was_unused, sweeps = one_back, bound, unused, sweeps + 1
        bound, unused = _evaluate(diagram, dual, toll)
        stride = min(1.0, stride * (1.3 if (unused > 0) == (was_unused > 0) else 0.5))
    return bound, toll, (sweeps + 2) * len(diagram.parent) + 50


@njit(cache=True, nogil=True)
def leads(diagram: Diagram, dual: Dual) -> Doubles:
    """Each root's true sum, at the positions that the features prefer."""
    total = diagram.value.copy()
    for node in range(len(diagram.parent) - 1, -1, -1):
        right = dual.preference[diagram.split[node]] > 0
        total[diagram.parent[node]] += total[diagram.n_roots + 2 * node + right]
    return total[: diagram.n_roots]


@njit(cache=True, nogil=True)
def _reweigh(diagram: Diagram, dual: Dual, stride: float) -> None:
    """Scale up the roots that lag. All must reach zero, so any weighted sum of them must too."""
    lead, n_roots = leads(diagram, dual), diagram.n_roots
    mean, largest = 0.0, 1e-12
    for root in range(n_roots):
        mean, largest = mean + lead[root] / n_roots, max(largest, abs(lead[root]))
    factor = np.empty(len(diagram.value))
    for root in range(n_roots):
        factor[root] = np.exp(stride * (mean - lead[root]) / largest)
    for node in range(len(diagram.parent)):
        left = n_roots + 2 * node
        factor[left] = factor[left + 1] = factor[diagram.parent[node]]
        diagram.price[node] *= factor[left]
    for edge in range(len(factor)):
        diagram.value[edge] *= factor[edge]


@njit(cache=True, nogil=True)
def most_disputed(diagram: Diagram, dual: Dual, bound: float) -> int:
    """The split to branch on: one with high prices, on which its feature is nearly undecided."""
    stakes = np.zeros(len(diagram.splits))
    for node in range(len(diagram.parent)):
        stakes[diagram.split[node]] += abs(diagram.price[node])
    chosen, highest = 0, -1.0
    for index in range(len(stakes)):
        score = stakes[index] / (abs(dual.preference[index]) + 2 * bound + 1e-12)
        if score > highest:
            chosen, highest = index, score
    return chosen
