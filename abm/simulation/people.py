"""Everything about each agent in a period, private types included: for traces and collectors."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.sums import dot
from abm.agents.agent import true_features
from abm.agents.beliefs import Belief
from abm.agents.fields import fields_of
from abm.core.clearing import Clearing
from abm.simulation.responses import PeriodContext, Responses, as_features


class People:
    """One group's members in a block. Each attribute is a column, worked out when first asked for;
    it is NaN where the agents' class does not say (no `effort`, say)."""

    def __init__(self, responses: Responses, context: PeriodContext, clearing: Clearing) -> None:
        self.responses, self.context, self._clearing = responses, context, clearing
        self.group, self.agents = responses.part.group.name, responses.part.agents
        self._size = responses.part.source.agents

    @cached_property
    def positions(self) -> Array:
        who = self.responses.part.who
        return np.arange(who.start, who.stop) if isinstance(who, slice) else who

    @cached_property
    def truth(self) -> Array:
        return as_features(self._truth, len(self.responses.report), self.responses.part)

    @cached_property
    def move(self) -> Array:
        return self.responses.report - self.truth

    @cached_property
    def manipulation(self) -> Array:
        return np.sqrt(dot(self.move, self.move))

    @cached_property
    def real_change(self) -> Array:
        """The part of the move that changed the true features."""
        after = true_features(self.responses.after, self.responses.offered)
        return as_features(after, len(self.truth), self.responses.part) - self.truth

    @cached_property
    def score(self) -> Array:
        """Noise included."""
        return self.responses.noisy_score()

    @cached_property
    def honest_score(self) -> Array:
        """The score without manipulating, with the same noise."""
        return self.responses.offered.score(self.truth) + (self.score - self.responses.score)

    @cached_property
    def cutoff(self) -> Array:
        """The lowest cutoff that applied to each agent."""
        cutoff = self.context.world.allocation.lowest_cutoff(self._clearing.public)
        return np.full(self._size, np.nan if cutoff is None else cutoff) + self.responses.shift

    @cached_property
    def applied(self) -> Belief:
        """The rule that was really offered, with the cutoffs and statistics that really applied."""
        offered = self.responses.offered
        statistics = dict(zip(offered.statistics, self._clearing.public, strict=False))
        return replace(offered, cutoff=self.cutoff, statistics=statistics)

    @cached_property
    def treatment(self) -> Array:
        responses, clearing = self.responses, self._clearing
        standing = clearing.break_ties(self.score - responses.shift, responses.part.who)
        return self.context.world.allocation.assign(standing, clearing.statistics)

    @cached_property
    def outcome(self) -> Array:
        return self.responses.outcome(self.treatment)

    @cached_property
    def cost(self) -> Array:
        if not self.agents.defines("effort"):
            return np.full(self._size, np.nan)
        paid = self.agents.effort()(self._shown - self._truth)
        return np.where(self.manipulation > 0, paid, 0.0)

    @cached_property
    def utility(self) -> Array:
        """Expected, under the rule that was really offered and the cutoff that really applied."""
        return self._utility(self._shown)

    @cached_property
    def gain(self) -> Array:
        """Utility beyond that of telling the truth. A wrong belief can make it negative."""
        return self.utility - self._utility(self._truth)

    def frame(self) -> pd.DataFrame:
        """A row for each agent."""
        responses, policy = self.responses, self.context.world.policy
        ids = self.positions if responses.part.ids is None else responses.part.ids
        found: dict[str, Any] = {"agent": ids, "group": self.group}
        for name, values in fields_of(self.agents).items():
            found |= _named(f"type_{name}", values)
        reacts = np.broadcast_to(responses.belief.reacts, self._size)
        found |= _named("belief", np.where(reacts, responses.belief.params, np.nan), policy.names)
        if len(responses.belief.cutoffs):
            found["expected_cutoff"] = np.where(reacts, responses.belief.cutoff, np.nan)
        offers = np.broadcast_to(responses.offered.params, (policy.size, self._size))
        found |= _named("offer", offers, policy.names)
        found |= _named("true", self.truth, policy.features)
        found |= _named("report", responses.report, policy.features)
        for name in ("manipulation", "honest_score", "score", "cutoff", "treatment", "outcome"):
            found |= _named(name, getattr(self, name))
        found["value"] = self.context.value(self.treatment, self.outcome)
        found |= {"cost": self.cost, "utility": self.utility, "gain": self.gain}
        return pd.DataFrame(found, index=pd.Index(self.positions, name="position"))

    @cached_property
    def _truth(self) -> Array:
        """In the shape that the agents' own methods use."""
        return true_features(self.agents, self.responses.offered)

    @property
    def _shown(self) -> Array:
        return self.responses.report.reshape(np.shape(self._truth))

    def _utility(self, report: Array) -> Array:
        if not (self.agents.defines("effort") or self.agents.defines("utility")):
            return np.full(self._size, np.nan)
        return self.agents.utility(report, self.applied)


def _named(name: str, values: Array, labels: Any = None) -> dict[str, Array]:
    if values.ndim == 1:
        return {name: values}
    rows = values.reshape(-1, values.shape[-1])
    labels = labels or range(1, len(rows) + 1)
    return {f"{name}_{label}": row for label, row in zip(labels, rows, strict=True)}
