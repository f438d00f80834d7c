"""The rule that would have been best for one batch, had its reports not depended on the rule."""

from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.blocks import BLOCK, each_block
from abm.core.allocation import Direct
from abm.core.batch import Batch, Problem
from abm.core.policy import Linear
from abm.errors import RunError
from abm.learning.ruler import score_unit, whiten
from abm.learning.selection import select

_LIFTS = np.outer([-1, 1], np.geomspace(0.1, 1e4, 60)).ravel()


def refit_objection(problem: Problem) -> str | None:
    if isinstance(problem.allocation, Direct) and problem.outcome_model is None:
        return (
            "outcomes depend on the treatment, and it must know how: give the scenario an"
            " `outcome_model(treatment, given, outcome)`"
        )
    return None


def refit(batch: Batch, params: Array) -> Array:
    """The best rule near `params`, within the policy's bounds."""
    if isinstance(batch.problem.allocation, Direct):
        return _maximise(_Sample(batch), params)
    return select(batch, params)


class _Sample(NamedTuple):
    """A batch's total objective at any rule. Working block by block keeps temporaries in cache."""

    batch: Batch

    def score(self, params: Array, block: slice) -> Array:
        return self.batch.problem.policy.score(self.batch.reports[:, block], params[:, None])

    def values(self, score: Array, block: slice) -> Array:
        batch, problem = self.batch, self.batch.problem
        assert isinstance(problem.allocation, Direct)
        seen = batch.treatment[block], batch.outcome[..., block]
        return problem.value_at(problem.allocation.treat(score), *seen)

    def total(self, params: Array) -> float:
        def part(block: slice) -> float:
            return self.values(self.score(params, block), block).sum()

        return float(sum(each_block(part, len(self.batch))))

    def slopes(self, params: Array, step: float, gram: Array | None) -> tuple[Array, float, Array]:
        """The gradient, the sum of each agent's squared slope in its score, and the Gram matrix
        of the scores' Jacobian, unless that is given."""

        def part(block: slice) -> tuple[Array, float, Array | float]:
            score = self.score(params, block)
            rise = self.values(score + step, block) - self.values(score - step, block)
            jacobian = self.batch.problem.policy.jacobian(self.batch.reports[:, block], params)
            return jacobian @ rise, rise @ rise, jacobian @ jacobian.T if gram is None else 0.0

        parts = zip(*each_block(part, len(self.batch)), strict=True)
        rises, squares, grams = (np.sum(each, axis=0) for each in parts)
        return rises / (2 * step), squares / (2 * step) ** 2, grams if gram is None else gram


def _maximise(sample: _Sample, params: Array) -> Array:
    """Gauss-Newton ascent, with a parabolic line search."""
    policy, agents, some = sample.batch.problem.policy, len(sample.batch), slice(0, BLOCK)

    def attempt(candidate: Array) -> tuple[float, Array]:
        candidate = policy.project(candidate)
        return sample.total(candidate), candidate

    total, params = attempt(params)
    scale = score_unit(sample.score(params, some))
    length, gained, gram = 0.0, 0.0, None
    for _ in range(500):
        known = gram if isinstance(policy, Linear) else None
        gradient, squares, gram = sample.slopes(params, 1e-5 * scale, known)
        if not np.isfinite(gradient).all():
            raise RunError(f"refitting met an objective that is not finite, near {params}.")
        if not squares and not gained:  # a plateau, as when every price is clipped to zero
            every = policy.jacobian(sample.batch.reports, params).sum(axis=1)
            lift = scale * _newton(gram, every, policy.directions(params))
            best = max((attempt(params + size * lift) for size in _LIFTS), key=lambda t: t[0])
            if best[0] > total:
                gained, (total, params) = best[0] - total, best
                continue
        free, direction = policy.directions(params), gradient
        for turn in range(policy.size + 1):  # until no parameter is pushed against its bound
            pinned = np.where(direction > 0, params >= policy.high, params <= policy.low)
            kept = ~free[pinned & (direction != 0)].any(axis=0)
            if turn and kept.all():
                break
            free = free[:, kept]
            direction = _newton(gram, gradient, free)
        rise = float(gradient @ direction)
        if rise <= 1e-7 * squares / agents:  # far inside the sampling error
            return params
        length = length or scale * (agents / rise) ** 0.5 / 10
        for _ in range(40):
            probe = attempt(params + length * direction)
            bend = total + rise * length - probe[0]
            length *= min(rise * length / (2 * bend), 20) if bend > 0 else 4
            best = max(probe, attempt(params + length * direction), key=lambda tried: tried[0])
            if best[0] > total:
                break
            length /= 4
        else:
            return params  # at a kink
        gain, (total, params) = best[0] - total, best
        gained += gain
        if not np.abs(sample.score(params, slice(0, 1024))).max() < 1e9 * scale:
            break
        if gain <= 1e-7 * gained:
            return params
    raise RunError(
        "refitting found no best rule, as if the objective had no maximum. Bound the policy, or"
        " check the objective and the outcome model."
    )


def _newton(gram: Array, gradient: Array, free: Array) -> Array:
    """The step within the span of `free`."""
    axes = free @ whiten(free.T @ gram @ free)
    return axes @ (gradient @ axes)
