import numpy as np
import pandas as pd
import pytest
from models import Scripted, Seller, best, frames, mse, sellers

import abm
from abm._numerics.blocks import BLOCK
from abm.simulation.timeline import PublicRecord, revisit


def twice_as_able(agents):
    return agents.replace(ability=2 * agents.ability)


@pytest.mark.parametrize(
    "how", [{"change": twice_as_able}, {"population": abm.Group(Seller, max_ability=3)}]
)
def test_the_oracle_and_regret_follow_a_shock_to_costs(how):
    scenario = sellers(shocks=[abm.Shock(3, **how)], delay=1)
    rows = abm.run(scenario, {"fixed": Scripted()}, periods=4).periods
    before, after = (
        mse(0, 1) - mse(*best()),
        mse(0, 1, 1.5, 0.75) - mse(*best(1.5, 0.75), 1.5, 0.75),
    )
    assert rows.regret.tolist() == pytest.approx([before, before, after, after], abs=1e-3)
    rows = abm.run(scenario, "oracle", periods=4).periods
    slopes = [best()[1]] * 2 + [best(1.5, 0.75)[1]] * 2
    assert rows.param_weight_1.tolist() == pytest.approx(slopes, abs=5e-4)
    assert rows.regret.tolist() == [0] * 4


def mixed(share):
    return abm.Mixture(a=(share, abm.Group(Seller)), b=(1 - share, abm.Group(Seller)))


def test_a_shock_to_the_mix():
    scenario = sellers(population=mixed(0.2), shocks=[abm.Shock(2, population=mixed(0.9))])
    shares = [(f.group == "a").mean() for f in frames(scenario, Scripted(), 2, agents=10_000)]
    assert shares == pytest.approx([0.2, 0.9], abs=4 * 0.004)


def test_a_change_of_capacity():
    shocks = [abm.Shock(t, allocation=abm.Capacity(seats)) for t, seats in ((1, 0.3), (2, 0.1))]
    model = abm.Simulation(sellers(allocation=abm.Capacity(0.5), shocks=shocks), Scripted())
    model.run(3)
    told = model.planner.state["told"]
    assert [batch.treatment.sum() for batch in told] == [300, 100, 100]
    assert [batch.problem.allocation.seats for batch in told] == [0.3, 0.1, 0.1]


@pytest.mark.parametrize(
    ("timing", "published"),
    [({"delay": 2}, [1, 1, 1, 2, 3, 4, 5]), ({"revise_every": 3}, [1, 1, 1, 4, 4, 4, 7])],
)
def test_a_slow_planner(timing, published):
    model = abm.Simulation(sellers(**timing), Scripted(slopes=tuple(range(1, 9))))
    model.run(7)
    told = [batch.offer.params[1] for batch in model.planner.state["told"]]
    assert model.table().param_weight_1.tolist() == published
    assert told == published[: len(told)]


def test_random_batch_sizes():
    model = abm.Simulation(sellers(arrivals=lambda rng, usual: rng.poisson(usual)), abm.Retrain())
    model.run(200)
    sizes = model.table().agents
    assert sizes.mean() == pytest.approx(1000, abs=4 * np.sqrt(1000 / 200))
    assert sizes.var() == pytest.approx(1000, rel=4 * np.sqrt(2 / 200))


def test_outcomes_of_the_rejected_are_hidden():
    selective = {"allocation": abm.Threshold(0.5), "selective": True}
    model = abm.Simulation(sellers(objective=np.multiply, **selective), Scripted())
    model.run(1)
    (batch,) = model.planner.state["told"]
    assert np.array_equal(np.isnan(batch.outcome), batch.score < 0.5)
    with pytest.raises(abm.InputError, match="never sees"):
        abm.Simulation(sellers(**selective), Scripted())


class Student(Seller):
    """Keeps half of what it adds, and forgets a tenth of what it knows."""

    def improve(self, report):
        return self.replace(clicks=(self.clicks + report) / 2)

    def carry(self, random, treatment):
        return self.replace(clicks=0.9 * self.clicks)


def test_effort_accumulates():
    first, *_, last = frames(sellers(kind=Student, turnover=0), Scripted(), 6, agents=30)
    expected = 0.9**5 * first.type_clicks + first.type_ability / 2 * 0.9 * (1 - 0.9**5) / 0.1
    assert last.agent.equals(first.agent)
    assert last.type_clicks.to_numpy() == pytest.approx(expected)
    assert last.outcome.to_numpy() == pytest.approx(
        expected + last.type_ability / 2 + last.type_luck
    )


def test_turnover_and_a_shock_to_those_already_here():
    shock = abm.Shock(3, population=mixed(0), change=twice_as_able)
    scenario, agents = sellers(population=mixed(1), turnover=0.2, shocks=[shock]), 10_000
    first, _, third = (f.set_index("agent") for f in frames(scenario, Scripted(), 3, agents=agents))
    stayed = third.index.intersection(first.index)
    assert third.index.is_unique and len(third) == agents
    assert len(stayed) / agents == pytest.approx(0.64, abs=4 * 0.005)
    assert (third.group == "b").mean() == pytest.approx(0.2, abs=4 * 0.004)
    assert third.type_ability[stayed].equals(2 * first.type_ability[stayed])
    assert third.type_ability.max() < 3


@pytest.mark.parametrize("turnover", [0.3, 1])
def test_a_past_period_is_rebuilt_exactly(turnover):
    scenario = sellers(abm.Lagged(1), Student, turnover=turnover, allocation=abm.Capacity(0.4))
    model, played = abm.Simulation(scenario, abm.Equilibrium(), agents=BLOCK + 3, threads=2), []
    model.watchers.append(played.append)
    model.run(3)
    past = list(map(PublicRecord.of, played))
    (again,) = revisit(scenario, past, agents=BLOCK + 3, seed=0, replicate=0, periods=[3])
    pd.testing.assert_frame_equal(again.frame(), played[2].frame(), check_exact=True)
