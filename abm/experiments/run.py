"""Running learners side by side on the same people."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from abm._numerics.blocks import BLOCK, available_cores, computing
from abm._numerics.forks import done_elsewhere
from abm.errors import InputError, require_count
from abm.experiments.runner import Job, Learners, Runner, split_learners
from abm.oracle.gains import GAINS, Gains
from abm.results.locks import claim_folder
from abm.results.manifest import manifest_for
from abm.results.records import SAMPLE, Keep, Record
from abm.results.saving import require_room, try_to_write
from abm.results.store import Results
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_size
from abm.simulation.period import Period

type Progress = Callable[[str, int, int], None]
"""Is told a label, the work done, and the work in all."""

MAX_RUNS = 1_000_000
WORTH_FORKING, AROUND_A_RUN = 0.15, 0.01
"""In seconds: the work from which other processes pay, and what scoring and storing a run add."""


@dataclass(frozen=True)
class Options:
    """What `run` and `sweep` both take. A size that is None is the scenario's."""

    agents: int | None
    periods: int | None
    seed: int
    replicates: int
    threads: int
    trace: Keep
    oracle: bool = True

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        require_count("replicates", self.replicates)
        require_count("threads", self.threads)
        if self.seed >= 2**63:
            raise InputError(f"A seed must be below 2**63; got {self.seed}.")
        if self.trace != "all":
            require_count("trace, unless it is 'all',", self.trace, least=0)

    @property
    def sample(self) -> int:
        """Storing everybody starts from the usual sample, against which the rest is checked."""
        return SAMPLE if self.trace == "all" else int(self.trace)

    def job(self, scenario: Scenario, learner: str = "", replicate: int = 0) -> Job:
        agents = scenario.agents if self.agents is None else self.agents
        periods = scenario.periods if self.periods is None else self.periods
        check_size(scenario, agents, periods)
        return Job(learner, agents, periods, int(self.seed), replicate)

    def manifest(self, setup: Setup, given: Iterable[str], runs: int) -> dict[str, Any]:
        if runs > MAX_RUNS:
            raise InputError(f"Results hold at most {MAX_RUNS:,} runs; this makes {runs:,}.")
        given = dict.fromkeys([*given, *setup.given])
        return manifest_for(setup, int(self.seed), given) | {"trace": self.sample, "planned": runs}


def run(
    scenario: ScenarioLike,
    learners: Learners = None,
    *,
    settings: Mapping[str, Any] | None = None,
    agents: int | None = None,
    periods: int | None = None,
    seed: int = 0,
    replicates: int = 1,
    threads: int | None = None,
    trace: Keep = SAMPLE,
    oracle: bool = True,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run learners side by side on the same people, and score them against the best possible rule.

    Args:
        scenario: A name from `abm.catalogue()`, the path of a .py file, a function that returns an
            `abm.Scenario`, a scenario that is built already, or a `Calibration` or its file.
        learners: Names, or a dict from names to learners. By default the usual ones that apply.
        settings: The scenario's keyword arguments, and learners' as in `"iterative.step"`.
        agents: How many a period has; by default the scenario's number.
        periods: How many to play; by default the scenario's number.
        seed: The same seed gives the same people.
        replicates: How many times to run each learner, on different people.
        threads: How many cores to use; by default all. It changes no result. A large batch is
            shared among threads, and on Linux small runs of a scenario file among processes.
        trace: How many agents to store in the first, middle and last periods; or "all", for
            everybody in every period, which needs `out`.
        oracle: Whether to work out the optimum and regret. If not, they are NaN.
        out: A new or empty folder to write. Should writing fail, the results come with a warning.
        progress: A function that is told the learner at work, the periods done and their total.

    Returns:
        `Results`, with a run for each learner and replicate. From a calibration, each run also has
        its final rule's `gain` over the starting rule, and the 95% interval from `gain_low` to
        `gain_high` that the estimates' uncertainty leaves.

    Example:
        results = abm.run("pricing", ["naive", "retrain"], agents=100, periods=3, replicates=2)
        results.summary()
    """
    threads = available_cores() if threads is None else threads
    options = Options(agents, periods, seed, replicates, threads, trace, oracle)
    with claim_folder(out) as folder:
        results, unsaved = run_and_save(
            scenario, learners, settings or {}, options, folder, progress
        )
    if unsaved:
        warnings.warn(f"{unsaved} `save` can write the results elsewhere.", stacklevel=2)
    return results


def run_and_save(
    scenario: ScenarioLike,
    learners: Learners,
    settings: Mapping[str, Any],
    options: Options,
    folder: Path | None,
    progress: Progress | None,
) -> tuple[Results, str]:
    """Do the runs, and write them to the claimed `folder`. Returns the results, and a message
    if some of them could not be written."""
    own, names = split_learners(learners)
    runner = Runner(Setup(scenario, settings, own), options.oracle)
    size = options.job(runner.scenario)
    by_default, names = names is None, runner.choose(names, size.agents)
    with computing():
        if by_default and "oracle" in names and runner.evaluator.objection(size.periods):
            names.remove("oracle")
    planned = int(options.replicates) * len(names)
    manifest = options.manifest(runner.setup, settings, planned)
    if runner.setup.calibration:
        manifest["calibration_notes"] = runner.setup.calibration.notes
    if options.trace == "all":
        require_room(folder, planned * size.agents * size.periods)
    records: list[Record] = []
    elsewhere: dict[int, Record] = {}
    results = None
    gains = _gains(runner, size.periods)

    def record(number: int, *watchers: Callable[[Period], None]) -> Record:
        replicate, place = divmod(number, len(names))
        job = replace(size, learner=names[place], replicate=replicate)
        with computing():
            made = runner.record(number, job, options.sample, options.threads, watchers)
            made.row.update(gains(made.row))
        return made

    def report_progress(period: Period) -> None:
        assert progress
        done = min(len(records) + len(elsewhere), planned - 1) * size.periods + period.number
        progress(names[len(records) % len(names)], done, planned * size.periods)

    def so_far() -> Results:
        state = "complete" if len(records) == planned else "partial"
        return Results.from_records(manifest | {"state": state}, records, lambda _: runner.setup)

    try:
        watchers = [report_progress] if progress else []
        records.append(record(0, *watchers))
        left, copies = range(1, planned), 0
        worth_it = (records[0].row["seconds"] + AROUND_A_RUN) * len(left) > WORTH_FORKING
        if worth_it and size.agents <= BLOCK and not own and _self_contained(runner.setup):
            copies = min(options.threads, len(left)) - 1
        with done_elsewhere(record, left, copies) as elsewhere:
            for number in left:
                ready = number in elsewhere
                records.append(elsewhere.pop(number) if ready else record(number, *watchers))
        results = so_far()
        return results, try_to_write(results, folder, options.trace == "all") if folder else ""
    except BaseException as error:  # Ctrl-C too, even if it was the writing that it cut short
        if isinstance(error, KeyboardInterrupt):
            records += [it for number, it in sorted(elsewhere.items()) if number >= len(records)]
        if folder and records:
            results = results or so_far()
            unsaved = "" if results.folder else try_to_write(results, folder)
            kept = f"The {len(records)} run(s) that finished are in {folder}."
            error.add_note(kept if results.folder else f"{unsaved}\n{results}")
        raise


def _gains(runner: Runner, periods: int) -> Callable[[Mapping[str, Any]], dict[str, float]]:
    """Gives the further columns of a run's row, which it has if the scenario is calibrated."""
    if not (runner.setup.calibration and runner.oracle):
        return lambda row: {}
    gains = Gains(runner.setup, runner.evaluator.at(periods), periods)

    def of(row: Mapping[str, Any]) -> dict[str, float]:
        if np.isnan(row["objective"]):  # the oracle has withheld it
            return dict.fromkeys(GAINS, np.nan)
        best = row["learner"] == "oracle"
        return gains.of_the_best() if best else gains.of(np.array(row["params"]))

    return of


def _self_contained(setup: Setup) -> bool:
    """Whether the runs use no object of the caller's, whose changes another process would keep to
    itself."""
    values = setup.settings.values()
    return bool(setup.file) and all(
        isinstance(it, str | int | float | list | None) for it in values
    )
