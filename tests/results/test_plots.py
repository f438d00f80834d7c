from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from scipy import stats

import abm
from abm import learning
from abm._io.page import panel, styled
from abm.results import plots
from abm.results.plots.palette import learner_colours
from abm.results.plots.paths import extremes

LEARNERS = ["naive", "retrain"]


@pytest.fixture(scope="module")
def admissions():
    return abm.run("admissions", LEARNERS, agents=200, periods=4, replicates=3, threads=1)


@pytest.fixture(scope="module")
def grid():
    keys = {"max_ability": [3, 1.5], "agents": [50, 100, 200], "periods": [2, 3]}
    return abm.sweep("pricing", keys, LEARNERS, replicates=2, workers=0)


def line(axes, learner):
    return next(each for each in axes.lines if each.get_label() == learner)


def made_up(paths, parameters=("a",)):
    """The convergence figure of one run for each learner in `paths`."""
    tables = [
        pd.DataFrame(columns).assign(learner=name, period=lambda table: table.index + 1)
        for name, columns in paths.items()
    ]
    manifest = {"scenario": "made up", "parameters": list(parameters)}
    return plots.convergence(pd.concat(tables, ignore_index=True), manifest)


def test_a_path_is_the_mean_in_a_band_of_the_replicates(admissions):
    axes = plots.cutoff(admissions, ax=panel())
    cutoffs = admissions.periods.query("learner == 'retrain'")["cutoff"].to_numpy().reshape(3, 4)
    assert line(axes, "retrain").get_ydata() == pytest.approx(cutoffs.mean(axis=0))
    band = axes.collections[1].get_paths()[0].vertices
    at_two = band[band[:, 0] == 2, 1]
    assert [at_two.min(), at_two.max()] == pytest.approx(np.quantile(cutoffs[:, 1], [0.1, 0.9]))


def test_intervals_are_students(admissions):
    axes = plots.comparison(admissions, "realised_objective", ax=panel())
    values = admissions.runs.query("learner == 'naive'")["realised_objective"]
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert axes.collections[0].get_segments()[0][:, 0] == pytest.approx(interval)


def test_the_bars_of_who_got_in_fill_the_seats(admissions):
    # All 200 agents are stored, so the sample is the population.
    bars = plots.admitted(admissions, period=4, ax=panel()).patches
    naive = [bar.get_width() for bar in bars if bar.get_y() < 0]
    assert sum(naive) == pytest.approx(0.3)
    gamers = admissions.agents.query("learner == 'naive' and period == 4 and group == 'gamer'")
    assert naive[1] == pytest.approx(len(gamers.query("honest_score < cutoff <= score")) / 600)
    assert naive[1] > 0


def test_who_got_in_is_of_everybody_or_says_whom_it_is_of(admissions):
    assert (
        plots.admitted(admissions, ax=panel()).get_xlabel().endswith("all agents of periods 3 to 4")
    )
    gone = {"file": {"path": "gone.py", "sha256": ""}, "trace": 199}
    lost = replace(admissions, setup=None, manifest=admissions.manifest | gone)
    axes, exact = plots.admitted(lost, ax=panel()), plots.admitted(admissions, period=4, ax=panel())
    assert axes.get_xlabel().endswith("the stored agents of period 4")
    widths = [[bar.get_width() for bar in each.patches] for each in (axes, exact)]
    assert widths[0] == pytest.approx(widths[1])


def test_a_distribution_is_the_share_of_agents_above_each_value(admissions):
    values, shares = plots.distribution(admissions, "score", ax=panel()).lines[0].get_data()
    scores = admissions.agents.query("learner == 'naive' and period == 4").score.to_numpy()
    above = (scores[:, None] >= np.asarray(values)).mean(axis=0)
    assert above == pytest.approx(shares, abs=2 / len(scores))
    with pytest.raises(abm.InputError, match="Did you mean 'score'"):
        plots.distribution(admissions, "scor", ax=panel())


def test_the_most_gamed_feature_is_drawn_true_against_reported(admissions):
    axes = plots.features(admissions, learner="naive", period=1, ax=panel())
    agents = admissions.agents.query("run == 0 and period == 1")
    drawn = sorted(axes.collections[0].get_offsets().tolist())
    assert drawn == sorted(agents[["true_x_1", "report_x_1"]].to_numpy().tolist())
    assert [text.get_text() for text in axes.get_legend().texts] == ["gamer", "natural"]


def test_a_heatmap_holds_the_means_with_other_keys_at_the_point(grid):
    axes = plots.heatmap(grid, learner="retrain", at={"periods": 3}, ax=panel())
    runs = grid.runs.query("learner == 'retrain' and periods == 3")
    means = runs.pivot_table("deployed_regret", "agents", "max_ability").iloc[::-1]
    assert axes.images[0].get_array().data == pytest.approx(means.to_numpy())
    assert [text.get_text() for text in axes.get_xticklabels()] == ["1.5", "3"]
    other = plots.heatmap(grid, learner="naive", at={"periods": 3}, ax=panel())
    assert other.images[0].get_clim() == axes.images[0].get_clim()


def test_sensitivity_and_paths_never_mix_points(grid):
    naive = grid.runs.query("learner == 'naive' and max_ability == 1.5 and periods == 2")
    axes = plots.sensitivity(grid, "agents", at={"max_ability": 1.5}, ax=panel())
    assert list(axes.lines[0].get_ydata()) == pytest.approx(
        list(naive.groupby("agents")["deployed_regret"].mean())
    )
    axes = plots.regret(grid, at={"max_ability": 1.5, "agents": 100}, ax=panel())
    expected = naive.query("agents == 100")["regret"].mean()
    assert line(axes, "naive").get_ydata().mean() == pytest.approx(expected)


def test_long_numbers_make_short_ticks(grid):
    thirds = replace(grid, runs=grid.runs.assign(max_ability=grid.runs["max_ability"] / 9))
    axes = plots.heatmap(thirds, at={"max_ability": 1 / 3}, ax=panel())
    assert [text.get_text() for text in axes.get_xticklabels()] == ["0.1667", "0.3333"]


def test_plots_leave_a_notebooks_settings_alone():
    with plt.rc_context({"interactive": False}):
        with styled():
            plt.rcParams["interactive"] = True  # as the first figure in a notebook does
        assert plt.rcParams["interactive"]


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"convergence", "frontier", "path"}))
def test_a_plot_without_axes_is_one_that_pyplot_shows(name, admissions, grid):
    results = grid if name in ("effects", "heatmap", "sensitivity") else admissions
    before = dict(plt.rcParams)
    axes = getattr(plots, name)(results)
    assert axes.figure is plt.gcf()
    assert axes.has_data()
    plt.close(axes.figure)
    assert {**plt.rcParams, "backend": 0} == {**before, "backend": 0}


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (plots.parameter, {"name": "search"}, "Did you mean 'searches'"),
        (plots.path, {"column": "regrets"}, "Did you mean 'regret'"),
        (plots.features, {"learner": "auto"}, "Unknown learner"),
        (plots.features, {"period": 9}, "Choose from: 1, 2"),
        (plots.regret, {"at": {"agents": 7}}, "Choose from: 50, 100, 200"),
        (plots.regret, {"at": {"agent": 50}}, "Unknown grid key"),
        (plots.heatmap, {"x": "agents", "y": "agents"}, "two different keys"),
        (plots.comparison, {"measure": "speed"}, "Unknown measure"),
        (plots.cutoff, {}, "no cutoff"),
        (plots.admitted, {}, "no cutoff"),
    ],
)
def test_mistakes_are_named(grid, plot, options, message):
    with pytest.raises(abm.InputError, match=message):
        plot(grid, **options)
    assert plt.get_fignums() == []


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=200), st.integers(1, 9))
def test_thinning_keeps_the_ends_and_extremes(values, stretches):
    values = np.array(values)
    kept = extremes(values, stretches)
    assert len(kept) <= 2 * stretches + 2
    assert (kept[0], kept[-1]) == (0, len(values) - 1)
    assert (values[kept].min(), values[kept].max()) == (values.min(), values.max())


def test_a_long_wide_run_makes_a_small_figure_that_keeps_its_cycle():
    periods, names = np.arange(100_000), [f"w{number}" for number in range(50)]
    columns = {f"param_{name}": np.zeros(len(periods)) for name in names}
    columns |= {"param_w7": periods % 2, "regret": np.where(periods % 100 == 0, 1.0, np.nan)}
    figure = made_up({"cyclic": columns}, names)
    assert len(figure.axes) == 5
    cycle = next(axes for axes in figure.axes if axes.get_title("left").endswith("w7")).lines[0]
    assert len(cycle.get_xdata()) < 1000
    assert np.mean(cycle.get_ydata()) == pytest.approx(0.5, abs=0.01)
    assert np.isfinite(figure.axes[-1].lines[0].get_ydata()).all()
    assert "4 of 50 parameters" in figure.get_suptitle()


def test_a_diverging_learner_does_not_flatten_the_others():
    steps = np.arange(30.0)
    paths = {"calm": 1 + steps / 30, "wild": 3**steps}
    figure = made_up({n: {"param_a": p, "realised_objective": -p} for n, p in paths.items()})
    assert figure.axes[0].get_ylim()[1] < 3
    assert figure.axes[0].texts[0].get_text() == "off the scale: wild"
    assert figure.axes[1].get_title("left") == "Realised objective"


def test_a_learner_keeps_its_colour_whoever_it_is_shown_with():
    every = learner_colours([*learning.LEARNERS, "oracle"])
    assert len(set(every.values())) == len(every)
    own = learner_colours(["mine"])["mine"]
    for names in (["auto", "mine"], ["mine", "retrain", "auto"]):
        results = abm.run(
            "pricing", dict.fromkeys(names, abm.Learner()), agents=20, periods=2, oracle=False
        )
        lines = plots.path(results, "realised_objective", ax=panel()).get_lines()
        lines += plots.convergence(results.periods, results.manifest).axes[0].get_lines()
        drawn = {(line.get_label(), line.get_color()) for line in lines}
        assert drawn == {(name, every.get(name, own)) for name in names}
    crowded = learner_colours([*learning.COMPARED, *"abcdefghi"])
    assert len(set(crowded.values())) == len(crowded)
