"""The unit behind notebook 05: one attack at one effort, with its distances and its CPU time."""

import time

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from advrepro import attacks
from advrepro.attacks.contract import check_counts
from advrepro.datasets import Dataset, unit_split
from advrepro.experiments.models import trained
from advrepro.trees.xgboost_import import import_forest


def timed_attack(
    data: Dataset, attack: str, norm: float, setting: str, effort: int, rows: int, small: bool
) -> pd.DataFrame:
    """Attack the first test rows that the default model gets right, with `setting=effort`.

    There is a line per row. `seconds` is the whole call's CPU time over the number of rows.
    """
    check_counts(rows=rows)
    _, X, _, y = unit_split(data)
    model, function = trained(data, "default", small).model, getattr(attacks, attack)
    chosen = np.flatnonzero(model.predict(X[: 50 * rows]) == y[: 50 * rows])[:rows]
    # The clock starts once the model is imported and the compiled code is loaded.
    import_forest(model)
    tiny = XGBClassifier(n_estimators=1, min_child_weight=0, n_jobs=1).fit([[0], [1]], [0, 1])
    function(tiny, [[0]], [0], norm)
    start = time.process_time()
    result = function(model, X[chosen], y[chosen], norm, **{setting: effort})
    seconds = time.process_time() - start

    columns = {name: getattr(result, name) for name in ("status", "distance", "lower_bound")}
    table = pd.DataFrame({"row": chosen, **columns, "queries": result.queries})
    return table.assign(seconds=seconds / max(1, len(chosen)))
