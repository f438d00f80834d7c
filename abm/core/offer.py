"""What a planner offers in one period: a published rule, and a random change of it per agent."""

import functools
from dataclasses import dataclass

import numpy as np

from abm._numerics.arrays import TILE, Array, for_kernel
from abm._numerics.compiling import compiled
from abm._numerics.streams import Source
from abm.core.policy import Policy
from abm.errors import InputError

_ZERO = for_kernel(np.zeros(1))


@dataclass(frozen=True, eq=False)
class Offer:
    """A period's published rule, and how to perturb it for each agent. `Learner.ask` returns one.

    Agent i gets the feasible rule nearest to `params + spread @ z_i`, for a random vector z_i.

    Args:
        params: The published parameters.
        spread: A row for each parameter and a column for each direction. None perturbs nobody.
        cutoff_spread: Under competition, agent i's cutoffs are shifted by `cutoff_spread @ z_i`.
        levels: Each entry of z_i is drawn on its own from these whole numbers. They are symmetric
            about zero, and one that is repeated is likelier.
        cutoff: Under competition, a cutoff to announce in place of the last one seen.
        one_at_a_time: Whether each agent is moved along only one direction, chosen at random. The
            levels −1, 0 and 1 then make two rules for each direction, beside the published one.
        policy: A policy with a newly fitted model, from `Fitted.refitted`, to publish in place of
            the scenario's.

    Example:
        abm.Offer(np.array([5.0, 0.4]), spread=np.diag([0.2, 0.01]))
    """

    params: Array
    spread: Array | None = None
    cutoff_spread: Array | None = None
    levels: tuple[int, ...] = (-1, 1)
    cutoff: float | None = None
    one_at_a_time: bool = False
    policy: Policy | None = None

    @property
    def directions(self) -> int:
        """How many entries z has."""
        return 0 if self.spread is None else self.spread.shape[1]

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two offers that give each agent the same rule and shift of the cutoff."""
        if self.spread is None:
            return (self.params.tobytes(),)
        shifts = None if self.cutoff_spread is None else self.cutoff_spread.tobytes()
        return self.params.tobytes(), self.spread.tobytes(), shifts, self.levels, self.one_at_a_time

    def check(self, policy: Policy) -> None:
        """Refuse shapes that would be misread under this `policy`."""
        for array in (self.params, self.spread, self.cutoff_spread):
            if not (array is None or isinstance(array, np.ndarray)):
                raise InputError(f"An offer is made of NumPy arrays; got {array!r}.")
        if self.policy is not None and not getattr(self.policy, "fitted_on", ()):
            raise InputError("An offer's policy must come from `problem.policy.refitted(batches)`.")
        if self.params.shape != (policy.size,):
            raise InputError(f"An offer's params must be an array of {policy.size} numbers.")
        if self.spread is not None and self.spread.shape[:-1] != (policy.size,):
            raise InputError(
                "An offer's spread needs a row for each parameter and a column for each direction,"
                " such as `np.diag(sizes)`."
            )
        if self.cutoff_spread is not None and self.cutoff_spread.shape != (self.directions,):
            raise InputError("An offer's cutoff_spread needs one entry for each column of spread.")
        if not _symmetric(tuple(self.levels)):
            raise InputError(
                "An offer's levels must be a few small whole numbers, symmetric about zero."
            )

    def draw(self, source: Source) -> Array:
        """Each agent's z, from the random numbers of `source`: (directions, agents)."""
        if self.spread is None:
            return np.empty((0, source.agents), dtype=np.int8)
        if not self.one_at_a_time or self.directions == 1:
            return source.picks("offer", self.directions, tuple(self.levels))
        chosen = source.uniforms("direction", 1, 0, self.directions).astype(np.int32)
        places = np.arange(self.directions, dtype=np.int32)[:, None]
        return (chosen == places) * source.picks("offer", 1, tuple(self.levels))

    def rules(self, draws: Array, policy: Policy) -> Array:
        """Each agent's parameters under `policy`, given its z in `draws`: (parameters, agents), or
        one column if all share them."""
        if self.spread is None:
            return self.params[:, None]
        return policy.project(_spread(self.params, self.spread, draws))

    def shifts(self, draws: Array) -> Array | float:
        """Each agent's shift of the cutoff, given its z in `draws`."""
        if self.cutoff_spread is None:
            return 0.0
        return _spread(_ZERO, self.cutoff_spread[None], draws)[0]


@functools.cache
def _symmetric(levels: tuple[int, ...]) -> bool:
    small = all(level in range(-127, 128) for level in levels)
    return 0 < len(levels) < 256 and small and sorted(levels) == sorted(-level for level in levels)


def _spread(centre: Array, spread: Array, draws: Array) -> Array:
    out = np.empty((len(centre), draws.shape[1]))
    _add_spread(out, for_kernel(centre), for_kernel(spread), for_kernel(draws, np.int8))
    return out


@compiled(nogil=True)
def _add_spread(out: Array, centre: Array, spread: Array, draws: Array) -> None:
    """Zeros are skipped, so perturbing each parameter on its own costs linear time."""
    for first in range(0, out.shape[1], TILE):
        for k in range(len(out)):
            rule = out[k, first : first + TILE]
            rule[:] = centre[k]
            for j in range(len(draws)):
                size, z = spread[k, j], draws[j, first : first + TILE]
                for i in range(len(rule) if size else 0):
                    rule[i] += size * z[i]
