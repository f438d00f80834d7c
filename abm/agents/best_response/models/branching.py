"""Branch and bound over the cells into which an ensemble's splits cut the movable features.

For one agent, each leaf that it can reach is a box of cells. Within any box, the cheapest report is
the one nearest to the truth, and the trees add up to no more than the sum of each one's best leaf
there. A box is dropped if a report that is known is as cheap and as good as both bounds, and is
otherwise cut in two. What remains is the agent's frontier: each report that no cheaper one equals.
"""

import numpy as np
from numba import njit

from abm._numerics.arrays import Array
from abm._numerics.compiling import compiled

MAX_BOXES = 20_000
"""An agent's search is given up after so many."""
MAX_FRONTIER = 1024
ROUNDING = 1e-13

# The rows of an agent's `terms`, which have a column for each movable feature.
START, SQUARE, LINEAR, FEE = range(4)
# The rows of its `cells`: the one that it is in, and the first and last that are open to it.
OWN, FIRST, LAST = range(3)
# Its `aims`: the sign of the sums that it wants; the least of interest and the most that is of use,
# both times that sign; the most that it would pay; and a fee for moving at all.
DIRECTION, FLOOR, CEILING, BUDGET, ENTRY = range(5)
# The columns of a frontier's row. The report's values follow.
AGENT, COST, TOTAL, VALUES = range(4)


@compiled(nogil=True)
def frontiers(
    nodes: Array,
    roots: Array,
    category_sets: Array,
    cuts: Array,
    edges: Array,
    inputs: Array,
    terms: Array,
    cells: Array,
    aims: Array,
) -> tuple[Array, Array, Array]:
    """Every agent's frontier; its sum of leaves if it stays; and whether its search was finished.

    `cuts` has for each node the movable feature that it splits or −1, the split's place in that
    feature's row of `edges`, and whether low values go right.
    """
    agents, features = len(inputs), len(edges)
    staying, finished = np.empty(agents), np.ones(agents, np.bool_)
    found, count = np.empty((agents + MAX_FRONTIER, VALUES + features)), 0
    boxes = np.empty((len(nodes) + 1, 2, features), np.int32)
    leaves = np.empty((len(nodes) + 1, 3))  # value, cost and tree
    order = np.empty(len(nodes) + 1, np.int32)
    pending = np.empty((max(len(nodes), MAX_BOXES) + 2, 2, features), np.int32)
    notes = np.empty((len(pending), 2))
    for i in range(agents):
        total = 0.0
        for node in roots:
            while nodes[node].left >= 0:
                node = _child(nodes[node], category_sets, inputs[i])
            total += nodes[node].value
        staying[i] = total
        if aims[i, DIRECTION] * total >= aims[i, CEILING] or not aims[i, BUDGET] > 0:
            continue
        if count + MAX_FRONTIER > len(found):
            found = np.concatenate((found, np.empty_like(found)))
        agent = terms[i], cells[i], aims[i], edges
        size = _reachable(
            nodes, roots, category_sets, cuts, inputs[i], agent, boxes, leaves, pending, notes
        )
        for leaf in range(size):
            order[leaf] = leaf
        own = found[count : count + MAX_FRONTIER]
        size, finished[i] = _search(
            agent, len(roots), boxes, leaves, order[:size], pending, notes, own
        )
        for row in range(size):
            own[row, AGENT] = i
        count += size
    return found[:count], staying, finished


@njit(inline="always")
def _child(node: np.void, category_sets: Array, inputs: Array) -> int:
    """The node to which a split sends one agent's `inputs`."""
    value = inputs[node["column"]]
    if np.isnan(value):
        left = node["missing_left"]
    elif node["category_set"] >= 0:
        left = category_sets[node["category_set"], int(value)]
    else:
        left = value <= node["threshold"]
    return node["left"] if left else node["right"]


@njit(inline="always")
def _cost(agent: tuple, boxes: Array, box: int) -> float:
    """Of the cheapest report in a box."""
    terms, cells, aims, edges = agent
    cost, moved = 0.0, False
    for j in range(len(edges)):
        if boxes[box, 0, j] > cells[OWN, j]:
            move = edges[j, boxes[box, 0, j] - 1] - terms[START, j]
        elif boxes[box, 1, j] < cells[OWN, j]:
            move = terms[START, j] - edges[j, boxes[box, 1, j]]
        else:
            continue
        cost += terms[FEE, j] + move * (terms[LINEAR, j] + move * terms[SQUARE, j])
        moved = True
    return cost + aims[ENTRY] if moved else 0.0


@njit(inline="always")
def _copy(source: Array, old: int, target: Array, new: int) -> None:
    for j in range(source.shape[2]):
        target[new, 0, j], target[new, 1, j] = source[old, 0, j], source[old, 1, j]


@njit
def _reachable(
    nodes: Array,
    roots: Array,
    category_sets: Array,
    cuts: Array,
    inputs: Array,
    agent: tuple,
    boxes: Array,
    leaves: Array,
    pending: Array,
    notes: Array,
) -> int:
    """List the leaves that an agent can afford, with their boxes, and say how many there are."""
    _, cells, aims, edges = agent
    count = 0
    for tree in range(len(roots)):
        for j in range(len(edges)):
            pending[0, 0, j], pending[0, 1, j] = cells[FIRST, j], cells[LAST, j]
        notes[0, 0], top = roots[tree], 0
        while top >= 0:
            node, cost = int(notes[top, 0]), _cost(agent, pending, top)
            if cost > aims[BUDGET]:
                top -= 1
                continue
            while nodes[node].left >= 0 and cuts[node, 0] < 0:
                node = _child(nodes[node], category_sets, inputs)
            if nodes[node].left < 0:
                _copy(pending, top, boxes, count)
                leaves[count, 0] = aims[DIRECTION] * nodes[node].value
                leaves[count, 1], leaves[count, 2] = cost, tree
                count, top = count + 1, top - 1
                continue
            j, place = cuts[node, 0], cuts[node, 1]
            below, above = nodes[node].left, nodes[node].right
            if cuts[node, 2]:
                below, above = above, below
            if pending[top, 1, j] <= place:
                notes[top, 0] = below
            elif pending[top, 0, j] > place:
                notes[top, 0] = above
            else:
                _copy(pending, top, pending, top + 1)
                pending[top, 1, j], pending[top + 1, 0, j] = place, place + 1
                notes[top, 0], notes[top + 1, 0] = below, above
                top += 1
    return count


@njit
def _search(
    agent: tuple,
    trees: int,
    boxes: Array,
    leaves: Array,
    order: Array,
    pending: Array,
    notes: Array,
    frontier: Array,
) -> tuple[int, bool]:
    """Fill one agent's `frontier`, depth first. Returns its size, and whether it is complete.

    A pending box's `notes` are how many leaves, at the front of `order`, may overlap it; and the
    sum over the trees that have a single leaf there, whose leaves are no longer among those.
    """
    terms, cells, aims, edges = agent
    features, budget, size, top = len(edges), aims[BUDGET], 0, 0
    nearest = np.empty(features, np.int32)
    best, here, best_leaf = np.empty(trees), np.empty(trees), np.empty(trees, np.int32)
    for j in range(features):
        pending[0, 0, j], pending[0, 1, j] = cells[FIRST, j], cells[LAST, j]
    notes[0, 0], notes[0, 1] = len(order), 0.0
    for _ in range(MAX_BOXES):
        while top >= 0 and _cost(agent, pending, top) > budget:
            top -= 1
        if top < 0 or size == len(frontier):
            break
        cost, settled, open_leaves = _cost(agent, pending, top), notes[top, 1], 0
        for j in range(features):
            nearest[j] = min(max(cells[OWN, j], pending[top, 0, j]), pending[top, 1, j])
        best[:] = -np.inf
        for k in range(int(notes[top, 0])):
            leaf = order[k]
            overlaps, covers, holds = leaves[leaf, 1] <= budget, True, True
            for j in range(features):
                first, last = boxes[leaf, 0, j], boxes[leaf, 1, j]
                overlaps &= (first <= pending[top, 1, j]) & (last >= pending[top, 0, j])
                covers &= (first <= pending[top, 0, j]) & (last >= pending[top, 1, j])
                holds &= (first <= nearest[j]) & (last >= nearest[j])
            if covers:
                settled += leaves[leaf, 0]
            elif overlaps:
                order[k], order[open_leaves] = order[open_leaves], leaf
                open_leaves += 1
                value, tree = leaves[leaf, 0], int(leaves[leaf, 2])
                if holds:
                    here[tree] = value
                if value > best[tree]:
                    best[tree], best_leaf[tree] = value, leaf
        total, bound, widest, leaf = settled, settled, 0.0, -1
        for tree in range(trees):
            if best[tree] > -np.inf:
                total, bound = total + here[tree], bound + best[tree]
                if best[tree] - here[tree] > widest:
                    widest, leaf = best[tree] - here[tree], best_leaf[tree]

        if _is_new(frontier, size, cost, total, aims):
            size = _drop_beaten(frontier, size, cost, total, aims[CEILING])
            frontier[size, COST], frontier[size, TOTAL] = cost, total
            for j in range(features):
                frontier[size, VALUES + j] = _value(
                    terms[START, j], cells[OWN, j], nearest[j], edges[j]
                )
            size += 1
            if total >= aims[CEILING]:
                budget = cost
        if leaf < 0 or not _is_new(frontier, size, cost, bound, aims):
            top -= 1
            continue

        # Cut at the edge of the leaf that adds most to the bound. The near side is searched first.
        _copy(pending, top, pending, top + 1)
        for j in range(features):
            if boxes[leaf, 0, j] > nearest[j]:
                pending[top, 0, j], pending[top + 1, 1, j] = (
                    boxes[leaf, 0, j],
                    boxes[leaf, 0, j] - 1,
                )
                break
            if boxes[leaf, 1, j] < nearest[j]:
                pending[top, 1, j], pending[top + 1, 0, j] = (
                    boxes[leaf, 1, j],
                    boxes[leaf, 1, j] + 1,
                )
                break
        notes[top, 0] = notes[top + 1, 0] = open_leaves
        notes[top, 1] = notes[top + 1, 1] = settled
        top += 1
    return size, top < 0


@njit(inline="always")
def _value(start: float, own: int, cell: int, edges: Array) -> float:
    """The value in a `cell` that is nearest to `start`."""
    if cell == own:
        return start
    return edges[cell - 1] if cell > own else np.nextafter(edges[cell], -np.inf)


@njit
def _is_new(frontier: Array, size: int, cost: float, total: float, aims: Array) -> bool:
    """Whether a sum is of interest, and no report on the `frontier` gets as much as cheaply."""
    wanted = min(total - ROUNDING * abs(total), aims[CEILING])
    for row in range(size):
        if frontier[row, COST] <= cost and frontier[row, TOTAL] >= wanted:
            return False
    return total >= aims[FLOOR]


@njit
def _drop_beaten(frontier: Array, size: int, cost: float, total: float, ceiling: float) -> int:
    """Remove the reports that a new one equals at no more cost, and say how many are left."""
    kept = 0
    for row in range(size):
        if frontier[row, COST] < cost or min(frontier[row, TOTAL], ceiling) > total:
            for column in range(frontier.shape[1]):
                frontier[kept, column] = frontier[row, column]
            kept += 1
    return kept
