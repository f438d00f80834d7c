"""How the cutoff moves under a fixed rule (Sahoo and Wager).

A continuum of agents follows s ← q(P_β,s). With n agents the quantile is a sample's, and if q is a
contraction of rate κ and scores have a density of at least D near the cutoff, then

    P(|ŝ_t − s(β)| ≥ ε) ≤ δ   once   t ≥ k = ⌈log(ε / 2|s_0 − s(β)|) / log κ⌉
                               and    n ≥ 2 log(2k/δ) / (ε (1 − κ) D)².
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_between, require_count
from abm.learning.learner import Learner, State
from abm.oracle.competition import CutoffMap
from abm.oracle.equilibria import describe_equilibria
from abm.oracle.sample import SMALL
from abm.oracle.solution import Params, oracle_and_rule
from abm.scenario.loading import ScenarioLike
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_size
from abm.simulation.model import Simulation


class Hold(Learner):
    """Keeps one rule, and announces the first cutoff."""

    params: Array
    start: float

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        return {"params": self.params, "cutoff": self.start}

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(state["params"], cutoff=state["cutoff"])

    def tell(self, state: State, batch: Batch) -> State:
        return state | {"cutoff": None}


def cutoff_path(
    scenario: ScenarioLike,
    *,
    settings: Mapping[str, Any] | None = None,
    at: Params = None,
    start: float | None = None,
    periods: int = 30,
    agents: int | Iterable[int] = (100, 10_000),
    seed: int = 0,
) -> pd.DataFrame:
    """The cutoff of a capacity in each period, under one rule. Shocks are left out.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `Scenario`.
        settings: Arguments of the file's `scenario()`.
        at: The rule's parameters. By default, the best.
        start: The cutoff of period 0. By default, that if nobody manipulated.
        periods: How many to follow.
        agents: The batch sizes at which to simulate the path.
        seed: For those simulations.

    Returns:
        A row for each period. The column `mean_field` is a continuum's path, in which everybody
        acts on the last cutoff. Each of `agents` adds a simulated one, such as `agents_100`.

    Example:
        abm.cutoff_path("admissions", at=[1, 1], periods=10, agents=100)
    """
    sizes: list[Any] = [agents] if isinstance(agents, Integral) else list(agents)  # type: ignore[arg-type]
    require_count("periods", periods)
    require_count("seed", seed, least=0)
    with computing():
        oracle, params = oracle_and_rule(scenario, settings, at)
        world = replace(oracle.world, shocks=())
        for size in sizes:
            check_size(world, size, periods)
        cutoffs = CutoffMap(oracle.field(), params)
        start = _start(cutoffs, start)
        paths = {"mean_field": cutoffs.path(start, periods)}
    for size in sizes:
        paths[f"agents_{size}"] = _simulate(world, params, start, size, periods, seed)
    return pd.DataFrame(paths).rename_axis("period")


def sample_size_bound(
    scenario: ScenarioLike,
    *,
    epsilon: float,
    delta: float = 0.05,
    settings: Mapping[str, Any] | None = None,
    at: Params = None,
    start: float | None = None,
) -> pd.Series:
    """How many agents and periods are sure to bring a capacity's cutoff near its equilibrium.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `Scenario`.
        settings: Arguments of the file's `scenario()`.
        epsilon: How near.
        delta: The chance that is allowed of not getting so near.
        at: The rule's parameters. By default, the best.
        start: The cutoff of period 0. By default, that if nobody manipulated.

    Returns:
        The `agents` and `periods`, and the theorem's constants, `contraction_rate` and `density`,
        which the oracle works out over all the cutoffs that such a path can visit.

    Example:
        abm.sample_size_bound("admissions", epsilon=0.1, at=[1, 1]).agents
    """
    require_between("epsilon", epsilon, 0)
    require_between("delta", delta, 0, 1)
    if epsilon == 0 or delta in (0, 1):
        raise InputError("epsilon must be above 0, and delta strictly between 0 and 1.")
    with computing():
        oracle, params = oracle_and_rule(scenario, settings, at)
        cutoffs = CutoffMap(oracle.field(SMALL), params)
        found = describe_equilibria(oracle, params)
        if found["status"] != "unique":
            raise InputError(f"The bound needs one stable equilibrium. {found['warning']}")
        distance = abs(_start(cutoffs, start) - found["cutoff"])
        grid = found["cutoff"] + (distance + epsilon / 2) * np.linspace(-1, 1, 65)
        image = np.array([cutoffs(s) for s in grid])
        rate = float(np.abs(np.diff(image) / np.diff(grid)).max())
        if rate >= 1:
            raise InputError(
                f"The cutoff's map is no contraction from {grid[0]:.4g} to {grid[-1]:.4g}, where"
                f" its slope reaches {rate:.3g}. Start nearer to {found['cutoff']:.4g}, or ask for"
                " a smaller epsilon."
            )
        # The proof needs only the mass within this distance of each quantile, on either side.
        reach, density = epsilon * (1 - rate) / 2, math.inf
        for expected, cutoff in zip(grid, image, strict=True):
            scores = cutoffs.scores(expected)
            more, fewer = (cutoffs.above(scores, cutoff + side) for side in (-reach, reach))
            density = min(density, (more - cutoffs.seats) / reach, (cutoffs.seats - fewer) / reach)
    if not density > 0:
        raise InputError("Scores have no density beside the cutoff, so no sample is large enough.")
    periods = 1
    if rate > 0 and 2 * distance > epsilon:
        periods = math.ceil(math.log(epsilon / (2 * distance)) / math.log(rate))
    agents = math.ceil(2 * math.log(2 * periods / delta) / (epsilon * (1 - rate) * density) ** 2)
    constants = {"contraction_rate": rate, "density": density, "distance": distance}
    bound = {"agents": agents, "periods": periods, "cutoff": found["cutoff"]} | constants
    return pd.Series(bound, dtype=object, name="oracle")


def _start(cutoffs: CutoffMap, start: float | None) -> float:
    if start is None:
        return cutoffs.honest()
    if not math.isfinite(start):
        raise InputError(f"start must be a finite cutoff; got {start!r}.")
    return float(start)


def _simulate(
    world: Scenario, params: Array, start: float, agents: int, periods: int, seed: int
) -> Array:
    model = Simulation(world, Hold(params=params, start=start), agents=agents, seed=seed)
    model.run(periods)
    return np.array([start, *model.table()["cutoff"]])
