"""The kernels of a control node that runs on the device, and how each of their workers starts and ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fusecl.codegen.c.dialect import BOOL, INT, LONG, Dialect
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.indices import LARGEST_INDEX
from fusecl.codegen.elements.lowering import variables_for
from fusecl.codegen.elements.memory import Memory
from fusecl.codegen.elements.scopes import Scope
from fusecl.codegen.elements.terms import Buffer, Fold, Literal, Position, Store, Term
from fusecl.codegen.grids.teams import Team
from fusecl.codegen.kernel_ir.statements import Assign, If, Jump, Space
from fusecl.codegen.kernels.kernel import Kernel, buffer_of, finished
from fusecl.codegen.kernels.loop.crew import Crew, crews
from fusecl.codegen.kernels.loop.nest import Nest
from fusecl.codegen.kernels.loop.sharing import share_steps
from fusecl.codegen.kernels.loop.slots import carried, settled_slots, temporaries, varying_slots
from fusecl.codegen.kernels.loop.storage import Scratch, Storage
from fusecl.codegen.kernels.loop.suspension import FINISHED, Suspension
from fusecl.codegen.kernels.loop.worker import Worker
from fusecl.codegen.kernels.plain import kernel_of_stores
from fusecl.ir.graph import Node, all_nodes, is_literal, slot_of, subgraphs
from fusecl.ir.index import ZERO, unflatten
from fusecl.ir.loop_schedule import Place
from fusecl.ir.plan import Budget
from fusecl.ir.primitives.reduction import identity


class LoopKernel(NamedTuple):
    kernel: Kernel
    first_budget: int = 0
    """Unless it is 0, the kernel may stop early, and takes the slots of the `Budget`."""


@dataclass(frozen=True)
class Context:
    dialect: Dialect
    scalars: frozenset[int]
    scratch: Scratch
    budget: Budget


def loop_kernels(node: Node, context: Context) -> Iterator[LoopKernel]:
    for crew in crews(node, context.dialect.target):
        yield from _Builder(node, crew, context).kernels()


class _Builder:
    def __init__(self, node: Node, crew: Crew, context: Context) -> None:
        self._node, self._crew, self._context, schedule = node, crew, context, crew.schedule
        self._combines = {slot_of(carried(node)[position]): op for position, op in schedule.reductions}
        largest = max(x.size for graph in subgraphs(node).values() for x in all_nodes(graph))
        memory = Memory(context.dialect, context.scalars, LONG if largest > LARGEST_INDEX // 2 else INT)
        self._emitter = emitter = Emitter(context.dialect, memory)
        is_group = schedule.place is Place.WORK_GROUP
        team = Team(emitter, schedule.width, schedule.width, repeats=True) if is_group else None
        me = emitter.variable(emitter.kernel, f"get_{'group' if is_group else 'global'}_id(0)", crew.workers)
        varying = varying_slots(node, self._combines) if schedule.lanes > 1 else set()
        self._storage = Storage(emitter, schedule, me, crew.workers, varying, context.scratch)
        self._worker = Worker(emitter, self._storage, team, settled_slots(node))
        self._worker.agree_on(Position(me, LONG))
        self._results: list[tuple[Buffer, Buffer, int]] = []
        """What a worker copies at its end: where to, from where, and how many elements."""
        self._partials: list[tuple[Node, Buffer]] = []

    def kernels(self) -> Iterator[LoopKernel]:
        node, crew, emitter, worker = self._node, self._crew, self._emitter, self._worker
        suspension, fuel = Suspension(node, crew.first_budget > 0), self._storage.register(LONG)
        nest = Nest(worker, suspension, emitter.memory.pointer(fuel))
        always, start, steps, end = (Scope() for _ in range(4))
        with worker.unsynchronised():
            self._place_operands(always, start)
        for slot, temporary in temporaries(node).items():
            self._storage.keep(slot, temporary)
        worker.synchronise(steps, always=True)
        if crew.schedule.is_parallel:
            share_steps(steps, node, crew, worker, nest)
        else:
            nest.control(steps, node)
        with worker.unsynchronised():
            for result in self._results:
                worker.assign(end, *result)
        if nest.stopped_at:
            worker.assign(always, fuel, Buffer(self._context.budget.work, LONG, 1))
            start, end = self._resumable(nest.stopped_at, self._kept(nest, suspension), start, end)
        if worker.team:
            emitter.memory.share_written()
        body = [x for scope in (emitter.kernel, always, start, steps, end) for x in scope.statements]
        kernel = finished(emitter, body, crew.global_size, crew.local_size, crew.work)
        yield LoopKernel(kernel, crew.first_budget if nest.stopped_at else 0)
        yield from (LoopKernel(self._combining(*partial)) for partial in self._partials)

    def _place_operands(self, always: Scope, start: Scope) -> None:
        """Small operands move closer to the worker, which also gets a partial result for each reduction."""
        storage, worker, written = self._storage, self._worker, set(map(slot_of, carried(self._node)))
        for slot, operand in {slot_of(x): x for x in self._node.inputs if x.size}.items():
            outer = buffer_of(operand, slot)
            if combine := self._combines.get(slot):
                own = storage.keep(slot, operand)
                partials = storage.in_scratch(operand.dtype, operand.size, storage.lanes)
                worker.assign(
                    start, own, Literal(identity(combine, operand.dtype), operand.dtype), operand.size
                )
                self._results.append((partials, own, operand.size))
                self._partials.append((operand, partials))
            elif is_literal(operand):
                storage.known[slot] = Literal(operand.attrs["value"][()], operand.dtype)
            elif slot not in written and operand.size == 1 and slot not in self._context.scalars:
                worker.assign(always, storage.move(slot, operand), outer)
            elif slot in written and not self._crew.schedule.is_parallel and storage.has_room(operand):
                worker.assign(start, own := storage.move(slot, operand), outer, operand.size)
                self._results.append((outer, own, operand.size))

    def _kept(self, nest: Nest, suspension: Suspension) -> list[Buffer]:
        """What a worker that stops has to put into global memory."""
        storage, node = self._storage, self._node
        changing = {*temporaries(node), *map(slot_of, carried(node))}.difference(storage.known)
        live = [
            storage.buffers[slot] for slot in sorted(suspension.live & changing) if slot in storage.buffers
        ]
        return [x for x in (*live, *nest.saved) if self._emitter.memory.space(x) is not Space.GLOBAL]

    def _resumable(self, at: Buffer, kept: list[Buffer], start: Scope, end: Scope) -> tuple[Scope, Scope]:
        """The start and the end of a worker that may be going on, and may have stopped."""
        storage, worker, budget = self._storage, self._worker, self._context.budget
        name, progress = self._emitter.memory.pointer(at), storage.in_scratch(INT, 1, 1)
        copies = [(x, storage.in_scratch(x.dtype, x.size // x.scale, x.scale)) for x in kept]
        restore, save, before, after = (Scope() for _ in range(4))
        with worker.unsynchronised():
            worker.assign(restore, at, progress)
            restore.statements.append(If(f"{name} == {FINISHED}", [Jump("return")]))
            for own, stored in copies:
                worker.assign(restore, own, stored, own.size // own.scale)
                worker.assign(save, stored, own, own.size // own.scale)
            worker.assign(save, Buffer(budget.is_unfinished, BOOL, 1), Literal(True, BOOL))
            end.statements.append(Assign(name, str(FINISHED)))
            is_resumed = worker.value(before, Buffer(budget.is_resumed, LONG, 1).at(ZERO))
            before.statements.append(If(is_resumed.code, restore.statements, start.statements))
            after.statements.append(If(name, save.statements, end.statements))
            worker.assign(after, progress, at)
        return before, after

    def _combining(self, carry: Node, partials: Buffer) -> Kernel:
        dialect, combine = self._context.dialect, self._combines[slot_of(carry)]
        shape = self._crew.workers, self._crew.schedule.lanes
        element, copy = variables_for([carry.size, shape[0] * shape[1]])
        term = self._storage.of_all_workers(partials, *unflatten(copy.expr, shape)).at(element.expr)
        total = Fold(combine, carry.dtype, [copy], [term], [element.expr])
        target = buffer_of(carry, carry.slot).at(element.expr)
        emitter = Emitter(dialect, Memory(dialect, frozenset(), self._emitter.memory.index_dtype))
        return kernel_of_stores(
            emitter, [element], [Store(target, Term(combine, carry.dtype, [target, total]))]
        )
