"""How agents respond in a period: from offers to beliefs, reports and scores.

The simulation, the oracle and traces all go through `PeriodContext.respond`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array, for_kernel, read_only, stacked
from abm._numerics.sums import finite, within
from abm.agents.agent import Agent, true_features
from abm.agents.beliefs import Belief, Information, Myopic, Signal
from abm.agents.fields import as_numbers
from abm.agents.population import Part
from abm.core.batch import Outcome
from abm.core.clearing import Clearing
from abm.core.distributions import Random
from abm.core.offer import Offer
from abm.core.policy import Linear, Policy
from abm.errors import InputError
from abm.scenario.scenario import Scenario
from abm.simulation.checks import columns, require_finite, with_feature_axis
from abm.simulation.today import Today, own_view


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
    flat: bool
    """Whether their own methods take their one feature without a feature axis."""
    opted_out: Array | None
    """None for a class of agents who never do."""

    def noisy_score(self) -> Array:
        noise = self.offered.policy.noise
        if noise is None:
            return self.score
        return self.score + noise.ppf(self.part.source.uniforms("noise", 1)[0])


class _Choice(NamedTuple):
    """The start of `Responses`, before it is known who opts out."""

    part: Part
    draws: Array
    offered: Belief
    shift: Any
    belief: Belief
    shown: Array
    """The report, as the agents' own method gave it."""


@dataclass(eq=False)
class PeriodContext:
    """What holds for everybody in a period, before anyone reports."""

    world: Scenario
    offer: Offer
    expected: Sequence[float]
    """The statistics as they were last seen, in the order of `Scenario.statistic_names`."""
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
    randomised: bool = False
    """Whether the lowest and highest treatments are given at random, as in a trial."""
    local: Mapping[str, Array] = field(default_factory=dict)
    """The statistics over neighbours as they were last seen, with a value for each position."""
    policies: tuple[Policy, ...] = ()
    """Once a learner has published its own model: those of the latest periods, today's last."""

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
        Placeholders stand for the scenario's own, if only the allocation's are given.
        """
        allocation, cleared = world.allocation, len(world.allocation.statistics)
        expected = allocation.placeholders if expected is None else expected
        statistics = {}
        if world.named_in_beliefs:
            if len(expected) == cleared:
                expected = (*expected, *world.declared.placeholders)
            named = dict(zip(world.statistic_names, expected, strict=True))
            statistics = {name: named[name] for name in world.named_in_beliefs}
        if announced is not None and cleared:
            cutoff = announced
        elif before and before.world is world and not cleared:
            cutoff = before.cutoff
        else:
            cutoff = allocation.lowest_cutoff(expected[:cleared]) or 0.0
        refitted = offer.policy or (before and before.policies)
        if before and before.published is None and before.world is world and not refitted:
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
        context = cls(
            world, offer, expected, cutoff, statistics, states, None if myopic else published
        )
        if refitted:
            earlier = (before.policies if before else ()) or (world.policy,)
            longest = max(_lag(way) for way, _ in states.values())
            context.policies = (*earlier, offer.policy or world.policy)[-longest - 1 :]
        return context

    def respond(self, part: Part, draws: Array | None = None) -> Responses:
        """The agents of `part` get their offers, form beliefs, report or opt out, and are scored.

        Offers are perturbed by `draws`, which by default come from the agents' own streams.
        """
        choice, opted_out = self._choose(part, draws), None
        if part.agents.defines("opts_out"):
            opted_out = part.source.uniforms("opts_out", 1)[0] < _chance_of_opting_out(choice)
        return _scored(choice, opted_out)

    def respond_every_way(
        self, part: Part, draws: Array | None = None
    ) -> list[tuple[Responses, Array | float]]:
        """As `respond`, but with no draw of who opts out: both ways, each with its chance."""
        choice = self._choose(part, draws)
        if not part.agents.defines("opts_out"):
            return [(_scored(choice, None), 1.0)]
        chance, size = _chance_of_opting_out(choice), part.source.agents
        ways = (False, 1 - chance), (True, chance)
        return [(_scored(choice, np.full(size, out)), share) for out, share in ways]

    def as_expected(self) -> Today:
        """The public side of a period in which every statistic turns out as it was expected."""
        cleared = len(self.world.allocation.statistics)
        today = Today(self.world, Clearing(tuple(self.expected[:cleared])))
        today.declared = dict(zip(self.world.declared.names, self.expected[cleared:], strict=True))
        return today

    def value(
        self, treatment: Array, outcome: Outcome, more: Mapping[str, Any] | None = None
    ) -> Array:
        """The scenario's objective of each agent. `more` has any further arguments that it
        names."""
        seen = outcome if type(outcome) is dict else read_only(outcome)  # type: ignore[arg-type]
        value = self.world.objective(read_only(treatment), seen, **more or {})
        value = columns(value, len(treatment), "The objective")
        if value.ndim != 1:
            raise InputError(f"The objective must give one number per agent, not {value.shape}.")
        return value

    def _choose(self, part: Part, draws: Array | None) -> _Choice:
        world, statistics = self.world, self.statistics
        policy, allocation = self.offer.policy or world.policy, world.allocation
        draws = self.offer.draw(part.source) if draws is None else draws
        shift = self.offer.shifts(draws) if allocation.competitive else 0.0
        rules = self.offer.rules(draws, policy)
        rules.setflags(write=False)
        offered = Belief(policy, allocation, rules, self.cutoff + shift, True, statistics)
        belief = self._believe(part, offered)
        if self.local or world.declared.by_group:  # neighbours are seen at first hand
            offered, belief = (
                replace(each, statistics=own_view(world, each.statistics, self.local, part))
                for each in (offered, belief)
            )
        return _Choice(part, draws, offered, shift, belief, _report(part.agents, belief))

    def _believe(self, part: Part, offered: Belief) -> Belief:
        if self.honest:
            return replace(offered, reacts=False)
        if self.published is None:
            return offered
        way, memory = self.belief_states[part.group.name]
        if self.policies:
            offered = replace(offered, policy=self.policies[-_lag(way) - 1 :][0])
        signal = Signal(offered, self.published, part.who, Random(part.source, "belief"))
        return way.believe(memory, signal)


def outcome_of(agents: Agent, treatment: Array, more: Mapping[str, Any]) -> Outcome:
    """What the planner sees of `agents` afterwards, with the agent axis last. `more` has any
    further arguments that their method names."""
    outcome = agents.outcome(read_only(treatment), **more)
    if type(outcome) is np.ndarray or not isinstance(outcome, Mapping):
        return columns(outcome, len(treatment), "The outcome")
    named = {}
    for name in sorted(outcome):
        named[name] = read_only(columns(outcome[name], len(treatment), f"The outcome '{name}'"))
        if named[name].ndim != 1:
            raise InputError(f"The outcome '{name}' must be one number for each agent.")
    return named


def _lag(way: Information) -> int:
    if way.lag is None:
        raise InputError(
            f"The learner publishes new models, and agents who are {type(way).__name__} do not say"
            " which of them they know. Use abm.Lagged, or give your Information a `lag`."
        )
    return way.lag


def _report(agents: Agent, belief: Belief) -> Array:
    if belief.reacts is False or not (belief.policy.features or agents.defines("report")):
        return true_features(agents, belief)
    report = agents.report(belief)
    if belief.reacts is True:
        return report
    return np.where(belief.reacts, report, true_features(agents, belief))


def _chance_of_opting_out(choice: _Choice) -> Array:
    part, what = choice.part, "The chance of opting out"
    chance = part.agents.opts_out(as_numbers(choice.shown), choice.belief)
    chance = columns(chance, part.source.agents, what)
    if not (chance.ndim == 1 and within(for_kernel(chance), 0.0, 1.0)):
        require_finite(chance, "chance of opting out", part, choice.offered)
        raise InputError(f"{what} must be one number for each agent, from 0 to 1.")
    return chance


def _scored(choice: _Choice, opted_out: Array | None) -> Responses:
    """Those who have `opted_out` stay as they are."""
    part, draws, offered, shift, belief, shown = choice
    agents, features = part.agents, len(offered.policy.features)
    if opted_out is not None and features:
        shown = np.where(opted_out, true_features(agents, belief), stacked(shown))
    report = columns(shown, part.source.agents, "The report")
    flat, report = report.ndim == 1, with_feature_axis(report, features)
    score = _score(report, part, offered)
    after = agents.improve(as_numbers(shown)) if agents.defines("improve") else agents
    return Responses(part, draws, offered, shift, belief, report, score, after, flat, opted_out)


def _score(report: Array, part: Part, offered: Belief) -> Array:
    policy = offered.policy
    given = np.where(np.isnan(report), 0, report) if policy.takes_missing else report
    if not isinstance(policy, Linear):
        require_finite(given, "report", part, offered)
    score = columns(policy.score(report, offered.params), part.source.agents, "The policy's score")
    if score.ndim != 1:
        raise InputError(
            f"The policy's score must be one number per agent, not {score.shape}. A feature is"
            " `report[j]`, even if there is only one."
        )
    if not finite(score):  # which a linear score is only if every report is
        require_finite(given, "report", part, offered)
        # An infinite score has a treatment, unless it has to be cleared with the others.
        alone = np.isinf(score) & (not offered.allocation.competitive)
        require_finite(np.where(alone, 0, score), "score", part, offered)
    return score
