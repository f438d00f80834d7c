"""Each period's newcomers, drawn in as few calls as can be."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.streams import Keyed, Source
from abm.agents.agent import Agent
from abm.agents.beliefs import Myopic
from abm.agents.fields import assembled, fields_of
from abm.agents.population import Part, Population, as_block
from abm.simulation.buffer import scatter

_AHEAD = 48_000
"""About the most numbers, for each feature, that drawing ahead can leave in cache."""


class Arrivals:
    """Small batches of the usual size are drawn many periods at a time, which changes nobody."""

    def __init__(self, stream: int, usual: int, features: int) -> None:
        self.stream, self._usual = stream, slice(0, usual)
        self._most = _AHEAD // (usual * max(features, 1))
        self._ahead: _DrawnAhead | None = None

    def parts(
        self, population: Population, period: int, block: slice, by_group: bool
    ) -> list[Part]:
        """The agents at the positions `block`. It is quicker if groups need not be told apart."""
        if self._most < 2 or period < 2 or block != self._usual or not population.independent:
            source = Keyed.of(self.stream, period, block)
            parts = population.arrive(source, block.start)
            return parts if by_group else joined(parts, source, block)
        ahead = self._ahead
        if not (ahead and period in ahead.periods and ahead.population is population):
            # Stretches double in length, so that a short run draws few whom it never meets.
            length = 1 << (min(period, self._most).bit_length() - 1)
            first = period - period % length
            periods = range(first, first + length)
            ahead = self._ahead = _DrawnAhead(population, self.stream, periods, block)
        return (ahead.by_group if by_group else ahead.joined)[period - ahead.periods.start]


class _DrawnAhead:
    """The arrivals of several periods: drawn as one block, then cut into each period's parts."""

    def __init__(self, population: Population, stream: int, periods: range, block: slice) -> None:
        self.population, self.periods = population, periods
        self._all = Keyed.of(stream, periods.start, block, len(periods))
        self._each = [Keyed.of(stream, period, block) for period in periods]
        self._groups = population.arrive(self._all)

    @cached_property
    def by_group(self) -> list[list[Part]]:
        return self._cut(self._groups)

    @cached_property
    def joined(self) -> list[list[Part]]:
        as_one = joined(self._groups, self._all, slice(0, self._all.agents))
        return self.by_group if as_one is self._groups else self._cut(as_one)

    def _cut(self, parts: list[Part]) -> list[list[Part]]:
        size, (group, agents, who, *_) = self._each[0].agents, parts[0]
        edges = range(0, self._all.agents + 1, size)
        if isinstance(who, slice):
            pieces = zip(_pieces(agents, edges), self._each, strict=True)
            return [[Part(group, some, slice(0, size), source)] for some, source in pieces]
        periods: list[list[Part]] = [[] for _ in self._each]
        for group, agents, who, *_ in parts:
            assert not isinstance(who, slice)
            ends = who.searchsorted(edges).tolist()
            for k, some in enumerate(_pieces(agents, ends)):
                if len(rows := who[ends[k] : ends[k + 1]] - edges[k]):
                    periods[k].append(Part(group, some, rows, self._each[k].among(rows)))
        return periods


def _pieces(agents: Agent, ends: Sequence[int]) -> Iterator[Agent]:
    cuts, fields = list(map(slice, ends, ends[1:])), fields_of(agents)
    sliced = [(name, _sliced(values, cuts)) for name, values in fields.items()]
    for k in range(len(cuts)):
        yield assembled(type(agents), {name: pieces[k] for name, pieces in sliced})


def _sliced(values: Array, cuts: list[slice]) -> list[Array]:
    """Each slice is contiguous, as kernels want it."""
    if values.ndim > 1:
        return [for_kernel(values[..., cut], None) for cut in cuts]
    values = for_kernel(values, None)
    return [values[cut] for cut in cuts]


def joined(parts: list[Part], everyone: Source, block: slice) -> list[Part]:
    """A block's parts as one, if they differ only in their numbers. Everybody behaves as before,
    and the Python between array operations runs once instead of once for each group."""
    first, kind = parts[0], type(parts[0].agents)
    if isinstance(first.who, slice) or any(
        (type(part.agents), type(part.group.belief)) != (kind, Myopic) for part in parts
    ):
        return parts
    fields = {}
    for name, like in fields_of(first.agents).items():
        whole = fields[name] = np.empty((*like.shape[:-1], everyone.agents), like.dtype)
        for part in parts:
            piece = fields_of(part.agents)[name]
            alike = (piece.shape[:-1], piece.dtype) == (like.shape[:-1], like.dtype)
            if not (alike and like.dtype.char in "?ilfd"):
                return parts
            scatter(whole, part.who, piece, block.start)
    return [Part(first.group, as_block(assembled(kind, fields), everyone.agents), block, everyone)]
