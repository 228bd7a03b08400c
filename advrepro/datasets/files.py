"""A user's own file as a data set."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from advrepro.datasets import columns, tables
from advrepro.datasets.catalogue import CATALOGUE
from advrepro.datasets.dataset import Dataset
from advrepro.datasets.formats import DAMAGE, OPENERS, file_hash, open_binary
from advrepro.names import refuse_unknown

MAX_MEGABYTES = 2_000
MAX_EXCEL_MEGABYTES = 100
READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], tables.read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm"], tables.read_excel),
    **dict.fromkeys([".parquet", ".pq"], tables.read_parquet),
}
LIBSVM_ROW = re.compile(rb"[-+.\deE]+\s+(qid:\d+\s+)?\d+:[-+.\d]+([eE\s]|$)")


def load_file(path: Path, label: str | None, ignore: Sequence[str]) -> Dataset:
    """Read a table or a LIBSVM file. An error names the file and the cause."""
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        refuse_unknown("data set or file", [str(path)], CATALOGUE)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        return _to_dataset(path, *_read(path, label), ignore)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path.name}: It is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (*DAMAGE, OverflowError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name}: {str(error).strip()}") from error


def _read(path: Path, label: str | None) -> tuple[pd.DataFrame, str | None]:
    """The table, and the name of its label column as far as that is known."""
    inner = path.with_suffix("") if path.suffix.lower() in OPENERS else path
    reader = READERS.get(inner.suffix.lower())
    limit = MAX_EXCEL_MEGABYTES if reader is tables.read_excel else MAX_MEGABYTES
    if path.stat().st_size > limit * 1e6:
        raise ValueError(f"It is larger than the limit of {limit:,} MB for this format.")
    if reader in (None, tables.read_delimited):
        with open_binary(path) as file:
            if any(LIBSVM_ROW.match(line) for line in islice(file, tables.HEAD_ROWS)):
                return _read_libsvm(path), "label"
    if reader is None:
        raise ValueError(f"It is not in LIBSVM's format, and not one of {', '.join(READERS)}.")
    return reader(path, label), label


def _read_libsvm(path: Path) -> pd.DataFrame:
    from sklearn.datasets import load_svmlight_file

    with open_binary(path) as file:
        X, y = load_svmlight_file(file)
    tables.check_size(*X.shape)
    names = [f"x{index + 1}" for index in range(X.shape[1])]
    return pd.DataFrame(np.column_stack([X.toarray(), y]), columns=[*names, "label"])


def _to_dataset(
    path: Path, table: pd.DataFrame, label: str | None, ignore: Sequence[str]
) -> Dataset:
    tables.check_size(*table.shape)
    if not isinstance(table.index, pd.RangeIndex):  # What pandas makes of surplus cells.
        raise ValueError("Its rows have more cells than its header.")
    semicolons = table.attrs.get("delimiter") == ";"
    table, notes = _named_columns(table)
    names = list(table.columns)
    label = names[tables.find_label(label, names)]
    ignored = [names[tables.find_column(name, names)] for name in ignore]
    table = table.drop(columns=[name for name in ignored if name != label])
    if table.shape[1] < 2:
        raise ValueError(f"It has no column beside the label {label!r}.")
    columns.refuse_missing(table)
    table = columns.with_decimal_points(table, semicolons)
    y = columns.to_labels(table.pop(label))

    parts = {name: columns.to_features(column) for name, column in table.items()}
    categories = {name: tuple(part) for name, part in parts.items() if name not in part}
    for name, new in categories.items():
        notes.append(f"the text column {name!r} became {len(new)} columns of 0 and 1")
    features = pd.concat(parts.values(), axis=1)
    tables.check_size(*features.shape)
    _refuse_repeats(list(features.columns))

    classes, counts = np.unique(y, return_counts=True)
    positive = classes[np.argmax(counts) if len(classes) > 2 else 1].item()
    if len(classes) > 2:
        notes.append(
            f"{label!r} has {len(classes)} classes; an SVM sets the largest, {positive!r}, "
            "against the rest"
        )
    return Dataset(
        # Experiments pick the papers' settings by name, so a file must not pass for a named set.
        f"{path.name} (file)" if path.name in CATALOGUE else path.name,
        np.ascontiguousarray(features.to_numpy(dtype=float)),
        y,
        tuple(features.columns),
        positive,
        label=label,
        path=path.absolute(),
        files={path.name: file_hash(path)},
        ignored=tuple(ignored),
        categories=categories,
        notes=tuple(notes),
    )


def _named_columns(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table without its empty rows, its empty margins and a column of row numbers."""
    names = list(table.columns)
    _refuse_repeats([name for name in names if name])
    cleaned = {index: columns.stripped(table.iloc[:, index]) for index in range(len(names))}
    table = pd.DataFrame(cleaned).dropna(how="all").reset_index(drop=True)
    if table.empty:
        raise ValueError("It has a header but no rows.")
    notes = []
    for index, name in enumerate(names):
        if name or table[index].isna().all():
            continue
        if index > 0 or table[index].nunique() < len(table):
            raise ValueError(f"Column {index + 1} has values but no name in the header.")
        notes.append("the first column, unnamed and different in each row, is taken for an index")
    named = {index: name for index, name in enumerate(names) if name}
    return table[list(named)].rename(columns=named), notes


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is called {repeated[0]!r}.")
