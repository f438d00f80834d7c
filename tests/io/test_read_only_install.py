"""An install that cannot be written to, run by a user who has no home, as in a container."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import abm
from abm._numerics.sums import over_agents
from abm.scenario.loading import BUNDLED

PACKAGE = Path(abm.__file__).parent


@pytest.fixture
def python(tmp_path):
    """Runs Python on a copy of the package. Permissions do not stop root, so a plain file stands
    wherever a folder would have to be made."""
    install, home = tmp_path / "install", tmp_path / "home"
    shutil.copytree(PACKAGE, install / "abm", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(install.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    home.touch()
    (tmp_path / "tmp").mkdir()
    folders = ("NUMBA_CACHE", "MPLCONFIGDIR", "XDG_")
    environment = {name: it for name, it in os.environ.items() if not name.startswith(folders)}
    environment |= dict.fromkeys(["HOME", "USERPROFILE", "LOCALAPPDATA"], str(home))
    environment |= {"PYTHONPATH": str(install), "TMPDIR": str(tmp_path / "tmp")}

    def run(code):
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_it_runs_and_reports_and_leaves_nothing_behind(python, tmp_path):
    scenario = shutil.copy(BUNDLED / "classification.py", "model.py")
    printed = python(
        "import abm, importlib, pkgutil\n"
        "for module in pkgutil.walk_packages(abm.__path__, 'abm.'):\n"
        "    if module.name != 'abm.__main__':\n"
        "        importlib.import_module(module.name)\n"
        f"abm.report(abm.run({scenario!r}, 'naive', agents=50, periods=1, trace=0, out='run'))\n"
        "print(abm.__file__)"
    )
    assert Path(printed.strip()).is_relative_to(tmp_path / "install")
    here = abm.run(scenario, "naive", agents=50, periods=1)
    assert abm.load("run").runs["realised_objective"][0] == here.runs["realised_objective"][0]
    assert Path("run/convergence.png").is_file()
    assert Path("run/report.html").is_file()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_machine_code_is_kept_where_it_can_be():
    assert Path(over_agents.stats.cache_path).is_dir()
