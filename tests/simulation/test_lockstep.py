"""Replicates that are played as one block, against the same replicates one by one."""

from dataclasses import fields, replace

import pandas as pd
import pytest

import abm
from abm.experiments import runner
from abm.simulation.lockstep import in_lockstep, room_for

MIXED = """
import numpy as np
import abm

class Person(abm.Agent):
    skill: abm.Vector
    cost: float

    @classmethod
    def draw(cls, random, cost):
        return cls(random.skill.normal(size=2), cost * random.cost.lognormal(0, 0.3))

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, accepted):
        return {{"merit": {merit}, "effort": self.cost}}

def scenario():
    rare, usual = abm.Group(Person, cost=0.5), abm.Group(Person, cost=3.0)
    return abm.Scenario(
        population=abm.Mixture(rare=(0.02, rare), usual=(0.98, usual)),
        policy=abm.Linear([1.0, 0.2], intercept=0.0, sphere=True, noise=0.5),
        allocation=abm.Threshold(0.0),
        objective=lambda accepted, outcome: accepted * outcome["merit"],
    )
"""


@pytest.fixture
def blocks(monkeypatch):
    """How many runs each block had, if it was played to its end."""
    played = []

    def counting(runs):
        model = in_lockstep(runs)
        model.watchers.append(lambda period: period.number == 6 and played.append(len(runs)))
        return model

    monkeypatch.setattr(runner, "in_lockstep", counting)
    return played


@pytest.mark.parametrize(
    ("name", "learners"),
    [
        ("pricing", ["iterative", "auto", "retrain"]),
        ("two_features", ["flaxman", "rgd"]),
        ("mixed.py", ["iterative", "auto"]),
    ],
)
def test_results_are_those_of_one_run_at_a_time(tmp_path, blocks, name, learners):
    (tmp_path / "mixed.py").write_text(MIXED.format(merit="self.skill[0]"))
    size = {"agents": 70, "periods": 6, "replicates": 4, "trace": 50, "oracle": False}
    together = abm.run(name, learners, **size)
    assert blocks == [4] * len(learners)
    alone = abm.run(abm.load_scenario(name), learners, **size)
    assert len(blocks) == len(learners)
    for table in ("periods", "agents", "replay"):
        ours, theirs = (each.read(table).to_pandas() for each in (together, alone))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert together.runs.params.tolist() == alone.runs.params.tolist()


def test_a_failure_names_its_own_replicate_and_keeps_those_before(tmp_path):
    merit = "np.where(self.skill[0] > 3.6, np.nan, self.skill[0])"
    (tmp_path / "mixed.py").write_text(MIXED.format(merit=merit))
    size = {"agents": 200, "periods": 6, "replicates": 20, "oracle": False}
    with pytest.raises(abm.RunError) as alone:
        abm.run(abm.load_scenario("mixed.py"), "iterative", **size, out="alone")
    with pytest.raises(abm.RunError) as together:
        abm.run("mixed.py", "iterative", **size, out="together")
    assert str(together.value) == str(alone.value)
    assert 0 < len(abm.load("together").runs) == len(abm.load("alone").runs)


@pytest.mark.parametrize("name", ["admissions", "credit", "old_rule", "training", "marketplace"])
def test_agents_who_are_linked_or_watched_are_played_alone(name):
    assert room_for(abm.load_scenario(name), 100) == 1


@pytest.mark.parametrize("late", [{"delay": 1}, {"revise_every": 2}])
def test_so_are_those_whose_planner_waits(late):
    pricing = abm.load_scenario("pricing")
    assert room_for(replace(pricing, **late), 100) == 1 < room_for(pricing, 100)


def test_every_setting_of_a_scenario_has_been_weighed():
    """A new one that links agents, or changes a period's order, belongs in `room_for` too."""
    looked_at = {"population", "policy", "allocation", "collectors", "shocks", "turnover"}
    looked_at |= {"arrivals", "delay", "revise_every", "statistics", "constraints"}
    harmless = {"objective", "outcome_model", "learners", "selective", "agents", "periods"}
    assert {field.name for field in fields(abm.Scenario)} == looked_at | harmless
