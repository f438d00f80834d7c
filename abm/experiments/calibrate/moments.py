"""Moments: functions of what is seen of a person, whose means the model is to match.

The default ones are smooth in the data and nearly all bounded. So rounded reports, a few wild
values and the units of a column change little, though people bunch exactly at a cutoff.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.experiments.calibrate.rows import TREATMENT, Columns, Rows
from abm.scenario.scenario import Scenario

NEAR_CUTOFF = {
    "at": (0.0, 0.1),
    "just below": (-0.35, 0.25),
    "just above": (0.35, 0.25),
    "around": (0.0, 0.5),
    "well below": (-1.0, 0.4),
}
"""The centre and width of each stretch of scores, from the cutoff and in standard deviations. They
see those who bunch at a cutoff, and the hole that they leave below it."""


class Quantities:
    """Some people's `columns`, and what is derived from them, each worked out once. `offers` and
    `cutoffs` have a column for each person."""

    def __init__(self, policy: Policy, columns: Columns, offers: Array, cutoffs: Any = ()) -> None:
        self._policy, self._columns, self.offers, self.cutoffs = policy, columns, offers, cutoffs
        self._derived: dict[Any, Array] = {}

    def __getitem__(self, name: str) -> Array:
        """A column; or else the score, which is before any noise."""
        return self._columns[name] if name in self._columns else self.once(name, self._score)

    def once(self, label: Any, work: Callable[[], Array]) -> Array:
        if label not in self._derived:
            self._derived[label] = work()
        return self._derived[label]

    def _score(self) -> Array:
        policy = self._policy
        reports = np.array([self._columns[name] for name in policy.features])
        if not (blank := np.isnan(reports)).any():
            return np.asarray(policy.score(reports, self.offers), float)
        score = policy.score(np.where(blank, 0.0, reports), self.offers)
        return np.where(blank.any(axis=0), np.nan, score)


class Moment(NamedTuple):
    name: str
    rank: float
    """Where the rows are too few for all moments, those of low rank are kept."""
    of: Callable[[Quantities], Array]
    """Each person's value, or NaN where something that it needs was not seen."""


def score_name(rows: Rows) -> str:
    return "rule_score" if "score" in rows.columns else "score"


class _Scaled:
    """A quantity in standard deviations from its median in the `data`."""

    def __init__(self, name: str, data: Quantities) -> None:
        self.name, values = name, data[name][~np.isnan(data[name])]
        low, self.centre, high = np.quantile(values, [0.01, 0.5, 0.99]).tolist()
        self.distinct = len(np.unique(values))
        spreads = values.clip(low, high).std(), values.std(), abs(self.centre)
        self.spread = next((float(s) for s in spreads if s > 1e-12 * abs(self.centre)), 1.0)

    def standard(self, people: Quantities) -> Array:
        return people.once(("standard", self.name), lambda: self._from(self.centre, people))

    def level(self, people: Quantities) -> Array:
        """Close to the quantity itself within two standard deviations, and to its logarithm far
        out. It never levels off, so it shows the way from settings that are far from right."""
        return np.arcsinh(self.standard(people) / 2)

    def bounded(self, people: Quantities) -> Array:
        """The same near the median, but always between −1 and 1."""

        def work() -> Array:
            standard = self.standard(people)
            return standard / np.sqrt(4 + standard * standard)

        return people.once(("bounded", self.name), work)

    def power(self, exponent: int, people: Quantities) -> Array:
        if exponent == 1:
            return self.bounded(people)
        return people.once(
            (exponent, self.name), lambda: self.power(exponent - 1, people) * self.bounded(people)
        )

    def near(self, cutoff: int, stretch: str, people: Quantities) -> Array:
        """1 at the centre of one of the stretches `NEAR_CUTOFF`, and falling smoothly to 0."""

        def work() -> Array:
            lead = people.once(("lead", cutoff), lambda: self._from(people.cutoffs[cutoff], people))
            centre, width = NEAR_CUTOFF[stretch]
            return 1 / np.square(1 + np.square((lead - centre) / width))

        return people.once(("near", cutoff, stretch), work)

    def _from(self, origin: Any, people: Quantities) -> Array:
        """Single precision is ample from here on, and twice as fast."""
        return ((people[self.name] - origin) / self.spread).clip(-1e9, 1e9).astype(np.float32)


def default_moments(rows: Rows, world: Scenario, data: Quantities) -> list[Moment]:
    """The level, spread, skew and tails of each column and of the score; the products of pairs of
    them; and the shares of scores near each cutoff, with who those people are."""
    is_the_score = world.allocation.identity_range and world.policy.noise is None
    names = [name for name in rows.columns if not (name == TREATMENT and is_the_score)]
    if rows.features:
        names.append(score_name(rows))
    scaled = {name: _Scaled(name, data) for name in names if not np.isnan(data[name]).all()}
    found = []
    for name, each in scaled.items():
        found.append(Moment(name, 0, each.level))
        for exponent, shape in list(enumerate(("spread", "skew", "tails"), 2))[: each.distinct - 2]:
            found.append(Moment(f"{shape} of {name}", exponent - 1, partial(each.power, exponent)))
    score = scaled.get(score_name(rows))
    for one, other in combinations(scaled.values(), 2):
        rank = 1 if one.name in rows.outcomes or other.name in rows.outcomes else 2.5
        product = partial(_product, one.bounded, other.bounded)
        found.append(Moment(f"{one.name} × {other.name}", rank, product))
    for k in range(len(data.cutoffs) if score else 0):
        assert score is not None
        cutoff = "the cutoff" if len(data.cutoffs) == 1 else f"cutoff {k + 1}"
        for place, stretch in enumerate(NEAR_CUTOFF):
            found.append(Moment(f"{stretch} {cutoff}", place / 2, partial(score.near, k, stretch)))
        for name in (name for name in (*rows.outcomes, *rows.features) if name in scaled):
            product = partial(_product, scaled[name].bounded, partial(score.near, k, "at"))
            found.append(Moment(f"{name} at {cutoff}", 2, product))
    return found


def _product(one: Callable[..., Array], other: Callable[..., Array], people: Quantities) -> Array:
    return one(people) * other(people)
