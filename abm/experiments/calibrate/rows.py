"""The data of a calibration: each person's offer, and what was seen of them."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from abm._numerics.arrays import Array

type Columns = dict[str, Array]
"""What was seen of some people, by name. NaN stands for what was not."""

TREATMENT, OPTED_OUT = "treatment", "opted_out"


@dataclass(frozen=True, eq=False)
class Rows:
    """One row for each person, in the order of their waves."""

    rules: Array
    """Each one's offer: (parameters, rows)."""
    shifts: Array
    """Of each one's cutoff."""
    announced: Array
    """The cutoff that was announced, before the person's own shift; or NaN."""
    waves: Array
    """From 0. The people of one wave competed with each other, and shared its statistics."""
    follows: Array
    """Whether the row's wave came straight after the one before, which people may remember."""
    people: Array
    """A number for each person, which is repeated if they took part more than once."""
    columns: Columns
    features: tuple[str, ...]
    outcomes: dict[str, int]
    """For each outcome that the data have, its place among the scenario's."""
    hides_rejected: bool
    """Whether the outcomes of the rejected are unknown."""
    accepted_only: bool
    """Whether the rejected have no rows at all."""

    def __len__(self) -> int:
        return len(self.waves)

    @cached_property
    def by_wave(self) -> list[slice]:
        ends = np.searchsorted(self.waves, np.arange(self.waves[-1] + 2)).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def distinct_rules(self) -> Array:
        """A number for each row, from 0, which is the same for the same offer."""
        return number_distinct(np.vstack([self.rules, self.shifts]))

    @property
    def people_repeat(self) -> bool:
        return bool(self.people.max() + 1 < len(self))

    @property
    def fingerprint(self) -> int:
        """A number that differs between data sets. It follows from where a column rises from row to
        row, so it is the same in any units."""
        rises = np.packbits([np.diff(values) > 0 for values in self.columns.values()])
        return zlib.crc32(rises.tobytes())

    def take(self, at: Array) -> Self:
        """The rows at these places."""
        return replace(
            self,
            rules=self.rules[:, at],
            shifts=self.shifts[at],
            announced=self.announced[at],
            waves=self.waves[at],
            follows=self.follows[at],
            people=np.unique(self.people[at], return_inverse=True)[1],
            columns={name: values[at] for name, values in self.columns.items()},
        )

    def sample(self, size: int, random: np.random.Generator) -> Array:
        """The places of about `size` rows, with some of every wave."""
        kept = random.random(len(self)) < size / len(self)
        kept[[wave.start for wave in self.by_wave]] = True
        return np.flatnonzero(kept)


def number_distinct(values: Array) -> Array:
    """A number for each column of `values`, from 0, which is the same for equal columns."""
    numbers = np.zeros(values.shape[1], np.intp)
    for row in values:
        own = np.unique(row, return_inverse=True)[1]
        numbers = np.unique(numbers * len(row) + own, return_inverse=True)[1]
    return numbers
