"""Sahoo and Wager on learning: the estimator's consistency, and who gets in afterwards."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import COLOURS, INK, MUTED
from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.experiments.reproduction.context import Context, objectives, panels
from abm.experiments.reproduction.findings import above, below, mean, near, power
from abm.experiments.reproduction.populations import population
from abm.learning import Equilibrium
from abm.learning.equilibrium import ESTIMATORS
from abm.oracle.oracle import Oracle
from abm.oracle.solution import solve
from abm.scenario.scenario import Scenario

WARM_UP = 4
"""Periods in which the cutoff reaches its equilibrium."""


def estimates(context: Context, world: Scenario, estimator: str, agents: int, count: int) -> Array:
    """Independent estimates at a starting rule of two weights, as derivatives in its angle."""
    size = 0.07 * (agents / 100_000) ** (-1 / 6)
    learner = Equilibrium(
        perturbation=size, cutoff_perturbation=5 * size, step=0, estimator=estimator
    )
    table = context.simulate(world, learner, agents, WARM_UP + count, agents).table()
    return table.filter(regex="^gradient_(?!se_)").to_numpy()[WARM_UP:] @ _tangent(world)


def estimators(context: Context) -> None:
    base, source = population(2, 0), "Sahoo and Wager, consistency"
    sizes = np.array(context.size([3_000, 10_000, 100_000], [3_000, 10**4, 10**5, 10**6]))
    left, *others = panels(3)
    rows = []
    for axes, angle in zip(others, (0.3, 0.9), strict=True):
        policy = Linear([np.cos(angle), np.sin(angle)], sphere=True, noise=base.policy.noise or 0.0)
        world = replace(base, policy=policy)
        truth = solve(world, at=policy.start)
        gradient, model = (truth[name] @ _tangent(world) for name in ("gradient", "model_effect"))
        for j, name in enumerate(ESTIMATORS):
            found = np.array(
                [estimates(context, world, name, int(n), context.size(40, 100)) for n in sizes]
            )
            errors = np.sqrt(((found - gradient) ** 2).mean(axis=1))
            table = {"mean": found.mean(axis=1), "sd": found.std(axis=1, ddof=1), "error": errors}
            about = {"angle": angle, "estimator": name, "agents": sizes, "gradient": gradient}
            rows.append(pd.DataFrame(about | table))
            look: dict[str, Any] = {
                "color": COLOURS[j],
                "markersize": 4,
                "label": name.capitalize(),
            }
            axes.errorbar(sizes * 1.12**j, table["mean"], table["sd"], fmt="o", **look)
            claim = f"the true gradient, {gradient:.4f}"
            context.report(
                source, near(f"{name} at angle {angle}", claim, mean(found[-1]), gradient)
            )
            if angle == 0.3:
                left.loglog(sizes, errors, "o-", **look)
                rate = power(sizes, found - gradient)
                context.report(source, below(f"{name}'s error ∝ n^a: a", "below 0", rate))
        axes.axhline(gradient, color=INK, linestyle="--", linewidth=1, label="True gradient")
        title = f"Angle {angle}: the model effect is {model:.2f}".replace("-", "−")
        axes.set(xscale="log", xlabel="Agents, $n$", title=title, ylabel="Estimate, mean ± sd")
    left.set(xlabel="Agents, $n$", ylabel="Root mean squared error", title="Error at angle 0.3")
    left.figure.legend(*others[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = "Both estimators converge to the gradient at equilibrium, as perturbations shrink."
    context.save("sahoo-wager-estimators", left, pd.concat(rows), caption)


def naturals_and_gamers(context: Context) -> None:
    world = population(2, 0)
    oracle, agents = Oracle(world), context.size(20_000, 200_000)
    runs = (
        context.simulate(world, Equilibrium(), agents, 60, k) for k in range(context.size(6, 10))
    )
    learned = np.array([model.planner.state["params"] for model in runs])
    field, naive = oracle.field(), world.policy.start
    noise, scores = world.policy.noise, np.linspace(-6, 20, 261)
    assert noise is not None

    def shares(params: Array, above: Array) -> dict[str, Array]:
        """The share of all applicants who are in each group, and score `above` each level."""
        groups = field.responses(Offer(params), field.steady_state(Offer(params)).statistics)
        return {p.part.group.name: noise.sf(above[:, None] - p.score) @ w for p, w in groups}

    def gamed(params: Array) -> float:
        seats = shares(params, np.array([field.steady_state(Offer(params)).cutoff]))
        return (seats["gamer"] / sum(seats.values())).item()

    both, data = panels(2, sharey=True), pd.DataFrame({"score": scores})
    for axes, name, params in zip(both, ("naive", "learned"), (naive, learned[0]), strict=True):
        steady = field.steady_state(Offer(params))
        for (group, tail), colour in zip(
            shares(params, scores).items(), COLOURS[1::-1], strict=True
        ):
            data[f"{name}_{group}"] = density = -np.gradient(tail, scores)
            axes.plot(scores, density, color=colour, label=f"{group.capitalize()}s")
            axes.fill_between(
                scores, density, where=scores >= steady.cutoff, color=colour, alpha=0.2, lw=0
            )
        axes.axvline(steady.cutoff, color=MUTED, linestyle="--", linewidth=1, label="Cutoff")
        axes.set(xlabel="Score, noise included", ylim=(0, 0.075))
        axes.set_title(f"{name.capitalize()} rule ({params[0]:.2f}, {params[1]:.2f})")
        text = f"Gamers take {gamed(params):.0%} of seats\nObjective {steady.objective:.3f}"
        axes.text(0.02, 0.98, text, transform=axes.transAxes, va="top")
    both[0].set_ylabel("Density")
    both[1].legend(loc="upper right")
    caption = "Scores at equilibrium. The shaded applicants get in."
    context.save("sahoo-wager-naturals-and-gamers", both[0], data, caption)

    fewer = mean([gamed(naive) - gamed(params) for params in learned])
    start = objectives(field, naive[None])[0]
    closed = mean((objectives(field, learned) - start) / (oracle.best - start))
    # The poster says these in words. "The optimum" is taken as nine tenths of the way there.
    context.report(
        "Sahoo and Wager, simulation",
        above("gamers' share of seats, naive less learned", "naive accepts more", fewer),
        above("share of the naive rule's gap closed", "learns the optimum", closed, 0.9),
    )


def _tangent(world: Scenario) -> Array:
    """The direction in which the starting weights move as their angle grows."""
    return world.policy.start[::-1] * [-1, 1]
