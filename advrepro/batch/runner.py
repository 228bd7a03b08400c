"""`advrepro run`: check the request, execute the notebooks, and publish what they make."""

import contextlib
import json
import os
import shutil
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from advrepro.batch import notebooks, parameters
from advrepro.names import refuse_unknown
from advrepro.storage import write_atomically

ON_REQUEST = "11_speed"
SUMMARY = "00_start_here"
LOG_SECONDS = 60


@dataclass
class Task:
    """A notebook with its parameters. It writes to `staging`, which is published if it succeeds."""

    source: Path
    values: dict[str, Any]
    staging: Path
    started: float | None = None

    @property
    def name(self) -> str:
        return self.source.stem

    def progress(self) -> str:
        assert self.started is not None
        with contextlib.suppress(OSError):
            if line := (self.staging / ".progress").read_text("utf-8", "replace"):
                return f"{self.name}: {line}"
        return f"{self.name}: {time.monotonic() - self.started:.0f} s"


def plan(names: list[str], profile: str, given: dict[str, str], out: Path) -> list[Task]:
    """The tasks, each with those of the given parameters that its notebook has."""
    paths = list(dict.fromkeys(map(notebooks.find, names)))
    paths = paths or [path for path in notebooks.shipped() if path.stem != ON_REQUEST]
    kinds = {path: notebooks.parameter_types(path) for path in paths}
    known = {name: None for declared in kinds.values() for name in declared}
    refuse_unknown("parameter", given, known)
    tasks = []
    for path, declared in kinds.items():
        values = {
            name: parameters.parse(name, value, declared[name])
            for name, value in ({"profile": profile} | given).items()
            if name in declared
        }
        _refuse_absent_data(values.get("data", []))
        tasks.append(Task(path, values, out / f".partial-{uuid.uuid4().hex}"))
    return tasks


def _refuse_absent_data(data: str | list[str]) -> None:
    from advrepro.datasets import CATALOGUE

    for name in [data] if isinstance(data, str) else data:
        if not Path(name).expanduser().is_file():
            refuse_unknown("data set or file", [name], CATALOGUE)


def run(tasks: list[Task], out: Path, jobs: int, side_by_side: bool, env: dict[str, str]) -> bool:
    """Execute the tasks, and say whether all succeeded. One failure does not stop the others."""
    last = [task for task in tasks if task.name == SUMMARY]  # It reads the others' claims.
    first = [task for task in tasks if task.name != SUMMARY]
    lanes = max(1, min(jobs, len(first))) if side_by_side else 1
    if lanes > 1:
        # Neighbours compile the same kernels, so pair each with one from the other paper.
        half = (len(first) + 1) // 2
        first = [first[i] for i in sorted(range(len(first)), key=lambda index: index % half)]
    env = env | {"ADVREPRO_OUT": str(out.absolute()), "ADVREPRO_JOBS": str(jobs // lanes)}
    if lanes > 1:
        env |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(jobs // lanes))
    return all([_run_together(batch, lanes, env) for batch in (first, last)])  # noqa: C419


def _run_together(tasks: list[Task], lanes: int, env: dict[str, str]) -> bool:
    import papermill  # noqa: F401 (importing it from two threads at once can deadlock)

    terminal, logged, succeeded = sys.stderr.isatty(), time.monotonic(), True
    with ThreadPoolExecutor(lanes) as pool:
        pending = {pool.submit(_run_one, task, env): task for task in tasks}
        try:
            while pending:
                done, _ = wait(pending, timeout=0.5, return_when="FIRST_COMPLETED")
                if terminal:
                    print("\r\033[K", end="", file=sys.stderr, flush=True)
                for future in done:
                    del pending[future]
                    worked, message = future.result()
                    print(message, file=sys.stdout if worked else sys.stderr, flush=True)
                    succeeded &= worked
                line = " | ".join(task.progress() for task in pending.values() if task.started)
                if terminal:
                    width = shutil.get_terminal_size().columns - 1
                    print(line[:width], end="", file=sys.stderr, flush=True)
                elif line and time.monotonic() - logged > LOG_SECONDS:
                    logged = time.monotonic()
                    print(line, file=sys.stderr, flush=True)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            while not all(future.done() for future in pending):  # Interrupted.
                notebooks.kill_kernels()
                time.sleep(0.2)
    return succeeded


def _run_one(task: Task, env: dict[str, str]) -> tuple[bool, str]:
    from papermill import PapermillExecutionError

    out, staging = task.staging.parent, task.staging.absolute()
    executed, failed = staging / task.source.name, out / f"{task.name}.failed.ipynb"
    env = env | {"ADVREPRO_STAGING": str(staging), "ADVREPRO_PROGRESS": str(staging / ".progress")}
    task.started = time.monotonic()
    try:
        staging.mkdir(parents=True)
        notebooks.execute(task.source, executed, task.values, env)
        (staging / ".progress").unlink(missing_ok=True)
        publish(staging, out / task.name)
        failed.unlink(missing_ok=True)
    except PapermillExecutionError as error:
        executed.replace(failed)
        code = "".join(f"    {line}\n" for line in error.source.splitlines())
        return False, (
            f"{task.name} failed in cell In [{error.exec_count}]:\n{code}"
            f"{error.ename}: {error.evalue}\nThe traceback is in {failed}"
        )
    except (OSError, RuntimeError) as error:  # A full disk, or a kernel that died.
        return False, f"{task.name} failed: {error}"
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return (
        True,
        f"{task.name}: done in {time.monotonic() - task.started:.0f} s, in {out / task.name}",
    )


def publish(staging: Path, target: Path) -> None:
    """Put a finished folder in place of an earlier one, keeping any files that the user added."""
    record = {}
    with contextlib.suppress(FileNotFoundError):
        record = json.loads((staging / "run.json").read_bytes())
    record["files"] = sorted({"run.json", *os.listdir(staging)})  # noqa: PTH208
    write_atomically(staging / "run.json", json.dumps(record, indent=1) + "\n")
    # Whole folders change places, so that two runs at once cannot mix their files.
    replaced = []
    while True:
        try:
            staging.rename(target)
            break
        except OSError:
            if not target.is_dir():
                raise
        with contextlib.suppress(FileNotFoundError):
            replaced.append(target.rename(target.with_name(f".replaced-{uuid.uuid4().hex}")))
    for folder in replaced:
        ours = set(record["files"])
        with contextlib.suppress(OSError, ValueError, KeyError):
            ours |= set(json.loads((folder / "run.json").read_bytes())["files"])
        for path in list(folder.iterdir()):
            if path.name in ours:
                path.unlink()
            else:
                path.rename(target / path.name)
        folder.rmdir()
