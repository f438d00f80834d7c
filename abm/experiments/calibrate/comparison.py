"""The gaps between the data's moments and the model's.

Row i has the value h_i of a moment, and its twins have h_is. With p_i the share of the twins of
whom h is seen, and H_i the mean of h_is with the others as 0, the row's difference is

    d_i = p_i · h_i − H_i,

or 0 if h_i is not seen. So a row is compared only with those twins of whom the same is seen. Under
the true settings d_i has mean 0 whatever the offer, also where outcomes are seen only for the
accepted or cells are blank by chance. A gap is Σ z_i · d_i / Σ p_i, for an *instrument* z: the
constant 1, or a function of the offer, with which the gap says how h responds to the rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.errors import InputError
from abm.experiments.calibrate.moments import Moment, Quantities
from abm.experiments.calibrate.rows import Columns, Rows

FEW_RULES = 8
"""Up to so many rules, each has moments of its own. Beyond, moments follow a curve in the offer."""
FEWEST_SEEN = 10
"""A moment or an instrument that rests on fewer rows is far from normal, and is left out."""
RESPONSE_RANK, CURVE_RANK = 0.75, 2.25
"""Added to a moment's rank, for its response to a parameter and for how that response bends."""


class Expected(NamedTuple):
    """What the twins of each row show: (moments, rows)."""

    shares: Array
    """p: the share of them of whom the moment is seen."""
    totals: Array
    """H: their mean of it, with the others as 0."""


class Comparison:
    """Compares `rows` with their twins by `moments`, each times each instrument. Of those pairs it
    keeps the `most` of lowest rank."""

    def __init__(
        self, rows: Rows, policy: Policy, cutoffs: Array, moments: Sequence[Moment], most: int
    ) -> None:
        self.rows, self._policy, self._cutoffs = rows, policy, cutoffs
        data = Quantities(policy, rows.columns, rows.rules, cutoffs)
        moments = [each for each in moments if np.isfinite(each.of(data)).sum() >= FEWEST_SEEN]
        if not moments:
            raise InputError(f"No moment has a value in {FEWEST_SEEN} rows or more.")
        labels, self._instruments = instruments(rows, policy)

        def rank(pair: tuple[int, int]) -> float:
            moment, label = moments[pair[0]], labels[pair[1]]
            foremost = label in ("", f"offer_{moment.name}")  # a feature responds to its own weight
            bends = label.endswith("²") or label.startswith("rule ")
            return moment.rank + (0 if foremost else CURVE_RANK if bends else RESPONSE_RANK)

        pairs = sorted(sorted(np.ndindex(len(moments), len(labels)), key=rank)[:most])
        self.names = [(moments[h].name, labels[z]) for h, z in pairs]
        """Of each gap: its moment, and its instrument or "" for the constant."""
        used, self._moment = np.unique([h for h, _ in pairs], return_inverse=True)
        self._instrument = np.array([z for _, z in pairs])
        self._moments = [moments[h] for h in used]
        values = self._values(data)
        self._seen, self._data = ~np.isnan(values), np.nan_to_num(values)
        spreads, sizes = np.nanstd(values, axis=1, dtype=float), np.abs(self._data).max(axis=1)
        self._spreads = np.where(spreads > 1e-6 * sizes, spreads, np.where(sizes > 0, sizes, 1))
        self.scales = (self._spreads / np.sqrt(self._seen.sum(axis=1)))[self._moment]
        """Roughly each gap's standard error, from the data alone."""
        self._tiled: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def of_twins(self, twins: Columns) -> Quantities:
        """What was seen of the `twins`, together with their rows' offers and cutoffs."""
        copies = len(next(iter(twins.values()))) // len(self.rows)
        if self._tiled is None:
            self._tiled = np.tile(self.rows.rules, copies), np.tile(self._cutoffs, copies)
        return Quantities(self._policy, twins, *self._tiled)

    def expected(self, twins: Columns) -> Expected:
        people = self.of_twins(twins)
        shares, totals = np.ones_like(self._data), np.empty_like(self._data)
        for k, moment in enumerate(self._moments):
            values = moment.of(people).reshape(-1, len(self.rows))
            totals[k] = values.mean(axis=0)
            if np.isnan(totals[k]).any():
                seen = values == values
                shares[k] = seen.mean(axis=0, dtype=values.dtype)
                # fmax and fmin drop a NaN, several times as fast as `where` does
                totals[k] = (np.fmax(values, 0) + np.fmin(values, 0)).mean(axis=0)
        return Expected(shares, totals)

    def gaps(self, expected: Expected) -> Array:
        """The data less the model. Where no twin shows what the data do, they are far apart."""
        differences = (self._data * expected.shares - expected.totals) * self._seen
        counts = self._counts(expected)
        far = self._spreads[self._moment]
        return np.where(counts > 0, self._summed(differences) / counts, far)

    def data_moments(self, expected: Expected) -> Array:
        """The data's side of each gap. With an instrument it is a covariance."""
        means = (self._data * expected.shares).sum(axis=1) / (self._seen * expected.shares).sum(1)
        centred = (self._data - means[:, None]) * expected.shares * self._seen
        constant = self._instrument == 0
        return self._summed(centred) / self._counts(expected) + constant * means[self._moment]

    def terms(self, expected: Expected, at: Array, columns: Columns | None = None) -> Array:
        """What each of the rows `at` adds to the gaps: (gaps, rows). With `columns`, it is what
        other people with the same offers would add."""
        if columns is None:
            values = np.where(self._seen[:, at], self._data[:, at], np.nan)
        else:
            offers, cutoffs = self.rows.rules[:, at], self._cutoffs[:, at]
            values = self._values(Quantities(self._policy, columns, offers, cutoffs))
        differences = values * expected.shares.take(at, axis=1) - expected.totals.take(at, axis=1)
        differences[np.isnan(differences)] = 0
        found = differences.astype(float)[self._moment]
        found *= self._instruments.take(at, axis=1)[self._instrument]
        found /= np.maximum(self._counts(expected), 1)[:, None]
        return found

    def _values(self, people: Quantities) -> Array:
        return np.array([moment.of(people) for moment in self._moments])

    def _summed(self, values: Array) -> Array:
        return (values @ self._instruments.T)[self._moment, self._instrument]

    def _counts(self, expected: Expected) -> Array:
        return np.einsum("kn,kn->k", self._seen, expected.shares, dtype=float)[self._moment]


def instruments(rows: Rows, policy: Policy) -> tuple[list[str], Array]:
    """Functions of the offer with their names, the constant first. Each has mean square 1, and is
    what is left of it after those before."""
    offers = {f"offer_{name}": rule for name, rule in zip(policy.names, rows.rules, strict=True)}
    offers["cutoff_shift"] = rows.shifts
    candidates = {name: each for name, each in offers.items() if each.std() > 1e-9 * abs(each[0])}
    if (count := rows.distinct_rules.max() + 1) <= FEW_RULES:
        candidates |= {f"rule {k + 1}": 1.0 * (rows.distinct_rules == k) for k in range(count)}
    else:
        candidates |= {f"{name}²": (each - each.mean()) ** 2 for name, each in candidates.items()}
    names, found = [""], np.ones((1, len(rows)))
    for name, values in candidates.items():
        centred = values - values.mean()
        left = centred - (found @ centred) @ found / len(rows)
        if left.std() > 1e-3 * centred.std() + 1e-9 * abs(values.mean()):  # more than rounding
            left /= left.std()
            if len(rows) / np.mean(left**4) >= FEWEST_SEEN:
                names, found = [*names, name], np.vstack([found, left])
    return names, found
