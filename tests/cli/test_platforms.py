"""Commands where users run them: in any encoding, on Windows' files, and two at a time."""

import io
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from sweeping import SMALL, sweep, write_model

import abm
from abm._io import files
from abm.cli import main, output
from abm.cli.encoding import print_any_text
from abm.results.grid_values import matches

TINY = ("-l", "naive", "--agents", "200", "--periods", "3")


@pytest.fixture
def redirected(monkeypatch):
    """Runs a function with strict streams in an encoding, and gives the text of both."""

    def run(encoding, function, *arguments):
        streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["abm", *arguments])
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            try:
                function()
            except SystemExit as leaving:
                run.code = leaving.code or 0
        return [stream.buffer.getvalue().decode(encoding, "surrogateescape") for stream in streams]

    return run


@pytest.mark.parametrize(
    ("encoding", "sign", "label"),
    [
        ("ascii", "+/-", r"C\xf4te \u6771"),
        ("cp1252", "±", r"Côte \u6771"),
        ("utf-8", "±", "Côte 東"),
    ],
)
def test_a_table_is_printed_in_any_encoding(encoding, sign, label, redirected):
    command = ("sweep", str(write_model()), *TINY, "--grid", "trouble=Côte 東,b")
    command += ("--replicates", "2", "--workers", "0")
    out, _ = redirected(encoding, main, *command)
    assert redirected.code == 0 and f" {sign} " in out and label in out
    out, _ = redirected(encoding, main, *command, "--json")
    assert json.loads(out)[0]["trouble"] == "Côte 東"
    _, err = redirected(encoding, main, "run", "Côte 東")
    assert redirected.code == 1 and f"Unknown scenario '{label}'" in err


def test_symbols_are_spelt_out_and_columns_stay_in_line(redirected):
    def show():
        print_any_text()
        output.print_table(["β₁", "next"], [["1 ± 2", "here"], ["−3", "there"]])
        print("caf\udce9.csv")

    header, _, first, second, name = redirected("ascii", show)[0].splitlines()
    assert (header.split()[0], first[:7], second[:2]) == ("beta1", "1 +/- 2", "-3")
    assert header.index("next") == first.index("here") == second.index("there")
    assert name == "caf\udce9.csv"


def test_no_file_is_read_or_written_in_the_locales_encoding():
    Path("model.py").write_text(write_model().read_text() + "# Côte 東\n", encoding="utf-8")
    code = f"""
import sys, warnings
from abm.cli import main
warnings.filterwarnings("error", category=EncodingWarning, module="abm")
for line in ["run model.py {" ".join(TINY)} --out out", "trace out --period 1 --csv a.csv", "list"]:
    sys.argv = ["abm", *line.split()]
    try:
        main()
    except SystemExit as leaving:
        assert not leaving.code
"""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-X", "warn_default_encoding", "-c", code]
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Results are in out" in done.stdout and done.stdout.isascii()
    assert Path("out/scenario.py").read_bytes() == Path("model.py").read_bytes()


def test_a_file_that_a_reader_has_open_is_replaced_once_it_is_closed(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "in use")] * 3

    def as_on_windows(draft, path):
        if refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with files.atomically(Path("a.txt")) as draft:
        draft.write_text("new")
    refusals += [PermissionError(13, "in use")] * 1000
    monkeypatch.setattr(files, "READERS_WAIT", 0.05)
    with pytest.raises(PermissionError, match=r"a\.txt"), files.atomically(Path("a.txt")) as draft:
        draft.write_text("newer")
    assert [path.read_text() for path in Path().iterdir()] == ["new"]


def test_a_folder_in_use_is_refused_before_any_work(cli):
    earlier = abm.run(write_model(), "naive", **SMALL)
    refused = []

    def others(_, done, total):
        if done > 1:
            return
        for command in (("run", "model.py"), ("sweep", "model.py", *TINY), ("reproduce",)):
            printed = cli(*command, "--out", "out")
            refused.append(printed.code == 1 and "is at work in 'out'" in printed.err)
            assert printed.out == "" and "%" not in printed.err
        for call in (lambda: abm.run("model.py", out="out"), lambda: earlier.save("out")):
            with pytest.raises(abm.InputError, match="is at work"):
                call()

    abm.run("model.py", "retrain", **SMALL, out="out", progress=others)
    assert refused == [True] * 3 and list(abm.load("out").runs.learner) == ["retrain"]
    assert not Path("out/.lock").exists()


def test_a_killed_run_frees_its_folder():
    code = (
        "import sys; from abm.results.locks import locked; from pathlib import Path\n"
        "with locked(Path('out')): print(flush=True); sys.stdin.read()"
    )
    Path("out").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(abm.InputError, match="is at work"):
            abm.run(write_model(), "naive", **SMALL, out="out")
        holder.kill()
    abm.run("model.py", "naive", **SMALL, out="out")
    assert len(abm.load("out").runs) == 1


def test_a_cell_is_found_by_the_value_that_a_user_types(cli):
    write_model()
    sweep({"ability": np.arange(0.1, 0.5, 0.1)}, "naive", out="out")
    assert cli("trace", "out", "--cell", "ability=0.3", "--json").json()[0]["run"] == 2
    assert "ability 0.3," in cli("trace", "out", "--cell", "ability=0.3").out
    assert "No run has ability 0.31" in cli("trace", "out", "--cell", "ability=0.31").err


@given(st.integers(-30, 30), st.integers(1, 30), st.integers(0, 19), st.integers(0, 12))
def test_every_value_of_a_range_is_found_and_no_other(start, step, place, decimals):
    column = pd.Series((start / 10 + np.arange(20) * (step / 10)) / 10**decimals)
    typed = float(f"{start + place * step}e-{decimals + 1}")
    assert list(np.flatnonzero(matches(column, typed))) == [place]
    assert not matches(column, typed + step / 20 / 10**decimals).any()


@pytest.mark.parametrize(
    ("held", "typed", "found"),
    [
        ([0.1 * 3, 0.3], 0.3, [1]),
        ([1e-9, 1.0], 0, []),
        ([10**15, 10**15 + 1], 10**15 + 1, [1]),
        (["None", str(0.1 * 3)], 0.3, [1]),
        (["None", "2"], None, [0]),
        (["[1, 2]", str([0.1 * 3, 2.0])], (0.3, 2), [1]),
        (["1.0", "1.00"], "1.00", [1]),
    ],
)
def test_cells_of_other_kinds_are_found(held, typed, found):
    assert list(np.flatnonzero(matches(pd.Series(held), typed))) == found


def test_the_version_is_the_projects(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    printed = cli("--version")
    assert (printed.code, printed.out) == (0, f"strategic-abm {version}\n")
    assert abm.__version__ == version
