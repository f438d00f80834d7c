"""The figure that is written beside a run's tables."""

import io
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pandas as pd

from abm._numerics.forks import prepared_elsewhere

type Draw = Callable[[pd.DataFrame, dict[str, Any]], bytes]


def convergence_png(periods: pd.DataFrame, manifest: dict[str, Any]) -> bytes:
    from abm.results.plots import convergence  # matplotlib is slow to import

    image = io.BytesIO()
    convergence(periods, manifest).savefig(image, format="png", dpi=130)
    return image.getvalue()


def drawing(on_another_core: bool) -> AbstractContextManager[Draw]:
    """Gives `convergence_png`. Loading matplotlib and its fonts takes longer than a small run, so
    another core can do that while the run goes on."""
    if on_another_core and "matplotlib" not in sys.modules:
        return prepared_elsewhere(_draw_an_example, convergence_png)
    return nullcontext(convergence_png)


def _draw_an_example() -> None:
    periods = pd.DataFrame({"learner": "example", "period": [1, 2], "realised_objective": 0.0})
    convergence_png(periods, {"scenario": "example", "parameters": []})
