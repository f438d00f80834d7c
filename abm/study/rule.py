"""People's own rules, as an objective or a statistic reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abm._io.signatures import required_names
from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.batch import Objective
from abm.core.policy import Linear, Policy
from abm.errors import InputError


@dataclass(frozen=True)
class Rule:
    """Each person's offer, for an objective that names `rule`. It reads as a `Belief` does."""

    policy: Policy
    allocation: Allocation
    params: Array

    @property
    def weights(self) -> Array:
        return self._linear.weights(self.params)

    @property
    def intercept(self) -> Any:
        return self.params[0] if self._linear.has_intercept else 0.0

    def score(self, report: Array) -> Array:
        return self.policy.score(np.atleast_2d(report), self.params)

    @property
    def _linear(self) -> Linear:
        if not isinstance(self.policy, Linear):
            raise InputError("Only a linear rule has weights and an intercept: use rule.params.")
        return self.policy


def reads_rule(objective: Objective) -> bool:
    """Whether `objective` names `rule`, after the treatment and the outcome."""
    return "rule" in required_names(objective)[2:]


def objective_values(objective: Objective, treatment: Array, outcome: Array, rule: Rule) -> Array:
    """Each person's objective."""
    named = {"rule": rule} if reads_rule(objective) else {}
    values = np.asarray(objective(treatment, outcome, **named), dtype=float)
    if values.shape != outcome.shape:
        raise InputError(f"The objective must give one number per person, not {values.shape}.")
    return values
