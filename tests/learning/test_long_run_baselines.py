"""The learners for effects that come late or through others, against independent answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

import abm

OUTSIDE = np.exp(stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000))


def rides(working, demand):
    x = demand / working
    return (x - x**8) / (1 - x**8)


def market(pay, demand=0.4, fare=100.0, wage=20.0, earnings=np.multiply):
    """The objective in equilibrium, without the engine."""

    def excess(working):
        return expit(earnings(pay, rides(working, demand)) - wage * OUTSIDE).mean() - working

    working = brentq(excess, 0.01, 0.99, xtol=1e-14)
    return (fare - pay) * working * rides(working, demand)


def estimates(scenario, learner, pay, periods=210):
    """The gradient and its error in each period, once the market has settled at `pay`."""
    scenario = replace(scenario, policy=abm.Flat(pay, name="pay", low=0))
    model = abm.Simulation(scenario, replace(learner, step=0, perturbation=0.5), agents=20_000)
    model.run(periods)
    return model.table()[["gradient_pay", "gradient_se_pay"]].to_numpy()[10:].T


def assert_centred_on(answer, found, within):
    error = stats.sem(found)
    assert error < within
    assert abs(np.mean(found) - answer) < stats.t.ppf(0.9999, len(found) - 1) * error


def test_the_independent_market_is_the_known_one():
    known = [26.943974, 28.927628, 23.765408]
    assert [market(pay) for pay in (30, 19.894477, 39.338867)] == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize(
    ("pay", "settings"),
    [
        (12.0, {}),
        (19.894477, {}),  # the optimum
        (39.338867, {}),  # where an experiment on individuals sees no gradient
        (15.0, {"demand": 0.6, "fare": 60.0, "wage": 10.0}),
    ],
)
def test_wager_and_xus_gradient_is_the_markets(pay, settings):
    scenario = abm.load_scenario("marketplace", **settings)
    gradients, errors = estimates(scenario, scenario.learners["wager-xu"], pay)
    exact = (market(pay + 0.01, **settings) - market(pay - 0.01, **settings)) / 0.02
    assert_centred_on(exact, gradients, within=0.03)
    covered = int((abs(gradients - exact) < 1.96 * errors).sum())
    assert stats.binomtest(covered, len(errors), 0.95).pvalue > 0.001


def cautious(pay, work):
    return pay * work**2


class CautiousDriver(abm.Agent):
    outside: float

    @classmethod
    def draw(cls, random):
        return cls(20 * random.outside.lognormal())

    def opts_out(self, report, belief):
        work = rides(belief.statistics["working"], 0.4)
        return expit(self.outside - cautious(belief.params[0], work))

    def outcome(self, pay, statistics):
        return rides(statistics["working"], 0.4)


def test_earnings_need_not_be_pay_times_work():
    usual = abm.load_scenario("marketplace")
    working = {"working": 1 - abm.Mean("opted_out", start=0.55)}
    scenario = replace(usual, population=abm.Group(CautiousDriver), statistics=working)
    learner = replace(usual.learners["wager-xu"], earnings=cautious)
    above, below = (market(15 + side, earnings=cautious) for side in (0.01, -0.01))
    assert_centred_on((above - below) / 0.02, estimates(scenario, learner, 15.0)[0], within=0.03)


def ends(scenario, learner, periods, agents=5000):
    models = [abm.Simulation(scenario, learner, agents=agents, replicate=k) for k in range(6)]
    for model in models:
        model.run(periods)
    return [model.planner.state["params"].item() for model in models]


def test_wager_and_xu_find_the_best_pay():
    scenario = abm.load_scenario("marketplace")
    assert_centred_on(19.894477, ends(scenario, scenario.learners["wager-xu"], 100), within=0.2)


def test_without_knowledge_of_the_market_wager_xu_says_what_it_lacks():
    with pytest.raises(abm.InputError, match=r"does not apply.*`matching`, `earnings`, `utility`"):
        abm.run("pricing", "wager-xu")
    with pytest.raises(abm.InputError, match="no function for `matching`;"):
        abm.run("marketplace", "wager-xu", settings={"wager-xu.matching": 0.8})


def test_wager_xu_names_what_does_not_fit_its_model():
    scenario = abm.load_scenario("marketplace")
    learner = scenario.learners["wager-xu"]
    with pytest.raises(abm.InputError, match="sets one number"):
        abm.Simulation(abm.load_scenario("pricing"), learner)
    with pytest.raises(abm.InputError, match="must define `opts_out`"):
        ends(abm.load_scenario("training"), learner, 1, agents=100)
    with pytest.raises(abm.InputError, match="must rise with the pay"):
        ends(scenario, replace(learner, earnings=lambda pay, work: work), 1, agents=100)
    with pytest.raises(abm.RunError, match="no finite gradient"):
        ends(scenario, replace(learner, matching=lambda working: np.nan), 1, agents=100)


def test_epochs_find_the_bonus_that_is_best_in_the_long_run():
    """One who looks only at today's output stops at 0.159."""
    learner = abm.Epochs(periods=8, perturbation=0.6, step=1.0)
    assert_centred_on(0.301205, ends(abm.load_scenario("training"), learner, 300), within=0.01)


def held(model):
    """The rules that were published, and for how many periods each."""
    rules = np.array([offer.params.item() for offer in model.offers])
    firsts = np.flatnonzero(np.diff(rules, prepend=np.nan))
    return rules[firsts], np.diff(firsts).tolist()


@pytest.mark.parametrize("delay", [0, 2])
def test_epochs_are_mirrored_grow_and_wait_for_late_outcomes(delay):
    scenario = replace(abm.load_scenario("training"), delay=delay)
    model = abm.Simulation(scenario, abm.Epochs(periods=10), agents=200)
    model.run(60)
    rules, lengths = held(model)
    assert all(offer.spread is None for offer in model.offers)
    assert lengths[:5] == [length + delay for length in (1, 10, 10, 12, 12)]
    assert rules[1] != rules[0] == pytest.approx(rules[1:3].mean())
