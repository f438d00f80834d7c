"""The live view's runs and panels, without a browser."""

import re
import socket
import sys
from concurrent.futures import Future, wait
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import abm
from abm.live import figures, panels, sliders, words
from abm.live import session as sessions
from abm.live.chart import Scale
from abm.live.optimum import Optima, Optimum
from abm.live.session import Choices, Session
from abm.scenario.file import BUNDLED


def opened(source, agents=300, oracle=False, **choices):
    return Session(Choices(source, agents=agents, **choices), oracle)


def drawn(state, across=None, up=None):
    usual = state.crowd.usual_axes()
    people = panels.people(state.crowd, across or usual[0], up or usual[1], figures.Scales())
    return str(panels.heading(state) + people + panels.progress(state))


def points(chart, kind):
    """Those of the chart's marks of one kind, back in the units of its axes."""
    path = "".join(mark.path for mark in chart.marks if mark.kind == kind)
    across, down = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path), float).T
    x, y, (_, _, width, height) = chart.x, chart.y, chart.area
    return x.low + (x.high - x.low) * across / width, y.high - (y.high - y.low) * down / height


def moves_of(crowd):
    axes = (crowd.quantities[name] for name in crowd.usual_axes())
    return figures.moves(crowd, *axes, figures.Scales())


@pytest.mark.parametrize("name", sorted(path.stem for path in BUNDLED.glob("*.py")))
def test_every_bundled_scenario_is_drawn_on_every_axis(name):
    session = opened(name, learner="hand")
    assert session.step()
    state = session.state
    for quantity in state.crowd.quantities:
        html = drawn(state, up=quantity)
        ElementTree.fromstring(f"<div>{html}</div>")
        assert not re.search(r"\b(nan|inf|n/a|None)\b", html)
    said = words.scenario(state.setup)
    assert said["Summary"] and said["Objective"].endswith(". The planner wants it high.")
    assert all(f"{statistic}: " in html for statistic in state.setup.scenario.statistic_names)
    for setting, span in sliders.of_settings(state).items():
        assert span.low < state.setup.settings[setting] < span.high
    policy = state.setup.scenario.policy
    assert all(it.low <= policy.start[k] <= it.high for k, it in sliders.of_rule(policy).items())


def test_it_plays_the_run_that_a_simulation_would():
    session = opened("improvement", learner="retrain", seed=4)
    session.step()
    session.set("turnover", 0.5)
    assert session.step() and session.step()
    scenario = abm.load_scenario("improvement", turnover=0.5)
    model = abm.Simulation(scenario, abm.Retrain(), agents=300, seed=4)
    model.run(3)
    pd.testing.assert_frame_equal(session.table(), model.table())
    assert [row.objective for row in session.state.rows] == [*model.table()["realised_objective"]]


def test_people_move_up_to_a_mark_that_is_set_by_hand():
    session = opened("hard_threshold", 20_000, learner="hand")
    session.move_rule((1.0,))
    crowd = session.state.crowd
    # A unit costs 2 and acceptance is worth 1, so those within a half of the mark go to it. Even
    # the smallest of their moves counts, since it gets them in.
    share = stats.norm.cdf(1) - stats.norm.cdf(0.5)
    assert crowd.moved.mean() == pytest.approx(share, abs=4 * np.sqrt(share / crowd.size))
    chart = moves_of(crowd)
    truth, report = points(chart, "move")
    assert report[1::2] == pytest.approx(1.0, abs=0.01)
    assert report[::2] == pytest.approx(truth[::2], abs=0.01)
    assert truth.min() > 0.49
    assert points(chart, "dashed")[1] == pytest.approx(1.0, abs=0.01)


def test_the_cutoff_is_drawn_where_two_features_reach_it_and_not_where_more_would():
    session = opened("admissions", learner="hand")
    session.move_rule((3.0, 4.0))
    second, first = points(moves_of(session.state.crowd), "dashed")
    assert session.state.crowd.usual_axes() == ("reported x_2", "reported x_1")
    cutoff = session.table()["cutoff"].iloc[-1]
    assert 0.6 * first + 0.8 * second == pytest.approx(cutoff, abs=0.02)
    assert "cutoff" not in [mark.label for mark in moves_of(opened("credit").state.crowd).marks]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.set("seats", 1.5), "seats is a share"),
        (lambda it: it.set("noise", "much"), "noise must be a number"),
        (lambda it: it.set("types", "absent.csv"), "absent.csv"),
        (lambda it: it.restart("That", agents=10**9), "at most 200,000"),
        (lambda it: it.restart("That", agents=2.5), "whole number"),
        (lambda it: it.restart("That", seed=-1), "seed must be"),
        (lambda it: it.choose_learner("retrian"), "Did you mean 'retrain'"),
        (lambda it: it.move_rule((0, 0)), "no direction"),
        (lambda it: it.move_rule(("one", 0)), "must be a number"),
    ],
)
def test_a_bad_change_is_a_message_and_the_run_goes_on(change, message):
    session, untouched = (opened("admissions", learner="hand") for _ in range(2))
    change(session)
    assert message in session.state.refusal
    assert session.step() and untouched.step()
    pd.testing.assert_frame_equal(session.table(), untouched.table())
    session.set("seats", 0.5)
    assert not session.state.refusal


def test_a_run_that_fails_says_why_and_can_start_again():
    class Runaway(abm.Learner):
        def tell(self, state, batch):
            return {"params": state["params"] * 1e5}

    session = opened("classification", learner="mine", own_learners={"mine": Runaway()})
    assert not session.step()
    assert "In period 2, the learner diverged" in session.state.failure
    session.choose_learner("retrain")
    assert session.step()


def test_a_rule_by_hand_follows_a_wall_that_a_setting_moves():
    session = opened("marketplace", learner="hand")
    session.move_rule((80.0,))
    session.set("fare", 50.0)
    assert session.state.choices.rule == (50.0,) == tuple(session.state.rows[-1].params)


def test_an_edit_of_the_file_shows_after_a_change_of_setting():
    path = abm.new("mine")
    session = opened("mine")
    path.write_text(path.read_text().replace("An employer", "A college"))
    session.set("max_cost", 3.0)
    assert "A college predicts" in drawn(session.state)


def test_a_long_run_keeps_only_its_latest_periods(monkeypatch):
    monkeypatch.setattr(sessions, "PERIODS_SHOWN", 3)
    session = opened("classification", learner="hand")
    assert all(session.step() for _ in range(5))
    assert [row.period for row in session.state.rows] == [4, 5, 6]


def test_the_optimum_is_found_by_another_process_which_a_change_ends():
    session = opened("classification", learner="hand", oracle=True)
    try:
        first = session.state.optima
        assert session.step() and "being worked out" in drawn(session.state)
        session.set("max_ability", 3.0)
        assert first.searches[1].done() and first.searches[1].exception()
        optima = session.state.optima
        session.choose_learner("retrain")
        assert session.state.optima is optima
        wait(optima.searches.values())
        workers = [it for it in psutil.Process().children() if "LokyProcess" in str(it.cmdline())]
    finally:
        session.close()
    # With the best intercept, the squared error is 1 + (1 − b)² + b⁴ × the variance of ability.
    slopes = np.linspace(0, 1, 10_001)
    best = -np.min(1 + (1 - slopes) ** 2 + slopes**4 * 3.0**2 / 12)
    assert optima.at(1).objective == pytest.approx(best, abs=1e-3)
    assert not all(worker.is_running() for worker in workers)
    assert not session.step()


def test_the_optimum_changes_at_a_shock_and_says_when_there_is_none():
    def done(optimum):
        (future := Future()).set_result(optimum)
        return future

    session = opened("classification", learner="hand")
    assert session.step() and session.step()
    before, after = Optimum(np.zeros(2), -1.0, 0.01), Optimum(np.zeros(2), -2.0, 0.01)
    state = replace(session.state, optima=Optima({1: done(before), 3: done(after)}))
    assert [state.optima.at(period) for period in (1, 2, 3)] == [before, before, after]
    assert "The best rule earns −2 (standard error 0.01)." in drawn(state)
    state = replace(state, optima=Optima({1: done(Optimum(warning="It keeps rising."))}))
    assert "No optimum can be shown. It keeps rising." in drawn(state)


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12))
def test_an_axis_spans_its_values_with_labels_that_differ(low, width):
    scale = Scale.over([low, low + width, np.nan])
    assert np.all(np.abs(scale.share([low, low + width]) - 0.5) < 0.501)
    assert len(set(scale.labels())) == len(scale.ticks) > 1


def test_a_notebook_gets_a_widget_with_the_page_in_it():
    import ipywidgets

    page = abm.view(abm.load_scenario("pricing"), abm.Retrain(), agents=200, oracle=False)
    bundle = page._repr_mimebundle_()
    widgets = ipywidgets.widgets.widget._instances
    shown = widgets[bundle["application/vnd.jupyter.widget-view+json"]["model_id"]]

    def within(widget):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from within(child)

    step = next(it for it in within(shown) if getattr(it, "children", ()) == ["Step"])
    step.fire_event("click", {})
    assert any("Period 2" in getattr(it, "unsafe_innerHTML", "") for it in within(shown))
    assert list(page.table()["period"]) == [1, 2]
    shown._view_count = 1
    shown._view_count = 0  # as when its cell is run again
    assert not page._latest.step()


def test_a_mistake_ends_the_command_before_it_serves(cli):
    assert "Did you mean 'pricing'" in cli("view", "prcing").err
    assert "seats is a share" in cli("view", "admissions", "--set", "seats=2").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        printed = cli("view", "pricing", "--agents", 200, "--port", taken.getsockname()[1])
    assert printed.code == 1 and "Cannot use port" in printed.err


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "solara", None)
    monkeypatch.delitem(sys.modules, "abm.live.page", raising=False)
    printed = cli("view", "pricing")
    assert printed.code == 1
    assert "solara is not installed" in printed.err and 'pip install ".[view]"' in printed.err
