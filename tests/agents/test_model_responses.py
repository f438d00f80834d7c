"""Best responses to fitted models, against brute force over their splits."""

import numpy as np
import pytest
from lending import (
    FEATURES,
    Client,
    Opaque,
    clients,
    every_report,
    facing,
    loans,
    pipeline,
    split_values,
    thresholds,
)
from numpy.testing import assert_allclose, assert_array_equal
from own_allocations import Tiers
from sklearn import ensemble
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import abm
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.missed import missed_moves
from abm.agents.best_response.models.solve import best_reports
from abm.agents.best_response.solve import cost_of_acceptance

TABLE = loans()
SMALL = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
TREES = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(**SMALL),
    "extra": lambda: ensemble.ExtraTreesClassifier(**SMALL),
    "forest of means": lambda: ensemble.RandomForestRegressor(**SMALL),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=8, learning_rate=0.5),
    "exponential": lambda: ensemble.GradientBoostingClassifier(loss="exponential", **SMALL),
    "boosted means": lambda: ensemble.GradientBoostingRegressor(learning_rate=0.5, **SMALL),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5, learning_rate=0.5),
    "poisson": lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=8),
}


def fit(last, **options):
    model = pipeline(last).fit(TABLE[FEATURES], TABLE["repaid"])
    return abm.Fitted(model, data=TABLE, **options)


def best_by_brute_force(agents, belief, values):
    reports = [every_report(truth, values) for truth in agents.record.T]
    owner = np.repeat(np.arange(len(reports)), [each.shape[1] for each in reports])
    reports, some = np.hstack(reports), agents[owner]
    low, high = (np.full(reports.shape, end) for end in Decision.of(some, belief).box)
    open_to_them = ~((reports < low) | (reports > high)).any(axis=0)
    best = np.full(agents.record.shape[1], -np.inf)
    np.maximum.at(best, owner, np.where(open_to_them, some.utility(reports, belief), -np.inf))
    return best


def assert_best(agents, belief, values=None):
    model = belief.policy.model
    values = values or {0: split_values(model, "savings"), 1: split_values(model, "debt")}
    found = best_reports(Decision.of(agents, belief))
    assert found.exact.all()
    best = best_by_brute_force(agents, belief, values | {3: [0, 1, 2]})
    assert_allclose(agents.utility(found.report, belief), best, atol=2e-5)
    assert (best > agents.utility(agents.record, belief)).sum() >= 2
    assert_array_equal(np.isnan(found.report), np.isnan(agents.record))


@pytest.mark.parametrize("name", TREES)
def test_trees_in_a_pipeline_are_gamed_exactly(name):
    policy = fit(TREES[name]())
    gaps_first = TABLE.iloc[np.argsort(TABLE["savings"].notna(), kind="stable")[10:34]]
    assert_best(clients(policy, gaps_first), facing(policy, abm.Threshold(0.6)))


class Limited(Client):
    def effort(self):
        fees = abm.FixedCost([0.1, 0.0, 0.0, 0.2])
        return abm.Absolute([self.cost / 3000, self.cost / 3, 1.0, 0.0]) + fees

    def moves(self):
        return abm.Moves(low={"savings": 4000}, high={"debt": self.record[1]}, fixed="age")


class Reluctant(Client):
    def effort(self):
        return Client.effort(self) + abm.FixedCost(0.15)


class Shy(Client):
    def benefit(self, treatment):
        return -treatment


@pytest.mark.parametrize(
    ("kind", "allocation", "params", "options"),
    [
        (Limited, abm.Threshold(0.6), (0, 1), {}),
        (Reluctant, abm.Threshold(0.6), (0, 1), {}),
        (Shy, abm.Threshold(0.4), (0, 1), {}),
        (Client, abm.Threshold(0.6), (0, 1), {"label": 0}),
        (Client, abm.Threshold(-0.4), (0, -1), {"rescale": True}),
        (Client, abm.Threshold(0.6), (0, 1), {"noise": 0.1}),
        (Client, abm.Threshold(1.0), (0, 1), {"method": "decision_function"}),
        (Client, Tiers(), (-1, 2.5), {"rescale": True}),
        (Client, abm.Direct(), (0, 1), {}),
        (Shy, abm.Direct(low=0.2), (0, 1), {}),
    ],
)
def test_any_built_in_cost_and_any_allocation(kind, allocation, params, options):
    policy = fit(TREES["boosting"](), **options)
    assert_best(clients(policy, TABLE[:20], kind), facing(policy, allocation, params))


def test_native_categories_and_missing_values():
    table = TABLE.astype({"home": "category"})
    model = TREES["histogram"]().fit(table[FEATURES], table["repaid"])
    policy = abm.Fitted(model, data=table)
    at = {j: thresholds(model, j + 1) for j in (0, 1)}  # it puts categories first
    values = {j: np.concatenate([t, t + 1e-9])[np.tile(t, 2) < 1e300] for j, t in at.items()}
    assert_best(clients(policy, table[:30]), facing(policy, abm.Threshold(0.6)), values)


@pytest.mark.parametrize("transform", [None, np.negative, np.log1p])
@pytest.mark.parametrize("wish", [1, -1])
def test_a_move_is_just_enough_to_the_last_bit_in_single_precision(transform, wish):
    x = np.array([[16777217.0], [16777300.0]])
    model = make_pipeline(FunctionTransformer(transform), DecisionTreeRegressor())
    policy = abm.Fitted(model.fit(x, [0, 1][::wish]))

    class Saver(abm.Agent):
        savings: float

        def truth(self):
            return self.savings

        def effort(self):
            return abm.Absolute(1e-4)

    belief = facing(policy, abm.Threshold(0.5))
    report = Saver(x[::wish][0] - 500 * wish).report(belief)
    assert belief.treatment(report) == 1
    assert belief.treatment(np.nextafter(report, -wish * np.inf)) == 0


def test_a_vote_that_just_ties_with_the_cutoff_counts_as_the_model_counts_it():
    policy = fit(ensemble.RandomForestClassifier(10, max_samples=12, random_state=0))
    agents = clients(policy, TABLE[:40])
    for cutoff in (0.7, np.nextafter(0.7, 1)):
        assert_best(agents, facing(policy, abm.Threshold(cutoff)))


def test_answers_do_not_depend_on_earlier_questions_or_on_other_agents():
    used = fit(TREES["boosting"]())
    agents = clients(used, TABLE)
    for offset in (0.0, 0.2, -0.2, 0.05):
        report = agents.report(facing(used, abm.Threshold(0.6), (offset, 1)))
    for policy in (
        abm.Fitted(used.model, data=TABLE),
        abm.Fitted(Opaque(used.model), FEATURES, data=TABLE),
    ):
        belief = facing(policy, abm.Threshold(0.6), (0.05, 1))
        whole = report if policy.model is used.model else agents.report(belief)
        assert_array_equal(agents[np.arange(5, 40)].report(belief), whole[:, 5:40])


def test_a_model_that_is_fitted_again_in_place_is_read_again():
    policy = fit(TREES["tree"]())
    agents, belief = clients(policy, TABLE[:20]), facing(policy, abm.Threshold(0.6))
    agents.report(belief)
    policy.model.fit(TABLE[FEATURES], 1 - TABLE["repaid"])
    assert_best(agents, belief)


@pytest.mark.parametrize("kind", [Client, Limited])
def test_a_logistic_pipeline_is_gamed_exactly_and_a_search_agrees(kind):
    policy = fit(LogisticRegression())
    agents, belief = clients(policy, TABLE[:120], kind), facing(policy, abm.Threshold(0.7))
    found = best_reports(Decision.of(agents, belief))
    assert found.exact.all()
    hidden = facing(abm.Fitted(Opaque(policy.model), FEATURES, data=TABLE), abm.Threshold(0.7))
    searched, best = (agents.utility(r, belief) for r in (agents.report(hidden), found.report))
    assert (searched <= best + 1e-9).all()
    assert_allclose(searched, best, atol=1e-6 if kind is Client else 0.01)
    assert ((best > 0) & (best < 1)).sum() > 20


@pytest.mark.parametrize(("allocation", "noise"), [(abm.Direct(), 0), (abm.Threshold(0.7), 0.03)])
def test_a_logistic_pipeline_where_every_bit_of_score_counts(allocation, noise):
    policy = fit(LogisticRegression(), noise=noise)
    agents, belief = clients(policy, TABLE[:8]), facing(policy, allocation)
    found = best_reports(Decision.of(agents, belief))
    assert found.exact.all()
    for i, utility in enumerate(agents.utility(found.report, belief)):
        savings, debt = agents.record[:2, i]
        grid = {0: savings + np.linspace(0, 1500, 60), 1: debt - np.linspace(0, 1.5, 60)}
        best = best_by_brute_force(agents[np.array([i])], belief, grid | {3: [0, 1, 2]})[0]
        assert best - 1e-12 <= utility < best + 2e-3


class OwnUtility(Client):
    def utility(self, report, belief):
        return abm.Agent.utility(self, report, belief)


@pytest.mark.parametrize(
    ("kind", "allocation", "noise"),
    [
        (Client, abm.Threshold(0.7), 0),
        (OwnUtility, abm.Threshold(0.7), 0),
        (Client, abm.Threshold(0.7), 0.05),
        (Client, abm.Direct(), 0),
    ],
)
def test_a_hidden_model_is_called_a_few_times_and_little_is_missed(kind, allocation, noise):
    policy = fit(ensemble.GradientBoostingClassifier(n_estimators=30), noise=noise)
    hidden = abm.Fitted(Opaque(policy.model), FEATURES, data=TABLE, noise=noise)
    belief, agents = facing(policy, allocation), clients(policy, TABLE[:150])
    searched = clients(policy, TABLE[:150], kind).report(facing(hidden, allocation))
    assert hidden.model.calls < 150
    staying = agents.utility(agents.record, belief)
    gain, best = (agents.utility(r, belief) - staying for r in (searched, agents.report(belief)))
    assert (gain >= 0).all() and (gain <= best + 1e-9).all()
    assert gain.sum() > 0.97 * best.sum()


def test_the_share_of_missed_moves_is_estimated():
    policy = fit(ensemble.GradientBoostingClassifier(n_estimators=30))
    hidden = facing(abm.Fitted(Opaque(policy.model), FEATURES, data=TABLE), abm.Threshold(0.8))
    agents, belief = clients(policy, TABLE), facing(policy, abm.Threshold(0.8))
    best = agents.report(belief)
    assert missed_moves([(Decision.of(agents, belief), best, True)]) == (0, 0)
    # A poor search, which leaves every third agent where it is.
    poor = np.where(np.arange(len(TABLE)) % 3, best, agents.record)
    movers, found = (policy.move(r, agents.record).any(axis=0).sum() for r in (best, poor))
    missed = missed_moves([(Decision.of(agents, hidden), poor, True)])
    assert missed.share == pytest.approx(1 - found / movers, abs=0.02)
    assert missed.high > 1 - found / movers


def test_a_pipeline_that_mixes_features_is_searched_and_says_so():
    model = make_pipeline(pipeline(PCA(3)), TREES["tree"]()).fit(TABLE[FEATURES], TABLE["repaid"])
    policy = abm.Fitted(model, data=TABLE)
    agents, belief = clients(policy, TABLE[:40]), facing(policy, abm.Threshold(0.6))
    found = best_reports(Decision.of(agents, belief))
    rejected = belief.treatment(agents.record) == 0
    assert_array_equal(found.exact, ~rejected)
    assert belief.treatment(found.report)[rejected].mean() > 0.5


def test_the_cost_of_acceptance_is_exact_however_high():
    policy = fit(TREES["boosting"]())
    agents, belief = clients(policy, TABLE[:20]), facing(policy, abm.Threshold(0.8))
    agents = agents.replace(cost=20 * agents.cost)

    class Desperate(Client):
        def benefit(self, approved):
            return 1e6 * approved

    values = {0: split_values(policy.model, "savings"), 1: split_values(policy.model, "debt")}
    best = best_by_brute_force(Desperate(**vars(agents)), belief, values | {3: [0, 1, 2]})
    least = np.where(best > 0, 1e6 - best, np.inf)
    assert_allclose(cost_of_acceptance(agents, belief), least, rtol=1e-4, atol=1e-6)
    hidden = facing(abm.Fitted(Opaque(policy.model), FEATURES, data=TABLE), abm.Threshold(0.8))
    searched = cost_of_acceptance(agents, hidden)
    assert (searched >= 0.999 * least - 1e-6).all()  # a search can overlook a small cell
    assert np.isclose(searched, least, rtol=1e-3, atol=1e-6).mean() >= 0.8


def test_categories_can_be_limited_by_name():
    class Renter(Client):
        def moves(self):
            return abm.Moves(discrete={"home": ["rent"]}, fixed=["savings", "debt"])

    policy = fit(LogisticRegression())
    belief = facing(policy, abm.Threshold(0.6))
    free, renters = (clients(policy, TABLE, kind) for kind in (Client, Renter))
    for agents, expected in ((free, "own"), (renters, "rent")):
        report = agents.report(belief)
        switched = policy.move(report, agents.record)[3] > 0
        assert set(policy.decode(report[:, switched])["home"]) <= {expected}
        assert switched.any() or expected == "rent"


@pytest.mark.parametrize("allocation", [abm.Threshold(0.5), abm.Direct()])
@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_a_search_from_zero_goes_as_far_as_the_cost_allows(allocation, unit):
    class Steps:
        def predict(self, rows):
            return 1.0 * (rows[:, 0] >= 0.6 * unit)

    class Payer(abm.Agent):
        payment: float

        def truth(self):
            return self.payment

        def effort(self):
            return abm.Quadratic(unit**-2)

    report = Payer(np.zeros(3)).report(facing(abm.Fitted(Steps(), 1), allocation))
    assert_allclose(report, 0.6 * unit, rtol=1e-3)
