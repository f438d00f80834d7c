"""Offers as columns, and checking those that come back with the results."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.errors import InputError
from abm.study.people import folded
from abm.tables import numbers, place

SHIFT, EXPECTED = "cutoff_shift", "expected_cutoff"
ROUNDING = 0.05
"""An offer that comes back may be off by this share of its perturbation."""


def rule_columns(policy: Policy) -> list[str]:
    return [f"offer_{name}" for name in policy.names]


def headers(policy: Policy) -> list[str]:
    """The columns in which results may say what was offered."""
    names = [f"{stem}_{name}" for stem in ("offer", "sign") for name in policy.names]
    return [*names, SHIFT, "sign_cutoff", "wave"]


def check_returned(table: pd.DataFrame, assigned: dict[str, Array]) -> None:
    """Offers that come back with the results must be the ones that went out."""
    for name, wanted in assigned.items():
        if name in table:
            found = numbers(table, name, missing=True)
            wrong = np.abs(found - wanted) > 1e-5 * np.abs(wanted) + ROUNDING * np.ptp(wanted)
            wrong[wrong] = ~rounded(found[wrong], wanted[wrong])
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(
                    f"{place(table, row, name)}: {found[row]:g} is not the {wanted[row]:g} that"
                    " the study has for this person. Are these the results of another wave?"
                )


def check_arms(table: pd.DataFrame, assigned: pd.Categorical) -> None:
    """So must a column `arm`, which shows whether another system has hashed the ids rightly."""
    found = folded(table["arm"]).to_pandas().astype("string")
    wrong = (found != np.asarray(assigned, object)).fillna(False).to_numpy(bool)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{place(table, row, 'arm')}: the hash of this id gives '{assigned[row]}', not"
            f" '{found.iloc[row]}'. Check the wave, and that the id is spelt as it was on arrival."
        )


def rounded(found: Array, wanted: Array) -> Array:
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
