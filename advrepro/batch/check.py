"""`advrepro check`: recompute a random sample of stored results, and compare."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np

from advrepro import datasets
from advrepro.batch import units
from advrepro.datasets import Dataset
from advrepro.storage import code_fingerprint, drop_stale_kernels

# Processors differ in the last digits of a sum.
TOLERANCE: dict[str, Any] = {"rtol": 1e-6, "atol": 1e-9, "equal_nan": True}


def check(out: Path, sample: int, seed: int) -> bool:
    """Print what was checked. True if no file is damaged and all that were recomputed agree."""
    paths = sorted(out.glob("results/*/*/[!.]*.json"))
    if not paths:
        raise FileNotFoundError(f"{out} holds no stored results. `advrepro run` makes them.")
    # Results that no published notebook used, and that no run would reuse, are of no interest.
    published = {
        (work["function"], work["code"])
        for path in out.glob("[!.]*/run.json")
        for work in json.loads(path.read_bytes()).get("work", [])
    }
    live, damaged = [], 0
    for path in paths:
        if (record := units.read(path)) is None:
            print(f"DAMAGED {path}: edited, cut short, or in another format")
            damaged += 1
        elif (record["function"], record["code"]) in published or _is_current(record):
            live.append(path)

    drop_stale_kernels()
    random.Random(seed).shuffle(live)
    loaded: dict[str, Dataset | None] = {}
    checked = different = 0
    for path in live:
        if checked == sample:
            break
        record = units.read(path)
        assert record is not None
        arguments = _arguments(record["arguments"], loaded)
        if arguments is None:
            continue
        unit = units.Unit(record["function"], record["code"], arguments, record["arguments"])
        problem = _recompute(unit, record["columns"])
        changed = "" if _is_current(record) else " (its code has changed since)"
        print(f"DIFFERENT {unit}{changed}: {problem}" if problem else f"same {unit}", flush=True)
        checked += 1
        different += bool(problem)
    print(
        f"Recomputed {checked} of {len(live)} results (--seed {seed}): {different} differ. "
        f"{damaged} of {len(paths)} files are damaged."
    )
    return checked > 0 and not different and not damaged


def _current_code(function: str) -> str:
    return code_fingerprint(units.find_function(function).__module__)


def _is_current(record: dict[str, Any]) -> bool:
    try:
        return record["code"] == _current_code(record["function"])
    except ValueError:
        return False


def _recompute(unit: units.Unit, stored: units.Columns) -> str | None:
    """The first difference between the stored result and a new one."""
    try:
        fresh = units.compute(unit.function, _current_code(unit.function), **unit.arguments)
    except Exception as error:  # Whatever stops it, the stored result is not confirmed.
        return f"{type(error).__name__}: {error}"
    if list(fresh) != list(stored):
        return f"the columns were {list(stored)} and are now {list(fresh)}"
    for name in stored:
        old, new = stored[name]["values"], fresh[name]["values"]
        if len(old) != len(new):
            return f"there were {len(old)} rows and are now {len(new)}"
        for row, (before, after) in enumerate(zip(old, new)):
            if not name.endswith("seconds") and not _same(before, after):
                return f"{name} in row {row} was {before!r} and is now {after!r}"
    return None


def _same(before: Any, after: Any) -> bool:
    if isinstance(before, float) and isinstance(after, float):
        return bool(np.isclose(before, after, **TOLERANCE))
    if isinstance(before, list) and isinstance(after, list):
        return len(before) == len(after) and all(map(_same, before, after))
    return before == after


def _arguments(
    described: dict[str, Any], loaded: dict[str, Dataset | None]
) -> dict[str, Any] | None:
    """The arguments with their data sets, or None if one of those is not here."""
    arguments = dict(described)
    for name, value in described.items():
        if units.is_dataset(value):
            if value["sha256"] not in loaded:
                loaded[value["sha256"]] = _find_data(value)
            if loaded[value["sha256"]] is None:
                return None
            arguments[name] = loaded[value["sha256"]]
    return arguments


def _find_data(reference: dict[str, Any]) -> Dataset | None:
    where = Path(reference["path"]) if "path" in reference else reference["dataset"]
    for source in ("bundled", "full"):
        try:
            data = datasets.load(where, reference.get("label"), source, reference.get("ignore", ()))
        except (OSError, ValueError):
            continue
        if data.sha256 == reference["sha256"]:
            return data
    print(f"skipped {where}: the data that was used is not here (is ADVREPRO_DATA set?)")
    return None
