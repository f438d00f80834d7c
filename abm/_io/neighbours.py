"""Importing the modules that lie beside a scenario file, without putting its folder on `sys.path`.

Python keeps one module for each name, but two scenarios may each have a `helper.py`. So each folder
becomes a package below this module, named after its path, and the files in it are compiled with
`import helper` turned into `import <that package>.helper as helper`. The statement then means the
same whenever it runs, and in any process that sees the folder: a worker, or one that unpickles.
"""

import ast
import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from urllib.parse import quote, unquote

from abm._io.imports import find_in, find_neighbour

__path__: list[str] = []  # makes this module the parent of the folders' packages
_PACKAGE = re.compile(rf"{re.escape(__name__)}\.[^.\s]+\.")


def full_name(folder: Path, module: str) -> str:
    """The name under which a `module` in `folder` is imported."""
    return f"{__name__}.{quote(str(folder)).replace('.', '%2E')}.{module}"


def as_written(text: str) -> str:
    """`text`, with each `full_name` cut back to the name that the user wrote."""
    return _PACKAGE.sub("", text)


def compile_in(folder: Path, source: str | bytes, path: Path) -> CodeType:
    """The code of the file at `path`, whose import statements find the modules in `folder`."""
    tree = _Redirect(folder, path).visit(ast.parse(source, str(path)))
    return compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)


@contextmanager
def importable_by_name(folder: Path) -> Iterator[None]:
    """In this block, a module that is found nowhere else is looked for in `folder`. That serves
    imports with no statement, as when `joblib.load` needs the class of a fitted model."""
    aliases = _Aliases(folder)
    sys.meta_path.append(aliases)
    try:
        yield
    finally:
        sys.meta_path.remove(aliases)
        for name in [name for name in sys.modules if name.partition(".")[0] in aliases.made]:
            del sys.modules[name]


class _Redirect(ast.NodeTransformer):
    """Gives the modules of a folder their full names in a file's import statements."""

    def __init__(self, folder: Path, importer: Path) -> None:
        self._folder, self._importer = folder, importer

    def visit_Import(self, node: ast.Import) -> ast.Import:
        names = []
        for alias in node.names:
            name, top = self._name(alias.name), alias.name.partition(".")[0]
            names.append(alias if name == alias.name else ast.alias(name, alias.asname or top))
            if name != alias.name != top and not alias.asname:  # `import a.b` binds `a`
                names.append(ast.alias(self._name(top), top))
        node.names = names
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if node.module and not node.level:
            node.module = self._name(node.module)
        return node

    def _name(self, module: str) -> str:
        beside = find_neighbour(module.partition(".")[0], self._folder, self._importer)
        return full_name(self._folder, module) if beside else module


class _Finder:
    """Finds the folders' packages and their modules, and ignores every other name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        quoted, _, module = name.removeprefix(f"{__name__}.").partition(".")
        if not module:
            return ModuleSpec(name, None, is_package=True)
        folder = Path(unquote(quoted))
        spec = find_in(Path(path[0]) if path else folder, name)
        if spec is None and not path:
            raise ModuleNotFoundError(f"No module named '{module}' in {folder}", name=name)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, folder)
        return spec


class _Loader(SourceFileLoader):
    """Keeps no .pyc file, since an ordinary import must never get the redirected code."""

    def __init__(self, name: str, path: str, folder: Path) -> None:
        super().__init__(name, path)
        self._folder = folder

    def get_code(self, fullname: str) -> CodeType:
        return compile_in(self._folder, self.get_data(self.path), Path(self.path))


class _Aliases:
    """Finds and loads a folder's modules under their short names too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.made: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = find_in(self._folder, name) if path is None else None
        return ModuleSpec(name, self) if spec and spec.origin else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, alias: ModuleType) -> None:
        self.made.add(name := alias.__name__)
        sys.modules[name] = importlib.import_module(full_name(self._folder, name))


sys.meta_path.insert(0, _Finder())
