"""Pieces of sentences."""

import math
from collections.abc import Sequence


def listed(names: Sequence[str], limit: float = math.inf) -> str:
    """The `names` as in "a, b and c", with a count in place of those past the `limit`."""
    if len(names) > limit:
        names = [*names[: int(limit)], f"{len(names) - int(limit):,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    """As in "1 point" and "1,500 points"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: str) -> str:
    """A piece of a docstring as plain prose."""
    return " ".join(text.split()).replace("`", "")


def first_paragraph(docstring: str) -> str:
    return one_line(docstring.partition("\n\n")[0])
