"""Munro's income survey: Table 3 and Figure 3, from files that the user supplies."""

import math
import tempfile
from pathlib import Path

import pandas as pd

from abm._io.page import COLOURS
from abm.experiments.reproduction.context import Context, panels
from abm.experiments.reproduction.findings import Estimate, above, printed
from abm.learning import Iterative
from abm.study import Study

STEPS = [0, 1 / 80_000, 1 / 150, 1 / 3]
"""The author's. The intercept is refitted, not stepped."""
TABLE = {
    "ols": {"intercept": "-31.43", "age": "0.248", "education": "3.694", "car": "17.927"},
    "gradient": {"age": "997", "education": "43", "car": "-27"},
    "updated": {"intercept": "-30.96", "age": "0.261", "education": "3.979", "car": "9.002"},
}
NOTES = {
    "997": "The author's own notebook gives 996.2166.",
    "-30.96": "The author's own notebook gives −30.9684.",
}
TESTS = {
    "baseline_test": (0, "Risk minimisation,\nno incentive"),
    "wave1_test": (0, "Naive risk\nminimisation"),
    "wave2_test": (1, "Iterative\nlearning"),
}
"""Each test sample: the number of waves behind the rule that is scored on it, and its label."""


def income(context: Context, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        study = Study.init(
            scratch,
            features=["age", "education", "car"],
            outcome="income",
            baseline=folder / "baseline_fit.csv",
            learner=Iterative(step=STEPS, refit_intercept=True),
        )
        wave, fit = study.update(folder / "wave1.csv", relative=1 / 3), study.history.baseline
        tests = {n: study.evaluate(folder / f"{n}.csv", after) for n, (after, _) in TESTS.items()}
    assert fit is not None
    columns = {
        "ols": (fit["rule"], fit["se"]),
        "gradient": (wave.gradient, wave.gradient_se),
        "updated": (wave.next_rule, [math.nan] * len(wave.names)),
    }
    for column, figures in TABLE.items():
        for name, figure in figures.items():
            # The data are the paper's own, so sampling excuses nothing: only rounding does.
            value, error = (each[wave.names.index(name)] for each in columns[column])
            finding = printed(
                f"{column}, {name}", figure, Estimate(value), note=NOTES.get(figure, "")
            )
            context.report("Munro, Table 3", finding._replace(se=error))

    rows = [(name, -found.objective, found.objective_se) for name, found in tests.items()]
    data = pd.DataFrame(rows, columns=["sample", "mse", "se"])
    (axes,) = panels(1)
    labels, colours = [label for _, label in TESTS.values()], [COLOURS[k] for k in (0, 3, 1)]
    axes.bar(labels, data["mse"], 0.55, yerr=data["se"], color=colours, capsize=3)
    axes.set(ylabel="Mean squared error ± standard error", title="Predicting income out of sample")
    axes.grid(axis="x", visible=False)
    context.save("munro-figure-3", axes, data, "Munro's Figure 3, with standard errors added.")
    for high, low, result in (
        (1, 2, "naive less iterative"),
        (2, 0, "iterative less no incentive"),
    ):
        finding = above(f"MSE, {result}", "above 0", Estimate(data["mse"][high] - data["mse"][low]))
        error = (data["se"][high] ** 2 + data["se"][low] ** 2) ** 0.5
        context.report("Munro, Figure 3", finding._replace(se=error))
