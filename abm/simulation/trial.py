"""A small trial before any run: it shows mistakes in a scenario, and what a planner may know."""

import functools

import numpy as np

from abm._numerics.arrays import Array, read_only, same_for_all
from abm._numerics.blocks import computing
from abm._numerics.streams import Keyed, key
from abm.agents.fields import fields_of
from abm.agents.population import Group, Part
from abm.core.batch import OutcomeModel, Problem, unaffected
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_allocation
from abm.simulation.arrivals import joined
from abm.simulation.buffer import require_alike
from abm.simulation.responses import PeriodContext, Responses

_TRIAL = 61
"""Agents in the trial block: unlikely to equal the features, so that a mixed-up axis shows."""
_SCORES = np.outer([-1, 1], np.geomspace(1e-6, 1e12, 10)).ravel()
"""Their treatments are tried in turn, to see whether the outcome depends on the treatment."""


def public_problem(scenario: Scenario, agents: int = 1, seed: int = 0) -> Problem:
    """The scenario as a learner may know it."""
    model = _outcome_model(scenario)
    return Problem(scenario.policy, scenario.allocation, scenario.objective, model, agents, seed)


@functools.lru_cache(maxsize=4)
def _outcome_model(scenario: Scenario) -> OutcomeModel | None:
    """Found on a small trial block, which also shows mistakes in the scenario early."""
    context = PeriodContext.of(scenario, Offer(scenario.policy.start))
    allocation, affected = scenario.allocation, False
    with computing():
        for group in scenario.population.groups:
            (responses, outcome), (again, repeated) = (_try(context, group) for _ in range(2))
            seen = [*fields_of(responses.after).values(), responses.report, outcome]
            if not all(
                map(_same, seen, [*fields_of(again.after).values(), again.report, repeated])
            ):
                raise InputError(
                    f"{group.kind.__name__} behaves differently each time it is asked. Take all"
                    " randomness from `random` in `draw`, as fields, and none from np.random."
                )
            if not responses.after.defines("report"):
                check_allocation(allocation, responses.score)
            treatments = allocation.levels or allocation.assign(_SCORES, context.expected).tolist()
            outcomes = [responses.outcome(same_for_all(w, _TRIAL)) for w in treatments]
            for other in outcomes:
                require_alike(outcome, other)
                affected |= not _same(outcome, other)
            if scenario.selective:
                _require_blind_to_rejected(context, treatments[0], outcomes[0])
        for world in {scenario, *(scenario.at(shock.period) for shock in scenario.shocks)}:
            _require_independent(PeriodContext.of(world, context.offer))
    if scenario.selective:
        return None
    return scenario.outcome_model or (None if affected else unaffected)


def _try(context: PeriodContext, group: Group) -> tuple[Responses, Array]:
    """A trial block's play and outcomes."""
    (part,) = group.arrive(Keyed(key("trial"), 0, _TRIAL))
    try:
        responses = context.respond(part)
    except RunError as error:
        raise RunError(f"Before period 1, under the starting rule, {error}") from error
    given = _some_treatments(context, responses)
    outcome = responses.outcome(given)
    context.value(given, outcome)
    if model := context.world.outcome_model:
        model(read_only(given), read_only(given), read_only(outcome))
    return responses, outcome


def _some_treatments(context: PeriodContext, responses: Responses) -> Array:
    """Each of an allocation's levels in turn or, if it has none, what the scores would get."""
    allocation = context.world.allocation
    if allocation.levels is None:
        return allocation.assign(responses.score, context.expected)
    return np.take(allocation.levels, np.r_[responses.part.who], mode="wrap")


def _require_independent(context: PeriodContext) -> None:
    """Blocks are cut and joined as is quickest, so nobody's results may depend on who shares
    one."""
    groups = context.world.population.groups
    everyone = Keyed(key("trial"), 0, _TRIAL * len(groups))

    def results(part: Part) -> list[Array]:
        responses = context.respond(part)
        given = _some_treatments(context, responses)
        outcome = responses.outcome(given)
        return [responses.report, responses.score, outcome, context.value(given, outcome)]

    def compare(some: Part, among: list[Array], rows: slice | Array) -> None:
        names = ("report", "score", "outcome", "objective")
        for what, one, other in zip(names, results(some), among, strict=True):
            tolerance = 1e-4 * np.abs(np.nan_to_num(one, posinf=0, neginf=0)).max()
            close = np.isclose(one, other[..., rows], rtol=0, atol=tolerance, equal_nan=True)
            # A fitted model's rounding can depend on the block, and tip a few who are undecided.
            if close.reshape(-1, close.shape[-1]).all(axis=0).mean() < 0.8:
                raise InputError(
                    f"One {some.group.kind.__name__}'s {what} depends on other agents, as through"
                    " `.mean()`, a rank or `field[0]`. Agents are played in blocks of any size and"
                    " mix, so use only each one's own values. Sum over features with `axis=0`."
                )

    parts = []
    for group, who in zip(groups, np.arange(everyone.agents).reshape(-1, _TRIAL), strict=True):
        source = everyone.among(who)
        parts.append(part := Part(group, group.draw(source), who, source))
        together = results(part)
        for half in np.array_split(np.arange(_TRIAL), 2):
            compare(Part(group, part.agents[half], who[half], source.among(half)), together, half)
    if len(parts) > 1 and len(whole := joined(parts, everyone, slice(0, everyone.agents))) < len(
        parts
    ):
        together = results(whole[0])
        for part in parts:
            compare(part, together, part.who)


def _same(one: Array, other: Array) -> bool:
    return one.tobytes() == other.tobytes() or np.array_equal(one, other)


def _require_blind_to_rejected(context: PeriodContext, lowest: float, outcome: Array) -> None:
    rejected = np.full(_TRIAL, lowest)
    if np.ptp(
        [context.value(rejected, seen) for seen in (outcome, outcome + 1, -outcome)], 0
    ).any():
        raise InputError(
            "With selective=True the planner never sees a rejected agent's outcome, so the"
            f" objective at treatment {lowest:g} must not depend on it."
        )
