"""A scenario in sentences: who comes, how they are scored and treated, and what is wanted."""

import ast
import math
from collections.abc import Collection, Mapping
from typing import Any

from abm._io.page import show
from abm.agents.beliefs import Myopic
from abm.core.allocation import Allocation
from abm.core.fitted import PassMark
from abm.core.policy import Linear
from abm.core.statistics import Arithmetic, Bound, Mean, Measure
from abm.results.report import formulas
from abm.results.report.description import Description
from abm.results.report.glossary import summary
from abm.results.wording import counted, first_paragraph, listed
from abm.scenario.scenario import Scenario, Shock
from abm.scenario.statistics import BY

NAMES = 8
"""The most that a sentence lists."""
SIGNS = {"add": "+", "sub": "−", "mul": "×", "truediv": "/", "pow": "^"}


def sentences(
    scenario: Scenario, description: Description, periods: float, groups: Collection[str] | None
) -> dict[str, str]:
    """Each under its heading, for a run of so many `periods`. `groups` are those that may be named,
    or None for all."""
    shocks = sorted((s for s in scenario.shocks if s.period <= periods), key=lambda s: s.period)
    named = [
        f"{name} {limits(bound)}"
        for name, bound in scenario.bounds.items()
        if groups is None or BY not in name
    ]
    found = {
        "Agents": _agents(scenario, groups),
        "Rule": _rule(scenario, description),
        "Treatment": f"{description.terms.get('treatment', '')} {_treatment(scenario.allocation)}",
        "Objective": objective(description, scenario),
        "Bounds": f"The planner has to keep {listed(named, NAMES)}." if named else "",
        "Timing": _timing(scenario),
        "Shocks": " ".join(map(_shock, shocks[:NAMES])),
    }
    return {heading: text.strip() for heading, text in found.items() if text}


def objective(description: Description, scenario: Scenario | None) -> str:
    """In the modeller's words if there are any, and otherwise as the formula."""
    if said := description.terms.get("objective"):
        return f"{said} The planner wants it high."
    node = (
        formulas.definition(scenario.objective)
        if scenario
        else formulas.given_as_objective(description.tree)
    )
    if isinstance(node, ast.FunctionDef) and (said := ast.get_docstring(node)):
        return f"{first_paragraph(said)} The planner wants its mean high."
    if not (node and (formula := formulas.written(node)) and len(node.args.args) >= 2):
        return "The planner wants a function of each agent's treatment and outcome to be high."
    treatment, outcome = (argument.arg for argument in node.args.args[:2])
    roles = {"treatment": treatment, "outcome": outcome}
    where = [f"{name} is an agent's {role}" for role, name in roles.items() if name != role]
    said = f"The planner wants a high mean over agents of {formula}"
    return f"{said}, where {listed(where)}." if where else f"{said}."


def limits(bound: Bound) -> str:
    if math.isfinite(bound.low) and math.isfinite(bound.high):
        return f"from {show(bound.low)} to {show(bound.high)}"
    low = math.isfinite(bound.low)
    return f"at {show(bound.low)} or more" if low else f"at {show(bound.high)} or less"


def statistic(given: Any) -> str:
    """A scenario's statistic as a phrase, such as "the mean of treatment in the group poor"."""
    if isinstance(given, Mean):
        said = f"the mean of {_measure(given.of)}"
        said += f" where {_measure(given.among)} holds" if given.among else ""
        said += f" in the group {given.group}" if given.group is not None else ""
        return f"{said} among each agent's neighbours" if given.network else said
    if not isinstance(given, Arithmetic):
        return show(given)
    parts = [statistic(each) for each in given.operands]
    parts = [f"({part})" if " " in part else part for part in parts]
    name = given.operation.__name__
    if len(parts) == 1:
        return ("−" if name == "neg" else "the size of ") + parts[0]
    return f" {SIGNS[name]} ".join(parts)


def _agents(scenario: Scenario, named: Collection[str] | None) -> str:
    if scenario.turnover == 1:
        said = "Each period brings new people, called agents."
    elif scenario.turnover == 0:
        said = "The same people, called agents, come back every period."
    else:
        said = "The people, called agents, come back: each period, newcomers replace"
        said += f" {_percent(scenario.turnover)} of them."
    groups = scenario.population.groups
    shares = zip(groups, scenario.population.shares, strict=True)
    shown = [f"{g.name} ({_percent(s)})" for g, s in shares if named is None or g.name in named]
    if len(groups) > 1 and shown:
        said += f" Their groups {'are' if len(shown) == len(groups) else 'include'}"
        said += f" {listed(shown, NAMES)}."
    if scenario.policy.features:
        said += " An agent may report other features than its true ones, to get a better score."
    if scenario.has_opt_outs:
        said += " An agent may stay away."
    ways = dict.fromkeys(type(group.belief) for group in groups)
    if list(ways) == [Myopic]:
        return f"{said} Each knows the rule that it is offered."
    if knowing := " Or: ".join(filter(None, map(summary, ways))):
        said += f" How an agent knows the rule: {knowing}"
    return said


def _rule(scenario: Scenario, description: Description) -> str:
    policy = scenario.policy
    features = listed([description.label(name) for name in policy.features], NAMES)
    parameters = listed(policy.names, NAMES)
    said = "The planner is whoever sets the rule. "
    if not policy.features:
        said += f"It is the same for everybody, and the planner chooses {parameters}."
    elif isinstance(policy, Linear):
        said += f"It scores each agent by a weighted sum of the reported {features}, and the"
        said += f" planner chooses the {'weights' if len(policy.features) > 1 else 'weight'}"
        said += " and an intercept." if policy.has_intercept else "."
    elif isinstance(policy, PassMark):
        test = f"the reported {features}"
        if (policy.given_weights != 1).any():
            weights = listed([f"{weight:g}" for weight in policy.given_weights], NAMES)
            test += f", weighted by {weights}"
        said += f"It scores each agent by {test}, less a pass mark that the planner chooses."
    else:
        said += f"It scores each agent by a function of the reported {features}, and the planner"
        said += f" chooses its parameters: {parameters}."
    return said if policy.noise is None else f"{said} Random noise is added to each score."


def _treatment(allocation: Allocation) -> str:
    if allocation.capacity:
        return (
            f"There are seats for {_percent(allocation.capacity)} of the agents, and the highest"
            " scores get them. The lowest score that gets in is the cutoff."
        )
    if allocation.identity_range:
        low, high = allocation.identity_range
        is_limited = low > -math.inf or high < math.inf
        kept = f", kept {limits(Bound(low=low, high=high))}" if is_limited else ""
        return f"Each agent gets its score as its treatment{kept}."
    levels = allocation.levels
    if levels == (0, 1) and not allocation.competitive:
        return f"Whoever scores at least {show(allocation.lowest_cutoff())}, the cutoff, gets in."
    said = [summary(type(allocation)) or "An allocation of the modeller's own treats each score."]
    if levels:
        said.append(f"From the lowest scores up, agents get {listed(list(map(show, levels)))}.")
    if allocation.statistics:
        said.append(f"Everybody's scores together set {listed(allocation.statistics)}.")
    return " ".join(said)


def _timing(scenario: Scenario) -> str:
    delays = scenario.delay if isinstance(scenario.delay, Mapping) else {"": scenario.delay}
    said = [
        f"The planner sees the outcome {name} {counted(late, 'period')} late."
        for name, late in delays.items()
        if late
    ]
    if scenario.selective:
        said.append("The planner sees the outcomes only of those who get in.")
    if scenario.revise_every > 1:
        said.append(f"The rule can change only every {scenario.revise_every} periods.")
    if scenario.arrivals:
        said.append("The number of agents varies from period to period.")
    return " ".join(" ".join(said).split())


def _shock(shock: Shock) -> str:
    what = {
        "other kinds of agent arrive": shock.population,
        "the agents' private types change": shock.change,
        "treatments are given differently": shock.allocation,
    }
    changes = listed([text for text, given in what.items() if given is not None])
    after = f" {_treatment(shock.allocation)}" if shock.allocation else ""
    return f"From period {shock.period:,} on, {changes or 'nothing changes'}.{after}"


def _percent(share: float) -> str:
    return f"{show(100 * share, 3)}%"


def _measure(measure: Measure) -> str:
    if measure.function is None:
        return measure.needs[0].replace("_", " ")
    node = formulas.definition(measure.function)
    return (node and formulas.written(node)) or f"a function of {listed(measure.needs)}"
