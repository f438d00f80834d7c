"""Every speed figure, measured in one run beside its yardstick. Run it on a quiet machine.

python benchmarks/speed.py [PART ...]

The parts: everyday, targets, worlds, features, learners, oracles, tools (all)
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import by_hand
import numpy as np
import responses

import abm
from abm._numerics.blocks import available_cores, computing
from abm.experiments.runner import Runner
from abm.learning import LEARNERS
from abm.oracle.deployed import Run
from abm.scenario.loading import BUNDLED, Setup

HERE = Path(__file__).resolve().parent
MILLION = 1_000_000
# A child's peak memory starts at its parent's size, so a small process stands in between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak, file=sys.stderr)
"""
SIZES = (MILLION, 20), (100_000, 100), (5_000, 500), (3_000, 500), (1_000, 500)
PAPERS = {
    "pricing": ("iterative", by_hand.numpy_pricing, by_hand.mesa_pricing, by_hand.draws(2, 1)),
    "admissions": (
        "equilibrium",
        by_hand.numpy_admissions,
        by_hand.mesa_admissions,
        by_hand.draws(5, 1),
    ),
}


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def race(runners, agents, periods, rounds=5):
    """Each runner's median ns per agent-period. They take turns, so that drift hits all alike."""
    times = [[seconds(runner, agents, periods) for runner in runners] for _ in range(rounds)]
    return np.median(times, axis=0) / (agents * periods) * 1e9


@cache
def ours(scenario, learner, **settings):
    """The span that a run reports as `seconds`, with its kernels already compiled. Each call
    takes a new seed, since how often `auto` plans depends on its luck."""
    setup, seeds = Setup(scenario, settings), itertools.count()

    def simulate(agents, periods):
        chosen, threads = setup.learners[learner], available_cores()
        model = abm.Simulation(
            setup.scenario, chosen, agents=agents, seed=next(seeds), threads=threads
        )
        model.run(periods)
        return model

    simulate(1_000, 3)
    return simulate


def command(*arguments, **environment):
    """The wall time, peak megabytes and output of `abm ...` in a new process."""
    line = [sys.executable, "-c", METER, sys.executable, "-m", "abm", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, env=os.environ | environment, check=True)
    wall, peak = map(float, done.stderr.splitlines()[-1].split())
    return wall, peak / 1e3, done.stdout


def from_shell(scenario, learner, agents, periods, *more):
    """`abm run`: the ns per agent-period that it reports, its wall time and its peak megabytes."""
    size = ("--agents", agents, "--periods", periods)
    wall, peak, printed = command("run", scenario, "--learner", learner, *size, "--json", *more)
    return json.loads(printed)[0]["seconds"] / (agents * periods) * 1e9, wall, peak


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def in_turns(*works, rounds=7):
    """The median seconds of each of `works`, after a round in which their kernels load."""
    return np.median([[seconds(work) for work in works] for _ in range(rounds + 1)][1:], axis=0)


def everyday():
    """The work that researchers do most, with all that they wait for."""
    heading("case", "figure")
    for agents, periods, replicates in ((1_000, 200, 40), (200, 100, 100)):
        size = {"agents": agents, "periods": periods, "replicates": replicates}
        whole = partial(abm.run, "pricing", ["iterative"], **size)
        script = partial(by_hand.numpy_pricing_table, **size)
        shared, alone, theirs = in_turns(whole, partial(whole, threads=1), script)
        case = f"`abm.run`, {agents:,} agents × {periods} periods × {replicates} replicates"
        ratios = f"{shared / theirs:.1f}, or {alone / theirs:.1f} on one core"
        row(f"{case}: its time over the script's", f"{ratios} ({shared:.2f} s)")
    for agents, periods in (SIZES[-1], SIZES[0]):
        speeds, costs = [], []
        for scenario, (learner, script, *_) in PAPERS.items():
            runners = ours(scenario, learner), script, ours(scenario, "auto")
            mine, theirs, automatic = race(runners, agents, periods, rounds=7)
            speeds.append(f"{theirs / mine:.2f}")
            costs.append(f"{automatic / mine:.2f}")
        case = f"one run of {agents:,} agents, pricing and admissions"
        row(f"{case}: times the script's speed", " and ".join(speeds))
        row(f"{case}: `auto`'s time over the paper's learner's", " and ".join(costs))
    with computing():
        search = responses.measure("admissions", responses.applying, [0.36, 0.93], 2)
    row("a numerical best response with two features: µs an agent", f"{search:.1f}")
    for name in ("credit", "hard_threshold"):
        usual = abm.load_scenario(name)
        worlds = (replace(usual, collectors=it) for it in ({}, {"who": abm.WhoPays()}))
        runs = (partial(ours(world, "iterative"), usual.agents, 50) for world in worlds)
        without, watched = in_turns(*runs)
        row(
            f"`WhoPays` in `{name}`: its time over the simulation's", f"{watched / without - 1:.2f}"
        )
    tiny = "run pricing --learner iterative --agents 100 --periods 3"
    row(f"`abm {tiny}`: seconds", f"{np.median([command(*tiny.split())[0] for _ in range(7)]):.2f}")


def targets():
    heading("case", *PAPERS)
    for case, cells in _transposed(map(_targets_of, PAPERS)).items():
        row(case, *cells)
    heading("command", "seconds")
    row("`abm --help`", f"{np.median([command('--help')[0] for _ in range(5)]):.2f}")
    with tempfile.TemporaryDirectory() as empty:
        cold = command("run", "pricing", NUMBA_CACHE_DIR=empty, MPLCONFIGDIR=empty)[0]
    row("`abm run pricing`, compiling every kernel and with no font cache", f"{cold:.1f}")
    row("`abm run pricing` again", f"{command('run', 'pricing')[0]:.1f}")


def worlds():
    heading(
        "scenario",
        "agents × periods",
        "ns, ours / script",
        "times the script's speed, Python / command",
    )
    scripts = {"training": by_hand.numpy_training, "marketplace": by_hand.numpy_marketplace}
    sizes = (MILLION, 200), *SIZES[:3]
    for (name, script), (agents, periods) in itertools.product(scripts.items(), sizes):
        runners = [ours(name, "iterative"), script]
        shell = partial(from_shell, name, "iterative", agents, periods, "--no-oracle")
        rounds = [[*race(runners, agents, periods, rounds=1), shell()[0]] for _ in range(3)]
        mine, theirs, typed = np.median(rounds, axis=0)
        ratios = f"{theirs / mine:.2f} / {theirs / typed:.2f}"
        row(name, f"{agents:,} × {periods}", f"{mine:.1f} / {theirs:.1f}", ratios)
    heading("command, start-up included", "seconds")
    for name in (*scripts, "fair_threshold", "improvement"):
        row(f"`abm solve {name}`", f"{command('solve', name)[0]:.1f}")
    row(
        "`abm frontier fair_threshold gap`",
        f"{command('frontier', 'fair_threshold', 'gap')[0]:.1f}",
    )


def _transposed(columns):
    columns = list(columns)
    return {case: [column[case] for column in columns] for case in columns[0]}


def _targets_of(scenario):
    learner, script, plain_mesa, floor = PAPERS[scenario]
    engine, auto, found = ours(scenario, learner), ours(scenario, "auto"), {}
    for agents, periods in SIZES:
        runners = [engine, script, floor, auto]
        shell = partial(from_shell, scenario, learner, agents, periods)
        # The command takes its turn too, so that it meets the same machine as the script.
        rounds = [[*race(runners, agents, periods, rounds=1), shell()[0]] for _ in range(7)]
        mine, theirs, least, automatic, typed = np.median(rounds, axis=0)
        found |= {
            f"{agents:,} agents: ns, ours / script / its draws alone": (
                f"{mine:.1f} / {theirs:.1f} / {least:.1f}"
            ),
            f"{agents:,} agents: times the script's speed, Python / command": (
                f"{theirs / mine:.2f} / {theirs / typed:.2f}"
            ),
            f"{agents:,} agents: `auto`'s time over that learner's": f"{automatic / mine:.2f}",
        }
    slow, fast = race([plain_mesa], 100_000, 3, rounds=1)[0], race([engine], 100_000, 100)[0]
    found["100,000 agents: times plain Mesa's speed"] = f"{slow / fast:.0f}"

    both = [[from_shell(scenario, learner, k * MILLION, 20) for k in (1, 10)] for _ in range(5)]
    (usual, _, small_peak), (large, _, peak) = np.median(both, axis=0)
    found["10 million agents: time per agent over a million's"] = f"{large / usual:.2f}"
    found["1 and 10 million agents: peak MB of `abm run`"] = f"{small_peak:.0f} and {peak:.0f}"

    model = engine(200, 1)
    tenths = [seconds(model.run, 10_000) for _ in range(10)]
    found["100,000 periods: the last tenth's time over the first's"] = (
        f"{tenths[-1] / tenths[0]:.2f}"
    )
    for name, run in (("5,000 agents × 500", engine(5_000, 500)), ("200 × 100,000", model)):
        evaluator = Runner(Setup(scenario)).evaluator
        with computing():
            took = seconds(evaluator.score, Run(run.history, run.size))
        found[f"the oracle and regret of {name} periods: seconds"] = f"{took:.2f}"
    return found


def features():
    heading("features", "agents", "ns, `iterative`", "times the script's speed", "`auto`'s time")
    for count in (2, 10, 50):
        runners = [ours(HERE / "wide.py", name, features=count) for name in ("iterative", "auto")]
        runners.append(partial(by_hand.numpy_wide, features=count))
        for agents, periods in ((1_000, 200), (100_000, 10), (MILLION, 3)):
            mine, automatic, theirs = race(runners, agents, periods, rounds=3)
            ratios = (f"{theirs / mine:.2f}", f"{automatic / mine:.2f}")
            row(count, f"{agents:,}", f"{mine:.0f}", *ratios)


def learners():
    """ns per agent-period of every learner on every bundled scenario."""
    heading("scenario", "learner", "1,000", "100,000", "10 million", "100,000, command")
    for scenario in sorted(path.stem for path in BUNDLED.glob("*.py")):
        for learner in _applicable(scenario):
            sizes = [(1_000, 100), (100_000, 10), (10 * MILLION, 1)]
            if scenario == "word_of_mouth":
                sizes.pop()  # networkx itself takes minutes to build ten million nodes
            engine = ours(scenario, learner)
            times = [f"{race([engine], *size, rounds=1)[0]:.0f}" for size in sizes]
            shell = f"{from_shell(scenario, learner, 100_000, 10)[0]:.0f}"
            row(scenario, learner, *times, *[""] * (3 - len(times)), shell)


def _applicable(scenario):
    runner = Runner(Setup(scenario))
    for learner in LEARNERS:
        try:
            yield from runner.choose([learner])
        except abm.InputError:
            continue


def oracles():
    """The optimum and the regret of one run of `auto`, at the scenario's own size."""
    heading("scenario", "the run: seconds", "its oracle and regret")
    names = sorted(path.stem for path in BUNDLED.glob("*.py"))
    cases = [(name, {}) for name in names]
    cases += [("admissions", {"noise": noise}) for noise in (1.0, 0.3, 0.0)]
    cases += [(HERE / "wide.py", {"features": count}) for count in (10, 20, 50)]
    for scenario, settings in cases:
        setup, engine = Setup(scenario, settings), ours(scenario, "auto", **settings)
        size = setup.scenario.agents, setup.scenario.periods
        with computing():
            Runner(setup).evaluator.at(1).objective(setup.scenario.policy.start)  # imports
            took = seconds(Runner(setup).evaluator.score, Run(engine(*size).history, size[0]))
        label = ", ".join([setup.name, *(f"{k}={v:g}" for k, v in settings.items())])
        row(label, f"{seconds(engine, *size):.2f}", f"{took:.2f}")


def tools():
    heading("command, start-up included", "seconds")
    command("run", "admissions", "--learner", "auto", "--agents", MILLION, "--out", "large")
    for line in [
        *(f"solve {name}" for name in ("pricing", "admissions", "credit")),
        "trace large --period 57 --agent 876543",
        "report large",
    ]:
        row(f"`abm {line}`", f"{command(*line.split())[0]:.1f}")
    for script in ("responses.py", "papers.py", "sweeps.py", "report.py", "studies.py"):
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, HERE / script], check=True)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (everyday, targets, worlds, features, learners, oracles, tools)
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
