"""Whether a rule has one steady state, and whether a run would come to it."""

import math
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.errors import Error
from abm.oracle.cycles import NUDGE, VISIBLE, contraction_rate, has_a_past
from abm.oracle.holding import late_tally, network_size
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle
from abm.oracle.steady_state import Tally

SCAN = 1 << 10
"""The size of the mean field on which equilibria are looked for, before each is solved."""
MAY_HAVE_MISSED = (
    " With no single stable equilibrium to go by, a better policy may have been missed."
)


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
        "warning": (warning + MAY_HAVE_MISSED * searched) if warning else None,
    }


def _surprise(field: MeanField, offer: Offer, tally: Tally, units: Array) -> float:
    """How far, in their `units`, the statistics of `tally` are from repeating themselves."""
    following = field.next_period(offer, tally.statistics).statistics
    return float(np.abs(np.nan_to_num(np.subtract(following, tally.statistics) / units)).max())


def _other_steady_states(field: MeanField, offer: Offer, known: Tally) -> list[Tally]:
    """Those that are found when agents begin by expecting far more or less than at the `known` one:
    of all statistics together, and of each of the first few alone."""
    units, found = field.units(offer, known.statistics), [known]
    on_network = bool(field.world.declared.networks)
    apart = VISIBLE
    if on_network:  # each start is tried on the people of one run
        found = [late_tally(field, offer)]
        apart += 8 / math.sqrt(network_size(field.world))
    ways = np.unique(np.vstack([np.ones(len(units)), np.eye(len(units))[:4]]), axis=0)
    for way, distance in product(ways, (-30, -3, -0.9, 0.9, 3, 30)):
        start = (np.nan_to_num(known.statistics) + distance * way * units).tolist()
        with suppress(Error):  # the model need not be defined so far from where it rests
            if on_network:
                other = late_tally(field, offer, start=start)
            else:
                other = field.starting_at(start).steady_state(offer)
                if _surprise(field, offer, other, units) > NUDGE:
                    continue
            gaps = (np.subtract(other.statistics, each.statistics) / units for each in found)
            if all((np.abs(gap) > apart).any() for gap in gaps):
                found.append(other)
    return found[1:]
