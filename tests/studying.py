"""A small study, and people who answer it."""

from pathlib import Path

import numpy as np
import pandas as pd

from abm import Study
from abm.tables import read_table

IDS = ["007", "7", "=1+1", "-3", "NA", "Zoë", *(f"p{n}" for n in range(194))]
ROSTER = pd.DataFrame({"id": IDS})


def begin(folder="s", **changes):
    settings = {"features": ["x"], "outcome": "y", "start": [0, 1], "learner": "iterative"}
    return Study.init(folder, **settings | changes)


def answers(study, seed=0):
    offers, random = read_table(study.assign(ROSTER)), np.random.default_rng(seed)
    truth = random.normal(size=len(offers))
    x, y = truth + offers["offer_x"].to_numpy(), truth + random.normal(size=len(offers))
    return pd.DataFrame({"id": IDS, "x": x, "y": y})


def contents(folder="s"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def edit(old, new, name="s/study.toml"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
