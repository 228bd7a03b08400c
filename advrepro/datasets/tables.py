"""Find the table in a CSV, Excel or Parquet file: its delimiter, its header and its rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from advrepro.datasets.formats import open_binary
from advrepro.names import refuse_unknown

MAX_VALUES = 100_000_000
MAX_COLUMNS = 20_000
HEAD_ROWS = 100
USUAL_LABELS = ("label", "class", "target", "y")


def plain(name: Any) -> str:
    """A column's name without what people type differently: letter case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def matching(name: str, columns: Sequence[str]) -> list[int]:
    """The positions of the columns called `name`, or failing that, called nearly so."""
    exact = [index for index, column in enumerate(columns) if column == name]
    return exact or [index for index, column in enumerate(columns) if plain(column) == plain(name)]


def find_column(name: str, columns: Sequence[str], what: str = "column") -> int:
    """The position of the one column that `name` means."""
    found = matching(name, columns)
    if not found:
        refuse_unknown(what, [name], columns)
    if len(found) > 1:
        raise ValueError(f"{name!r} could mean any of {[columns[index] for index in found]}.")
    return found[0]


def find_label(label: str | None, columns: Sequence[str]) -> int:
    """The position of the label column, which need not be named if it has a usual name."""
    if label is not None:
        return find_column(label, columns, "label column")
    usual = [index for index, column in enumerate(columns) if plain(column) in USUAL_LABELS]
    if len(usual) != 1:
        raise ValueError(f"Set `label` to the column to predict, one of: {', '.join(columns)}.")
    return usual[0]


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"It has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if n_rows * n_columns > MAX_VALUES:
        raise ValueError(f"It has more than the limit of {MAX_VALUES:,} values (rows x columns).")


def read_delimited(path: Path, label: str | None) -> pd.DataFrame:
    """A CSV or TSV file. The delimiter is in the table's `attrs`."""
    with io.TextIOWrapper(open_binary(path), encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, HEAD_ROWS))
    heads = {sep: list(csv.reader(lines, delimiter=sep, skipinitialspace=True)) for sep in "\t;,|"}
    sep, line = _find_header(heads, label)
    width = max(map(len, heads[sep][line:]))
    check_size(1, width)
    names = [name.strip() for name in heads[sep][line]] + [""] * (width - len(heads[sep][line]))
    with open_binary(path) as file:
        table = pd.read_csv(
            file,
            sep=sep,
            header=None,
            names=range(width),
            skiprows=line + 1,
            nrows=MAX_VALUES // width + 1,
            skipinitialspace=True,
            # Only between commas is 1.234 surely a fraction. Elsewhere, keep the text to judge it.
            dtype={find_label(label, names): str} if sep == "," else str,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    table.attrs["delimiter"] = sep
    return table.set_axis(names, axis=1)


def read_excel(path: Path, label: str | None) -> pd.DataFrame:
    """The one sheet of a workbook that has the label column."""
    options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
    with pd.ExcelFile(path, engine="openpyxl") as book:
        heads = {
            sheet: pd.read_excel(book, sheet, nrows=HEAD_ROWS, **options)
            .astype(str)
            .to_numpy()
            .tolist()
            for sheet in book.sheet_names
        }
        labelled = [sheet for sheet, rows in heads.items() if _header(rows, label)[0]]
        if len(labelled) > 1:
            raise ValueError(f"The sheets {labelled} all have the label column. Keep one of them.")
        sheet, line = _find_header(heads, label)
        table = pd.read_excel(book, sheet, **options)
    names = [str(name).strip() for name in table.iloc[line]]
    return table.iloc[line + 1 :].set_axis(names, axis=1).infer_objects()


def read_parquet(path: Path, label: str | None) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    check_size(metadata.num_rows, metadata.num_columns)
    table = pd.read_parquet(path)
    table = table.reset_index(drop=not any(table.index.names))
    return table.rename(columns=lambda name: str(name).strip())


def _find_header(heads: dict[Any, list[list[str]]], label: str | None) -> tuple[Any, int]:
    """Of several ways to read the first rows, the best one, and its header's row."""
    found = {key: _header(rows, label) for key, rows in heads.items()}
    best = max(found, key=lambda key: found[key][:2])
    if not found[best][1]:
        raise ValueError("It holds no table with a header and two or more columns.")
    return best, found[best][2]


def _header(rows: list[list[str]], label: str | None) -> tuple[bool, int, int]:
    """Whether the header names the label, how many cells it fills, and which row it is."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = mode([count for count in reversed(filled) if count] or [0])
    # A title above the header fills few cells.
    wide = [line for line, count in enumerate(filled) if count >= max(2, usual / 2)]
    names = USUAL_LABELS if label is None else (plain(label),)
    labelled = (line for line in wide if any(plain(cell) in names for cell in rows[line]))
    if (line := next(labelled, None)) is not None:
        return True, filled[line], line
    line = next((line for line in wide if filled[line] >= usual), None)
    return (False, 0, 0) if line is None else (False, filled[line], line)
