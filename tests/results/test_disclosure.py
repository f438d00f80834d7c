"""A report is made for mailing: it holds nobody's record, and no absolute path."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pages import drawn_texts

import abm
from abm._io.page import Page, without_folders
from abm.results.disclosure import large_groups, may_be_real
from abm.results.plots.choice import GridPoint
from abm.results.provenance import is_synthetic
from abm.scenario.loading import BUNDLED

INCOMES = np.random.default_rng(0).uniform(1, 9, 400).round(4)
MANY = np.random.default_rng(1).normal(size=2_000_000)
CLIENTS = pd.DataFrame({"income": INCOMES})


class Client(abm.Agent):
    income: float

    @classmethod
    def draw(cls, random, income=lambda random: random.income.normal()):
        return cls(income(random))

    def truth(self):
        return self.income

    def effort(self):
        return abm.Quadratic(1.0)

    def outcome(self, approved):
        return self.income - 5


def lender(population, **more):
    return abm.Scenario(
        population=population,
        policy=abm.Linear([1.0], -5.0, features=["income"]),
        allocation=abm.Threshold(0.0),
        objective=lambda approved, profit: approved * profit,
        turnover=0.9,  # so that no time goes to the oracle
        agents=200,
        periods=1,
        **more,
    )


def drawn(income):
    return abm.Group(Client, income=income)


def readable(path):
    """All the text of a page, that of its figures included."""
    html = Path(path).read_text(encoding="utf-8")
    return unescape(re.sub(r'base64,[^"]+', "", html)) + " ".join(drawn_texts(html))


@pytest.mark.parametrize(
    "income",
    [
        lambda random: random.row.choice(INCOMES),
        lambda random: random.row.choice(INCOMES[:8].tolist(), weights=range(1, 9)),
        lambda random: MANY[random.row.integers(0, len(MANY))],
        lambda random: np.sort(INCOMES)[(400 * random.row.uniform()).astype(int)],
        lambda random: random.row.choice(INCOMES) + random.noise.normal(0, 0.01),
        lambda random: np.where(random.real.bernoulli(0.3), random.row.choice(INCOMES), 0),
        lambda random: np.resize(INCOMES, len(random.row.uniform())),
        lambda random: random.row.choice(INCOMES.astype(str)),
    ],
)
def test_a_draw_that_picks_rows_is_noticed(income):
    assert not is_synthetic(lender(drawn(income)))


@pytest.mark.parametrize(
    "income",
    [
        lambda random: random.x.normal(1e6, 1),
        lambda random: np.maximum(random.x.normal(), 0) * random.y.lognormal(0, 3),
        lambda random: random.x.choice([1, 2, 5]) + random.y.bernoulli(0.5, size=20).sum(axis=0),
        lambda random: random.x.multivariate_normal([0] * 4, 0.3 + 0.7 * np.eye(4)),
        lambda random: random.x.gamma(0.25) + random.y.beta(2, 3),
        lambda random: 1.0,
    ],
)
def test_a_draw_from_distributions_is_synthetic(income):
    assert is_synthetic(lender(drawn(income)))


def test_a_table_is_noticed_wherever_it_is():
    table, made_up = abm.Table(Client, CLIENTS[:2]), abm.Group(Client)
    mixed = abm.Mixture(real=(0.01, table), others=(0.99, made_up))
    for scenario in (
        lender(table),
        lender(mixed),
        lender(made_up, shocks=[abm.Shock(50, population=mixed)]),
        lender(made_up, shocks=[abm.Shock(50, population=drawn(lambda r: r.x.choice(INCOMES)))]),
        lender(abm.Table(Client, CLIENTS).changed(lambda agents: agents)),
    ):
        assert not is_synthetic(scenario)


def test_a_tables_report_holds_aggregates_unless_individuals_are_asked_for(cli):
    groups = ["north"] * 200 + ["south"] * 160 + ["east"] * 38 + ["Ada Lovelace"] * 2
    weights = [1] * 398 + [20] * 2
    # Fresh noise makes two rows look like many people.
    noisy = {"income": lambda random, row: random.x.choice(INCOMES) + random.y.normal(0, 1e-9)}
    people = abm.Table(Client, CLIENTS.assign(group=groups, w=weights), noisy, weight="w")
    collectors = {"who": abm.WhoPays(), "richest": lambda period: period.batch.reports.max()}

    def scenario(known=tuple(INCOMES[:50]), names=("Ada Lovelace",), rate=0.125):
        return lender(people, collectors=collectors)

    results = abm.run(scenario, "naive", oracle=False, out="run")
    agents = results.agents
    assert (agents["group"] == "Ada Lovelace").sum() >= 10

    def leaked(text):
        return sum(f"{income:.6g}" in text for income in INCOMES if len(f"{income:.6g}") == 6)

    path = cli("report", "run").out.strip()
    text, html = readable(path), Path(path).read_text(encoding="utf-8")
    assert leaked(text) == 0
    assert "<script" not in html
    for absent in ("Ada", "east", "Richest", "Feature: income", "at least so"):
        assert not re.search(rf"\b{absent}", text)
    for present in ("left out", "--individuals", "north", "other groups", "Who pays", "0.125"):
        assert present in text
    assert f"{agents['true_income'].mean():.4g}" in text

    text = readable(cli("report", "run", "--individuals").out.strip())
    assert leaked(text) > 100
    for present in ("Ada Lovelace", "Richest", "Feature: income", "holds their records"):
        assert present in text


@pytest.mark.parametrize("trace", [0, 200])
def test_a_small_group_is_named_by_no_sentence_bound_or_point_of_a_sweep(trace):
    groups = ["north"] * 200 + ["south"] * 160 + ["east"] * 38 + ["Ada Lovelace"] * 2
    people = abm.Table(Client, CLIENTS.assign(group=groups))

    def scenario(most=0.0):
        statistics = {"mean": abm.Mean("truth", by_group=True, default=9.0)}
        return lender(people, statistics=statistics, constraints={"mean": abm.Bound(high=most)})

    results = abm.sweep(scenario, {"most": [0, 1]}, "naive", workers=0, oracle=False, trace=trace)
    text = readable(abm.report(results))
    assert text.count("north") > 2 and "mean__other groups" in text
    assert not re.search(r"Ada|\beast|explorer-data", text)


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ({"a": 40, "b": 30}, {"a", "b"}),
        ({"a": 40, "b": 3}, set()),
        ({"a": 40, "b": 30, "c": 3}, {"a"}),
        ({"a": 40, "b": 30, "c": 6, "d": 6}, {"a", "b"}),
    ],
)
def test_no_small_group_can_be_worked_out_from_the_rest(sizes, shown):
    groups = {
        name: (1 / len(sizes), drawn(lambda random, size=size: random.x.choice(INCOMES[:size])))
        for name, size in sizes.items()
    }
    results = abm.run(lender(abm.Mixture(**groups)), "naive", oracle=False)
    assert set(large_groups(GridPoint(results))) == shown


def test_only_what_is_known_to_be_made_up_is_shown():
    results = abm.run(lender(abm.Group(Client)), "naive", oracle=False, out="run")
    assert not may_be_real(results)
    assert "explorer-data" not in readable(abm.report(results, individuals=False))
    with pytest.raises(abm.InputError, match="True, False or None"):
        abm.report(results, individuals="no")

    # As the first release wrote it.
    pd.read_parquet("run/runs.parquet").drop(columns="synthetic").to_parquet("run/runs.parquet")
    assert may_be_real(abm.load("run"))
    assert "explorer-data" not in readable(abm.report("run"))


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.py")), ids=lambda path: path.stem)
def test_bundled_scenarios_are_synthetic_but_for_a_table(path):
    assert is_synthetic(abm.load_scenario(path)) == (path.stem != "credit")


def test_credit_shows_its_own_table_but_not_a_users():
    columns = ["limit_bal", "pay_0", "bill_amt1", "pay_amt1", "default payment next month"]
    table = pd.DataFrame(INCOMES.reshape(-1, 5) * 3e4, columns=columns)
    table.to_csv("clients.csv", index=False)
    for given_table in (None, "clients.csv", table):
        results = abm.run(
            "credit",
            "iterative",
            settings={"table": given_table},
            agents=50,
            periods=1,
            oracle=False,
        )
        assert may_be_real(results) == (given_table is not None)
        del results.runs["synthetic"]
        assert may_be_real(results) == (given_table is not None)


def test_a_table_at_one_point_of_a_grid_is_noticed():
    def scenario(share=0.0):
        real, others = abm.Table(Client, CLIENTS), abm.Group(Client)
        return lender(abm.Mixture(real=(share, real), others=(1 - share, others)))

    assert not may_be_real(abm.sweep(scenario, {"share": [0.0]}, "naive", workers=0, oracle=False))
    assert may_be_real(abm.sweep(scenario, {"share": [0.0, 0.5]}, "naive", workers=0, oracle=False))


def test_a_sweeps_page_has_no_path_and_no_data_from_its_grid(tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / "Jane Doe" / year).mkdir(parents=True)
        CLIENTS.to_csv(tmp_path / "Jane Doe" / year / "clients.csv", index=False)
    names = ["2023/clients.csv", "2024/clients.csv", "gone.csv"]
    files = [None, *(str(tmp_path / "Jane Doe" / name) for name in names)]

    def scenario(table=None, known=(), notes=r"C:\Users\Jane Doe\notes.txt"):
        if table and table.endswith("gone.csv"):
            raise ValueError(f"Ada Lovelace is not in {table}")
        return lender(abm.Table(Client, table) if table else abm.Group(Client))

    grid = {"table": files, "known": [INCOMES[:20]]}
    with pytest.warns(UserWarning, match="failed"):
        results = abm.sweep(scenario, grid, "naive", workers=0, oracle=False, out="sweep")
    for individuals in (None, True):
        text = readable(abm.report(results, at={"table": files[2]}, individuals=individuals))
        assert tmp_path.name not in text
        assert "Jane" not in text
        assert "notes.txt" in text
        assert "is of the point table = clients.csv 3" in text
        for private in ("explorer-data", "Ada Lovelace is not in gone.csv", str(INCOMES[0])):
            assert (private in text) == bool(individuals)
    assert list(results.runs["table"])[1:] == files[1:3]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/jane/data/a.csv", "a.csv"),
        ("/a.csv", "a.csv"),
        ("No file '/Users/Pat O'Brien/My data/a.csv' here", "No file 'a.csv' here"),
        ("copy /home/jane/a.csv to /srv/b.csv", "copy a.csv to b.csv"),
        (r"C:\Program Files (x86)\jane\a.csv", "a.csv"),
        (r"Errno 2: 'c:\\Users\\jane\\a.csv'", "Errno 2: 'a.csv'"),
        (r"['D:/jane/a.csv', '\\server\jane\b.csv']", "['a.csv', 'b.csv']"),
        (r"\\?\C:\jane\a.csv", "a.csv"),
        ("table=~/jane/a.csv", "table=a.csv"),
        ("file:///home/jane/a.csv", "a.csv"),
        ("/home/jane/data/", "data/"),
    ],
)
def test_a_path_loses_its_folders(text, shown):
    assert without_folders(text) == shown
    page = Page(text, facts={"file": text})
    page.table(pd.DataFrame({"file": [text]}))
    assert unescape(page.html()).count(f">{shown}<") == 4


@pytest.mark.parametrize(
    "text",
    [
        "n/a",
        "rich/north/old",
        "data/a.csv",
        "(a - b)/c/d",
        "x / y / z",
        "</b>",
        "https://a.org/b/c",
    ],
)
def test_other_slashes_stay(text):
    assert without_folders(text) == text


@given(
    st.sampled_from([("/", "/"), ("C:\\", "\\"), ("\\\\", "\\"), ("z:/", "/")]),
    st.lists(st.text("aé1 _.,&()-", max_size=6).map(str.strip).filter(bool), min_size=1),
)
def test_no_folder_of_any_path_is_left(system, folders):
    root, separator = system
    assert without_folders(f"in {root}{separator.join([*folders, 'a.csv'])}.") == "in a.csv."
