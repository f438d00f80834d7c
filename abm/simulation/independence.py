"""Refusing a model in which one agent's numbers depend on who else is in its block.

Blocks are cut and joined as is quickest, so a `.mean()` over one would be a mean over nobody in
particular. Each of a user's functions is therefore tried on a block and on parts of it.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.agents.agent import Agent
from abm.agents.fields import fields_of
from abm.agents.population import Part, as_block
from abm.core.batch import as_rows
from abm.core.offer import Offer
from abm.errors import Error, InputError
from abm.scenario.scenario import Scenario
from abm.simulation.arrivals import joined
from abm.simulation.means import terms
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext, Responses

TRIAL = 61
"""Agents in a trial block: unlikely to equal the features, so that a mixed-up axis shows."""
ROUNDS = 3
"""The periods for which returning agents are tried, since they may all be alike at first."""
SEARCH_ERROR, TIPPED = 1e-4, 0.2
"""A fitted model's rounding can depend on the block. It moves a best response by up to the first
share of the reports' size, and may tip up to the second share of agents who are undecided."""

type Results = list[tuple[str, Array]]


def treated_somehow(context: PeriodContext, responses: Responses) -> People:
    """Agents with each of an allocation's levels in turn or, if it has none, what their scores
    would get. Today's statistics are those that were expected."""
    people = People(responses, context, context.as_expected())
    if levels := context.world.allocation.levels:
        return people.given(np.take(levels, people.positions, mode="wrap"))
    return people


def require_independent(world: Scenario, changes: Sequence[Callable[[Agent], Agent]]) -> None:
    """Try each group of `world`, and the `changes` that shocks make."""
    policy, groups = world.policy, world.population.groups
    everyone = Keyed(key("trial"), 0, TRIAL * len(groups))
    parts = []
    for group, who in zip(groups, np.arange(everyone.agents).reshape(-1, TRIAL), strict=True):
        source = everyone.among(who)
        parts.append(Part(group, group.draw(source), who, source))
    # Offers differ, or a mean of treatments or of rules would be everybody's own.
    spread = np.diag(np.where(policy.start, policy.start, 0.1) / 20)
    for offer in (Offer(policy.start, spread, levels=(-2, -1, 0, 1, 2)), Offer(policy.start)):
        try:
            return _compare_blocks(PeriodContext.of(world, offer), parts, everyone, changes)
        except Error as error:  # the model need not be defined for such offers
            if offer.spread is None or isinstance(error, _Dependent):
                raise


class _Dependent(InputError):
    pass


def _compare_blocks(
    context: PeriodContext,
    parts: list[Part],
    everyone: Keyed,
    changes: Sequence[Callable[[Agent], Agent]],
) -> None:
    returning = context.world.turnover < 1
    for part in parts:
        for _ in range(ROUNDS if returning else 1):
            people = treated_somehow(context, context.respond(part))
            together = list(_results(people, changes))
            for rows in _subsets(people):
                who = people.positions[rows]
                some = Part(part.group, part.agents[rows], who, everyone.among(who))
                _compare(context, some, together, rows, changes)
            part = people.returning()
    if returning or context.world.tells_groups_apart:
        return
    whole = joined(parts, everyone, slice(0, everyone.agents))
    if len(whole) < len(parts):
        together = list(_results(treated_somehow(context, context.respond(whole[0])), ()))
        for part in parts:
            _compare(context, part, together, part.who, ())


def _subsets(people: People) -> list[Array]:
    """The halves with low and high scores, or else outcomes, whose means are far apart."""
    outcomes = np.atleast_2d(as_rows(people.outcome)).reshape(-1, people.size)
    order = np.lexsort([*outcomes, people.responses.score])
    return [np.sort(half) for half in np.array_split(order, 2)]


def _results(
    people: People, changes: Sequence[Callable[[Agent], Agent]]
) -> Iterator[tuple[str, Array]]:
    """What each of the user's functions made of `people`, in the order in which they are called."""
    responses, world = people.responses, people.context.world

    def fields(method: str, agents: Agent) -> Iterator[tuple[str, Array]]:
        for values in fields_of(as_block(agents, people.size)).values():
            if values.dtype.kind in "biuf":
                yield method, values

    yield from (("opts_out", people.opted_out), ("report", responses.report))
    yield "score", responses.score
    if responses.after is not people.agents:
        yield from fields("improve", responses.after)
    yield from (("outcome", as_rows(people.outcome)), ("objective", people.value))
    for mean in world.declared.means:
        if mean.group in (None, people.group):
            yield from ((f"part in {mean}", it) for it in terms(mean, people) if it is not None)
    if world.turnover < 1:
        yield from fields("carry", people.carried())
        for change in changes:
            yield from fields("change by a shock", change(people.agents))


def _compare(
    context: PeriodContext,
    some: Part,
    together: Results,
    rows: slice | Array,
    changes: Sequence[Callable[[Agent], Agent]],
) -> None:
    alone = _results(treated_somehow(context, context.respond(some)), changes)
    searched, tipped = not some.agents.defines("report"), np.zeros(some.source.agents, bool)
    for (what, one), (_, other) in zip(alone, together, strict=True):
        one, other = np.asarray(one, float), np.asarray(other[..., rows], float)
        error = SEARCH_ERROR * np.abs(np.nan_to_num(one, posinf=0, neginf=0)).max(initial=0)
        close = np.isclose(one, other, rtol=0, atol=error, equal_nan=True)
        differs = ~close.reshape(-1, len(tipped)).all(axis=0) & ~tipped
        if searched and what in ("opts_out", "report") and differs.mean() <= TIPPED:
            tipped |= differs
        elif differs.any():
            raise _Dependent(
                f"One {some.group.kind.__name__}'s {what} depends on other agents, as through"
                " `.mean()`, a rank or `field[0]`. Agents are played in blocks of any size and mix,"
                " so use only each one's own values, and sum over features with `axis=0`. For a"
                " mean over agents, give the scenario statistics={'NAME': abm.Mean(...)}, and read"
                " `statistics['NAME']`."
            )
