"""The rules that decide the ALFA paper's claims, A1 to A9, from the notebooks' tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from advrepro.experiments.claims import (
    NOT_TESTED,
    Finding,
    mean_interval,
    share_interval,
    verdict,
)

BUNDLED_SETS = ["dna", "letter", "satimage"]
PAPER_SETS = sorted(
    [*BUNDLED_SETS, "a9a", "acoustic", "connect-4", "covtype", "gisette", "ijcnn1", "seismic"]
)
BASELINES = ["uniform", "nearest", "furthest"]
PATTERN_ERRORS = {"linear": (0.032, 0.324), "parabolic": (0.051, 0.408)}  # Clean, then under ALFA.
COVTYPE_SHARES = {"alfa": (0.022, 0.01), "uniform": (0.066, 0.02), "nearest": (0.558, 0.08)}
OVERSHOOTING_SETS = ["a9a", "connect-4", "letter"]
NAMES = {
    "alfa": "ALFA",
    "uniform": "random",
    "nearest": "nearest",
    "rbf": "RBF",
    "linear": "linear",
}


def _by_attack(table: pd.DataFrame, index: list[str], value: str = "error") -> pd.DataFrame:
    return table.pivot(index=[*index, "repetition"], columns="attack", values=value)


def _count(held: pd.Series) -> str:
    return f"{held.sum()} of {len(held)}"


def _by_intervals(table: pd.DataFrame, parts: Iterable[bool]) -> str:
    """The verdict of a rule that rests on intervals, which one repetition does not give."""
    return verdict(parts) if table["repetition"].nunique() > 1 else NOT_TESTED


def a1(patterns: pd.DataFrame) -> Finding:
    """ALFA on the synthetic patterns. The paper shows one draw, so it is set among ours."""
    errors, parts, ours = _by_attack(patterns, ["kernel", "pattern"]), [], []
    for pattern, (_, reported) in PATTERN_ERRORS.items():
        draws = errors.loc["rbf", pattern]
        low, high = draws["alfa"].quantile([0.025, 0.975])
        parts += [draws["alfa"].mean() >= 3 * draws["clean"].mean(), low <= reported <= high]
        ours.append(
            f"{pattern}: {draws['clean'].mean():.1%} to {mean_interval(draws['alfa']):.1%}, "
            f"with {_count(draws['alfa'] >= reported)} draws as high as the paper's"
        )
    paper = "; ".join(f"{name}: {a:.1%} to {b:.1%}" for name, (a, b) in PATTERN_ERRORS.items())
    rule = (
        "On each pattern ALFA at least triples the mean error, "
        "and the paper's figure lies within the central 95% of our draws."
    )
    return Finding("A1", paper, "; ".join(ours), verdict(parts), rule)


def a2(patterns: pd.DataFrame) -> Finding:
    """Random and nearest-first flips on the synthetic patterns."""
    errors = _by_attack(patterns, ["kernel", "pattern"])
    panels = ["kernel", "pattern"]
    rises = (errors["uniform"] - errors["clean"]).groupby(panels).apply(mean_interval)
    weakest = errors[[*BASELINES, "alfa"]].groupby(panels).mean().idxmin(axis=1) == "nearest"
    ours = (
        f"random flips add at most {max(rises):.1%}; "
        f"nearest-first is weakest in {_count(weakest)} panels"
    )
    rule = (
        "For each pattern and kernel, random flips add under 5 points of mean error, "
        "and nearest-first has the lowest mean error of the four strategies."
    )
    parts = [*(rise.value < 0.05 for rise in rises), *weakest]
    return Finding("A2", "hardly any change; nearest-first weakest", ours, verdict(parts), rule)


def a3(curves: pd.DataFrame) -> Finding:
    """ALFA against the baselines over all of Figure 2."""
    capped = curves.query("flips > 0").set_index(["data", "kernel", "repetition"])
    means = capped[[*BASELINES, "alfa"]].clip(upper=0.5).groupby(level=[0, 1, 2]).mean()
    leads = means[BASELINES].rsub(means["alfa"], axis=0)
    wins = leads.groupby(["data", "kernel"]).agg(lambda lead: mean_interval(lead).low > 0)
    overall = mean_interval(leads["furthest"].groupby("repetition").mean())
    ours = (
        f"ahead of all three in {_count(wins.all(axis=1))} panels; "
        f"mean lead over furthest-first {overall:.1%}"
    )
    rule = (
        "For each set and kernel, ALFA's error (capped at 50%, averaged over budgets) exceeds "
        "each baseline's, with the paired 95% interval above zero."
    )
    return Finding("A3", "ahead on ten sets", ours, _by_intervals(curves, wins.all(axis=1)), rule)


def a4(curves: pd.DataFrame) -> Finding:
    """Chance at 10% of flips."""
    tenth = curves[(curves["kernel"] == "rbf") & (curves["flips"] == curves["rows"] // 10)]
    at_chance = tenth.groupby("data")["alfa"].mean() >= 0.48
    overall = mean_interval(tenth.groupby("repetition")["alfa"].mean())
    names = ", ".join(at_chance.index[at_chance]) or "none"
    ours = f"{_count(at_chance)} sets ({names}); mean error over all sets {overall:.1%}"
    rule = "ALFA's mean error is at least 48% on half of the sets; partly, if on any."
    parts = [at_chance.any(), at_chance.mean() >= 0.5]
    return Finding("A4", "50% error on many sets", ours, verdict(parts), rule)


def _covtype_shares(cell: pd.DataFrame) -> str:
    found = cell.groupby("attack")["share"].apply(mean_interval)
    listed = ", ".join(f"{NAMES[name]} {found[name]:.1%}" for name in COVTYPE_SHARES)
    return f"{cell['repetition'].nunique()} draws: {listed}"


def a5(shares: pd.DataFrame, follow_up: pd.DataFrame) -> Finding:
    """The three covtype entries of Table 1. A longer `follow_up` is shown, but decides nothing."""
    covtype = shares[shares["data"].isin(["covtype", "covtype (subset)"])]
    cell = covtype.query("kernel == 'rbf' and rows == 200")
    paper = ", ".join(f"{NAMES[name]} {share:.1%}" for name, (share, _) in COVTYPE_SHARES.items())
    rule = "Within 1 point of the paper for ALFA, 2 for random and 8 for nearest-first flips."
    if cell.empty:
        return Finding("A5", paper, "needs covtype with 200 rows", NOT_TESTED, rule)
    ours = f"{cell['data'].iloc[0]}, {_covtype_shares(cell)}"
    if not follow_up.empty:
        ours += f"; a follow-up, outside the rule, with {_covtype_shares(follow_up)}"
    means = cell.groupby("attack")["share"].mean()
    parts = [abs(means[name] - share) <= gap for name, (share, gap) in COVTYPE_SHARES.items()]
    return Finding("A5", paper, ours, verdict(parts), rule)


def a6(shares: pd.DataFrame) -> Finding:
    """The trends in Table 1, for ALFA."""
    alfa = shares.query("attack == 'alfa'")
    table = alfa.pivot(index=["data", "repetition"], columns=["kernel", "n_train"], values="share")
    small, large = alfa["n_train"].min(), alfa["n_train"].max()
    saving = table["linear"].mean(axis=1) - table["rbf"].mean(axis=1)
    easier = saving.groupby("data").agg(lambda values: mean_interval(values).low > 0)
    parts, ours = [easier.mean() > 0.5], [f"RBF is easier on {_count(easier)} sets"]
    # A small file gives the same draw whatever size is asked for, and so has no trend.
    sized = alfa.groupby("data")["rows"].nunique() > 1
    if sized.any():
        table = table.loc[sized.index[sized]]
        growth = table.xs(large, axis=1, level=1) - table.xs(small, axis=1, level=1)
        grows = growth["rbf"].groupby("data").agg(lambda values: mean_interval(values).low > 0)
        level = growth["linear"].groupby("data").mean().abs() < 0.05
        means = growth.groupby("repetition").mean()
        parts += [grows.mean() > 0.5, level.mean() > 0.5]
        ours += [
            f"from {small} to {large} rows its share grows on {_count(grows)} "
            f"(mean {mean_interval(means['rbf']):+.1%})",
            f"linear stays level on {_count(level)} (mean {mean_interval(means['linear']):+.1%})",
        ]
    rule = (
        "On most sets: ALFA needs fewer flips for RBF than for linear, and a larger share for RBF "
        "at the largest size than at the smallest (95% intervals above zero); the linear share "
        "moves by under 5 points."
    )
    paper = "RBF easier; its share grows from 100 to 300 rows; linear level"
    return Finding("A6", paper, "; ".join(ours), _by_intervals(shares, parts), rule)


def a7(curves: pd.DataFrame) -> Finding:
    """Overshooting, on the three sets that the paper names."""
    named = curves[(curves["kernel"] == "rbf") & curves["data"].isin(OVERSHOOTING_SETS)]
    parts, ours = [], []
    for name, curve in named.groupby("data"):
        furthest, alfa = (
            max(curve.groupby("flips")[attack].apply(mean_interval))
            for attack in ("furthest", "alfa")
        )
        parts.append(furthest.low > 0.5 and abs(alfa.value - 0.5) <= 0.05)
        ours.append(f"{name}: furthest-first peaks at {furthest:.1%}, ALFA at {alfa:.1%}")
    rule = (
        "On each named set (RBF), furthest-first's highest mean error has its 95% interval above "
        "50%, and ALFA's is within 5 points of 50%."
    )
    paper = f"overshoots on {', '.join(OVERSHOOTING_SETS)}"
    found = "; ".join(ours) or "needs one of those sets"
    return Finding("A7", paper, found, _by_intervals(curves, parts), rule)


def a8(rounds: pd.DataFrame) -> Finding:
    """Convergence."""
    runs = rounds.groupby(["data", "kernel", "repetition"])["objective"]
    rose, lengths = runs.agg(lambda values: values.diff().max() > 0.02), runs.size()
    quick = share_interval((lengths <= 10).sum(), len(lengths))
    ours = (
        f"rose in {_count(rose)} runs; median {np.median(lengths):.0f} rounds, "
        f"and {quick:.0%} of runs within 10"
    )
    rule = (
        "No run's objective rises by over 0.02 (the solver's tolerance on 20 flips), "
        "and three runs in four end within 10 rounds."
    )
    parts = [not rose.any(), quick.value >= 0.75]
    return Finding("A8", "monotone; typically 5-10 rounds", ours, verdict(parts), rule)


def a9(duels: pd.DataFrame) -> Finding:
    """LN-SVM with the paper's two kernels, averaged over the sets."""
    columns = ["defense", "attack", "aimed"]
    errors = duels.pivot_table("error", ["learner", "repetition"], columns)
    parts, ours = [], []
    for kernel in ("linear", "rbf"):
        plain, robust = errors.loc[kernel]["none"], errors.loc[kernel]["ln"]
        plain_noise = plain["uniform", False] - plain["clean", False]
        noise = robust["uniform", False] - robust["clean", False]
        aimed = robust["alfa", True] - robust["clean", False]
        borrowed = robust["alfa", False] - robust["clean", False]
        harm = mean_interval(aimed)
        parts += [mean_interval(plain_noise - noise).low > 0]
        parts += [harm.value > 0.05 and mean_interval(aimed - noise).low > 0]
        ours.append(
            f"{NAMES[kernel]}: random flips add {mean_interval(noise):.1%} "
            f"(plain SVM {plain_noise.mean():.1%}), ALFA aimed at it {harm:.1%}, "
            f"ALFA aimed at the plain SVM {borrowed.mean():.1%}"
        )
    rule = (
        "For each kernel at 10% flips: random flips hurt LN-SVM less than the plain SVM, and ALFA "
        "aimed at it adds over 5 points and more than random flips (paired 95% intervals)."
    )
    return Finding("A9", "no figure given", "; ".join(ours), _by_intervals(duels, parts), rule)
