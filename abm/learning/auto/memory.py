"""How late a rule's effects come, and whether the world itself has changed.

People may act on a *remembered* rule: the one of some periods ago, or an average of past ones in
which a share ρ is left after each period (Ray et al. 2022). Under each such hypothesis a measure's
mean is a smooth function of today's rule, plus one of the remembered rule. With Gaussian process
priors on the two, each epoch adds a Bayes factor against there being no memory.
"""

import math

import numpy as np
from scipy.special import logsumexp

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.learning.auto import epochs
from abm.learning.auto.constants import ALARM, DELAYS, DOUBT, PATIENCE, RATES
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import SQUARE, VALUE
from abm.learning.auto.state import Memory, OpenEpoch

_DELAYS = np.array([0, *DELAYS, *[1] * len(RATES)])
_RATES = np.array([0.0] * (1 + len(DELAYS)) + [*RATES])
"""The hypotheses. The first is that there is no memory."""
WINDOW = max(DELAYS)
"""The periods before an epoch with which it is compared."""
FREEDOM = 8
"""The noise of periods' means is taken to be known as well as so many periods would tell it."""


def first_memory(point: Array, measures: int, people_return: bool) -> Memory:
    """Before any evidence, memory is expected only where `people_return`, and then one that fades."""
    chances = np.where(_DELAYS > 0, DOUBT / len(_DELAYS), 1.0)
    if people_return:
        chances = np.where(_RATES > 0, 2 - np.abs(_RATES - np.median(RATES)), chances)
    return Memory(
        log_odds=np.log(chances),
        remembered=np.tile(np.append(point, 1.0), (len(_RATES), 1, 1)),
        means=np.empty((0, measures)),
        agents=np.empty(0),
        unsettled=1.0,
        last_mean=None,
        dispersion=1.0,
    )


def likeliest(memory: Memory) -> int:
    """The place of the likeliest hypothesis, which is 0 for no memory."""
    return int(memory["log_odds"].argmax())


def settling_time(memory: Memory) -> float:
    """The mean delay of a rule's late effect, in periods."""
    place = likeliest(memory)
    return _DELAYS[place] / (1 - _RATES[place])


def watch(memory: Memory, table: ByArm, curvature: float) -> tuple[Memory, bool]:
    """Take in a period, and say whether its mean objective jumped by more than chance and the
    rule's recent moves explain."""
    mean, last = float(table.totals[VALUE]) / table.agents, memory["last_mean"]
    variance, unsettled = float(table.totals[SQUARE]) / table.agents, memory["unsettled"]
    by_chance = ALARM * math.sqrt(2 * variance / table.agents * memory["dispersion"])
    by_moves = 2 * (math.sqrt(variance) + curvature) * unsettled
    shocked = last is not None and abs(mean - last) > by_chance + by_moves + 1e-9 * abs(mean)
    return memory | {"last_mean": mean, "unsettled": unsettled * (1 - PATIENCE)}, shocked


def learn(memory: Memory, epoch: OpenEpoch, basis: Basis, curvature: float) -> tuple[Memory, Array]:
    """Take in a finished `epoch`. Also returns the mean remembered point of its later half, under
    each hypothesis."""
    length, before = len(epoch["agents"]), len(memory["agents"])
    remembered = _carried_on(memory["remembered"], epochs.point_of(epoch), length)
    means = np.vstack([memory["means"], *epoch["means"]])
    agents = np.append(memory["agents"], epoch["agents"])
    log_odds, dispersion = memory["log_odds"], memory["dispersion"]
    variances = ByArm(*epoch["table"]).covariance.diagonal()
    used = np.flatnonzero((variances > 0) & (np.arange(len(variances)) != SQUARE))
    if len(agents) > 1 and len(used):
        window = remembered[:, -len(agents) :]
        points = np.concatenate([basis.coordinates(window[..., :-1]), window[..., -1:]], axis=-1)
        series = (means[:, used] - means[-1, used]) / np.sqrt(variances[used])
        steepness = 3 * max(1, curvature / math.sqrt(variances[used[0]]))
        errors, log_scales = _innovations(points, series, dispersion / agents, steepness)
        squares = (errors[:, max(before, 1) :] ** 2).sum(axis=1)
        count = len(agents) - max(before, 1)
        fits = -(FREEDOM + count) / 2 * np.log1p(squares / FREEDOM)
        fits -= log_scales[:, max(before, 1) :].sum(axis=1, keepdims=True)
        log_odds = log_odds + logsumexp(fits - fits[0], axis=1, b=1 / len(used))
        excess = min(squares[log_odds.argmax(), 0] / count, ALARM**2)
        dispersion = max(1.0, dispersion * (1 + (excess - 1) * count / (count + 2 * FREEDOM)))
    after = memory | {
        "log_odds": log_odds,
        "remembered": remembered[:, -WINDOW:],
        "means": means[-WINDOW:],
        "agents": agents[-WINDOW:],
        "dispersion": dispersion,
    }
    return after, epochs.later_half(epoch) @ remembered[:, -length:]


def _carried_on(remembered: Array, point: Array, periods: int) -> Array:
    """Each hypothesis's `remembered` points, followed by those of so many more `periods` at `point`."""
    now, known = np.append(point, 0.0), remembered.shape[1]
    published = np.vstack([remembered[0], np.tile(now, (periods, 1))])
    published[:, -1] = 0
    new = published[np.maximum(known + np.arange(periods) - _DELAYS[:, None], 0)]
    rates = _RATES[:, None]
    first = rates * remembered[:, -1] + (1 - rates) * new[:, 0]
    fading = now + (rates ** np.arange(periods))[..., None] * (first - now)[:, None]
    return np.concatenate([remembered, np.where(rates[..., None] > 0, fading, new)], axis=1)


def _innovations(
    points: Array, series: Array, noise: Array, steepness: float
) -> tuple[Array, Array]:
    """Under each hypothesis, the errors in predicting each period of the `series` from those before
    it, in standard deviations; and the logarithms of those standard deviations.

    `points` is (hypotheses, periods, coordinates). A move of length one in today's rule may change
    a measure by `steepness`, and one in the remembered rule by about its standard deviation.
    """
    squares = np.vecdot(points, points)
    distances = squares[:, :, None] + squares[:, None] - 2 * points @ points.transpose(0, 2, 1)
    alike = np.exp(-np.maximum(distances, 0) / 2)
    covariance = steepness**2 * alike[0] + alike + np.diag(noise + 1e-10 * steepness**2)
    lower = np.linalg.cholesky(covariance)
    return np.linalg.solve(lower, series), np.log(lower.diagonal(axis1=1, axis2=2))
