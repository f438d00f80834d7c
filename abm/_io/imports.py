"""The user's own code, as opposed to installed libraries: which of it a file imports."""

import ast
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import machinery
from importlib.machinery import ModuleSpec
from pathlib import Path

_LIBRARIES = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), *site.getsitepackages()]
_LIBRARIES += [site.getusersitepackages(), str(Path(__file__).parents[1])]
_INSTALLED = {"site-packages", "dist-packages", "DLLs"}
"""Folders of libraries, also where a cluster adds them to the import path."""


def is_users(path: Path) -> bool:
    """Whether a file is the user's, and not Python's, a library's or ours."""
    return path.is_absolute() and not any(path.is_relative_to(folder) for folder in _LIBRARIES)


def is_installed(spec: ModuleSpec) -> bool:
    """Whether a module is a library's, or Python's own."""
    places = map(Path, [spec.origin] if spec.origin else spec.submodule_search_locations or [])
    return not any(is_users(place) and _INSTALLED.isdisjoint(place.parts) for place in places)


def find_in(folder: Path, name: str) -> ModuleSpec | None:
    """The module or package in `folder` that has the last part of `name`."""
    return machinery.FileFinder(
        str(folder),
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    ).find_spec(name)


def find_neighbour(name: str, folder: Path, importer: Path) -> ModuleSpec | None:
    """The module in `folder` that `import name` means in the file `importer`, if there is one.

    It is never the file itself, and never hides a library. A subfolder with no `__init__.py` hides
    no module at all, as in Python.
    """
    if name in sys.stdlib_module_names or name == "__main__":
        return None
    beside = find_in(folder, name)
    if beside is None or (beside.origin == str(importer) and importer.stem == name):
        return None
    other = _find_on_path(name)
    hides = other and (is_installed(other) or (other.origin and not beside.origin))
    return None if hides else beside


def own_modules(
    source: str | bytes, path: Path, folder: Path | None = None, package: str | None = None
) -> dict[str, Path]:
    """The user's modules that `source`, the file at `path`, imports: directly or not, and wherever
    the statement stands. They are looked for in `folder`, if given, and on the import path."""
    found: dict[str, Path] = {}
    waiting = [(source, path, folder, package)]
    while waiting:
        source, path, folder, package = waiting.pop()
        for name in _imported(source, package):
            if name in found:
                continue
            top = name.partition(".")[0]
            beside = find_neighbour(top, folder, path) if folder else None
            if file := _own_file(name, beside or _find_on_path(top)):
                found[name] = file
                parent = name if file.stem == "__init__" else name.rpartition(".")[0]
                waiting.append((file.read_bytes(), file, folder if beside else None, parent))
    return dict(sorted(found.items()))


def is_on_path(name: str, file: Path) -> bool:
    """Whether an ordinary `import name` gives the user's `file`."""
    found = _own_file(name, _find_on_path(name.partition(".")[0]))
    return found is not None and found.samefile(file)


def parsed(source: str | bytes) -> Iterator[ast.AST]:
    """Every node, or none if it is not Python: running the file is what reports that."""
    with suppress(SyntaxError, ValueError):
        yield from ast.walk(ast.parse(source))


def _imported(source: str | bytes, package: str | None) -> Iterator[str]:
    """Whatever may be a module, each after its parents."""
    for node in parsed(source):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _find_on_path(name: str) -> ModuleSpec | None:
    """What an ordinary import of a top-level `name` gives, unless that is an alias."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a module made in memory, as `__main__` may be
        return None
    real = spec and spec.name == name and (spec.origin or spec.submodule_search_locations)
    return spec if real else None


def _own_file(name: str, top: ModuleSpec | None) -> Path | None:
    """The file of the module `name`, below its `top` package. Unlike `find_spec`, this runs none
    of its parents."""
    spec = top
    for part in name.split(".")[1:]:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = machinery.PathFinder.find_spec(part, [*spec.submodule_search_locations])
    path = Path(spec.origin) if spec and spec.origin and spec.has_location else None
    return path if path and is_users(path) and path.is_file() else None
