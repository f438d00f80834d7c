"""Offers that were randomised elsewhere, read from the results' own columns."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import InputError
from abm.learning import Learner
from abm.study import arms, directions
from abm.study.offers import ROUNDING, SHIFT, rounded, rule_columns
from abm.tables import numbers, place

MOST_ARMS, SMALLEST_ARM = 64, 5
"""With more distinct rules, or fewer people under one, they are not arms of an experiment."""
_MOST_COMBINATIONS = 1 << 17


def has_draws(table: pd.DataFrame, policy: Policy) -> bool:
    return "draw_1" in table or bool(_signed(table, policy))


def has_rules(table: pd.DataFrame, policy: Policy) -> bool:
    return any(name in table for name in rule_columns(policy))


def imported(
    table: pd.DataFrame,
    own: Offer,
    rule: Array,
    policy: Policy,
    learner: Learner,
    sizes: Any,
    relative: float | None,
) -> tuple[Offer, Array]:
    """The offer and each row's draws. `own` is the offer that the `learner` would have made, and
    `rule` the current rule."""

    def better_as_arms(draws: Array) -> bool:
        return directions.reads_any_arms(learner) and not directions.independent(draws)

    centred = Offer(rule, own.spread, own.cutoff_spread, own.levels, own.cutoff)
    if _signed(table, policy):
        offer, draws = directions.merged(*_from_signs(table, centred, policy, sizes, relative))
        if not better_as_arms(draws):
            return offer, draws
        shifts = np.broadcast_to(offer.shifts(draws), len(table))
        return _as_arms(table, np.vstack([offer.rules(draws, policy), shifts]), centred, policy)
    if sizes is not None or relative is not None:
        raise InputError(f"A perturbation needs columns of signs, as sign_{policy.names[-1]}.")
    if "draw_1" in table and own.directions:
        names = [f"draw_{j + 1}" for j in range(own.directions)]
        return directions.merged(own, np.array([_levels(table, n, own.levels) for n in names]))
    if has_rules(table, policy):
        if (found := _own_draws(_moves(table, own, policy), own, policy)) is not None:
            return directions.merged(own, found)
        if factorial := _from_rules(table, centred, policy):
            offer, draws = directions.merged(*factorial)
            if not better_as_arms(draws):
                return offer, draws
        rules = _moves(table, centred, policy) + np.append(rule, 0)[:, None]
        return _as_arms(table, rules, centred, policy)
    if not own.directions and np.allclose(own.params, rule, rtol=1e-12, atol=0):
        return own, np.empty((0, len(table)), np.int8)
    last = policy.names[-1]
    raise InputError(
        "No wave is waiting for results: run `abm study assign` first. To correct a wave, name it"
        " with --wave. To import offers that were randomised elsewhere, give them in columns such"
        f" as offer_{last} or sign_{last}."
    )


def _as_arms(table: pd.DataFrame, rules: Array, own: Offer, policy: Policy) -> tuple[Offer, Array]:
    """Any few `rules`, each with a shift of the cutoff. Every challenger is a direction from the
    champion, and two that lie opposite each other share one."""
    distinct, arm, counts = np.unique(rules.T, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) == 1:
        raise InputError(directions.ALL_ALIKE)
    if len(distinct) > MOST_ARMS or counts.min() < SMALLEST_ARM:
        where = place(table, int(counts[arm].argmin()), rule_columns(policy)[-1])
        raise InputError(
            f"{where}: this rule was offered to {counts.min()} of the people, as one of"
            f" {len(distinct):,}. Imported offers must be at most {MOST_ARMS} arms of"
            f" {SMALLEST_ARM} people or more, or lie one same step above or below the current rule."
        )
    centre, tolerance = np.append(own.params, 0), 1e-3 * np.ptp(distinct, axis=0) + 1e-100

    def at(rule: Array) -> Array:
        return (np.abs(distinct - rule) <= tolerance + 1e-9 * np.abs(rule)).all(axis=1)

    if not (at(centre).any() or all(at(2 * centre - rule).any() for rule in distinct)):
        centre = distinct[counts.argmax()]
    moves, draws, left = [], [], ~at(centre)
    while left.any():
        move = distinct[left.argmax()] - centre
        signs = left * (1 * at(centre + move) - at(centre - move))
        moves.append(move)
        draws.append(signs[arm.ravel()])
        left &= signs == 0
    spread = np.transpose(moves)
    shifts = spread[-1] if spread[-1].any() else None
    offer = Offer(centre[:-1], spread[:-1].copy(), shifts, (-1, 0, 1), own.cutoff, True)
    return offer, np.array(draws, np.int8)


def _signed(table: pd.DataFrame, policy: Policy) -> list[int]:
    """Which parameters have a column of signs. The cutoff counts as one more."""
    return [k for k, name in enumerate([*policy.names, "cutoff"]) if f"sign_{name}" in table]


def _levels(table: pd.DataFrame, name: str, levels: tuple[int, ...]) -> Array:
    values = numbers(table, name)
    if (wrong := ~np.isin(values, levels)).any():
        row, allowed = int(wrong.argmax()), ", ".join(map(str, sorted(set(levels))))
        raise InputError(f"{place(table, row, name)}: {values[row]:g} is not one of {allowed}.")
    return values.astype(np.int8)


def _from_signs(
    table: pd.DataFrame, own: Offer, policy: Policy, sizes: Any, relative: float | None
) -> tuple[Offer, Array]:
    signed, names = _signed(table, policy), [*policy.names, "cutoff"]
    wanted = ", ".join(names[k] for k in signed)
    if relative is not None:
        if sizes is not None or policy.size in signed:
            raise InputError(f"Give the perturbation's size for each of {wanted}, and no share.")
        sizes = relative * own.params[signed]
    elif sizes is None:
        sizes = _own_sizes(own, signed, wanted)
    if np.size(sizes) not in (1, len(signed)) or not np.all(np.isfinite(sizes) & (sizes != 0)):
        raise InputError(f"The perturbation needs a size other than zero for each of {wanted}.")
    draws = np.array([_levels(table, f"sign_{names[k]}", (-1, 1)) for k in signed])
    for k, signs in zip(signed, draws, strict=True):
        if np.ptp(signs) == 0:
            raise InputError(f"{place(table, 0, f'sign_{names[k]}')}: every sign is the same.")
    return _separate(own, signed, sizes, (-1, 1)), draws


def _own_sizes(own: Offer, signed: list[int], wanted: str) -> Array:
    """The learner's sizes, if it too would have moved just these, each on its own."""
    if own.spread is not None and own.levels == (-1, 1):
        shift = np.zeros(own.directions) if own.cutoff_spread is None else own.cutoff_spread
        spread = np.vstack([own.spread, shift])
        if np.array_equal(spread != 0, np.eye(len(spread))[:, signed]):
            return spread[signed].diagonal()
    raise InputError(
        f"Say how far a sign moved each of {wanted}: --perturbation for the sizes, or --relative"
        " for a share of each parameter's value."
    )


def _separate(own: Offer, moved: list[int], sizes: Any, levels: tuple[int, ...]) -> Offer:
    spread = np.eye(len(own.params) + 1)[:, moved] * sizes
    shift = spread[-1] if spread[-1].any() else None
    return replace(own, spread=spread[:-1], cutoff_spread=shift, levels=levels)


def _columns(policy: Policy) -> list[str]:
    return [*rule_columns(policy), SHIFT]


def _moves(table: pd.DataFrame, own: Offer, policy: Policy) -> Array:
    """How far each row's rule and cutoff lie from `own`'s. One without a column was not moved."""
    names, centre = _columns(policy), np.append(own.params, 0)
    moves = np.zeros((len(names), len(table)))
    for k, name in enumerate(names):
        if name in table:
            moves[k] = numbers(table, name) - centre[k]
    return moves


def _from_rules(table: pd.DataFrame, own: Offer, policy: Policy) -> tuple[Offer, Array] | None:
    """Offers in which each parameter is the current one, or one same step above or below it."""
    names, centre, moves = _columns(policy), np.append(own.params, 0), _moves(table, own, policy)
    moved = [k for k in range(len(names)) if np.ptp(moves[k]) > 0]
    for k in set(range(len(names))) - set(moved):
        if abs(moves[k, 0]) > 1e-3 * abs(centre[k]) and not rounded(
            moves[k, 0] + centre[k], centre[k]
        ):
            return None
    if not moved:
        return None
    sizes, steps = [], []
    for k in moved:
        usual = np.quantile(np.abs(moves[k][moves[k] != 0]), 0.99, method="higher")
        step = (moves[k] / usual).round().clip(-1, 1)
        size = (moves[k] @ step) / (step @ step)
        wrong = ~(np.abs(moves[k] / size - step) <= ROUNDING) | ~np.isin(-step, step)
        if wrong.any():
            return None
        sizes.append(size)
        steps.append(step)
    draws = np.array(steps, np.int8)
    zeros = 0 if draws.all() else max(round(2 / np.abs(draws).mean()) - 2, 1)
    return _separate(own, moved, sizes, (-1, *[0] * zeros, 1)), draws


def _own_draws(moves: Array, own: Offer, policy: Policy) -> Array | None:
    """The draws, if these are offers that the learner itself could have made."""
    from scipy.spatial import KDTree

    levels = sorted(set(own.levels))
    if arms.count(own) > _MOST_COMBINATIONS:
        return None
    if listed := arms.listed(own):
        every = listed.draws
    else:
        every = np.array(list(itertools.product(levels, repeat=own.directions)), np.int8).T
    shifts = np.broadcast_to(own.shifts(every), every.shape[1])
    possible = np.vstack([own.rules(every, policy) - own.params[:, None], shifts])
    scale = np.abs(possible).max(axis=1) + 1e-3 * np.abs(np.append(own.params, 0)) + 1e-100
    distance, nearest = KDTree(possible.T / scale).query(moves.T / scale, distance_upper_bound=1e-3)
    return every[:, nearest] if np.isfinite(distance).all() else None
