"""Offers as columns: those that a study hands out, and those that were randomised elsewhere."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import InputError
from abm.tables import numbers, place

SHIFT, EXPECTED = "cutoff_shift", "expected_cutoff"
_ROUNDING = 0.05
"""An offer that comes back may be off by this share of its perturbation."""
_MOST_COMBINATIONS = 1 << 17


def as_columns(offer: Offer, draws: Array, policy: Policy) -> dict[str, Array]:
    """Each person's rule and, if it is perturbed, shift of the cutoff."""
    rules = np.broadcast_to(offer.rules(draws, policy), (policy.size, draws.shape[1]))
    columns = {f"offer_{name}": rule for name, rule in zip(policy.names, rules, strict=True)}
    if offer.cutoff_spread is not None:
        columns[SHIFT] = np.asarray(offer.shifts(draws))
    return columns


def headers(policy: Policy) -> list[str]:
    """The columns in which results may say what was offered."""
    names = [f"{stem}_{name}" for stem in ("offer", "sign") for name in policy.names]
    return [*names, SHIFT, "sign_cutoff", "wave"]


def has_draws(table: pd.DataFrame, policy: Policy) -> bool:
    return "draw_1" in table or bool(_signed(table, policy))


def check_returned(table: pd.DataFrame, assigned: dict[str, Array]) -> None:
    """Offers that come back with the results must be the ones that went out."""
    for name, wanted in assigned.items():
        if name in table:
            found = numbers(table, name, missing=True)
            wrong = np.abs(found - wanted) > 1e-5 * np.abs(wanted) + _ROUNDING * np.ptp(wanted)
            wrong[wrong] = ~_rounded(found[wrong], wanted[wrong])
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(
                    f"{place(table, row, name)}: {found[row]:g} is not the {wanted[row]:g} that"
                    " the study has for this person. Are these the results of another wave?"
                )


def _rounded(found: Array, wanted: Array) -> Array:
    """A spreadsheet shows as few as two decimals, and saves what it shows."""
    matches = (
        (np.abs(found - np.round(found, d)) < 1e-12) & (np.abs(found - wanted) < 0.5001 / 10**d)
        for d in range(2, 10)
    )
    return functools.reduce(np.logical_or, matches)


def told_cutoff(table: pd.DataFrame, shifts: Any, expected: float | None) -> float | None:
    """The cutoff that people were told before their own `shifts`: the one `expected`, unless the
    table states another."""
    if EXPECTED not in table:
        return expected
    stated = numbers(table, EXPECTED, missing=True) - shifts
    if np.isnan(stated).all():
        return expected
    told = float(np.nanmedian(stated))
    same = expected is not None and np.isclose(told, expected, atol=0.005)  # two decimals
    return expected if same else told


def imported(
    table: pd.DataFrame, own: Offer, rule: Array, policy: Policy, sizes: Any, relative: float | None
) -> tuple[Offer, Array]:
    """The offer and each row's draws. `own` is the offer that the learner would have made, and
    `rule` the current rule, about which all other offers lie."""
    if _signed(table, policy):
        return _from_signs(table, replace(own, params=rule), policy, sizes, relative)
    if sizes is not None or relative is not None:
        raise InputError(f"A perturbation needs columns of signs, as sign_{policy.names[-1]}.")
    if "draw_1" in table and own.directions:
        names = [f"draw_{j + 1}" for j in range(own.directions)]
        return own, np.array([_levels(table, name, own.levels) for name in names])
    if any(f"offer_{name}" in table for name in policy.names):
        if (draws := _own_draws(_moves(table, own, policy), own, policy)) is not None:
            return own, draws
        return _from_rules(table, replace(own, params=rule), policy)
    if not own.directions and np.allclose(own.params, rule, rtol=1e-12, atol=0):
        return own, np.empty((0, len(table)), np.int8)
    last = policy.names[-1]
    raise InputError(
        "No wave is waiting for results: run `abm study assign` first. To import offers that were"
        f" randomised elsewhere, give them in columns such as offer_{last} or sign_{last}."
    )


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
    return [*(f"offer_{name}" for name in policy.names), SHIFT]


def _moves(table: pd.DataFrame, own: Offer, policy: Policy) -> Array:
    """How far each row's rule and cutoff lie from `own`'s. One without a column was not moved."""
    names, centre = _columns(policy), np.append(own.params, 0)
    moves = np.zeros((len(names), len(table)))
    for k, name in enumerate(names):
        if name in table:
            moves[k] = numbers(table, name) - centre[k]
    return moves


def _from_rules(table: pd.DataFrame, own: Offer, policy: Policy) -> tuple[Offer, Array]:
    names, centre, moves = _columns(policy), np.append(own.params, 0), _moves(table, own, policy)
    moved = [k for k in range(len(names)) if np.ptp(moves[k]) > 0]
    for k in set(range(len(names))) - set(moved):
        if abs(moves[k, 0]) > 1e-3 * abs(centre[k]) and not _rounded(
            moves[k, 0] + centre[k], centre[k]
        ):
            raise _off_centre(table, 0, names[k], centre[k])
    if not moved:
        raise InputError("Everybody was offered the same rule, so there is no gradient to find.")
    sizes, steps = [], []
    for k in moved:
        step = (moves[k] / np.quantile(np.abs(moves[k]), 0.99, method="higher")).round().clip(-1, 1)
        size = (moves[k] @ step) / (step @ step)
        wrong = ~(np.abs(moves[k] / size - step) <= _ROUNDING) | ~np.isin(-step, step)
        if wrong.any():
            raise _off_centre(table, int(wrong.argmax()), names[k], centre[k])
        sizes.append(size)
        steps.append(step)
    draws = np.array(steps, np.int8)
    zeros = 0 if draws.all() else max(round(2 / np.abs(draws).mean()) - 2, 1)
    return _separate(own, moved, sizes, (-1, *[0] * zeros, 1)), draws


def _own_draws(moves: Array, own: Offer, policy: Policy) -> Array | None:
    """The draws, if these are offers that the learner itself could have made."""
    from scipy.spatial import KDTree

    levels = sorted(set(own.levels))
    if len(levels) ** own.directions > _MOST_COMBINATIONS:
        return None
    every = np.array(list(itertools.product(levels, repeat=own.directions)), np.int8).T
    shifts = np.broadcast_to(own.shifts(every), every.shape[1])
    possible = np.vstack([own.rules(every, policy) - own.params[:, None], shifts])
    scale = np.abs(possible).max(axis=1) + 1e-3 * np.abs(np.append(own.params, 0)) + 1e-100
    distance, nearest = KDTree(possible.T / scale).query(moves.T / scale, distance_upper_bound=1e-3)
    return every[:, nearest] if np.isfinite(distance).all() else None


def _off_centre(table: pd.DataFrame, row: int, name: str, centre: float) -> InputError:
    return InputError(
        f"{place(table, row, name)}: imported offers must lie at the study's current value,"
        f" {centre:g}, or one same step above or below it. Are these the results of another wave?"
    )
