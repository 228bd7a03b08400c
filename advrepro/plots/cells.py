"""Figures of the tree attacks: cells and paths in two dimensions, costs, and attacked images."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import LogLocator, NullFormatter

from advrepro.plots.defense import NORM_NAMES
from advrepro.plots.style import BLACK, CLASS_COLOURS, LOOKS


def draw_cells(ax: Axes, cells: pd.DataFrame) -> None:
    """The cells of a two-class forest, tinted by their label."""
    ax.add_collection(_rectangles(cells, alpha=0.25, edgecolor="white", linewidth=0.6))
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="feature 0", ylabel="feature 1")


def draw_nearest(
    ax: Axes, cells: pd.DataFrame, x: np.ndarray, point: np.ndarray, norm: float
) -> list[Artist]:
    """The row, an adversarial point in its darkened cell, and the ball that reaches it."""
    low, high = cells[["left", "bottom"]].to_numpy(), cells[["right", "top"]].to_numpy()
    cell = cells[((low <= point) & (point <= high)).all(axis=1)]
    radius = float(np.linalg.norm(point - x, norm))
    square = Rectangle(tuple(x - radius), 2 * radius, 2 * radius)
    ball = Circle(tuple(x), radius) if norm == 2 else square
    ball.set(fill=False, edgecolor=BLACK, linestyle="--")
    return [
        ax.add_collection(_rectangles(cell, alpha=1, edgecolor="face", linewidth=1.5)),
        ax.add_patch(ball),
        *ax.plot(*x, "o", color=BLACK, markersize=5, label="row"),
        *ax.plot(*point, "*", color=BLACK, markersize=10, label="nearest adversarial point"),
    ]


def _rectangles(cells: pd.DataFrame, alpha: float, **style: Any) -> PolyCollection:
    sides = ["left", "bottom", "right", "bottom", "right", "top", "left", "top"]
    colours = to_rgba_array(list(CLASS_COLOURS), alpha)[cells["label"]]
    return PolyCollection(list(cells[sides].to_numpy().reshape(-1, 4, 2)), fc=colours, **style)


def path_panels(
    cells: pd.DataFrame, x: np.ndarray, optimum: np.ndarray, paths: pd.DataFrame, norm: float
) -> Figure:
    """A panel per attack: a dot for each query, and a line from its first success to its best."""
    names = paths["attack"].unique()
    figure, axes = plt.subplots(2, 3, figsize=(8.4, 5.9), sharex=True, sharey=True)
    seen = np.vstack([x, optimum, paths.loc[paths["on_path"], ["across", "up"]]])
    centre, reach = (seen.min(axis=0) + seen.max(axis=0)) / 2, 0.75 * np.ptp(seen, axis=0).max()
    for ax in axes.flat:
        draw_cells(ax, cells)
        ax.set_xlim(centre[0] - reach, centre[0] + reach)
        ax.set_ylim(centre[1] - reach, centre[1] + reach)
        ax.plot(*x, "o", color=BLACK, markersize=5)
        ax.label_outer()
    draw_nearest(axes[0, 0], cells, x, optimum, norm)
    axes[0, 0].set_title(f"exact and MILP: {np.linalg.norm(optimum - x, norm):.4f}")
    for ax, name in zip(axes.flat[1:], names, strict=True):
        visits, look = paths[paths["attack"] == name], LOOKS[name]
        ax.scatter(visits["across"], visits["up"], s=4, color=look.color, linewidth=0)
        path = visits[visits["on_path"]]
        points = path[["across", "up"]].to_numpy()
        ax.plot(*points.T, color=BLACK, linewidth=0.8)
        style = {"marker": look.marker, "markersize": 5, "markeredgecolor": BLACK}
        ax.plot(*points[0], markerfacecolor="white", **style)
        ax.plot(*points[-1], markerfacecolor=look.color, **style)
        ax.set_title(f"{look.label}: {path['distance'].iloc[-1]:.4f}")
    return figure


def cost_panels(table: pd.DataFrame) -> Figure:
    """Distance against CPU time: a panel per norm and set, a line per attack over its efforts."""
    sets, norms = table["set"].unique(), table["norm"].unique()
    figure = plt.figure(figsize=(1.8 + 2.7 * len(sets), 2.7 * len(norms)))
    axes = figure.subplots(len(norms), len(sets), sharex="col", squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        panel = table[(table["norm"] == norms[row]) & (table["set"] == sets[column])]
        for name, line in panel.groupby("attack", sort=False):
            ax.plot(
                1000 * line["seconds"],
                line["ratio"],
                markersize=9 if name == "exact" else 5,
                **LOOKS[str(name)]._asdict(),
            )
        ax.set(xscale="log", yscale="log")
        ax.set_title(f"{sets[column]}, {NORM_NAMES[norms[row]]}", parse_math=False)
        steps = (1, 2, 5) if panel["ratio"].max() > 3 else (1, 1.1, 1.2, 1.5, 2, 2.5, 3)
        ax.yaxis.set(major_locator=LogLocator(subs=steps), minor_formatter=NullFormatter())
        ax.yaxis.set_major_formatter("{x:g}")
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    figure.supxlabel("CPU milliseconds per row", fontsize="medium")
    figure.supylabel("mean distance / that of the exact attack", fontsize="medium")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure


def image_panels(
    x: np.ndarray, points: Mapping[str, np.ndarray], table: pd.DataFrame, shape: tuple[int, ...]
) -> Figure:
    """An image, each attack's version of it, and below those the change, on one colour scale."""
    figure, axes = plt.subplots(2, 1 + len(points), figsize=(1.6 + 1.4 * len(points), 3.4))
    grey = {"cmap": "gray_r", "vmin": 0, "vmax": 1}
    axes[0, 0].imshow(x.reshape(shape), **grey)
    axes[0, 0].set_title(f"original\nclass {table['true class'].iloc[0]}")
    axes[1, 0].set_visible(False)
    limit = max(np.abs(point - x).max() for point in points.values())
    for (above, below), (name, point) in zip(axes.T[1:], points.items(), strict=True):
        above.imshow(point.reshape(shape), **grey)
        above.set_title(f"{LOOKS[name].label}\nclass {table.loc[name, 'class']}")
        change = below.imshow((point - x).reshape(shape), cmap="RdBu", vmin=-limit, vmax=limit)
        below.set_xlabel(f"distance {table.loc[name, 'distance']:.3f}")
    figure.colorbar(change, ax=axes[1], label="change", pad=0.01)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color="0.8")
    return figure
