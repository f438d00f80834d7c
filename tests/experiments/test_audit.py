"""Audits of fitted models, against closed forms and brute force."""

import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lending import FEATURES, Opaque, loans, pipeline, split_values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import abm

TABLE = loans(600).assign(branch=np.repeat(["<b>north", "=south", "tiny"], [300, 297, 3]))
GAPPY = TABLE[FEATURES].assign(repaid=TABLE["repaid"].where(TABLE.index >= 50))
MOVES = {"savings": abm.Movable(1, per=1000, direction="up"), "home": 0.45}


@pytest.fixture(scope="module")
def boosted():
    last = GradientBoostingClassifier(n_estimators=10, learning_rate=0.4, random_state=0)
    return pipeline(last).fit(TABLE[FEATURES], TABLE["repaid"])


@pytest.fixture(scope="module")
def found(boosted):
    return abm.audit(
        boosted, TABLE, MOVES, cutoff=0.6, outcome="repaid", group="branch", costs=[1, 3]
    )


@pytest.fixture(scope="module")
def hidden(boosted):
    """The same model, which can be neither read nor refitted, with some outcomes unknown."""
    return abm.audit(Opaque(boosted), GAPPY, MOVES, cutoff=0.6, outcome="repaid", costs=[3])


def least_costs(model, table, cutoff):
    least = np.full(len(table), np.inf)
    for home in (None, "own", "rent", "other"):
        for savings in (-np.inf, *split_values(model, "savings")):
            report = table.assign(savings=np.maximum(table["savings"], savings))
            cost = ((report["savings"] - table["savings"]).fillna(0) / 1000) ** 2
            if home:
                report["home"] = table["home"].where(table["home"].isna(), home)
                cost += 0.45
            approved = model.predict_proba(report[FEATURES])[:, 1] >= cutoff
            least = np.where(approved, np.minimum(least, cost), least)
    return least


def test_movers_and_every_mean_are_those_of_brute_force(boosted, found):
    least, good = least_costs(boosted, TABLE, 0.6), TABLE["repaid"].to_numpy() == 1
    for cost, row in zip([np.inf, 1, 3], found.summary.itertuples(), strict=True):
        moves = (least > 0) & (least < 1 / cost)
        approved, paid = moves | (least == 0), np.where(moves, least, 0) * min(cost, 3)
        value = approved * np.where(good, 1, -0.6 / 0.4)
        assert_array_equal(found.movers[found.movers["cost"] == cost]["row"], np.flatnonzero(moves))
        assert_allclose(
            [row.approved, row.moved, row.error, row.false_approval, row.false_rejection],
            [
                approved.mean(),
                moves.mean(),
                (approved != good).mean(),
                approved[~good].mean(),
                1 - approved[good].mean(),
            ],
        )
        assert_allclose([row.objective, row.objective_se], [value.mean(), pd.Series(value).sem()])
        assert_allclose(
            [row.paid, row.paid_by_qualified], [paid.mean(), paid[good].mean()], atol=1e-6
        )
    north = found.groups.query("group == '<b>north' and cost == 3").iloc[0]
    assert (north.people, north.moved) == (300, moves[:300].mean())
    movers = found.movers.query("cost == 1")
    switched = (movers["report_home"] != movers["true_home"]) & movers["true_home"].notna()
    assert (
        found.features.query("feature == 'home' and cost == 1")["movers"].item()
        == switched.sum()
        > 0
    )
    assert found.facts["responses"] == "exact"


def test_alternatives_are_scored_on_rows_that_they_never_saw():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(1000, 2)), columns=["a", "b"])
    noise["y"] = random.integers(0, 2, 1000)
    memory = DecisionTreeClassifier().fit(noise[["a", "b"]], noise["y"])
    table = abm.audit(memory, noise, {"a": 1.0}, outcome="y", costs=[1]).alternatives
    errors = table.query("play == 'honest'").set_index("alternative")["error"]
    assert errors.pop("as given") == 0
    assert list(errors.index) == [
        "refitted",
        "moved cutoff",
        "without a",
        "linear rule",
        "anticipating",
    ]
    assert_allclose(errors, 0.5, atol=4 * 0.5 / np.sqrt(300))
    assert table.query("alternative == 'without a'")["moved"].max() == 0


def test_alternatives_find_the_known_best_rule():
    """Qualified means x ≥ 0, and everybody can add 1. So asking for x ≥ 1 makes no mistake."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.uniform(-3, 3, 3000), "noise": random.normal(size=3000)})
    data["y"] = data["x"] >= 0
    model = DecisionTreeClassifier(max_depth=1).fit(data[["x", "noise"]], data["y"])
    found = abm.audit(model, data, {"x": 1.0}, outcome="y", costs=[1])
    errors = found.alternatives.query("cost == 1").set_index("alternative")["error"]
    assert errors["refitted"] == pytest.approx(1 / 6, abs=4 * np.sqrt(5 / 36 / 900))
    assert errors["linear rule"] < 0.02 and errors["anticipating"] < 0.02
    page = found.report("audit.html").read_text()
    assert "The best alternative" in page and "may be chance" not in page
    rule = found.rules["anticipating"]
    chances = rule["model"].predict_proba(pd.DataFrame({"x": [0.8, 1.2], "noise": 0}))[:, 1]
    assert_array_equal(chances >= rule["cutoff"], [False, True])


def test_a_regression_on_an_array_is_gamed_by_the_formula():
    data = TABLE[["debt", "age"]].fillna(0).assign(y=lambda t: 2 * t["debt"] - t["age"])
    model = LinearRegression().fit(data[["debt", "age"]].to_numpy(), data["y"])
    data["rate"] = np.linspace(0.5, 2, len(data))
    moves = {"debt": abm.Movable("rate", shape="linear", low=-np.inf, high=np.inf)}
    found = abm.audit(model, data, moves, cutoff=-1, approve="below", outcome="y", costs=[1])
    cost = data["rate"] * (data["y"] + 1) / 2
    assert_array_equal(found.movers["row"], np.flatnonzero((cost > 0) & (cost < 1)))
    assert_allclose(found.movers["paid"], cost[found.movers["row"]], atol=1e-9)
    assert found.summary["error"][0] == 0
    moved = found.alternatives.query("alternative == 'moved cutoff' and cost == 1").iloc[0]
    assert moved.cutoff < -1 and moved.change > 0


def test_a_model_of_risk_is_audited_like_its_mirror(boosted, found):
    options = {"outcome": "repaid", "costs": [1, 3], "alternatives": False}
    mirror = abm.audit(boosted, TABLE, MOVES, cutoff=0.4, label=0, approve="below", **options)
    pd.testing.assert_frame_equal(mirror.summary, found.summary)


def test_counts_fees_and_codes_of_categories():
    data = pd.DataFrame({"cards": np.arange(40) % 5, "plan": np.arange(40) // 20 + 7})
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier())
    model.fit(data, (data["cards"] >= 3) & (data["plan"] == 8))
    moves = {
        "cards": abm.Movable(0.3, shape="linear", values=range(5)),
        "plan": abm.Movable(0.5, shape="fixed"),
    }
    movers = abm.audit(model, data, moves, costs=[1]).movers
    cost = 0.3 * np.maximum(3 - data["cards"], 0) + 0.5 * (data["plan"] == 7)
    assert_allclose(movers["paid"], cost[(cost > 0) & (cost < 1)])
    assert set(movers["report_plan"]) == {8} and set(movers["report_cards"]) == {3, 4}


def test_nobody_reports_a_fraction_of_a_count_unless_a_note_says_so():
    data = pd.DataFrame({"alarm": np.arange(40) % 2, "cards": np.arange(40) // 8})
    model = DecisionTreeClassifier().fit(data, (data["alarm"] == 1) | (data["cards"] >= 3))
    flag = abm.audit(model, data, {"alarm": 0.8}, costs=[1, 2])
    assert flag.summary["moved"].tolist() == [0, 12 / 40, 0] and not flag.notes
    assert set(flag.movers["report_alarm"]) == {1} and set(flag.movers["paid"]) == {0.8}
    count = abm.audit(model, data, {"cards": 0.3}, costs=[1])  # two more cards would cost 1.2
    assert count.summary["moved"].tolist() == [0, 4 / 40] and not count.notes
    assert set(count.movers["report_cards"]) == {3}
    (note,) = abm.audit(model, data, {"cards": abm.Movable(0.8, high=100)}, costs=[1]).notes
    assert "'cards' holds only whole numbers" in note


@pytest.mark.parametrize("names", [["Plan 2", "Plan 2.0"], ["01", "1", "1.0", "7", "other"]])
def test_groups_keep_their_names_from_a_table_or_a_file(boosted, names):
    data = TABLE.assign(branch=np.resize(names, len(TABLE)))
    data.to_csv("loans.csv", index=False)
    for source in (data, "loans.csv"):
        groups = abm.audit(boosted, source, MOVES, group="branch", costs=[1]).groups
        sizes = groups.groupby("group")["people"].first().to_dict()
        assert sizes == dict.fromkeys(names, len(TABLE) / len(names))


def test_a_model_that_cannot_be_read_or_refitted_says_so(found, hidden):
    assert hidden.facts["responses"] == "searched"
    missed = 1 - hidden.summary["moved"][1] / found.summary["moved"][2]
    assert 0 <= missed <= hidden.summary["missed_high"][1] < 0.15
    assert set(hidden.rules) == {"as given", "moved cutoff", "linear rule"}
    page = hidden.report("audit.html").read_text()
    assert all(
        words in page for words in ("understated", "50 rows have no outcome", "cannot be fitted")
    )


def test_a_search_is_not_called_exact_when_everybody_games():
    data = abm.example_loans(30)[["savings"]]
    model = Opaque(LogisticRegression().fit(data, data["savings"] > 9))
    found = abm.audit(model, data, {"savings": 1e-6}, costs=[1])
    assert (found.summary["approved"][1], found.facts["responses"]) == (1, "searched")


def test_the_report_says_what_is_predicted_and_is_safe_to_mail(found, cli):
    found.save("audit")
    page = Path("audit/report.html").read_text(encoding="utf-8").replace("&#39;", "'")
    assert "as the chance that it is '1'. People are approved if the prediction is high" in page
    assert "is an audit, whose report is" in cli("report", "audit").err
    assert "&lt;b&gt;north" in page and "<b>north" not in page
    assert "tiny" not in page and str(Path.cwd()) not in page
    assert "south" not in page  # or the tiny group's figures would follow from the totals
    assert "'=south" in Path("audit/groups.csv").read_text()
    with pytest.raises(abm.InputError, match="never overwritten"):
        found.save("audit")


def test_the_report_has_no_mean_of_a_few_outcomes(boosted):
    def page(secret):
        data = TABLE.assign(repaid=TABLE["repaid"].where(TABLE.index < 5), profit=secret)
        options = {"outcome": "repaid", "value": "profit", "group": "branch", "costs": [1]}
        return abm.audit(boosted, data, MOVES, **options).report("audit.html").read_text()

    assert page(123.0) == page(456.0)


def test_rare_categories_do_not_stop_a_refit():
    data = abm.example_loans(300)
    data.loc[:7, "housing"] = [f"boat of Ms {letter}" for letter in "ABCDEFGH"]
    encoder = make_column_transformer((OneHotEncoder(), ["housing"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(max_depth=2))
    model.fit(data[["savings", "housing"]], data["repaid"])
    found = abm.audit(model, data, {"savings": 1}, outcome="repaid", costs=[1])
    assert "anticipating" in found.rules and not found.notes

    # People can move to a category that only rows without an outcome have, so no copy knows it.
    data.loc[:7, "repaid"] = np.nan
    found = abm.audit(model, data, {"housing": 0.1}, outcome="repaid", costs=[1])
    assert set(found.rules) == set(found.alternatives["alternative"]) >= {"as given", "linear rule"}
    assert "boat of Ms" in found.facts["refusals"]["refitted"]
    assert "boat of Ms" not in found.report("audit.html").read_text()


def test_a_search_chooses_the_cutoff_that_the_formula_does():
    data = abm.example_loans(400)[["savings", "card_use", "repaid"]]
    model = LogisticRegression().fit(data[["savings", "card_use"]], data["repaid"])
    moves = {"savings": 0.25, "card_use": abm.Movable(0.5, per=10)}
    exact, searched = (
        abm.audit(each, data, moves, cutoff=0.75, outcome="repaid", costs=[1]).rules["moved cutoff"]
        for each in (FrozenEstimator(model), Opaque(model))
    )
    assert searched["cutoff"] == pytest.approx(exact["cutoff"], abs=0.005)
    assert exact["cutoff"] > 0.8


OPTIONS = ["--move", "savings:cost=1,per=1000,direction=up", "--move", "home:cost=0.45"]
OPTIONS += ["--cutoff", "0.6", "--outcome", "repaid", "--costs", "1,3"]


@pytest.mark.parametrize("source", ["model.joblib", "model.pkl", "build.py:make"])
def test_the_command_reads_files_as_people_save_them(cli, boosted, found, source):
    joblib.dump(boosted, "model.joblib", compress=3)
    Path("model.pkl").write_bytes(pickle.dumps(boosted))
    Path("build.py").write_text(
        "import joblib\nprint('loading')\ndef make(): return joblib.load('model.pkl')"
    )
    TABLE.rename(columns=str.upper).to_csv(
        "loans.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig"
    )
    printed = cli("audit", source, "loans.csv", *OPTIONS, "--no-alternatives", "--json").json()
    pd.testing.assert_frame_equal(pd.DataFrame(printed["summary"]), found.summary)
    assert Path(printed["folder"], "report.html").exists()


def test_classes_that_are_digits_as_text_are_read_from_a_file():
    data = TABLE[["debt"]].fillna(0).assign(y=TABLE["repaid"].astype(int).astype(str))
    data.to_csv("loans.csv", index=False)
    model = DecisionTreeClassifier(max_depth=1).fit(data[["debt"]], data["y"])
    found = abm.audit(model, "loans.csv", {"debt": 1}, outcome="y", costs=[1], alternatives=False)
    assert found.summary["qualified"][0] == TABLE["repaid"].sum()


def test_the_command_takes_native_categories_and_text_classes(cli):
    data = TABLE.astype({"home": "category"}).rename(columns=str.title)
    data = data.assign(Repaid=np.where(data["Repaid"], "good", "poor"), Old=data["Debt"] > 0)
    model = HistGradientBoostingClassifier(max_iter=3).fit(
        data[["Savings", "Home", "Old"]], data["Repaid"]
    )
    joblib.dump(model, "model.joblib")
    data.to_csv("loans.csv", index=False)
    moves = {"Home": abm.Movable(0.1, values=["own", "rent"])}
    expected = abm.audit(model, data, moves, outcome="Repaid", label="good", costs=[1])
    given = ["--move", "Home:cost=0.1,values=own|rent", "--outcome", "Repaid", "--label", "good"]
    printed = cli("audit", "model.joblib", "loans.csv", *given, "--costs", "1", "--out", "here")
    assert printed.code == 0 and "anticipating" in printed.out, printed.err
    assert_allclose(
        pd.read_csv("here/alternatives.csv")["objective"], expected.alternatives["objective"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"moves": {"saving": 1}}, "Did you mean 'savings'"),
        ({"moves": {}}, "which features"),
        ({"moves": {"home": abm.Movable(direction="up")}}, "is a category"),
        ({"moves": {"home": abm.Movable(values=["boat"])}}, "boat"),
        ({"moves": {"debt": abm.Movable("age")}}, "column 'age'"),
        ({"data": TABLE.drop(columns="age")}, "Unknown column 'age'"),
        ({"data": TABLE.assign(home=1)}, "knows none of the values"),
        ({"data": TABLE.assign(debt=np.inf)}, "infinite"),
        ({"outcome": "branch"}, "model's classes"),
        ({"cutoff": 60}, "from 0 to 1"),
        ({"costs": [0]}, "multiplier"),
        ({"group": "debt"}, "the most is 100"),
        ({"model": LogisticRegression()}, "Fit it first"),
        ({"model": "model.pkl"}, "no method"),
    ],
)
def test_a_mistake_is_named(boosted, change, message):
    with pytest.raises(abm.InputError, match=message):
        abm.audit(**{"model": boosted, "data": TABLE, "moves": MOVES} | change, out="audit")
    assert not Path("audit").exists()


def test_a_file_that_is_no_model_is_refused(cli):
    Path("model.pkl").write_text("a,b\n1,2\n")
    printed = cli("audit", "model.pkl", "loans.csv", *OPTIONS)
    assert printed.code == 1 and "no joblib or pickle" in printed.err
    assert "runs code" in " ".join(cli("audit", "--help").out.split())


def test_scikit_learn_is_not_imported_for_a_model_of_one_s_own():
    code = """if True:
        import sys, abm
        class Scorecard:
            def predict(self, table): return table["savings"].to_numpy()
        found = abm.audit(Scorecard(), abm.example_loans(50), {"savings": 1}, cutoff=9, costs=[1])
        assert len(found.movers) and "sklearn" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_clients_against_brute_force(shared):
    data = abm.tables.read_table(shared("credit/taiwan_credit.csv"))[:3000].reset_index(drop=True)
    numbers, default = ["pay_amt1", "limit_bal", "pay_0"], "default payment next month"
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), ["education"]))
    model = make_pipeline(columns, GradientBoostingClassifier(n_estimators=30, random_state=0))
    table = data[[*numbers, "education"]]
    model.fit(table, data[default])
    moves = {"pay_amt1": abm.Movable(1, per=5000, direction="up")}
    found = abm.audit(model, data, moves, cutoff=0.2, approve="below", costs=[1])
    scaler, expected = columns.transformers_[0][1], np.zeros(len(data), bool)
    splits = {
        t
        for (tree,) in model[-1].estimators_
        for t in tree.tree_.threshold[tree.tree_.feature == 0]
    }
    for paid in (np.array(list(splits)) + 1e-6) * scaler.scale_[0] + scaler.mean_[0]:
        passes = model.predict_proba(table.assign(pay_amt1=paid))[:, 1] <= 0.2
        expected |= passes & (paid - table["pay_amt1"]).between(0, 5000)
    expected &= model.predict_proba(table)[:, 1] > 0.2
    assert expected.sum() > 50
    assert_array_equal(found.movers["row"], np.flatnonzero(expected))


def test_alternatives_are_tuned_at_the_multiplier_nearest_to_one(boosted, found, hidden):
    """Stated costs that are 16 times as high, with a sixteenth of the multiplier, are the same."""
    dearer = {"savings": abm.Movable(16, per=1000, direction="up"), "home": 16 * 0.45}
    columns = ["cutoff", "approved", "objective"]
    for model, data, usual, cost in (
        (boosted, TABLE, found, 1),
        (Opaque(boosted), GAPPY, hidden, 3),
    ):
        other = abm.audit(model, data, dearer, cutoff=0.6, outcome="repaid", costs=[cost / 16, 64])
        assert_allclose(
            other.alternatives.query("cost < 1")[columns],
            usual.alternatives.query("cost == @cost")[columns],
            rtol=1e-6,
        )
