"""How the time and memory of the larger jobs grow: each at its usual size and at ten times that,
from Python and from the command line.

python benchmarks/growth.py [JOB ...]
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

import calibration
import joblib
import lender
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from speed import command, heading, row, seconds

import abm

folders = (Path(f"folder-{number}") for number in itertools.count())


def running(scenario):
    def job(agents):
        def work():
            abm.run(scenario, "auto", agents=agents, periods=200, seed=31)

        return work, f"run {scenario} -l auto --agents {agents} --periods 200 --seed 31"

    return job


def report(agents):
    folder = next(folders)
    abm.run("admissions", agents=agents, periods=30, replicates=3, seed=31, out=folder)
    return lambda: abm.report(folder), f"report {folder}"


def audit(rows):
    loans, numbers = abm.example_loans(rows, seed=31), ["income", "savings", "card_use"]
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), ["housing"]))
    model = make_pipeline(columns, HistGradientBoostingClassifier(max_iter=60, max_depth=4))
    model.fit(loans[[*numbers, "housing"]], loans["repaid"])
    loans.to_csv("loans.csv", index=False)
    joblib.dump(model, "model.joblib")
    moves = {"savings": abm.Movable(0.25), "card_use": abm.Movable(0.005)}
    return (
        lambda: abm.audit(model, loans, moves, cutoff=0.75, outcome="repaid"),
        "audit model.joblib loans.csv --cutoff 0.75 --outcome repaid"
        " --move savings:cost=0.25 --move card_use:cost=0.005",
    )


def calibrate(rows):
    calibration.records(rows, 31).to_csv("rows.csv", index=False)
    fit = " ".join(f"{name}={low}:{high}" for name, (low, high) in calibration.RANGES.items())
    return (
        lambda: abm.calibrate(
            calibration.LENDING, "rows.csv", calibration.RANGES, outcome="repaid"
        ),
        f"calibrate {calibration.LENDING} --data rows.csv --outcome repaid --fit {fit}",
    )


def study(people):
    """The fourth wave's results come in."""

    def waiting():
        (folder := next(folders)).mkdir()
        study, random = lender.begin(folder.resolve()), np.random.default_rng(31)
        for wave in range(1, 5):
            study.assign()
            ids = pd.DataFrame({"id": [f"{wave}-{n}" for n in range(people)]})
            lender.applicants(random, study.offers(ids)).to_csv(folder / "wave.csv", index=False)
            if wave < 4:
                study.update(folder / "wave.csv", final=True)
        return study, folder / "wave.csv"

    (ours, file), (theirs, same) = waiting(), waiting()
    return (
        lambda: (ours.update(file, final=True), ours.verdict()),
        f"study update {same} --final -s {theirs.folder}",
    )


JOBS = {
    "training": (running("training"), 5_000),
    "marketplace": (running("marketplace"), 10_000),
    "fair_threshold": (running("fair_threshold"), 5_000),
    "report": (report, 2_000),
    "audit": (audit, 10_000),
    "calibrate": (calibrate, 20_000),
    "study": (study, 5_000),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        heading("job", "people", "Python: seconds", "command: seconds", "command: peak MB")
        for name in sys.argv[1:] or JOBS:
            prepare, usual = JOBS[name]
            prepare(usual // 5)[0]()  # loads the kernels
            found = []
            for size in (usual, 10 * usual):
                work, line = prepare(size)
                found.append((seconds(work), *command(*line.split())[:2]))
            python, typed, peak = np.transpose(found)
            times = ("{:.2f} and {:.2f}".format(*each) for each in (python, typed))
            row(name, f"{usual:,} and {10 * usual:,}", *times, "{:.0f} and {:.0f}".format(*peak))
