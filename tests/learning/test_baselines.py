"""The baselines against closed forms."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq

import abm
from abm._numerics.whitening import whiten
from abm.learning import LEARNERS
from abm.scenario.loading import Setup

BASELINES = [abm.RepeatedGradient(), abm.Flaxman(), abm.PerfGD(), abm.PlugIn()]
BASELINES += [abm.Epochs(periods=1)]
each_baseline = pytest.mark.parametrize("learner", BASELINES, ids=lambda x: type(x).__name__)


class Shifter(abm.Agent):
    """Everybody moves by the same amount, so reports form a location family."""

    talent: float
    luck: float
    unit: float
    real: float

    @classmethod
    def draw(cls, random, unit, real):
        return cls(random.talent.normal(), random.luck.normal(), unit, real)

    def report(self, belief):
        return self.unit * (self.talent + belief.weights[0] * self.unit)

    def improve(self, report):
        gain = self.real * (report / self.unit - self.talent)
        return self.replace(talent=self.talent + gain)

    def outcome(self, prediction):
        return self.talent + self.luck


def location(unit=1.0, prize=1.0, real=0.0, **policy):
    """The squared error is 1 + (1 − β)² + (β² − real·β)²."""
    return abm.Scenario(
        population=abm.Group(Shifter, unit=unit, real=real),
        policy=abm.Linear(**{"weights": [1 / unit]} | policy),
        objective=lambda prediction, y: -prize * (y - prediction) ** 2,
    )


def best(real=0.0):
    return brentq(lambda b: b - 1 + (b**2 - real * b) * (2 * b - real), 0, 2)


STABLE = brentq(lambda b: b + b**3 - 1, 0, 1)


def final(scenario, learner, periods, agents=2000, replicate=0):
    model = abm.Simulation(scenario, learner, agents=agents, replicate=replicate)
    model.run(periods)
    return model.planner.state["params"]


def assert_reaches(answer, scenario, learner, periods, within, agents=2000):
    """Within the replicates' own 99.9% interval, whose standard error must be `within`."""
    ends = np.array([final(scenario, learner, periods, agents, k) for k in range(8)])
    error = stats.sem(ends)
    assert (error < within).all()
    assert (abs(ends.mean(axis=0) - answer) <= stats.t.ppf(0.9995, 7) * error + 1e-9).all()


def test_rgd_rests_where_retraining_does():
    assert STABLE - best() > 0.09
    assert_reaches(STABLE, location(), abm.RepeatedGradient(), 40, within=0.01)
    classification = abm.load_scenario("classification")
    assert_reaches([-0.573659, 0.874573], classification, abm.RepeatedGradient(), 60, within=0.02)


@pytest.mark.parametrize("real", [0.0, -0.5])
@pytest.mark.parametrize(
    ("learner", "periods"), [(abm.PerfGD(), 60), (abm.PlugIn(), 6)], ids=["perfgd", "plug-in"]
)
def test_response_models_reach_the_optimum_of_a_location_family(learner, periods, real):
    assert_reaches(best(real), location(real=real), learner, periods, within=0.01)


def test_flaxman_reaches_the_optimum():
    assert_reaches(best(), location(), abm.Flaxman(), 200, within=0.015)


def test_perfgd_needs_second_moments_where_gaming_spreads_the_reports():
    scenario = abm.load_scenario("classification")
    assert_reaches([-0.573659, 0.874573], scenario, abm.PerfGD(), 100, 0.015, agents=10_000)
    # Second moments are not linear in the rule, so finite differences only come near the optimum.
    ends = [final(scenario, abm.PerfGD(moments=2), 100, 10_000, k) for k in range(24)]
    errors = np.array([1 + (1 - b) ** 2 + 0.1875 * b**4 + (a + 0.75 * b**2) ** 2 for a, b in ends])
    # A sign test against retraining's error, since a rare stray run would swamp a mean.
    better = int((errors < 1.125427).sum())
    assert stats.binomtest(better, len(ends), alternative="greater").pvalue < 0.001


@pytest.mark.parametrize(
    ("learner", "periods"), list(zip(BASELINES, (60, 200, 60, 6, 800), strict=True))
)
def test_the_best_point_of_a_box_is_found(learner, periods):
    # The intercept would go below zero. Held at 0.5, it leaves 1 + (1 − β)² + (0.5 + β²)².
    scenario = location(intercept=1.0, low=[0.5, -np.inf])
    pull = 1 if isinstance(learner, abm.RepeatedGradient) else 2
    slope = brentq(lambda b: b - 1 + pull * b * (0.5 + b**2), 0, 1)
    ends = np.array([final(scenario, learner, periods, replicate=k) for k in range(8)])
    assert ends[:, 0].min() >= 0.5
    # Flaxman's moves are cut off at the wall, on average by less than half their last length.
    steps = periods / 4 if isinstance(learner, abm.Epochs) else periods
    bias = 0.3 * steps**-0.25 / 2 if isinstance(learner, abm.Flaxman) else 0
    error = stats.sem(ends)
    assert (error < 0.015).all()
    tolerance = bias + stats.t.ppf(0.9995, 7) * error + 1e-9
    assert (abs(ends.mean(axis=0) - [0.5, slope]) <= tolerance).all()


@each_baseline
@pytest.mark.parametrize(("unit", "prize"), [(1e3, 1e-3), (1e-3, 1e3)])
def test_units_do_not_matter(learner, unit, prize):
    usual = final(location(intercept=0.3), learner, 12)
    scaled = final(location(unit, prize, intercept=0.3), learner, 12)
    assert scaled * [1, unit] == pytest.approx(usual, abs=1e-4)


@each_baseline
def test_a_start_that_scores_everybody_alike_is_left(learner):
    assert final(location(weights=[0.0]), learner, 60) == pytest.approx(0.63, abs=0.15)


@each_baseline
def test_a_fixed_parameter_stays(learner):
    scenario = location(intercept=0.1, low=[0.1, -5], high=[0.1, 5])
    intercept, slope = final(scenario, learner, 60)
    assert intercept == 0.1
    assert slope < 0.8


def test_flaxman_gives_everybody_one_rule_drawn_from_the_seed():
    def path(replicate):
        model = abm.Simulation(
            location(intercept=0.0), abm.Flaxman(), agents=200, replicate=replicate
        )
        model.run(2)
        assert all(offer.spread is None for offer in model.offers)
        return model.offers[1].params - model.offers[0].params

    assert (path(0) == path(0)).all()
    # Moves in the same direction whatever the seed would have a mean far from zero.
    moves = np.array([path(k) for k in range(30)])
    assert (abs(moves.mean(axis=0)) < stats.t.ppf(0.9999, 29) * stats.sem(moves)).all()


def test_the_plug_in_experiments_at_once_then_stops_and_drops_its_data():
    model = abm.Simulation(location(), abm.PlugIn(periods=2))
    model.run(6)
    assert [offer.directions for offer in model.offers] == [1, 1, 0, 0, 0, 0]
    assert "seen" not in model.planner.state


class Veteran(Shifter):
    def report(self, belief):
        return 1970 + 12 * self.talent


def test_the_plug_ins_first_offers_are_sized_in_scores_whatever_the_features_origin():
    veterans = abm.Group(Veteran, unit=1.0, real=0.0)
    scenario = dataclasses.replace(location(weights=[0.1], intercept=-197.0), population=veterans)
    model = abm.Simulation(scenario, abm.PlugIn(perturbation=0.5), agents=5000)
    model.run(1)
    batch = model.period.batch
    published = 0.1 * batch.reports[0] - 197
    squares = (batch.score - published) ** 2 / 1.2**2
    assert squares.mean() == pytest.approx(2 * 0.5**2, abs=4 * stats.sem(squares))


def test_a_plug_in_model_without_a_maximum_stops_at_its_reach():
    scenario = dataclasses.replace(location(), objective=lambda prediction, y: prediction)
    # Scores have a standard deviation of 1, and honest reports a root mean square of 1.
    assert final(scenario, abm.PlugIn(reach=2), 6) == pytest.approx(1 + 2, rel=0.06)


def test_the_plug_in_stays_near_the_data_when_batches_are_small():
    pricing = abm.load_scenario("pricing")
    assert max(abs(final(pricing, abm.PlugIn(), 6, 200, k)).max() for k in range(20)) < 50


class Candidate(abm.Agent):
    talent: float

    @classmethod
    def draw(cls, random):
        return cls(random.talent.normal())

    def report(self, belief):
        return self.talent + 0.5 * belief.weights[0]

    def outcome(self, accepted):
        return (self.talent > 0) * 1.0


def hiring(**more):
    """Everybody adds 0.5, so the intercept −0.5 accepts exactly those who are qualified."""
    return abm.Scenario(
        population=abm.Group(Candidate),
        policy=abm.Linear([1.0], intercept=0.5, low=[-np.inf, 1], high=[np.inf, 1]),
        allocation=abm.Threshold(),
        objective=lambda accepted, qualified: accepted * np.where(qualified == 1, 1, -1),
        **more,
    )


@each_baseline
@pytest.mark.parametrize("timing", [{}, {"delay": 3}, {"revise_every": 3}], ids=str)
def test_a_threshold_is_placed_even_when_outcomes_come_late(learner, timing):
    periods = 600 if isinstance(learner, abm.Epochs) else 150  # a step takes it four periods
    assert final(hiring(**timing), learner, periods)[0] == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize("name", ["rgd", "perfgd", "plug-in"])
def test_model_based_baselines_refuse_to_guess_unseen_outcomes(name):
    with pytest.raises(abm.InputError, match="outcome"):
        final(hiring(selective=True), LEARNERS[name](), 3)


@pytest.mark.parametrize("name", ["rgd", "perfgd", "plug-in"])
def test_model_based_baselines_refuse_a_capacity(name):
    with pytest.raises(abm.InputError, match="under a capacity"):
        abm.run("admissions", name)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("rgd.step", 0),
        ("rgd.step", [1, 2]),
        ("flaxman.perturbation", -1),
        ("flaxman.step", float("inf")),
        ("epochs.periods", 0),
        ("perfgd.horizon", 0),
        ("perfgd.moments", 3),
        ("plug-in.periods", 1.5),
        ("plug-in.perturbation", 0),
        ("plug-in.reach", -1),
    ],
)
def test_bad_settings_are_named(setting, value):
    learner, name = setting.split(".")
    with pytest.raises(abm.InputError, match=f"{name} must be"):
        abm.Simulation(location(), Setup(location, {setting: value}).learners[learner])


@given(st.integers(0, 10_000))
def test_nearest_beats_every_other_point_of_the_box(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(3, 5))
    metric, point = root @ root.T, 2 * rng.normal(size=3)
    found = abm.Linear([0, 0, 0], low=-1, high=1).feasible.nearest(point, metric)
    moves = np.vstack([found, (1.5 * rng.uniform(-1, 1, (500, 3))).clip(-1, 1)]) - point
    distances = ((moves @ metric) * moves).sum(axis=1)
    assert abs(found).max() <= 1
    assert distances[0] <= distances.min() + 1e-9


@given(st.integers(0, 10_000))
def test_whitening_survives_wild_units_and_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3, 30))
    rows = np.vstack([rows, rows[0], np.zeros(30)]) * 10 ** rng.uniform(-6, 6, (5, 1))
    white = whiten(rows @ rows.T).T @ rows
    assert np.linalg.eigvalsh(white @ white.T) == pytest.approx([0, 0, 1, 1, 1], abs=1e-8)
