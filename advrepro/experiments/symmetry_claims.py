"""Claims S1-S8: each rule, and the verdict that it gives on the tables of notebooks 06-08."""

import numpy as np
import pandas as pd

from advrepro.experiments.claims import Estimate, Finding, mean_interval, share_interval, verdict
from advrepro.experiments.symmetry_tables import PROVED, attacked

NORMS = {np.inf: "Linf", 2.0: "L2"}
DISTANCE_RISES = {
    np.inf: ("mnist", "mnist2-6", "covtype"),
    2.0: ("breast-cancer", "diabetes", "mnist2-6"),
}
TIMED_FROM = 5e7  # rows x features x trees; smaller fits are mostly overhead


def s1(models: pd.DataFrame) -> Finding:
    """Pairs of a row and its inverse that the model trained on both labels differently."""
    both = models[models["kind"] == "inversion"]
    differ, pairs = both["pairs_differ"], both["test_rows"]
    ours = (
        f"on {(differ > 0).sum()} of {len(both)} sets; "
        f"{share_interval(differ.sum(), pairs.sum()):.1%} of {pairs.sum():,} pairs"
    )
    rule = "On each set, at least one test row and its inverse get different labels."
    return Finding("S1", "on all nine sets", ours, verdict(differ > 0), rule)


def s2(splits_correspond: bool, differs: np.ndarray, on_split: np.ndarray) -> Finding:
    """Two mirrored trees on a grid: the points that they label differently, and those on splits."""
    ours = (
        f"{differs[on_split].sum()} of {on_split.sum()} grid points on a split differ, and "
        f"{differs[~on_split].sum()} of {(~on_split).sum()} others (a full count, so no interval)"
    )
    holds = splits_correspond and differs[on_split].any() and not differs[~on_split].any()
    rule = (
        "Two trees with exactly mirrored splits disagree, and only on points that lie on a split."
    )
    return Finding("S2", "one such point (Figure 2)", ours, verdict([holds]), rule)


def gains(table: pd.DataFrame) -> pd.DataFrame:
    """Each defended cell's adversarial accuracy minus the better of default's and robust's.

    The interval is Newcombe's, from the two shares' Wilson intervals.
    """
    table, keys = table[table["attacked"] > 0], ["set", "norm", "attack"]
    is_baseline = table["model"].isin(["default", "robust"])
    better = table[is_baseline].sort_values("adversarial_accuracy").groupby(keys).tail(1)
    cells = table[~is_baseline].merge(better, on=keys, suffixes=("", "_baseline"))
    lines = []
    for cell in cells.to_dict("records"):
        ours = share_interval(cell["held"], cell["attacked"])
        theirs = share_interval(cell["held_baseline"], cell["attacked_baseline"])
        gain = ours.value - theirs.value
        low = gain - np.hypot(ours.value - ours.low, theirs.high - theirs.value)
        high = gain + np.hypot(ours.high - ours.value, theirs.value - theirs.low)
        lines.append((100 * gain, 100 * low, 100 * high))
    return cells[keys].join(pd.DataFrame(lines, columns=["gain", "low", "high"], dtype=float))


def _gain_finding(claim: str, paper: str, table: pd.DataFrame, note: str = "") -> Finding:
    cells = gains(table)
    rule = (
        "By the paper's measure, the gain over the better of the default and robust models is "
        "positive on average on every set, and above 95 points in the best cell."
    )
    if cells.empty:
        return Finding(claim, paper, "no row to attack", verdict([]), rule)
    best = cells.sort_values(["gain", "low"]).iloc[-1]
    ours = (
        f"up to {Estimate(best['gain'], best['low'], best['high']):.0f} points; "
        f"{cells['gain'].mean():.0f} on average over {len(cells)} cells{note}"
    )
    parts = [(cells.groupby("set")["gain"].mean() > 0).all(), best["gain"] > 95]
    return Finding(claim, paper, ours, verdict(parts), rule)


def s3(table: pd.DataFrame) -> Finding:
    """The zero-knowledge gain, from Tables 1 and 5."""
    return _gain_finding("S3", "up to 100 points", table)


def s4(paper_ties: pd.DataFrame, deployed_ties: pd.DataFrame) -> Finding:
    """The perfect-knowledge gain, from Tables 3 and 7 under the paper's rule for ties."""
    note = f", and {gains(deployed_ties)['gain'].mean():.0f} with ties settled without the truth"
    return _gain_finding("S4", "up to over 95 points", paper_ties, note)


def s5(table2: pd.DataFrame) -> Finding:
    """Whether the three tree attacks fail on the bare model trained with inverted rows."""
    parts, shares = [], []
    for attack, name in {"exact": "exact", "lt": "LT-Attack", "cube": "Cube"}.items():
        cells = table2[table2["attack"] == attack]
        parts.append((cells["fooled"] < cells["attacked"] / 2).mean() > 0.5)
        # The two norms attack the same rows, so one alone goes into the interval.
        linf = cells[cells["norm"] == np.inf]
        shares.append(f"{name} {share_interval(linf['fooled'].sum(), linf['attacked'].sum()):.1%}")
    rule = (
        "Each of the three fools the bare model on under half of the rows, in most sets and norms."
    )
    ours = f"rows fooled in Linf: {', '.join(shares)}"
    return Finding("S5", "largely unable", ours, verdict(parts), rule)


def s6(models: pd.DataFrame) -> Finding:
    """The splits that training with inverted rows adds."""
    both = models[(models["kind"] == "inversion") & ~models["subset"] & ~models["cut"]]
    more, is_higgs = both["more_splits"], both["data"] == "higgs"
    parts = more.between(0.4, 1.2).where(~is_higgs, more < 0.4)
    ours = f"in range on {parts.sum()} of {len(parts)} complete sets"
    if len(both) > 1:
        ours += f"; {more.min():+.0%} to {more.max():+.0%}, mean {mean_interval(more):+.0%}"
    if not is_higgs.any():
        ours += "; the exception needs the full HIGGS and was not tested"
    rule = "40-120% more splits on each complete set with its full model; under 40% on HIGGS."
    return Finding("S6", "about 50-100% more, except on HIGGS", ours, verdict(parts), rule)


def distance_changes(runs: pd.DataFrame) -> pd.DataFrame:
    """How the exact distance changes from the default model to the one with inverted rows.

    Rows are paired, and count if both models get them right and both attacks found a point.
    `low` and `high` hold the mean change with 95% confidence, whatever the unproved rows' true
    distances are within their bounds.
    """
    found = attacked(runs[(runs["attack"] == "exact") & runs["distance"].notna()])
    old, new = (found[found["kind"] == kind] for kind in ("default", "inversion"))
    pairs = new.merge(old, on=["data", "set", "norm", "row"], suffixes=("", "_old"))
    lines = []
    for keys, rows in pairs.groupby(["data", "set", "norm"], sort=False):
        proved = (rows["status"].isin(PROVED) & rows["status_old"].isin(PROVED)).mean()
        low = mean_interval(rows["lower_bound"] - rows["distance_old"]).low
        high = mean_interval(rows["distance"] - rows["lower_bound_old"]).high
        before, after = float(rows["distance_old"].mean()), float(rows["distance"].mean())
        settled = "no clear change" if proved >= 0.9 and len(rows) > 1 else "undecided"
        outcome = "rises" if low > 0 else "falls" if high < 0 else settled
        lines.append((*keys, len(rows), proved, before, after, low, high, outcome))
    names = ["data", "set", "norm", "pairs", "proved", "default", "inversion", "low", "high"]
    return pd.DataFrame(lines, columns=[*names, "outcome"])


def s7(changes: pd.DataFrame) -> Finding:
    """The six set-and-norm pairs on which the paper reports a larger exact distance."""
    named = [c for c in changes.to_dict("records") if c["data"] in DISTANCE_RISES[c["norm"]]]
    ours = "; ".join(
        f"{cell['data']} {NORMS[cell['norm']]} {cell['outcome']}, "
        f"{Estimate(cell['inversion'] - cell['default'], cell['low'], cell['high']):+.2g}"
        for cell in named
    )
    parts = [cell["outcome"] == "rises" for cell in named if cell["outcome"] != "undecided"]
    paper = "MNIST, MNIST2-6, covtype (Linf); breast-cancer, diabetes, MNIST2-6 (L2)"
    rule = (
        "In each of the six cases the 95% interval of the paired change lies above zero. A case "
        "whose bounds leave the sign open, with under 90% of its rows proved, does not count."
    )
    return Finding("S7", paper, ours or "none of these sets was run", verdict(parts), rule)


def s8(models: pd.DataFrame) -> Finding:
    """The CPU time of training on two and on four views, over the default model's."""
    size = models["train_rows"] * models["features"] * models["trees"]
    timed = models[(size >= TIMED_FROM) & ~models["cut"]]
    parts, texts = [], []
    for kind, views in {"inversion": 2, "group": 4}.items():
        ratios = timed.loc[timed["kind"] == kind, "times_the_seconds"]
        if len(ratios):
            mean = mean_interval(ratios)
            parts.append(0.75 * views <= mean.value <= 1.25 * views)
            spread = f"{mean:.1f} over {len(ratios)} sets"
            texts.append(
                f"{views} views: x{spread if len(ratios) > 1 else f'{mean.value:.1f} (one fit)'}"
            )
    rule = "On models large enough to time, the mean ratio is within 25% of 2, and of 4."
    ours = "; ".join(texts) or "no model is large enough to time"
    return Finding("S8", "x2 or x4", ours, verdict(parts), rule)
