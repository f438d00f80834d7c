"""The agents of a period with the highest and the lowest values of some columns, in each group."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from abm._io.page import without_folders
from abm._numerics.arrays import Array
from abm.results.everybody import Part

SHORTEST = 5
DEPTHS = (50, 30, 20, 10, SHORTEST, 0)
"""How far down each ranking a page may go. At 0 it has only those by id and by the column that it
opens with, for everybody together, and at their shortest."""
FIRST_DEPTH = 20
"""Otherwise the ranking that it opens with goes at least this far."""
GROUPS = 8
"""With more groups than this, agents are ranked only all together."""


class Rankings:
    """Ties go to the earlier position, as they do in `abm.trace`."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        """The number of agents in each group."""
        self.columns: dict[str, None] = {}
        self.width = 0
        """About how many columns an agent has."""
        self._leaders: dict[tuple[str, int], dict[str, list[tuple[float, int, int]]]] = {}
        """By column, sign and group: the value times the sign, the position and the id of each."""

    @classmethod
    def of(cls, parts: Iterable[Part], columns: Sequence[str]) -> dict[int, "Rankings"]:
        """Those of each period of `parts`, by id and by any of the `columns` that are known."""
        found: dict[int, Rankings] = {}
        for part in parts:
            found.setdefault(part.period, cls())._add(part, ["agent", *columns])
        return found

    def lists(self, depth: int, first: str) -> dict[str, dict[str, list[list[int]]]]:
        """For everybody (under "") and each group, and for each column: the ids of those with the
        highest values, and of those with the lowest."""
        groups = {"": list(self.sizes)}
        if depth and 1 < len(self.sizes) <= GROUPS:
            groups |= {without_folders(group): [group] for group in self.sizes}
        depths = dict.fromkeys(self.columns if depth else ["agent"], depth or SHORTEST)
        if first in self.columns:
            depths[first] = max(depth, FIRST_DEPTH) if depth else SHORTEST
        return {
            name: {
                column: [self._first(column, sign, members, most) for sign in (-1, 1)]
                for column, most in depths.items()
            }
            for name, members in groups.items()
        }

    def ids(self, depth: int, first: str) -> Iterator[int]:
        """Everybody in any of the `lists`, some of them more than once."""
        for columns in self.lists(depth, first).values():
            for highest, lowest in columns.values():
                yield from highest + lowest

    def _add(self, part: Part, columns: Sequence[str]) -> None:
        self.sizes[part.group] = self.sizes.get(part.group, 0) + len(part.positions)
        # The table of agents also has the rule, as it was offered and as it was believed.
        self.width = max(self.width, len(part.columns) + len(part.named("true_")) * 2)
        for column in columns:
            values = np.asarray(part.columns.get(column, np.nan), float)
            if np.isnan(values).all():
                continue
            self.columns[column] = None
            for sign in (-1, 1):
                rows = _lowest(sign * values, DEPTHS[0])
                found = sign * values[rows], part.positions[rows], part.columns["agent"][rows]
                leaders = self._leaders.setdefault((column, sign), {}).setdefault(part.group, [])
                leaders += zip(*(each.tolist() for each in found), strict=True)

    def _first(self, column: str, sign: int, groups: list[str], most: int) -> list[int]:
        leaders = self._leaders[column, sign]
        ranked = sorted(each for group in groups for each in leaders.get(group, ()))
        return [agent for _, _, agent in ranked[:most]]


def _lowest(values: Array, most: int) -> Array:
    """The rows of the `most` lowest values, and of the earliest among ties. NaN comes last."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= most:
        return known
    last = np.partition(values, most - 1)[most - 1]
    return np.r_[np.flatnonzero(values < last), np.flatnonzero(values == last)[:most]]
