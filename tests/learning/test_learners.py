"""What every registered learner must do."""

import copy
import json
from functools import cache

import numpy as np
import pytest

import abm
from abm._numerics.blocks import computing
from abm.learning import LEARNERS
from abm.oracle.oracle import Oracle
from abm.scenario.loading import BUNDLED, Setup
from abm.simulation.trial import public_problem

SCENARIOS = sorted(path.stem for path in BUNDLED.glob("*.py"))
ANSWERS = {"classification": -1.116763, "pricing": 100.6918, "admissions": 1.61735}
"""The best objective of each known problem, computed independently."""
SHORT_SIGHTED = {
    "classification": {"naive"},
    "pricing": {"naive", "retrain"},
    "admissions": {"naive", "retrain", "ewm", "model-only"},
}
"""Learners that ignore the very response that matters there."""


@cache
def entrants(scenario):
    setup = Setup(scenario)
    problem = public_problem(setup.scenario, 1000)
    return setup.scenario, {n: x for n, x in setup.learners.items() if not x.objection(problem)}


def pairs(scenarios):
    return [(s, name) for s in scenarios for name in LEARNERS if name in entrants(s)[1]]


def stored(value):
    """`value` as JSON could hold it; anything but plain data fails."""
    if isinstance(value, dict):
        assert all(isinstance(name, str) for name in value)
        return {name: stored(item) for name, item in value.items()}
    if isinstance(value, list):
        return [stored(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        assert value.dtype.kind in "biuf"
        return value.tolist()
    assert value is None or isinstance(value, int | float | str), type(value)
    return value


def text(value):
    return json.dumps(stored(value), sort_keys=True)


def test_every_learner_applies_to_a_known_problem():
    assert {name for _, name in pairs(ANSWERS)} == set(LEARNERS)


@pytest.mark.parametrize(("scenario", "name"), pairs(ANSWERS))
def test_learns_a_known_problem(scenario, name):
    world, learners = entrants(scenario)
    agents = 10_000 if scenario == "admissions" else 4000
    model = abm.Simulation(world, learners[name], agents=agents)
    model.run(80)
    oracle = Oracle(world)
    before, after = (
        ANSWERS[scenario] - oracle.objective(params)
        for params in (world.policy.start, model.planner.state["params"])
    )
    if name in SHORT_SIGHTED[scenario]:
        assert after > before / 20
    else:
        assert after < before / 4


@pytest.mark.parametrize(("scenario", "name"), pairs(SCENARIOS))
def test_keeps_the_contract(scenario, name):
    """Plain state, feasible offers, and no memory or randomness outside the state."""
    world, learners = entrants(scenario)
    learner, policy = learners[name], world.policy
    model = abm.Simulation(world, learner, agents=min(world.agents, 5000))
    batches = []
    model.watchers.append(lambda period: batches.append(period.seen))
    for _ in range(8):
        state, problem = model.planner.state, model.planner.problem
        before = text(state)
        offer, again = learner.ask(state, problem), learner.ask(copy.deepcopy(state), problem)
        offer.check(policy)
        assert text([offer.params, offer.spread]) == text([again.params, again.spread])
        model.run(1)
        assert text(state) == before
        if not world.delay:
            with computing():  # as in a run, since sums vary with the threads of BLAS
                told = learner.tell(state, batches[-1])
            assert told["params"] == pytest.approx(model.planner.state["params"], rel=1e-9)
            assert policy.project(told["params"]) == pytest.approx(told["params"], rel=1e-12)
        assert policy.project(offer.params) == pytest.approx(offer.params, rel=1e-12)
