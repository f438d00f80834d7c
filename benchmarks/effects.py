"""How often the intervals of `Results.effects` cover, and how often they find an effect.

    python benchmarks/effects.py [TRIALS]

In `classification`, the fixed starting rule earns −1 − max_ability²/3 whatever the number of
agents, so both settings' true effects are known. Each trial is a sweep with a seed of its own.
"""

import sys

import pandas as pd

import abm

RANGES = {"max_ability": (0.5, 2.0), "agents": abm.Range(200, 2000, log=True)}
SAMPLES, REPLICATES = 16, (3, 8)


def trial(seed: int) -> list[pd.DataFrame]:
    results = abm.sweep(
        "classification",
        learners={"fixed": abm.Learner()},
        ranges=RANGES,
        samples=SAMPLES,
        replicates=max(REPLICATES),
        **{"periods": 1, "seed": seed, "oracle": False, "trace": 0, "workers": 0},
    )
    runs, tables = results.runs, []
    exact = pd.Series({"max_ability": (runs["max_ability"] ** 2 / 3).std(ddof=0), "agents": 0.0})
    for replicates in REPLICATES:
        results.runs = runs[runs["replicate"] < replicates]
        tables.append(results.effects().loc["fixed"].assign(exact=exact))
    return tables


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    found = pd.concat(table for seed in range(trials) for table in trial(seed))
    found["covers"] = found["exact"].between(found["low"], found["high"])
    found["above zero"] = found["low"] > 0
    columns = ["exact", "effect", "covers", "above zero"]
    print(found.groupby(["replicates", "setting"])[columns].mean().round(3))
