"""Show progress without leaving it in a notebook's stored outputs."""

import contextlib
import io
import os
from pathlib import Path
from typing import Any

from IPython import get_ipython
from IPython.display import Pretty, display


class ProgressLine(io.TextIOBase):
    """A stream for tqdm, of which only the latest line is shown, and only until it is closed.

    Under `advrepro run` the line goes to a file that the command displays. In JupyterLab it goes
    under the cell. Under nbval and plain papermill nobody is watching, so it goes nowhere.
    """

    def __init__(self) -> None:
        self._file = os.environ.get("ADVREPRO_PROGRESS")
        self._display: Any = None

    def write(self, text: str) -> int:
        if text.strip():
            self._show(text.strip())
        return len(text)

    def close(self) -> None:
        if not self.closed:
            self._show("")
        super().close()

    def _show(self, line: str) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # A full disk is reported where it matters.
                Path(self._file).write_text(line, encoding="utf-8")
        elif self._display:
            self._display.update(Pretty(line))
        elif line and _someone_is_watching():
            self._display = display(Pretty(line), display_id=True)


def _someone_is_watching() -> bool:
    """Only a front end with a person at it offers to answer `input()`."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin"))
