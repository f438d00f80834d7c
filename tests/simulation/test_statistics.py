"""Statistics, named outcomes, opting out, delays and ids, against what the agents' rows add up
to."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abm
from abm._numerics.blocks import BLOCK
from abm._numerics.streams import Keyed
from abm.simulation.turnover import next_residents


class Worker(abm.Agent):
    skill: float
    seen: float

    @classmethod
    def draw(cls, random, low=0.0):
        return cls(random.skill.uniform(low, low + 1), 0.0)

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill + 0.1 * belief.statistics["effort"]

    def outcome(self, pay, statistics):
        return self.skill - statistics["effort"]

    def carry(self, random, pay, outcome, statistics):
        return self.replace(seen=outcome + statistics["output"])


def workers(kind=Worker, effort=None, belief=None, **more):
    groups = {
        name: (share, abm.Group(kind, low=low, belief=belief))
        for name, share, low in (("poor", 0.3, 0.0), ("rich", 0.7, 2.0))
    }
    statistics = {"effort": effort or abm.Mean("report"), "output": abm.Mean("outcome")}
    usual = {
        "population": abm.Mixture(**groups),
        "policy": abm.Linear([1.0]),
        "objective": lambda pay, output, statistics: output * statistics["output"],
        "statistics": statistics | more.pop("statistics", {}),
    }
    return abm.Scenario(**usual | more)


def frames(world, periods=3, agents=200, learner=None, threads=1):
    model = abm.Simulation(world, learner or abm.Learner(), agents=agents, threads=threads)
    found = []
    model.watchers.append(lambda period: found.append(period.frame()))
    model.run(periods)
    return model.table(), found


def test_decisions_read_yesterdays_and_all_else_todays():
    table, (first, second, third) = frames(workers(turnover=0.0))
    assert table.effort.tolist() == pytest.approx([f.score.mean() for f in (first, second, third)])
    assert third.manipulation.tolist() == pytest.approx([0.1 * table.effort[1]] * 200)
    assert third.outcome.tolist() == pytest.approx((third.type_skill - table.effort[2]).tolist())
    assert table.output[2] == pytest.approx(third.outcome.mean())
    assert third.value.tolist() == pytest.approx((third.outcome * table.output[2]).tolist())
    assert third.type_seen.tolist() == pytest.approx((second.outcome + table.output[1]).tolist())


def test_means_by_group_and_condition_and_their_arithmetic():
    high = abm.Mean("score", among=lambda agents: agents.skill > 0.5)
    statistics = {
        "upper": high,
        "own": abm.Mean("score", by_group=True) - abm.Mean("score"),
        "ratio": 2 * abs(-abm.Mean("value", group="poor")) / (1 + high**2),
        "nobody": abm.Mean("score", among=lambda score: score > 99),
        "nobody_but": abm.Mean("score", among=lambda score: score > 99, default=7.0),
    }
    table, found = frames(workers(statistics=statistics))
    row, people = table.iloc[-1], found[-1]
    assert row.upper == pytest.approx(people.score[people.type_skill > 0.5].mean())
    for group, own in people.groupby("group"):
        assert row[f"own__{group}"] == pytest.approx(own.score.mean() - people.score.mean())
    poor = people.value[people.group == "poor"].mean()
    assert row.ratio == pytest.approx(2 * abs(poor) / (1 + row.upper**2))
    assert np.isnan(row.nobody) and row.nobody_but == 7


def test_an_agent_reads_its_own_groups():
    table, found = frames(workers(effort=abm.Mean("report", by_group=True)))
    for group, own in found[2].groupby("group"):
        yesterday, today = table[f"effort__{group}"].iloc[1:]
        assert own.manipulation.tolist() == pytest.approx([0.1 * yesterday] * len(own))
        assert own.outcome.tolist() == pytest.approx((own.type_skill - today).tolist())


def test_statistics_come_through_the_way_of_knowing():
    table, found = frames(workers(effort=abm.Mean("report", start=9.0), belief=abm.Lagged(2)), 5)
    expected = [frame.expected_effort.iloc[0] for frame in found]
    assert expected == pytest.approx([9, 9, 9, *table.effort[:2]])


@given(st.integers(0, 1000), st.booleans())
def test_a_mean_over_neighbours_is_each_agents_own(seed, directed):
    graph = nx.gnp_random_graph(40, 0.15, seed=seed, directed=directed)
    nx.set_edge_attributes(graph, {(u, v): 1 + (u + v) % 3 for u, v in graph.edges}, "weight")
    effort = abm.Mean("report", among=lambda score: score > 0.5, neighbours=graph, default=-1.0)
    _, (first, second) = frames(workers(effort=effort), 2, agents=40)
    for node in graph:
        counted = [other for other in graph.adj[node] if first.score[other] > 0.5]
        weights = [graph.adj[node][other]["weight"] for other in counted]
        own = np.average(first.score[counted], weights=weights) if counted else -1
        assert second.expected_effort[node] == pytest.approx(own)
        assert first.outcome[node] == pytest.approx(first.type_skill[node] - own)


@pytest.mark.parametrize("allocation", [abm.Direct(), abm.Capacity(0.4)])
def test_threads_change_nothing_and_any_agent_is_traced(allocation):
    world = workers(effort=abm.Mean("report", by_group=True), turnover=0.3, allocation=allocation)
    size = 2 * BLOCK + 5
    table, found = frames(world, 3, size)
    results = abm.run(
        world, {"fixed": abm.Learner()}, agents=size, periods=3, threads=2, oracle=False
    )
    pd.testing.assert_frame_equal(results.periods[table.columns], table, check_exact=True)
    last = found[2].iloc[-2]
    traced = abm.trace(results, agent=int(last.agent), period=3).iloc[0]
    assert traced[last.index].tolist() == pytest.approx(last.tolist(), nan_ok=True)


def test_a_network_is_traced():
    world = workers(effort=abm.Mean("report", neighbours=nx.cycle_graph), turnover=0.2)
    results = abm.run(world, {"fixed": abm.Learner()}, agents=300, periods=6, oracle=False, trace=5)
    traced, live = abm.trace(results, period=4, everyone=True), frames(world, 4, 300)[1][-1]
    assert traced.value.tolist() == pytest.approx(live.value.tolist())


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("carry", lambda self, random, pay: self.replace(seen=self.skill.mean() + self.seen)),
        ("carry", lambda self, random, pay: self.replace(seen=pay - pay.mean())),
        ("carry", lambda self, random, pay: self.replace(seen=self.seen.mean() + self.skill)),
        ("improve", lambda self, report: self.replace(seen=report.max() + self.seen)),
        ("outcome", lambda self, pay: self.skill > self.skill.mean()),
        ("outcome", lambda self, pay, rule: self.skill * rule.params[0].std()),
        ("report", lambda self, belief: self.skill / self.skill.sum()),
        ("opts_out", lambda self, report, belief: report < np.median(report)),
    ],
)
def test_a_mean_across_agents_is_refused_in_any_method(method, body):
    with pytest.raises(abm.InputError, match=rf"{method} depends on other agents.*abm\.Mean"):
        frames(workers(type("Peer", (Worker,), {method: body}), turnover=0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"statistics": {"x": abm.Mean(lambda skill: skill)}}, r"agents\.FIELD"),
        (lambda: {"statistics": {"x": abm.Mean("score", group="pour")}}, "Did you mean 'poor'"),
        (lambda: {"statistics": {"x": lambda score: score}}, "must be an abm.Mean"),
        (lambda: {"statistics": {"regret": abm.Mean("score")}}, "rename your statistic"),
        (lambda: {"statistics": {"x": abm.Mean(lambda score: score.mean())}}, "other agents"),
        (lambda: {"effort": abm.Mean("outcome")}, "not known yet"),
        (lambda: {"constraints": {"efort": abm.Bound(high=1)}}, "Did you mean 'effort'"),
        (lambda: {"constraints": {"effort": 1.0}}, "must be an abm.Bound"),
        (lambda: {"constraints": {"effort": abm.Bound(low=1, high=0)}}, "low <= high"),
        (lambda: {"objective": lambda pay, output, agents: output}, "rule, statistics"),
        (lambda: {"delay": {"paid": 1}}, "must return a dict"),
        (
            lambda: {
                "shocks": [abm.Shock(2, change=lambda a: a.replace(skill=a.skill / a.skill.max()))]
            },
            "other agents",
        ),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(abm.InputError, match=message):
        abm.run(workers(turnover=0.5, **change()), {"fixed": abm.Learner()}, agents=50, periods=2)


def test_a_mean_over_nobody_is_named_where_it_spoils_an_outcome():
    effort = abm.Mean("report", among=lambda score: score > 99, start=1.0)
    with pytest.raises(abm.RunError, match=r"'effort' is NaN.*default"):
        frames(workers(effort=effort))


class Applicant(abm.Agent):
    skill: float
    keen: bool

    @classmethod
    def draw(cls, random, keen):
        return cls(random.skill.normal(), random.keen.bernoulli(keen))

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(1.0)

    def opts_out(self, report, belief):
        return ~self.keen

    def outcome(self, admitted, rule):
        return {"merit": self.skill, "bill": admitted * rule.params[0], "late": 1 + 0 * admitted}


def applicants(keen=0.6, **more):
    usual = {
        "population": abm.Group(Applicant, keen=keen),
        "policy": abm.Linear([1.0], noise=0.5),
        "objective": lambda admitted, outcome: 1 + admitted * outcome["merit"] - outcome["bill"],
        "allocation": abm.Capacity(0.3),
    }
    return abm.Scenario(**usual | more)


@pytest.mark.parametrize("keen", [0.6, 0.2, 0.0])
def test_those_who_opt_out_take_no_seat_and_show_nothing(keen):
    model = abm.Simulation(applicants(keen), abm.Learner(), agents=1000)
    model.run(2)
    people, batch = model.period.frame(), model.period.batch
    out = people[people.opted_out]
    assert people.treatment.sum() == min(300, len(people) - len(out))
    assert not out[["manipulation", "treatment", "outcome_merit", "value"]].any(axis=None)
    assert (
        np.isnan(batch.reports[0]).tolist()
        == np.isnan(batch.score).tolist()
        == list(people.opted_out)
    )
    assert (
        batch.participants.outcomes["merit"].tolist()
        == people.type_skill[~people.opted_out].tolist()
    )


@pytest.mark.parametrize("keen", [0.6, 0.2])
def test_the_oracle_agrees_where_agents_opt_out_of_a_contest(keen):
    table = frames(applicants(keen), 12, 20_000)[0].realised_objective[2:]
    found = abm.solve(applicants(keen), at=[1]).objective
    assert found == pytest.approx(table.mean(), abs=5 * table.sem())


class Listener(abm.Learner):
    def begin(self, problem, baseline):
        return {"params": problem.policy.start, "heard": []}

    def note(self, state, batch, how):
        known = [name for name, values in batch.outcomes.items() if np.isfinite(values).all()]
        whole = bool(np.isfinite(batch.value).all()), bool(np.isfinite(batch.statistics["late"]))
        return state | {"heard": [*state["heard"], (how, batch.period, known, *whole)]}

    def tell(self, state, batch):
        return self.note(state, batch, "tell")

    def tell_outcomes(self, state, batch):
        return self.note(state, batch, "outcomes")


def test_each_outcome_comes_after_its_own_delay():
    late = {"late": abm.Mean(lambda outcome: outcome["late"])}
    world = applicants(delay={"merit": 1, "late": 3}, statistics=late)
    model, news = abm.Simulation(world, Listener(), agents=100), []
    for _ in range(4):
        before = len(model.planner.state["heard"])
        model.step()
        news.append(model.planner.state["heard"][before:])
    assert news[0] == [("outcomes", 1, ["bill"], False, False)]
    assert news[3] == [
        ("outcomes", 1, ["bill", "late", "merit"], True, True),
        ("tell", 3, ["bill", "merit"], True, False),
        ("outcomes", 4, ["bill"], False, False),
    ]


def test_a_planner_sees_who_returns():
    model = abm.Simulation(workers(turnover=0.25), abm.Learner(), agents=4000)
    batches = []
    model.watchers.append(lambda period: batches.append(period.seen))
    model.run(2)
    first, second = batches
    assert second.ids.tolist() == model.period.frame().agent.tolist()
    stayed = first.ids == second.ids
    assert stayed.mean() == pytest.approx(0.75, abs=4 * np.sqrt(0.25 * 0.75 / 4000))
    assert not np.isin(second.ids[~stayed], first.ids).any()
    assert np.ptp((second.reports - first.reports)[0, stayed]) < 1e-12


def test_data_that_shift_with_the_rule_need_no_feature():
    """The outcome is 1 + θ/2 + noise. Refitting rests at 2, where the error is also least."""

    class Drifter(abm.Agent):
        luck: float

        @classmethod
        def draw(cls, random):
            return cls(random.luck.normal())

        @abm.one_by_one
        def outcome(self, guess, rule):
            return {"y": 1 + rule.params[0] / 2 + self.luck}

    world = abm.Scenario(abm.Group(Drifter), abm.Flat(0.0), lambda w, out: -((out["y"] - w) ** 2))
    model = abm.Simulation(world, abm.Retrain(), agents=400)
    model.run(12)
    assert model.planner.state["params"] == pytest.approx([2], abs=4 / np.sqrt(400 * 0.75))


def test_ids_go_on_past_two_thousand_million():
    population, block = abm.Group(Worker), slice(0, 50)
    parts = []
    for period, first_id in enumerate((2**31 - 60, 2**31 - 10)):
        parts = next_residents(
            parts, population, block, Keyed.of(0, period, block), 0.5, first_id, []
        )
    assert set(parts[0].ids - np.arange(50)) == {2**31 - 60, 2**31 - 10}
