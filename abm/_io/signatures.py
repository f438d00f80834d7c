"""Mistakes in how a user defines a function, caught before it is called or silently ignored."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from abm.errors import InputError


def require_takes(what: str, function: Any, /, *arguments: str, **named: Any) -> None:
    if not _takes(function, *arguments, **named):
        has = f"it takes ({', '.join(_names(function))})" if callable(function) else "it is none"
        raise InputError(
            f"{what} must be a function of ({', '.join([*arguments, *named])}), but {has}."
        )


def require_takes_and_names(
    what: str, function: Any, arguments: Sequence[str], further: Collection[str]
) -> None:
    """As `require_takes`, but after its `arguments` the function may name any of `further`."""
    asked = required_names(function)[len(arguments) :] if callable(function) else ()
    if further and not set(asked) <= set(further):
        raise InputError(
            f"{what} must be a function of ({', '.join(arguments)}), and may then name any of"
            f" {', '.join(further)}; but it takes ({', '.join(_names(function))})."
        )
    require_takes(what, function, *arguments, **dict.fromkeys(asked if further else ()))


def required_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's arguments that have no default, in order."""
    hashable = type(function).__hash__ is not None
    return (_required_names if hashable else _required_names.__wrapped__)(function)


@functools.lru_cache(maxsize=1024)
def _required_names(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a compiled function need not say what it takes
        return ()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return tuple(parameter.name for parameter in named if parameter.default is parameter.empty)


def check_methods(
    kind: type, base: type, further: Mapping[str, Collection[str]] | None = None
) -> None:
    """Refuse a method of `base` with other arguments than its own and any `further` ones, or with a
    slip in its name. A helper with a similar name is told from a slip by being used."""
    hooks = {name: _names(it) for name, it in _methods(base).items() if not name.startswith("_")}
    unused = [name for name in hooks if getattr(kind, name) is getattr(base, name)]
    for name, method in _methods(kind).items():
        if name in hooks:
            what = f"{kind.__name__}.{name}"
            require_takes_and_names(what, method, hooks[name], (further or {}).get(name, ()))
        elif not name.startswith("_"):
            for meant in difflib.get_close_matches(name.lower(), unused, n=1, cutoff=0.8):
                slip = abs(len(name) - len(meant)) <= 1 and _takes(method, *hooks[meant])
                if slip and name not in _used_by(kind):
                    raise InputError(
                        f"{kind.__name__}.{name} would never be called. Did you mean '{meant}'? If"
                        f" not, name it _{name}."
                    )


def _takes(function: Any, /, *arguments: str, **named: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments, **named)
    except TypeError:
        return False
    except ValueError:  # a compiled function need not say what it takes
        pass
    return True


def _names(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def _methods(kind: type) -> dict[str, Any]:
    return {name: it for name, it in vars(kind).items() if inspect.isfunction(it)}


def _used_by(kind: type) -> set[str]:
    def names(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        for inner in code.co_consts:
            yield from names(inner) if isinstance(inner, CodeType) else ()

    members = (it for owner in kind.__mro__ for it in vars(owner).values())
    functions = (inspect.unwrap(getattr(it, "fget", it)) for it in members)
    return {name for it in functions if inspect.isfunction(it) for name in names(it.__code__)}
