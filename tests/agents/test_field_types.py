"""Fields hold the kind of number that their annotations say, however the agents were made."""

import dataclasses
from typing import Annotated, NewType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import abm
from abm._numerics.streams import Keyed

type Money = float
Dollars = NewType("Dollars", float)
YES = np.array([True, True])


class Driver(abm.Agent):
    record: float
    first: float
    second: float

    @classmethod
    def draw(cls, random, flag=False):
        record = random.record.bernoulli(0.5) if flag else random.record.normal()
        return cls(record, random.first.bernoulli(0.5), random.second.bernoulli(0.5))

    def truth(self):
        return self.record

    def effort(self):
        return abm.Quadratic(1.0)

    def outcome(self, prediction):
        return self.first + self.second


def insurance(population, **more):
    usual = {"objective": lambda prediction, claims: -((claims - prediction) ** 2)}
    return abm.Scenario(population, abm.Linear([1.0], 0.0), **usual | more)


def people(scenario, periods=1):
    simulation = abm.Simulation(scenario, abm.Learner(), agents=40)
    simulation.run(periods)
    return simulation.period.frame()


@pytest.mark.parametrize("flag", [False, True])
def test_two_coin_flips_add_up_to_one_on_average(flag):
    scenario = insurance(abm.Group(Driver, flag=flag))
    assert_allclose(abm.solve(scenario)["params"], [1, 0], atol=0.01)
    seen = people(scenario)
    assert_array_equal(seen.outcome, 1.0 * seen.type_first + 1.0 * seen.type_second)
    assert_allclose(seen.report_x_1, seen.type_record + 0.5)


FLOATS = [float, abm.Vector, Money, Dollars, np.float64, float | None, Annotated[float, "kg"]]
FLOATS += [NDArray[np.float64], "float", "abm.Vector", "Money", "float | Undefined"]


def annotated(annotation):
    body = {"__annotations__": {"x": annotation}, "__module__": __name__}
    return type("Heir", (type("Person", (abm.Agent,), body),), {})


@pytest.mark.parametrize("annotation", FLOATS, ids=str)
def test_any_number_in_a_float_field_is_a_float(annotation):
    kind = annotated(annotation)
    small = [YES.astype(dtype) for dtype in (bool, np.int8, np.uint64, np.float32)]
    for given in (*small, True, 1, np.True_, [YES, YES], pd.Series(YES)):
        for agents in (kind(given), kind(0.0).replace(x=given)):
            assert np.asarray(agents.x).dtype == np.float64
            assert np.all(np.add(agents.x, agents.x) == 2)


@pytest.mark.parametrize("annotation", [bool, "bool", np.ndarray, object])
def test_other_fields_keep_their_masks(annotation):
    assert not (~annotated(annotation)(YES).x).any()


def test_an_int_field_counts_booleans_and_cuts_nothing_off():
    kind = annotated(int)
    assert np.array([5, 6, 7])[kind(YES).x + kind(YES).x].tolist() == [7, 7]
    assert kind(np.array([1.5])).x == 1.5


def test_floats_are_not_copied():
    given = np.zeros(3)
    assert Driver(given, given, given).first is given


def test_a_class_that_finishes_its_own_fields():
    class Summing(Driver):
        total: float = dataclasses.field(init=False)
        both: float = dataclasses.field(init=False)

        def __post_init__(self):
            vars(self).update(total=self.first + self.second, both=self.first == self.second)

    class Checking:
        def __post_init__(self):
            assert self.first + self.second < 2

    class Checked(Driver, Checking):
        pass

    agents = Summing(0, YES, YES)
    assert_array_equal([agents.total, agents.both + agents.both], 2)
    with pytest.raises(AssertionError):
        Checked(0, True, True)


def crashed(agents):
    return agents.replace(first=agents.record < np.inf, second=agents.record < np.inf)


class Improving(Driver):
    def improve(self, report):
        return crashed(self)


class Returning(Driver):
    def carry(self, random, treatment):
        return crashed(self)


class ByHand(Driver):
    def __init__(self, record, first, second):
        vars(self).update(record=record, first=first | True, second=second | True)


def certain(random, row):
    return random.crash.bernoulli(1.0)


ROW = pd.DataFrame({"record": [0], "first": [True], "second": [True]})


@pytest.mark.parametrize(
    "scenario",
    [
        insurance(abm.Group(Improving)),
        insurance(abm.Group(Returning), turnover=0),
        insurance(abm.Group(ByHand)),
        insurance(abm.Group(Driver), shocks=[abm.Shock(2, change=crashed)]),
        insurance(abm.Group(Driver), shocks=[abm.Shock(2, change=crashed)], turnover=0.5),
        insurance(abm.Table(Driver, ROW)),
        insurance(abm.Table(Driver, ROW, {"first": certain, "second": certain})),
        insurance(
            abm.Table(
                Driver, ROW, {"first": certain, "second": lambda _, r: (r.first + r.first) / 2}
            )
        ),
    ],
)
def test_two_crashes_are_two_however_the_agent_was_made(scenario):
    assert_array_equal(people(scenario, periods=2).outcome, 2)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_methods_may_return_booleans_or_integers(dtype):
    class Claimant(Driver):
        def truth(self):
            return (self.record > 0).astype(dtype)

        def report(self, belief):
            return (self.record > 1).astype(dtype)

        def outcome(self, prediction):
            return (self.first > 0).astype(dtype)

    seen = people(insurance(abm.Group(Claimant), objective=lambda _, claims: claims + claims > 1))
    assert_array_equal(seen.value, seen.type_first)
    assert_array_equal(seen.cost, (seen.type_record > 0) & (seen.type_record <= 1))


def test_a_score_that_is_a_boolean_has_a_jacobian():
    policy = abm.Policy(lambda report, params: report[0] > params[0], [1.0])
    assert_array_equal(policy.jacobian(np.array([[0.0, 2.0]]), policy.start), 0)


def test_a_long_id_in_an_int_field_keeps_its_digits():
    ids = [2**53 + 1]
    table = abm.Table(annotated(int), pd.DataFrame({"x": ids}))
    assert table.arrive(Keyed(0, 0, 1))[0].agents.x.tolist() == ids
