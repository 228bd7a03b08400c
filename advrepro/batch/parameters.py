"""A notebook's parameters: their names and types, and values that arrive as text."""

import ast
import json
import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

PROFILES = ("quick", "paper")
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
WANTED = {"int": "a whole number, 0 or more", "float": "a number", "bool": "true or false"}


def declared(source: str) -> dict[str, str]:
    """The type of each parameter that a cell declares, such as "int" or "list[str]"."""
    return {
        ast.unparse(line.target): ast.unparse(line.annotation).removesuffix(" | None")
        for line in ast.parse(source).body
        if isinstance(line, ast.AnnAssign)
    }


def kind_of(*examples: Any) -> str:
    """The narrowest type that describes all of the examples, None aside: text if there is none."""
    values = [value for value in examples if value is not None]
    if values and all(isinstance(value, list | tuple | range) for value in values):
        return f"list[{kind_of(*(item for value in values for item in value))}]"
    for kind, base in (("str", str), ("bool", bool), ("int", Integral), ("float", Real)):
        if all(isinstance(value, base) for value in values):
            return kind
    return "object"


def parse(name: str, value: Any, kind: str) -> Any:
    """`value` as the type `kind`. Text is parsed, and one item stands for a list of one."""
    if kind.startswith("list["):
        items = _split(value) if isinstance(value, str) else value
        return [
            parse(name, item, kind[5:-1])
            for item in (items if isinstance(items, Iterable) else [items])
        ]
    if kind == "str" and isinstance(value, str | os.PathLike | Real):
        return str(value)
    if kind not in ("str", *WANTED):
        return value
    text = str(value).strip().lower()
    if kind == "bool" and text in TRUTH:
        return TRUTH[text]
    if kind in ("int", "float") and text.isdecimal():
        return int(text)
    if kind == "float" and "nan" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    raise ValueError(f"Parameter {name!r} takes {WANTED.get(kind, 'text')}, not {value!r}.")


def _split(text: str) -> list[Any]:
    """The items of `["a", "b"]`, `[a, b]` or `a,b`. A file's name may hold commas."""
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a very long text)
        return [text]
    if text.startswith("["):
        try:
            return json.loads(text)
        except ValueError:
            text = text[1:].removesuffix("]")
    return [item.strip().strip("'\"") for item in text.split(",") if item.strip()]
