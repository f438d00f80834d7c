"""The sections about people. Every figure in them is over everybody, in the same periods."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from abm._io.page import Cell, Page, legend, panel, show, styled
from abm.results import disclosure
from abm.results.allocations import ACCEPT_OR_REJECT
from abm.results.census import DISTANCES, TIER, Census, in_words
from abm.results.plots.agents import bars_size, draw_admitted, draw_feature, draw_scores
from abm.results.plots.drawing import line_style
from abm.results.report import glossary
from abm.results.report.cells import about_intervals, capped, over_replicates
from abm.results.report.paths import plot
from abm.results.report.subject import Subject
from abm.results.wording import listed
from abm.simulation.burden import EVERYONE, by_group, columns_of

FEATURES = 8
SWING = 0.1
"""A share that typically changes by this much from one period to the next is said to swing."""


def people(page: Page, subject: Subject) -> None:
    if not subject.census_budget:
        page.text("This page has no room to count this point's agents: abm report --at does.")
    elif not (census := subject.census):
        page.section("Who got what")
        page.text(
            "Who manipulated and who got what cannot be shown, since they are counted over"
            " everybody, and these results do not hold everybody. The agents could not be rebuilt:"
            f" {subject.obstacle}",
            warning=True,
        )
    elif subject.may_describe(census.latest):
        _who_got_what(page, subject, census)
        _manipulation(page, subject, census)
    _who_pays(page, subject)


def _cells(subject: Subject, census: Census) -> pd.DataFrame:
    """The cells of each learner and group, under the names of the census's measures."""
    keys = ["learner", "group", "replicate"]
    means = census.means(keys, _merged(subject, census))
    if len(groups := sorted(means.index.unique("group"))) > 1:
        together = census.means(keys, dict.fromkeys(census.totals.index.unique("group"), EVERYONE))
        means = pd.concat([together, means.drop(index=EVERYONE, level="group", errors="ignore")])
    tiers = [name for name in means if name.startswith(TIER)]
    names = ["got_in", "gamed_in", *tiers, "opted_out", "moved", "manipulation"]
    if not census.least_moves:
        names = [name for name in names if name not in ("gamed_in", "moved", "manipulation")]
    if census.tiers != ACCEPT_OR_REJECT:  # or the mean treatment would repeat the share who got in
        names.append("treatment")
    names += [name for name in means if name.startswith("outcome")]
    if census.least_moves:
        names += ["cost", "gain"]
    table = over_replicates(means[[n for n in names if n in means]], {*glossary.SHARES, *tiers})
    return _in_order(table, subject, groups)


def _who_got_what(page: Page, subject: Subject, census: Census) -> None:
    page.section("Who got in" if census.tiers else "Who got what")
    merged = _merged(subject, census)
    if census.tiers and not subject.brief:
        means = census.means(["learner", "group"], merged)
        axes = panel(bars_size(len(subject.chosen.learners)))
        page.figures(draw_admitted(axes, means, f"all agents of {in_words(census.periods)}"))
    table = _cells(subject, census)
    explained = {name: _explained(name, subject, census) for name in table}
    _table(page, subject, table, explained)
    if swings := _swings(census, merged):
        page.text(f"These means hide swings. {swings}", warning=True)


def _swings(census: Census, merged: dict[str, str]) -> str:
    """A sentence on each learner whose agents fare very differently from one period to the next."""
    what = {"gamed_in": "got in by manipulating", "got_in": "got in", "moved": "manipulated"}
    means = census.means(["learner", "group", "replicate", "period"], merged)
    said: dict[str, str] = {}
    for name, ((learner, group), own) in product(
        means.columns.intersection(list(what), sort=True), means.groupby(["learner", "group"])
    ):
        # Sampling alone moves a share by less than one over the root of the number of agents.
        chance = 3 / np.sqrt(own["agents"].mean())
        if own[name].groupby("replicate").diff().abs().median() > max(SWING, chance):
            whom = f"the group {group}" if means.index.unique("group").size > 1 else "agents"
            low, high = own[name].min(), own[name].max()
            said.setdefault(
                learner,
                f"Under {learner}, the share of {whom} who {what[name]} swings between {low:.0%}"
                f" and {high:.0%} from period to period.",
            )
    return " ".join(said.values())


def _manipulation(page: Page, subject: Subject, census: Census) -> None:
    best, label = subject.chosen.best, subject.description.label
    if not (features := census.most_gamed(best)):
        return
    page.section("Manipulation")
    features = features[: FEATURES if subject.brief else None]
    means = census.means(["learner", "replicate"])
    changed = over_replicates(means.filter(regex="^changed_"), set(means.columns))
    overall = census.means(["learner"]).loc[best]
    table = pd.DataFrame({"Feature": map(label, features)})
    for learner in subject.chosen.learners:
        table[f"Changed under {learner}"] = [changed.at[learner, f"changed_{f}"] for f in features]
    table[[f"Mean truth under {best}", f"Mean report under {best}"]] = [
        _category_shares(subject, census, name)
        if name in census.categories
        else [Cell(overall.get(f"{side}_{name}")) for side in ("true", "report")]
        for name in features
    ]
    caption = (
        f"The share who changed each feature by {glossary.LEAST_MOVE}, over"
        f" {subject.whom}. The most gamed come first."
    )
    if census.categories:
        caption += (
            " Any change of a category counts, and in place of its means are the shares of agents"
            " in the category that gains most by the changes."
        )
    page.table(*capped(table, caption))
    if subject.brief or not subject.individuals:  # a dot, or a curve's end, is one agent
        return
    dots = census.dots[census.dots["learner"] == best]
    figures = [
        draw_feature(panel(), dots, name, label(name), census.categories.get(name, ()))
        for name in features[:FEATURES]
    ]
    caption = (
        f"The dots are {len(dots):,} agents under {best}, drawn at random from all of"
        f" {in_words(census.periods)} in one replicate. Those on the diagonal told the truth."
    )
    if len(figures) < len(features):
        caption += f" Of {len(features)} features, these {len(figures)} are gamed most."
    figures.append(draw_scores(panel(), dots, census.tiers))
    if any(shares[0] > 0 for shares in census.moved_at_least.values()):
        figures.append(_distances(subject, census))
        caption += " The curves are over everybody."
    page.figures(*figures, caption=caption)


def _category_shares(subject: Subject, census: Census, feature: str) -> list[Cell]:
    """The true and the reported share of the category that gains most, if any does."""
    truly, reported = census.in_categories[subject.chosen.best, feature]
    code = int(np.argmax(reported - truly))
    members = census.latest[census.latest[f"true_{feature}"] == code]
    # A rare category, such as a postcode, could point to a person.
    if reported[code] <= truly[code] or not subject.may_describe(members):
        return [Cell(""), Cell("")]
    name = f"in {census.categories[feature][code]}"
    return [Cell(shares[code], name, shown=f"{shares[code]:.1%}") for shares in (truly, reported)]


@styled()
def _distances(subject: Subject, census: Census) -> Axes:
    axes, curves = panel(), census.moved_at_least
    shares = np.max(list(curves.values()), axis=0)
    last = min(np.flatnonzero(shares)[-1] + 1, len(shares) - 1)
    shown = slice(max(last - 5 * 20, 0), last + 1)  # five powers of ten
    palette = subject.chosen.palette
    lines = {
        learner: axes.plot(DISTANCES[shown], own[shown], **line_style(learner, palette))[0]
        for learner, own in curves.items()
    }
    axes.set(title="Agents who moved at least so far", xscale="log")
    axes.set_xlabel("distance from the truth, on a log scale")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, lines, fontsize="small", loc="lower left")
    return axes


def _who_pays(page: Page, subject: Subject) -> None:
    """The columns of a `WhoPays` collector, but for those that the census has given already."""
    if (paid := by_group(subject.late_periods, ["learner", "replicate"])) is None:
        return
    if subject.census:
        paid = paid.drop(columns=["manipulation", "moved", "cost", "accepted"], errors="ignore")
    groups = [group for group in paid.index.unique("group") if group != EVERYONE]
    groups = sorted(subject.groups_to_show(groups))
    paid = paid[paid.index.isin([EVERYONE, *groups], "group")]
    paid = paid[[name for name in glossary.WHO_PAYS if name in paid]]
    page.section("Who pays")
    table = over_replicates(paid.reorder_levels(["learner", "group", "replicate"]), glossary.SHARES)
    explained = {name: glossary.WHO_PAYS[name] for name in table}
    more = {"Qualified": glossary.QUALIFIED} if "error" in table else {}
    _table(page, subject, _in_order(table, subject, groups), explained, more)
    periods = subject.chosen.periods
    titles = {
        column: explained[measure][0]
        for column, (measure, group) in columns_of(periods).items()
        if group == EVERYONE and measure in explained and periods[column].std() > 1e-12
    }
    shares = {c for c, (measure, _) in columns_of(periods).items() if measure in glossary.SHARES}
    if not subject.brief:
        plot(page, subject, periods, titles, "The same measures by period.", None, shares)


def _table(
    page: Page,
    subject: Subject,
    table: pd.DataFrame,
    explained: dict[str, tuple[str, str]],
    more: dict[str, str] | None = None,
) -> None:
    """Cells by learner and group, above what each column means. A sole group goes unsaid."""
    several = len(table.index.unique("group")) > 1
    names = [
        subject.learner_cell(learner, group if several else "") for learner, group in table.index
    ]
    shown = table.rename(columns={name: heading for name, (heading, _) in explained.items()})
    shown.insert(0, "Learner and group" if several else "Learner", names)
    replicates = len({run["replicate"] for run in subject.scope[1]})
    page.table(*capped(shown, f"Means over {subject.whom}. {about_intervals(replicates)}"))
    page.terms(dict(explained.values()) | (more or {}), small=True)


def _explained(name: str, subject: Subject, census: Census) -> tuple[str, str]:
    """A measure's heading and meaning."""
    terms = subject.description.terms
    if name.startswith(TIER):
        tier = show(float(name.removeprefix(TIER)), 10)
        return f"Got {tier}", f"The share whose treatment was {tier}."
    if name.startswith("outcome_"):
        own = name.removeprefix("outcome_")
        return f"Outcome {own}", terms.get(own, glossary.PEOPLE["outcome"][1])
    heading, meaning = glossary.PEOPLE[name]
    if name == "moved":
        least = {feature: f"by {show(by)}" for feature, by in census.least_moves.items()}
        least |= dict.fromkeys(census.categories, "to another category")
        moves = [f"{feature} {move}" for feature, move in least.items()]
        meaning += f" ({listed(moves, FEATURES)})"
        meaning += ", or who got in by a smaller move." if census.tiers else "."
        meaning += " A real improvement counts too."
    elif name == "got_in" and subject.scenario:
        seats = subject.scenario.at(census.periods[-1]).allocation.capacity
        meaning += f" There are seats for {show(100 * seats, 3)}% of all agents." if seats else ""
    elif name in ("treatment", "outcome"):
        meaning = terms.get(name, meaning)
        if "opted_out" in census.totals:
            meaning += " The mean includes those who stayed away."
    return heading, meaning


def _merged(subject: Subject, census: Census) -> dict[str, str]:
    """The name under which the groups are shown that are too small to show apart."""
    groups = list(census.totals.index.unique("group"))
    return dict.fromkeys(set(groups) - set(subject.groups_to_show(groups)), disclosure.OTHERS)


def _in_order(table: pd.DataFrame, subject: Subject, groups: list[str]) -> pd.DataFrame:
    """The best learner's rows first, and everyone's before each group's."""
    learners = [each.learner for each in subject.chosen.verdict.standings]
    rows = [(name, group) for name in learners for group in dict.fromkeys([EVERYONE, *groups])]
    return table.loc[[row for row in rows if row in table.index]]
