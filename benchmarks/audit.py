"""An audit of a boosted pipeline on the UCI credit table, checked against brute force.

    python benchmarks/audit.py taiwan_credit.csv [boosting|histogram|forest] [--search]

With --search, the model is also hidden from the exact solver, to see what the search misses.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import abm
import abm.tables

OUTCOME, CUTOFF = "default payment next month", 0.25
CATEGORIES = ["sex", "education", "marriage"]
PER = {"bill_amt1": 20_000, "pay_amt1": 5_000}
MOVES = {
    "bill_amt1": abm.Movable(1, per=PER["bill_amt1"], direction="down"),
    "pay_amt1": abm.Movable(1, per=PER["pay_amt1"], direction="up"),
}
MODELS = {
    "boosting": ensemble.GradientBoostingClassifier(random_state=0),
    "histogram": ensemble.HistGradientBoostingClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(min_samples_leaf=5, random_state=0),
}


class Hidden:
    def __init__(self, model):
        self.inner, self.calls = model, 0
        self.feature_names_in_ = model.feature_names_in_

    def predict_proba(self, table):
        self.calls += 1
        return self.inner.predict_proba(table)


def split_values(model, numbers, name):
    """Values just on either side of each split on a feature, from the scaler's own numbers."""
    column, scaler, last = numbers.index(name), model[0].transformers_[0][1], model[-1]
    if hasattr(last, "_predictors"):
        nodes = np.concatenate([tree.nodes for (tree,) in last._predictors])
        at = nodes["num_threshold"][(nodes["feature_idx"] == column) & (nodes["is_leaf"] == 0)]
    else:
        trees = [each.tree_ for each in np.ravel(last.estimators_)]
        at = np.concatenate([tree.threshold[tree.feature == column] for tree in trees])
    at = np.unique(at)
    return (
        np.concatenate([at - 3e-7, at + 3e-7]).reshape(2, -1) * scaler.scale_[column]
        + scaler.mean_[column]
    )


def least_costs(model, table, numbers, most):
    """Each rejected row's cheapest approval among all pairs of splits that cost below `most`."""
    bills = split_values(model, numbers, "bill_amt1")[0]
    payments = split_values(model, numbers, "pay_amt1")[1]
    rejected = np.flatnonzero(model.predict_proba(table)[:, 1] > CUTOFF)
    least = np.full(len(table), np.inf)
    for rows in np.array_split(rejected, len(rejected) // 200 + 1):
        tries = []
        for row in rows:
            bill, payment = table["bill_amt1"].iloc[row], table["pay_amt1"].iloc[row]
            own = (
                np.append(bills[bills < bill], bill),
                np.append(payments[payments > payment], payment),
            )
            x, y = (each.ravel() for each in np.meshgrid(*own))
            cost = ((x - bill) / PER["bill_amt1"]) ** 2 + ((y - payment) / PER["pay_amt1"]) ** 2
            tries.append(np.array([np.full(len(x), row), x, y, cost])[:, cost < most])
        owner, x, y, cost = np.hstack(tries)
        owner = owner.astype(int)
        approved = (
            model.predict_proba(table.iloc[owner].assign(bill_amt1=x, pay_amt1=y))[:, 1] <= CUTOFF
        )
        np.minimum.at(least, owner[approved], cost[approved])
    return least


def timed(label, work):
    wall, cpu = time.perf_counter(), time.process_time()
    found = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.1f} s, of which CPU {cpu:.1f} s")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("model", nargs="?", default="boosting", choices=MODELS)
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--checked", type=int, default=30_000, help="rows for brute force")
    given = parser.parse_args()
    data = (
        abm.tables.read_table(given.table)
        .drop(columns="id", errors="ignore")
        .reset_index(drop=True)
    )
    data["sex"] = data["sex"].map({1: "male", 2: "female"})
    table = data.drop(columns=OUTCOME)
    numbers = [name for name in table if name not in CATEGORIES]
    columns = (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES)
    model = make_pipeline(make_column_transformer(*columns), MODELS[given.model])
    timed("fitting the model", lambda: model.fit(table, data[OUTCOME]))

    def audit(model, **more):
        return abm.audit(
            model, data, MOVES, cutoff=CUTOFF, approve="below", outcome=OUTCOME, group="sex", **more
        )

    found = timed("the whole audit", lambda: audit(model))
    timed("without alternatives", lambda: audit(model, alternatives=False))
    with pd.option_context("display.width", 200, "display.max_columns", 20):
        print(found, found.alternatives.query("cost == 1").iloc[:, :13], sep="\n")
    costs = found.summary["cost"].dropna()
    least = least_costs(model, table[: given.checked], numbers, 1 / costs.min())
    for cost in costs:
        movers = found.movers.query("cost == @cost and row < @given.checked")
        expected = np.flatnonzero(cost * least < 1)
        differ, gap = (
            np.setxor1d(movers["row"], expected),
            np.abs(movers["paid"] - cost * least[movers["row"]]).max(),
        )
        print(
            f"cost {cost:g}: {len(expected)} movers by brute force, {len(differ)} differ;"
            f" paid within {gap:.1g}"
        )
    if given.search:
        hidden = Hidden(model)
        searched = timed("searching", lambda: audit(hidden, alternatives=False)).summary
        print(f"{hidden.calls} calls for {len(costs)} costs, with the estimates of what was missed")
        searched["truly_missed"] = 1 - searched["moved"] / found.summary["moved"]
        print(searched[["cost", "moved", "truly_missed", "missed", "missed_high"]])


if __name__ == "__main__":
    main()
