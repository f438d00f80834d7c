"""Fitting the models that an audit sets beside the user's. It needs scikit-learn."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from abm._numerics.arrays import Array
from abm.core.estimators import fresh_copy
from abm.core.fitted import Fitted
from abm.experiments.audit.applicants import Applicants

MOST_CATEGORIES = 30
"""A linear rule has a weight for so many values of a category, and pools the rarer ones."""


def refit(
    policy: Fitted, rows: Applicants, reports: Array, without: Collection[str] = ()
) -> Fitted:
    """A copy of the policy's model, fitted on `reports` and the outcomes of `rows`. It takes the
    same columns, and those that it is `without` are replaced by a constant."""
    table, model = policy.decode(reports), fresh_copy(policy.model)
    if without:
        frame = pd.DataFrame(table)
        columns = [
            n if isinstance(table, pd.DataFrame) else policy.features.index(n) for n in without
        ]
        usual = {column: frame[column].mode()[0] for column in columns}
        holding = FunctionTransformer(hold, kw_args={"values": usual})
        model = Pipeline([("hold", holding), ("model", model)])
    target = rows.target.to_numpy()
    if hasattr(policy.model, "classes_"):
        target = target.astype(np.asarray(policy.model.classes_).dtype)
    model.fit(table, target)
    return policy.with_model(model)


def hold(table: Any, values: Mapping[Any, Any]) -> Any:
    """A copy of a DataFrame or an array, with one of `values` all the way down some columns."""
    table = table.copy()
    for column, value in values.items():
        (table.loc if isinstance(table, pd.DataFrame) else table)[:, column] = value
    return table


def linear(
    policy: Fitted, rows: Applicants, reports: Array, without: Collection[str] = ()
) -> Fitted:
    """A logistic regression of who is qualified on the features of `policy`, in which each of the
    `rows` counts by what is at stake. Its score is the log-odds."""
    kept = [name for name in policy.features if name not in without]
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    labels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MOST_CATEGORIES)
    columns = ColumnTransformer(
        [
            ("numbers", numbers, [name for name in kept if name not in policy.categories]),
            ("categories", labels, [name for name in kept if name in policy.categories]),
        ],
        sparse_threshold=0,
    )
    model = Pipeline([("columns", columns), ("rule", LogisticRegression(max_iter=1000))])
    found = policy.with_model(model, method="decision_function")
    stakes = np.abs(rows.agents.worth)
    model.fit(found.decode(reports), rows.qualified, rule__sample_weight=stakes / stakes.mean())
    return found
