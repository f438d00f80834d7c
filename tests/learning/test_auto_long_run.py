"""`auto` where effects come late or through others, under constraints, and in awkward units."""

from dataclasses import replace

import hard_cases
import held_out
import numpy as np
import pytest
import unseen

import abm
from abm._numerics.blocks import computing
from abm.experiments.reproduction.populations import population
from abm.learning.auto.constants import TRUST
from abm.oracle.oracle import Oracle


def states(scenario, replicates, periods=None, agents=None, learner=None):
    found = []
    for replicate in range(replicates):
        model = abm.Simulation(
            scenario, learner or abm.Auto(), agents=agents, replicate=replicate, threads=1
        )
        model.run(periods or scenario.periods)
        found.append(model.planner.state)
    return found


def count_covered(found, value_of, optimum, start):
    """How many intervals hold the best rule, and how many the gain of the recommended one."""
    rules = sum(all((s["low"] <= optimum) & (optimum <= s["high"])) for s in found)
    gains = [value_of(s["params"]) - value_of(start) for s in found]
    return rules, sum(
        s["gain_low"] <= g <= s["gain_high"] for s, g in zip(found, gains, strict=True)
    )


def test_finds_the_price_whose_slow_effect_is_four_times_the_quick_one():
    def revenue(params):
        return params[0] * (10 - params[0])

    found = states(hard_cases.sticky_demand(), 6, periods=150)
    assert np.mean([25 - revenue(state["params"]) for state in found]) < 0.05
    assert min(count_covered(found, revenue, 5, [3])) >= 5  # at 95%, fewer has a chance of 3%
    assert all(state["gain_low"] > 0 for state in found)


def test_sees_a_response_to_a_rule_of_three_periods_ago():
    def value(params):  # abilities are uniform on (0, 4)
        intercept, slope = params
        return -((intercept + 2 * slope**2) ** 2) - 4 / 3 * slope**4 - (1 - slope) ** 2

    slopes = np.linspace(0, 1, 10_001)
    slope = slopes[np.argmax(value((-2 * slopes**2, slopes)))]
    best = np.array([-2 * slope**2, slope])
    found = states(hard_cases.old_news(), 6, agents=2_000)
    # Refitting ends 0.031 from the best.
    assert np.mean([value(best) - value(state["params"]) for state in found]) < 0.005
    assert min(count_covered(found, value, best, [0, 1])) >= 5


@pytest.mark.parametrize(
    ("name", "agents", "periods", "gap"),
    [("training", 2_000, 200, 0.076 / 5), ("marketplace", 5_000, 150, 5.2 / 20)],
)
def test_ends_far_nearer_the_best_rule_than_a_myopic_learner(name, agents, periods, gap):
    runs = abm.run(name, "auto", agents=agents, periods=periods, replicates=3, threads=1).runs
    assert (runs.optimum - runs.objective).mean() < gap


def test_keeps_a_constraint_while_it_learns():
    results = abm.run("fair_threshold", "auto", agents=5_000, periods=60, replicates=3, threads=1)
    (name,) = abm.load_scenario("fair_threshold").bounds
    assert (results.runs.optimum - results.runs.objective).abs().max() < 0.01
    # A period's own sampling error in a gap between two halves of 5,000 is 0.014.
    assert results.runs[f"violation_{name}"].mean() < 0.014


@pytest.mark.parametrize(("origin", "unit"), [(2020, 1), (5e4, 2e4), (-1e6, 1e-2)])
def test_the_path_does_not_depend_on_a_features_origin_or_unit(origin, unit):
    (plain,) = states(hard_cases.natural_units(0, 1), 1)
    (moved,) = states(hard_cases.natural_units(origin, unit), 1)
    intercept, first, second = moved["params"]
    same = [intercept + origin * second, first, unit * second]
    assert same == pytest.approx(plain["params"], abs=1e-4)


def test_does_better_than_refitting_with_a_hundred_features():
    def squared_error(params):
        """Each adds βᵀβ/(c·d) to its score, with c uniform on (0.3, 2)."""
        weights = params[1:]
        shift = weights @ weights / len(weights)
        mean, square = np.log(2 / 0.3) / 1.7, 1 / (0.3 * 2)
        bias = params[0] + mean * shift
        return bias**2 + (square - mean**2) * shift**2 + np.sum((1 - weights) ** 2)

    scenario = hard_cases.many_features(100)
    ours, theirs = (
        squared_error(states(scenario, 1, learner=learner)[0]["params"])
        for learner in (abm.Auto(), abm.Retrain())
    )
    assert ours < theirs


def test_gives_no_interval_for_a_rule_that_bends_too_much():
    (state,) = states(held_out.bonuses(), 1, periods=20)
    assert np.isinf([state["low"], state["high"]]).all()
    assert 0 < state["gain_low"] < state["gain_high"] < 2 * 0.93  # all that there is to gain


def test_a_threshold_rule_keeps_its_scale():
    usual = abm.load_scenario("credit")
    policy = abm.Linear(
        usual.policy.start[1:], usual.policy.start[0], features=usual.policy.features
    )
    scenario = replace(usual, policy=policy, collectors={})
    spreads = []
    for replicate in range(3):
        model = abm.Simulation(scenario, abm.Auto(), agents=500, replicate=replicate)
        model.run(1)
        reports = model.period.batch.reports
        model.run(30)
        before, after = (
            rule[1:] @ reports for rule in (policy.start, model.planner.state["params"])
        )
        spreads.append(after.std() / before.std())
    assert spreads == pytest.approx([1, 1, 1], abs=0.5)


def test_claims_no_gain_from_the_best_rule():
    scenario = abm.load_scenario("classification")
    best = replace(scenario, policy=abm.Linear([0.804640], -0.485584))
    assert sum(state["gain_low"] > 0 for state in states(best, 12, periods=25)) <= 1


def test_the_gain_under_a_capacity_is_covered_and_mostly_known_to_be_positive():
    scenario = population(10, 4)
    with computing():
        field = Oracle(scenario).field(1 << 14)

        def value(params):
            return field.steady_state(abm.Offer(params)).objective

        found = states(scenario, 4, periods=25, agents=10_000)
        assert count_covered(found, value, 0, scenario.policy.start)[1] >= 3
    assert np.median([state["gain_low"] for state in found]) > 0


def test_a_bound_that_is_known_only_roughly_calls_for_no_wild_step():
    scenario = unseen.tolls()
    model = abm.Simulation(scenario, abm.Auto(), seed=7193, replicate=5)
    model.run(40)
    assert np.abs(np.diff([offer.params for offer in model.offers], axis=0)).max() < 3  # of 15
    assert model.table().train.max() < 0.2 + 3 * np.sqrt(0.2 * 0.8 / scenario.agents)


def test_the_trust_region_does_not_grow_while_its_steps_are_untried():
    far = abm.Linear([1.0], 40.0)
    scenario = replace(abm.load_scenario("classification"), policy=far, delay=12)
    model = abm.Simulation(scenario, abm.Auto(), agents=2_000)
    model.run(24)  # the first step goes out in period 14, and its results are not in yet
    assert model.offers[-1].params[0] < 40
    assert model.planner.state["trust"] <= TRUST
