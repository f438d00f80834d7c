"""One period's people, as the quantities that the page can show of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.results.allocations import as_tiers
from abm.results.moves import changed, distance, gamed_in, least_move, mean_move, unit
from abm.simulation.period import Period

SCORE = "score"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number for each person."""

    name: str
    values: Array
    truthful: Array | None = None
    """What it would be if they told the truth, where that can differ."""
    feature: int | None = None
    """Its place among the rule's features, if it is a report."""

    @property
    def before(self) -> Array:
        return self.values if self.truthful is None else self.truthful


class Crowd:
    """Everybody in a period. One who opted out is taken to stay at the truth."""

    def __init__(self, period: Period) -> None:
        world, frame = period.context.world, period.frame()
        self.size, self.policy = len(frame), world.policy
        self.params = period.seen.offer.params
        self.levels = world.allocation.levels
        self.cutoffs = [float(at) for at in world.allocation.cutoffs(*period.clearing.public)]
        self.can_opt_out = world.has_opt_outs
        # In a mixture, the column is missing for the groups that cannot opt out.
        self.took_part = ~frame.reindex(columns=["opted_out"])["opted_out"].eq(True).to_numpy()
        self.treatment = frame["treatment"].to_numpy(float)
        tiers = as_tiers(self.levels)
        self._gamed_in = gamed_in(frame, tiers).to_numpy() if tiers else np.zeros(self.size, bool)
        self.group, groups = pd.factorize(frame["group"], sort=True)
        self.groups = [str(name) for name in groups]
        self.reports = [
            self._moving(f"reported {name}", frame[f"report_{name}"], frame[f"true_{name}"], place)
            for place, name in enumerate(world.policy.features)
        ]
        truths = [
            Quantity(f"true {name}", report.before)
            for name, report in zip(world.policy.features, self.reports, strict=True)
        ]
        score = self._moving(SCORE, frame["score"], frame["honest_score"])
        others = (*truths, *_private(frame), score, Quantity("treatment", self.treatment))
        self.quantities = {each.name: each for each in (*self.reports, *others, *_outcomes(frame))}

    @property
    def moved(self) -> Array:
        """Who counts as having manipulated."""
        each = [
            changed(distance(truth, report, is_category), least_move(unit(truth, is_category)))
            for truth, report, is_category in self._features
        ]
        return np.any([self._gamed_in, *each], axis=0)

    def usual_axes(self) -> tuple[str, str]:
        """What to show across and up, until the user chooses. Without features there is one chart,
        of the first quantity in which people differ."""
        if not self.reports:
            differing = (name for name, it in self.quantities.items() if np.ptp(it.values) > 0)
            name = next(differing, SCORE)
            return name, name
        if len(self.reports) == 1:
            return f"true {self.policy.features[0]}", self.reports[0].name
        gamed = [mean_move(*each) for each in self._features]
        second, first = np.argsort(gamed, kind="stable")[-2:]
        return self.reports[second].name, self.reports[first].name

    @property
    def _features(self) -> list[tuple[Array, Array, bool]]:
        """Each one's true values, its reported ones, and whether it is a category."""
        named = zip(self.policy.features, self.reports, strict=True)
        return [(it.before, it.values, name in self.policy.categories) for name, it in named]

    def _moving(
        self, name: str, values: pd.Series, truthful: pd.Series, feature: int | None = None
    ) -> Quantity:
        before = truthful.to_numpy(float)
        after = np.where(self.took_part, values.to_numpy(float), before)
        return Quantity(name, after, before if self.policy.features else None, feature)


def _private(frame: pd.DataFrame) -> list[Quantity]:
    columns = frame.filter(regex="^type_").select_dtypes(["number", "bool"])
    return [
        Quantity(f"private {str(name).removeprefix('type_')}", column.to_numpy(float))
        for name, column in columns.items()
    ]


def _outcomes(frame: pd.DataFrame) -> list[Quantity]:
    columns = frame.filter(regex="^(outcome($|_)|value$)").rename(columns={"value": "objective"})
    return [Quantity(str(name), column.to_numpy(float)) for name, column in columns.items()]
