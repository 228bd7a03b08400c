"""Format notebooks and execute them in place, to renew their stored outputs.

python scripts/refresh.py 02 07    # or no numbers, for all of them
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from papermill import PapermillExecutionError

from advrepro.batch import notebooks
from advrepro.storage import write_atomically


def refresh(path: Path) -> None:
    for command in (["check", "--select", "I", "--fix"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, "--quiet", path], check=True)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        executed = Path(folder, path.name)
        env = {"ADVREPRO_OFFLINE": "1", "ADVREPRO_OUT": "", "ADVREPRO_JOBS": "1"}
        try:
            notebooks.execute(path, executed, {}, env)
        except PapermillExecutionError as error:
            sys.exit(f"{path.name} failed:{error}")
        write_atomically(path, executed.read_bytes())
    print(f"{path.name}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Renew the notebooks' stored outputs.")
    parser.add_argument("notebooks", nargs="*", type=notebooks.find, help="numbers or file names")
    for notebook in parser.parse_args().notebooks or notebooks.shipped():
        refresh(notebook)
