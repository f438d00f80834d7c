"""Offers on arrival, a few arms, and arms that were randomised elsewhere."""

import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from studying import IDS, OFFERS, ROSTER, START, applicants, arrivals, begin, lender, loans, profit

import abm
from abm import InputError
from abm._numerics.streams import Keyed
from abm.study import arms


def moved(**changes):
    """A lender whose rule has left the start, so that its next wave has a control group."""
    study = lender(**changes)
    study.update(arrivals(study, 2_000, 1), final=True)
    return study


def test_another_system_gets_the_same_offers_from_the_table_of_arms():
    study = moved()
    table = pd.read_csv(study.assign())
    ids = [*IDS, *(str(n) for n in range(1_000, 5_000))]
    found = study.offers(pd.DataFrame({"id": ids}))
    hashes = [hashlib.sha256(f"{table.salt[0]}:{each}".encode()).hexdigest() for each in ids]
    rows = [
        ((table.hash_from <= h) & (h <= table.hash_to)).argmax()
        for h in (int(h[:8], 16) for h in hashes[:200])
    ]
    np.testing.assert_array_equal(found[OFFERS][:200], table[OFFERS].iloc[rows])
    assert [study.offer(each) for each in IDS] == found[:200].to_dict("records")
    counts = found["arm"].value_counts()[table["arm"]]
    assert stats.chisquare(counts, table["share"] * len(ids)).pvalue > 1e-4
    assert table.set_index("arm").loc["control", ["share", *OFFERS]].tolist() == [0.2, *START]


def test_an_id_is_the_same_however_it_is_typed_and_in_any_process():
    study = lender()
    study.assign()
    assert study.offer(7) == study.offer(7.0) == study.offer(" 7 ") == study.offer(np.int64(7))
    assert study.offer("Zoe\u0308") == study.offer("Zoë")
    with pytest.raises(InputError, match="not blank"):
        study.offer(float("nan"))
    code = "import abm, json; print(json.dumps([abm.Study('s').offer(n) for n in range(3)]))"
    other = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    assert json.loads(other) == [study.offer(n) for n in range(3)]


def test_a_loaded_study_notices_the_next_wave():
    study = lender()
    with pytest.raises(InputError, match="No wave has gone out"):
        study.offer("a")
    study.assign()
    first = study.offer("a")
    abm.Study("s").assign()
    assert study.offer("a")["wave"] == 2 and study.offer("a", wave=1) == first


def test_a_wrong_hash_in_another_system_is_caught():
    study = lender()
    records = arrivals(study, 300, 1)
    stated = study.offers(records)["arm"].to_numpy()
    with pytest.raises(InputError, match="column 'arm': the hash of this id gives"):
        study.update(records.assign(arm=np.roll(stated, 1)), final=True)
    assert study.update(records.assign(arm=stated), final=True).complete


@pytest.mark.parametrize("roster", [False, True])
def test_people_who_return_keep_their_offer_and_are_not_learnt_from_twice(roster):
    study = lender(keep_offers=True)
    study.update(first := arrivals(study, 1_000, 1), final=True)
    people = applicants(900, 2)
    people.loc[:299, "id"] = first["id"][:300]
    study.assign(people[["id"]] if roster else None)
    now, then = study.offers(people), study.offers(people[:300], wave=1)
    np.testing.assert_array_equal(now[OFFERS][:300], then[OFFERS])
    assert (now["arm"] == "kept").tolist() == [True] * 300 + [False] * 600
    assert study.offer(people["id"][0]) == now.iloc[0].to_dict()
    wave = study.update(loans(people, now[OFFERS].to_numpy()), wave=2, final=True)
    assert wave.conflicts == 0 and sum(wave.samples[n][2] for n in wave.samples) == 600


@pytest.mark.parametrize("most", [1, 2, 3, 4, 8])
def test_no_wave_has_more_rules_than_arms(most):
    study = lender(arms=most)
    for wave in (1, 2, 3):
        records = arrivals(study, 1_000, wave)
        assert len(study.offers(records)[OFFERS].drop_duplicates()) <= most
        study.update(records, final=True)
    assert study.rule.tolist() != START.tolist()


def test_a_learner_that_needs_more_arms_is_refused():
    with pytest.raises(InputError, match="makes 4 distinct rules"):
        begin(arms=2).assign(ROSTER)


def test_the_offers_file_has_the_same_columns_in_every_wave():
    study = begin(capacity=0.5, start=[1], objective="revenue", learner="auto")
    first = pd.read_csv(study.assign(ROSTER))
    x = np.linspace(-1, 1, 200)
    study.update(ROSTER.assign(x=x, y=x, treatment=x > 0))
    second = pd.read_csv(study.assign(ROSTER))
    columns = ["id", "wave", "offer_x", "cutoff_shift", "expected_cutoff", "arm"]
    assert list(first) == list(second) == columns
    assert (
        np.ptp(second.expected_cutoff - second.cutoff_shift) < 1e-12 < np.ptp(second.cutoff_shift)
    )


@given(st.integers(1, 4), st.sampled_from([(-1, 1), (-1, 0, 0, 1), (-2, -1, 1, 2)]), st.booleans())
def test_the_listed_arms_are_those_that_an_offer_draws(directions, levels, alone):
    offer = abm.Offer(np.zeros(4), np.eye(4, directions), levels=levels, one_at_a_time=alone)
    listed, draws = arms.listed(offer), offer.draw(Keyed(1, 0, 20_000))
    found = arms.arm_of(listed, draws)
    np.testing.assert_array_equal(listed.draws[:, found], draws)
    assert len(set(listed.names)) == arms.count(offer)
    counts = np.bincount(found, minlength=len(listed.names))
    assert stats.chisquare(counts, 20_000 * listed.shares).pvalue > 1e-5


STRICT, LAX = np.array([-0.7, 1.1, 1.0, 0.5]), np.array([0.4, 1.3, 0.8, 0.5])


def trial(rules, shares, count=12_000, seed=0):
    chosen = np.array(rules)[np.random.default_rng(seed).choice(len(rules), count, p=shares)]
    return loans(applicants(count, seed), chosen).join(pd.DataFrame(chosen, columns=OFFERS))


@pytest.mark.parametrize(
    ("rules", "shares"),
    [([START, STRICT], [0.8, 0.2]), ([START, STRICT, LAX], [0.5, 0.3, 0.2]), ([LAX, STRICT], None)],
)
def test_champion_and_challengers_are_imported(rules, shares):
    study, results = lender(), trial(rules, shares)
    wave = study.update(results)
    means = (4 * results.repaid - 3).fillna(0).groupby(results.offer_intercept).mean()
    assert {round(arm["rule"][0], 9): arm["objective"] for arm in wave.arms} == pytest.approx(
        dict(means)
    )
    assert np.isnan(wave.gradient).all() and "found a difference" in wave.verdict
    span, move = np.transpose(rules) - START[:, None], study.rule.to_numpy() - START
    assert span @ np.linalg.lstsq(span, move)[0] == pytest.approx(move, abs=1e-9)
    assert profit(study.rule) > profit(START)


def test_imported_arms_can_wait_for_their_outcomes():
    study, whole, results = lender(), lender("whole"), trial([START, STRICT], None, 2_000)
    assert not study.update(results.assign(repaid="pending")).complete
    assert study.update(results[["id", "repaid"]]).next_rule == whole.update(results).next_rule


def test_one_file_can_import_several_waves():
    first, second = (trial([START, rule], None, 2_000, n) for n, rule in enumerate([STRICT, LAX]))
    study, apart = lender(), lender("apart")
    study.update(pd.concat([second.assign(wave=2), first.assign(wave=1)]))
    assert [apart.update(each).next_rule for each in (first, second)] == [*study.status().next_rule]
    study.undo()
    assert not study.history.assignments
