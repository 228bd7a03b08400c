"""Users' files give the clean file's result, or a message that names the cause."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advrepro import datasets
from advrepro.datasets import tables

CLEAN = "age,dose mg,outcome\n61,1.5,ill\n47,0.25,well\n55,-2,well\n70,3.125,ill\n"
X = [[61, 1.5], [47, 0.25], [55, -2], [70, 3.125]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="clinic.csv", label="outcome", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return datasets.load(str(path), label, **options)

    return load


def assert_clean(data):
    assert data.X.tolist() == X
    assert data.y.tolist() == ["ill", "well", "well", "ill"]
    assert data.feature_names == ("age", "dose mg")


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Clinic export\n\n" + CLEAN,
    "padded title": "outcome,,\n,,\n" + CLEAN,
    "title with commas": "Ward 3, spring, by dose, final\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , "),
    "label spelt otherwise": CLEAN.replace("outcome", " Out Come "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(load, variant):
    assert_clean(load(VARIANTS[variant]))


def test_other_formats(load, tmp_path):
    table = pd.read_csv(io.StringIO(CLEAN))
    assert_clean(load(table.to_parquet(), "a.parquet"))
    assert_clean(load(gzip.compress(CLEAN.encode()), "A.CSV.GZ"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame([["Read me", "first"]]).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
        book.sheets["data"]["A1"] = "Clinic export"
    assert_clean(datasets.load(tmp_path / "a.xlsx", "outcome"))


@pytest.mark.parametrize("name", ["a.svm", "a.txt", "a"])
def test_libsvm(load, name):
    data = load("# note\n+1 1:2 3:0.5\n-1 2:1e-3\n", name, label=None)
    assert (data.X.tolist(), data.y.tolist()) == ([[2, 0, 0.5], [0, 0.001, 0]], [1, -1])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=6), st.sampled_from([",.", ";,", "\t."])
)
def test_numbers_survive_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("numbers") / "a.csv"
    table = pd.DataFrame({"value": values, "y": np.arange(len(values)) % 2})
    table.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert datasets.load(path).X[:, 0].tolist() == values


def test_text_columns_become_categories_and_say_so(load):
    data = load("site,ok,outcome\nnorth,TRUE,1\nsouth,false,0\nnorth,true,1\nsouth,true,0\n")
    assert data.feature_names == ("site_north", "site_south", "ok")
    assert data.X.tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1], [0, 1, 1]]
    assert data.categories == {"site": ("site_north", "site_south")}
    assert "'site'" in data.notes[0]


def test_three_classes_are_kept_and_the_two_class_rule_is_stated(load):
    data = load(CLEAN.replace("3.125,ill", "3.125,unsure"))
    assert datasets.two_class(data)[1].tolist() == [-1, 1, 1, -1]
    assert "'outcome' has 3 classes" in data.notes[0] and "'well'" in data.notes[0]


def test_a_column_can_be_left_out(load):
    with_names = "name," + CLEAN.replace("\n", "\nsomeone,", 4).replace("someone,61", ",61")
    assert_clean(load(with_names, ignore=["Name"]))


def test_a_file_does_not_pass_for_a_named_set(load):
    assert load("1 1:1\n2 1:2\n", "letter", label=None).name == "letter (file)"


REFUSED = [
    (CLEAN.replace("47", ""), r"missing in 'age' \(1, the first in row 2\)"),
    (CLEAN.replace("0.25", "N/A"), "missing in 'dose mg'"),
    (CLEAN.replace("-2,well", "-2"), "missing in 'outcome'"),
    (CLEAN.replace("47", "47 y"), "Row 2 of column 'age' holds '47 y'"),
    (CLEAN.replace("47", "1e99"), "Row 2 of column 'age'.*too large"),
    (CLEAN.replace("47", "inf"), "Row 2 of column 'age'.*too large"),
    (CLEAN.replace("47", '"4,700"'), "'age' holds '4,700': thousands"),
    (EUROPEAN.replace("47", "4.700"), "'age' holds '4.700'"),
    (CLEAN.replace("-2,well", "-2,Well"), "both 'well' and 'Well'"),
    (CLEAN.replace("-2,well", "-2,well."), "both 'well' and 'well.'"),
    (CLEAN.replace("well", "ill"), "'outcome' has 1 different"),
    (CLEAN.replace("outcome", "outcomes"), "Did you mean 'outcomes'"),
    (CLEAN.replace("dose mg", "age"), "More than one column is called 'age'"),
    (CLEAN.replace("-2,well", "-2,well,9"), "Column 4 has values but no name"),
    ("id,outcome\nann,0\nbob,1\ncy,0\n", "'id' holds text with 3 different values"),
    ("x,outcome\n" + "".join(f"1,{n}.5\n" for n in range(200)), "'outcome' has 200 different"),
    ("age,outcome\n", "no rows"),
    ("", "no table"),
    (CLEAN.encode("utf-16"), "not UTF-8"),
    ("1 999999999:1\n2 1:1\n", "999,999,999 columns, and the limit is"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusals_name_the_file_and_the_cause(load, content, cause):
    with pytest.raises(ValueError, match=f"clinic.csv: .*{cause}"):
        load(content)


@pytest.mark.parametrize("name", ["a.pkl", "a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_file_that_is_not_what_it_says(load, name):
    with pytest.raises(ValueError, match=name):
        load(b"\x80\x04not a table", name)


def test_the_label_is_not_guessed(load):
    with pytest.raises(ValueError, match=r"Set `label`.*age, dose mg, outcome"):
        load(CLEAN, label=None)


def test_too_many_values(load, monkeypatch):
    monkeypatch.setattr(tables, "MAX_VALUES", 9)
    with pytest.raises(ValueError, match="limit of 9 values"):
        load(CLEAN)


def test_two_encodings_of_an_accent_are_one_category(load):
    data = load("town,outcome\nZ\u00fcrich,ill\nZu\u0308rich,well\nBern,well\nBern,ill\n")
    assert data.feature_names == ("town_Bern", "town_Z\u00fcrich")
    assert data.X[:, 1].tolist() == [1, 1, 0, 0]
