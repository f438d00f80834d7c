"""A study's settings, and the file `study.toml` that holds them."""

# ruff: noqa: RUF009

import dataclasses
import math
import re
import secrets
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from abm.core.allocation import Allocation, Capacity, Direct, Threshold
from abm.errors import InputError, require_between, require_count, unknown
from abm.learning.learner import require_positive
from abm.tables import header
from abm.tables.numerals import require_mark
from abm.tables.text import cell_text

FORMAT, READABLE = 2, (1, 2)
FILE = "study.toml"
CHANGEABLE = (
    *("id", "decimal", "capacity", "late", "control", "arms", "waves", "wave_size", "worthwhile"),
    *("constraints", "max_offer", "max_step", "keep_signs", "keep_offers", "learner"),
)
"""The rest give earlier waves their meaning, so they are fixed once there is one."""


def _setting(about: str, kind: Any, default: Any = None, label: str = "") -> Any:
    """`about` is for `study.toml`. A report has the `label` in its place, if there is one."""
    return field(default=default, metadata={"about": about, "kind": kind, "label": label})


_NUMBER, _NUMBERS = int | float, int | float | list


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `Study.init` takes, and `study.toml` holds. A user's function is `file.py:name`."""

    id: str = _setting("the column that names each person", str, "id")
    features: list[str] = _setting("the columns that people report", list)
    categories: dict[str, list[str]] | None = _setting(
        "the values of each feature that is text; the first has no weight of its own", dict
    )
    missing: list[str] | None = _setting("the features that may be left blank", list)
    group: str | None = _setting("the column with each person's group", str)
    outcome: str = _setting("the column with what happened", str)
    late: bool | None = _setting("whether outcomes come later than reports", bool)
    objective: str = _setting(
        "maximised: squared-error (negated), revenue, column:NAME or file.py:function",
        str,
        "squared-error",
        "the objective",
    )
    outcome_model: str | None = _setting("the outcome at another treatment", str)
    treatment: str | None = _setting("the column with what each person got", str)
    score: str | None = _setting("the column with each person's score, noise included", str)
    rule: str | None = _setting(
        "score(report, params), in place of a linear rule", str, None, "the rule"
    )
    parameters: list[str] | None = _setting("the names of that rule's parameters", list)
    intercept: bool = _setting("whether the rule has an intercept", bool)
    start: list[float] = _setting("the starting rule: any intercept, then the weights", list)
    low: Any = _setting("lower bounds on the parameters", _NUMBERS)
    high: Any = _setting("upper bounds on the parameters", _NUMBERS)
    sphere: bool = _setting("whether the rule is kept at length one", bool)
    floor: float | None = _setting("the least treatment, such as a price of zero", _NUMBER)
    ceiling: float | None = _setting("the greatest treatment", _NUMBER)
    threshold: float | None = _setting("the score that is enough to be accepted", _NUMBER)
    capacity: float | None = _setting("the share of each wave that is accepted", _NUMBER)
    allocation: str | None = _setting(
        "file.py:name of an allocation of your own", str, None, "the allocation"
    )
    cutoff: float | None = _setting("the cutoff that people expect in the first wave", _NUMBER)
    noise: float | None = _setting("the standard deviation of noise added to scores", _NUMBER)
    statistics: list[str] | None = _setting("the means through which people affect others", list)
    returning: bool | None = _setting("whether people return, so that effects can last", bool)
    control: float | None = _setting("the share of a wave that keeps the starting rule", _NUMBER)
    arms: int | None = _setting("the most distinct rules in a wave", int)
    waves: int | None = _setting("the number of waves that are planned", int)
    wave_size: int | None = _setting("the people expected in a wave without a roster", int)
    worthwhile: float | None = _setting("the least gain a person that is worth having", _NUMBER)
    constraints: list[str] | None = _setting("the limits that every wave is to keep", list)
    max_offer: float | None = _setting(
        "how far an offer may move scores, in standard deviations", _NUMBER
    )
    max_step: float | None = _setting(
        "how far the published rule may move scores at a time, in standard deviations", _NUMBER
    )
    keep_signs: bool | None = _setting("whether offers keep the sign of each clear weight", bool)
    keep_offers: bool | None = _setting("whether people who return keep their first offer", bool)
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
        if len(found.get("start", ())) == 1 and "capacity" not in found:
            found.setdefault("features", [])  # one price or wage for everybody
        for name in ("features", "outcome"):
            if found.get(name, "") == "":
                raise InputError(f"A study needs {name}: {fields[name]['about']}.")
        competing = "capacity" in found
        bounded = "low" in found or "high" in found
        found.setdefault("intercept", not competing and "rule" not in found)
        found["learner"] = {"name": "auto"} | found.get("learner", {})
        if competing or ("noise" in found and "threshold" in found):
            found.setdefault("treatment", "treatment")
        if found.get("noise"):
            found.setdefault("score", "score")
        for name in found.keys() & {"features", "missing"}:
            found[name] = [header(column) for column in found[name]]
        for name in found.keys() & {"id", "outcome", "treatment", "score", "group"}:
            found[name] = header(found[name])
        if "categories" in found:
            found["categories"] = dict(map(_category, found["categories"].items()))
        found.setdefault("sphere", competing and not bounded and len(cls(**found).inputs) > 1)
        settings = cls(**found)
        settings._check_columns_and_rule()
        settings._check_waves()
        return settings

    def _check_columns_and_rule(self) -> None:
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
        if self.group in roles[:1] + roles[1 + len(self.features) :] and self.group:
            raise InputError(f"The column '{self.group}' cannot play two parts.")
        for name in (*(self.categories or ()), *(self.missing or ())):
            if name not in self.features:
                raise unknown("feature", name, self.features)
        for name in self.inputs:
            if self.inputs.count(name) > 1:
                raise InputError(f"Two weights would be named '{name}': rename a column or value.")
        _ = self.built_in_allocation  # checks its numbers

    def _check_waves(self) -> None:
        for name in ("arms", "waves", "wave_size"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for name in ("max_offer", "max_step"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        require_between("worthwhile", self.worthwhile or 0, 0)
        require_between("control", self.control or 0, 0, 0.9)
        if self.control and self.arms == 1:
            raise InputError("A control group is a second rule: raise arms, or set control = 0.")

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
    def inputs(self) -> list[str]:
        """What the rule weighs: the features, with an indicator for each value of a category but
        the first, and for each feature that may be blank."""
        names = []
        for name in self.features:
            values = (self.categories or {}).get(name)
            names += [indicator(name, value) for value in values[1:]] if values else [name]
            names += [indicator(name, "missing")] * (name in (self.missing or ()))
        return names

    @property
    def parameter_names(self) -> list[str]:
        """A linear rule's are any intercept and the `inputs`. Another's may not be named."""
        if self.rule:
            return self.parameters or []
        return ["intercept"] * self.intercept + self.inputs

    @property
    def result(self) -> str:
        """The column that a learner gets as the outcome: the objective's own, if it has one."""
        kind, _, name = self.objective.partition(":")
        return header(name) if kind == "column" else self.outcome

    @property
    def measured(self) -> list[str]:
        """The columns that a wave's results must have in the end."""
        return [name for name in (*self.features, self.result, self.treatment, self.score) if name]

    @property
    def treatment_column(self) -> str | None:
        """Where results may say what each person got, even if they need not."""
        return self.treatment or self.if_unused("treatment")

    def if_unused(self, name: str) -> str | None:
        """`name`, unless a setting gives that column another part."""
        return None if name in (self.id, self.group, self.outcome, *self.measured) else name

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


def indicator(feature: str, value: str) -> str:
    """The name of the weight that people get whose `feature` has this `value`."""
    return feature + "_" + re.sub(r"[\s=-]+", "_", header(value))


def _category(entry: tuple[str, Any]) -> tuple[str, list[str]]:
    name, values = entry
    if not isinstance(values, list) or len({header(v) for v in values}) < max(len(values), 2):
        raise InputError(f"The category '{name}' needs two or more distinct values; got {values}.")
    return header(name), [cell_text(value).strip() for value in values]


def new_seed() -> int:
    """A seed that no other study has, lest two give the same people the same offers."""
    return secrets.randbits(48)


def require_format(found: object) -> None:
    if found not in READABLE:
        raise InputError(f"its format is {found}, and this version reads formats up to {FORMAT}.")


def _inline(value: Any) -> str:
    """tomli-w would give each item of a list its own line."""
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_inline(k)} = {_inline(v)}" for k, v in value.items()) + " }"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()
