"""Taking agents apart into their fields, and putting them together again."""

from functools import cached_property, lru_cache
from typing import Any


def fields_of(agents: object) -> dict[str, Any]:
    """All that makes up the type, which what a `cached_property` has stored does not."""
    found, cached = vars(agents), _cached(type(agents))  # type: ignore[arg-type]
    return {name: found[name] for name in found if name not in cached} if cached else found


def assembled[A](kind: type[A], fields: dict[str, Any]) -> A:
    """Agents from fields that have been through `__init__` already, and must not go again."""
    agents = object.__new__(kind)
    vars(agents).update(fields)
    return agents


@lru_cache(maxsize=64)
def _cached(kind: type) -> set[str]:
    members = (member for owner in kind.__mro__ for member in vars(owner).items())
    return {name for name, it in members if isinstance(it, cached_property)}
