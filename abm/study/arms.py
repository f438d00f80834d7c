"""The distinct rules of an offer, and the hash that puts an arriving id into one of them."""

import hashlib
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer

PUBLISHED, CONTROL, KEPT, MIXED = "published", "control", "kept", "mixed"
MOST_ARMS = 1024
"""Directions that are drawn independently make more arms than a table should list."""
HASHES = 2**32
HASHING = "the first 8 hexadecimal digits of the SHA-256 of SALT:ID in UTF-8, as a whole number"


class Arms(NamedTuple):
    names: list[str]
    draws: Array
    """(directions, arms)."""
    shares: Array


def count(offer: Offer) -> int:
    """How many arms `offer` has."""
    levels = set(offer.levels)
    if _one_at_a_time(offer):
        return offer.directions * len(levels - {0}) + (0 in levels)
    return len(levels) ** offer.directions


def listed(offer: Offer) -> Arms | None:
    """Every arm of `offer`, unless they are too many."""
    chances = {level: n / len(offer.levels) for level, n in sorted(Counter(offer.levels).items())}
    size = offer.directions
    if _one_at_a_time(offer):
        moves = [(j, level) for j in range(size) for level in reversed(chances) if level]
        arms = [(PUBLISHED, np.zeros(size), chances[0])] if 0 in chances else []
        for j, level in moves:
            name = f"{'up' if level > 0 else 'down'} {j + 1}" + f" x{abs(level)}" * (level**2 > 1)
            arms.append((name, level * np.eye(1, size, j)[0], chances[level] / size))
    elif count(offer) <= MOST_ARMS:
        arms = [
            (f"{MIXED} {n}" if any(z) else PUBLISHED, np.array(z), np.prod([chances[k] for k in z]))
            for n, z in enumerate(itertools.product(chances, repeat=size), start=1)
        ]
    else:
        return None
    names, draws, shares = zip(*arms, strict=True)
    return Arms(list(names), np.array(draws, np.int8).T, np.array(shares, float))


def arm_of(arms: Arms, draws: Array) -> Array:
    """The position among `arms` of each person with these `draws`; −1 for none of them.
    Columns of draws are compared by a hash, which takes one pass over the people."""
    weights = np.random.default_rng(0).integers(2**62, size=len(draws))

    def keys(columns: Array) -> Array:
        found = np.zeros(columns.shape[1], np.int64)
        for weight, row in zip(weights, columns, strict=True):
            found += weight * row.astype(np.int64)  # an overflow wraps round, as in any hash
        return found

    known, wanted = keys(arms.draws), keys(draws)
    order = known.argsort()
    found = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    return np.where(known[found] == wanted, found, -1)


def edges(shares: Array) -> Array:
    """Where each arm's range of hashes ends."""
    return np.round(np.cumsum(shares) / np.sum(shares) * HASHES).astype(np.int64)


def hashed(salt: str, person: str) -> int:
    """A number below `HASHES`, by the rule in `HASHING`."""
    return int.from_bytes(hashlib.sha256(f"{salt}:{person}".encode()).digest()[:4])


def _one_at_a_time(offer: Offer) -> bool:
    return offer.directions == 1 or (offer.one_at_a_time and offer.directions > 1)
