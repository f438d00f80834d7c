"""A small table with categories and gaps, models fitted on it, and brute-force best responses."""

import itertools

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import abm

NUMBERS, FEATURES = ["savings", "debt", "age"], ["savings", "debt", "age", "home"]


def loans(rows=400, seed=0):
    random = np.random.default_rng(seed)
    savings, debt, age = random.normal(size=(3, rows))
    home = random.choice(["own", "rent", "other"], rows)
    merit = savings - debt + 0.5 * age + savings * debt / 2 + 0.7 * (home == "own")
    table = pd.DataFrame(
        {"savings": np.round(5000 + 1000 * savings, -1), "debt": debt, "age": age, "home": home}
    )
    for name in ("savings", "age", "home"):
        table.loc[random.random(rows) < 0.05, name] = np.nan
    return table.assign(repaid=1 * (merit + random.logistic(size=rows) / 2 > 0))


def pipeline(last):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = (OneHotEncoder(handle_unknown="ignore"), ["home"]), (numbers, NUMBERS)
    return make_pipeline(make_column_transformer(*columns), last)


class Opaque:
    """Hides what kind of model it holds, and counts the calls."""

    def __init__(self, model):
        self.inner, self.calls = model, 0

    def predict_proba(self, table):
        self.calls += 1
        return self.inner.predict_proba(table)


class Client(abm.Agent):
    record: abm.Vector
    cost: float
    repaid: float

    def truth(self):
        return self.record

    def effort(self):
        return abm.Quadratic([self.cost / 1000**2, self.cost, np.inf, 0.4 * self.cost])

    def outcome(self, approved):
        return self.repaid


def clients(policy, table, kind=Client):
    record = policy.encode(table)[FEATURES].to_numpy().T
    return kind(record, np.geomspace(0.5, 5, len(table)), table["repaid"].to_numpy())


def facing(policy, allocation, params=(0.0, 1.0)):
    cutoff = allocation.lowest_cutoff() or 0.0
    return abm.Belief(policy, allocation, np.array(params)[:, None], cutoff)


def thresholds(model, column):
    """A tree model's, on one of its last step's inputs."""
    if hasattr(model, "_predictors"):
        nodes = np.concatenate([tree.nodes for (tree,) in model._predictors])
        return np.unique(
            nodes["num_threshold"][(nodes["feature_idx"] == column) & ~(nodes["is_leaf"] > 0)]
        )
    trees = [each.tree_ for each in np.ravel(getattr(model, "estimators_", [model]))]
    return np.unique(np.concatenate([t.threshold[t.feature == column] for t in trees]))


def split_values(model, name):
    """Values of a feature just on either side of each of a `pipeline`'s splits."""
    front, j = model[0], NUMBERS.index(name)
    scaler = front.transformers_[1][1][-1]
    at = thresholds(model[-1], front.output_indices_["pipeline"].start + j)
    return np.concatenate([at - 1e-6, at + 1e-6]) * scaler.scale_[j] + scaler.mean_[j]


def every_report(truth, values):
    """One agent's reports with any of `values` for some features, by position: (features, many)."""
    choices = [[own] if np.isnan(own) else [own, *values.get(j, ())] for j, own in enumerate(truth)]
    return np.array(list(itertools.product(*choices))).T
