"""A user's function as a formula, read from its source."""

import ast
import linecache
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

LONGEST_FORMULA = 100
"""A longer one tells a reader nothing, and might hold data."""
SYMBOLS = {" ** ": "^", " * ": " × ", "-": "−", "==": "=", "!=": "≠", ">=": "≥", "<=": "≤"}

type Function = ast.Lambda | ast.FunctionDef


def definition(function: Callable[..., Any]) -> Function | None:
    """A function's syntax tree, if Python has its text and no other like it begins on its line."""
    found = []
    with suppress(AttributeError, SyntaxError):
        code = function.__code__
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        found = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Lambda | ast.FunctionDef)
            and node.lineno == code.co_firstlineno
            and tuple(each.arg for each in node.args.args) == code.co_varnames[: code.co_argcount]
        ]
    return found[0] if len(found) == 1 else None


def given_as_objective(tree: ast.Module | None) -> Function | None:
    """The lambda that a scenario's file passes as `objective=`, found without running the file."""
    keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword)) if tree else ()
    given = [node.value for node in keywords if node.arg == "objective"]
    return given[0] if len(given) == 1 and isinstance(given[0], ast.Lambda) else None


def written(node: Function) -> str:
    """What a function of one expression returns, as it would be written by hand."""
    match node:
        case ast.Lambda(body=body) | ast.FunctionDef(body=[ast.Return(value=ast.expr() as body)]):
            text = re.sub(r"\b(np|numpy)\.", "", ast.unparse(body))
        case _:
            return ""
    text = re.sub(r" \*\* 2(?![\d.])", "²", text)
    for code, symbol in SYMBOLS.items():
        text = text.replace(code, symbol)
    return text if len(text) <= LONGEST_FORMULA else ""
