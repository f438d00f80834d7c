"""Stored and rebuilt agents."""

import gc
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mesa
import numpy as np
import pandas as pd
import pytest
from sweeping import SMALL, TYPES, write_model

import abm
from abm._numerics.blocks import BLOCK
from abm.experiments.runner import Job, Runner
from abm.results.records import history
from abm.scenario.loading import Setup


@pytest.fixture(autouse=True)
def model():
    return write_model()


def run(scenario="model.py", learners="iterative", **more):
    usual = {"agents": 400, "periods": 6, "threads": 1, "oracle": False}
    return abm.run(scenario, learners, **usual | more)


def live(scenario, learner, agents, periods, replicate=0):
    """Everybody, as a watcher saw them at the time."""
    model = Runner(Setup(scenario)).simulation(Job(learner, agents, periods, 0, replicate))
    frames = []
    model.watchers.append(lambda period: frames.append(period.frame().assign(period=period.number)))
    model.run(periods)
    return pd.concat(frames, ignore_index=True)


def assert_equal(traced, expected):
    pd.testing.assert_frame_equal(
        traced[expected.columns], expected.reset_index(drop=True), check_exact=True
    )


def test_tracing_changes_no_result():
    first, *others = (run(trace=keep, out=f"out{keep}") for keep in (0, 200, "all"))
    assert [len(it.agents) for it in (first, *others)] == [0, 600, 2400]
    for other in others:
        assert first.periods.equals(other.periods)
        assert first.runs.drop(columns="seconds").equals(other.runs.drop(columns="seconds"))
    assert abm.trace("out0", period=2).equals(abm.trace("outall", period=2))
    assert abm.trace("out0", top=3).equals(abm.trace("outall", top=3))


@pytest.mark.parametrize(
    ("scenario", "learner"),
    [
        ("pricing", "auto"),
        ("admissions", "equilibrium"),
        ("word_of_mouth", "iterative"),
        ("improvement", "retrain"),
    ],
)
def test_rebuilt_and_stored_agents_are_those_who_played(scenario, learner):
    results = run(scenario, learner, replicates=2, out="out")
    seen = live(scenario, learner, 400, 6, replicate=1)
    assert_equal(abm.trace("out", period=range(1, 7), everyone=True, replicate=1), seen)
    sample = seen[seen.period.isin([1, 3, 6])].groupby("period").head(200)
    assert_equal(results.agents.query("replicate == 1").reset_index(drop=True), sample)


def test_lags_shocks_lotteries_and_random_arrivals_are_rebuilt():
    base = abm.load_scenario("classification")
    seller = base.population.kind

    class Tied(seller):
        def report(self, belief):
            return np.round(super().report(belief))

    scenario = replace(
        base,
        population=abm.Group(Tied, max_ability=1, belief=abm.Lagged(2)),
        allocation=abm.Capacity(0.3),
        shocks=[abm.Shock(4, allocation=abm.Capacity(0.5))],
        arrivals=lambda rng, usual: rng.poisson(usual),
        turnover=1,
        learners={"wander": Wander()},
    )
    runner = Runner(Setup(scenario), oracle=False)  # only the agents matter here
    results = abm.Results.from_records(
        {"grid": {}, "trace": 0}, runner.records({0: Job("wander", 300, 6, 0, 0)}, sample=0)
    )
    assert any(record.clearing.ties for record in history(results.read("replay"), False))
    traced = abm.trace(results, period=[2, 5], everyone=True, scenario=scenario)
    assert_equal(traced, live(scenario, "wander", 300, 6).query("period in (2, 5)"))


class Wander(abm.Learner):
    def tell(self, state, batch):
        return {"params": state["params"] * 1.2}


def test_an_agents_story_is_the_models_arithmetic():
    (agent,) = abm.trace(run(), period=4, agent=333).itertuples()
    slope, ability = agent.offer_clicks, agent.type_ability
    assert (agent.agent, agent.period, agent.belief_clicks) == (333, 4, slope)
    assert agent.report_clicks == pytest.approx(agent.true_clicks + ability * slope)
    assert agent.score - agent.honest_score == pytest.approx(ability * slope**2)
    assert (agent.cost, agent.gain) == pytest.approx([ability * slope**2 / 2] * 2)


def test_choices_reach_across_blocks():
    results = run(agents=BLOCK + 5000, periods=2)
    seen = live("model.py", "iterative", BLOCK + 5000, 2).query("period == 2")
    ids = [3, BLOCK - 1, BLOCK + 4999]
    assert_equal(abm.trace(results, agent=ids), seen[seen.agent.isin(ids)])
    top = seen.nlargest(100, "manipulation")
    assert top.agent.max() >= BLOCK
    assert_equal(abm.trace(results, top=100), top)
    few = abm.trace(results, top=5, by="outcome", where="true_clicks < -1")
    assert_equal(few, seen[seen.true_clicks < -1].nlargest(5, "outcome"))


def test_a_returning_agent_has_a_history(cli):
    run("improvement", "retrain", periods=8, out="out")
    run("improvement", "retrain", periods=8, out="all", trace="all")
    seen = live("improvement", "retrain", 400, 8)
    stays = seen.groupby("agent").size()
    for agent in (stays[:200].idxmax(), stays[stays.index >= 400].idxmax()):
        assert stays[agent] > 3
        assert_equal(abm.trace("out", agent=agent), seen[seen.agent == agent])
        assert_equal(abm.trace("all", agent=agent), seen[seen.agent == agent])
        assert len(cli("trace", "out", "--agent", agent).out.splitlines()) == stays[agent] + 3


def test_a_sweeps_runs_are_chosen_by_cell():
    grid = {"ability": [0.5, 3]}
    abm.sweep("model.py", grid, ["naive", "retrain"], **SMALL, workers=0, out="out")
    abm.sweep("model.py", grid, ["naive", "retrain"], **SMALL, workers=0, out="all", trace="all")
    found = abm.trace("out", ["naive", "retrain"], cell={"ability": 3}, period=2, top=1)
    assert list(found.run) == [2, 3] and found.type_ability.min() > 2.5
    assert abm.trace("all", run=3, period=2, top=1).equals(found[1:].reset_index(drop=True))
    assert len(abm.load("all").agents) == 4 * 6 * 200


def test_learners_are_traced_on_the_same_people_though_a_run_failed():
    with pytest.warns(match="failed"):
        grid = {"iterative.schedule": ["unknown", "log"]}
        results = abm.sweep("model.py", grid, ["naive", "iterative"], **SMALL, workers=0)
    assert list(results.runs.run) == [0, 2, 3]
    assert list(abm.trace(results, ["iterative", "naive"], agent=0).run) == [3, 2]


def test_a_changed_scenario_is_not_guessed_at(cli, model):
    run(out="out")
    before = cli("trace", "out", "--top", 2, "--json").json()
    model.write_text(model.read_text().replace("+ self.luck", "- self.luck"))
    refused = cli("trace", "out", "--top", 2)
    assert (refused.code, refused.out) == (1, "") and "has changed since the run" in refused.err
    assert cli("trace", "out", "--agent", 7, "--json").json()[0]["agent"] == 7  # was stored
    model.unlink()
    assert "is gone" in cli("trace", "out", "--top", 2).err
    kept = cli("trace", "out", "--top", 2, "--scenario", "out/scenario.py", "--json")
    assert kept.json() == before


def test_a_data_file_is_found_from_elsewhere_and_must_not_have_changed(monkeypatch):
    Path("types.csv").write_text(TYPES)
    expected = abm.trace(run(settings={"types": "types.csv"}, out="out"), period=2)
    monkeypatch.chdir("out")
    assert abm.trace(".", period=2).equals(expected)
    Path("../types.csv").write_text(TYPES + "3,1,0\n")
    with pytest.raises(abm.InputError, match=r"types\.csv has changed"):
        abm.trace(".", period=2)


def test_what_cannot_be_rebuilt_faithfully_is_refused():
    run(abm.load_scenario("model.py"), out="out")
    with pytest.raises(abm.InputError, match="was not a file"):
        abm.trace("out", period=2)
    with pytest.raises(abm.RunError, match="differ from the stored ones, in 'type_ability'"):
        abm.trace("out", period=2, scenario=abm.load_scenario("model.py", ability=1.6))
    assert len(abm.trace("out", period=2, scenario=abm.load_scenario("model.py"))) == 200


def test_an_export_keeps_formulas_as_text_and_overwrites_nothing(cli):
    header, *rows = TYPES.splitlines()
    Path("types.csv").write_text("\n".join([f"{header},group", *(f"{r},=1+1" for r in rows)]))
    run(settings={"types": "types.csv"}, out="out")
    assert cli("trace", "out", "--all", "--group", "=1+1", "--csv", "a.csv").code == 0
    exported = pd.read_csv("a.csv")
    assert set(exported.group) == {"'=1+1"}
    assert np.allclose(exported.score, abm.trace("out", everyone=True).score, rtol=1e-14)
    assert "exists already" in cli("trace", "out", "--csv", "a.csv").err


def test_individuals_are_a_mesa_agent_set():
    results = run("admissions", "naive")
    table = abm.trace(results, everyone=True)
    admitted = results.individuals(everyone=True).select(lambda agent: agent.treatment == 1)
    gc.collect()
    assert isinstance(admitted, mesa.agentset.AgentSet) and len(admitted) == 120
    assert admitted.groupby("group").count() == dict(
        table[table.treatment == 1].group.value_counts()
    )
    collector = mesa.DataCollector(agent_reporters={"gain": "gain"})
    collector.collect(admitted.to_list()[0].model)
    assert list(collector.get_agent_vars_dataframe().gain) == list(table.gain)


def test_a_mistake_gets_one_message(cli):
    run(out="out")
    shutil.copytree("out", "broken")
    Path("broken/agents.parquet").write_text("oops")
    for arguments, message in {
        "nowhere": "holds no results",
        "broken": "Cannot read",
        "out --learner iterativ": "Did you mean 'iterative'?",
        "out --period 7": "periods 1 to 6",
        "out --period 0": "period must be",
        "out --agent 400": "no agent 400 in period 6",
        "out --agent 99999999999999999999": "no agent",
        "out --top 0": "top must be",
        "out --top 3 --by gian": "Did you mean 'gain'?",
        "out --group gamer": "Unknown group",
        "out --where gian>0": "The columns are",
        "out --where gain": "true or false",
        "out --replicate 3": "No run has replicate 3",
        "out --cell seats=1": "Unknown key",
    }.items():
        printed = cli("trace", *arguments.split())
        assert (printed.code, printed.out) == (1, "") and message in printed.err, arguments
    assert cli("trace", "out", "--where", "gain>99").out == "Nobody matches.\n"
    assert cli("trace", "out", "--where", "gain>99", "--json").json() == []


def test_tracing_imports_nothing_slow():
    run("admissions", "naive", out="out")
    code = (
        "import sys, abm; abm.trace('out', period=2, agent=300);"
        "print({'mesa', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
