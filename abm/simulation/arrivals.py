"""Each period's newcomers, drawn in as few calls as can be."""

from functools import cached_property

import numpy as np

from abm.agents.agent import Agent, assembled
from abm.agents.beliefs import Myopic
from abm.agents.population import Part, Population, as_block
from abm.blocks import BLOCK
from abm.simulation.sheet import scatter
from abm.streams import Keyed


class Arrivals:
    """Small batches of the usual size are drawn many periods at a time, which changes nobody."""

    def __init__(self, stream: int, usual: int, features: int) -> None:
        self.stream, self._usual = stream, slice(0, usual)
        self._most = BLOCK // (usual * (features + 1))
        self._last: _Crowd | None = None

    def parts(
        self, population: Population, period: int, block: slice, by_group: bool
    ) -> list[Part]:
        """The agents at the positions `block`. It is quicker if groups need not be told apart."""
        source = Keyed.of(self.stream, period, block)
        # Crowds double in length, so that a short run draws few whom it never meets.
        most = min(period, self._most)
        if most < 2 or block != self._usual or not population.independent:
            parts = population.arrive(source, block.start)
            return parts if by_group else joined(parts, source, block)
        periods = 1 << (most.bit_length() - 1)
        first, crowd = period - period % periods, self._last
        if crowd is None or crowd.first != first or crowd.population is not population:
            crowd = self._last = _Crowd(population, self.stream, first, block, periods)
        return crowd.of(period, source, by_group)


class _Crowd:
    """The arrivals of several periods, one after the other."""

    def __init__(
        self, population: Population, stream: int, first: int, block: slice, periods: int
    ) -> None:
        self.population, self.first = population, first
        self._source = Keyed.of(stream, first, block, periods)
        self._groups = population.arrive(self._source)

    @cached_property
    def _joined(self) -> list[Part]:
        return joined(self._groups, self._source, slice(0, self._source.agents))

    def of(self, period: int, source: Keyed, by_group: bool) -> list[Part]:
        low = (period - self.first) * source.agents
        high, parts = low + source.agents, []
        for group, agents, who, *_ in self._groups if by_group else self._joined:
            if isinstance(who, slice):
                return [Part(group, _some(agents, low, high), slice(0, source.agents), source)]
            start, stop = who.searchsorted((low, high)).tolist()
            if stop > start:
                who = who[start:stop] - low
                parts.append(Part(group, _some(agents, start, stop), who, source.among(who)))
        return parts


def _some(agents: Agent, start: int, stop: int) -> Agent:
    fields = {
        name: np.ascontiguousarray(values[..., start:stop]) for name, values in vars(agents).items()
    }
    return as_block(assembled(type(agents), fields), stop - start)


def joined(parts: list[Part], everyone: Keyed, block: slice) -> list[Part]:
    """A block's parts as one, if they differ only in their numbers. Everybody behaves as before,
    and the Python between array operations runs once instead of once for each group."""
    first, kind = parts[0], type(parts[0].agents)
    if isinstance(first.who, slice) or any(
        (type(part.agents), type(part.group.belief)) != (kind, Myopic) for part in parts
    ):
        return parts
    fields = {}
    for name, like in vars(first.agents).items():
        whole = fields[name] = np.empty((*like.shape[:-1], everyone.agents), like.dtype)
        for part in parts:
            piece = vars(part.agents)[name]
            alike = (piece.shape[:-1], piece.dtype) == (like.shape[:-1], like.dtype)
            if not (alike and like.dtype.char in "?ilfd"):
                return parts
            scatter(whole, part.who, piece, block.start)
    return [Part(first.group, as_block(assembled(kind, fields), everyone.agents), block, everyone)]
