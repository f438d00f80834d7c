"""Everything about each agent in a period, private types included: for traces and collectors."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from abm.agents.agent import true_features
from abm.agents.fields import fields_of
from abm.allocation import Capacity, Clearing, Direct
from abm.arrays import Array
from abm.simulation.play import Play, Stage, as_features
from abm.sums import dot


class People:
    """One group's members in a block. Each attribute is a column, worked out when first asked for;
    it is NaN where the agents' class does not say (no `effort`, say)."""

    def __init__(self, play: Play, stage: Stage, clearing: Clearing | None) -> None:
        self.play, self.stage, self._clearing = play, stage, clearing
        self.group, self.agents = play.part.group.name, play.part.agents
        self._size = play.part.source.agents

    @cached_property
    def positions(self) -> Array:
        who = self.play.part.who
        return np.arange(who.start, who.stop) if isinstance(who, slice) else who

    @cached_property
    def truth(self) -> Array:
        return as_features(self._truth, len(self.play.report), self.play.part)

    @cached_property
    def move(self) -> Array:
        return self.play.report - self.truth

    @cached_property
    def manipulation(self) -> Array:
        return np.sqrt(dot(self.move, self.move))

    @cached_property
    def real_change(self) -> Array:
        """The part of the move that changed the true features."""
        after = true_features(self.play.after, self.play.offered)
        return as_features(after, len(self.truth), self.play.part) - self.truth

    @cached_property
    def score(self) -> Array:
        """Noise included."""
        return self.play.noisy_score()

    @cached_property
    def honest_score(self) -> Array:
        """The score without manipulating, with the same noise."""
        return self.play.offered.score(self.truth) + (self.score - self.play.score)

    @cached_property
    def cutoff(self) -> Array:
        """The cutoff that applied to each agent."""
        if isinstance(self.stage.world.allocation, Direct):
            return np.full(self._size, np.nan)
        common = self._clearing.cutoff if self._clearing else self.stage.cutoff
        return np.full(self._size, common) + self.play.shift

    @cached_property
    def treatment(self) -> Array:
        allocation = self.stage.world.allocation
        if not isinstance(allocation, Capacity):
            return allocation.treat(self.score)
        assert self._clearing is not None
        return self._clearing.admit(self.score - self.play.shift, self.play.part.who)

    @cached_property
    def outcome(self) -> Array:
        return self.play.outcome(self.treatment)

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
        play, policy = self.play, self.stage.world.policy
        ids = self.positions if play.part.ids is None else play.part.ids
        found: dict[str, Any] = {"agent": ids, "group": self.group}
        for name, values in fields_of(self.agents).items():
            found |= _named(f"type_{name}", values)
        reacts = np.broadcast_to(play.belief.reacts, self._size)
        found |= _named("belief", np.where(reacts, play.belief.params, np.nan), policy.names)
        if not isinstance(self.stage.world.allocation, Direct):
            found["expected_cutoff"] = np.where(reacts, play.belief.cutoff, np.nan)
        offers = np.broadcast_to(play.offered.params, (policy.size, self._size))
        found |= _named("offer", offers, policy.names)
        found |= _named("true", self.truth, policy.features)
        found |= _named("report", play.report, policy.features)
        for name in ("manipulation", "honest_score", "score", "cutoff", "treatment", "outcome"):
            found |= _named(name, getattr(self, name))
        found["value"] = self.stage.value(self.treatment, self.outcome)
        found |= {"cost": self.cost, "utility": self.utility, "gain": self.gain}
        return pd.DataFrame(found, index=pd.Index(self.positions, name="position"))

    @cached_property
    def _truth(self) -> Array:
        """In the shape that the agents' own methods use."""
        return true_features(self.agents, self.play.offered)

    @property
    def _shown(self) -> Array:
        return self.play.report.reshape(np.shape(self._truth))

    def _utility(self, report: Array) -> Array:
        if not (self.agents.defines("effort") or self.agents.defines("utility")):
            return np.full(self._size, np.nan)
        return self.agents.utility(report, replace(self.play.offered, cutoff=self.cutoff))


def _named(name: str, values: Array, labels: Any = None) -> dict[str, Array]:
    if values.ndim == 1:
        return {name: values}
    rows = values.reshape(-1, values.shape[-1])
    labels = labels or range(1, len(rows) + 1)
    return {f"{name}_{label}": row for label, row in zip(labels, rows, strict=True)}
