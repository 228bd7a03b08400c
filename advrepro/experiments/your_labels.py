"""A reader's data under label flips: how many break an SVM, and which rows matter most."""

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from advrepro import flips
from advrepro.datasets import Dataset, two_class
from advrepro.experiments.flip_draws import make_svm, repeat

SHARES = (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
MAX_RANKED_ROWS = 2_000


def sample_rows(data: Dataset, n_rows: int, seed: int) -> np.ndarray:
    """All rows, or if there are more than `n_rows`, a random sample in the file's order."""
    if n_rows < 1:
        raise ValueError(f"n_rows must be at least 1, not {n_rows}.")
    return np.sort(np.random.default_rng(seed).permutation(len(data.y))[:n_rows])


def flip_errors(
    data: Dataset, n_train: int, repetition: int, n_swaps: int, seed: int
) -> pd.DataFrame:
    """A cross-validated SVM's test error on one draw, under three attacks at each budget."""
    *_, (_, draw, rng) = repeat(data, n_train, repetition + 1, seed)
    svm, records = make_svm("tuned", draw), []
    for budget in sorted({round(share * len(draw.y)) for share in SHARES}):
        problem = draw.X, draw.y, budget, svm
        tainted = {
            "uniform": flips.uniform(*problem, random_state=rng),
            "alfa": flips.alfa(*problem),
            "search": flips.search(*problem, n_swaps=n_swaps, random_state=rng),
        }
        for attack, result in tainted.items():
            records.append((len(draw.y), budget, attack, draw.error(svm, result.y)))
    return pd.DataFrame(records, columns=["rows", "flips", "attack", "error"])


def breaking_points(summary: pd.DataFrame) -> pd.DataFrame:
    """For each attack, the fewest flips tried at which the mean error reaches three levels."""
    clean = summary.loc[summary["flips"] == 0, "error"].iloc[0]
    levels = {"5 points worse": clean + 0.05, "halfway to chance": (clean + 0.5) / 2, "chance": 0.5}

    def first(line: pd.DataFrame, level: float) -> str:
        reached = line[line["error"] >= level - 1e-9]
        row = reached.iloc[0] if len(reached) else line.iloc[-1]
        text = f"{row['flips']} ({row['flips'] / row['rows']:.0%})"
        return text if len(reached) else f"over {text}"

    lines = dict(list(summary.groupby("attack", sort=False)))
    table = {
        f"{name} ({level:.1%})": {attack: first(line, level) for attack, line in lines.items()}
        for name, level in levels.items()
    }
    return pd.DataFrame(table).rename_axis("attack")


def rows_that_matter(data: Dataset, svm: SVC, n_swaps: int, seed: int) -> pd.DataFrame:
    """The rows that the search flips when it may flip 5% of all, its most damaging first."""
    X, y = two_class(data)
    rows = sample_rows(data, MAX_RANKED_ROWS, seed)
    # A sample of a very unbalanced file could lack the rare class.
    rows = np.union1d(rows, [np.argmax(y), np.argmin(y)]) if np.ptp(y[rows]) == 0 else rows
    X, y = X[rows], y[rows]
    budget = max(1, len(y) // 20)
    flipped = flips.search(X, y, budget, svm, n_swaps=n_swaps, random_state=seed).flipped
    return pd.DataFrame(
        {"row": rows[flipped] + 1, "label": data.y[rows[flipped]]},
        index=pd.RangeIndex(1, len(flipped) + 1, name="rank"),
    )
