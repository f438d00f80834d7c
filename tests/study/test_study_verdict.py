"""Whether the rule is better than the start: intervals cover, and the report says so."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import OFFERS, ROSTER, START, answers, arrivals, begin, lender, profit

import abm
from abm.study import description, estimates, gains
from abm.study.evidence import projected
from abm.study.gains import Comparison, Sample
from abm.study.projection import ArmMean
from abm.study.session import Session


def at_most(share, chance, trials):
    return share <= chance + 3 * np.sqrt(chance * (1 - chance) / trials)


def test_the_realised_gains_interval_holds_at_every_look_as_a_usual_one_does_not():
    random, trials, waves = np.random.default_rng(0), 300, 25
    missed, usual = np.zeros((2, trials), bool)
    for trial in range(trials):
        truth, drift, seen = random.normal(size=waves), random.normal(size=waves), []
        for k in range(waves):
            offers = Sample(random.normal(drift[k] + truth[k], 0.1), 0.1, 400)
            seen.append(
                Comparison(k, k + 1, offers, Sample(random.normal(drift[k], 0.2), 0.2, 100))
            )
            found = gains.gain(seen)
            weights = np.array(list(found.weights.values()))
            target = weights @ truth[: k + 1]
            missed[trial] |= not found.low <= target <= found.high
            usual[trial] |= abs(found.gain - target) > 1.96 * np.sqrt(0.05 * weights @ weights)
    assert at_most(missed.mean(), 0.05, trials) and usual.mean() > 0.2


def test_the_best_looking_of_equal_rules_is_seldom_called_better():
    random, trials = np.random.default_rng(1), 100
    problem, reports = (
        abm.Problem(abm.Linear([1.0], 0.0), abm.Direct(), None),
        random.normal(size=(1, 200)),
    )
    claims = 0
    for _ in range(trials):
        rules = [[0, 1], *random.normal([0, 1], 0.5, (15, 2)).tolist()]
        arm_means = [ArmMean(0, rule, Sample(random.normal(0, 0.05), 0.05, 400)) for rule in rules]
        best = np.array(max(arm_means, key=lambda arm_mean: arm_mean.sample.mean).rule, float)
        claims += projected(arm_means, best, problem, reports, by_wave=True).finding == "better"
    assert at_most(claims / trials, 0.025, trials)


def test_a_projection_ignores_each_waves_level_and_is_vague_far_away():
    random = np.random.default_rng(2)
    problem, reports = (
        abm.Problem(abm.Linear([1.0], 0.0), abm.Direct(), None),
        random.normal(size=(1, 200)),
    )
    arm_means = [
        ArmMean(wave, [a, 1], Sample(random.normal(10 * wave + a - a**2, 0.01), 0.01, 10_000))
        for wave in (1, 2, 3)
        for a in (0, 0.2 * wave - 0.1, 0.2 * wave + 0.1)
    ]
    near, far = (
        projected(arm_means, np.array(r), problem, reports, True) for r in ([0.4, 1], [0.4, 3])
    )
    assert 0.15 < near.low < 0.24 < near.high and far.finding == "undecided"


def test_a_gradients_interval_allows_for_wide_offers():
    """People gain 1 by passing, with the chance Φ(intercept), whose slope at 0 is φ(0)."""
    random, count = np.random.default_rng(3), 600_000
    policy = abm.Linear([1.0], 0.0, low=[-9, 1], high=[9, 1])
    offer = abm.Offer(policy.start, np.array([[0.6], [0]]), levels=(-1, 0, 1))
    x, draws = random.normal(size=(1, count)), random.integers(-1, 2, (1, count), np.int8)
    passed = 1.0 * (x[0] + 0.6 * draws[0] >= 0)
    problem = abm.Problem(policy, abm.Threshold(), lambda treatment, outcome: treatment)
    found = estimates.gradient(abm.Batch(problem, offer, draws, x, x[0], passed, passed, passed))
    off = abs(found.slopes[0] - 1 / np.sqrt(2 * np.pi))
    assert 5 * found.errors[0] < off < found.biases[0] + 3 * found.errors[0] < 0.1 * 0.4


@pytest.fixture
def grown():
    study = lender(waves=4, max_step=0.3, constraints="approvals >= 0.55")
    assert study.verdict().finding == "untested"
    for wave in (1, 2, 3, 4):
        study.update(arrivals(study, 12_000, wave), final=True)
    return study


def test_a_lenders_verdict_its_test_and_its_report(grown):
    found, gain = grown.verdict(), profit(grown.rule) - profit(START)
    assert (found.finding, found.advice, found.randomised) == ("better", "stop", True)
    assert found.low < gain < found.high and found.rule == grown.rule.tolist()

    page = grown.report().read_text()
    text = html.unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page, flags=re.S))
    for words in ("is better than the start", "Stop, and adopt", "It is to be at least 0.55"):
        assert words in text
    assert not re.search(r"±|[\[{]['\"\d-]|\b(None|True|False|nan)\b|w1-", text)

    rule = grown.rule.tolist()
    arms = pd.read_csv(grown.assign(hold=True))
    assert arms[["share", *OFFERS]].to_numpy().tolist() == [[0.5, *rule], [0.5, *START]]
    grown.undo()
    records = arrivals(grown, 20_000, 5, hold=True)
    grown.update(records, final=True)
    means = (4 * records.repaid - 3).fillna(0).groupby(grown.offers(records)["arm"]).mean()
    found = grown.verdict()
    assert found.tested and found.gain == pytest.approx(means["published"] - means["control"])
    assert found.low < gain < found.high and grown.rule.tolist() == rule


def test_a_rule_that_is_worse_is_stopped():
    Path("lax.py").write_text(
        "import abm\nclass Lax(abm.Learner):\n    def tell(self, state, batch):\n"
        "        return {'params': batch.problem.policy.start + [2, 0, 0, 0]}"
    )
    study = lender(learner="lax.py:Lax")
    for wave in (1, 2):
        study.update(arrivals(study, 8_000, wave), final=True)
    assert (study.verdict().finding, study.verdict().advice) == ("worse", "stop")


def test_without_a_control_group_the_verdict_says_what_it_assumes():
    study, random = begin(start=[3, 1], learner="retrain"), np.random.default_rng(0)
    before, after = (
        pd.DataFrame({"x": x, "y": random.normal(x)}) for x in random.normal(size=(2, 300))
    )
    one = study.evaluate(before)
    wave = study.update(answers(study))
    other, found = study.evaluate(after), study.verdict()
    at_start = (300 * one.objective + 200 * wave.objective) / 500
    assert found.gain == pytest.approx(other.objective - at_start) and not found.randomised
    assert "if the people have not changed" in found.summary


def test_a_roster_has_a_control_group_if_one_is_asked_for():
    study = begin(control=0.3)
    assert "control" not in set(pd.read_csv(study.assign(ROSTER))["arm"])
    study.update(answers(study))
    control = pd.read_csv(study.assign(ROSTER)).query("arm == 'control'")
    assert abs(len(control) - 60) < 4 * np.sqrt(200 * 0.3 * 0.7)
    assert control[["offer_intercept", "offer_x"]].drop_duplicates().to_numpy().tolist() == [[0, 1]]


def test_a_waves_words_never_contradict_its_move():
    study = begin()
    wave = study.update(answers(study))
    against = type(wave)(**vars(wave) | {"next_rule": [0.1, 1.2], "gradient": [-9.0, 9.0]})
    assert "intercept up, x up" in against.move and "intercept goes against" in against.move
    assert not re.search("raise|lower", against.verdict)


def test_a_plan_gives_the_power_of_the_whole_design():
    table = abm.plan("pricing", agents=[30, 20_000], waves=4, control=0.2, arms=6, replicates=6)
    assert table["power"].tolist() == [0, 1] and table["improves"].iloc[1] == 1


def test_a_plan_with_late_outcomes_learns_from_them_all_in_the_end():
    design = {"agents": 500, "replicates": 2}
    prompt = abm.plan("pricing", "iterative", waves=[1, 2], **design)["gain"]
    late = abm.plan("pricing", "iterative", waves=[1, 2], late=1, **design)["gain"]
    assert late[0] == prompt[0] != 0 and late[1] not in prompt.tolist()


def test_hold_is_not_ignored_when_the_roster_already_has_offers():
    study = begin()
    study.update(answers(study))
    study.assign(ROSTER)
    with pytest.raises(abm.InputError, match="this roster without --hold"):
        study.assign(ROSTER, hold=True)
    study.undo()
    held = study.assign(ROSTER, hold=True)
    assert set(pd.read_csv(held)["arm"]) == {"published", "control"}
    assert study.assign(ROSTER, hold=True) == held


def test_a_small_capacity_is_not_described_as_none():
    study = begin(start=[1], capacity=0.004, learner="auto")
    assert "The 0.4% with the highest scores" in description.scoring(Session(study.folder))


def test_where_people_affect_each_other_a_plan_counts_only_the_published_rule(monkeypatch):
    """As a study's verdict does, since an arm's mean leaves out what its rule does to others."""
    waves = []

    def noting(arm_means, *others, **named):
        waves.append([each.wave for each in arm_means])
        return projected(arm_means, *others, **named)

    monkeypatch.setattr("abm.experiments.power.projected", noting)
    abm.plan("marketplace", agents=1_000, waves=2, replicates=2)
    assert waves == [[1, 2], [1, 2]]
