"""What a study remembers, and what that means in plain words."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from abm.errors import InputError
from abm.study.estimates import LEVEL, Z
from abm.study.store import STATE, Store


@dataclass(frozen=True)
class Assignment:
    """A wave's offers, which wait for results."""

    wave: int
    people: int
    files: str
    """Without a suffix: `.csv` has the offers, `.parquet` the draws, `.json` the design."""
    learner: str
    reopened: bool = False
    """Whether it had results, which were taken back."""
    note: str = ""
    """Why the offers are not the learner's own, if they are not."""


@dataclass(frozen=True)
class Wave:
    """A wave's results. Lists have a value for each of `names`, and NaN where there is none."""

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
    """Rows with a blank. The others who did not answer have no row."""
    dropout_p: float
    """Of the test that answering is independent of the offer."""
    cutoff: float | None
    learner: dict[str, Any]
    digest: str
    files: str
    """Without a suffix: `.parquet` has the data as they were read, `.json` the learner's state."""
    assignment: dict[str, Any] | None
    """None if the offers were imported."""
    conflicts: int = 0
    """People whose stated treatment is not the one that their offer and reports imply."""

    @property
    def significant(self) -> list[str]:
        """The parameters whose gradient differs from zero at the 5% level."""
        found = zip(self.names, self.gradient, self.gradient_se, strict=True)
        return [name for name, slope, error in found if abs(slope) > Z * error]

    @property
    def verdict(self) -> str:
        """Whether the wave could tell the direction."""
        unmeasured = all(map(math.isnan, self.gradient))
        if math.isnan(self.p_value):
            if unmeasured:
                return "This wave's offers did not vary enough to measure a gradient."
            return "This wave could not tell the direction: everybody's objective was the same."
        if unmeasured:
            found = "a difference" if self.p_value < LEVEL else "no clear difference"
            return (
                "This wave's offers changed several parameters together, so it shows no parameter's"
                f" own gradient. It found {found} between the offers ({_p(self.p_value)})."
            )
        slopes = dict(zip(self.names, self.gradient, strict=True))
        moves = ", ".join(f"{'raise' if slopes[n] > 0 else 'lower'} {n}" for n in self.significant)
        joint = f"joint test, {_p(self.p_value)}"
        if self.p_value < LEVEL:
            moves = moves or "the parameters matter together, though none is significant alone"
            return f"This wave could tell the direction ({joint}): {moves}."
        if moves:
            return (
                f"This wave could not tell the direction ({joint}). Taken alone, it suggests:"
                f" {moves}; but among several parameters that can be chance."
            )
        return (
            f"This wave could not tell the direction: no component of the gradient is significant"
            f" at the 5% level ({joint}). The rule may be near its best, or need a larger wave."
        )

    @property
    def response(self) -> str:
        """Who answered, and whether that depended on the offer."""
        if self.answered == self.people:
            whom = "assigned" if self.assignment else "in the file"
            return f"All {self.people:,} people {whom} answered."
        absent = self.people - self.answered - self.incomplete
        counts = (
            f"{self.answered:,} of {self.people:,} people answered: {absent:,} did not respond, and"
            f" {self.incomplete:,} left a blank."
        )
        if self.dropout_p < LEVEL:
            return (
                f"{counts} Warning: dropout depends on the perturbation ({_p(self.dropout_p)}), so"
                " the gradient may be biased."
            )
        if math.isnan(self.dropout_p):
            return counts
        return f"{counts} No sign that dropout depends on the perturbation ({_p(self.dropout_p)})."

    @property
    def conflict(self) -> str:
        """A warning if stated treatments differ from the offers'; otherwise empty."""
        return _conflict(self.conflicts)

    def table(self) -> pd.DataFrame:
        """A row for each parameter."""
        names = ["rule", "gradient", "gradient_se", "next_rule"]
        names += [] if all(map(math.isnan, self.low)) else ["low", "high"]
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns, pd.Index(self.names, name="parameter"))

    def __repr__(self) -> str:
        said = [self.table().to_string(), self.response, self.conflict, self.verdict]
        return "\n".join([f"Wave {self.wave}", *filter(None, said)])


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


@dataclass
class History:
    """All of `state.json`."""

    baseline: dict[str, Any] | None = None
    fixed: dict[str, str] = field(default_factory=dict)
    """The settings under which the waves were run."""
    waves: list[Wave] = field(default_factory=list)
    waiting: Assignment | None = None
    evaluations: list[Evaluation] = field(default_factory=list)
    undone: list[dict[str, Any]] = field(default_factory=list)
    """Waves, assignments and evaluations that were taken back."""

    @classmethod
    def load(cls, store: Store) -> "History":
        found = store.read(STATE)
        try:
            found["waves"] = [Wave(**each) for each in found["waves"]]
            found["evaluations"] = [Evaluation(**each) for each in found["evaluations"]]
            found["waiting"] = found["waiting"] and Assignment(**found["waiting"])
            return cls(**found)
        except (KeyError, TypeError) as error:
            raise InputError(f"{store.folder / STATE} is damaged: {error}") from None

    def take_back(self) -> Wave | Assignment:
        """Offers that never had results, or else the last wave, whose offers then wait again."""
        waiting = self.withdraw()
        if waiting and not (waiting.reopened and self.waves):
            return waiting
        if not self.waves:
            raise InputError("There is nothing to undo.")
        wave = self.waves.pop()
        stale = [each for each in self.evaluations if each.after >= wave.wave]
        self.evaluations = [each for each in self.evaluations if each.after < wave.wave]
        self.undone += map(vars, [wave, *stale])
        if wave.assignment:
            self.waiting = replace(Assignment(**wave.assignment), reopened=True)
        return wave

    def withdraw(self) -> Assignment | None:
        """Take back the offers that wait, if any."""
        waiting, self.waiting = self.waiting, None
        if waiting:
            self.undone.append(vars(waiting))
        return waiting

    def plain(self) -> dict[str, Any]:
        lists = {name: list(map(vars, getattr(self, name))) for name in ("waves", "evaluations")}
        return vars(self) | lists | {"waiting": self.waiting and vars(self.waiting)}

    def commit(self, store: Store) -> None:
        store.write(STATE, self.plain())


def _conflict(count: int) -> str:
    if not count:
        return ""
    return (
        f"Warning: in {count:,} of the rows the file's treatment conflicts with the one that the"
        " rule gives for the reports. The file's was used. Check for rounded reports, overrides,"
        " or a rule other than the one offered."
    )


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
