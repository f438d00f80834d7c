"""The one reader of users' tables, and a writer whose files are safe to open in a spreadsheet."""

from abm.tables.columns import labels, numbers, place, require_columns
from abm.tables.headers import header
from abm.tables.reading import Source, read_table
from abm.tables.text import write_csv

__all__ = [
    "Source",
    "header",
    "labels",
    "numbers",
    "place",
    "read_table",
    "require_columns",
    "write_csv",
]
