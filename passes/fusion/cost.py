"""What can be known about buffers by looking forward, before any kernel is formed."""

from collections import defaultdict
from dataclasses import dataclass

from fusecl.ir.costs import BEYOND_A_CORE_BYTES, LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, Placement, kind_of, placement_of, primitive_of
from fusecl.ir.region import Region
from fusecl.ir.spans import is_masked
from fusecl.ir.target import Target

_LONGEST_EPILOGUE = 40
_TINY = 64
_MOST_INTERLEAVED = _FEW_PIECES = 4
_SHORT_LAUNCH = 8
"""Elements for each of the work-items that fill a GPU."""
_LONGEST_INDEX = 8
_LONGEST_PADDED = 32
_CHEAP_OPERATIONS = 3
_CHEAP_LOADS = 2
_FEW_REDUCTIONS = 8
_MEMORY_BOUND_OPERATIONS = 8
_MANY_DRAWS = 2**21
_BEYOND_A_WORK_GROUP = 8 * LAUNCH_ELEMENTS
"""On a GPU, a smaller array than the caches hold still costs a launch."""


def is_free(node: Node) -> bool:
    """Whether a node is index arithmetic alone."""
    return primitive_of(node).cost == 0 and placement_of(node) is Placement.INLINE


def is_fast(node: Node) -> bool:
    """Whether an element is one instruction."""
    primitive = primitive_of(node)
    return primitive.cost == 1 and primitive.placement is Placement.INLINE and not primitive.loops


def is_unfolded_reorder(node: Node) -> bool:
    """Such a reorder is a copy from one buffer to another, and joins no other work."""
    return node.op == "reorder" and not node.attrs.get("folded")


def works_in_place(node: Node, target: Target) -> bool:
    """Whether a kernel should write into the base, or else compute the whole new array."""
    if node.op != "update":
        return primitive_of(node).overwrites is not None
    base, value = node.inputs
    # Pieces that interleave, as the parts of complex numbers do, would each touch every cache line.
    interleaves = (
        node.ndim > 1 and node.shape[-1] <= _MOST_INTERLEAVED and value.shape[:-1] == node.shape[:-1]
    )
    if node.layout and not target.is_cpu:
        inner = node.layout.order[-1]
        is_part = value.ndim == node.ndim and value.shape[inner] < node.shape[inner]
        interleaves = is_part and node.shape[inner] * node.dtype.itemsize <= target.vector_bytes
    if (node.size <= _TINY or interleaves) and _is_assembled(node, _TINY // 4):
        return False
    # A launch for each piece would cost more than to choose among them for each element.
    if (
        not target.is_cpu
        and node.size <= _SHORT_LAUNCH * target.busy_items
        and _is_assembled(node, _FEW_PIECES)
    ):
        return False
    return 2 * value.size <= node.size and base.blocking == node.blocking


def _is_assembled(node: Node, most_pieces: int) -> bool:
    for _ in range(most_pieces):
        node = node.inputs[0]
        if node.op != "update":
            break
    return node.op == "empty"


@dataclass
class FusionCost:
    anchors: dict[Node, Node]
    """For the last node of each epilogue, the matmul or conv that it follows."""
    epilogues: set[Node]
    """The anchors and their epilogues, but for the last nodes."""
    cheap: set[Node]
    """Nodes that are better computed twice than stored."""
    memory_bound: set[Node]
    """Short formulas on one large array, such as a stencil's step, to recompute rather than store."""
    indices: set[Node]
    """Arithmetic on positions and scalars. In a buffer, it would hide an index's stride or a loop's limit."""
    padded: set[Node]
    """Short formulas on a slice of run-time length. In a buffer, they would cost its longest length."""
    drawn: set[Node]
    """Formulas on many random numbers and on no large array. Sums compute them again, and need no memory."""
    row_reductions: dict[Node, frozenset[Node]]
    """For each node, a few of the reductions to arrays from which maps and views lead to it."""


def fusion_cost(graph: Graph, target: Target, enabled: bool) -> FusionCost:
    users, outputs = graph.users(), set(graph.outputs.values())
    position = {node: number for number, node in enumerate(graph.nodes)}
    kinds = _memory_bound(graph, users, target), _indices(graph), _padded(graph), _drawn(graph)
    result = FusionCost({}, set(), set(), *kinds, _row_reductions(graph))
    taken: set[Node] = set()
    # From the end, so that a sum of two convolutions goes to the later one, when the earlier is there to add.
    for node in reversed(graph.nodes):
        if placement_of(node) is Placement.TEMPLATE:
            chain = _epilogue(node, users, position, outputs, taken) if enabled else [node]
            result.anchors[chain[-1]] = node
            result.epilogues.update(chain[:-1])
            taken.update(chain)

    operations: dict[Node, int] = {}
    loads: dict[Node, frozenset[Node]] = {}
    for node in graph.nodes:
        if not (is_free(node) or is_fast(node)) or node in taken or works_in_place(node, target):
            operations[node], loads[node] = 0, frozenset([node])
            if kind_of(node) is Kind.ELEMENTWISE and node not in taken and len(users[node]) == 1:
                operations[node] = _CHEAP_OPERATIONS + 1
            continue
        # A costly operand that is broadcast will be stored, or computed outside the inner loops.
        inline = (x for x in set(node.inputs) if x in result.cheap or is_free(node) or 4 * x.size > node.size)
        own = not (is_free(node) or _masks_padding(node))
        count = own + sum(operations.get(x, 0) for x in inline if x not in result.indices)
        read = frozenset().union(*(loads.get(x, [x]) for x in node.inputs))
        read = frozenset(x for x in read if 4 * x.size > node.size)
        if count <= _CHEAP_OPERATIONS and len(read) <= _CHEAP_LOADS:
            result.cheap.add(node)
        elif len(users[node]) > 1 and not is_free(node):
            count, read = 0, frozenset([node])  # It will likely be stored, so its users start afresh.
        else:
            count, read = _CHEAP_OPERATIONS + 1, frozenset()
        operations[node], loads[node] = count, read
    return result


def _masks_padding(node: Node) -> bool:
    return node.op == "select" and node.inputs[0].op == "less" and node.inputs[0].inputs[1].op == "size"


def _indices(graph: Graph) -> set[Node]:
    sizes: dict[Node, int] = {}
    for node in graph.nodes:
        is_arithmetic = node.dtype in ("int64", "bool") and (is_fast(node) or is_free(node))
        arrays = [x for x in node.inputs if x.size > 1]
        if node.op == "iota" or (is_arithmetic and not primitive_of(node).random_access and arrays):
            size = (not is_free(node)) + sum(sizes.get(x, _LONGEST_INDEX + 1) for x in arrays)
            sizes |= {node: size} if size <= _LONGEST_INDEX else {}
    return set(sizes)


def _padded(graph: Graph) -> set[Node]:
    sizes: dict[Node, int] = {}
    for node in graph.nodes:
        if node.op == "gather" and any(map(is_masked, node.inputs[1:])):
            sizes[node] = 1
        elif (is_fast(node) or is_free(node)) and any(
            x.size == node.size for x in sizes.keys() & node.inputs
        ):
            size = 1 + sum(sizes.get(x, 0) for x in set(node.inputs))
            sizes |= {node: size} if size <= _LONGEST_PADDED else {}
    return set(sizes)


def _drawn(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    positions: set[Node] = set()
    for node in graph.nodes:
        if node.op != "iota" and not (is_free(node) or kind_of(node) is Kind.ELEMENTWISE):
            continue
        large = {x for x in node.inputs if 4 * x.size > node.size}
        if large <= positions and node.op != "random_bits":
            positions.add(node)
        elif all(x in found or x in positions for x in large):
            found.add(node)
    return {x for x in (*found, *positions) if x.size >= _MANY_DRAWS} if found else set()


def _row_reductions(graph: Graph) -> dict[Node, frozenset[Node]]:
    found: dict[Node, frozenset[Node]] = defaultdict(frozenset)
    for node in graph.nodes:
        if node.op == "reduce" and node.size > 1:
            found[node] = frozenset([node])
        elif kind_of(node) is Kind.ELEMENTWISE or is_free(node):
            joined = frozenset[Node]().union(*(found[x] for x in node.inputs))
            found[node] = joined if len(joined) <= _FEW_REDUCTIONS else frozenset()
    return found


def _memory_bound(graph: Graph, users: dict[Node, list[Node]], target: Target) -> set[Node]:
    formulas: dict[Node, tuple[int, frozenset[Node]]] = {}
    for node in graph.nodes:
        # On a CPU, the lanes that an update masks would cost more than its buffer.
        is_merged = node.op == "update" and not target.is_cpu and not works_in_place(node, target)
        if kind_of(node) is Kind.ELEMENTWISE or node.op == "view" or is_merged:
            # What has several users starts a formula of its own.
            parts = [
                formulas[x] if x in formulas and len(users[x]) == 1 else (0, frozenset([x]))
                for x in set(node.inputs)
                if x.size > 1
            ]
            own = 0 if is_free(node) else 1 if is_fast(node) else _MEMORY_BOUND_OPERATIONS + 1
            arrays = frozenset().union(*(read for _, read in parts))
            formulas[node] = own + sum(count for count, _ in parts), frozenset(list(arrays)[:2])
    least = BEYOND_A_CORE_BYTES if target.is_cpu else _BEYOND_A_WORK_GROUP
    return {
        node
        for node, (count, arrays) in formulas.items()
        if count <= _MEMORY_BOUND_OPERATIONS and len(arrays) == 1 and node.nbytes >= least
    }


def _keeps_memory_order(node: Node) -> bool:
    """Whether it is a transposition that its layout undoes, as after a layer on an image's channels."""
    if node.op != "view" or not node.layout or node.inputs[0].layout:
        return False
    order = node.layout.order
    if len(order) != node.ndim or tuple(node.shape[k] for k in order) != node.inputs[0].shape:
        return False
    axes = [order.index(k) for k in range(node.ndim)]
    return bool(node.attrs["region"] == Region.of_axes(node.ndim, node.shape, axes))


def _epilogue(
    anchor: Node,
    users: dict[Node, list[Node]],
    position: dict[Node, int],
    outputs: set[Node],
    taken: set[Node],
) -> list[Node]:
    """The longest run of elementwise nodes after `anchor` of which only the last is needed elsewhere."""
    chain, length, pending = [anchor], 1, set[Node]()
    shape, is_turned = anchor.shape, False
    while chain[-1] not in outputs and chain[-1].op != "reorder" and len(chain) < _LONGEST_EPILOGUE:
        pending.update(users[chain[-1]])
        node = min(pending, key=position.__getitem__)
        pending.remove(node)
        if anchor.op == "matmul" and not pending and not is_turned and _keeps_memory_order(node):
            chain.append(node)
            is_turned, shape = True, node.shape
            continue
        if (
            node.op == "attend"
            and not (pending or is_turned)
            and node.inputs[0] is chain[-1]
            and node.inputs[1] not in chain
        ):
            return [*chain, node] if node not in taken else chain[:length]
        if (
            kind_of(node) is not Kind.ELEMENTWISE
            or node.shape != shape
            or node in taken
            or is_unfolded_reorder(node)
        ):
            break
        chain.append(node)
        length = length if pending else len(chain)
    return chain[:length]
