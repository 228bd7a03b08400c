"""From the label-flip units' results to the tables that the notebooks draw and show."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from advrepro.datasets import Dataset, two_class
from advrepro.experiments.claims import Estimate, mean_interval
from advrepro.experiments.flip_draws import balanced


def titled(table: pd.DataFrame, sets: Iterable[Dataset]) -> pd.DataFrame:
    """The table with each set's title for its name, so that subsets say so."""
    return table.replace({"data": {data.name: data.title for data in sets}})


def describe(sets: Iterable[Dataset], n_train: int) -> pd.DataFrame:
    """Each set's size and positive class, and the rows that one draw takes from it."""
    records = []
    for data in sets:
        draw = balanced(*two_class(data), n_train, np.random.default_rng(0))
        records.append((data.title, *data.X.shape, data.positive, len(draw.y), len(draw.y_test)))
    columns = ["data", "rows", "features", "class set against the rest", "training", "test"]
    return pd.DataFrame(records, columns=columns).set_index("data")


def summarise(table: pd.DataFrame, by: list[str], value: str = "error") -> pd.DataFrame:
    """For each group, the mean and its 95% interval over the repetitions.

    Columns left out of `by`, such as the data set, are first averaged within each repetition.
    """
    means = table.groupby([*by, "repetition"], sort=False)[value].mean()
    groups = means.groupby(by, sort=False)
    mean, half = groups.mean(), groups.sem() * stats.t.ppf(0.975, groups.size() - 1)
    return (
        pd.DataFrame({value: mean, "low": mean - half, "high": mean + half}).round(5).reset_index()
    )


def percentages(summary: pd.DataFrame, index: list[str], columns: list[str]) -> pd.DataFrame:
    """A summary as a table of "mean ± half of the interval", in per cent."""
    mean = summary[summary.columns[-3]]
    text = [
        f"{100 * value:.1f} ± {100 * half:.1f}" for value, half in zip(mean, summary.high - mean)
    ]
    cells = summary.assign(text=text)
    return cells.pivot_table("text", index, columns, aggfunc="first", sort=False)


def with_missing(table: pd.DataFrame, unavailable: Iterable[str]) -> pd.DataFrame:
    """A table whose index starts with the data set, with a row for each that could not be had."""
    table = table.copy()
    for name in unavailable:
        table.loc[(name, *[""] * (table.index.nlevels - 1)), :] = "not run: data unavailable"
    return table


def damage_ratio(errors: pd.DataFrame, attack: str) -> Estimate:
    """An attack's mean rise in error over ALFA's, with the delta method's 95% interval."""
    means = errors.pivot_table("error", "repetition", "attack")
    damage, alfa = means[attack] - means["clean"], means["alfa"] - means["clean"]
    ratio = damage.mean() / alfa.mean()
    return mean_interval(ratio + (damage - ratio * alfa) / alfa.mean())
