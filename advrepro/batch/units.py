"""A unit of work: one call of an experiment's function, its key, and its file."""

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from advrepro.datasets import Dataset
from advrepro.storage import code_fingerprint, write_atomically

FORMAT = 1
EXPERIMENTS = "advrepro.experiments."

Columns = dict[str, dict[str, Any]]  # name -> {"dtype": ..., "values": [...]}


@dataclass(frozen=True)
class Unit:
    """`function` is "module.name" within advrepro.experiments, and `code` its fingerprint.

    `described` is `arguments` as JSON values, with a data set as its name and hash.
    """

    function: str
    code: str
    arguments: dict[str, Any]
    described: dict[str, Any]

    def path(self, out: Path) -> Path:
        """Where the result is stored. Moving or renaming a folder of data does not change that."""
        key = {
            name: [value["dataset"], value["sha256"]] if is_dataset(value) else value
            for name, value in self.described.items()
        }
        return out / "results" / self.function / self.code / f"{_digest([FORMAT, key])}.json"

    def __str__(self) -> str:
        shown = (f"{name}={short(value)!r}" for name, value in self.described.items())
        return f"{self.function}({', '.join(shown)})"


def make_units(function: Callable[..., Any], calls: Iterable[dict[str, Any]]) -> list[Unit]:
    """A unit for each dict of keyword arguments."""
    name = f"{function.__module__}.{function.__qualname__}".removeprefix(EXPERIMENTS)
    if not function.__module__.startswith(EXPERIMENTS) or "<" in name:
        raise ValueError(f"{name} is not a module-level function of advrepro.experiments.")
    code = code_fingerprint(function.__module__)
    references: dict[Dataset, dict[str, Any]] = {}

    def describe(value: Any) -> Any:
        if not isinstance(value, Dataset):
            return json.loads(json.dumps(value, default=_plain))
        if value not in references:
            references[value] = {"dataset": value.name, "sha256": value.sha256}
            if value.path:
                references[value] |= {"path": str(value.path), "label": value.label}
                references[value] |= {"ignore": list(value.ignored)}
        return references[value]

    units = []
    for call in calls:
        described = {key: describe(value) for key, value in call.items()}
        # The function sees its arguments as JSON gives them back, as it will under `check`.
        arguments = {key: call[key] if is_dataset(v) else v for key, v in described.items()}
        units.append(Unit(name, code, arguments, described))
    return units


def is_dataset(described: Any) -> bool:
    return isinstance(described, dict) and {"dataset", "sha256"} <= described.keys()


def short(described: Any) -> Any:
    """An argument as it appears in tables: a data set is its name."""
    return described["dataset"] if is_dataset(described) else described


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    raise TypeError(f"A unit's arguments are JSON values or data sets, not {type(value).__name__}.")


def find_function(name: str) -> Callable[..., pd.DataFrame]:
    """The function of that name. Stored files name functions, so only our experiments qualify."""
    module, _, attribute = f"{EXPERIMENTS}{name}".rpartition(".")
    try:
        function = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError:
        function = None
    if not inspect.isfunction(function) or function.__module__ != module:
        raise ValueError(f"{name} is not a function of advrepro.experiments.")
    return function


def compute(name: str, code: str, /, **arguments: Any) -> Columns:
    """Run one unit on one thread, in this process or in a worker."""
    function = find_function(name)
    if code_fingerprint(function.__module__) != code:
        raise RuntimeError(
            f"A worker has other code or libraries for {name} than the notebook has. "
            "Install the same versions everywhere, then restart the kernel and the workers."
        )
    for key, value in arguments.items():
        if isinstance(value, Dataset):  # joblib hands over large arrays as np.memmap.
            arguments[key] = replace(value, X=np.asarray(value.X), y=np.asarray(value.y))
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            table = function(**arguments)
    except Exception as error:
        error.add_note(f"In the unit {name} with {arguments}")
        raise
    table = table.reset_index(drop=not any(table.index.names))
    return {str(column): _encode(values) for column, values in table.items()}


@lru_cache(maxsize=1)
def _thread_pools(_n_modules: int) -> ThreadpoolController:
    """Finding the pools takes longer than a small unit, so look again only after an import."""
    return ThreadpoolController()


def _encode(column: pd.Series) -> dict[str, Any]:
    if column.dtype == np.float32:  # The shortest digits that give the same float32.
        return {"dtype": "float32", "values": [float(str(value)) for value in column.to_numpy()]}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return {"dtype": column.dtype.name, "values": column.tolist()}
    values = column.astype(object).where(column.notna(), None).tolist()
    return {"dtype": None, "values": json.loads(json.dumps(values, default=_plain))}


def to_table(unit: Unit, columns: Columns) -> pd.DataFrame:
    """A unit's result, after a column for each scalar argument."""
    values = {
        name: np.array(column["values"], column["dtype"]) if column["dtype"] else column["values"]
        for name, column in columns.items()
    }
    scalars = {
        name: short(value)
        for name, value in unit.described.items()
        if name not in values and not isinstance(short(value), list | dict)
    }
    n_rows = max(map(len, values.values()), default=0)
    return pd.DataFrame(scalars | values, index=range(n_rows))


def write(path: Path, unit: Unit, columns: Columns) -> None:
    record = {"format": FORMAT, "function": unit.function, "code": unit.code}
    record |= {"arguments": unit.described, "columns": columns}
    text = json.dumps(record | {"checksum": _digest(record)}, separators=(",", ":"))
    write_atomically(path, text + "\n")


def read(path: Path) -> dict[str, Any] | None:
    """A stored record, or None if it is absent, damaged, edited or in another format."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    whole = isinstance(record, dict) and record.pop("checksum", None) == _digest(record)
    return record if whole and record["format"] == FORMAT else None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
