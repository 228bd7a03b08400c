"""Turn a table's columns into numbers and labels, or say which column is in the way."""

import unicodedata

import numpy as np
import pandas as pd

MAX_CATEGORIES = 50
MAX_CLASSES = 100
MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null")
COMMA_NUMBER = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
REMEDY = "Correct the file, or leave the column out with `ignore`."


def stripped(column: pd.Series) -> pd.Series:
    """A column as numbers if it has them already, or else as trimmed text; blanks are missing."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    # NFC, because é can be typed as one character or as two.
    text = column.astype("string").str.strip().str.normalize("NFC")
    return text.mask(text.fillna("") == "")


def refuse_missing(table: pd.DataFrame) -> None:
    """Filling in or dropping rows would change the answers, so that choice is left to the user."""
    found = []
    for name, column in table.items():
        missing = column.isna()
        if _is_text(column):
            missing |= column.str.lower().isin(MISSING)
        if missing.any():
            found.append(f"{name!r} ({missing.sum():,}, the first in row {_first(missing)})")
    if found:
        raise ValueError(
            f"Values are missing in {', '.join(found)}. "
            "Fill them in, remove those rows, or leave a feature out with `ignore`."
        )


def with_decimal_points(table: pd.DataFrame, semicolons: bool) -> pd.DataFrame:
    """Rewrite decimal commas, unless they could be separators of thousands."""
    texts = {name: column for name, column in table.items() if _is_text(column)}
    commas = {name: column[column.str.contains(",", regex=False)] for name, column in texts.items()}
    commas = {n: c for n, c in commas.items() if len(c) and c.str.fullmatch(COMMA_NUMBER).all()}
    if not commas:
        return table
    name, values = next(iter(commas.items()))
    example = f"Column {name!r} holds {values.iloc[0]!r}"
    if not semicolons and all(values.str.fullmatch(THOUSANDS).all() for values in commas.values()):
        raise ValueError(f"{example}: thousands, or a fraction? Write numbers as 1234 or 1.234.")
    for other, column in texts.items():
        if (points := column.str.fullmatch(r"[+-]?\d*\.\d+")).any():
            raise ValueError(
                f"{example}, but {other!r} holds {column[points].iloc[0]!r}. "
                "Use one decimal mark throughout, and no separator of thousands."
            )
    table = table.copy()
    for name in commas:
        table[name] = texts[name].str.replace(",", ".", regex=False)
    return table


def to_features(column: pd.Series) -> pd.DataFrame:
    """One column of numbers, or for categories a true/false column each, as `get_dummies` names."""
    numbers = _numbers(column)
    if numbers is not None:
        if (huge := ~(numbers.abs() <= np.finfo(np.float32).max)).any():
            raise ValueError(f"{_where(column, huge)}, which is too large for a model. {REMEDY}")
        return numbers.to_frame()
    if column.str.lower().isin(["true", "false"]).all():
        return (column.str.lower() == "true").astype(float).to_frame()
    if column.str.match(r"\W*\d").any():
        # Dates, amounts with units and numbers with a typo must not pass for categories.
        wrong = pd.to_numeric(column, errors="coerce").isna()
        raise ValueError(f"{_where(column, wrong)}, which is not a number. {REMEDY}")
    n_values = column.nunique()
    if n_values > min(MAX_CATEGORIES, len(column) / 2):
        raise ValueError(
            f"Column {column.name!r} holds text with {n_values:,} different values, too many for "
            f"categories (at most {MAX_CATEGORIES}, and half of the rows). {REMEDY}"
        )
    _refuse_spellings(column)
    return pd.get_dummies(column, prefix=str(column.name), dtype=bool)


def to_labels(column: pd.Series) -> np.ndarray:
    """Whole numbers, other numbers or text, as the column has them."""
    n_classes = column.nunique()
    if not 2 <= n_classes <= MAX_CLASSES:
        raise ValueError(
            f"The label column {column.name!r} has {n_classes:,} different value(s), "
            f"but it must hold from 2 to {MAX_CLASSES} classes."
        )
    numbers = None if pd.api.types.is_bool_dtype(column) else _numbers(column)
    if numbers is None:
        _refuse_spellings(column.astype("string"))
        return column.to_numpy(dtype=object).astype(str)
    if numbers.nunique() != n_classes:
        raise ValueError(f"The label column {column.name!r} spells one number in several ways.")
    whole = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.to_numpy(dtype=np.int64 if whole else float)


def _is_text(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column)


def _numbers(column: pd.Series) -> pd.Series | None:
    try:
        return column.astype("float64[pyarrow]").astype(float)
    except ValueError:
        return None


def _refuse_spellings(column: pd.Series) -> None:
    seen: dict[str, str] = {}
    for value in column.unique():
        key = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        if seen.setdefault(key, value) != value:
            raise ValueError(
                f"Column {column.name!r} holds both {seen[key]!r} and {value!r}. "
                "Spell each value one way."
            )


def _first(mask: pd.Series) -> int:
    return int(np.argmax(mask.to_numpy(dtype=bool))) + 1


def _where(column: pd.Series, mask: pd.Series) -> str:
    row = _first(mask)
    return f"Row {row} of column {column.name!r} holds {str(column.iloc[row - 1])[:40]!r}"
