"""Figures of the symmetry defence's results: a heat map, the controls, and accuracy curves."""

from math import ceil

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from advrepro.plots.style import GREEN, LOOKS, ORANGE, Look

NORM_NAMES = {float("inf"): "L∞", 2.0: "L2"}
JUDGE_LOOKS = {
    "no defence": LOOKS["default"],
    "noise": Look("noise", GREEN, "x"),
    "second model": Look("second model", ORANGE, "v"),
    "inversion defence": LOOKS["inversion"],
}


def heat_map(table: pd.DataFrame) -> Figure:
    """Adversarial accuracy: a line per set and model, a column per attack, a panel per norm."""
    several = table["set"].nunique() > 1
    cells = table.assign(
        line=(table["set"].map(_as_text) + ": " if several else "") + table["model"],
        attack=table["attack"].map(lambda name: LOOKS[name].label),
        text=(100 * table["adversarial_accuracy"]).map("{:.0f}".format) + table["mark"],
    )
    norms = table["norm"].unique()
    figure = plt.figure(figsize=(9, 1.6 + 0.24 * cells["line"].nunique()))
    axes = figure.subplots(1, len(norms), sharey=True, squeeze=False)[0]
    for ax, norm in zip(axes, norms, strict=True):
        grid = cells[cells["norm"] == norm].pivot(index="line", columns="attack")
        order = cells["line"].unique(), cells["attack"].unique()
        shares, texts = (grid[name].loc[order] for name in ("adversarial_accuracy", "text"))
        style = {"cmap": "Blues", "fmt": "", "linewidths": 0.5, "cbar": False}
        sns.heatmap(shares, vmin=0, vmax=1, annot=texts, yticklabels=True, ax=ax, **style)
        ax.set(title=NORM_NAMES[norm], xlabel="", ylabel="")
        ax.tick_params(length=0)
        plt.setp(ax.get_xticklabels(), rotation=30, ha="right")
    about = "" if several else f", {_as_text(table['set'].iloc[0])}"
    figure.suptitle(f"Accuracy on the attack's points (%){about}")
    return figure


def overshoot_curves(table: pd.DataFrame) -> Figure:
    """Each judge's accuracy as the attacker pushes further past the boundary, a panel per set."""
    figure, panels = _panels(table)
    extras = sorted(table["overshoot"].unique())
    for ax, rows in panels:
        for judge, points in rows.groupby("judge", sort=False):
            look = JUDGE_LOOKS[str(judge)]._replace(label=str(judge))
            ax.plot(points["overshoot"].map(extras.index), points["accuracy"], **look._asdict())
        ax.set_xticks(range(len(extras)), [f"{extra:g}" for extra in extras])
    return _finish(figure, "overshoot (share of a feature's range)", "accuracy on the points")


def accuracy_curves(table: pd.DataFrame) -> Figure:
    """Accuracy against the radius. The truth lies in the band: attacked above, proved below."""
    figure, panels = _panels(table)
    for ax, rows in panels:
        for kind, curve in rows.groupby("kind", sort=False):
            look, radius = LOOKS[str(kind)], curve["radius"]
            ax.plot(radius, curve["attacked"], markevery=5, markersize=4, **look._asdict())
            band = curve["certified"], curve["attacked"]
            ax.fill_between(radius, *band, color=look.color, alpha=0.2, linewidth=0)
        ax.set_xscale("log")
    ylabel = "accuracy: attacked (line),\ndown to certified (band)"
    return _finish(figure, "L∞ radius (share of a feature's range)", ylabel)


def _panels(table: pd.DataFrame) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    n_sets = table["set"].nunique()
    n_columns, n_rows = min(n_sets, 3), ceil(n_sets / 3)
    figure = plt.figure(figsize=(max(6, 3.1 * n_columns), 1 + 2.2 * n_rows))
    panels = []
    for index, (title, rows) in enumerate(table.groupby("set", sort=False)):
        ax = figure.add_subplot(n_rows, n_columns, index + 1)
        ax.set(title=_as_text(str(title)), ylim=(-0.04, 1.04))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        panels.append((ax, rows))
    return figure, panels


def _finish(figure: Figure, xlabel: str, ylabel: str) -> Figure:
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium", multialignment="center")
    return figure


def _as_text(name: str) -> str:
    """Matplotlib would read a file's name as a formula between two dollar signs."""
    return name.replace("$", r"\$")
