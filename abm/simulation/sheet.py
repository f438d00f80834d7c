"""The arrays into which blocks write a period."""

import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from abm.arrays import Array, for_kernel
from abm.batch import COLUMNS
from abm.blocks import BLOCK
from abm.compiling import compiled
from abm.errors import InputError


class Sheet:
    """Whole-batch columns by name. Of the public ones, only `value` and those to `keep` are stored.

    New memory costs a page fault for every few hundred agents, so a column's memory serves again
    in the next period, unless somebody still holds a view of it.
    """

    def __init__(self, keep: Iterable[str] = COLUMNS) -> None:
        self._dropped = set(COLUMNS) - {"value", *keep}
        self.columns: dict[str, Array] = {}
        self._agents = 0
        self._spare: dict[str, tuple[Array, weakref.ref[Array]]] = {}
        self._lock = threading.Lock()

    def open(self, agents: int) -> None:
        self.columns, self._agents = {}, agents

    def write(self, who: slice | Array, **columns: Array) -> None:
        for name in columns.keys() - self._dropped:
            values = columns[name]
            if not isinstance(who, slice):
                scatter(self._column(name, values), who, values)
            elif self._agents > BLOCK:
                self._column(name, values)[..., who] = values
            else:  # A view of a private field would give the rest away through its `base`.
                self.columns[name] = values if values.base is None else values.copy()

    def overwrite(self, **successors: str) -> None:
        """Let new columns take the memory of some that each block reads just before it writes."""
        for old, new in successors.items():
            if self._agents > BLOCK and self.columns[old].ndim == 1 and new not in self._dropped:
                self.columns[new] = self.columns[old]

    def _column(self, name: str, like: Array) -> Array:
        with self._lock:
            if name not in self.columns:
                self.columns[name] = self._lend(name, (*like.shape[:-1], self._agents), like.dtype)
        _require_alike(self.columns[name], like)
        return self.columns[name]

    def _lend(self, name: str, shape: tuple[int, ...], dtype: Any) -> Array:
        memory, lent = self._spare.get(name, (None, None))
        if memory is None or lent is None or lent() is not None or memory.shape != shape:
            memory = np.empty(shape, dtype)
        # Every view of `loan` keeps it alive: the weak reference tells when all are gone.
        loan = np.asarray(memory.data)
        self._spare[name] = memory, weakref.ref(loan)
        return loan


def _require_alike(one: Array, other: Array) -> None:
    """Of all columns, only the outcomes' shape is the user's to choose."""
    if one.shape[:-1] != other.shape[:-1]:
        counts = " and ".join(
            "×".join(map(str, each.shape[:-1])) or "a single one" for each in (one, other)
        )
        raise InputError(
            f"The outcome must have as many numbers for every group and treatment; got {counts}."
        )


def either(treatment: Array, if_in: Array, if_out: Array) -> Array:
    """`np.where`, without the branch that a random treatment makes it mispredict."""
    _require_alike(if_in, if_out)
    out = np.empty(if_in.shape)
    _either(out.reshape(-1, len(treatment)), treatment, _rows(if_in), _rows(if_out))
    return out


def gathered(pieces: list[tuple[slice | Array, Array]]) -> Array:
    """One column, from the values at each of some positions. Together those run from 0."""
    if len(pieces) == 1:
        return pieces[0][1]
    whole = np.empty(sum(len(values) for _, values in pieces))
    for who, values in pieces:
        whole[who] = values
    return whole


def scatter(target: Array, who: Any, values: Array, first: int = 0) -> None:
    """`target[..., who - first] = values`, several times as fast."""
    if values.size:
        _scatter(target.reshape(-1, target.shape[-1]), who, _rows(values), first)


def _rows(values: Array) -> Array:
    return for_kernel(values, None).reshape(-1, values.shape[-1])


@compiled(nogil=True)
def _either(out: Array, treatment: Array, if_in: Array, if_out: Array) -> None:
    for row in range(len(out)):
        for i in range(len(treatment)):
            inside, outside = if_in[row, i], if_out[row, i]
            out[row, i] = inside if treatment[i] > 0 else outside


@compiled(nogil=True)
def _scatter(target: Array, who: Array, values: Array, first: int) -> None:
    for row in range(len(values)):
        for i in range(len(who)):
            target[row, np.uintp(who[i] - first)] = values[row, i]
