"""Telling the learner of waves, through a simulation's own planner.

It hears of a wave's reports as soon as they are listed, and is told the wave once it is complete.
If what it has had changes later, it is told everything again in the same order.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import RunError
from abm.learning import Auto
from abm.learning.learner import State
from abm.learning.steps import Stepping
from abm.study import directions, guards, units
from abm.study.answers import Answers, whole_reports
from abm.study.history import Learning
from abm.study.observed import baseline_batch
from abm.study.scores import clear, scores_under
from abm.study.session import Session

if TYPE_CHECKING:
    from abm.learning.planner import Planner


class Teacher:
    """Keeps the learner's state in step with a session's history. A learner whose own settings
    were edited begins again, from the present rule."""

    def __init__(self, now: Session) -> None:
        self.now, self.learner = now, now.design.learner
        self.after: dict[int, State] = {}
        """The state that followed each wave's outcomes, where it was worked out here."""
        self.first_reports: Answers | None = None
        self._state: State | None = None
        learning = now.history.learning
        if learning.learner not in (None, now.settings.learner):
            learning = Learning(
                origin=learning.rule, rule=learning.rule, completed=learning.completed
            )
        limits = now.design.guard_rails | {"constraints": now.settings.constraints}
        limits = {name: value for name, value in limits.items() if value}
        state = learning.state if learning.limits == limits else None
        changes: Any = {"learner": now.settings.learner, "limits": limits, "state": state}
        now.history.learning = replace(learning, **changes)

    @property
    def learning(self) -> Learning:
        return self.now.history.learning

    def planner(self, agents: int) -> "Planner":
        """The planner as it stands, expecting so many `agents`."""
        if self._state is None and self.learning.state:
            self._state = self.now.store.read(self.learning.state, "state")
        elif self._state is None:
            for wave, outcomes in self.learning.lessons:
                self._teach(wave, outcomes)
        return self._planner(agents)

    def catch_up(self, changed: Collection[int], new_reports: Collection[int]) -> None:
        """Take in the waves that have `changed`, some of them with `new_reports`."""
        results, had = self.now.history.results, self.learning.lessons
        kept = [(wave, whole) for wave, whole in had if results[wave].complete or not whole]
        if kept != had or any(wave in (changed if whole else new_reports) for wave, whole in had):
            self._state = None
            self._note(lessons=kept, state=None)
        for wave in changed:
            found, assignment = results[wave], self.now.history.assignments[wave - 1]
            lesson, lessons = (wave, found.complete), self.learning.lessons
            due = found.complete or found.listed
            # A wave that an earlier learner was told is not told again when it is corrected.
            earlier = self.now.history.steps[-1]["results"][wave]
            told = bool(earlier and earlier["complete"] and found.complete)
            if due and not (assignment.held or told or lesson in lessons):
                self.planner(assignment.people)
                self._teach(*lesson)
                self._note(lessons=[*lessons, lesson])

    def save(self, file: str) -> dict[str, Any]:
        """What to write to `file`, which the history then names as holding the state."""
        if not self.learning.lessons:
            self._note(state=None, rule=self.learning.origin)
            return {}
        state = self.planner(self.now.expected_people()).state
        self._note(state=file, rule=self.recommended(state).tolist())
        return {"state": state}

    def recommended(self, state: State) -> Array:
        """The rule in `state`, with no sign that the study would not let it publish."""
        now = self.now
        if not (isinstance(self.learner, Auto) and now.design.keeps_signs):
            return state["params"]
        reports = now.latest_reports()
        return guards.signed_rule(now.policy, reports, now.published(), state["params"])

    def _note(self, **changes: Any) -> None:
        self.now.history.learning = replace(self.learning, **changes)

    def _planner(self, agents: int) -> "Planner":
        import mesa

        from abm.learning.planner import Planner

        design = self.now.design
        problem = design.problem(max(round(agents * (1 - design.control)), 1), self.learning.origin)
        design.require_fit(problem, self.now.has_baseline)
        if self._state is None:
            return Planner(mesa.Model(), self.learner, problem, self._begin(problem))
        planner = Planner(mesa.Model(), self.learner, problem, {"params": problem.policy.start})
        planner.state = self._state  # as it was: projecting it again could change its last digit
        return planner

    def _begin(self, problem: Problem, reports: Array | None = None) -> State:
        """The first state. `auto` is shown `reports`, or else the earliest that are known."""
        now = self.now
        answers = self.first_reports or now.baseline(self.learning.sample)
        if self.learner.needs_baseline:
            assert answers is not None
            return self.learner.begin(problem, baseline_batch(answers, now.design, problem))
        reports = whole_reports(answers) if reports is None else reports
        if reports is None or not isinstance(self.learner, Auto):
            return self.learner.begin(problem, None)
        return self.learner.begin(problem, _unrated(problem, reports))

    def _teach(self, wave: int, outcomes: bool) -> None:
        now, name = self.now, self.now.settings.learner["name"]
        assignment = now.history.assignments[wave - 1]
        planner = self._planner(assignment.people)
        batch = now.cohort(wave).batch(planner.problem, outcomes)
        try:
            if not outcomes:
                if len(batch) >= batch.offer.directions + 2:
                    planner.hear(batch)
                self._state = planner.state
            else:
                self._state = self.after[wave] = self._learn(planner, batch, assignment.foreign)
        except np.linalg.LinAlgError as error:
            raise RunError(
                f"Wave {wave} was not applied: '{name}' could not learn from its offers ({error})."
            ) from None
        except RunError as error:
            raise RunError(f"Wave {wave} was not applied: {error}") from error

    def _learn(self, planner: "Planner", batch: Batch, foreign: bool) -> State:
        """The next state. Offers of a `foreign` design may not show all that the learner expects.
        If it then strays from what they varied, it begins again from the part of its move that they
        support."""
        learner, settings, old = self.learner, self.now.settings, planner.state["params"]
        if isinstance(learner, Stepping) and not batch.offer.directions:
            return planner.state
        planner.learn(batch)
        state, policy = planner.state, planner.problem.policy
        if settings.max_step and not isinstance(learner, Auto):
            # Or its own rule would run ahead of the one that can be published.
            reports = batch.participants.reports
            rule = guards.within_step(policy, reports, old, state["params"], settings.max_step)
            state = state | {"params": rule}
        units.require_modest_step(batch, state["params"], learner, settings.learner)
        if not (foreign and batch.offer.directions) or self._knows_more(batch.period):
            return state
        if (span := directions.varied(batch, learner, old)) is None:
            return state
        rule = directions.restricted(batch, span, old, state["params"])
        if rule is not state["params"]:
            problem = self.now.design.problem(planner.problem.agents, rule)
            return self._begin(problem, batch.participants.reports)
        return {name: kept for name, kept in state.items() if name not in ("low", "high")}

    def _knows_more(self, wave: int) -> bool:
        """Whether the learner pools `wave` with experiments of its own, which support more."""
        told = [number for number, whole in self.learning.lessons if whole]
        earlier = map(self.now.handout, told[: told.index(wave)] if wave in told else told)
        own = (each.offer.directions and not each.assignment.foreign for each in earlier)
        return isinstance(self.learner, Auto) and any(own)


def _unrated(problem: Problem, reports: Array) -> Batch:
    """People who have only reported, under the starting rule."""
    policy, allocation, count = problem.policy, problem.allocation, reports.shape[1]
    score, unknown = scores_under(policy, reports, policy.start), np.full(count, np.nan)
    cleared = clear(allocation, score)
    cutoff = allocation.lowest_cutoff(cleared) if allocation.competitive else None
    columns = reports, score, allocation.assign(score, cleared), unknown, unknown
    draws = np.empty((0, count), np.int8)
    return Batch(problem, Offer(policy.start), draws, *columns, cutoff, cutoff)
