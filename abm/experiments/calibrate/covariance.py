"""How much the gaps vary by chance, which decides their weights, the intervals and the test of fit.

A row's term is its difference from its twins, so the twins' own luck is part of every covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from scipy.special import chdtrc

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.errors import InputError
from abm.experiments.calibrate.comparison import Comparison, Expected
from abm.experiments.calibrate.rows import OPTED_OUT, TREATMENT, Columns, Rows
from abm.experiments.calibrate.twins import REPEAT_SIZE, Twins, people_interact
from abm.scenario.scenario import Scenario

REGULARISATION = 1e-4
"""Added to the variance of each gap, as a share of it. Some gaps follow from others exactly, and
the rounding of the data must not count as a misfit there."""
SAMPLE_SIZE = 50_000
"""So many simulated people show the covariance, where each acts alone."""
WAVES_PER_GAP, FEWEST_WAVES = 12, 100
"""Where they interact: the simulated waves for each gap, and the fewest for each real wave."""
CHUNK = 16_384
"""People are summed so many at a time, to bound the memory."""


@dataclass(frozen=True, eq=False)
class GapCovariance:
    """The covariance of the gaps, in the form in which it is used."""

    whitener: Array
    """Makes the gaps uncorrelated, each of variance 1."""
    errors: Array
    """Each gap's standard error."""
    dimensions: float
    """How many of the gaps do not follow from the others."""
    excess: float = 0.0
    """The variance of the whitened gaps' sum of squares, beyond that of a χ²."""
    inflation: float = 1.0
    """By which the variance of an estimate grows, since the weights are estimated too."""

    @classmethod
    def of(cls, covariance: Array, comparison: Comparison) -> Self:
        # A gap that hardly varies in a simulation would otherwise outweigh all the others.
        errors = np.maximum(np.sqrt(np.diag(covariance)), 0.01 * comparison.scales)
        sizes, directions = np.linalg.eigh(covariance / np.outer(errors, errors))
        sizes = sizes.clip(0)
        whitener = (directions / np.sqrt(sizes + REGULARISATION)).T / errors
        return cls(whitener, errors, float((sizes / (sizes + REGULARISATION)).sum()))

    def p_value(self, statistic: float, freedom: float) -> float:
        """Hansen's test. The χ² is scaled to the right variance, as Satterthwaite did, which
        matters where the rows are few."""
        scale = 1 + max(self.excess, 0) / (2 * self.dimensions)
        return float(chdtrc(freedom / scale, statistic / scale))


def in_the_data(comparison: Comparison, expected: Expected) -> GapCovariance:
    """From the data's own rows, with all rows of one person taken together."""
    covariance = sum(terms @ terms.T for terms in _by_person(comparison, expected))
    return GapCovariance.of(np.asarray(covariance), comparison)


def variances_in_the_data(comparison: Comparison, expected: Expected, weights: Array) -> Array:
    """Of the combinations `weights @ gaps`, by the same method."""
    return np.sum([((weights @ t) ** 2).sum(axis=1) for t in _by_person(comparison, expected)], 0)


def in_the_model(
    comparison: Comparison, expected: Expected, twins: Twins, world: Scenario
) -> GapCovariance:
    """From other simulated people. Weights from the data's own rows are correlated with the gaps,
    which biases an estimate from few rows (Altonji and Segal 1996). But only the data can show how
    alike one person's rows are."""
    if comparison.rows.people_repeat:
        return _of_repeated_people(comparison, expected)
    repeats = _Replications(comparison, expected, twins, world)
    return repeats.of_waves() if people_interact(world) else repeats.of_people()


def _of_repeated_people(comparison: Comparison, expected: Expected) -> GapCovariance:
    """The terms keep their mean, which stops the test from rejecting too often when people are few
    for the moments. Hotelling's factor allows for that in the intervals."""
    by_person = _by_person(comparison, expected, centred=False)
    found = GapCovariance.of(np.asarray(sum(terms @ terms.T for terms in by_person)), comparison)
    people = comparison.rows.people.max() + 1
    if people < 2 * len(comparison):
        raise InputError(
            f"By their column 'id', the rows are of only {people} people, which is too few for"
            f" {len(comparison)} moments. Drop the column if it does not name people."
        )
    return replace(found, inflation=float(people / (people - found.dimensions)) ** 2)


def _by_person(comparison: Comparison, expected: Expected, centred: bool = True) -> Iterator[Array]:
    """Each person's term, for some people at a time."""
    people = comparison.rows.people
    order, mean = np.argsort(people, kind="stable"), comparison.gaps(expected) / len(people)
    ends = np.searchsorted(people[order], np.arange(CHUNK, people.max() + 1, CHUNK))
    for at in np.split(order, ends):
        terms = comparison.terms(expected, at) - centred * mean[:, None]
        firsts = np.flatnonzero(np.diff(people[at], prepend=-1))
        yield terms if len(firsts) == len(at) else np.add.reduceat(terms, firsts, axis=1)


class _Replications:
    """Gathers the data again in the model: the same offers and blank cells, with other people."""

    def __init__(
        self, comparison: Comparison, expected: Expected, twins: Twins, world: Scenario
    ) -> None:
        self.comparison, self.expected, self.twins, self.world = comparison, expected, twins, world
        self.rows = comparison.rows
        self._blank = _blank_by_chance(self.rows, np.random.default_rng(key("blank", twins.seed)))
        # Where some people leave no row, an offer's row stands for all that it took to get one.
        shown = twins.copies * expected.shares.max(axis=0)
        self._tries = (twins.copies + 1) / (shown + 1)

    def of_people(self) -> GapCovariance:
        """Where each person acts alone, the covariance is a sum over people."""
        rows, random = self.rows, np.random.default_rng(key("others", self.twins.seed))
        at = np.repeat(rows.sample(SAMPLE_SIZE, random), -(-SAMPLE_SIZE // len(rows)))
        others = Twins(rows.take(at), 1, key("others", self.twins.seed), self.twins.past)
        columns = others.play(self.world)
        total, count = np.zeros((len(self.comparison),) * 2), 0.0
        for some in np.array_split(random.permutation(len(at)), -(-len(at) // CHUNK)):
            terms, shown = self._terms(at[some], {n: each[some] for n, each in columns.items()})
            total, count = total + terms @ terms.T, count + shown
        found = GapCovariance.of(total * len(rows) / count, self.comparison)
        # Mardia's kurtosis, beside its value for normal terms.
        fourth = (np.square(found.whitener @ terms).sum(axis=0) ** 2).sum() * len(rows) / shown
        normal = found.dimensions * (found.dimensions + 2) / len(rows)
        return replace(found, excess=float(fourth - normal))

    def of_waves(self) -> GapCovariance:
        """Where people interact, whole waves are repeated. So the luck of the cutoff counts, and
        that of the one which people expected. A variance falls in proportion to a wave's size."""
        waves = self.rows.by_wave
        count = max(FEWEST_WAVES, WAVES_PER_GAP * len(self.comparison) // len(waves))
        by_wave = []
        for number, wave in enumerate(waves):
            batches, sums, shown = self.twins.others(self.world, number, count), [], 0.0
            while some := list(islice(batches, CHUNK // REPEAT_SIZE)):
                columns = {n: np.concatenate([each[n] for _, each in some]) for n in some[0][1]}
                terms, more = self._terms(np.concatenate([at for at, _ in some]), columns)
                sums.append(terms.reshape(len(terms), len(some), -1).sum(axis=2))
                shown += more
            centred = np.hstack(sums) - np.hstack(sums).mean(axis=1, keepdims=True)
            by_wave.append(centred * np.sqrt((wave.stop - wave.start) / shown))
        repeats = np.hstack(by_wave)
        found = GapCovariance.of(repeats @ repeats.T, self.comparison)
        # A repeat that is left out lies farther off than those from which the covariance came.
        leverage = np.square(found.whitener @ repeats).sum(axis=0)
        inflation = float((leverage / (1 - leverage)).sum() / leverage.sum())
        excess = 2 * found.dimensions * (inflation - 1)
        return GapCovariance(
            found.whitener / inflation**0.5, found.errors, found.dimensions, excess, inflation
        )

    def _terms(self, at: Array, columns: Columns) -> tuple[Array, float]:
        """What people with the offers of the rows `at` add to the gaps, and how many rows they
        stand for."""
        tries = self._tries[at]
        shown = ~np.isnan(list(columns.values())).all(axis=0)
        columns = {n: np.where(self._blank[n][at], np.nan, each) for n, each in columns.items()}
        terms = self.comparison.terms(self.expected, at, columns)
        terms *= np.sqrt(tries)
        return terms, float(tries @ shown)


def _blank_by_chance(rows: Rows, random: np.random.Generator) -> Columns:
    """For each column, the cells that would be blank whatever the person did. The row of one who
    was rejected or opted out does not show that, and takes after another of its wave."""
    telling = rows.columns.get(OPTED_OUT, np.zeros(len(rows))) != 1
    if rows.hides_rejected:
        accepted = ~np.isnan([rows.columns[name] for name in rows.outcomes]).all(axis=0)
        if TREATMENT in rows.columns:
            treatment = rows.columns[TREATMENT]
            accepted |= treatment > np.fmin.reduce(treatment)
        telling &= accepted | rows.accepted_only
    like = np.arange(len(rows))
    for wave in rows.by_wave:
        if telling[wave].any():
            others = random.choice(like[wave][telling[wave]], wave.stop - wave.start)
            like[wave] = np.where(telling[wave], like[wave], others)
    return {name: np.isnan(values[like]) for name, values in rows.columns.items()}
