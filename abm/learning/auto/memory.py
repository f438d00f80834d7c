"""How late a rule's effects come, and whether the world itself has changed.

People may act on a *remembered* rule ū: the one of some periods ago, or an average of past ones in
which a share ρ is left after each period (Ray et al. 2022). Under each such kind of memory, a
measure's mean may jump whenever the offer changes, and otherwise moves only by bᵀū. With a normal
prior on b, regressing the measures on ū gives a Bayes factor against there being no memory.
"""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.learning.auto import epochs
from abm.learning.auto.constants import (
    ALARM,
    DELAYS,
    DOUBT,
    PATIENCE,
    RATES,
    ROUGHNESS,
    SHORT,
)
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import SQUARE, VALUE
from abm.learning.auto.state import AutoState, Memory, OpenEpoch

_DELAYS = np.array([0, *DELAYS, *[1] * len(RATES)])
_RATES = np.array([0.0] * (1 + len(DELAYS)) + [*RATES])
"""The kinds of memory. The first is none."""
MEDIAN_SQUARE = 0.455
"""Of a standard normal number."""
PRECISION = 4
"""Of the prior on b: a move of length one in ū is expected to change a measure by about half its
standard deviation."""


def first_memory(point: Array, axes: int, measures: int, shared: bool) -> Memory:
    """Where a state is `shared` between periods, it may not yet suit the starting rule."""
    return Memory(
        kind=0,
        chances=np.eye(len(_RATES))[0],
        remembered=np.tile(np.append(point, float(shared)), (len(_RATES), 1, 1)),
        squares=np.zeros((len(_RATES), axes + 1, axes + 1)),
        products=np.zeros((len(_RATES), axes + 1, measures)),
        last=None,
        unsettled=1.0,
        misfit=1.0,
        dispersion=1.0,
    )


def settling_time(memory: Memory) -> float:
    """The mean delay of a rule's late effect, in periods."""
    return float(_DELAYS[memory["kind"]] / (1 - _RATES[memory["kind"]]))


def level_noise(state: AutoState) -> float:
    """How many times as much a mean over many periods varies as sampling alone would make it. Where
    people return, successive periods are alike for as long as their memory lasts."""
    alike = max(2 * settling_time(state["memory"]) - 1, 1) if state["people_return"] else 1
    return state["memory"]["dispersion"] * alike * state["memory"]["misfit"]


def slower_effect(memory: Memory, weights: Array) -> Array:
    """Along each axis, the mean square of an effect that is far slower than the likeliest memory,
    and so is missing from the gradient. It is that on the measures' combination with these
    `weights`, which are per standard deviation of each, in the combination's own variance."""
    times = _DELAYS / (1 - _RATES)
    slower = times > 3 * max(settling_time(memory), 1)
    squares = memory["squares"][slower]
    covariances = np.linalg.inv(squares + PRECISION * np.eye(squares.shape[1]))
    means = (covariances @ (memory["products"][slower] @ weights)[..., None])[..., 0]
    return (memory["chances"][slower] @ (means**2 + covariances.diagonal(axis1=1, axis2=2)))[:-1]


def inherited_shares(periods: int) -> Array:
    """Under each kind of memory, the share of what came before period 1 that is left in each of the
    first `periods`."""
    before = np.ones((len(_RATES), 1, 1))
    return _carried_on(before, np.empty(0), periods)[:, 1:, 0] * (_DELAYS > 0)[:, None]


def jumped(memory: Memory, before: Array, table: ByArm, curvature: float) -> bool:
    """Whether the mean objective in `table` is further from that in the means `before` than chance
    and the rule's recent moves explain."""
    now = table.means
    variance = max(now[SQUARE], before[SQUARE])
    by_chance = ALARM * math.sqrt(2 * variance / table.agents * memory["dispersion"])
    by_moves = 2 * (math.sqrt(variance) + curvature) * memory["unsettled"]
    return bool(abs(now[VALUE] - before[VALUE]) > by_chance + by_moves + 1e-9 * abs(now[VALUE]))


def learn(
    memory: Memory, epoch: OpenEpoch, basis: Basis, curvature: float, chance: float
) -> tuple[Memory, Array]:
    """Take in a finished `epoch`, given the prior `chance` that there is any memory. Also returns
    the mean remembered point of its later half, under each kind."""
    length, agents = len(epoch["agents"]), np.array(epoch["agents"], dtype=float)
    remembered = _carried_on(memory["remembered"], epochs.point(epoch), length)
    window = remembered[:, -length - 1 :]  # from the period before the epoch
    points = np.concatenate([basis.coordinates(window[..., :-1]), window[..., -1:]], axis=-1)
    means, spreads = np.array(epoch["means"]), np.sqrt(ByArm(*epoch["table"]).covariance.diagonal())
    used = (spreads > 0) & (np.arange(len(spreads)) != SQUARE)
    spreads = np.where(used, spreads, np.inf)

    # Each period against the epoch's mean; and its first against the one before, across the jump.
    shares, weights = agents / agents.sum(), agents / memory["dispersion"]
    x, y = points[:, 1:] - (shares @ points[:, 1:])[:, None], means - shares @ means
    if (last := memory["last"]) is not None:
        across = points[:, 1] - points[:, 0]
        steepness = 2 * max(1, curvature / spreads[VALUE])
        jump = steepness * (float(np.linalg.norm(across[0, :-1])) + SHORT / 2)
        x, y = np.concatenate([x, across[:, None]], axis=1), np.vstack([y, means[0] - last])
        weights = np.append(weights, 1 / (jump**2 + 2 / weights[0]))
    x[0] = 0
    # Over a long move b itself changes, so no amount of data makes such an epoch decisive.
    weights /= 1 + weights * (ROUGHNESS * np.vecdot(x, x).max(axis=0)) ** 2 * length
    weighted = x.transpose(0, 2, 1) * weights
    squares, products = (
        memory["squares"] + weighted @ x,
        memory["products"] + weighted @ (y / spreads),
    )

    dispersion = memory["dispersion"]
    if length > 3 and used[VALUE]:
        steps = np.diff(means[:, VALUE] / spreads[VALUE]) ** 2 / (1 / agents[1:] + 1 / agents[:-1])
        excess = min(float(np.median(steps)) / MEDIAN_SQUARE, ALARM**2 * dispersion)
        dispersion = max(
            1.0, dispersion + (excess - dispersion) * length / (length + 10 / PATIENCE)
        )
    chances = _chances(squares, products[..., used], chance) if used.any() else memory["chances"]
    after = Memory(
        kind=int(chances.argmax()),
        chances=chances,
        remembered=remembered[:, -max(DELAYS) :],
        squares=squares,
        products=products,
        last=means[-1],
        unsettled=memory["unsettled"],
        misfit=memory["misfit"],
        dispersion=dispersion,
    )
    return after, epochs.later_half(epoch) @ remembered[:, -length:]


def _chances(squares: Array, products: Array, chance: float) -> Array:
    """Memory may show in any one measure, and it is likelier to fade than to come all at once."""
    lower = np.linalg.cholesky(squares / PRECISION + np.eye(squares.shape[1]))
    explained = (np.linalg.solve(lower, products / math.sqrt(PRECISION)) ** 2).sum(axis=1) / 2
    evidence = np.logaddexp.reduce(explained, axis=1) - math.log(explained.shape[1])
    evidence -= np.log(lower.diagonal(axis1=1, axis2=2)).sum(axis=1)
    prior = np.where(_RATES > 0, np.sqrt(1 - _RATES), DOUBT)
    prior *= chance / prior[1:].sum()
    prior[0] = 1 - chance
    evidence += np.log(prior)
    return np.exp(evidence - np.logaddexp.reduce(evidence))


def _carried_on(remembered: Array, point: Array, periods: int) -> Array:
    """Each kind's `remembered` points, followed by those of so many more `periods` at `point`."""
    now, known = np.append(point, 0.0), remembered.shape[1]
    published = np.vstack([remembered[0], np.tile(now, (periods, 1))])
    new = published[np.maximum(known + np.arange(periods) - _DELAYS[:, None], 0)]
    rates = _RATES[:, None]
    first = rates * remembered[:, -1] + (1 - rates) * new[:, 0]
    fading = now + (rates ** np.arange(periods))[..., None] * (first - now)[:, None]
    return np.concatenate([remembered, np.where(rates[..., None] > 0, fading, new)], axis=1)
