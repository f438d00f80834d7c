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
from abm.study import default_sizes, directions, guards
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

    def __init__(self, session: Session) -> None:
        self.session, self.learner = session, session.design.learner
        self.after: dict[int, State] = {}
        """The state that followed each wave's outcomes, where it was worked out here."""
        self.first_reports: Answers | None = None
        self._state: State | None = None
        learning = session.history.learning
        if learning.learner not in (None, session.settings.learner):
            learning = Learning(
                origin=learning.rule, rule=learning.rule, completed=learning.completed
            )
        limits = session.design.guard_rails | {"constraints": session.settings.constraints}
        limits = {name: value for name, value in limits.items() if value}
        state = learning.state if learning.limits == limits else None
        changes: Any = {"learner": session.settings.learner, "limits": limits, "state": state}
        session.history.learning = replace(learning, **changes)

    @property
    def learning(self) -> Learning:
        return self.session.history.learning

    def planner(self, agents: int) -> "Planner":
        """The planner as it stands, expecting so many `agents`."""
        if self._state is None and self.learning.state:
            self._state = self.session.store.read(self.learning.state, "state")
        elif self._state is None:
            for wave, outcomes in self.learning.lessons:
                self._teach(wave, outcomes)
        return self._planner(agents)

    def catch_up(self, changed: Collection[int], new_reports: Collection[int]) -> None:
        """Take in the waves that have `changed`, some of them with `new_reports`."""
        results, lessons = self.session.history.results, self.learning.lessons
        # A lesson is outdated if what it told has changed. All are then told again.
        if any(wave in (changed if outcomes else new_reports) for wave, outcomes in lessons):
            kept = [(n, outcomes) for n, outcomes in lessons if results[n].complete or not outcomes]
            self._state = None
            self._update_learning(lessons=kept, state=None)
        for wave in changed:
            found, assignment = results[wave], self.session.history.assignments[wave - 1]
            lesson, lessons = (wave, found.complete), self.learning.lessons
            due = found.complete or found.listed
            # A wave that an earlier learner was told is not told again when it is corrected.
            earlier = self.session.history.steps[-1]["results"][wave]
            told = bool(earlier and earlier["complete"] and found.complete)
            if due and not (assignment.held or told or lesson in lessons):
                self.planner(assignment.people)
                self._teach(*lesson)
                self._update_learning(lessons=[*lessons, lesson])

    def save(self, file: str) -> dict[str, Any]:
        """What to write to `file`, which the history then names as holding the state."""
        if not self.learning.lessons:
            self._update_learning(state=None, rule=self.learning.origin)
            return {}
        state = self.planner(self.session.expected_people()).state
        self._update_learning(state=file, rule=self.recommended(state).tolist())
        return {"state": state}

    def recommended(self, state: State) -> Array:
        """The rule in `state`, with no sign that the study would not let it publish."""
        session = self.session
        if not (isinstance(self.learner, Auto) and session.design.keeps_signs):
            return state["params"]
        reports = session.latest_reports()
        return guards.rule_keeping_signs(
            session.policy, reports, session.published(), state["params"]
        )

    def _update_learning(self, **changes: Any) -> None:
        self.session.history.learning = replace(self.learning, **changes)

    def _planner(self, agents: int) -> "Planner":
        import mesa

        from abm.learning.planner import Planner

        design = self.session.design
        problem = design.problem(max(round(agents * (1 - design.control)), 1), self.learning.origin)
        design.require_fit(problem, self.session.has_baseline)
        if self._state is None:
            return Planner(mesa.Model(), self.learner, problem, self._begin(problem))
        planner = Planner(mesa.Model(), self.learner, problem, {"params": problem.policy.start})
        planner.state = self._state  # as it was: projecting it again could change its last digit
        return planner

    def _begin(self, problem: Problem, reports: Array | None = None) -> State:
        """The first state. `auto` is shown `reports`, or else the earliest that are known."""
        session = self.session
        answers = self.first_reports or session.baseline(self.learning.sample)
        if self.learner.needs_baseline:
            assert answers is not None
            return self.learner.begin(problem, baseline_batch(answers, session.design, problem))
        reports = whole_reports(answers) if reports is None else reports
        if reports is None or not isinstance(self.learner, Auto):
            return self.learner.begin(problem, None)
        return self.learner.begin(problem, _batch_of_reports(problem, reports))

    def _teach(self, wave: int, outcomes: bool) -> None:
        """Give the learner a `wave`: with its `outcomes`, or only its reports."""
        session, name = self.session, self.session.settings.learner["name"]
        assignment = session.history.assignments[wave - 1]
        planner = self._planner(assignment.people)
        batch = session.cohort(wave).batch(planner.problem, outcomes)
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
        learner, settings, old = self.learner, self.session.settings, planner.state["params"]
        if isinstance(learner, Stepping) and not batch.offer.directions:
            return planner.state
        planner.learn(batch)
        state, policy = planner.state, planner.problem.policy
        if settings.max_step and not isinstance(learner, Auto):
            # Or its own rule would run ahead of the one that can be published.
            reports = batch.participants.reports
            rule = guards.within_step(policy, reports, old, state["params"], settings.max_step)
            state = state | {"params": rule}
        default_sizes.require_modest_step(batch, state["params"], learner, settings.learner)
        if not (foreign and batch.offer.directions) or self._has_own_experiments(batch.period):
            return state
        if (span := directions.varied(batch, learner, old)) is None:
            return state
        rule = directions.restricted(batch, span, old, state["params"])
        if rule is not state["params"]:
            problem = self.session.design.problem(planner.problem.agents, rule)
            return self._begin(problem, batch.participants.reports)
        return {name: kept for name, kept in state.items() if name not in ("low", "high")}

    def _has_own_experiments(self, wave: int) -> bool:
        """Whether the learner pools `wave` with experiments of its own, which support more."""
        told = [number for number, with_outcomes in self.learning.lessons if with_outcomes]
        earlier = map(self.session.handout, told[: told.index(wave)] if wave in told else told)
        own = (each.offer.directions and not each.assignment.foreign for each in earlier)
        return isinstance(self.learner, Auto) and any(own)


def _batch_of_reports(problem: Problem, reports: Array) -> Batch:
    """People who have only reported, under the starting rule."""
    policy, allocation, count = problem.policy, problem.allocation, reports.shape[1]
    score, unknown = scores_under(policy, reports, policy.start), np.full(count, np.nan)
    cleared = clear(allocation, score)
    cutoff = allocation.lowest_cutoff(cleared) if allocation.competitive else None
    columns = reports, score, allocation.assign(score, cleared), unknown, unknown
    draws = np.empty((0, count), np.int8)
    return Batch(problem, Offer(policy.start), draws, *columns, cutoff, cutoff)
