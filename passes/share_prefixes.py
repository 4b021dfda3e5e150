"""Where each concatenation starts with the one before, as in a DenseNet, all become parts of the last."""

from typing import NamedTuple

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.region import Region

_FEWEST = 3


class _Joined(NamedTuple):
    axis: int
    pieces: tuple[Node, ...]


def _joined(node: Node) -> _Joined | None:
    """If `node` is a concatenation of several pieces."""
    updates, base = [], node
    while base.op == "update":
        updates.append(base)
        base = base.inputs[0]
    if base.op != "empty" or not updates[1:]:
        return None
    axis = next((k for k, n in enumerate(updates[0].attrs["region"].start) if n), 0)
    start = [0] * node.ndim
    for update in reversed(updates):
        piece = update.inputs[1]
        others = (n == m for k, (n, m) in enumerate(zip(piece.shape, node.shape, strict=False)) if k != axis)
        if (
            piece.ndim != node.ndim
            or not all(others)
            or update.attrs["region"] != Region.box(start, piece.shape)
        ):
            return None
        start[axis] += piece.shape[axis]
    is_whole = start[axis] == node.shape[axis]
    return _Joined(axis, tuple(x.inputs[1] for x in reversed(updates))) if is_whole else None


def _families(graph: Graph) -> list[dict[Node, _Joined]]:
    """Concatenations in run order. Each continues the one before, whose readers have run by then."""
    users, outputs = graph.users(), set(graph.outputs.values())
    position = {node: k for k, node in enumerate(graph.nodes)}
    found: dict[Node, _Joined] = {}
    by_last: dict[_Joined, dict[Node, _Joined]] = {}
    for node in graph.nodes:
        if node.op != "update" or node in outputs or node.limits:
            continue
        if any(x.op == "update" and x.inputs[0] is node for x in users[node]) or not (own := _joined(node)):
            continue
        first, *rest = own.pieces
        if first in found and found[first].axis == own.axis:
            own = _Joined(own.axis, (*found[first].pieces, *rest))
        found[node], family = own, by_last.pop(_Joined(own.axis, own.pieces[:-1]), {})
        readers = (x for last in list(family)[-1:] for x in users[last] if x is not node.inputs[0])
        is_free = all(position[x] <= position[own.pieces[-1]] for x in readers if own.pieces[-1] in position)
        by_last[own] = (family if is_free else {}) | {node: own}
    return [family for family in by_last.values() if len(family) >= _FEWEST]


def share_prefixes(graph: Graph) -> Graph:
    """Each piece is then copied once, and not once for every later concatenation."""
    members = {node: family for family in _families(graph) for node in family}
    current: dict[Node, Node] = {node: node for node in graph.inputs}
    filled: dict[Node, tuple[Node, int]] = {}
    """By a family's last member: the array so far, and how many pieces it has."""

    def shared(original: Node) -> Node:
        *_, last = family = members[original]
        axis, pieces = family[original]
        array, count = filled.get(last) or (build.make("empty", dtype=last.dtype, shape=last.shape), 0)
        start = [sum(x.shape[axis] for x in pieces[:count]) * (k == axis) for k in range(last.ndim)]
        for piece in pieces[count:]:
            array = build.update(array, current[piece], Region.box(start, piece.shape))
            start[axis] += piece.shape[axis]
        filled[last] = array, len(pieces)
        return build.slice_axis(array, axis, 0, original.shape[axis])

    def replace(original: Node, node: Node) -> Node:
        with build.at(node.source):
            current[original] = shared(original) if original in members else node
        return current[original]

    return graph.rewrite(replace) if members else graph
