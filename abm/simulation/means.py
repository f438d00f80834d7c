"""Taking the means that a scenario declares: over a batch of equals, or over weighted agents."""

import math
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.compiling import compiled
from abm._numerics.sums import over_agents
from abm._numerics.sums import total as in_order
from abm.core.statistics import Mean
from abm.errors import InputError
from abm.simulation.checks import columns, require_finite
from abm.simulation.people import People

TOTAL, COUNT, SQUARES = range(3)
"""The columns of an array of sums, which has a row for each mean."""


class Averaging:
    """One pass over a period's people, in which some `means` are taken.

    A mean over neighbours needs the number of `agents` in the batch. Without it, as on the oracle's
    quasi-random agents, it is taken over everybody.
    """

    def __init__(self, means: Sequence[Mean], agents: int = 0, kept: Container[Mean] = ()) -> None:
        self.means, self._agents = means, agents
        self.by_position = {
            mean: np.zeros((2, agents))
            for mean in means
            if agents and (mean.network or mean in kept)
        }
        """Each agent's number and whether it counts, for means over neighbours and those `kept`."""

    def sums(self, people: People, weights: Array | None = None) -> Array:
        """What `people` add to each mean. Squares are added up only if they have `weights`."""
        found = np.zeros((len(self.means), 3))
        for row, mean in zip(found, self.means, strict=True):
            if mean.group not in (None, people.group):
                continue
            values, counted = terms(mean, people)
            if weights is not None:
                weights_in = weights if counted is None else weights * counted
                values = np.where(weights_in > 0, values, 0.0)
                row[:] = values @ weights_in, weights_in.sum(), values**2 @ weights_in
            elif values.dtype == bool:
                row[TOTAL] = np.count_nonzero(values if counted is None else values & counted)
                row[COUNT] = len(values) if counted is None else np.count_nonzero(counted)
            elif counted is None:
                row[TOTAL], row[COUNT] = over_agents(values), len(values)
            else:
                row[TOTAL] = _sum_where(for_kernel(values), for_kernel(counted, bool))
                row[COUNT] = np.count_nonzero(counted)
            if not math.isfinite(row[TOTAL]):
                for name in mean.needs & {"cost", "burden"}:
                    if np.isnan(people.look_up(name)).all():
                        raise InputError(
                            f"{mean} needs agents with `truth` and `effort`; or with `truth` and"
                            " `utility`, under an allocation with a cutoff."
                        )
                responses = people.responses
                values = values if counted is None else np.where(counted, values, 0.0)
                whose = responses.part, responses.offered, people.today.statistics
                require_finite(values, f"term of {mean}", *whose)
            if mean in self.by_position:
                counted = np.ones(len(values), bool) if counted is None else counted
                self.by_position[mean][:, people.who] = np.where(counted, values, 0.0), counted
        return found

    def finish(self, sums: Iterable[Array]) -> dict[Mean, Any]:
        """Each mean's value, from the `sums` of everybody in a fixed order."""
        found: dict[Mean, Any] = {}
        for mean, (total, count, _) in zip(self.means, in_order(list(sums)), strict=True):
            if mean.network and self._agents:
                links = mean.network.links(self._agents)
                total, count = (links @ row for row in self.by_position[mean])
                found[mean] = np.where(count > 0, total / count, mean.default)
            else:
                found[mean] = total / count if count else mean.default
        return found


def terms(mean: Mean, people: People) -> tuple[Array, Array | None]:
    """Each agent's number, and whether it counts; None if all do."""
    values = mean.of(people.look_up)
    if not (type(values) is np.ndarray and values.shape == (people.size,) and values.dtype == bool):
        values = columns(values, people.size, "What a Mean is taken of")
    counted = None if mean.among is None else np.asarray(mean.among(people.look_up))
    if values.ndim != 1:
        raise InputError(
            f"{mean} needs one number for each agent, and got the shape {values.shape}. Pick one"
            " feature or outcome, as in `lambda report: report[0]`."
        )
    if counted is not None and counted.shape != values.shape:
        raise InputError(f"The condition of {mean} must be true or false for each agent.")
    return values, None if counted is None else counted.astype(bool, copy=False)


@compiled(nogil=True, fastmath={"reassoc"})
def _sum_where(values: Array, counted: Array) -> float:
    found = 0.0
    for i in range(len(values)):
        value = values[i]
        found += value if counted[i] else 0.0
    return found
