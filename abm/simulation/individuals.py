"""Rows of a table of agents as Mesa agents, for `AgentSet`'s methods and Mesa's agent reporters."""

import random
from collections.abc import Mapping
from typing import Any

import mesa
import pandas as pd
from mesa.agentset import AgentSet

from abm.errors import InputError

MAX_INDIVIDUALS = 1_000_000


class Individual(mesa.Agent):
    """One agent in one period, with an attribute for each column of the table of agents.

    It is a record of what happened: changing it changes no run, and no model registers it.
    """

    def __init__(self, model: mesa.Model, unique_id: int, row: Mapping[str, Any]) -> None:
        self.__dict__.update(row, model=model, unique_id=unique_id, pos=None)

    def __repr__(self) -> str:
        return "<Individual {agent} of period {period}, in {group}>".format_map(vars(self))


class _Anchor(random.Random):
    """An AgentSet holds its agents weakly, but hands its generator on to every set made from it.
    So this keeps them alive through `individuals(...).select(...).groupby(...)`."""

    individuals: list[Individual]


def check_count(count: int) -> None:
    if count > MAX_INDIVIDUALS:
        raise InputError(
            f"An AgentSet holds at most {MAX_INDIVIDUALS:,} individuals; got {count:,}."
        )


def as_agent_set(table: pd.DataFrame, model: mesa.Model | None = None) -> AgentSet[Individual]:
    """The agents of one period of `model`, whose ids they keep. Without a model they may come from
    several runs, and are registered with one of their own, for `mesa.DataCollector.collect`."""
    check_count(len(table))
    owner, anchor = model or mesa.Model(rng=0), _Anchor(0)
    anchor.individuals = [Individual(owner, row["agent"], row) for row in table.to_dict("records")]
    for individual in () if model else anchor.individuals:
        owner.register_agent(individual)
    return AgentSet(anchor.individuals, random=anchor)
