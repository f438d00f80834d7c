"""Whether a run is of a size that makes sense, and will fit."""

import psutil

from abm.allocation import Capacity
from abm.errors import InputError, require_count
from abm.scenario import Scenario

MAX_PERIODS = 10_000_000


def fewest_agents(scenario: Scenario) -> int:
    """Enough for a regression on every perturbation to leave a residual."""
    return scenario.policy.size + 2 + isinstance(scenario.allocation, Capacity)


def check_size(scenario: Scenario, agents: int, periods: int) -> None:
    require_count("agents", agents)
    require_count("periods", periods)
    policy, least = scenario.policy, fewest_agents(scenario)
    if agents < least:
        raise InputError(
            f"{agents} agents are too few for {policy.size} parameters: use at least {least}."
        )
    if periods > MAX_PERIODS:
        raise InputError(f"A run has at most {MAX_PERIODS:,} periods; got {periods:,}.")
    per_agent = 8 * (len(policy.features) + 9) + policy.size
    # Agents who return are all kept, with their play; so is every batch that is still to arrive.
    per_agent *= 1 + scenario.delay + 6 * (scenario.turnover < 1) + 3 * bool(scenario.collectors)
    needed = agents * per_agent + periods * (1500 + 100 * policy.size)
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{agents:,} agents for {periods:,} periods need about {needed / 1e9:,.1f} GB of"
            f" memory, and {free / 1e9:.1f} GB is free. Use fewer."
        )
    for world in (scenario, *(scenario.at(shock.period) for shock in scenario.shocks)):
        if isinstance(world.allocation, Capacity):
            world.allocation.places(agents)
