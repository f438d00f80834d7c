"""A rule's objective out of sample, on people who all faced it."""

import numpy as np

from abm.errors import InputError, require_count
from abm.study import completion, offers, people
from abm.study.answers import Answers
from abm.study.estimates import mean_and_error
from abm.study.observed import observe_all_under
from abm.study.records import Evaluation
from abm.study.repeats import Candidate
from abm.study.session import Session
from abm.tables import Source, require_columns


def evaluate(session: Session, data: Source, after: int | None, same_answers: bool) -> Evaluation:
    history, settings = session.history, session.settings
    asked, after = after, len(history.waves) if after is None else after
    require_count("after", after, least=0)
    if after > len(history.waves):
        raise InputError(f"There is no rule after wave {after}: {len(history.waves)} are applied.")
    table = people.read(data, settings, *settings.measured, *offers.headers(session.policy))
    require_columns(table, settings.measured)
    if settings.id in table:
        people.ids(table, settings.id)
    answers, rule = Answers.of(table, settings, session.design.allocation), session.rule(asked)
    seen, digest = (
        observe_all_under(answers, session.design, session.policy, rule),
        answers.digest(),
    )
    conflicts = int(seen.conflicting.sum())
    if not same_answers:
        no_draws = np.empty((0, len(table)), np.int8)
        _refuse_used(session, Candidate(answers, no_draws, conflicts), digest, after)
    rules = np.broadcast_to(rule[:, None], (len(rule), len(table)))
    offers.check_returned(table, dict(zip(offers.rule_columns(session.policy), rules, strict=True)))
    most = 0.0 if answers.says_pending or settings.late else completion.MOST_BLANK
    if reason := completion.blank_outcomes(seen, answers.source, settings.result, most):
        raise InputError(f"{reason} Write 'dropped' for each outcome that will never be known.")
    values = seen.value[seen.known]
    found = Evaluation(
        answers.source,
        after,
        rule.tolist(),
        *mean_and_error(values),
        len(values),
        len(table) - len(values),
        digest,
        conflicts,
    )
    others = [e for e in history.evaluations if (e.digest, e.rule) != (digest, found.rule)]
    history.evaluations = [*others, found]
    history.commit(session.store)
    return found


def _refuse_used(session: Session, data: Candidate, digest: str, after: int) -> None:
    """Refuse to score the rule that stood `after` so many waves on data that it was learnt from."""
    source, baseline = data.answers.source, session.baseline() if session.history.baseline else None
    advice = (
        "Evaluate it on other people; or, if these answers really are new, pass --same-answers."
    )
    if baseline and (data.answers.repeat(baseline.table) or data.copies(baseline.table)):
        raise InputError(
            f"{source} is the baseline, on which the starting rule was fitted. {advice}"
        )
    for wave in session.history.waves[:after]:
        if wave.digest == digest or data.copies(session.stored(wave.wave), wave.conflicts):
            raise InputError(
                f"{source} is wave {wave.wave}, from which this rule was learnt. {advice}"
            )
