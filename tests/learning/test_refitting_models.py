"""A learner that fits a real model again each period, and scenarios around a fitted model."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lending import FEATURES, Client, Opaque, loans, pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression

import abm

TABLE = loans()


def lender(last=None, kind=Client, belief=None, hidden=False, target=None, **parts):
    last = RandomForestClassifier(3, max_depth=4) if last is None else last
    model = pipeline(last).fit(TABLE[FEATURES], TABLE["repaid"])
    policy = abm.Fitted(Opaque(model) if hidden else model, FEATURES, data=TABLE, target=target)
    fields = {"record": FEATURES, "cost": lambda random, row: random.cost.uniform(1, 4)}
    people = abm.Table(kind, policy.encode(TABLE), fields, belief=belief, missing=True)
    usual = {"objective": lambda approved, repaid: approved * (2 * repaid - 1)}
    usual |= {"learners": {"refit": abm.Refit()}, "agents": 150, "periods": 4}
    return abm.Scenario(people, policy, allocation=abm.Threshold(0.6), **usual | parts)


class Seller(abm.Agent):
    clicks: float
    ability: float

    @classmethod
    def draw(cls, random):
        return cls(random.clicks.normal(), random.ability.uniform(0, 2))

    def truth(self):
        return self.clicks

    def report(self, belief):
        return self.clicks + self.ability * (belief.score(np.ones(1)) - belief.score(np.zeros(1)))

    def outcome(self, prediction):
        return self.clicks


def market(policy, belief=None):
    return abm.Scenario(abm.Group(Seller, belief=belief), policy, lambda w, y: -((y - w) ** 2))


@pytest.mark.parametrize(
    "belief", [abm.Myopic(), abm.Lagged(2), abm.Inattentive(0.5, base=abm.Lagged(1))]
)
def test_refitting_a_regression_is_retraining_a_linear_rule(belief):
    line = LinearRegression().fit([[0.0], [1.0]], [0.0, 1.0])
    refit = abm.Simulation(market(abm.Fitted(line), belief), abm.Refit(), agents=300)
    retrain = abm.Simulation(market(abm.Linear([1.0], 0.0), belief), abm.Retrain(), agents=300)
    for model in (refit, retrain):
        model.run(6)
    fitted = refit.planner.state["policy"].model
    assert_allclose([fitted.intercept_, *fitted.coef_], retrain.planner.state["params"], atol=1e-4)
    assert_allclose(*(m.table()["realised_objective"] for m in (refit, retrain)), atol=1e-3)
    assert line.coef_ == pytest.approx(1)


def test_a_model_is_fitted_on_its_window_of_seen_outcomes():
    world = lender(selective=True)
    model, batches = abm.Simulation(world, abm.Refit(window=2)), []
    model.watchers.append(lambda period: batches.append(period.batch))
    model.run(3)
    reports = np.hstack([batch.reports[:, batch.treatment == 1] for batch in batches[1:]])
    repaid = np.concatenate([batch.outcome[batch.treatment == 1] for batch in batches[1:]])
    by_hand = pipeline(RandomForestClassifier(3, max_depth=4, random_state=0))
    by_hand.fit(world.policy.decode(reports), repaid)
    policy = model.planner.state["policy"]
    assert policy.fitted_on == (2, 3)
    assert_array_equal(*(each.predict_proba(TABLE[FEATURES]) for each in (policy.model, by_hand)))


def test_runs_leave_each_other_and_the_model_alone():
    world = lender()
    before = pickle.dumps(world.policy.model)
    alone, beside, fixed = (
        abm.Simulation(world, each) for each in (abm.Refit(), abm.Refit(), abm.Learner())
    )
    alone.run(3)
    for _ in range(3):
        fixed.step()
        beside.step()
    pd.testing.assert_frame_equal(alone.table(), beside.table())
    assert not alone.table()["score_q50"].equals(fixed.table()["score_q50"])
    assert pickle.dumps(world.policy.model) == before


class Late(Client):
    def outcome(self, approved):
        return {"repaid": self.repaid, "age": np.nan_to_num(self.record[2])}


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"belief": abm.Lagged(1), "selective": True, "turnover": 0.5},
        {"kind": Late, "target": "repaid", "delay": {"repaid": 1}, "revise_every": 2}
        | {"objective": lambda approved, seen: approved * (2 * seen["repaid"] - 1)},
    ],
)
def test_a_trace_rebuilds_agents_under_each_period_s_model(parts):
    world = lender(**parts)
    abm.run(world, {"refit": abm.Refit(window=2)}, periods=6, oracle=False, trace=5, out="run")
    model = abm.Simulation(world, abm.Refit(window=2))
    model.run(5)
    assert model.offers[-1].policy.fitted_on
    traced = abm.trace("run", period=5, everyone=True, scenario=world)
    expected = model.period.frame().reset_index(drop=True)
    pd.testing.assert_frame_equal(traced[expected.columns], expected, check_dtype=False)


def test_a_trace_notices_a_model_that_does_not_come_out_the_same():
    class Erratic(RandomForestClassifier):
        fits = 0

        def fit(self, x, y):
            Erratic.fits = self.random_state = Erratic.fits + 1
            return super().fit(x, y)

    results = abm.run(lender(Erratic(3, max_depth=4)), "refit", periods=5, oracle=False, trace=20)
    with pytest.raises(abm.RunError, match="differ from the stored"):
        abm.trace(results, period=2, everyone=True)


def test_a_report_counts_everybody_under_each_period_s_model():
    page = abm.report(abm.run(lender(), "refit", oracle=False, trace=5), "run.html").read_text()
    assert "Got in by manipulating" in page and "could not be rebuilt" not in page
    assert "by n/a" not in page  # the least move that counts, of a feature with missing values


def test_workers_give_the_same_runs():
    world = lender()
    here, there = (
        abm.sweep(world, {}, "refit", replicates=2, workers=n, oracle=False) for n in (0, 1)
    )
    pd.testing.assert_frame_equal(here.periods, there.periods)


def test_the_oracle_gives_no_regret_for_models_that_it_does_not_know():
    world = lender()
    people = abm.Table(
        Client, world.policy.encode(TABLE), {"record": FEATURES, "cost": 2}, missing=True
    )
    runs = abm.run(replace(world, population=people), ["refit", "retrain"], periods=2).runs
    assert runs["regret"].isna().tolist() == runs["objective"].isna().tolist() == [True, False]
    assert "models of its own" in runs["unresolved"][0]


def test_a_hidden_model_is_called_a_few_hundred_times_at_most_and_misses_are_estimated():
    world = lender(
        GradientBoostingClassifier(n_estimators=10), hidden=True, collectors={"who": abm.WhoPays()}
    )
    counter = world.policy.model
    model = abm.Simulation(world, abm.Retrain())
    assert counter.calls < 400
    counter.calls = 0
    model.run(1)
    assert counter.calls < 400
    assert (
        "Regret is left out"
        in abm.run(world, "retrain", agents=20, periods=1).runs["unresolved"][0]
    )
    assert 0 <= model.table()["missed_moves_share"][0] < model.table()["missed_moves_high"][0] < 0.3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: abm.load_scenario("pricing"), "needs an abm.Fitted"),
        (lambda: lender(hidden=True), "cannot be fitted again"),
        (lambda: lender(belief=abm.Adaptive()), "Use abm.Lagged"),
        (lambda: lender(kind=Late, objective=lambda w, y: w * y["repaid"]), "as `target`"),
        (
            lambda: lender(kind=Late, target="age", objective=lambda w, y: w * y["age"]),
            "must be one of",
        ),
    ],
)
def test_what_cannot_be_refitted_is_refused(make, message):
    with pytest.raises(abm.InputError, match=message):
        abm.Simulation(make(), abm.Refit(), agents=50).run(2)
