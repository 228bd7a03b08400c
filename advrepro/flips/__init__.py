"""Label-flip attacks on support vector machines, and two defences.

Every attack is called as `attack(X, y, budget, svm=None, costs=None)` and returns `Flips`.
"""

from advrepro.flips.alternation import alfa
from advrepro.flips.baselines import furthest, nearest, one_class, uniform
from advrepro.flips.defenses import LabelNoiseSVC, SanitizedSVC, retrain
from advrepro.flips.enumeration import optimum
from advrepro.flips.kernels import MAX_ROWS
from advrepro.flips.later import clusters, tilt
from advrepro.flips.local_search import search
from advrepro.flips.problem import Flips

__all__ = [
    "MAX_ROWS",
    "Flips",
    "LabelNoiseSVC",
    "SanitizedSVC",
    "alfa",
    "clusters",
    "furthest",
    "nearest",
    "one_class",
    "optimum",
    "retrain",
    "search",
    "tilt",
    "uniform",
]
