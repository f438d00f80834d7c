"""Giving a worker the user's modules as they are here, with the changes made since import."""

import importlib
import io
import pickle
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import cloudpickle

from abm.errors import InputError
from abm.experiments.sweeps.fingerprints import Variable, dependencies


class Snapshot:
    """The variables of the user's modules that `code` may read, with their present values."""

    def __init__(self, code: Any) -> None:
        self.fingerprints = dependencies(code)
        values = {variable: variable.get() for variable in self.fingerprints}
        # One pickle, so that two names for one object stay so.
        self._values = _pickled(values) or _pickled(
            {variable: value for variable, value in values.items() if _pickled(value)}
        )

    @property
    def modules(self) -> set[str]:
        return {variable.module for variable in self.fingerprints}

    def restore(self) -> None:
        """Set each variable that has another value in this process, or refuse."""
        for module in sorted(self.modules):
            with suppress(ModuleNotFoundError):  # code that needs it will say so
                importlib.import_module(module)
        before = {
            variable: variable.get()
            for variable in self.fingerprints
            if variable.module in sys.modules and self._differs(variable)
        }
        if not before:
            return
        try:
            values = pickle.loads(self._values)
            for variable in before:
                if variable in values:
                    variable.set(values[variable])
        except Exception as error:  # the values are the user's, and may raise anything
            raise _refusal(before) from error
        # A function or class that can be imported travels by name, which changes nothing.
        kept = [it for it in before if _unbound(it.get()) is _unbound(before[it])]
        if wrong := list(filter(self._differs, kept)):
            raise _refusal(wrong)

    def dumps(self, value: Any) -> bytes:
        """Pickle `value`, with names in place of the variables' objects: code that changes one of
        those must change the module's own, not a copy."""
        names = {id(it.get()): it for it in self.fingerprints if _is_changeable(it.get())}

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, item: Any) -> tuple[str, ...] | None:
                return tuple(names[id(item)]) if id(item) in names else None

        buffer = io.BytesIO()
        Pickler(buffer).dump(value)
        return buffer.getvalue()

    def loads(self, pickled: bytes) -> Any:
        """The reverse of `dumps`, after `restore`."""
        values = self._values

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: tuple[str, str]) -> Any:
                variable = Variable(*name)
                here = variable.module in sys.modules
                return variable.get() if here else pickle.loads(values)[variable]

        return Unpickler(io.BytesIO(pickled)).load()

    def _differs(self, variable: Variable) -> bool:
        return variable.fingerprint() != self.fingerprints[variable]


def _pickled(value: Any) -> bytes:
    """Empty if it cannot be pickled."""
    try:
        return cloudpickle.dumps(value)
    except Exception:  # each class refuses in its own way
        return b""


def _is_changeable(value: Any) -> bool:
    fixed = isinstance(value, str | bytes | int | float | tuple | frozenset | None)
    return not (fixed or callable(value) or isinstance(value, type(sys)))


def _unbound(value: Any) -> Any:
    return value.__func__ if isinstance(value, classmethod | staticmethod) else value


def _refusal(variables: Iterable[Variable]) -> InputError:
    return InputError(
        f"A worker has another {', '.join(map(str, variables))} than this process, and it cannot be"
        " sent. Make the change in the module's file, give every worker that file and restart"
        " Python; or use workers=0."
    )
