"""Finding the rows that two tables share, by their numbers alone, though one was edited."""

from collections.abc import Callable
from functools import partial, reduce
from operator import methodcaller

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtr

from abm._numerics.arrays import Array

UNLIKELY = 1e-6
"""Tables that are alike with a smaller chance than this are not independent samples."""
SAMPLE = 20_000
"""About the most rows that are compared."""


def rounded_alike(old: Array, new: Array) -> tuple[Array, Array]:
    """Two columns at the precision of the coarser: in decimals, or in significant digits."""
    samples = [values[~np.isnan(values)][:500] for values in (old, new)]
    roundings: list[Callable[[Array], Array]] = [
        *(methodcaller("round", count) for count in range(-6, 7)),
        *(partial(_significant, digits=count) for count in range(1, 7)),
    ]

    def changes_nothing(rounding: Callable[[Array], Array]) -> bool:
        varied = (each for each in samples if each.size and np.ptp(each))
        return any(np.allclose(rounding(each), each, rtol=1e-12, atol=0) for each in varied)

    roundings = [rounding for rounding in roundings if changes_nothing(rounding)]
    pooled = np.concatenate(samples)
    coarsest = min(roundings, key=lambda r: len(np.unique(r(pooled))), default=np.asarray)
    # Adding zero turns −0 into 0.
    return coarsest(old).astype(np.float32) + 0, coarsest(new).astype(np.float32) + 0


def pairs(old: list[Array], new: list[Array]) -> tuple[Array, Array]:
    """The positions of shared rows in each table, given its columns rounded alike.

    A row is known by all its columns, by all but one, or by one: whichever finds the most.
    """
    hashes = list(zip(_hashes(old), _hashes(new), strict=True))
    old_total, new_total = (reduce(np.add, side) for side in zip(*hashes, strict=True))
    every = np.uint64(1 + min(len(old_total), len(new_total)) // SAMPLE)
    found = [_pairs(old_total, new_total, every)]
    for one, other in hashes:
        found += [_pairs(one, other, every), _pairs(old_total - one, new_total - other, every)]
    return max(found, key=lambda rows: len(rows[0]))


def counts_too_alike(old: list[Array], new: list[Array]) -> bool:
    """Whether common rows are as frequent in one table as in the other, more exactly than chance
    allows: the lower tail of the chi-squared test. It serves where answers are too coarse to tell
    one person from another."""
    codes = pd.factorize(np.concatenate([sum(_hashes(old)), sum(_hashes(new))]))[0]
    share, totals = len(old[0]) / len(codes), np.bincount(codes)
    excess = np.bincount(codes[: len(old[0])], minlength=len(totals)) - share * totals
    common = totals * min(share, 1 - share) >= 1  # expected in both tables
    if common.sum() < 2 or totals[common].sum() < len(codes) / 2:
        return False
    # A correction for continuity, as small counts often agree exactly by chance.
    squares = (np.abs(excess[common]) + 0.25) ** 2 / (totals[common] * share * (1 - share))
    return bool(chdtr(common.sum() - 1, squares.sum()) < UNLIKELY)


def _pairs(old: Array, new: Array, every: np.uint64) -> tuple[Array, Array]:
    """Rows whose key occurs once in each table; none, if that happens no more than by chance.

    In independent samples with shares p and q of the rows, a key that occurs twice in all is split
    between them with the chance 2pq. Sampling by key keeps the same rows of both.
    """
    keys = np.concatenate([old, new])
    rows = np.flatnonzero(keys % every == 0)
    codes = pd.factorize(keys[rows])[0]
    twice = np.bincount(codes)[codes] == 2
    first, second = rows[twice][np.argsort(codes[twice], kind="stable")].reshape(-1, 2).T
    split, share = (first < len(old)) & (second >= len(old)), len(old) / len(keys)
    if not split.any() or bdtrc(split.sum() - 1, len(split), 2 * share * (1 - share)) > UNLIKELY:
        split[:] = False
    return first[split], second[split] - len(old)


def _hashes(columns: list[Array]) -> list[Array]:
    """Numbers that can be added up to a row's key. Each column has its own, and all blanks one."""
    filled = (np.nan_to_num(column.astype(float), nan=np.inf) for column in columns)
    return [
        pd.util.hash_array(pd.util.hash_array(column) + np.uint64(place))
        for place, column in enumerate(filled)
    ]


def _significant(values: Array, digits: int) -> Array:
    unit = 10 ** (np.floor(np.log10(np.where(values == 0, 1, np.abs(values)))) + 1 - digits)
    return np.round(values / unit) * unit
