"""Figures of label flips: decision boundaries, error curves, and means with intervals."""

from math import ceil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import BaseEstimator

from advrepro.plots.style import BLACK, CLASS_COLOURS, GREEN, GREY, LOOKS, PURPLE, SKY, Look

FLIP_LOOKS = LOOKS | {
    "one_class": Look("random, one class", PURPLE, "<"),
    "aimed": Look("search, aimed at the defence", GREEN, "X"),
    "informed": Look("search, given the test set", SKY, "s"),
    "optimum": Look("optimum, given the test set", BLACK, "*"),
}
LEARNERS = {"linear": "linear", "rbf": "RBF", "tuned": "tuned RBF"}
ROW_NAMES = {
    "defense": {"none": "no defence", "ln": "LN-SVM", "sanitized": "sanitisation"},
    "attack": {name: look.label for name, look in FLIP_LOOKS.items()},
}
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
    ax.scatter(X[:, 0], X[:, 1], c=y, cmap=CLASSES, vmin=-1, vmax=1, s=12, linewidths=0)
    ax.scatter(
        X[flipped, 0], X[flipped, 1], s=48, facecolors="none", edgecolors=BLACK, linewidths=0.8
    )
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


def dots(ax: Axes, table: pd.DataFrame, by: str) -> None:
    """Each attack's mean error and interval, in one row for each value of the column `by`."""
    rows, attacks = list(table[by].unique()), list(table["attack"].unique())
    for attack, points in table.groupby("attack", sort=False):
        offset = 0.7 * ((attacks.index(attack) + 0.5) / len(attacks) - 0.5)
        heights = points[by].map(rows.index) + (0 if by == "attack" else offset)
        style = FLIP_LOOKS[attack]._asdict()
        style.update(linestyle="", markersize=5, elinewidth=1)
        ax.errorbar(points["error"], heights, xerr=points["high"] - points["error"], **style)
    for row in range(0, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.08, lw=0)
    ax.axvline(0.5, color=BLACK, linestyle=":", linewidth=0.8)
    names = ROW_NAMES.get(by, {})
    ax.set_yticks(range(len(rows)), [names.get(row, row) for row in rows], parse_math=False)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="test error (mean and 95% interval)")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def dots_by_learner(table: pd.DataFrame, by: str) -> Figure:
    """`dots` for each learner, side by side."""
    learners = table.groupby("learner", sort=False)
    size = (2.8 * len(learners) + 2.5, 1.6 + 0.11 * len(table) / len(learners))
    figure, axes = plt.subplots(1, len(learners), figsize=size, sharex=True, sharey=True)
    for ax, (learner, panel) in zip(np.atleast_1d(axes), learners):
        dots(ax, panel, by)
        ax.set_title(f"{LEARNERS[learner]} SVM")
    ax.set_xlim(left=0)
    if by != "attack":
        legend(figure)
    return figure


def decision_histograms(table: pd.DataFrame) -> Figure:
    """The values `f` of each true class `y`, for each `C` (down) and number of flips."""
    groups = table.groupby(["C", "flips"], sort=False)
    shape = (table["C"].nunique(), table["flips"].nunique())
    figure, axes = plt.subplots(*shape, figsize=(8, 3.8), sharex=True, sharey="row")
    bins = np.linspace(-3, 3, 73)
    for ax, ((C, count), panel) in zip(axes.flat, groups):
        for colour, (_, values) in zip(CLASS_COLOURS, panel.groupby("y")["f"]):
            ax.hist(values.clip(-3, 3), bins, color=colour, alpha=0.6, histtype="stepfilled", lw=0)
        for position, style in ((-1, ":"), (0, "-"), (1, ":")):
            ax.axvline(position, color=BLACK, linestyle=style, linewidth=0.8)
        error = np.mean((panel["f"] >= 0) != (panel["y"] > 0))
        ax.set_title(f"C = {C}, {count} flipped: error {error:.0%}")
    figure.supxlabel("f(x), cut off at ±3", fontsize="medium")
    figure.supylabel("test rows", fontsize="medium")
    return figure


def legend(figure: Figure) -> None:
    """The first panel's legend, once, above all of them."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
