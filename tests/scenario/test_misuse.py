"""Code that runs, but would give a wrong answer without a word, is refused or made right."""

from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from models import Scripted, Seller, frames, sellers

import abm


def table(scenario, learner=None, periods=3, agents=200):
    model = abm.Simulation(scenario, learner or abm.Learner(), agents=agents)
    model.run(periods)
    return model.table()


def kind(**methods):
    return type("Odd", (Seller,), methods)


def mixture(*kinds):
    groups = (sellers(kind=each).population for each in kinds)
    return abm.Mixture(**{f"g{k}": (1 / len(kinds), group) for k, group in enumerate(groups)})


WIDE = kind(outcome=lambda self, given: [self.clicks] * 3)


@pytest.mark.parametrize(
    "changes",
    [
        {"population": mixture(Seller, WIDE)},
        {"population": mixture(WIDE, Seller)},
        {
            "kind": kind(outcome=lambda self, given: [self.clicks] * 2 if given.any() else 0.0),
            "allocation": abm.Capacity(0.5),
        },
    ],
)
def test_outcomes_of_different_shapes(changes):
    with pytest.raises(abm.InputError, match="as many numbers"):
        table(sellers(objective=lambda given, outcome: given, **changes))


@pytest.mark.parametrize("response", [lambda b: b.value[:50], lambda b: b.reports])
def test_regressing_something_that_is_not_a_column(response):
    class Careless(abm.Iterative):
        reads = ("draws", "value", "reports")

        def tell(self, state, batch):
            return state | {"slopes": batch.regress(response(batch)).slopes}

    with pytest.raises(abm.InputError, match="one number for each of 200 agents"):
        table(sellers(), Careless())


@pytest.mark.parametrize(
    ("what", "changes"),
    [
        ("report", {"kind": kind(report=lambda self, b: self.clicks - self.clicks.mean())}),
        ("outcome", {"kind": kind(outcome=lambda self, given: self.clicks.argsort())}),
        ("objective", {"objective": lambda given, outcome: (outcome - given) / outcome.std()}),
        ("score", {"policy": abm.Policy(lambda x, p: x[0] / x[0].max() + p[0], [0.0])}),
    ],
)
def test_depending_on_the_others_in_a_block(what, changes):
    plain = {"kind": kind(report=lambda self, belief: self.clicks)}
    with pytest.raises(abm.InputError, match=f"{what} depends on other agents"):
        table(sellers(**plain | changes))


def test_reading_a_groups_constant_from_its_first_member():
    class Fixed(abm.Agent):
        level: float

        @classmethod
        def draw(cls, random, level):
            return cls(level)

        def report(self, belief):
            return self.level[0]

        def outcome(self, given):
            return self.level

    groups = {f"g{k}": (0.5, abm.Group(Fixed, level=k)) for k in (1, 2)}
    with pytest.raises(abm.InputError, match="report depends on other agents"):
        table(sellers(population=abm.Mixture(**groups)))


def test_a_collector_changes_no_other_column_of_a_mixture():
    plain, watched = (
        table(sellers(population=mixture(Seller, Seller), collectors=extra), agents=5000)
        for extra in ({}, {"none": lambda period: 0})
    )
    pd.testing.assert_frame_equal(plain, watched.drop(columns="none"), rtol=1e-12)


def test_a_score_with_a_feature_axis():
    policy = abm.Policy(lambda x, p: p[0] * x, [1.0])
    with pytest.raises(abm.InputError, match="one number per agent"):
        table(sellers(kind=kind(report=lambda self, belief: self.clicks), policy=policy))


def test_a_belief_cannot_move_the_real_cutoff():
    belief = abm.Belief(abm.Linear([1.0]), abm.Threshold(0), np.ones((1, 1)))
    with pytest.raises(AttributeError):
        belief.cutoff += 1


def test_an_offer_changed_in_place_stays_in_the_box():
    class Pushy(abm.Learner):
        def ask(self, state, problem):
            state["params"] += 1
            return abm.Offer(state["params"])

    policy = abm.Linear([1.0], 0.0, high=1.5)
    assert table(sellers(policy=policy), Pushy()).param_weight_1.tolist() == [1.5] * 3


@pytest.mark.parametrize("turnover", [1.0, 0.5])
def test_a_cached_property_is_not_a_field(turnover):
    class Cached(Seller):
        @cached_property
        def ease(self):
            return self.ability * self.one

        @cached_property
        def one(self):
            return 1.0

        def report(self, belief):
            return self.clicks + self.ease * belief.weights[0]

    plain, cached = (
        frames(sellers(kind=each, turnover=turnover), Scripted(), 4, agents=30)[-1]
        for each in (Seller, Cached)
    )
    pd.testing.assert_frame_equal(plain, cached)


@pytest.mark.parametrize("intercept", [0.0, -1.0])
def test_a_fall_from_an_exact_fit_is_not_divergence(intercept):
    exact = kind(
        report=lambda self, belief: self.clicks + self.ability * belief.weights[0],
        outcome=lambda self, given: self.clicks,
    )
    alike = abm.Shock(1, change=lambda agents: agents.replace(ability=1.0))
    cheaper = abm.Shock(2, change=lambda agents: agents.replace(ability=1.1))
    policy = abm.Linear([1.0], intercept)
    earned = table(sellers(kind=exact, policy=policy, shocks=[alike, cheaper])).realised_objective
    assert earned.iloc[-1] == pytest.approx(-((1.1 + intercept) ** 2))
