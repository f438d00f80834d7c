"""A learner with nothing to tune. `docs/auto.md` gives the method as equations.

A batch's `measures` are tabulated by arm and added to an epoch (`epochs`). When an epoch ends, a
local quadratic (`surface`) is fitted in coordinates without units (`geometry`), helped by the
objective's `formula` and by what is known of people's `memory`. That `estimate` gives the next
`step`, the `intervals`, and the `design` of the next experiments.
"""

import math
from typing import cast

import numpy as np
from scipy.special import chdtri

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.core.batch import BOUNDED, READS, Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_count
from abm.learning.auto import design, epochs, intervals, measures, memory
from abm.learning.auto.constants import DOUBT, LONGEST, PATIENCE, ROUGHNESS, SHORT, TRUST, WIDEST
from abm.learning.auto.estimate import Estimate, estimate
from abm.learning.auto.geometry import Basis, basis_at, blend, score_changes, survey
from abm.learning.auto.measures import VALUE
from abm.learning.auto.state import AutoState, Incumbent, Plan
from abm.learning.auto.step import best_step, prices_of
from abm.learning.competition import needs_capacity
from abm.learning.learner import Learner, State, require_positive
from abm.learning.steps import Sizes


class Auto(Learner):
    """Finds the rule that is best in the long run, within the constraints, with nothing to tune.

    It varies each agent's offer to see how people answer their own, and varies the published rule
    over time to see what comes late or through others. Each step is Newton's, within a trust
    region. The state has 95% intervals for the best rule (`low`, `high`) and for the gain over the
    start (`gain_low`, `gain_high`).

    Args:
        cap: How far a parameter of an offer may differ from the published rule's: one number, or
            one for each.
        arms: The most different rules in a period. With 1, everybody gets the published rule.
        max_offer: How far an offer may move scores from the published rule's: their root mean
            square change, in standard deviations of the scores.
        max_step: How far the published rule may move at a time, in the same terms.
        horizon: How many periods the experiment will last, if the rule is then to be kept for long.
            It then experiments more boldly than an endless run would.

    Example:
        model = abm.Simulation(abm.load_scenario("pricing"), abm.Auto(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    cap: Sizes | None = None
    arms: int | None = None
    max_offer: float = WIDEST
    max_step: float | None = None
    horizon: int | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return (*READS, BOUNDED)

    def objection(self, problem: Problem) -> str | None:
        policy, allocation = problem.policy, problem.allocation
        if not policy.feasible.directions(policy.start).size:
            return "no parameter is free to move"
        return needs_capacity(allocation)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        self._settings(problem)
        params = np.array(problem.policy.start)
        state = AutoState(
            params=params,
            offer=Plan(**vars(Offer(params))),  # type: ignore[typeddict-item]
            periods=0,
            due=1,
            calm_since=0,
            turn=0,
            search=1.0,
            offset=0.0,
            trust=TRUST,
            held_back=False,
            spillover=DOUBT,
            curvature=0.0,
            roughness=ROUGHNESS,
            prices=np.zeros(len(problem.constraints)),
        )
        return dict(state) if baseline is None else self.tell_outcomes(dict(state), baseline)

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(**state["offer"])

    def tell_outcomes(self, state: State, batch: Batch) -> State:
        if "scales" in state or _too_few(batch):
            return state
        new = cast(AutoState, dict(state))
        self._look(new, batch)
        return dict(new)

    def tell(self, state: State, batch: Batch) -> State:
        if _too_few(batch):
            return state
        new = cast(AutoState, dict(state))
        if batch.value[0] == batch.value[-1] and not np.ptp(batch.value) and "levels" not in new:
            # Nobody fares differently, so there is no slope. Offers spread until somebody does.
            new["search"] = min(2 * new["search"], 1e3) if batch.offer.directions else new["search"]
            self._look(new, batch)
        elif new["search"] > 1:
            new["params"], new["search"] = batch.offers[:, batch.value.argmax()].copy(), 1.0
            self._look(new, batch)
        else:
            self._learn(new, batch)
        return dict(new)

    def _look(self, state: AutoState, batch: Batch) -> None:
        """Design the first experiment, for which a look at the reports is enough."""
        if "scales" not in state:
            state["scales"] = survey(batch, None)
            state["response"] = np.zeros(len(state["scales"]["mean"]))
        centre = (
            state["params"] if batch.cutoff is None else np.append(state["params"], batch.cutoff)
        )
        basis = basis_at(batch.problem, centre, state["scales"], state["response"])
        sizes = design.first_sizes(basis, batch.problem.agents, self._boldness(state))
        self._publish(state, batch.problem, basis, sizes.private)

    def _learn(self, state: AutoState, batch: Batch) -> None:
        """Add a batch to its epoch, and think again if that is over."""
        if "epoch" in state and not epochs.continues(state["epoch"], batch.offer):
            self._end_epoch(state, batch)
        if "epoch" not in state:
            _take_scales(state, batch)
        table = measures.tabulate(batch, state["yardsticks"], state["scales"]["unit"])
        if "memory" not in state:
            point = (
                batch.offer.params
                if batch.cutoff is None
                else np.append(batch.offer.params, batch.cutoff)
            )
            state["memory"] = memory.first_memory(point, len(table.totals), batch.ids is not None)
        curvature = state["curvature"] * state["scales"]["unit"] ** 2
        state["memory"], shocked = memory.watch(state["memory"], table, curvature)
        if shocked:
            _forget_everything(state)
        state["epoch"] = epochs.add(state.get("epoch"), batch, table)
        state["periods"] += 1
        if batch.cutoff is not None:
            _announce_cutoff(state, batch)
        if shocked or state["periods"] >= state["due"]:
            self._think(state, batch, self._end_epoch(state, batch))

    def _end_epoch(self, state: AutoState, batch: Batch) -> Array:
        """Record the epoch, judge the step that led to it, and return the point to go on from."""
        epoch, problem = state.pop("epoch"), batch.problem
        point = epochs.point_of(epoch)
        basis = basis_at(problem, point, state["scales"], state["response"])
        curvature = state["curvature"] * state["scales"]["unit"] ** 2
        state["memory"], remembered = memory.learn(state["memory"], epoch, basis, curvature)
        level = epochs.level(epoch, state["periods"], remembered)
        epochs.record(state, level, epochs.contrasts(epoch, state["periods"], problem.policy))

        table, old = ByArm(*epoch["table"]), state.get("incumbent")
        span = int(memory.likeliest(state["memory"]) > 0)
        variance = (
            table.covariance[VALUE, VALUE]
            / level["agents"][0, span]
            * max(state["memory"]["dispersion"], 1)
        )
        tried = Incumbent(
            point=point, level=float(level["mean"][0, span, VALUE]), variance=float(variance)
        )
        if state["periods"] == len(epoch["agents"]) and np.array_equal(
            epoch["offer"]["params"], problem.policy.start
        ):
            state["start"] = tried
        if old is not None:
            moved = float(np.linalg.norm(basis.coordinates(old["point"])[basis.first_free :]))
            # A bad rule is often a noisy one too, which must not excuse it.
            error = math.sqrt(
                min(tried["variance"], 4 * old["variance"] * len(epoch["agents"])) + old["variance"]
            )
            cost = max(table.deviations[0, VALUE] / max(table.counts[0], 1), 0)
            fell = tried["level"] + cost < old["level"] - 3 * error and not state["prices"].any()
            fell = fell and not span
            if fell and moved > max(2 * SHORT, 2.5 * state["offset"]):
                state["trust"] = moved / 3
                return old["point"]
        if state["held_back"]:
            state["trust"] = min(2 * state["trust"], 16 * TRUST)
        else:
            state["trust"] = state["trust"] ** 0.8 * TRUST**0.2
        state["incumbent"] = tried
        aim = np.append(state["params"], point[problem.policy.size :])
        offset = basis.coordinates(aim)
        offset[: basis.first_free] = 0  # the cutoff goes along with the rule
        return basis.point(offset) if np.linalg.norm(offset) <= 1.5 * state["offset"] else point

    def _think(self, state: AutoState, batch: Batch, centre: Array) -> None:
        """Estimate, step, and design the next epoch."""
        problem, scales, size = batch.problem, state["scales"], batch.problem.policy.size
        basis = basis_at(problem, centre, scales, state["response"])
        unbounded = batch.statistics.keys() - {*problem.constraints, *problem.allocation.statistics}
        found = estimate(state, problem, basis, shared=bool(unbounded) or batch.ids is not None)
        if _contradicted(state, found):
            found = estimate(state, problem, basis, shared=bool(unbounded) or batch.ids is not None)
        step = best_step(problem, basis, found, state["prices"], state["trust"])
        aim = basis.point(found.free @ step.move)
        surface, fit = found.surface, found.cautious
        slopes = (
            basis.dual[:, :size].T[:, basis.first_free :]
            @ found.free.T
            @ surface.slopes_at(fit, np.zeros(basis.size))
        )
        gain, half = intervals.for_gain(state, found, basis, step.move)
        state["low"], state["high"] = intervals.for_best_rule(
            found, basis, step, state["roughness"]
        )
        state["gradient"] = slopes @ fit.mean[:, 0]
        state["gradient_se"] = np.sqrt(np.abs(np.vecdot(slopes @ fit.covariance, slopes)))
        state["gain"], state["gain_low"], state["gain_high"] = gain, gain - half, gain + half

        length = float(np.linalg.norm(step.move))
        if length > WIDEST / 2:
            state["calm_since"] = state["periods"]
        periods = _epoch_length(state, found)
        sizes = design.sizes(found, step, periods * problem.agents, self._boldness(state))
        offset = design.switchback(sizes.public, basis.first_free, state["turn"])
        if np.linalg.norm(offset) < length / 2:  # the step itself is the better experiment
            offset = 0 * offset
        move = step.limits.nearest(step.move + offset, step.bends.positive(), step.bends.vectors)[0]
        published = self._within_reach(state, basis, basis.point(found.free @ move))

        bends = step.bends.values.mean()
        state["curvature"] = max(bends, found.curvature / 2) / scales["unit"] ** 2
        state["roughness"] = _roughness(state["roughness"], found)
        state["params"], state["response"] = aim[:size], found.response
        state["spillover"], state["prices"] = found.spillover, prices_of(step, len(state["prices"]))
        state["held_back"], state["due"] = step.held_back, state["periods"] + periods
        state["offset"] = float(np.linalg.norm(move - step.move))
        moved = basis.coordinates(published) - basis.coordinates(
            np.append(state["offer"]["params"], centre[size:])
        )
        state["memory"] = state["memory"] | {
            "unsettled": state["memory"]["unsettled"]
            + float(np.linalg.norm(moved[basis.first_free :]))
        }
        self._publish(
            state, problem, basis_at(problem, published, scales, found.response), sizes.private
        )

    def _within_reach(self, state: AutoState, basis: Basis, point: Array) -> Array:
        """The `point`, or as far towards it from the published rule as `max_step` allows."""
        if self.max_step is None:
            return point
        now = state["offer"]["params"]
        now = now if state["offer"]["cutoff"] is None else np.append(now, state["offer"]["cutoff"])
        length = score_changes(state["scales"], (point - now)[:, None])[0]
        if length <= self.max_step:
            return point
        start, end = basis.coordinates(np.array([now, point]))
        return basis.point(start + (end - start) * self.max_step / length)

    def _publish(self, state: AutoState, problem: Problem, basis: Basis, private: Array) -> None:
        settings, turn = self._settings(problem), state["turn"]
        state["offer"] = design.offer(
            basis, state["scales"], private, problem.agents, turn, settings, state["search"]
        )
        state["turn"] = turn + 1

    def _boldness(self, state: AutoState) -> float:
        """An endless run weighs an experiment against twice the time that has passed. A rule that is
        to be kept is taken to serve for ten times the experiment's length."""
        return (
            1.0
            if self.horizon is None
            else max(1.0, 10 * self.horizon / (2 * state["periods"] + 2))
        )

    def _settings(self, problem: Problem) -> design.Settings:
        policy = problem.policy
        for name in ("arms", "horizon"):
            if (count := getattr(self, name)) is not None:
                require_count(name, count)
        require_positive("max_offer", self.max_offer)
        if self.max_step is not None:
            require_positive("max_step", self.max_step)
        cap = policy.per_parameter("cap", math.inf if self.cap is None else self.cap)
        if not (cap > 0)[policy.feasible.free].all():
            raise InputError(f"cap must be above zero, or nothing can be learnt; got {self.cap}.")
        return design.Settings(np.where(cap > 0, cap, math.inf), self.arms, self.max_offer)


def _too_few(batch: Batch) -> bool:
    return len(batch) - (0 if batch.opted_out is None else np.count_nonzero(batch.opted_out)) < 2


def _take_scales(state: AutoState, batch: Batch) -> None:
    """At the start of an epoch, see how the rule moves scores and the objective."""
    scales = state["scales"] = survey(batch, state.get("scales") if "yardsticks" in state else None)
    if "yardsticks" not in state:
        point = (
            batch.offer.params
            if batch.cutoff is None
            else np.append(batch.offer.params, batch.cutoff)
        )
        state["yardsticks"] = measures.choose_yardsticks(batch, scales)
        state["response"] = np.zeros(len(point))
    if (axes := state["yardsticks"]["axes"]) is not None:
        new = measures.direct_curvature(batch, axes, scales["unit"])
        state["direct_curvature"] = blend(state.get("direct_curvature", new), new, len(batch) // 8)


def _announce_cutoff(state: AutoState, batch: Batch) -> None:
    """Going only part of the way from the expected cutoff to the real one calms a market that would
    swing."""
    offer = state["offer"]
    assert batch.cutoff is not None and batch.expected_cutoff is not None
    if np.array_equal(offer["params"], batch.offer.params):
        state["offer"] = offer | {
            "cutoff": batch.cutoff + (batch.expected_cutoff - batch.cutoff) / 3
        }


def _forget_everything(state: AutoState) -> None:
    for name in ("epoch", "levels", "contrasts", "incumbent", "start"):
        state.pop(name, None)  # type: ignore[misc]
    known = state["memory"]
    state["memory"] = known | {"means": known["means"][:0], "agents": known["agents"][:0]}
    state["calm_since"], state["trust"] = state["periods"], TRUST / 2


def _contradicted(state: AutoState, found: Estimate) -> bool:
    """Whether the slopes of the latest epochs disagree with the fit. If so, the older half of the
    data is dropped: the world has drifted."""
    surface, ends = found.surface, state["levels"]["end"]
    span = ends[-1] - ends[0]
    recent = state["contrasts"]["end"] > ends[-1] - span / 3
    if len(ends) < 6 or not recent.any():
        return False
    directions = (surface.half_steps / np.maximum(surface.widths, 1e-300)[:, None])[recent]
    scores = found.cautious.residuals[: len(recent)][recent] @ directions
    counts = (directions**2).sum(axis=0)
    if (scores**2 / np.maximum(counts, 1)).sum() < chdtri(len(counts), 1e-3):
        return False
    epochs.forget(state, ends[0] + span // 2)
    state.pop("start", None)
    return True


def _roughness(old: float, found: Estimate) -> float:
    """Raised if the rows whose error is mostly the quadratic's own fit badly, and lowered if not."""
    fit = found.working
    misfit = (fit.misfit_shares @ fit.residuals**2 + 1) / (fit.misfit_shares.sum() + 1)
    return max(
        ROUGHNESS * max(1, found.curvature / math.sqrt(found.noise)) ** 0.5,
        old * float(np.clip(misfit, 1 / 4, 16)) ** 0.25,
    )


def _epoch_length(state: AutoState, found: Estimate) -> int:
    settling = 2 * memory.settling_time(state["memory"])
    settling = min(settling, max(state["periods"] / 4, 4))
    return math.ceil(
        min(max(PATIENCE * (state["periods"] - state["calm_since"]), settling, 1), LONGEST)
    )
