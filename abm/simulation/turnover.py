"""Agents who come back: who stays, as what they have become, and who takes the empty places."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed
from abm.agents.agent import Agent
from abm.agents.fields import assembled, fields_of
from abm.agents.population import Group, Part, as_block
from abm.core.distributions import Random
from abm.simulation.people import People


def returning(
    before: Iterable[People],
    arrivals: list[Part],
    block: slice,
    everyone: Keyed,
    turnover: float,
    first_id: int,
    changes: Sequence[Callable[[Agent], Agent]],
) -> list[Part]:
    """A block's agents: last period's, of whom a share `turnover` give way to `arrivals`.

    `changes` are the shocks that strike in this period. The arrivals have had them already.
    """
    vacant = np.ones(everyone.agents, dtype=bool)
    leaves = everyone.uniforms("turnover", 1)[0] < turnover
    pieces: dict[tuple[str, type], list[tuple[Group, Agent, Array, Array]]] = {}

    def join(part: Part, agents: Agent, who: Array, ids: Array, chosen: Array) -> None:
        if chosen.any():
            piece = (part.group, agents[chosen], who[chosen], ids[chosen])
            pieces.setdefault((part.group.name, type(agents)), []).append(piece)

    for people in before:
        part, agents, who = people.responses.part, people.responses.after, people.positions
        agents = agents.carry(Random(everyone.among(who - block.start), "carry"), people.treatment)
        for change in changes:
            agents = change(agents)
        stays = ~leaves[who - block.start]
        vacant[who[stays] - block.start] = False
        assert part.ids is not None
        join(part, as_block(agents, len(who)), who, part.ids, stays)
    for part in arrivals:
        who = np.r_[part.who]
        join(part, part.agents, who, first_id + who, vacant[who - block.start])

    parts = []
    for (_, kind), found in pieces.items():
        groups, agents_of, positions, ids = zip(*found, strict=True)
        order = np.argsort(who := np.concatenate(positions), kind="stable")
        fields = {
            name: np.concatenate([fields_of(each)[name] for each in agents_of], axis=-1)[..., order]
            for name in fields_of(agents_of[0])
        }
        agents, who = as_block(assembled(kind, fields), len(who)), who[order]
        source = everyone.among(who - block.start)
        parts.append(Part(groups[-1], agents, who, source, np.concatenate(ids)[order]))
    return parts
