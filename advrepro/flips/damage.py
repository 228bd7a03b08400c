"""How `search` scores a classifier without the test set, and guesses which flips would help."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from advrepro.flips.arithmetic import combine, on_grid
from advrepro.flips.problem import Problem
from advrepro.flips.smo import Fit

STAND_INS = 2_000
NEIGHBOURS = 10
SMOOTHING = 0.2  # The width of the smoothed step, in standard deviations of f.
MAX_FREE = 200  # Free support vectors in the influence estimate, whose cost is cubic in them.


def stand_ins(problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Imitation test rows: each takes every feature from a training row or a like-labelled
    neighbour. Error on the training rows themselves would reward memorising the flips."""
    rows, signs = [], []
    for sign in (-1.0, 1.0):
        members = problem.X[problem.signs == sign]
        count = max(1, STAND_INS * len(members) // len(problem.X))
        chosen, places = np.resize(rng.permutation(len(members)), count), on_grid(members)
        finder = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(members))).fit(places)
        parents, near = members[chosen], finder.kneighbors(places[chosen], return_distance=False)
        partners = members[near[np.arange(count), rng.integers(near.shape[1], size=count)]]
        rows.append(np.where(rng.random(parents.shape) < 0.5, parents, partners))
        signs.append(np.full(count, sign))
    return np.vstack(rows), np.concatenate(signs)


class Damage:
    """A classifier's error on given rows, smoothed so that a small push in the right direction
    counts before any row crosses the boundary."""

    def __init__(self, problem: Problem, X: np.ndarray, signs: np.ndarray) -> None:
        self.problem = problem
        kernel = problem.kernel(problem.X, X)
        # Weights sum to zero, so centring changes no decision, and lets float32 hold the rest.
        kernel -= kernel.mean(axis=0)
        self.kernel = kernel.astype(np.float32)
        self.transposed = self.kernel.T.copy()
        self.shares = (signs / len(signs)).astype(np.float32)
        # The rows' variance in the kernel's feature space: the scale of the Gram matrix.
        self.spread = max(problem.gram.diagonal().mean() - problem.gram.mean(), 1e-12)

    def _scaled_decisions(self, fit: Fit) -> np.ndarray:
        outputs = combine(fit.weights.astype(np.float32), self.kernel)
        centred = outputs - outputs.sum() / len(outputs)
        deviation = np.sqrt((centred * centred).sum() / len(outputs))
        return (outputs + fit.bias) / (SMOOTHING * deviation + 1e-9)

    def __call__(self, fit: Fit) -> float:
        """The smoothed error, between 0 and 1."""
        scaled = self._scaled_decisions(fit)
        return float(1 - (self.shares * scaled / np.sqrt(1 + scaled * scaled)).sum()) / 2

    def promise(self, fit: Fit, labels: np.ndarray) -> np.ndarray:
        """For each training row, a first-order guess at the damage of changing its label."""
        gram, C = self.problem.gram, self.problem.C
        scaled = self._scaled_decisions(fit)
        squares = 1 + scaled * scaled
        slopes = -self.shares / squares / np.sqrt(squares)
        # Stretching f changes no prediction, so that direction is taken out.
        centred = scaled - scaled.mean()
        slopes -= (slopes * scaled).sum() * centred / ((centred * centred).sum() + 1e-9)
        influence = combine(slopes, self.transposed).astype(float)

        # Free support vectors stay on the margin, so they absorb part of any change of weight.
        free = np.flatnonzero((fit.weights != 0) & (np.abs(fit.weights) < C))[:MAX_FREE]
        if len(free):
            system = np.ones((len(free) + 1, len(free) + 1))
            system[:-1, :-1] = gram[np.ix_(free, free)] + 0.01 * self.spread * np.eye(len(free))
            system[-1, -1] = 0
            absorbed = np.linalg.solve(system, np.append(influence[free], slopes.sum()))
            influence -= combine(absorbed[:-1], gram[free]) + absorbed[-1]
        # A row that its new label puts inside the margin goes to its bound, and any other to 0.
        new_weights = -labels * C * (labels * fit.decisions > -1)
        return influence * (new_weights - fit.weights)
