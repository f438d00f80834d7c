"""Agents' fields: taking them apart, putting them together, and the numbers that they hold."""

import dataclasses
import re
import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

_FLOAT, _INT = np.dtype(float), np.dtype(int)


def fields_of(agents: object) -> dict[str, Any]:
    """All that makes up the type, which what a `cached_property` has stored does not."""
    found, cached = vars(agents), _cached(type(agents))  # type: ignore[arg-type]
    return {name: found[name] for name in found if name not in cached} if cached else found


def assembled[A](kind: type[A], fields: dict[str, Any]) -> A:
    """Agents from fields that have been through `__init__` already, and must not go again."""
    agents = object.__new__(kind)
    vars(agents).update(fields)
    return agents


def concatenated[A](blocks: Sequence[A]) -> A:
    """Blocks of one class as a single block."""
    fields = list(map(fields_of, blocks))
    joined = {name: np.concatenate([each[name] for each in fields], axis=-1) for name in fields[0]}
    return assembled(type(blocks[0]), joined)


def follow_annotations(kind: type, fields: dict[str, Any]) -> None:
    """Make floats of the numbers in `float` and `Vector` fields, and integers of the booleans in
    `int` fields. Otherwise `+` would be "or" for booleans, and small integers would overflow."""
    for name, dtype in _numeric(kind):
        values = fields.get(name)
        if getattr(values, "dtype", None) is not dtype and values is not None:
            fields[name] = as_numbers(values, dtype)


def as_numbers(values: Any, dtype: np.dtype = _FLOAT) -> Any:
    """A number, an array or a list of them, as `dtype`. Only booleans become integers, so nothing
    is ever cut off, and what is not a number is left alone."""
    if type(values) in (list, tuple):
        return type(values)(as_numbers(item, dtype) for item in values)
    if isinstance(values, int):
        return float(values) if dtype is _FLOAT else int(values)
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    convertible = "biuf" if dtype is _FLOAT else "b"
    return values.astype(dtype) if kind in convertible and values.dtype != dtype else values


def is_vector(kind: type, name: str) -> bool:
    """Whether the field `name` of a class of agents is annotated as a `Vector`."""
    return "Vector" in _annotations(kind).get(name, ())


@lru_cache(maxsize=64)
def _numeric(kind: type) -> list[tuple[str, np.dtype]]:
    found = []
    for name, words in _annotations(kind).items():
        if words & {"float", "float32", "float64", "floating", "Vector"}:
            found.append((name, _FLOAT))
        elif words & {"int", "int32", "int64", "integer"}:
            found.append((name, _INT))
    return found


@lru_cache(maxsize=64)
def _annotations(kind: type) -> dict[str, set[str]]:
    """The names in each field's annotation, so that `float`, `"float"` and `float | None` agree."""
    found = {}
    for field in dataclasses.fields(kind):
        owner = next(c for c in kind.__mro__ if field.name in getattr(c, "__annotations__", ()))
        found[field.name] = _names_in(field.type, sys.modules.get(owner.__module__))
    return found


def _names_in(annotation: Any, module: object) -> set[str]:
    """Aliases are followed, as from `Money` to `float`."""
    names = set(re.findall(r"\w+", str(annotation)))
    if isinstance(annotation, str):
        meanings = [getattr(module, name) for name in names if hasattr(module, name)]
    else:
        meanings = [getattr(annotation, link, None) for link in ("__value__", "__supertype__")]
    return names.union(*(_names_in(meaning, None) for meaning in meanings if meaning is not None))


@lru_cache(maxsize=64)
def _cached(kind: type) -> set[str]:
    members = (member for owner in kind.__mro__ for member in vars(owner).items())
    return {name for name, it in members if isinstance(it, cached_property)}
