"""All claims in one table, gathered from the verdicts that the notebooks stored."""

from pathlib import Path

import pandas as pd

from advrepro.experiments.claims import CLAIMS, NOT_TESTED
from advrepro.storage import PACKAGE

COLUMNS = ["claim", "paper", "ours", "verdict", "rule", "notebook"]


def collect(folder: Path) -> pd.DataFrame:
    """A row per claim, from the output folder of `advrepro run`; a missing one is not tested."""
    table = pd.DataFrame("", pd.Index(list(CLAIMS), name="id"), COLUMNS)
    table["claim"], table["verdict"] = list(CLAIMS.values()), NOT_TESTED
    table["ours"] = "its notebook was not run"
    for path in sorted(folder.glob("[0-9]*/claims.csv")):
        table.update(_read(path).assign(notebook=path.parent.name))
    return table


def published() -> pd.DataFrame:
    """The scorecard of the project's own paper-scale run. A wheel carries a copy."""
    copy = PACKAGE / "scorecard.csv"
    return _read(copy if copy.exists() else PACKAGE.parent / "figures/paper/scorecard.csv")


def as_markdown(table: pd.DataFrame, folder: str) -> str:
    """The scorecard, with each verdict linked to its executed notebook under `folder`."""
    lines = ["| | claim | the paper | ours [95% interval] | verdict |", "|---|---|---|---|---|"]
    for claim, row in table.iterrows():
        link = f"[{row.verdict}]({folder}/{row.notebook}/{row.notebook}.ipynb)"
        cells = [claim, *map(_as_text, (row.claim, row.paper, row.ours))]
        lines.append(f"| {' | '.join(map(str, cells))} | {link if row.notebook else row.verdict} |")
    return "\n".join(lines)


def tally(table: pd.DataFrame) -> str:
    """Such as "9 reproduced, 5 partly, 3 not reproduced"."""
    return ", ".join(f"{count} {name}" for name, count in table.verdict.value_counts().items())


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="id", dtype=str, keep_default_na=False)


def _as_text(text: str) -> str:
    """A reader's file name can end up in a finding, and must not become markup."""
    escaped = "".join(f"&#{ord(mark)};" if mark in "&<>|*_`$\\" else mark for mark in text)
    return " ".join(escaped.replace("](", "]&#40;").split())
