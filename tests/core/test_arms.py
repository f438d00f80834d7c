"""Offers along one direction at a time, and tables by arm, against pandas and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import abm
from abm._numerics.streams import Keyed
from abm.core.arms import ByArm


def test_each_agent_is_moved_along_one_direction_and_all_arms_are_equally_likely():
    agents = 60_000
    offer = abm.Offer(np.zeros(3), np.eye(3), levels=(-1, 0, 0, 1), one_at_a_time=True)
    draws = offer.draw(Keyed.of(1, 1, slice(0, agents)))
    assert np.abs(draws).sum(axis=0).max() == 1
    shares, expected = ByArm.of(draws, np.ones((1, agents))).counts / agents, [1 / 2] + [1 / 12] * 6
    assert shares == pytest.approx(expected, abs=5 * 0.5 / agents**0.5)


@given(st.integers(0, 3), st.integers(0, 1000))
def test_a_table_by_arm_agrees_with_pandas(directions, seed):
    random = np.random.default_rng(seed)
    draws, rows = random.integers(-1, 2, (directions, 200)), random.normal(5, 2, (2, 200))
    table, frame = ByArm.of(draws, rows), pd.DataFrame(rows.T)
    arms = [~draws.any(axis=0), *(draws > 0), *(draws < 0)]
    assert table.counts.tolist() == [arm.sum() for arm in arms]
    assert table.deviations == pytest.approx(
        np.array([(frame - frame.mean())[a].sum() for a in arms])
    )
    assert table.covariance == pytest.approx(frame.cov().to_numpy())


class Probe(abm.Learner):
    reads = ("draws", "value", "bounded")

    def ask(self, state, problem):
        return abm.Offer(np.array([0.6]), np.array([[0.1]]), levels=(-1, 0, 1))


def test_a_bounded_statistic_is_tabulated_by_arm():
    model = abm.Simulation(abm.load_scenario("fair_threshold"), Probe(), agents=150_000)
    model.run(1)
    batch = model.period.seen
    table = batch.bounded
    # The dear group's qualified are rejected below the mark less 1/3, and the cheap group's never.
    gaps = 2 * (norm.cdf(np.array([0.6, 0.7, 0.5]) - 1 / 3) - 0.5)
    errors = np.sqrt(table.covariance[0, 0] / table.counts)
    assert table.means[0] == pytest.approx(batch.statistics["gap"])
    assert (np.abs(table.means + table.deviations[:, 0] / table.counts - gaps) < 5 * errors).all()
    assert table.covariance[0, 0] == pytest.approx(gaps.mean() * (1 - gaps.mean()) / 0.2, rel=0.05)


@given(st.integers(0, 3), st.integers(1, 2_999), st.integers(0, 1000))
def test_a_batch_is_the_same_in_two_parts_even_if_it_is_sorted(directions, cut, seed):
    random = np.random.default_rng(seed)
    draws = np.sort(random.integers(-1, 2, (directions, 3_000), dtype=np.int8))
    measures = np.sort(random.normal(5, 1, (2, 3_000)))
    first, rest = (ByArm.of(draws[:, who], measures[:, who]) for who in np.s_[:cut, cut:])
    for parts, whole in zip(first.joined(rest), ByArm.of(draws, measures), strict=True):
        assert parts == pytest.approx(whole, abs=1e-7)
