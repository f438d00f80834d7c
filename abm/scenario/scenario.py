"""A scenario: the people, the rule, and what the planner wants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from abm._io.signatures import require_takes
from abm.agents.population import Population
from abm.core.allocation import Allocation, Direct
from abm.core.batch import Objective, OutcomeModel
from abm.core.policy import Policy
from abm.errors import InputError, require_between, require_count
from abm.learning.learner import Learner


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
        allocation: How scores become treatments. By default the score is the treatment.
        outcome_model: If the treatment affects the outcome, what the planner knows of it: the
            outcome at another treatment, from (that treatment, the one given, the outcome seen).
        learners: Settings for built-in learners, under their names, and learners of your own.
        collectors: More columns for the period table: each function gets the `Period`.
        shocks: Changes of the world along the way.
        turnover: The share of agents who give way to newcomers each period. The rest return.
        arrivals: A period's number of agents, from a NumPy generator and the usual number.
        delay: How many periods late a batch's outcomes reach the planner.
        revise_every: The planner makes a new offer only every so many periods.
        selective: Whether outcomes are seen only for those accepted. The others' are NaN.
        agents: How many a period has, in a run that does not say.
        periods: How many such a run has.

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
    delay: int = 0
    revise_every: int = 1
    selective: bool = False
    agents: int = 1_000
    periods: int = 100

    def __post_init__(self) -> None:
        expected: dict[str, tuple[Any, str]] = {
            "population": (Population, "abm.Group(...), abm.Mixture(...) or abm.Table(...)"),
            "policy": (Policy, "abm.Linear(...) or abm.Policy(...)"),
            "objective": (Callable, "a function of (treatment, outcome)"),
            "allocation": (Allocation, "abm.Direct(), Threshold(...), Capacity(...) or your own"),
            "learners": (Mapping, "a dict from names to learners"),
            "collectors": (Mapping, "a dict from names to functions"),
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
        require_count("delay", self.delay, least=0)
        require_count("revise_every", self.revise_every)
        if self.selective and self.allocation.levels is None:
            raise InputError("selective needs an allocation that rejects, such as Threshold.")
        lasting = self.turnover < 1 or any(g.belief.by_position for g in self.population.groups)
        if self.arrivals and lasting:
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

    @cached_property
    def _worlds(self) -> list[tuple[int, "Scenario"]]:
        worlds, world = [], self
        for shock in sorted(self.shocks, key=lambda shock: shock.period):
            population = shock.population or world.population
            world = replace(
                world,
                population=population.changed(shock.change) if shock.change else population,
                allocation=shock.allocation or world.allocation,
                shocks=(),
            )
            worlds.append((shock.period, world))
        return worlds
