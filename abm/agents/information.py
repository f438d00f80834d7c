"""Ways of knowing the rule imperfectly. Those with a `base` add their flaw to another way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.beliefs import Belief, Information, Myopic, Signal
from abm.errors import require_between, require_count


@dataclass(frozen=True)
class Honest(Information):
    """Never manipulates, whatever the rule.

    Example:
        belief = abm.Honest()  # for a Group or a Table
    """

    @property
    def lag(self) -> int:
        return 0

    def believe(self, memory: Any, signal: Signal) -> Belief:
        return replace(signal.offered, reacts=False)


@dataclass(frozen=True)
class Lagged(Information):
    """Acts on an earlier published rule, with the cutoff and statistics that were known then.

    The agent adds its own perturbation of today. Without that, an experiment would measure no
    strategic response at all: see `Blind`.

    Args:
        periods: How old the news is.

    Example:
        belief = abm.Lagged(3)  # for a Group or a Table
    """

    periods: int = 1

    def __post_init__(self) -> None:
        require_count("A lag", self.periods, least=0)

    @property
    def lag(self) -> int:
        return self.periods

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        return (*(memory or ()), published)[-self.periods - 1 :]

    def believe(self, memory: Any, signal: Signal) -> Belief:
        return signal.offered.moved(memory[0] - signal.published)


@dataclass(frozen=True)
class Adaptive(Information):
    """Acts on a running average of published rules and cutoffs, plus its own perturbation.

    Args:
        rate: The share of the way that the average moves to each period's rule.

    Example:
        belief = abm.Adaptive(0.2)  # for a Group or a Table
    """

    rate: float = 0.5

    def __post_init__(self) -> None:
        require_between("rate", self.rate, 1e-9, 1)

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        if memory is None:
            return published
        # A statistic is NaN until there has been somebody to take it over.
        return np.where(np.isnan(memory), published, memory + self.rate * (published - memory))

    def believe(self, memory: Any, signal: Signal) -> Belief:
        return signal.offered.moved(memory - signal.published)


@dataclass(frozen=True)
class _Flawed(Information):
    base: Information = field(default=Myopic(), kw_only=True)

    @property
    def by_position(self) -> bool:
        return self.base.by_position

    @property
    def lag(self) -> int | None:
        return self.base.lag

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        return self.base.remember(memory, published, agents)


@dataclass(frozen=True)
class Blind(_Flawed):
    """Games the published rule, and never notices its own perturbation.

    Args:
        base: How the published rule becomes known. By default, at once.

    Example:
        belief = abm.Blind(base=abm.Lagged(1))  # knows only last period's published rule
    """

    def believe(self, memory: Any, signal: Signal) -> Belief:
        offered, published = signal.offered, signal.published
        common = replace(offered, params=published[: offered.policy.size], cutoff=published[-1, 0])
        return self.base.believe(memory, signal._replace(offered=common))


@dataclass(frozen=True)
class Noisy(_Flawed):
    """Misreads the rule, by Gaussian errors that are drawn anew each period.

    Args:
        sd: Of the error in each parameter: one number, or a list with one for each.
        cutoff_sd: Of the error in the cutoff.
        base: The way of knowing to which the errors are added. By default, `Myopic()`.

    Example:
        belief = abm.Noisy(0.1, cutoff_sd=0.5)  # for a Group or a Table
    """

    sd: float | list[float] = 0.0
    cutoff_sd: float = 0.0

    def believe(self, memory: Any, signal: Signal) -> Belief:
        sds = [*signal.offered.policy.per_parameter("sd", self.sd), self.cutoff_sd]
        errors = signal.random.misreading.normal(0.0, sds)
        if statistics := signal.offered.statistics:  # which are read without error
            errors = np.insert(errors, [-1] * len(statistics), 0.0, axis=0)
        return self.base.believe(memory, signal).moved(errors)


@dataclass(frozen=True)
class Inattentive(_Flawed):
    """In any period either reacts to the rule, or tells the truth.

    Args:
        chance: Of reacting.
        base: How the rule is known when the agent does react. By default, `Myopic()`.

    Example:
        belief = abm.Inattentive(0.3, base=abm.Lagged(2))  # for a Group or a Table
    """

    chance: float = 0.5

    def __post_init__(self) -> None:
        require_between("chance", self.chance, 0, 1)

    def believe(self, memory: Any, signal: Signal) -> Belief:
        belief = self.base.believe(memory, signal)
        attends = signal.random.attention.bernoulli(self.chance)
        return replace(belief, reacts=np.logical_and(belief.reacts, attends))
