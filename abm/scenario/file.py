"""A scenario file: finding it, and running it with the modules that it imports."""

import hashlib
import importlib.util
import linecache
import sys
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from abm._io.files import digest
from abm._io.imports import find_neighbour, is_on_path, own_modules
from abm._io.neighbours import compile_in, full_name, importable_by_name
from abm.errors import InputError, unknown
from abm.scenario.scenario import Scenario

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the checkout's `scenarios/` inside the package.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "scenarios"
_imported: dict[tuple[str, Path], str] = {}
"""The digest of each of the user's modules, by name and file, when a scenario last imported it."""


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario file's text as it was read, which can travel to a worker with no such file."""

    path: Path
    text: str
    modules: dict[str, str]
    """The digest of each module of the user's own that it imports."""
    folder: Path | None = None
    """Where its imports are looked for first. None if the import path has them all, in which case
    the scenario shares them with the rest of the user's program."""

    @classmethod
    def find(cls, name: str | Path, folder: Path | None = None) -> "ScenarioFile":
        """The file with a path, a bundled name, or a name in `./scenarios`. It will be run afresh.
        Its modules lie beside it, or in `folder`."""
        if str(name).endswith(".py"):
            path = Path(name)
            if not path.is_file():
                raise InputError(f"There is no scenario file '{path}'.")
        else:
            known = scenario_paths()
            if name not in known:
                raise unknown("scenario", str(name), known)
            path = known[str(name)]
        try:
            text = importlib.util.decode_source(path.read_bytes())
        except (SyntaxError, UnicodeDecodeError):
            text = None
        if text is None or "\0" in text:
            raise InputError(f"{path} is not UTF-8 text: save it as that.")
        path = path.resolve()
        files = own_modules(text, path, folder := folder or path.parent)
        shared = all(is_on_path(module, file) for module, file in files.items())
        modules = {module: digest(file) for module, file in files.items()}
        found = cls(path, text, modules, None if shared else folder)
        found.forget()
        return found

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def module_files(self) -> dict[str, Path]:
        """Where this process finds each of `modules`."""
        return own_modules(self.text, self.path, self.folder)

    def imported_as(self) -> dict[str, str]:
        """The name that each of `modules` has in `sys.modules`."""
        names = {module: module for module in self.modules}
        for module in names:
            top = module.partition(".")[0]
            if self.folder and find_neighbour(top, self.folder, self.path):
                names[module] = full_name(self.folder, module)
        return names

    def code(self) -> types.CodeType:
        if self.folder:
            return compile_in(self.folder, self.text, self.path)
        return compile(self.text, str(self.path), "exec")

    def running(self) -> AbstractContextManager[None]:
        """The block in which to run the file, or call its `scenario`."""
        return importable_by_name(self.folder or self.path.parent)

    def forget(self) -> None:
        """Have `function` run the file again, since what it reads or imports may have changed; and
        import its modules again, if one of their files was edited."""
        sys.modules.pop(self._module_name, None)
        names, files = self.imported_as(), self.module_files()
        digests = {(names[own], files[own]): self.modules[own] for own in names.keys() & files}
        if any(_imported.get(module, now) != now for module, now in digests.items()):
            for name in names.values():
                sys.modules.pop(name, None)
        _imported.update(digests)

    def function(self) -> Callable[..., Scenario]:
        """The file's `scenario`. The file is run on the first call."""
        name = self._module_name
        if name not in sys.modules:
            for own, file in self.module_files().items():  # a worker may start after an edit
                if own in self.modules and digest(file) != self.modules[own]:
                    raise InputError(f"{file} has changed since the run began.")
            module = sys.modules[name] = types.ModuleType(name)
            cloudpickle.register_pickle_by_value(module)  # no other process can import it
            module.__file__ = path = str(self.path)
            linecache.cache[path] = (len(self.text), None, self.text.splitlines(True), path)
            try:
                with self.running():
                    exec(self.code(), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        function = getattr(sys.modules[name], "scenario", None)
        if not callable(function):
            raise InputError(f"{self.path} needs a function `scenario()`; `abm new` writes one.")
        return function

    @property
    def _module_name(self) -> str:
        identity = repr((self.path, self.text, self.modules))
        return f"abm_scenario_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def scenario_paths() -> dict[str, Path]:
    """The bundled scenarios and those in `./scenarios`, by name."""
    paths = [*Path("scenarios").glob("*.py"), *BUNDLED.glob("*.py")]
    return dict(sorted({path.stem: path for path in paths if path.is_file()}.items()))
