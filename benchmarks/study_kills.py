"""Kill a lender's study at random moments, and check that nothing is lost.

A study is run once in peace, and the folder is kept after each command. Each trial then repeats one
command on a copy, in a process that is killed while it is at work. The study must read as it did
before that command or after it, with every earlier file intact. Once the command has been given
again, it must go on to the very same offers. Half of the kills come while files are being written.

Run: python benchmarks/study_kills.py [--kills 100]
"""

import argparse
import collections
import multiprocessing
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lender import applicants, begin

import abm

PEOPLE, WAVES = 1_000, 4


def peaceful_run(root, random):
    """Each command, as a method and its arguments. `root/N` is the folder before the N-th."""
    study, commands, records = begin(root), [], []

    def do(*command):
        shutil.copytree(study.folder, root / str(len(commands)))
        commands.append(command)
        getattr(study, command[0])(*command[1:])

    for wave in range(WAVES):
        do("assign")
        ids = pd.DataFrame({"id": [f"{wave}-{n}" for n in range(PEOPLE)]})
        records.append(applicants(random, study.offers(ids)))
        do("update", pd.concat([records[-1].assign(repaid=np.nan), *records[-2:-1]]))
    do("update", records[0].dropna()[:5].assign(repaid=lambda table: 1 - table["repaid"]))
    do("undo")
    do("update", records[-1].sample(frac=0.9, random_state=0))
    do("close", WAVES)
    shutil.copytree(study.folder, root / str(len(commands)))
    return commands


def seen(folder):
    """What a user can learn of the study, down to the next wave's offers."""
    study = abm.Study(folder)
    tables = study.rule, study.status(), study.data(waiting=True), study.preview()
    return [len(study.history.assignments), *(table.to_csv() for table in tables)]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "state.json")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def work(folder, command):
    getattr(abm.Study(folder), command[0])(*command[1:])


def interrupted(folder, command, delay, from_first_write):
    """Start `command`, and kill it after `delay` seconds. Returns whether it was still at work."""
    before = set(folder.rglob("*"))
    process = multiprocessing.get_context("fork").Process(target=work, args=(folder, command))
    process.start()
    while from_first_write and process.is_alive() and set(folder.rglob("*")) == before:
        time.sleep(1e-4)
    process.join(delay)
    process.kill()
    process.join()
    assert process.exitcode <= 0, "the command failed"
    return process.exitcode < 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, found = np.random.default_rng(options.seed), collections.Counter()
    with tempfile.TemporaryDirectory() as name:
        root, began = Path(name), time.perf_counter()
        commands = peaceful_run(root, random)
        usual = (time.perf_counter() - began) / len(commands)
        right = [seen(root / str(n)) for n in range(len(commands) + 1)]
        while found.total() < options.kills:
            n, folder, writing = random.integers(len(commands)), root / "trial", found.total() % 2
            shutil.rmtree(folder, ignore_errors=True)
            earlier = files(shutil.copytree(root / str(n), folder))
            delay = random.uniform(0, usual / 4 if writing else usual)
            if not interrupted(folder, commands[n], delay, writing):
                continue
            left, now = files(folder), seen(folder)
            assert earlier.items() <= left.items(), "a file was changed or lost"
            if now == right[n]:
                work(folder, commands[n])
                found["as before, with files of no effect" if left != earlier else "as before"] += 1
            else:
                assert now == right[n + 1], "the study is neither the old nor the new"
                found["as after"] += 1
            assert seen(folder) == right[n + 1], "the study went another way"
    print(f"{found.total()} kills lost nothing. The study was left:")
    print(*(f"{count:5} {how}" for how, count in found.most_common()), sep="\n")


if __name__ == "__main__":
    main()
