"""Printing: tables and JSON on standard output, progress on standard error."""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from itertools import zip_longest
from typing import Any

from abm.cli.encoding import as_printed
from abm.errors import InputError

LONGEST_WORD = 20
"""A longer word in a cell, such as a path, may be broken across lines."""


def print_json(value: Any) -> None:
    from abm._numerics.arrays import plain

    print(json.dumps(plain(value), indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Cells are printed as text, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    names = [as_printed(header) for header in headers]
    cells = [[as_printed(show(cell)) for cell in row] for row in rows]
    columns = []
    for name, *below in zip_longest(names, *cells, fillvalue=""):
        words = [word for word in " ".join(below).split() if len(word) <= LONGEST_WORD]
        width = max(map(len, [*name.split(), *words]), default=0)
        columns.append(Column(Text(name), overflow="fold", min_width=width))
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else 160)
    if title:
        console.print(Text(title, style="bold"))
    console.print(table, crop=False)


def show(value: Any, error: float = math.nan, digits: int = 6) -> str:
    """A number, with its standard error if it has one; or a list of numbers; or anything."""
    if isinstance(value, float):
        if math.isnan(value):
            return "n/a"
        spread = f" ± {_rounded(error, 2)}" if error > 1e-12 * abs(value) else ""
        return _rounded(value, digits) + spread
    if isinstance(value, list | tuple) or getattr(value, "ndim", False):
        return ", ".join(show(item, digits=digits) for item in value)
    return str(value)


def interval(low: float, high: float) -> str:
    """With enough digits to tell its ends apart."""
    ends = [(show(low, digits=digits), show(high, digits=digits)) for digits in range(4, 10)]
    return " to ".join(next((pair for pair in ends if pair[0] != pair[1]), ends[0]))


def _rounded(value: float, digits: int) -> str:
    """To so many significant digits, but with every digit before the point."""
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e12 else text


@contextmanager
def users_code() -> Iterator[None]:
    """Whatever a user's code prints goes to standard error, which keeps `--json` clean. That holds
    for a compiled library or a program that it starts, too."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as leaving:
        raise InputError(f"Your code called exit({leaving.code!r}).") from leaving
    except KeyboardInterrupt as interrupt:
        for note in getattr(interrupt, "__notes__", ()):  # what was saved; Typer would drop it
            print(note, file=sys.stderr)
        raise
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def working() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of (label, done, total) that shows progress and the time left."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), "{task.percentage:3.0f}%", TimeRemainingColumn())
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task("starting", total=None)
    pause = 0.1 if console.is_terminal else 5.0
    shown = -math.inf
    first: list[float] = []  # the time and the work at the first news, since start-up is no guide

    def update(label: str, done: int, total: int) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= pause:
            shown = now
            bar.update(task, description=label, completed=done, total=total)
            if not console.is_terminal:
                first[:] = first or (now, done)
                pace = (now - first[0]) / max(done - first[1], 1)
                eta = f", about {pace * (total - done):.0f} s left" if done > first[1] else ""
                print(f"{label}: {done / total:.0%}{eta}", file=sys.stderr)

    with users_code(), bar if console.is_terminal else nullcontext():
        yield update
