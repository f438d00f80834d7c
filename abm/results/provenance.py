"""Whether a scenario's agents are made up, or may be real people.

`abm.Table` says that it holds rows. A `draw` method may pick rows too, from data that it got in any
way, so it is judged by what it does. A value from a continuous distribution moves when its uniform
moves a little. A value that is picked from a table stays put, and then jumps to another row's.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed
from abm.agents.fields import fields_of
from abm.agents.population import Group
from abm.agents.table import Rows
from abm.scenario.scenario import Scenario

KINDS = 5
"""A draw may pick among this many kinds of agent. Among more, they are taken to be rows."""
AGENTS, COPIES = 16, 32
"""A draw is tried on so many agents, in so many copies that differ in one stream."""
NUDGE = 1e-9
"""Enough to move a continuous value, and too little to reach a table's next row."""


def is_synthetic(scenario: Scenario) -> bool:
    """Whether all agents, before and after any shock, come from distributions alone."""
    if table_rows(scenario):
        return False
    worlds = [scenario, *(scenario.at(shock.period) for shock in scenario.shocks)]
    try:
        with np.errstate(all="ignore"):
            return not any(_picks_rows(g) for world in worlds for g in world.population.groups)
    except Exception:  # if the mistake is the scenario's, the run will explain it
        return False


def table_rows(scenario: Scenario) -> dict[str, int]:
    """The number of rows in each group that comes from an `abm.Table`. Unequal weights count as
    fewer rows (Kish's effective sample size), since a mean is then mostly the heavy rows'."""
    found: dict[str, int] = {}
    for population in (scenario.population, *(shock.population for shock in scenario.shocks)):
        for group in population.groups if population else ():
            if isinstance(group, Rows):
                rows = round(1 / float(group.weights @ group.weights))
                found[group.name] = min(rows, found.get(group.name, rows))
    return found


@dataclass
class _Copies:
    """A source of `COPIES` copies of each of `AGENTS` agents, alike but for the stream `varied`."""

    varied: str = ""
    nudge: float = 0.0
    agents: int = AGENTS * COPIES
    streams: list[str] = field(default_factory=list)
    """The names that were asked for."""
    searches_tails: bool = False

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        self.streams.append(name)
        if name != self.varied:
            return Keyed(0, 0, AGENTS).uniforms(name, rows, low, span).repeat(COPIES, axis=1)
        spread = Keyed(0, 0, self.agents).uniforms(name, 1)
        return low + span * (spread * (1 - self.nudge)).repeat(rows, axis=0)

    def following(self) -> "_Copies":
        return self

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return Keyed(0, 0, AGENTS).picks(name, rows, levels).repeat(COPIES, axis=1)


def _picks_rows(group: Group) -> bool:
    alike = _Copies()
    types = _types(group, alike)
    if not np.allclose(types, types[..., :1]):
        return True  # something other than `random` tells agents apart, as `frame.sample(n)` does
    for stream in dict.fromkeys(alike.streams):
        types, nudged = (_types(group, _Copies(stream, nudge)) for nudge in (0.0, NUDGE))
        stayed = (types == nudged).all(axis=2, keepdims=True)
        picked = np.where(stayed, types, 0).transpose(1, 2, 0)
        if any(len({copy.tobytes() for copy in copies}) > KINDS for copies in picked):
            return True
    return False


def _types(group: Group, source: _Copies) -> Array:
    """Every field as numbers, with the shape (values, AGENTS, COPIES)."""
    fields = fields_of(group.draw(source)).values()
    return np.concatenate([_numbers(values).reshape(-1, AGENTS, COPIES) for values in fields])


def _numbers(values: Any) -> Array:
    if values.dtype.kind in "biuf":
        return np.nan_to_num(values.astype(float))
    return pd.util.hash_array(values.ravel().astype(object)).astype(float)
