"""The user's own code, as opposed to installed libraries: which of it a file imports."""

import ast
import importlib.machinery
import importlib.util
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LIBRARIES = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), *site.getsitepackages()]
_LIBRARIES += [site.getusersitepackages(), str(Path(__file__).parents[1])]


def is_users(path: Path) -> bool:
    return path.is_absolute() and not any(path.is_relative_to(folder) for folder in _LIBRARIES)


def own_modules(source: str | bytes, package: str | None = None) -> dict[str, Path]:
    """The user's modules that `source` imports, directly or not, wherever the statement stands."""
    found: dict[str, Path] = {}
    waiting = [(source, package)]
    while waiting:
        for name in _imported(*waiting.pop()):
            if name not in found and (path := _own_file(name)):
                found[name] = path
                parent = name if path.stem == "__init__" else name.rpartition(".")[0]
                waiting.append((path.read_bytes(), parent))
    return dict(sorted(found.items()))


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


def _own_file(name: str) -> Path | None:
    """Found without running anything, as `find_spec` would a submodule's parents."""
    top, *below = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module made in memory, as `__main__` may be
        return None
    for part in below:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = importlib.machinery.PathFinder.find_spec(part, [*spec.submodule_search_locations])
    path = Path(spec.origin) if spec and spec.origin and spec.has_location else None
    return path if path and is_users(path) and path.is_file() else None
