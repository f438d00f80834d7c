"""Munro's Theorems 1 and 2 and the corollary, with Algorithm 1 as printed, in classification."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abm._io.page import MUTED
from abm._numerics.arrays import Array
from abm.core.policy import Linear
from abm.experiments.reproduction.context import Context, objectives, panels, steps
from abm.experiments.reproduction.findings import below, mean, near, power
from abm.learning import Iterative
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle
from abm.oracle.sample import SMALL
from abm.scenario.loading import load_scenario

SHRINK = 0.25


def consistency(context: Context) -> None:
    world = load_scenario("classification")
    truth = _gradient(Oracle(world).field(), world.policy.start)
    learner = Iterative(perturbation=0.5, step=0, shrink=SHRINK)
    sizes = np.array(context.size([100, 1_000, 10_000, 100_000], [100, 1_000, 10**4, 10**5, 10**6]))
    errors = []
    for k, size in enumerate(sizes):
        table = context.simulate(world, learner, int(size), context.size(60, 200), k).table()
        errors.append(np.linalg.norm(table.filter(regex="^gradient_(?!se_)") - truth, axis=1))
    finding = below("gradient's error ∝ n^a: a", "below 0", power(sizes, errors))
    context.report("Munro, Theorem 1", finding)

    data = pd.DataFrame({"agents": sizes, "error": np.sqrt(np.square(errors).mean(axis=1))})
    (axes,) = panels(1)
    axes.loglog(sizes, data["error"], "o-", label=r"Algorithm 1, $\alpha_n = 0.5\,n^{-1/4}$")
    guide = 1.25 * data["error"].iloc[-1] * (sizes / sizes[-1]) ** (SHRINK - 0.5)
    axes.loglog(sizes, guide, "--", color=MUTED, linewidth=1, label="Slope −1/4")
    axes.set(xlabel="Agents, $n$", ylabel="Root mean squared error", title="The gradient's error")
    axes.legend()
    context.save("munro-theorem-1", axes, data, "Theorem 1: the estimated gradient is consistent.")


def regret(context: Context) -> None:
    # The objective is quartic. It is strongly concave, with a bounded gradient, only in a box.
    policy = Linear(intercept=-0.2, weights=[1.0], low=[-0.7, 0.65], high=[-0.2, 1.0])
    world = replace(load_scenario("classification"), policy=policy)
    oracle = Oracle(world)
    field = oracle.field(SMALL)
    concavity, steepest = _constants(field)
    step = 1.1 / concavity
    learner, periods = Iterative(perturbation=0.03, step=step), context.size(400, 2_000)
    runs = (
        context.simulate(world, learner, 20_000, periods, k) for k in range(context.size(8, 30))
    )
    rules = np.array([steps(model) for model in runs])

    t = np.arange(1, periods + 1)
    best = objectives(field, oracle.optimum[None])[0]
    weighted = np.cumsum([t * (best - objectives(field, run)) for run in rules], axis=1) / t
    distance = ((rules - oracle.optimum) ** 2).sum(axis=2)
    bound = step * steepest**2 / 2
    late = np.unique(np.geomspace(10, periods, 60).astype(int))
    worst, rate = mean(weighted.max(axis=1)), power(late, distance[:, late - 1].T)
    claim = f"at most ηM²/2 = {bound:.3g}"
    context.report("Munro, Theorem 2", below("largest weighted regret", claim, worst, bound))
    context.report("Munro, Corollary 1", near("squared distance ∝ T^a: a", "−1", rate, -1.0))

    data = pd.DataFrame({"period": t, "weighted_regret": weighted.mean(axis=0)})
    data["squared_distance"] = distance.mean(axis=0)
    left, right = panels(2)
    left.semilogx(t, data["weighted_regret"], label="Algorithm 1")
    left.axhline(bound, linestyle="--", color=MUTED, linewidth=1, label=r"Bound, $\eta M^2/2$")
    left.set(title="Weighted regret stays bounded", ylim=(0, 1.1 * bound))
    left.set(ylabel=r"Mean of $t$ × regret, for $t \leq T$")
    right.loglog(t, data["squared_distance"], label="Algorithm 1", linewidth=1)
    label = r"Bound, $2\eta M^2/\sigma T$"
    right.loglog(t, 4 * bound / concavity / t, "--", color=MUTED, linewidth=1, label=label)
    right.set(title="Squared distance falls like 1/T", ylabel="Squared distance to the optimum")
    for axes in (left, right):
        axes.set_xlabel("Periods, $T$")
        axes.legend()
    context.save("munro-theorem-2", left, data, "Theorem 2 and its corollary, as means over runs.")


def _gradient(field: MeanField, params: Array) -> Array:
    nudges = 1e-4 * np.eye(len(params))
    return (objectives(field, params + nudges) - objectives(field, params - nudges)) / 2e-4


def _constants(field: MeanField) -> tuple[float, float]:
    """σ and M over a grid on the policy's box. Differences reach a hair outside it."""
    policy = field.world.policy
    box = policy.feasible
    grid = np.reshape(np.meshgrid(*np.linspace(box.low, box.high, 5).T), (2, -1)).T

    def concavity(point: Array) -> float:
        bends = [_gradient(field, point - h) - _gradient(field, point + h) for h in np.eye(2) / 1e3]
        return np.linalg.eigvalsh(np.array(bends) / 2e-3)[0]

    steepest = max(float(np.linalg.norm(_gradient(field, point))) for point in grid)
    return min(map(concavity, grid)), steepest
