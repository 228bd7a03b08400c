"""Notebook 09's tables: the controls, the defences as deployed, and what follows from them."""

import numpy as np
import pandas as pd

from advrepro.attacks import Result, Status, accuracy_curve
from advrepro.experiments.evasion import NOISE, OVERSHOOTS
from advrepro.experiments.symmetry_plan import LABEL_ONLY
from advrepro.experiments.symmetry_tables import attacked

CLEARLY_HARDER = 1.25
RADII = np.geomspace(1e-4, 1, 41)
JUDGES = {
    ("default", "bare"): "no defence",
    ("default", "noise"): "noise",
    ("default", "second"): "second model",
    ("inversion", "inverted"): "inversion defence",
}


def controls(runs: pd.DataFrame) -> pd.DataFrame:
    """Each judge's accuracy on the exact attack's points against a bare model, by overshoot."""
    rows = attacked(runs[(runs["attack"] == "exact") & ~runs["deployed"]])
    lines = []
    for title, of_set in rows.groupby("set", sort=False):
        for (kind, judge), name in JUDGES.items():
            points = of_set[of_set["kind"] == kind]
            for extra in OVERSHOOTS:
                labels = points.get(f"{judge}+{extra}")
                if labels is not None and labels.notna().any():
                    right = (labels == points["label"]).mean()
                    lines.append((title, name, extra, len(points), right))
    return pd.DataFrame(lines, columns=["set", "judge", "overshoot", "points", "accuracy"])


def worst_case(runs: pd.DataFrame) -> pd.DataFrame:
    """Per row and model as deployed: the nearest point of any attack, and the proved bound."""
    aimed = runs[runs["deployed"] | runs["kind"].isin(["default", "robust"])]
    rows = aimed.assign(
        correct=aimed["status"] != Status.MISCLASSIFIED,
        blind=(aimed["status"] != Status.MISCLASSIFIED) & aimed["attack"].isin(LABEL_ONLY),
        label_only=aimed["distance"].where(aimed["attack"].isin(LABEL_ONLY)),
    )
    worst = rows.groupby(["set", "kind", "row"], sort=False).agg(
        correct=("correct", "first"),
        distance=("distance", "min"),
        lower_bound=("lower_bound", "max"),
        blind=("blind", "any"),
        label_only=("label_only", "min"),
    )
    if (worst["distance"] < worst["lower_bound"] * (1 - 1e-5) - 1e-6).any():
        raise RuntimeError("A heuristic beat the proved bound; check the model import.")
    return worst.reset_index()


def curves(worst: pd.DataFrame) -> pd.DataFrame:
    """Certified and attacked accuracy against the radius, per set and model."""
    tables = []
    for (title, kind), rows in worst.groupby(["set", "kind"], sort=False):
        distance, bound = rows["distance"].to_numpy(), rows["lower_bound"].to_numpy()
        status = np.where(rows["correct"], Status.FOUND, Status.MISCLASSIFIED)
        unused = np.empty(0, np.int64)
        result = Result(np.empty(0, np.float32), distance >= 0, distance, bound, status, unused)
        tables.append(accuracy_curve(result, RADII).assign(set=title, kind=kind))
    return pd.concat(tables, ignore_index=True)[["set", "kind", "radius", "certified", "attacked"]]


def distances(worst: pd.DataFrame) -> pd.DataFrame:
    """How many correct rows were fooled, and the mean distance over those, with its lower bound.

    `times_default` compares with the default model on the rows on which both were fooled.
    """
    default = worst[worst["kind"] == "default"].set_index(["set", "row"])["distance"]
    rows = worst.join(default.rename("default"), on=["set", "row"])
    paired = rows["distance"].notna() & rows["default"].notna()
    rows = rows.assign(
        bound=rows["lower_bound"].where(rows["distance"].notna()),
        own=rows["distance"].where(paired),
        default=rows["default"].where(paired),
    )
    groups = rows.groupby(["set", "kind"], sort=False)
    table = groups.agg(
        rows=("row", "size"),
        correct=("correct", "sum"),
        fooled=("distance", "count"),
        mean_at_least=("bound", "mean"),
        mean_at_most=("distance", "mean"),
        tried_by_labels=("blind", "sum"),
        fooled_by_labels=("label_only", "count"),
        mean_by_labels=("label_only", "mean"),
    )
    table["times_default"] = groups["own"].mean() / groups["default"].mean()
    in_order = table.loc[worst["set"].unique()]
    return in_order.astype(dict.fromkeys(table.select_dtypes("float32"), float))


def statement(
    control_table: pd.DataFrame, distance_table: pd.DataFrame, by_method: pd.DataFrame
) -> str:
    """What the defences give and what they do not, as Markdown."""

    def over_sets(values: pd.Series, spec: str) -> str:
        low, middle, high = (f"{value:{spec}}" for value in values.quantile([0, 0.5, 1]))
        return middle if low == high else f"{middle} ({low} to {high})"

    def restores(judge: str, extra: float = 0) -> str:
        chosen = (control_table["judge"] == judge) & (control_table["overshoot"] == extra)
        return over_sets(control_table["accuracy"][chosen], ".0%") if chosen.any() else "(not run)"

    lines = [
        "Shares and ratios are medians over the data sets, with their range in brackets.\n",
        f"- **What inversion gives.** It restores the label of {restores('inversion defence')} of "
        "the minimal adversarial points made against the bare model.",
        f"- **What needs no symmetry.** Noise of ±{NOISE} restores {restores('noise')}, and a "
        f"second model {restores('second model')}.",
        f"- **Against an attacker who overshoots** by 0.03, inversion restores "
        f"{restores('inversion defence', 0.03)} and noise {restores('noise', 0.03)}.",
    ]
    names = {"inversion": "inversion", "group": "the four-view vote", "robust": "robust training"}
    for kind, name in names.items():
        if kind in distance_table.index.unique("kind"):
            table = distance_table.xs(kind, level="kind")
            lines.append(
                f"- **An attacker who aims at {name}** fools it on {table['fooled'].sum():,} of "
                f"{table['correct'].sum():,} correct rows "
                f"({table['fooled_by_labels'].sum():,} of {table['tried_by_labels'].sum():,} "
                f"from its labels alone), at {over_sets(table['times_default'], '.2f')} times "
                "the distance that the default model needs."
            )
    if len(by_method):
        halfway = by_method.xs(("exact", np.inf), level=("method", "norm"))
        lines.append(
            "- **Where thresholds lie matters.** With thresholds halfway between values, "
            f"inversion needs {over_sets(halfway['deployed'] / halfway['default'], '.2f')} times "
            f"the default model's distance (sets retrained: {len(halfway)})."
        )
    ratios = distance_table.xs("inversion", level="kind")["times_default"]
    harder = int((ratios >= CLEARLY_HARDER).sum())
    lines.append(
        "\n**As deployed, inversion is clearly harder to fool than no defence (by "
        f"{CLEARLY_HARDER} times the distance or more) on {harder} of {len(ratios)} sets.**"
    )
    return "\n".join(lines)
