"""The functions and classes that a study's settings name as `FILE.py:NAME`."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from abm._numerics.streams import key
from abm.errors import InputError
from abm.study import origin


def is_code(reference: object) -> bool:
    """Whether a setting has the form `FILE.py:NAME`."""
    return isinstance(reference, str) and reference.rpartition(":")[0].endswith(".py")


class UserCode:
    """Looks for files in `folder`, and runs each once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}

    def find(self, reference: str) -> Any:
        file, _, name = reference.rpartition(":")
        if not (is_code(reference) and (self._folder / file).is_file()):
            raise InputError(f"'{reference}' must be FILE.py:NAME, with a file that exists.")
        if file not in self._modules:
            self._modules[file] = _run((self._folder / file).resolve())
        found = getattr(self._modules[file], name, None)
        if found is None:
            raise InputError(f"{file} defines no '{name}'.")
        return found

    def function(self, reference: str) -> Callable[..., Any]:
        found = self.find(reference)
        if not callable(found):
            raise InputError(f"{reference} must be a function or a class; got {found!r}.")
        return found


def _run(path: Path) -> ModuleType:
    module = ModuleType(f"abm_study_{key(str(path))}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if origin.record_of(path).is_file():
        origin.run_copy(path, module)
    else:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
