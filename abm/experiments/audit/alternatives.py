"""Other rules than the user's, and how they fare when they are gamed.

The rows are split in three. Models are fitted on one part. Cutoffs, and the best of several fits,
are chosen on the second, against people who game at one multiple of the stated costs. The third
scores them all.
"""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.estimators import can_refit
from abm.errors import Error
from abm.experiments.audit import measures
from abm.experiments.audit.applicants import Applicants, Rule

TEST_SHARE, TUNE_SHARE = 0.3, 0.2
"""The shares of the rows on which rules are scored, and on which cutoffs are chosen."""
MOST_TUNED, MOST_TUNED_BY_SEARCH = 6000, 1500
"""No more rows than this choose a cutoff: the second where responses have to be searched for."""
FEWEST_PER_CLASS = 25
"""Alternatives need so many qualified rows, and as many others."""
ROUNDS = 3
"""The times that a linear rule is fitted to the response that its predecessor would meet."""
GIVEN, REFITTED = "as given", "refitted"
MOST_ALTERNATIVES = 7
QUANTILES, BEYOND = 192, 63
"""So many cutoffs are tried among the honest scores, and so many above them. Together they take
eight rounds to bisect."""


class Tuned(NamedTuple):
    rule: Rule
    objective: float
    """On the rows that chose its cutoff."""


class Alternatives:
    """Other rules than `rule`, for those of `everyone` whose outcome is known.

    `gamed` names the movable features, the most used first. Rules are tuned for people whose costs
    are multiplied by `cost`. `searched` is whether best responses to `rule` take a search.
    """

    def __init__(
        self,
        rule: Rule,
        everyone: Applicants,
        gamed: Sequence[str],
        cost: float,
        seed: int,
        searched: bool,
    ) -> None:
        self.cost, everyone = cost, everyone.at(cost)
        self.given, self.gamed = rule, list(gamed)
        self.notes: list[str] = []
        """Why any alternative is missing."""
        self.refusals: dict[str, str] = {}
        """The model's own words on that. They are kept apart, as they may quote a record."""
        self.enough = min(np.sum(everyone.qualified == side) for side in (0, 1)) >= FEWEST_PER_CLASS
        order = np.random.default_rng(seed).permutation(np.flatnonzero(everyone.qualified >= 0))
        order = _with_every_category_last(order, everyone, rule)
        tested = round(TEST_SHARE * len(order))
        tuned = min(
            round(TUNE_SHARE * len(order)), MOST_TUNED_BY_SEARCH if searched else MOST_TUNED
        )
        parts = np.split(order, [tested, tested + tuned])
        self.test, self.tune, self.fit = (everyone[np.sort(rows)] for rows in parts)

    def compare(
        self, costs: Sequence[float], progress: Callable[[str], None]
    ) -> tuple[dict[str, Rule], pd.DataFrame]:
        """The rules by name, and their measures at each of the `costs`. Each rule's `change` is
        from the refitted model, if there is one, at the same cost."""
        rules, plays, rows = {}, {}, []
        for name, make in self._makers().items():
            progress(f"fitting: {name}")
            with self._unless_refused(name):
                rules[name] = make()
        for name, rule in rules.items():
            progress(f"scoring: {name}")
            with self._unless_refused(name):
                plays[name] = {c: self.test.play(rule, c, c == self.cost) for c in (None, *costs)}
        for name, own in plays.items():
            for cost, play in own.items():
                baseline = plays[REFITTED if REFITTED in plays else GIVEN][cost]
                row = {"alternative": name, "cutoff": rules[name].cutoff} | measures.labels(cost)
                row |= measures.measures(play, baseline, self.test.qualified)
                rows.append(row | measures.missed(play))
        return {name: rules[name] for name in plays}, pd.DataFrame(rows)

    def _makers(self) -> dict[str, Callable[[], Rule]]:
        """What makes each rule, by its name."""
        if not self.enough:
            self.notes.append(
                f"There are no alternatives: they need at least {FEWEST_PER_CLASS} qualified rows,"
                " and as many others."
            )
            return {}
        found: dict[str, Callable[[], Rule]] = {GIVEN: lambda: self.given}
        if self._refits:
            found[REFITTED] = lambda: self._refitted
        found["moved cutoff"] = lambda: self._moved
        if self._refits:
            for count in sorted({1, len(self.gamed)} - {len(self.given.policy.features)}):
                names = self.gamed[:count]
                found[f"without {', '.join(names)}"] = partial(self._without, names)
        if self._has_scikit_learn:
            found["linear rule"] = lambda: self._best_tuned(self._linear_fits[0])
        if self._refits:
            found["anticipating"] = self._anticipating
        return found

    @contextmanager
    def _unless_refused(self, name: str) -> Iterator[None]:
        """An estimator that cannot be fitted on some rows, or then score others, costs only the
        alternatives that need it."""
        try:
            yield
        except Error:
            raise
        except (ValueError, TypeError) as error:
            self.refusals[name] = f"{type(error).__name__}: {error}"
            self.notes.append(f"'{name}' is left out, since its model refused the data.")

    @cached_property
    def _has_scikit_learn(self) -> bool:
        if not (found := importlib.util.find_spec("sklearn") is not None):
            self.notes.append(
                "Alternatives need scikit-learn. In the folder of strategic-abm, run:"
                ' pip install ".[audit]"'
            )
        return found

    @cached_property
    def _refits(self) -> bool:
        if not (found := can_refit(self.given.policy.model)):
            self.notes.append(
                "The model cannot be fitted again, so only its cutoff is moved. If it was fitted on"
                " these rows, that flatters it beside the linear rule."
            )
        return found and self._has_scikit_learn

    @cached_property
    def _refitted(self) -> Rule:
        return self._refit(self.fit.agents.features)

    @cached_property
    def _moved(self) -> Rule:
        return self._tuned(self._refitted if self._refits else self.given).rule

    def _without(self, names: list[str]) -> Rule:
        return self._tuned(self._refit(self.fit.agents.features, names)).rule

    @cached_property
    def _linear_fits(self) -> tuple[list[Rule], Array]:
        """Several linear rules, and the reports to which the last was fitted.

        Somebody is approved if the best report that they can afford is. So a rule is fitted to
        those reports, which depend on it in turn. A rule that this leaves as it is makes Levanon
        and Rosenfeld's strategic loss stationary."""
        from abm.experiments.audit.training import linear

        policy, rows, reports = self.given.policy, self.fit, self.fit.agents.features
        rules = []
        if len(self.gamed) < len(policy.features):
            rules.append(Rule(linear(policy, rows, reports, without=self.gamed), 0.0))
        rules.append(Rule(linear(policy, rows, reports), 0.0))
        for turn in range(1, ROUNDS + 1):
            best = rows.best_affordable(rules[-1], _candidate_cutoffs(rules[-1], rows))[1]
            # Only one row in `turn` takes its new report, so that the rounds do not oscillate.
            reports = np.where(np.arange(len(rows)) % turn == 0, best, reports)
            rules.append(Rule(linear(policy, rows, reports), 0.0))
        return rules, reports

    def _anticipating(self) -> Rule:
        """The better of two fits: to everybody's best affordable report under a linear rule, and to
        the reports that the model with a moved cutoff would meet."""
        affordable = self._linear_fits[1]
        met = self.fit.play(self._moved, self.cost, check=False).report
        return self._best_tuned(map(self._refit, (affordable, met)))

    def _best_tuned(self, rules: Iterable[Rule]) -> Rule:
        return max(map(self._tuned, rules), key=lambda tuned: tuned.objective).rule

    def _refit(self, reports: Array, without: Sequence[str] = ()) -> Rule:
        from abm.experiments.audit.training import refit

        return self.given._replace(policy=refit(self.given.policy, self.fit, reports, without))

    def _tuned(self, rule: Rule) -> Tuned:
        """The `rule` with the cutoff that earns most when it is gamed (Hardt et al. 2016)."""
        scores = _candidate_cutoffs(rule, self.tune)
        reached = self.tune.best_affordable(rule, scores)[0]
        worth = np.bincount(reached, self.tune.agents.worth, len(scores) + 1)
        # A cutoff earns the worth of all who reach it or a higher one.
        earned = np.cumsum(worth[::-1])[::-1][1:] / len(self.tune)
        best = np.flatnonzero(earned == earned.max())
        cutoff = rule.sign * float(scores[best[len(best) // 2]])
        return Tuned(rule._replace(cutoff=cutoff), float(earned.max()))


def _with_every_category_last(order: Array, everyone: Applicants, rule: Rule) -> Array:
    """The last rows fit the models, and an encoder refuses a category that it was not fitted on.
    So the last row with each value of a category goes to the end."""
    needed = np.zeros(len(order), bool)
    for name in rule.policy.categories:
        values = everyone.agents.features[rule.policy.features.index(name), order]
        needed |= ~pd.Series(values).duplicated(keep="last").to_numpy()
    return order[np.argsort(needed, kind="stable")]


def _candidate_cutoffs(rule: Rule, rows: Applicants) -> Array:
    """Scores that might be the cutoff: among the honest ones and beyond, where gaming leads."""
    scores = rule.sign * rule.policy.prediction(rows.agents.features)
    among = np.quantile(scores, np.linspace(0, 1, QUANTILES))
    low, high = among[QUANTILES // 20], among[-1 - QUANTILES // 20]  # the middle nine tenths
    top = among[-2] + 3 * (high - low or 1.0)  # not the very highest, which may be an outlier
    if rule.policy.method == "predict_proba":
        top = 1.0 if rule.sign > 0 else 0.0
    return np.unique(np.concatenate([among, np.linspace(high, top, BEYOND)]))
