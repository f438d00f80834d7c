"""How badly a fitted model would be gamed, who would pay, and what else might be deployed.

`auditing` runs it all. `reading`, `arguments` and `outcomes` check what the user gave, and `agents`
makes an agent of each row. `applicants` plays those against a rule, and `measures` sums up the
plays. `alternatives` chooses other rules, which `training` fits. `result`, `report` and `wording`
present what was found.
"""

from abm.experiments.audit.auditing import audit
from abm.experiments.audit.example import example_loans
from abm.experiments.audit.movable import Movable
from abm.experiments.audit.result import Audit

__all__ = ["Audit", "Movable", "audit", "example_loans"]
