"""Sahoo and Wager on a fixed rule: best responses, the cutoff's paths, the sample-size bound."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from abm._io.page import COLOURS, INK, MUTED
from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.core.noise import Gaussian
from abm.core.policy import Linear
from abm.experiments.reproduction.context import Context, panels
from abm.experiments.reproduction.findings import Estimate, above, below, mean, near, power
from abm.experiments.reproduction.populations import population
from abm.learning.learner import State
from abm.oracle.competition import CutoffMap
from abm.oracle.cutoffs import Hold, cutoff_path, sample_size_bound
from abm.oracle.equilibria import least_noise
from abm.oracle.oracle import Oracle
from abm.oracle.sample import SMALL
from abm.oracle.solution import solve
from abm.scenario.loading import load_scenario

NAIVE = np.array([1.0, 0.0])


def best_response(context: Context) -> None:
    agent = pd.DataFrame({"skill_1": [4.0], "cost_1": [0.05], "merit": [4.0]})

    def under(noise: float) -> CutoffMap:
        world = load_scenario("admissions", types=agent, noise=noise)
        return CutoffMap(Oracle(world).field(SMALL), world.policy.start)

    least = least_noise(under(1.0))
    data = pd.DataFrame({"cutoff": np.linspace(-2, 14, 321)})
    both, jumps = panels(2, sharey=True), []
    for axes, name, noise in zip(both, ("High", "Low"), (1.25 * least, 0.4 * least), strict=True):
        responses = under(noise)
        data[f"{name.lower()}_noise"] = scores = np.hstack(
            list(map(responses.scores, data["cutoff"]))
        )
        # Narrow the largest drop down to a point: what is left of it is a jump.
        i = int(np.diff(scores).argmin())
        ends, middle = data["cutoff"][i : i + 2], scores[i : i + 2].mean()
        at = brentq(lambda s, r=responses, m=middle: r.scores(s)[0] - m, *ends, xtol=1e-12)
        jumps.append((responses.scores(at - 1e-9) - responses.scores(at + 1e-9)).item())
        broken = [i + 1] * (jumps[-1] > 1e-6)
        line = (np.insert(values, broken, np.nan) for values in (data["cutoff"].to_numpy(), scores))
        axes.plot(*line, label="Best response")
        axes.axhline(4, color=MUTED, linestyle=":", linewidth=1, label="True score")
        axes.axline((4, 4), slope=1, color=MUTED, linestyle="--", linewidth=1, label="The cutoff")
        axes.set(
            xlabel="Expected cutoff, $s$", title=f"{name} noise, σ = {noise:.2f}", ylim=(3.6, 9)
        )
    both[0].set_ylabel(r"Score, $\beta^\top x(\beta, s, \nu)$")
    both[0].legend(loc="upper left")
    caption = f"One agent's score. With noise below {least:.2f} it gives up all at once."
    context.save("sahoo-wager-best-response", both[0], data, caption)
    smooth, sudden = map(Estimate, jumps)
    context.report(
        "Sahoo and Wager, best response",
        near("jump in the score, high noise", "continuous", smooth, 0.0, 1e-6),
        above("jump in the score, low noise", "smooth only if noise is high", sudden, 1e-6),
    )


def paths(context: Context) -> None:
    world, sizes = population(2, 0), (100, 1_000, 10_000)
    quiet = replace(world, policy=Linear(NAIVE, sphere=True, noise=1.0))
    assert isinstance(world.policy.noise, Gaussian)
    titles = (f"High noise, σ = {world.policy.noise.sd:.2f}", "Low noise, σ = 1: no equilibrium")
    both, tables = panels(2, sharey=True), {}
    for axes, name, each, title in zip(both, ("high", "low"), (world, quiet), titles, strict=True):
        shown = sizes if each is world else sizes[-1:]
        tables[name] = table = cutoff_path(each, at=NAIVE, start=5, agents=shown, seed=context.seed)
        for size in shown:
            colour = COLOURS[(5, 1, 2)[sizes.index(size)]]
            axes.plot(table[f"agents_{size}"], color=colour, linewidth=1.1, label=f"n = {size:,}")
        axes.plot(table["mean_field"], "--", color=INK, linewidth=1.1, label="Mean field")
        axes.set(xlabel="Period", title=title)
    both[0].set_ylabel("Cutoff, $s^t$")
    both[0].legend(loc="lower right", ncols=2)
    data = pd.concat(tables, names=["noise"]).reset_index()
    context.save("sahoo-wager-cutoff-paths", both[0], data, "The cutoff under the rule (1, 0).")

    rest = solve(world, at=NAIVE)["cutoff"]
    left = Estimate(abs(tables["high"]["mean_field"].iloc[-1] - rest))
    errors = [_errors(context, rest, size, 10, context.size(40, 300)) for size in sizes]
    context.report(
        "Sahoo and Wager, cutoff paths",
        near("mean-field path's distance at t = 30", "converges", left, 0.0, 1e-6),
        below("finite path's distance ∝ n^a: a", "below 0", power(sizes, errors)),
    )


def sample_size(context: Context) -> None:
    world, delta, start = population(2, 0), 0.1, 8.0
    left, right = panels(2)
    tolerances = np.geomspace(0.05, 1, context.size(5, 9))
    bounds = [
        sample_size_bound(world, epsilon=epsilon, delta=delta, at=NAIVE, start=start)
        for epsilon in (*tolerances, 0.3)
    ]
    bound = bounds.pop()
    right.loglog(tolerances, [each["agents"] for each in bounds], "o-", markersize=4)
    right.set(xlabel="Tolerance, ε", ylabel="Agents, $n$", title="The bound at δ = 0.1")

    sizes, trials = [30, 100, 300, 1_000, 3_000, bound["agents"]], context.size(60, 500)
    misses = [
        np.abs(_errors(context, bound["cutoff"], size, bound["periods"], trials, start)) >= 0.3
        for size in sizes
    ]
    rates = [mean(each) for each in misses]
    data = pd.DataFrame(rates, columns=["failure_rate", "se", "freedom"]).assign(agents=sizes)
    left.errorbar(sizes, data["failure_rate"], 2 * data["se"], fmt="o-", ms=4, label="Observed")
    left.axhline(delta, color=MUTED, linestyle=":", linewidth=1, label="δ = 0.1")
    left.axvline(sizes[-1], color=COLOURS[1], linestyle="--", label=f"Bound, n = {sizes[-1]:,}")
    left.set(xscale="log", xlabel="Agents, $n$", title="Failures at ε = 0.3")
    left.set_ylabel("Share of trials off by ε or more")
    left.legend(loc="upper right", bbox_to_anchor=(0.95, 1))
    caption = "The stochastic-equilibrium bound holds, with room to spare."
    context.save("sahoo-wager-sample-size", left, data[["agents", "failure_rate", "se"]], caption)
    finding = below(f"failure rate at n = {sizes[-1]:,}", "at most δ = 0.1", rates[-1], delta)
    context.report("Sahoo and Wager, sample size", finding)


class Restart(Hold):
    """Announces the first cutoff again every so often, which makes one run many trials."""

    every: int

    def tell(self, state: State, batch: Batch) -> State:
        done = state.get("done", 0) + 1
        return state | {"done": done, "cutoff": None if done % self.every else self.start}


def _errors(
    context: Context, rest: float, agents: int, periods: int, trials: int, start: float = 5.0
) -> Array:
    """The cutoff's distance from `rest` after `periods`, in independent trials."""
    learner = Restart(params=NAIVE, start=start, every=periods)
    model = context.simulate(population(2, 0), learner, agents, periods * trials, agents)
    return model.table()["cutoff"].to_numpy()[periods - 1 :: periods] - rest
