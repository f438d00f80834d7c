"""What sweeps and traces cost. Needs a quiet machine with two cores, and some minutes.

python benchmarks/sweeps.py [speedup] [overhead] [memory] [trace] [sample]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import abm
from abm.experiments.runner import Job, Runner
from abm.scenario.loading import Setup

TINY = ("classification", "-l", "naive", "--agents", 200, "--periods", 5)


def command(*arguments):
    """The seconds that `abm ...` takes, start-up included, and the peak bytes of that process."""
    began, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "abm", *map(str, arguments)]
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"Failed: {' '.join(line)}")
    return time.perf_counter() - began, peak


def sweep(*arguments):
    with tempfile.TemporaryDirectory(dir=".") as out:
        return command("sweep", *arguments, "--out", out)


def speedup():
    """Replicates are added until one worker needs about a minute."""
    grid = ("pricing", "--grid", "max_ability=1,2,3,4", "-l", "iterative", "--agents", 50_000)
    few, more = (sweep(*grid, "--replicates", k, "--workers", 1)[0] for k in (1, 3))
    replicates = max(round(1 + (60 - few) / ((more - few) / 2)), 1)
    one, two = (sweep(*grid, "--replicates", replicates, "--workers", n)[0] for n in (1, 2))
    print(f"{4 * replicates} runs: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times")


def overhead():
    """One more run in a sweep, all told, less the same run simulated and scored in a bare loop."""
    few, many = (sweep(*TINY, "--replicates", k, "--workers", 1)[0] for k in (100, 1100))
    runner = Runner(Setup("classification"))
    runner.execute([Job("naive", 200, 5, 0, 0)])
    began = time.perf_counter()
    for replicate in range(300):
        runner.execute([Job("naive", 200, 5, 0, replicate)])
    bare, each = (time.perf_counter() - began) / 0.3, many - few
    print(
        f"a tiny run: {each:.1f} ms in a sweep, {bare:.1f} ms bare, overhead {each - bare:.1f} ms"
    )


def memory():
    few, many = (sweep(*TINY, "--replicates", k, "--workers", 2)[1] / 1e6 for k in (500, 5000))
    print(
        f"the parent's peak: {few:.0f} MB at 500 runs, {many:.0f} at 5,000, {many / few:.2f} times"
    )


def trace():
    for scenario, learner in (("pricing", "iterative"), ("admissions", "equilibrium")):
        with tempfile.TemporaryDirectory(dir=".") as out:
            abm.run(scenario, learner, agents=1_000_000, periods=20, out=Path(out))
            for choice in (("--agent", 987_654), ("--top", 10)):
                seconds = [command("trace", out, "--period", 13, *choice)[0] for _ in range(3)]
                print(
                    f"{scenario}, a million agents, {choice[0]}: {statistics.median(seconds):.2f} s"
                )


def sample():
    """What the default sample adds to a run, beyond its `seconds`."""
    runner = Runner(Setup("pricing"))
    for agents, periods in ((5_000, 500), (1_000_000, 20)):
        job, best = Job("iterative", agents, periods, 0, 0), {0: float("inf"), 200: float("inf")}
        for size in (0, 200) * 5:
            began = time.perf_counter()
            runner.records({0: job}, size, threads=2)
            best[size] = min(best[size], time.perf_counter() - began)
        print(f"{agents:,} agents: {best[0]:.3f} s with no sample, {best[200]:.3f} s with")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speedup, overhead, memory, trace, sample)}
    for name in sys.argv[1:] or parts:
        parts[name]()
