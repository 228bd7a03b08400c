"""The unit behind notebook 06: what training on symmetric rows does to a model."""

import numpy as np
import pandas as pd

from advrepro.datasets import Dataset, unit_split
from advrepro.experiments.models import defense, trained
from advrepro.symmetry import invert
from advrepro.trees.xgboost_import import import_forest


def describe_model(data: Dataset, kind: str, small: bool) -> pd.DataFrame:
    """A model's size, cost and accuracy, and the test rows whose inverse it labels otherwise."""
    X_train, X, _, y = unit_split(data)
    bare, seconds = trained(data, kind, small)
    deployed = defense(data, kind).adopt(bare) if kind in ("inversion", "group") else bare
    forest = import_forest(bare)
    facts = {
        "train_rows": len(X_train),
        "test_rows": len(X),
        "features": X.shape[1],
        "trees": len(forest.root),
        "splits": forest.n_splits,
        "accuracy": np.mean(deployed.predict(X) == y),
        "pairs_differ": np.count_nonzero(bare.predict(X) != bare.predict(invert(X))),
        "cpu_seconds": seconds,
    }
    return pd.DataFrame([facts])
