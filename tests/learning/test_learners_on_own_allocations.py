"""Every learner is right on a user's own allocation, or says why it does not apply."""

import numpy as np
import pytest
from own_allocations import Awards, HalfAward, Halved, Pot, Pupil, Reserve, Stipend, Tiers, school
from scipy import stats

import abm
from abm.learning import LEARNERS
from abm.simulation.trial import public_problem

ALONE = set(LEARNERS) - {"equilibrium", "model-only", "wager-xu"}
SEARCHES = {"flaxman", "epochs"}
APPLY = {
    Halved(): ALONE - {"ewm"},
    HalfAward(): ALONE,
    Tiers(): ALONE - {"ewm"},
    Awards(): SEARCHES | {"naive", "retrain"},
    Pot(): SEARCHES,
    Reserve(0.3): SEARCHES,
    Stipend(0.3): SEARCHES | {"naive", "retrain", "ewm", "auto", "equilibrium", "model-only"},
}
PERIODS = {"naive": 1, "ewm": 1, "retrain": 4, "plug-in": 6, "flaxman": 300, "epochs": 300}
STEPS = {
    "epochs": {"periods": 1},
    "iterative": {"step": 0.8, "schedule": "root"},
    "model-only": {"step": 0.05, "perturbation": 0.3},
    "equilibrium": {"step": 0.05, "perturbation": 0.3},
}


def squared_error(award, merit):
    return -((award - merit) ** 2)


def world(allocation):
    return school(allocation, np.multiply if allocation.competitive else squared_error)


def long_run(scenario, params):
    """The objective of a constant rule, on a grid of pupils and without the engine."""
    z = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    merit, other, luck = (each.ravel() for each in np.meshgrid(z, z, z))
    allocation, (*intercept, first, second) = scenario.allocation, params
    score = sum(intercept) + first * merit + second * (other + 0.2 * second)
    statistics = ()
    if allocation.competitive:
        score = score + 0.3 * luck
        top = np.quantile(score, [0.7, 0.9])
        statistics = {
            Awards: top,
            Pot: [np.logaddexp(0, score).mean()],
            Reserve: [max(top[0], 1)],
            Stipend: top[:1],
        }[type(allocation)]
    return scenario.objective(allocation.treat(score, *statistics), merit).mean()


def best_rule(allocation):
    """Merit alone counts. A level is worth giving from halfway between it and the one below."""
    rules = {Halved: [0, 2, 0], HalfAward: [-0.25, 1, 0], Tiers: [-0.5, 2, 0]}
    return rules.get(type(allocation), [1, 0])


def final(scenario, learner, periods, agents=2000, replicate=0):
    model = abm.Simulation(scenario, learner, agents=agents, replicate=replicate)
    model.run(periods)
    return model.planner.state["params"]


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("allocation", APPLY, ids=lambda it: type(it).__name__)
def test_a_learner_closes_most_of_the_gap_or_objects(allocation, name):
    scenario, learner = world(allocation), LEARNERS[name](**STEPS.get(name, {}))
    if name not in APPLY[allocation]:
        with pytest.raises(abm.InputError, match=r"does not apply here: .*; use '"):
            abm.Simulation(scenario, learner)
        advised = learner.objection(public_problem(scenario)).split("'")[-2]
        assert advised in APPLY[allocation] or name == "ewm"
        return
    end = final(scenario, learner, PERIODS.get(name, 60))
    start, best = (long_run(scenario, p) for p in (scenario.policy.start, best_rule(allocation)))
    left = 1 / 3 if name in SEARCHES else 1 / 5  # one number a period makes a noisy search
    assert best - long_run(scenario, end) < left * (best - start)


def assert_centred_on(answer, ends):
    error = stats.sem(ends)
    assert (error < 0.05).all()
    assert (abs(np.mean(ends, axis=0) - answer) < stats.t.ppf(0.9999, len(ends) - 1) * error).all()


def test_refitting_puts_each_tier_where_it_begins_to_pay():
    scenario = world(Tiers())
    ends = [final(scenario, abm.Naive(), 1, agents=500, replicate=k) for k in range(6)]
    # Smoothing acts as logistic noise on the 10,000 scores of the baseline. Like any measurement
    # error, it shrinks them towards the middle of the cutoffs: here by 2%.
    shrunk = 1 / (1 + np.pi**2 / 3 * (0.5 * 10_000**-0.2) ** 2)
    assert_centred_on([0.5 - shrunk, 2 * shrunk, 0], ends)


class Trainee(Pupil):
    def outcome(self, award):
        return award * (self.skill[0] - 0.4)


@pytest.mark.parametrize("learner", [abm.Naive(), abm.Retrain()], ids=repr)
def test_tiers_are_refitted_without_an_outcome_model(learner):
    """An award pays from a merit of 0.4. With that weight fixed, the best cutoffs straddle it."""
    fixed = {"low": [-9, 0.6, -9], "high": [9, 0.6, 9]}
    scenario = school(Tiers(), lambda award, gain: gain, Trainee, **fixed)
    assert public_problem(scenario).outcome_model is None
    grid = np.linspace(-1, 1, 2001)
    bars = (np.array([[0], [1]]) - grid) / 0.6
    intercept = grid[(stats.norm.pdf(bars) - 0.4 * stats.norm.sf(bars)).sum(axis=0).argmax()]
    ends = [final(scenario, learner, 3, agents=3000, replicate=k)[::2] for k in range(6)]
    assert_centred_on([intercept, 0], ends)


@pytest.mark.parametrize(
    "learner", [abm.Auto(), abm.Equilibrium(), abm.Equilibrium(estimator="poster")], ids=repr
)
def test_what_a_seat_awards_does_not_change_the_path(learner):
    usual = final(school(abm.Capacity(0.3)), learner, 6)
    stipend = school(Stipend(0.3), lambda award, merit: (award - 1) / 2 * merit)
    assert final(stipend, learner, 6) == pytest.approx(usual, abs=1e-9)


class Band(Tiers):
    def treat(self, score):
        return 1.0 * ((score >= 0) & (score < 1))


class Bonus(abm.Threshold):
    def treat(self, score):
        return score + (score >= self.cutoff)


@pytest.mark.parametrize(("allocation", "why"), [(Band(), "only rise"), (Bonus(), "has both")])
def test_refitting_objects_to_shapes_that_it_would_misjudge(allocation, why):
    assert why in abm.Retrain().objection(public_problem(world(allocation)))
