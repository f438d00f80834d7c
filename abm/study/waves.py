"""The two halves of a wave: offers go out, and results come back."""

import filecmp
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm._io.files import atomically
from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.learning.learner import State
from abm.learning.steps import Stepping
from abm.study import directions, estimates, offers, people, units
from abm.study.records import Assignment, Wave
from abm.study.repeats import Candidate
from abm.study.session import Session
from abm.tables import Source, labels, numbers, place, write_csv

if TYPE_CHECKING:
    from abm.learning.planner import Planner

OUTCOMES_PER_ESTIMATE, MISSING_PER_OUTCOME = 10, 3
"""A wave keeps waiting while it has fewer outcomes than the first, for its mean and for each
direction, and more people are missing than the second for each outcome."""


def assign(now: Session, roster: Source, out: Path | None) -> Path:
    table = people.read(roster, now.settings)
    ids, waiting = people.ids(table, now.settings.id), now.history.waiting
    if waiting:
        known, offer, draws = _assigned(now, waiting)
        # Offers that were reopened give way to another roster's, or to another learner's.
        superseded = waiting.reopened and waiting.learner != now.settings.learner["name"]
        if not superseded and len(known) == len(ids) and pc.all(pc.is_in(ids, known)).as_py():
            path = now.store.folder / f"{waiting.files}.csv"
            _write_offers(now, path, known, offer, draws)
            return _hand_over(path, out)
        if not waiting.reopened:
            raise InputError(
                f"Wave {now.wave} was assigned to another roster, and waits for its results. Give"
                " them to `abm study update`, or withdraw it with `abm study undo`."
            )
        now.history.withdraw()

    planner, given = now.planner(len(ids)), now.settings.learner
    offer = own = planner.offer()
    if units.sizes_are_guessed(planner.learner, planner.state, given):
        offer = units.near_published(offer, now.policy, now.latest_reports(table), given)
    _require_enough(len(ids), offer, f"{table.attrs['source']} has")
    draws = offer.draw(Keyed.of(now.design.stream, now.wave, slice(0, len(ids))))
    files = now.store.fresh(now.wave, "offers", ".csv", ".parquet", ".json")
    path = now.store.folder / f"{files}.csv"
    _write_offers(now, path, ids, offer, draws)
    try:
        handed = _hand_over(path, out)
    except (InputError, OSError):
        path.unlink()
        raise
    now.store.write_table(f"{files}.parquet", pa.table({"id": ids} | _named(draws)).to_pandas())
    now.store.write(f"{files}.json", {"offer": vars(offer)})
    note = "" if offer is own else units.explanation(offer)
    now.history.waiting = Assignment(now.wave, len(ids), files, given["name"], note=note)
    now.history.commit(now.store)
    return handed


def update(
    now: Session, results: Source, sizes: Any, relative: float | None, same_answers: bool
) -> Wave:
    settings, policy, waiting = now.settings, now.policy, now.history.waiting
    table = people.read(results, settings, *settings.measured, *offers.headers(policy))
    answers = people.Answers.of(table, settings, now.design.allocation)
    if waiting and (offers.has_draws(table, policy) or sizes is not None or relative is not None):
        if not waiting.reopened:
            raise InputError(
                f"Wave {now.wave} was assigned here, but these results bring their own"
                " randomisation. To import them, withdraw it first with `abm study undo`."
            )
        now.history.withdraw()
        waiting = None
    digest, labelled = answers.digest(), _labelled(now, table)
    if not (same_answers or labelled):
        _refuse_repeat(table, (wave for wave in now.history.waves if wave.digest == digest))

    if waiting:
        if waiting.learner != settings.learner["name"]:
            raise InputError(
                f"'{waiting.learner}' made these offers: change learner after the wave."
            )
        roster, offer, assigned = _assigned(now, waiting)
        who = people.positions(table, settings.id, roster)
        draws, planner = assigned.take(who, axis=1), now.planner(len(roster))
        offers.check_returned(table, offers.as_columns(offer, draws, policy))
    else:
        if settings.id in table:
            people.ids(table, settings.id)
        planner = now.planner(len(table))
        own = planner.offer()
        offer, draws = directions.merged(
            *offers.imported(table, own, planner.state["params"], policy, sizes, relative)
        )
        if not policy.feasible.is_curved:  # on the sphere, imported offers may have any length
            offers.check_returned(table, offers.as_columns(offer, draws, policy))
        who, assigned = np.arange(len(table)), draws

    source, expected = table.attrs["source"], now.expected_cutoff(offer)
    if now.design.allocation.competitive:
        expected = offers.told_cutoff(table, offer.shifts(draws), expected)
    seen = answers.observe(planner.problem, offer, draws, who.argsort(), expected)
    batch = seen.batch
    if not same_answers:
        candidate = Candidate(answers, draws, seen.conflicts, labelled)
        waves = now.history.waves
        _refuse_repeat(table, (w for w in waves if candidate.copies(now.results(w), w.conflicts)))
    _require_enough(len(batch), offer, f"{source} has complete answers from")
    answers.require_outcomes(seen)
    _require_most_or_many(seen, assigned.shape[1], source)
    directions.require_separable(batch, source)
    if not waiting:
        directions.require_readable(batch, planner.learner, source)

    answered = np.zeros(assigned.shape[1], bool)
    answered[who[seen.rows]] = True
    found = estimates.gradient(batch)
    objective, objective_se = estimates.mean_and_error(batch.value)
    state = _learn(now, planner, batch, foreign=not (waiting or _same_design(offer, own)))
    unknown = np.full(policy.size, np.nan)
    wave = Wave(
        wave=now.wave,
        source=table.attrs["source"],
        names=list(policy.names),
        rule=offer.params.tolist(),
        next_rule=state["params"].tolist(),
        gradient=found.slopes.tolist(),
        gradient_se=found.errors.tolist(),
        p_value=found.p_value,
        low=np.asarray(state.get("low", unknown), float).tolist(),
        high=np.asarray(state.get("high", unknown), float).tolist(),
        objective=objective,
        objective_se=objective_se,
        people=len(answered),
        answered=len(batch),
        incomplete=len(table) - len(batch),
        dropout_p=estimates.dropout(assigned, answered),
        cutoff=batch.cutoff,
        learner=settings.learner,
        digest=digest,
        files=now.store.fresh(now.wave, "results", ".parquet", ".json"),
        assignment=vars(waiting) if waiting else None,
        conflicts=seen.conflicts,
    )
    now.store.write(f"{wave.files}.json", {"offer": vars(offer), "state": state})
    kept = table[[settings.id] if settings.id in table else []]
    now.store.write_table(f"{wave.files}.parquet", kept.assign(**answers.columns | _named(draws)))
    now.history.waves.append(wave)
    now.history.waiting = None
    now.history.commit(now.store)
    return wave


def _learn(now: Session, planner: "Planner", batch: Batch, foreign: bool) -> State:
    """The learner's next state. Offers of a `foreign` design may not show all that the learner
    expects. If it then strays from what they varied, it begins again from the part of its move
    that they support."""
    learner, old = planner.learner, planner.state["params"]
    if isinstance(learner, Stepping) and not batch.offer.directions:
        return planner.state
    try:
        planner.learn(batch)
    except np.linalg.LinAlgError as error:
        advice = " Imported offers suit 'iterative' and 'equilibrium'." if foreign else ""
        name = now.settings.learner["name"]
        raise RunError(f"'{name}' could not learn from these offers ({error}).{advice}") from None
    state = planner.state
    units.require_modest_step(batch, state["params"], learner, now.settings.learner)
    if foreign and (span := directions.varied(batch, learner)) is not None:
        rule = directions.restricted(batch, span, old, state["params"])
        if rule is not state["params"]:
            return now.first_state(now.design.problem(planner.problem.agents, rule))
        return {name: kept for name, kept in state.items() if name not in ("low", "high")}
    return state


def _same_design(offer: Offer, own: Offer) -> bool:
    if offer.spread is None or own.spread is None:
        return offer.spread is None
    return np.array_equal(offer.spread, own.spread)


def _labelled(now: Session, table: pd.DataFrame) -> bool:
    """Whether a column `wave` says that these are the next wave's results. Others are refused."""
    if "wave" not in table:
        return False
    said = numbers(table, "wave", missing=True)
    if (wrong := (said != now.wave) & ~np.isnan(said)).any():
        row = int(wrong.argmax())
        done = ", which is applied already" if 0 < said[row] < now.wave else ""
        raise InputError(
            f"{place(table, row, 'wave')}: this is from wave {said[row]:g}{done}. The study is"
            f" at wave {now.wave}."
        )
    return not np.isnan(said).all()


def _refuse_repeat(table: pd.DataFrame, repeated: Iterable[Wave]) -> None:
    for wave in repeated:
        raise InputError(
            f"{table.attrs['source']} holds the results of wave {wave.wave}, which is applied"
            " already. To correct that wave, take it back with `abm study undo`. If people really"
            " answered just as before, pass --same-answers."
        )


def _require_most_or_many(seen: people.Observed, assigned: int, source: str) -> None:
    """A small wave may be applied, but not the first few answers of a large one."""
    missing = assigned - len(seen.batch)
    least = OUTCOMES_PER_ESTIMATE * (seen.batch.offer.directions + 1)
    if seen.outcomes < least and missing > MISSING_PER_OUTCOME * seen.outcomes:
        raise InputError(
            f"{source} has {seen.outcomes} outcomes and lacks answers from {missing:,} people, so"
            f" the wave was not applied. Update once there are at least {least}."
        )


def _assigned(now: Session, waiting: Assignment) -> tuple[pa.Array, Offer, Array]:
    table = now.store.read_table(f"{waiting.files}.parquet", "id")
    draws = np.ascontiguousarray(table.drop(columns="id").to_numpy(np.int8).T)
    return labels(table, "id"), Offer(**now.store.read(f"{waiting.files}.json", "offer")), draws


def _named(draws: Array) -> dict[str, Array]:
    return {f"draw_{j + 1}": row for j, row in enumerate(draws)}


def _write_offers(now: Session, path: Path, ids: pa.Array, offer: Offer, draws: Array) -> None:
    """The file is a user's once it exists, and may have had results typed into it."""
    if path.exists():
        return
    columns: dict[str, Any] = {now.settings.id: pd.arrays.ArrowStringArray(ids), "wave": now.wave}
    columns |= offers.as_columns(offer, draws, now.policy)
    expected = now.expected_cutoff(offer)
    if now.design.allocation.competitive and expected is not None:
        columns[offers.EXPECTED] = expected + offer.shifts(draws)
    write_csv(pd.DataFrame(columns, copy=False), path)


def _hand_over(path: Path, out: Path | None) -> Path:
    if out is None:
        return path
    if out.exists() and not filecmp.cmp(path, out, shallow=False):
        raise InputError(f"'{out}' exists and holds something else, so it was left as it is.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomically(out) as draft:
        shutil.copyfile(path, draft)
    return out


def _require_enough(count: int, offer: Offer, who: str) -> None:
    if count < (least := offer.directions + 2):
        raise InputError(f"{who} {count} people, and a wave needs at least {least}.")
