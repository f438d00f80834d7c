"""A scenario: the people, the rule, and what the planner wants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from abm._io.signatures import require_takes, required_names
from abm.agents.agent import Agent
from abm.agents.population import Group, Population
from abm.core.allocation import Allocation, Direct
from abm.core.batch import Objective, OutcomeModel
from abm.core.policy import Policy
from abm.core.statistics import Bound, Mean, Statistic
from abm.errors import InputError, require_between, require_count
from abm.learning.learner import Learner
from abm.scenario.statistics import DeclaredStatistics


@dataclass(frozen=True)
class Shock:
    """A lasting change of the world, for a scenario's `shocks`.

    Args:
        period: The first period in which it holds.
        population: Who arrives from then on.
        allocation: What applies from then on: one of the same kind, with other numbers.
        change: A function from agents to agents, which alters those who are here already too.

    Example:
        abm.Shock(50, change=lambda sellers: sellers.replace(cost=sellers.cost / 3))
    """

    period: int
    population: Population | None = None
    allocation: Allocation | None = None
    change: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        require_count("A shock's period", self.period)


@dataclass(frozen=True, eq=False)
class Scenario:
    """Everything that defines a problem. A scenario file's `scenario()` returns one.

    Args:
        population: Who arrives: a `Group`, a `Mixture` or a `Table`.
        policy: How reports are scored, where the parameters start, and where they may lie.
        objective: Each agent's worth to the planner, from (treatment, outcome). It is maximised.
            It may go on to name `rule`, the agent's offer, and today's `statistics`.
        allocation: How scores become treatments. By default the score is the treatment.
        outcome_model: If the treatment affects the outcome, what the planner knows of it: the
            outcome at another treatment, from (that treatment, the one given, the outcome seen).
        learners: Settings for built-in learners, under their names, and learners of your own.
        collectors: More columns for the period table: each function gets the `Period`.
        shocks: Changes of the world along the way.
        turnover: The share of agents who give way to newcomers each period. The rest return.
        arrivals: A period's number of agents, from a NumPy generator and the usual number.
        delay: How many periods late a batch's outcomes reach the planner; or a dict with that
            for each named outcome, where one that is left out comes at once.
        revise_every: The planner makes a new offer only every so many periods.
        selective: Whether outcomes are seen only for those accepted. The others' are NaN.
        agents: How many a period has, in a run that does not say.
        periods: How many such a run has.
        statistics: Public numbers by name, each an `abm.Mean` or arithmetic on means.
        constraints: An `abm.Bound` for each statistic that the planner has to keep within one.

    Example:
        class Seller(abm.Agent):
            clicks: float

            @classmethod
            def draw(cls, random):
                return cls(random.clicks.normal())

            def report(self, belief):
                return self.clicks + belief.weights[0]

            def outcome(self, prediction):
                return self.clicks

        abm.Scenario(
            population=abm.Group(Seller),
            policy=abm.Linear(intercept=0.0, weights=[1.0]),
            objective=lambda prediction, quality: -((quality - prediction) ** 2),
        )
    """

    population: Population
    policy: Policy
    objective: Objective
    allocation: Allocation = field(default_factory=Direct)
    outcome_model: OutcomeModel | None = None
    learners: Mapping[str, Learner] = field(default_factory=dict)
    collectors: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    shocks: Sequence[Shock] = ()
    turnover: float = 1.0
    arrivals: Callable[[np.random.Generator, int], int] | None = None
    delay: int | Mapping[str, int] = 0
    revise_every: int = 1
    selective: bool = False
    agents: int = 1_000
    periods: int = 100
    statistics: Mapping[str, Statistic] = field(default_factory=dict)
    constraints: Mapping[str, Bound] = field(default_factory=dict)

    def __post_init__(self) -> None:
        expected: dict[str, tuple[Any, str]] = {
            "population": (Population, "abm.Group(...), abm.Mixture(...) or abm.Table(...)"),
            "policy": (Policy, "abm.Linear(...) or abm.Policy(...)"),
            "objective": (Callable, "a function of (treatment, outcome)"),
            "allocation": (Allocation, "abm.Direct(), Threshold(...), Capacity(...) or your own"),
            "learners": (Mapping, "a dict from names to learners"),
            "collectors": (Mapping, "a dict from names to functions"),
            "statistics": (Mapping, "a dict from names to abm.Mean(...)"),
            "constraints": (Mapping, "a dict from statistics' names to abm.Bound(...)"),
        }
        for name, (kind, example) in expected.items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"{name} must be {example}; got {getattr(self, name)!r}.")
        for name, learner in self.learners.items():
            if not isinstance(learner, Learner):
                raise InputError(f"learners['{name}'] must be an instance of an abm.Learner.")
        allocation, names = self.allocation, self.allocation.statistics
        if isinstance(names, str) or len(set(names)) < len(names):
            raise InputError(f"statistics must be a tuple of different names; got {names!r}.")
        require_takes(f"{type(allocation).__name__}.treat", allocation.treat, "score", *names)
        require_between("turnover", self.turnover, 0, 1)
        for delay in self.delays:
            require_count("delay", delay, least=0)
        require_count("revise_every", self.revise_every)
        if self.selective and self.allocation.levels is None:
            raise InputError("selective needs an allocation that rejects, such as Threshold.")
        for name in set(names).intersection(self.statistics):
            raise InputError(f"The allocation has a statistic '{name}' already: rename yours.")
        _ = self.bounds  # which refuses a name that no statistic has
        if self.arrivals and (self.turnover < 1 or self.has_network):
            raise InputError("arrivals cannot vary when agents return, or stand on a network.")
        for shock in self.shocks:
            if not isinstance(shock.allocation or self.allocation, type(self.allocation)):
                raise InputError("A shock can change an allocation's numbers, but not its kind.")

    def __repr__(self) -> str:
        return f"<Scenario of {self.population!r} under {self.policy!r} and {self.allocation!r}>"

    def at(self, period: int) -> "Scenario":
        """The world as it stands in `period`, after the shocks so far."""
        for start, world in reversed(self._worlds):
            if start <= period:
                return world
        return self

    def lasting(self, period: int) -> "Scenario":
        """The world of `period` as it would go on for ever, with no further shock."""
        if not self.shocks:
            return self
        return next(world for start, world in reversed(self._lasting_worlds) if start <= period)

    # What the engine needs to know of a scenario, worked out once.

    @property
    def delays(self) -> list[int]:
        """The one `delay`, or that of each outcome that it names."""
        return list(self.delay.values()) if isinstance(self.delay, Mapping) else [self.delay]

    @cached_property
    def declared(self) -> DeclaredStatistics:
        """The `statistics`, with one of each that is taken by group for any group that arrives."""
        names = dict.fromkeys(group.name for group in self._groups)
        return DeclaredStatistics(self.statistics, list(names))

    @cached_property
    def statistic_names(self) -> tuple[str, ...]:
        """Of all public numbers: the allocation's, then the scenario's own."""
        return (*self.allocation.statistics, *self.declared.names)

    @cached_property
    def named_in_beliefs(self) -> tuple[str, ...]:
        """Those that a `Belief` has by name: all but an allocation's only cutoff."""
        only_a_cutoff = len(self.allocation.statistics) == len(self.allocation.cutoff_places) == 1
        return self.statistic_names[only_a_cutoff:]

    @cached_property
    def bounds(self) -> dict[str, Bound]:
        """The `constraints`, under the names in `statistic_names`."""
        return self.declared.bounds(self.constraints, self.allocation.statistics)

    @cached_property
    def objective_asks_for(self) -> tuple[str, ...]:
        """The arguments that the objective names after the treatment and the outcome."""
        return required_names(self.objective)[2:]

    @cached_property
    def has_network(self) -> bool:
        """Whether an agent's position in the batch says who its neighbours are."""
        groups = self.population.groups
        return bool(self.declared.networks) or any(group.belief.by_position for group in groups)

    @cached_property
    def has_opt_outs(self) -> bool:
        """Whether any agent can opt out."""
        return any(kind.defines("opts_out") for kind in self._kinds)

    @cached_property
    def tells_groups_apart(self) -> bool:
        """Whether anything in a period needs each group's members as a block of their own."""
        apart = (not getattr(it, "takes_groups_joined", False) for it in self.collectors.values())
        return any(apart) or self.declared.tell_groups_apart

    @cached_property
    def means_read_today(self) -> list[tuple[Mean, ...]]:
        """Those to be taken before outcomes, and then before the objective, if these read any."""
        steps = []
        if self._reads_statistics("outcome"):
            steps.append(self.declared.known_without("outcome", "value"))
        if "statistics" in self.objective_asks_for:
            steps.append(self.declared.known_without("value"))
        return steps

    @cached_property
    def carry_reads_statistics(self) -> bool:
        """Whether `carry` has to wait until all of a period's statistics are taken."""
        return self._reads_statistics("carry")

    @cached_property
    def statistics_feed_back(self) -> bool:
        """Whether the scenario's own statistics of one period can affect the next."""
        kinds, declared = self._kinds, self.declared
        decide = any(k.defines(name) for k in kinds for name in ("report", "utility", "opts_out"))
        named = {name for kind in kinds for name in kind.asks_for("outcome")}
        named.update(self.objective_asks_for, *(mean.needs for mean in declared.means))
        if self.turnover < 1:
            named.update(*(kind.asks_for("carry") for kind in kinds))
        carried = self.turnover < 1 and "statistics" in named
        return bool(declared.names) and (decide or carried or "rule" in named)

    @cached_property
    def needs_only_outcomes(self) -> bool:
        """Whether, once agents are scored, their outcome under each level of treatment is all that
        the rest of the period needs of them."""
        further = bool(self.statistics or self.has_opt_outs or self.objective_asks_for)
        further = further or self.turnover < 1 or self._reads_statistics("outcome")
        return bool(self.allocation.levels) and not further

    def _reads_statistics(self, method: str) -> bool:
        return any("statistics" in kind.asks_for(method) for kind in self._kinds)

    @cached_property
    def _kinds(self) -> set[type[Agent]]:
        """The classes of the agents who are in this world, or may have stayed on in it."""
        return {group.kind for group in self._groups}

    @property
    def _groups(self) -> list[Group]:
        """Those of the first population, and of any that a shock brings."""
        populations = [self.population, *(s.population for s in self.shocks if s.population)]
        return [group for population in populations for group in population.groups]

    @cached_property
    def _worlds(self) -> list[tuple[int, "Scenario"]]:
        return self._after(self.shocks)

    @cached_property
    def _lasting_worlds(self) -> list[tuple[int, "Scenario"]]:
        # Where nobody ever leaves, nobody of another population arrives.
        shocks = [each if self.turnover else replace(each, population=None) for each in self.shocks]
        return self._after([Shock(1), *shocks])

    def _after(self, shocks: Sequence[Shock]) -> list[tuple[int, "Scenario"]]:
        """The world from each of `shocks` on, with the period in which it begins."""
        worlds, world = [], self
        for shock in sorted(shocks, key=lambda shock: shock.period):
            population = shock.population or world.population
            world = replace(
                world,
                population=population.changed(shock.change) if shock.change else population,
                allocation=shock.allocation or world.allocation,
                shocks=(),
                statistics={},
                constraints={},
            )
            # Every world has the same statistics, though some groups may be missing from it.
            shared = ("statistics", "constraints", "declared", "bounds", "_kinds")
            vars(world).update({name: getattr(self, name) for name in shared})
            worlds.append((shock.period, world))
        return worlds
