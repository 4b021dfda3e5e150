"""A branch with cheap, straight sides computes both and selects. The loop around it can then be arrays."""

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.primitives import Kind, kind_of, primitive_of
from fusecl.ir.primitives.control import passed
from fusecl.ir.surgery import applied
from fusecl.ir.work import graph_work
from fusecl.passes.loops.forward_stores import forward_stores
from fusecl.passes.loops.rewriting import Results, results_of, rewrite_control
from fusecl.passes.merge_common import merge_common
from fusecl.passes.simplify import simplify

_MOST_WORK = 160
_LARGEST_SELECTED = 16


def speculate_branches(graph: Graph) -> Graph:
    changed = False

    def replace(node: Node, _: set[int]) -> Results:
        nonlocal changed
        results = _speculated(node) if node.op == "cond" else None
        changed |= results is not None
        return results_of(node) if results is None else results

    graph = rewrite_control(graph, replace)
    return merge_common(simplify(forward_stores(merge_common(graph)))) if changed else graph


def _is_write(node: Node) -> bool:
    return node.op == "update" or (
        node.op == "scatter" and node.attrs["unique"] and not node.attrs["combine"]
    )


def _is_cheap(side: Graph) -> bool:
    def is_simple(node: Node) -> bool:
        is_read = kind_of(node) in (Kind.ELEMENTWISE, Kind.VIEW, Kind.LEAF) or node.op in ("gather", "reduce")
        return _is_write(node) or (is_read and not primitive_of(node).needs_host)

    return all(map(is_simple, side.nodes)) and graph_work(side) <= _MOST_WORK


def _written(side: Graph, output: Node) -> tuple[int | None, list[Node]]:
    """The operand that `output` is a later version of, and the writes between them."""
    writes = []
    while _is_write(output):
        writes.append(output)
        output = output.inputs[0]
    return (side.inputs.index(output), writes) if output in side.inputs else (None, [])


def _masked(write: Node, operands: list[Node], condition: Node, is_then: bool) -> Node:
    """Where its side is not taken, a write puts back what was there."""
    base, value, *indices = operands
    old = build.make("gather", base, *indices) if indices else build.view(base, write.attrs["region"])
    chosen = build.make("select", condition, *(value, old)[:: 1 if is_then else -1])
    return applied(write, [base, chosen, *indices])


def _speculated(node: Node) -> Results | None:
    sides, condition, operands = list(subgraphs(node).values()), node.inputs[0], list(passed(node))
    if not all(map(_is_cheap, sides)):
        return None
    outputs = list(zip(*(side.outputs.values() for side in sides), strict=True))
    in_place: dict[int, int] = {}
    """For each result that is an operand after some writes, that operand's position."""
    masked: set[Node] = set()
    for position, pair in enumerate(outputs):
        (base, writes), (other_base, other_writes) = map(_written, sides, pair)
        shared, is_written = base if base == other_base else None, bool(writes or other_writes)
        if shared is not None and is_written and shared not in in_place.values():
            in_place[position] = shared
            masked.update(writes, other_writes)
        elif pair[0].size > _LARGEST_SELECTED and (is_written or shared is None):
            return None
    values = []
    for side in sides:
        value = dict(zip(side.inputs, operands, strict=True))
        for x in side.nodes:
            given = [value[operand] for operand in x.inputs]
            with build.at(x.source):
                value[x] = (
                    _masked(x, given, condition, side is sides[0]) if x in masked else applied(x, given)
                )
        values.append([value[x] for x in side.outputs.values()])
        # Where the second side runs, the first has changed nothing.
        for position, base in in_place.items():
            operands[base] = values[-1][position]
    return {
        position: second
        if position in in_place or first is second
        else build.make("select", condition, first, second)
        for position, (first, second) in enumerate(zip(*values, strict=True))
    }
