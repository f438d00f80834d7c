"""What a report says is true, is about everybody, and is explained."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import drawn_texts, explorer_data, numbers, read, table_under, words
from reported_worlds import LEARNER, world
from scipy import stats

import abm
from abm._io.page import panel
from abm.learning import LEARNERS
from abm.results.report import glossary
from abm.results.report.description import Description
from abm.scenario.loading import BUNDLED

HIRING = '''"""A firm hires by a test.

It has few jobs.

Terms:
    x_1: Test score, which candidates
        can cram for.
    jobs: the share who are hired
"""

import abm


class Candidate(abm.Agent):
    talent: float

    @classmethod
    def draw(cls, random):
        return cls(random.talent.normal())

    def truth(self):
        return self.talent

    def report(self, belief):
        return self.talent + 0.5 * belief.weights[0]

    def outcome(self, hired):
        return self.talent


class Guess(abm.Learner):
    """Keeps its rule, and thinks well of it.

    This paragraph is for programmers.
    """

    def tell(self, state, batch):
        gain = 0.125 * batch.period
        return state | {"gain": gain, "gain_low": gain - 0.375, "gain_high": gain + 0.375}


def scenario(jobs=0.25):
    return abm.Scenario(
        population=abm.Group(Candidate),
        policy=abm.Linear([1.0]),
        allocation=abm.Capacity(jobs),
        objective=lambda hired, talent: hired * (talent - 1) ** 2,
        statistics={"cramming": 2 * abm.Mean("manipulation", among="treatment")},
        constraints={"cramming": abm.Bound(high=0.75)},
        learners={"guess": Guess(), "fixed": abm.Learner()},
        collectors={"who": abm.WhoPays()},
        agents=240,
        periods=8,
    )
'''


@pytest.fixture(scope="module")
def hiring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hiring")
    (folder / "hiring.py").write_text(HIRING)
    abm.run(
        folder / "hiring.py", ["guess", "fixed"], replicates=2, oracle=False, out=folder / "out"
    )
    return abm.load(folder / "out")


@pytest.fixture(scope="module")
def hiring_page(hiring, tmp_path_factory):
    return abm.report(hiring, tmp_path_factory.mktemp("page") / "page.html")


def row_of(rows, label):
    return next(row for row in rows if next(iter(row.values())) == label)


def test_who_got_in_is_counted_over_everybody_and_both_phases_of_a_cycle():
    shares = []
    for periods in (30, 29):
        results = abm.run("admissions", "retrain", agents=2000, periods=periods, oracle=False)
        path = abm.report(results)
        assert f"all agents of periods {periods - 11} to {periods}, in one replicate" in words(path)
        assert "who got in by manipulating swings between" in words(path)
        assert "it swings to and fro" in words(path)
        rows = table_under(read(path), "Who got in")
        shares += numbers(row_of(rows, "retrain\ngamer")["Got in by manipulating"])
    agents = abm.trace(results, period=range(18, 30), group="gamer")
    gamed = (agents["treatment"] == 1) & (agents["honest_score"] < agents["cutoff"])
    assert shares[1] == pytest.approx(100 * gamed.mean(), abs=0.05)
    # The spans share eleven of twelve periods, and the phases differ by some 27 points.
    assert abs(shares[0] - shares[1]) < 1 < min(shares)
    assert row_of(rows, "retrain\neveryone")["Got in"] == "30.0%"
    naturals = row_of(rows, "retrain\nnatural")
    assert 0 < numbers(naturals["Distance moved"])[0] < 0.01
    assert naturals["Manipulated"] == naturals["Got in by manipulating"]


def test_the_last_rule_of_a_short_cycle_is_said_to_be_one_phase():
    results = abm.run("admissions", ["naive", "retrain"], agents=500, periods=6, oracle=False)
    said = words(abm.report(results, "page.html"))
    assert "retrain it swings to and fro" in said and said.count("swings to and fro") == 1


def test_who_got_in_and_who_pays_are_about_the_same_people():
    results = abm.run("credit", "retrain", agents=400, periods=8, replicates=3, oracle=False)
    html = read(abm.report(results))
    late = results.periods.query("period >= 5").groupby("replicate").mean(numeric_only=True)
    for section, group, heading, column, unit in (
        ("Who got in", "everyone", "Got in", "who_accepted", 100),
        ("Who got in", "everyone", "Cost of moving", "who_cost", 1),
        ("Who pays", "small line", "False rejection", "who_false_rejection__small line", 100),
    ):
        values = unit * late[column]
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
        shown = numbers(row_of(table_under(html, section), f"retrain\n{group}")[heading])
        assert shown == pytest.approx(expected, rel=1e-3, abs=0.051 * (unit == 100))
    assert html.count("Means over all agents of periods 5 to 8, in 3 replicates") == 2


def test_a_page_explains_the_scenario_its_learners_and_its_measures(hiring_page):
    text, html = words(hiring_page), read(hiring_page)
    for sentence in (
        "A firm hires by a test.",
        "It has few jobs.",
        "weighted sum of the reported test score (x_1)",
        "Test score, which candidates can cram for.",
        "There are seats for 25% of the agents",
        "a high mean over agents of hired × (talent − 1)², where hired is an agent's treatment",
        "The planner has to keep cramming at 0.75 or less.",
        "2 × (the mean of manipulation where treatment holds).",
        "Keeps its rule, and thinks well of it.",
        "Keeps the starting rule.",
        "the share who are hired",
        "No learner ends within the planner's bounds, so there is no winner.",
        "The last rule of guess breaks the bound on cramming by 0.25",
    ):
        assert sentence in text
    assert "for programmers" not in text
    assert {"Rule: weight on test score (x_1)", "Statistic: cramming"} <= set(drawn_texts(html))
    explained = set(re.findall(r"<dt>(.*?)</dt>", html))
    for section in ("Comparison", "Who got in", "Who pays"):
        _, *headings = table_under(html, section)[0]
        assert {each.partition(" from guess")[0] for each in headings} - {"Verdict"} <= explained
    assert table_under(html, "Statistics and bounds")[0] == {
        "Learner": "guess",
        "cramming": "1",
        "Periods with cramming out of bounds": "100.0%",
    }


def test_a_learners_own_estimate_of_its_gain_is_shown_with_its_interval(hiring_page):
    html = read(hiring_page)
    (row,) = table_under(html, "Learners&#39; own estimates")
    assert list(row.values()) == ["guess", "1\n0.625 to 1.375", "8", "2 of 2"]
    assert "Estimated gain: guess" in drawn_texts(html) and "Collectors" not in html


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.py")), ids=lambda path: path.stem)
def test_a_bundled_scenario_says_what_its_names_mean(path):
    results = abm.run(path, {"fixed": abm.Learner()}, agents=20, periods=1, oracle=False, trace=0)
    scenario, terms = abm.load_scenario(path), Description.of(results).terms
    groups = [group.name for group in scenario.population.groups]
    names = {"objective", *scenario.policy.features, *scenario.statistics}
    assert terms.keys() >= {*names, *results.manifest["settings"], *groups * (len(groups) > 1)}


def test_every_learner_has_a_sentence():
    assert all("no description" not in glossary.learner(name, None) for name in LEARNERS)


@pytest.mark.parametrize("fate", ["is gone", "has changed"])
def test_without_its_scenario_a_page_says_what_it_cannot_show(cli, hiring_page, fate):
    Path("hiring.py").write_text(HIRING)
    abm.run("hiring.py", ["guess", "fixed"], replicates=2, oracle=False, out="out")
    Path("hiring.py").write_text(HIRING + "\n")
    if fate == "is gone":
        Path("hiring.py").unlink()

    printed = cli("report", "out")
    assert printed.code == 0 and fate in printed.err
    text = words(printed.out.strip())
    assert "who got what cannot be shown" in text and f"hiring.py {fate}" in text
    assert "A firm hires by a test." in text and "hired × (talent − 1)²" in text
    assert "Who pays" in text and str(Path.cwd()) not in text
    views = explorer_data(printed.out.strip())["views"]
    assert {(view["among"], view["of"]) for view in views} == {(200, 240)}

    printed = cli("report", "out", "--scenario", "out/scenario.py")
    assert table_under(read(printed.out.strip()), "Who got in") == table_under(
        read(hiring_page), "Who got in"
    )
    assert "no scenario file" in cli("report", "out", "--scenario", "elsewhere.py").err


@pytest.mark.parametrize("trace", [0, "all"])
def test_everybody_is_counted_whoever_was_stored(hiring_page, trace):
    Path("hiring.py").write_text(HIRING)
    learners = ["guess", "fixed"]
    abm.run("hiring.py", learners, replicates=2, oracle=False, trace=trace, out="out")
    if trace == "all":
        Path("hiring.py").unlink()
    usual, path = hiring_page, abm.report("out")
    assert table_under(read(path), "Who got in") == table_under(read(usual), "Who got in")
    rankings = [[view["rankings"] for view in explorer_data(p)["views"]] for p in (usual, path)]
    assert rankings[0] == rankings[1]


def test_people_who_come_out_differently_now_are_not_shown(monkeypatch):
    monkeypatch.setenv("MEAN_TALENT", "0")
    drawn = "normal(float(__import__('os').environ['MEAN_TALENT']))"
    Path("hiring.py").write_text(HIRING.replace("normal()", drawn))
    abm.run("hiring.py", "fixed", oracle=False, trace=0, out="out")
    monkeypatch.setenv("MEAN_TALENT", "0.1")
    text = words(abm.report("out"))
    assert "another objective than the run recorded" in text and "Got in by" not in text
    assert "These results hold no agents" in text


def test_code_that_came_with_a_folder_is_not_run_unasked(hiring):
    folder = Path(shutil.copytree(hiring.folder, "mailed"))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["file"]["path"] = "mailed/scenario.py"
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert "is run only if you name it" in words(abm.report(folder))


def test_scattered_points_get_ranked_effects_and_are_not_drawn_as_a_grid():
    # Nobody's report depends on `turnover` here, since nobody carries anything over.
    ranges = {"turnover": (0.5, 1), "ability": (0.1, 6)}
    options = {"samples": 8, "replicates": 3, "workers": 0, "oracle": False}
    results = abm.sweep(world, ranges=ranges, learners="naive", **options)
    points = results.runs.groupby("ability", sort=False)["realised_objective"].mean()
    html = read(abm.report(results, "page.html", at={"ability": f"{points.index[2]:.6g}"}))
    assert re.search(rf"<option selected>[^<]*ability = {points.index[2]:.6g}<", html)
    assert "Each dot is a point" in html and "Darker is worse" not in html
    assert len(table_under(html, "Every point")) == 8

    rows, effects = table_under(html, "Which settings matter"), results.effects().loc["naive"]
    assert [row["Setting"] for row in rows] == ["ability", "turnover"]
    shown = np.array([numbers(row["Effect under naive"]) for row in rows])
    assert shown == pytest.approx(effects[["effect", "low", "high"]].to_numpy(), rel=1e-3)
    drawn = abm.plots.effects(results, ax=panel()).lines[0].get_xdata()
    assert list(drawn) == list(effects["effect"])

    x, y = abm.plots.sensitivity(results, "ability", ax=panel()).lines[0].get_data()
    assert np.c_[x, y].astype(float) == pytest.approx(points.reset_index().to_numpy())
    with pytest.raises(abm.InputError, match="scattered"):
        abm.plots.heatmap(results)


def test_points_that_cannot_be_ranked_say_so():
    points = pd.DataFrame({"ability": [1, 2], "size": [1, 2]})
    results = abm.sweep(world, points=points, learners="naive", workers=0, oracle=False)
    assert "The settings are not ranked. The points cannot" in words(abm.report(results, "a.html"))


def test_thousands_of_runs_and_many_features_make_a_small_page():
    one = abm.run(world, ["naive", LEARNER], settings={"size": 30}, agents=300, oracle=False)
    random, records = np.random.default_rng(0), []
    for run in range(3000):
        record = one.records[run % 2]
        row = {
            "run": run,
            "a": run // 2 % 50,
            "b": run // 100,
            "realised_objective": random.normal(),
        }
        records.append(record._replace(row=record.row | row))
    manifest = one.manifest | {"grid": {"a": list(range(50)), "b": list(range(30))}}
    runs = pd.DataFrame([record.row for record in records])
    path = abm.report(replace(one, manifest=manifest, runs=runs, records=records), "big.html")
    assert path.stat().st_size < 4e6
    html = path.read_text(encoding="utf-8")
    assert "These are 1,000 of 1,500 points" in html
    assert "Of 30 features, these 8 are gamed most" in html
    assert html.count("<template>") == 1000


def test_one_period_of_the_oracle_alone():
    results = abm.run("pricing", "oracle", agents=20, periods=1, trace=0)
    results.manifest["planned"] = 3  # as if it had been interrupted
    path = abm.report(results)
    assert path.parent.parent == Path("outputs")
    assert "Of 3 runs, 2 not done." in words(path) and "all agents of period 1," in words(path)


def test_mistakes_get_one_message(cli, hiring):
    folder = hiring.folder
    Path("paper.html").write_text("mine")
    Path(shutil.copytree(folder, "damaged"), "agents.parquet").write_text("half a file")
    Path("study.toml").touch()
    for arguments, message in [
        ([".", "--at", "seats=0.3"], "is a field study"),
        (["nowhere"], "holds no results"),
        (["damaged"], "Cannot read"),
        ([folder, "--out", "paper.html"], "not overwritten"),
        ([folder, "--out", folder / "runs.parquet"], "not overwritten"),
        ([folder, "--at", "seats=0.3"], "Unknown grid key"),
    ]:
        printed = cli("report", *arguments)
        assert (printed.code, printed.out) == (1, "")
        assert message in printed.err
    assert Path("paper.html").read_text() == "mine"
