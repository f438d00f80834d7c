"""How agents respond in a period: from offers to beliefs, reports and scores.

The simulation, the oracle and traces all go through `PeriodContext.respond`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array, read_only, stacked
from abm._numerics.sums import finite
from abm.agents.agent import Agent, true_features
from abm.agents.beliefs import Belief, Information, Myopic, Signal
from abm.agents.fields import as_numbers, fields_of
from abm.agents.population import Part
from abm.core.distributions import Random
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import InputError, RunError
from abm.scenario.scenario import Scenario

_FLOAT = np.dtype(float)


class Responses(NamedTuple):
    """What one group's members in a block did."""

    part: Part
    """Who they are."""
    draws: Array
    """The z by which each one's offer was perturbed."""
    offered: Belief
    """The rule that each was really offered."""
    shift: Any
    """How far each one's cutoffs were shifted."""
    belief: Belief
    """The rule that each acted on."""
    report: Array
    """(features, agents)"""
    score: Array
    """Before noise."""
    after: Agent
    """The agents once their reports have had any real effect."""

    def noisy_score(self) -> Array:
        noise = self.offered.policy.noise
        if noise is None:
            return self.score
        return self.score + noise.ppf(self.part.source.uniforms("noise", 1)[0])

    def outcome(self, treatment: Array) -> Array:
        return outcome_of(self.after, treatment)


@dataclass(eq=False)
class PeriodContext:
    """What holds for everybody in a period, before anyone reports."""

    world: Scenario
    offer: Offer
    expected: Sequence[float]
    """The allocation's statistics, as they were last seen."""
    cutoff: float
    """The lowest cutoff, as it was announced or last seen; 0 if there is none."""
    statistics: dict[str, float]
    """`expected` as a `Belief` holds it."""
    belief_states: dict[str, tuple[Information, Any]]
    """Each group's way of knowing, and its memory of what was published."""
    published: Array | None = None
    """As in `Signal`. None if all are `Myopic`, and so never look at it."""
    honest: bool = False
    """Whether this is a time before anybody had a reason to manipulate."""

    @classmethod
    def of(
        cls,
        world: Scenario,
        offer: Offer,
        expected: Sequence[float] | None = None,
        announced: float | None = None,
        before: "PeriodContext | None" = None,
        agents: int = 0,
    ) -> "PeriodContext":
        """The context that follows `before`; with none, as if this rule had always stood.

        Agents expect the statistics `expected`, and the cutoff that was `announced` if one was.
        """
        allocation = world.allocation
        expected = allocation.placeholders if expected is None else expected
        cutoff = allocation.lowest_cutoff(expected) or 0.0
        if announced is not None and allocation.competitive:
            cutoff = announced
        only_a_cutoff = len(expected) == len(allocation.cutoff_places) == 1
        statistics = (
            {} if only_a_cutoff else dict(zip(allocation.statistics, expected, strict=True))
        )
        if before and before.published is None and before.world is world:
            return cls(world, offer, expected, cutoff, statistics, before.belief_states)

        published = np.array([*offer.params.tolist(), *statistics.values(), cutoff])[:, None]
        # A group that a shock has stopped from arriving is kept, since its members may linger.
        states = dict(before.belief_states) if before else {}
        for group in world.population.groups:
            known, memory = states.get(group.name, (None, None))
            if known is not group.belief:
                states[group.name] = group.belief, memory if known == group.belief else None
        for name, (way, memory) in states.items():
            states[name] = way, way.remember(memory, published, agents)
        myopic = all(type(way) is Myopic for way, _ in states.values())
        return cls(
            world, offer, expected, cutoff, statistics, states, None if myopic else published
        )

    def respond(self, part: Part, draws: Array | None = None) -> Responses:
        """The agents of `part` get their offers, form beliefs, report, and are scored.

        Offers are perturbed by `draws`, which by default come from the agents' own streams.
        """
        policy, allocation, agents = self.world.policy, self.world.allocation, part.agents
        draws = self.offer.draw(part.source) if draws is None else draws
        shift = self.offer.shifts(draws) if allocation.competitive else 0.0
        rules = self.offer.rules(draws, policy)
        rules.setflags(write=False)
        offered = Belief(policy, allocation, rules, self.cutoff + shift, True, self.statistics)
        belief = self._believe(part, offered)
        shown = _report(agents, belief)
        report = as_features(shown, len(policy.features), part)
        score = _score(report, part, offered)
        after = agents.improve(as_numbers(shown)) if agents.defines("improve") else agents
        return Responses(part, draws, offered, shift, belief, report, score, after)

    def value(self, treatment: Array, outcome: Array) -> Array:
        """Each agent's worth to the planner: the scenario's objective."""
        value = self.world.objective(read_only(treatment), read_only(outcome))
        value = columns(value, len(treatment), "The objective")
        if value.ndim != 1:
            raise InputError(f"The objective must give one number per agent, not {value.shape}.")
        return value

    def _believe(self, part: Part, offered: Belief) -> Belief:
        if self.honest:
            return replace(offered, reacts=False)
        if self.published is None:
            return offered
        way, memory = self.belief_states[part.group.name]
        signal = Signal(offered, self.published, part.who, Random(part.source, "belief"))
        return way.believe(memory, signal)


def outcome_of(agents: Agent, treatment: Array) -> Array:
    """What the planner sees of `agents` afterwards, with the agent axis last."""
    return columns(agents.outcome(read_only(treatment)), len(treatment), "The outcome")


def _report(agents: Agent, belief: Belief) -> Array:
    if belief.reacts is False:
        return true_features(agents, belief)
    report = agents.report(belief)
    if belief.reacts is True:
        return report
    return np.where(belief.reacts, report, true_features(agents, belief))


def _score(report: Array, part: Part, offered: Belief) -> Array:
    policy = offered.policy
    if not isinstance(policy, Linear):
        require_finite(report, "report", part, offered)
    score = columns(policy.score(report, offered.params), part.source.agents, "The policy's score")
    if score.ndim != 1:
        raise InputError(
            f"The policy's score must be one number per agent, not {score.shape}. A feature is"
            " `report[j]`, even if there is only one."
        )
    if not finite(score):  # which a linear score is only if every report is
        require_finite(report, "report", part, offered)
        require_finite(np.where(np.isinf(score), 0, score), "score", part, offered)
    return score


def as_features(values: Any, features: int, part: Part) -> Array:
    """A report or the truth as (features, agents)."""
    what = "The report"
    report = columns(values, part.source.agents, what)
    report = report[None] if report.ndim == 1 else report
    if report.shape[:-1] != (features,):
        raise InputError(f"{what} has {len(report)} feature(s), but the policy scores {features}.")
    return report


def columns(values: Any, agents: int, what: str) -> Array:
    """What a user's function returned, as floats with the agent axis last."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.shape[-1:] == (agents,):
        return values
    if values is None:
        raise InputError(f"{what} is None: is a `return` missing?")
    try:
        array = np.asarray(stacked(values), dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a number for each agent; got {values!r:.80}.") from None
    if array.shape[-1:] == (agents,):
        return array
    if array.shape[-1:] not in ((), (1,)):
        raise InputError(f"{what} has shape {array.shape} for {agents} agents, who come last.")
    return np.repeat(np.atleast_1d(array), agents, axis=-1)


def require_finite(values: Array, what: str, part: Part, offered: Belief) -> None:
    if not finite(values):
        i = int(np.argwhere(~np.isfinite(values))[0][-1])
        fields = ", ".join(f"{name}={value}" for name, value in fields_of(part.agents[i]).items())
        raise RunError(
            f"the {what} is {np.squeeze(values[..., i])} for {type(part.agents).__name__}"
            f"({fields}), who was offered the parameters {offered[i].params}."
        )
