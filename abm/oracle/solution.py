"""The oracle's view of one policy: its objective and its steady state."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.errors import require_count
from abm.oracle.cycles import has_a_past
from abm.oracle.equilibria import describe_equilibria
from abm.oracle.gains import Gains
from abm.oracle.oracle import Oracle, Outlook
from abm.oracle.stability import describe_steady_state
from abm.scenario.loading import ScenarioLike, Setup
from abm.simulation.trial import public_problem

type Params = Sequence[float] | Array | None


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
        scenario: A bundled name, the path of a scenario file, a `Scenario`, or a `Calibration`
            or its file.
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

        From a calibration, also the rule's `gain` over the starting rule, with the 95% interval
        from `gain_low` to `gain_high` that the estimates' uncertainty leaves, and its `notes`.

    Example:
        abm.solve("classification", settings={"max_ability": 1.0}).params
    """
    with computing():
        setup = Setup(scenario, settings)
        oracle = _oracle(setup, period)
        params = _rule(oracle, at)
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
        if setup.calibration:
            gains = Gains(setup, oracle, period)
            found |= gains.of_the_best() if searched else gains.of(params)
            found["notes"] = setup.calibration.notes
    return pd.Series({"params": params} | found, name="oracle")


def _status(outlook: Outlook) -> dict[str, str]:
    return {"status": "none"} if outlook.drifts else {}


def oracle_and_rule(
    scenario: ScenarioLike, settings: Mapping[str, Any] | None, at: Params, period: int = 1
) -> tuple[Oracle, Array]:
    """The oracle of a scenario, and the parameters `at`, which are by default its best."""
    oracle = oracle_of(scenario, settings, period)
    return oracle, _rule(oracle, at)


def oracle_of(scenario: ScenarioLike, settings: Mapping[str, Any] | None, period: int) -> Oracle:
    return _oracle(Setup(scenario, settings), period)


def _rule(oracle: Oracle, at: Params) -> Array:
    policy = oracle.world.policy
    return oracle.optimum if at is None else policy.checked(at, "The policy to solve at")


def _oracle(setup: Setup, period: int) -> Oracle:
    require_count("period", period)
    world = setup.scenario.lasting(period)
    public_problem(world)  # whose trial refuses a scenario's mistakes
    return Oracle(world)
