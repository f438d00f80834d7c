"""One HTML file that works offline, and the house style of figures.

    page = Page("Title", "One sentence.", facts={"agents": 5000})
    page.section("Path", "A paragraph.")
    page.table(frame, caption="...")
    with styled():
        axes = panel()
        axes.plot(x, y)
    page.figures(axes, caption="...")
    page.write("report.html")

Every string given to a page is shown as text, and an absolute path in it as the file's name alone.
In a figure, pass users' text through `literal`.
"""

import base64
import io
import math
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.rcsetup import cycler

from abm._io.files import atomically
from abm.errors import InputError

INK, MUTED, FAINT = "#1c2430", "#667085", "#e6e9ef"
COLOURS = (
    *("#0b6fb8", "#d95f02", "#0f9b73", "#b5539c", "#d9a400"),
    *("#55b0e6", "#7a5230", "#6a51c9", "#c22b3d", "#7f9c1f"),
    *("#8a94a6", "#0a4f5c", "#f08fb4", "#f2a65a"),
)
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b8bfcc",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlecolor": INK,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "grid.color": FAINT,
    "grid.linewidth": 0.7,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "text.color": INK,
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.color": MUTED,
    "xtick.major.size": 0,
    "xtick.minor.size": 0,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
}
PANEL = (4.0, 3.0)
"""Inches. Three fit across a page, and one is still legible on a phone."""
PRINTED_COLUMNS = 10
"""As many as fit across a sheet. A row of a wider table is printed as a list of named values."""
MARK = '<meta name="generator" content="strategic-abm">'

_FOLDERS = re.compile(
    r"""
    (?<! [\w.<)\]}/\\] )                     # Not within a word, a fraction, a tag or a URL,
    (?: \w+:/{3,} (?:[A-Za-z]:/)?            # a root: that of a file's URL,
      | (?:\\{2,}\?\\+)? [A-Za-z]:[\\/]+     # a drive,
      | (?:\\{2,} | (?<!:)//) (?=\S)         # a server,
      | ~?/ (?= [^\s/][^/\n]*(?<!\s)/        # or a slash before a folder
              | [\w-]+\.[A-Za-z] )           # or before a file's name;
    )
    (?: (?!\s) (?: [^\\/:"'<>\n] | \b'\b )+  # then folders, with any spaces and apostrophes inside.
        (?<!\s) [\\/]+ (?=[^\s"'])
    )*
    """,
    re.VERBOSE,
)


@contextmanager
def styled() -> Iterator[None]:
    """Figures made inside this block, or by a function decorated with it, have the house style."""
    # Not rc_context, which would also undo what a notebook sets up when its first figure is made.
    before = {name: mpl.rcParams[name] for name in STYLE}
    mpl.rcParams.update(STYLE)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


@styled()
def panel(size: tuple[float, float] = PANEL) -> Axes:
    """The axes of a new figure, which pyplot does not keep alive."""
    return Figure(figsize=size).subplots()


def without_folders(text: str) -> str:
    """`text` with each absolute path, POSIX or Windows, cut down to its last name."""
    return _FOLDERS.sub("", text)


def literal(text: object, most: int = 40) -> str:
    """`text` as matplotlib must get it to draw it as it is, cut to `most` characters."""
    shown = "".join(each if each.isprintable() else " " for each in without_folders(str(text)))
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def legend(owner: Axes | Figure, entries: Mapping[Any, Artist], **options: Any) -> Legend:
    """A legend of users' names. They are set last, as matplotlib hides any that starts with `_`."""
    drawn = owner.legend(list(entries.values()), [" "] * len(entries), **options)
    for text, name in zip(drawn.get_texts(), entries, strict=True):
        text.set_text(literal(name))
    return drawn


def show(value: Any, digits: int = 4) -> str:
    """A cell's text: `digits` significant ones, but every digit before the point."""
    if value is None or value is pd.NA or (isinstance(value, Real) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Integral):
        return f"{value:,}".replace("-", "−")
    if isinstance(value, Real):
        number = float(value) + 0.0  # no negative zero
        whole = 10 ** (digits - 1) <= abs(number) < 1e12
        return (f"{number:,.0f}" if whole else f"{number:.{digits}g}").replace("-", "−")
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return ", ".join(show(item, digits) for item in value)
    return str(value)


@dataclass(frozen=True)
class Cell:
    """A table's cell with a smaller line under it, such as an interval, or a dot of colour."""

    value: Any
    note: str = ""
    colour: str = ""
    strong: bool = False
    shown: str = ""
    """The text, if the usual one for `value` will not do."""
    opens: int | None = None
    """Which of the parts of the page's `choice` a click on the cell shows."""


@dataclass
class Page:
    """A title, a lead sentence and a strip of facts; then whatever is added, in order."""

    title: str
    lead: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    blocks: list[dict[str, Any]] = field(default_factory=list, repr=False)
    subtitle: str = ""
    """What the page is about, for a reader who needs that before the lead."""
    scripts: list[str] = field(default_factory=list, repr=False)
    """The names of the scripts in `templates/` that its blocks need, each with its style sheet."""

    def section(self, title: str, *paragraphs: str) -> None:
        """Start a section, which the page's menu lists."""
        # The same title has the same anchor in each part of a `choice`.
        anchor = f"section-{zlib.crc32(title.encode(errors='replace')):x}"
        self.blocks.append({"kind": "section", "title": title, "anchor": anchor})
        for paragraph in paragraphs:
            self.text(paragraph)

    def text(self, text: str, warning: bool = False) -> None:
        self.blocks.append({"kind": "text", "text": text, "warning": warning})

    def terms(self, meanings: Mapping[str, str], small: bool = False) -> None:
        """Names, each beside what it means. `small` ones explain the table or figure above."""
        if meanings:
            self.blocks.append({"kind": "terms", "meanings": meanings, "small": small})

    def table(self, table: pd.DataFrame, caption: str = "", folded: str = "") -> None:
        """The columns of `table`, without its index. The first names the rows, and stays in sight
        on a narrow screen. `folded` hides the table behind that label, except in print."""
        rows = [
            [value if isinstance(value, Cell) else Cell(value) for value in row]
            for row in table.itertuples(index=False)
        ]
        numeric = [
            all(isinstance(c.value, Real | None) or not str(c.value) for c in cs)
            for cs in zip(*rows, strict=True)
        ]
        found: dict[str, Any] = {"headers": list(table.columns), "rows": rows, "numeric": numeric}
        found["wide"] = len(table.columns) > PRINTED_COLUMNS
        self.blocks.append({"kind": "table", "caption": caption, "folded": folded} | found)

    def figures(
        self, *drawn: Axes | Figure, caption: str = "", key: Mapping[Any, str] | None = None
    ) -> None:
        """Figures side by side, as many as the screen holds. `key` maps names to their colours."""
        images = [_image(each if isinstance(each, Figure) else each.figure) for each in drawn]
        self.blocks.append({"kind": "figures", "images": images, "caption": caption, "key": key})

    def charts(
        self, charts: Sequence[Mapping[str, Any]], caption: str, key: Mapping[Any, str]
    ) -> None:
        """Lines by period that the browser draws, which cost far less time and space than figures.

        A chart has a `title` and `lines`, each with a `colour`, `x` and `y`; and may have `levels`
        to mark on its vertical axis.
        """
        self.scripts.append("widgets")
        self.blocks.append({"kind": "charts", "charts": charts, "caption": caption, "key": key})

    def choice(self, label: str, parts: Sequence["Page"], shown: int = 0) -> None:
        """A menu of the titles of some `parts`, above the blocks of the one that is chosen."""
        self.scripts += ["widgets", *(name for part in parts for name in part.scripts)]
        self.blocks.append({"kind": "choice", "label": label, "parts": parts, "shown": shown})

    def include(self, template: str, **values: Any) -> None:
        """One of the files in `templates/`, which reads `values` as attributes of `block`."""
        self.blocks.append({"kind": "include", "template": template} | values)

    def html(self) -> str:
        import jinja2  # `abm run` draws a figure, and needs no page

        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("abm._io"),
            autoescape=True,
            # Markup, such as a script's data, is a subclass of str and must stay as it is.
            finalize=lambda value: without_folders(value) if type(value) is str else value,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["show"] = show
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        scripts = dict.fromkeys(self.scripts)
        return templates.get_template("page.html").render(page=self, scripts=scripts)

    def write(self, path: str | Path) -> Path:
        """Write the page. It may replace an earlier page, but no other file."""
        path = claim_page(path)
        with atomically(path) as draft:
            draft.write_text(self.html(), encoding="utf-8")
        return path


def claim_page(path: str | Path) -> Path:
    """Make sure that a page written to `path` would destroy nothing."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"'{path}' is a folder. Name a file, such as '{path / 'report.html'}'.")
    if path.exists():
        with path.open("rb") as existing:
            start = existing.read(500)
        if start and MARK.encode() not in start:
            raise InputError(f"'{path}' exists and is not a report, so it is not overwritten.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _image(figure: Any) -> dict[str, Any]:
    """An SVG inside an <img>, where its ids and styles cannot touch the page's."""
    svg = io.BytesIO()
    options: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "abm"}
    options["font.sans-serif"] = ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"]
    with mpl.rc_context(STYLE | options), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None})
    titles = (axes.get_title("left") or axes.get_title() for axes in figure.axes)
    return {
        "data": base64.b64encode(svg.getvalue()).decode(),
        "alt": "; ".join(filter(None, titles)).replace(r"\$", "$") or "Figure",
        "wide": figure.get_figwidth() > 1.5 * PANEL[0],
    }
