"""Who is said to be best, and when that is said to be beyond chance."""

import numpy as np
import pandas as pd
import pytest
from pages import table_under
from scipy import stats

import abm
from abm.results.conclusions import of_point, of_sweep
from abm.results.plots.choice import GridPoint
from abm.results.plots.summaries import _bars
from abm.results.standings import verdicts

MEASURE = "deployed_regret"


def runs(values, **more):
    """From an array with the axes (point, replicate, learner)."""
    points, replicates, learners = np.shape(values)
    keys = [range(points), range(replicates), list("abcd"[:learners])]
    index = pd.MultiIndex.from_product(keys, names=["x", "replicate", "learner"])
    return pd.DataFrame({MEASURE: np.ravel(values), "seed": 0} | more, index).reset_index()


def test_a_lead_is_tested_on_the_same_people_against_every_rival():
    random = np.random.default_rng(0)
    values = 10 * random.normal(size=(40, 4, 1)) + random.normal([0, 2, 3], 1, size=(40, 4, 3))
    found = verdicts(runs(values), ["x"], MEASURE)
    for point, verdict in zip(values, found, strict=True):
        best, *others = point.mean(axis=0).argsort()
        tests = [stats.ttest_rel(point[:, other], point[:, best]) for other in others]
        assert verdict.best.learner == "abc"[best]
        assert verdict.clear == all(test.pvalue < 0.05 for test in tests)
        second = verdict.ranking[1]
        interval = second.gap - second.gap_half, second.gap + second.gap_half
        assert interval == pytest.approx(tests[0].confidence_interval())
    clear = sum(verdict.clear for verdict in found)
    assert 0 < clear < 40 and f"At {40 - clear} more, the lead may be chance" in of_sweep(found)


@pytest.mark.parametrize("learners", [2, 4])
def test_equal_learners_get_a_winner_one_time_in_twenty_at_most(learners):
    values = np.random.default_rng(1).normal(size=(2000, 3, learners))
    share = np.mean([verdict.clear for verdict in verdicts(runs(values), ["x"], MEASURE)])
    assert share < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 2000)


def test_one_replicate_cannot_tell():
    found = verdicts(runs([[[1, 9]], [[9, 1]]]), ["x"], MEASURE)
    assert not any(verdict.clear for verdict in found)
    assert "One replicate cannot tell" in of_point(found[0], str)
    assert "One replicate cannot tell" in of_sweep(found)


def test_a_gap_within_the_oracles_error_is_no_win():
    same_each_time = [[[1.0, 1.1]] * 3]
    for error, clear in ((0.001, True), (0.1, False)):
        (verdict,) = verdicts(runs(same_each_time, deployed_regret_se=error), [], MEASURE)
        assert verdict.clear == clear


def test_a_replicate_that_one_learner_failed_is_left_out_of_the_pairs():
    table = runs([[[1, 2], [5, 6.1], [9, 10.2], [0, 99]]]).iloc[:-1]
    second = verdicts(table, [], MEASURE)[0].ranking[1]
    assert (second.pairs, second.gap, second.behind) == (3, pytest.approx(1.1), True)


def test_a_learner_that_breaks_a_bound_ranks_after_those_that_keep_it():
    values = [[[-1, 1, 2, 5], [-1.1, 1.1, 2.1, 5.2], [-0.9, 1.2, 2.2, 5.1]]]
    final = [0.25, 0, 0, 0] * 2 + [0.25, 0.75, 0, 0]  # b breaks it in one replicate
    (verdict,) = verdicts(runs(values, final_violation_gap=final), [], MEASURE)
    assert [each.learner for each in verdict.ranking] == list("cdab") and verdict.clear
    assert [each.gap for each in verdict.ranking] == pytest.approx([0, 3, -3.1, -1])
    said = of_point(verdict, "{:.3g}".format)
    assert said.startswith("Among those that end within the planner's bounds, c had the lowest")
    assert "a breaks the bound on gap by 0.25 on average, so its better deployed regret" in said


@pytest.mark.parametrize(
    ("final", "point", "sweep"),
    [([0.5, 0], "Only b ends", "only b ends"), ([0.5, 0.1], "no winner", "no learner ends")],
)
def test_where_bounds_leave_no_rival_nobody_leads_beyond_chance(final, point, sweep):
    found = verdicts(runs([[[-1, 1]] * 3], final_violation_gap=final * 3), ["x"], MEASURE)
    assert not found[0].clear and point in of_point(found[0], str)
    assert f"At 1 point, {sweep}" in of_sweep(found)
    assert "lowest" not in of_point(found[0], str) + of_sweep(found)


def test_what_experiments_cost_counts_in_the_ranking(cli):
    settings = "--set", "iterative.perturbation=[0,1.5]", "--set", "max_ability=0.6"
    sizes = "--agents", 2000, "--periods", 12, "--replicates", 3, "--out", "out"
    printed = cli("run", "classification", "-l", "iterative", "-l", "naive", *settings, *sizes)
    means = abm.load("out").summary()
    assert (means["regret"].idxmin(), means[MEASURE].idxmin()) == ("iterative", "naive")
    assert printed.out.splitlines()[3].startswith("naive")
    assert "deployed regret, less that of naive on the same people" in printed.out
    assert "naive had the lowest deployed regret" in printed.out
    assert "naive had the lowest deployed regret" in abm.report("out").read_text(encoding="utf-8")


def test_a_sweep_says_how_far_each_learner_is_outside_a_bound():
    final = [0.25, 0, 0.5, 0.001]
    table = runs([[[-1, 1]], [[-1, 1]]], violation_gap=0.5, final_violation_gap=final)
    assert "bound on gap by 0.001 for b and 0.5 for a." in of_sweep(verdicts(table, ["x"], MEASURE))


def test_with_no_clear_winner_the_clear_losers_are_named():
    table = runs([[[1, 1.5, 9], [2, 1.6, 10], [3, 3.1, 11.1]]])
    assert "It is ahead of c beyond chance." in of_point(verdicts(table, [], MEASURE)[0], str)


def test_a_limit_on_a_feature_and_a_broken_bound_are_told_plainly():
    class Household(abm.Agent):
        income: float

        @classmethod
        def draw(cls, random):
            return cls(random.income.uniform(0, 3))

        def report(self, belief):
            return self.income

        def outcome(self, paid):
            return 2 - self.income

    world = abm.Scenario(
        abm.Group(Household),
        abm.PassMark(-1.5, weights=[-1.0], features=["income"]),
        lambda paid, need: paid * need,
        abm.Threshold(0.0),
        statistics={"budget": abm.Mean("treatment")},
        constraints={"budget": abm.Bound(high=0.4)},
    )
    results = abm.run(world, ["oracle", "naive", "retrain"], agents=200, periods=2)
    page = abm.report(results).read_text(encoding="utf-8")
    assert "income, weighted by -1, less a pass mark" in page and "2 and the oracle" in page
    assert "bounds, so there is no winner" in page and "had the lowest" not in page
    assert [row["Verdict"] for row in table_under(page, "Comparison")] == [
        "benchmark",
        *["breaks a bound"] * 2,
    ]


def test_a_regrets_interval_is_drawn_below_zero_only_where_a_bound_allows_that():
    mean, half, free = np.array([1.0]), np.array([3.0]), runs([[[1]]])
    assert _bars(mean, half, MEASURE, free).ravel().tolist() == [1, 3]
    bounded = free.assign(violation_gap=0.1, final_violation_gap=0.0)
    assert _bars(mean, half, MEASURE, bounded).ravel().tolist() == [3, 3]


def test_without_the_oracle_a_bound_is_broken_by_staying_outside_it_and_not_by_luck():
    class Holding(abm.Learner):
        mark: float = 0.0

        def ask(self, state, problem):
            return abm.Offer(np.array([self.mark]))

    # The first mark is right on the bound, and the second earns more by breaking it.
    learners = {"outside": Holding(mark=0.5), "on it": Holding(mark=0.4589)}
    results = abm.run("fair_threshold", learners, agents=4000, periods=24, oracle=False)
    outside, on_it = results.runs.to_dict("records")
    assert outside["realised_objective"] > on_it["realised_objective"] and on_it["violation_gap"]
    first, second = GridPoint(results).verdict.ranking
    last = results.periods.query("learner == 'outside' and period > 12")["violation_gap"]
    assert (first.learner, first.broken, second.broken) == ("on it", {}, {"gap": last.min()})
