"""Hand trees that we grew to stock XGBoost, through its JSON schema."""

import json
from typing import Any

import numpy as np
import xgboost

from advrepro.trees.robust_kernels import LEAF


def _tree_document(index: int, tree: dict[str, Any], n_features: int) -> dict[str, Any]:
    """One tree in XGBoost's JSON schema."""
    left = tree["left_children"]
    inner = np.flatnonzero(left != LEAF)
    parents = np.full(len(left), 2**31 - 1)  # XGBoost's mark for the root
    parents[left[inner]] = parents[left[inner] + 1] = inner
    sizes = {"num_nodes": len(left), "num_feature": n_features, "size_leaf_vector": 1}
    return {
        "id": index,
        "tree_param": {name: str(size) for name, size in sizes.items()} | {"num_deleted": "0"},
        "right_children": np.where(left == LEAF, LEAF, left + 1).tolist(),
        "parents": parents.tolist(),
        **{name: column.tolist() for name, column in tree.items()},
        **{name: [0] * len(left) for name in ("default_left", "split_type")},
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }


def to_booster(
    trees: list[dict[str, Any]], n_outputs: int, n_features: int, feature_names: list[str]
) -> xgboost.Booster:
    """Load the trees into XGBoost, with margins that start from zero."""
    n_classes = str(n_outputs if n_outputs > 1 else 0)
    objective: dict[str, Any] = (
        {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": n_classes}}
        if n_outputs > 1
        else {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}
    )
    model = {
        "gbtree_model_param": {"num_trees": str(len(trees)), "num_parallel_tree": "1"},
        "iteration_indptr": list(range(0, len(trees) + 1, n_outputs)),
        "tree_info": [index % n_outputs for index in range(len(trees))],
        "trees": [_tree_document(index, tree, n_features) for index, tree in enumerate(trees)],
    }
    learner = {
        "attributes": {},
        "feature_names": feature_names,
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": "0" if n_outputs > 1 else "0.5",
            "boost_from_average": "0",
            "num_class": n_classes,
            "num_feature": str(n_features),
            "num_target": "1",
        },
        "objective": objective,
    }
    document = json.dumps({"learner": learner, "version": [3, 0, 0]}, ensure_ascii=False)
    return xgboost.Booster(model_file=bytearray(document, "utf-8"))
