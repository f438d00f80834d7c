"""All that a learner may know: the problem, and a batch a period. Neither has a private type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from abm._numerics.arrays import Array, read_only
from abm._numerics.regression import Fit, regress
from abm.core.allocation import Allocation
from abm.core.offer import Offer
from abm.core.policy import Policy

COLUMNS = ("draws", "reports", "score", "treatment", "outcome", "value")

type Objective = Callable[[Array, Array], Array]
"""Each agent's worth to the planner, from (treatment, outcome). It is maximised."""

type OutcomeModel = Callable[[Array, Array, Array], Array]
"""The outcome at another treatment, from (that treatment, the one given, the outcome seen)."""


def unaffected(treatment: Array, given: Array, outcome: Array) -> Array:
    """The outcome model of prediction problems: the treatment changes nothing."""
    return outcome


@dataclass(frozen=True, eq=False)
class Problem:
    """What the planner knows before meeting anybody."""

    policy: Policy
    allocation: Allocation
    objective: Objective
    outcome_model: OutcomeModel | None = unaffected
    """None when outcomes at other treatments cannot be known: they are affected, or not seen."""
    agents: int = 1
    """How many agents to expect in a period."""
    seed: int = 0
    """For a learner that needs random numbers of its own."""

    def value_at(self, treatment: Array, given: Array, outcome: Array) -> Array:
        """Each agent's objective at another `treatment`, by the outcome model."""
        assert self.outcome_model is not None
        value = self.objective(treatment, self.outcome_model(treatment, given, outcome))
        return np.asarray(value, dtype=float)


@dataclass(frozen=True, eq=False)
class Batch:
    """One period as the planner saw it. Arrays are read-only, with the agent axis last."""

    problem: Problem
    offer: Offer
    draws: Array
    """Each agent's perturbation z: (directions, agents)."""
    reports: Array
    """(features, agents)"""
    score: Array
    """Noise included."""
    treatment: Array
    outcome: Array
    value: Array
    """The objective, agent by agent."""
    cutoff: float | None = None
    """Under a capacity, the cutoff that filled the seats, before each agent's own shift."""
    expected_cutoff: float | None = None
    """Under a capacity, the cutoff that was announced or last seen when agents reported."""
    statistics: tuple[float, ...] = ()
    """The public numbers into which the allocation cleared this batch, in the order of its
    names."""

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in COLUMNS:
            if (values := fields.pop(name)) is not None:
                fields[name] = read_only(values)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> None:
            advice = ": add it to the learner's `reads`" if name in COLUMNS else ""
            raise AttributeError(f"This batch has no '{name}'{advice}.")

    def __len__(self) -> int:
        return len(self.value)

    @cached_property
    def offers(self) -> Array:
        """Each agent's parameters: (parameters, agents)."""
        rules = self.offer.rules(self.draws, self.problem.policy)
        return np.broadcast_to(rules, (len(rules), len(self)))

    @cached_property
    def shifts(self) -> Array:
        """Each agent's shift of the cutoff."""
        return np.broadcast_to(self.offer.shifts(self.draws), len(self))

    def regress(self, *responses: Array) -> Fit:
        """Slopes of each response on `draws`, with an intercept."""
        return regress(self.draws, *responses)
