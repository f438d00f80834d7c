"""What a user of Mesa expects of a model."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mesa
import pandas as pd
import pytest

import abm


def simulation(name="admissions", **options):
    return abm.Simulation(abm.load_scenario(name), abm.Auto(), agents=200, **options)


def test_the_data_collector_has_the_period_table():
    model = simulation(model_reporters={"gamers": lambda m: len(m.agents.select(is_gamer))})
    model.run(3)
    table = model.datacollector.get_model_vars_dataframe()
    assert table["period"].tolist() == [1, 2, 3]
    assert table["param_weight_1"].tolist() == [offer.params[0] for offer in model.offers]
    assert table["gamers"].iloc[-1] == (model.period.frame().group == "gamer").sum()
    pd.testing.assert_frame_equal(table, model.table())


def is_gamer(agent):
    return agent.group == "gamer"


def test_agents_are_the_latest_periods_people():
    model = simulation()
    assert len(model.agents) == 0
    for period in (1, 2):
        model.step()
        assert model.agents.get("score") == model.period.batch.score.tolist()
        assert set(model.agents.get("period")) == {period}
    assert model.agents.agg("treatment", sum) == 60
    assert list(model.agents_by_type) == [type(model.planner)]


def test_agent_reporters_follow_returning_agents():
    reporters = {"skill": "type_skill", "moved": lambda agent: agent.manipulation}
    model = simulation("improvement", agent_reporters=reporters)
    own = mesa.DataCollector(agent_reporters=reporters)
    for _ in range(3):
        model.step()
        own.collect(model)
    table = model.datacollector.get_agent_vars_dataframe()
    pd.testing.assert_frame_equal(table, own.get_agent_vars_dataframe())
    last = model.period.frame().set_index("agent")
    assert table.loc[3, "skill"].to_dict() == last["type_skill"].to_dict()


def test_every_way_of_running_gives_the_same():
    models = [simulation() for _ in range(3)]
    models[0].run(2)
    models[1].run_until(2)
    models[2].step()
    models[2].run_for(1)
    for other in models[1:]:
        pd.testing.assert_frame_equal(other.table(), models[0].table())


@pytest.mark.parametrize("name", ["admissions", "improvement", "word_of_mouth", "credit"])
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_goes_on_as_the_original_does_and_leaves_it_alone(name, duplicate):
    model = simulation(name)
    model.run(3)
    assert len(model.agents) == 200
    twin = duplicate(model)
    twin.run(2)
    twin.step()
    assert len(model.table()) == 3
    model.run(3)
    pd.testing.assert_frame_equal(twin.table(), model.table(), check_exact=True)
    assert twin.planner.model is twin


def test_a_pickle_goes_on_in_another_process_with_its_shocks_and_reporters():
    shocks = [abm.Shock(4, allocation=abm.Capacity(0.1))]
    world = replace(abm.load_scenario("admissions"), shocks=shocks, delay=1)
    model = abm.Simulation(world, abm.Auto(), agents=200, agent_reporters={"in": "treatment"})
    model.run(2)
    Path("model.pickle").write_bytes(pickle.dumps(model))
    script = "import pandas as pd; m = pd.read_pickle('model.pickle'); m.run(4)\n"
    script += "m.table().to_pickle('t')"
    subprocess.run([sys.executable, "-c", script], check=True)
    model.run(4)
    pd.testing.assert_frame_equal(pd.read_pickle("t"), model.table(), check_exact=True)
