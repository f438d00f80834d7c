"""Who gets which rule in a wave."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.study import arms
from abm.study.offers import EXPECTED, SHIFT, rule_columns
from abm.study.people import find
from abm.study.records import Assignment
from abm.study.store import Store
from abm.tables import labels

IN_CONTROL = "_control"
DRAWS = r"^draw_\d+$"
"""A stored table's column for the control group, and the pattern of those for the draws."""


class Placement(NamedTuple):
    """Which rule each of some people gets in a wave: one of the learner's by their `draws`, the
    start if they are in the `control` group, or one that they have `kept`. The last two have draws
    of zero."""

    draws: Array
    control: Array
    kept: Array
    """Each one's row of the wave's kept offers, or −1."""

    @classmethod
    def of(cls, draws: Array, control: Any = False, kept: Any = -1) -> "Placement":
        control, kept = (np.broadcast_to(each, draws.shape[1]) for each in (control, kept))
        control, apart = control & (kept < 0), control | (kept >= 0)
        return cls(np.where(apart, 0, draws) if apart.any() else draws, control, kept)

    @property
    def experimental(self) -> Array:
        """Who got one of the learner's offers."""
        return ~self.control & (self.kept < 0)

    def take(self, rows: Array) -> "Placement":
        return Placement(self.draws.take(rows, axis=1), self.control[rows], self.kept[rows])

    def columns(self) -> dict[str, Array]:
        """As they are stored."""
        named = {f"draw_{j + 1}": row for j, row in enumerate(self.draws)}
        return named | {IN_CONTROL: np.array(self.control)}


@dataclass
class Handout:
    """A wave's `offer`, and how it reaches people: by a `roster`, or by a hash of their ids."""

    assignment: Assignment
    offer: Offer
    policy: Policy
    competitive: bool
    kept: pd.DataFrame | None = None
    """The ids and rules of people who keep an earlier wave's offer."""
    roster: pa.Array | None = None
    everybody: Placement | None = None
    """In the roster's order. Imported offers have this even if they have no ids."""

    @classmethod
    def load(
        cls, store: Store, assignment: Assignment, policy: Policy, competitive: bool
    ) -> "Handout":
        files = assignment.files
        offer = Offer(**store.read(f"{files}.json", "offer"))
        kept = store.read_table(f"{files}-kept.parquet", "id") if assignment.kept else None
        found = cls(assignment, offer, policy, competitive, kept)
        if not assignment.on_arrival:
            table = store.read_table(f"{files}.parquet", *(["id"] * (not assignment.imported)))
            if name := id_column(table):
                found.roster = labels(table, name)
            found.everybody = found.stored(table, found.roster)
        return found

    def save(self, store: Store, **more: Any) -> None:
        files = self.assignment.files
        if self.everybody is not None:
            ids = {} if self.roster is None else {"id": self.roster}
            table = pa.table(ids | self.everybody.columns()).to_pandas()
            store.write_table(f"{files}.parquet", table)
        if self.kept is not None:
            store.write_table(f"{files}-kept.parquet", self.kept)
        store.write(f"{files}.json", {"offer": vars(self.offer)} | more)

    def stored(self, table: pd.DataFrame, ids: pa.Array | None) -> Placement:
        """The places of the people in a stored `table`."""
        draws = stored_draws(table)
        control = table[IN_CONTROL].to_numpy() if IN_CONTROL in table else False
        return Placement.of(draws, control, self.kept_rows(ids))

    def kept_rows(self, ids: pa.Array | None) -> Any:
        return -1 if self.kept is None or ids is None else find(ids, labels(self.kept, "id"))

    @cached_property
    def listed(self) -> arms.Arms | None:
        """The learner's arms."""
        return arms.listed(self.offer)

    @cached_property
    def every_arm(self) -> tuple[Placement, Array]:
        """Somebody from each arm, the control group last; and each arm's share of the people."""
        assert self.listed is not None
        draws, shares, control = self.listed.draws, self.listed.shares, self.assignment.control
        if not control:
            return Placement.of(draws), shares
        last = np.arange(len(shares) + 1) == len(shares)
        shares = np.append((1 - control) * shares, control)
        return Placement.of(np.pad(draws, [(0, 0), (0, 1)]), last), shares

    def on_arrival(self, ids: pa.Array) -> Placement:
        """The places that the hash gives to these `ids`."""
        examples, shares = self.every_arm
        hashes = [arms.hashed(self.assignment.salt, person) for person in ids.to_pylist()]
        found = examples.take(np.searchsorted(arms.edges(shares), hashes, side="right"))
        return Placement.of(found.draws, found.control, self.kept_rows(ids))

    def rules(self, placement: Placement) -> Array:
        """(parameters, people)."""
        shape = self.policy.size, len(placement.control)
        rules = np.broadcast_to(self.offer.rules(placement.draws, self.policy), shape)
        if placement.control.any():
            rules = np.where(placement.control, self.policy.start[:, None], rules)
        if self.kept is not None:
            earlier = self.kept[rule_columns(self.policy)].to_numpy().T
            rules = np.where(placement.kept >= 0, earlier[:, placement.kept], rules)
        return rules

    def terms(self, placement: Placement) -> dict[str, Array]:
        """Each person's rule and, where people compete, shift of the cutoff."""
        columns = dict(zip(rule_columns(self.policy), self.rules(placement), strict=True))
        if self.competitive:
            columns[SHIFT] = np.zeros(len(placement.control)) + self.offer.shifts(placement.draws)
        return columns

    def arm_names(self, placement: Placement) -> pd.Categorical:
        own = self.listed.names if self.listed else []
        codes = arms.arm_of(self.listed, placement.draws) if self.listed else -1
        apart = [
            placement.control,
            placement.kept >= 0,
            np.broadcast_to(codes, len(placement.kept)) < 0,
        ]
        codes = np.select(apart, len(own) + np.arange(3), codes)
        return pd.Categorical.from_codes(codes, [*own, arms.CONTROL, arms.KEPT, arms.MIXED])

    def frame(self, placement: Placement) -> pd.DataFrame:
        """The columns of an offers file that follow the id. They are the same in every wave."""
        columns: dict[str, Any] = {"wave": self.assignment.wave} | self.terms(placement)
        if self.competitive:
            expected = self.assignment.expected_cutoff
            columns[EXPECTED] = columns[SHIFT] + (np.nan if expected is None else expected)
        return pd.DataFrame(columns | {"arm": self.arm_names(placement)}, copy=False)

    def offers(self, name: str, ids: pa.Array, placement: Placement) -> pd.DataFrame:
        """An offers file, whose column of `ids` has this `name`."""
        table = self.frame(placement)
        table.insert(0, name, pd.arrays.ArrowStringArray(ids))
        return table

    def arms_table(self) -> pd.DataFrame:
        """A row for each arm, with the range of hashes that leads to it if the wave has any."""
        examples, shares = self.every_arm
        table = self.frame(examples).assign(share=shares)
        if self.assignment.on_arrival:
            ends = arms.edges(shares)
            ranges = {"hash_from": np.append(0, ends[:-1]), "hash_to": ends - 1}
            table = table.assign(salt=self.assignment.salt, **ranges)
        return table


def stored_draws(stored: pd.DataFrame) -> Array:
    """(directions, people)."""
    return np.ascontiguousarray(stored.filter(regex=DRAWS).to_numpy(np.int8).T)


def id_column(stored: pd.DataFrame) -> str | None:
    """A stored table begins with the ids, if it has any, under the name that they had then."""
    first = stored.columns[0]
    return first if stored[first].dtype.kind not in "biuf" else None
