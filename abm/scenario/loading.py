"""Scenarios by name: building one with its learners, and writing a new one."""

import dataclasses
import keyword
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from abm._io.files import atomically, require_new
from abm._io.signatures import check_methods
from abm.errors import InputError, unknown
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.scenario import calibrated
from abm.scenario.calibrated import Calibrated
from abm.scenario.file import BUNDLED, ScenarioFile
from abm.scenario.scenario import Scenario
from abm.scenario.settings import resolve_settings
from abm.scenario.validation import check_functions

type ScenarioLike = str | Path | Scenario | Callable[..., Scenario] | ScenarioFile | Calibrated
"""A bundled name, the path of a file, a `scenario` function, or what it returns; or a calibration,
or the path of its file."""


def with_estimates(
    source: ScenarioLike, settings: Mapping[str, Any] | None
) -> tuple[Scenario | Callable[..., Scenario] | ScenarioFile, dict[str, Any], Calibrated | None]:
    """The scenario itself; the `settings`, added to those of any calibration; and that."""
    if isinstance(source, str | Path):
        is_calibration = Path(source).suffix.lower() == calibrated.SUFFIX
        source = calibrated.read(Path(source))[0] if is_calibration else ScenarioFile.find(source)
    if isinstance(source, Calibrated):
        return source.source, source.values | dict(settings or {}), source
    return source, dict(settings or {}), None


class Setup:
    """A scenario and its learners, built from settings such as `seats` or `iterative.step`."""

    def __init__(
        self,
        source: ScenarioLike,
        settings: Mapping[str, Any] | None = None,
        learners: Mapping[str, Learner] | None = None,
    ) -> None:
        source, given, self.calibration = with_estimates(source, settings)
        self.given = given
        """The settings that were not left at their defaults, a calibration's included."""
        self._source, self._fixed, self._own_learners = source, dict(settings or {}), learners
        self.file = source if isinstance(source, ScenarioFile) else None
        self.name = self.file.path.stem if self.file else "scenario"
        own = {name: value for name, value in given.items() if "." not in name}
        if isinstance(source, Scenario):
            if own:
                raise InputError("A built Scenario has no settings: pass its function instead.")
            scenario = source
        else:
            function = source.function() if isinstance(source, ScenarioFile) else source
            own = resolve_settings("setting", function, {}, own)
            with self.file.running() if self.file else nullcontext():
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

    def redrawn(self, estimates: Mapping[str, float]) -> "Setup":
        """The same with other values of a calibration's `estimates`, but for any that the user has
        set since."""
        return Setup(self._source, self.given | dict(estimates) | self._fixed, self._own_learners)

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
        settings = resolve_settings(
            f"{name} setting", type(learner), vars(learner), {setting: value}
        )
        self.learners[name] = dataclasses.replace(learner, **settings)
        return settings[setting]


def load_scenario(scenario: ScenarioLike, /, **settings: Any) -> Scenario:
    """Build a scenario from its name or file.

    Args:
        scenario: A name from `abm.catalogue()`, or the path of a .py file with a function
            `scenario`. The file is run, and can import the modules that lie beside it. A
            `Calibration`, or its .json file, gives its scenario with the estimated settings.
        **settings: Arguments of that function, to use in place of its defaults.

    Returns:
        The `Scenario`.

    Example:
        abm.load_scenario("admissions", seats=0.2).allocation
    """
    return Setup(scenario, settings).scenario


def new(name: str) -> Path:
    """Write a working scenario file to edit. An existing file is never overwritten.

    Args:
        name: A name, which makes `scenarios/NAME.py`, or a path that ends in `.py`.

    Returns:
        The path of the file.

    Example:
        abm.new("hiring")
        abm.load_scenario("hiring")
    """
    path = Path(name) if name.endswith(".py") else Path("scenarios", f"{name}.py")
    if path.name == ".py":
        raise InputError("Give the file a name, as in hiring.py.")
    if not name.endswith(".py"):
        if not name.replace("-", "_").isidentifier() or keyword.iskeyword(name):
            raise InputError(f"'{name}' cannot name a scenario: use letters, digits and _.")
        if (BUNDLED / path.name).exists():
            raise InputError(f"'{name}' is a bundled scenario: choose another name.")
    require_new(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as draft:
        draft.write_bytes(Path(__file__).with_name("template.txt").read_bytes())
    return path
