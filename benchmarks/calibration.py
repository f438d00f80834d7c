"""How often `abm.calibrate` covers the truth and rejects a model, and how long it takes.

The data come from simulators in plain NumPy, which the tests use too. Each data set has a seed of
its own, and `calibrate` keeps its defaults.

Run: python benchmarks/calibration.py [CASE ...] [--sets N] [--first-seed N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd

import abm

SUPPORT = Path(__file__).parents[1] / "tests" / "support"
sys.path.insert(0, str(SUPPORT))

from calibration_worlds import contest, contests  # noqa: E402
from lending_data import RANGES, TRUTH, records  # noqa: E402

LENDING, ROWS = SUPPORT / "lending_scenario.py", 20_000


def lending(seed, rows=ROWS, **otherwise):
    return abm.calibrate(LENDING, records(rows, seed, **otherwise), RANGES, outcome="repaid")


def capacity(seed):
    return abm.calibrate(contest, contests(4_000, seed), {"cost": (0.1, 10), "signal": (-2, 2)})


CASES = {
    "lending": (lending, TRUTH, 100),
    "few-rows": (partial(lending, rows=1_000), TRUTH, 100),
    "capacity": (capacity, {"cost": 0.8, "signal": 0.7}, 100),
    "wrong-effect": (partial(lending, real=1.0), {}, 10),
    "wrong-costs": (partial(lending, cost_spread=2.0), {}, 10),
}
"""How to calibrate a data set, the truth if the model is right, and how many sets to make."""


def measure(name, sets, first_seed):
    calibrate, truth, usual = CASES[name]
    began = time.process_time()
    found = [calibrate(first_seed + k) for k in range(sets or usual)]
    seconds = (time.process_time() - began) / len(found)
    rejected = sum(each.test["rejected"] for each in found)
    print(f"{name}: {rejected} of {len(found)} rejected; {seconds:.1f} s of CPU time each")
    for setting, value in truth.items():
        table = pd.DataFrame([each.settings.loc[setting] for each in found])
        covered = ((table.low <= value) & (value <= table.high)).sum()
        print(
            f"  {setting} = {value:g}: covered {covered} times; mean {table.estimate.mean():.4g},"
            f" standard deviation {table.estimate.std():.2g}, and by the intervals"
            f" {(table.high - table.low).median() / 3.92:.2g}"
        )


def command(seed):
    """The whole command on a CSV file, with start-up and the plot."""
    with tempfile.TemporaryDirectory() as folder:
        records(ROWS, seed).to_csv(Path(folder, "rows.csv"), index=False)
        fit = [f"{name}={low}:{high}" for name, (low, high) in RANGES.items()]
        given = [LENDING, "--data", "rows.csv", "--outcome", "repaid", "--fit", *fit]
        began = time.perf_counter()
        abm_calibrate = [sys.executable, "-m", "abm", "calibrate", *given]
        subprocess.run(abm_calibrate, cwd=folder, check=True, capture_output=True)
        print(f"command: {time.perf_counter() - began:.1f} s for {ROWS:,} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", choices=["command", *CASES])
    parser.add_argument("--sets", type=int)
    parser.add_argument("--first-seed", type=int, default=72_000)
    arguments = parser.parse_args()
    for case in arguments.cases or ["command", *CASES]:
        if case == "command":
            command(arguments.first_seed)
        else:
            measure(case, arguments.sets, arguments.first_seed)
