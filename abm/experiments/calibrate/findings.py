"""What a calibration found, as tables and in words."""

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.experiments.calibrate.comparison import instruments
from abm.experiments.calibrate.estimator import Estimate, Model
from abm.experiments.calibrate.intervals import Intervals
from abm.experiments.calibrate.moments import Quantities, score_name
from abm.experiments.calibrate.profiles import EDGE
from abm.experiments.calibrate.ranges import Ranges
from abm.experiments.calibrate.rows import Rows

REJECTED_BELOW = 0.01
BINS, MOST_DRAWN, MOST_GROUPS = 24, 7, 4
"""For the plot: the bins of a column, the columns, and the rules that are drawn apart."""


def settings_table(ranges: Ranges, point: Array, allowed: Intervals) -> pd.DataFrame:
    status = np.full(len(ranges), "estimated", object)
    status[(point < EDGE) | (point > 1 - EDGE)] = "at the edge"
    status[allowed.high - allowed.low > 1 - 2 * EDGE] = "undetermined"
    status[[place for group in allowed.confounded for place in group]] = "confounded"
    status[allowed.no_effect] = "no effect"
    columns = {
        "estimate": ranges.values(point.round(12)),
        "low": ranges.values(np.minimum(allowed.low, point)),
        "high": ranges.values(np.maximum(allowed.high, point)),
        "range_low": ranges.low,
        "range_high": ranges.high,
        "status": status,
    }
    return pd.DataFrame(columns, pd.Index(ranges.names, name="setting"))


def moments_table(model: Model, found: Estimate) -> pd.DataFrame:
    comparison, gaps = model.comparison, model.gaps(found.point)
    data = comparison.data_moments(model.expected(found.point))
    table = pd.DataFrame(comparison.names, columns=["moment", "response_to"])
    errors = found.gap_covariance.errors
    return table.assign(data=data, model=data - gaps, se=errors, z=gaps / errors)


def fit_test(model: Model, found: Estimate) -> dict[str, float | bool]:
    """Hansen's test. A setting that is stopped by its range uses up no degree of freedom."""
    statistic = float(np.square(found.gap_covariance.whitener @ model.gaps(found.point)).sum())
    inside = (found.point > EDGE) & (found.point < 1 - EDGE) & found.slopes.any(axis=0)
    freedom = found.gap_covariance.dimensions - min(int(inside.sum()), len(found.slopes))
    p_value = found.gap_covariance.p_value(statistic, freedom) if freedom > 0.5 else np.nan
    return {
        "statistic": statistic,
        "degrees_of_freedom": max(round(freedom), 0),
        "p_value": p_value,
        "rejected": bool(p_value < REJECTED_BELOW),
    }


def notes(
    ranges: Ranges, allowed: Intervals, settings: pd.DataFrame, moments: pd.DataFrame, test: dict
) -> list[str]:
    found = []
    if test["rejected"]:
        worst = moments.loc[moments["z"].abs().idxmax()]
        response = f", in its response to {worst.response_to}" if worst.response_to else ""
        found.append(
            "The data reject the model: no settings in these ranges reproduce them, so the"
            f" estimates and intervals cannot be trusted. The largest gap is in"
            f" '{worst.moment}'{response}, where the data lie {abs(worst.z):.1f} standard errors"
            f" {'above' if worst.z > 0 else 'below'} the model."
        )
    elif np.isnan(test["p_value"]):
        found.append("The fit cannot be tested, as there are no more moments than settings.")
    for group in allowed.confounded:
        *first, last = (f"'{ranges.names[place]}'" for place in group)
        found.append(
            f"The data cannot tell {', '.join(first)} and {last} apart: a change of one is made up"
            " for by the rest. Fix one with --set, or gather data under other rules."
        )
    for row in settings.itertuples():
        if row.status == "no effect":
            found.append(
                f"'{row.Index}' has no effect on the moments, so the data say nothing about it. Its"
                " value is only the middle of its range."
            )
        elif row.status == "undetermined":
            found.append(f"The data cannot determine '{row.Index}': its whole range fits them.")
        elif row.status == "at the edge":
            found.append(
                f"The estimate of '{row.Index}' is at the edge of its range, {row.estimate:.4g}."
                " Widen the range, if values beyond it make sense."
            )
        elif row.status == "estimated" and (row.low == row.range_low or row.high == row.range_high):
            side = "below" if row.low == row.range_low else "above"
            found.append(f"Only its range bounds '{row.Index}' from {side}, and not the data.")
    for point in allowed.rivals:
        found.append(
            f"Quite other settings fit as well: {listed(ranges, point)}. The intervals span both."
            " Narrow the ranges, if you know which is right."
        )
    return found


def listed(ranges: Ranges, point: Array) -> str:
    return ", ".join(f"{name}={value:.4g}" for name, value in ranges.settings(point).items())


def distributions(model: Model, point: Array) -> pd.DataFrame:
    """The share of people in each bin of each column, in the data and in the model, by rule."""
    rows, world = model.comparison.rows, model.build(point)
    data = Quantities(world.policy, rows.columns, rows.rules)
    twins = model.comparison.of_twins(model.twins.play(world))
    names = [*([score_name(rows)] if rows.features else []), *rows.outcomes, *rows.columns]
    found, groups = [], _groups(rows, *instruments(rows, world.policy))
    for name in list(dict.fromkeys(names))[:MOST_DRAWN]:
        if np.isnan(data[name]).all():
            continue
        edges, simulated = _edges(data[name]), twins[name].reshape(-1, len(rows))
        for label, members in groups.items():
            if (seen := members & ~np.isnan(data[name])).any():
                shares = _shares(data[name][seen], edges), _shares(simulated[:, members], edges)
                bins = {"column": name, "rules": label, "from": edges[:-1], "to": edges[1:]}
                found.append(pd.DataFrame(bins | {"data": shares[0], "model": shares[1]}))
    return pd.concat(found, ignore_index=True)


def _groups(rows: Rows, names: list[str], values: Array) -> dict[str, Array]:
    """Each rule if they are few, and otherwise the two sides of the first offer that varies."""
    if (count := rows.distinct_rules.max() + 1) <= MOST_GROUPS:
        groups = [rows.distinct_rules == k for k in range(count)]
        rules = (", ".join(f"{p:.3g}" for p in rows.rules[:, each.argmax()]) for each in groups)
        labels = [f"rule {k + 1} ({rule})" for k, rule in enumerate(rules)]
        return dict(zip(labels, groups, strict=True))
    if len(names) == 1:
        return {"all rules": np.ones(len(rows), bool)}
    return {f"low {names[1]}": values[1] <= 0, f"high {names[1]}": values[1] > 0}


def _edges(values: Array) -> Array:
    """At round numbers, but for a hair, so that those who bunch on one stay in one bin."""
    from matplotlib.ticker import MaxNLocator  # slow to import

    low, high = np.nanquantile(values, [0.005, 0.995])
    ticks = np.asarray(MaxNLocator(BINS).tick_values(low, high if high > low else low + 1))
    width = ticks[1] - ticks[0]
    return np.append(ticks, ticks[-1] + width) - 0.05 * width


def _shares(values: Array, edges: Array) -> Array:
    return np.histogram(values, edges)[0] / max(int((~np.isnan(values)).sum()), 1)
