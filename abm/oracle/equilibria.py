"""Every equilibrium of a capacity's cutoff under one rule, with its gradient, and any cycle."""

import math
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.costs import Quadratic
from abm.core.noise import Gaussian
from abm.core.policy import Linear
from abm.oracle.competition import CutoffMap, Orbit
from abm.oracle.cycles import all_myopic
from abm.oracle.gradient import EFFECTS, effects
from abm.oracle.oracle import Oracle
from abm.oracle.stability import MAY_HAVE_MISSED, SCAN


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
        warning += MAY_HAVE_MISSED
    return found | {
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
