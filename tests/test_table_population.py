"""Populations from tables, and fitted models as the rule."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import abm
from abm.agents.responses import cost_of_acceptance
from abm.streams import Keyed

ROWS = pd.DataFrame(
    {"Maths": [0.0, 1, 2], "Essay": [5.0, 6, 7], "School": ["a", "a", "b"], "n": [1, 3, 4]}
)
FIELDS = {"skill": ["Maths", "essay"], "cost": 2.0}


class Pupil(abm.Agent):
    skill: abm.Vector
    cost: float

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, treatment):
        return self.skill[0]


def world(population, **given):
    usual = {"policy": abm.Linear([1, 0]), "objective": lambda score, skill: score}
    return abm.Scenario(population=population, **usual | given)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_weighted_rows_and_beliefs_by_group_give_the_exact_objective(form):
    ROWS.to_csv("rows.csv", index=False)
    ROWS.to_parquet("rows.parquet")
    source = ROWS if form == "frame" else f"rows.{form}"
    table = abm.Table(Pupil, source, FIELDS, group="School", weight="n", belief={"b": abm.Honest()})
    assert [group.name for group in table.groups] == ["a", "b"]
    # The mean skill is 11/8, and the half who are in school a add 1 / (2 · cost).
    assert abm.solve(world(table), at=[1, 0])["objective"] == pytest.approx(11 / 8 + 0.25 / 2)


def test_drawn_fields_differ_between_arrivals_of_one_row():
    cost = {"cost": lambda random, row: (1 + row.skill[0]) / random.cost.uniform(1, 3)}
    table = abm.Table(Pupil, ROWS, FIELDS | cost, group=lambda row: row.skill[0] > 0)
    assert table.shares == pytest.approx((1 / 3, 2 / 3))
    agents = table.groups[0].arrive(Keyed(0, 0, 100))[0].agents
    assert len(set(agents.cost)) == 100 and not agents.skill[0].any()
    expected = 1 + np.mean([1, 1 / 2, 1 / 3])
    assert abm.solve(world(table), at=[1, 0])["objective"] == pytest.approx(expected, abs=1e-4)


def test_a_table_too_large_for_the_oracle_is_sampled_evenly():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(150_000, 2)), columns=["skill_1", "skill_2"])
    found = abm.solve(world(abm.Table(Pupil, rows, {"cost": np.inf})), at=[1, 1])["objective"]
    assert found == pytest.approx(rows.sum(axis=1).mean(), abs=0.1 * np.sqrt(2 / 2**16))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fields": FIELDS | {"costs": 1}}, "Did you mean 'cost'"),
        ({"fields": FIELDS | {"cost": "math"}}, "no column 'math'"),
        ({"fields": FIELDS | {"cost": "school"}}, "is no number"),
        ({"fields": {"cost": 1}}, "no column 'skill'"),
        ({"fields": FIELDS, "group": "school", "belief": {"c": abm.Honest()}}, "Unknown group"),
        ({"fields": FIELDS, "weight": "size"}, "no column 'size'"),
    ],
)
def test_a_wrong_table_is_refused(given, message):
    with pytest.raises(abm.InputError, match=message):
        abm.Table(Pupil, ROWS, **given)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(300, 2)), columns=["skill_1", "skill_2"])
    return x, x @ [1.0, 0.5] + random.normal(size=300)


def facing(policy, allocation):
    return abm.Belief(policy, allocation, policy.start[:, None], getattr(allocation, "cutoff", 0))


def test_a_fitted_regression_is_gamed_along_its_coefficients(data):
    x, y = data
    model = LinearRegression().fit(x, y)
    agents = Pupil(x.to_numpy()[:20].T[::-1], np.full(20, 2.0))
    belief = facing(abm.Fitted(model, ["skill_2", "skill_1"]), abm.Direct())
    assert_allclose(belief.score(agents.skill), model.predict(x[:20]))
    assert belief[3].score(agents[3].skill) == pytest.approx(model.predict(x[3:4])[0])
    assert_allclose((agents.report(belief) - agents.skill).T, [model.coef_[::-1] / 4] * 20, 1e-6)


def test_a_fitted_classifier_is_gamed_like_its_linear_boundary(data):
    x, y = data
    model = LogisticRegression().fit(x.to_numpy(), np.where(y > 0, "good", "poor"))
    agents = Pupil(x.to_numpy()[:60].T, np.full(60, 1.0))
    fitted = facing(abm.Fitted(model, label="good"), abm.Threshold(0.7))
    line = abm.Linear(-model.coef_[0], -model.intercept_[0])
    linear = facing(line, abm.Threshold(np.log(0.7 / 0.3)))
    report = agents.report(fitted)
    assert_allclose(report, agents.report(linear), atol=1e-6)
    assert_array_equal(fitted.treatment(report), linear.treatment(agents.report(linear)))
    assert_allclose(cost_of_acceptance(agents, fitted), cost_of_acceptance(agents, linear), 1e-8)


def test_a_tree_is_gamed_to_its_nearest_corner():
    grid = np.mgrid[-3.5:4, -3.5:4].reshape(2, -1).T
    tree = DecisionTreeClassifier(random_state=0).fit(grid, (grid > [0, 1]).all(axis=1))
    agents = Pupil(np.random.default_rng(0).normal(size=(2, 60)), np.full(60, 0.5))
    belief = facing(abm.Fitted(tree), abm.Threshold(0.5))
    corner = np.maximum(agents.skill, [[0], [1]])
    cost = 0.5 * ((corner - agents.skill) ** 2).sum(axis=0)
    assert_allclose(cost_of_acceptance(agents, belief), cost, atol=1e-5)
    report = agents.report(belief)
    assert_allclose(report, np.where(cost < 1, corner, agents.skill), atol=1e-5)
    assert_array_equal(belief.treatment(report), cost < 1)


def test_retraining_a_fitted_model_moves_its_offset_by_the_gaming(data):
    x, _ = data
    model = LinearRegression().fit(x, x["skill_1"])
    scenario = world(
        abm.Table(Pupil, x, {"cost": 2.0}),
        policy=abm.Fitted(model),
        objective=lambda score, skill: -((score - skill) ** 2),
    )
    simulation = abm.Simulation(scenario, abm.Retrain(), agents=50)
    simulation.run(1)
    assert_allclose(simulation.planner.state["params"], [-0.25, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model: abm.Fitted(LinearRegression()), "Fit it first"),
        (lambda model: abm.Fitted(object(), 2), "no method 'predict'"),
        (lambda model: abm.Fitted(model, 3), "fitted on 2"),
        (lambda model: abm.Fitted(model, ["a", "b"]), "skill_1, skill_2"),
        (lambda model: abm.Fitted(model, label="yes"), "Unknown label"),
    ],
)
def test_a_wrong_model_is_refused(data, make, message):
    with pytest.raises(abm.InputError, match=message):
        make(LinearRegression().fit(*data))
