"""Many trees as one diagram, in which trees that ask the same questions share their nodes.

Each node hangs from an edge and has two edges of its own; any number of nodes may hang from one
edge. A point takes a root edge, then one edge of every node that hangs from an edge it took, and
its margin is the sum of their values. Within a small box most splits are decided, and what is left
of a thousand trees merges into a few hundred nodes. Merging also tightens the bound, because
merged trees cannot each assume their own answer to the same question.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from advrepro.attacks.proof.grid import Doubles, Ints, Site
from advrepro.trees.forest import Forest


class Diagram(NamedTuple):
    """The root edges come first; node n has the edges `n_roots + 2 n` (left) and the next."""

    n_roots: int
    parent: Ints  # the edge that each node hangs from, which is that of an earlier node or a root
    split: Ints  # each node's index into `splits`
    price: Doubles  # each node's Lagrange multiplier; see `relaxation`
    value: Doubles  # of each edge
    splits: Ints  # the grid's numbers of the splits in use, ascending


def diagram_of(forest: Forest, split: Ints) -> Diagram:
    """The whole forest with a root per margin; `split` comes from `grid_of`."""
    n_roots, inner = len(forest.base_margin), ~forest.is_leaf
    edge_into = np.empty(len(inner), np.int32)
    edge_into[forest.root] = forest.output
    edge_into[forest.left[inner]] = n_roots + 2 * np.arange(len(split))
    edge_into[forest.left[inner] + 1] = edge_into[forest.left[inner]] + 1
    value = np.bincount(edge_into, forest.value, minlength=n_roots).astype(float)
    value[:n_roots] += forest.base_margin
    splits = np.arange(split.max(initial=-1) + 1, dtype=np.int32)
    return Diagram(n_roots, edge_into[inner], split, np.zeros(len(split)), value, splits)


@njit(cache=True, nogil=True)
def differences(old: Diagram, pairs: Ints, slack: float) -> Diagram:
    """A diagram with a root per pair of old roots: the first minus the second, plus `slack`."""
    n_roots, size, n_nodes = len(pairs), len(pairs) * len(old.parent), 0
    parent, split = np.empty(size, np.int32), np.empty(size, np.int32)
    value, target = np.empty(n_roots + 2 * size), np.empty(len(old.value), np.int32)
    for root in range(n_roots):
        first, second = pairs[root, 0], pairs[root, 1]
        sign = np.zeros(len(old.value), np.int8)
        sign[first], sign[second], target[first], target[second] = 1, -1, root, root
        value[root] = old.value[first] - old.value[second] + slack
        for node in range(len(old.parent)):
            above = old.parent[node]
            if sign[above]:
                parent[n_nodes], split[n_nodes] = target[above], old.split[node]
                for side in range(2):
                    edge, twin = old.n_roots + 2 * node + side, n_roots + 2 * n_nodes + side
                    sign[edge], target[edge] = sign[above], twin
                    value[twin] = sign[above] * old.value[edge]
                n_nodes += 1
    value = value[: n_roots + 2 * n_nodes]
    return Diagram(n_roots, parent[:n_nodes], split[:n_nodes], np.zeros(n_nodes), value, old.splits)


@njit(cache=True, nogil=True)
def cut(old: Diagram, site: Site, box: Ints) -> Diagram:
    """What is left of `old` within `box`: decided nodes go, and twins on one edge merge."""
    size, n_roots, n_nodes = len(old.parent), old.n_roots, 0
    parent, split = np.empty(size, np.int32), np.empty(size, np.int32)
    price, value = np.empty(size), np.empty(len(old.value))
    target = np.empty(len(old.value), np.int32)  # each old edge's new edge; -1 if out of reach
    for root in range(n_roots):
        target[root], value[root] = root, old.value[root]
    mask = 15
    while mask < 2 * size:
        mask = 2 * mask + 1
    table = np.zeros(mask + 1, np.int32)  # hashes (parent, split) to the new node, plus one
    for node in range(size):
        above, left = target[old.parent[node]], n_roots + 2 * node
        target[left] = target[left + 1] = -1
        if above < 0:
            continue
        number = old.splits[old.split[node]]
        low, high = box[0, site.feature[number]], box[1, site.feature[number]]
        if not low <= number < high:
            edge = left + (number < low)
            target[edge] = above
            value[above] += old.value[edge]
            continue
        slot = ((above * 0x9E3779B1 + number * 0x85EBCA6B) >> 12) & mask
        while table[slot] and (
            parent[table[slot] - 1] != above or split[table[slot] - 1] != old.split[node]
        ):
            slot = (slot + 1) & mask
        if not table[slot]:
            parent[n_nodes], split[n_nodes], price[n_nodes] = above, old.split[node], 0
            value[n_roots + 2 * n_nodes] = value[n_roots + 2 * n_nodes + 1] = 0
            table[slot] = n_nodes = n_nodes + 1
        twin = table[slot] - 1
        price[twin] += old.price[node]
        for side in range(2):
            target[left + side] = n_roots + 2 * twin + side
            value[n_roots + 2 * twin + side] += old.value[left + side]
    split, value = split[:n_nodes], value[: n_roots + 2 * n_nodes]
    splits = _renumber(split, old.splits)
    return Diagram(n_roots, parent[:n_nodes], split, price[:n_nodes], value, splits)


@njit(cache=True, nogil=True)
def _renumber(split: Ints, splits: Ints) -> Ints:
    """Return the `splits` that `split` uses, and make it index those."""
    index, kept, count = np.zeros(len(splits), np.int32), np.empty(len(splits), np.int32), 0
    for old in split:
        index[old] = 1
    for old in range(len(splits)):
        used = index[old]
        index[old], kept[count] = count, splits[old]
        count += used
    for node in range(len(split)):
        split[node] = index[split[node]]
    return kept[:count]


@njit(cache=True, nogil=True)
def depth_first(diagram: Diagram) -> Ints:
    """The order of a depth-first walk, as steps of `4 * node + stage`.

    The stage is 0 on arrival, 1 between the node's two edges and 2 on leaving. A node from which
    nothing hangs takes a single step, of stage 3.
    """
    n_roots, parent = diagram.n_roots, diagram.parent
    steps = np.zeros(len(diagram.value), np.int32)
    for node in range(len(parent) - 1, -1, -1):
        below = steps[n_roots + 2 * node] + steps[n_roots + 2 * node + 1]
        steps[parent[node]] += below + 3 if below else 1
    cursor, total = np.empty(len(steps), np.int32), 0
    for root in range(n_roots):
        cursor[root], total = total, total + steps[root]
    walk = np.empty(total, np.int32)
    for node in range(len(parent)):
        left, start = n_roots + 2 * node, cursor[parent[node]]
        if steps[left] + steps[left + 1] == 0:
            walk[start], end = 4 * node + 3, start
        else:
            middle = start + 1 + steps[left]
            end = middle + 1 + steps[left + 1]
            walk[start], walk[middle], walk[end] = 4 * node, 4 * node + 1, 4 * node + 2
            cursor[left], cursor[left + 1] = start + 1, middle + 1
        cursor[parent[node]] = end + 1
    return walk
