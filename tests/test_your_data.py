"""A reader's own file and saved model, from the command line to the report."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC
from xgboost import XGBClassifier

from advrepro import attacks, cli, datasets
from advrepro.experiments import your_labels, your_model

MARKUP, FORMULA = "<b>dose $^$", "=age"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A file, and a model of it that has other columns in another order, and "ill" as class 1."""
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    table = pd.DataFrame(
        {
            FORMULA: rng.integers(20, 80, 120),
            MARKUP: rng.normal(500, 100, 120).round(1),
            "Blood Sugar": rng.normal(5, 1, 120).round(2),
            "site": rng.choice(["north", "south"], 120),
        }
    )
    ill = table[FORMULA] / 15 + table["Blood Sugar"] + (table["site"] == "north") > 9
    table.assign(Outcome=np.where(ill, "<i>ill", "well")).to_csv(
        folder / "clinic.csv", sep=";", decimal=",", index=False
    )
    features = pd.get_dummies(table)[["site_north", "Blood Sugar", FORMULA]].astype(np.float32)
    features = features.rename(columns={"Blood Sugar": "blood_sugar"})
    model = XGBClassifier(n_estimators=8, max_depth=3).fit(features, ill)
    model.save_model(folder / "model.json")
    return folder, datasets.load(folder / "clinic.csv", "outcome"), model, features


def test_the_command_leaves_a_report_whose_changes_fool_the_model(clinic, monkeypatch):
    folder, _, model, features = clinic
    monkeypatch.chdir(folder)
    values = {"data": "clinic.csv", "label": "outcome", "model": "model.json", "frozen": "site"}
    values |= {"bounds": "blood sugar:0:12", "repetitions": "2", "n_swaps": "50"}
    options = [word for pair in values.items() for word in ("-p", *pair)]
    assert cli.main(["run", "10", "--jobs", "1", *options]) == 0

    out = folder / "figures/quick/10_your_data"
    page = (out / "report.html").read_text("utf-8")
    assert "120 rows were examined" in page and "&lt;b&gt;dose" in page and "&lt;i&gt;ill" in page
    assert not re.search(r"<b>|<i>|<script|https?:", page)

    changes, changed = pd.read_csv(out / "changes.csv"), features.copy()
    columns = {f"'{FORMULA}": FORMULA, "Blood Sugar": "blood_sugar"}
    assert set(changes["feature"]) == set(columns)
    for row, feature, old, new in changes.itertuples(index=False):
        assert changed.at[row - 1, columns[feature]] == np.float32(old)
        changed.at[row - 1, columns[feature]] = np.float32(new)
    assert (model.predict(changed) != model.predict(features)).all()

    distances = pd.read_csv(out / "distances.csv")
    assert (distances["status"] == "optimal").all()
    assert ((distances["prediction"] == "<i>ill") == model.predict(features)).all()
    moves = (changed - features).abs()[[FORMULA, "blood_sugar"]] / [np.ptp(features[FORMULA]), 12]
    np.testing.assert_allclose(distances["distance"], moves.max(axis=1), atol=1e-6)
    ages = distances["in whole numbers"].str.extract(r"age: \d+ → ([\d.]+)")[0].dropna()
    assert len(ages) and ages.str.isdecimal().all()


def test_with_every_feature_frozen_no_row_can_change(clinic):
    data = clinic[1]
    subject = your_model.subject(data, None)
    limits = your_model.feature_limits(data, subject.X, data.feature_names, [])
    bounds, rows = (limits["lower"], limits["upper"]), np.arange(120)
    result = attacks.exact(
        subject.victim.model, subject.X, subject.predicted, bounds=bounds, frozen=limits["frozen"]
    )
    assert your_model.describe(result, 120)[1].endswith("within the bounds: 120.")
    assert (your_model.distances(data, subject, rows, result)["changes"] == "").all()
    assert your_model.changed_features(subject, rows, result).empty


@pytest.mark.parametrize(
    ("frozen", "bounds", "message"),
    [
        (["blood sugr"], [], "Did you mean 'Blood Sugar'"),
        ([], ["Blood Sugar"], "name:lower:upper"),
        ([], ["Blood Sugar:low:9"], "name:lower:upper"),
        ([], ["Blood Sugar::5"], r"Row \d+ has 'Blood Sugar' .* outside"),
    ],
)
def test_bad_limits_are_refused(clinic, frozen, bounds, message):
    folder, data, _, _ = clinic
    subject = your_model.subject(data, folder / "model.json")
    with pytest.raises(ValueError, match=message):
        your_model.feature_limits(data, subject.X, frozen, bounds)


def test_a_model_that_does_not_fit_the_file_is_refused(clinic, tmp_path):
    folder, data, _, features = clinic
    without = datasets.load(folder / "clinic.csv", "outcome", ignore=["Blood Sugar"])
    with pytest.raises(ValueError, match=r"lacks a feature of the model.*'blood_sugar'"):
        your_model.subject(without, folder / "model.json")
    unnamed = XGBClassifier(n_estimators=1).fit(features.to_numpy(), data.y == "well")
    unnamed.save_model(tmp_path / "unnamed.ubj")
    with pytest.raises(ValueError, match=r"3 features with no names, and clinic\.csv has 5"):
        your_model.subject(data, tmp_path / "unnamed.ubj")
    with pytest.raises(ValueError, match="pickle"):
        your_model.subject(data, tmp_path / "model.pkl")


def test_the_rows_that_matter_do_more_harm_than_random_ones(clinic):
    data, svm = clinic[1], SVC(C=10, gamma="auto")
    X, y = datasets.two_class(data)
    table = your_labels.rows_that_matter(data, svm, n_swaps=300, seed=0)
    assert table["label"].tolist() == data.y[table["row"] - 1].tolist()

    def error(rows):
        return 1 - svm.fit(X, np.where(np.isin(np.arange(120), rows), -y, y)).score(X, y)

    rng = np.random.default_rng(0)
    assert error(table["row"] - 1) > max(error(rng.choice(120, 6)) for _ in range(10))


def test_breaking_points():
    summary = pd.DataFrame({"rows": 100, "flips": [0, 5, 20], "error": [0.1, 0.15, 0.4]})
    table = your_labels.breaking_points(summary.assign(attack="alfa"))
    assert table.loc["alfa"].tolist() == ["5 (5%)", "20 (20%)", "over 20 (20%)"]
