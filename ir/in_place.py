"""The versions of an array, and an order of nodes in which each version is read before it is overwritten."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from fusecl.ir.graph import Graph, Node, subgraphs, unseen_ancestors
from fusecl.ir.primitives import primitive_of
from fusecl.ir.primitives.control import Loop, passed
from fusecl.ir.sizes import typical
from fusecl.ir.surgery import cut


def stored(node: Node) -> Node:
    """The node whose buffer holds the value."""
    return node.inputs[0] if node.op == "reshape" else node


def previous_version(node: Node) -> Node | None:
    """The operand whose buffer a node can take over, changing only a part."""
    if node.op == "result":
        return None if node.inputs[0].op == "fused" else continued(node.inputs[0]).get(node.attrs["position"])
    return node.inputs[0] if node.op == "reshape" or _is_write(node) else None


def first_version(node: Node) -> Node:
    while previous := previous_version(node):
        node = previous
    return node


def _is_write(node: Node) -> bool:
    return node.op != "opaque" and (
        primitive_of(node).overwrites is not None or node.attrs.get("in_place", False)
    )


def continued(node: Node) -> dict[int, Node]:
    """For the results of a loop or a branch that are a later version of an operand: that operand."""
    if node.op == "opaque":
        return dict(node.attrs["continued"])
    if node.op == "callback":
        return {}
    if node.op != "cond":
        return dict(enumerate(Loop.of(node).initial))
    found = {}
    for branch in subgraphs(node).values():
        operands = dict(zip(branch.inputs, passed(node), strict=True))
        for position, version in enumerate(branch.outputs.values()):
            if (first := first_version(version)) in operands:
                found[position] = operands[first]
    return found


def _overwritten(node: Node) -> set[Node]:
    if _is_write(node):
        return {stored(node.inputs[0])}
    return set(map(stored, continued(node).values())) if node.dtype.kind == "V" else set()


def reads_first(outputs: Iterable[Node]) -> list[Node]:
    """`outputs` and their ancestors in run order. A write waits for the other readers of its base."""
    nodes = list(unseen_ancestors(outputs, set()))
    users: dict[Node, list[int]] = defaultdict(list)
    for position, node in enumerate(nodes):
        for operand in set(node.inputs):
            users[operand].append(position)
    readers = Counter(x for node in nodes for x in set(map(stored, node.inputs)))
    # Fusion will compute such a reader only where it is used.
    parts = (x for x in nodes if x.op in ("gather", "view"))
    read_late = {stored(x.inputs[0]) for x in parts if 2 * typical(x.size) > typical(x.inputs[0].size)}
    missing = [len(set(node.inputs)) for node in nodes]
    ready = [position for position, count in enumerate(missing) if not count]
    waiting: dict[int, Node] = {}
    """Writes that could run, each with a base that others have yet to read."""
    ordered = []
    while ready or waiting:
        # If only writes are left, a reader needs the result of one, and that one has to copy.
        position = heapq.heappop(ready) if ready else min(waiting, key=lambda k: (readers[waiting[k]] > 1, k))
        node = nodes[position]
        base = next((x for x in _overwritten(node) if (readers[x] > 1 or x in read_late) and x.shape), None)
        if not waiting.pop(position, None) and base:
            waiting[position] = base
            continue
        ordered.append(node)
        readers.subtract(set(map(stored, node.inputs)))
        for user in users[node]:
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(ready, user)
        for freed in [k for k, base in waiting.items() if readers[base] == 1 and base not in read_late]:
            del waiting[freed]
            heapq.heappush(ready, freed)
    return ordered


def body_of(name: str, inputs: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    """`cut`, for a loop or a branch."""
    return reordered(cut(name, inputs, outputs))


def reordered(graph: Graph) -> Graph:
    return graph.replace(nodes=tuple(x for x in reads_first(graph.outputs.values()) if x.op != "input"))
