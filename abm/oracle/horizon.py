"""How many periods a constant rule takes to reach its steady state, where agents have a past."""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.oracle.holding import WINDOW, hold, network_size
from abm.oracle.mean_field import MeanField
from abm.scenario.scenario import Scenario

HORIZONS = (32, 64, 128, 256, 512, 1024)
AGENTS = 1 << 10
"""The size of the mean field on which horizons are compared."""
BIAS, SCATTER = 1e-4, 0.05
"""As shares of a quantity's size: what a longer past may add to its mean, and to an agent's own."""
PATIENCE = 128
"""From this horizon on only means are compared, since some agents never forget their luck."""


def horizon(world: Scenario, params: Array) -> int | None:
    """The first of `HORIZONS` beyond which a longer past changes neither the objective nor the
    statistics. It is 0 where agents have no past, and None if there is no steady state."""
    if world.declared.networks:
        return _on_a_network(world, Offer(params))
    if world.turnover == 1:
        return 0
    field = MeanField(world, AGENTS, horizon=HORIZONS[0])
    statistics = field.steady_state(Offer(params)).statistics

    def terms(periods: int) -> Array:
        return MeanField(world, AGENTS, horizon=periods).terms(params, statistics)

    for periods in HORIZONS:
        # An odd multiple, or agents who swing back and forth would seem to be at rest.
        near, far = terms(periods), terms(4 * periods + 1)
        change, size = far - near, np.abs(far) @ field.weights
        drift, scatter = change @ field.weights, np.sqrt(change**2 @ field.weights)
        chance = 4 * np.sqrt(np.maximum(scatter**2 - drift**2, 0) * (field.weights @ field.weights))
        forgotten = periods >= PATIENCE or (scatter <= SCATTER * size).all()
        if forgotten and (np.abs(drift) <= BIAS * size + chance).all():
            return periods
    return None


def _on_a_network(world: Scenario, offer: Offer) -> int | None:
    """By comparing stretches of one run, whose periods vary by chance and with any cycle."""
    path = hold(world, offer, network_size(world), 0)
    seen: list[Array] = []
    for periods in HORIZONS[:-1]:
        seen += [next(path) for _ in range(4 * periods + WINDOW - len(seen))]
        near, far = np.array(seen[periods : periods + WINDOW]), np.array(seen[-WINDOW:])
        allowed = 3 * math.sqrt(2) * far.std(axis=0) + BIAS * np.abs(far.mean(axis=0))
        if not (np.abs(far.mean(axis=0) - near.mean(axis=0)) > allowed).any():
            return periods
    return None
