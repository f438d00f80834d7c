"""`abm run`"""

from pathlib import Path

from abm.cli import options, output
from abm.errors import RunError


def run(
    scenario: options.ScenarioName,
    learner: options.LearnerNames = None,
    agents: options.Agents = None,
    periods: options.Periods = None,
    seed: options.Seed = 0,
    replicates: options.Replicates = 1,
    settings: options.Settings = None,
    threads: options.Threads = None,
    trace: options.Trace = "200",
    oracle: options.Oracle = True,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Run learners side by side on the same people."""
    from abm._numerics.blocks import available_cores
    from abm.cli.comparison import print_results
    from abm.experiments.run import Options, run_and_save
    from abm.results.locks import claim_folder, new_folder

    threads = available_cores() if threads is None else threads
    chosen = Options(agents, periods, seed, replicates, threads, options.value(trace), oracle)
    given = options.settings(settings)
    with (
        output.working() as progress,
        claim_folder(out or new_folder(Path(scenario).stem)) as folder,
    ):
        results, unsaved = run_and_save(scenario, learner or None, given, chosen, folder, progress)
    print_results(results, as_json)
    if "gain" in results.runs and not as_json:
        means = results.runs.groupby("learner", sort=False)[
            ["gain", "gain_low", "gain_high"]
        ].mean()
        rows = [
            (learner, output.show(gain, digits=4), output.interval(low, high))
            for learner, gain, low, high in means.itertuples()
        ]
        title = "the final rule's gain over the starting rule, with the calibration's uncertainty"
        print()
        output.print_table(("learner", "gain", "95% interval"), rows, title)
    if unsaved:
        raise RunError(unsaved)
    if not as_json:
        print(f"\nResults are in {folder}")
