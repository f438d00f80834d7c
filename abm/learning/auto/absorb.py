"""What a finished trial changes in all that is known."""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.learning.auto import direct, side_effects
from abm.learning.auto.frame import carry, make_frame, offset, survey
from abm.learning.auto.reading import Reading, level, read
from abm.learning.auto.surface import Surface, lift
from abm.learning.competition import admitted
from abm.learning.learner import State

SHORT, LONG = 0.1, 0.3
"""Lengths of steps. A short one is never blamed for a fall, and a long one ends a calm."""


def first_look(batch: Batch) -> State:
    """The state that the first batch is added to."""
    problem, params, scales = batch.problem, batch.offer.params, survey(batch, None)
    frame = make_frame(problem, params, scales, np.zeros(len(params)), None)
    side = side_effects.first_guess(batch, scales["scale"], len(frame["dual"]))
    seats = admitted(batch) if problem.allocation.competitive else 0.0
    noise = float(np.var(batch.value - side["price"] * seats))
    mean = float(batch.value.mean())
    return {
        "scales": scales,
        "frame": frame,
        "side": side,
        "direct": direct.unknown(*frame["axes"].shape),
        "surface": vars(Surface.prior(len(frame["dual"]), mean, _bend(scales, noise or 1.0))),
        "centre": params,  # where the surface stands
        "level": mean,  # what the last trial there earned
        "level_variance": noise / len(batch),
        "best": mean - math.sqrt(noise / len(batch)),
        "noise": noise or 1.0,
        "trial": None,
        "trust": 1.0,
        "held": False,  # whether the trust shortened the last step
        "calm": 0,  # periods since a shock or a long step
    }


def jumped(state: State) -> bool:
    """Whether the level is so far from the last one that the trial should end early."""
    mean, variance = level(state["trial"], state["noise"])
    return (mean - state["level"]) ** 2 > 40 * state["surface"]["wobble"] * variance


def absorb(state: State, batch: Batch) -> None:
    """End the trial, and move the surface to where it took place. `batch` is the latest."""
    trial, state["trial"] = state["trial"], None
    reading, surface, old = read(trial, state["noise"]), Surface(state["surface"]), state["frame"]
    policy, m = batch.problem.policy, trial["spread"].shape[1]
    step = offset(policy, old, state["centre"], trial["params"])
    moved, carried = math.hypot(*step), carry(policy, trial["params"], old)
    cost = reading.power / 2 * surface.sizes() @ (carried["dual"] @ trial["spread"]) ** 2
    if not _judge_step(state, reading, moved, float(cost.sum())):
        return

    fresh, effects = batch.offer.params.tolist() == trial["params"].tolist(), reading.effects
    if fresh:
        state["scales"] = survey(batch, state["scales"], moved > LONG)
    if m:
        state["side"], effects = side_effects.update(state, trial, reading, moved)
    frame = state["frame"] = make_frame(
        batch.problem, trial["params"], state["scales"], state["side"]["response"], old
    )
    rise, wobble = float(surface.gradient @ step), surface.wobble
    surface.move(step)
    surface.reframe(carried["dual"] @ frame["axes"])
    step = frame["dual"] @ carried["axes"] @ step
    far = max(moved, math.hypot(*step))
    surface.relax(far, _bend(state["scales"], reading.noise or state["noise"]))

    spread = frame["dual"] @ trial["spread"]
    shocked = surface.observe(_design(spread, reading), effects, reading.variances, spread)
    if moved > SHORT:
        surface.wobble = wobble  # this surprise was the quadratic's fault, and not the season's
        if surface.gradient @ step < -abs(rise) / 2:  # the step jumped over the top
            state["trust"] = min(state["trust"], moved / 2)
    if m and fresh:
        state["direct"] = direct.update(state, batch, surface, reading, spread, moved, shocked)
    state["calm"] = 0 if shocked or moved > LONG else state["calm"] + trial["periods"]
    # The floor keeps variances above zero where everybody fares the same.
    noise = max(reading.noise, (1e-7 * effects[0]) ** 2, 1e-200)
    state["noise"] += (noise - state["noise"]) * min(0.9, 0.2 + moved)
    state |= {"surface": vars(surface), "centre": trial["params"]}


def _design(spread: Array, reading: Reading) -> Array:
    """What turns the surface into a reading's effects. The mean bears the cost of perturbing."""
    m, design = spread.shape[1], lift(spread)
    design[0] += reading.power / 2 * design[1 + m : 1 + 2 * m].sum(axis=0)
    return design


def _judge_step(state: State, reading: Reading, moved: float, cost: float) -> bool:
    """Set the trust by how the last step fared, and say whether it stands. One that earns clearly
    less than the best so far, even allowing for the `cost` of perturbing, is taken back."""
    mean, trust = float(reading.effects[0]), state["trust"]
    # A bad rule is often a noisy one too, which must not excuse it.
    variance = reading.variances[0] * min(1, 4 * state["noise"] / (reading.noise or 1))
    error = math.sqrt(state["surface"]["wobble"] * (variance + state["level_variance"]))
    fallen = mean + cost < state["best"] - 3 * error
    if fallen and moved > SHORT:
        state["trust"], state["held"] = min(trust, moved / 3), False
        return False
    if mean + cost < state["level"] - 2 * error and moved > SHORT:
        state["trust"] = min(trust, moved / 2)
    elif state["held"] and mean > state["level"] + error:
        state["trust"] = min(2 * trust, max(trust, 2 * moved), 16.0)
    else:
        state["trust"] = trust**0.8
    sure = mean - math.sqrt(variance)
    state["best"] = sure if fallen else max(state["best"], sure)
    state["level"], state["level_variance"] = mean, float(variance)
    return True


def _bend(scales: State, noise: float) -> float:
    """A first guess at the curvature, from the spread of the objective."""
    share = min(1, 2 * (scales["scale"] / scales["reach"]) ** 2) if scales["reach"] else 0.1
    return share * math.sqrt(noise)
