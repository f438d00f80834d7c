"""Making the runs that version 0.1 stored fit to stand beside today's in one table."""

import numpy as np

from abm._numerics.blocks import computing
from abm.experiments.runner import Runner
from abm.experiments.sweeps.plan import Plan
from abm.learning import Auto, PlugIn
from abm.oracle.cycles import all_myopic, has_a_past
from abm.results.records import Record, arrow, history
from abm.results.wording import listed

CHANGED_LEARNERS = (Auto, PlugIn)
"""Those whose seeded runs are not what they were."""


class Upgrade:
    """Called with each such run, under its number in `plan`. It gives the run as it is, or scored
    again by today's oracle, or None if it has to be done again."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._latest: tuple[int, Runner] | None = None
        self._dropped: set[str] = set()
        self._rescored = False

    def __call__(self, record: Record) -> Record | None:
        row, runner = record.row, self._runner(record.row["run"])
        if isinstance(runner.setup.learners.get(row["learner"]), CHANGED_LEARNERS):
            self._dropped.add(row["learner"])
            return None
        # Elsewhere regret means what it did. Here it ignored what the run's agents had come to
        # expect, or was lacking.
        scenario = runner.scenario
        if all_myopic(scenario) and not (scenario.allocation.competitive or has_a_past(scenario)):
            return record
        self._rescored, job = True, self._plan.job(row["run"], runner.setup)
        with computing():
            runner.evaluator.objection(job.periods)
        past = history(record.tables["replay"], scenario.policy.noise is not None)
        stored = dict(record.tables["periods"].to_pandas())
        scored, periods = runner.score(job, np.array(row["params"]), past, stored)
        return Record(row | scored, record.tables | {"periods": arrow(periods)})

    def changes(self) -> list[str]:
        """What it has done so far, in sentences."""
        said = []
        if dropped := listed(sorted(self._dropped)):
            said.append(f"The runs of {dropped} are done again, as the method has changed.")
        if self._rescored:
            said.append(
                "The earlier runs' regrets were worked out again, as the oracle has changed."
            )
        return said

    def _runner(self, run: int) -> Runner:
        cell = run // self._plan.per_cell
        if self._latest is None or self._latest[0] != cell:
            self._latest = cell, Runner(self._plan.setup(run), self._plan.options.oracle)
        return self._latest[1]
