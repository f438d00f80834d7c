"""What a run's offers could be expected to earn, given all that was public in it; and the check of
that against what the run did earn."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from abm._numerics.arrays import Array
from abm._numerics.blocks import BLOCK
from abm._numerics.streams import key
from abm.core.offer import Offer
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext
from abm.simulation.timeline import PublicRecord, Timeline

PARTS = 32
"""Other people who go through a run's periods are split into so many parts, to find the error."""
NETWORKS = 6, 32
"""On a network neighbours are alike, so each part is a whole network: from so many to so many."""
WORK = 5_000_000
"""About the most agents times periods that are played for this, unless the run is far larger."""
FALSE_ALARM = 1e-6
"""The chance that one stretch of a sound run differs from the oracle by more than is allowed."""
FIELD_ERROR = 0.004
"""What a small mean field may be off by unnoticed, in standard deviations of agents' objective."""


class Run(NamedTuple):
    """What the oracle is told of a run."""

    history: Sequence[PublicRecord]
    agents: int = 1
    """In a usual period."""
    realised: Array | None = None
    """Each period's mean objective."""
    sizes: Array | None = None
    """And its number of agents."""
    stream: int = 0
    """The key of its random streams."""
    final: Array | None = None
    """The rule that its learner recommends at the end."""


def contexts(scenario: Scenario, run: Run) -> Iterator[PeriodContext]:
    """What agents knew in each period of the run."""
    first = run.history[0].expected or None
    context = PeriodContext.of(scenario, Offer(scenario.policy.start), first)
    for period, (offer, expected, *_) in enumerate(run.history, start=1):
        world = scenario.at(period)
        context = PeriodContext.of(
            world, offer, expected or None, offer.cutoff, context, run.agents
        )
        yield context


def replay(scenario: Scenario, run: Run) -> tuple[Array, int]:
    """Other people, with histories of their own, under the run's offers and statistics.

    Returns the mean objective of independent parts of them, as (parts, periods), and a part's size.
    """
    agents, parts = run.agents, 1
    copies = int(np.clip(WORK // (max(agents, 4096) * len(run.history)), *NETWORKS))
    if not scenario.has_network:
        wanted = max(min(WORK // len(run.history), 16_384), run.agents // 16, 2048)
        agents, copies, parts = min(wanted, BLOCK) // PARTS * PARTS, 1, PARTS
    found = np.empty((copies, parts, len(run.history)))
    for copy in range(copies):
        timeline = Timeline(scenario, agents, key("oracle", run.stream, copy))
        for index, record in enumerate(run.history):
            period = record.reopen(timeline)
            values = period.play(timeline.problem, keep=()).value
            found[copy, :, index] = values.reshape(parts, -1).mean(axis=1)
            timeline.close_period(period)
    return found.reshape(copies * parts, -1), agents // parts


def check_mean_field(
    scenario: Scenario, run: Run, chosen: Array, expected: Array, variances: Array, error: float
) -> str:
    """Why the run is at odds with the objective `expected` at the `chosen` periods, if it is.

    `variances` are those of an agent's objective, and `error` is the oracle's own.
    """
    if run.realised is None:
        return ""
    sizes = np.broadcast_to(run.agents if run.sizes is None else run.sizes, len(expected))
    for stretch in _stretches(len(chosen)):
        periods = chosen[stretch]
        sd, size = math.sqrt(variances[periods].mean()), 1 / np.mean(1 / sizes[periods])
        se = sd / math.sqrt(size * len(periods))
        allowed = _allowance(run.realised[periods] - expected[periods], se)
        allowed += 5 * error + FIELD_ERROR * sd + _batch_bias(scenario, sd, size)
        if reason := _disagreement(periods + 1, run.realised[periods], expected[periods], allowed):
            return reason
    return ""


def check_replay(scenario: Scenario, run: Run, earned: Array, size: int) -> str:
    """Why the run is at odds with what was `earned` by the parts of a `replay`, if it is."""
    if run.realised is None:
        return ""
    for stretch in _stretches(len(run.history)):
        parts, realised = earned[:, stretch], run.realised[stretch]
        expected, sd = parts.mean(axis=0), math.sqrt(parts.var(axis=0, ddof=1).mean() * size)
        se = parts.mean(axis=1).std(ddof=1) * math.sqrt(size / run.agents + 1 / len(parts))
        allowed = _allowance(realised - expected, se, len(parts) - 1)
        allowed += _batch_bias(scenario, sd, run.agents)
        periods = np.arange(stretch.start, stretch.stop) + 1
        if reason := _disagreement(periods, realised, expected, allowed):
            return reason
    return ""


def _batch_bias(scenario: Scenario, sd: float, agents: float) -> float:
    """How far a batch's mean can lie from a continuum's for good, since each agent is a part of the
    statistics that it meets. That is of the order 1/n, or 1/√n where a cutoff falls between
    types."""
    bias = 10 * sd / agents if scenario.statistic_names else 0.0
    return bias + (sd / math.sqrt(4 * agents) if scenario.allocation.competitive else 0.0)


def _stretches(periods: int) -> list[slice]:
    """The whole run, and its quarters, in which errors of opposite signs cannot cancel."""
    quarters = [slice(periods * k // 4, periods * (k + 1) // 4) for k in range(4)]
    return [slice(0, periods), *quarters] if periods >= 8 else [slice(0, periods)]


def _allowance(surprises: Array, se: float, freedom: float = math.inf) -> float:
    """How far from 0 chance can put the mean of `surprises`, whose standard error is thought to be
    `se`, on so many degrees of `freedom`. Rare outliers may have escaped that estimate, but they
    show in the differences between successive periods, as a lasting error does not."""
    steps = np.diff(surprises)
    seen = math.sqrt(steps @ steps / (2 * len(surprises) * len(steps))) if len(steps) else 0.0
    return float(stdtrit(min(freedom, 1e9), 1 - FALSE_ALARM / 2)) * max(se, seen)


def _disagreement(periods: Array, realised: Array, expected: Array, allowed: float) -> str:
    """What to say if, over these `periods`, the run did not earn what was expected."""
    if not abs(realised.mean() - expected.mean()) > allowed + 1e-9 * abs(expected.mean()):
        return ""
    return (
        f"The oracle does not describe this run: in periods {periods[0]} to {periods[-1]} it"
        f" expects an objective of {expected.mean():.6g}, but the run earned {realised.mean():.6g},"
        f" and chance explains a difference of {allowed:.2g} at most. Does the model keep a state"
        " of its own, in a global variable, a closure or a collector? Keep it in agents' fields"
        " with `carry`, or as one of the scenario's `statistics`."
    )
