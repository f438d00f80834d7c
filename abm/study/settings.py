"""A study's settings, and the file `study.toml` that holds them."""

# ruff: noqa: RUF009

import dataclasses
import math
import secrets
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from abm.core.allocation import Allocation, Capacity, Direct, Threshold
from abm.errors import InputError, require_between, require_count, unknown
from abm.tables import header
from abm.tables.numerals import require_mark

FORMAT = 1
FILE = "study.toml"
CHANGEABLE = ("id", "decimal", "capacity", "learner")
"""The rest give earlier waves their meaning, so they are fixed once there is one."""


def _setting(about: str, kind: Any, default: Any = None) -> Any:
    return field(default=default, metadata={"about": about, "kind": kind})


_NUMBER, _NUMBERS = int | float, int | float | list


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `Study.init` takes, and `study.toml` holds. A user's function is `file.py:name`."""

    id: str = _setting("the column that names each person", str, "id")
    features: list[str] = _setting("the columns that people report", list)
    outcome: str = _setting("the column with what happened", str)
    objective: str = _setting(
        "maximised: squared-error (negated), revenue, column:NAME or file.py:function",
        str,
        "squared-error",
    )
    outcome_model: str | None = _setting("the outcome at another treatment", str)
    treatment: str | None = _setting("the column with what each person got", str)
    score: str | None = _setting("the column with each person's score, noise included", str)
    rule: str | None = _setting("score(report, params), in place of a linear rule", str)
    intercept: bool = _setting("whether the rule has one", bool)
    start: list[float] = _setting("the starting rule: any intercept, then the weights", list)
    low: Any = _setting("lower bounds on the parameters", _NUMBERS)
    high: Any = _setting("upper bounds on the parameters", _NUMBERS)
    sphere: bool = _setting("whether the rule is kept at length one", bool)
    floor: float | None = _setting("the least treatment, such as a price of zero", _NUMBER)
    ceiling: float | None = _setting("the greatest treatment", _NUMBER)
    threshold: float | None = _setting("the score that is enough to be accepted", _NUMBER)
    capacity: float | None = _setting("the share of each wave that is accepted", _NUMBER)
    allocation: str | None = _setting("file.py:name of an allocation of your own", str)
    cutoff: float | None = _setting("the cutoff that people expect in the first wave", _NUMBER)
    noise: float | None = _setting("the standard deviation of noise added to scores", _NUMBER)
    decimal: str | None = _setting("the decimal mark, for files that leave it open", str)
    seed: int = _setting("of the random offers", int, 0)
    learner: dict[str, Any] = _setting("its name, and its settings", dict)

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Settings":
        """Checked settings, with the defaults that depend on others filled in."""
        fields = {each.name: each.metadata for each in dataclasses.fields(cls)}
        found = {name: value for name, value in given.items() if value is not None}
        for name, value in found.items():
            if name not in fields:
                raise unknown("study setting", name, fields)
            kind = fields[name]["kind"]
            if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
                raise InputError(f"{name} cannot be {value!r}: it is {fields[name]['about']}.")
            if name in ("start", "low", "high") and isinstance(value, list):
                for item in value:
                    if not isinstance(item, _NUMBER) or math.isnan(item):
                        raise InputError(f"{name} must hold numbers; got {item!r}.")
        if found.get("objective", "").startswith("column:"):
            found.setdefault("outcome", found["objective"].removeprefix("column:"))
        for name in ("features", "outcome"):
            if not found.get(name):
                raise InputError(f"A study needs {name}: {fields[name]['about']}.")
        competing = "capacity" in found
        bounded = "low" in found or "high" in found
        found.setdefault("intercept", not competing and "rule" not in found)
        found.setdefault("sphere", competing and not bounded and len(found["features"]) > 1)
        found["learner"] = {"name": "auto"} | found.get("learner", {})
        if competing or ("noise" in found and "threshold" in found):
            found.setdefault("treatment", "treatment")
        if found.get("noise"):
            found.setdefault("score", "score")
        found["features"] = [header(name) for name in found["features"]]
        for name in found.keys() & {"id", "outcome", "treatment", "score"}:
            found[name] = header(found[name])
        settings = cls(**found)
        settings._check()
        return settings

    def _check(self) -> None:
        require_count("seed", self.seed, least=0)
        require_mark(self.decimal)
        for name in ("threshold", "cutoff"):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), -math.inf)
        limits = self.ceiling if self.floor is None else self.floor
        ways = self.capacity, self.threshold, limits, self.allocation
        if sum(each is not None for each in ways) > 1:
            raise InputError(
                "Give one of capacity, threshold, or floor and ceiling; or allocation."
            )
        roles = [self.id, *self.features, *{self.outcome, self.result}, self.treatment, self.score]
        for column in roles:
            if column is not None and (not column or roles.count(column) > 1):
                raise InputError(f"The column '{column}' cannot play two parts, or have no name.")
        _ = self.built_in_allocation  # checks its numbers

    @property
    def built_in_allocation(self) -> Allocation:
        """What the settings describe, unless `allocation` names one of the user's."""
        if self.capacity is not None:
            return Capacity(self.capacity)
        if self.threshold is not None:
            return Threshold(self.threshold)
        low, high = self.floor, self.ceiling
        return Direct(-math.inf if low is None else low, math.inf if high is None else high)

    @property
    def result(self) -> str:
        """The column that a learner gets as the outcome: the objective's own, if it has one."""
        kind, _, name = self.objective.partition(":")
        return header(name) if kind == "column" else self.outcome

    @property
    def measured(self) -> list[str]:
        """The numeric columns of a results file."""
        return [name for name in (*self.features, self.result, self.treatment, self.score) if name]

    @property
    def treatment_column(self) -> str | None:
        """Where results may say what each person got, even if they need not."""
        return self.treatment or self.spare("treatment")

    def spare(self, name: str) -> str | None:
        """`name`, unless a setting gives that column another part."""
        return None if name in (self.id, self.outcome, *self.measured) else name

    def fixed(self) -> dict[str, str]:
        """The settings that cannot change, as text to compare."""
        kept = {name: repr(value) for name, value in vars(self).items() if name not in CHANGEABLE}
        return kept | {"capacity": "None" if self.capacity is None else "a share"}

    def toml(self) -> str:
        lines = [f"format = {FORMAT}", ""]
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if value is not None and each.name != "learner":
                lines += [f"# {each.metadata['about']}", f"{each.name} = {_inline(value)}"]
        lines += ["", "[learner]"]
        lines += [f"{name} = {_inline(value)}" for name, value in self.learner.items()]
        return "\n".join(lines) + "\n"

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        path = folder / FILE
        if not path.is_file():
            raise InputError(
                f"'{folder}' is not a study: it has no {FILE}. Name one with --study, or begin one"
                " with `abm study init`."
            )
        try:
            given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            require_format(given.pop("format", None))
            if "start" not in given:
                raise InputError("start is missing.")
            return cls.of(given)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None


def allocation_settings(allocation: Allocation) -> dict[str, float] | None:
    """The settings that describe a built-in `allocation`. None for any other, a subclass included,
    since that may treat people differently."""
    names = {
        Capacity: {"capacity": "seats"},
        Threshold: {"threshold": "cutoff"},
        Direct: {"floor": "low", "ceiling": "high"},
    }.get(type(allocation))
    if names is None:
        return None
    values = {setting: getattr(allocation, field) for setting, field in names.items()}
    return {setting: value for setting, value in values.items() if math.isfinite(value)}


def new_seed() -> int:
    """A seed that no other study has, lest two give the same people the same offers."""
    return secrets.randbits(48)


def require_format(found: object) -> None:
    if found != FORMAT:
        raise InputError(f"its format is {found}, and this version reads format {FORMAT}.")


def _inline(value: Any) -> str:
    """tomli-w would give each item of a list its own line."""
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()
