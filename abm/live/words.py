"""The sentences with which the page explains itself."""

import ast
import inspect
import math

from abm._io.page import show
from abm.core.statistics import Bound
from abm.live.optimum import Optimum
from abm.live.session import HAND, State
from abm.scenario.scenario import Scenario

RECENT = 20
"""So many periods are averaged, since one alone is much affected by chance."""
MOST_NAMES = 8


def about(state: State) -> tuple[str, str]:
    """The first paragraph of the scenario file's docstring, and that of its function."""
    file, source = state.setup.file, state.choices.source
    if not file:
        return "", (inspect.getdoc(source) or "") if inspect.isfunction(source) else ""
    tree = ast.parse(file.text)
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    settings = next((ast.get_docstring(it) for it in functions if it.name == "scenario"), None)
    return (ast.get_docstring(tree) or "").partition("\n\n")[0], settings or ""


def a_period(state: State) -> str:
    """What happens in a period of this scenario."""
    world, crowd = state.setup.scenario.at(state.rows[-1].period), state.crowd
    features, allocation = world.policy.features, world.allocation
    people = f"{crowd.size:,} people"
    if features:
        names = ", ".join(features) if len(features) <= MOST_NAMES else f"{len(features)} features"
        said = [
            f"Each period a planner publishes a rule that scores what people report: {names}.",
            f"Then {people} choose their reports, which may differ from the truth.",
        ]
    else:
        said = [
            f"Each period a planner sets {', '.join(world.policy.names)} for {people},"
            " who report nothing."
        ]
    if world.has_opt_outs:
        said.append("They may opt out.")
    if world.policy.noise is not None:
        said.append("Noise is added to each score.")
    if allocation.capacity:
        said.append(f"The {show(100 * allocation.capacity)}% who score highest are accepted.")
    elif allocation.binary:
        said.append("Those whose score reaches the cutoff are accepted.")
    elif allocation.identity_range and features:
        said.append("The score is what each gets, such as a price or a prediction.")
    elif features:
        said.append("Their scores decide their treatment, which is what each gets.")
    return " ".join([*said, *_over_time(state.setup.scenario)])


def _over_time(scenario: Scenario) -> list[str]:
    said = []
    if scenario.turnover < 1:
        said.append(f"{show(100 * (1 - scenario.turnover))}% of people return in the next period.")
    if shocks := sorted({shock.period for shock in scenario.shocks}):
        said.append(f"The world changes in period {show(shocks)}.")
    return said


def learner(state: State) -> str:
    if state.learner == HAND:
        return "You set the rule. Letting go of a slider plays one period under it."
    kind = type(state.setup.learners[state.learner])
    summary = (inspect.getdoc(kind) or "").partition("\n\n")[0]
    return f"A learner revises the rule from what it sees. {summary}"


def formula(state: State) -> str:
    """The objective as the scenario's file writes it, if that is a lambda; or else as its docstring
    describes it."""
    objective, file = state.setup.scenario.objective, state.setup.file
    code = getattr(objective, "__code__", None)
    if file and code and code.co_name == "<lambda>" and code.co_filename == str(file.path):
        lambdas = (it for it in ast.walk(ast.parse(file.text)) if isinstance(it, ast.Lambda))
        on_its_line = [it for it in lambdas if it.lineno == code.co_firstlineno]
        return ast.unparse(on_its_line[0].body) if len(on_its_line) == 1 else ""
    return (inspect.getdoc(objective) or "").partition("\n\n")[0] if code else ""


def objective(state: State) -> str:
    rows = state.rows[-RECENT:]
    said = f"In period {rows[-1].period} the objective was {show(rows[-1].objective)}."
    if len(rows) > 1:
        mean = sum(row.objective for row in rows) / len(rows)
        said += f" Over periods {rows[0].period} to {rows[-1].period} it averaged {show(mean)}."
    bounds, statistics = state.setup.scenario.bounds, rows[-1].statistics
    if broken := [name for name, it in bounds.items() if it.violation(statistics[name]) > 0]:
        said += f" This period breaks the bound on {', '.join(broken)}."
    return said


def optimum(state: State, found: Optimum | None) -> str:
    if not state.optima.searches:
        return "The optimum is switched off."
    if found is None:
        return "The optimum is being worked out. You can play meanwhile."
    if math.isnan(found.objective):
        return f"No optimum can be shown. {found.warning}"
    within = " within the bounds" if state.setup.scenario.bounds else ""
    error = f" (standard error {show(found.se, 2)})" if found.se else ""
    return f"The best rule{within} earns {show(found.objective)}{error}. {found.warning}".strip()


def bound(value: float, limits: Bound) -> str:
    """Where a statistic stands against its bound."""
    ends = (("at least", limits.low), ("at most", limits.high))
    wanted = " and ".join(f"{words} {show(end)}" for words, end in ends if math.isfinite(end))
    outside = float(limits.violation(value))
    verdict = f"outside by {show(outside, 2)}" if outside else "within that"
    return f"It is to be {wanted}" + ("." if math.isnan(value) else f", and is now {verdict}.")
