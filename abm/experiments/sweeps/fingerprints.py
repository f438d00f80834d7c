"""Digests of Python objects that are the same in every process, which those of pickles are not,
and the variables of the user's modules that the objects depend on."""

import copyreg
import dis
import hashlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from abm._io.imports import is_installed
from abm._io.neighbours import as_written

ABSENT = object()
_ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype)
_LOOKUPS = {"getattr", "vars", "globals", "eval", "__dict__", "import_module", "attrgetter"}
"""Code that uses one of these may read a variable without spelling out its name."""

type _Description = tuple[str, Iterable[Any]]
"""What an object is, and the objects that it is made of."""


class Variable(NamedTuple):
    """A name in a module, as `NOISE`, or in one of its classes, as `Person.noise`."""

    module: str
    name: str

    def get(self) -> Any:
        """Its value in this process, or `ABSENT`."""
        value: Any = sys.modules.get(self.module)
        for part in self.name.split("."):
            value = getattr(value, "__dict__", {}).get(part, ABSENT)
        return value

    def set(self, value: Any) -> None:
        owner, _, name = self.name.rpartition(".")
        setattr(
            Variable(self.module, owner).get() if owner else sys.modules[self.module], name, value
        )

    def fingerprint(self) -> str:
        return _Inspector().fingerprint(self.get(), self)

    def __str__(self) -> str:
        return as_written(f"{self.module}.{self.name}")


def fingerprint(value: Any) -> str:
    """A digest of `value`. What can be imported counts by name: see `dependencies`."""
    return _Inspector().fingerprint(value)


def dependencies(value: Any) -> dict[Variable, str]:
    """The fingerprint of each variable of the user's modules that `value` or its code may read."""
    inspector = _Inspector()
    inspector.fingerprint(value)
    found: dict[Variable, str] = {}
    while new := inspector.variables() - found.keys():
        found |= {variable: inspector.fingerprint(variable.get(), variable) for variable in new}
    return dict(sorted(found.items()))


def is_library(name: str | None) -> bool:
    """Whether the module `name` is installed, or is Python's own."""
    spec = getattr(sys.modules.get(name or ""), "__spec__", None)
    return spec is not None and name != "__main__" and is_installed(spec)


def _is_imported(name: str | None) -> bool:
    """Whether the module `name` is the user's and a worker imports it. The code of a script, a
    notebook or a scenario file is sent instead."""
    return (
        getattr(sys.modules.get(name or ""), "__spec__", None) is not None
        and name not in ("__main__", *cloudpickle.list_registry_pickle_by_value())
        and not is_library(name)
    )


class _Inspector:
    """Takes objects apart, and notes the modules and names that their code mentions."""

    def __init__(self) -> None:
        self._named: set[Variable] = set()
        """Variables that are certainly read."""
        self._modules: set[str] = set()
        """Modules that the code holds as objects: any of `_names` may be read from them."""
        self._names: set[str] = set()

    def variables(self) -> set[Variable]:
        """Those that the objects so far may read."""
        computed = bool(self._names & _LOOKUPS)
        for name in self._names if computed else ():
            self._note_module(name)
        found = set(self._named)
        for module in self._modules:
            for name, value in _contents(sys.modules[module]).items():
                variable = Variable(module, name)
                unpatched = isinstance(value, FunctionType) and _home(value) == variable
                if name in self._names or (computed and not unpatched):
                    found.add(variable)
        return found

    def fingerprint(self, value: Any, variable: Variable | None = None) -> str:
        """If `value` is the function or class that `variable` defines, it counts by content."""
        digest, waiting = hashlib.sha256(), [_portable(value, variable) if variable else value]
        seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        while waiting:
            item = waiting.pop()
            if id(item) in seen:
                what, parts = f"again {seen[id(item)][0]}", []
            else:
                if not isinstance(item, (*_ATOMS, tuple, frozenset)):
                    seen[id(item)] = len(seen), item
                what, made_of = self._describe(item, variable)
                parts = list(made_of)
            # Without the folder's path, so that a project can be moved.
            digest.update(ascii((as_written(what), len(parts))).encode())
            waiting += parts
        return digest.hexdigest()

    def _describe(self, item: Any, variable: Variable | None) -> _Description:
        kind = type(item)
        if kind is bytes:
            return hashlib.sha256(item).hexdigest(), ()
        if kind in _ATOMS or isinstance(item, np.dtype):
            return repr(item), ()
        if kind in (list, tuple):
            return kind.__name__, item
        if kind in (set, frozenset):
            return "set", sorted(item, key=repr)
        if kind in (dict, MappingProxyType):
            return "dict", item.items()
        if kind is np.ndarray:
            # A record's bytes include padding, and an object's are its address.
            content = item.tolist() if item.dtype.kind in "OVT" else item.tobytes()
            return "array", (item.dtype, item.shape, content)
        if kind is CodeType:
            return self._code(item)
        if isinstance(item, ModuleType):
            self._note_module(item.__name__)
            sent = not (is_library(item.__name__) or _is_imported(item.__name__))
            return item.__name__, _contents(item).items() if sent else ()
        if isinstance(item, FunctionType | type):
            home = _home(item)
            if home and home != variable and _is_imported(home.module):
                self._named.add(home)
                return str(home), ()
            return self._function(item) if kind is FunctionType else self._class(item, home)
        return _instance(item)

    def _code(self, code: CodeType) -> _Description:
        self._names.update(code.co_names, (it for it in code.co_consts if isinstance(it, str)))
        for name in _operands(code, "IMPORT_NAME"):
            self._note_module(name)
            self._names.update(name.split("."))
        return "code", (code.co_code, code.co_consts, code.co_names)

    def _function(self, function: Any) -> _Description:
        code, space = function.__code__, function.__globals__
        module, closure = space.get("__name__"), [*map(_content, function.__closure__ or ())]
        if is_library(module):  # a decorator's wrapper holds the user's function in its closure
            return f"{module}.{code.co_qualname}", closure
        read = [name for name in _operands(code, "LOAD_GLOBAL", "LOAD_NAME") if name in space]
        used = {name: space[name] for name in read if not _is_bookkeeping(name)}
        if space is getattr(sys.modules.get(module), "__dict__", None) and _is_imported(module):
            self._named |= {Variable(module, name) for name in used}
            used = {}
        if list(_operands(code, "IMPORT_NAME")):  # which may be relative
            self._note_module(space.get("__package__"))
        if not {"globals", "eval"}.isdisjoint(_operands(code, "LOAD_GLOBAL")):
            self._note_module(module)
        defaults = function.__defaults__, function.__kwdefaults__
        return "function", (code, defaults, closure, used, _contents(function))

    def _class(self, kind: Any, home: Variable | None) -> _Description:
        if is_library(kind.__module__):
            return f"{kind.__module__}.{kind.__qualname__}", ()
        attributes = dict(sorted(_contents(kind).items()))
        fields = list(getattr(kind, "__dataclass_fields__", ()))
        if home and _is_imported(home.module):
            self._named |= {Variable(home.module, f"{home.name}.{name}") for name in attributes}
            return kind.__name__, (kind.__bases__, fields, list(attributes))
        return kind.__name__, (kind.__bases__, fields, attributes)

    def _note_module(self, name: str | None) -> None:
        """With its packages, from which a relative import takes its names."""
        while name and _is_imported(name):
            self._modules.add(name)
            name = name.rpartition(".")[0]


def _instance(item: Any) -> _Description:
    """What pickle would store of it; just its type if it belongs to the process, as a lock does."""
    if isinstance(item, MethodType):
        return "method", (item.__func__, item.__self__)
    if isinstance(item, property):
        return "property", (item.fget, item.fset)
    if isinstance(item, classmethod | staticmethod):
        return type(item).__name__, (item.__func__,)
    # Each of SciPy's distributions holds NumPy's global generator.
    if isinstance(item, io.IOBase) or item is os.environ or item is np.random.mtrand._rand:
        return "of the process", ()
    try:
        if "__wrapped__" in getattr(item, "__dict__", {}):  # a cached or compiled function
            return "wrapper", (type(item), item.__wrapped__)
        reducer = copyreg.dispatch_table.get(type(item))
        reduced: Any = reducer(item) if reducer else item.__reduce_ex__(4)
    except Exception:  # each class refuses in its own way
        return "opaque", (type(item),)
    if isinstance(reduced, str):
        return reduced, (type(item),)
    return "object", [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _portable(value: Any, variable: Variable) -> Any:
    """A path, as seen from the module's file: one made from `__file__` is right on each machine."""
    file = getattr(sys.modules.get(variable.module), "__file__", None)
    if file and isinstance(value, str | Path) and Path(value).is_absolute():
        with suppress(ValueError):  # on another drive
            return type(value), os.path.relpath(value, file)
    return value


def _home(definition: Any) -> Variable | None:
    """Where a function or class is found by its own name, if it is."""
    variable = Variable(definition.__module__, definition.__qualname__)
    return variable if variable.get() is definition else None


def _contents(owner: Any) -> dict[str, Any]:
    """Its attributes, without Python's bookkeeping such as `__file__`."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not _is_bookkeeping(name) or isinstance(value, FunctionType)
    }


def _is_bookkeeping(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    """The names that `code`, or a function within it, gives to these bytecode operations."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operands(constant, *operations)
