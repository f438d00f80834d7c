"""Sahoo and Wager's gradient under a capacity, from perturbing each agent's rule and cutoff.

`competition` has the formula and its standard errors. Their poster writes its Γ_W,s as Γ_π,s − p.
There p is the density of scores at the cutoff, and Γ_π,s is only the response to the cutoff that an
agent expects, so π judges everybody by the same one.
"""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.regression import regress
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_count, unknown
from abm.learning.competition import admitted, equilibrium_weights, needs_capacity
from abm.learning.learner import ESTIMATES, State
from abm.learning.steps import Sizes, Stepping, combined, per_unit

ESTIMATORS = ("density-free", "poster")


class Equilibrium(Stepping):
    """Sahoo and Wager's experiment: a gradient that counts how the cutoff moves.

    Each agent's rule β and cutoff s are perturbed by random signs. With Γ the slopes on them of the
    objective v and of the admission W,

        β ← β + η·(Γ_v,β − Γ_v,s · Γ_W,β / Γ_W,s):

    the effect of β, plus that of the move in the cutoff which keeps the seats just filled. It needs
    a capacity.

    Args:
        perturbation: How far each parameter is moved: one number, or one for each.
        step: The step size η: one number, or one for each parameter.
        schedule: How steps shrink: `constant`, `harmonic`, `root` or `log`, as for `Iterative`.
        cutoff_perturbation: How far each agent's cutoff is moved.
        estimator: `density-free`, as above; or `poster`: four regressions and a kernel density.
        settle: Periods for which each rule stands, perturbed as ever, before the one that is
            measured.

    Example:
        model = abm.Simulation(abm.load_scenario("admissions"), abm.Equilibrium(), agents=500)
        model.run(3)
        model.planner.state["params"]
    """

    step: Sizes = 0.5
    cutoff_perturbation: float = 0.5
    estimator: str = "density-free"
    settle: int = 0

    @property
    def reads(self) -> tuple[str, ...]:
        return ("draws", "value", "treatment", *(("score",) if self.estimator == "poster" else ()))

    def objection(self, problem: Problem) -> str | None:
        return needs_capacity(problem.allocation, "it needs a capacity; use 'iterative'")

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        if not (np.ndim(size := self.cutoff_perturbation) == 0 and 0 < (size or 0) < math.inf):
            raise InputError(f"cutoff_perturbation must be a number above zero; got {size!r}.")
        if self.estimator not in ESTIMATORS:
            raise unknown("estimator", str(self.estimator), ESTIMATORS)
        require_count("settle", self.settle, least=0)
        state = super().begin(problem, baseline)
        spread = np.pad(state["spread"], ((0, 0), (0, 1)))
        last = np.eye(spread.shape[1])[-1]
        return state | {"spread": spread, "cutoff_spread": last * size, "waited": 0}

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(state["params"], state["spread"], state["cutoff_spread"])

    def tell(self, state: State, batch: Batch) -> State:
        # A period without an estimate must not be recorded with the last one.
        state = {name: kept for name, kept in state.items() if name not in ESTIMATES}
        if self.settle:
            if not np.allclose(batch.offer.params, state["params"], rtol=1e-12, atol=0):
                return state  # late outcomes of an earlier rule
            if state["waited"] < self.settle:
                return state | {"waited": state["waited"] + 1}
        if (estimate := self.estimate(batch)) is None:
            return state
        return self._ascend(state | {"waited": 0}, batch, *estimate)

    def estimate(self, batch: Batch) -> tuple[Array, Array] | None:
        """The gradient that one `batch` shows, and its standard errors; None if there are too few
        agents to see that a higher cutoff admits fewer."""
        fit = regress(batch.draws, batch.value, admitted(batch), jointly=False)
        slopes = fit.slopes
        value, seats = slopes[0], slopes[1]
        poster = _poster_terms(batch) if self.estimator == "poster" else None
        cutoff_effect = seats.item(-1) if poster is None else float(poster.mean())
        if not cutoff_effect < 0:
            return None
        direct = per_unit(batch.offer, batch.problem.policy.feasible)
        weights, worth = equilibrium_weights(direct, value, seats, cutoff_effect)
        # The variances of the slopes of v − λW, which are independent since the signs are.
        (vv, vw), (_, ww) = fit.noise.tolist()
        variances = max(vv - 2 * worth * vw + worth * worth * ww, 0.0) * fit.inverse.diagonal()
        if poster is not None:
            terms = batch.draws[-1] * (batch.value - batch.value.mean()) - worth * poster
            variances[-1] = terms.var() / len(batch)
        return combined(weights, value, variances)


def _poster_terms(batch: Batch) -> Array:
    """Each agent's term of Γ_π,s − p, per sign of the cutoff's perturbation."""
    assert batch.cutoff is not None and batch.offer.cutoff_spread is not None
    size, signs = batch.offer.cutoff_spread[-1], batch.draws[-1]
    passes = batch.score >= batch.cutoff
    # Epanechnikov's kernel, which at this width smooths as much as the perturbation does. A rule of
    # thumb would blur groups of scores together, and bias the gradient, a small difference.
    width = size * math.sqrt(5 / 3)
    kernel = 0.75 / width * np.fmax(1 - ((batch.score - batch.cutoff) / width) ** 2, 0)
    return (signs - signs.mean()) * (passes - passes.mean()) - size * kernel
