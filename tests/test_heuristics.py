"""The five heuristic attacks, against the exact optimum and the real model."""

import json
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from forests import booster, noisy_data
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from xgboost import Booster

from advrepro import attacks
from advrepro.attacks.oracle import _lead
from advrepro.attacks.victim import deployed_forest
from advrepro.symmetry import GroupDefense, InversionDefense
from advrepro.trees.predict import labels, margins, within

LABEL_ONLY = [attacks.opt, attacks.sign_opt, attacks.hsja]
BLACK_BOX = [attacks.cube, *LABEL_ONLY]
each_norm = pytest.mark.parametrize("norm", [np.inf, 2])
each_black_box = pytest.mark.parametrize("attack", BLACK_BOX)
each_attack = pytest.mark.parametrize("attack", [attacks.lt, *BLACK_BOX])

MODELS = {
    "binary": (booster, 2),
    "multiclass": (booster, 4),
    "stumps": (partial(booster, max_depth=1, n_estimators=20), 2),
    "deep": (partial(booster, max_depth=10, min_child_weight=0, tree_method="exact"), 3),
    "inversion": (lambda: InversionDefense(booster()), 3),
    "vote": (lambda: GroupDefense(booster(), image_shape=(2, 2)), 3),
}


@cache
def fitted(kind):
    """A model, and rows with the labels that it gives them."""
    make, n_classes = MODELS[kind]
    X, y = noisy_data(1, n_features=4, n_classes=n_classes)
    model = make().fit(X, y)
    return model, X[:12], model.predict(X[:12])


class Opaque:
    """A classifier that hides its trees, and counts the rows that it is asked about."""

    def __init__(self, model):
        self.model, self.classes_, self.n_rows = model, model.classes_, 0

    def predict(self, X):
        self.n_rows += len(X)
        return self.model.predict(X)

    def decision_function(self, X):
        return self.model.predict(X, output_margin=True)


@each_attack
@each_norm
@pytest.mark.parametrize("kind", MODELS)
def test_points_fool_the_model_near_the_optimum_and_never_below_it(attack, norm, kind):
    model, X, y = fitted(kind)
    optimum, result = attacks.exact(model, X, y, norm), attack(model, X, y, norm)
    assert result.success.all()
    assert np.all(model.predict(result.X_adv) != y)
    assert np.all(result.distance >= optimum.lower_bound)
    assert result.distance.mean() <= optimum.distance.mean() * (1.02 if attack is attacks.lt else 2)


@each_attack
@each_norm
def test_bounds_of_each_feature_and_frozen_features_hold(attack, norm):
    X, y = noisy_data(2, n_features=4)
    lower, upper = np.array([-5, 0, 1000, 0]), np.array([5, 1e-3, 1010, 1])
    X = (lower + X * (upper - lower)).astype(np.float32)
    model = booster().fit(X, y)
    problem = model, X[:12], model.predict(X[:12]), norm, (lower, upper)
    frozen = np.array([False, False, False, True])
    optimum, result = attacks.exact(*problem, frozen=frozen), attack(*problem, frozen=frozen)
    assert np.array_equal(result.success, optimum.success)
    assert np.array_equal(result.X_adv[:, 3], X[:12, 3])
    assert 1 - 1e-6 <= np.nanmean(result.distance) / np.nanmean(optimum.distance) <= 2


@each_attack
def test_results_depend_on_the_seed_and_not_on_n_jobs(attack):
    model, X, y = fitted("deep")
    attack = partial(attack, model, X, y, n_starts=1)
    if attack.func is attacks.lt:
        attack = partial(attack, max_moves=1)
    assert np.array_equal(attack().X_adv, attack(n_jobs=2).X_adv)
    assert not np.array_equal(attack().X_adv, attack(random_state=1).X_adv)


@each_black_box
@each_norm
def test_a_forest_and_its_own_predict_give_the_same_points_and_counts(attack, norm):
    model, X, y = fitted("multiclass")
    opaque = Opaque(model)
    compiled, asked = (attack(m, X[:2], y[:2], norm, max_queries=900) for m in (model, opaque))
    assert np.array_equal(compiled.X_adv, asked.X_adv)
    assert np.array_equal(compiled.queries, asked.queries)
    assert opaque.n_rows == asked.queries.sum() + 4  # the judge asks before and after


@each_black_box
def test_a_larger_budget_continues_the_same_path(attack):
    model, X, y = fitted("deep")
    budgets = [1, 7, 100, 150, 333, 1000, 5000]
    results = [attack(model, X, y, 2, n_starts=1, max_queries=budget) for budget in budgets]
    assert all(r.queries.max() <= budget for r, budget in zip(results, budgets, strict=True))
    distances = np.nan_to_num([result.distance for result in results], nan=10)
    assert np.all(np.diff(distances, axis=0) <= 1e-6)
    assert distances[-1].mean() < distances[2].mean()


@pytest.mark.parametrize("attack", LABEL_ONLY)
def test_starts_share_the_budget(attack):
    assert set(attack(*fitted("binary"), n_starts=3, max_queries=1000).queries) == {1000}


@pytest.mark.parametrize(
    ("attack", "norm"),
    [(attacks.cube, np.inf), (attacks.hsja, np.inf)] + [(a, 2) for a in LABEL_ONLY],
)
def test_a_linear_model_is_fooled_at_its_known_distance(attack, norm):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0.4, 0.6, (100, 5)), columns=list("abcde"))
    model = LogisticRegression(C=100).fit(X, np.where(X.a + X.b > X.c + 0.5, "yes", "no"))
    dual_norm = np.linalg.norm(model.coef_[0], 2 if norm == 2 else 1)
    optimum = np.abs(model.decision_function(X[:2])) / dual_norm
    result = attack(model, X[:2], model.predict(X[:2]), norm, max_queries=3000, n_jobs=2)
    assert np.all((optimum - 1e-6 <= result.distance) & (result.distance <= 1.1 * optimum))


@each_black_box
@pytest.mark.parametrize("model", [SVC(), KNeighborsClassifier(), InversionDefense(SVC())])
def test_other_classifiers_are_fooled(attack, model):
    X, y = noisy_data(1, n_classes=3)
    answers = model.fit(X, y).predict(X[:2])
    if attack is attacks.cube and isinstance(model, InversionDefense):
        with pytest.raises(TypeError, match="Cube needs margins"):
            attack(model, X[:2], answers)
    else:
        result = attack(model, X[:2], answers, max_queries=400)
        assert np.all(model.predict(result.X_adv) != answers)


def test_what_an_attack_cannot_read_is_refused():
    X, y = noisy_data(1, n_classes=3)
    with pytest.raises(TypeError, match="neither decision_function nor predict_proba"):
        attacks.cube(OutputCodeClassifier(SVC(), random_state=0).fit(X, y), X, y)
    with pytest.raises(ValueError, match="SVC is not an XGBoost model"):
        attacks.lt(SVC().fit(X, y), X, y)


def test_an_error_in_the_model_reaches_the_caller():
    class Failing(Opaque):
        def predict(self, X):
            if self.n_rows > 300:
                raise ConnectionError("the model is gone")
            return super().predict(X)

    model, X, y = fitted("binary")
    with pytest.raises(ConnectionError, match="the model is gone"):
        attacks.hsja(Failing(model), X, y)


@each_attack
@pytest.mark.parametrize("count", [0, -1, 2.5, "many"])
def test_bad_counts_are_refused_by_name(attack, count):
    for name in ("n_starts", "max_moves" if attack is attacks.lt else "max_queries"):
        with pytest.raises(ValueError, match=f"{name} must be a whole number"):
            attack(*fitted("binary"), **{name: count})


@each_attack
@pytest.mark.parametrize("obstacle", ["constant model", "all frozen"])
def test_a_hopeless_or_misclassified_row_gets_a_status(attack, obstacle):
    X, y = noisy_data(0)
    model = booster(gamma=1e9 if obstacle == "constant model" else 0).fit(X, y)
    answers = model.predict(X[:2]) ^ [0, 1]
    result = attack(model, X[:2], answers, frozen=np.full(3, obstacle == "all frozen"))
    assert result.status.tolist() == ["not found", "misclassified"]
    assert np.array_equal(result.X_adv, X[:2])


def rare_class(inside, n_features):
    """A model that gives class 1 only where all features are near the value `inside`."""
    near = np.full((1, n_features), inside)
    misses = np.concatenate([near + side * np.eye(n_features) for side in (-0.02, 0.02)])
    X = np.concatenate([near, misses[misses.max(axis=1) <= 1]])
    y = np.arange(len(X)) == 0
    settings = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "base_score": 0.5}
    model = booster(max_depth=0, min_child_weight=0, tree_method="hist", **settings).fit(X, y)
    return model, np.concatenate([0 * near, near])


@each_attack
def test_a_corner_is_the_start_when_noise_never_changes_the_class(attack):
    model, X = rare_class(1.0, n_features=20)  # the splits lie on the upper bound
    assert attack(model, X[:1], [0]).distance == pytest.approx([1])


@each_attack
def test_another_row_is_the_start_when_no_corner_changes_the_class(attack):
    model, X = rare_class(0.5, n_features=8)
    assert attack(model, X[:1], [0]).status.tolist() == ["not found"]
    assert attack(model, X, [0, 1]).distance[0] == pytest.approx(0.5, abs=0.021)


@pytest.mark.parametrize("attack", [attacks.lt, attacks.cube])
def test_one_hot_features_that_do_not_matter_stay(attack):
    X = np.random.default_rng(0).integers(2, size=(200, 30))
    model = booster().fit(X, X[:, 7])
    assert attack(model, X[:5], X[:5, 7], 2).distance == pytest.approx(1 - X[:5, 7], abs=1e-6)


@each_attack
def test_a_margin_of_zero_goes_to_the_lower_class(attack):
    X = np.repeat([[0.1], [0.4], [0.4], [0.9]], 10, axis=0)
    model = booster(n_estimators=1, base_score=0.5).fit(X, np.repeat([0, 0, 1, 1], 10))
    assert model.predict([[0.4]], output_margin=True) == 0
    result = attack(model, [[0.1], [0.9]], [0, 1])
    assert result.distance == pytest.approx([0.8, 0], abs=1e-3)


@pytest.mark.parametrize("kind", MODELS)
def test_a_forest_cut_to_a_box_keeps_its_margins_bit_for_bit(kind):
    forest, rng = deployed_forest(fitted(kind)[0]), np.random.default_rng(0)
    X, _ = noisy_data(3, n_features=4)
    for _ in range(50):
        rows = X[rng.choice(len(X), rng.integers(1, 4))]
        cut = within(forest, rows.min(axis=0), rows.max(axis=0))
        assert np.array_equal(margins(cut, rows), margins(forest, rows))
    assert len(within(forest, X[0], X[0]).left) == len(forest.root)


def test_near_ties_among_several_classes_follow_xgboosts_softmax():
    X, y = noisy_data(0, n_classes=4)
    saved = json.loads(
        booster(n_estimators=3, base_score=0.1).fit(X, y).get_booster().save_raw("json")
    )
    rng = np.random.default_rng(0)
    for index, tree in enumerate(saved["learner"]["gradient_booster"]["model"]["trees"]):
        for leaf in np.flatnonzero(np.less(tree["left_children"], 0)):
            tree["split_conditions"][leaf] = rng.normal() * (0.1 if index % 4 == 3 else 5e-8)
    model = Booster(model_file=bytearray(json.dumps(saved).encode()))
    X = rng.random((2000, 3), np.float32)
    forest, theirs = deployed_forest(model), model.inplace_predict(X).argmax(axis=1)
    assert np.any(margins(forest, X).argmax(axis=1) != theirs)
    assert np.array_equal(labels(forest, X), theirs)


def test_a_votes_lead_counts_the_views_that_a_rival_needs():
    leads = np.array([4, 1, 8, 2], np.float32)
    assert _lead(np.column_stack([0 * leads, leads]).ravel(), 2, 1) == 1 + 2  # class 0 wins a tie
    assert _lead(np.column_stack([leads, 0 * leads]).ravel(), 2, 0) == 1 + 2 + 4
