"""Who is next to whom. The agent at position i of a batch stands on a graph's i-th node."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from abm.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

type Graph = nx.Graph | Callable[[int], nx.Graph]
"""A graph, or a function from the number of agents to one."""


class Network:
    """A user's `graph`, as a matrix."""

    def __init__(self, graph: Graph) -> None:
        if not (callable(graph) or hasattr(graph, "adj")):
            raise InputError(f"Give a networkx graph, or a function that makes one; got {graph!r}.")
        self.graph = graph
        self._made: dict[int, tuple[sparse.csr_array, list[Any]]] = {}

    @property
    def size(self) -> int | None:
        """The number of nodes; None if a graph of any size can be made."""
        return None if callable(self.graph) else len(self.graph)

    def links(self, agents: int) -> sparse.csr_array:
        """Row i has the weights of the edges from node i, in a graph for so many `agents`."""
        return self._make(agents)[0]

    def nodes(self, agents: int) -> list[Any]:
        """Their names, by position."""
        return self._make(agents)[1]

    def __repr__(self) -> str:
        return str(getattr(self.graph, "__name__", self.graph))

    def _make(self, agents: int) -> tuple[sparse.csr_array, list[Any]]:
        import networkx as nx  # slow to import

        if agents not in self._made:
            graph = self.graph(agents) if callable(self.graph) else self.graph
            if len(graph) != agents:
                raise InputError(
                    f"The graph has {len(graph):,} nodes for {agents:,} agents. Use as many agents"
                    " as nodes, or give a function from the number of agents to a graph."
                )
            links = nx.to_scipy_sparse_array(graph, dtype=float, format="csr")
            if not (np.isfinite(links.data) & (links.data >= 0)).all():
                raise InputError("The graph's edge weights must be finite, and not negative.")
            # A run and its oracle may each have a size. Those of a sweep's earlier cells are let
            # go.
            self._made = dict(list(self._made.items())[-1:]) | {agents: (links, list(graph))}
        return self._made[agents]
