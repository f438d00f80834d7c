"""`abm reproduce`: what counts as agreeing, the items themselves, and what is written."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abm
from abm._numerics.blocks import computing
from abm.experiments import reproduction
from abm.experiments.reproduction import (
    cutoffs,
    findings,
    gradients,
    munro,
    populations,
    survey,
    theorems,
)
from abm.experiments.reproduction.context import Context
from abm.experiments.reproduction.findings import Estimate


def results(item, *arguments):
    context = Context(None, quick=True)
    item(context, *arguments)
    return context.finish().set_index("result")


def test_an_exact_figure_agrees_only_within_its_rounding():
    verdicts = [findings.printed("", "0.250", Estimate(x)).agrees for x in (0.2504, 0.2506, np.nan)]
    assert verdicts == [True, False, False]


def test_a_published_run_from_our_own_distribution_nearly_always_agrees():
    draws = np.random.default_rng(0).normal(size=(4_000, 9))

    def share(shift):
        rows = (findings.printed("", f"{d[0] + shift:.6f}", findings.mean(d[1:]), 8) for d in draws)
        return np.mean([row.agrees for row in rows])

    assert share(0) == pytest.approx(0.9973, abs=4 * math.sqrt(0.0027 / 4_000))
    assert share(10) < 0.01


def test_a_claim_needs_more_than_the_right_sign():
    assert [findings.above("", "", Estimate(x, 1.0)).agrees for x in (2, 4)] == [False, True]
    assert [findings.below("", "", Estimate(x, 1.0)).agrees for x in (-2, -4)] == [False, True]


@pytest.mark.parametrize(
    ("item", "known"),
    [
        (munro.classification, {"regret of retraining's fixed point": 1.125427 - 1.116763}),
        (munro.pricing, {"regret, naive": 48.44, "regret, iterative": 0.258}),
        (theorems.consistency, {"gradient's error ∝ n^a: a": -0.25}),
        (theorems.regret, {}),
        (cutoffs.paths, {"finite path's distance ∝ n^a: a": -0.5}),
        (cutoffs.sample_size, {}),
        (gradients.naturals_and_gamers, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_items_agree_with_the_papers_and_with_known_values(item, known):
    with computing():
        found = results(item)
    assert found["agrees"].all(), found
    for name, value in known.items():
        assert found["ours"][name] == pytest.approx(value, abs=4 * found["se"][name])


def test_the_authors_steps_reach_the_optimum_from_announced_equilibria():
    world = populations.population(2, 0)
    inner = abm.Equilibrium(perturbation=0.1, cutoff_perturbation=0.5)
    field = populations.Oracle(world).field()
    model = abm.Simulation(world, populations.AsPublished(inner=inner, field=field), agents=50_000)
    model.run(40)
    table = model.table()
    assert table["expected_cutoff"][0] == pytest.approx(8.6816, abs=1e-3)
    assert math.atan2(*model.offers[1].params[::-1]) == pytest.approx(
        0.5 * table["gradient_weight_2"][0]
    )
    assert field.steady_state(abm.Offer(model.offers[-1].params)).objective > 1.614589 - 0.002


def test_the_survey_gives_table_3(shared):
    found = results(survey.income, shared("income_survey"))
    differing = found[~found["agrees"]]
    assert differing["ours"].tolist() == pytest.approx([996.217, -30.9684], abs=1e-3)
    assert found["se"]["gradient, car"] == pytest.approx(16.84, abs=0.005)
    assert (differing["note"] != "").all()
    assert found["ours"]["MSE, naive less iterative"] == pytest.approx(977.60 - 831.68, abs=0.02)


def test_a_survey_that_is_not_the_papers_disagrees():
    random = np.random.default_rng(0)
    for name in ("baseline_fit", "baseline_test", "wave1", "wave1_test", "wave2_test"):
        table = pd.DataFrame(random.normal(size=(200, 3)), columns=["age", "education", "car"])
        table["income"] = 5 + table.sum(axis=1) + random.normal(size=200)
        for feature in ("age", "education", "car") if name == "wave1" else ():
            table[f"sign_{feature}"] = random.choice([-1, 1], 200)
        table.to_csv(f"{name}.csv", index=False)
    found = results(survey.income, Path())
    assert found["ours"]["ols, car"] == pytest.approx(1, abs=4 * found["se"]["ols, car"])
    assert not found["agrees"]["ols, car"]


def test_the_command_writes_figures_data_and_the_table(cli, monkeypatch):
    monkeypatch.setattr(reproduction, "EXPERIMENTS", (cutoffs.best_response,))
    rows = cli("reproduce", "--quick", "--out", "papers", "--json").json()
    assert [row["agrees"] for row in rows] == [True, True]
    written = json.loads(Path("papers/results.json").read_text())
    assert written["complete"] and written["results"] == rows
    figure = {f"sahoo-wager-best-response.{kind}" for kind in ("png", "pdf", "csv")}
    table = {f"results.{kind}" for kind in ("csv", "json", "html")}
    assert {path.name for path in Path("papers").iterdir()} == figure | table
    assert "never overwritten" in cli("reproduce", "--out", "papers").err
    assert "2 of 2 agree" in cli("reproduce").out


def test_an_interrupted_run_keeps_what_is_finished_and_says_so(cli, monkeypatch):
    def interrupted(context):
        raise KeyboardInterrupt

    monkeypatch.setattr(reproduction, "EXPERIMENTS", (cutoffs.best_response, interrupted))
    printed = cli("reproduce", "--out", "papers")
    assert printed.code == 130
    assert "2 result(s) and 1 figure(s) that were finished are in papers" in printed.err
    kept = json.loads(Path("papers/results.json").read_text())
    assert (kept["complete"], len(kept["results"])) == (False, 2)
    assert "cut short" in Path("papers/results.html").read_text()


def test_a_missing_survey_is_refused_before_any_work(cli):
    printed = cli("reproduce", "--survey", "nowhere", "--out", "papers")
    assert printed.code == 1 and "nowhere" in printed.err
    assert not Path("papers").exists()
