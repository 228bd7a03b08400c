"""Boosted trees: one array form of a forest, its predictor, and robust training."""

from typing import TYPE_CHECKING, Any

from advrepro.trees.forest import Forest
from advrepro.trees.xgboost_import import UnsupportedModel, import_forest, load_model

if TYPE_CHECKING:
    from advrepro.trees.robust import RobustGBDTClassifier

__all__ = ["Forest", "RobustGBDTClassifier", "UnsupportedModel", "import_forest", "load_model"]


def __getattr__(name: str) -> Any:
    if name == "RobustGBDTClassifier":
        from advrepro.trees.robust import RobustGBDTClassifier

        return RobustGBDTClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
