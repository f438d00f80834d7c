"""Wager and Xu's gradient in a market, from perturbing each supplier's pay.

At the pay p, a share μ of suppliers work, and each of those gets the work q(μ). A supplier decides
by its earnings θ(p, q), and is worth v(p, q) to the planner, whose objective is μ·v(p, q(μ)).

Small symmetric perturbations leave μ where it was, so they show the marginal response Δ: how the
chance of working rises with one's own pay, at a fixed q. If everybody's pay rose, q would fall,
which to a supplier is like a cut in pay. In equilibrium

    dμ/dp = Δ / (1 − Δ·q′·θ_q / θ_p),
    gradient = μ·v_p + (v + μ·v_q·q′)·dμ/dp.

Its standard error follows by the delta method from those of Δ and μ, which are uncorrelated.
"""

import math
from collections.abc import Callable

import numpy as np

from abm.core.batch import Batch, Problem
from abm.errors import InputError, RunError
from abm.learning.competition import ignores_competition
from abm.learning.learner import State
from abm.learning.steps import Sizes, Stepping, plain_gradient

KNOWLEDGE = ("matching", "earnings", "utility")
DIFFERENCE = 1e-4
"""Half the width of a central difference, as a share of its argument. It is wide enough for one
difference to be taken of another."""


class WagerXu(Stepping):
    """Wager and Xu's experiment: a gradient that counts how suppliers crowd each other out.

    The rule is one number, the pay p, and agents either work or opt out. Each is offered p ± ζ, and
    the slope of working on that is the marginal response. What the planner knows of the market
    turns it into Γ, the gradient of the objective in equilibrium, and step t is

        p ← p + 2η/(t + 1)·Γ.

    From Wager and Xu (2021), whose mirror descent takes these steps away from the bounds on p.

    Args:
        matching: The work that each active supplier gets, from the share who are active.
        earnings: What a supplier decides by, from (pay, work). It must rise with the pay.
        utility: An active supplier's worth to the planner, from (pay, work).
        perturbation: ζ, in the pay's own units.
        step: The step size η.
        schedule: How steps shrink: `harmonic`, `root`, `log` or `constant`, as for `Iterative`.

    Example:
        market = abm.load_scenario("marketplace")
        learner = abm.WagerXu(
            matching=lambda working: min(1, 0.4 / working),
            earnings=lambda pay, rides: pay * rides,
            utility=lambda pay, rides: (100 - pay) * rides,
        )
        abm.Simulation(market, learner, agents=2000).run(5)
    """

    matching: Callable[[float], float] | None = None
    earnings: Callable[[float, float], float] | None = None
    utility: Callable[[float, float], float] | None = None
    perturbation: Sizes = 0.5
    step: Sizes = 20.0
    schedule: str = "harmonic"

    def objection(self, problem: Problem) -> str | None:
        under_capacity = "it ignores how the cutoff moves under a capacity; use 'equilibrium'"
        if objection := ignores_competition(problem.allocation, under_capacity):
            return objection
        if lacking := [f"`{name}`" for name in KNOWLEDGE if not callable(getattr(self, name))]:
            return (
                "it must know how the market clears, and the scenario's abm.WagerXu gives no"
                f" function for {', '.join(lacking)}; use 'epochs'"
            )
        if problem.policy.size != 1:
            return "it sets one number, the pay, and this rule has several; use 'epochs'"
        return None

    def tell(self, state: State, batch: Batch) -> State:
        gradient, error = self.estimate(batch)
        return self._ascend(state, batch, np.array([gradient]), np.array([error]))

    def estimate(self, batch: Batch) -> tuple[float, float]:
        """The equilibrium gradient that one `batch` shows, and its standard error."""
        if batch.opted_out is None:
            raise InputError("'wager-xu' learns from who works, so agents must define `opts_out`.")
        works = 1.0 - batch.opted_out
        slopes, errors = plain_gradient(batch.with_columns(value=works))
        pay, response = batch.offer.params.item(), slopes.item()
        # If nobody works, the matching function is asked about the first who would.
        share = max(float(works.mean()), 1 / len(batch))

        gradient = self._gradient(pay, share, response)
        if not math.isfinite(gradient):
            raise RunError(
                f"`matching`, `earnings` and `utility` give no finite gradient at the pay {pay:g},"
                f" with a share of {share:g} at work."
            )
        by_response = _slope(lambda it: self._gradient(pay, share, it), response) * errors.item()
        by_share = _slope(lambda it: self._gradient(pay, it, response), share)
        return gradient, math.hypot(by_response, by_share * math.sqrt(works.var() / len(batch)))

    def _gradient(self, pay: float, share: float, response: float) -> float:
        matching, earnings, utility = (getattr(self, name) for name in KNOWLEDGE)
        by_pay = _slope(lambda it: earnings(it, matching(share)), pay)
        if by_pay <= 0:
            raise InputError(f"`earnings` must rise with the pay, and at {pay:g} they do not.")
        crowding = -_slope(lambda it: earnings(pay, matching(it)), share) / by_pay
        # Supply rises with pay. An estimate below zero is noise, and must not make this 1/0.
        supply = response / (1 + max(response, 0.0) * crowding)
        direct = share * _slope(lambda it: utility(it, matching(share)), pay)
        return direct + supply * _slope(lambda it: it * utility(pay, matching(it)), share)


def _slope(function: Callable[[float], float], at: float) -> float:
    half = DIFFERENCE * (abs(at) or 1.0)
    return float(function(at + half) - function(at - half)) / (2 * half)
