"""Finding scenario files, and building scenarios and learners from names and settings."""

import ast
import dataclasses
import hashlib
import importlib.util
import inspect
import keyword
import linecache
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from abm._io.files import atomically, digest
from abm._io.imports import own_modules
from abm._io.signatures import check_methods
from abm.errors import InputError, unknown
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_functions

type ScenarioLike = str | Path | Scenario | Callable[..., Scenario] | ScenarioFile
"""A bundled name, the path of a file, a `scenario` function, or what it returns."""

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the checkout's `scenarios/` inside the package.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "scenarios"
_imported: dict[str, str] = {}
"""The digest of each of the user's modules when a scenario last imported it."""


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario file's text as it was read, which can travel to a worker with no such file."""

    path: Path
    text: str
    modules: dict[str, str]
    """The digest of each module of the user's own that it imports."""

    @classmethod
    def find(cls, name: str | Path) -> "ScenarioFile":
        """A path, a bundled name, or a name in `./scenarios`. It will be run afresh."""
        if str(name).endswith(".py"):
            path = Path(name)
            if not path.is_file():
                raise InputError(f"There is no scenario file '{path}'.")
        else:
            known = _scenario_paths()
            if name not in known:
                raise unknown("scenario", str(name), known)
            path = known[str(name)]
        try:
            text = importlib.util.decode_source(path.read_bytes())
        except (SyntaxError, UnicodeDecodeError):
            text = None
        if text is None or "\0" in text:
            raise InputError(f"{path} is not UTF-8 text: save it as that.")
        modules = {name: digest(file) for name, file in own_modules(text).items()}
        found = cls(path.resolve(), text, modules)
        found.forget()
        return found

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def _module_name(self) -> str:
        return f"abm_scenario_{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"

    def forget(self) -> None:
        """Have `function` run the file again, since what it reads or imports may have changed; and
        import its modules again, if one of their files was edited."""
        sys.modules.pop(self._module_name, None)
        if any(_imported.get(own, now) != now for own, now in self.modules.items()):
            for own in self.modules:
                sys.modules.pop(own, None)
        _imported.update(self.modules)

    def function(self) -> Callable[..., Scenario]:
        """The file's `scenario`. The file is run on the first call."""
        name = self._module_name
        if name not in sys.modules:
            for own, file in own_modules(self.text).items():  # a worker may start after an edit
                if own in self.modules and digest(file) != self.modules[own]:
                    raise InputError(f"{file} has changed since the run began.")
            module = sys.modules[name] = types.ModuleType(name)
            cloudpickle.register_pickle_by_value(module)  # no other process can import it
            module.__file__ = path = str(self.path)
            linecache.cache[path] = (len(self.text), None, self.text.splitlines(True), path)
            try:
                exec(compile(self.text, path, "exec"), vars(module))
            except BaseException as error:
                del sys.modules[name]
                missing = isinstance(error, ModuleNotFoundError) and error.name
                if missing and (self.path.parent / f"{missing}.py").is_file():
                    error.add_note(f"To import {missing}.py, put {self.path.parent} on PYTHONPATH.")
                raise
        function = getattr(sys.modules[name], "scenario", None)
        if not callable(function):
            raise InputError(f"{self.path} needs a function `scenario()`; `abm new` writes one.")
        return function


class Setup:
    """A scenario built from its settings. A setting `iterative.step` belongs to that learner."""

    def __init__(
        self,
        source: ScenarioLike,
        settings: Mapping[str, Any] | None = None,
        learners: Mapping[str, Learner] | None = None,
    ) -> None:
        if isinstance(source, str | Path):
            source = ScenarioFile.find(source)
        self.file = source if isinstance(source, ScenarioFile) else None
        self.name = self.file.path.stem if self.file else "scenario"
        given = dict(settings or {})
        own = {name: value for name, value in given.items() if "." not in name}
        if isinstance(source, Scenario):
            if own:
                raise InputError("A built Scenario has no settings: pass its function instead.")
            scenario = source
        else:
            function = source.function() if isinstance(source, ScenarioFile) else source
            own = _settle("setting", function, {}, own)
            scenario = function(**own)
            if not isinstance(scenario, Scenario):
                raise InputError(f"scenario() must return an abm.Scenario, not {scenario!r}.")
        check_functions(scenario)
        self.scenario = scenario
        self.learners: dict[str, Learner] = {name: kind() for name, kind in LEARNERS.items()}
        self.add({**scenario.learners, **(learners or {})})
        self.settings = own | {
            name: self._set_learner(name, value) for name, value in given.items() if "." in name
        }

    def add(self, learners: Mapping[str, Learner]) -> None:
        for name, learner in learners.items():
            if name == "oracle" or not isinstance(name, str):
                raise InputError(f"{name!r} cannot name a learner of yours: choose another name.")
            if not isinstance(learner, Learner):
                raise InputError(f"learners['{name}'] must be an instance of an abm.Learner.")
            check_methods(type(learner), Learner)
        self.learners.update(learners)

    def _set_learner(self, dotted: str, value: Any) -> Any:
        name, _, setting = dotted.rpartition(".")
        if name not in self.learners:
            raise unknown("learner", name, self.learners)
        learner = self.learners[name]
        settings = _settle(f"{name} setting", type(learner), vars(learner), {setting: value})
        self.learners[name] = dataclasses.replace(learner, **settings)
        return settings[setting]


def load_scenario(scenario: ScenarioLike, /, **settings: Any) -> Scenario:
    """The scenario of a bundled name or a file, with some settings changed."""
    return Setup(scenario, settings).scenario


def catalogue() -> pd.DataFrame:
    """The scenarios, bundled and in `./scenarios`, and the learners, with their settings."""
    rows = [("scenario", name, *_describe(path)) for name, path in _scenario_paths().items()]
    rows.append(("learner", "oracle", "The best policy, from the private types: a benchmark.", {}))
    for name, kind in LEARNERS.items():
        about = (inspect.getdoc(kind) or "").partition("\n")[0]
        rows.append(("learner", name, about, vars(kind())))
    return pd.DataFrame(rows, columns=["kind", "name", "about", "settings"])


def new(name: str) -> Path:
    """Write a working scenario to edit, as `scenarios/NAME.py` or at a path that ends in `.py`."""
    path = Path(name) if name.endswith(".py") else Path("scenarios", f"{name}.py")
    if path.name == ".py":
        raise InputError("Give the file a name, as in hiring.py.")
    if not name.endswith(".py"):
        if not name.replace("-", "_").isidentifier() or keyword.iskeyword(name):
            raise InputError(f"'{name}' cannot name a scenario: use letters, digits and _.")
        if (BUNDLED / path.name).exists():
            raise InputError(f"'{name}' is a bundled scenario: choose another name.")
    if path.exists():
        raise InputError(f"{path} exists already, and was left as it is.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as draft:
        draft.write_bytes(Path(__file__).with_name("template.txt").read_bytes())
    return path


def _scenario_paths() -> dict[str, Path]:
    paths = [*Path("scenarios").glob("*.py"), *BUNDLED.glob("*.py")]
    return dict(sorted({path.stem: path for path in paths if path.is_file()}.items()))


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


def _settle(
    kind: str, maker: Callable[..., Any], current: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The keyword arguments of `maker`: its defaults, then the `current` ones, then the `given`."""
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(maker).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    settings = {
        name: current.get(name, parameter.default) for name, parameter in parameters.items()
    }
    for name, value in given.items():
        if name not in parameters:
            if kind == "setting" and name in ("agents", "periods", "seed", "replicates"):
                raise InputError(f"'{name}' is not a setting of the scenario: use --{name}.")
            raise unknown(kind, name, parameters)
        settings[name] = _conform(parameters[name], value)
    for name, value in settings.items():
        if value is inspect.Parameter.empty:
            raise InputError(f"The {kind} '{name}' has no default: give it a value.")
    return settings


def _conform(parameter: inspect.Parameter, value: Any) -> Any:
    """`value`, if it is of the sort that the parameter's annotation or default asks for."""
    default, annotation = parameter.default, parameter.annotation
    sort = type(default) if annotation is parameter.empty else annotation
    sort = getattr(sort, "__name__", str(sort))  # the same whether or not annotations are text
    if sort == "str" and isinstance(value, int | float):
        return str(value)
    if (
        sort == "str"
        and isinstance(value, list | tuple | dict | set)
        and annotation in (str, "str")
    ):
        fits, wanted = False, "text"
    elif sort == "bool":
        fits, wanted = value in (True, False), "true or false"
    elif sort in ("int", "float"):
        fits, wanted = _numeric(value) and not isinstance(value, list | tuple | None), "a number"
        if fits and annotation in (int, "int") and isinstance(value, float):
            fits, wanted = value.is_integer(), "a whole number"
            value = int(value) if fits else value
    else:
        fits = _numeric(value) or not (
            isinstance(default, int | float | tuple) and _numeric(default)
        )
        wanted = "a number, or a list of them"
    if not fits:
        raise InputError(f"{parameter.name} must be {wanted}; got {value!r}.")
    return value


def _numeric(value: Any) -> bool:
    """False for text and NaN and the like. Objects, such as a distribution for `noise`, pass."""
    if isinstance(value, list | tuple):
        return all(_numeric(item) for item in value)
    wrong = isinstance(value, str | bytes | complex | dict | set)
    return not wrong and not (isinstance(value, float) and np.isnan(value))
