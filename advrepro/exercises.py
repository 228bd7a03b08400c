"""The self-check under each exercise."""

from collections.abc import Callable
from typing import Any


def check(answer: Any, is_correct: Callable[[Any], Any], hint: str) -> None:
    """Print whether `answer` passes. A wrong answer never stops the notebook."""
    if answer is None:
        print("Not attempted yet.")
        return
    try:
        print("Correct." if is_correct(answer) else f"Not quite. {hint}")
    except Exception as error:  # An answer of the wrong type or shape can raise anything.
        print(f"Not quite ({type(error).__name__}: {error}). {hint}")
