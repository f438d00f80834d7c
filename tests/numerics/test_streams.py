import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import abm
from abm._numerics.quantiles import normal_quantile, tabulated
from abm._numerics.streams import Keyed, key
from abm.core.distributions import Random

N = 200_000


def random(*parts, start=0, agents=N):
    return Random(Keyed(key(*parts), start, agents))


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda s: s.uniform(2, 5), stats.uniform(2, 3)),
        (lambda s: s.normal(1, 2), stats.norm(1, 2)),
        (lambda s: s.lognormal(0.5, 0.3), stats.lognorm(0.3, scale=np.exp(0.5))),
        (lambda s: s.exponential(3), stats.expon(scale=3)),
        (lambda s: s.gamma(0.25, 4), stats.gamma(0.25, scale=4)),
        (lambda s: s.beta(2, 5), stats.beta(2, 5)),
        (lambda s: s.sample(stats.cauchy()), stats.cauchy()),
    ],
)
def test_continuous_draws_follow_their_law(draw, law):
    assert stats.kstest(draw(random("laws").x), law.cdf).pvalue > 1e-4


def test_discrete_draws_follow_their_law():
    streams = random("discrete")
    for values, chances in [
        (streams.a.integers(0, 3), [1 / 3] * 3),
        (streams.b.choice([0, 1, 2], [1, 0.5, 3.5]), [0.2, 0.1, 0.7]),
        (streams.c.bernoulli(0.1), [0.9, 0.1]),
    ]:
        assert stats.chisquare(np.bincount(values), np.multiply(chances, N)).pvalue > 1e-4


def test_multivariate_normal_has_its_covariance():
    cov = np.array([[2.0, -0.6], [-0.6, 1.0]])
    values = random("joint").x.multivariate_normal([1, -1], cov)
    assert np.cov(values) == pytest.approx(cov, abs=5 * 2 * np.sqrt(2 / N))
    assert values.mean(axis=1) == pytest.approx([1, -1], abs=5 * np.sqrt(2 / N))


def test_names_calls_features_periods_and_neighbours_are_independent():
    one, other = random(0, 1), random(0, 2)
    rows = [one.a.normal(), one.a.normal(), one.b.normal(), *one.c.normal(size=2), other.a.normal()]
    rows.append(np.roll(rows[0], 1))
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 4.5 / np.sqrt(N)


@given(st.integers(0, 990), st.integers(1, 10))
def test_any_agents_can_be_drawn_alone(start, count):
    everyone = random(7, agents=1000).x.normal(size=3)
    some = random(7, start=start, agents=count).x.normal(size=3)
    assert np.array_equal(some, everyone[:, start : start + count])


def test_normal_quantile_is_accurate_into_the_tails():
    tail = np.geomspace(2.0**-53, 0.49, 20_000)
    p = np.concatenate([tail, 1 - tail])
    assert normal_quantile(p) == pytest.approx(special.ndtri(p), rel=1.2e-9)


@given(st.floats(0.1, 50), st.floats(0.3, 50))
def test_tabulated_quantiles_are_accurate(a, b):
    p = special.ndtr(np.linspace(-6, 6, 301))
    assert tabulated(special.gammaincinv, p, a) == pytest.approx(stats.gamma(a).ppf(p), rel=4e-6)
    assert tabulated(special.betaincinv, p, a, b) == pytest.approx(
        special.betaincinv(a, b, p), rel=1e-5
    )


def test_a_list_is_per_feature_and_an_array_per_agent_even_when_their_lengths_agree():
    assert random(1, agents=2).x.normal([0, 100], 0).tolist() == [[0, 0], [100, 100]]
    assert random(1, agents=2).x.normal([np.array([1, 2]), 9], 0).tolist() == [[1, 2], [9, 9]]
    assert random(1, agents=2).x.normal(np.array([0, 100]), 0).tolist() == [0, 100]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda r: r.normal(), "Name the stream"),
        (lambda r: r.x.uniform(1, 0), "low <= high"),
        (lambda r: r.x.normal(0, -1), "sd >= 0"),
        (lambda r: r.x.normal(np.zeros(3)), "pass a list"),
        (lambda r: r.x.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "semi-definite"),
    ],
)
def test_mistakes_are_explained(mistake, advice):
    with pytest.raises(abm.InputError, match=advice):
        mistake(random(0, agents=10))


@pytest.mark.parametrize("levels", [(-1, 1), (-1, 0, 1), (-1, *[0] * 22, 1), (-2, -1, 1, 2)])
def test_picks_are_independent_and_follow_their_levels(levels):
    picks = Keyed(key("picks"), 0, N).picks("x", 30, levels)
    values, counts = np.unique(levels, return_counts=True)
    chances = np.outer(counts, counts).ravel() / len(levels) ** 2
    codes = np.searchsorted(values, picks)
    for j, k in [(j, j + 1) for j in range(29)] + [(0, j) for j in range(2, 30)]:
        seen = np.bincount(codes[j] * len(values) + codes[k], minlength=len(chances))
        assert stats.chisquare(seen, chances * N).pvalue > 1e-5


@given(st.lists(st.integers(0, 2999), min_size=1, max_size=20))
def test_some_agents_draw_what_they_would_among_the_rest(rows):
    everyone = Keyed.of(7, 4, slice(10, 1010), periods=3)
    some = everyone.among(np.array(rows))
    for draw in (lambda s: s.uniforms("x", 2), lambda s: s.picks("x", 25, (-1, 0, 1))):
        whole = np.hstack([draw(Keyed.of(7, period, slice(10, 1010))) for period in (4, 5, 6)])
        assert np.array_equal(draw(everyone), whole)
        assert np.array_equal(draw(some), whole[:, rows])
