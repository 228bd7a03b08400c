"""Running notebooks and their grids of work, and keeping the results."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from advrepro.batch.run import Run, grid

__all__ = ["Run", "grid"]


def __getattr__(name: str) -> Any:
    # The command line uses this package too, and should not wait for pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from advrepro.batch import run

    return getattr(run, name)
