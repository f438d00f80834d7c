"""The two halves of a wave: offers go out, and results come back."""

import filecmp
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm.allocation import Capacity
from abm.arrays import Array
from abm.errors import InputError, RunError
from abm.files import atomically
from abm.offer import Offer
from abm.streams import Keyed
from abm.study import estimates, offers, people
from abm.study.records import Assignment, Wave
from abm.study.session import Session
from abm.tables import Source, labels, numbers, place, write_csv


def assign(now: Session, roster: Source, out: Path | None) -> Path:
    table = people.read(roster, now.settings)
    ids, waiting = people.roster(table, now.settings.id), now.history.waiting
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

    offer = now.planner(len(ids)).offer()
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
    now.history.waiting = Assignment(now.wave, len(ids), files, now.settings.learner["name"])
    now.history.commit(now.store)
    return handed


def update(now: Session, results: Source, sizes: Any, relative: float | None) -> Wave:
    settings, policy, waiting = now.settings, now.policy, now.history.waiting
    table = people.read(results, settings, *settings.measured, *offers.headers(policy))
    answers = people.Answers.of(table, settings)
    if waiting and (offers.has_draws(table, policy) or sizes is not None or relative is not None):
        if not waiting.reopened:
            raise InputError(
                f"Wave {now.wave} was assigned here, but these results bring their own"
                " randomisation. To import them, withdraw it first with `abm study undo`."
            )
        now.history.withdraw()
        waiting = None
    digest = _refuse_repeats(now, answers)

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
        offer, draws = offers.imported(table, planner.offer(), policy, sizes, relative)
        who, assigned = np.arange(len(table)), draws

    order, expected = who.argsort(), now.expected_cutoff(offer)
    batch, rows = answers.batch(planner.problem, offer, draws, order, expected)
    _require_enough(len(batch), offer, f"{table.attrs['source']} has complete answers from")
    answered = np.zeros(assigned.shape[1], bool)
    answered[who[rows]] = True
    found = estimates.gradient(batch)
    objective, objective_se = estimates.mean_and_error(batch.value)
    try:
        planner.learn(batch)
    except np.linalg.LinAlgError as error:
        advice = "" if waiting else " Imported offers suit 'iterative' and 'equilibrium'."
        name = settings.learner["name"]
        raise RunError(f"'{name}' could not learn from these offers ({error}).{advice}") from None

    state, unknown = planner.state, np.full(policy.size, np.nan)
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
    )
    now.store.write(f"{wave.files}.json", {"offer": vars(offer), "state": state})
    kept = table[[settings.id] if settings.id in table else []]
    now.store.write_table(f"{wave.files}.parquet", kept.assign(**answers.columns | _named(draws)))
    now.history.waves.append(wave)
    now.history.waiting = None
    now.history.commit(now.store)
    return wave


def _refuse_repeats(now: Session, answers: people.Answers) -> str:
    """The results' digest. A column `wave` is believed, so a panel may repeat its answers."""
    table, digest = answers.table, answers.digest()
    if "wave" in table:
        said = numbers(table, "wave", missing=True)
        if (wrong := (said != now.wave) & ~np.isnan(said)).any():
            row = int(wrong.argmax())
            done = ", which is applied already" if 0 < said[row] < now.wave else ""
            raise InputError(
                f"{place(table, row, 'wave')}: this is from wave {said[row]:g}{done}. The study is"
                f" at wave {now.wave}."
            )
        if not np.isnan(said).all():
            return digest
    for wave in now.history.waves:
        if wave.digest == digest:
            raise InputError(
                f"{table.attrs['source']} holds the results of wave {wave.wave}, which is applied"
                f" already. If people answered just as before, add a column 'wave' of {now.wave}s."
            )
    return digest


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
    if isinstance(now.settings.allocation, Capacity) and expected is not None:
        columns["expected_cutoff"] = expected + offer.shifts(draws)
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
