"""Loading a user's fitted model. Either way of doing so runs the user's code."""

import pickle
import sys
import types
from pathlib import Path
from typing import Any

from abm._io.neighbours import compile_in, importable_by_name
from abm.errors import InputError, unknown


def load_model(source: str) -> Any:
    """The object `FILE.py:NAME`, or what that returns if it is a function; or the contents of a
    joblib or pickle file. Modules beside the file can be imported."""
    file, colon, name = source.rpartition(":")
    path, name = (Path(file), name) if colon and file.endswith(".py") else (Path(source), "model")
    if not path.is_file():
        raise InputError(
            f"There is no file '{path}'. Give FILE.py:NAME, or a joblib or pickle file."
        )
    with importable_by_name(path.resolve().parent):
        return _from_code(path.resolve(), name) if path.suffix == ".py" else _unpickled(path)


def _from_code(path: Path, name: str) -> Any:
    module = sys.modules["abm_model"] = types.ModuleType("abm_model")
    module.__file__ = str(path)
    exec(compile_in(path.parent, path.read_bytes(), path), vars(module))
    if not hasattr(module, name):
        raise unknown(f"name in {path.name}:", name, (n for n in vars(module) if n[0] != "_"))
    found = getattr(module, name)
    return found() if isinstance(found, types.FunctionType) else found


def _unpickled(path: Path) -> Any:
    try:
        import joblib  # which reads plain pickles too
    except ImportError:
        joblib = pickle
    try:
        with path.open("rb") as file:
            return joblib.load(file)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path} needs code that is not here: {error}. Install it, or put its module beside the"
            " file; or build the model in a Python file and give FILE.py:NAME."
        ) from None
    except Exception as error:  # other bytes than a pickle's can raise anything
        raise InputError(f"{path} is damaged, or is no joblib or pickle file: {error!r}") from None
