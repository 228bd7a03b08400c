"""Spread units over this process, local workers or a Dask cluster.

Each function yields (position in `units`, result) in the order in which units finish.
"""

import os
import threading
import time
import warnings
from collections.abc import Generator

import joblib

from advrepro.batch.units import Columns, Unit, compute
from advrepro.datasets import Dataset

# Workers take a few seconds to import the libraries, so less work than this is done in place.
WORTH_SPREADING_SECONDS = 10.0

Results = Generator[tuple[int, Columns], None, None]


def locally(units: list[Unit], jobs: int, small: bool) -> Results:
    """Use `jobs` processes. Work that is expected to be `small` starts here, to find out."""
    done, seconds = 0, 0.0
    while done < len(units):
        left = len(units) - done
        # The first unit pays for imports and compilation, so it says nothing about the others.
        slow = seconds > 1 and seconds / (done - 1) * left > WORTH_SPREADING_SECONDS
        if jobs > 1 and left > 1 and (slow or not small):
            break
        start = time.perf_counter()
        yield _numbered(done, units[done])
        seconds += time.perf_counter() - start if done else 0
        done += 1
    if done < len(units):
        # Loky starts fresh processes: a forked one hangs if its parent has used XGBoost.
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            parallel = joblib.Parallel(
                jobs,
                batch_size=1,
                return_as="generator_unordered",
                initializer=_exit_with_parent,
                initargs=(os.getpid(),),
            )
        yield from parallel(
            joblib.delayed(_numbered)(index, units[index]) for index in range(done, len(units))
        )


def _numbered(index: int, unit: Unit) -> tuple[int, Columns]:
    return index, compute(unit.function, unit.code, **unit.arguments)


def _exit_with_parent(parent: int) -> None:
    """Without this, the workers of a killed run would compute results that nobody collects."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def on_cluster(units: list[Unit], address: str) -> Results:
    """Use the Dask scheduler at `address`. Its workers need advrepro, but no data files."""
    from dask import delayed
    from distributed import Client, as_completed

    with Client(address, set_as_default=False) as client, warnings.catch_warnings():
        # A data set travels once, as a task. Scattered data would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        sets = {v for unit in units for v in unit.arguments.values() if isinstance(v, Dataset)}
        sent = {data: client.compute(delayed(data, traverse=False)) for data in sets}
        positions = {}
        for index, unit in enumerate(units):
            arguments = {
                name: sent[value] if isinstance(value, Dataset) else value
                for name, value in unit.arguments.items()
            }
            future = client.submit(_unpacked, unit.function, unit.code, arguments, pure=False)
            positions[future] = index
        for future in as_completed(positions, loop=client.loop):
            yield positions[future], future.result()


def _unpacked(function: str, code: str, arguments: dict[str, object]) -> Columns:
    """`submit` would take an argument called `key` or `priority` for its own."""
    return compute(function, code, **arguments)
