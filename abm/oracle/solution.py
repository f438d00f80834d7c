"""The oracle's view of one policy: its objective and, under a capacity, its equilibria."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.agents.costs import Quadratic
from abm.core.noise import Gaussian
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import Error, require_count
from abm.oracle.competition import CutoffMap, Orbit
from abm.oracle.cycles import NUDGE, VISIBLE, all_myopic, contraction_rate, has_a_past
from abm.oracle.gradient import EFFECTS, effects
from abm.oracle.holding import NetworkSolver, network_size
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle, Outlook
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
    """The best constant rule within the scenario's constraints, or what a given rule earns, in the
    long run. It is worked out from the private types.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `Scenario`.
        settings: Arguments of the file's `scenario()`.
        at: The parameters of the rule to look at. By default, the best.
        period: The world is taken as it stands in this period, after any shocks.

    Returns:
        The `params`, their `objective` and its standard error, `objective_se`. If the oracle cannot
        resolve the objective they are NaN, and `warning` says why.

        Any `statistics` at the steady state, by name, with `statistics_se`. They and the objective
        are NaN unless there is exactly one steady state. `status` and `warning` say what was found,
        and then `long_run_objective` what a run that keeps the rule earns.

        With constraints, the best rule has their `prices`: what the objective would gain for each
        unit by which a bound were eased. A given rule has its `violations`.

        Under a capacity, also the `cutoff`; the `gradient` with its parts, `model_effect` and
        `equilibrium_effect`; the `cutoff_gradient`; the `slope` of the cutoff's map; and all the
        `equilibria` and any `cycle`.

    Example:
        abm.solve("classification", settings={"max_ability": 1.0}).params
    """
    with computing():
        oracle, params = oracle_and_rule(scenario, settings, at, period)
        outlook, world, searched = oracle.outlook(params), oracle.world, at is None
        found: dict[str, Any] = {"objective": outlook.objective, "objective_se": outlook.se}
        if reason := oracle.why_no_optimum() if searched else outlook.why_unresolved("this rule"):
            params = params * math.nan if searched else params
            found = {"objective": math.nan, "objective_se": math.nan, "warning": reason}
            return pd.Series({"params": params} | found | _status(outlook), name="oracle")
        if world.statistic_names:
            settled = outlook.settled
            found |= {"statistics": settled.statistics, "statistics_se": settled.statistics_se}
        field = outlook.sample.small()
        if field.seats and world.turnover == 1:
            found |= describe_equilibria(oracle, params, searched)
            found["statistics"] = found["statistics"] | {"cutoff": found["cutoff"]}
        elif field.feeds_back or has_a_past(world):
            found |= describe_steady_state(oracle, params, searched)
        if world.bounds and searched:
            found |= {"objective_se": oracle.best_se, "prices": oracle.prices}
        elif world.bounds:
            found["violations"] = oracle.violations(params)
        if math.isnan(found["objective"]):
            unknown = dict.fromkeys(world.statistic_names, math.nan)
            found |= {"objective_se": math.nan, "statistics": unknown, "statistics_se": unknown}
    return pd.Series({"params": params} | found, name="oracle")


def _status(outlook: Outlook) -> dict[str, str]:
    return {"status": "none"} if outlook.drifts else {}


def oracle_and_rule(
    scenario: ScenarioLike, settings: Mapping[str, Any] | None, at: Params, period: int = 1
) -> tuple[Oracle, Array]:
    """The oracle of a scenario, and the parameters `at`, which are by default its best."""
    oracle = oracle_of(scenario, settings, period)
    if at is None:
        return oracle, oracle.optimum
    return oracle, oracle.world.policy.checked(at, "The policy to solve at")


def oracle_of(scenario: ScenarioLike, settings: Mapping[str, Any] | None, period: int) -> Oracle:
    require_count("period", period)
    world = Setup(scenario, settings).scenario.lasting(period)
    public_problem(world)  # whose trial refuses a scenario's mistakes
    return Oracle(world)


def describe_steady_state(oracle: Oracle, params: Array, searched: bool = False) -> dict[str, Any]:
    """Whether a rule has one steady state, and whether a run would come to it and stay."""
    outlook, offer = oracle.outlook(params), Offer(params)
    rough, rate, missed = outlook.sample.field(SCAN), math.nan, 0.0
    near = rough.steady_state(offer)
    others = _other_steady_states(rough, offer, near) if rough.feeds_back else []
    if rough.feeds_back and not oracle.world.declared.networks:
        field = outlook.sample.large().afresh(rough)
        rest = field.steady_state(offer)
        missed = _surprise(field, offer, rest, rough.units(offer, near.statistics))
        rate = math.nan if has_a_past(oracle.world) else contraction_rate(field, offer, rest)
    if missed > NUDGE:
        status, warning = "none", "There is no steady state: no statistics repeat themselves."
    elif others:
        listed = "; ".join(
            ", ".join(f"{name} = {value:.4g}" for name, value in rough.named(each).items())
            for each in (near, *others)
        )
        status, warning = "several", f"There is more than one steady state, such as {listed}."
    elif rate > 1:
        status, warning = "unstable", f"The steady state is unstable: errors grow {rate:.3g}-fold."
    elif has_a_past(oracle.world) and outlook.cycle.span:
        status, warning = "unstable", "A run that keeps the rule does not come to its steady state."
    elif outlook.cycle.gain:
        status, warning = "cycle", "The steady state is reached only from some starts."
    else:
        status, warning = "unique", ""
    known = math.nan if status in ("none", "several") else 1.0
    return {
        "objective": known * outlook.settled.value,
        "contraction_rate": known * rate,
        "status": status,
        "long_run_objective": math.nan if status == "unique" else outlook.objective,
        "warning": (warning + _MAY_HAVE_MISSED * searched) if warning else None,
    }


def _surprise(field: MeanField, offer: Offer, tally: Tally, units: Array) -> float:
    """How far, in their `units`, the statistics of `tally` are from repeating themselves."""
    following = field.next_period(offer, tally.statistics).statistics
    return float(np.abs(np.nan_to_num(np.subtract(following, tally.statistics) / units)).max())


def _other_steady_states(field: MeanField, offer: Offer, known: Tally) -> list[Tally]:
    """Those that are found when agents begin by expecting far more or less than at the `known` one:
    of all statistics together, and of each of the first few alone."""
    units, found = field.units(offer, known.statistics), [known]
    solver = field.solver
    apart = VISIBLE
    if isinstance(solver, NetworkSolver):  # each start is tried on the people of one run
        found = [solver.tally(solver.late_periods(offer))]
        apart += 8 / math.sqrt(network_size(field.world))
    ways = np.unique(np.vstack([np.ones(len(units)), np.eye(len(units))[:4]]), axis=0)
    for way, distance in product(ways, (-30, -3, -0.9, 0.9, 3, 30)):
        start = (np.nan_to_num(known.statistics) + distance * way * units).tolist()
        with suppress(Error):  # the model need not be defined so far from where it rests
            if isinstance(solver, NetworkSolver):
                other = solver.tally(solver.late_periods(offer, start=start))
            elif (
                _surprise(
                    field, offer, other := field.starting_at(start).steady_state(offer), units
                )
                > NUDGE
            ):
                continue
            gaps = (np.subtract(other.statistics, each.statistics) / units for each in found)
            if all((np.abs(gap) > apart).any() for gap in gaps):
                found.append(other)
    return found[1:]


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
