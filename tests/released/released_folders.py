"""The folders that the first release wrote, and what is asked of them then and now.

Each is kept as a zip, so that no checkout or formatter changes a file whose digest is recorded. It
holds `results/` or `study/`, the user's own files, and `then.json` with that release's answers.
"""

import json
import shutil
from pathlib import Path

from released_data import DATA, read

import abm

PROJECT = "/project"
"""What manifests have in place of the folder in which they were made."""

SIZE = "--agents 40 --periods 3 --replicates 2 --seed 3 --out results"
RUNS = {
    "pricing": "pricing -l naive -l iterative --trace 4",
    "admissions": "admissions -l naive -l equilibrium --trace 4",
    "ties": "admissions --set noise=0 -l naive -l retrain --trace 4",
    "types": "admissions --set types=types.csv -l naive -l equilibrium --trace 4",
    "improvement": "improvement --set shock=2 -l naive -l iterative --trace 4",
    "word_of_mouth": "word_of_mouth --set informed=0.3 -l naive -l iterative --trace 4",
    "credit": "credit -l naive -l iterative --trace 4",
    "weighted_table": "clients.py -l naive -l iterative --trace 4",
    "no_trace": "classification -l naive -l auto --trace 0",
}
SWEEP = f"sweep classification --grid max_ability=0.5,1.5 -l naive -l iterative --trace 4 {SIZE}"
SWEEP += " --workers 0"
FOLDERS = [*RUNS, "sweep", "interrupted_sweep"]
STUDIES = {
    "auto": "auto",
    "equilibrium": "equilibrium",
    "own_perturbations": {"name": "equilibrium", "perturbation": 0.1, "cutoff_perturbation": 0.5},
}


def unpack(name):
    """Puts a folder in the current one, and returns the release's answers."""
    shutil.unpack_archive(DATA / "folders" / f"{name}.zip")
    here = json.dumps(Path.cwd().as_posix())[1:-1]
    for manifest in Path().glob("results/manifest.json"):
        text = manifest.read_text(encoding="utf-8")
        manifest.write_text(text.replace(PROJECT, here), encoding="utf-8")
    return read("then.json")


def everybody():
    """All the agents of the last run's last two periods. Few of them were stored."""
    last = int(abm.load("results").runs["run"].max())
    return abm.trace("results", run=last, period=[2, 3], everyone=True)
