"""A category is held as a code, and no page may take that for a quantity."""

import numpy as np
import pandas as pd
import pytest
from pages import drawn_texts, explorer_data, numbers, read, table_under, words

import abm
from abm._io.page import panel
from abm.live.session import Choices, Session

TOWNS = [f"town {number:02}" for number in range(60)]


class Model:
    def predict(self, table):
        return (table["town"] == "town 01").to_numpy(float)


class Resident(abm.Agent):
    record: abm.Vector

    def truth(self):
        return self.record

    def report(self, belief):
        """Those of the first town claim the second: the least change that a code can make."""
        age, town = self.record
        return np.array([age, np.where(town == 0, 1, town)])

    def outcome(self, score):
        return score


def towns(second=40):
    """So many `second` people live in the town that others claim. Some ages are missing."""
    town = [TOWNS[0]] * 60 + [TOWNS[1]] * second + TOWNS[2:] * 2
    data = pd.DataFrame({"age": np.arange(len(town), dtype=float), "town": town})
    data.loc[::50, "age"] = np.nan
    policy = abm.Fitted(Model(), data=data)
    people = abm.Table(Resident, policy.encode(data), {"record": ["age", "town"]}, missing=True)
    return abm.Scenario(people, policy, lambda score, outcome: outcome, agents=200, periods=2)


def run(scenario):
    return abm.run(scenario, {"fixed": abm.Learner()}, oracle=False)


def test_a_report_counts_changes_of_category_and_names_the_categories():
    results = run(towns())
    path = abm.report(results, "page.html", individuals=True)
    agents = abm.trace(results, period=[1, 2], everyone=True)
    movers, residents = (100 * (agents["true_town"] == code).mean() for code in (0, 1))
    town, age = table_under(read(path), "Manipulation")
    _, changed, truth, report = town.values()
    assert (town["Feature"], age["Changed under fixed"]) == ("town", "0.0%")
    shown = [numbers(cell)[0] for cell in (changed, truth, report)]
    assert shown == pytest.approx([movers, residents, movers + residents], abs=0.051)
    assert truth.endswith("in town 01") and "town to another category" in words(path)
    assert numbers(age["Mean truth under fixed"]) == pytest.approx(
        [agents["true_age"].mean()], rel=1e-3
    )
    assert "town 00" in drawn_texts(read(path))
    assert {*explorer_data(path)["views"][0]["columns"]["true_town"]} <= {*TOWNS}
    assert abm.plots.features(results, ax=panel()).get_xticklabels()[0].get_text() == "town 00"


def test_a_page_of_aggregates_names_no_category_of_a_few_people():
    said = words(abm.report(run(towns(second=3)), "page.html"))
    assert "Any change of a category counts" in said and "town 01" not in said


def test_the_live_view_counts_any_change_of_category_and_no_missing_value():
    crowd = Session(Choices(towns(), learner="hand"), oracle=False).state.crowd
    assert np.array_equal(crowd.moved, crowd.quantities["true town"].values == 0)
    assert crowd.usual_axes() == ("reported age", "reported town")
