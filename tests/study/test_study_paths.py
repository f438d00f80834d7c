"""A simulation driven through a study's files follows the path of `abm.run`, bit for bit."""

import numpy as np
import pandas as pd
import pytest

import abm
from abm.scenario.loading import Setup
from abm.tables import numbers, read_table, write_csv

PEOPLE, WAVES, SEED = 400, 6, 11
PRICING = {"features": ["searches"], "objective": "revenue", "start": [5.0, 0.4], "floor": 0}
ADMISSIONS = {
    "features": ["x1", "x2"],
    "objective": "column:outcome",
    "start": [1, 0],
    "capacity": 0.3,
    "noise": 3.53,
}


def simulate(scenario, learner):
    model = abm.Simulation(scenario, learner, agents=PEOPLE, seed=SEED)
    first_cutoff, batches, path = model.timeline.first_cutoff, [], []
    for _ in range(WAVES):
        model.run(1)
        batches.append(model.period.batch)
        path.append(model.planner.state["params"].tolist())
    assert len({tuple(params) for params in path}) > 2
    return first_cutoff, batches, path


def results_of(batch, features):
    columns = dict(zip(features, batch.reports, strict=True)) | {"outcome": batch.outcome}
    if batch.cutoff is not None:
        columns |= {"score": batch.score, "treatment": batch.treatment}
    return pd.DataFrame(columns)


def begin(settings, learner, cutoff):
    cutoff = cutoff if "capacity" in settings else None
    abm.Study.init("s", outcome="outcome", learner=learner, seed=SEED, cutoff=cutoff, **settings)


@pytest.mark.parametrize(
    ("name", "learner", "settings"),
    [
        ("pricing", "iterative", PRICING),
        ("classification", "auto", {"features": ["clicks"], "start": [0, 1]}),
        ("classification", "iterative", {"features": ["clicks"], "start": [0, 1]}),
        ("classification", "retrain", {"features": ["clicks"], "start": [0, 1]}),
        ("admissions", "equilibrium", ADMISSIONS),
        ("admissions", "auto", ADMISSIONS),
    ],
)
def test_assigned_waves(name, learner, settings):
    setup = Setup(name)
    cutoff, batches, path = simulate(setup.scenario, setup.learners[learner])
    begin(settings, setup.learners[learner], cutoff)
    follow(batches, path)


@pytest.mark.parametrize(
    ("name", "learner"), [("pricing", "auto"), ("pricing", "retrain"), ("classification", "auto")]
)
def test_a_study_begun_from_the_scenario(name, learner, cli):
    options = ["--scenario", name, "-l", learner, "--seed", SEED, "--set", "max_ability=2"]
    options += ["--set", "keep_signs=false"]
    assert cli("study", "init", "s", *options).code == 0
    setup = Setup(name, {"max_ability": 2})
    follow(*simulate(setup.scenario, setup.learners[learner])[1:])


def test_a_scenario_hands_over_its_capacity_and_learner(cli):
    options = "--scenario admissions -l equilibrium --set seats=0.2 --set equilibrium.step=0.7"
    assert cli("study", "init", "s", *options.split(), "--features", "maths,essay").code == 0
    found = abm.Study("s").settings
    assert (found.capacity, found.noise, found.features) == (0.2, 3.53, ["maths", "essay"])
    assert found.learner["step"] == 0.7


def follow(batches, path):
    ids = [f"{n:04}" for n in range(PEOPLE)]
    write_csv(pd.DataFrame({"id": ids}), "roster.csv")
    for batch, params in zip(batches, path, strict=True):
        offers = read_table(abm.Study("s").assign("roster.csv"))
        rules = [numbers(offers, column) for column in offers if column.startswith("offer_")]
        np.testing.assert_array_equal(rules, batch.offers)
        if batch.cutoff is not None:
            told = batch.expected_cutoff + batch.shifts
            np.testing.assert_array_equal(offers["expected_cutoff"], told)
        results = results_of(batch, abm.Study("s").settings.features).assign(id=ids)
        write_csv(results.sample(frac=1, random_state=0), "results.csv")
        assert abm.Study("s").update("results.csv").next_rule == params


@pytest.mark.parametrize("form", ["draws", "rules"])
@pytest.mark.parametrize("learner", ["equilibrium", "auto"])
def test_imported_waves_of_a_mixture(learner, form):
    setup = Setup("admissions")
    cutoff, batches, path = simulate(setup.scenario, setup.learners[learner])
    begin(ADMISSIONS, setup.learners[learner], cutoff)
    for batch in batches:
        offers = {f"draw_{j + 1}": z for j, z in enumerate(batch.draws)}
        if form == "rules":
            offers = {"offer_x1": batch.offers[0], "offer_x2": batch.offers[1]}
            offers["cutoff_shift"] = batch.shifts
        write_csv(results_of(batch, ["x1", "x2"]).assign(**offers), "results.csv")
        abm.Study("s").update("results.csv")
    assert abm.Study("s").status()["next_rule"].tolist() == path


def test_the_path_is_that_of_a_run():
    setup = Setup("pricing")
    run = abm.run("pricing", "iterative", agents=PEOPLE, periods=WAVES, seed=SEED, threads=1)
    assert (
        list(run.runs["params"][0]) == simulate(setup.scenario, setup.learners["iterative"])[2][-1]
    )
