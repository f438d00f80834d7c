import gc
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from abm.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


def pytest_collection_finish():
    """What the libraries have loaded lasts, so searching it for cycles again would be wasted."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _in_one_process(request, monkeypatch):
    """The tests already keep every core busy, so only those of sharing runs share them."""
    if request.path.stem != "test_sharing_runs":
        monkeypatch.setattr("abm.experiments.replicates.WORTH_FORKING", float("inf"))


@pytest.fixture
def shared():
    """Finds data that is kept beside the checkout, or skips the test."""

    def find(name):
        path = ROOT.parent / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"{name} is not part of the project, and is absent from ../shared/data")
        return path

    return find


@dataclass
class Printed:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `abm ...` in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["abm", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            main()
        return Printed(leaving.value.code or 0, *capsys.readouterr())

    return run
