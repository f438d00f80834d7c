"""What agents think the rule is, and how they come to think so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation, chance
from abm.core.distributions import Random
from abm.core.policy import Linear, Policy
from abm.errors import InputError


@dataclass(frozen=True, eq=False)
class Belief:
    """The rule that agents act on. `Agent.report` and `Agent.utility` are given one.

    Args:
        policy: How reports are scored.
        allocation: How scores become treatments.
        params: The policy's parameters: a vector for one agent. For a block they have a column for
            each agent, or one column that all share.
        cutoff: The score needed to be accepted; the lowest, if the allocation has several.
        reacts: Whether each agent acts on the belief. One who does not reports the truth.
        statistics: The public numbers that agents expect, by name. An allocation whose only one
            is its cutoff has that in `cutoff` instead.

    Example:
        policy = abm.Linear([1.0], noise=0.1)
        belief = abm.Belief(policy, abm.Threshold(2.0), policy.start, cutoff=2.0)
        belief.treatment(2.0)  # 0.5: the chance of being accepted with this report
    """

    policy: Policy
    allocation: Allocation
    params: Array
    cutoff: Any = 0.0
    reacts: Any = True
    statistics: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, who: Any) -> Self:
        """The belief of one agent of a block, or of some of them."""

        def own(value: Any) -> Any:
            return value[who] if np.ndim(value) else value

        shared = self.params[:, 0] if np.isscalar(who) else self.params
        return replace(
            self,
            params=shared if self.params.shape[1] == 1 else self.params[:, who],
            cutoff=own(self.cutoff),
            reacts=own(self.reacts),
            statistics={name: own(value) for name, value in self.statistics.items()},
        )

    @property
    def weights(self) -> Array:
        """A `Linear` policy's weight on each feature."""
        return self._linear().weights(self.params)

    @property
    def intercept(self) -> Any:
        """A `Linear` policy's intercept; 0 if it has none."""
        return self.params[0] if self._linear().has_intercept else 0.0

    @property
    def cutoffs(self) -> Sequence[Any]:
        """The scores from which the treatment is expected to jump, lowest first."""
        return self.allocation.moved_cutoffs(self._cleared, self.cutoff)

    @property
    def kinks(self) -> Sequence[Any]:
        """The scores at which the treatment's slope is expected to change."""
        return self.allocation.kinks(*self._cleared)

    def score(self, report: Any) -> Array:
        """The score of `report`, before noise. A single feature needs no feature axis."""
        report = np.asarray(report)
        lone = report.ndim < self.params.ndim
        return self.policy.score(report[None] if lone else report, self.params)

    def treatment(self, report: Any) -> Array:
        """The treatment that `report` would get. Where treatments come in steps it is the expected
        one, which for acceptance (1) or rejection (0) is the chance of being accepted."""
        noise = self.policy.noise if self.allocation.levels else None
        score = self.score(report)
        return self.allocation.expect(np.asarray, score, noise, self._cleared, self.cutoff)

    def expect(self, value: Callable[[Array], Array], score: Array) -> Array:
        """The expected `value` of the treatment that `score` brings, once noise is added to it."""
        return self.allocation.expect(value, score, self.policy.noise, self._cleared, self.cutoff)

    def chance(self, score: Array) -> Array:
        """The chance that `score`, once noise is added, reaches the cutoff."""
        return chance(score, self.cutoff, self.policy.noise)

    def moved(self, change: Array) -> Self:
        """The belief with `change` added, whose rows are as those of `Signal.published`."""
        size = self.policy.size
        *others, shift = change[size:] if change.shape[1] > 1 else change[size:, 0]
        statistics = zip(self.statistics.items(), others, strict=True)
        return replace(
            self,
            params=self.policy.project(self.params + change[:size]),
            cutoff=self.cutoff + shift,
            statistics={name: value + step for (name, value), step in statistics},
        )

    def __repr__(self) -> str:
        parts = [f"params={np.array2string(self.params, threshold=8)}"]
        if len(self.cutoffs):
            parts.append(f"cutoff={np.array2string(np.asarray(self.cutoff), threshold=8)}")
        return f"Belief({self.allocation!r}, {', '.join(parts)})"

    @property
    def _cleared(self) -> list[Any]:
        """The statistics as the allocation's methods take them."""
        return [self.statistics.get(name, self.cutoff) for name in self.allocation.statistics]

    def _linear(self) -> Linear:
        if not isinstance(self.policy, Linear):
            raise InputError("Only a Linear policy has weights: use belief.params or belief.score.")
        return self.policy


class Signal(NamedTuple):
    """What there is for a block of agents to know this period."""

    offered: Belief
    """Each agent's own offer, perturbation included."""
    published: Array
    """One column: the published parameters, the values of `offered.statistics`, and last the cutoff
    that was announced or last seen."""
    who: slice | Array
    """The agents' positions in the batch."""
    random: Random


class Information:
    """How a group learns the rule: a memory of what was published, and a belief formed from it.

    Example:
        class NeverUpdates(abm.Information):
            def remember(self, memory, published, agents):
                return published if memory is None else memory

            def believe(self, memory, signal):
                return signal.offered.moved(memory - signal.published)
    """

    @property
    def by_position(self) -> bool:
        """Whether each position in the batch has a memory of its own."""
        return False

    @property
    def lag(self) -> int | None:
        """Where a learner publishes new models: how many periods old is the one that agents know.
        None if they blend several periods' rules, as cannot be done with models."""
        return None

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        """The group's memory after one more period.

        Args:
            memory: What this returned last period. At first it is None, and the result should be
                as if `published` had always stood.
            published: One column with the rule's parameters, any public statistics, and last the
                cutoff.
            agents: How many agents a period has.
        """
        return None

    def believe(self, memory: Any, signal: Signal) -> Belief:
        """The belief of a block of the group's agents.

        Args:
            memory: What `remember` returned this period.
            signal: What there is to know: `offered`, a belief in each agent's real offer;
                `published`; the positions `who`; and `random` streams.
        """
        raise NotImplementedError(f"{type(self).__name__} needs believe(self, memory, signal).")


@dataclass(frozen=True)
class Myopic(Information):
    """Knows today's offer, and expects the last period's cutoff and statistics. It is the default.

    Example:
        belief = abm.Myopic()  # for a Group or a Table
    """

    @property
    def lag(self) -> int:
        return 0

    def believe(self, memory: Any, signal: Signal) -> Belief:
        return signal.offered
