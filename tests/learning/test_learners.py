"""What every registered learner must do."""

import copy
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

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
"""Learners that ignore the very response that matters there. Each has a test of where it ends;
`model-only`'s is with the other learners for a capacity."""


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
    assert {name for _, name in pairs([*ANSWERS, "marketplace"])} == set(LEARNERS)


@pytest.mark.parametrize(
    ("scenario", "name"), [(s, name) for s, name in pairs(ANSWERS) if name not in SHORT_SIGHTED[s]]
)
def test_learns_a_known_problem(scenario, name):
    world, learners = entrants(scenario)
    agents = 10_000 if scenario == "admissions" else 4000
    model = abm.Simulation(world, learners[name], agents=agents)
    model.run(300 if name == "epochs" else 80)  # whose every step takes a dozen periods or more
    oracle = Oracle(world)
    before, after = (
        ANSWERS[scenario] - oracle.objective(params)
        for params in (world.policy.start, model.planner.state["params"])
    )
    assert after < before / 4


def far_from_its_start(scenario):
    """So that a learner which does nothing cannot end in the right place."""
    world = entrants(scenario)[0]
    policy = abm.Linear([0.6, 0.8], sphere=True, noise=3.53)
    return replace(world, policy=policy if scenario == "admissions" else abm.Linear([0.2], 4.0))


@pytest.mark.parametrize(
    ("scenario", "name", "answer"),
    [
        ("classification", "naive", [0, 1]),  # the regression of quality on honest clicks
        ("pricing", "naive", [2.5, 0.5]),  # half of each buyer's expected value, 5 + searches
        ("admissions", "naive", [1, 0]),  # merit is the first skill
        ("admissions", "ewm", [1, 0]),
    ],
)
def test_those_who_ignore_gaming_end_at_the_best_rule_for_honest_agents(scenario, name, answer):
    world = far_from_its_start(scenario)
    models = [abm.Simulation(world, LEARNERS[name](), agents=2000, replicate=k) for k in range(8)]
    for model in models:
        model.run(2)
    assert_centred_on(answer, [model.planner.state["params"] for model in models])


def test_retraining_prices_swing_between_the_naive_rule_and_a_flat_price():
    """Buyers so distort their searches under the naive rule that these look useless. A flat price,
    half the mean value of 20, makes them honest again."""
    world, paths = replace(entrants("pricing")[0], policy=abm.Linear([0.0], 7.0)), []
    for k in range(8):
        model = abm.Simulation(world, abm.Retrain(), agents=4000, replicate=k)
        model.run(9)
        paths.append([offer.params for offer in model.offers])
    assert_centred_on([2.5, 0.5], np.array(paths)[:, -2])
    # Distorted searches keep a trace of value, worth up to 2% of the honest slope.
    assert_centred_on([10, 0], np.array(paths)[:, -1], bias=np.array([0.1, 0.01]))


def test_retraining_admissions_follow_merit_among_the_admitted():
    model = abm.Simulation(far_from_its_start("admissions"), abm.Retrain(), agents=2000)
    for _ in range(5):
        model.run(1)
        batch = model.period.batch
        inside = batch.treatment == 1
        design = np.vstack([np.ones(len(batch)), batch.reports]).T[inside]
        slopes = np.linalg.lstsq(design, batch.outcome[inside])[0][1:]
        assert model.planner.state["params"] == pytest.approx(slopes / np.linalg.norm(slopes))


def assert_centred_on(answer, ends, bias=1e-9):
    """Within the replicates' own 99.98% interval, which must be narrow, and any `bias`."""
    error = stats.sem(ends)
    assert (error < 0.02 * np.linalg.norm(answer)).all()
    tolerance = stats.t.ppf(0.9999, len(ends) - 1) * error + bias
    assert (abs(np.mean(ends, axis=0) - answer) <= tolerance).all()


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
                batch = batches[-1].participants if learner.participants_only else batches[-1]
                told = learner.tell(state, batch)
            assert told["params"] == pytest.approx(model.planner.state["params"], rel=1e-9)
            assert policy.project(told["params"]) == pytest.approx(told["params"], rel=1e-12)
        assert policy.project(offer.params) == pytest.approx(offer.params, rel=1e-12)
