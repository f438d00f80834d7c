"""Reports of every kind of results, opened in headless Chromium with the network cut off."""

import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reported_allocations
from pages import drawn_texts
from playwright.sync_api import sync_playwright
from scipy import stats

import abm

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
LEARNER, GROUP, FEATURE = "_mine $x^$", "</script><b>rich", "<i>$a$ &amp; {{ 7 }}"


class Person(abm.Agent):
    skill: abm.Vector
    ability: float

    @classmethod
    def draw(cls, random, size=1, ability=1.0):
        return cls(random.skill.normal(size=size), random.ability.uniform(0, ability))

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill + self.ability * belief.weights

    def outcome(self, prediction):
        return self.skill[0]


def world(kind: str = "plain", size: int = 1, ability: float = 1.0, turnover: float = 1.0):
    if kind == "broken" and ability > 1:
        raise ValueError("<b>no such world</b>")
    people = abm.Group(Person, size=size, ability=ability)
    features = [FEATURE, *(f"x{number}" for number in range(1, size))]
    return abm.Scenario(
        population=abm.Mixture(**{GROUP: (0.5, people), "_poor": (0.5, people)}),
        policy=abm.Linear(intercept=0.0, weights=[0.5] * size, features=features),
        objective=lambda prediction, skill: -((skill - prediction) ** 2),
        collectors={"who": abm.WhoPays(), "$top$": lambda period: period.batch.score.max()},
        learners={LEARNER: abm.Retrain()},
        turnover=turnover,
        agents=60,
        periods=3,
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def opened(browser, path, width=1280):
    """The page, which must ask for nothing but itself, log nothing, and fit the screen."""
    address, requests, errors = Path(path).resolve().as_uri(), [], []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        context.route(lambda url: url != address, lambda route: route.abort())
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(address)
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


@pytest.fixture(scope="module")
def admissions(tmp_path_factory):
    out = tmp_path_factory.mktemp("admissions")
    learners = ["naive", "retrain"]
    abm.run("admissions", learners, agents=150, periods=4, replicates=3, threads=1, out=out)
    return abm.load(out), abm.report(out)


def numbers(text):
    return [float(n.replace("−", "-")) for n in re.findall(r"−?\d+\.?\d*(?:e−\d+)?", text)]


def listed(page):
    return [int(text) for text in page.locator("#agents tbody button").all_inner_texts()]


def explorer_data(path):
    html = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="explorer-data">(.*?)</script>', html)[1])


@pytest.mark.parametrize("width", [1280, 360])
def test_the_explorer_sorts_filters_and_tells_a_story(browser, admissions, width):
    results, path = admissions
    with opened(browser, path, width) as page:
        page.select_option("#learner", "naive")
        page.select_option("#period", "2")
        agents = results.agents.query("run == 0 and period == 2").set_index("agent")
        assert listed(page)[:20] == list(agents["manipulation"].nlargest(20).index)
        page.click("#sort-score")
        assert listed(page)[:20] == list(agents["score"].nlargest(20).index)
        page.click("#sort-score")
        assert listed(page)[:20] == list(agents["score"].nsmallest(20).index)
        page.select_option("#group", "gamer")
        assert set(listed(page)) == set(agents.query("group == 'gamer'").index)

        number = agents.query("group == 'gamer' and honest_score < cutoff < score").index[0]
        page.locator("#agents tbody").get_by_role("button", name=str(number), exact=True).click()
        assert page.inner_text("#story h3") == f"Agent {number} · gamer"
        story = page.locator("#story p").first.inner_text()
        assert "got in, which the truth would not have done" in story
        told = ["manipulation", "cost", "honest_score", "score", "cutoff"]
        assert numbers(story)[:5] == pytest.approx(list(agents.loc[number, told]), rel=1e-3)
        assert "History" not in page.inner_text("#story")

        page.select_option("#learner", "retrain")
        assert page.inner_text("#story h3") == f"Agent {number} · gamer"
        assert page.locator("#story p").first.inner_text() != story


@pytest.mark.parametrize(
    ("kind", "treatment", "said", "unsaid"),
    [
        ("awards", 0.5, ["lowest cutoff", ", got in", "The treatment was 0.5."], "did not"),
        ("grant", 1, ["did not get in", "The treatment was 1."], "lowest"),
        ("fine", -1, ["The treatment was −1."], " in"),
    ],
)
def test_the_explorer_tells_what_an_own_allocation_gave(browser, kind, treatment, said, unsaid):
    results = abm.run(reported_allocations.scenario(kind), "fixed", oracle=False)
    number = abm.trace(results, where=f"treatment == {treatment}")["agent"].iloc[0]
    with opened(browser, abm.report(results)) as page:
        page.locator("#agents tbody").get_by_role("button", name=str(number), exact=True).click()
        story = page.locator("#story p").first.inner_text()
        assert all(words in story for words in said) and unsaid not in story
        assert page.inner_text("#sort-treatment").startswith("Treatment")


def test_the_comparison_has_paired_intervals(browser, admissions):
    results, path = admissions
    regrets = results.runs.pivot(index="replicate", columns="learner", values="regret")
    paired = stats.ttest_rel(regrets["naive"], regrets["retrain"]).confidence_interval()
    own = stats.ttest_1samp(regrets["retrain"], 0).confidence_interval()
    with opened(browser, path) as page:
        assert page.inner_text(".lead").startswith("retrain had the lowest regret")
        best, other = (
            row.locator("td") for row in page.locator("table").first.locator("tbody tr").all()
        )
        assert numbers(best.nth(1).inner_text())[1:] == pytest.approx(own, rel=1e-3)
        assert numbers(other.nth(2).inner_text())[1:] == pytest.approx(paired, rel=1e-3)
        sections = ["Comparison", "Paths", "Manipulation", "Who got in", "Explorer"]
        assert page.locator("h2").all_inner_texts()[:5] == sections


def test_returning_agents_with_odd_names_and_no_oracle(browser):
    settings = {"turnover": 0.1}
    results = abm.run(
        world, [LEARNER], settings=settings, periods=6, trace="all", oracle=False, out="run"
    )
    path = abm.report(results)
    drawn = drawn_texts(path.read_text(encoding="utf-8"))
    assert {LEARNER, GROUP, "_poor", f"Feature: {FEATURE}", "$top$"} <= set(drawn)
    assert "Regret" not in drawn
    with opened(browser, path, 360) as page:
        assert page.inner_text(".lead").startswith(f"The realised objective of {LEARNER} was")
        assert {"Who pays", "Collectors"} <= set(page.locator("h2").all_inner_texts())
        page.select_option("#group", GROUP)
        veteran = results.agents.query("group == @GROUP").groupby("agent").size().idxmax()
        page.locator("#agents tbody").get_by_role("button", name=str(veteran), exact=True).click()
        story = page.inner_text("#story")
        assert all(text in story for text in (GROUP, FEATURE, "History"))
        assert page.locator("b, i:not(.dot)").count() == 0


def test_a_sweep_with_text_values_and_failed_runs(browser, cli):
    grid = {"kind": ["plain", "broken", "$<b>$"], "ability": [0.5, 2], "size": [1, 2]}
    with pytest.warns(UserWarning, match="failed"):
        results = abm.sweep(world, grid, ["naive", LEARNER], trace=20, workers=0, out="sweep")
    printed = cli("report", "sweep", "--at", "size=2", "--at", "kind=$<b>$")
    assert printed.code == 0, printed.err
    path = Path(printed.out.strip())
    assert {"$<b>$", "n/a"} <= set(drawn_texts(path.read_text(encoding="utf-8")))
    means = results.runs.set_index([*grid, "learner"])["regret"].unstack()
    wins = means.idxmin(axis="columns").value_counts()
    with opened(browser, path) as page:
        assert f"at {wins.max()} of the grid's 10 points" in page.inner_text(".lead")
        assert page.inner_text(".warning").startswith("Of 24 runs, 4 failed.")
        page.get_by_text("The runs that failed").click()
        assert "<b>no such world</b>" in page.locator("details").first.inner_text()
        assert page.input_value("#point") == "kind = $<b>$, ability = 0.5, size = 2"
        assert "x1" in page.inner_text("#story")
        page.select_option("#point", "kind = plain, ability = 0.5, size = 1")
        assert "x1" not in page.inner_text("#story")
        assert page.locator("b").count() == 0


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
    assert "the first 1,000 of 3,000 rows" in html
    assert "Of 30 features, these 8 are gamed most" in html
    assert min(view["size"] for view in explorer_data(path)["views"]) >= 100


def test_one_period_of_the_oracle_alone_with_no_agents_stored():
    results = abm.run("pricing", "oracle", agents=20, periods=1, trace=0)
    results.manifest["planned"] = 3  # as if it had been interrupted
    path = abm.report(results)
    assert path.parent.parent == Path("outputs")
    html = path.read_text(encoding="utf-8")
    assert "These results hold no agents" in html
    assert "Of 3 runs, 2 not done." in html


def test_mistakes_get_one_message(cli, admissions):
    folder = admissions[0].folder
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
