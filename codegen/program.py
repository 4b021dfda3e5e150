"""Walks a planned graph, and gives each `fused` node, and each loop that runs on the device, its kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.codegen.c.dialect import LONG, Dialect
from fusecl.codegen.kernels.chain import chain_kernel, chains
from fusecl.codegen.kernels.compact.rows import compact_kernel
from fusecl.codegen.kernels.fft.cpu import cpu_fft_kernel
from fusecl.codegen.kernels.fft.gpu import gpu_fft_kernel
from fusecl.codegen.kernels.kernel import Fused, Kernel, operation_names
from fusecl.codegen.kernels.loop.kernel import Context, loop_kernels
from fusecl.codegen.kernels.loop.slots import written_slots
from fusecl.codegen.kernels.plain import plain_kernel
from fusecl.codegen.kernels.scan.rows import scan_kernels
from fusecl.codegen.kernels.schedules import Chooser, schedules
from fusecl.codegen.kernels.sort.algorithms import sort_kernels
from fusecl.codegen.library import Library
from fusecl.ir import layout
from fusecl.ir.graph import DType, Graph, Node, all_nodes, is_literal, slot_of, subgraphs
from fusecl.ir.loop_schedule import runs_in_kernel
from fusecl.ir.plan import Branch, Budget, Callback, Edges, For, Plan, Resume, Step, While
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.target import Target


def generate(
    graph: Graph,
    target: Target,
    demotes: bool = False,
    allows_tf32: bool = False,
    choose: Chooser | None = None,
    edges: Edges | None = None,
) -> Plan:
    dialect = Dialect(target, demotes, allows_tf32)
    if edges:
        dialect.sizes.unpadded |= {slot_of(graph.inputs[k]): x for k, x in edges.inputs.items()}
        dialect.sizes.unpadded |= {slot_of(graph.outputs[name]): x for name, x in edges.outputs.items()}
    return _Generator(graph, dialect, choose).plan()


def _is_only_a_bound(number: Node, user: Node) -> bool:
    return user.op == "for" and number not in user.inputs[2:]


def _runs(node: Node) -> bool:
    if node.op == "fused":
        return bool(node.size) or node.slot is None
    return kind_of(node) is Kind.CONTROL or node.op == "callback"


def _callback(node: Node, results: list[Node]) -> Callback:
    """The token comes first on both sides, and is neither read nor written."""
    slots = {x.attrs["position"]: slot_of(x) for x in results}
    return Callback(
        node.attrs["function"],
        [(slot_of(x), layout.TensorDesc(x.dtype, x.shape)) for x in node.inputs[1:]],
        [
            (slots.get(k), layout.TensorDesc(x.dtype, x.shape))
            for k, x in enumerate(node.attrs["results"])
            if k
        ],
    )


class _Generator:
    def __init__(self, graph: Graph, dialect: Dialect, choose: Chooser | None) -> None:
        self._graph, self._dialect, self._choose = graph, dialect, choose
        self._library = Library(dialect.target.max_parameter_bytes)
        self._constants: dict[int, NDArray[Any]] = {}
        self._sizes: dict[int, int] = {}
        self._scalars: dict[int, DType] = {
            slot_of(node): dialect.computed(node.dtype)
            for node in graph.inputs
            if node.attrs["by_value"] and node.dtype.kind != "c"
        }
        slots = (node.slot for node in all_nodes(graph) if node.slot is not None)
        first = max(slots, default=0) + 1
        self._budget, self._first_scratch = Budget(first, first + 1, first + 2), first + 3
        self._scalars |= {self._budget.work: LONG, self._budget.is_resumed: LONG}

    def _reserve(self, slot: int, nbytes: int) -> int:
        self._sizes[slot] = max(self._sizes.get(slot, 0), nbytes)
        return slot

    def _scratch(self, number: int, nbytes: int) -> int:
        return self._reserve(self._first_scratch + number, nbytes)

    def plan(self) -> Plan:
        graph, steps = self._graph, list(self._steps(self._graph))
        outputs = {
            name: (slot_of(node), layout.TensorDesc(node.dtype, node.shape, node.layout))
            for name, node in graph.outputs.items()
        }
        return Plan(
            prelude=self._dialect.prelude(),
            kernels=self._library.sources(),
            steps=steps,
            inputs=[slot_of(node) for node in graph.inputs],
            outputs=outputs,
            constants=self._constants,
            sizes={slot: size for slot, size in self._sizes.items() if slot not in self._scalars},
            scalars=self._scalars,
            formulas={slot: formula for formula, slot in self._dialect.sizes.slots.items()},
        )

    def _steps(self, graph: Graph) -> Iterator[Step]:
        users, scalars, running = graph.users(), frozenset(self._scalars), []
        for node in (*graph.inputs, *graph.nodes):
            if is_literal(node) and users[node] and all(_is_only_a_bound(node, x) for x in users[node]):
                continue
            if node.slot is not None:
                self._reserve(node.slot, node.nbytes)
            if node.op == "constant":
                self._keep(node)
            elif _runs(node):
                running.append(node)
        for node, *followers in chains(running, users, self._dialect.target):
            if runs_in_kernel(node):
                yield from self._in_kernel(node, scalars)
            elif kind_of(node) is Kind.CONTROL:
                yield self._on_host(node)
            elif node.op == "callback":
                yield _callback(node, users[node])
            else:
                yield from self._launches({x: written_slots(x, users) for x in (node, *followers)}, scalars)

    def _launches(self, chain: dict[Node, list[int]], scalars: frozenset[int]) -> Iterator[Step]:
        """`chain` has `fused` nodes, and the slots of their results."""
        parts = [Fused(node, slots, self._dialect, scalars) for node, slots in chain.items()]
        operations = tuple(name for fused in parts for name in fused.operations)
        if parts[1:]:
            kernels = [chain_kernel(chain, self._dialect, scalars, self._scratch)]
        else:
            kernels = self._kernels(next(iter(chain)), parts[0])
        for kernel in kernels:
            yield self._library.launch(kernel, operations, sum(fused.traffic for fused in parts))

    def _keep(self, constant: Node) -> None:
        slot = self._reserve(slot_of(constant), constant.nbytes)
        self._constants[slot] = layout.pack(constant.attrs["value"], constant.blocking)

    def _on_host(self, node: Node) -> Step:
        def given(x: Node) -> int | np.generic:
            return x.attrs["value"][()] if is_literal(x) else slot_of(x)

        if node.op == "for":
            self._scalars[counter := slot_of(node.attrs["body"].inputs[0])] = LONG
            self._dialect.sizes.counters.append(counter)
        first, *others = (list(self._steps(body)) for body in subgraphs(node).values())
        if node.op == "for":
            self._dialect.sizes.counters.pop()
            return For((given(node.inputs[0]), given(node.inputs[1])), node.attrs["step"], counter, first)
        return (
            Branch(given(node.inputs[0]), first, *others) if others else While(slot_of(node.inputs[0]), first)
        )

    def _in_kernel(self, node: Node, scalars: frozenset[int]) -> Iterator[Step]:
        inside = [x for body in subgraphs(node).values() for x in all_nodes(body)]
        for constant in (x for x in inside if x.op == "constant" and x.shape):
            self._keep(constant)
        operations, traffic = operation_names([node, *inside]), sum(x.nbytes for x in node.inputs)
        for kernel, budget in loop_kernels(
            node, Context(self._dialect, scalars, self._scratch, self._budget)
        ):
            launch = self._library.launch(kernel, operations, traffic)
            if budget:
                self._reserve(self._budget.is_unfinished, 1)
            yield Resume(self._budget, budget, [launch]) if budget else launch

    def _kernels(self, node: Node, fused: Fused) -> list[Kernel]:
        if schedule := next(schedules(fused), None):
            if self._choose:
                named = {repr(schedule): schedule for schedule in schedules(fused)}
                schedule = named[self._choose(node, list(named))]
            return [schedule.kernel(fused)]
        if fused.roots[0].op == "compact_rows":
            return [compact_kernel(fused)]
        if fused.roots[0].op == "accumulate_rows":
            return scan_kernels(fused, self._scratch)
        if fused.roots[0].op == "stockham":
            return [(cpu_fft_kernel if self._dialect.target.is_cpu else gpu_fft_kernel)(fused)]
        if fused.roots[0].op in ("sort", "argsort"):
            return sort_kernels(fused, self._scratch)
        return [plain_kernel(fused)]
