"""What it means to agree with a paper: with a number that it prints, or a claim that it makes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit


class Estimate(NamedTuple):
    value: float
    se: float = 0.0
    freedom: float = math.inf
    """The degrees of freedom of `se`."""

    @property
    def margin(self) -> float:
        """Three standard errors, widened by Student's t where they come from few replicates."""
        return float(stdtrit(min(self.freedom, 1e6), ndtr(3))) * self.se


class Finding(NamedTuple):
    result: str
    published: float | None
    """None where the paper makes a claim and prints no number."""
    claim: str
    ours: float
    se: float
    low: float
    high: float
    """Ours agrees if it lies from `low` to `high`."""
    note: str = ""

    @property
    def agrees(self) -> bool:
        return bool(self.low <= self.ours <= self.high)


def mean(samples: ArrayLike) -> Estimate:
    """Of independent `samples`, with its standard error."""
    values = np.ravel(samples)
    return Estimate(values.mean(), values.std(ddof=1) / math.sqrt(len(values)), len(values) - 1)


def printed(
    result: str, figure: str, ours: Estimate, runs: float = 1, noise: float = 0.0, note: str = ""
) -> Finding:
    """A printed `figure` comes from one run, so it has an error too: that of one of our `runs`,
    any further `noise` that ours lacks, and its rounding."""
    variance = ours.se**2 * (1 + runs)
    freedom = ours.freedom * (1 + noise**2 / variance) ** 2 if variance else math.inf  # Welch
    margin = Estimate(0.0, math.sqrt(variance + noise**2), freedom).margin
    margin += 0.5 * 10.0 ** -len(figure.partition(".")[2])
    value = float(figure)
    return Finding(result, value, figure, *ours[:2], value - margin, value + margin, note)


def near(result: str, claim: str, ours: Estimate, target: float, slack: float = 0.0) -> Finding:
    """A claim that holds if `ours` is within its margin, and the `slack`, of `target`."""
    margin = ours.margin + slack
    return Finding(result, None, claim, *ours[:2], target - margin, target + margin)


def above(result: str, claim: str, ours: Estimate, floor: float = 0.0) -> Finding:
    """One that holds only if `ours` is above `floor` by more than its margin."""
    return Finding(result, None, claim, *ours[:2], floor + ours.margin, math.inf)


def below(result: str, claim: str, ours: Estimate, ceiling: float = 0.0) -> Finding:
    return Finding(result, None, claim, *ours[:2], -math.inf, ceiling - ours.margin)


def power(sizes: ArrayLike, errors: ArrayLike) -> Estimate:
    """The exponent a in error ∝ size^a, from errors as (sizes, replicates)."""
    return mean(np.polyfit(np.log(sizes), np.log(np.abs(errors)), 1)[0])
