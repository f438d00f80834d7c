"""Learning the rule from neighbours (DeGroot averaging, anchored by those who see it)."""

import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.agents.beliefs import Belief, Information, Signal
from abm.core.network import Graph, Network
from abm.errors import InputError, require_between


class WordOfMouth(Information):
    """Agents learn the rule from their neighbours, and add their own perturbation.

    The agent at position i stands on the graph's i-th node, and inherits its view of the rule.

    Args:
        graph: A networkx graph with a node for each agent, or a function from the number of agents
            to one. In a directed graph, a node listens to those that it points to.
        informed: A share of the nodes, or a list of them, who see each published rule and cutoff.
        trust: How far each other node moves, in a period, towards the mean of its neighbours' views
            of last period. That mean is weighted by the edges' `weight`.

    Example:
        import networkx as nx

        belief = abm.WordOfMouth(nx.cycle_graph, informed=0.1)  # for a Group or a Table
    """

    def __init__(
        self,
        graph: Graph,
        informed: float | Collection[Any] = 0.05,
        trust: float = 1.0,
    ) -> None:
        require_between("trust", trust, 0, 1)
        if not isinstance(informed, Collection):
            require_between("informed", informed, 0, 1)
        self.network, self.informed, self.trust = Network(graph), informed, trust
        self._wiring: dict[int, tuple[sparse.csr_array, Array]] = {}

    def __repr__(self) -> str:
        informed = reprlib.repr(self.informed)
        return f"WordOfMouth({self.network}, informed={informed}, trust={self.trust})"

    @property
    def by_position(self) -> bool:
        return True

    def remember(self, memory: Any, published: Array, agents: int) -> Any:
        if memory is None:
            return published
        if agents not in self._wiring:
            self._wiring = {agents: self._wire(agents)}
        listening, informed = self._wiring[agents]
        views = np.array(
            [listening @ row for row in np.broadcast_to(memory, (len(memory), agents))]
        )
        views[:, informed] = published
        return views

    def believe(self, memory: Any, signal: Signal) -> Belief:
        views = memory if memory.shape[1] == 1 else memory[:, signal.who]
        return signal.offered.moved(views - signal.published)

    def _wire(self, agents: int) -> tuple[sparse.csr_array, Array]:
        """The matrix of one period's averaging, and the positions of the informed."""
        links = self.network.links(agents)
        heard = links.sum(axis=1)
        trust = np.where(heard > 0, self.trust, 0.0)
        listening = sparse.diags_array(trust / np.where(heard > 0, heard, 1)) @ links
        if isinstance(self.informed, Collection):
            position = {node: i for i, node in enumerate(self.network.nodes(agents))}
            for node in set(self.informed) - position.keys():
                raise InputError(f"The informed node {node!r} is not in the graph.")
            informed = np.array([position[node] for node in self.informed], dtype=np.intp)
        else:
            lots = Keyed(key("informed"), 0, agents).uniforms("informed", 1)[0]
            informed = np.argsort(lots)[: int(np.ceil(self.informed * agents))]
        return sparse.csr_array(listening + sparse.diags_array(1 - trust)), informed
