"""A fusion group, the nodes that will be one kernel: its loops, its members and where they read."""

import math

from fusecl.ir.access import reduced_shape
from fusecl.ir.graph import Node
from fusecl.ir.index import Index, Var
from fusecl.ir.primitives import Placement, placement_of

Use = tuple["Group", Index | None]
"""A group and the index it reads a node at. None is any index, as in a gather or a matmul."""


class Group:
    def __init__(self, root: Node, position: int, in_place: bool = False, anchor: Node | None = None) -> None:
        self.roots, self.position, self.in_place, self.anchor = [root], position, in_place, anchor
        self.members: list[Node] = []
        """From the last to the first."""
        self.reads: dict[Node, dict[Index | None, None]] = {}
        """The nodes that members use and that are not members, with the indices."""
        self.reductions = 0
        self.terms = 0
        """Of the largest of them."""
        self.rows: int | None = None
        """In a kernel like softmax, how many rows each have reductions of their own."""
        self.takes_reductions = anchor is None and placement_of(root) is not Placement.OWN_KERNEL

        self.shape = root.inputs[1].shape if in_place else root.shape
        self.size = math.prod(self.shape)
        self.variables = [Var(f"i{axis}", n) for axis, n in enumerate(self.shape)]
        self.index: Index = tuple(variable.expr for variable in self.variables)
        self.is_plain = in_place or root.layout is None
        self.trip_counts: dict[Var, int] = {}
        """How often the body of each variable's loop runs."""
        order = range(len(self.shape)) if in_place else root.blocking.order
        count = 1
        for axis, extent in zip(order, self.shape if in_place else root.blocking.block_dims, strict=True):
            count *= extent
            self.trip_counts[self.variables[axis]] = min(count, self.size)

    def evaluations(self, index: Index) -> int:
        """How often a value at `index` is computed, in the outermost loop that binds the index."""
        return max((self.trip_counts[variable] for expr in index for variable in expr.variables), default=1)

    def reduction_index(self, node: Node, index: Index) -> Index:
        """Variables for the loops of a reduction at `index`."""
        shape, count = reduced_shape(node), self.evaluations(index)
        outer = len(self.shape) - len(shape)
        # A sweep over the kernel's own row takes the kernel's variables, so both count as one use.
        is_sweep = self.is_plain and self.shape[outer:] == shape and count == math.prod(self.shape[:outer])
        if is_sweep and node.op == "reduce" and self.binds(index, outer):
            return self.index[outer:]
        variables = [Var("r", extent) for extent in shape]
        for variable in variables:
            count *= variable.extent
            self.trip_counts[variable] = count
        return tuple(variable.expr for variable in variables)

    def binds(self, index: Index, depth: int) -> bool:
        """Whether the kernel's outer `depth` loops bind `index`."""
        return all(expr.variables.issubset(self.variables[:depth]) for expr in index)
