import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abm._numerics.blocks import BLOCK, blocks, computing, each_block
from abm._numerics.sums import dot, unit


@pytest.mark.parametrize("agents", [1, BLOCK, BLOCK + 1, 3 * BLOCK, 1_000_003])
def test_blocks_cover_a_batch_evenly(agents):
    sizes = [block.stop - block.start for block in blocks(agents)]
    assert np.array_equal(np.r_[*blocks(agents)], np.arange(agents))
    assert max(sizes) <= BLOCK and np.ptp(sizes) <= 1


def test_results_keep_their_order_when_threads_do_not():
    later = threading.Event()

    def work(block):
        if block.start == 0:
            assert later.wait(30)
        elif block.start > 4 * BLOCK:
            later.set()
        return block, len(each_block(lambda _: None, 2 * BLOCK))

    with computing(2):
        assert each_block(work, 8 * BLOCK) == [(block, 2) for block in blocks(8 * BLOCK)]


def test_the_first_blocks_error_is_raised_and_the_rest_are_dropped():
    failing, started = threading.Event(), []

    def work(block):
        started.append(block)
        if block.start == 0:
            assert failing.wait(30)
        failing.set()
        raise ValueError(block.start)

    with computing(2), pytest.raises(ValueError, match=r"^0$"):
        each_block(work, 50 * BLOCK)
    assert len(started) == 2


@given(st.integers(1, 12), st.integers(1, 2500), st.booleans())
def test_a_sum_over_features_is_the_same_alone_as_in_a_block(features, agents, shared):
    random = np.random.default_rng(agents)
    weights = random.normal(size=(features, 1 if shared else agents))
    values = random.normal(size=(features, agents))
    assert dot(weights, values) == pytest.approx((weights * values).sum(axis=0), abs=1e-12)
    assert dot(weights, values)[-1] == dot(weights[:, -1], values[:, -1])
    assert unit(values) == pytest.approx(values / np.linalg.norm(values, axis=0))
    assert np.array_equal(unit(values)[:, -1:], unit(values[:, -1:]))
