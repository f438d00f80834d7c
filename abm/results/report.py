"""The report of a run or a sweep: one HTML file that works offline."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from abm._io.page import Page, claim_page, panel, show, styled
from abm.errors import InputError
from abm.results import disclosure, plots
from abm.results import report_tables as tables
from abm.results.allocations import ACCEPT_OR_REJECT, statistics_of
from abm.results.explorer import explorer_data
from abm.results.locks import new_folder
from abm.results.plots.agents import bars_size, draw_admitted, most_gamed
from abm.results.plots.choice import PATHS, GridPoint, GridValues, has, is_loss
from abm.results.plots.drawing import colours, words
from abm.results.plots.paths import most_varied, statistic_columns
from abm.results.plots.summaries import varied
from abm.results.records import KEYS
from abm.results.store import Results, load
from abm.results.tables import RunTables
from abm.scenario.statistics import BY, VIOLATION
from abm.simulation.burden import by_group
from abm.simulation.collectors import ESTIMATES, QUANTILES, RESERVED

PANELS = 12
"""The most figures of one kind."""
PAYS = (
    "The same, averaged over periods. Gaming is the rise in score that is not real, and"
    " improvement the rise that is."
)
ASK = "To include them, run abm report with --individuals, or abm.report with individuals=True."


def report(
    results: Results | str | Path,
    out: str | Path | None = None,
    *,
    at: GridValues = None,
    individuals: bool | None = None,
) -> Path:
    """Write the report of a run or a sweep: one HTML file that works offline.

    Args:
        results: `Results`, or the folder of a run or a sweep.
        out: The file to write. By default report.html in the results' folder, or in a new folder
            under outputs/ if they have none.
        at: The point of a sweep's grid whose paths and agents are drawn; by default the first.
        individuals: Whether the page holds single agents. By default it does only if they are known
            to be made up: where they may come from a table of real people, it holds aggregates.

    Returns:
        The path of the file.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3, trace=0)
        abm.report(results, "pricing.html")
    """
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

    page = Page(results.manifest["scenario"], tables.headline(chosen), _facts(chosen))
    _privacy_notice(page, real, individuals)
    _missing_runs(page, chosen.results, individuals)
    if chosen.grid:
        _grid(page, chosen)
    _comparison(page, chosen)
    _paths(page, chosen, individuals)
    if chosen.stored and individuals:
        _agents(page, chosen)
    elif chosen.stored:
        _aggregates(page, chosen)
    _collectors(page, chosen, individuals)
    if individuals:
        _explorer(page, chosen)
    _method(page, chosen, individuals)
    return page.write(path)


def _privacy_notice(page: Page, real: bool, individuals: bool) -> None:
    why = "The agents may come from a table of real people"
    if real and individuals:
        page.text(f"{why}, and this page holds their records. Share it with care.", warning=True)
    elif not individuals:
        page.text(
            f"{why + ', so this' if real else 'This'} page holds aggregates only. Individuals were"
            f" left out, and with them groups of fewer than {disclosure.FEWEST} people, and any"
            f" collectors, settings and error messages that could hold a record. {ASK}"
        )


def _facts(chosen: GridPoint) -> dict[str, Any]:
    runs = chosen.results.runs
    facts: dict[str, Any] = {}
    for name, column in (("Agents a period", "agents"), ("Periods", "periods")):
        facts[name] = " to ".join(map(show, dict.fromkeys(runs[column].agg(["min", "max"]))))
    facts |= {"Learners": runs["learner"].nunique(), "Replicates": runs["replicate"].nunique()}
    if chosen.grid:
        facts |= {"Grid points": len(chosen.labels.drop_duplicates()), "Runs": len(runs)}
    manifest = chosen.results.manifest
    return facts | {"Seed": str(manifest["seed"]), "Run on": manifest["created"][:10]}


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
        page.table(*tables.capped(shown), folded="The runs that failed")


def _grid(page: Page, chosen: GridPoint) -> None:
    keys, measure = varied(chosen), chosen.measure()
    page.section("Across the grid")
    page.table(tables.grid_summary(chosen), "Means over replicates, then over the grid's points.")
    held = f" Keys that a figure does not vary stay at {chosen.name}."
    page.figures(
        *(_panel_of(plots.sensitivity, chosen, key) for key in keys[:PANELS]),
        key=_key(chosen, chosen.results.runs),
        caption="Means over replicates, with 95% intervals where there are several."
        + held * (len(keys) > 1),
    )
    learners = chosen.across(*keys[:2])["learner"].unique() if len(keys) > 1 else [None]
    shown = [name for name in learners if name != "oracle" or not is_loss(measure)] or learners
    page.figures(
        *(_panel_of(plots.heatmap, chosen, learner=name) for name in shown[:PANELS]),
        caption="Darker is worse, on one scale for all learners." + held * (len(keys) > 2),
    )
    page.table(*tables.capped(tables.cells(chosen)), folded="Every point and learner")


def _comparison(page: Page, chosen: GridPoint) -> None:
    page.section("Comparison")
    if chosen.grid:
        page.text(
            f"This section and those after it are about one point of the grid: {chosen.name}."
            " The option --at picks another."
        )
    if chosen.runs["replicate"].nunique() > 1:
        caption = "Means over replicates, above their 95% intervals. Differences are paired: within"
        caption += " a replicate, all learners faced the same people."
    else:
        caption = "One replicate gives no intervals: run with --replicates to get them."
    page.table(tables.comparison(chosen), f"{caption} {tables.glossary(chosen.runs)}")


def _paths(page: Page, chosen: GridPoint, individuals: bool) -> None:
    periods, key = chosen.periods, _key(chosen, chosen.runs)
    page.section("Paths")
    names = chosen.results.manifest["parameters"]
    every, shown = most_varied(periods, names, None), most_varied(periods, names, 8)
    columns = [f"param_{name}" for name in shown]
    # A scenario's own statistic may be a mean over very few people.
    statistics = statistics_of(chosen.runs.iloc[0], declared=individuals)
    columns += statistic_columns(periods, statistics[:PANELS])
    columns += [c for c in ("regret", "deployed_regret") if has(periods, c)]
    columns.append("realised_objective")

    notes = ["The rule that each learner published, and how it did."]
    if (replicates := chosen.runs["replicate"].nunique()) > 1:
        first = f"the first {PATHS}" if replicates > PATHS else replicates
        notes.append(f"Lines are means of {first} replicates, and bands hold their middle 80%.")
    if statistics:
        notes.append("A statistic is a public number that comes of what everybody did.")
    if len(shown) < len(every):
        notes.append(f"Of {len(every)} parameters, these {len(shown)} move most.")
    if has(periods, "regret") and periods["regret"].isna().any():
        notes.append("The oracle scored a sample of the periods.")
    page.figures(
        *(_panel_of(plots.path, chosen, c) for c in columns), key=key, caption=" ".join(notes)
    )


def _agents(page: Page, chosen: GridPoint) -> None:
    agents, period = chosen.agents(chosen.best), chosen.stored[-1]
    if not (features := most_gamed(agents)):
        return _who_got_what(page, chosen, chosen.pooled(), individuals=True)
    page.section("Manipulation")
    figures = [_panel_of(plots.features, chosen, name, keep=True) for name in features[:8]]
    caption = (
        f"{len(agents):,} agents, drawn at random from period {period:,} of one run of"
        f" {chosen.best}. Those on the diagonal told the truth."
    )
    if len(figures) < len(features):
        caption += f" Of {len(features)} features, these {len(figures)} are gamed most."
    page.figures(*figures, _panel_of(plots.scores, chosen, keep=True), caption=caption)
    _who_got_what(page, chosen, chosen.pooled(), individuals=True)


def _aggregates(page: Page, chosen: GridPoint) -> None:
    """What `_agents` shows, in means alone."""
    agents, pooled = chosen.agents(chosen.best), chosen.pooled()
    if disclosure.people(chosen, agents).sum() < disclosure.FEWEST:
        return
    page.section("Manipulation")
    caption = (
        f"Over {len(agents):,} agents, drawn at random from period {chosen.stored[-1]:,} of one run"
        f" of {chosen.best}."
    )
    page.table(*tables.capped(tables.features(agents), caption))
    apart = pooled["group"].isin(disclosure.large_groups(chosen))
    merged = pooled.assign(group=pooled["group"].where(apart, disclosure.OTHERS))
    _who_got_what(page, chosen, merged, individuals=False)


def _who_got_what(page: Page, chosen: GridPoint, pooled: pd.DataFrame, individuals: bool) -> None:
    tiers, size = chosen.tiers(pooled), bars_size(len(chosen.learners))
    page.section("Who got in" if tiers else "Who got what")
    figures = [draw_admitted(pooled, tiers, panel(size))] if tiers else []
    if individuals:  # each step of these curves is one agent's value
        columns = ["manipulation"] if len(tiers) == 2 else ["treatment", "manipulation"]
        figures += [plots.distribution(chosen, column, ax=panel(size)) for column in columns]
    if figures:
        page.figures(*figures)
    caption = (
        f"Means over the stored agents of period {chosen.stored[-1]:,}: a sample, so they are"
        " estimates."
    )
    if tiers and tiers != ACCEPT_OR_REJECT:
        caption += f" To get in is to get a treatment above {show(tiers[0])}."
    if tiers:
        cutoff = "cutoff" if len(tiers) == 2 else "lowest cutoff"
        caption += f" An agent got in by manipulating if the honest score was below the {cutoff}."
    page.table(*tables.capped(tables.groups(chosen, pooled), caption))


def _explorer(page: Page, chosen: GridPoint) -> None:
    page.section("Explorer")
    if chosen.stored:
        page.text("Choose a heading to sort the agents, and a row to read that agent's story.")
        page.include("explorer.html", data=explorer_data(chosen))
    else:
        page.text(
            "These results hold no agents. The command abm trace can still rebuild any of them."
        )


def _collectors(page: Page, chosen: GridPoint, individuals: bool) -> None:
    periods = chosen.periods
    ours = {*RESERVED, *KEYS, *chosen.statistics, *(f"score_q{share}" for share in QUANTILES)}
    ours |= {VIOLATION + name for name in ("cutoff", *chosen.statistics)}
    names = most_varied(periods, [], None)
    ours |= {f"{kind}_{name}" for kind in ("param", *ESTIMATES) for name in names}
    numbers = periods.select_dtypes(["number", "bool"])
    columns = [column for column in numbers if column not in ours and has(periods, column)]
    if (paid := by_group(periods)) is not None:
        if not individuals:
            groups = paid.index.get_level_values("group")
            large = disclosure.large_groups(chosen, set(groups) - {"everyone"})
            paid = paid[groups.isin(["everyone", *large])]
        columns = _who_pays(page, chosen, paid, columns)
    if not columns or not individuals:  # a collector may record a maximum, or one agent's value
        return
    page.section("Collectors")
    caption = "What the scenario's own collectors recorded, period by period."
    if len(columns) > PANELS:
        caption += f" These are the first {PANELS} of {len(columns)} columns."
    figures = (_panel_of(plots.path, chosen, column) for column in columns[:PANELS])
    page.figures(*figures, key=_key(chosen, chosen.runs), caption=caption)
    page.table(*tables.capped(tables.collected(periods, columns), "Means in the last period."))


@styled()
def _who_pays(page: Page, chosen: GridPoint, paid: pd.DataFrame, columns: list[str]) -> list[str]:
    """Show the columns of a `WhoPays` collector, and return the others."""
    prefixes = (c.removesuffix("gaming") for c in chosen.periods if c.endswith("_gaming"))
    prefix = next(p for p in prefixes if f"{p}manipulation" in chosen.periods)
    page.section("Who pays")
    figures = []
    for measure in paid:
        if prefix + measure in columns and chosen.periods[prefix + measure].nunique() > 1:
            figures.append(_panel_of(plots.path, chosen, prefix + measure))
            figures[-1].set_title(words(measure))
    caption = "Means over the agents to whom each measure applies."
    page.figures(*figures, key=_key(chosen, chosen.runs), caption=caption)
    page.table(*tables.capped(tables.by_learner(chosen, paid.rename(columns=words)), PAYS))
    return [c for c in columns if c.removeprefix(prefix).partition(BY)[0] not in paid]


def _method(page: Page, chosen: GridPoint, individuals: bool) -> None:
    manifest = chosen.results.manifest

    def shown(value: Any) -> str:
        value = disclosure.setting(value, chosen.results, individuals)
        return "none" if value is None else show(value, 10)

    page.section("How it was made")
    rows = [
        (name, shown(value))
        for name, value in manifest["settings"].items()
        if name not in chosen.grid
    ]
    rows += [(f"{key} (grid)", ", ".join(chosen.values(key))) for key in chosen.grid]
    for learner in chosen.results.runs["learner"].unique():
        settings = manifest["learners"].get(learner, {}).items()
        fixed = [f"{k} = {shown(v)}" for k, v in settings if f"{learner}.{k}" not in chosen.grid]
        rows += [(learner, "; ".join(fixed))] * bool(fixed)
    if file := manifest["file"]:
        name = PureWindowsPath(file["path"]).name  # which knows either system's separator
        rows.append(("scenario file", f"{name}, SHA-256 {file['sha256'][:16]}…"))
    rows.append(("versions", ", ".join(" ".join(pair) for pair in manifest["versions"].items())))
    page.table(pd.DataFrame(rows, columns=["Setting", "Value"]))


def _panel_of(
    plot: Callable[..., Axes], *arguments: Any, keep: bool = False, **options: Any
) -> Axes:
    """A panel of the page. Unless `keep`, its legend gives way to the key above the panels."""
    axes = plot(*arguments, **options, ax=panel())
    if not keep and (own := axes.get_legend()):
        own.remove()
    return axes


def _key(chosen: GridPoint, runs: pd.DataFrame) -> dict[str, str]:
    palette = colours(chosen.results.runs["learner"])
    return {name: palette[name] for name in runs["learner"].unique()}
