"""A small scenario file for the tests of sweeps and traces."""

from pathlib import Path

import pandas as pd
import pytest

import abm

GRID = {"ability": [0.5, 1.5]}
SMALL = {"agents": 200, "periods": 6}
TYPES = "clicks,ability,luck\n0,1,0.5\n1,0.2,-1\n-1,0.7,0\n2,0.1,0.3\n"

MODEL = """
import os
import time

import abm


class Seller(abm.Agent):
    clicks: float
    ability: float
    luck: float

    @classmethod
    def draw(cls, random, most):
        return cls(random.clicks.normal(), random.ability.uniform(0, most), random.luck.normal())

    def truth(self):
        return self.clicks

    def effort(self):
        return abm.Quadratic(1 / (2 * self.ability))

    def outcome(self, prediction):
        return self.clicks + self.luck


def scenario(ability=1.5, types=None, pause=0.0, trouble=""):
    print("building")
    if trouble == "raises" and os.path.exists("fail"):
        ability = 1 / 0
    if trouble == "dies" or (trouble == "dies once" and not os.path.exists("died")):
        with open("died", "a") as deaths:
            deaths.write("+")
        os._exit(1)
    return abm.Scenario(
        population=abm.Table(Seller, types) if types else abm.Group(Seller, most=ability),
        policy=abm.Linear(intercept=0.0, weights=[1.0], features=["clicks"]),
        objective=lambda prediction, quality: -((quality - prediction) ** 2),
        collectors={"pause": lambda period: time.sleep(pause) or pause},
    )
"""


def write_model():
    path = Path("model.py")
    path.write_text(MODEL)
    return path


def sweep(grid=GRID, learners=("naive", "iterative"), scenario="model.py", **more):
    return abm.sweep(scenario, grid, learners, **SMALL | {"workers": 0} | more)


def local_cluster(workers, **more):
    """Dask's scheduler and worker processes, on this machine alone."""
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **more,
    )


def assert_same(one, other):
    """To the last bit, but for the time taken."""
    assert one.read("replay").equals(other.read("replay"))
    for name in ("runs", "periods", "agents"):
        tables = (getattr(it, name).drop(columns="seconds", errors="ignore") for it in (one, other))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
