"""Exact menus against a sum of trees, for costs that add up over the features."""

import hashlib
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm.agents.best_response.closed_forms import Rates
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models import branching
from abm.agents.best_response.models.branching import BUDGET, CEILING, DIRECTION, FLOOR
from abm.agents.best_response.models.ensemble import Ensemble, read_ensemble
from abm.agents.best_response.models.inputs import inputs_of
from abm.agents.best_response.models.links import agree
from abm.agents.best_response.models.splits import Splits, locate_splits
from abm.agents.best_response.models.stakes import Menu, Stakes, cost, model_of
from abm.core.fitted import Fitted, workspace

SLACK = 1e-11
"""More than rounding can change a sum of leaves by, as a share of its size."""
TIE_BREAK = 1e-12
"""The cost of crossing all of a feature's splits that is added, so that of two reports which cost
the same, the nearer is made."""
KEPT_MENUS, KEPT_REPORTS = 64, 3_000_000
"""The most menus that are kept for one model, and the most reports on them all."""


class _Solved(NamedTuple):
    """A menu, with the `aims` that it was made for. Their columns are named in `branching`."""

    aims: Array
    menu: Menu
    exact: Array


def ensemble_of(policy: Fitted) -> Ensemble | None:
    known = workspace(policy)
    if "ensemble" not in known:
        known["ensemble"] = read_ensemble(policy)
    return known["ensemble"]


def tree_menu(decision: Decision, stakes: Stakes, rates: Rates) -> tuple[Menu, Array] | None:
    """Every report that may be an agent's best, and for whom that is certain. None if the model
    cannot be read.

    The oracle plays the same agents under many offsets. So menus are kept, and one that has to be
    made a second time is made for a wider range of predictions than is asked for.
    """
    policy = model_of(decision)
    ensemble = ensemble_of(policy)
    if ensemble is None or rates.matrix is not None:
        return None
    problem = _Problem(decision, ensemble, rates)
    if len(problem.splits) < len(problem.features):
        return None
    aims, name = problem.aims(stakes), problem.digest(stakes.direction)
    kept = workspace(policy).setdefault("menus", {})
    solved = kept.pop(name, None)
    if solved is None:
        solved = problem.solve(aims)
    elif not _covers(solved.aims, aims):
        solved = problem.solve(_widened(solved.aims, aims))
    kept[name] = solved
    sizes = [(old, len(each.menu.owner)) for old, each in list(kept.items())]
    while len(sizes) > KEPT_MENUS or (sizes and sum(size for _, size in sizes) > KEPT_REPORTS):
        kept.pop(sizes.pop(0)[0], None)
    if not (solved.exact.all() or np.array_equal(solved.aims, aims)):
        solved = problem.solve(aims)  # what is found must not depend on what was asked before
    return solved.menu, solved.exact & (stakes.direction != 0)


def _covers(old: Array, new: Array) -> bool:
    """Whether a menu that was made for the `old` aims has every report that the `new` ones need."""
    wide = (old[:, FLOOR] <= new[:, FLOOR]) & (old[:, CEILING] >= new[:, CEILING])
    return bool((wide & (old[:, BUDGET] >= new[:, BUDGET])).all())


def _widened(old: Array, new: Array) -> Array:
    """Aims that cover both, with as much room again on each side."""
    aims = new.copy()
    floor, ceiling = np.minimum(old, new)[:, FLOOR], np.maximum(old, new)[:, CEILING]
    width = np.nan_to_num(ceiling - floor, posinf=np.inf)
    aims[:, FLOOR] = np.fmin(floor, floor - width)
    aims[:, CEILING] = np.fmax(ceiling, ceiling + width)
    aims[:, BUDGET] = np.where(new[:, BUDGET] > old[:, BUDGET], 2 * new[:, BUDGET], old[:, BUDGET])
    return aims


class _Problem:
    """A decision in the form that `branching` takes."""

    def __init__(self, decision: Decision, ensemble: Ensemble, rates: Rates) -> None:
        self.decision, self.ensemble, self.policy = decision, ensemble, model_of(decision)
        start, free = decision.start, decision.free
        fee_each = rates.fee is not None and rates.fee.ndim == 2
        given = (start, rates.square, rates.linear, rates.fee if fee_each else None)
        terms = np.array(
            [np.broadcast_to(0.0 if x is None else x, start.shape)[free] for x in given]
        )
        limits = np.array(
            [np.broadcast_to(x, start.shape)[free] for x in decision.bounds or (-np.inf, np.inf)]
        )
        held = ~np.isfinite(terms).all(axis=0) | (limits[0] == limits[1])
        limits = np.where(held, terms[0], limits)
        moving = ~held.all(axis=1)
        self.features = [j for j, moves in zip(free, moving, strict=True) if moves]
        self.terms, self.limits = terms[:, moving], limits[:, moving]
        self.paid = np.zeros(len(decision)) if start is decision.truth else cost(decision, start)
        """For the discrete moves, which have been chosen."""
        entry = 0.0 if fee_each or rates.fee is None else rates.fee
        self.entry = np.where(self.paid > 0, 0.0, entry)
        self.splits = [found for j in self.features if (found := self._splits(j)) is not None]

    def aims(self, stakes: Stakes) -> Array:
        direction = np.where(stakes.direction < 0, -1.0, 1.0)
        floor, ceiling = np.full(len(direction), -np.inf), np.full(len(direction), np.inf)
        if stakes.steps_only:
            totals = self.ensemble.link.total(stakes.targets(self.decision))
            totals = direction * (totals - self.ensemble.base)
            slack = SLACK * np.nan_to_num(np.abs(totals) + abs(self.ensemble.base) + 1, posinf=0)
            floor, ceiling = (totals - slack).min(axis=0), (totals + slack).max(axis=0)
        return np.column_stack([direction, floor, ceiling, stakes.max_cost - self.paid, self.entry])

    def digest(self, direction: Array) -> bytes:
        """The same for two problems that differ only in their aims."""
        digest = hashlib.sha1(bytes(str(self.features), "ascii"), usedforsecurity=False)
        arrays = self.decision.start, self.terms, self.limits, self.paid, self.entry, direction
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data.cast("B") if array.size else b"")
        return digest.digest()

    def solve(self, aims: Array) -> _Solved:
        ensemble, start = self.ensemble, self.decision.start
        cuts = np.full((len(ensemble.nodes), 3), -1, np.int32)
        edges = np.zeros((len(self.splits), max((len(s.edges) for s in self.splits), default=0)))
        terms, cells = self.terms.copy(), np.empty((3, *self.terms.shape[1:]), np.int32)
        for k, splits in enumerate(self.splits):
            cuts[splits.nodes] = np.transpose(np.broadcast_arrays(k, splits.places, splits.falling))
            edges[k, : len(splits.edges)] = splits.edges
            cells[:, k] = np.searchsorted(splits.edges, [terms[0, k], *self.limits[:, k]], "right")
            spread = np.ptp(splits.edges) if len(splits.edges) > 1 else 1.0
            terms[branching.LINEAR, k] += TIE_BREAK / spread
        inputs: Array = inputs_of(self.policy, start).astype(ensemble.precision)
        found, staying, exact = [], np.empty(len(aims)), np.empty(len(aims), bool)
        # A missing value takes its own way through the splits on its feature.
        patterns, pattern_of = np.unique(np.isnan(terms[0]).T, axis=0, return_inverse=True)
        for number, missing in enumerate(patterns):
            rows = np.flatnonzero(pattern_of == number)
            own_cuts = np.where(np.isin(cuts[:, :1], np.flatnonzero(missing)), np.int32(-1), cuts)
            frontier, staying[rows], exact[rows] = branching.frontiers(
                ensemble.nodes,
                ensemble.roots,
                ensemble.category_sets,
                own_cuts,
                edges,
                for_kernel(inputs[rows]),
                for_kernel(terms.transpose(2, 0, 1)[rows]),
                for_kernel(cells.transpose(2, 0, 1)[rows], np.int32),
                for_kernel(aims[rows]),
            )
            frontier[:, branching.AGENT] = rows[frontier[:, branching.AGENT].astype(int)]
            found.append(frontier[frontier[:, branching.COST] > 0])
        frontier, real = np.concatenate(found), self.policy.prediction(start)
        as_claimed = agree(ensemble.link.prediction(ensemble.base + staying), real)
        owner = frontier[:, branching.AGENT].astype(np.intp)
        # Each prediction errs towards the agent's wish. The model itself checks the one chosen.
        totals, direction = frontier[:, branching.TOTAL], aims[owner, DIRECTION]
        totals = direction * (totals + SLACK / 2 * (np.abs(totals) + abs(ensemble.base) + 1))
        menu = Menu(
            np.concatenate([np.arange(len(aims)), owner]),
            self.features,
            np.hstack([start[self.features], frontier[:, branching.VALUES :].T]),
            np.concatenate([self.paid, self.paid[owner] + frontier[:, branching.COST]]),
            np.concatenate([real, ensemble.link.prediction(ensemble.base + totals)]),
        )
        return _Solved(aims, menu, exact & as_claimed)

    def _splits(self, feature: int) -> Splits | None:
        known = workspace(self.policy).setdefault("splits", {})
        if feature not in known:
            known[feature] = locate_splits(self.policy, self.ensemble, self.decision.start, feature)
        return known[feature]
