"""What the slots inside a control node are: temporary, written once, or different in each vector lane."""

from collections import Counter
from collections.abc import Collection, Iterator

from fusecl.ir.graph import Graph, Node, all_nodes, slot_of, subgraphs
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import passed, result_nodes


def written_slots(kernel: Node, users: dict[Node, list[Node]]) -> list[int]:
    """Those of a `fused` node's results."""
    return [slot_of(result) for result in ([kernel] if kernel.slot is not None else users[kernel])]


def own_slots(control: Node) -> set[int]:
    """The slots that only a control node's subgraphs use."""
    inside = {node.slot for body in subgraphs(control).values() for node in all_nodes(body)}
    return {slot for slot in inside - {operand.slot for operand in control.inputs} if slot is not None}


def deciders(control: Node) -> tuple[Node, ...]:
    """The operands that say whether and how often it runs its subgraphs."""
    return control.inputs[: max(1, len(control.inputs) - len(passed(control)))]


def carried(control: Node) -> tuple[Node, ...]:
    """The operands in whose slots the results end."""
    return passed(control)[: len(result_nodes(control))]


def _graphs(control: Node) -> Iterator[Graph]:
    for body in subgraphs(control).values():
        yield body
        for inner in (inner for inner in body.nodes if kind_of(inner) is Kind.CONTROL):
            yield from _graphs(inner)


def temporaries(control: Node) -> dict[int, Node]:
    """A value for each slot that is written inside, and that nothing outside sees."""
    own, nodes = own_slots(control), (x for graph in _graphs(control) for x in graph.nodes)
    return {slot_of(x): x for x in nodes if x.slot in own and x.size and x.op in ("fused", "result", "empty")}


def settled_slots(control: Node) -> set[int]:
    """The temporaries that are written in one place only."""
    writes = Counter[int]()
    for graph in _graphs(control):
        users = graph.users()
        for node in graph.nodes:
            if node.op == "fused":
                writes.update(written_slots(node, users))
            elif kind_of(node) is Kind.CONTROL:
                writes.update(map(slot_of, 2 * carried(node)))
    return {slot for slot in temporaries(control) if writes[slot] == 1}


def varying_slots(loop: Node, partials: Collection[int]) -> set[int]:
    """All that follows from a parallel loop's counter and partial results. Its other operands are shared."""
    body, count = loop.attrs["body"], 0
    varying = {slot_of(body.inputs[0]), *partials}
    shared = set(map(slot_of, loop.inputs)).difference(partials)

    def spread(graph: Graph, unmasked: set[int] | None) -> None:
        """Where the lanes have parted, a slot that is not `unmasked` keeps its old value in some."""
        users = graph.users()
        for node in graph.nodes:
            if node.op == "fused":
                results = set(written_slots(node, users)) - shared
                is_masked = unmasked is not None and not results <= unmasked
                if is_masked or not varying.isdisjoint({*results, *map(slot_of, node.inputs)}):
                    varying.update(results)
            elif kind_of(node) is Kind.CONTROL:
                is_divergent = not varying.isdisjoint(map(slot_of, deciders(node)))
                if is_divergent and node.op == "for":
                    varying.add(slot_of(node.attrs["body"].inputs[0]))
                for inner in subgraphs(node).values():
                    spread(inner, own_slots(node) if is_divergent else unmasked)

    while count < (count := len(varying)):
        spread(body, None)
    return varying
