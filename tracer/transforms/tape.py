"""Chooses what a loop or a branch saves for its backward pass."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from fusecl.ir.graph import Node, unseen_ancestors
from fusecl.ir.primitives import Placement, placement_of
from fusecl.ir.sizes import typical
from fusecl.ir.surgery import dependents
from fusecl.ir.work import work
from fusecl.tracer.transforms.control_tangents import Pushed
from fusecl.tracer.transforms.transpose_reads import unmasked

_OPERATIONS_OF_A_BYTE = 16
"""A byte on the tape is worth this much of a product that need not be computed again."""


class Tape(NamedTuple):
    saved: list[Node]
    """Values of each step. The backward pass computes again whatever else it reads."""
    inputs: list[Node]
    """The body's inputs that this takes besides."""
    repeated: list[Node]
    """What is computed again from the saved values."""


def _is_read(node: Node) -> bool:
    return node.op in ("gather", "view") and typical(node.size) < typical(node.inputs[0].size)


_CUTS: tuple[Callable[[Node], bool], ...] = (
    lambda node: True,
    lambda node: _is_read(node) or node.op == "result",
    lambda node: False,
)
"""Where to stop on the way back from the slopes: at once, at what the step reads, or at its inputs."""


def _operands(node: Node) -> Sequence[Node]:
    """The transpose of a scatter reads the masks of its indices too."""
    if node.op != "scatter":
        return node.inputs
    return [x for index, masks in map(unmasked, node.inputs[2:]) for x in (index, *masks)]


def _cut(slopes: Sequence[Node], lost: Collection[Node], is_saved: Callable[[Node], bool]) -> Tape:
    tape, seen, pending = Tape([], [], []), set[Node](), list(slopes)
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if node in lost and (node.op == "input" or is_saved(node)):
            tape.saved.append(node)
        elif node.op == "input":
            tape.inputs.append(node)
        else:
            tape.repeated.extend([node] * (node in lost))
            pending += node.inputs
    return tape


def smallest_tape(
    step: Pushed, count: int, counters: Sequence[Node], carries: Sequence[Node], varying: Collection[Node]
) -> Tape:
    """For `count` steps. An outer loop would have to save those `varying` inputs that the tape takes."""
    nodes = list(unseen_ancestors(filter(None, step.tangents), set()))
    linear = dependents(step.seeds.values(), nodes)
    slopes = [x for node in nodes if node in linear for x in _operands(node) if x not in linear]
    carried, outer = dependents(carries, nodes), dependents(varying, nodes) - set(varying)
    # What is the same in each step is not worth a row of the tape in each.
    outer &= dependents(counters, nodes) if counters else outer

    def cost(tape: Tape) -> int:
        products = sum(work(x) for x in tape.repeated if placement_of(x) is Placement.TEMPLATE)
        each = sum(x.nbytes for x in tape.saved) + products // _OPERATIONS_OF_A_BYTE
        return typical(count * each + sum(x.nbytes for x in tape.inputs if x in varying))

    choices = [carried, carried | outer] if outer else [carried]
    return min((_cut(slopes, lost, is_saved) for lost in choices for is_saved in _CUTS), key=cost)
