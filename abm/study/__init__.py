"""A real experiment, run from files by the same learners as a simulation."""

from abm.study.records import Evaluation, Wave
from abm.study.study import Study
from abm.study.verdict import Verdict

__all__ = ["Evaluation", "Study", "Verdict", "Wave"]
