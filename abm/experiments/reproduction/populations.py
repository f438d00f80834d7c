"""Sahoo and Wager's two rows of results, on their twenty populations and by their code's steps."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from abm._io.page import COLOURS
from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.experiments.reproduction.context import Context, objectives, panels
from abm.experiments.reproduction.findings import Estimate, printed
from abm.learning import EWM, Equilibrium, Learner, ModelOnly
from abm.learning.learner import State
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle
from abm.scenario.loading import load_scenario
from abm.scenario.scenario import Scenario

SOURCE = "Sahoo and Wager, results"
STEP = 0.5
"""The authors' step size."""
RANGES = {
    2: ((3, 5), (0.01, 0.02), (10, 20), (5, 7), (10, 20)),
    10: ((1, 3), (0.1, 0.2), (1, 2), (3, 5), (1, 2)),
}
"""Gamers' skills, costs of the first half of features and of the rest; naturals' skills, costs."""
LABELS = {"equilibrium": "Equilibrium gradient", "model-only": "Model effect only", "ewm": "EWM"}
LIFTED = "The authors' optimum is taken at interpolated cutoffs, which lifts it by 0.0004."
NOTES = {
    "0.001": LIFTED,
    "0.037": "It swings between two rules, so the figure depends on the period in which it stops.",
    "0.189": LIFTED,
    "6.153": "The authors' code regresses two imagined admissions, which makes its steps noisier.",
    "6.116": "At full size ours averages 6.118, at the edge of agreeing. No cause has been found.",
    "5.832": "Ten types cannot identify ten weights and an intercept. We take the smallest"
    " solution; a solver that keeps rounding error gets about the published figure.",
}
"""On published figures that the poster's text does not account for."""


def types(features: int, seed: int) -> pd.DataFrame:
    """Five gamers and five naturals, as the authors draw them."""
    random, half = np.random.RandomState(seed), features // 2
    widths = (features, half, half, features, features)
    skill, cheap, dear, natural_skill, natural_cost = (
        random.uniform(*ends, (5, width))
        for ends, width in zip(RANGES[features], widths, strict=True)
    )
    columns = [f"{name}_{j + 1}" for name in ("skill", "cost") for j in range(features)]
    rows = np.block([[skill, cheap, dear], [natural_skill, natural_cost]])
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(merit=rows[:, :half].sum(axis=1), group=["gamer"] * 5 + ["natural"] * 5)


def population(features: int, seed: int) -> Scenario:
    """Its noise is just enough to keep every best response continuous."""
    table = types(features, seed)
    cheapest = table.filter(like="cost").min(axis=None)
    noise = (2 * cheapest * math.sqrt(2 * math.pi * math.e)) ** -0.5 + 0.051
    return load_scenario("admissions", types=table, noise=noise)


class AsPublished(Learner):
    """Announces the oracle's equilibrium cutoff, and steps along `inner`'s gradient as the authors
    do: in the angle with two features, and otherwise in the weights, which are then rescaled."""

    inner: Learner
    field: MeanField

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inner.reads

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        return self.inner.begin(problem, baseline)

    def ask(self, state: State, problem: Problem) -> Offer:
        cutoff = self.field.steady_state(Offer(state["params"])).cutoff
        return replace(self.inner.ask(state, problem), cutoff=cutoff)

    def tell(self, state: State, batch: Batch) -> State:
        params, state = state["params"], self.inner.tell(state, batch)
        move = STEP * state.get("gradient", np.zeros(len(params)))
        if len(params) == 2:
            angle = np.linalg.norm(move)
            return state | {"params": params * np.cos(angle) + move * np.sinc(angle / np.pi)}
        return state | {"params": (params + move) / np.linalg.norm(params + move)}


def two_features(context: Context) -> None:
    worlds = [population(2, seed) for seed in range(10)]
    best = np.array([Oracle(world).best for world in worlds])
    gaps = {name: best[:, None] - found for name, found in _compare(context, worlds, 100).items()}
    _report(context, "2 features, gap to the optimum", ("0.001", "0.037", "0.189"), gaps)
    _draw(context, "two-features", gaps, "Two features", "Gap to the optimum")


def ten_features(context: Context) -> None:
    found = _compare(context, [population(10, seed) for seed in range(10)], 50)
    _report(context, "10 features, objective", ("6.153", "6.116", "5.832"), found)
    _draw(context, "ten-features", found, "Ten features", "Objective at equilibrium")


def _report(
    context: Context, measure: str, figures: tuple[str, ...], paths: dict[str, Array]
) -> None:
    for name, figure in zip(LABELS, figures, strict=True):
        note = NOTES.get(figure, "")
        context.report(
            SOURCE, printed(f"{measure}, {name}", figure, _final(paths[name]), note=note)
        )


def _compare(context: Context, worlds: list[Scenario], periods: int) -> dict[str, Array]:
    """Each learner's objective: (populations, periods), but for EWM (populations, trials)."""
    # With fewer agents, larger perturbations keep the gradient's noise near the authors'.
    agents, wider = context.size((40_000, 3.0), (1_000_000, 1.0))
    inner = {
        "equilibrium": Equilibrium(perturbation=0.025 * wider, cutoff_perturbation=0.2 * wider),
        "model-only": ModelOnly(perturbation=0.025 * wider),
    }
    found: dict[str, list[Array]] = {name: [] for name in LABELS}
    for k, world in enumerate(worlds):
        field, policy = Oracle(world).field(), world.policy
        # Beyond two features the authors do not bring perturbed rules back to the sphere.
        free = replace(world, policy=Linear(policy.start, noise=policy.noise or 0.0))
        for name, learner in inner.items():
            stepper = AsPublished(inner=learner, field=field)
            model = context.simulate(
                world if policy.size == 2 else free, stepper, agents, periods, k
            )
            found[name].append(objectives(field, np.array([each.params for each in model.offers])))
        trials = (context.simulate(world, EWM(), agents, 0, 10 * j + k) for j in range(3))
        found["ewm"].append(
            objectives(field, np.array([t.planner.state["params"] for t in trials]))
        )
    return {name: np.array(rows) for name, rows in found.items()}


def _final(paths: Array) -> Estimate:
    """The mean over populations in the last period. They are the authors' own, so only a run's
    noise counts. It is gauged from every second one of the last periods, in case of a cycle."""
    late = paths[:, :-21:-2] if paths.shape[1] > 20 else paths
    error = math.sqrt(late.var(axis=1, ddof=1).sum()) / len(paths)
    return Estimate(paths[:, -1].mean(), round(error, 9))  # an exact fit has only rounding error


def _draw(context: Context, file: str, paths: dict[str, Array], title: str, measure: str) -> None:
    periods = np.arange(1, paths["equilibrium"].shape[1] + 1)
    data = pd.DataFrame({"period": periods})
    (axes,) = panels(1)
    for (name, label), colour in zip(LABELS.items(), COLOURS, strict=False):
        data[name] = paths[name].mean(axis=0)[-1 if name == "ewm" else slice(None)]
        style = "." if name == "model-only" else "-"  # a line would hide its cycle in a scribble
        axes.plot(periods, data[name], style, color=colour, label=label, markersize=4)
    axes.set(xlabel="Period", ylabel=measure, title=f"{title}: mean of ten populations")
    axes.figure.legend(loc="outside lower center", ncols=3)
    context.save(
        f"sahoo-wager-{file}", axes, data, f"{title}: the authors' comparison of learners."
    )
