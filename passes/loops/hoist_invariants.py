"""What is the same in every step of a loop is computed before it."""

from fusecl.ir import build
from fusecl.ir.axes import swapped
from fusecl.ir.costs import LAUNCH_WORK
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import Loop
from fusecl.ir.surgery import inline, numbered
from fusecl.passes.loops.rewriting import Results, parameter_like, results_of, rewrite_control, with_body

_FEWEST_ROWS = 16
_LARGEST_TURNED = LAUNCH_WORK["cpu"] // 2
"""A larger matrix is not multiplied inside a loop's kernel."""


def hoist_invariants(graph: Graph) -> Graph:
    return rewrite_control(graph, _hoisted)


def _worthwhile(loop: Loop, body: Graph) -> set[Node]:
    """Only values no larger than what they are made of: an outer product is cheaper than its buffer."""
    largest_behind, found, users = {x: x.size for x in loop.invariants}, set[Node](), body.users()
    for node in body.nodes:
        if (
            kind_of(node) is Kind.CONTROL
            or node.op == "reorder"
            or any(x not in largest_behind for x in node.inputs)
        ):
            continue
        sizes = (largest_behind[x] for x in node.inputs)
        largest_behind[node] = max(sizes, default=node.size * (node.op == "constant"))
        # Arithmetic on scalars stays, where indices can be seen. The driver's compiler hoists that.
        has_arrays = any(x.size > 1 for x in node.inputs)
        if has_arrays and node.size <= largest_behind[node] > 1 and kind_of(node) is not Kind.VIEW:
            found.add(node)
        if node.op == "view" and any(x.op == "matmul" and x.inputs[1] is node for x in users[node]):
            # A product is faster on the rows of its right factor than on the columns.
            found.update([node] * (node.size <= largest_behind[node]))
    return found


def _vectors_first(body: Graph, loop: Loop) -> Graph:
    """`W @ v` as `v @ W.T`, where the transpose is then made once."""

    def turn(_: Node, node: Node) -> Node:
        if (
            node.op != "matmul"
            or node.ndim != 2
            or node.shape[1] > 1
            or node.inputs[0] not in loop.invariants
        ):
            return node
        with build.at(node.source):
            matrix, vector = node.inputs
            is_worthwhile = matrix.shape[0] >= _FEWEST_ROWS and matrix.size <= _LARGEST_TURNED
            return swapped(build.make("matmul", swapped(vector), swapped(matrix))) if is_worthwhile else node

    return body.rewrite(turn)


def _hoisted(node: Node, _: set[int]) -> Results:
    if node.op == "cond":
        return results_of(node)
    node = node.with_attrs(body=_vectors_first(node.attrs["body"], Loop.of(node)))
    loop, body = Loop.of(node), node.attrs["body"]
    found, users = _worthwhile(loop, body), body.users()
    hoisted = [
        x for x in body.nodes if x in found and (x in loop.following or not found.issuperset(users[x]))
    ]
    if not hoisted:
        return results_of(node)
    before = inline(Graph.of("before", loop.invariants, numbered(hoisted)), loop.captured)
    inputs = [*body.inputs, *(parameter_like(x, "hoisted") for x in hoisted)]
    rest = inline(Graph.of("body", [*body.inputs, *hoisted], body.outputs), inputs)
    return results_of(with_body(node, [*node.inputs, *before], inputs, rest))
