"""The figures of notebook 10, and the web page that gathers its answers."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from advrepro.datasets import Dataset
from advrepro.plots.flips import band
from advrepro.plots.style import BLACK, BLUE, RED

SHOWN_FEATURES = 12
SHOWN_ROWS = 200


def flip_curves(summary: pd.DataFrame) -> Figure:
    """Mean test error against the number of flips, for each attack."""
    figure, ax = plt.subplots(figsize=(6, 3.4))
    band(ax, summary, "flips", "error")
    ax.axhline(0.5, color=BLACK, linestyle=":", linewidth=0.8)
    ax.set(ylim=(0, min(1, max(0.55, summary["error"].max() + 0.1))), ylabel="test error")
    ax.set_xlabel(f"flipped labels of {summary['rows'].iloc[0]} (mean, with its 95% interval)")
    ax.legend()
    return figure


def robustness(curve: pd.DataFrame, changes: pd.DataFrame) -> Figure:
    """The share of rows that keep their prediction by radius, and the features that change most."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
    left.step(curve["radius"], curve["certified"], where="post", color=BLUE, label="proved")
    if (curve["attacked"] > curve["certified"]).any():
        style: dict[str, Any] = {"color": RED, "linestyle": "--", "label": "no change found"}
        left.step(curve["radius"], curve["attacked"], where="post", **style)
    left.set(xlabel="distance, in units of each feature's range", ylim=(0, 1.02))
    left.set(ylabel="rows that keep their prediction", xlim=(0, None))
    left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left.legend()

    counts = changes["feature"].value_counts().sort_index().nlargest(SHOWN_FEATURES)[::-1]
    names = [name if len(name) <= 30 else f"{name[:29]}…" for name in counts.index]
    right.barh(np.arange(len(counts)), counts, color=BLUE)
    right.set_yticks(np.arange(len(counts)), names, parse_math=False)
    right.set_xlabel("rows in which the feature changes")
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def page(data: Dataset, norm: float, **parts: Any) -> str:
    """One HTML file with no scripts and no links. report.html has the words around the `parts`."""
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    shown = {name: _for_template(part) for name, part in parts.items()}
    return environment.from_string(template).render(shown, data=data, norm=norm)


def _for_template(item: Any) -> Any:
    if isinstance(item, pd.DataFrame):
        shown = item.head(SHOWN_ROWS).reset_index()
        cells = [[_cell(value) for value in shown[name].to_numpy()] for name in shown]
        return {"columns": list(shown), "rows": list(zip(*cells)), "total": len(item)}
    if isinstance(item, Figure):
        image = io.BytesIO()
        item.savefig(image, format="png", dpi=110)
        return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return item


def _cell(value: Any) -> str:
    if isinstance(value, np.float32):  # A bound, whose every digit counts.
        return repr(float(str(value)))
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.4g}"
    return str(value)
