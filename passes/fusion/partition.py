"""Walks the graph backwards, and puts each node into its users' kernels or gives it a buffer."""

import itertools
from collections import defaultdict

from fusecl.ir import access
from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.index import Index
from fusecl.ir.primitives import Kind, Placement, kind_of, placement_of, primitive_of, shown_name
from fusecl.ir.target import Target
from fusecl.passes.algorithms.split_reductions import crosses_long_rows
from fusecl.passes.fusion.cost import FusionCost, is_fast, is_free, is_unfolded_reorder, works_in_place
from fusecl.passes.fusion.group import Group, Use

_LONG_KERNEL = 192
_MOST_REDUCTIONS = 6
_MOST_OPERANDS = 48
_MOST_OUTPUTS = 8
_MOST_INDICES = 9
_MOST_DIVISIONS = 16
_MOST_RECOMPUTED = 7
_MOST_REDRAWN = 4
_NEAR = 4
_PROLOGUE_PASSES = _LONGEST_PROLOGUE = 4


def _loops(reduction: Node) -> tuple[object, ...]:
    return reduction.inputs[0].shape, reduction.attrs["axes"], reduction.limits


def _sources(reduction: Node) -> set[Node]:
    """The large arrays from which its terms are a few steps away."""
    found = level = {terms := reduction.inputs[0]}
    for _ in range(_NEAR):
        level = {x for node in level for x in node.inputs if 2 * x.size >= terms.size}
        found = found | level
    return found


class Partition:
    def __init__(
        self, graph: Graph, target: Target, cost: FusionCost, early_reads: dict[Node, str], enabled: bool
    ) -> None:
        self.target, self.cost, self.enabled = target, cost, enabled
        self.groups: list[Group] = []
        """From the last to run to the first."""
        self.reasons: dict[Node, str] = dict(early_reads)
        """Why each node that has a buffer has it."""
        self.uses: dict[Node, dict[Use, None]] = defaultdict(dict)
        self.outside: set[Node] = set()
        """Nodes that stay in the graph, and in no kernel."""
        self._materialized = dict.fromkeys(graph.outputs.values(), len(graph.nodes))
        """Nodes that must be in a buffer, and the first position at which they must."""
        self._early_reads, self._results = early_reads, set(graph.outputs.values())
        self._next_write = len(graph.nodes)
        """The position of the next node that may overwrite an array."""
        self._most_operands = min(_MOST_OPERANDS, target.max_parameter_bytes // 16)
        for name, node in graph.outputs.items():
            self.reasons[node] = "it is written to an argument" if name in graph.writes else "it is a result"
        for position in reversed(range(len(graph.nodes))):
            self._place(graph.nodes[position], position)

    def _place(self, node: Node, position: int) -> None:
        is_materialized = node in self._materialized
        is_alias = (
            primitive_of(node).aliases and is_materialized and not (node.layout or node.inputs[0].layout)
        )
        # A loop reads its bounds and its other numbers as constants, which need no kernel to store them.
        is_stored = is_materialized and (
            node.op == "empty" or (is_literal(node) and node not in self._results)
        )
        if is_alias or is_stored or placement_of(node) is Placement.OUTSIDE:
            self.outside.add(node)
            self._next_write = position if kind_of(node) is Kind.CONTROL else self._next_write
            for operand in node.inputs:
                self._materialize(operand, position, f"`{node.op}` takes its operands from memory")
            return
        reason = self.reasons.get(node) or self._intrinsic_reason(node) or self._refusal(node)
        if reason is None:
            self._inline(node, self.uses[node])
            return
        self.reasons[node] = reason
        if node.op == "iota":
            # Read from its buffer, it would no longer show that a scatter's elements never meet.
            self._inline(node, self.uses[node])
        if group := self._multi_output_group(node) or self._sibling_group(node):
            group.roots.append(node)
        else:
            group = Group(node, position, works_in_place(node, self.target), self.cost.anchors.get(node))
            self.groups.append(group)
        if group.in_place:
            self._next_write = position
            self._write_in_place(node, group)
        else:
            self._inline(node, {(group, group.index): None})

    def _materialize(self, node: Node, position: int, reason: str) -> None:
        self._materialized[node] = position
        self.reasons.setdefault(node, reason)

    def _intrinsic_reason(self, node: Node) -> str | None:
        if node in self.cost.anchors:
            return f"it ends the kernel of a {shown_name(self.cost.anchors[node])}"
        if works_in_place(node, self.target):
            return "it is updated in place"
        if node.op == "reorder":
            return "its layout is pinned" if node.attrs.get("pinned") else "it is needed in this layout"
        if placement_of(node) is Placement.OWN_KERNEL:
            return f"`{node.op}` has a kernel of its own"
        return None

    def _refusal(self, node: Node) -> str | None:
        """Why `node` should not be computed where it is used, if there is a reason."""
        if node.op == "reshape" and any(
            index and sum(expr.divisions for expr in index) > _MOST_DIVISIONS for _, index in self.uses[node]
        ):
            return "its index would take too many divisions"
        if is_free(node) or node in self.cost.epilogues:
            return None
        if not self.enabled:
            return "fusion is disabled"
        uses = self.uses[node]
        if uses and self._is_prologue(node):
            return None
        if any(index is None for _, index in uses):
            return "a matmul, conv, gather or reorder reads it from memory"
        if node in self.cost.indices:
            return None
        if reason := next(filter(None, (self._overflow(node, group) for group, _ in uses)), None):
            return reason
        if self._is_reread_update(node):
            return "each element is read many times, and would be masked each time"
        # On a GPU, a number in a buffer costs a launch.
        if node in self.cost.cheap and (len(uses) <= _MOST_INDICES or not (node.shape or self.target.is_cpu)):
            return None
        if (
            node in self.cost.padded
            and len(uses) <= _MOST_RECOMPUTED
            and all(group.evaluations(index) < 2 * node.size for group, index in uses if index is not None)
        ):
            return None
        if node in self.cost.drawn and self._is_only_summed(node):
            return None
        groups = {group for group, _ in uses}
        if node in self.cost.memory_bound and 1 < len(uses) <= _MOST_RECOMPUTED and len(groups) == 1:
            (only,) = groups
            # The next step of a stencil may be larger by its border.
            if only.takes_reductions and not only.reductions and 16 * only.size <= 17 * node.size:
                return None
        if len(uses) > 1:
            return "several kernels use it" if len(groups) > 1 else "its kernel reads it at several places"
        ((group, index),) = uses
        assert index is not None
        # An update computes its value for the whole base and then selects, so some excess is normal.
        if group.evaluations(index) > 2 * node.size - 1:
            return "it is broadcast, and would be computed again for each use"
        if kind_of(node) is Kind.REDUCTION:
            return self._reduction_refusal(node, group, index)
        if node.size == 1 and group.size > LAUNCH_ELEMENTS and not (self.target.is_cpu or is_fast(node)):
            return "every work-item would compute it again"
        return None

    def _is_prologue(self, node: Node) -> bool:
        """Whether a GPU computes it sooner while a 1×1 convolution loads it than it launches a kernel."""
        (group, index), *others = self.uses[node]
        if self.target.is_cpu or others or index is not None or not group.anchor or group.anchor.op != "conv":
            return False
        image, filters = group.anchor.inputs
        is_pointwise = filters.size == filters.shape[0] * image.shape[1]
        is_small = node.shape == image.shape and node.size <= _PROLOGUE_PASSES * self.target.busy_items
        is_light = kind_of(node) is Kind.ELEMENTWISE and is_fast(node) and node.op != "reorder"
        has_room = len(group.members) - group.members.index(group.anchor) <= _LONGEST_PROLOGUE
        return is_pointwise and is_small and is_light and has_room and image.dtype.kind == "f"

    def _is_only_summed(self, node: Node) -> bool:
        """And a few times at most."""
        counts = [x.evaluations(index) for x, index in self.uses[node] if x.reductions and index is not None]
        return (
            len(counts) == len(self.uses[node]) <= _MOST_INDICES and sum(counts) <= _MOST_REDRAWN * node.size
        )

    def _is_reread_update(self, node: Node) -> bool:
        """As a padded array under a sliding window is."""
        if node.op != "update" or not self.target.is_cpu or node.size <= LAUNCH_ELEMENTS:
            return False
        reads = sum(group.evaluations(index) for group, index in self.uses[node] if index is not None)
        return reads > _MOST_INDICES * node.size

    def _overflow(self, node: Node, group: Group) -> str | None:
        if len(group.reads.keys() | set(node.inputs)) > self._most_operands:
            return "the kernel would have too many arguments"
        if len(group.members) < _LONG_KERNEL:
            return None
        # Cutting an unrolled loop at the same line each time makes equal kernels, which are built once.
        root = group.roots[0]
        if (node.op, node.source) == (root.op, root.source) or len(group.members) > 2 * _LONG_KERNEL:
            return "the kernel would be too long"
        return None

    def _reduction_refusal(self, node: Node, group: Group, index: Index) -> str | None:
        if not group.takes_reductions:
            return "its user's kernel has loops of its own"
        if group.reductions >= _MOST_REDUCTIONS:
            return "the kernel would have too many reductions"
        rows, terms = group.evaluations(index), node.inputs[0].size
        is_idle = 4 * group.size <= self.target.busy_items and terms > LAUNCH_ELEMENTS
        if rows > group.size and (is_idle or terms // group.size > LAUNCH_ELEMENTS):
            return "its user's kernel has too few work-items to share its terms"
        if rows > group.size and crosses_long_rows(node, self.target):
            return "inside its user's reduction, it would walk down columns and not along rows"
        # A kernel's row stays with one work-item or team, and so do all the reductions inside it.
        enough, owners = self.target.compute_units * (4 if self.target.is_cpu else 1), group.rows or rows
        is_few = (
            owners < min(enough, group.size)
            and max(group.size, group.terms, terms) // owners > LAUNCH_ELEMENTS
        )
        if is_few:
            return "too few rows would keep the device busy"
        if rows >= group.size:
            return None
        if group.rows not in (None, rows):
            return "its user's kernel reduces rows of another length"
        return None

    def _multi_output_group(self, node: Node) -> Group | None:
        """A group that computes `node` anyway, before any other needs it, and can store it too."""
        uses = self.uses[node]
        if not (self.enabled and uses) or is_free(node) or self._intrinsic_reason(node):
            return None
        group = min((group for group, _ in uses), key=lambda group: group.position)
        is_in_step = [index for user, index in uses if user is group] == [group.index]
        return group if is_in_step and self._can_store(node, group) else None

    def _sibling_group(self, node: Node) -> Group | None:
        """A group that would repeat much of the work of `node`, and runs in time."""
        if not self.enabled or self._intrinsic_reason(node):
            return None
        end = min([self._next_write, *(group.position for group, _ in self.uses[node])])
        for group in itertools.takewhile(lambda x: x.position < end, self.groups[: -_NEAR - 1 : -1]):
            if self._are_siblings(group.roots[0], node):
                return group if self._can_store(node, group) else None
        return None

    def _are_siblings(self, first: Node, second: Node) -> bool:
        """As `x.max()` and `x.min()` are, or the two parts of a complex row that is divided by its length."""
        if first.op == second.op == "reduce":
            return _loops(first) == _loops(second) and bool(_sources(first) & _sources(second))
        sums = self.cost.row_reductions
        are_maps = kind_of(first) is kind_of(second) is Kind.ELEMENTWISE
        return are_maps and first.shape == second.shape and not sums[first].isdisjoint(sums[second])

    def _can_store(self, node: Node, group: Group) -> bool:
        root = group.roots[0]
        return (
            (root.shape, root.layout) == (node.shape, node.layout)
            and group.position < self._materialized.get(node, group.position + 1)
            and group.takes_reductions
            and not group.in_place
            and len(group.roots) < _MOST_OUTPUTS
            and not self._overflow(node, group)
            and not (kind_of(node) is Kind.REDUCTION and self._reduction_refusal(node, group, group.index))
            and node not in self._early_reads
        )

    def _write_in_place(self, node: Node, group: Group) -> None:
        group.members.append(node)
        base, value = node.inputs[:2]
        self._materialize(base, group.position, "it is then updated in place")
        self._use(value, group, group.index)
        for operand, index in access.reads(node, group.index) if primitive_of(node).first_index else ():
            self._use(operand, group, index)

    def _inline(self, node: Node, uses: dict[Use, None]) -> None:
        for group in dict.fromkeys(group for group, _ in uses):
            group.members.append(node)
            group.reads.pop(node, None)
        primitive = primitive_of(node)
        for group, index in uses:
            if index is None or primitive.placement is Placement.TEMPLATE or is_unfolded_reorder(node):
                for operand in node.inputs:
                    self._use(operand, group, None)
                continue
            if primitive.loops:
                group.reductions += 1
                group.terms = max(group.terms, node.inputs[0].size)
                if group.evaluations(index) < group.size:
                    group.rows = group.evaluations(index)
                (operand, inner), _ = access.term(node, index, group.reduction_index(node, index))
                self._use(operand, group, inner)
            for position in primitive.random_access:
                self._use(node.inputs[position], group, None)
            for operand, inner in () if primitive.loops else access.reads(node, index):
                self._use(operand, group, inner)

    def _use(self, node: Node, group: Group, index: Index | None) -> None:
        self.uses[node][group, index] = None
        if not is_literal(node):
            group.reads.setdefault(node, {})[index] = None
