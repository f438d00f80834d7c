"""A Kalman filter for the objective near one rule: its level, gradient and curvature in a frame.

The quadratic is exact only where it was measured, so moving adds doubt: what was learnt far away
fades, and what was learnt nearby is kept for ever. Readings that the filter cannot explain add
doubt too, which is how it learns again after a shock.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from abm._numerics.arrays import Array
from abm.learning.learner import State

FULL = 10
"""With more directions than this, only the curvature along each axis is tracked."""
MEMORIES = np.array([[1.0], [1 / 4], [1 / 16]])
"""The rates at which the watches for a drifting gradient forget."""
TWIST, SLIP = 0.35, 0.2
"""After a step of length one: the doubt in the curvature and in the gradient, as shares of the
curvature."""


@functools.cache
def pairs(d: int) -> tuple[Array, Array]:
    """The (row, column) of each tracked entry of the Hessian, the diagonal first."""
    rows, columns = np.triu_indices(d if d <= FULL else 0, 1)
    return np.append(np.arange(d), rows), np.append(np.arange(d), columns)


def lift(matrix: Array) -> Array:
    """What turns (level, gradient, curvature) in x into the same in z, where x = matrix @ z."""
    d, m = matrix.shape
    (a, b), (j, k) = pairs(d), pairs(m)
    out = np.zeros((1 + m + len(j), 1 + d + len(a)))
    out[0, 0], out[1 : 1 + m, 1 : 1 + d] = 1, matrix.T
    first, second = matrix.take(a, 0), matrix.take(b, 0)
    straight, crossed = first.take(j, 1) * second.take(k, 1), second.take(j, 1) * first.take(k, 1)
    out[1 + m :, 1 + d :] = straight.T + (a != b) * crossed.T
    return out


def _positive(values: Array, errors: Array, least: float) -> Array:
    """A smooth maximum with zero: a value of zero becomes `least` halves of its standard error."""
    return (values + np.hypot(values, least * np.maximum(errors, -values / 2))) / 2


class Curvature(NamedTuple):
    """The eigenvalues of minus the Hessian, their standard errors, and the eigenvectors."""

    values: Array
    errors: Array
    vectors: Array

    def bends(self, caution: float = 0.0, least: float = 2.0) -> tuple[Array, Array]:
        """The values less `caution` standard errors, and the vectors. A hill's are positive, so one
        that is not clearly so is raised, by `least`."""
        return _positive(self.values - caution * self.errors, self.errors, least), self.vectors


class Surface:
    """Works on a copy of its state, which `vars` gives back."""

    mean: Array
    cov: Array
    guess: float
    """The curvature that the spread of the objective suggests."""
    drift: Array
    """Running means of the gradient's standardised surprises, one row for each of MEMORIES."""
    wobble: float
    """The usual square of the level's standardised surprise. Seasons and fashions raise it."""

    def __init__(self, state: State) -> None:
        vars(self).update(state)

    @classmethod
    def prior(cls, d: int, level: float, bend: float) -> "Surface":
        """A hill whose curvature is roughly `bend` in every direction, with its top anywhere."""
        size = 1 + d + len(pairs(d)[0])
        mean, sd = np.zeros(size), np.full(size, 0.4 * bend * min(1, (2 / d) ** 0.5))
        axes = slice(1 + d, 1 + 2 * d)
        mean[0], mean[axes] = level, -bend
        sd[0], sd[1 : 1 + d], sd[axes] = 100 * bend, 2 * bend / d**0.5, 0.6 * bend
        cov = np.diag(sd**2)
        cov[axes, axes] += (0.8 * bend) ** 2
        return cls(
            {
                "mean": mean,
                "cov": cov,
                "drift": np.zeros((len(MEMORIES), d)),
                "wobble": 1.0,
                "guess": bend,
            }
        )

    @property
    def d(self) -> int:
        return self.drift.shape[1]

    @property
    def gradient(self) -> Array:
        return self.mean[1 : 1 + self.d]

    @property
    def gradient_cov(self) -> Array:
        return self.cov[1 : 1 + self.d, 1 : 1 + self.d]

    def curvature(self) -> Curvature:
        d, (a, b) = self.d, pairs(self.d)
        hessian = np.zeros((d, d))
        hessian[a, b] = hessian[b, a] = self.mean[1 + d :]
        values, vectors = np.linalg.eigh(-hessian)
        rows = (vectors[a] * vectors[b]).T * (1 + (a != b))
        errors = np.sqrt(np.abs(np.vecdot(rows @ self.cov[1 + d :, 1 + d :], rows)))
        return Curvature(values, errors, vectors)

    def gentlest(self) -> Array:
        """A low estimate of the curvature along each axis."""
        axes = slice(1 + self.d, 1 + 2 * self.d)
        error = np.sqrt(self.cov.diagonal()[axes])
        return _positive(-self.mean[axes] - 0.3 * error, error, 1.5)

    def shift(self, step: Array) -> Array:
        """What turns the state here into the state at `step` from here."""
        d, (a, b) = self.d, pairs(self.d)
        out, entries = np.eye(len(self.mean)), np.arange(1 + d, len(self.mean))
        out[0, 1 : 1 + d], out[0, 1 + d :] = step, step[a] * step[b] / (1 + (a == b))
        out[1 + a, entries], out[1 + b, entries] = step[b], step[a]
        return out

    def transform(self, matrix: Array) -> None:
        self.mean, self.cov = matrix @ self.mean, matrix @ self.cov @ matrix.T

    def reframe(self, matrix: Array) -> None:
        """Change to coordinates z with x = matrix @ z."""
        change, d = lift(matrix), self.d
        if d > FULL:  # without the crossed terms, every shear would add curvature
            change[1 + d :, 1 + d :] = np.diag(matrix.diagonal() ** 2)
        self.transform(change)

    def move(self, step: Array) -> None:
        """Stand at `step` from here. Half the change in curvature is put before the move."""
        length = math.hypot(*step.tolist())
        if not length:
            return
        d, (a, b) = self.d, pairs(self.d)
        size = self.sizes()
        change = TWIST * length
        doubt = np.zeros(len(self.mean))
        doubt[1 + d :] = size[a] * size[b] * change**2 * np.where(a == b, 1, 0.5 / d) / 2
        rise = float(self.gradient @ step)
        self.cov = self.cov + np.diag(doubt)
        self.transform(self.shift(step))
        pull = float(size @ step**2)
        doubt[1 : 1 + d] = size * pull * (SLIP**2 + change**2 / 16) / d
        doubt[0] = (0.1 * rise) ** 2 + (0.1 * pull) ** 2
        self.cov += np.diag(doubt)

    def relax(self, length: float, bend: float) -> None:
        """After a long move, let a curvature above `bend` fall back towards it. One that is too
        high hides its own error, since it makes both steps and perturbations small."""
        d, (a, b) = self.d, pairs(self.d)
        self.guess = bend
        excess = np.maximum(self.sizes() / bend, 1)
        kept = np.sqrt(excess ** np.expm1(-(length**2)))
        factors = np.concatenate([np.ones(1 + d), kept[a] * kept[b]])
        self.mean = self.mean * factors
        self.cov = self.cov * np.outer(factors, factors)
        axes = np.arange(1 + d, 1 + 2 * d)
        self.cov[axes, axes] += (self.sizes() * (1 - kept**2)) ** 2

    def observe(self, design: Array, seen: Array, variances: Array, spread: Array) -> bool:
        """Take in a reading `seen` of `design @ state`, made along the columns of `spread`.
        Returns whether it came as a shock."""
        d, m = spread.shape
        surprise = seen - design @ self.mean
        doubt = np.zeros(len(self.mean))
        doubt[0] = variances[0] * (self.wobble - 0.7)  # the level is free to wander a little
        expected = np.vecdot(design @ self.cov, design) + variances
        size, slopes = self.sizes(), slice(1, 1 + m)
        shocked = False

        jump = surprise[0] ** 2 / (expected[0] + variances[0])
        if jump > 20 * self.wobble:
            # The top may have moved as far as would explain the jump.
            doubt[0] += 4 * surprise[0] ** 2
            doubt[1 : 1 + d] += size * abs(surprise[0]) / d
            shocked = True
        self.wobble = max(1.0, self.wobble + (min(jump, 9 * self.wobble) - self.wobble) / 10)

        if m == d:
            sd = np.sqrt(expected[slopes])
            self.drift = self.drift + MEMORIES * (surprise[slopes] / sd - self.drift)
            alarm = (self.drift**2).sum(axis=1) * (2 / MEMORIES[:, 0] - 1) / chdtri(d, 3e-4)
            if alarm.max() > 1:
                missed = self.drift[alarm.argmax()] * sd
                missed = np.linalg.lstsq(spread.T, missed)[0]
                doubt[1 : 1 + d] += missed**2 + np.mean(missed**2 / size) * size / 2
                self.drift, shocked = np.zeros(self.drift.shape), True
        if shocked:
            doubt[1 + d : 1 + 2 * d] += (size / 3) ** 2

        bent = slice(1 + m, 1 + 2 * m)
        if m and (surprise[bent] ** 2 / expected[bent]).sum() > chdtri(m, 1e-5):
            lengths = (spread**2).sum(axis=0)
            doubt[1 + d : 1 + 2 * d] += np.minimum(
                spread**2 @ (surprise[bent] ** 2 / lengths**3), (5 * size) ** 2
            )

        self.cov = self.cov + np.diag(doubt)
        self.update(design, seen, variances)
        return shocked

    def correct(self, change: Array, doubt: Array) -> None:
        """Add `change`, with the variances `doubt`, to the gradient."""
        if change.any() or doubt.any():
            self.mean, self.cov = self.mean.copy(), self.cov.copy()
            self.gradient[:] += change
            self.gradient_cov[:] += np.diag(doubt)

    def update(self, design: Array, seen: Array, variances: Array) -> None:
        """The plain Kalman update."""
        cov, surprise = self.cov, seen - design @ self.mean
        shared = design @ cov
        total = shared @ design.T + np.diag(variances)
        gain = np.linalg.solve(total, shared).T
        # Joseph's form, which rounding cannot make indefinite.
        kept = np.eye(len(cov)) - gain @ design
        self.mean = self.mean + gain @ surprise
        self.cov = kept @ cov @ kept.T + (gain * variances) @ gain.T

    def sizes(self) -> Array:
        """How large the curvature along each axis may be."""
        d = self.d
        mean, variances = self.mean.tolist(), self.cov.diagonal().tolist()
        bends = [abs(bend) for bend in mean[1 + d : 1 + 2 * d]]
        usual, least = sum(bends) / d, 0.1 * self.guess
        each = zip(bends, variances[1 + d :], mean[1:], strict=False)
        return np.array(
            [max(b, min(abs(v) ** 0.5, usual) / 2, 0.15 * abs(g), least) for b, v, g in each]
        )
