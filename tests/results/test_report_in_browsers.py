"""Reports opened from their files in headless Chromium and Firefox."""

from dataclasses import replace

import browsers
import pandas as pd
import pytest
import reported_allocations
from pages import drawn_texts, numbers, read
from reported_worlds import FEATURE, GROUP, LEARNER, world
from scipy import stats

import abm
from abm._io.page import Cell, Page


@pytest.fixture(scope="module", params=browsers.NAMES)
def browser(request):
    with browsers.launched(request.param) as launched:
        yield launched


def reported(factory, results):
    return results, abm.report(results, factory.mktemp("report") / "report.html")


@pytest.fixture(scope="module")
def admissions(tmp_path_factory):
    sizes = {"agents": 600, "periods": 4, "replicates": 3, "threads": 1}
    return reported(tmp_path_factory, abm.run("admissions", ["naive", "retrain"], **sizes))


@pytest.fixture(scope="module")
def improvement(tmp_path_factory):
    learners, sizes = ["naive", "iterative"], {"agents": 250, "periods": 60}
    return reported(tmp_path_factory, abm.run("improvement", learners, oracle=False, **sizes))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Its names look like markup, some of its runs fail, and at 0.6 its learners are level."""
    grid, out = {"kind": ["broken", "$<b>$"], "ability": [0.6, 2]}, tmp_path_factory.mktemp("sweep")
    options = {"settings": {"turnover": 0.5}, "replicates": 3, "oracle": False, "workers": 0}
    with pytest.warns(UserWarning, match="failed"):
        results = abm.sweep(world, grid, ["naive", LEARNER], out=out, **options)
    return results, abm.report(results, at={"kind": "$<b>$"})


@pytest.fixture(scope="module")
def allocations(tmp_path_factory):
    grid = {"kind": ["awards", "grant", "fine"]}
    results = abm.sweep(reported_allocations.__file__, grid, "fixed", workers=0, oracle=False)
    return reported(tmp_path_factory, results)


@pytest.fixture(scope="module")
def bounded(tmp_path_factory):
    """A sweep of one point with three bounds, which only the worse learner keeps."""

    def scenario(most=0.1):
        fair = abm.load_scenario("fair_threshold", tolerance=most)
        means = {f"mean {name}": abm.Mean(name) for name in ("treatment", "manipulation")}
        bounds = dict.fromkeys(means, abm.Bound(high=9))
        return replace(
            fair, statistics=fair.statistics | means, constraints=fair.constraints | bounds
        )

    sizes = {"agents": 1000, "periods": 8, "replicates": 2, "trace": 0, "workers": 0}
    learners = {"strict": abm.Iterative(perturbation=0.05, step=2.0), "lax": abm.Learner()}
    results = abm.sweep(scenario, {"most": [0.05]}, learners, **sizes)
    path = tmp_path_factory.mktemp("report") / "report.html"
    return results, abm.report(results, path, individuals=False)


def listed(page):
    return [int(text) for text in page.texts("#agents tbody button")]


def open_agent(page, number):
    page.click(f"#agents tbody tr:nth-child({listed(page).index(number) + 1}) button")


def tables_of(page, section):
    """A selector for the first table after a heading."""
    anchor = page.run(
        "title => [...document.querySelectorAll('h2')].find(h => h.innerText == title).id", section
    )
    return f"#{anchor} ~ .scroll table"


@pytest.mark.parametrize("width", [1280, 360])
def test_the_explorer_ranks_everybody_as_a_trace_does(browser, admissions, width):
    results, path = admissions

    def top(**choice):
        return list(abm.trace(results, "naive", period=2, top=10, **choice)["agent"])

    with browser.opened(path, width) as page:
        page.select("#learner", "naive")
        page.select("#period", "2")
        assert listed(page)[:10] == top() and max(top()) >= 200  # who were not stored
        assert "of all 600 agents in period 2 under naive" in page.text("#count")
        page.click("#sort-score")
        assert listed(page)[:10] == top(by="score")
        page.select("#group", "gamer")
        assert listed(page)[:10] == top(by="score", group="gamer")
        page.click("#sort-score")
        gamers = abm.trace(results, "naive", period=2, group="gamer").set_index("agent")
        assert listed(page)[:10] == list(gamers["score"].nsmallest(10).index)

        page.click("#sort-manipulation")
        agent = gamers.loc[listed(page)].query("honest_score < cutoff < score").iloc[0]
        open_agent(page, agent.name)
        assert "got in, which the truth would not have done" in page.text("#told")
        told = ["manipulation", "cost", "honest_score", "score", "cutoff"]
        assert numbers(page.text("#told"))[:5] == pytest.approx(list(agent[told]), rel=1e-3)
        assert page.text("#history") == ""


def test_another_learner_keeps_the_person_and_another_period_says_that_it_does_not(
    browser, admissions
):
    results, path = admissions
    with browser.opened(path) as page:
        page.select("#learner", "naive")
        open_agent(page, number := listed(page)[3])
        page.select("#learner", "retrain")
        assert page.text("#story h3") == f"Agent {number} of period 4 · gamer"
        moved = abm.trace(results, "retrain", agent=number)["manipulation"].item()
        assert numbers(page.text("#told"))[0] == pytest.approx(moved, rel=1e-3)
        assert page.texts("#story .warning") == []

        page.select("#period", "1")
        assert "new people, so this is somebody else" in page.text("#story .warning")
        assert page.text("#story h3").startswith(f"Agent {listed(page)[0]} of period 1")


def test_a_worker_has_a_whole_stay_with_skill_and_outcome(browser, improvement):
    results, path = improvement
    with browser.opened(path, 360) as page:
        page.select("#learner", "naive")
        page.select("#period", "30")
        stays = abm.trace(results, "naive", agent=listed(page)[:10]).groupby("agent")
        stay = stays.get_group(stays.size()[stays["period"].max() < 60].idxmax())  # one who left
        open_agent(page, number := stay["agent"].iloc[0])
        rows = pd.DataFrame(page.rows("#history table")).map(lambda text: numbers(text)[0])
        assert len(rows) == len(stay) > 3
        for heading, column in (("Period", "period"), ("True skill", "type_skill")):
            assert list(rows[heading]) == pytest.approx(list(stay[column]), rel=1e-3)
        assert list(rows["Outcome"]) == pytest.approx(list(stay["outcome"]), rel=1e-3)
        first, last = stay["period"].iloc[[0, -1]]
        assert f"Arrived in period {first}, and left after period {last}." in page.text("#history")

        page.select("#period", "60")
        assert f"Agent {number} is not there in period 60" in page.text("#story .warning")
        page.click("#sort-agent")  # those who came first
        open_agent(page, veteran := listed(page)[0])
        assert "still there at the end" in page.text("#history")
        page.select("#period", "30")
        assert page.text("#story h3") == f"Agent {veteran} in period 30"


@pytest.mark.parametrize(
    ("kind", "treatment", "said", "unsaid"),
    [
        ("awards", 0.5, ["lowest cutoff", ", got in", "The treatment was 0.5."], "did not"),
        ("grant", 1, ["did not get in", "The treatment was 1."], "lowest"),
        ("fine", -1, ["The treatment was −1."], " in"),
    ],
)
def test_the_explorer_tells_what_an_own_allocation_gave(
    browser, allocations, kind, treatment, said, unsaid
):
    results, path = allocations
    number = abm.trace(results, cell={"kind": kind}, where=f"treatment == {treatment}")["agent"][0]
    with browser.opened(path) as page:
        page.select("#chosen", f"kind = {kind}")
        page.click("#sort-agent")
        open_agent(page, number)
        story = page.text("#told")
        assert all(words in story for words in said) and unsaid not in story
        assert page.text("#sort-treatment").startswith("Treatment")


def test_the_comparison_has_paired_intervals(browser, admissions):
    results, path = admissions
    regrets = results.runs.pivot(index="replicate", columns="learner", values="deployed_regret")
    paired = stats.ttest_rel(regrets["naive"], regrets["retrain"]).confidence_interval()
    own = stats.ttest_1samp(regrets["retrain"], 0).confidence_interval()
    with browser.opened(path) as page:
        assert "retrain had the lowest deployed regret" in page.text(".lead")
        best, other = page.rows(tables_of(page, "Comparison"))
        assert numbers(best["Deployed regret"])[1:] == pytest.approx(own, rel=1e-3)
        assert numbers(other["Difference from retrain"])[1:] == pytest.approx(paired, rel=1e-3)


def test_a_learner_that_breaks_a_bound_comes_last_in_tables_that_fit_the_page(browser, bounded):
    results, path = bounded
    assert results.summary()["deployed_regret"].idxmin() == (0.05, "strict")
    with browser.opened(path) as page:
        assert "only lax ends within the bounds" in page.text(".lead")
        assert page.rows(tables_of(page, "Across the sweep"))[0]["Learner"] == "lax"
        assert page.rows(tables_of(page, "Every point"))[0]["Leader"] == "lax"
        verdicts = [row["Verdict"] for row in page.rows(tables_of(page, "Comparison"))]
        assert verdicts == ["alone within the bounds", "breaks a bound"]
        boxes = "[...document.querySelectorAll('.scroll')]"
        assert not any(page.run(f"() => {boxes}.map(box => box.scrollWidth > box.clientWidth)"))


def test_a_sweep_says_who_leads_at_each_point_and_opens_any(browser, sweep):
    results, path = sweep
    assert {"$<b>$", GROUP, "_poor", f"Feature: {FEATURE}", "$top$"} <= set(drawn_texts(read(path)))
    with browser.opened(path) as page:
        assert page.text(".warning").startswith("Of 24 runs, 6 failed.")
        page.click("summary")
        assert "<b>no such world</b>" in page.text(".folded")
        assert page.text("#chosen :checked") == "kind = $<b>$, ability = 0.6"
        rows = page.rows(tables_of(page, "Every point"))
        points = results.runs.groupby(["kind", "ability"], sort=False)
        for place, ((kind, ability), runs) in reversed(list(enumerate(points))):
            values = runs.pivot(index="replicate", columns="learner", values="realised_objective")
            leader, clear = values.mean().idxmax(), stats.ttest_rel(*values.T.values).pvalue < 0.05
            assert rows[place]["Leader"] == leader
            assert rows[place]["Beyond chance"].startswith("yes" if clear else "no")

            page.click(f"[data-opens='{place}']")
            assert page.text("#chosen :checked") == rows[place]["Point"]
            shown = page.rows(tables_of(page, "Comparison"))[0]["Realised objective"]
            assert numbers(shown)[0] == pytest.approx(values[leader].mean(), rel=1e-3)
            assert len(page.texts(".part figure :is(img, polyline)")) > 3
            assert {"Who got what", "Who pays", "Collectors"} <= set(page.texts("h2"))
            page.select("#group", GROUP)
            cell = {"kind": kind, "ability": ability}
            top = abm.trace(results, leader, cell=cell, group=GROUP, top=5)
            assert listed(page)[:5] == list(top["agent"])
            assert GROUP in page.text("#story") and FEATURE in page.text("#story")
            assert page.texts("b, i:not(.dot)") == []
        assert {row["Beyond chance"][:2] for row in rows} == {"ye", "no"}


@pytest.mark.parametrize("columns", [10, 11, 40])
def test_print_has_every_column_and_row_of_a_folded_table(browser, columns):
    page, names = Page("Wide"), [f"Measure {number}" for number in range(columns - 1)]
    values = [[-1e-4 * (100 * row + n) for n in range(columns - 1)] for row in range(10, 60)]
    cells = [[Cell(value, "−0.001234 to −0.005678") for value in row] for row in values]
    table = pd.DataFrame(cells, columns=names)
    table.insert(0, "Learner", [f"learner{row}" for row in range(50)])
    page.table(table, folded="Folded away")
    with browser.opened(page.write("wide.html")) as opened:
        assert opened.run("() => document.querySelector('table').offsetHeight") == 0
        printed = opened.printed()
    assert [name for name in [*names, *table["Learner"]] if name not in printed] == []
    assert {round(value, 4) for row in values for value in row} <= set(numbers(printed))


def test_a_printed_report_has_every_cell(browser, sweep):
    with browser.opened(sweep[1]) as page:
        page.select("#chosen", "kind = $<b>$, ability = 2")
        script = "() => [...document.querySelectorAll('td')].map(td => td.firstChild?.textContent)"
        cells, printed = page.run(script), page.printed().replace(" ", "")
    assert len(cells) > 200 and "nosuchworld" in printed
    assert [cell for cell in cells if cell and "".join(cell.split()) not in printed] == []


def test_rows_keep_their_labels_on_a_narrow_screen(browser, admissions):
    script = """() => [...document.querySelectorAll('.scroll')].map(box => {
        box.scrollIntoView({block: 'center'});
        box.scrollLeft = box.scrollWidth;
        const row = box.querySelector('tbody tr');
        row.scrollIntoView({block: 'center', inline: 'end'});
        const label = row.cells[0].getBoundingClientRect();
        const seen = document.elementFromPoint(label.x + label.width / 2, label.y + 10);
        return [box.scrollLeft, row.cells[0].contains(seen), label.width];
    })"""
    with browser.opened(admissions[1], 360) as page:
        scrolled, seen, widths = zip(*page.run(script), strict=True)
    assert sum(distance > 100 for distance in scrolled) >= 3
    assert all(seen) and max(widths) < 180


def test_the_keyboard_moves_through_the_list_and_past_it(browser, admissions):
    inside = "() => !!document.activeElement.closest('#explorer')"
    with browser.opened(admissions[1]) as page:
        page.press("Tab")
        assert page.text(":focus") == "Skip to the content"
        agents = listed(page)
        open_agent(page, agents[0])
        for key, place in (("ArrowDown", 1), ("End", -1), ("ArrowUp", -2)):
            page.press(key)
            assert page.text("#story h3").startswith(f"Agent {agents[place]} ")
        page.run("() => document.querySelector('#learner').focus()")
        stops = 0
        while page.run(inside) and stops < len(agents):
            page.press("Tab")
            stops += 1
    assert stops <= 15 < len(agents)  # three menus, eight headings and the list
