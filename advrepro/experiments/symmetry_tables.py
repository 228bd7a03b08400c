"""The symmetry paper's tables, from the per-row results of `evasion.attack_rows`."""

import numpy as np
import pandas as pd

from advrepro.attacks import Status
from advrepro.datasets import Dataset
from advrepro.experiments.evasion import EFFORT, TINY_STEP
from advrepro.experiments.models import TABLE_9, settings
from advrepro.experiments.symmetry_plan import is_cut
from advrepro.symmetry import VIEWS

CELL = ["data", "set", "norm", "model", "attack"]
PROVED = (Status.OPTIMAL, Status.IMPOSSIBLE)


def attacked(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that the attacked model got right; the paper attacks no others."""
    return runs[runs["status"] != Status.MISCLASSIFIED]


def metrics(
    runs: pd.DataFrame, model: pd.Series, clean: pd.Series, right: pd.Series
) -> pd.DataFrame:
    """The paper's three metrics with their denominators, per set, norm, `model` and attack.

    `clean` and `right` say of each row whether the defender gets it right, and its adversarial
    point. `accuracy` is over all `rows`, `adversarial_accuracy` over the `attacked` ones, and
    `perturbation` is the mean distance of the points that `fooled` the defender. `mark` is "*"
    where an attack had fewer rows than the others.
    """
    tried = runs["status"] != Status.MISCLASSIFIED
    rows = runs.assign(
        model=model,
        clean=clean,
        tried=tried,
        held=tried & right,
        fooling=runs["distance"].where(~right).astype(float),
        proved=runs["status"].isin(PROVED).where(tried).astype(float),
        bound=runs["lower_bound"].where(runs["distance"].notna() & ~right).astype(float),
    )
    table = rows.groupby(CELL, sort=False).agg(
        effort=("effort", "first"),
        rows=("row", "size"),
        accuracy=("clean", "mean"),
        attacked=("tried", "sum"),
        held=("held", "sum"),
        fooled=("fooling", "count"),
        perturbation=("fooling", "mean"),
        lower_bound=("bound", "mean"),
        proved=("proved", "mean"),
    )
    table.insert(5, "adversarial_accuracy", table["held"] / table["attacked"])
    table = table.reset_index()
    table["effort"] = table["attack"].map(EFFORT) + "=" + table["effort"].astype(str)
    fewer = table["rows"] < table.groupby("set")["rows"].transform("max")
    return table.assign(mark=np.where(fewer, "*", ""))


def defended(runs: pd.DataFrame) -> pd.DataFrame:
    """Tables 1 and 5: each model's defender judges the points."""
    truth = runs["label"]
    return metrics(runs, runs["kind"], runs["clean"] == truth, runs["answer"] == truth)


def not_inverted(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 2: the attacked model judges the points made against it."""
    runs = runs[runs["kind"] == "inversion"]
    model = pd.Series("inversion, bare", runs.index)
    return metrics(runs, model, runs["status"] != Status.MISCLASSIFIED, runs["distance"].isna())


def voted(runs: pd.DataFrame, ties: str) -> pd.DataFrame:
    """Tables 3 and 7: a line for each symmetry that the attacker applies, before or after.

    With `ties="paper"` a point is right when two views give the true label. With "deployed" it is
    right when `GroupDefense.predict` does. Clean accuracy is that of `predict` in both.
    """
    group = runs[runs["kind"] == "group"]
    moves = [(view, "identity") for view in VIEWS] + [("identity", v) for v in list(VIEWS)[1:]]
    tables = [defended(runs[runs["kind"] != "group"])]
    for before, after in moves:
        rows = group[group["before"] == before]
        move = f"{after} after" if after != "identity" else f"{before} before"
        name = "vote" if before == after else f"vote, {move}"
        right = {
            "paper": rows[f"right_{after}"] >= 2,
            "deployed": rows[f"answer_{after}"] == rows["label"],
        }[ties]
        clean = rows["clean"] == rows["label"]
        tables.append(metrics(rows, pd.Series(name, rows.index), clean, right))
    return pd.concat(tables, ignore_index=True).assign(ties=ties)


def wide(table: pd.DataFrame) -> pd.DataFrame:
    """The metrics as the paper lays them out, a column per attack."""
    distance = table["perturbation"].map("{:.3g}".format) + " (" + table["fooled"].astype(str) + ")"
    cells = table["adversarial_accuracy"].map("{:.0%} of ".format)
    cells += table["attacked"].astype(str) + table["mark"] + ", "
    cells += distance.where(table["fooled"] > 0, "none fooled")
    cells = cells.where(table["attacked"] > 0, "no row to attack")
    keys = ["norm"] * (table["norm"].nunique() > 1) + ["set", "model", "accuracy"]
    accuracy = table["accuracy"].map("{:.1%} of ".format) + table["rows"].astype(str)
    on_most_rows = accuracy.where(table["mark"] == "").groupby([table["set"], table["model"]])
    shown = table.assign(cell=cells, accuracy=on_most_rows.transform("first"))
    return shown.pivot_table("cell", keys, "attack", aggfunc="first", sort=False)


def proofs(runs: pd.DataFrame) -> pd.DataFrame:
    """How far the exact search got: the share of rows proved, and bounds on the mean distance."""
    rows = runs[runs["attack"] == "exact"]
    last_row = rows.groupby(["set", "norm", "kind"])["row"].transform("max")
    fewer = last_row < rows.groupby("set")["row"].transform("max")
    rows = attacked(rows.assign(kind=rows["kind"] + np.where(fewer, " *", "")))
    rows = rows.assign(
        proved=rows["status"].isin(PROVED),
        lower=rows["lower_bound"].where(rows["distance"].notna()).astype(float),
        upper=rows["distance"].astype(float),
    )
    return rows.groupby(["set", "norm", "kind"], sort=False).agg(
        attacked=("row", "size"),
        found=("upper", "count"),
        proved=("proved", "mean"),
        mean_at_least=("lower", "mean"),
        mean_at_most=("upper", "mean"),
    )


def step_symptom(runs: pd.DataFrame) -> pd.DataFrame:
    """The share of the exact attack's points that fool the model, by the step past a split."""
    rows = runs[(runs["attack"] == "exact") & runs["tiny_step"].notna() & runs["distance"].notna()]
    steps = {
        "one float32 step": "bare+0",
        "a third of the closest gap": "gap_step",
        f"{TINY_STEP:g}": "tiny_step",
    }
    fooled = pd.DataFrame({name: rows[column] != rows["label"] for name, column in steps.items()})
    groups = fooled.groupby([rows["set"], rows["kind"]], sort=False)
    return groups.mean().assign(points=groups.size())


def model_settings(sets: list[Dataset], small: bool) -> pd.DataFrame:
    """Table 9, as used here. The defences' models take the default model's settings."""
    lines = []
    for data in sets:
        source = "the paper's" if data.name in TABLE_9 else "ours"
        source += ", cut" * is_cut(data, small)
        for kind in ("default", "robust"):
            line = {"set": data.title, "model": kind, "epsilon": 0.0} | settings(data, kind, small)
            lines.append(line | {"settings": source})
    return pd.DataFrame(lines).drop(columns="tree_method").set_index(["set", "model"])


def growth(models: pd.DataFrame, sets: list[Dataset]) -> pd.DataFrame:
    """`describe_model`'s results, with each model's splits and CPU time over the default's."""
    by_name, small = {data.name: data for data in sets}, bool(models["small"].any())
    data = models["data"].map(by_name)
    default = models[models["kind"] == "default"].set_index("data").loc[models["data"]]
    cut = data.map(lambda one: is_cut(one, small))
    return models.assign(
        set=data.map(lambda one: one.title) + np.where(cut, " (cut model)", ""),
        cut=cut,
        subset=data.map(lambda one: one.subset),
        more_splits=models["splits"] / default["splits"].to_numpy() - 1,
        times_the_seconds=models["cpu_seconds"] / default["cpu_seconds"].to_numpy(),
    )
