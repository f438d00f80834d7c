"""Where the first release's output is kept, and how today's is compared with it."""

import json
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"

ROUNDING = 1e-8
"""The share of a column's largest value by which two machines may differ. Across kernels of
OpenBLAS, NumPy and Numba the most that was seen is 1e-10."""
SINGLE_PRECISION = 1e-6
"""The same for the quantiles of scores, which are kept in single precision."""


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write(path, entries):
    """One entry a line, so that a diff names the entries that changed."""
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def columns(table):
    """A DataFrame as a dict of lists, with None for a missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("list")


def assert_same(table, released, tolerance=ROUNDING):
    """`table` has each of the `released` columns, with the same values. It may have more."""
    assert [name for name in released if name not in table] == []
    for name, then in released.items():
        now = columns(table[[name]])[name]
        if any(isinstance(value, str | dict) for value in then):
            assert now == then, name
            continue
        now, then = np.array(now, float), np.array(then, float)
        share = max(tolerance, SINGLE_PRECISION) if name.startswith("score_q") else tolerance
        # A column that is zero but for rounding has no scale of its own.
        scale = np.abs(then[np.isfinite(then)]).max(initial=1e-3)
        np.testing.assert_allclose(now, then, rtol=0, atol=share * scale, err_msg=name, strict=True)
