"""Mistakes in a scenario, and sizes that make no sense or will not fit, refused before any run."""

from functools import partial

import numpy as np
import psutil

from abm._io.signatures import require_takes, require_takes_and_names
from abm._numerics.arrays import Array
from abm._numerics.kinks import find_kinks
from abm.agents.population import Group
from abm.core.allocation import Allocation
from abm.core.noise import Noise
from abm.errors import InputError, require_count
from abm.scenario.scenario import Scenario

MAX_PERIODS = 10_000_000


def check_functions(scenario: Scenario) -> None:
    """A call with the wrong arguments would fail in the engine, with no line of the user's."""
    usual, further = ("treatment", "outcome"), ("rule", "statistics")
    require_takes_and_names("The objective", scenario.objective, usual, further)
    if scenario.outcome_model:
        require_takes("outcome_model", scenario.outcome_model, "treatment", "given", "outcome")
    if scenario.arrivals:
        require_takes("arrivals", scenario.arrivals, "generator", "usual")
    for name, collector in scenario.collectors.items():
        require_takes(f"The collector '{name}'", collector, "period")
    for group in scenario.population.groups:
        if type(group) is Group and group.kind.defines("draw"):
            what = f"{group.kind.__name__}.draw, as a @classmethod in this abm.Group,"
            require_takes(what, group.kind.draw, "random", **group.settings)


def check_allocation(allocation: Allocation, scores: Array, noise: Noise | None = None) -> None:
    """Refuse a jump of the treatment, near these `scores`, that best responses would not aim at;
    and a kink that their expectations over `noise` would not allow for."""
    name, statistics = type(allocation).__name__, allocation.placeholders
    cutoffs = np.array(allocation.cutoffs(*statistics), dtype=float)
    if (np.diff(cutoffs) < 0).any():
        raise InputError(f"{name}.cutoffs must give the lowest first; got {cutoffs}.")
    if allocation.identity_range or not len(scores := scores[np.isfinite(scores)]):
        return
    landmarks = np.concatenate([scores, cutoffs, statistics])
    margin = 3 * (np.ptp(landmarks) or 1.0)
    grid = np.linspace(landmarks.min() - margin, landmarks.max() + margin, 1024)
    even, grid = grid, np.sort(np.concatenate([grid, cutoffs, np.nextafter(cutoffs, -np.inf)]))
    low, high = grid[:-1], grid[1:]
    for _ in range(50):  # each stretch is halved towards its larger change, which a jump survives
        middle = (low + high) / 2
        left, centre, right = (allocation.assign(at, statistics) for at in (low, middle, high))
        leftward = np.abs(centre - left) > np.abs(right - centre)
        low, high = np.where(leftward, low, middle), np.where(leftward, middle, high)
    nearby = np.abs(np.diff(allocation.assign(grid, statistics)))
    size = np.abs(allocation.assign(high, statistics) - allocation.assign(low, statistics))
    jumps = (size > 1e-3 * nearby) & (nearby > 1e-9 * np.nanmax(nearby, initial=0))
    for score in high[jumps & ~np.isin(high, cutoffs)]:
        if np.isclose(cutoffs, score, rtol=1e-9, atol=1e-9 * margin).any():
            raise InputError(
                f"{name}.treat must give the higher step at a cutoff itself, since agents aim just"
                " there: compare with >=."
            )
        raise InputError(
            f"{name}.treat jumps at a score of {score:.6g}. So that agents can aim there, return"
            " every such score from a method cutoffs(self, *statistics)."
        )
    if noise is not None and allocation.levels is None:
        _check_kinks(allocation, even, noise)


def _check_kinks(allocation: Allocation, grid: Array, noise: Noise) -> None:
    statistics = allocation.placeholders
    known = np.array([*allocation.cutoffs(*statistics), *allocation.kinks(*statistics)], float)
    low, high = noise.ppf(np.array([1e-4, 1 - 1e-4]))
    grid = np.linspace(grid[0] + low, grid[-1] + high, 4 * len(grid))
    for kink in find_kinks(partial(allocation.assign, statistics=statistics), grid):
        if not (np.abs(known - kink) <= 1e-3 * (grid[1] - grid[0])).any():
            raise InputError(
                f"{type(allocation).__name__}.treat changes its slope at a score of {kink:.6g}. So"
                " that agents can work out what to expect under noise, return every such score from"
                " a method kinks(self, *statistics)."
            )


def fewest_agents(scenario: Scenario) -> int:
    """Enough for a regression on every perturbation to leave a residual."""
    return scenario.policy.size + 2 + scenario.allocation.competitive


def check_size(scenario: Scenario, agents: int, periods: int) -> None:
    """Refuse a run that is too small to learn from, or too large for the free memory."""
    require_count("agents", agents)
    require_count("periods", periods)
    policy, least = scenario.policy, fewest_agents(scenario)
    if agents < least:
        raise InputError(
            f"{agents} agents are too few for {policy.size} parameters: use at least {least}."
        )
    if periods > MAX_PERIODS:
        raise InputError(f"A run has at most {MAX_PERIODS:,} periods; got {periods:,}.")
    # Rough counts of bytes, mostly in columns of floats.
    per_agent = 8 * (len(policy.features) + 9) + policy.size
    waits = scenario.allocation.competitive or scenario.means_read_today
    if waits and not scenario.needs_only_outcomes:  # types are kept a while
        per_agent += 8 * (2 * len(policy.features) + policy.size + 8)
    delay = max(scenario.delays, default=0)
    # Agents who return are all kept, with their play; so is every batch that is still to arrive.
    per_agent *= 1 + delay + 6 * (scenario.turnover < 1) + 3 * bool(scenario.collectors)
    needed = agents * per_agent + periods * (1500 + 100 * policy.size)
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{agents:,} agents for {periods:,} periods need about {needed / 1e9:,.1f} GB of"
            f" memory, and {free / 1e9:.1f} GB is free. Use fewer."
        )
    for world in (scenario, *(scenario.at(shock.period) for shock in scenario.shocks)):
        world.allocation.check_size(agents)
