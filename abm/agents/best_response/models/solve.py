"""Each agent's best report to a fitted model, from menus of the reports that may be best."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.closed_forms import Rates
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.links import agree
from abm.agents.best_response.models.planes import plane_menu
from abm.agents.best_response.models.sampling import TRIES, sampled_menus
from abm.agents.best_response.models.stakes import (
    Menu,
    Stakes,
    benefit,
    cost,
    model_of,
    score_of,
    stakes_of,
)
from abm.agents.best_response.models.trees import ensemble_of, tree_menu
from abm.agents.moves import MAX_COMBINATIONS
from abm.core.fitted import Fitted
from abm.errors import InputError

MAX_NUMBERS = 1 << 23
"""Agents are taken in chunks, so that a batch of reports has about so many numbers at most."""
WIDER = 30.0
"""Where the cost of acceptance is searched for, the range grows by this factor at each try."""


class BestReports(NamedTuple):
    report: Array
    worth: Array
    exact: Array
    """For whom no better report can exist."""


type Worth = Callable[[Decision, Array, Array], Array]
"""What is maximised, from (agents, their reports' predictions, their reports' cost)."""


def applies(decision: Decision) -> bool:
    """Whether the rule is a fitted model, and the agents have a truth to move from."""
    return isinstance(decision.belief.policy, Fitted) and decision.agents.defines("truth")


@np.errstate(all="ignore")
def best_reports(decision: Decision, effort: int = 1) -> BestReports:
    """The reports with the highest utility. A search tries `effort` times the usual number of
    them; with 0 there is no search, which shows for whom none is needed."""
    if not decision.agents.defines("utility") and not callable(decision.agents.effort()):
        decision.utility(decision.truth)  # which names the mistake
    policy = model_of(decision)
    span = (0.0, 1.0) if policy.method == "predict_proba" else None
    stakes = stakes_of(decision, ensemble.span if (ensemble := ensemble_of(policy)) else span)
    return _best(decision, stakes, _utility, effort)


def is_sampled(decision: Decision) -> bool:
    """Whether anybody's best report has to be looked for among hundreds that the model scores."""
    return not best_reports(decision, effort=0).exact.all()


def least_cost(decision: Decision) -> Array:
    """The least cost of a report that reaches the lowest cutoff, for agents who are below it."""

    def saving(some: Decision, prediction: Array, paid: Array) -> Array:
        return np.where(score_of(some, prediction) >= some.belief.cutoff, -paid, -np.inf)

    size, usual = len(decision), stakes_of(decision, None).max_cost
    cutoffs = np.broadcast_to(decision.belief.cutoff, (1, size))
    direction = np.broadcast_to(np.sign(decision.belief.params[1]), size)
    stakes = Stakes(direction, np.full(size, np.inf), cutoffs, True)
    found = _best(decision, stakes, saving, effort=0)
    budget = np.where((usual > 0) & (usual < np.inf), usual, 1.0)
    for times in WIDER ** np.arange(4):
        if len(rows := np.flatnonzero(~found.exact & (-found.worth > budget * times / WIDER))):
            wider = stakes._replace(max_cost=budget * times).among(rows)
            other = _best(decision[rows], wider, saving, effort=1)
            found.worth[rows] = np.maximum(found.worth[rows], other.worth)
            found.exact[rows] = other.worth > -np.inf
    return -found.worth


def nearest_reports(decision: Decision) -> Array | None:
    """For each agent, the report that comes nearest to the cutoff, of those that cost less than
    passing it is worth. None if the model can be read, since exact menus leave out near misses."""

    def nearness(some: Decision, prediction: Array, paid: Array) -> Array:
        reached = np.minimum(score_of(some, prediction), some.belief.cutoff)
        return np.where(paid < stakes_of(some, None).max_cost, reached, -np.inf)

    below = decision.score(decision.truth) < decision.belief.cutoff
    if (below & best_reports(decision, effort=0).exact).any():
        return None
    return _best(decision, stakes_of(decision, None), nearness, effort=1).report


def _utility(decision: Decision, prediction: Array, paid: Array) -> Array:
    return benefit(decision, score_of(decision, prediction)) - paid


def _plain_rates(decision: Decision) -> Rates | None:
    """The agents' cost, if it is built in and their utility is just the benefit less that."""
    plain = not decision.agents.defines("utility") and decision.budget_rows is None
    return Rates.parts(decision) if plain else None


def _options(decision: Decision) -> dict[int, Array]:
    """The values of each discrete feature, but for categories that nobody can change."""
    policy, truth = decision.belief.policy, decision.truth
    found = decision.moves.options(policy.features, policy.categories)
    for j in [j for j in found if policy.features[j] in policy.categories]:
        other = truth.copy()
        other[j] = (truth[j] + 1) % max(len(policy.categories[policy.features[j]]), 1)
        if not (np.isfinite(cost(decision, other)) & ~np.isnan(truth[j])).any():
            del found[j]
    if (count := math.prod(map(len, found.values()))) > MAX_COMBINATIONS:
        names = ", ".join(policy.features[j] for j in found)
        raise InputError(
            f"The discrete features {names} have {count:,} combinations, and at most"
            f" {MAX_COMBINATIONS:,} are tried. Name any that are fixed in abm.Moves(fixed=...)."
        )
    return found


def _best(decision: Decision, stakes: Stakes, worth: Worth, effort: int) -> BestReports:
    """With an `effort` of 0, agents for whom no exact method works are left as they are."""
    options, size = _options(decision), len(decision)
    combinations = math.prod(len(values) + 1 for values in options.values())
    chunk = max(MAX_NUMBERS // (combinations * len(decision.truth)), 1)
    if size <= chunk:
        return _best_in_chunk(decision, stakes, options, worth, effort)
    found = BestReports(decision.truth.copy(), np.empty(size), np.empty(size, bool))
    for rows in np.array_split(np.arange(size), math.ceil(size / chunk)):
        some = _best_in_chunk(decision[rows], stakes.among(rows), options, worth, effort)
        found.report[:, rows], found.worth[rows], found.exact[rows] = some
    return found


def _best_in_chunk(
    decision: Decision, stakes: Stakes, options: dict[int, Array], worth: Worth, effort: int
) -> BestReports:
    agent, variants = _variants(decision, options, stakes.max_cost)
    variant_stakes, size = stakes.among(agent), len(decision)
    menus: list[Menu] = []
    exact = np.zeros(size, bool)
    rates = _plain_rates(variants)
    problem = variants, variant_stakes
    read = rates and (tree_menu(*problem, rates) or plane_menu(*problem, rates))
    found = BestReports(decision.truth.copy(), np.full(size, -np.inf), exact)
    if read:
        menu, certain = read
        menus.append(menu)
        found = _choose(decision, variants, agent, menus, worth)
        exact = found.exact & (np.bincount(agent, ~certain, size) == 0)
    if exact.all():
        return found._replace(exact=exact)

    satisfied = _satisfied(decision, stakes)
    if not effort:
        return found._replace(exact=exact | satisfied)
    truth, policy = decision.truth, model_of(decision)
    menus.append(
        Menu(np.arange(size), [], truth[:0], cost(decision, truth), policy.prediction(truth))
    )
    searched = np.flatnonzero(~(exact | satisfied)[agent])
    chunks = math.ceil(len(searched) * len(truth) * TRIES * effort / MAX_NUMBERS)
    for rows in np.array_split(searched, chunks) if chunks else ():
        for menu in sampled_menus(variants[rows], variant_stakes.among(rows), effort):
            menus.append(menu._replace(owner=rows[menu.owner]))
    found = _choose(decision, variants, agent, menus, worth)
    return found._replace(exact=exact | satisfied | (not variants.free))


def _satisfied(decision: Decision, stakes: Stakes) -> Array:
    """Who is past every cutoff already, and so needs no search."""
    if not stakes.steps_only:
        return np.zeros(len(decision), bool)
    score, wanted = decision.score(decision.truth), stakes.score_direction(decision)
    highest, lowest = score >= stakes.cutoffs[-1], score < stakes.cutoffs[0]
    return np.where(wanted > 0, highest, (wanted < 0) & lowest)


def _variants(
    decision: Decision, options: dict[int, Array], max_cost: Array
) -> tuple[Array, Decision]:
    """The agents as they are, and then again for each combination of discrete values that they can
    afford; with the row in `decision` of each."""
    policy = decision.belief.policy
    discrete = decision.moves.options(policy.features, policy.categories)
    held = replace(decision, frozen=tuple({*decision.frozen, *discrete}))
    agent, start = np.arange(len(decision)), decision.truth
    if not options:
        return agent, held
    for j, values in options.items():
        rows = np.tile(np.arange(len(agent)), len(values))
        some, other = decision[agent[rows]], start[:, rows]
        other[j] = np.repeat(values, len(agent))
        differs = np.abs(other[j] - some.truth[j]) > 0  # false for a missing value
        allowed = differs & (cost(some, other) < max_cost[agent[rows]])
        if some.bounds:
            allowed &= (some.bounds[0][j] <= other[j]) & (other[j] <= some.bounds[1][j])
        agent = np.concatenate([agent, agent[rows[allowed]]])
        start = np.hstack([start, other[:, allowed]])
    return agent, replace(held[agent], start=start)


def _choose(
    decision: Decision, variants: Decision, agent: Array, menus: list[Menu], worth: Worth
) -> BestReports:
    """The best on the `menus`, and of equals the cheapest. The model is asked about each choice,
    and one that it thinks less of than the menu did is made again."""
    features = sorted({j for menu in menus for j in menu.features})
    menu = menus[0] if len(menus) == 1 else _joined(variants, menus, features)
    owner, size = agent[menu.owner], len(decision)
    if decision.agents.defines("utility") and worth is _utility:
        worths = decision[owner].utility(menu.reports(variants, np.arange(len(owner))))
    else:
        worths = worth(_without_features(decision)[owner], menu.prediction, menu.cost)
    decision.fail(
        owner[np.isnan(worths) & (menu.cost == 0)], "its utility is NaN even without a move"
    )
    worths, claimed = np.where(np.isnan(worths), -np.inf, worths), menu.prediction.copy()
    as_claimed = np.ones(size, bool)
    while True:
        chosen = _first_best(owner, size, worths, -menu.cost)
        report = menu.reports(variants, chosen)
        real = model_of(decision).prediction(report)
        as_claimed &= agree(claimed[chosen], real)
        paid = menu.cost[chosen]
        loss = worth(decision, claimed[chosen], paid) - worth(decision, real, paid)
        wrong = loss > 1e-8 * (np.abs(worths[chosen]) + paid)
        if not wrong.any():
            return BestReports(report, worths[chosen], as_claimed)
        worths[chosen[wrong]] -= loss[wrong]
        claimed[chosen[wrong]] = real[wrong]


def _without_features(decision: Decision) -> Decision:
    """Enough to value a score, and quicker to repeat for each report on a menu."""
    if decision.agents.defines("utility"):
        return decision
    nothing = decision.truth[:0]
    return replace(decision, truth=nothing, start=nothing, bounds=None)


def _joined(variants: Decision, menus: list[Menu], features: list[int]) -> Menu:
    values = []
    for menu in menus:
        values.append(variants.start[features][:, menu.owner])
        values[-1][np.searchsorted(features, menu.features).astype(int)] = menu.values
    owner, paid, prediction = (
        np.concatenate([getattr(menu, name) for menu in menus])
        for name in ("owner", "cost", "prediction")
    )
    return Menu(owner, features, np.hstack(values), paid, prediction)


def _first_best(owner: Array, size: int, *keys: Array) -> Array:
    """For each owner, the first entry that is highest by each of the `keys` in turn."""
    entries = np.arange(len(owner))
    for key in (*keys, -entries.astype(float)):
        best = np.full(size, -np.inf)
        np.fmax.at(best, owner[entries], key[entries])
        entries = entries[~(key[entries] < best[owner[entries]])]
    chosen = np.empty(size, np.intp)
    chosen[owner[entries]] = entries
    return chosen
