"""The learner with nothing to tune, against closed forms and its own promises."""

import json
from dataclasses import replace

import numpy as np
import pytest

import abm
from abm.study.store import decode, encode

BEST = np.array([-0.485584, 0.804640])
"""The optimum of `classification`."""


class Seller(abm.Agent):
    clicks: abm.Vector
    ability: abm.Vector
    quality: float

    @classmethod
    def draw(cls, random, features=1, most=1.5, unit=1.0):
        clicks, ability = random.clicks.normal(size=features), random.ability.uniform(0, most)
        quality = clicks.sum(axis=0) + random.luck.normal()
        return cls(unit * clicks, unit**2 * ability * np.eye(features)[:, :1], quality)

    def report(self, belief):
        return self.clicks + self.ability * belief.params[1:]

    def outcome(self, prediction):
        return self.quality


def sellers(policy=None, worth=1.0, **settings):
    return abm.Scenario(
        population=abm.Group(Seller, **settings),
        policy=policy or abm.Linear([1.0], 0.0),
        objective=lambda prediction, quality: -worth * (quality - prediction) ** 2,
    )


def error(params, most=1.5):
    """The mean squared error of a rule, less the luck, in closed form."""
    intercept, first, *others = params
    bias, spread = intercept + most / 2 * first**2, most**2 / 12 * first**4
    return bias**2 + spread + sum((1 - weight) ** 2 for weight in (first, *others))


def least_error(most=1.5):
    slopes = np.linspace(0, 1, 10_001)
    return ((1 - slopes) ** 2 + most**2 / 12 * slopes**4).min()


def learn(scenario, periods, agents=1_000, cap=None, learner=None, **options):
    model = abm.Simulation(scenario, learner or abm.Auto(cap=cap), agents=agents, **options)
    model.run(periods)
    return model


def recommended(*arguments, **options):
    return learn(*arguments, **options).planner.state["params"]


def allowance(agents, directions=2, noise=1.6):
    """Ten times the mean gap of an ideal experiment that minds its cost: d·σ / √(8·agents)."""
    return 10 * directions * noise / np.sqrt(8 * agents)


def test_ends_nearer_the_optimum_than_retraining_and_its_intervals_cover_it():
    states = [learn(sellers(), 150, 4_000, replicate=k).planner.state for k in range(10)]
    assert np.mean([error(state["params"]) for state in states]) - least_error() < 0.0087 / 3
    covered = [((state["low"] <= BEST) & (state["high"] >= BEST)).all() for state in states]
    assert sum(covered) >= 8  # at 95%, fewer has a chance of 1%


def test_an_experiment_with_an_end_rules_out_the_naive_slope_of_1():
    learner = abm.Auto(horizon=150)
    states = [
        learn(sellers(), 150, 4_000, learner=learner, replicate=k).planner.state for k in range(5)
    ]
    assert np.median([state["high"][1] - state["low"][1] for state in states]) < 2 * (1 - BEST[1])


def test_pays_less_than_one_price_for_all_would():
    table = abm.run("pricing", "auto", periods=150, replicates=3, threads=1).runs
    assert table.deployed_regret.mean() < 0.69


def test_finds_the_best_rule_under_a_capacity():
    model = learn(abm.load_scenario("admissions"), 40, 10_000)
    angle = np.arctan2(*model.planner.state["params"][::-1])
    assert angle == pytest.approx(1.2039, abs=0.2)  # a gap of 0.006, from 0.157
    late = model.table().tail(20)
    assert (late.cutoff - late.expected_cutoff).abs().mean() < 0.2


def test_shifts_cancel_the_perturbations_for_those_at_the_margin():
    model = learn(abm.load_scenario("admissions"), 4, 50_000)
    batch = model.period.batch
    by_cutoff, by_rule = batch.regress(batch.treatment).slopes[0]
    uncancelled = by_cutoff * batch.offer.cutoff_spread[1] / batch.offer.cutoff_spread[0]
    assert abs(by_rule) < abs(uncancelled) / 2


def test_finds_the_kink_of_a_hard_threshold():
    table = abm.run("hard_threshold", "auto", agents=1_000, periods=60, threads=1).runs
    assert table.objective[0] > 0.98  # from 0.81; the best is 1


@pytest.mark.parametrize(("unit", "worth"), [(1e3, 1), (1e-3, 1), (1, 1e3), (1, 1e-3)])
def test_units_do_not_change_the_path(unit, worth):
    scaled = sellers(abm.Linear([1 / unit], 0.0), worth, unit=unit)
    assert recommended(scaled, 30) * [1, unit] == pytest.approx(recommended(sellers(), 30), 1e-5)


@pytest.mark.parametrize("name", ["pricing", "admissions", "credit"])
@pytest.mark.parametrize("cap", [0.01, 0.2])
def test_no_offer_breaks_the_cap(name, cap):
    model = abm.Simulation(abm.load_scenario(name), abm.Auto(cap=cap), agents=500)
    gaps = []
    model.watchers.append(
        lambda period: gaps.append(np.abs(period.batch.offers.T - period.batch.offer.params).max())
    )
    model.run(12)
    assert cap / 4 < max(gaps) <= cap


@pytest.mark.parametrize("cap", [0, -1, [0.1, np.nan], [1, 2, 3]])
def test_a_useless_cap_is_refused(cap):
    with pytest.raises(abm.InputError, match="cap"):
        learn(sellers(), 1, cap=cap)


def test_a_policy_with_nothing_free_is_refused():
    with pytest.raises(abm.InputError, match="no parameter is free"):
        learn(sellers(abm.Linear([1.0], 0.0, low=[0, 1], high=[0, 1])), 1)


def test_finds_an_optimum_on_the_boundary():
    policy = abm.Linear([0.0], 0.0, low=[-5, 0], high=[5, 0.5])
    model = learn(sellers(policy), 100)
    assert model.planner.state["params"] == pytest.approx([-0.1875, 0.5], abs=0.06)


def test_leaves_a_fixed_parameter_alone():
    model = learn(sellers(abm.Linear([1.0], 0.0, low=[0, -9], high=[0, 9])), 100, cap=[0, 1])
    assert not any(offer.params[0] or offer.spread[0].any() for offer in model.offers[1:])
    least = min(error([0, slope]) for slope in np.linspace(0, 1, 1001))
    assert error(model.planner.state["params"]) - least < allowance(100_000, 1, 2)


@pytest.mark.parametrize(
    "changes",
    [
        {"delay": 3},
        {"revise_every": 4},
        {"arrivals": lambda random, usual: int(random.integers(4, 2 * usual))},
        {"policy": abm.Linear([0.0], 0.0)},
        {"policy": abm.Linear([3.0], 20.0)},
    ],
    ids=["late", "seldom revised", "uneven", "from zero", "from afar"],
)
def test_copes(changes):
    params = recommended(replace(sellers(), **changes), 100)
    assert error(params) - least_error() < allowance(100_000)


def test_learns_a_rule_that_is_not_linear():
    policy = abm.Policy(lambda x, b: np.sinh(b[0]) + b[1] * x[0], [1.0, 1.0])
    first, slope = recommended(sellers(policy), 100)
    assert error([np.sinh(first), slope]) - least_error() < allowance(100_000)


def test_learns_fifty_parameters():
    policy = abm.Linear([0.5] * 49, 0.0)  # loses 12.3 more than the best
    params = recommended(sellers(policy, features=49), 40, 2_000)
    assert error(params) - least_error() < allowance(80_000, 50)


def test_searches_outwards_from_a_price_at_which_nobody_buys():
    scenario = replace(abm.load_scenario("pricing"), policy=abm.Linear([0.0], 40.0))
    assert learn(scenario, 60).table().realised_objective.iloc[[0, -1]].tolist() == pytest.approx(
        [0, 100], abs=6
    )


def test_learns_again_after_a_shock():
    shock = abm.Shock(200, abm.Group(Seller, most=4.0))
    params = recommended(replace(sellers(), shocks=[shock]), 280, 4_000)
    assert error(BEST, 4.0) - least_error(4.0) > 0.9
    assert error(params, 4.0) - least_error(4.0) < allowance(320_000, noise=1.9)


class Mimic(Seller):
    """Half push their clicks up and half down, so the mean score never responds."""

    def report(self, belief):
        return self.clicks + 3 * (self.ability - 0.75) * belief.params[1:]


def test_is_not_fooled_by_a_response_that_averages_zero():
    slope = recommended(replace(sellers(), population=abm.Group(Mimic)), 150, 4_000)[1]
    # 2(1 − β) = 4vβ³ at the optimum, with v = 27/16; the direct effect alone leads to 0.62.
    assert slope == pytest.approx(0.5207, abs=0.05)


@pytest.mark.parametrize("name", ["pricing", "admissions", "hard_threshold"])
def test_a_state_that_went_through_json_takes_the_same_path(name):
    class Stored(abm.Auto):
        def tell(self, state, batch):
            text = json.dumps(encode(super().tell(state, batch)), allow_nan=False)
            sizes.append(len(text))
            return json.loads(text, object_hook=decode)

    sizes, scenario = [], abm.load_scenario(name)
    model = abm.Simulation(scenario, Stored(), agents=500)
    model.run(60)
    assert model.planner.state["params"].tolist() == recommended(scenario, 60, 500).tolist()
    assert max(sizes) < 200_000


def test_threads_change_nothing():
    one, two = (recommended(sellers(), 3, 140_000, threads=threads) for threads in (1, 2))
    assert one.tolist() == two.tolist()


def test_does_not_bounce_between_the_two_sides_of_a_kink():
    scenario = abm.load_scenario("hard_threshold")
    for replicate in range(8):
        offers = learn(scenario, 12, 5_000, replicate=replicate).offers
        assert max(abs(offer.params[0] - 0.5) for offer in offers[7:]) < 0.25


@pytest.mark.parametrize("arms", [1, 2, 3, 4])
def test_learns_from_a_few_arms(arms):
    model = abm.Simulation(sellers(), abm.Auto(arms=arms), agents=4_000)
    rules = []
    model.watchers.append(lambda period: rules.append(np.unique(period.batch.offers, axis=1)))
    model.run(100)
    assert max(each.shape[1] for each in rules) <= arms
    assert error(model.planner.state["params"]) - least_error() < allowance(400_000)


def score_change(rule, other, reports):
    """As `max_offer` and `max_step` measure it."""
    scores, others = (each[0] + each[1:] @ reports for each in (rule, other))
    return np.sqrt(np.mean((others - scores) ** 2)) / scores.std()


def test_offers_and_steps_move_scores_no_further_than_they_may():
    model = abm.Simulation(sellers(), abm.Auto(max_offer=0.1, max_step=0.05), agents=5_000)
    offers, steps = [], []
    for _ in range(30):
        model.run(1)
        batch, state = model.period.batch, model.planner.state
        rule = batch.offer.params
        offers += [
            score_change(rule, arm, batch.reports) for arm in np.unique(batch.offers.T, axis=0)
        ]
        steps.append(score_change(rule, state["offer"]["params"], batch.reports))
    # The limits are kept on a sample of an earlier period, with an error of 2%.
    assert 0.05 < max(offers) < 0.1 * 1.1
    assert 0.045 < max(steps) < 0.05 * 1.1
    assert error(state["params"]) - least_error() < 0.1  # from 0.63


@pytest.mark.parametrize(
    "setting", [{"arms": 0}, {"max_offer": 0}, {"max_step": -1}, {"horizon": 0.5}], ids=str
)
def test_a_useless_limit_is_refused(setting):
    with pytest.raises(abm.InputError, match=next(iter(setting))):
        learn(sellers(), 1, learner=abm.Auto(**setting))
