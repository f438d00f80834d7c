"""Who arrives depends on the seed, the period and the position, and on nothing else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Scripted, Seller, frames, sellers
from scipy import stats

import abm
from abm._numerics.blocks import BLOCK
from abm._numerics.streams import Keyed
from abm.simulation.arrivals import Arrivals


def in_order(parts, agents):
    """Every field by position, and each agent's next random number."""
    found = {}
    for part in parts:
        for name, values in (vars(part.agents) | {"next": part.source.uniforms("x", 1)}).items():
            empty = np.full((*values.shape[:-1], agents), np.nan)
            found.setdefault(name, empty)[..., part.who] = values
    return found


@given(
    st.sampled_from(["pricing", "admissions"]),
    st.integers(1, 300),
    st.integers(1, 300),
    st.booleans(),
)
def test_drawing_many_periods_at_once_changes_nobody(name, agents, period, by_group):
    population, block = abm.load_scenario(name).population, slice(0, agents)
    alone = population.arrive(Keyed.of(5, period, block))
    arrivals = Arrivals(5, agents, 2)
    arrivals.parts(population, period + 1, block, by_group)
    ahead = arrivals.parts(population, period, block, by_group)
    np.testing.assert_equal(in_order(ahead, agents), in_order(alone, agents))


def test_a_larger_batch_begins_with_the_people_of_a_smaller_one():
    scenario = abm.load_scenario("admissions")
    few, many = (frames(scenario, abm.Learner(), 3, agents=n)[2] for n in (50, BLOCK + 1))
    pd.testing.assert_frame_equal(few.filter(like="type_"), many.filter(like="type_")[:50])


def test_types_that_depend_on_the_batch_are_drawn_a_period_at_a_time():
    class Ranked(Seller):
        @classmethod
        def draw(cls, random, **settings):
            drawn = super().draw(random, **settings)
            return drawn.replace(clicks=stats.rankdata(drawn.clicks))

    for frame in frames(sellers(kind=Ranked), Scripted(), 9, agents=20):
        assert sorted(frame["type_clicks"]) == list(range(1, 21))


def test_an_agents_own_post_init_runs_once():
    class Doubled(Seller):
        def __post_init__(self):
            object.__setattr__(self, "ability", self.ability * 2)

    plain, doubled = (frames(sellers(kind=k), Scripted(), 5, agents=9) for k in (Seller, Doubled))
    assert np.array_equal(doubled[4]["type_ability"], 2 * plain[4]["type_ability"])


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=6), st.integers(1, 500))
def test_everybody_is_in_the_group_that_their_lot_names(weights, agents):
    shares = np.divide(weights, sum(weights))
    members = {f"g{k}": (share, sellers().population) for k, share in enumerate(shares)}
    source = Keyed(3, 0, agents)
    wanted = np.searchsorted(np.cumsum(shares), source.uniforms("group", 1)[0])
    found = np.full(agents, -1)
    for part in abm.Mixture(**members).arrive(source):
        found[part.who] = int(part.group.name[1:])
    assert np.array_equal(found, wanted)


def test_the_naive_rule_does_not_hang_on_one_periods_luck():
    # Its slope is fitted on twenty periods of unit variance, with errors of unit variance.
    models = (abm.Simulation(sellers(), abm.Naive(), agents=100, seed=s) for s in range(60))
    errors = np.array([model.planner.state["params"][1] - 1 for model in models])
    assert np.mean(errors**2) * 2000 == pytest.approx(1, abs=4 * np.sqrt(2 / 60))


def test_agents_without_fields_arrive_too():
    class Blank(abm.Agent):
        @classmethod
        def draw(cls, random):
            return cls()

        def report(self, belief):
            return 1.0

        def outcome(self, treatment):
            return 3.0

    model = abm.Simulation(sellers(population=abm.Group(Blank)), abm.Learner(), agents=10)
    model.run(5)
    assert model.table().realised_objective.tolist() == [-4.0] * 5
