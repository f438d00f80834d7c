"""Made-up people to try a study on.

In the survey, a planner predicts `income` from `age`, which is checked, and `savings`, which people
overstate when the rule rewards it. The lender's applicants are in `example_loans`.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from abm._io.files import require_new
from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.core.distributions import Random
from abm.errors import InputError
from abm.study import example_loans
from abm.study.session import Session
from abm.tables import write_csv

FEATURES = ["age", "savings"]
PEOPLE = 4_000
ANSWERING = 0.95


def write_example(folder: Path, loans: bool = False) -> tuple[list[Path], list[str]]:
    """Write what a study starts from. Returns the files, and the options of `abm study init`."""
    if loans:
        files = [folder / "recent.csv", folder / "loans.py"]
        for path in files:
            _make_room_for(path)
        write_csv(example_loans.recent(), files[0])
        files[1].write_text(example_loans.OBJECTIVE, encoding="utf-8")
        return files, example_loans.options(*files)
    files = [folder / "baseline.csv", folder / "roster.csv"]
    for path in files:
        _make_room_for(path)
    write_csv(_people("baseline", 500, 0.0), files[0])
    write_csv(pd.DataFrame({"id": [f"{n:05}" for n in range(1, PEOPLE + 1)]}), files[1])
    return files, ["--features", "age,savings", "--outcome", "income", "--baseline", str(files[0])]


def pretend(study: Path, out: Path, later: bool = False) -> str:
    """Answer the offers that wait; with none, face the current rule. Says which it did."""
    session = Session(study)
    if session.settings.outcome == "repaid":
        table, what = example_loans.records(session, later), "records of every wave so far"
    elif session.settings.measured != [*FEATURES, "income"]:
        raise InputError("The made-up people report age and savings, and their outcome is income.")
    elif waiting := session.history.waiting:
        table, what = _answers(session, waiting.wave), f"answers to wave {waiting.wave}"
    else:
        table = _people(f"after {session.next_wave}", PEOPLE, session.rule()[-1])
        what = "people who face the current rule"
    _make_room_for(out)
    write_csv(table, out)
    return what


def _answers(session: Session, wave: int) -> pd.DataFrame:
    handout = session.handout(wave)
    if handout.roster is None or handout.everybody is None:
        raise InputError("The made-up survey needs a roster: assign one, or try `example --loans`.")
    offers = handout.offers(session.settings.id, handout.roster, handout.everybody)
    answers = _people(f"wave {wave}", len(offers), offers["offer_savings"].to_numpy())
    answers.insert(0, session.settings.id, offers[session.settings.id].array)
    random = Random(Keyed(key("example", wave), 0, len(offers)))
    return answers[random.answers.bernoulli(ANSWERING)]


def _people(occasion: str, count: int, reward: Array | float) -> pd.DataFrame:
    random = Random(Keyed(key("example", occasion), 0, count))
    age, savings = random.age.integers(20, 66), random.savings.gamma(4, 5)
    income = 12 + 0.4 * age + 1.2 * savings + random.luck.normal(0, 6)
    claimed = savings + random.nerve.exponential(8) * reward
    return pd.DataFrame({"age": age, "savings": np.round(claimed, 1), "income": income.round(1)})


def _make_room_for(path: Path) -> None:
    require_new(path)
    path.parent.mkdir(parents=True, exist_ok=True)
