"""No results are applied twice, however they were edited; and honest new ones are."""

import shutil

import numpy as np
import pandas as pd
import pytest
from studying import ROSTER, START, answers, applicants, begin, lender, loans, wave_of_loans

from abm import InputError, Study

PEOPLE, ANSWERED = applicants(1_500), 1_200
NOISE = np.random.default_rng(9).normal(size=ANSWERED)


def saved(table, name="again.csv", **options):
    table.to_csv(name, index=False, **options)
    return name


EDITS = {
    "a row dropped": lambda t: t[:-1],
    "most rows dropped": lambda t: t.sample(frac=0.3, random_state=0),
    "rows added": lambda t: pd.concat([t, loans(PEOPLE, START)[len(t) :]]),
    "rounded and reordered": lambda t: t.round(1)[::-1],
    "saved with three digits": lambda t: saved(t[1:], sep=";", decimal=",", float_format="%.3g"),
    "other units": lambda t: t.assign(income=1_000 * t.income + 5),
    "a column replaced": lambda t: t.assign(history=NOISE),
    "a column dropped": lambda t: t[1:].drop(columns="treatment"),
    "outcomes corrected": lambda t: t.assign(repaid=t.repaid.mask(NOISE > 1, 1 - t.repaid)),
    "blanks filled": lambda t: t.fillna(0),
    "ids shifted": lambda t: t.assign(id=np.roll(t.id, 1)).round(2),
    "labelled as the next wave": lambda t: t.assign(wave=2),
}


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    """A study with one wave applied, and the next one waiting on the same people."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("applied"))
        study = lender()
        study.update(results := wave_of_loans(study, PEOPLE)[:ANSWERED])
        study.assign(PEOPLE[["id"]])
    return folder / "s", results


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_copy_is_refused(applied, edit):
    study, copy = Study(shutil.copytree(applied[0], "s")), edit(applied[1])
    with pytest.raises(InputError, match="wave 1, which is applied already"):
        study.update(copy)
    with pytest.raises(InputError, match="wave 1, from which this rule was learnt"):
        study.evaluate(copy)
    assert study.evaluate(copy, after=0).after == 0  # which was not learnt from it


@pytest.mark.parametrize("dropped", [[], ["treatment"]])
def test_the_same_people_may_answer_again_though_most_do_not_react(applied, dropped):
    study = Study(shutil.copytree(applied[0], "s"))
    assert study.evaluate(loans(PEOPLE, study.rule).drop(columns=dropped)).answered == len(PEOPLE)
    for number in (2, 3, 4):
        assert study.update(wave_of_loans(study, PEOPLE).drop(columns=dropped)).wave == number


@pytest.mark.parametrize("levels", [2, 5])
@pytest.mark.parametrize("repeating", [0, 0.9])
@pytest.mark.parametrize("fixed", [[], ["x"], ["y"]])
def test_discrete_answers_that_often_repeat_are_new(levels, repeating, fixed):
    random, study = np.random.default_rng(0), begin(learner="auto")
    results = ROSTER.assign(x=random.integers(levels, size=200), y=random.integers(2, size=200))
    for number in (1, 2, 3):
        study.assign(ROSTER)
        for name in sorted({"x", "y"} - set(fixed)):
            stays = random.random(200) < repeating
            results[name] = results[name].where(stays, random.permutation(results[name]))
        assert study.update(results).wave == number
    study.assign(ROSTER)
    with pytest.raises(InputError, match="wave 3, which is applied already"):
        study.update(results[1:])


def test_a_long_questionnaire_that_most_people_fill_in_as_before_is_new():
    random, names = np.random.default_rng(0), list("abcdey")
    study = begin(features=names[:-1], start=[0, 1, 1, 1, 1, 1], learner="auto")
    ticks = random.integers(5, size=(200, 6))
    for number in (1, 2):
        study.assign(ROSTER)
        assert study.update(ROSTER.join(pd.DataFrame(ticks, columns=names))).wave == number
        ticks[:30] = random.integers(5, size=(30, 6))


def test_old_outcomes_with_other_reports_need_a_column_that_names_the_wave():
    study = begin()
    study.update(results := answers(study))
    study.assign(ROSTER)
    with pytest.raises(InputError, match="applied already"):
        study.update(results.assign(x=NOISE[:200]))
    assert study.update(results.assign(x=NOISE[:200], wave=2)).wave == 2


def test_reports_that_answer_the_old_offers_are_old():
    study = begin()
    offered = pd.read_csv(study.assign(ROSTER))["offer_x"]
    study.update(results := ROSTER.assign(x=10 * offered + NOISE[:200] - 10, y=NOISE[200:400]))
    study.assign(ROSTER)
    with pytest.raises(InputError, match="applied already"):
        study.update(results.assign(y=NOISE[400:600], wave=2))


@pytest.mark.parametrize("levels", [2, 12, 10**6])
def test_imported_results_without_ids(levels):
    random, study = np.random.default_rng(0), begin(learner="auto")
    for number in (1, 2, 3):
        x, y = random.integers(levels, size=(2, 600)) / levels
        signs = random.choice([-1, 1], (2, 600))
        results = pd.DataFrame({"x": x, "y": y, "sign_intercept": signs[0], "sign_x": signs[1]})
        assert study.update(results, perturbation=0.1).wave == number
        with pytest.raises(InputError, match=f"wave {number}, which is applied already"):
            study.update(results[:2:-1].round(3), perturbation=0.1)


def test_an_edited_baseline_is_no_test_sample():
    baseline = pd.DataFrame({"x": NOISE[:300], "y": NOISE[:300] + NOISE[300:600]})
    study = begin(start=None, baseline=baseline)
    with pytest.raises(InputError, match="is the baseline"):
        study.evaluate(baseline[10:].round(2))


def test_a_user_may_vouch_for_repeated_answers(cli):
    study = begin()
    study.update(name := saved(answers(study)))
    study.assign(ROSTER)
    for command in ("evaluate", "update"):
        assert "--same-answers" in cli("study", command, name, "-s", "s").err
        assert cli("study", command, name, "-s", "s", "--same-answers").code == 0
