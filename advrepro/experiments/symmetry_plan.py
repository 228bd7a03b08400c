"""Which rows each attack gets and how hard it tries, and the marks that tell the reader so."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from advrepro.datasets import Dataset, split_rows
from advrepro.experiments.evasion import EFFORT
from advrepro.experiments.models import TABLE_9, settings

ATTACKS = tuple(EFFORT)
LABEL_ONLY = ("opt", "sign_opt", "hsja")
PAPER_SETS = list(TABLE_9)
PAPER_ROWS = 500
BLOCK = 500  # rows in a unit

# An effort per attack, in the order and the units of `evasion.EFFORT`.
FULL = (10**9, 20, 20, 20_000, 40_000, 20_000)
QUICK = (10**6, 2, 2, 2_000, 2_000, 2_000)
SLOW_SETS = {
    "covtype": (10**8, *FULL[1:]),
    "mnist2-6": (2 * 10**7, 5, 5, *FULL[3:]),
    "mnist": (2 * 10**7, 5, 5, *FULL[3:]),
    "fashion-mnist": (2 * 10**7, 5, 5, *FULL[3:]),
}
# These go without the further models of notebook 09's controls, which take long to train.
NO_CONTROL_MODELS = ("mnist", "fashion-mnist")

MARKS = {
    "*": "fewer test rows than the paper's 500",
    "†": "fewer starts, queries or search steps than the attacks' defaults",
    "‡": "a smaller model than the settings call for",
}


class Plan(NamedTuple):
    """The first `rows` test rows of each set, or `slow_rows` for slow attacks on SLOW_SETS.

    Slow are the label-only attacks, and the exact one in L2 on a robust model of images.
    `small` cuts both the models and the attacks' effort, for the quick profile.
    """

    sets: list[Dataset]
    rows: int
    slow_rows: int
    small: bool

    def n_rows(self, data: Dataset, slow: bool = False) -> int:
        """How many of the set's test rows an attack gets."""
        if min(self.rows, self.slow_rows) < 1:
            raise ValueError("rows and slow_rows must be at least 1.")
        is_slow = slow and data.name in SLOW_SETS
        wanted = min(self.rows, self.slow_rows) if is_slow else self.rows
        return min(wanted, len(split_rows(data)[1]))

    def effort(self, data: Dataset) -> dict[str, int]:
        """Each attack's effort on the set."""
        return dict(zip(ATTACKS, QUICK if self.small else SLOW_SETS.get(data.name, FULL)))

    def units(
        self,
        kinds: Iterable[str],
        norms: Iterable[float],
        attacks: Iterable[str] = ATTACKS,
        deployed: bool = False,
        before: Iterable[str] = ("identity",),
    ) -> list[dict[str, Any]]:
        """The arguments of `evasion.attack_rows`."""
        calls = []
        for data, kind, view, norm, attack in product(self.sets, kinds, before, norms, attacks):
            call = {"data": data, "kind": kind, "attack": attack, "norm": float(norm)}
            call |= {"effort": self.effort(data)[attack], "small": self.small}
            call |= {"deployed": deployed, "before": view}
            has_control = kind == "default" and attack == "exact"
            call["second_model"] = has_control and data.name not in NO_CONTROL_MODELS
            is_hard = (attack, kind, norm) == ("exact", "robust", 2) and bool(data.image_shape)
            n_rows = self.n_rows(data, slow=is_hard or attack in LABEL_ONLY)
            for start in range(0, n_rows, BLOCK):
                calls.append(call | {"start": start, "stop": min(start + BLOCK, n_rows)})
        return calls

    def threshold_units(self) -> list[dict[str, Any]]:
        """The arguments of `compare_models`."""
        return [
            {"data": data, "method": method, "rows": self.n_rows(data), "small": self.small}
            | {"work_limit": self.effort(data)["exact"]}
            for data, method in product(self.sets, ["hist", "exact"])
            if data.name not in NO_CONTROL_MODELS
        ]

    def title(self, data: Dataset) -> str:
        """The set's name in tables, with a mark for each reduction."""
        fewer = self.n_rows(data) < min(PAPER_ROWS, len(split_rows(data)[1]))
        weaker = tuple(self.effort(data).values()) != FULL
        marks = "*" * fewer + "†" * weaker + "‡" * is_cut(data, self.small)
        return f"{data.title} {marks}".strip()

    def label(self, runs: pd.DataFrame) -> pd.DataFrame:
        """`runs` with each set's marked title in the column `set`."""
        return runs.assign(set=runs["data"].map({d.name: self.title(d) for d in self.sets}))

    def summary(self) -> pd.DataFrame:
        """The rows and the effort that each set gets."""
        lines = {
            self.title(data): {
                "rows": self.n_rows(data),
                "rows of slow attacks": self.n_rows(data, slow=True),
            }
            | {f"{name}: {EFFORT[name]}": value for name, value in self.effort(data).items()}
            for data in self.sets
        }
        return pd.DataFrame(lines).T.rename_axis("set")

    def legend(self) -> str:
        """What the marks in use mean."""
        titles = "".join(map(self.title, self.sets))
        titles += "*" * any(self.n_rows(d, slow=True) < self.n_rows(d) for d in self.sets)
        return "\n".join(f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in titles)


def is_cut(data: Dataset, small: bool) -> bool:
    """Whether `small` makes any of the set's models smaller."""
    return any(settings(data, k, small) != settings(data, k) for k in ("default", "robust"))
