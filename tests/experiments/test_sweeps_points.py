"""Sweeps over a table of points, and over sampled ranges."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sweeping import SMALL, assert_same, sweep, write_model

import abm
from abm.experiments.sweeps.points import read_points
from abm.experiments.sweeps.sampling import Sample

POINTS = pd.DataFrame({"ability": [0.5, 1.25, 0.5], "iterative.step": [0.1, 0.2, 0.3]})


@pytest.fixture(autouse=True)
def model():
    return write_model()


def at(points, grid=None, **more):
    return sweep(grid, "iterative", points=points, oracle=False, **more)


def test_each_point_is_the_single_run_with_its_settings_at_each_cell_of_the_grid():
    results = at(pd.concat([POINTS, POINTS[:1]]), {"periods": [2, 3]}, periods=None)
    expected = POINTS.merge(pd.DataFrame({"periods": [2, 3]}), how="cross")
    pd.testing.assert_frame_equal(results.runs[list(expected)], expected)
    settings = {"ability": 1.25, "iterative.step": 0.2}
    alone = abm.run("model.py", "iterative", settings=settings, agents=200, periods=3, oracle=False)
    assert results.runs.params[3] == alone.runs.params[0]


@pytest.mark.parametrize(
    "text",
    [
        "ability,iterative.step\n0.5,0.1\n1.25,0.2\n0.5,0.3\n",
        "\ufeffPoints\r\n\r\n Ability ;Iterative.Step\r\n0,5;0,1\r\n1,25;0,2\r\n\r\n0,5;0,3\r\n",
        ",ability,iterative.step\n0,0.5,0.1\n1,1.25,0.2\n2,0.5,0.3\n",
    ],
)
def test_a_file_as_it_is_saved_gives_the_same_sweep(text):
    Path("points.csv").write_text(text, encoding="utf-8", newline="")
    assert_same(at("points.csv"), at(POINTS))


def test_cells_may_be_words_and_lists_and_settings_keep_their_case():
    text = 'r,flag,sizes,file,agents\nnone,TRUE,"[1, 2]",a.csv,1e3\n0.5,false,3,b.csv,20\n'
    Path("points.csv").write_text(text)
    assert read_points("points.csv", ["R", "agents"]) == {
        "R": [None, 0.5],
        "flag": [True, False],
        "sizes": [[1, 2], 3],
        "file": ["a.csv", "b.csv"],
        "agents": [1000, 20],
    }


def test_workers_get_the_same_points():
    assert_same(at(POINTS, workers=1), at(POINTS))


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ("--points p.csv", "abilty\n1\n", "Did you mean 'ability'?"),
        ("--points p.csv", "ability,pause\n1,0\n,0\n", "row 3, column 'ability': there is no"),
        ("--points p.csv", "ability\n1\n2x\n", "row 3, column 'ability': '2x' is no number"),
        ("--points p.csv", "ability\n", "a row for each point"),
        ("--points p.csv", "agents\n10.5\n", "agents must be a whole number"),
        ("--points absent.csv", "", "There is no file"),
        ("--points p.csv --grid ability=1,2", "ability\n1\n", "both by the points and by the grid"),
        ("--points p.csv --range pause=0:1", "ability\n1\n", "not both"),
        ("--range ability=1:2 --set ability=1", "", "both fixed and in the points"),
        ("--range ability=1,2", "", "KEY=LOW:HIGH"),
        ("--range ability=1:2:ln", "", "KEY=LOW:HIGH"),
        ("--range ability=2:1", "", "ability: A range goes from a lower"),
        ("--range ability=0:1:log", "", "above zero"),
        ("--range ability=0:inf", "", "finite numbers"),
        ("--range agents=1.5:9", "", "whole ends"),
        ("--range ability=1:2 --design latn", "", "Did you mean 'latin'?"),
        ("--range ability=1:2 --samples 0", "", "samples must be"),
        ("--range ability=1:2 --samples 9000000000", "", "at most 1,000,000 runs"),
        ("--samples 8", "", "no range was given"),
        ("--range ability=1:2 --rank regrt", "", "Did you mean 'regret'?"),
    ],
)
def test_a_mistake_is_refused_before_any_work(arguments, text, message, cli):
    Path("p.csv").write_text(text)
    printed = cli("sweep", "model.py", *arguments.split())
    assert (printed.code, printed.out) == (1, "") and message in printed.err
    assert not Path("outputs").exists()


def drawn(ranges, design, *sizes, seed=0):
    sample = None
    for size in sizes:
        sample = Sample.of(ranges, size, design).continuing(sample and sample.described())
    return pd.DataFrame(sample.columns(seed))


UNIT = dict.fromkeys("abc", (0, 1))


def assert_one_in_each_slice(points):
    """To within the rounding of the values."""
    middles = (np.arange(len(points))[:, None] + 0.5) / len(points)
    assert (abs(np.sort(points, axis=0) - middles) <= 0.5 / len(points) + 1e-5).all()


@given(st.integers(1, 24), st.integers(1, 6), st.integers(0, 1000))
def test_a_latin_hypercube_stays_one_when_it_is_multiplied(size, times, seed):
    small, large = (drawn(UNIT, "latin", size, k * size, seed=seed) for k in (1, times))
    assert_one_in_each_slice(small)
    assert_one_in_each_slice(large)
    assert large[:size].equals(small)
    assert times not in (2, 4) or large.equals(drawn(UNIT, "latin", times * size, seed=seed))


@given(st.sampled_from(["sobol", "latin"]), st.integers(1, 30), st.integers(1, 30))
def test_any_larger_sample_begins_with_the_smaller(design, size, more):
    large = drawn(UNIT, design, size, size + more)
    assert len(large) == size + more and large[:size].equals(drawn(UNIT, design, size))
    assert design == "latin" or large.equals(drawn(UNIT, design, size + more))


@pytest.mark.parametrize("design", ["sobol", "latin"])
def test_ranges_are_covered_evenly_on_their_own_scales(design):
    ranges = {"cost": abm.Range(1e-6, 1e2, log=True), "k": abm.Range(-1, 2, whole=True)}
    ranges |= {"agents": (10, 17), "year": (2000, 2000.5)}
    points = drawn(ranges, design, 256)
    assert_one_in_each_slice(np.c_[(np.log10(points.cost) + 6) / 8, 2 * (points.year - 2000)])
    assert points.k.value_counts().to_dict() == dict.fromkeys(range(-1, 3), 64)
    assert points.agents.value_counts().to_dict() == dict.fromkeys(range(10, 18), 32)
    assert stats.spearmanr(points.cost, points.year).pvalue > 0.001
    assert points.equals(drawn(dict(reversed(ranges.items())), design, 256)[list(ranges)])
    assert not points.equals(drawn(ranges, design, 256, seed=1))


def test_the_command_ranks_what_matters_first(cli):
    """The naive rule's squared error is 1 + ability²/3, whatever the number of agents."""
    command = "sweep model.py --range ability=0.5:2 --range agents=300:400 --samples 16 -l naive"
    command += " --periods 2 --replicates 4 --no-oracle --workers 0 --out out"
    assert "by their effect on the realised objective" in cli(*command.split()).out
    first, second = cli(*command.split(), "--rank", "realised_objective", "--json").json()
    exact = (abm.load("out").runs.ability ** 2 / 3).std(ddof=0)
    assert first["setting"] == "ability" and 0 < first["low"] < exact < first["high"]
    assert (second["setting"], second["low"]) == ("agents", 0)


def test_scattered_results_can_be_summarised_drawn_traced_and_reported():
    ranges = {"ability": (0.5, 2), "iterative.step": abm.Range(0.01, 0.3, log=True)}
    results = sweep(None, ranges=ranges, samples=5, replicates=2, oracle=False, out="out")
    assert (len(results.summary()), len(results.compare())) == (10, 5)
    last = results.runs.iloc[-1]
    cell = {"ability": float(f"{last.ability:.6g}")}  # as it is printed
    assert list(abm.trace("out", cell=cell, agent=SMALL["agents"] - 1).learner) == ["iterative"]
    for plot in (abm.plots.sensitivity, abm.plots.effects, abm.plots.comparison):
        assert plot(results).has_data()
    plt.close("all")
    assert "iterative.step" in abm.report("out", at=cell).read_text(encoding="utf-8")
