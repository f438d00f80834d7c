"""The options that the commands of `abm study` share, and reading numbers from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abm.cli import output
from abm.errors import InputError

if TYPE_CHECKING:
    from abm.study import Study

Folder = Annotated[Path, typer.Option("--study", "-s", help="The study's folder.")]
Table = Annotated[Path, typer.Argument(help="A CSV, xlsx or Parquet file.")]
Learner = Annotated[str, typer.Option("--learner", "-l", help="A name from `abm list`.")]
SameAnswers = Annotated[
    bool,
    typer.Option("--same-answers", help="These answers are new, though they repeat earlier ones."),
]


def option(about: str) -> Any:
    return typer.Option(help=about)


@contextmanager
def opening(folder: Path) -> Iterator["Study"]:
    from abm.study import Study

    with output.users_code():
        yield Study(folder)


def has_fraction(text: str) -> bool:
    return "/" in text and not any(map(str.isalpha, text))


def numbers(text: str | None, name: str) -> list[float] | None:
    """Numbers separated by commas, of which any may be a fraction."""
    if text is None:
        return None
    try:
        parts = text.strip("[]()").split(",")
        return [float(Fraction(part) if "/" in part else part) for part in parts]
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{name} takes numbers separated by commas; got '{text}'.") from None


def one_or_more(text: str | None, name: str) -> Any:
    found = numbers(text, name)
    return found[0] if found and len(found) == 1 else found
