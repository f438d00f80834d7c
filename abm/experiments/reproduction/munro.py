"""Munro's two simulations, with the settings of the author's code: Tables 1 and 2, Figures 1 and 2,
and Theorem 3."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from abm._io.page import COLOURS, INK
from abm._numerics.arrays import Array
from abm.core.policy import Linear
from abm.experiments.reproduction.context import Context, objectives, panels, steps
from abm.experiments.reproduction.findings import Estimate, above, mean, near, printed
from abm.learning import Iterative, Learner, Naive, Retrain
from abm.oracle.oracle import Oracle
from abm.oracle.sample import SMALL
from abm.scenario.loading import load_scenario
from abm.scenario.scenario import Scenario

AGENTS = 5_000
STRETCHES = 10
"""Retraining forgets its start at once, so stretches of one run serve as replicates."""
LINES = {
    "retrain": ("Repeated risk minimisation", COLOURS[2]),
    "naive": ("Naive risk minimisation", COLOURS[3]),
    "iterative": ("Iterative learning", COLOURS[1]),
    "oracle": ("Full information", INK),
}


class Comparison:
    """The four approaches on one scenario: `rules` after each step, as (replicates, periods,
    parameters), and their `regrets`, as (replicates, periods)."""

    def __init__(self, context: Context, world: Scenario, iterative: Learner, periods: int) -> None:
        def runs(learner: Learner, count: int, periods: int) -> Array:
            models = (context.simulate(world, learner, AGENTS, periods, k) for k in range(count))
            return np.array([steps(model) for model in models])

        self.oracle, self.periods = Oracle(world), periods
        self.rules = {
            "oracle": self.oracle.optimum[None, None],
            "iterative": runs(iterative, context.size(8, 30), periods),
            "retrain": runs(Retrain(), context.size(1, 5), periods),
            "naive": runs(Naive(), context.size(30, 100), 0),  # its rule never changes
        }
        field = self.oracle.field(SMALL)
        best = objectives(field, self.oracle.optimum[None])[0]
        self.regrets = {
            name: best - np.array([objectives(field, run) for run in rules])
            for name, rules in self.rules.items()
        }

    def regret(self, name: str) -> tuple[Estimate, int]:
        """The mean over periods, and the number of runs behind it."""
        regrets = self.regrets[name]
        if name == "oracle":
            return Estimate(regrets.item()), 1
        samples = len(regrets) * (STRETCHES if name == "retrain" else 1)
        return mean(regrets.reshape(samples, -1).mean(axis=1)), len(regrets)

    def slopes(self) -> pd.DataFrame:
        """The first run's slope in each period."""
        found = {
            name: np.resize(rules[0, :, 1], self.periods) for name, rules in self.rules.items()
        }
        return pd.DataFrame({"period": np.arange(1, self.periods + 1)} | found)


def classification(context: Context) -> None:
    start = Linear(intercept=-0.5, weights=[0.87])
    world = replace(load_scenario("classification"), policy=start)
    learner = Iterative(
        perturbation=[0, 0.075], step=0.0015, schedule="constant", refit_intercept=True
    )
    comparison = Comparison(context, world, learner, 1_000)
    # The paper averages realised errors, whose sampling noise our expected ones lack.
    table = {"oracle": "1.1176", "iterative": "1.1180", "retrain": "1.1261", "naive": "1.7448"}
    for name, figure in table.items():
        regret, runs = comparison.regret(name)
        error = regret._replace(value=regret.value - comparison.oracle.best)
        noise = error.value * math.sqrt(2 / (AGENTS * comparison.periods))  # as for a χ²
        context.report("Munro, Table 1", printed(f"MSE, {name}", figure, error, runs, noise))

    slopes = comparison.slopes()
    (axes,) = panels(1)
    _draw(axes, slopes, ("naive", "retrain", "iterative", "oracle"))
    axes.set(ylabel=r"Weight on clicks, $\beta_1$", title="Strategic classification")
    axes.figure.legend(loc="outside lower center", ncols=2)
    caption = "Munro's Figure 1: only the experiment approaches the best prediction rule."
    context.save("munro-figure-1", axes, slopes, caption)
    claim = "the experiment ends nearer the optimum"
    best = comparison.oracle.optimum[1]
    nearer = abs(comparison.rules["retrain"][:, 10:, 1].mean() - best) - abs(
        comparison.rules["iterative"][:, -1, 1] - best
    )
    context.report(
        "Munro, Figure 1", above("β₁'s error, retrain less iterative", claim, mean(nearer))
    )

    rests = comparison.rules["retrain"].reshape(-1, comparison.periods // STRETCHES, 2).mean(axis=1)
    loss = mean(comparison.oracle.best - objectives(comparison.oracle.field(), rests))
    context.report("Munro, Theorem 3", above("regret of retraining's fixed point", "above 0", loss))


def pricing(context: Context) -> None:
    world = load_scenario("pricing")
    learner = Iterative(perturbation=0.2, step=[0.08, 5e-4], schedule="log")
    comparison = Comparison(context, world, learner, 500)
    table = {"oracle": "0.00", "iterative": "0.25", "retrain": "24.45", "naive": "48.21"}
    for name, figure in table.items():
        context.report(
            "Munro, Table 2", printed(f"regret, {name}", figure, *comparison.regret(name))
        )

    slopes = comparison.slopes()
    left, right = panels(2, sharey=True)
    _draw(left, slopes, ("naive", "iterative", "oracle"))
    left.set(ylabel="Price per search, $p_1$", title="Price discrimination")
    _draw(right, slopes.head(20), ("naive", "retrain", "oracle"))
    right.lines[1].set(marker="o", markersize=3.5, linewidth=1)
    right.set(title="Retraining's two-cycle", xticks=[1, 5, 10, 15, 20])
    left.figure.legend(handles=[*left.lines, right.lines[1]], loc="outside lower center", ncols=4)
    caption = "Munro's Figure 2, and the cycle of retraining that the paper leaves out of it."
    context.save("munro-figure-2", left, slopes, caption)

    best, naive = comparison.oracle.optimum[1], comparison.rules["naive"][..., 1].mean()
    final = mean(comparison.rules["iterative"][:, -1, 1])
    low, high = np.sort(comparison.rules["retrain"][:, 10:, 1].reshape(-1, 2)).T
    # The paper says these in words. "Close" is taken as a twentieth of the naive slope.
    close = naive / 20
    context.report(
        "Munro, Figure 2",
        near("final p₁, iterative", f"close to the optimum, {best:.3f}", final, best, close),
        near("high p₁ of the cycle", f"close to naive, {naive:.3f}", mean(high), naive, close),
        near("low p₁ of the cycle", "close to 0", mean(low), 0.0, close),
    )


def _draw(axes: Axes, slopes: pd.DataFrame, names: tuple[str, ...]) -> None:
    for name in names:
        label, colour = LINES[name]
        style = {"oracle": {"linestyle": "--", "linewidth": 1.1}, "retrain": {"linewidth": 0.5}}
        axes.plot(slopes["period"], slopes[name], color=colour, label=label, **style.get(name, {}))  # type: ignore[arg-type]
    axes.set_xlabel("Period")
