"""What an exact attack must achieve, written as linear conditions on the forest's margins."""

from itertools import combinations, permutations, product

import numpy as np
from numpy.typing import NDArray

from advrepro.trees.forest import Forest

MAX_VOTING_CLASSES = 26


def rival_margins(forest: Forest, label: int) -> NDArray[np.int32]:
    """A row per goal: margins that must each be the largest in their view, padded with -1.

    A point is adversarial exactly when it meets some goal. One view needs one rival. Of four
    views, with ties going to the lower class, it takes two that agree on a class below the true
    one; three, if two of them agree or one is below it; or else all four.
    """
    n_classes = forest.n_classes
    wrong = [other for other in range(n_classes) if other != label]
    if forest.n_views == 1:
        return np.array(wrong, np.int32)[:, None]
    if n_classes > MAX_VOTING_CLASSES:
        raise ValueError(f"An exact attack on a vote takes {MAX_VOTING_CLASSES} classes at most.")
    votes: dict[int, list[tuple[int, ...]]] = {
        2: [(other, other) for other in range(label)],
        3: [
            three for three in product(wrong, repeat=3) if len(set(three)) < 3 or min(three) < label
        ],
        4: list(permutations(range(label + 1, n_classes), 4)),
    }
    goals = [
        np.pad(np.reshape(classes, (-1, size)) + views, [(0, 0), (0, 4 - size)], constant_values=-1)
        for size, classes in votes.items()
        for views in combinations(range(0, 4 * n_classes, n_classes), size)
    ]
    return np.concatenate(goals).astype(np.int32)


def rounding_slack(forest: Forest) -> float:
    """How far a lead in real numbers may lie below the lead that XGBoost sums in float32.

    Rounding errors add up like a random walk. This allows at least five standard deviations, at
    the largest sum that the trees can reach, plus the lead that the link function rounds to a tie.
    """
    size = len(forest.base_margin)
    largest_leaf = np.maximum.reduceat(np.abs(forest.value), forest.root)
    reach = np.bincount(forest.output, largest_leaf, size) + np.abs(forest.base_margin)
    additions = np.bincount(forest.output, minlength=size)
    return float(2**-22 * np.max(reach * np.sqrt(additions)) + 5e-7)
