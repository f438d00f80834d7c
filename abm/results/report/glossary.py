"""What a report's words mean, for a reader who knows neither the project nor the papers."""

import inspect

from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.results.moves import SMALL_MOVE
from abm.results.wording import first_paragraph

LEAST_MOVE = f"{SMALL_MOVE:.0%} of its standard deviation or more"

BUILT_IN = {
    "oracle": "A benchmark that no real planner could follow: it knows everybody's private type,"
    " and publishes the best rule from the start.",
    "naive": "Fits the best rule to data from before anybody manipulated, and keeps it.",
    "retrain": "Fits the best rule to the last period's data, every period, taking reports at face"
    " value.",
    "iterative": "Gives each agent a slightly different rule, sees which changes paid, and takes a"
    " step that way every period.",
    "equilibrium": "Gives each agent a slightly different rule and cutoff, and steps towards the"
    " changes that paid, counting how they move the cutoff for everybody.",
    "auto": "Experiments with the rule and steps towards the changes that paid, and chooses the"
    " size of both for itself.",
    "model-only": "Experiments with the rule and steps towards the changes that paid, but ignores"
    " that they move the cutoff.",
    "ewm": "Runs a randomised trial before anybody manipulates, ranks agents by what the treatment"
    " gains, and keeps that rule.",
    "rgd": "Takes a small step every period towards the rule that fits the last period's data,"
    " taking reports at face value.",
    "flaxman": "Tries one randomly changed rule on everybody each period, and steps along that"
    " change by how well the period went.",
    "perfgd": "Steps towards a better fit, and corrects the step by how the data responded to its"
    " earlier rules.",
    "plug-in": "Gives agents random rules for a while, fits a model of their response, and keeps"
    " the rule that is best in that model.",
    "epochs": "Holds a randomly changed rule for several periods, so that its effects can show,"
    " then holds the opposite change, and steps towards the one that did better.",
    "wager-xu": "Offers each agent slightly more or less pay, sees how that changes who works, and"
    " steps towards more profit, counting that more workers leave less work for each.",
}

MEASURES = {
    "deployed_regret": "What the planner lost for each agent, on average over all periods, against"
    " the best rule that could have been kept throughout. It counts the cost of experimenting, and"
    " the time that people take to adjust. Lower is better.",
    "regret": "The same loss, had each period's published rule been kept for good, with no"
    " experiments.",
    "objective": "What the last rule would earn for each agent in the long run. Higher is better.",
    "realised_objective": "What the simulated agents really yielded, on average over all periods,"
    " luck included. Higher is better.",
}
DIFFERENCE = (
    "A learner's {} less that of {}, taken within each replicate. It is within chance if its"
    " interval includes zero, or if it is no larger than the oracle's own error."
)
VIOLATIONS = {
    "Final violation": "How far the statistic would lie outside its bound in the long run, under"
    " the last rule. Where the oracle does not say, the least by which it lay outside in the run's"
    " last periods. A learner breaks the bound if this is above zero in any replicate.",
    "Mean violation": "How far it lay outside, on average over all periods. Luck adds to this.",
}

EFFECT = (
    "The standard deviation of the {} when that setting varies over its values and the others stay"
    " put, without the replicates' noise. A wider range of values usually has a larger effect. If"
    " its interval starts at 0, the sweep has not shown that the setting matters."
)

PEOPLE = {
    "got_in": ("Got in", "The share who got any treatment above the lowest."),
    "gamed_in": (
        "Got in by manipulating",
        "The share who got in, though their true features would have scored below the cutoff.",
    ),
    "opted_out": ("Stayed away", "The share who chose not to take part."),
    "moved": ("Manipulated", f"The share who moved a feature by {LEAST_MOVE}"),
    "manipulation": ("Distance moved", "From the true features to the reported ones."),
    "honest_score": ("Honest score", "The score that the true features would have got."),
    "score": ("Score", "What the rule made of the report, with any noise."),
    "treatment": ("Treatment", "What the planner gave an agent."),
    "outcome": ("Outcome", "What the planner saw of an agent afterwards."),
    "cost": ("Cost of moving", "What the effort cost an agent, in units of its own utility."),
    "gain": (
        "Gain from moving",
        "An agent's expected utility, net of the cost, less that of telling the truth.",
    ),
}
"""For each column about agents, its heading and its meaning."""

WHO_PAYS = {
    "manipulation": PEOPLE["manipulation"],
    "moved": ("Moved at all", "The share whose report differs from the truth, however little."),
    "cost": PEOPLE["cost"],
    "accepted": PEOPLE["got_in"],
    "utility": ("Utility", "What an agent could expect from the treatment, net of the cost."),
    "gaming": ("Gaming", "The rise in an agent's score that is only reported."),
    "improvement": ("Improvement", "The rise in an agent's score that is real."),
    "error": ("Wrong decisions", "The share who got in unqualified, or stayed out qualified."),
    "false_acceptance": ("False acceptance", "The share of the unqualified who got in."),
    "false_rejection": ("False rejection", "The share of the qualified who did not get in."),
    "burden": (
        "Burden",
        "The least that it would cost a qualified agent to reach the cutoff, paid or not.",
    ),
    "shut_out": ("Shut out", "The share of the qualified who cannot reach the cutoff at any cost."),
    "displaced": (
        "Displaced",
        "The share of the qualified who stayed out, but would have got in had nobody manipulated.",
    ),
}
QUALIFIED = (
    "Unless the scenario says otherwise, those whom the planner gains by letting in; where seats"
    " are limited, only as many of the best as get in."
)
SHARES = {"got_in", "gamed_in", "opted_out", "moved", "accepted", "error", "shut_out", "displaced"}
SHARES |= {"false_acceptance", "false_rejection"}


def learner(name: str, own: Learner | None) -> str:
    """A sentence on the learner of this `name`, which is the scenario's or the user's `own`."""
    kind = type(own) if own else LEARNERS.get(name)
    known = next((usual for usual, its in LEARNERS.items() if its is kind), None if own else name)
    if known in BUILT_IN:
        return BUILT_IN[known]
    if kind is Learner:
        return "Keeps the starting rule."
    return summary(kind) or "A learner of the modeller's own, of which no description is at hand."


def summary(kind: type | None) -> str:
    """The first paragraph of a class's own docstring. A dataclass with none has its signature."""
    text = inspect.cleandoc(vars(kind).get("__doc__") or "") if kind else ""
    if kind is None or text.startswith(f"{kind.__name__}("):
        return ""
    return first_paragraph(text)
