"""The best rule within bounds, their prices and frontiers, and violations in a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import abm

FIXED = {"fixed": abm.Learner()}


def fair(tolerance, cheap=1.0, dear=3.0, share=0.4):
    """The mark at which the gap is `tolerance`, and its accuracy."""

    def above(mark, cost):
        return stats.norm.cdf(mark - 1 / cost) - 0.5

    def gap(mark):
        return 2 * (max(above(mark, dear), 0) - max(above(mark, cheap), 0))

    mark = optimize.brentq(lambda mark: gap(mark) - tolerance, 0, 1 / cheap)
    return mark, 1 - share * abs(above(mark, dear)) - (1 - share) * abs(above(mark, cheap))


@pytest.mark.parametrize("settings", [{}, {"cheap": 0.8, "dear": 5.0, "share": 0.25}])
@pytest.mark.parametrize("tolerance", [0.1, 0.27])
def test_a_fair_pass_mark_and_its_price(tolerance, settings):
    found = abm.solve("fair_threshold", settings=settings | {"tolerance": tolerance})
    assert [found.params[0], found.objective] == pytest.approx(
        fair(tolerance, **settings), rel=1e-3
    )
    assert tolerance - 1e-3 < found.statistics["gap"] <= tolerance
    price = (fair(tolerance + 1e-4, **settings)[1] - fair(tolerance, **settings)[1]) / 1e-4
    assert found.prices["gap"] == pytest.approx(price, rel=0.05)


def test_a_bound_that_does_not_bind_has_no_price():
    found = abm.solve("fair_threshold", settings={"tolerance": 0.6})
    assert found.objective == pytest.approx(0.900997, abs=1e-4) and found.prices == {"gap": 0}
    assert abm.solve("fair_threshold", at=[1]).violations["gap"] == pytest.approx(
        0.395015, abs=2e-4
    )


def test_a_frontier_is_a_table_and_a_plot(cli):
    rows = cli(
        "frontier", "fair_threshold", "gap", "--high", "-0.2,0.05,0.3", "--plot", "f.png", "--json"
    )
    impossible, *others = rows.json()
    assert impossible["objective"] is None
    for row in others:
        assert [row["param_mark"], row["objective"]] == pytest.approx(fair(row["bound"]), rel=1e-3)
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in cli("frontier", "fair_threshold", "gap", "--plot", "f.png").err
    assert "Did you mean 'gap'" in cli("frontier", "fair_threshold", "gab").err


class Still(abm.Agent):
    x: abm.Vector

    @classmethod
    def draw(cls, random):
        return cls(random.x.normal(size=2))

    def report(self, belief):
        return self.x

    def outcome(self, score):
        return 3 * self.x[0] + 4 * self.x[1]


def test_constraints_alone_may_bound_a_rule_of_several_parameters():
    """Maximise 3a + 4b, with a² + b² ≤ 1 and b ≤ 0.6: the answer is (0.8, 0.6)."""
    world = abm.Scenario(
        abm.Group(Still),
        abm.Linear([0.1, 0.1]),
        np.multiply,
        statistics={
            "risk": abm.Mean(lambda score: score**2),
            "second": abm.Mean(lambda score, agents: score * agents.x[1]),
        },
        constraints={"risk": abm.Bound(high=1), "second": abm.Bound(low=-5, high=0.6)},
    )
    found = abm.solve(world)
    assert found.params == pytest.approx([0.8, 0.6], abs=1e-3)
    assert found.prices == pytest.approx({"risk": 3 / 1.6, "second": 4 - 1.2 * 3 / 1.6}, rel=5e-3)
    impossible = replace(world, constraints={"risk": abm.Bound(high=-1)})
    assert "No rule was found" in abm.solve(impossible).warning


def test_violations_stand_beside_regret(cli):
    world = abm.load_scenario("fair_threshold")
    world = replace(world, policy=abm.PassMark(1.0, features=["skill"]))
    results = abm.run(world, FIXED, periods=10, out="run")
    run, periods = results.runs.iloc[0], results.periods
    assert periods.violation_gap.tolist() == pytest.approx((periods.gap - 0.1).tolist())
    assert run.violation_gap == pytest.approx(0.395015, abs=4 * periods.gap.sem())
    assert run.final_violation_gap == pytest.approx(0.395015, abs=2e-4)
    assert run.regret == pytest.approx(0.856551 - 0.900997, abs=2e-4)
    assert "breaks the bound on gap" in abm.report("run").read_text(encoding="utf-8")
    assert "violation gap" in cli("run", "fair_threshold", "-l", "naive", "--periods", 2).out
