"""The report of a run or a sweep: one HTML file that works offline."""

from pathlib import Path

from abm._io.page import Page, claim_page, show
from abm.errors import InputError
from abm.results import conclusions, disclosure, standings
from abm.results.locks import new_folder
from abm.results.plots.choice import GridPoint, GridValues
from abm.results.report import about, points
from abm.results.report.cells import capped
from abm.results.report.comparison import IN_SHORT
from abm.results.report.description import Description
from abm.results.report.subject import Subject
from abm.results.store import Results, load
from abm.results.tables import RunTables
from abm.results.wording import listed
from abm.scenario.loading import ScenarioLike

ASK = "To include them, run abm report with --individuals, or abm.report with individuals=True."


def report(
    results: Results | str | Path,
    out: str | Path | None = None,
    *,
    at: GridValues = None,
    individuals: bool | None = None,
    scenario: ScenarioLike | None = None,
) -> Path:
    """Write the report of a run or a sweep: one HTML file that works offline.

    Figures about people are counted over everybody, who are rebuilt as by `abm.trace`. That runs
    the scenario's file. If it is gone or has changed, the page says what it cannot show.

    Args:
        results: `Results`, or the folder of a run or a sweep.
        out: The file to write. By default report.html in the results' folder, or in a new folder
            under outputs/ if they have none.
        at: The point of a sweep that the page opens with, and has in most detail; by default the
            first.
        individuals: Whether the page holds single agents. By default it does only if they are known
            to be made up: where they may come from a table of real people, it holds aggregates.
        scenario: What to rebuild agents from, if the file has moved or the scenario was not a file.

    Returns:
        The path of the file.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3, trace=0)
        abm.report(results, "pricing.html")
    """
    return write_report(results, out, at, individuals, scenario)[0]


def write_report(
    results: Results | str | Path,
    out: str | Path | None,
    at: GridValues,
    individuals: bool | None,
    scenario: ScenarioLike | None,
) -> tuple[Path, str]:
    """Do what `report` does. Returns the path, and why the page lacks some figures, if it does."""
    if not isinstance(results, Results):
        if (Path(results) / "study.toml").is_file():
            raise InputError(f"'{results}' is a field study: use abm.Study(folder).report().")
        results = load(results)
    if individuals not in (None, True, False):
        raise InputError(f"individuals must be True, False or None; got {individuals!r}.")
    real = disclosure.may_be_real(results)
    individuals = not real if individuals is None else individuals
    chosen = disclosure.relabelled(GridPoint(results, at), individuals)
    if out is None:
        out = (results.folder or new_folder(results.manifest["scenario"])) / "report.html"
    path = claim_page(out)

    subject = Subject(chosen, Description.of(results), individuals, scenario)
    runs = chosen.results.runs.assign(**chosen.labels)
    found = standings.verdicts(runs, chosen.grid, chosen.measure())
    page = Page(results.manifest["scenario"], _lead(chosen, found), about.facts(chosen))
    page.subtitle = next(iter(subject.description.paragraphs), "")
    _privacy_notice(page, real, individuals)
    _missing_runs(page, chosen.results, individuals)
    about.simulated(page, subject)
    if chosen.grid:
        points.every_point(page, subject, found)
    else:
        points.detail(page, subject)
    about.method(page, subject)
    return page.write(path), "" if subject.census else subject.everybody.obstacle


def _lead(chosen: GridPoint, found: list[standings.Verdict]) -> str:
    if chosen.grid:
        said = [
            f"The sweep varied {listed(chosen.grid)}, and each choice of values is called a point.",
            conclusions.of_sweep(found),
        ]
    else:
        rivals = len(found[0].ranking)
        compared = f"This compares {rivals} learners, which are ways of choosing the rule."
        said = [compared if rivals > 1 else "", conclusions.of_point(found[0], show)]
    return " ".join(filter(None, [*said, IN_SHORT[chosen.measure()]]))


def _privacy_notice(page: Page, real: bool, individuals: bool) -> None:
    why = "The agents may come from a table of real people"
    if real and individuals:
        page.text(f"{why}, and this page holds their records. Share it with care.", warning=True)
    elif not individuals:
        page.text(
            f"{why + ', so this' if real else 'This'} page holds aggregates only. Individuals were"
            f" left out, and with them groups of fewer than {disclosure.FEWEST} people, and any"
            " statistics, collectors, settings and error messages that could hold a record."
            f" {ASK}"
        )


def _missing_runs(page: Page, results: RunTables, individuals: bool) -> None:
    """What is missing comes before any figure that lacks it."""
    failures = results.failures
    planned = results.manifest["planned"]
    causes = {"failed": len(failures), "not done": planned - len(results.runs) - len(failures)}
    if missing := " and ".join(f"{n:,} {cause}" for cause, n in causes.items() if n > 0):
        page.text(f"Of {planned:,} runs, {missing}. This report leaves them out.", warning=True)
    if len(failures):
        shown = failures.drop(columns=["run", "seed"]).assign(error=failures["error"].str[:500])
        if not individuals:  # an error may quote a row
            shown = shown.drop(columns="error")
        page.table(*capped(shown), folded="The runs that failed")
