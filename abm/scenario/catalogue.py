"""The list of scenarios and learners."""

import ast
import inspect
from pathlib import Path
from typing import Any

import pandas as pd

from abm.learning import LEARNERS
from abm.scenario.file import scenario_paths


def catalogue() -> pd.DataFrame:
    """List the scenarios, bundled and in `./scenarios`, and the learners. No file is run.

    Returns:
        A row for each: its `kind`, `name`, a line `about` it, and its default `settings`.

    Example:
        abm.catalogue().query("kind == 'scenario'")[["name", "about"]]
    """
    rows = [("scenario", name, *_describe(path)) for name, path in scenario_paths().items()]
    rows.append(("learner", "oracle", "The best policy, from the private types: a benchmark.", {}))
    for name, kind in LEARNERS.items():
        about = (inspect.getdoc(kind) or "").partition("\n")[0]
        rows.append(("learner", name, about, vars(kind())))
    return pd.DataFrame(rows, columns=["kind", "name", "about", "settings"])


def _describe(path: Path) -> tuple[str, dict[str, Any]]:
    """A file's first line and settings, read without running it."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        return f"(not valid Python: {error.msg})", {}
    except OSError as error:
        return f"({error.strerror})", {}
    settings: dict[str, Any] = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == "scenario":
            names = node.args.args[len(node.args.args) - len(node.args.defaults) :]
            values = node.args.defaults + node.args.kw_defaults
            for name, value in zip(names + node.args.kwonlyargs, values, strict=True):
                constant = isinstance(value, ast.Constant)
                settings[name.arg] = value.value if constant else value and ast.unparse(value)  # type: ignore[union-attr]
    return (ast.get_docstring(tree) or "").partition("\n")[0], settings
