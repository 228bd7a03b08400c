"""The symmetry experiments: the model cache, the units, the tables and the claims' rules."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from advrepro import attacks, datasets, storage, symmetry
from advrepro.batch import Run
from advrepro.experiments import evasion, models
from advrepro.experiments import symmetry_adaptive as adaptive
from advrepro.experiments import symmetry_claims as claims
from advrepro.experiments import symmetry_tables as tables
from advrepro.experiments.symmetry_plan import Plan
from advrepro.experiments.symmetry_thresholds import compare_models
from advrepro.experiments.symmetry_training import describe_model
from advrepro.plots.defense import accuracy_curves, heat_map
from advrepro.trees import import_forest


@pytest.fixture(scope="module")
def cancer():
    return datasets.load("breast-cancer", source="bundled")


def run_plan(plan, *calls):
    run = Run("test")
    run.jobs = 1
    return plan.label(run.map(evasion.attack_rows, [unit for units in calls for unit in units]))


@pytest.fixture(scope="module")
def runs(cancer):
    plan = Plan([cancer], 30, 30, True)
    bare = plan.units(["default", "robust", "inversion"], [np.inf], ["exact", "hsja"])
    return run_plan(plan, bare, plan.units(["inversion"], [np.inf], ["exact"], deployed=True))


@pytest.fixture(scope="module")
def by_hand(cancer):
    X_train, X, y_train, y = datasets.unit_split(cancer)
    estimator = XGBClassifier(n_estimators=10, max_depth=6, gamma=1, n_jobs=1)
    defense = symmetry.InversionDefense(estimator).fit(X_train, y_train)
    return defense, X[:30], y[:30], attacks.exact(defense.estimator_, X[:30], y[:30])


def test_a_model_is_trained_once_and_keeps_its_cost(cancer, tmp_path, monkeypatch):
    monkeypatch.setenv("ADVREPRO_CACHE", str(tmp_path))
    first = models.trained(cancer, "inversion")
    monkeypatch.setattr(models, "train", None)
    assert models.trained(cancer, "inversion").seconds == first.seconds > 0
    assert [path.suffix for path in (tmp_path / "models").iterdir()] == [".ubj"]


def test_a_failed_save_leaves_no_model(cancer, tmp_path, monkeypatch):
    def fill_the_disk(booster, path):
        path.write_bytes(b"{")
        raise OSError("No space left on device")

    monkeypatch.setenv("ADVREPRO_CACHE", str(tmp_path))
    monkeypatch.setattr("xgboost.Booster.save_model", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        models.trained(cancer, "default")
    assert not list((tmp_path / "models").iterdir())


def test_the_cache_key_follows_what_decides_the_trees(cancer, monkeypatch):
    def paths(data=cancer):
        return np.array([models.cache_path(data, kind) for kind in models.KINDS])

    def changed_by(target, name, value):
        with monkeypatch.context() as patch:
            patch.setattr(target, name, value)
            return list(np.array(models.KINDS)[paths() != before])

    before = paths()
    assert len(set(before)) == len(models.KINDS)
    assert all(paths(replace(cancer, y=cancer.y[::-1])) != before)
    assert all(paths(replace(cancer, X=cancer.X[::-1])) != before)
    assert changed_by(storage, "code_fingerprint", lambda module: "edited") == ["robust"]
    assert changed_by(symmetry, "flip", lambda X, shape: X) == ["group"]
    assert changed_by(models.xgboost, "__version__", "99") == list(models.KINDS)
    line = models.TABLE_9["breast-cancer"]._replace(epsilon=0.1)
    assert changed_by(models, "TABLE_9", {"breast-cancer": line}) == ["robust"]


def test_the_three_metrics_match_a_count_by_hand(runs, by_hand):
    defense, X, y, attack = by_hand
    right, tried = defense.predict(attack.X_adv) == y, defense.estimator_.predict(X) == y
    bare = runs[~runs["deployed"]]
    cell = tables.defended(bare).set_index(["model", "attack"]).loc["inversion", "exact"]
    assert cell["accuracy"] == defense.score(X, y)
    assert cell["adversarial_accuracy"] == right[tried].mean()
    assert cell["perturbation"] == pytest.approx(attack.distance[tried & ~right].mean())
    table2 = tables.not_inverted(bare).set_index("attack").loc["exact"]
    assert (table2["fooled"], table2["held"]) == (tried.sum(), 0)
    assert table2["perturbation"] == pytest.approx(np.nanmean(attack.distance))


def test_the_other_units_describe_the_same_model(cancer, by_hand):
    defense, _, y, attack = by_hand
    f, X = defense.estimator_, datasets.unit_split(cancer)[1]
    facts = describe_model(cancer, "inversion", False).iloc[0]
    assert facts["splits"] == "".join(f.get_booster().get_dump()).count("yes=")
    assert facts["pairs_differ"] == np.sum(f.predict(X) != f.predict(1 - X))
    line = compare_models(cancer, "hist", 30, 10**6, False).loc[np.inf]
    assert line["bare"] == pytest.approx(np.nanmean(attack.distance))
    assert line["restored"] == np.mean((defense.predict(attack.X_adv) == y)[attack.success])


def test_a_step_too_small_for_float32_does_not_cross(by_hand):
    defense, X, y, attack = by_hand
    f, lowered = defense.estimator_, attack.X_adv < X
    lowers_any = lowered.any(axis=1)
    rounded = np.float32(evasion.restep(X, attack.X_adv, evasion.TINY_STEP))
    # Under Linf the exact attack moves no needless feature, so each lost step undoes its point.
    assert lowers_any.any() and np.all((f.predict(rounded) == y)[lowers_any])
    splits = f.get_booster().trees_to_dataframe().dropna(subset="Split")
    gaps = splits.groupby("Feature")["Split"].agg(
        lambda at: np.diff(np.unique(np.float32(at))).min(initial=1)
    )
    assert evasion.closest_splits(import_forest(f)) == pytest.approx(gaps.min())


def test_curves_and_controls_agree_with_direct_attacks(runs, by_hand):
    defense, X, y, attack = by_hand
    curves = adaptive.curves(adaptive.worst_case(runs)).query("kind == 'inversion'")
    direct = attacks.accuracy_curve(attacks.exact(defense, X, y), adaptive.RADII)
    np.testing.assert_allclose(curves[list(direct)], direct)
    controls = adaptive.controls(runs).set_index(["judge", "overshoot"])["accuracy"]
    further = np.clip(attack.X_adv + 0.1 * np.sign(attack.X_adv - X), 0, 1)
    expected = (defense.predict(further) == y)[attack.success].mean()
    assert (controls["no defence", 0], controls["inversion defence", 0.1]) == (0, expected)


def test_a_heuristic_below_the_proved_bound_raises(runs):
    halved = runs["distance"].where(runs["attack"] == "exact", runs["distance"] / 2)
    with pytest.raises(RuntimeError, match="beat the proved bound"):
        adaptive.worst_case(runs.assign(distance=halved))


@pytest.mark.parametrize(("before", "name"), [("identity", "vote"), ("flip", "vote, flip before")])
def test_both_tie_rules_match_the_votes(cancer, before, name):
    plan = Plan([cancer], 60, 60, True)
    runs = run_plan(plan, plan.units(["group"], [2], ["exact"], before=[before]))
    _, X, _, y = (part[:60] for part in datasets.unit_split(cancer))
    f = models.trained(cancer, "group", True).model
    attack = attacks.exact(f, X if before == "identity" else X[:, ::-1], y, norm=2)
    sent = attack.X_adv
    ones = sum(f.predict(view) for view in (sent, sent[:, ::-1], 1 - sent, 1 - sent[:, ::-1]))
    right = {"paper": np.where(y == 1, ones, 4 - ones) >= 2, "deployed": (ones > 2) == y}
    assert right["paper"].sum() > right["deployed"].sum()
    for ties, expected in right.items():
        cell = tables.voted(runs, ties).set_index("model").loc[name]
        assert cell["held"] == expected[attack.success].sum()


def test_every_reduction_is_marked(cancer):
    slow = replace(cancer, name="mnist", subset=True)
    plan = Plan([cancer, slow], 500, 50, False)
    assert [plan.title(data) for data in plan.sets] == ["breast-cancer", "mnist (subset) †"]
    assert [unit["stop"] for unit in plan.units(["robust"], [2], ["lt", "hsja"])] == [
        137,
        137,
        137,
        50,
    ]
    assert [line[0] for line in plan.legend().splitlines()] == ["*", "†"]
    plan = Plan([slow], 8, 4, True)
    table = tables.defended(run_plan(plan, plan.units(["robust"], [2], ["exact", "hsja"])))
    assert list(table["set"] + table["mark"]) == ["mnist (subset) *†‡", "mnist (subset) *†‡*"]
    with pytest.raises(ValueError, match="at least 1"):
        Plan([cancer], 0, 50, False).units(["default"], [2])


def test_a_name_with_dollars_stays_text(runs):
    runs = runs.assign(set=r"costs $\nonsense$")
    curves = adaptive.curves(adaptive.worst_case(runs))
    for figure in (heat_map(tables.defended(runs[~runs["deployed"]])), accuracy_curves(curves)):
        figure.canvas.draw()
        assert r"\$\nonsense\$" in figure.get_suptitle() + figure.axes[0].get_title()
        plt.close(figure)


@pytest.mark.parametrize(
    ("held", "expected"),
    [((0, 2, 99), "reproduced"), ((0, 10, 99), "partly"), ((50, 0, 40), "not reproduced")],
)
def test_a_gain_counts_from_the_better_baseline(held, expected):
    table = pd.DataFrame({"model": ["default", "robust", "inversion"], "held": held})
    table = table.assign(set="a", norm=2, attack="lt", attacked=100)
    table["adversarial_accuracy"] = table["held"] / 100
    assert claims.gains(table)["gain"].item() == pytest.approx(held[2] - max(held[:2]))
    assert claims.s3(table).verdict == expected


@pytest.mark.parametrize(
    ("fooled", "expected"),
    [((3, 10, 40), "reproduced"), ((100, 10, 40), "partly"), ((100, 99, 60), "not reproduced")],
)
def test_s5_needs_the_attacks_to_fail(fooled, expected):
    table = pd.DataFrame({"attack": ["exact", "lt", "cube"], "fooled": fooled})
    assert claims.s5(table.assign(norm=np.inf, attacked=100)).verdict == expected


@pytest.mark.parametrize(
    ("status", "lower", "upper", "expected"),
    [
        ("optimal", 0.3, 0.3, "reproduced"),
        ("optimal", 0.1, 0.1, "not reproduced"),
        ("found", 0.25, 0.9, "reproduced"),
        ("found", 0.1, 0.9, "not tested"),
    ],
)
def test_s7_trusts_only_what_is_proved(status, lower, upper, expected):
    old = pd.DataFrame({"row": range(20), "kind": "default", "status": "optimal"})
    old = old.assign(distance=np.linspace(0.19, 0.21, 20), lower_bound=lambda t: t["distance"])
    new = old.assign(kind="inversion", status=status, distance=upper, lower_bound=lower)
    runs = pd.concat([old, new]).assign(data="mnist", set="mnist", norm=np.inf, attack="exact")
    assert claims.s7(claims.distance_changes(runs)).verdict == expected


def test_s6_and_s8_judge_only_what_they_can():
    table = pd.DataFrame({"data": ["mnist", "higgs"], "subset": [False, True], "cut": False})
    table = table.assign(kind="inversion", more_splits=0.7, times_the_seconds=[2.1, 9])
    table = table.assign(train_rows=[60_000, 100], features=784, trees=100)
    assert claims.s6(table).verdict == claims.s8(table).verdict == "reproduced"
    assert claims.s6(table.assign(subset=False)).verdict == "partly"
    assert claims.s8(table.assign(train_rows=60_000)).verdict == "not reproduced"
    assert claims.s6(table.assign(cut=True)).verdict == "not tested"
