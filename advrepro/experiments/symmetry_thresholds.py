"""A unit that checks whether the findings depend on where XGBoost puts its thresholds."""

from itertools import product

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from advrepro.attacks.exact import exact
from advrepro.datasets import Dataset, unit_split
from advrepro.experiments.models import settings
from advrepro.symmetry import InversionDefense


def compare_models(
    data: Dataset, method: str, rows: int, work_limit: int, small: bool
) -> pd.DataFrame:
    """Mean exact distances and the paper's measure, for models trained with this `tree_method`."""
    X_train, X, y_train, y = unit_split(data)
    X, y = X[:rows], y[:rows]
    options = settings(data, "default", small) | {"tree_method": method, "n_jobs": 1}
    defense = InversionDefense(XGBClassifier(**options)).fit(X_train, y_train)
    default = XGBClassifier(**options).fit(X_train, y_train)
    targets = {"default": default, "bare": defense.estimator_, "deployed": defense}
    lines: dict[float, dict[str, float]] = {np.inf: {}, 2.0: {}}
    for norm, (name, model) in product(lines, targets.items()):
        result = exact(model, X, y, norm, work_limit=work_limit, n_jobs=1)
        lines[norm][name] = pd.Series(result.distance).mean()
        if name == "bare":
            restored = pd.Series(defense.predict(result.X_adv) == y)[result.success]
            lines[norm]["restored"] = restored.mean()
    return pd.DataFrame(lines).T.rename_axis("norm")[[*targets, "restored"]]
