"""Where a worker keeps its values: in registers, in private or local arrays, or in its part of a buffer."""

import dataclasses
import itertools
from collections.abc import Callable, Collection

from fusecl.codegen.c.literals import c_name
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.terms import Buffer, Term
from fusecl.codegen.kernel_ir.statements import Alloc, Space
from fusecl.codegen.kernels.kernel import buffer_of
from fusecl.ir.costs import NEAREST_CACHE_BYTES
from fusecl.ir.graph import DType, Node
from fusecl.ir.index import Expr
from fusecl.ir.loop_schedule import LoopSchedule, Place

Scratch = Callable[[int, int], int]
"""`scratch(number, nbytes)` gives the slot of a buffer that lives for one node's kernels only."""

_PRIVATE_BYTES = {"cpu": NEAREST_CACHE_BYTES, "gpu": 1024}


class Storage:
    def __init__(
        self,
        emitter: Emitter,
        schedule: LoopSchedule,
        worker: Expr,
        workers: int,
        varying: Collection[int],
        scratch: Scratch,
    ) -> None:
        self._emitter, self.worker, self._workers = emitter, worker, workers
        self._scratch, self.lanes, self.varying = scratch, schedule.lanes, varying
        is_group = schedule.place is Place.WORK_GROUP
        self._space = Space.LOCAL if is_group else Space.PRIVATE
        target = emitter.target
        # A work-group that has a compute unit to itself keeps no other from its memory.
        local_memory = target.most_local_memory if workers <= target.compute_units else target.local_memory
        self._room = local_memory // 2 if is_group else _PRIVATE_BYTES[target.kind]
        # Neighbouring work-items of a GPU should touch neighbouring addresses.
        self._interleaves = not (is_group or emitter.target.is_cpu)
        self._used: dict[DType, int] = {}
        self._spare_slots = itertools.count(-1, -1)
        self.buffers: dict[int, Buffer] = {}
        """By slot, for all that is not simply in the slot's buffer."""
        self.known: dict[int, Term] = {}
        """The slots that need no storage: literals, counters and indices made from counters."""

    def buffer(self, node: Node, slot: int | None) -> Buffer:
        assert slot is not None
        return self.buffers.get(slot) or buffer_of(node, slot)

    def has_room(self, node: Node) -> bool:
        return node.size == 1 or node.nbytes * self.lanes <= self._room // 2

    def move(self, slot: int, node: Node) -> Buffer:
        """Give the worker room for a copy of an operand, whose own buffer the kernel can still reach."""
        self.buffers[slot] = self.keep(next(self._spare_slots), node)
        return self.buffers[slot]

    def keep(self, slot: int, node: Node) -> Buffer:
        """Give the worker a value of its own for `slot`."""
        lanes = self.lanes if slot in self.varying else 1
        if node.size == 1:
            buffer = self.register(node.dtype, lanes, slot)
        elif self.has_room(node):
            self._room -= node.nbytes * lanes
            stored = c_name(self._emitter.dialect.stored(node.dtype))
            buffer = self._declare(slot, node.dtype, lanes, Alloc(stored, "", self._space, node.size * lanes))
        else:
            buffer = self.in_scratch(node.dtype, node.size, lanes)
        self.buffers[slot] = buffer
        return buffer

    def register(self, dtype: DType, lanes: int = 1, slot: int | None = None) -> Buffer:
        slot = next(self._spare_slots) if slot is None else slot
        self.buffers[slot] = self._declare(
            slot, dtype, lanes, Alloc(self._emitter.dialect.type(dtype, lanes), "")
        )
        return self.buffers[slot]

    def _declare(self, slot: int, dtype: DType, lanes: int, alloc: Alloc) -> Buffer:
        emitter = self._emitter
        # Lanes that are not active read what was never written, which a compiler may take as a licence.
        alloc = dataclasses.replace(alloc, name=emitter.name("r"), initial=None if alloc.size else "0")
        emitter.kernel.statements.append(alloc)
        emitter.memory.own[slot] = alloc.name, alloc.space
        return Buffer(slot, dtype, alloc.size or lanes, lanes, emitter.lane(lanes))

    def in_scratch(self, dtype: DType, size: int, lanes: int) -> Buffer:
        """Global memory for `size` elements of each lane of each worker. Each dtype has one buffer."""
        start = -(-self._used.get(dtype, 0) // 16) * 16
        end = self._used[dtype] = start + size * lanes * self._workers
        slot = self._scratch(list(self._used).index(dtype), end * dtype.itemsize)
        if self._interleaves:
            return Buffer(slot, dtype, end, self._workers, self.worker + start)
        return Buffer(
            slot, dtype, end, lanes, self.worker * (size * lanes) + self._emitter.lane(lanes) + start
        )

    def of_all_workers(self, buffer: Buffer, worker: Expr, lane: Expr) -> Buffer:
        """A buffer from `in_scratch` as another kernel sees it, at any worker and lane."""
        mine = [(self.worker, worker), (self._emitter.lane(self.lanes), lane)]
        others = {variable: other for own, other in mine for variable in own.variables}
        return dataclasses.replace(buffer, base=buffer.base.substitute(others))
