"""The share of moves that a period's search against a fitted model has overlooked."""

from collections.abc import Iterable

import numpy as np

from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.missed import Missed, missed_moves
from abm.core.fitted import Fitted
from abm.simulation.people import People
from abm.simulation.period import Period

__all__ = ["Missed", "missed_among", "missed_in"]


def missed_among(everyone: Iterable[People]) -> Missed:
    """Agents who write their own `report`, or opt out, have none to miss."""
    played = []
    for people in everyone:
        agents, responses = people.agents, people.responses
        if agents.defines("truth") and not agents.defines("report"):
            searched = np.logical_and(responses.belief.reacts, ~people.opted_out)
            played.append((Decision.of(agents, responses.belief), responses.report, searched))
    return missed_moves(played)


def missed_in(period: Period) -> dict[str, float] | None:
    """For the period table. It takes a second search, so only periods 1, 2, 4, 8... have it."""
    if not isinstance(period.context.world.policy, Fitted) or period.number.bit_count() > 1:
        return None
    found = missed_among(period.people())
    return {"share": found.share, "high": found.high} if found.high else None
