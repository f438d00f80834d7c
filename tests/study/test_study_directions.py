"""A rule moves only in the directions that a wave's offers varied."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import (
    OFFERS,
    ROSTER,
    RULE,
    START,
    answers,
    applicants,
    begin,
    contents,
    lender,
    loans,
)

import abm
from abm import InputError

DESIGNS = {
    "two arms": [[0.3, 0.3, 0.3, 0.3]],
    "opposite ways": [[0, 0.2, -0.1, 0]],
    "one parameter": [[0, 0.3, 0, 0]],
    "two pairs": [[0.3, 0.3, 0, 0], [0, 0, 0.2, -0.2]],
}


def signs(count, directions, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (count, directions))


def imported(moves):
    rules = START + moves
    return loans(applicants(len(rules)), rules).join(pd.DataFrame(rules, columns=OFFERS))


def outside(move, design):
    return move - np.transpose(design) @ np.linalg.lstsq(np.transpose(design), move)[0]


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(
    "learner", ["auto", "iterative", "retrain", abm.Iterative(step=[0.1, 0.2, 0.3, 0.4])]
)
def test_the_rule_moves_along_the_arms_and_gains(learner, design):
    study = lender(learner=learner)
    wave = study.update(imported(signs(8_000, len(design)) @ design))
    assert outside(wave.next_rule - START, design) == pytest.approx(0, abs=1e-12)
    assert np.isnan(wave.low).all()
    others = applicants(20_000, seed=1)
    before, after = ((4 * loans(others, r).repaid - 3).fillna(0) for r in (START, wave.next_rule))
    assert (after - before).mean() > -3 * (after - before).sem()
    assert wave.next_rule != wave.rule
    following = pd.read_csv(study.assign(ROSTER))[OFFERS]
    assert (following.max() + following.min()).tolist() == pytest.approx(2 * study.rule, abs=0.1)


def test_two_arms_give_the_difference_in_means_and_no_leap_beyond_them():
    sign = signs(8_000, 1)
    results = imported(sign @ DESIGNS["two arms"])
    profit = (4 * results.repaid - 3).fillna(0).groupby(sign[:, 0]).mean()
    slope = (profit[1] - profit[-1]) / 2
    wave = lender(learner="iterative").update(results)
    assert wave.next_rule == pytest.approx(START + 0.2 * slope * 0.3 / (4 * 0.3**2))
    assert "together" in wave.verdict and "found a difference" in wave.verdict
    assert lender("auto").update(results).next_rule == pytest.approx(START - 0.3)


@pytest.mark.parametrize("learner", ["auto", "rgd", "perfgd", "plug-in", "flaxman", "own.py:Creep"])
def test_no_learner_leaves_the_arms_or_the_box_in_later_waves(learner):
    Path("own.py").write_text(
        "import abm\nclass Creep(abm.Learner):\n"
        "    def tell(self, state, batch): return {'params': state['params'] + [0, 1]}"
    )
    study, random = begin(learner=learner, high=[0.15, 9]), np.random.default_rng(0)
    for _ in range(7):
        rule, sign = study.rule.to_numpy(), random.choice([-1, 1], 200)
        if rule[0] > 0.1:
            break
        x = random.normal(1, 1, 200)
        results = {"x": x, "y": random.normal(3 * x), "sign_intercept": sign, "sign_x": sign}
        move = study.update(pd.DataFrame(results), perturbation=[0.05, 0.1]).next_rule - rule
        assert move[1] == pytest.approx(2 * move[0], abs=1e-12)


@pytest.mark.parametrize(
    ("learner", "arms", "message"),
    [
        ("auto", [[1, 0, 0, 0]], "offered the same rule"),
        ("iterative", [[0, 0, 0, 0]], "offered the same rule"),
        ("iterative", [[1, 1, 0, 0], [-1, -1, 0, 0], [1, 0, 1, 0], [-1, 0, -1, 0]], "only 2 of"),
    ],
)
def test_arms_that_show_too_little_are_refused(learner, arms, message):
    study = lender(learner=learner)
    before = contents()
    with pytest.raises(InputError, match=message):
        study.update(imported(0.3 * np.tile(arms, (200, 1))))
    assert contents() == before


def test_correlated_signs_do_not_credit_one_parameter_with_the_others_effect():
    z = signs(2_000, 2)
    z[:1_500, 1] = z[:1_500, 0]
    results = pd.DataFrame({"x": 1.0, "y": z[:, 0], "sign_intercept": z[:, 0], "sign_x": z[:, 1]})
    wave = begin(learner="auto", objective="column:y").update(results, perturbation=0.5)
    assert wave.gradient == pytest.approx([1 / 0.5, 0])
    wave = begin("i", objective="column:y").update(results, perturbation=0.5)
    assert wave.next_rule == pytest.approx([0.2 / 0.5, 1])


def test_answers_from_one_arm_leave_the_wave_waiting():
    study = begin()
    results = answers(study)
    with pytest.raises(InputError, match="only 1 of them apart"):
        study.update(results[pd.read_csv(study.assign(ROSTER))["offer_x"] > 1])
    assert study.update(results).wave == 1


@pytest.mark.parametrize("learner", ["auto", "equilibrium", "model-only"])
def test_under_a_capacity(learner):
    random, z = np.random.default_rng(0), signs(2_000, 2)
    x = random.normal(size=(2_000, 3))
    standing = x @ [0.6, 0.8, 0] + z[:, 0] * (x @ [0.1, 0, 0.1]) - 0.3 * z[:, 1]
    admitted = standing > np.quantile(standing, 0.7)
    results = pd.DataFrame(x, columns=RULE[1:]).assign(
        y=x.sum(axis=1), treatment=admitted, sign_income=z[:, 0], sign_own=z[:, 0]
    )
    settings = {"features": RULE[1:], "start": [0.6, 0.8, 0], "objective": "revenue"}
    study = begin(**settings, capacity=0.3, learner=learner)
    if learner != "model-only":
        with pytest.raises(InputError, match="the cutoff varies"):
            study.update(results, perturbation=0.1)
    results["sign_cutoff"] = z[:, 1]
    for _ in range(2 if learner == "auto" else 1):  # which waits a wave for the cutoff to settle
        wave = study.update(results, perturbation=[0.1, 0.1, 0.3], same_answers=True)
    assert wave.next_rule[2] > 0
    assert outside(wave.next_rule, [[0.6, 0.8, 0], [1, 0, 1]]) == pytest.approx(0, abs=1e-9)


def test_a_random_rule_that_was_never_handed_out_is_not_assumed():
    study, random = begin(learner="flaxman"), np.random.default_rng(0)
    first, second = (pd.DataFrame(random.normal(size=(50, 2)), columns=["x", "y"]) for _ in "12")
    study.update(first)
    with pytest.raises(InputError, match="No wave is waiting"):
        study.update(second)


def test_offers_outside_the_bounds_are_not_clipped_in_silence():
    with pytest.raises(InputError, match=r"'offer_income': 1\.5 is not the 1\.3"):
        lender(high=1.3).update(imported(signs(200, 1) @ DESIGNS["one parameter"]))
