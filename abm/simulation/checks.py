"""What can be known before a run starts: whether the scenario works, and whether it will fit."""

import functools

import numpy as np
import psutil

from abm.agents.population import Group
from abm.allocation import Capacity, Direct
from abm.arrays import Array, read_only
from abm.batch import OutcomeModel, Problem, unaffected
from abm.blocks import computing
from abm.errors import InputError, RunError, require_count
from abm.offer import Offer
from abm.scenario import Scenario
from abm.simulation.play import Play, Stage
from abm.streams import Keyed, key

MAX_PERIODS = 10_000_000
_TRIAL = 61
"""Agents in the trial block: unlikely to equal the features, so that a mixed-up axis shows."""
_TREATMENTS = np.outer([-1, 1], np.geomspace(1e-6, 1e12, 10)).ravel()
"""Tried in turn, to see whether the outcome depends on the treatment."""


def public_problem(scenario: Scenario, agents: int = 1, seed: int = 0) -> Problem:
    """The scenario as a learner may know it."""
    model = _outcome_model(scenario)
    return Problem(scenario.policy, scenario.allocation, scenario.objective, model, agents, seed)


@functools.lru_cache(maxsize=4)
def _outcome_model(scenario: Scenario) -> OutcomeModel | None:
    """Found on a small trial block, which also shows mistakes in the scenario early."""
    stage = Stage.set(scenario, Offer(scenario.policy.start), 0.0)
    affected = False
    with computing():
        for group in scenario.population.groups:
            (play, outcome), (again, repeated) = (_try(stage, group) for _ in range(2))
            seen = [*vars(play.after).values(), play.report, outcome]
            if not all(map(_same, seen, [*vars(again.after).values(), again.report, repeated])):
                raise InputError(
                    f"{group.kind.__name__} behaves differently each time it is asked. Take all"
                    " randomness from `random` in `draw`, as fields, and none from np.random."
                )
            if scenario.selective:
                _require_blind_to_rejected(stage, play.outcome(0.0))
            allocation = scenario.allocation
            others = allocation.treat(_TREATMENTS) if isinstance(allocation, Direct) else [0.0]
            affected |= any(not _same(outcome, play.outcome(float(w))) for w in others)
    if scenario.selective:
        return None
    return scenario.outcome_model or (None if affected else unaffected)


def _try(stage: Stage, group: Group) -> tuple[Play, Array]:
    """A trial block's play and outcomes."""
    (part,) = group.arrive(Keyed(key("trial"), 0, _TRIAL))
    try:
        play = stage.play(part, stage.offer.draw(part.source))
    except RunError as error:
        raise RunError(f"Before period 1, under the starting rule, {error}") from error
    allocation = stage.world.allocation
    given = allocation.treat(play.score) if isinstance(allocation, Direct) else np.ones(_TRIAL)
    outcome = play.outcome(given)
    stage.value(given, outcome)
    if model := stage.world.outcome_model:
        model(read_only(given), read_only(given), read_only(outcome))
    return play, outcome


def _same(one: Array, other: Array) -> bool:
    return one.tobytes() == other.tobytes() or np.array_equal(one, other)


def fewest_agents(scenario: Scenario) -> int:
    """Enough for a regression on every perturbation to leave a residual."""
    return scenario.policy.size + 2 + isinstance(scenario.allocation, Capacity)


def check_size(scenario: Scenario, agents: int, periods: int) -> None:
    require_count("agents", agents)
    require_count("periods", periods)
    policy, least = scenario.policy, fewest_agents(scenario)
    if agents < least:
        raise InputError(
            f"{agents} agents are too few for {policy.size} parameters: use at least {least}."
        )
    if periods > MAX_PERIODS:
        raise InputError(f"A run has at most {MAX_PERIODS:,} periods; got {periods:,}.")
    per_agent = 8 * (len(policy.features) + 9) + policy.size
    # Agents who return are all kept, with their play; so is every batch that is still to arrive.
    per_agent *= 1 + scenario.delay + 6 * (scenario.turnover < 1) + 3 * bool(scenario.collectors)
    needed = agents * per_agent + periods * (1500 + 100 * policy.size)
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{agents:,} agents for {periods:,} periods need about {needed / 1e9:,.1f} GB of"
            f" memory, and {free / 1e9:.1f} GB is free. Use fewer."
        )
    for world in (scenario, *(scenario.at(shock.period) for shock in scenario.shocks)):
        if isinstance(world.allocation, Capacity):
            world.allocation.places(agents)


def _require_blind_to_rejected(stage: Stage, outcome: Array) -> None:
    rejected = np.zeros(_TRIAL)
    if np.ptp([stage.value(rejected, seen) for seen in (outcome, outcome + 1, -outcome)], 0).any():
        raise InputError(
            "With selective=True the planner never sees a rejected agent's outcome, so the"
            " objective at treatment 0 must not depend on it."
        )
