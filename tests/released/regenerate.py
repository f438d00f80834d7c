"""Writes `data/` afresh from the first release, which must be the `abm` that Python imports:

    PYTHONPATH=RELEASE python tests/released/regenerate.py [manual] [seeds] [folders]

RELEASE is a checkout of commit dd885c7. Run this to add a case, never to make a failing one pass.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import released_folders as folders
import released_models as models
from released_data import DATA, columns, write
from released_manual import examples

import abm

RELEASE = Path(abm.__file__).resolve().parents[1]

TYPES = """\
skill_1,skill_2,cost_1,cost_2,merit,weight,group
3.5,4.0,0.02,12,3.5,5,gamer
4.5,3.2,0.05,15,4.5,1,gamer
5.5,6.5,11,18,5.5,2,natural
6.8,5.1,14,10,6.8,8,natural
"""
CLIENTS = "skill,cost,merit,weight\n-1,1,-0.8,1\n0,2,0.3,9\n0.5,1.5,0.2,2\n2,3,1.7,5\n"
CLIENTS_SCENARIO = """\
import abm


class Client(abm.Agent):
    skill: float
    cost: float
    merit: float

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, prediction):
        return self.merit


def scenario():
    return abm.Scenario(
        population=abm.Table(Client, "clients.csv"),  # the release drew rows by their `weight`
        policy=abm.Linear([1.0], intercept=0.0),
        objective=lambda prediction, merit: -((merit - prediction) ** 2),
    )
"""
OWN_FILES = {
    "types": {"types.csv": TYPES},
    "weighted_table": {"clients.csv": CLIENTS, "clients.py": CLIENTS_SCENARIO},
}


def freeze_manual():
    for page in [RELEASE / "README.md", *RELEASE.glob("docs/*.md")]:
        if blocks := [f"```{language}\n{code}```\n" for language, code in examples(page)]:
            copy = (DATA / "manual" / page.relative_to(RELEASE)).with_suffix(".txt")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("\n".join(blocks), encoding="utf-8")


def record_seeds():
    cases = [f"{name}/{learner}" for name in models.BUNDLED for learner in models.LEARNERS]
    cases += [f"{name}/{it}" for name, (_, names) in models.MODELS.items() for it in names.split()]
    paths = {}
    for case in cases:
        try:
            paths[case] = columns(models.path(case))
        except abm.InputError as error:
            if case.split("/")[0] not in models.BUNDLED or "does not apply" not in str(error):
                raise
    write(DATA / "paths.json", paths)

    figures = ["objective", "optimum", "regret", "deployed_regret"]
    runs = {name: models.oracle_run(name)[figures].to_dict() for name in models.ORACLE_RUNS}
    solutions = {
        name: {"objective": models.oracle_solution(name)["objective"]}
        for name in models.ORACLE_SOLUTIONS
    }
    solved = models.oracle_solution("admissions")
    parts = ["cutoff", "slope", "gradient", "model_effect", "equilibrium_effect", "cutoff_gradient"]
    equilibrium = {name: np.asarray(solved[name]).tolist() for name in parts}
    write(DATA / "oracle.json", {"runs": runs, "solutions": solutions, "equilibrium": equilibrium})


@contextmanager
def archived(name):
    """Work in an empty folder, and keep it as a zip that has no path of this machine."""
    with tempfile.TemporaryDirectory() as work, chdir(work):
        yield
        neutral = {Path.cwd(): folders.PROJECT, RELEASE: "/installed"}
        with zipfile.ZipFile(DATA / "folders" / f"{name}.zip", "w") as archive:
            for file in sorted(Path().rglob("*.*")):
                if file.suffix in (".png", ".pyc"):  # large, and never read
                    continue
                content = file.read_bytes()
                for real, stand_in in neutral.items():
                    if file.name == "manifest.json":
                        content = content.replace(bytes(real), stand_in.encode())
                    assert bytes(real) not in content, file
                archive.writestr(zipfile.ZipInfo(file.as_posix()), content, zipfile.ZIP_DEFLATED)


def command(line):
    subprocess.run([sys.executable, "-m", "abm", *line.split()], check=True, capture_output=True)


def note_answers():
    results = abm.load("results")
    tables = {name: getattr(results, name) for name in ("runs", "periods", "agents")}
    tables |= {"summary": results.summary(), "comparison": results.compare(against="naive")}
    tables["everybody"] = folders.everybody()
    write("then.json", {name: columns(table) for name, table in tables.items()})


def interrupted_sweep():
    """The sweep of `folders.SWEEP`, stopped as by Ctrl-C after five of its eight runs."""

    def interrupt(label, done, total):
        if done == 5:
            raise KeyboardInterrupt

    grid, learners = {"max_ability": [0.5, 1.5]}, ["naive", "iterative"]
    size = {"agents": 40, "periods": 3, "replicates": 2, "seed": 3, "trace": 4}
    with suppress(KeyboardInterrupt):
        abm.sweep(
            "classification", grid, learners, **size, workers=0, out="results", progress=interrupt
        )
    assert json.loads(Path("results/manifest.json").read_bytes())["state"] == "running"


def answers(offers, seed):
    """Applicants shade their reports by their own rule, and the best three tenths get in."""
    random = np.random.default_rng(seed)
    rules = offers[["offer_a", "offer_b"]].to_numpy().T
    skill = random.normal(size=rules.shape)
    a, b = skill + rules * [[0.2], [0.8]]
    score = rules[0] * a + rules[1] * b
    rank = pd.Series(score - offers.get("cutoff_shift", 0)).rank(ascending=False)
    admitted = (rank <= 0.3 * len(offers)).astype(int)
    return offers[["id", "wave"]].assign(a=a, b=b, treatment=admitted, merit=skill[0])


def study_with_a_waiting_wave(learner):
    pd.DataFrame({"id": [f"p{n}" for n in range(100)]}).to_csv("roster.csv", index=False)
    settings = {"features": ["a", "b"], "outcome": "merit", "objective": "revenue"}
    settings |= {"start": [0.6, 0.8], "capacity": 0.3, "cutoff": 1.0, "learner": learner}
    study = abm.Study.init("study", **settings)
    study.update(answers(pd.read_csv(study.assign("roster.csv")), seed=1))
    answers(pd.read_csv(study.assign("roster.csv")), seed=2).to_csv("results.csv", index=False)

    later = abm.Study(shutil.copytree("study", "later"))
    wave = later.update("results.csv")
    then = {"rule": dict(study.rule), "next_rule": dict(later.rule), "wave": columns(wave.table())}
    assert then["rule"] != then["next_rule"]
    write("then.json", then | {"next_offers": columns(pd.read_csv(later.assign("roster.csv")))})
    shutil.rmtree("later")


def write_folders():
    (DATA / "folders").mkdir(exist_ok=True)
    for name, arguments in folders.RUNS.items():
        with archived(name):
            for file, text in OWN_FILES.get(name, {}).items():
                Path(file).write_text(text, encoding="utf-8")
            command(f"run {arguments} {folders.SIZE}")
            note_answers()
    with archived("sweep"):
        command(folders.SWEEP)
        note_answers()
    with archived("interrupted_sweep"):
        interrupted_sweep()
        note_answers()
    for name, learner in folders.STUDIES.items():
        with archived(f"study_{name}"):
            study_with_a_waiting_wave(learner)


if __name__ == "__main__":
    if hasattr(abm, "__version__"):  # which came after the first release
        sys.exit(f"{RELEASE} is not the first release: put a checkout of that on PYTHONPATH.")
    parts = {"manual": freeze_manual, "seeds": record_seeds, "folders": write_folders}
    DATA.mkdir(exist_ok=True)
    for part in sys.argv[1:] or parts:
        parts[part]()
