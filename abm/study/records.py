"""What a study remembers of each wave, and what that means in plain words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from abm.study.estimates import LEVEL, Z


@dataclass(frozen=True)
class Assignment:
    """A wave's offers."""

    wave: int
    people: int
    """On the roster. Without one, the number that was expected."""
    files: str
    """Without a suffix: `.csv` has the offers or the arms, `.parquet` the draws, and `.json` the
    design."""
    learner: str
    reopened: bool = False
    """Whether it had results, which were taken back."""
    note: str = ""
    """Why the offers are not the learner's own, if they are not."""
    salt: str = ""
    """What is hashed with each id, if the wave has no roster."""
    imported: bool = False
    foreign: bool = False
    """Whether it was imported with another design than the learner's own."""
    control: float = 0.0
    """The share of people who get the starting rule."""
    held: bool = False
    """Whether it only tests one rule against the start."""
    kept: int = 0
    """How many people keep an earlier offer if they return."""
    expected_cutoff: float | None = None

    @property
    def on_arrival(self) -> bool:
        return bool(self.salt)


@dataclass(frozen=True)
class Wave:
    """A wave's results. Lists have a value for each of `names`, and NaN where there is none.

    Until it is `complete`, nothing that rests on outcomes is estimated.
    """

    wave: int
    source: str
    names: list[str]
    rule: list[float]
    next_rule: list[float]
    gradient: list[float]
    gradient_se: list[float]
    p_value: float
    """Of the test that the gradient is zero in every direction that was varied."""
    low: list[float]
    high: list[float]
    """The learner's own interval for the best rule, if it gives one."""
    objective: float
    objective_se: float
    """Of the mean under the offers that people really got."""
    people: int
    answered: int
    incomplete: int
    """Rows with a blank, or marked as dropped. The others who did not answer have no row."""
    dropout_p: float
    """Of the test that answering is independent of the offer."""
    cutoff: float | None
    learner: dict[str, Any]
    digest: str
    files: str
    """Without a suffix: `.parquet` has all that is known of the wave's people."""
    assignment: dict[str, Any] | None
    """None if the offers were imported."""
    conflicts: int = 0
    """People whose stated treatment is not the one that their offer and reports imply."""
    expected_cutoff: float | None = None
    """The cutoff that people were told, before their own shifts."""
    gradient_bias: list[float] | None = None
    """How far the width of the offers may have put the gradient off."""
    complete: bool = True
    closed: bool = True
    """Whether what is not known yet is taken never to come."""
    listed: bool = False
    """Whether its people were listed before their outcomes were known."""
    reported: int = 0
    """People whose reports are known."""
    pending: int = 0
    """People of whom something is not known yet."""
    corrected: int = 0
    """People of whom the latest file changed something that was known."""
    moved: float = math.nan
    """From `rule` to `next_rule`, in standard deviations of the scores."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    """The objective's mean, standard error and count under the learner's `offers`, in the `control`
    group, and among others who got the `start`ing rule."""
    statistics: dict[str, list[float]] = field(default_factory=dict)
    """The value and standard error of each that has a constraint."""
    arms: list[dict[str, Any]] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)
    """For each arm, and each group: its people, approvals and objective."""

    @property
    def margins(self) -> list[float]:
        """Half of each gradient's 95% interval."""
        biases = self.gradient_bias or [0.0] * len(self.names)
        return [Z * error + bias for error, bias in zip(self.gradient_se, biases, strict=True)]

    @property
    def significant(self) -> list[str]:
        """The parameters whose gradient's 95% interval leaves out zero."""
        found = zip(self.names, self.gradient, self.margins, strict=True)
        return [name for name, slope, margin in found if abs(slope) > margin]

    @property
    def verdict(self) -> str:
        """Whether the wave could tell the direction."""
        if not self.complete:
            return "Its outcomes are not used yet, as the first to come may be unlike the rest."
        unmeasured = all(map(math.isnan, self.gradient))
        if math.isnan(self.p_value):
            if unmeasured:
                return "This wave's offers did not vary enough to measure a gradient."
            return "This wave could not tell the direction: everybody's objective was the same."
        if unmeasured:
            found = "a difference" if self.p_value < LEVEL else "no clear difference"
            return (
                "This wave's offers changed several parameters together, or only one way, so it"
                f" shows no parameter's own gradient. It found {found} between the offers"
                f" ({_p_value(self.p_value)})."
            )
        clear, joint = ", ".join(self.significant), f"joint test, {_p_value(self.p_value)}"
        if self.p_value < LEVEL:
            found = f"the gradient differs from zero for {clear}" if clear else ""
            found = found or "the parameters matter together, though none is significant alone"
            return f"This wave could tell the direction ({joint}): {found}."
        if clear:
            return (
                f"This wave could not tell the direction ({joint}). Taken alone, the gradient"
                f" differs from zero for {clear}; but among several parameters that can be chance."
            )
        return (
            f"This wave could not tell the direction: no component of the gradient is significant"
            f" at the 5% level ({joint}). The rule may be near its best, or need a larger wave."
        )

    @property
    def move(self) -> str:
        """How the learner's rule after this wave differs from the wave's published one."""
        if not self.complete:
            return ""
        steps = dict(zip(self.names, changes(self.rule, self.next_rule), strict=True))
        moves = [f"{n} {'up' if step > 0 else 'down'}" for n, step in steps.items() if step]
        if not moves:
            return "The rule stayed where it was."
        slopes = dict(zip(self.names, self.gradient, strict=True))
        said = f"From this wave's rule to the next: {', '.join(moves)}."
        if against := [name for name in self.significant if steps[name] * slopes[name] < 0]:
            said += (
                f" The move of {', '.join(against)} goes against its own gradient, which holds the"
                " other parameters still; the learner moves them together, and weighs other waves."
            )
        return said

    @property
    def response(self) -> str:
        """Who answered, and whether that depended on the offer."""
        fixed = f" The latest file corrected {self.corrected:,} of them." * bool(self.corrected)
        return (self._dropout() if self.complete else self._progress()) + fixed

    def _progress(self) -> str:
        known = f"The results of {self.answered:,} of {self.people:,} people are known"
        if self.pending:
            return f"{known}, and {self.pending:,} are not known yet."
        return f"{known}. If that is everybody, close the wave: abm study close {self.wave}."

    def _dropout(self) -> str:
        if self.answered == self.people:
            rostered = self.assignment and not self.assignment.get("salt")
            return f"All {self.people:,} people {'assigned' if rostered else 'listed'} answered."
        absent = self.people - self.answered - self.incomplete
        counts = (
            f"{self.answered:,} of {self.people:,} people answered: {absent:,} did not respond, and"
            f" {self.incomplete:,} left a blank or dropped out."
        )
        if math.isnan(self.dropout_p):
            return counts
        depends = f"dropout depends on the perturbation ({_p_value(self.dropout_p)})"
        if self.dropout_p < LEVEL:
            return f"{counts} Warning: {depends}, so the gradient may be biased."
        return f"{counts} No sign that {depends}."

    @property
    def conflict(self) -> str:
        """A warning if stated treatments differ from the offers'; otherwise empty."""
        return _conflict(self.conflicts)

    def table(self) -> pd.DataFrame:
        """A row for each parameter. `gradient_low` and `gradient_high` make a 95% interval."""
        names = ["rule", "gradient", "gradient_se", "next_rule"]
        names += [] if all(map(math.isnan, self.low)) else ["low", "high"]
        columns = {name: getattr(self, name) for name in names}
        table = pd.DataFrame(columns, pd.Index(self.names, name="parameter"))
        table.insert(3, "gradient_low", table["gradient"] - self.margins)
        table.insert(4, "gradient_high", table["gradient"] + self.margins)
        return table

    def __repr__(self) -> str:
        said = [self.table().to_string() * self.complete, self.response, self.conflict]
        return "\n".join([f"Wave {self.wave}", *filter(None, [*said, self.verdict, self.move])])


@dataclass(frozen=True)
class Evaluation:
    """The mean objective of the rule that stood `after` so many waves, on other people."""

    source: str
    after: int
    rule: list[float]
    objective: float
    objective_se: float
    answered: int
    incomplete: int
    digest: str
    conflicts: int = 0
    """People whose stated treatment is not the one that the rule and their reports imply."""

    @property
    def conflict(self) -> str:
        """A warning if stated treatments differ from the rule's; otherwise empty."""
        return _conflict(self.conflicts)


def changes(old: Iterable[float], new: Iterable[float]) -> list[float]:
    """How far each parameter moved, with zero for what is only rounding."""
    return [0.0 if math.isclose(a, b) else b - a for a, b in zip(old, new, strict=True)]


def _conflict(count: int) -> str:
    if not count:
        return ""
    return (
        f"Warning: in {count:,} of the rows the file's treatment conflicts with the one that the"
        " rule gives for the reports. The file's was used. Check for rounded reports, overrides,"
        " or a rule other than the one offered."
    )


def _p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
