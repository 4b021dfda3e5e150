"""On a GPU, kernels that take less time than a launch run one after the other in one work-group."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fusecl.codegen.c.dialect import INT, Dialect
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.indices import LARGEST_INDEX
from fusecl.codegen.elements.memory import Memory
from fusecl.codegen.elements.scopes import Scope
from fusecl.codegen.grids.teams import Team
from fusecl.codegen.kernels.kernel import Kernel, finished
from fusecl.codegen.kernels.loop.slots import written_slots
from fusecl.codegen.kernels.loop.storage import Scratch, Storage
from fusecl.codegen.kernels.loop.worker import Worker
from fusecl.ir.access import reduced_shape
from fusecl.ir.graph import Node
from fusecl.ir.index import ZERO
from fusecl.ir.loop_schedule import LoopSchedule, Place
from fusecl.ir.primitives import Placement, placement_of, primitive_of
from fusecl.ir.primitives.control import result_nodes
from fusecl.ir.target import Target
from fusecl.ir.work import work

_SHARE_OF_DEVICE = 8
"""One work-group gets through an eighth of the work-items that fill the device while a launch starts."""
_WORK_OF_AN_ELEMENT = 16
_LONGEST_OWN_LOOP = 32
"""A work-item runs this many steps by itself while a launch starts."""
_LONGEST_CHAIN = 16
_FARTHEST = 4
"""How many launches back a kernel looks for a chain to join."""
_SPARE_ARGUMENTS = 32


def _elements(node: Node) -> int:
    """The most that one of a `fused` node's loops visits."""
    body = node.attrs["body"]
    written = (x.inputs[1] if node.attrs["in_place"] else x for x in body.outputs.values())
    terms = (x.size * math.prod(reduced_shape(x)) for x in body.nodes if primitive_of(x).loops)
    return max([*(x.size for x in written), *terms])


def _suits_a_group(node: Node) -> bool:
    if node.op == "scatter":
        return node.attrs["unique"] or node.inputs[1].size <= _LONGEST_OWN_LOOP
    if node.op == "accumulate":
        return node.shape[node.attrs["axis"]] <= _LONGEST_OWN_LOOP
    return placement_of(node) in (Placement.INLINE, Placement.OUTSIDE)


def _is_small(node: Node, target: Target) -> bool:
    if target.is_cpu or node.op != "fused" or node.attrs.get("alone"):
        return False
    most, body = target.busy_items // _SHARE_OF_DEVICE, node.attrs["body"]
    if not all(map(_suits_a_group, body.nodes)) or _elements(node) > most:
        return False
    has_short_indices = all(x.blocking.size <= LARGEST_INDEX for x in (*body.inputs, *body.nodes))
    return has_short_indices and sum(map(work, body.nodes)) <= most * _WORK_OF_AN_ELEMENT


def _outline(node: Node) -> tuple[object, ...]:
    return node.source, node.shape, *(x.op for x in node.attrs["body"].nodes)


def _has_room(chain: Sequence[Node], node: Node, target: Target) -> bool:
    # Cutting an unrolled loop at the same line each time makes equal kernels, which are built once.
    repeats = bool(node.attrs["body"].nodes) and _outline(node) == _outline(chain[0])
    arguments = sum(len(x.inputs) + len(result_nodes(x)) for x in (*chain, node))
    has_arguments = arguments + _SPARE_ARGUMENTS <= target.max_parameter_bytes // 8
    return has_arguments and not repeats and len(chain) < _LONGEST_CHAIN


def chains(steps: Iterable[Node], users: dict[Node, list[Node]], target: Target) -> list[list[Node]]:
    """The steps in an order to run them in. Those in one list are `fused` nodes that share a launch."""
    found, small = list[list[Node]](), set[Node]()

    def may_pass(node: Node, earlier: Node) -> bool:
        if earlier.op != "fused":
            return False
        (reads, writes), (own_reads, own_writes) = (
            ({x.slot for x in step.inputs}, set(written_slots(step, users))) for step in (earlier, node)
        )
        return writes.isdisjoint(own_reads | own_writes) and own_writes.isdisjoint(reads)

    def chain_for(node: Node) -> list[Node] | None:
        for chain in reversed(found[-_FARTHEST:]):
            if chain[0] in small:
                return chain if _has_room(chain, node, target) else None
            if not may_pass(node, chain[0]):
                break
        return None

    for node in steps:
        if _is_small(node, target):
            small.add(node)
        if node in small and (chain := chain_for(node)):
            chain.append(node)
        else:
            found.append([node])
    return found


def chain_kernel(
    chain: Mapping[Node, list[int]], dialect: Dialect, scalars: frozenset[int], scratch: Scratch
) -> Kernel:
    size = dialect.target.group_size(Counter(map(_elements, chain)))
    emitter, steps = Emitter(dialect, Memory(dialect, scalars, INT)), Scope()
    storage = Storage(emitter, LoopSchedule(Place.WORK_GROUP, "", width=size), ZERO, 1, (), scratch)
    worker = Worker(emitter, storage, Team(emitter, size, size, repeats=True), settled=set())
    for node, slots in chain.items():
        worker.compute(steps, node, slots)
    emitter.memory.share_written()
    flops = sum(work(x) for node in chain for x in node.attrs["body"].nodes)
    return finished(emitter, [*emitter.kernel.statements, *steps.statements], size, size, flops)
