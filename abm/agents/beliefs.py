"""What agents think the rule is, and how they come to think so."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from abm.allocation import Allocation, Direct
from abm.arrays import Array
from abm.distributions import Random
from abm.errors import InputError
from abm.policy import Linear, Policy


@dataclass(frozen=True, eq=False)
class Belief:
    """The rule that agents act on: `params` is a vector for one agent, and columns for a block."""

    policy: Policy
    allocation: Allocation
    params: Array
    cutoff: Any = 0.0
    """The score needed to be accepted, where there is one."""
    reacts: Any = True
    """Who acts on it. The others report the truth."""

    def __getitem__(self, who: Any) -> Self:
        """The belief of one agent of a block, or of some of them."""
        shared = self.params[:, 0] if np.isscalar(who) else self.params
        return replace(
            self,
            params=shared if self.params.shape[1] == 1 else self.params[:, who],
            cutoff=self.cutoff[who] if np.ndim(self.cutoff) else self.cutoff,
            reacts=self.reacts[who] if np.ndim(self.reacts) else self.reacts,
        )

    @property
    def weights(self) -> Array:
        return self._linear().weights(self.params)

    @property
    def intercept(self) -> Any:
        return self.params[0] if self._linear().has_intercept else 0.0

    def score(self, report: Any) -> Array:
        """The score of `report`, before noise. A single feature needs no feature axis."""
        report = np.asarray(report)
        lone = report.ndim < self.params.ndim
        return self.policy.score(report[None] if lone else report, self.params)

    def treatment(self, report: Any) -> Array:
        """The treatment that `report` would get; or, with a cutoff, the chance of acceptance."""
        score = self.score(report)
        if isinstance(self.allocation, Direct):
            return self.allocation.treat(score)
        return self.chance(score)

    def chance(self, score: Array) -> Array:
        """The chance that `score`, once noise is added, reaches the cutoff."""
        if self.policy.noise is None:
            return np.asarray(score >= self.cutoff, dtype=float)
        return self.policy.noise.sf(self.cutoff - score)

    def moved(self, change: Array) -> Self:
        """With `change` added to the parameters and, in its last row, to the cutoff."""
        shift = change[-1] if change.shape[1] > 1 else change[-1, 0]
        params = self.policy.project(self.params + change[:-1])
        return replace(self, params=params, cutoff=self.cutoff + shift)

    def _linear(self) -> Linear:
        if not isinstance(self.policy, Linear):
            raise InputError("Only a Linear policy has weights: use belief.params or belief.score.")
        return self.policy


class Notice(NamedTuple):
    """What there is for a block of agents to know this period."""

    offered: Belief
    """Each agent's own offer, perturbation included."""
    published: Array
    """One column: the published parameters, then the cutoff that was announced or last seen."""
    who: slice | Array
    """The agents' positions in the batch."""
    random: Random


class Information:
    """How a group learns the rule: a memory of what was published, and a belief formed from it."""

    @property
    def by_position(self) -> bool:
        """Whether each position in the batch has a memory of its own."""
        return False

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        """The memory after one more period. From None: as if that rule had always stood."""
        return None

    def believe(self, memory: Any, notice: Notice) -> Belief:
        raise NotImplementedError(f"{type(self).__name__} needs believe(self, memory, notice).")


@dataclass(frozen=True)
class Myopic(Information):
    """Today's rule and, under a capacity, the last cutoff seen."""

    def believe(self, memory: Any, notice: Notice) -> Belief:
        return notice.offered
