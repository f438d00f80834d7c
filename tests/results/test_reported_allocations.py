"""Runs, traces, figures and reports say true things of an allocation that a user wrote."""

from dataclasses import replace

import matplotlib.pyplot as plt
import pytest
import reported_allocations
from pages import drawn_texts

import abm
from abm.results import census
from abm.results.everybody import Everybody
from abm.results.plots.choice import GridPoint

FILE = reported_allocations.__file__


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    grid, out = {"kind": list(reported_allocations.KINDS)}, tmp_path_factory.mktemp("kinds")
    abm.sweep(FILE, grid, "fixed", workers=0, oracle=False, out=out)
    yield abm.load(out)
    plt.close("all")


def shares(results, at=None):
    """Over everybody in the last period."""
    everybody = Everybody(results, GridPoint(results, at).runs)
    return census.take(everybody, range(3, 4), everybody.runs).means(["learner"]).iloc[0]


def test_two_tiers_are_counted_apart(swept):
    found = shares(swept, {"kind": "awards"})
    expected = {"got_in": 0.3, "tier 0.5": 0.2, "tier 1": 0.1, "treatment": 0.2}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["half", "grant"])
def test_to_get_in_is_to_get_more_than_the_lowest_treatment(swept, kind):
    skill = abm.trace(swept, cell={"kind": kind})["type_skill"]
    passed, honestly = (skill >= 3.1).mean(), (skill >= 3.5).mean()
    found = shares(swept, {"kind": kind})
    assert 0 < honestly < passed < 1
    assert (found["got_in"], found["gamed_in"]) == pytest.approx((passed, passed - honestly))
    bars = abm.plots.admitted(swept, period=3, at={"kind": kind}).patches
    assert [bar.get_width() for bar in bars] == pytest.approx([honestly, passed - honestly])


@pytest.mark.parametrize("kind", ["pot", "fine"])
def test_nobody_gets_in_without_a_higher_tier(swept, kind):
    assert "got_in" not in shares(swept, {"kind": kind})
    with pytest.raises(abm.InputError, match="Nobody gets in"):
        abm.plots.admitted(swept, at={"kind": kind})


def test_the_tiers_are_those_after_a_shock():
    class Stipend(abm.Threshold):
        def treat(self, score):
            return self.cutoff + (score >= self.cutoff)

    shocks = [abm.Shock(3, allocation=Stipend(4.0))]
    results = abm.run(
        replace(reported_allocations.scenario(), allocation=Stipend(2.0), shocks=shocks),
        "fixed",
        oracle=False,
    )
    assert shares(results)["got_in"] == (abm.trace(results)["type_skill"] >= 3.6).mean() < 0.5


def test_a_trace_has_the_periods_statistics(swept, cli):
    gold = abm.trace(swept, cell={"kind": "awards"}, where="score >= gold")
    assert list(gold["treatment"]) == [1.0] * 10
    pot = abm.trace(swept, cell={"kind": "priced"}, period=2)
    assert list(pot["value_statistic"]) == pytest.approx([pot["score"].mean()] * 100)
    for kind, has, lacks in (("awards", "gold", "mean"), ("pot", "mean", "cutoff")):
        headers = cli("trace", swept.folder, "--cell", f"kind={kind}").out.splitlines()[1]
        assert has in headers and lacks not in headers


@pytest.mark.parametrize(
    ("kind", "statistics", "section"),
    [("awards", ["silver", "gold"], "Who got in"), ("pot", ["mean"], "Who got what")],
)
def test_statistics_are_drawn_as_paths(cli, kind, statistics, section):
    settings = ("--set", f"kind={kind}")
    cli("run", FILE, *settings, "-l", "fixed", "-l", "flaxman", "--out", "out")
    results, titles = abm.load("out"), [f"Statistic: {name}" for name in statistics]
    figure = abm.plots.convergence(results.periods, results.manifest)
    assert [axes.get_title() or axes.get_title("left") for axes in figure.axes][1:-1] == titles
    html = abm.report(results).read_text(encoding="utf-8")
    assert set(titles) <= set(drawn_texts(html)) and "Cutoff" not in drawn_texts(html)
    assert section in html and "Collectors" not in html
