"""Estimating a scenario's settings from data, by simulated moments.

`reading` makes `Rows` of the data, and `twins` simulates them. `moments` and `comparison` say how
far the two are apart, and `covariance` how far they would be by chance. `estimator` closes the
gaps. `intervals` finds what else the data allow, from `profiles` and with `draws`. `fitting` runs
it all, and `findings` makes the tables of a `Calibration`.
"""

from abm.experiments.calibrate.calibration import Calibration
from abm.experiments.calibrate.fitting import calibrate

__all__ = ["Calibration", "calibrate"]
