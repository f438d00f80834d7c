"""Both papers' tables, figures and theorems, run again and set beside what was published."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from abm._io.page import styled
from abm._numerics.blocks import available_cores, computing
from abm.errors import require_count
from abm.experiments.reproduction import cutoffs, gradients, munro, populations, survey, theorems
from abm.experiments.reproduction.context import Context
from abm.results.locks import claim_folder

EXPERIMENTS: tuple[Callable[[Context], None], ...] = (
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
    """Run the experiments of Munro, and of Sahoo and Wager, and compare with what they publish.

    Args:
        out: A new or empty folder for the figures, their data and the table.
        quick: Whether to use fewer agents and replicates, which takes under a minute.
        survey_folder: The files of Munro's survey, for his Table 3 and Figure 3.
        seed: The same seed gives the same people.
        threads: How many to use; by default one a core. It changes no result.
        progress: A function that is told the experiment at work, how many are done and their total.

    Returns:
        A row for each result: what was `published`, `ours` with its `se`, and whether it `agrees`.

    Example:
        def disagreements():  # takes about a minute when called
            table = abm.reproduce("papers", quick=True)
            return table[~table["agrees"]]
    """
    with claim_folder(out) as folder, computing(), styled():
        threads = available_cores() if threads is None else threads
        require_count("seed", seed, least=0)
        require_count("threads", threads)
        context = Context(folder, quick, seed, threads)
        try:
            if survey_folder is not None:  # first, so that a wrong folder costs nothing
                survey.income(context, Path(survey_folder))
            for done, experiment in enumerate(EXPERIMENTS):
                if progress:
                    progress(experiment.__name__.replace("_", " "), done, len(EXPERIMENTS))
                experiment(context)
            context.complete = True
            return context.finish()
        except BaseException as error:
            if folder and context.rows:
                context.finish()
                error.add_note(
                    f"The {len(context.rows)} result(s) and {len(context.figures)} figure(s) that"
                    f" were finished are in {folder}."
                )
            raise
