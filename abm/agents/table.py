"""A population that is the rows of a table."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from abm import tables
from abm._numerics.arrays import Array
from abm._numerics.streams import Source
from abm.agents.agent import Agent
from abm.agents.beliefs import Information
from abm.agents.fields import follow_annotations, is_vector
from abm.agents.population import Group, Population, as_block
from abm.core.distributions import Random, Stream
from abm.errors import InputError, unknown
from abm.tables.text import exact_below

MAX_GROUPS = 100

type Draw = Callable[[Random, Any], Any]
"""A field's values from (random, row), where `row` has the other fields as attributes."""

_rebuilding = ContextVar("rebuilding", default=False)


@contextmanager
def rebuilding_a_stored_run() -> Iterator[None]:
    """Within this, a `Table` that is not told about its column `weight` draws rows by it.

    Such a table is refused otherwise. So a stored run that has one was made by version 0.1, which
    took the column for sampling weights, and only that reading rebuilds the same people.
    """
    token = _rebuilding.set(True)
    try:
        yield
    finally:
        _rebuilding.reset(token)


class Table(Population):
    """A population whose every arrival is a row of a table, drawn with replacement.

    The field `merit` comes from the column `merit`, and a vector `skill` from `skill_1`, `skill_2`
    and so on.

    Args:
        kind: A subclass of `Agent`.
        source: A DataFrame, or the path of a file.
        fields: For fields that come from elsewhere: a column's name, a list of names, a number, or
            a function of (random, row) that draws the field afresh for each arrival.
        group: A column of labels, by default `group` if there is one; or a function of the row; or
            False, for one group.
        weight: A column that makes rows likelier. With True it is the column `weight`, if there is
            one, and with False rows are equally likely. A table with such a column must say which.
        belief: One way of knowing the rule for all, or a dict from groups to theirs.
        missing: Whether a blank cell is allowed, and becomes NaN, as for a `Fitted` policy.

    Example:
        class Borrower(abm.Agent):
            income: float
            cost: float

        people = pd.DataFrame({"income": [20.0, 35.0, 50.0]})
        abm.Table(Borrower, people, {"cost": lambda random, row: random.cost.uniform(1, 2)})
    """

    def __init__(
        self,
        kind: type[Agent],
        source: tables.Source,
        fields: Mapping[str, str | Iterable[str] | float | Draw] | None = None,
        *,
        group: str | Callable[[Any], Any] | Literal[False] | None = None,
        weight: str | bool | None = None,
        belief: Information | Mapping[str, Information] | None = None,
        missing: bool = False,
    ) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Agent)):
            raise InputError(f"A table needs a subclass of abm.Agent first; got {kind!r}.")
        if not isinstance(weight, str | bool | None):
            raise InputError(f"weight is a column's name; got a {type(weight).__name__}.")
        if not (isinstance(group, str | None) or group is False or callable(group)):
            raise InputError(
                f"group is a column's name or a function of the row; got a {type(group).__name__}."
            )
        names = [field.name for field in dataclasses.fields(kind)]
        given = {} if fields is None else dict(fields)
        for name in given.keys() - names:
            raise unknown("field", name, names)
        drawn = {name: how for name, how in given.items() if callable(how)}
        wanted = {name: _listed(given.get(name, name)) for name in names if name not in drawn}
        text = [group] if isinstance(group, str) else ["group"] * ("group" not in names)
        lists = (how if isinstance(how, list | tuple) else [how] for how in wanted.values())
        expect = [each for how in lists for each in how if isinstance(each, str)]
        table = tables.read_table(source, text=text, expect=expect)
        if table.empty:
            raise InputError("The table of agents has no rows.")
        for name in wanted.keys() - given.keys():
            if is_vector(kind, name):
                _require_one_source(table, name)
        read = {name: _field(table, how, missing) for name, how in wanted.items()}
        weights = _weights(table, _weight_column(table, weight, "weight" in expect))
        labels = _labels(table, group, read)

        found = pd.unique(labels[weights > 0]).tolist()
        if len(found) > MAX_GROUPS:
            raise InputError(
                f"The table has {len(found):,} groups; the most is {MAX_GROUPS}. For one group,"
                " give abm.Table group=False."
            )
        beliefs = belief if isinstance(belief, Mapping) else dict.fromkeys(found, belief)
        for name in beliefs.keys() - found:
            raise unknown("group", str(name), found)
        members = {name: np.flatnonzero((labels == name) & (weights > 0)) for name in found}
        self.groups = tuple(
            Rows(kind, _take(read, rows), drawn, weights[rows], name, beliefs.get(name))
            for name, rows in members.items()
        )
        self.shares = tuple(float(weights[rows].sum() / weights.sum()) for rows in members.values())


class Rows(Group):
    """The rows of a table that belong to one group."""

    def __init__(
        self,
        kind: type[Agent],
        read: dict[str, Array],
        drawn: Mapping[str, Draw],
        weights: Array,
        name: str,
        belief: Information | None,
    ) -> None:
        super().__init__(kind, name=name, belief=belief)
        self.read, self.drawn, self.weights = read, drawn, weights / weights.sum()
        self._edges = None if np.ptp(weights) == 0 else np.cumsum(self.weights)[:-1]

    def draw(self, source: Source) -> Agent:
        stream: Stream = Random(source, "table").row
        if self._edges is None:
            return self._agents(stream.integers(0, len(self.weights)), source)
        return self._agents(np.searchsorted(self._edges, stream.uniform()), source)

    def nodes(self, size: int, source: Callable[[int], Source]) -> tuple[Agent, Array, Source]:
        """Every row equally often, so that sums over a table that fits are exact."""
        if len(self.weights) > size > 1:
            order, points = self._alike_together(), source(size)
            lots = Random(points, "table").row.uniform()
            rows = order[np.searchsorted(np.cumsum(self.weights[order])[:-1], lots)]
            return self._agents(rows, points), np.full(size, 1 / size), points
        repeats = 1 << (max(size // len(self.weights), 1).bit_length() - 1)
        rows = np.repeat(np.arange(len(self.weights)), repeats)
        points = source(len(rows))
        return self._agents(rows, points), self.weights[rows] / repeats, points

    def _alike_together(self) -> Array:
        """Rows in the order of a k-d tree, in which evenly spaced ones are a stratified sample."""
        cells = pd.DataFrame(np.vstack([self.weights, *self.read.values()]).T)
        ranks = cells.rank(method="dense", na_option="top")
        return KDTree((ranks - 1) / (ranks.max() - 1).clip(lower=1), 2, balanced_tree=False).indices

    def _agents(self, rows: Array, source: Source) -> Agent:
        fields, random = _take(self.read, rows), Random(source)
        for name, draw in self.drawn.items():
            fields[name] = draw(random, SimpleNamespace(**fields))
            follow_annotations(self.kind, fields)  # the next function may read this field
        return as_block(self.kind(**fields), len(rows))


def _take(fields: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: values.take(rows, axis=-1) for name, values in fields.items()}


def _listed(how: Any) -> Any:
    """Names in any ordered container, such as `frame.columns`, as a list. An array of numbers is
    left to be refused, since it could hold one for each feature or one for each row."""
    if isinstance(how, np.ndarray | pd.Index | pd.Series | KeysView):
        return list(how) if all(isinstance(each, str) for each in how) else how
    return how


def _field(table: pd.DataFrame, how: Any, missing: bool) -> Array:
    if isinstance(how, Real | np.bool_):
        return np.full(len(table), float(how))
    if isinstance(how, list | tuple):
        return np.array([_field(table, each, missing) for each in how])
    if not isinstance(how, str):
        raise InputError(
            "A field comes from a column's name, a list of names, a number, or a function of"
            f" (random, row); got a {type(how).__name__}."
        )
    name = tables.header(how)
    numbered = _numbered(table, name)
    if name in table or not numbered:
        return _column(table, name, missing)
    headers = [numbered.get(j + 1, f"{name}_{j + 1}") for j in range(len(numbered))]
    return np.array([tables.numbers(table, header, missing=missing) for header in headers])


def _column(table: pd.DataFrame, name: str, missing: bool) -> Array:
    """Floats, unless they would round the column's integers, as they do long ids."""
    values = tables.numbers(table, name, missing=missing)
    if table[name].dtype.kind in "iu" and np.abs(values).max() >= exact_below(float):
        return np.array(table[name].tolist(), f"{table[name].dtype.kind}8")
    return values


def _numbered(table: pd.DataFrame, name: str) -> dict[int, str]:
    """The columns `name_1`, `name_2` and so on, by their numbers."""
    pattern = re.compile(rf"{re.escape(name)}[ _-](\d+)")
    return {int(m[1]): m[0] for m in map(pattern.fullmatch, table.columns) if m}


def _require_one_source(table: pd.DataFrame, field: str) -> None:
    name = tables.header(field)
    if name in table and (numbered := list(_numbered(table, name).values())):
        raise InputError(
            f"{table.attrs['source']} has both '{name}' and '{numbered[0]}'. Say which the vector"
            f" comes from, as in abm.Table(..., fields={{'{field}': {numbered}}})."
        )


def _weight_column(table: pd.DataFrame, weight: str | bool | None, is_field: bool) -> str | None:
    """The column of sampling weights, if any. `is_field` is whether a field asked for `weight`."""
    if isinstance(weight, str):
        return weight
    if weight is False or "weight" not in table or (weight is None and is_field):
        return None
    if weight is None and not _rebuilding.get():
        raise InputError(
            f"{table.attrs['source']} has a column 'weight'. Should it make some rows likelier than"
            " others? If so, give abm.Table weight='weight'. If not, as for body weights, give"
            " weight=False."
        )
    return "weight"


def _weights(table: pd.DataFrame, name: str | None) -> Array:
    if name is None:
        return np.ones(len(table))
    weights = tables.numbers(table, tables.header(name))
    if (weights < 0).any() or not weights.any():
        raise InputError(f"The column '{name}' must not be negative, nor all zero.")
    return weights


def _labels(table: pd.DataFrame, group: Any, read: dict[str, Array]) -> Array:
    if callable(group):
        return np.broadcast_to(group(SimpleNamespace(**read)), len(table)).astype(str)
    if group is False or (group is None and "group" not in table):
        return np.full(len(table), "everyone")
    labels = tables.labels(table, tables.header(group or "group")).to_numpy(zero_copy_only=False)
    # "Gamer" and "gamer" are one group, under the spelling that comes first.
    codes, spellings = pd.factorize(labels)
    folded = pd.Series(spellings).str.normalize("NFKC").str.casefold().str.rstrip(".")
    return pd.Series(spellings).groupby(folded).transform("first").to_numpy()[codes]
