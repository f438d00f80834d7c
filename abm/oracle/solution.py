"""The oracle's view of one policy: its objective and, under a capacity, its equilibria."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.agents.costs import Quadratic
from abm.core.noise import Gaussian
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import RunError, require_count
from abm.oracle.competition import CutoffMap, Orbit
from abm.oracle.cycles import NUDGE, VISIBLE, all_myopic, contraction_rate
from abm.oracle.gradient import EFFECTS, effects
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle
from abm.oracle.steady_state import Tally
from abm.scenario.loading import ScenarioLike, Setup
from abm.simulation.trial import public_problem

type Params = Sequence[float] | Array | None

SCAN = 1 << 10
"""The size of the mean field on which equilibria are looked for, before each is solved."""
_MAY_HAVE_MISSED = (
    " With no single stable equilibrium to go by, a better policy may have been missed."
)


def solve(
    scenario: ScenarioLike,
    *,
    settings: Mapping[str, Any] | None = None,
    at: Params = None,
    period: int = 1,
) -> pd.Series:
    """The best constant rule, or what a given rule earns, worked out from the private types.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `Scenario`.
        settings: Arguments of the file's `scenario()`.
        at: The parameters of the rule to look at. By default, the best.
        period: The world is taken as it stands in this period, after any shocks.

    Returns:
        The `params`, their `objective` and its standard error, `objective_se`. If the oracle cannot
        resolve the objective they are NaN, and `warning` says why.

        Under competition, also the `statistics` of the steady state and its `contraction_rate`.
        They are NaN unless there is exactly one. `status` and `warning` say what was found, and
        then `long_run_objective` what a run that keeps the rule earns.

        Under a capacity, also the `cutoff`; the `gradient` with its parts, `model_effect` and
        `equilibrium_effect`; the `cutoff_gradient`; the `slope` of the cutoff's map; and all the
        `equilibria` and any `cycle`.

    Example:
        abm.solve("classification", settings={"max_ability": 1.0}).params
    """
    with computing():
        oracle, params = oracle_and_rule(scenario, settings, at, period)
        outlook = oracle.outlook(params)
        found: dict[str, Any] = {"objective": outlook.objective, "objective_se": outlook.se}
        if reason := outlook.why_unresolved("the best rule" if at is None else "this rule"):
            params = params * math.nan if at is None else params
            found["warning"] = reason
        elif (allocation := oracle.world.allocation).competitive:
            describe = describe_equilibria if allocation.capacity else describe_steady_state
            found |= describe(oracle, params, searched=at is None)
            if math.isnan(found["objective"]):
                found["objective_se"] = math.nan
    return pd.Series({"params": params} | found, name="oracle")


def oracle_and_rule(
    scenario: ScenarioLike, settings: Mapping[str, Any] | None, at: Params, period: int = 1
) -> tuple[Oracle, Array]:
    """The oracle of a scenario, and the parameters `at`, which are by default its best."""
    require_count("period", period)
    world = Setup(scenario, settings).scenario.at(period)
    public_problem(world)
    oracle = Oracle(world)
    return oracle, (
        oracle.optimum if at is None else world.policy.checked(at, "The policy to solve at")
    )


def describe_steady_state(oracle: Oracle, params: Array, searched: bool = False) -> dict[str, Any]:
    """The statistics of a rule's steady state, and whether a run would come to it and stay."""
    outlook, offer = oracle.outlook(params), Offer(params)
    rough = outlook.sample.field(SCAN)
    near = rough.steady_state(offer)
    units, field = rough.units(offer, near.statistics), outlook.sample.large().afresh(rough)
    rest = field.steady_state(offer)
    rate = contraction_rate(field, offer, rest)

    def error(field: MeanField, tally: Tally) -> float:
        following = field.next_period(offer, tally.statistics).statistics
        return float(np.abs(np.subtract(following, tally.statistics) / units).max())

    gaps = []
    for distance in (-3, -0.9, 1, 3):
        with suppress(RunError):  # the model need not be defined so far from where it rests
            start = near.statistics + distance * units
            other = rough.starting_at(start.tolist()).steady_state(offer)
            if error(rough, other) < NUDGE:
                gaps.append(np.subtract(other.statistics, near.statistics))
    if error(field, rest) > NUDGE:
        status, warning = "none", "No steady state was found."
    elif any(np.abs(gap / units).max() > VISIBLE for gap in gaps):
        status, warning = "several", "There is more than one steady state."
    elif rate > 1:
        status, warning = "unstable", f"The steady state is unstable: errors grow {rate:.3g}-fold."
    elif outlook.cycle.gain:
        status, warning = "cycle", "The steady state is reached only from some starts."
    else:
        status, warning = "unique", ""
    known = math.nan if status in ("none", "several") else 1.0
    names = oracle.world.allocation.statistics
    return {
        "objective": known * rest.objective,
        "statistics": {n: known * value for n, value in zip(names, rest.statistics, strict=True)},
        "contraction_rate": known * rate,
        "status": status,
        "long_run_objective": math.nan if status == "unique" else outlook.objective,
        "warning": (warning + _MAY_HAVE_MISSED * searched) if warning else None,
    }


def describe_equilibria(oracle: Oracle, params: Array, searched: bool = False) -> dict[str, Any]:
    """Every equilibrium of a rule that a scan finds, and any cycle."""
    sample = oracle.outlook(params).sample
    rough, exact = CutoffMap(sample.field(SCAN), params), CutoffMap(sample.large(), params)
    centre = rough.field.steady_state(rough.offer).cutoff
    exact.spread = rough.spread
    grid, image = rough.chart(centre)
    still = grid[np.abs(image - grid) < 1e-9 * rough.spread]
    flat = len(still) > 4 and np.ptp(still) > 0.01 * rough.spread
    crossings = {} if flat else _crossings(exact, grid, image)
    equilibria = [_equilibrium(exact, cutoff) for cutoff, filled in crossings.items() if filled]
    jumps = [cutoff for cutoff, filled in crossings.items() if not filled]
    rests = [one["cutoff"] for one in equilibria if one["stable"]]
    orbit = Orbit(still, False) if flat else rough.orbit(grid, image, rests)
    if orbit and any(np.abs(orbit.cutoffs - rest).max() < 0.03 * rough.spread for rest in rests):
        orbit = None  # a few agents of the small mean field, who jump back and forth

    if len(equilibria) == 1:
        status = "unstable" if not rests else "cycle" if orbit else "unique"
        found = {name: value for name, value in equilibria[0].items() if name != "stable"}
    else:
        status = "continuum" if flat else "several" if equilibria else "none"
        found = {"objective": math.nan, "cutoff": math.nan}
        found |= dict.fromkeys(EFFECTS, np.full(len(params), math.nan)) | {"slope": math.nan}
    least = least_noise(exact)
    warning = _warning(status, equilibria, jumps, orbit, exact, least)
    if warning and searched and status != "unique":
        warning += _MAY_HAVE_MISSED
    return found | {
        "statistics": {"cutoff": found["cutoff"]},
        "contraction_rate": abs(found["slope"]),
        "status": status,
        "equilibria": equilibria,
        "long_run_objective": math.nan if status == "unique" else oracle.objective(params),
        "cycle": orbit.cutoffs if orbit and orbit.repeats else None,
        "cutoff_range": np.array([orbit.cutoffs.min(), orbit.cutoffs.max()]) if orbit else None,
        "least_noise": least,
        "warning": warning,
    }


def _effects(cutoffs: CutoffMap, cutoff: float, step: float) -> dict[str, Array]:
    """The gradient at an equilibrium, by differences that move scores by about `step`."""
    field, params = cutoffs.field, cutoffs.offer.params
    policy = field.world.policy
    free = policy.feasible.directions(params)
    reports = np.hstack([each.report for each, _ in field.responses(cutoffs.offer, [cutoff])])
    speeds = np.sqrt((free.T @ policy.jacobian(reports, params)) ** 2 @ cutoffs.weights)
    sizes = step / np.where(speeds > 1e-6 * cutoffs.spread, speeds, cutoffs.spread)
    found = effects(field, params, free * sizes, cutoff, step) / sizes @ free.T
    return dict(zip(EFFECTS, found, strict=True))


def least_noise(cutoffs: CutoffMap) -> float:
    """The σ above which every best response is unique and smooth: σ² > Σ β²/(2·cost) / √(2πe).
    NaN unless the score is linear, the cost quadratic and the noise Gaussian or absent."""
    policy, reach = cutoffs.field.world.policy, 0.0
    if not (isinstance(policy, Linear) and isinstance(policy.noise, Gaussian | None)):
        return math.nan
    for responses, _ in cutoffs.field.responses(cutoffs.offer):
        agents = responses.part.agents
        if responses.belief.reacts is False:
            continue
        if any(map(agents.defines, ("report", "utility", "benefit", "moves"))):
            return math.nan
        if not isinstance(effort := agents.effort(), Quadratic) or effort.matrix is not None:
            return math.nan
        reach = max(reach, (responses.belief.weights**2 / (2 * effort.rate)).sum(axis=0).max())
    return math.sqrt(reach / math.sqrt(2 * math.pi * math.e))


def _crossings(exact: CutoffMap, grid: Array, image: Array) -> dict[float, bool]:
    """Solve each crossing of the diagonal on the chart, which a smaller mean field drew, and say
    whether it fills the seats."""
    found: list[float] = []
    tiny = 1e-11 * exact.spread
    for i in np.flatnonzero(np.diff(image >= grid)):
        pads = exact.spread * np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3])
        tries = (exact.search.between(grid[i] - p, grid[i + 1] + p, tiny) for p in pads)
        new = next(filter(None, tries), None)
        if new and all(abs(new.cutoff - old) > 1e-3 * exact.spread for old in found):
            found.append(new.cutoff)
    return {cutoff: exact.filled(cutoff) for cutoff in sorted(found)}


def _equilibrium(cutoffs: CutoffMap, cutoff: float) -> dict[str, Any]:
    step = cutoffs.step(cutoff)
    slope = cutoffs.slope(cutoff, step)
    found = {"objective": cutoffs.field.tally(cutoffs.offer, [cutoff]).objective, "cutoff": cutoff}
    return found | _effects(cutoffs, cutoff, step) | {"slope": slope, "stable": abs(slope) < 1}


def _warning(
    status: str,
    equilibria: list[dict[str, Any]],
    jumps: list[float],
    orbit: Orbit | None,
    cutoffs: CutoffMap,
    least: float,
) -> str | None:
    def listed(values: Any) -> str:
        return ", ".join(f"{value:.5g}" for value in values)

    said, where = [], listed(one["cutoff"] for one in equilibria)
    noise = getattr(cutoffs.noise, "sd", 0.0)
    if noise < least:
        said.append(
            f"The noise, {noise:g}, is too low to guarantee a unique equilibrium: below"
            f" {least:.4g}, best responses to this rule can jump."
        )
    elif status != "unique":
        said.append("The noise is too low, given how agents respond, for one stable equilibrium.")
    if status == "several":
        said.append(f"There are {len(equilibria)} equilibria, with the cutoffs {where}.")
    elif status == "none":
        at = f": at {listed(jumps)} the share accepted jumps past the seats" if jumps else ""
        said.append(f"There is no equilibrium{at}.")
    elif status == "unstable":
        slope = equilibria[0]["slope"]
        said.append(f"The equilibrium at {where} is unstable, with a slope of {slope:.3g}.")
    elif status == "cycle":
        said.append(f"The equilibrium at {where} is reached only from some starts.")
    elif status == "unique" and said:
        said.append("A scan found one equilibrium, and no cycle.")
    span = f"between {orbit.cutoffs.min():.5g} and {orbit.cutoffs.max():.5g}" if orbit else ""
    if status == "continuum":
        said.append(f"A whole range of cutoffs repeat themselves, at least {span}.")
    elif orbit:
        how = f"cycles every {len(orbit.cutoffs)} periods" if orbit.repeats else "keeps moving"
        said.append(
            f"{'From other starts the' if status == 'cycle' else 'The'} cutoff {how}, {span}."
        )
    if said and not all_myopic(cutoffs.field.world):
        said.append("Stability is judged as if everybody acted on the last cutoff; some do not.")
    return " ".join(said) or None
