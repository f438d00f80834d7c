"""`calibrate`: from a scenario and data to a `Calibration`."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm._numerics.streams import Keyed, key
from abm.core.batch import as_rows
from abm.core.offer import Offer
from abm.errors import Error, InputError, require_count
from abm.experiments.calibrate import findings
from abm.experiments.calibrate.calibration import Calibration, require_storable
from abm.experiments.calibrate.comparison import Comparison
from abm.experiments.calibrate.cutoffs import cutoffs_of, with_cutoffs_seen
from abm.experiments.calibrate.estimator import Model, estimate, starting_points
from abm.experiments.calibrate.intervals import intervals
from abm.experiments.calibrate.moments import Quantities, default_moments
from abm.experiments.calibrate.own_moments import OwnMoments, own_moments
from abm.experiments.calibrate.ranges import Ranges
from abm.experiments.calibrate.reading import Data, OutcomeColumns, read_rows
from abm.experiments.calibrate.rows import Rows
from abm.experiments.calibrate.twins import Twins, people_interact
from abm.oracle.horizon import horizon
from abm.scenario.file import ScenarioFile
from abm.scenario.loading import ScenarioLike, Setup, with_estimates
from abm.scenario.scenario import Scenario
from abm.scenario.settings import require_continuous
from abm.simulation.independence import TRIAL, treated_somehow
from abm.simulation.responses import PeriodContext
from abm.simulation.trial import public_problem

COPIES, USUAL_TWINS = 8, (50_000, 2_000_000)
"""By default each row has so many twins, unless that makes fewer or more than these in all."""
MOST_TWINS = 10_000_000
ROUGH_ROWS = 4_096
"""The people on whom the whole box is searched."""
PEOPLE_PER_MOMENT = 20
FEWEST_MOMENTS, MOST_MOMENTS, MOST_MOMENTS_OF_WAVES = 20, 200, 60
"""Limits to the default moments. Where people interact, each takes simulated waves to weigh."""
STEPS = ("searching the ranges", "estimating", "finding the intervals")


def calibrate(
    scenario: ScenarioLike,
    data: Data | Sequence[Data],
    fit: Mapping[str, Sequence[float]],
    *,
    outcome: OutcomeColumns = None,
    settings: Mapping[str, Any] | None = None,
    moments: OwnMoments | None = None,
    copies: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Calibration:
    """Estimate a scenario's settings from what people did under two or more rules.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `scenario` function.
        data: A table, a study or its folder, or a list of them. A row is a person, with their rule
            in the columns `offer_<parameter>`, the features that they reported, and the outcome.
        fit: The settings to estimate, each with its range, as in `{"cost": (0.1, 10)}`.
        outcome: The outcome's column, if that is not `outcome`. Where the scenario's outcomes have
            names, a dict from those to the columns that are named otherwise.
        settings: Values for settings that are not estimated.
        moments: To use in place of the default ones: formulas such as `"income * repaid"`, or a
            dict of functions whose arguments name columns.
        copies: How many people to simulate for each row. By default 8, or more if rows are few.
        seed: It decides who is simulated.
        out: A new .json file in which to save the result.
        progress: Called with a label, the steps done, and their total.

    Returns:
        A `Calibration`. It can be given in place of the scenario to `solve`, `run` and `plan`.

    Example:
        random = np.random.default_rng(1)
        slope, clicks = np.repeat([0.5, 1.0], 500), random.normal(size=1000)
        data = pd.DataFrame({"offer_intercept": 0.0, "offer_clicks": slope})
        data["clicks"] = clicks + slope * random.uniform(0, 2, 1000)
        data["outcome"] = clicks + random.normal(size=1000)
        abm.calibrate("classification", data, {"max_ability": (0.1, 10)}, copies=4).settings
    """
    ranges = Ranges(fit)
    require_count("seed", seed, least=0)
    source, fixed = _source(scenario, dict(settings or {}), ranges)
    if out is not None:
        require_storable(Path(out), fixed)

    def build(point: Array) -> Scenario:
        return Setup(source, fixed | ranges.settings(point)).scenario.lasting(1)

    def begin(step: int) -> None:
        if progress:
            progress(STEPS[step], step, len(STEPS))

    with computing():
        world = _example(build, len(ranges))
        rows, notes = read_rows(data, world, _outcome_names(world), outcome)
        rows = with_cutoffs_seen(rows, world)
        rough, model = _models(build, world, rows, moments, copies, int(seed))
        begin(0)
        starts = starting_points(rough, ranges)
        begin(1)
        found = estimate(model, starts)
        begin(2)
        allowed = intervals(model, found)
        table = findings.settings_table(ranges, found.point, allowed)
        gaps, test = findings.moments_table(model, found), findings.fit_test(model, found)
        distributions = findings.distributions(model, found.point)
    notes = findings.notes(ranges, allowed, table, gaps, test) + notes
    if failure := rough.failure or model.failure:
        notes.append(
            f"Settings at which the scenario fails were ruled out, such as"
            f" {findings.listed(ranges, failure[0])}: {failure[1]}"
        )
    calibration = Calibration(
        source=source,
        values=fixed | ranges.settings(found.point),
        draws=pd.DataFrame(ranges.usable(allowed.draws), columns=ranges.names),
        extremes=pd.DataFrame(ranges.usable(allowed.ends), columns=ranges.names),
        notes=notes,
        settings=table,
        test=test,
        moments=gaps,
        distributions=distributions,
        sample={"rows": len(rows), "copies": model.twins.copies, "seed": int(seed)},
    )
    if out is not None:
        calibration.save(out)
    return calibration


def _source(
    scenario: ScenarioLike, settings: dict[str, Any], ranges: Ranges
) -> tuple[ScenarioFile | Callable[..., Scenario], dict[str, Any]]:
    """The scenario's file or function, and the settings that are not estimated."""
    for name in settings.keys() & ranges.names:
        raise InputError(f"'{name}' is both set and to be estimated: leave it out of one.")
    source, settings, _ = with_estimates(scenario, settings)
    if isinstance(source, Scenario):
        raise InputError("A built Scenario has no settings to estimate: pass its function instead.")
    function = source.function() if isinstance(source, ScenarioFile) else source
    for name in ranges.names:
        require_continuous(function, name)
    return source, {name: value for name, value in settings.items() if name not in ranges.names}


def _example(build: Callable[[Array], Scenario], settings: int) -> Scenario:
    """The scenario in the middle of the ranges, or at another point if it is not defined there."""
    errors = []
    for point in [np.full(settings, 0.5), *np.random.default_rng(0).random((16, settings))]:
        try:
            public_problem(world := build(point))  # whose trial refuses a scenario's mistakes
        except (Error, ArithmeticError, ValueError) as error:
            errors.append(error)
            continue
        if world.has_network:
            raise InputError(
                "This scenario's agents stand on a network, and rows of data do not say who is"
                " whose neighbour. Calibrate a version of it without the network."
            )
        return world
    raise errors[0]


def _outcome_names(world: Scenario) -> list[str]:
    """As a trace names them."""
    if names := public_problem(world).outcome_names:
        return list(names)
    context = PeriodContext.of(world, Offer(world.policy.start))
    (part,) = world.population.groups[0].arrive(Keyed(key("trial"), 0, TRIAL))
    count = as_rows(treated_somehow(context, context.respond(part)).outcome).size // TRIAL
    return ["outcome"] if count == 1 else [f"outcome_{k + 1}" for k in range(count)]


def _models(
    build: Callable[[Array], Scenario],
    world: Scenario,
    rows: Rows,
    own: OwnMoments | None,
    copies: int | None,
    seed: int,
) -> tuple[Model, Model]:
    """A rough model on a sample of the rows, and the model of all of them."""
    if copies is None:
        copies = math.ceil(np.clip(COPIES * len(rows), *USUAL_TWINS) / len(rows))
    require_count("copies", copies)
    if copies * len(rows) > MOST_TWINS:
        raise InputError(
            f"{len(rows):,} rows with {copies} copies each are more than {MOST_TWINS:,} simulated"
            " people. Use fewer copies, or a random sample of the rows."
        )
    for wave in rows.by_wave:
        world.allocation.check_size(wave.stop - wave.start)
    past = horizon(world, rows.rules.mean(axis=1))
    if past is None:
        raise InputError(
            "This scenario's returning agents never reach a steady state, so what they do depends"
            " on a history that rows of data do not give."
        )
    policy, cutoffs = world.policy, cutoffs_of(rows, world)
    if own is None:
        moments = default_moments(
            rows, world, Quantities(policy, rows.columns, rows.rules, cutoffs)
        )
        limit = MOST_MOMENTS_OF_WAVES if people_interact(world) else MOST_MOMENTS
        most = int(np.clip((rows.people.max() + 1) // PEOPLE_PER_MOMENT, FEWEST_MOMENTS, limit))
    else:
        moments = own_moments(own, rows, policy)
        most = max(MOST_MOMENTS, len(moments))
    # Twins who were the same for every data set would have the same luck in all of them.
    seed = key(seed, rows.fingerprint)
    whole = Comparison(rows, policy, cutoffs, moments, most)
    at = rows.sample(ROUGH_ROWS, np.random.default_rng(key("rough", seed)))
    few = Comparison(rows.take(at), policy, cutoffs[:, at], moments, most)
    return (
        Model(
            build,
            Twins(few.rows, max(round(ROUGH_ROWS / len(at)), 1), key("rough", seed), past),
            few,
        ),
        Model(build, Twins(rows, int(copies), seed, past), whole),
    )
