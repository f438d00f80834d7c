"""The part of the gradient that needs no experiment, and the axes on which it is all there is.

Where the treatment has a slope and outcomes at other treatments are known, the effect of the rule
on the objective *with behaviour held still* can be computed. The experiment measures the `rest`.
An axis is `quiet` while the experiment shows that scores hardly respond along it and that the rest
could be zero. There the direct effect stands in for the gradient, and a smaller experiment keeps
testing that it may.
"""

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.learning.auto.frame import sample
from abm.learning.auto.reading import Reading
from abm.learning.auto.side_effects import refine
from abm.learning.auto.surface import Surface
from abm.learning.counterfactual import face_value_terms
from abm.learning.learner import State

NEGLIGIBLE = 0.06
"""A response of the mean score below this share of the rule's own effect on it counts as none."""


def unknown(size: int, d: int) -> State:
    """`rest` is per parameter, and its variance `doubt` per axis."""
    return {"rest": np.zeros(size), "doubt": np.full(d, 1e100), "quiet": np.zeros(d)}


def _measure(batch: Batch, frame: State, scale: float) -> tuple[Array, Array] | None:
    """The direct effect along each axis, and its variance."""
    problem, some = batch.problem, sample(batch)
    if problem.outcome_model is None or problem.allocation.levels or len(batch) < 30:
        return None
    if batch.opted_out is not None:  # an offer also changes who takes part
        return None
    score = batch.score[some]
    jacobian, slopes = face_value_terms(batch, some, batch.offer.params, score, scale, step=1 / 20)
    effects = frame["axes"].T @ jacobian * slopes
    mean = effects.sum(axis=1) / len(score)
    effects -= mean[:, None]
    variances = np.vecdot(effects, effects) / len(score) ** 2
    usable = np.isfinite(variances).all() and variances.all()
    return (mean, variances) if usable else None


def update(
    state: State,
    batch: Batch,
    surface: Surface,
    reading: Reading,
    spread: Array,
    moved: float,
    shocked: bool,
) -> State:
    """Test each axis against the experiment, and tell `surface` of the quiet ones."""
    direct, frame, side = state["direct"], state["frame"], state["side"]
    if not (found := _measure(batch, frame, state["scales"]["scale"])):
        return direct
    (effect, variances), slopes, variance = found, reading.slopes, reading.slope_variance
    rest = direct["rest"] @ frame["axes"]
    doubt = direct["doubt"] + (surface.sizes() * moved / 4) ** 2
    if shocked:
        doubt = doubt + surface.gradient_cov.diagonal()
    variance += float((variances @ spread**2).max())
    change, doubt = refine(doubt, spread, slopes - (effect + rest) @ spread, variance)
    rest = rest + change

    was = direct["quiet"] > 0
    errors = np.where(was, 2.5, 1.5)  # standard errors; the gap keeps an axis from flickering
    # An axis mixes parameters, whose responses must not hide each other.
    response = np.abs(side["response"]) @ np.abs(frame["axes"]) / state["scales"]["scale"]
    error = np.sqrt(side["doubt"])
    quiet = response < np.maximum(errors * error, NEGLIGIBLE)
    # A response that is merely unproven is not enough: a large one must be ruled out.
    quiet &= np.where(was, error < 0.15, response + 2 * error < 3 * NEGLIGIBLE)
    quiet &= rest**2 < errors**2 * doubt
    surface.correct(rest * (was & ~quiet), doubt * (was & ~quiet))
    if quiet.any():
        surface.update(
            np.eye(len(surface.mean))[1 + np.flatnonzero(quiet)], effect[quiet], variances[quiet]
        )
    return {"rest": rest @ frame["dual"], "doubt": doubt, "quiet": quiet.astype(float)}
