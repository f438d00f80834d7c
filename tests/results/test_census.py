"""Counts and rankings over everybody agree with those of the traced agents."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abm
from abm._numerics.blocks import BLOCK
from abm.results import census
from abm.results.everybody import Everybody
from abm.results.report.top_agents import Rankings


@given(st.integers(1, 10**7), st.floats(0, 1e3))
def test_a_span_ends_the_run_and_holds_whole_cycles(periods, longest):
    span = census.span(periods, longest)
    assert span[-1] == periods and span[0] >= 1 and len(span) <= census.LONGEST_SPAN
    assert len(span) % 2 == 0 or periods == 1
    assert len(span) % 12 == 0 or periods < 23 or longest < 12


@pytest.mark.parametrize(
    ("agents", "periods", "replicates"), [(2000, 48, 10), (10**5, 12, 8), (10**6, 10, 1)]
)
def test_a_large_run_is_counted_over_fewer_periods_but_never_fewer_people(
    agents, periods, replicates
):
    size = {"agents": agents, "periods": 100, "returning": False}
    runs = [size | {"run": n, "learner": n % 5, "replicate": n // 5} for n in range(50)]
    span, kept = census.scope(runs)
    assert (len(span), len(kept)) == (periods, 5 * replicates)


def test_several_blocks_are_counted_and_ranked_as_one():
    learners = {"one": abm.Learner(), "other": abm.Learner()}
    results = abm.run("fair_threshold", learners, agents=BLOCK + 10, periods=2, oracle=False)
    agents = abm.trace(results, period=2, everyone=True)
    everybody = Everybody(results, results.runs)
    counted = census.take(everybody, range(2, 3), everybody.runs)
    means = counted.means(["learner", "group"]).loc["other"].sort_index()
    expected = agents.groupby("group")[["manipulation", "treatment", "cost", "gain"]].mean()
    assert means[expected.columns].to_numpy() == pytest.approx(expected.to_numpy())
    assert counted.least_moves["skill"] == pytest.approx(0.1, abs=0.002)
    beyond = [(agents["manipulation"] >= distance).mean() for distance in census.DISTANCES]
    assert counted.moved_at_least["other"] == pytest.approx(beyond)

    # Most agents tie on the least move and on the treatment.
    columns = ["manipulation", "treatment", "gain"]
    lists = Rankings.of(everybody.parts(everybody.runs[1], [2]), columns)[2].lists(50, "gain")
    for group, own in (("", agents), ("dear", agents.query("group == 'dear'"))):
        for column in columns:
            for found, sign in zip(lists[group][column], (-1, 1), strict=True):
                order = np.argsort(sign * own[column].to_numpy(), kind="stable")
                assert found == own["agent"].to_numpy()[order[:50]].tolist()
