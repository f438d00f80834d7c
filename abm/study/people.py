"""Reading a table of people, and telling who they are."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.errors import InputError
from abm.study.settings import Settings
from abm.tables import Source, header, labels, place, read_table
from abm.tables.text import as_text


def read(source: Source, settings: Settings, *expect: str) -> pd.DataFrame:
    """A user's table, in which to `expect` some columns beside the id."""
    named = [settings.id, *filter(None, [settings.group])]
    text = [*named, *(settings.categories or ())]
    table = read_table(source, text=text, expect=[*named, *expect], decimal=settings.decimal)
    pa.default_memory_pool().release_unused()  # or the file's text weighs on all that follows
    if table.empty:
        raise InputError(f"{table.attrs['source']} has no rows.")
    return table


def ids(table: pd.DataFrame, name: str) -> pa.Array:
    """Everybody's id, once each."""
    found = labels(table, name)
    rounded = pc.index(pc.match_substring_regex(found, r"^\d([.,]\d+)?[eE]\+\d\d$"), True).as_py()
    if rounded >= 0:
        raise InputError(
            f"{place(table, rounded, name)}: {found[rounded].as_py()!r} is a long id that a"
            " spreadsheet has rounded. Export the ids again, as text."
        )
    codes = found.dictionary_encode().indices.to_numpy()
    if (repeats := codes != np.arange(len(codes))).any():
        row = int(repeats.argmax())
        raise InputError(
            f"{place(table, row, name)}: {found[row].as_py()!r} is also in row"
            f" {table.index[codes[row]]}. Keep one row for each person."
        )
    return found


def positions(table: pd.DataFrame, name: str, roster: pa.Array) -> Array:
    """Where each row's person stands in the roster."""
    named = labels(table, name)
    found = pc.index_in(named, roster)
    if found.null_count or np.bincount(found).max() > 1:
        ids(table, name)  # names a repeated or rounded id
    if found.null_count:
        row = pc.index(found.is_null(), True).as_py()
        stranger = named[row].as_py()
        alike = roster.filter(
            pc.equal(
                _as_spreadsheet_number(roster), _as_spreadsheet_number(named[row : row + 1])[0]
            )
        )
        hint = f" The roster has {alike[0].as_py()!r}: keep ids as text." if len(alike) else ""
        more = f" ({found.null_count:,} ids are not)" if found.null_count > 1 else ""
        raise InputError(
            f"{place(table, row, name)}: {stranger!r} is not in this wave's roster{more}.{hint}"
        )
    return found.to_numpy()


def _as_spreadsheet_number(cells: pa.Array) -> pa.Array:
    """What is left of an id once a spreadsheet has taken it for a number."""
    return pc.replace_substring_regex(pc.utf8_lower(cells), r"^[+0]+|\.0$", "")


def find(wanted: pa.Array, among: pa.Array) -> Array:
    """The position of each id that is `wanted`, or −1 for one that is not `among` the others."""
    return pc.index_in(wanted, among).fill_null(-1).to_numpy()


def fold(word: object) -> str:
    """A group, a category's value or an arm, without what differs only in how it was typed."""
    text = header(unicodedata.normalize("NFKC", str(word)))
    return text.rstrip(".") or text


def folded(column: pd.Series) -> pa.Array:
    """`fold` of each cell that is not blank."""
    cells = as_text(column).dictionary_encode()
    words = pa.array(map(fold, cells.dictionary.to_pylist()), cells.dictionary.type)
    return words.take(cells.indices)
