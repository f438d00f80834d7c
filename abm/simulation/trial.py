"""A small trial before any run: it shows mistakes in a scenario, and what a planner may know."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array, read_only, same_for_all
from abm._numerics.blocks import computing
from abm._numerics.streams import Keyed, key
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.solve import is_sampled
from abm.agents.fields import fields_of
from abm.agents.population import Group
from abm.core.batch import OutcomeModel, Problem, as_rows, unaffected
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_allocation
from abm.simulation.buffer import require_alike
from abm.simulation.independence import TRIAL, require_independent, treated_somehow
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext

_SCORES = np.outer([-1, 1], np.geomspace(1e-6, 1e12, 10)).ravel()
"""Their treatments are tried in turn, to see whether the outcome depends on the treatment."""


class _Findings(NamedTuple):
    outcome_names: tuple[str, ...]
    affected: bool
    """Whether the outcome depends on the treatment."""
    needed: frozenset[str]
    """The named outcomes that the objective reads."""
    sampled: bool


def public_problem(scenario: Scenario, agents: int = 1, seed: int = 0) -> Problem:
    """The scenario as a learner may know it."""
    names, affected, *_ = _findings(scenario)
    objective: Any = scenario.objective
    model: OutcomeModel | None = scenario.outcome_model
    if names:
        objective = functools.partial(_of_named_outcomes, objective, names)
        model = model and functools.partial(_model_of_named_outcomes, model, names)
    if scenario.objective_asks_for:  # it is no formula in treatments and outcomes alone
        objective = None
    model = model or (None if affected else unaffected)
    model = None if scenario.selective or objective is None else model
    policy, allocation = scenario.policy, scenario.allocation
    return Problem(policy, allocation, objective, model, agents, seed, names, scenario.bounds)


def objective_outcomes(scenario: Scenario) -> frozenset[str]:
    """The named outcomes without which the objective cannot be worked out."""
    return _findings(scenario).needed


def samples_a_model(scenario: Scenario) -> bool:
    """Whether agents find best responses by showing a fitted model hundreds of reports each."""
    return _findings(scenario).sampled


def _of_named_outcomes(function: Callable[..., Any], names: tuple[str, ...], *given: Array) -> Any:
    """Call a user's `function`, whose last argument is a dict where a batch has rows."""
    return function(*given[:-1], dict(zip(names, given[-1], strict=True)))


def _model_of_named_outcomes(model: OutcomeModel, names: tuple[str, ...], *given: Array) -> Array:
    return as_rows(_of_named_outcomes(model, names, *given))


@functools.lru_cache(maxsize=4)
def _findings(scenario: Scenario) -> _Findings:
    context = PeriodContext.of(scenario, Offer(scenario.policy.start))
    allocation, affected, sampled = scenario.allocation, False, False
    names, needed = set(), set[str]()
    with computing():
        for group in scenario.population.groups:
            people, again = (_try(context, group) for _ in range(2))
            if not all(map(_same, _seen(people), _seen(again))):
                raise InputError(
                    f"{group.kind.__name__} behaves differently each time it is asked. Take all"
                    " randomness from `random` in `draw`, as fields, and none from np.random. Keep"
                    " what it remembers in fields too, and change them in `carry`."
                )
            if not people.agents.defines("report"):
                check_allocation(allocation, people.responses.score, scenario.policy.noise)
                sampled |= _is_sampled(people)
            placeholders = allocation.placeholders
            treatments = allocation.levels or allocation.assign(_SCORES, placeholders).tolist()
            usual = people.outcome_at(people.treatment)
            for treatment in treatments:
                other = as_rows(people.outcome_at(same_for_all(treatment, TRIAL)))
                require_alike(as_rows(usual), other)
                affected |= not _same(as_rows(usual), other)
            names.add(tuple(usual) if isinstance(usual, Mapping) else ())
            needed |= _read_by_objective(people)
            if scenario.selective:
                _require_blind_to_rejected(people, treatments[0])
        if len(names) > 1:
            raise InputError(f"Every group's outcomes must have the same names; got {names}.")
        for world in {scenario, *(scenario.at(shock.period) for shock in scenario.shocks)}:
            require_independent(world, [shock.change for shock in scenario.shocks if shock.change])
    return _Findings(names.pop(), affected, frozenset(needed), sampled)


def _try(context: PeriodContext, group: Group) -> People:
    """A trial block, treated."""
    (part,) = group.arrive(Keyed(key("trial"), 0, TRIAL))
    try:
        people = treated_somehow(context, context.respond(part))
    except RunError as error:
        raise RunError(f"Before period 1, under the starting rule, {error}") from error
    _ = people.value
    if model := context.world.outcome_model:
        treatment, outcome = read_only(people.treatment), people.outcome
        model(treatment, treatment, outcome if isinstance(outcome, dict) else read_only(outcome))  # type: ignore[arg-type]
    return people


def _is_sampled(people: People) -> bool:
    belief = people.responses.belief
    if not (isinstance(belief.policy, Fitted) and people.agents.defines("truth")):
        return False
    return belief.reacts is not False and is_sampled(Decision.of(people.agents, belief))


def _seen(people: People) -> list[Array]:
    responses = people.responses
    return [*fields_of(responses.after).values(), responses.report, as_rows(people.outcome)]


def _same(one: Array, other: Array) -> bool:
    return one.tobytes() == other.tobytes() or np.array_equal(one, other)


def _read_by_objective(people: People) -> set[str]:
    """The named outcomes which change the objective if they are NaN, or far from what they are."""
    if not isinstance(outcome := people.outcome, dict):
        return set()
    usual = people.value_of(people.treatment, outcome)
    return {
        name
        for name in outcome
        for other in (np.nan, 1e9, -1e9)
        if not _same(usual, people.value_of(people.treatment, outcome | {name: 0 * usual + other}))
    }


def _require_blind_to_rejected(people: People, lowest: float) -> None:
    rejected = np.full(TRIAL, lowest)
    outcome = people.outcome_at(rejected)

    def value(change: Callable[[Array], Array]) -> Array:
        if isinstance(outcome, dict):
            return people.value_of(rejected, {name: change(it) for name, it in outcome.items()})
        return people.value_of(rejected, change(outcome))

    if np.ptp([value(change) for change in (np.positive, lambda y: y + 1, np.negative)], 0).any():
        raise InputError(
            "With selective=True the planner never sees a rejected agent's outcome, so the"
            f" objective at treatment {lowest:g} must not depend on it."
        )
