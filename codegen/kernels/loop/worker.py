"""What one work-item or work-group does between the loops and branches: arrays, copies and barriers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.indices import as_index
from fusecl.codegen.elements.lowering import variables_for
from fusecl.codegen.elements.scopes import Scope, Value
from fusecl.codegen.elements.terms import Buffer, Store, Term
from fusecl.codegen.grids.grid import Spread
from fusecl.codegen.grids.teams import Team
from fusecl.codegen.grids.worker import GroupGrid, ItemGrid
from fusecl.codegen.kernel_ir.statements import Barrier, Space
from fusecl.codegen.kernels.kernel import Fused
from fusecl.codegen.kernels.loop.storage import Storage
from fusecl.codegen.kernels.maps import emit_stores
from fusecl.codegen.kernels.plain import emit
from fusecl.ir.graph import Node, slot_of
from fusecl.ir.index import ZERO


class Worker:
    def __init__(self, emitter: Emitter, storage: Storage, team: Team | None, settled: set[int]) -> None:
        """`settled` are the slots that are written only once."""
        self.emitter, self.storage, self.team, self._settled = emitter, storage, team, settled
        self._read, self._written = set[int](), set[int]()
        """What the team has touched since its last barrier."""
        self._watches = True

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        """Variables change between one such part and the next, so no value passes from one to another."""
        self.emitter.root = part = Scope(1)
        yield part
        scope.statements += part.statements

    def term(self, scalar: Node) -> Term:
        slot = slot_of(scalar)
        return self.storage.known.get(slot) or self.storage.buffer(scalar, slot).at(ZERO)

    def value(self, scope: Scope, term: Term) -> Value:
        with self.inside(scope):
            return self.emitter.value(term, {})

    def compute(self, scope: Scope, node: Node, slots: list[int]) -> None:
        """A `fused` node."""
        storage = self.storage
        fused = Fused(node, slots, self.emitter.dialect, frozenset(), storage.buffer)
        pairs = zip(fused.body.inputs, map(slot_of, node.inputs), strict=True)
        fused.given = {inner: storage.known[slot] for inner, slot in pairs if slot in storage.known}
        fused.is_in_loop = True
        if self._settled.issuperset(slots) and all(
            root.dtype == "int64" and not root.shape for root in fused.roots
        ):
            terms = [fused.lowering().value(root, ()) for root in fused.roots]
            if all(as_index(term) is not None for term in terms):
                storage.known.update(zip(slots, terms, strict=True))
                return
        self._touch(
            scope, [x for inner, x in fused.buffers.items() if inner not in fused.given], fused.outputs
        )
        with self.inside(scope):
            emit(fused, self.emitter, self._spread(fused.outputs[0]))

    def assign(self, scope: Scope, target: Buffer, source: Buffer | Term, size: int = 1) -> None:
        """Copy `size` elements, or set them all to one term."""
        (variable,) = variables_for([size])
        self._touch(scope, [source] if isinstance(source, Buffer) else [], [target])
        store = Store(
            target.at(variable.expr), source.at(variable.expr) if isinstance(source, Buffer) else source
        )
        with self.inside(scope):
            emit_stores(self.emitter, self._spread(target), [variable], [store], {})

    def _spread(self, target: Buffer) -> Spread:
        if self.team and self.emitter.memory.space(target) is not Space.REGISTER:
            return partial(GroupGrid, team=self.team)
        has_vectors = self.emitter.target.is_cpu and self.storage.lanes == 1
        return partial(ItemGrid, has_vectors=has_vectors, team=self.team)

    def _touch(self, scope: Scope, read: Iterable[Buffer], written: Iterable[Buffer]) -> None:
        if not (self.team and self._watches):
            return
        space = self.emitter.memory.space
        reads, writes = (
            {x.slot for x in buffers if space(x) is not Space.REGISTER} for buffers in (read, written)
        )
        if writes & self._read or (reads | writes) & self._written:
            self.synchronise(scope)
        self._read |= reads
        self._written |= writes

    @contextmanager
    def unsynchronised(self) -> Iterator[None]:
        """For copies that do not touch each other's elements."""
        self._watches = False
        yield
        self._watches = True

    def agree_on(self, position: Term) -> None:
        """Declare an index that is the same for all members of the team."""
        if self.team:
            self.team.share(position.exprs)

    def synchronise(self, scope: Scope, always: bool = False) -> None:
        """Afterwards any member of the team may touch any element."""
        if self.team and (always or self._read or self._written):
            scope.statements.append(Barrier())
        self._read, self._written = set(), set()
