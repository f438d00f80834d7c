"""`Calibration`, which `calibrate` gives, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import plain
from abm.errors import InputError
from abm.scenario import calibrated
from abm.scenario.calibrated import Calibrated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from abm.scenario.calibrated import ScenarioSource


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Calibrated):
    """What `abm.calibrate` found. It can be given wherever a scenario can, and so can its file.

    Args:
        settings: A row for each estimated setting: its `estimate`, the 95% interval from `low` to
            `high`, its range, and its `status`.
        test: Of the fit: the `statistic`, its `degrees_of_freedom` and `p_value`, and whether the
            model is `rejected` at the level of 1%.
        notes: What the estimates cannot show, and what was assumed of the data.
        moments: A row for each: its value in the `data` and in the `model`, the standard error `se`
            of their gap, and the gap in standard errors, `z`.
        distributions: The share of people in each bin of each column, in the data and the model.
        draws: Rows of settings that are spread as the uncertainty is.
        extremes: The settings at each end of each interval.
        values: The estimates, with any settings that were fixed.
        source: The scenario's file or function.
        sample: The number of `rows`, the `copies` that were simulated of each, and the `seed`.

    Example:
        random = np.random.default_rng(1)
        mark, skill = np.repeat([0.0, 0.5], 500), random.normal(size=1000)
        shown = np.where((skill < mark) & (skill > mark - 0.4), mark, skill)
        data = pd.DataFrame({"offer_mark": mark, "skill": shown, "outcome": skill >= 0})
        found = abm.calibrate("hard_threshold", data, {"cost": (0.5, 10)}, copies=4)
        found.save("cost.json")
        found.plot("cost.png")
        abm.load_scenario(abm.Calibration.load("cost.json"))
    """

    settings: pd.DataFrame
    test: dict[str, Any]
    moments: pd.DataFrame
    distributions: pd.DataFrame
    sample: dict[str, int]

    @classmethod
    def load(cls, path: str | Path, scenario: "ScenarioSource | None" = None) -> Self:
        """Read a calibration's file.

        Args:
            path: What `save` or `abm calibrate` wrote.
            scenario: The scenario's file or function, if it has moved or was not a file.
        """
        base, stored = calibrated.read(Path(path), scenario)
        with calibrated.unless_damaged(Path(path)):
            p_value = stored["test"]["p_value"]
            return cls(
                **vars(base),
                settings=pd.DataFrame.from_dict(stored["settings"], "index").rename_axis("setting"),
                test=stored["test"] | {"p_value": np.nan if p_value is None else p_value},
                moments=pd.DataFrame(stored["moments"]),
                distributions=pd.DataFrame(stored["distributions"]),
                sample=stored["sample"],
            )

    def save(self, path: str | Path) -> None:
        """Write a small file that holds nobody's record. An existing one is never overwritten.

        Args:
            path: A new .json file.
        """
        require_storable(Path(path), self.values)
        tables = {
            name: getattr(self, name).to_dict("list") for name in ("moments", "distributions")
        }
        calibrated.write(Path(path), self, self.summary() | tables)

    def summary(self) -> dict[str, Any]:
        """The `settings`, the `test`, the `notes` and the `sample`, as plain values."""
        found = {"settings": self.settings.to_dict("index"), "test": self.test}
        return dict(plain(found | {"notes": self.notes, "sample": self.sample}))

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the fit: the data beside the model under each rule, and every moment's gap.

        Args:
            path: A new .png, .svg or .pdf file to write. Without one it is a pyplot figure.
        """
        from abm.experiments.calibrate.plot import plot_fit  # matplotlib is slow to import

        file = None if path is None else Path(path)
        return plot_fit(self.distributions, self.moments, self.test, file)

    def __repr__(self) -> str:
        table = self.settings[["estimate", "low", "high", "status"]].to_string()
        return "\n".join([table, self.verdict, *self.notes])

    @property
    def verdict(self) -> str:
        """The test of fit, in a sentence."""
        test = self.test
        if np.isnan(test["p_value"]):
            return "Test of fit: none."
        p_value = "< 0.0001" if test["p_value"] < 1e-4 else f"= {test['p_value']:.2g}"
        return (
            f"Test of fit: χ² = {test['statistic']:.1f} on {test['degrees_of_freedom']} degrees of"
            f" freedom, p {p_value}. The model is {'' if test['rejected'] else 'not '}rejected."
        )


def require_storable(path: Path, settings: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, what `save` should not or cannot write."""
    if path.suffix.lower() != calibrated.SUFFIX:
        raise InputError(f"A calibration is a {calibrated.SUFFIX} file; got {path}.")
    if path.exists():
        raise InputError(f"{path} exists already, and results are never overwritten.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the calibration.")
    for name, value in settings.items():
        calibrated.stored_value(name, value, path.parent)
