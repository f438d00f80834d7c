"""How a sweep numbers its runs: cell by cell, then replicate by replicate, then by learner."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from abm.experiments.sweeps.values import hashable

SIZES = ("agents", "periods")
"""The keys that a sweep can vary besides the settings."""
ENTRIES = ("grid", "points", "replicates", "learners")
"""Those of a plan's identity that say which runs it has. They may grow; no other may change."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A cell is one of the `points`, with any value of each of the remaining keys."""

    values: Mapping[str, Sequence[Any]]
    """Each key's distinct values. The keys that the points set come first."""
    points: Sequence[Sequence[int]]
    """For each point, which value each of those keys has. A plain grid has one empty point."""
    replicates: int
    learners: Sequence[str]

    @classmethod
    def of(cls, identity: Mapping[str, Any]) -> Self:
        """The layout that a manifest has stored."""
        points, learners = identity.get("points", [()]), identity["learners"][0]
        return cls(dict(identity["grid"]), points, identity["replicates"], learners)

    @property
    def scattered(self) -> list[str]:
        """The keys that the points set."""
        return list(self.values)[: len(self.points[0])]

    @cached_property
    def cells(self) -> int:
        return len(self.points) * math.prod(len(self.values[name]) for name in self._crossed)

    @property
    def per_cell(self) -> int:
        return self.replicates * max(len(self.learners), 1)

    def places(self, cell: int) -> dict[str, int]:
        """Which of each key's values a cell has."""
        crossed: list[int] = []
        for name in reversed(self._crossed):
            cell, place = divmod(cell, len(self.values[name]))
            crossed.insert(0, place)
        return dict(zip(self.values, (*self.points[cell], *crossed), strict=True))

    def split(self, run: int) -> tuple[int, int, str]:
        """A run's cell, replicate and learner."""
        cell, within = divmod(run, self.per_cell)
        replicate, learner = divmod(within, max(len(self.learners), 1))
        return cell, replicate, self.learners[learner] if self.learners else ""

    def number(self, cell: int, replicate: int, learner: str) -> int:
        """The run that `split` takes apart into these."""
        return cell * self.per_cell + replicate * len(self.learners) + self.learners.index(learner)

    def content(self, cell: int) -> Hashable:
        """Equal for cells with the same settings, in this stored layout or in any other."""
        return hashable({name: self.values[name][at] for name, at in self.places(cell).items()})

    @cached_property
    def _crossed(self) -> list[str]:
        return list(self.values)[len(self.scattered) :]
