"""Populations: who arrives each period."""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array, column, constant, positions, stacked
from abm._numerics.compiling import compiled
from abm._numerics.streams import Keyed, Places, Source, key
from abm.agents.agent import Agent
from abm.agents.beliefs import Information, Myopic
from abm.agents.fields import fields_of, follow_annotations
from abm.core.distributions import Random
from abm.errors import InputError, require_between


class Part(NamedTuple):
    """The members of one group within a block."""

    group: "Group"
    agents: Agent
    who: slice | Array
    """Their positions in the batch."""
    source: Source
    ids: Array | None = None
    """Who they are, if they return. Otherwise an agent is known by period and position."""


class Population:
    """Groups, and the share of arrivals that each makes up."""

    groups: tuple["Group", ...]
    shares: tuple[float, ...]

    def arrive(self, everyone: Places, first: int = 0) -> list[Part]:
        """The agents of a source, who stand at the positions from `first`. Groups are interleaved
        at random, so that a position tells a learner nothing."""
        if len(self.groups) == 1:
            who = slice(first, first + everyone.agents)
            return [Part(self.groups[0], self.groups[0].draw(everyone), who, everyone)]
        lots = everyone.uniforms("group", 1)[0]
        order, ends = np.empty(len(lots), np.intp), np.zeros(len(self.groups) + 1, np.intp)
        _sort(order, ends, lots, np.cumsum(self.shares))
        parts = []
        for group, (start, stop) in zip(self.groups, pairwise(ends.tolist()), strict=True):
            if stop > start:
                rows = order[start:stop]
                source = everyone.among(rows)
                parts.append(Part(group, group.draw(source), rows + first, source))
        return parts

    def members(self, everyone: Source) -> dict[str, Array]:
        """By each group's name, which of the agents of a source would `arrive` in it."""
        lots, ends = everyone.uniforms("group", 1)[0], [*np.cumsum(self.shares)[:-1], np.inf]
        ranges = zip(self.groups, pairwise([0.0, *ends]), strict=True)
        return {group.name: (low <= lots) & (lots < high) for group, (low, high) in ranges}

    def arrive_at(self, everyone: Keyed, rows: Array, first: int = 0) -> list[Part]:
        """Those of `arrive(everyone, first)` who stand at `rows`, counted from `first`."""
        if not len(rows):
            return []
        if self.independent:  # so nobody else need be drawn
            places = rows + first
            return [
                part._replace(who=places[part.who]) for part in self.arrive(everyone.among(rows))
            ]
        found = []
        for group, agents, who, source, _ in self.arrive(everyone, first):
            if len(own := np.flatnonzero(np.isin(positions(who) - first, rows))):
                found.append(Part(group, agents[own], positions(who)[own], source))
        return found

    @cached_property
    def independent(self) -> bool:
        """Whether types are the same whoever is drawn alongside. Ranks, say, are not."""
        many, few = Keyed(0, 0, 61), Keyed(0, 30, 23)
        return all(
            np.array_equal(among[..., 30:53], alone, equal_nan=alone.dtype.kind == "f")
            for group in self.groups
            for among, alone in zip(*(fields_of(group.draw(s)).values() for s in (many, few)))  # noqa: B905
        )

    def changed(self, change: Callable[[Agent], Agent]) -> "Population":
        """The same population, with `change` made to everyone who arrives."""
        population = Population()
        population.groups = tuple(_Changed(group, change) for group in self.groups)
        population.shares = self.shares
        return population

    def __getitem__(self, position: int) -> Agent:
        """An individual, to look at or to try a method on."""
        return self.arrive(Keyed(key("example"), position, 1))[0].agents[0]

    __iter__ = None  # there is no last agent

    def __repr__(self) -> str:
        groups = zip(self.groups, self.shares, strict=True)
        listed = ", ".join(f"{g.name}: {share:.3g} of {g.kind.__name__}" for g, share in groups)
        return f"<{type(self).__name__} {listed}>"


class Group(Population):
    """Agents of one class, who share a way of knowing the rule.

    Args:
        kind: A subclass of `Agent`, with a class method `draw`.
        name: What tables and traces call the group.
        belief: How its members learn the rule, such as `abm.Lagged(1)`. By default they know it.
        **settings: Passed on to `kind.draw(random, **settings)`.

    Example:
        class Buyer(abm.Agent):
            value: float

            @classmethod
            def draw(cls, random, mean):
                return cls(random.value.normal(mean))

        abm.Group(Buyer, mean=10.0, belief=abm.Lagged(1))
    """

    def __init__(
        self,
        kind: type[Agent],
        /,
        *,
        name: str = "everyone",
        belief: Information | None = None,
        **settings: Any,
    ) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Agent)):
            raise InputError(f"A group needs a subclass of abm.Agent; got {kind!r}.")
        if not isinstance(belief, Information | None):
            raise InputError(f"belief must be like abm.Lagged(1); got {belief!r}.")
        self.kind, self.name, self.settings = kind, name, settings
        self.belief = belief or Myopic()
        self.groups, self.shares = (self,), (1.0,)

    def draw(self, source: Source) -> Agent:
        """A block of agents, made from the random numbers of `source`."""
        return as_block(self.kind.draw(Random(source), **self.settings), source.agents)

    def nodes(self, size: int, source: Callable[[int], Source]) -> tuple[Agent, Array, Source]:
        """About `size` agents with weights that stand for the whole group, for the oracle.

        `source` makes quasi-random points, given how many. They are returned too.
        """
        points = source(size)
        return self.draw(points), np.full(size, 1 / size), points

    def __repr__(self) -> str:
        given = {"name": self.name, "belief": self.belief} | self.settings
        listed = ", ".join(f"{name}={value!r}" for name, value in given.items())
        return f"Group({self.kind.__name__}, {listed})"


class _Changed(Group):
    def __init__(self, group: Group, change: Callable[[Agent], Agent]) -> None:
        super().__init__(group.kind, name=group.name, belief=group.belief)
        self._group, self._change = group, change

    def draw(self, source: Source) -> Agent:
        return as_block(self._change(self._group.draw(source)), source.agents)

    def nodes(self, size: int, source: Callable[[int], Source]) -> tuple[Agent, Array, Source]:
        agents, weights, points = self._group.nodes(size, source)
        return as_block(self._change(agents), len(weights)), weights, points


class Mixture(Population):
    """Several populations, each making up a share of the arrivals.

    Args:
        **members: For each name, a pair of a share and a population. The shares add up to 1.

    Example:
        class Student(abm.Agent):
            cost: float

            @classmethod
            def draw(cls, random, cost):
                return cls(cost)

        abm.Mixture(
            gamers=(0.2, abm.Group(Student, cost=0.1)),
            naturals=(0.8, abm.Group(Student, cost=10.0)),
        )
    """

    def __init__(self, **members: tuple[float, Population]) -> None:
        groups, shares = [], []
        for name, member in members.items():
            if not (isinstance(member, tuple) and isinstance(member[-1], Population)):
                raise InputError(f"Write a mixture's member as {name}=(share, population).")
            require_between(f"The share of {name}", member[0], 0, 1)
        for name, (share, population) in members.items():
            for group, within in zip(population.groups, population.shares, strict=True):
                if share * within > 0:
                    named = copy.copy(group)
                    named.name = name if len(population.groups) == 1 else f"{name}/{group.name}"
                    named.groups = (named,)
                    groups.append(named)
                    shares.append(share * within)
        if not math.isclose(sum(shares), 1, abs_tol=1e-9):
            raise InputError(f"A mixture's shares must add up to 1, not {sum(shares):g}.")
        self.groups, self.shares = tuple(groups), tuple(shares)


def as_block(agents: Agent, size: int) -> Agent:
    """`agents` with every field a read-only column of `size`. Constants are spread over them."""
    if not isinstance(agents, Agent):
        raise InputError(f"Expected agents, as from `return cls(...)`; got {agents!r}.")
    follow_annotations(type(agents), vars(agents))  # a class may have an `__init__` of its own
    for name, values in fields_of(agents).items():
        if isinstance(values, np.ndarray) and values.shape[-1:] == (size,):
            values.setflags(write=False)  # so that `report += ...` cannot change a type
            continue
        if type(values) is float:
            vars(agents)[name] = constant(values, size)
            continue
        if isinstance(values, list | tuple) and any(np.ndim(value) for value in values):
            values = stacked(values)
        values = np.asarray(column(values))
        if values.shape[-1:] not in ((), (1,), (size,)):
            raise InputError(
                f"{type(agents).__name__}.{name} has shape {values.shape} for {size} agents. The"
                " agent axis comes last; for one value per feature, use a list."
            )
        vars(agents)[name] = np.broadcast_to(values, (*values.shape[:-1], size))
    return agents


@compiled(nogil=True)
def _sort(order: Array, ends: Array, lots: Array, edges: Array) -> None:
    """A counting sort by group: those of group g come to be `order[ends[g] : ends[g + 1]]`."""
    groups = np.zeros(len(lots), np.uint16)
    for g in range(len(edges) - 1):
        edge, later = edges[g], 0
        for i in range(len(lots)):
            groups[i] += lots[i] >= edge
            later += lots[i] >= edge
        ends[g + 2] = len(lots) - later
    for i in range(len(lots)):
        slot = np.uintp(groups[i]) + np.uintp(1)
        order[np.uintp(ends[slot])] = i
        ends[slot] += 1
