"""Figures of label flips: decision boundaries, error curves, and means with intervals."""

from collections.abc import Mapping
from math import ceil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import BaseEstimator

from advrepro.plots.style import BLACK, CLASS_COLOURS, GREY, LOOKS, PURPLE, SKY, Look

FLIP_LOOKS = LOOKS | {
    "one_class": Look("random, one class", PURPLE, "<"),
    "informed": Look("search, given the test set", SKY, "s"),
    "optimum": Look("optimum, given the test set", BLACK, "*"),
}
LEARNERS = {"linear": "linear", "rbf": "RBF", "tuned": "tuned RBF"}
CLASSES = ListedColormap(CLASS_COLOURS)


def boundary(
    ax: Axes, model: BaseEstimator, X: np.ndarray, y: np.ndarray, flipped: np.ndarray
) -> None:
    """A model's two regions on [0, 4]^2, with the labels `y` that it saw and the flips ringed."""
    ticks = np.linspace(0, 4, 41)
    points = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    # Flips that leave one class give a constant model, which has predictions only.
    values = getattr(model, "decision_function", model.predict)(points).reshape(len(ticks), -1)
    ax.contourf(ticks, ticks, values, [-1e9, 0, 1e9], colors=CLASS_COLOURS, alpha=0.18)
    if values.min() < 0 < values.max():
        ax.contour(ticks, ticks, values, [0], colors=BLACK, linewidths=1)
    ax.scatter(*X.T, c=y, cmap=CLASSES, vmin=-1, vmax=1, s=12, linewidths=0)
    ax.scatter(*X[flipped].T, s=48, facecolors="none", edgecolors=BLACK, linewidths=0.8)
    ax.set(xlim=(0, 4), ylim=(0, 4), xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_visible(True)


def band(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    """A line for each attack's mean, in a band from `low` to `high`."""
    for attack, line in table.groupby("attack", sort=False):
        look = FLIP_LOOKS[attack]
        every = max(1, len(line) // 6)
        ax.plot(line[x], line[y], **look._asdict(), markevery=every, markersize=4, linewidth=1.2)
        ax.fill_between(line[x], line["low"], line["high"], color=look.color, alpha=0.2, lw=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))


def panels(
    table: pd.DataFrame, x: str, y: str, labels: tuple[str, str], chance: bool = False
) -> Figure:
    """A `band` for each set and kernel, with a set's two kernels one above the other."""
    names, kernels = list(table["data"].unique()), list(table["kernel"].unique())
    width = ceil(len(names) / ceil(len(names) / 5))
    height = len(kernels) * ceil(len(names) / width)
    size = (max(2.4 * width + 0.5, 6), 1.9 * height + 0.9)
    figure, axes = plt.subplots(height, width, figsize=size, sharey=True, squeeze=False)
    for (name, kernel), panel in table.groupby(["data", "kernel"]):
        block, column = divmod(names.index(name), width)
        ax = axes[block * len(kernels) + kernels.index(kernel), column]
        band(ax, panel, x, y)
        if chance:
            ax.axhline(0.5, color=BLACK, linestyle=":", linewidth=0.8)
        ax.set_title(f"{name}, {LEARNERS[kernel]}", parse_math=False)
    for ax in axes.flat:
        ax.set_visible(ax.has_data())
    axes[0, 0].set_ylim(bottom=0)
    figure.supxlabel(labels[0], fontsize="medium")
    figure.supylabel(labels[1], fontsize="medium")
    legend(figure)
    return figure


def dots(ax: Axes, table: pd.DataFrame, by: str, names: Mapping[str, str] | None = None) -> None:
    """Each attack's mean error and interval, in one row for each value of the column `by`."""
    rows, attacks = list(table[by].unique()), list(table["attack"].unique())
    for attack, points in table.groupby("attack", sort=False):
        offset = 0.7 * ((attacks.index(attack) + 0.5) / len(attacks) - 0.5)
        heights = points[by].map(rows.index) + offset
        style = FLIP_LOOKS[attack]._asdict() | {"linestyle": "", "markersize": 5, "elinewidth": 1}
        ax.errorbar(points["error"], heights, xerr=points["high"] - points["error"], **style)
    for row in range(0, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.08, lw=0)
    ax.axvline(0.5, color=BLACK, linestyle=":", linewidth=0.8)
    ax.set_yticks(range(len(rows)), [(names or {}).get(row, row) for row in rows], parse_math=False)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="test error (mean and 95% interval)")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def dots_by_learner(table: pd.DataFrame, by: str, names: Mapping[str, str] | None = None) -> Figure:
    """`dots` for each learner, side by side."""
    learners = table.groupby("learner", sort=False)
    size = (3.2 * len(learners) + 2, 1.4 + 0.1 * table[by].nunique() * table["attack"].nunique())
    figure, axes = plt.subplots(1, len(learners), figsize=size, sharex=True, sharey=True)
    for ax, (learner, panel) in zip(np.atleast_1d(axes), learners):
        dots(ax, panel, by, names)
        ax.set_title(f"{LEARNERS[learner]} SVM")
    legend(figure)
    return figure


def legend(figure: Figure) -> None:
    """The first panel's legend, once, above all of them."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
