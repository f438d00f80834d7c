"""All of `state.json`: the waves, what the learner was told, and how to take back each step."""

from dataclasses import dataclass, field, replace
from typing import Any

from abm.errors import InputError
from abm.study import migration
from abm.study.records import Assignment, Evaluation, Wave
from abm.study.store import STATE, Store

FORMER_STATE = "state-format-1.json"


@dataclass(frozen=True)
class Learning:
    """What the learner has been told. Its state can be worked out again from this at any time."""

    learner: dict[str, Any] | None = None
    """Its name and settings. One with others begins again."""
    origin: list[float] | None = None
    """The rule from which it began, unless that is the study's start."""
    sample: str | None = None
    """The file of reports that it saw first, if the study has no baseline."""
    lessons: list[tuple[int, bool]] = field(default_factory=list)
    """In order: a wave's number, and whether its outcomes came with it."""
    limits: dict[str, Any] = field(default_factory=dict)
    """The constraints and guard-rails under which `state` was worked out."""
    state: str | None = None
    """The file that holds it."""
    rule: list[float] | None = None
    """What it recommends."""
    completed: list[int] = field(default_factory=list)
    """The study's complete waves, in the order in which they became so."""


@dataclass
class History:
    """A study's record."""

    baseline: dict[str, Any] | None = None
    fixed: dict[str, str] = field(default_factory=dict)
    """The settings under which the waves were run."""
    assignments: list[Assignment] = field(default_factory=list)
    """Every wave's, in order."""
    results: dict[int, Wave] = field(default_factory=dict)
    """Of the waves that have any, by number."""
    learning: Learning = field(default_factory=Learning)
    evaluations: list[Evaluation] = field(default_factory=list)
    steps: list[dict[str, Any]] = field(default_factory=list)
    """For each command that can be undone: the number of `assignments` and the `learning` before
    it, and the earlier `results` of each wave that it changed."""
    undone: list[dict[str, Any]] = field(default_factory=list)
    """Waves, assignments and evaluations that were taken back."""
    migrated: bool = False
    """Whether `state.json` still has an earlier format."""

    @property
    def waves(self) -> list[Wave]:
        """The complete waves, in the order in which they became so."""
        return [self.results[number] for number in self.learning.completed]

    @property
    def with_results(self) -> list[Wave]:
        """The waves that have any results, by number."""
        return [self.results[number] for number in sorted(self.results)]

    @property
    def had_arrivals(self) -> bool:
        """Whether any wave went out without a roster."""
        return any(each.on_arrival for each in self.assignments)

    @property
    def had_control(self) -> bool:
        """Whether any wave had a control group."""
        return any(each.control for each in self.assignments)

    @property
    def open(self) -> list[Assignment]:
        """The waves that wait for results, or for more of them."""
        return [each for each in self.assignments if each.wave not in self.learning.completed]

    @property
    def waiting(self) -> Assignment | None:
        """The latest wave that waits."""
        return next(reversed(self.open), None)

    @property
    def unanswered(self) -> Assignment | None:
        """The latest wave, if it has no results at all."""
        latest = len(self.assignments)
        return self.assignments[-1] if latest and latest not in self.results else None

    @classmethod
    def load(cls, store: Store) -> "History":
        found = store.read(STATE)
        try:
            if found.pop("format") == 1:
                found = migration.from_format_1(found) | {"migrated": True}
            waves = [Wave(**each) for each in found.pop("waves")]
            found["results"] = {wave.wave: wave for wave in waves}
            found["assignments"] = [Assignment(**each) for each in found["assignments"]]
            found["evaluations"] = [Evaluation(**each) for each in found["evaluations"]]
            found["learning"] = Learning(**found["learning"])
            return cls(**found)
        except (KeyError, TypeError) as error:
            raise InputError(f"{store.folder / STATE} is damaged: {error}") from None

    def begin_step(self) -> None:
        """Note how things stand, before a command changes them."""
        before = {"assignments": len(self.assignments), "learning": vars(self.learning)}
        self.steps.append(before | {"results": {}})

    def record(self, wave: Wave) -> None:
        """Put `wave` in the place of its earlier results."""
        earlier = self.results.get(wave.wave)
        self.steps[-1]["results"].setdefault(wave.wave, earlier and vars(earlier))
        self.results[wave.wave] = wave
        completed = [n for n in self.learning.completed if n != wave.wave or wave.complete]
        completed += [wave.wave] * (wave.complete and wave.wave not in completed)
        self.learning = replace(self.learning, completed=completed)

    def take_back(self) -> Wave | Assignment:
        """The last step. Offers whose results were taken back go with the step before them."""
        if not self.steps:
            raise InputError("There is nothing to undo.")
        taken = self._undo()
        if isinstance(taken, Assignment) and taken.reopened and self.results:
            return self._undo()
        return taken

    def withdraw_reopened(self) -> bool:
        """Take back the last offers if their results were taken back, as others are to replace
        them. Says whether it did."""
        latest = self.unanswered
        if not (latest and latest.reopened) or self.steps[-1]["results"]:
            return False
        self._undo()
        return True

    def _undo(self) -> Wave | Assignment:
        step = self.steps.pop()
        count, changed = step["assignments"], step["results"]
        taken = [self.results.pop(number) for number in changed] or self.assignments[count:]
        del self.assignments[count:]
        for number, earlier in changed.items():
            if earlier:
                self.results[number] = Wave(**earlier)
            elif number <= count:
                self.assignments[number - 1] = replace(self.assignments[number - 1], reopened=True)
        self.learning = Learning(**step["learning"])
        stale = [each for each in self.evaluations if each.after > len(self.waves)]
        self.evaluations = [each for each in self.evaluations if each not in stale]
        self.undone += map(vars, [*taken, *stale])
        return taken[-1]

    def plain(self) -> dict[str, Any]:
        """As it is stored."""
        return {
            "baseline": self.baseline,
            "fixed": self.fixed,
            "assignments": list(map(vars, self.assignments)),
            "waves": list(map(vars, self.with_results)),
            "learning": vars(self.learning),
            "evaluations": list(map(vars, self.evaluations)),
            "steps": self.steps,
            "undone": self.undone,
        }

    def commit(self, store: Store) -> None:
        """Write the files that wait, and then `state.json`."""
        if self.migrated:
            store.copy(FORMER_STATE, store.folder / STATE)
        store.write(STATE, self.plain())
        store.flush()
