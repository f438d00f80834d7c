"""All that `auto` remembers. It is plain dicts of numbers and arrays, so a study can store it.

A *point* is a rule's parameters, followed under a capacity by the cutoff. An *epoch* is a run of
periods with one offer.
"""

from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.core.offer import Offer
from abm.learning.auto.constants import DOUBT, ROUGHNESS, TRUST


class Plan(TypedDict):
    """An offer, as the fields of `abm.Offer`."""

    params: Array
    spread: Array | None
    cutoff_spread: Array | None
    levels: list[int]
    cutoff: float | None
    one_at_a_time: bool


class Scales(TypedDict):
    """How each coordinate of a point moves scores while reports stand still."""

    unit: float
    """The change of score that counts as a length of one."""
    least_unit: float
    mean: Array
    scatter: Array
    """The mean and covariance over agents, each weighted by how much a score matters to it."""
    plain_mean: Array
    plain_scatter: Array
    """The same with equal weights."""
    sensitivity: float
    """How the mean treatment moves when every score rises."""


class Yardsticks(TypedDict):
    """What the measures are taken against. It is fixed by the first batch, so that they can be
    compared over time."""

    treatment: float | None
    """At which outcomes are valued, if the objective's formula is known."""
    axes: Array | None
    """Along which the direct gradient is taken, if it is known: (parameters, parameters)."""


class OpenEpoch(TypedDict):
    """The epoch that batches are being added to."""

    offer: Plan
    table: list[Any]
    """The fields of a `ByArm`."""
    means: list[Array]
    """Each period's mean of each measure."""
    agents: list[int]
    cutoffs: list[float]


class Levels(TypedDict):
    """A row for each finished epoch: what its published rule earned."""

    end: Array
    """The number of periods up to its end. This also names the epoch."""
    point: Array
    agents: Array
    """In all of it, and in its later half: (epochs, 2)."""
    mean: Array
    """Of each measure over the same two spans: (epochs, 2, measures)."""
    covariance: Array
    remembered: Array
    """Under each kind of memory, the mean remembered point in the later half, as in `Memory`."""


class Contrasts(TypedDict):
    """A row for each direction of each finished epoch: how its two arms fared."""

    end: Array
    points: Array
    """The rules of the arm that was moved up, and of the other: (rows, 2, coordinates)."""
    shares: Array
    """Of the epoch's agents in each."""
    values: Array
    """Half the difference between them, and their mean less the published rule's: (rows, 2,
    measures)."""
    variances: Array
    """Of those two, as multiples of one agent's. Infinite where an arm is missing."""


class Memory(TypedDict):
    """The evidence on how late a rule's effects come, and the latest periods."""

    kind: int
    """The likeliest kind of memory. The first is none."""
    chances: Array
    """Of each kind."""
    remembered: Array
    """Under each kind, the point that people act on: (kinds, periods, coordinates and one more).
    The last is the share that is left of whatever came before period 1."""
    squares: Array
    products: Array
    """Under each kind, the normal equations of the measures' regression on that point."""
    last: Array | None
    """The measures' means in the last period of the last epoch."""
    unsettled: float
    """How far the published rule has lately moved."""
    dispersion: float
    """The mean objective's variance from period to period, over what sampling alone explains."""
    misfit: float
    """How many times more than that the epochs' levels scatter around their fit."""


class Incumbent(TypedDict):
    """The last rule that was tried and not rejected."""

    point: Array
    level: float
    variance: float
    scales: Scales


class Decision(TypedDict):
    """What an offer's published rule stood for."""

    published: Array
    recommended: Array
    offset: float
    """How far apart those two are, by the switchback."""
    radius: float
    """Of the trust region, if that shortened the step to it; otherwise 0."""


class Start(TypedDict):
    """The first periods, for as long as the starting rule was published."""

    means: list[Array]
    """Each period's mean of each measure, among those who got that very rule."""
    variances: list[float]
    """Of the mean objective, as multiples of one agent's."""
    surprises: list[float]
    """What it may have been worth, in σ, that people expected another cutoff than they met."""
    covariance: Array
    """Of one agent's measures."""


class AutoState(TypedDict):
    """The first eight entries are for users, and `docs/auto.md` describes them."""

    params: Array
    gradient: NotRequired[Array]
    gradient_se: NotRequired[Array]
    low: NotRequired[Array]
    high: NotRequired[Array]
    gain: NotRequired[float]
    gain_low: NotRequired[float]
    gain_high: NotRequired[float]

    offer: Plan
    periods: int
    """That the learner has been told of."""
    due: int
    """The period after which it will think again."""
    calm_since: int
    """The period of the last long step or shock."""
    turn: int
    """How many offers it has designed."""
    search: float
    """How many times wider than usual the offers are, while nobody fares differently."""
    decisions: list[Decision]
    """Behind each recent offer. Outcomes may come late, so a batch may be of any of them."""
    trust: float
    stepped: bool
    """Whether the rule has yet made more than a short step."""
    spillover: float
    """The chance that some of a rule's effect comes late or through others."""
    curvature: float
    """How large the objective's curvature is, for each unit of score squared."""
    roughness: float
    """The share by which that changes over a length of one."""
    prices: Array
    """What the objective loses for each unit by which a bounded statistic is held down."""

    shared: bool
    """Whether the planner knows of a channel between people, or between periods."""
    people_return: bool
    """Whether batches have ids."""

    scales: NotRequired[Scales]
    response: NotRequired[Array]
    """How each coordinate moves the mean score by changing people's reports."""
    bending: NotRequired[Array]
    """Along each axis, how far the rule is from linear in its parameters, unless it is `Linear`."""
    yardsticks: NotRequired[Yardsticks]
    direct_curvature: NotRequired[Array]
    """The objective's Hessian along the yardsticks' axes, while reports stand still."""
    epoch: NotRequired[OpenEpoch]
    levels: NotRequired[Levels]
    contrasts: NotRequired[Contrasts]
    memory: NotRequired[Memory]
    incumbent: NotRequired[Incumbent]
    start: NotRequired[Start]


def plan_of(offer: Offer) -> Plan:
    """An `offer` as plain data."""
    return cast(Plan, vars(offer) | {"levels": list(offer.levels)})


def offer_of(plan: Plan) -> Offer:
    fields: Any = plan | {"levels": tuple(plan["levels"])}
    return Offer(**fields)


def first_state(problem: Problem) -> AutoState:
    """Everybody gets the starting rule, since no reports show yet what is safe to vary."""
    params = np.array(problem.policy.start)
    return AutoState(
        params=params,
        offer=plan_of(Offer(params)),
        periods=0,
        due=1,
        calm_since=0,
        turn=0,
        search=1.0,
        decisions=[],
        trust=TRUST,
        stepped=False,
        spillover=DOUBT,
        curvature=0.0,
        roughness=ROUGHNESS,
        prices=np.zeros(len(problem.constraints)),
        shared=False,
        people_return=False,
    )


def bending_of(state: AutoState) -> float:
    """How far the rule is from linear in its parameters, along the axis that bends most."""
    return float(state["bending"].max()) if "bending" in state else 0.0


def curvature_of(state: AutoState) -> float:
    """How large the objective's curvature is, for a move of length one."""
    return state["curvature"] * state["scales"]["unit"] ** 2
