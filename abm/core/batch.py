"""All that a learner may know: the problem, and a batch a period. Neither has a private type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from abm._numerics.arrays import Array, read_only, stacked
from abm._numerics.regression import Fit, regress
from abm.core.allocation import Allocation
from abm.core.arms import ByArm
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.core.statistics import Bound

COLUMNS = ("draws", "reports", "score", "treatment", "outcome", "value")
READS = (*COLUMNS, "ids")
"""All that a learner can ask to be kept of each agent."""
BOUNDED = "bounded"
"""A learner that `reads` this too gets the statistics that have bounds, tabulated by arm."""

type Outcome = Array | dict[str, Array]
"""As a user's functions get it: an array with the agent axis last, or a column for each name."""

type Objective = Callable[..., Array]
"""Each agent's worth to the planner, from (treatment, outcome). It is maximised."""

type OutcomeModel = Callable[[Array, Array, Array], Array]
"""The outcome at another treatment, from (that treatment, the one given, the outcome seen)."""


def as_rows(outcome: Outcome) -> Array:
    """An outcome as a batch holds it. Named ones are rows, in alphabetical order."""
    if isinstance(outcome, Mapping):
        return stacked([outcome[name] for name in sorted(outcome)])
    return outcome


def unaffected(treatment: Array, given: Array, outcome: Array) -> Array:
    """The outcome model of prediction problems: the treatment changes nothing."""
    return outcome


@dataclass(frozen=True, eq=False)
class Problem:
    """What the planner knows before meeting anybody. Learners are given one.

    Args:
        policy: How reports are scored, where the parameters start, and where they may lie.
        allocation: How scores become treatments.
        objective: Each agent's worth to the planner, from (treatment, outcome). None if it needs
            more than those, such as the rule or today's statistics.
        outcome_model: The outcome at another treatment, from (that treatment, the one given, the
            outcome seen). None where that cannot be known: it is affected, or not seen.
        agents: How many agents to expect in a period.
        seed: For a learner that needs random numbers of its own.
        outcome_names: If outcomes have names, those of the rows of a batch's `outcome`.
        constraints: The bounds in which a batch's `statistics` are to stay, by name.

    Example:
        problem = abm.Problem(abm.Linear([1.0]), abm.Direct(), lambda w, y: -((y - w) ** 2))
        abm.Learner().begin(problem, None)  # a learner's first state
    """

    policy: Policy
    allocation: Allocation
    objective: Objective | None
    outcome_model: OutcomeModel | None = unaffected
    agents: int = 1
    seed: int = 0
    outcome_names: tuple[str, ...] = ()
    constraints: Mapping[str, Bound] = field(default_factory=dict)

    def value_at(self, treatment: Array, given: Array, outcome: Array) -> Array:
        """Each agent's objective at another `treatment`, by the outcome model, from the one that
        was `given` and the `outcome` that was seen."""
        assert self.objective is not None and self.outcome_model is not None
        value = self.objective(treatment, self.outcome_model(treatment, given, outcome))
        return np.asarray(value, dtype=float)


@dataclass(frozen=True, eq=False)
class Batch:
    """One period as the planner saw it, for `Learner.tell`. It has no private type.

    Arrays are read-only, and the agent axis comes last. `len(batch)` counts the agents.

    Args:
        problem: What the planner knows.
        offer: The published rule, and how it was perturbed.
        draws: Each agent's perturbation z: (directions, agents).
        reports: What each showed: (features, agents).
        score: Each one's score, noise included.
        treatment: What each got.
        outcome: What was seen of each afterwards.
        value: The objective, agent by agent.
        cutoff: Under competition, the lowest cutoff that cleared, before each agent's own shift.
        expected_cutoff: Under competition, the one announced or last seen when agents reported.
        statistics: The period's public numbers by name: the allocation's, and the scenario's.
        period: Its number, from 1.
        ids: Where agents return, each one's lasting id, if the learner `reads` them.
        opted_out: Where agents can, who did. Their reports and scores are NaN, and their outcomes
            and values 0.
        bounded: If the learner `reads` it, each statistic in `problem.constraints` by arm, in that
            order. Agents' own terms in a statistic can be private, so only these sums are given.

    Example:
        model = abm.Simulation(abm.load_scenario("pricing"), abm.Iterative(), agents=500)
        model.run(1)
        batch = model.period.batch
        batch.regress(batch.value)  # how the objective moves with each perturbation
    """

    problem: Problem
    offer: Offer
    draws: Array
    reports: Array
    score: Array
    treatment: Array
    outcome: Array
    value: Array
    cutoff: float | None = None
    expected_cutoff: float | None = None
    statistics: Mapping[str, float] = field(default_factory=dict)
    period: int = 0
    ids: Array | None = None
    opted_out: Array | None = None
    bounded: ByArm | None = None

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in COLUMNS:
            if (values := fields[name]) is None:
                del fields[name]
            else:
                fields[name] = read_only(values)
        if self.ids is not None:
            fields["ids"] = read_only(self.ids)
        if self.opted_out is not None:
            fields["opted_out"] = read_only(self.opted_out)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> None:
            advice = ": add it to the learner's `reads`" if name in COLUMNS else ""
            raise AttributeError(f"This batch has no '{name}'{advice}.")

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} agents, around the parameters {self.offer.params}>"

    @property
    def outcomes(self) -> dict[str, Array]:
        """Outcomes that have names, by name."""
        return dict(zip(self.problem.outcome_names, self.outcome, strict=False))

    @property
    def participants(self) -> "Batch":
        """The same batch without those who opted out."""
        if self.opted_out is None:
            return self
        rows = np.flatnonzero(~self.opted_out)
        columns = ((name, vars(self).get(name)) for name in READS)
        kept = {name: None if it is None else it.take(rows, axis=-1) for name, it in columns}
        return self.with_columns(**kept, opted_out=None)

    def with_columns(self, **columns: Any) -> "Batch":
        """The same batch, with other values for the `columns` that are named."""
        own: dict[str, Any] = {name: vars(self).get(name) for name in COLUMNS}  # some may be absent
        return replace(self, **own | columns)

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
        """The slopes of each of `responses` on `draws`, with an intercept, and their errors."""
        return regress(self.draws, *responses)
