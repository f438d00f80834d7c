"""Both papers' tables, figures and theorems, run again and set beside what was published."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from abm._io.page import styled
from abm._numerics.blocks import available_cores, computing
from abm.errors import require_count
from abm.experiments.reproduction import cutoffs, gradients, munro, populations, survey, theorems
from abm.experiments.reproduction.work import Work
from abm.results.store import claim_folder

ITEMS: tuple[Callable[[Work], None], ...] = (
    munro.classification,
    munro.pricing,
    theorems.consistency,
    theorems.regret,
    cutoffs.best_response,
    cutoffs.paths,
    cutoffs.sample_size,
    gradients.estimators,
    gradients.naturals_and_gamers,
    populations.two_features,
    populations.ten_features,
)


def reproduce(
    out: str | Path | None = None,
    *,
    quick: bool = False,
    survey_folder: str | Path | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> pd.DataFrame:
    """A row for each result: what was `published`, `ours` with its `se`, and whether it `agrees`.

    Figures, their data and the table are written to the new folder `out`, if given. `quick` uses
    fewer agents and replicates. `survey_folder` holds Munro's survey, for his Table 3 and Figure 3.
    """
    with claim_folder(out) as folder, computing(), styled():
        threads = available_cores() if threads is None else threads
        require_count("seed", seed, least=0)
        require_count("threads", threads)
        work = Work(folder, quick, seed, threads)
        try:
            if survey_folder is not None:  # first, so that a wrong folder costs nothing
                survey.income(work, Path(survey_folder))
            for done, item in enumerate(ITEMS):
                if progress:
                    progress(item.__name__.replace("_", " "), done, len(ITEMS))
                item(work)
            work.complete = True
            return work.finish()
        except BaseException as error:
            if folder and work.rows:
                work.finish()
                error.add_note(
                    f"The {len(work.rows)} result(s) and {len(work.figures)} figure(s) that were"
                    f" finished are in {folder}."
                )
            raise
