"""Populations from tables, and fitted models as the rule."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import abm
from abm._numerics.streams import Keyed
from abm.agents.best_response.solve import cost_of_acceptance
from abm.agents.table import rebuilding_a_stored_run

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


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Index, pd.Series, dict.fromkeys])
def test_names_in_any_container(data, form):
    x, y = data
    names = form(["skill_2", "skill_1"])
    model = LinearRegression().fit(x, y)
    policies = [
        abm.Linear([1, 2], features=names),
        abm.PassMark(0, [1, 2], features=names),
        abm.Fitted(model, names),
        abm.Policy(np.dot, [1, 2], features=names, names=names),
    ]
    for policy in policies:
        assert repr(policy.features) == "('skill_2', 'skill_1')"
    assert policies[-1].names == policies[0].names == ("skill_2", "skill_1")
    columns = names.keys() if isinstance(names, dict) else names
    table = abm.Table(Pupil, x[:1], pd.Series({"skill": columns, "cost": np.int64(2)}))
    assert_array_equal(table[0].skill, x.iloc[0, ::-1])


def test_one_name_and_numpy_counts(data):
    x, y = data
    assert abm.Linear([1], features="wage").features == ("wage",)
    assert abm.Policy(np.dot, [1], names="slope").names == ("slope",)
    assert abm.Policy(np.dot, [1], features=np.int64(2)).features == ("x_1", "x_2")
    assert len(abm.Fitted(LinearRegression().fit(x, y), np.int64(2)).features) == 2
    assert abm.Fitted(LinearRegression().fit(x[["skill_1"]], y), "skill_1").features == ("skill_1",)
    with pytest.raises(abm.InputError, match="names in order"):
        abm.Linear([1, 2], features={"a", "b"})


def test_a_classifier_s_own_arrays_make_a_linear_policy(data):
    x, y = data
    model = LogisticRegression().fit(x, y > 0)
    policy = abm.Linear(model.coef_, model.intercept_, features=model.feature_names_in_)
    assert_allclose(policy.score(x.to_numpy().T, policy.start[:, None]), model.decision_function(x))


BODIES = ROWS.rename(columns={"n": "Weight"})


def mean_skill(table):
    return abm.solve(world(table), at=[1, 0])["objective"] - 0.25


@pytest.mark.parametrize("fields", [FIELDS, FIELDS | {"cost": "Weight"}])
def test_a_column_headed_weight_raises_a_question(fields):
    with pytest.raises(abm.InputError, match=r"weight='weight'.*weight=False"):
        abm.Table(Pupil, BODIES, fields)


@pytest.mark.parametrize(
    ("rows", "weight", "mean"),
    [(BODIES, False, 1), (BODIES, "weight", 11 / 8), (BODIES, True, 11 / 8), (ROWS, True, 1)],
)
def test_answers_to_the_question(rows, weight, mean):
    assert mean_skill(abm.Table(Pupil, rows, FIELDS, weight=weight)) == pytest.approx(mean)


def test_a_field_named_weight_is_no_sampling_weight():
    class Patient(Pupil):
        weight: float

    assert mean_skill(abm.Table(Patient, BODIES, FIELDS)) == pytest.approx(1)


def test_a_stored_run_keeps_the_weights_that_it_was_made_with():
    with rebuilding_a_stored_run():
        assert mean_skill(abm.Table(Pupil, BODIES, FIELDS)) == pytest.approx(11 / 8)
    with pytest.raises(abm.InputError, match="likelier"):
        abm.Table(Pupil, BODIES, FIELDS)


def test_admissions_takes_optional_weights_and_groups():
    rows = pd.DataFrame({"skill_1": [1, 2], "cost_1": 1, "merit": 1, "Group": ["a", "b"]})
    for types, shares in ((rows, (0.5, 0.5)), (rows.assign(Weight=[1, 3]), (0.25, 0.75))):
        population = abm.load_scenario("admissions", types=types).population
        assert [group.name for group in population.groups] == ["a", "b"]
        assert population.shares == shares


def test_a_column_headed_group_only_labels_rows_and_can_be_ignored():
    rows = ROWS.rename(columns={"School": "Group"})
    grouped, whole = (abm.Table(Pupil, rows, FIELDS, group=group) for group in (None, False))
    assert (len(grouped.groups), len(whole.groups)) == (2, 1)
    assert [mean_skill(grouped), mean_skill(whole)] == pytest.approx([1, 1])


def test_a_vector_with_two_possible_sources_is_refused():
    rows = pd.DataFrame({"skill": [3], "skill_1": 1, "skill_2": 2, "cost": 1})
    with pytest.raises(abm.InputError, match="both 'skill' and 'skill_1'"):
        abm.Table(Pupil, rows)
    assert abm.Table(Pupil, rows, {"skill": ["skill_1", "skill_2"]})[0].skill.tolist() == [1, 2]
