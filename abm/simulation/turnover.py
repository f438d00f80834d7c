"""Agents who come back: who stays, as what they have become, and who takes the empty places."""

from collections.abc import Callable, Sequence

import numpy as np

from abm._numerics.arrays import Array, positions
from abm._numerics.compiling import compiled
from abm._numerics.streams import Keyed
from abm.agents.agent import Agent
from abm.agents.fields import assembled, concatenated, fields_of
from abm.agents.population import Part, Population, as_block
from abm.simulation.buffer import scatter


def next_residents(
    carried: Sequence[Part],
    population: Population,
    block: slice,
    everyone: Keyed,
    turnover: float,
    first_id: int,
    changes: Sequence[Callable[[Agent], Agent]],
) -> list[Part]:
    """A block's agents: those `carried` over, of whom a share `turnover` give way to newcomers.

    `changes` are the shocks that strike in this period. The `population` has had them already. A
    newcomer's id is `first_id` plus its position.
    """
    for change in changes:
        carried = [p._replace(agents=as_block(change(p.agents), p.source.agents)) for p in carried]
    if not carried:
        vacant = np.arange(everyone.agents)
    elif turnover:
        vacant = np.empty(everyone.agents + 1, np.intp)
        vacant = vacant[: _below(vacant, everyone.uniforms("turnover", 1), turnover)]
    else:
        vacant = np.arange(0)
    # Ids are copied each period, and so are kept short while they fit.
    short = np.int32 if first_id + block.stop < 2**31 else np.int64
    newcomers = [
        part._replace(ids=np.add(positions(part.who), first_id, dtype=short, casting="unsafe"))
        for part in population.arrive_at(everyone, vacant, block.start)
    ]
    parts = [*carried, *newcomers]
    whole, others = parts[0], parts[1:]
    if whole.source.agents == everyone.agents and all(_kind(p) == _kind(whole) for p in others):
        return [_replaced(whole, others, block, everyone)]

    stays = np.ones(everyone.agents, dtype=bool)
    stays[vacant] = False
    stayers = (_some(part, stays[positions(part.who) - block.start]) for part in carried)
    kinds: dict[tuple[str, type], list[Part]] = {}
    for part in (*filter(None, stayers), *newcomers):
        kinds.setdefault(_kind(part), []).append(part)
    return [_merged(alike, block, everyone) for alike in kinds.values()]


def _kind(part: Part) -> tuple[str, type]:
    return part.group.name, type(part.agents)


def _replaced(whole: Part, newcomers: list[Part], block: slice, everyone: Keyed) -> Part:
    """The usual case, and a quick one: all in the block are of one kind, and stay in their rows."""
    assert whole.ids is not None
    group, fields, ids = whole.group, fields_of(whole.agents), whole.ids
    for part in newcomers:
        assert part.ids is not None
        group, new = part.group, fields_of(part.agents)
        fields = {n: _overwritten(old, new[n], part.who, block.start) for n, old in fields.items()}
        ids = _overwritten(ids, part.ids, part.who, block.start)
    agents = as_block(assembled(type(whole.agents), fields), everyone.agents)
    return Part(group, agents, block, everyone, ids)


def _overwritten(old: Array, new: Array, who: slice | Array, first: int) -> Array:
    """A copy of the column `old` with `new` at the positions `who`, which count from `first`."""
    if old.strides == new.strides == (0,) and old[0] == new[0]:
        return old  # a constant, which takes no memory
    values = old.astype(old.dtype if old.dtype is new.dtype else np.result_type(old, new), "C")
    scatter(values, who, new, first)
    return values


def _some(part: Part, chosen: Array) -> Part | None:
    assert part.ids is not None
    if not len(rows := np.flatnonzero(chosen)):
        return None
    return part._replace(
        agents=part.agents[rows], who=positions(part.who)[rows], ids=part.ids[rows]
    )


def _merged(parts: list[Part], block: slice, everyone: Keyed) -> Part:
    """Parts of one kind as one, in the order of their positions."""
    groups, agents, places, _, ids = zip(*parts, strict=True)
    order = np.argsort(who := np.concatenate(places), kind="stable")
    joined, who = concatenated(agents)[order], who[order]
    source = everyone.among(who - block.start)
    return Part(groups[-1], as_block(joined, len(who)), who, source, np.concatenate(ids)[order])


@compiled(nogil=True)
def _below(rows: Array, lots: Array, share: float) -> int:
    """Write the `rows` whose lot is below `share`, and count them. It has no branch, which chance
    would make unpredictable."""
    count = np.uintp(0)
    for i in range(lots.shape[1]):
        rows[count] = i
        count += np.uintp(lots[0, i] < share)
    return int(count)
