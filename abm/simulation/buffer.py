"""The columns of a batch, which its blocks fill in, each on its own thread."""

import functools
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.blocks import BLOCK
from abm._numerics.compiling import compiled
from abm.core.batch import READS
from abm.errors import InputError

_allocating = threading.Lock()


class BatchBuffer:
    """Columns for so many `agents`, by name. Of a `Batch`'s columns, only `value` and those to
    `keep` are stored."""

    def __init__(self, agents: int, keep: Iterable[str] = READS) -> None:
        self._agents, self._dropped = agents, _dropped(tuple(keep))
        self.columns: dict[str, Array] = {}

    def keeps(self, name: str) -> bool:
        return name not in self._dropped

    def write(self, who: slice | Array, **columns: Any) -> None:
        """Store the values of the agents at the positions `who`, in the order given."""
        for name, values in columns.items():
            if name in self._dropped:
                continue
            if not isinstance(who, slice):
                scatter(self._column(name, values), who, values)
            elif self._agents > BLOCK:
                self._column(name, values)[..., who] = values
            else:  # A view of a private field would give the rest away through its `base`.
                self.columns[name] = values if values.base is None else values.copy()

    def reuse(self, old: str, new: str) -> None:
        """Let the column `new` overwrite `old`: fresh memory for a large batch is slow to get."""
        self.columns[new] = self.columns[old]

    def _column(self, name: str, like: Array) -> Array:
        with _allocating:
            if name not in self.columns:
                self.columns[name] = np.empty((*like.shape[:-1], self._agents), like.dtype)
        require_alike(self.columns[name], like)
        return self.columns[name]


@functools.lru_cache(maxsize=32)
def _dropped(keep: tuple[str, ...]) -> set[str]:
    return {*READS} - {"value", *keep}


def require_alike(one: Array, other: Array) -> None:
    """Of all columns, only the outcomes' shape is the user's to choose."""
    if one.shape[:-1] != other.shape[:-1]:
        counts = " and ".join(
            "×".join(map(str, each.shape[:-1])) or "a single one" for each in (one, other)
        )
        raise InputError(
            f"The outcome must have as many numbers for every group and treatment; got {counts}."
        )


def gathered(pieces: list[tuple[slice | Array, Array]]) -> Array:
    """One column, from the values at each of some positions. Together those run from 0."""
    if len(pieces) == 1:
        return pieces[0][1]
    whole = np.empty(sum(len(values) for _, values in pieces), pieces[0][1].dtype)
    for who, values in pieces:
        whole[who] = values
    return whole


def scatter(target: Array, who: Any, values: Array, first: int = 0) -> None:
    """`target[..., who - first] = values`, several times as fast."""
    if target.dtype.char not in "?bilqfd":
        target[..., who - first] = values
    elif values.size:
        rows = for_kernel(values, target.dtype).reshape(-1, values.shape[-1])
        _scatter(target.reshape(-1, target.shape[-1]), who, rows, first)


@compiled(nogil=True)
def _scatter(target: Array, who: Array, values: Array, first: int) -> None:
    for row in range(len(values)):
        for i in range(len(who)):
            target[row, np.uintp(who[i] - first)] = values[row, i]
