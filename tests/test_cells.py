"""The two-dimensional tour of notebook 05: cells, paths and the toy."""

import numpy as np
import pytest
from forests import booster, enumerate_optimum

from advrepro import attacks, datasets
from advrepro.experiments import attack_tour, models
from advrepro.experiments.attack_costs import timed_attack
from advrepro.symmetry import InversionDefense
from advrepro.widgets.cells import CellToy

X, y = attack_tour.rings()
MODEL, DEFENSE = booster().fit(X, y), InversionDefense(booster()).fit(X, y)


@pytest.mark.parametrize("model", [MODEL, DEFENSE])
def test_each_point_lies_in_one_cell_with_the_models_label(model):
    cells = attack_tour.cells_of(model)
    low, high = cells[["left", "bottom"]].to_numpy(), cells[["right", "top"]].to_numpy()
    points = np.concatenate([X, low, high])
    holds = ((low <= points[:, None]) & (points[:, None] <= high)).all(axis=2)
    assert np.all(holds.sum(axis=1) == 1)
    assert np.array_equal(cells["label"][holds.argmax(axis=1)], model.predict(points))


def test_cells_are_xgboosts_leaf_tuples():
    corners = attack_tour.cells_of(MODEL)[["left", "bottom"]].to_numpy()
    assert len(np.unique(MODEL.apply(corners), axis=0)) == len(corners)
    with pytest.raises(ValueError, match="the model has 3"):
        attack_tour.cells_of(booster().fit(X[:, [0, 1, 1]], y))


def test_a_path_ends_where_its_attack_does():
    visits = attack_tour.paths(MODEL, X[0], 2, max_queries=600)
    for name, path in visits[visits["on_path"]].groupby("attack"):
        limit = {} if name == "lt" else {"max_queries": 600}
        result = getattr(attacks, name)(MODEL, X[:1], MODEL.predict(X[:1]), 2, n_starts=1, **limit)
        assert path["distance"].iloc[-1] == pytest.approx(result.distance[0], rel=0.05)


def test_the_toy_follows_its_controls():
    toy = CellToy(MODEL, DEFENSE)
    first = bytes(toy.picture.value)
    toy.sliders[0].value, toy.norm.value = 0.9, 2
    assert bytes(toy.picture.value) != first
    row = np.array([[0.9, 0.5]], np.float32)
    optima = [enumerate_optimum(m, row, m.predict(row), 2)[0] for m in (MODEL, DEFENSE)]
    assert toy.nearest()["distance"].tolist() == pytest.approx(optima)
    toy.sliders[0].value, toy.norm.value = 0.5, np.inf
    assert bytes(toy.picture.value) == first


def test_a_timed_attack_takes_rows_that_the_model_gets_right():
    data = datasets.load("satimage", source="bundled")
    table = timed_attack(data, "hsja", 2, "max_queries", 300, rows=5, small=True)
    _, X_test, _, y_test = datasets.unit_split(data)
    right = models.trained(data, "default", small=True).model.predict(X_test) == y_test
    assert table["row"].tolist() == np.flatnonzero(right)[:5].tolist()
    assert table["queries"].tolist() == [300] * 5
