"""Scoring a run's periods one after another, which serves in any world."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.oracle.cycles import LONG_RUN, PathFollower, has_a_past
from abm.oracle.deployed import Run, contexts
from abm.oracle.sample import REPLICATES, Sample
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext
from abm.simulation.timeline import PublicRecord

SPOT_CHECKS = 4
"""The small fields' error is measured at so many periods, on so many independent fields."""


class InTurn(NamedTuple):
    """The periods at `indices` of a `run`, each of which stands for one of the `shares` of it. They
    are compared with the rule `last`, whose cycle, if it has one, adds `last_gain` to its worth."""

    scenario: Scenario
    run: Run
    indices: list[int]
    shares: Array
    last: Array
    last_gain: float

    @property
    def spots(self) -> list[int]:
        """A few of the periods, from all over the run."""
        middles = (np.arange(SPOT_CHECKS) + 0.5) / SPOT_CHECKS
        return [self.indices[k] for k in np.searchsorted(np.cumsum(self.shares), middles)]

    def errors(self, sample: Sample) -> Array:
        """The standard errors of the means of the first two `shortfalls`."""
        periods = list(self._periods(self.spots))

        def shortfalls(scramble: int) -> tuple[float, float]:
            field, rules = sample.small(False, scramble), [self.last]
            rules += [record.offer.params for record, _ in periods]
            distinct = {params.tobytes(): params for params in rules}
            earned = {n: field.steady_state(Offer(it)).objective for n, it in distinct.items()}
            reference, *others = (earned[params.tobytes()] for params in rules)
            if has_a_past(self.scenario):
                return reference - float(np.mean(others)), 0.0
            published = reference - float(np.mean(others))
            if any(self._varied(record) for record, _ in periods):
                field = sample.small(True, scramble)
                reference = field.steady_state(Offer(self.last)).objective
            means = [field.as_in_run(c, r.declared, self.run.agents)[0] for r, c in periods]
            return published, reference - float(np.mean(means))

        found = [shortfalls(scramble) for scramble in range(SPOT_CHECKS)]
        fields = min(_field_count(sample), 1 / (self.shares @ self.shares))
        return np.std(found, axis=0, ddof=1) / math.sqrt(fields)

    def shortfalls(self, sample: Sample) -> Array:
        """How much less each published rule would earn than the last if it were kept; how much less
        each period could be expected to; and the variance of its agents' objective.

        Where agents have a past, a period is not a mean field's to judge, and stands as its rule.
        """
        final, final_gain = Offer(self.last), self.last_gain
        offers = [self.run.history[index].offer for index in self.indices]
        # Cycles are followed for one long run in all, which the rules share.
        periods = max(4, LONG_RUN // len({offer.params.tobytes() for offer in offers}))
        fields: dict[tuple[bool, int], tuple[PathFollower, float]] = {}
        kept = {self.last.tobytes(): 0.0}
        if np.allclose(offers[-1].params, self.last, rtol=1e-12, atol=0):
            kept[offers[-1].params.tobytes()] = 0.0
        played: dict[object, tuple[float, float]] = {}

        def field_for(perturbed: bool, turn: int) -> tuple[PathFollower, float]:
            """A field's follower, and what the last rule earns on it."""
            if (kind := (perturbed, turn % _field_count(sample))) not in fields:
                field = sample.small(*kind)
                fields[kind] = PathFollower(field), field.steady_state(final).objective + final_gain
            return fields[kind]

        found = []
        for turn, (record, context) in enumerate(self._periods(self.indices)):
            rule = Offer(record.offer.params)
            if (name := rule.params.tobytes()) not in kept:
                follower, reference = field_for(False, turn)
                rest = follower.field.steady_state(rule)
                kept[name] = reference - rest.objective
                if final_gain or follower.unstable(rule, rest):
                    kept[name] -= follower.cycle(rule, rest, periods).gain
            if has_a_past(self.scenario):
                found.append((kept[name], kept[name], 0.0))
                continue
            # With nothing to remember or expect, periods differ only by their offers.
            forgetful = context.published is None and not record.expected
            if (same := record.offer.identity if forgetful else turn) not in played:
                follower, reference = field_for(self._varied(record), turn)
                mean, variance = follower.field.as_in_run(context, record.declared, self.run.agents)
                as_kept = forgetful and record.offer.spread is None
                played[same] = kept[name] if as_kept else reference - mean, variance
            found.append((kept[name], *played[same]))
        return np.array(found)

    def _periods(self, indices: Sequence[int]) -> Iterator[tuple[PublicRecord, PeriodContext]]:
        """Memories on a network are large, so they are worked out again and not kept."""
        counts = Counter(indices)
        for index, context in zip(
            range(max(indices) + 1), contexts(self.scenario, self.run), strict=False
        ):
            yield from [(self.run.history[index], context)] * counts.get(index, 0)

    def _varied(self, record: PublicRecord) -> bool:
        """Whether like agents were told different things, so that a table's rows need copies."""
        return record.offer.spread is not None or self.scenario.has_network


def _field_count(sample: Sample) -> int:
    """A threshold makes agents' objectives jump, so fields take turns and their errors average."""
    allocation = sample.world.allocation
    return REPLICATES if not allocation.competitive and len(allocation.cutoffs()) else 1
