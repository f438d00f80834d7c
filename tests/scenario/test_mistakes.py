"""Whatever a newcomer gets wrong earns one clear message, and loses nothing."""

import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abm
from abm.cli import output
from abm.results import table_files

SMALL = ("--agents", 50, "--periods", 3)
TEMPLATE = (Path(abm.__file__).parent / "scenario" / "template.txt").read_text()
STUDY = ("study", "init", "--features", "age,savings", "--outcome", "income")


@pytest.fixture(autouse=True)
def _hearing_ctrl_c():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


def refused(printed, *words):
    assert (printed.code, printed.out) == (1, ""), printed.err
    assert sum(line.startswith("Error: ") for line in printed.err.splitlines()) == 1
    assert "Traceback" not in printed.err
    assert ("ABM_TRACEBACK=1" in printed.err) == ("ABM_TRACEBACK=1" in words), printed.err
    assert all(word in printed.err for word in words), printed.err


def edited(old, new):
    assert old in TEMPLATE
    return TEMPLATE.replace(old, new)


def adding(argument):
    return edited("periods=200,", f"periods=200, {argument},")


def with_method(method):
    return edited("    def outcome", f"    def {method}\n\n    def outcome")


def with_learner(method):
    return adding('learners={"naive": Mine()}') + f"\nclass Mine(abm.Learner):\n    def {method}\n"


BROKEN = {
    "No module named 'absent'": "import absent",
    "module 'beside' has no attribute 'nope'": "import beside; beside.nope",
    "needs a function `scenario()`": "x = 1",
    "called exit(0)": "raise SystemExit(0)",
    "not UTF-8": "a\0b",
    "Did you mean 'report'?": with_method("reprot(self, belief): return self.talent"),
    "Did you mean 'effort'?": edited("def effort", "def efort"),
    "Did you mean 'tell'?": with_learner("tel(self, state, batch): return state"),
    "(self, treatment), but it takes (self)": edited("(self, prediction)", "(self)"),
    "(self, state, batch), but": with_learner("tell(self, batch): pass"),
    "(treatment, outcome), but": edited("prediction, productivity:", "productivity:"),
    "@classmethod": edited("    @classmethod\n", ""),
    "takes (random, max_cost)": edited(", max_cost=max_cost", ""),
    "collector 'a' must be a function": adding('collectors={"a": 1}'),
    "truth is None": edited("return self.talent\n", "pass\n"),
    "effort must return a cost": edited("abm.Quadratic(self.cost)", "self.cost"),
    "period.nope": adding('collectors={"a": lambda period: period.nope}'),
    "in tell": with_learner("tell(self, state, batch): 1 / 0"),
    "in begin": with_learner("begin(self, problem, baseline): 1 / 0"),
    "in draw": edited("talent.normal()", "talent.normal(1 / 0)"),
    "in <lambda>": edited("** 2)", "** 2) + 1 / 0"),
    "must be a number for each agent": edited("self.talent + self.luck", "'high'"),
    "ABM_TRACEBACK=1": with_learner("objection(self, problem): return problem.policy.start"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_scenario(message, cli):
    Path("beside.py").touch()
    Path("broken.py").write_text(BROKEN[message])
    refused(cli("run", "broken.py", "-l", "naive", *SMALL, "--json"), message)
    assert list(Path().glob("outputs/*")) == []


def test_a_traceback_can_be_asked_for(cli, monkeypatch):
    monkeypatch.setenv("ABM_TRACEBACK", "1")
    with pytest.raises(abm.InputError):
        cli("run", "absent")


def test_a_helper_with_a_similar_name_is_no_slip():
    class Fine(abm.Agent):
        skill: float

        def benefits(self, treatment):
            return 2 * treatment

        def outcome(self, treatment):
            return sum(self.benefits(each) for each in [treatment])

    assert Fine(1.0).outcome(3.0) == 6


def test_encodings_are_pythons_and_the_list_survives_any_file(cli):
    Path("scenarios/folder.py").mkdir(parents=True)
    for name in ("latin-1", "utf-16"):
        Path(f"scenarios/{name}.py").write_text("# é\n" + TEMPLATE, encoding=name)
        refused(cli("solve", name), "not UTF-8")
    for name, head in {"latin-1": "# coding: latin-1\n# é\n", "utf-8-sig": ""}.items():
        Path("fine.py").write_text(head + TEMPLATE, encoding=name)
        assert abm.load_scenario("fine.py").periods == 200
    assert {"utf-16", "pricing"} <= {row["name"] for row in cli("list", "--json").json()}


@pytest.mark.parametrize("command", ["run", "sweep"])
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("iterative.schedule=lg", "Did you mean 'log'?"),
        ("iterative.schedule=[1]", "must be text"),
        ("iterative.step=1,2,3", "one for each of"),
        ("iterative.step={}", "must be a number"),
        ("max_ability={[]:1}", "must be a number"),
        ("max_ability=1j", "must be a number"),
        ("agents=10", "use --agents"),
    ],
)
def test_a_bad_setting_is_refused_before_any_run(command, setting, message, cli):
    refused(cli(command, "pricing", "--set", setting), message)
    assert list(Path().glob("outputs/*")) == []


@pytest.mark.parametrize("call", [abm.run, abm.sweep])
@pytest.mark.parametrize(
    ("learners", "message"),
    [
        ({"oracle": abm.Naive()}, "choose another name"),
        ({"mine": abm.Naive}, "must be an instance"),
        (abm.Naive(), "Give each learner a name"),
        ([abm.Naive()], "Give each learner a name"),
    ],
)
def test_learners_that_are_objects_need_names_of_their_own(call, learners, message):
    with pytest.raises(abm.InputError, match=message):
        call("pricing", learners=learners)


def test_a_folder_under_a_file(cli):
    Path("file").write_text("mine")
    for command in (
        "new file/a.py",
        "run pricing --out file/a",
        "sweep pricing --out file/a",
        "reproduce --out file/a",
        "study example file",
        "study init file --features a --outcome b --start 0,1",
    ):
        refused(cli(*command.split()), "file")
    assert Path("file").read_text() == "mine"


def test_a_file_that_cannot_be_written_goes_by_its_own_name(cli, monkeypatch):
    def forbidden(path, _):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "write_bytes", forbidden)
    assert cli("new", "a.py").err.splitlines()[0] == "Error: Permission denied: a.py"


def test_a_users_empty_folder_outlives_a_mistake(cli):
    Path("mine").mkdir()
    refused(cli("run", "absent", "--out", "mine"))
    assert Path("mine").is_dir()


def damaged(folder, name):
    """Copies of `folder` in which one file is gone, is junk, or is another program's."""
    for content in (None, b"\xff\0junk", b'{"format": 1}', pd.DataFrame({"a": [1]}).to_parquet()):
        shutil.copytree(folder, "copy", dirs_exist_ok=True)
        Path("copy", name).unlink()
        if content:
            Path("copy", name).write_bytes(content)
        yield "copy"


def test_damaged_results(cli):
    abm.run("pricing", "naive", agents=50, periods=3, out="out")
    for name in ("manifest.json", "runs.parquet", "periods.parquet", "agents.parquet"):
        for copy in damaged("out", name):
            refused(cli("trace", copy, "--json"), name)
    for copy in damaged("out", "agents.parquet"):
        refused(cli("report", copy), "agents.parquet")


def test_a_damaged_study(cli):
    abm.Study.init("study", features=["x"], outcome="y", start=[0, 1], learner="iterative")
    pd.DataFrame({"id": range(50)}).to_csv("roster.csv", index=False)
    abm.Study("study").assign("roster.csv")
    for name in ("study.toml", "state.json", "wave-1/offers.json", "wave-1/offers.parquet"):
        for copy in damaged("study", name):
            refused(cli("study", "assign", "roster.csv", "-s", copy), name)


def test_a_rule_is_not_evaluated_on_its_own_baseline(cli):
    cli("study", "example")
    assert cli(*STUDY, "--baseline", "baseline.csv").code == 0
    table = pd.read_csv("baseline.csv")
    table[::-1].assign(id=range(len(table))).to_csv("copy.csv", index=False)
    for name in ("baseline.csv", "copy.csv"):
        refused(cli("study", "evaluate", name), "is the baseline")
    assert cli("study", "pretend", "others.csv").code == 0
    assert cli("study", "evaluate", "others.csv").code == 0


def test_what_a_studys_code_prints_leaves_json_clean(cli):
    Path("mine.py").write_text("print('hello')\ndef worth(given, income): return given * income")
    cli("study", "example")
    assert cli(*STUDY, "--start", "0,1,1", "--objective", "mine.py:worth", "--json").json()
    assert cli("study", "assign", "roster.csv", "--json").json()["wave"] == 1


def test_what_a_program_prints_goes_to_standard_error(capfd):
    with output.users_code():
        subprocess.run([sys.executable, "-S", "-c", "print(end='hello')"], check=True)
    assert tuple(capfd.readouterr()) == ("", "hello")


def test_large_numbers_are_written_out():
    assert output.show(12345.6, 99.7, digits=4) == "12346 ± 100"
    assert output.show(0.123456, 0.00123, digits=3) == "0.123 ± 0.0012"
    assert output.show(1e30) == "1e+30" and output.show(np.nan) == "n/a"


def interrupted(printed, *words):
    assert (printed.code, printed.out) == (130, ""), printed.err
    assert printed.err.endswith("Interrupted.\n") and "Error" not in printed.err
    assert all(word in printed.err for word in words), printed.err


PRESS = "import signal, time\ndef press(): signal.raise_signal(signal.SIGINT)\n"


@pytest.mark.parametrize(
    "code",
    [
        "press()",
        "try: press()\nexcept KeyboardInterrupt: raise ImportError('as compiled modules do')",
        "class Gone:\n    def __del__(self): press()\nGone()\nfor _ in range(500): time.sleep(.01)",
    ],
)
def test_ctrl_c_during_an_import(code, cli):
    Path("slow.py").write_text(PRESS + code)
    interrupted(cli("run", "slow.py", "--json"))


def test_ctrl_c_during_the_simulation_keeps_finished_runs(cli):
    Path("slow.py").write_text(PRESS + with_learner("tell(self, state, batch): press()"))
    printed = cli("run", "slow.py", "-l", "retrain", "-l", "naive", *SMALL, "--out", "out")
    interrupted(printed, "1 run(s) that finished are in out")
    assert list(abm.load("out").runs.learner) == ["retrain"]


@pytest.mark.parametrize("command", [["run"], ["sweep", "--workers", 0]])
def test_ctrl_c_during_the_writing_loses_nothing(command, cli, monkeypatch):
    def press_once(path, pieces):
        monkeypatch.setattr(table_files, "write_parquet", write)
        write(path, pieces)
        signal.raise_signal(signal.SIGINT)

    write = table_files.write_parquet
    monkeypatch.setattr(table_files, "write_parquet", press_once)
    interrupted(cli(*command, "pricing", "-l", "naive", *SMALL, "--out", "out"), "are in out")
    assert len(abm.load("out").periods) == 3
