"""What the rules that a study has tried have earned, beyond its start.

In each complete wave, the mean objective under the study's offers is compared with that of the
control group. The k-th such difference d counts in proportion to k, so that early rules fade, and
to the wave's size. With these weights w, which are settled before any outcome is seen,

    gain = Σ w·d / Σ w,    V = Σ w²·Var(d),
    interval = gain ± √((V + ρ)·log((V + ρ)/(ρ·α²))) / Σ w.

This is Robbins's normal mixture. With a chance of 1 − α it holds the same weighted mean of the true
gains after every wave at once, so looking often, and stopping on what one sees, do no harm.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from abm.study.estimates import LEVEL

TIGHTEST_AT = 5
"""After so many waves the interval is narrowest for its standard error: about 3 on each side."""
TIGHTEST_HELD_AT = 2
"""The same for the test of one rule, which is usually shorter."""
V_PER_RHO = 8.2
"""The V/ρ at which the interval is narrowest, for α = 5%."""
FEWEST = 20
"""A mean of fewer people is too far from normal to count."""


class Sample(NamedTuple):
    """The mean objective of some people."""

    mean: float
    error: float
    people: float


class Comparison(NamedTuple):
    """One wave's people under the study's `offers`, and in its `control` group if it has one."""

    wave: int
    rank: int
    """The wave's place, from 1, among those that count."""
    offers: Sample
    control: Sample | None


@dataclass(frozen=True)
class Gain:
    """How much more the study's rules earn a person than the start, with its interval."""

    gain: float = math.nan
    low: float = math.nan
    high: float = math.nan
    randomised: bool = False
    """Whether it rests on control groups, and not on earlier people."""
    weights: dict[int, float] = field(default_factory=dict)
    """Each wave's share in it."""
    people: int = 0
    controls: int = 0
    """How many got the study's offers, and how many the starting rule."""

    @property
    def finding(self) -> str:
        """One of "better", "worse", "undecided" or "untested"."""
        if math.isnan(self.gain):
            return "untested"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


def gain(comparisons: Sequence[Comparison], earlier: Sequence[Sample] = (), held: int = 0) -> Gain:
    """The gain that the `comparisons` show.

    Without control groups, the people who got the start `earlier` stand in for them. If the waves
    all test the `held`-th rule that was held, they count alike, and the tests share α among them.
    """
    usable = [each for each in comparisons if each.offers.people >= FEWEST]
    controlled = [each for each in usable if each.control and each.control.people >= FEWEST]
    before = pooled(earlier)
    if not (controlled or (usable and before.people >= FEWEST)):
        return Gain()
    usable = controlled or usable
    nothing = Sample(0.0, 0.0, math.inf)
    means, errors, counts = np.transpose([each.offers for each in usable])
    others = np.transpose([each.control if controlled else nothing for each in usable])
    ranks = np.array([1 if held else each.rank for each in usable])
    weights = ranks / (1 / counts + 1 / others[2])
    variances = errors**2 + others[1] ** 2

    horizon = np.ones(TIGHTEST_HELD_AT) if held else np.arange(1, TIGHTEST_AT + 1)
    rho = (weights[0] / ranks[0]) ** 2 * variances[0] * (horizon @ horizon) / V_PER_RHO
    level = LEVEL / (held * (held + 1)) if held > 1 else LEVEL
    found = weights @ (means - others[0]) / weights.sum()
    margin = _boundary(weights**2 @ variances, rho, level) / weights.sum()
    if not controlled:
        found -= before.mean
        margin = math.hypot(margin, errors_in_margin(level) * before.error)
    return Gain(
        float(found),
        float(found - margin),
        float(found + margin),
        bool(controlled),
        {each.wave: float(w / weights.sum()) for each, w in zip(usable, weights, strict=True)},
        int(counts.sum()),
        int(others[2].sum() if controlled else before.people),
    )


def errors_in_margin(level: float = LEVEL) -> float:
    """The standard errors in half the interval where it is narrowest: 3.04 at the 5% level."""
    return _boundary(V_PER_RHO, 1, level) / V_PER_RHO**0.5


def pooled(samples: Sequence[Sample]) -> Sample:
    if not samples:
        return Sample(math.nan, math.nan, 0)
    means, errors, counts = np.transpose(samples)
    shares = counts / counts.sum()
    return Sample(shares @ means, math.sqrt(shares**2 @ errors**2), counts.sum())


def _boundary(variance: float, rho: float, level: float) -> float:
    rho = rho or variance / V_PER_RHO  # everybody fared alike in the first wave
    if not variance:
        return 0.0
    return math.sqrt((variance + rho) * math.log((variance + rho) / (rho * level**2)))
