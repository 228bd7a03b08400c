"""What a notebook uses to get its settings and data, do its work, and save what it makes."""

import contextlib
import itertools
import json
import os
import platform
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import pandas as pd
from IPython import get_ipython
from tqdm import tqdm

from advrepro import __version__, datasets
from advrepro.batch import parameters, units, workers
from advrepro.batch.progress import ProgressLine
from advrepro.datasets import Dataset
from advrepro.names import refuse_unknown
from advrepro.storage import atomic_path, drop_stale_kernels, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from advrepro.experiments.claims import Finding

RECORDED_LIBRARIES = (
    *("cvxpy", "highspy", "matplotlib", "numba", "numpy", "pandas", "scikit-learn", "scipy"),
    *("seaborn", "xgboost", "xgboost-cpu"),
)

# What a spreadsheet would run. A signed number, alone or before words, is harmless.
FORMULA = re.compile(r"\s*([=@]|[+-](?!([\d.]+(e[+-]?\d+)?%?( [\[a-z][^|!=]*)?|inf)?\Z))")


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, the last axis changing fastest."""
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"The axis {name!r} must be a list of values, not {values!r}.")
    return [dict(zip(axes, values)) for values in itertools.product(*axes.values())]


class Run:
    """One execution of a notebook.

    `advrepro run` sets the output folder `out`, the number of `jobs` and the `scheduler` through
    the environment. Without an output folder nothing is written.
    """

    def __init__(self, notebook: str, profile: str = "quick") -> None:
        refuse_unknown("profile", [str(profile)], parameters.PROFILES)
        _refuse_unknown_injected()
        drop_stale_kernels()
        self.notebook, self.profile = notebook, profile
        self.out = Path(out) if (out := os.environ.get("ADVREPRO_OUT")) else None
        self.folder = self.out and Path(os.environ.get("ADVREPRO_STAGING") or self.out / notebook)
        self.jobs = int(os.environ.get("ADVREPRO_JOBS") or joblib.cpu_count())
        self.scheduler = os.environ.get("ADVREPRO_SCHEDULER")
        self.unavailable: list[str] = []
        self._record: dict[str, Any] = {
            "format": units.FORMAT,
            "notebook": notebook,
            "profile": profile,
            "versions": _versions() if self.out else {},
            "parameters": {},
            "data": {},
            "unavailable": self.unavailable,
            "work": [],
        }
        self._save_record()
        pd.set_option("display.max_colwidth", None)  # A verdict's rule is a whole sentence.
        pd.set_option("display.html.use_mathjax", False)  # A "$" in a user's column is text.

    def setting(self, name: str, value: Any, *, quick: Any, paper: Any) -> Any:
        """A parameter's value, as the type of the profiles' values; the profile's if it is None."""
        if value is None:
            value = quick if self.profile == "quick" else paper
        else:
            value = parameters.parse(name, value, parameters.kind_of(quick, paper))
        self._record["parameters"][name] = value
        self._save_record()
        return value

    def load(
        self, name: str | Path, label: str | None = None, ignore: Sequence[str] = ()
    ) -> Dataset:
        """A named set or a file. The quick profile prefers bundled data; the other, whole sets."""
        source = "bundled" if self.profile == "quick" else "full"
        with ProgressLine() as line, contextlib.redirect_stderr(line):
            data = datasets.load(name, None if label is None else str(label), source, ignore)
        for note in data.notes:
            print(f"{data.name}: {note}")
        self._record["data"][data.name] = {
            "rows": len(data.y),
            "subset": data.subset,
            "label": data.label,
            "sha256": data.sha256,
            "files": data.files,
        }
        self._save_record()
        return data

    def load_all(self, names: Iterable[str | Path], label: str | None = None) -> list[Dataset]:
        """Those of the sets that are available, of which there must be one."""
        sets, reasons = [], []
        for name in dict.fromkeys(names):
            try:
                sets.append(self.load(name, label))
            except datasets.DataUnavailable as error:
                print(f"{name}: not run: data unavailable")
                self.unavailable.append(str(name))
                reasons.append(str(error))
        self._save_record()
        if not sets:
            raise datasets.DataUnavailable("\n".join(reasons) or "No data set was named.")
        if len({data.name for data in sets}) < len(sets):
            raise ValueError("Two of the files have the same name, so their results would mix.")
        return sets

    def map(
        self, function: Callable[..., pd.DataFrame], calls: Iterable[dict[str, Any]]
    ) -> pd.DataFrame:
        """The tables of `function(**call)` for each call, stacked, with the arguments as columns.

        Each is stored as soon as it is ready, and is not computed again while its arguments, its
        data and its code stay the same.
        """
        work = units.make_units(function, calls)
        if not work:
            return pd.DataFrame()
        stored = [self.out and units.read(unit.path(self.out)) for unit in work]
        results = {index: record["columns"] for index, record in enumerate(stored) if record}
        missing = [index for index in range(len(work)) if index not in results]
        todo = [work[index] for index in missing]
        if self.scheduler and todo:
            finished = workers.on_cluster(todo, self.scheduler)
        else:
            finished = workers.locally(todo, self.jobs, small=self.profile == "quick")
        with ProgressLine() as line, contextlib.closing(finished):
            # Units differ in size, so the time left goes by the mean rate, not the latest.
            style: dict[str, Any] = {"smoothing": 0, "miniters": 1, "ncols": 0, "mininterval": 0.5}
            name = function.__name__
            for position, columns in tqdm(
                finished, name, len(work), initial=len(results), file=line, **style
            ):
                if self.out:
                    units.write(todo[position].path(self.out), todo[position], columns)
                results[missing[position]] = columns
        self._record_work(work)
        tables = [units.to_table(unit, results[index]) for index, unit in enumerate(work)]
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    def save_table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Write NAME.csv, with the index if it says anything. Returns the table, for display."""
        if self.folder:
            index = any(table.index.names) or not pd.api.types.is_integer_dtype(table.index)
            safe = pd.DataFrame(table).apply(_column_as_text)
            safe = safe.rename(index=_as_text, columns=_as_text)
            safe.index.names = [_as_text(level) for level in safe.index.names]
            self.save_text(f"{name}.csv", safe.to_csv(index=index, lineterminator="\n"))
        return table

    def save_figure(self, name: str, figure: "Figure", table: pd.DataFrame) -> None:
        """Write NAME.png and NAME.pdf, and the figure's numbers as NAME.csv."""
        if self.folder:
            for suffix, undated in (("png", {}), ("pdf", {"CreationDate": None})):
                with atomic_path(self.folder / f"{name}.{suffix}") as path:
                    figure.savefig(path, dpi=150, bbox_inches="tight", metadata=undated)
        self.save_table(name, table)

    def save_claims(self, findings: Iterable["Finding"]) -> pd.DataFrame:
        """Write claims.csv, from which the scorecard is made. Returns its table, for display."""
        from advrepro.experiments.claims import CLAIMS, Finding

        table = pd.DataFrame(list(findings), columns=Finding._fields).set_index("id")
        table.insert(0, "claim", [CLAIMS[claim] for claim in table.index])
        return self.save_table("claims", table)

    def save_text(self, file_name: str, text: str) -> None:
        """Write any other file, such as a report."""
        if self.folder:
            write_atomically(self.folder / file_name, text)

    def _record_work(self, work: list[units.Unit]) -> None:
        """Note the values that each argument took, the seeds among them."""
        values: dict[str, dict[str, Any]] = {}
        for unit in work:
            for name, value in unit.described.items():
                values.setdefault(name, {})[repr(value)] = units.short(value)
        arguments = {name: list(distinct.values()) for name, distinct in values.items()}
        entry = {"function": work[0].function, "code": work[0].code, "units": len(work)}
        self._record["work"].append(entry | {"arguments": arguments})
        self._save_record()

    def _save_record(self) -> None:
        self.save_text("run.json", json.dumps(self._record, indent=1, default=str) + "\n")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _column_as_text(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.map(_as_text)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "advrepro": __version__}
    for name in RECORDED_LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _refuse_unknown_injected() -> None:
    """Plain papermill only warns of a misspelt parameter, and then runs with the default.

    It adds its values as a cell that starts "# Parameters", right after the notebook's own.
    """
    cells = getattr(get_ipython(), "user_ns", {}).get("In", [])
    for own, injected in itertools.pairwise(cells):
        if injected.startswith("# Parameters\n") and "profile" in (
            known := parameters.declared(own)
        ):
            names = re.findall(r"^(\w+) = ", injected, re.MULTILINE)
            refuse_unknown("parameter", names, known)
