"""Outcomes come late, in any order, in part and with corrections, while further waves go out."""

import shutil

import numpy as np
import pandas as pd
import pytest
from studying import (
    OFFERS,
    ROSTER,
    START,
    answers,
    applicants,
    arrivals,
    begin,
    contents,
    lender,
    wave_of_loans,
)

from abm import InputError, Study


def twin(study):
    return Study(shutil.copytree(study.folder, "twin"))


def same(one, other):
    assert one.rule.tolist() == other.rule.tolist()
    pd.testing.assert_frame_equal(one.status(), other.status())
    pd.testing.assert_frame_equal(one.data(), other.data())


def test_defaults_that_come_first_move_nothing():
    study = lender()
    records = arrivals(study, 2_000, 1)
    study.update(records.assign(repaid=np.nan))
    whole, approved = twin(study), records[records.treatment == 1]
    early = approved[(approved.repaid == 0) | (approved.index % 10 > 0)]
    wave = study.update(early[["id", "repaid"]])
    assert (wave.complete, wave.pending) == (False, len(approved) - len(early))
    assert np.isnan([wave.objective, *wave.gradient]).all() and study.data().empty
    assert study.rule.tolist() == START.tolist()
    so_far = study.data(waiting=True)
    awaited = so_far.query("treatment == 1")["repaid"].isna().sum()
    assert (len(so_far), len(so_far) - awaited) == (2000, wave.answered)

    wave = study.update(approved.drop(early.index)[["id", "repaid"]])
    assert wave.objective == pytest.approx((4 * records.repaid - 3).fillna(0).mean())
    whole.update(records)
    same(study, whole)


@pytest.mark.parametrize("seed", range(3))
def test_the_way_in_which_files_are_cut_makes_no_difference(seed):
    study, random = lender(), np.random.default_rng(seed)
    records = pd.concat([arrivals(study, 300, wave) for wave in (1, 2)], ignore_index=True)
    whole = twin(study)
    whole.update(records.assign(repaid=np.nan))
    whole.update(records)
    halves = random.integers(2, size=len(records))
    study.update(records[halves == 0].assign(repaid=np.nan)[::-1])
    study.update(records[halves == 1][["id", "wave", "repaid"]].dropna())  # before their reports
    study.update(records[halves == 1].assign(repaid="pending"))
    study.update(records[halves == 0][["id", "repaid"]].sample(frac=1, random_state=seed))
    same(study, whole)


def test_a_later_wave_can_be_complete_first():
    study = lender()
    first, second = (arrivals(study, 500, wave) for wave in (1, 2))
    assert study.update(second, final=True).wave == 2
    assert [each.wave for each in study.history.open] == [1]
    study.update(first, final=True)
    assert [wave.wave for wave in study.history.waves] == [2, 1]
    assert study.rule.tolist() == study.history.results[1].next_rule


@pytest.mark.parametrize("learner", ["auto", "iterative"])
def test_a_correction_leaves_the_study_as_if_it_had_been_right(learner):
    study = lender(learner=learner)
    first, second = (arrivals(study, 800, wave) for wave in (1, 2))
    right, wrong = twin(study), first.index[first.treatment == 1][:40]
    right.update(pd.concat([first, second]), final=True)
    study.update(
        first.assign(repaid=first.repaid.mask(first.index.isin(wrong), 1 - first.repaid)),
        final=True,
    )
    study.update(second, final=True)
    before = study.rule.tolist()
    assert before != right.rule.tolist()
    assert study.update(first.loc[wrong, ["id", "repaid"]]).corrected == 40
    assert study.rule.tolist() == right.rule.tolist()
    assert study.undo().wave == 1 and study.rule.tolist() == before


def test_sweeping_changes_must_be_called_corrections():
    study = begin()
    study.update(results := answers(study))
    changed, before = results.assign(y=results.y + 1), contents()
    with pytest.raises(InputError, match=r"200 of the 200 people in wave 1.*--correct"):
        study.update(changed)
    assert contents() == before
    fresh = begin("fresh")
    fresh.assign(ROSTER)
    assert study.update(changed, correct=True).next_rule == fresh.update(changed).next_rule


def test_a_roster_can_answer_in_parts():
    study, whole = begin(), begin("whole")
    results = answers(study)
    study.update(results[:130])
    assert study.update(results[130:]).next_rule == whole.update(answers(whole)).next_rule


def test_not_known_yet_is_not_dropped_out():
    study = begin()
    results = answers(study).astype({"y": object})
    results.loc[:2, "y"] = ["Dropped", "pending", None]
    assert study.update(results).pending == 2
    assert study.update(results[1:2].assign(y=0.5)).pending == 1
    assert study.update(results).pending == 1  # an old file takes no outcome away
    wave = study.close(1)
    assert (wave.complete, wave.answered, wave.incomplete) == (True, 198, 2)
    assert study.update(results[:1].assign(y=1.0)).answered == 199


def test_a_closed_wave_waits_again_for_people_who_are_added():
    study = lender()
    records = arrivals(study, 1_000, 1)
    study.update(records[:600], final=True)
    assert not study.update(records[600:].assign(repaid=np.nan)).complete
    assert study.rule.tolist() == START.tolist()
    assert study.update(records[600:]).answered == 1_000


@pytest.mark.parametrize(
    "early",
    [
        lambda t: t.assign(repaid=t.repaid.where((t.repaid == 0) | (t.index % 4 > 0))),
        lambda t: t[t.repaid != 1],
    ],
)
def test_a_first_file_that_may_hold_only_early_outcomes_is_not_guessed_at(early):
    study = lender()
    results = wave_of_loans(study, applicants(1_000))
    with pytest.raises(InputError, match=r"--partial.*--final"):
        study.update(early(results))
    assert not study.update(early(results), final=False).complete
    assert study.update(results).answered == 1_000


def test_without_a_roster_whole_outcomes_do_not_show_that_everybody_is_there():
    study = lender()
    records = arrivals(study, 1_000, 1)
    with pytest.raises(InputError, match="only the people whose outcomes came first"):
        study.update(records[records.repaid != 1])
    wave = study.update(records[records.repaid != 1], final=False)
    assert not wave.complete and not wave.arms and "abm study close 1" in wave.response


def test_rosters_overlap_and_a_row_must_belong_to_one_wave():
    study = begin()
    first = answers(study, 1)
    assert study.assign(ROSTER, new=True).parent.name == "wave-2"
    assert study.assign(pd.DataFrame({"id": range(500, 600)})).parent.name == "wave-3"
    with pytest.raises(InputError, match="'007' could be in wave 1 or 2"):
        study.update(first)
    with pytest.raises(InputError, match="from wave 1, and not from wave 2"):
        study.update(first.assign(wave=1), wave=2)
    assert study.update(first[:-1], wave=1).pending == 1


def test_a_refusal_in_one_wave_of_a_file_changes_no_other():
    study = lender()
    first, second = (arrivals(study, 300, wave) for wave in (1, 2))
    before = contents()
    with pytest.raises(InputError, match="row 301, column 'treatment'"):
        study.update(pd.concat([first, second.assign(treatment=2)]), final=True)
    assert contents() == before


def test_data_has_each_persons_offer():
    study = lender()
    study.update(arrivals(study, 1_500, 1), final=True)
    records = arrivals(study, 400, 2)
    lost = records.index[records.treatment == 1][:5]
    study.update(records.assign(repaid=records.repaid.mask(records.index.isin(lost))), final=True)
    data = study.data().query("wave == 2").set_index("id")
    kept = records.assign(repaid=records.repaid.mask(records.index.isin(lost))).set_index("id")
    assert data.query("treatment == 1")["repaid"].isna().sum() == len(lost) == 5
    assert sorted(data.index) == sorted(kept.index) and "control" in set(data["arm"])
    pd.testing.assert_frame_equal(
        data.loc[kept.index, list(kept)], kept, check_dtype=False, check_index_type=False
    )
    np.testing.assert_array_equal(data[OFFERS], study.offers(data.reset_index())[OFFERS])
