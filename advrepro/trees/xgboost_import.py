"""From an XGBoost classifier to a `Forest`, checked against XGBoost's own margins."""

import json
import os
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from xgboost import Booster, XGBModel
from xgboost.core import XGBoostError

from advrepro.trees.forest import Forest, just_below
from advrepro.trees.predict import margins

OBJECTIVES = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")
MAX_MODEL_BYTES = 500_000_000


class UnsupportedModel(ValueError):
    """The model uses a feature that a `Forest` cannot express."""


def load_model(path: str | os.PathLike[str]) -> Booster:
    """Read a model in XGBoost's JSON or UBJSON, cut to the trees that its saver predicts with."""
    path = Path(path)
    if path.suffix.lower() not in (".json", ".ubj"):
        raise ValueError(
            f"{path.name} is not a .json or .ubj file. A pickle can run code, so none is read: "
            "save the model with model.save_model('model.json')."
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_MODEL_BYTES // 10**6} MB.")
    content = path.read_bytes()
    refusal = f"{path.name} is not a whole model in XGBoost's JSON or UBJSON."
    if not content.startswith(b"{"):
        raise ValueError(refusal)
    try:
        booster = Booster(model_file=bytearray(content))
    except (XGBoostError, UnicodeDecodeError) as error:
        raise ValueError(refusal) from error
    return _until_best_round(booster) if booster.attr("scikit_learn") else booster


def booster_of(model: Any) -> Booster:
    """The trees that `model` predicts with: a Booster's all, a wrapper's up to its best round."""
    if isinstance(model, Booster):
        return model
    if not hasattr(model, "get_booster"):
        raise UnsupportedModel(f"{type(model).__name__} is not an XGBoost model.")
    check_is_fitted(model)
    if isinstance(model, XGBModel) and model.missing is not None and not np.isnan(model.missing):
        raise UnsupportedModel(f"The model treats {model.missing} as a missing value.")
    return _until_best_round(model.get_booster())


def _until_best_round(booster: Booster) -> Booster:
    best = booster.attr("best_iteration")
    if best is None or int(best) + 1 >= booster.num_boosted_rounds():
        return booster
    return booster[: int(best) + 1]


def import_forest(model: Any) -> Forest:
    """The array form of a fitted `XGBClassifier`, `Booster` or `RobustGBDTClassifier`."""
    return _import_saved(bytes(booster_of(model).save_raw("ubj")))


@lru_cache(maxsize=4)
def _import_saved(saved: bytes) -> Forest:
    """Keyed by content, so that attacking row by row imports once and a refit imports anew."""
    booster = Booster({"nthread": 1}, model_file=bytearray(saved))
    learner = json.loads(booster.save_raw("json"))["learner"]
    ensemble = learner["gradient_booster"]
    model = ensemble.get("gbtree", ensemble)["model"]
    _refuse_unsupported(learner, model)

    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    base_margin = np.array(json.loads(settings["base_score"]), np.float32, ndmin=1)
    output = np.array(model["tree_info"], np.uint32)
    if objective == "binary:logistic":
        base_margin = -np.log(1 / base_margin - 1, dtype=float).astype(np.float32)
    if objective.startswith("binary"):
        base_margin, output = np.append(np.float32(0), base_margin), output + 1
    n_classes = max(2, int(settings["num_class"]))
    weights = ensemble.get("weight_drop") or model.get("weight_drop") or np.ones(len(output))
    forest = Forest(
        **_nodes(model["trees"], np.array(weights, np.float32)),
        output=output,
        base_margin=np.resize(base_margin, n_classes),
        n_features=int(settings["num_feature"]),
        n_classes=n_classes,
        rounds_to_tie=objective in ("binary:logistic", "multi:softprob"),
    )
    _check_margins(forest, booster)
    return forest


def _refuse_unsupported(learner: dict[str, Any], model: dict[str, Any]) -> None:
    objective = learner["objective"]["name"]
    if objective not in OBJECTIVES:
        kind = "a regressor, not a classifier" if objective.startswith("reg:") else "not supported"
        raise UnsupportedModel(
            f"A model with objective {objective} is {kind}; use one of {', '.join(OBJECTIVES)}."
        )
    if not model.get("trees"):
        raise UnsupportedModel("The model has no trees (gblinear, or no boosting rounds).")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]):
        raise UnsupportedModel("Vector leaves (multi_output_tree) are not supported.")
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise UnsupportedModel("Multi-label models are not supported.")
    for tree in model["trees"]:
        if tree["categories_nodes"]:
            feature = tree["split_indices"][tree["categories_nodes"][0]]
            name = learner["feature_names"][feature] if learner["feature_names"] else feature
            raise UnsupportedModel(f"Feature {name!r} has categorical splits; one-hot encode it.")


def _nodes(trees: list[dict[str, Any]], weights: NDArray[np.float32]) -> dict[str, Any]:
    """Walk down from the roots, since XGBoost keeps pruned nodes in its arrays."""

    def column(name: str, dtype: type) -> NDArray[Any]:
        return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype)

    sizes = [len(tree["left_children"]) for tree in trees]
    tree_of, roots = np.repeat(np.arange(len(trees)), sizes), np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([column("left_children", int), column("right_children", int)])
    is_leaf = children[:, 0] < 0
    children += roots[tree_of, None]

    levels, depth = [roots], np.zeros(len(trees), np.uint32)
    while len(parents := levels[-1][~is_leaf[levels[-1]]]):
        depth[tree_of[parents]] = len(levels)
        levels.append(children[parents].ravel())
        if sum(map(len, levels)) > len(tree_of):
            raise ValueError("The model is damaged: its nodes do not form trees.")
    kept = np.concatenate(levels)
    kept = kept[np.argsort(tree_of[kept], kind="stable")]
    position = np.zeros(len(tree_of), np.uint32)
    position[kept] = np.arange(len(kept))

    # A leaf's value is in split_conditions; base_weights differs from it in some models.
    leaf, condition = is_leaf[kept], column("split_conditions", np.float32)[kept]
    return {
        "feature": np.where(leaf, 0, column("split_indices", int)[kept]).astype(np.uint32),
        "threshold": np.where(leaf, np.float32(np.inf), condition),
        "left": position[np.where(leaf, kept, children[kept, 0])],
        "value": np.where(leaf, condition, np.float32(0)) * weights[tree_of[kept]],
        "root": position[roots],
        "depth": depth,
    }


def _check_margins(forest: Forest, booster: Booster, n_probes: int = 32) -> None:
    """Compare with XGBoost on rows that sit on splits and one float32 step left of them."""
    if forest.feature.max() >= forest.n_features:
        raise ValueError("The model is damaged: it splits on a feature that it does not have.")
    rng = np.random.default_rng(0)
    splits = np.flatnonzero(np.isfinite(forest.threshold))
    probes = np.zeros((n_probes, forest.n_features), np.float32)
    for probe in probes:
        chosen = rng.choice(splits, min(len(splits), 8 * forest.n_features))
        probe[forest.feature[chosen]] = forest.threshold[chosen]
    probes = np.where(rng.random(probes.shape) < 0.5, probes, just_below(probes))
    theirs = booster.inplace_predict(probes, predict_type="margin", validate_features=False)
    theirs = theirs.reshape(n_probes, -1)
    gap = np.abs(margins(forest, probes)[:, -theirs.shape[1] :] - theirs).max()
    if not gap <= 1e-5 * (1 + np.abs(theirs).max()):
        raise UnsupportedModel(f"The imported forest's margins differ from XGBoost's by {gap:.3g}.")
