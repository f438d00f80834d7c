"""A study's waves: offers go out, results come back, and rules are evaluated."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import IDS, ROSTER, answers, begin, contents

import abm
from abm import InputError
from abm._numerics import blocks
from abm.tables import read_table


def test_asking_again_gives_the_same_file():
    study = begin()
    first = study.assign(ROSTER, "a.csv").read_bytes()
    study.assign(ROSTER).unlink()
    assert study.assign(ROSTER[::-1], "b.csv").read_bytes() == first
    with pytest.raises(InputError, match="another roster"):
        study.assign(ROSTER[1:])


def test_ids_are_not_handed_on_in_a_guessed_code_page():
    Path("r.csv").write_bytes("id\nИванов\nПетрова\nСидоров\nКузнецов\n".encode("cp1251"))
    with pytest.raises(InputError, match=r"row 2, column 'id'.*Save it as CSV UTF-8"):
        begin().assign("r.csv")


@pytest.mark.parametrize("keeps_apostrophes", [True, False])
def test_formulas_stay_text_and_still_join(keeps_apostrophes):
    study = begin()
    results = answers(study)
    raw = pd.read_csv(study.assign(ROSTER), dtype=str, na_filter=False)
    assert raw["id"][:5].tolist() == ["007", "7", "'=1+1", "'-3", "NA"]
    back = raw.assign(x=results["x"], y=results["y"])
    (back if keeps_apostrophes else back.assign(id=IDS)).to_csv("r.csv", index=False)
    assert study.update("r.csv").answered == len(IDS)


def cell(row, column, value):
    def change(table):
        table = table.astype(object)
        table.loc[row, column] = value
        return table

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cell(9, "id", "007"), "row 11, column 'id': '007' is also in row 2"),
        (cell(9, "id", "stranger"), "row 11, column 'id': 'stranger' is not in"),
        (cell(9, "id", "07"), "The roster has '007'"),
        (cell(9, "id", "1.23457E+15"), "row 11, column 'id': .* has rounded"),
        (cell(9, "id", None), "row 11, column 'id': there is no value"),
        (cell(20, "y", "lots"), "row 22, column 'y': 'lots' is no number"),
        (cell(20, "y", 1e200), "row 22, column 'y': the objective is not finite"),
        (lambda t: t.drop(columns="x"), "no column 'x'"),
        (lambda t: t.drop(columns="id"), "no column 'id'"),
        (lambda t: t.assign(y=np.nan), "emptiest column is 'y'"),
        (lambda t: t.assign(wave=2), "row 2, column 'wave': this is from wave 2"),
        (lambda t: t.assign(offer_x=3.0), "row 2, column 'offer_x': 3 is not the"),
        (lambda t: t.assign(sign_x=1), "their own randomisation"),
        (lambda t: t[:3], "needs at least 4"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_a_refusal_names_the_place_and_changes_nothing(spoil, message):
    study = begin()
    spoil(answers(study)).to_csv("r.csv", index=False)
    before = contents()
    with pytest.raises(InputError, match=message):
        study.update("r.csv")
    assert contents() == before


@pytest.mark.parametrize("decimals", [2, 3, 4, 6])
def test_offers_come_back_as_a_spreadsheet_shows_them(decimals):
    settings = {"start": [0.0123456, 1], "learner": abm.Iterative(perturbation=[0, 0.1])}
    study = begin(**settings)
    offers = read_table(study.assign(ROSTER)).round(decimals)
    results = answers(study).assign(**offers.filter(like="offer").to_dict("list"))
    with pytest.raises(InputError, match=r"0\.0124 is not the 0\.0123456"):
        study.update(results.assign(offer_intercept=0.0124))
    wanted = study.update(results).next_rule
    assert begin("imported", **settings).update(results).next_rule == pytest.approx(wanted)


def test_blocks_change_neither_the_digest_nor_the_gradient(monkeypatch):
    study, twin = begin(), begin("twin")
    whole = study.update(answers(study))
    monkeypatch.setattr(blocks, "BLOCK", 64)
    cut = twin.update(answers(twin))
    assert cut.digest == whole.digest
    assert cut.gradient + cut.gradient_se == pytest.approx(whole.gradient + whole.gradient_se)


def test_a_wave_is_not_applied_twice():
    study = begin()
    results = answers(study)
    study.update(results)
    results[::-1].to_csv("again.csv", sep=";", decimal=",", float_format="%.15g", index=False)
    for _ in ("with no wave waiting", "with the next one waiting"):
        with pytest.raises(InputError, match="wave 1, which is applied already"):
            study.update("again.csv")
        study.assign(ROSTER)
    assert study.update(results, same_answers=True).wave == 2


def test_those_who_did_not_answer_are_counted():
    study = begin()
    wave = study.update(cell(0, "y", None)(answers(study))[:-10])
    assert (wave.people, wave.answered, wave.incomplete) == (200, 189, 1)
    assert "10 did not respond, and 1 left a blank or dropped out" in wave.response


def test_dropout_that_depends_on_the_offer_is_reported():
    study = begin()
    results, low = answers(study), read_table(study.assign(ROSTER))["offer_x"].to_numpy() < 1
    wave = study.update(results[~low | (np.arange(len(low)) % 2 == 0)])
    assert wave.dropout_p < 1e-6 and "Warning: dropout depends" in wave.response


def test_imported_rules_and_signs_match_an_assigned_wave():
    study = begin()
    results, offers = answers(study), read_table(study.assign(ROSTER))
    wanted = study.update(results)
    rules = {name: offers[name].to_numpy() for name in ("offer_intercept", "offer_x")}
    signs = {
        "sign_intercept": np.sign(rules["offer_intercept"]),
        "sign_x": np.sign(rules["offer_x"] - 1),
    }
    other = abm.Iterative(perturbation=0.3)
    for found in (
        begin("a").update(results.assign(**signs)),
        begin("b", learner=other).update(results.assign(**signs), perturbation=0.1),
        begin("c", learner=other).update(results.assign(**rules).drop(columns="id")),
    ):
        assert found.next_rule == pytest.approx(wanted.next_rule, rel=1e-12)
    with pytest.raises(InputError, match="several arms change the same parameter"):
        begin("d", start=[0, 1.04]).update(results.assign(**rules))
    with pytest.raises(InputError, match="column 'offer_x': this rule was offered to 1 of"):
        begin("f").update(results.assign(offer_x=np.linspace(0.5, 1.5, len(results))))
    with pytest.raises(InputError, match="No wave is waiting"):
        begin("e").update(results)


def test_the_rejected_need_no_outcome_if_the_objective_does_not():
    loans = pd.DataFrame({"x": [-1, -2, 1, 2, 3], "y": [None, None, 4, 2, None]})
    found = begin(objective="revenue", threshold=0).evaluate(loans)
    assert (found.objective, found.answered, found.incomplete) == (1.5, 4, 1)
    with pytest.raises(InputError, match="blank for everybody who was not accepted"):
        begin("t", objective="column:y", threshold=0).evaluate(loans)


def test_evaluation():
    study = begin()
    found = study.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [2, 2, 5]}))
    assert (found.objective, found.objective_se) == pytest.approx((-5 / 3, math.sqrt(13) / 3))
    results = answers(study)
    study.update(results)
    with pytest.raises(InputError, match="from which this rule was learnt"):
        study.evaluate(results)
    with pytest.raises(InputError, match="no rule after wave 2"):
        study.evaluate(results, after=2)


def test_the_commands(cli):
    def run(*arguments):
        printed = cli("study", *arguments)
        assert printed.code == 0, printed.err
        return printed

    run("example")
    baseline = "--baseline", "baseline.csv", "--seed", 0
    run("init", "--features", "age,savings", "--outcome", "income", *baseline)
    run("pretend", "<b>before.csv")
    before = run("evaluate", "<b>before.csv", "--json").json()
    for wave in (1, 2, 3, 4):
        assert run("assign", "roster.csv", "--json").json()["wave"] == wave
        run("pretend", f"{wave}.csv")
        assert "people answered" in run("update", f"{wave}.csv").out
    run("pretend", "after.csv")
    after = run("evaluate", "after.csv", "--json").json()
    assert after["objective"] - before["objective"] > 5 * before["objective_se"]
    assert "after wave 4" in run("status").out
    assert "results of wave 4 were taken back" in run("undo").out
    assert len(run("status", "--json").json()["waves"]) == 3
    assert cli("report", ".").code == 0
    html = Path("report.html").read_text()
    assert "&lt;b&gt;before.csv" in html and "<b>before" not in html
    assert "not a study" in cli("study", "status", "-s", "nowhere").err
