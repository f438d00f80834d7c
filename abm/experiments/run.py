"""Running learners side by side on the same people."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abm._numerics.blocks import BLOCK, available_cores, computing
from abm.errors import InputError, require_count
from abm.experiments.replicates import Progress, Replicates
from abm.experiments.runner import Job, Learners, Runner, split_learners
from abm.results.figure import drawing
from abm.results.locks import claim_folder
from abm.results.manifest import manifest_for
from abm.results.records import SAMPLE, Keep, Record
from abm.results.saving import require_room, try_to_write
from abm.results.store import Results
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_size

MAX_RUNS = 1_000_000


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
    work = Replicates(runner, size, names, int(options.replicates), options.sample)
    in_order = bool(own) or _has_callers_objects(runner.setup)
    core_to_spare = options.threads > 1 and size.agents <= BLOCK
    records: list[Record] = []
    results = None

    def so_far() -> Results:
        state = "complete" if len(records) == planned else "partial"
        by_number = sorted(records, key=lambda record: record.row["run"])
        return Results.from_records(manifest | {"state": state}, by_number, lambda _: runner.setup)

    try:
        with drawing(on_another_core=bool(folder) and core_to_spare) as draw:
            with computing(), closing(work.records(options.threads, progress, in_order)) as made:
                for record in made:
                    records.append(record)
            results, everyone = so_far(), options.trace == "all"
            return results, try_to_write(results, folder, everyone, draw) if folder else ""
    except BaseException as error:  # Ctrl-C too, even if it was the writing that it cut short
        if folder and records:
            results = results or so_far()
            unsaved = "" if results.folder else try_to_write(results, folder)
            kept = f"The {len(records)} run(s) that finished are in {folder}."
            error.add_note(kept if results.folder else f"{unsaved}\n{results}")
        raise


def _has_callers_objects(setup: Setup) -> bool:
    """Such an object may count its calls, and another process would keep its changes to itself."""
    plain = all(isinstance(it, str | int | float | list | None) for it in setup.settings.values())
    return not (setup.file and plain)
