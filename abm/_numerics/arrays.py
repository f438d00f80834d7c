"""Array conventions. The agent axis is always last, so `skill[0]` is one feature of everybody."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

type Vector = NDArray[np.float64]
"""The annotation of an agent's field that holds one value per feature."""

TILE = 1024
"""So many agents stay in the nearest cache while a kernel passes over them again and again."""

_LISTS = (list, tuple)


def column(value: Any) -> Any:
    """A list means one value per feature, each a number or a column: stand it up, to broadcast
    over (features, agents)."""
    return (
        np.asarray(stacked(value), float).reshape(len(value), -1)
        if isinstance(value, _LISTS)
        else value
    )


def stacked(value: Any) -> Any:
    """A list of columns, one per feature, as an array. A number among them holds for everybody."""
    if not isinstance(value, _LISTS):
        return value
    if len({getattr(item, "shape", ()) for item in value}) < 2:
        return np.array(value)
    items = list(map(np.asarray, value))
    shapes = {item.shape for item in items} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    found = np.empty((len(items), *shape), np.result_type(*items))
    for place, item in enumerate(items):  # far quicker than broadcasting each
        found[place] = item
    return found


def positions(who: slice | Array) -> Array:
    """The places in a batch that `who` stands for."""
    return np.arange(who.start, who.stop) if isinstance(who, slice) else who


def for_kernel(array: Array, dtype: Any = float) -> Array:
    """Contiguous and read-only: a compiled function is compiled again for any other layout."""
    array = np.ascontiguousarray(array, dtype)
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def read_only(array: Array) -> Array:
    """A view that cannot be written through."""
    view = array.view()
    view.setflags(write=False)
    return view


@functools.lru_cache(maxsize=64)
def same_for_all(value: float, shape: int | tuple[int, ...]) -> Array:
    """`value` for every agent: read-only, and without memory of its own."""
    return np.broadcast_to(value, shape)


def constant(value: float, agents: int) -> Array:
    """As `same_for_all`, for a value that is unlikely to come again."""
    return np.ndarray(agents, float, np.float64(value), strides=(0,))


def plain(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"
