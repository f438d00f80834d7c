"""Outcomes worked out for every treatment in advance, before it is known who gets which.

Between reports and treatments a large batch waits for its scores to clear. Where there are only a
few treatments, its outcomes under each take far less memory, and so time, than its agents' types.
"""

from typing import Any

from abm._numerics.arrays import Array, same_for_all
from abm._numerics.sums import select
from abm.simulation.people import People, Treated


class PotentialOutcomes(Treated):
    """All that is kept of `people`, whose standings are in the batch's column `standings`."""

    def __init__(self, people: People, standings: Array, outcomes: dict[float, Array]) -> None:
        super().__init__(people.who, people.source, people.context, people.today)
        self._standings = standings
        # A view of a field would keep all of that field in memory.
        self._outcomes = [(w, y if y.base is None else y.copy()) for w, y in outcomes.items()]

    @classmethod
    def of(cls, people: People, standings: Array) -> Treated:
        """`people` themselves, if their outcomes have names."""
        levels = people.context.world.allocation.levels or ()
        outcomes: Any = {w: people.outcome_at(same_for_all(w, people.size)) for w in levels}
        return people if isinstance(outcomes[levels[0]], dict) else cls(people, standings, outcomes)

    @property
    def standing(self) -> Array:  # type: ignore[override]
        return self._standings[self.who]

    def outcome_at(self, treatment: Array) -> Array:
        chosen = self._outcomes[0][1]
        for level, outcome in self._outcomes[1:]:
            chosen = select(treatment == level, outcome, chosen)
        return chosen
