"""Gives each stored value a slot. Values share a slot when their lives do not overlap."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, all_nodes, subgraphs
from fusecl.ir.in_place import continued
from fusecl.ir.loop_schedule import Place, runs_in_kernel, schedule_of
from fusecl.ir.primitives import Kind, kind_of, primitive_of
from fusecl.ir.primitives.control import SEVERAL, passed, result_nodes
from fusecl.ir.surgery import placeholder

_OWN_SLOT = -1
"""The wish of a value that ends as a result: a slot that no temporary shares."""


def plan_memory(graph: Graph) -> Graph:
    """Assign slots, and add the copies without which a write in place would destroy something.

    Afterwards an output in `writes` is in its input's slot, and any other in a slot to itself. A loop
    carries its values in its first operands' slots, and a branch gets operands to put its results in.
    """
    slots = _Slots()
    inputs = [slots.new(node.nbytes) for node in graph.inputs]
    return _Planner(_with_destinations(graph), inputs, slots).planned()


class _Slots:
    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.temporary: set[int] = set()
        self.free: set[int] = set()
        self._shares = True

    def unshared(self) -> "_Slots":
        """For the inside of a kernel, where each value becomes a variable of its own type."""
        other = _Slots()
        other.sizes, other._shares = self.sizes, False
        return other

    def new(self, nbytes: int) -> int:
        self.sizes.append(nbytes)
        return len(self.sizes) - 1

    def take(self, nbytes: int) -> int:
        """The smallest free slot that fits, else the largest, grown, else a new one."""
        if not (self.free and self._shares):
            self.temporary.add(slot := self.new(nbytes))
            return slot
        slot = min(self.free, key=lambda s: (self.sizes[s] < nbytes, abs(self.sizes[s] - nbytes), s))
        self.free.remove(slot)
        self.sizes[slot] = max(self.sizes[slot], nbytes)
        return slot


def _with_destinations(graph: Graph) -> Graph:
    """Say in each subgraph's `writes` which of its inputs its outputs end in."""

    def lend(body: Graph, first: int) -> Graph:
        writes = {name: first + position for position, name in enumerate(body.outputs)}
        return _with_destinations(body.replace(writes=writes))

    def rewrite(_: Node, node: Node) -> Node:
        if node.op in ("for", "while"):
            return node.with_attrs(body=lend(node.attrs["body"], int(node.op == "for")))
        if node.op != "cond":
            return node
        # A result takes the place of the operand that it continues, so that a branch can update it in place.
        operands, bases = passed(node), list[int | None]([None] * len(result_nodes(node)))
        for position, base in continued(node).items():
            if base.shape == result_nodes(node)[position].shape and operands.index(base) not in bases:
                bases[position] = operands.index(base)
        order = [*bases, *(k for k in range(len(operands)) if k not in bases)]

        def arranged(nodes: Sequence[Node], fresh: Callable[[Node], Node]) -> list[Node]:
            return [fresh(result_nodes(node)[j]) if k is None else nodes[k] for j, k in enumerate(order)]

        branches = {
            role: lend(body.replace(inputs=tuple(arranged(body.inputs, placeholder))), 0)
            for role, body in subgraphs(node).items()
        }
        given = arranged(operands, lambda x: build.make("empty", dtype=x.dtype, shape=x.shape))
        return node.with_inputs([node.inputs[0], *given]).with_attrs(**branches)

    return graph.rewrite(rewrite) if any(kind_of(node) is Kind.CONTROL for node in graph.nodes) else graph


def _updated(node: Node) -> range:
    """The positions of the operands that become the node's results, in order."""
    if kind_of(node) is Kind.CONTROL:
        first = len(node.inputs) - len(passed(node))
        return range(first, first + len(result_nodes(node)))
    return range(int(node.op == "fused" and node.attrs["in_place"]))


def _copy(x: Node, slot: int, reason: str) -> list[Node]:
    """Nodes that copy `x` into `slot`. Kernels know no complex numbers, so those go as pairs."""
    with build.at(x.source):
        if not x.size:
            return [build.make("empty", dtype=x.dtype, shape=x.shape).with_slot(slot)]
        if x.dtype.kind == "c":
            pairs = build.make("pairs", x).with_slot(x.slot)
            (copy,) = _copy(pairs, slot, reason)
            return [pairs, copy, build.make("pairs", copy).with_slot(slot)]
        parameter = build.parameter("operand", x.dtype, x.shape).with_layout(x.layout).with_limits(x.limits)
        body = Graph("kernel", (parameter,), (), {"0": parameter})
        copy = build.make("fused", x, body=body, in_place=False, overwritable=(), reasons=(reason,))
        return [copy.with_layout(x.layout).with_limits(x.limits).with_slot(slot)]


def _race_free(node: Node) -> Node:
    """A loop whose step has to copy an array that all steps share, cannot run them at the same time."""
    schedule = schedule_of(node)
    if not schedule.is_parallel or schedule.place not in (Place.WORK_ITEM, Place.WORK_GROUP):
        return node
    shared = {
        passed(node)[k].slot for k in range(len(result_nodes(node))) if k not in dict(schedule.reductions)
    }
    written = (
        x
        for x in all_nodes(node.attrs["body"])
        if x.op == "fused" or (x.op == "result" and x.inputs[0].op == "fused")
    )
    if all(x.attrs.get("in_place") for x in written if x.slot in shared):
        return node
    width = schedule.width // schedule.lanes
    reason = "a step needs the old value of an array after it has written to it"
    return node.with_attrs(
        schedule=dataclasses.replace(schedule, reason=reason, is_parallel=False, reductions=(), width=width)
    )


class _Planner:
    """Plans one graph. A value is a node and a result's position, and aliases stand for their operand's."""

    def __init__(self, graph: Graph, inputs: Sequence[int | None], slots: _Slots) -> None:
        self.graph, self.slots = graph, slots
        self.value: dict[Node, tuple[Node, int]] = {node: (node, 0) for node in graph.inputs}
        self.last_use: dict[tuple[Node, int], float] = {}
        for position, node in enumerate(graph.nodes):
            if node.op == "result":
                self.value[node] = (node.inputs[0], node.attrs["position"])
                self.last_use[self.value[node]] = position
                continue
            self.value[node] = self.value[node.inputs[0]] if primitive_of(node).aliases else (node, 0)
            self.last_use.update((self.value[operand], position) for operand in node.inputs)
        self.last_use.update((self.value[node], math.inf) for node in graph.outputs.values())

        self.new = {node: node.with_slot(slot) for node, slot in zip(graph.inputs, inputs, strict=True)}
        self.slot = {self.value[old]: _slot(new) for old, new in self.new.items()}
        self.lent = {name: self.slot[graph.inputs[k], 0] for name, k in graph.writes.items()}
        self.busy_until = {
            self.slot[graph.inputs[k], 0]: self._end((graph.inputs[k], 0)) for k in graph.writes.values()
        }
        """For each slot that this graph may write, when its present value dies."""
        self.taken: set[int] = set()
        self.wishes = self._wishes()
        self.nodes: list[Node] = []

    def _end(self, value: tuple[Node, int]) -> float:
        return self.last_use.get(value, -1)

    def _wishes(self) -> Mapping[tuple[Node, int], int]:
        """The slot that each output must end in, passed back to the values that become it in place."""
        wishes: dict[tuple[Node, int], int] = {}
        for name, output in self.graph.outputs.items():
            value = self.value[output]
            while value not in wishes:
                wishes[value] = self.lent.get(name, _OWN_SLOT)
                if updated := _updated(value[0]):
                    value = self.value[value[0].inputs[updated[value[1]]]]
        return wishes

    def planned(self) -> Graph:
        for position, node in enumerate(self.graph.nodes):
            self.new[node] = self._plan(node, position)
            self.nodes.append(self.new[node])
            for slot in [slot for slot in self.taken if self.busy_until[slot] <= position]:
                self.taken.remove(slot)
                self.slots.free.add(slot)
        outputs = self._deliver()
        self.slots.free |= self.taken
        inputs = tuple(self.new[node] for node in self.graph.inputs)
        return self.graph.replace(inputs=inputs, nodes=tuple(self.nodes), outputs=outputs)

    def _plan(self, node: Node, position: int) -> Node:
        operands = [self.new[operand] for operand in node.inputs]
        if node.op == "constant":
            self.slot[node, 0] = self.slots.new(node.nbytes)
        elif updated := _updated(node):
            for result, k in enumerate(updated):
                if not self._can_overwrite(node, k, position):
                    slot = self._find((node, result), operands[k].nbytes, position)
                    operands[k] = self._add_copy(operands[k], slot, "its old value is still needed")
                self._hold((node, result), _slot(operands[k]), position)
        elif node.op in ("fused", "callback", "empty"):
            for result, output in enumerate([node] if node.op == "empty" else result_nodes(node)):
                slot = self._find(
                    (node, result), output.nbytes, position, self._reusable(node, output, position)
                )
                self._hold((node, result), slot, position)
        if kind_of(node) is Kind.CONTROL:
            inputs = [operand.slot for operand in operands[len(operands) - len(passed(node)) :]]
            inputs = [self.slots.new(0), *inputs] if node.op == "for" else inputs
            slots = self.slots.unshared() if runs_in_kernel(node) else self.slots
            bodies = {role: _Planner(body, inputs, slots).planned() for role, body in subgraphs(node).items()}
            return _race_free(node.with_inputs(operands).with_attrs(**bodies))
        has_one_result = (node.dtype, node.shape) != SEVERAL
        return node.with_inputs(operands).with_slot(self.slot[self.value[node]] if has_one_result else None)

    def _can_overwrite(self, node: Node, k: int, position: int) -> bool:
        value = self.value[node.inputs[k]]
        if self._end(value) != position or self.slot[value] not in self.busy_until:
            return False
        safe = {*node.attrs.get("overwritable", ()), *_updated(node)[:1]} if node.op == "fused" else {k}
        return all(j in safe for j, operand in enumerate(node.inputs) if self.value[operand] == value)

    def _reusable(self, node: Node, output: Node, position: int) -> list[int]:
        """Slots of operands that die here, each element being read just where it is then written."""
        dying = [
            self.slot[self.value[node.inputs[k]]]
            for k in node.attrs.get("overwritable", ())
            if node.inputs[k].dtype == output.dtype and self._can_overwrite(node, k, position)
        ]
        return [slot for slot in dying if self.busy_until[slot] == position]

    def _find(self, value: tuple[Node, int], nbytes: int, position: int, reusable: Sequence[int] = ()) -> int:
        wish = self.wishes.get(value)
        if wish == _OWN_SLOT:
            return self.slots.new(nbytes)
        if wish is not None and (wish in reusable or self.busy_until[wish] < position):
            return wish
        if shared := [slot for slot in reusable if slot in self.taken]:
            return shared[0]
        self.taken.add(slot := self.slots.take(nbytes))
        return slot

    def _hold(self, value: tuple[Node, int], slot: int, position: int) -> None:
        # At least past this node, so that its other results do not take the same slot.
        self.slot[value], self.busy_until[slot] = slot, max(self._end(value), position + 0.5)

    def _add_copy(self, x: Node, slot: int, reason: str) -> Node:
        self.nodes += _copy(x, slot, reason)
        return self.nodes[-1]

    def _deliver(self) -> dict[str, Node]:
        outputs = {name: self.new[node] for name, node in self.graph.outputs.items()}
        lent, claimed = set(self.lent.values()), set[int]()
        # First move everything out of the lent slots that belongs elsewhere, and only then fill them.
        for name, node in outputs.items():
            slot = _slot(node)
            if name in self.lent:
                if slot in lent and slot != self.lent[name]:
                    self.taken.add(spare := self.slots.take(node.nbytes))
                    outputs[name] = self._add_copy(node, spare, "its buffer is about to be overwritten")
            elif slot in lent | claimed | self.slots.temporary or slot not in self.busy_until:
                outputs[name] = self._add_copy(node, self.slots.new(node.nbytes), "a result is its own array")
            else:
                claimed.add(slot)
        for name, slot in self.lent.items():
            if outputs[name].slot != slot:
                outputs[name] = self._add_copy(outputs[name], slot, "it could not be computed in its place")
        return outputs


def _slot(node: Node) -> int:
    assert node.slot is not None
    return node.slot
