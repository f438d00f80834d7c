"""Running learners side by side on the same people."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from abm._io.files import cause
from abm._numerics.blocks import available_cores, computing
from abm.errors import InputError, require_count
from abm.experiments.runner import Job, Learners, Runner, named
from abm.results.records import SAMPLE, Keep, Record
from abm.results.replay import require_room, store_everyone
from abm.results.sources import manifest_for
from abm.results.store import Results, claim_folder, write_manifest
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_size
from abm.simulation.period import Period

type Progress = Callable[[str, int, int], None]
"""Is told a label, the work done, and the work in all."""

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
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run `learners` (names, or a dict from names to learners) on the same people.

    `settings` are the scenario's keyword arguments, and learners' as in `"iterative.step"`. Results
    are also written to the new folder `out`, if given; should that fail, they come with a warning.
    `trace` is the number of agents to store in the first, middle and last periods, or "all".
    `progress` is told the learner at work, the periods done and their total.
    """
    threads = available_cores() if threads is None else threads
    options = Options(agents, periods, seed, replicates, threads, trace)
    with claim_folder(out) as folder:
        results, unsaved = carry_out(scenario, learners, settings or {}, options, folder, progress)
    if unsaved:
        warnings.warn(f"{unsaved} `save` can write the results elsewhere.", stacklevel=2)
    return results


def carry_out(
    scenario: ScenarioLike,
    learners: Learners,
    settings: Mapping[str, Any],
    options: Options,
    folder: Path | None,
    progress: Progress | None,
) -> tuple[Results, str]:
    """The results, and what of them could not be written to the claimed `folder`, if anything."""
    own, names = named(learners)
    runner = Runner(Setup(scenario, settings, own))
    size = options.job(runner.scenario)
    by_default, names = names is None, runner.choose(names, size.agents)
    with computing():
        if by_default and "oracle" in names and runner.evaluator.objection(size.periods):
            names.remove("oracle")
    planned = int(options.replicates) * len(names)
    manifest = options.manifest(runner.setup, settings, planned)
    if options.trace == "all":
        require_room(folder, planned * size.agents * size.periods)
    records: list[Record] = []
    results = None

    def tick(period: Period) -> None:
        if progress:
            done = len(records) * size.periods + period.number
            progress(names[len(records) % len(names)], done, planned * size.periods)

    def so_far() -> Results:
        state = "complete" if len(records) == planned else "partial"
        return Results.gather(manifest | {"state": state}, records, lambda _: runner.setup)

    try:
        for number in range(planned):
            replicate, place = divmod(number, len(names))
            job = replace(size, learner=names[place], replicate=replicate)
            records.append(runner.record(number, job, options.sample, options.threads, [tick]))
        results = so_far()
        return results, _save(results, folder, options.trace == "all") if folder else ""
    except BaseException as error:  # Ctrl-C too, even if it was the writing that it cut short
        if folder and records:
            results = results or so_far()
            unsaved = "" if results.folder else _save(results, folder)
            kept = f"The {len(records)} run(s) that finished are in {folder}."
            error.add_note(kept if results.folder else f"{unsaved}\n{results}")
        raise


def _save(results: Results, folder: Path, everyone: bool = False) -> str:
    """Says what went wrong instead of raising it, which would lose the runs."""
    try:
        results._write(folder)
        if everyone:
            assert results.setup is not None
            store_everyone(folder, results.records, results.setup)
            write_manifest(folder, results.manifest | {"trace": "all"})
            results.manifest["trace"], results.records = "all", ()  # the folder has more
    except Exception as error:
        lacking = "every agent" if everyone else "their figure"
        what = f"are in {folder}, but without {lacking}" if results.folder else "were not saved"
        why = cause(error) if isinstance(error, OSError) else str(error)
        return f"The results {what}. {why.rstrip('.')}."
    return ""
