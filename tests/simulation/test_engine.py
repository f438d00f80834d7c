import dataclasses
import gc
import math
import weakref

import mesa
import numpy as np
import pandas as pd
import pytest
from models import Scripted, Seller, frames, mse, sellers

import abm
from abm._numerics.blocks import BLOCK

PAPERS = [("classification", "iterative"), ("pricing", "iterative"), ("admissions", "equilibrium")]


def table(scenario, learner, periods=3, **options):
    model = abm.Simulation(scenario, learner, **options)
    model.run(periods)
    return model.table()


@pytest.mark.parametrize(("name", "learner"), [*PAPERS, ("pricing", "retrain")])
def test_threads_change_nothing(name, learner):
    scenario = abm.load_scenario(name)
    learner = scenario.learners.get(learner, abm.Retrain())
    one, two = (table(scenario, learner, agents=2 * BLOCK + 5, threads=k) for k in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_learner_is_not_affected_by_its_company():
    alone, together = (
        abm.run("pricing", names, agents=500, periods=8).periods.query("learner == 'iterative'")
        for names in (["iterative"], ["retrain", "oracle", "iterative"])
    )
    columns = alone.columns.drop("run")
    pd.testing.assert_frame_equal(
        alone[columns], together[columns].reset_index(drop=True), check_exact=True
    )


def test_learners_meet_the_same_people_and_replicates_do_not():
    def types(learner, **options):
        return frames(sellers(), learner, 2, agents=50, **options)[1].filter(like="type_")

    assert types(abm.Iterative()).equals(types(abm.Retrain()))
    for other in ({"replicate": 1}, {"seed": 1}):
        assert not np.isin(types(abm.Retrain(), **other), types(abm.Retrain())).any()


@pytest.mark.parametrize(("name", "learner"), PAPERS)
@pytest.mark.parametrize("agents", [40, BLOCK + 1])
def test_looking_changes_nothing_and_shows_what_happened(name, learner, agents):
    scenario = abm.load_scenario(name)
    model = abm.Simulation(scenario, scenario.learners[learner], agents=agents)

    def compare(period):
        frame, batch = period.frame(), period.batch
        for column in ("score", "treatment", "outcome", "value"):
            assert np.array_equal(frame[column], getattr(batch, column))
        assert np.array_equal(frame.filter(like="report_").T, batch.reports)
        assert np.array_equal(frame.filter(like="offer_").T, batch.offers)

    model.watchers.append(compare)
    model.run(3)
    assert model.table().equals(table(scenario, scenario.learners[learner], agents=agents))


@pytest.mark.parametrize(("name", "learner"), PAPERS)
def test_an_individual_behaves_as_in_a_block(name, learner):
    scenario = abm.load_scenario(name)
    model = abm.Simulation(scenario, scenario.learners[learner], agents=30)
    model.run(1)
    assert isinstance(scenario.population[7], scenario.population.groups[0].kind)
    for people in model.period.people():
        agents, belief, report = people.agents, people.responses.belief, people.responses.report
        assert np.ravel(agents[3].report(belief[3])) == pytest.approx(report[:, 3], rel=1e-12)
        for few in (slice(0, 1), slice(0, 2)):
            shown = agents[few].report(belief[few])
            assert np.ravel(shown) == pytest.approx(report[:, few].ravel(), rel=1e-12)


def test_mesa_runs_it():
    model = abm.Simulation(sellers(), abm.Retrain())
    model.run(2)
    model.run(3)
    assert isinstance(model, mesa.Model) and isinstance(model.planner, mesa.Agent)
    assert model.datacollector.get_table_dataframe("periods")["period"].tolist() == [1, 2, 3, 4, 5]


def test_a_kept_batch_is_never_overwritten_and_cannot_be_written():
    model = abm.Simulation(sellers(), Scripted(slopes=(1, 2, 3)), agents=BLOCK + 9)
    model.run(3)
    told = model.planner.state["told"]
    assert [batch.value.mean() for batch in told] == pytest.approx(model.table().realised_objective)
    with pytest.raises(ValueError, match="read-only"):
        told[0].reports[0, 0] = 0


def test_seats_are_filled_exactly_when_every_score_ties():
    class Twin(Seller):
        def report(self, belief):
            return 1.0

    scenario = sellers(kind=Twin, allocation=abm.Capacity(0.3), collectors={"in": seats_taken})
    assert table(scenario, Scripted(), agents=BLOCK + 14)["in"].tolist() == [19665] * 3


def seats_taken(period):
    return period.batch.treatment.sum()


def test_a_position_does_not_reveal_the_group():
    groups = frames(abm.load_scenario("admissions", gamers=0.2), abm.Naive(), 1, agents=20_000)[0]
    for half in np.split((groups["group"] == "gamer").to_numpy(), 2):
        assert half.mean() == pytest.approx(0.2, abs=4 * math.sqrt(0.16 / 10_000))


def test_collectors():
    extra = {"spread": lambda period: {"sd": period.batch.score.std()}, "pair": lambda _: [1, 2]}
    model = abm.Simulation(sellers(collectors=extra), abm.Iterative(), agents=1000)
    model.run(1)
    row, score = model.table().iloc[0], model.period.batch.score
    assert (row.spread_sd, row.pair_1, row.pair_2) == (score.std(), 1, 2)
    assert row.score_q25 == pytest.approx(np.sort(score)[250], rel=1e-6)
    assert (row.param_intercept, row.param_weight_1) == (0, 1)


def test_the_gradient_and_its_standard_error_are_right():
    rows = table(sellers(), abm.Iterative(perturbation=0.05, step=0), periods=300, agents=2000)
    corners = [(a, b) for a in (-0.05, 0.05) for b in (-0.05, 0.05)]
    for name, axis in (("intercept", 0), ("weight_1", 1)):
        truth = np.mean([-mse(c[0], 1 + c[1]) / c[axis] for c in corners])
        z = (rows[f"gradient_{name}"] - truth) / rows[f"gradient_se_{name}"]
        assert abs(z.mean()) < 4 / math.sqrt(300)
        assert z.std() == pytest.approx(1, abs=4 / math.sqrt(600))


def test_the_papers_schedule_and_scaling():
    learner = abm.Iterative(perturbation=[0.5, 1.0], step=[0.1, 0.05], shrink=0.25)
    model = abm.Simulation(sellers(), learner, agents=10_000)
    model.run(4)
    rows = model.table()
    assert model.offers[0].spread.diagonal() == pytest.approx([0.05, 0.1])
    expected = 2 * 0.05 / (rows.period + 1) * rows.gradient_weight_1
    assert np.diff(rows.param_weight_1) == pytest.approx(expected[:-1])


def test_the_gradient_is_whole_at_the_edge_of_a_box():
    policy = abm.Linear(intercept=0.0, weights=[1.0], low=[0, -5], high=[0, 1])
    learner = abm.Iterative(perturbation=0.1, step=0)
    rows = table(sellers(policy=policy), learner, periods=20, agents=50_000)
    truth = (mse(0, 0.9) - mse(0, 1)) / 0.1
    assert rows.gradient_weight_1.mean() == pytest.approx(
        truth, abs=4 * rows.gradient_weight_1.sem()
    )
    assert (rows.gradient_intercept == 0).all()


def test_a_diverging_learner_is_stopped():
    for name, step in (("classification", 50), ("pricing", 0.2)):
        with pytest.raises(abm.RunError, match=r"'iterative'.*In period \d+, the learner diverged"):
            abm.run(name, "iterative", settings={"iterative.step": step}, periods=50)


def test_a_learner_that_settles_somewhere_ruinous_is_stopped_too():
    with pytest.raises(abm.RunError, match="period 2, the learner diverged"):
        table(sellers(), Scripted(slopes=(1, 5000)), agents=20)


@pytest.mark.parametrize("allocation", [abm.Direct(), abm.Capacity(0.5)])
@pytest.mark.parametrize("method", ["report", "outcome"])
def test_a_non_finite_value_names_its_period_and_cause(method, allocation):
    def broken(self, given):
        fine = getattr(Seller, method)(self, given)
        return np.where(self.clicks > 4, np.nan, fine)  # too rare for the first trial to meet

    scenario = sellers(kind=type("Odd", (Seller,), {method: broken}), allocation=allocation)
    with pytest.raises(abm.RunError, match=rf"period \d+, the {method} is nan for Odd\(clicks=4"):
        table(scenario, Scripted(), periods=2000, agents=500)


@pytest.mark.parametrize("allocation", [abm.Direct(0, 1), abm.Threshold(0), abm.Capacity(0.5)])
def test_a_score_of_nan_is_not_taken_for_a_rejection(allocation):
    policy = abm.Policy(lambda x, p: np.where(x[0] > 3, np.nan, p[0] * x[0]), [1.0])
    honest = type("Plain", (Seller,), {"report": lambda self, belief: self.clicks})
    with pytest.raises(abm.RunError, match=r"the score is nan for Plain\(clicks=[34]"):
        table(sellers(kind=honest, policy=policy, allocation=allocation), abm.Learner(), 50)


def test_a_learner_cannot_change_the_record_of_its_offers():
    class Careless(abm.Learner):
        def tell(self, state, batch):
            params = batch.offer.params
            params += 1
            return {"params": params}

    with pytest.raises(abm.InputError, match="in place"):
        table(sellers(), Careless())


@pytest.mark.parametrize(
    "report",
    [
        lambda self, belief: 1 if self.clicks > 0 else 0,
        lambda self, belief: max(self.clicks, 0),
        lambda self, belief: math.exp(self.clicks),
    ],
)
def test_code_for_one_agent_gets_advice(report):
    with pytest.raises(abm.InputError, match=r"np\.where"):
        abm.run(sellers(kind=type("Plain", (Seller,), {"report": report})))


@pytest.mark.parametrize(
    ("report", "advice"),
    [
        (lambda self, belief: None, "`return` missing"),
        (lambda self, belief: np.column_stack([self.clicks] * 2), "come last"),
        (lambda self, belief: [self.clicks] * 2, "the policy scores 1"),
    ],
)
def test_a_misshapen_report_is_refused(report, advice):
    with pytest.raises(abm.InputError, match=advice):
        abm.run(sellers(kind=type("Wrong", (Seller,), {"report": report})))


def test_retraining_is_refused_rather_than_wrong_without_an_outcome_model():
    scenario = dataclasses.replace(abm.load_scenario("pricing"), outcome_model=None)
    with pytest.raises(abm.InputError, match="outcome_model"):
        abm.run(scenario, "retrain")


def test_a_group_typed_in_another_case_is_the_same_group():
    rows = pd.DataFrame({"clicks": 0, "ability": 1, "luck": 0, "group": ["Pro", "pro", "b", "PRO"]})
    population = abm.Table(Seller, rows)
    assert [group.name for group in population.groups] == ["Pro", "b"]
    assert population.shares == (0.75, 0.25)


def test_a_finished_run_holds_no_batch():
    kept = []

    class Watching(abm.Learner):
        def tell(self, state, batch):
            kept.append(weakref.ref(batch))
            return state

    gc.disable()
    try:
        abm.run(sellers(), {"mine": Watching()}, agents=50, periods=3)
        assert [batch() for batch in kept] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["pricing", "training", "marketplace"])
def test_a_batch_is_freed_at_once_when_its_period_is_over(name):
    model, batches = abm.Simulation(abm.load_scenario(name), abm.Auto(), agents=300), []
    model.watchers.append(lambda period: batches.append(weakref.ref(period.seen)))
    gc.disable()
    try:
        model.run(5)
    finally:
        gc.enable()
    assert [batch() is None for batch in batches] == [True] * 4 + [False]
