"""The draws, the sweeps, the claims' rules and the toy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from advrepro import datasets
from advrepro.experiments import flip_claims, flip_sweeps, flip_tables, flip_trials
from advrepro.experiments.claims import mean_interval
from advrepro.experiments.flip_draws import balanced, make_svm, repeat, synthetic
from advrepro.widgets.flips import FlipToy


@pytest.fixture(scope="module", params=["dna", "letter", "satimage"])
def data(request):
    return datasets.load(request.param, source="bundled")


@pytest.mark.parametrize(("positives", "sizes"), [(700, (200, 800)), (90, (120, 60))])
def test_draws_are_balanced_and_disjoint(positives, sizes):
    y = np.where(np.arange(2000) < positives, 1, -1)
    draw = balanced(np.arange(2000)[:, None], y, 200, np.random.default_rng(0))
    assert (len(draw.y), len(draw.y_test)) == sizes
    assert draw.y.sum() == draw.y_test.sum() == 0
    assert len(np.unique(np.vstack([draw.X, draw.X_test]))) == sum(sizes)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sweep_errors_are_those_of_svc_under_the_public_attacks(data, kernel):
    curves = flip_sweeps.error_curves(data, kernel, 200, 1, seed=3).set_index("flips")
    [(_, draw, _)] = repeat(data, 200, 1, seed=3)
    svm = make_svm(kernel, draw)
    for name in ("nearest", "furthest", "alfa"):
        for budget in (0, 1, 7, 20, 60):
            expected = draw.error(svm, flip_trials.taint(name, draw, budget, svm))
            assert curves.loc[budget, name] == pytest.approx(expected, abs=0.004)


def test_flips_to_chance_is_the_first_budget_at_half(data):
    shares = flip_sweeps.flips_to_chance(data, "rbf", 100, 1, seed=0).set_index("attack")["share"]
    [(_, draw, _)] = repeat(data, 100, 1, seed=0)
    svm, needed = make_svm("rbf", draw), round(100 * shares["alfa"])
    errors = [draw.error(svm, flip_trials.taint("alfa", draw, k, svm)) for k in range(needed + 1)]
    assert max(errors[:-1]) < 0.5 <= errors[-1]


def test_tuning_picks_what_grid_search_picks(data):
    [(_, draw, _)] = repeat(data, 100, 1, seed=0)
    settings = {"C": [1, 10, 100], "gamma": np.array([0.25, 1, 4, 16]) / draw.X.shape[1]}
    expected = GridSearchCV(SVC(), settings).fit(draw.X, draw.y).best_params_
    svm = make_svm("tuned", draw)
    assert expected == {"C": svm.C, "gamma": svm.gamma}


def test_summary_averages_sets_within_a_repetition():
    table = pd.DataFrame(
        {"attack": "alfa", "repetition": [0, 1, 2] * 2, "error": np.arange(6) / 10}
    )
    summary = flip_tables.summarise(table, ["attack"]).iloc[0]
    assert tuple(summary[1:]) == pytest.approx(mean_interval([0.15, 0.25, 0.35]), abs=1e-5)


def curves_with(alfa, furthest):
    return pd.DataFrame(
        {"data": "letter", "kernel": "rbf", "rows": 200, "flips": 20, "repetition": range(5)}
        | {"uniform": 0.1, "nearest": 0.1, "furthest": furthest, "alfa": alfa}
    )


@pytest.mark.parametrize(
    ("claim", "holds", "fails"),
    [
        (flip_claims.a3, (0.4, 0.3), (0.7, 0.5)),
        (flip_claims.a4, (0.5, 0.3), (0.4, 0.5)),
        (flip_claims.a7, (0.5, 0.7), (0.7, 0.7)),
    ],
)
def test_rules_on_curves_can_go_either_way(claim, holds, fails):
    assert claim(curves_with(*holds)).verdict == "reproduced"
    assert claim(curves_with(*fails)).verdict == "not reproduced"


def test_one_repetition_decides_no_rule_that_needs_an_interval():
    assert flip_claims.a3(curves_with(0.4, 0.3)[:1]).verdict == "not tested"


def test_covtype_rule():
    shares = pd.DataFrame(
        {"data": "covtype", "kernel": "rbf", "rows": 200, "repetition": 0}
        | {"attack": ["alfa", "uniform", "nearest"], "share": [0.03, 0.05, 0.5]}
    )
    assert flip_claims.a5(shares, shares).verdict == "reproduced"
    assert flip_claims.a5(shares.assign(share=0.03), shares).verdict == "partly"
    assert flip_claims.a5(shares.assign(data="dna"), shares).verdict == "not tested"


def test_convergence_rule_notices_a_rise():
    rounds = pd.DataFrame({"data": "dna", "kernel": "rbf", "repetition": 0, "objective": [3, 2, 1]})
    assert flip_claims.a8(rounds).verdict == "reproduced"
    assert flip_claims.a8(rounds.assign(objective=[3, 1, 2])).verdict == "partly"


def test_toy_redraws_after_each_control():
    toy = FlipToy(synthetic("parabolic", np.random.default_rng(0)))
    pictures = [bytes(toy.picture.value)]
    changes = [(toy.budget, 20), (toy.kernel, "linear"), (toy.attack, "uniform"), (toy.up, 0.5)]
    for control, value in changes:
        control.value = value
        pictures.append(bytes(toy.picture.value))
    toy.flip.click()
    assert toy.by_hand == {toy.pointed_row()}
    assert len({*pictures, bytes(toy.picture.value)}) == 6
    toy.undo.click()
    assert bytes(toy.picture.value) == pictures[-1]
