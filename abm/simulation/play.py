"""One group's part in a period: offers, beliefs, reports, scores. The oracle plays it too."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from abm.agents.agent import Agent, true_features
from abm.agents.beliefs import Belief, Information, Myopic, Notice
from abm.agents.fields import as_numbers, fields_of
from abm.agents.population import Part
from abm.allocation import Threshold
from abm.arrays import Array, read_only, stacked
from abm.distributions import Random
from abm.errors import InputError, RunError
from abm.offer import Offer
from abm.policy import Linear
from abm.scenario import Scenario
from abm.sums import finite

_FLOAT = np.dtype(float)


class Play(NamedTuple):
    """What one part of a block did."""

    part: Part
    draws: Array
    offered: Belief
    shift: Any
    """Each agent's shift of the cutoff."""
    belief: Belief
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

    def outcome(self, treatment: Array | float) -> Array:
        size = self.part.source.agents
        treatment = _all(treatment, size) if isinstance(treatment, float) else read_only(treatment)
        return columns(self.after.outcome(treatment), size, "The outcome")


@dataclass(eq=False)
class Stage:
    """What holds for everybody in a period, before anyone reports."""

    world: Scenario
    offer: Offer
    cutoff: float
    """The cutoff that was announced or last seen."""
    minds: dict[str, tuple[Information, Any]]
    """Each group's way of knowing, and its memory of the published rules."""
    published: Array | None
    """The rule and cutoff that all can see. None if all are `Myopic`, and so never look."""
    honest: bool = False

    @classmethod
    def set(
        cls,
        world: Scenario,
        offer: Offer,
        cutoff: float = 0.0,
        before: "Stage | None" = None,
        agents: int = 0,
    ) -> "Stage":
        """The stage that follows `before`; with none, as if this rule had always stood."""
        if isinstance(world.allocation, Threshold):
            cutoff = world.allocation.cutoff
        if before and before.published is None and before.world is world:
            return cls(world, offer, cutoff, before.minds, None)
        published = np.array([*offer.params.tolist(), cutoff])[:, None]
        # A group that a shock has stopped from arriving is kept, since its members may linger.
        minds = dict(before.minds) if before else {}
        for group in world.population.groups:
            known, memory = minds.get(group.name, (None, None))
            if known is not group.belief:
                minds[group.name] = group.belief, memory if known == group.belief else None
        for name, (way, memory) in minds.items():
            minds[name] = way, way.remember(memory, published, agents)
        myopic = all(type(way) is Myopic for way, _ in minds.values())
        return cls(world, offer, cutoff, minds, None if myopic else published)

    def play(self, part: Part, draws: Array) -> Play:
        policy, agents, group = self.world.policy, part.agents, part.group
        shift = self.offer.shifts(draws)
        rules = self.offer.rules(draws, policy)
        rules.setflags(write=False)
        offered = Belief(policy, self.world.allocation, rules, self.cutoff + shift)
        if self.honest:
            belief = replace(offered, reacts=False)
        elif self.published is None:
            belief = offered
        else:
            notice = Notice(offered, self.published, part.who, Random(part.source, "belief"))
            way, memory = self.minds[group.name]
            belief = way.believe(memory, notice)
        shown = _respond(agents, belief)
        report = as_features(shown, len(policy.features), part)
        if not isinstance(policy, Linear):
            require_finite(report, "report", part, offered)
        score = columns(policy.score(report, rules), part.source.agents, "The policy's score")
        if score.ndim != 1:
            raise InputError(
                f"The policy's score must be one number per agent, not {score.shape}. A feature is"
                " `report[j]`, even if there is only one."
            )
        if not finite(score):  # which a linear score is only if every report is
            require_finite(report, "report", part, offered)
            require_finite(np.where(np.isinf(score), 0, score), "score", part, offered)
        after = agents.improve(as_numbers(shown)) if agents.defines("improve") else agents
        return Play(part, draws, offered, shift, belief, report, score, after)

    def value(self, treatment: Array, outcome: Array) -> Array:
        value = columns(
            self.world.objective(read_only(treatment), read_only(outcome)),
            len(treatment),
            "The objective",
        )
        if value.ndim != 1:
            raise InputError(f"The objective must give one number per agent, not {value.shape}.")
        return value


@functools.lru_cache(maxsize=64)
def _all(treatment: float, agents: int) -> Array:
    """The same treatment for everybody: read-only, and without memory of its own."""
    return np.broadcast_to(treatment, agents)


def _respond(agents: Agent, belief: Belief) -> Array:
    if belief.reacts is False:
        return true_features(agents, belief)
    report = agents.report(belief)
    if belief.reacts is True:
        return report
    return np.where(belief.reacts, report, true_features(agents, belief))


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
