"""The ranking of settings, on made-up runs whose effects are known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abm
from abm.experiments.sweeps.sampling import Sample
from abm.results.effects import effects


def sampled(size, seed=0, design="sobol", keys="abcd", ends=(-1, 1)):
    return pd.DataFrame(Sample.of(dict.fromkeys(keys, ends), size, design).columns(seed))


def grid(**values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def runs_of(points, measure, replicates, learner="one"):
    """`measure` is called for each replicate, and gives its figure at every point."""
    each = (points.assign(replicate=k, deployed_regret=measure(points)) for k in range(replicates))
    return pd.concat(each, ignore_index=True).assign(learner=learner)


def ranked(points, function, replicates, **more):
    runs = runs_of(points, function, replicates)
    return effects(runs, list(points), **{"scattered": list(points)} | more).loc["one"]


def valley(p):
    """`a` has no slope, `c` acts only with `b`, and `d` not at all."""
    return 3 * p.a**2 + 0.5 * p.b + 0.9 * p.b * p.c


def effects_in_valley(p):
    """Over the values that the settings took."""
    squares = {
        "a": np.var(3 * p.a**2),
        "b": np.var(p.b) * np.mean((0.5 + 0.9 * p.c) ** 2),
        "c": np.var(p.c) * np.mean((0.9 * p.b) ** 2),
        "d": 0.0,
    }
    return pd.Series(squares) ** 0.5


def test_on_a_grid_an_effect_is_the_spread_along_its_axis():
    points = grid(a=[-1, 0, 1], b=[1, 2], kind=["x", "y", "z"], idle=[5, 6])

    def measure(p):
        return p.a**2 * p.b + (p.kind == "y")

    found = ranked(points, measure, 2, scattered=[])
    cube = measure(points).to_numpy().reshape(3, 2, 3, 2)
    exact = {key: cube.var(axis=axis).mean() ** 0.5 for axis, key in enumerate(points)}
    assert list(found.index) == ["a", "kind", "b", "idle"]
    for column in ("effect", "low", "high"):
        assert found[column].to_dict() == pytest.approx(exact)


def test_ishigamis_function_has_its_known_total_effects():
    def ishigami(p):
        return np.sin(p.a) * (1 + 0.1 * p.c**4) + 7 * np.sin(p.b) ** 2

    found = ranked(sampled(512, keys="abc", ends=(-np.pi, np.pi)), ishigami, 2)
    exact = (13.8446 * pd.Series({"a": 0.5576, "b": 0.4424, "c": 0.2437})) ** 0.5
    assert list(found.index) == ["a", "b", "c"]
    assert ((found.low < exact) & (exact < found.high) & (found.high - found.low < 0.3)).all()


NOISES = {
    "rough": lambda p, random: random.normal(0, 0.5, len(p)),
    # Points share their people, so a replicate's luck can have a slope of its own.
    "smooth": lambda p, random: random.normal(0, 0.3) * p.d + random.normal(0, 0.1) * p.a,
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("design", ["grid", "sobol", "latin"])
def test_intervals_cover_and_noise_is_not_taken_for_an_effect(design, noise):
    random, trials, tables = np.random.default_rng(1), 25, []
    crossed = grid(**dict.fromkeys("abcd", (-0.7, 0, 0.7)))
    for seed in range(trials):
        points = crossed if design == "grid" else sampled(64, seed, design)
        found = ranked(points, lambda p: valley(p) + NOISES[noise](p, random), 8)
        tables.append(found.assign(exact=effects_in_valley(points)))
    for key, found in pd.concat(tables).groupby("setting"):
        covered = found.exact.between(found.low - 1e-7, found.high + 1e-7).sum()
        assert stats.binomtest(covered, trials, 0.95, alternative="less").pvalue > 0.001
        if key != "d":  # whose square is cut off at zero
            bias = found.effect**2 - found.exact**2
            assert (found.low > 0).mean() > 0.8
            assert abs(bias.mean()) < 4 * bias.sem() + 1e-7


def test_what_the_surface_misses_widens_the_intervals():
    exact = pd.Series({"a": 0.5**0.5, "b": 0.2 / 3**0.5, "c": 0, "d": 0})
    found = ranked(sampled(32), lambda p: np.sin(20 * np.pi * p.a) + 0.2 * p.b, 2).sort_index()
    assert ((found.low <= exact) & (exact <= found.high)).all()


def test_log_scales_and_words_among_scattered_points():
    points = sampled(128, keys="abc")
    points = points.assign(a=10 ** (3 * points.a), b=np.where(points.b > 0, "up", "down"))
    found = ranked(points, lambda p: np.log10(p.a) + (p.b == "up"), 2)
    exact = {"a": np.log10(points.a).std(ddof=0), "b": 0.5, "c": 0}
    assert found.effect.to_dict() == pytest.approx(exact, abs=1e-6)


def test_points_that_are_crossed_with_a_grid_count_once():
    """Or their copies would seem to confirm a surface that only passes through them."""
    random, points = np.random.default_rng(0), sampled(12, keys="ab")
    points["luck"] = random.normal(size=12)
    crossed = points.merge(grid(c=range(10)), how="cross")
    runs = runs_of(crossed, lambda p: p.luck + p.c, 2)
    found = effects(runs, ["a", "b", "c"], ["a", "b"]).loc["one"]
    assert list(found.low[["a", "b"]]) == [0, 0] and found.low["c"] > 2


def test_a_learner_is_not_ranked_on_anothers_settings_and_missing_runs_are_left_out():
    points = grid(**{"a": [0, 1, 2], "two.step": [1, 3]})
    one = runs_of(points, lambda p: 1.0 * p.a, 3)
    two = runs_of(points, lambda p: p.a + p["two.step"], 3, "two")
    two = two[(two.replicate < 2) | (two.a == 0)]  # as in an extension that was interrupted
    found = effects(pd.concat([one, two]), list(points))
    assert list(found.index) == [("one", "a"), ("two", "two.step"), ("two", "a")]
    assert list(found.effect) == pytest.approx([(2 / 3) ** 0.5, 1, (2 / 3) ** 0.5])
    assert list(found.points) == [3, 6, 6] and list(found.replicates) == [3, 2, 2]


def test_one_replicate_gives_no_interval():
    found = ranked(sampled(64), valley, 1)
    assert list(found.index) == list("abcd")
    assert found[["se", "low", "high", "noise"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("points", "more", "message"),
    [
        (sampled(5), {}, "too few"),
        (sampled(32).eval("b = 2 * a"), {}, "only ever change together"),
        (sampled(1), {}, "nothing to rank"),
        (sampled(32), {"measure": "regrets"}, "Did you mean 'regret'"),
        (sampled(32), {"level": 95}, "confidence level"),
    ],
)
def test_what_cannot_be_ranked_is_refused(points, more, message):
    with pytest.raises(abm.InputError, match=message):
        ranked(points, valley, 2, **more)
