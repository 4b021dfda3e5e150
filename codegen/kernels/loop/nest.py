"""Loops and branches as statements. Where vector lanes part, a mask says which of them take part."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from fusecl.codegen.c.dialect import BOOL, INT, LONG
from fusecl.codegen.c.workarounds import crashes_if_unrolled
from fusecl.codegen.elements.indices import LARGEST_INDEX, as_index
from fusecl.codegen.elements.scopes import Scope, Value
from fusecl.codegen.elements.terms import Buffer, Literal, Position, Term
from fusecl.codegen.kernel_ir.expressions import Expression, apply
from fusecl.codegen.kernel_ir.statements import Assign, Define, For, Goto, If, Jump, Label, While
from fusecl.codegen.kernels.loop.slots import deciders, own_slots, written_slots
from fusecl.codegen.kernels.loop.suspension import Suspension
from fusecl.codegen.kernels.loop.worker import Worker
from fusecl.ir.graph import Graph, Node, all_nodes, is_literal, slot_of, subgraphs
from fusecl.ir.index import ZERO, Var
from fusecl.ir.loop_schedule import schedule_of
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.ranges import Range
from fusecl.ir.work import work

_LIGHT_WORK = 16


class _Mask(NamedTuple):
    register: Buffer
    exempt: set[int]
    """The slots that nothing reads once the lanes have met again."""


def _has_loops(node: Node) -> bool:
    if node.op == "cond":
        return any(_has_loops(x) for side in subgraphs(node).values() for x in side.nodes)
    return node.op in ("for", "while")


def _is_light(nodes: list[Node]) -> bool:
    """Beside work on arrays, the tests that a second copy saves are not worth the time to build it."""
    inside = (x for node in nodes for body in subgraphs(node).values() for x in all_nodes(body))
    return all(work(x) <= _LIGHT_WORK for x in inside if not subgraphs(x))


class Nest:
    def __init__(self, worker: Worker, suspension: Suspension, fuel: str) -> None:
        """`fuel` is the variable that holds what is left of the budget."""
        self._worker, self._storage, self._emitter = worker, worker.storage, worker.emitter
        self._suspension, self._numbers, self._fuel = suspension, suspension.numbers, fuel
        self._mask: _Mask | None = None
        self._emitter.active = self._active
        target = self._emitter.target
        self._may_have_fast_path = target.is_cpu and "clang" in target.features and self._storage.lanes == 1
        self._labels: dict[Node, str] | None = None
        """While statements get two copies: where the slow one starts each node."""
        self._is_fast = False
        self.saved: list[Buffer] = []
        """The counters and masks that must outlast a launch."""
        self.stopped_at = self._storage.register(INT) if self._numbers else None
        self._at = self._name(self.stopped_at) if self.stopped_at else ""

    def _name(self, register: Buffer) -> str:
        return self._emitter.memory.pointer(register)

    def _active(self, buffer: Buffer) -> Value | None:
        if not self._mask or buffer.slot in self._mask.exempt:
            return None
        return Value(self._name(self._mask.register), BOOL, self._storage.lanes, self._emitter.root)

    def body(self, scope: Scope, graph: Graph) -> None:
        users = graph.users()
        for can_stop, nodes in itertools.groupby(graph.nodes, self._numbers.__contains__):
            with self._unless_stopped(scope, graph in self._numbers and not can_stop) as inner:
                for has_loops, run in itertools.groupby(nodes, _has_loops):
                    part = list(run)
                    is_possible = self._may_have_fast_path and not has_loops and self._labels is None
                    has_fast_path = is_possible and _is_light(part)
                    (self._fast_and_slow if has_fast_path else self._nodes)(inner, part, users)
                self._worker.synchronise(inner)

    def _nodes(self, scope: Scope, nodes: list[Node], users: dict[Node, list[Node]]) -> None:
        emitter = self._emitter
        for node in nodes:
            if is_literal(node):
                self._storage.known[slot_of(node)] = Literal(node.attrs["value"][()], node.dtype)
            elif node.op == "fused" and (node.size or node.slot is None):
                if self._labels is not None and self._is_fast:
                    emitter.exit = self._labels[node] = emitter.name("slow")
                elif self._labels and self._labels[node] in emitter.used_exits:
                    scope.statements.append(Label(self._labels[node]))
                self._worker.compute(scope, node, written_slots(node, users))
                emitter.exit = None
            elif kind_of(node) is Kind.CONTROL:
                self.control(scope, node)

    def _fast_and_slow(self, scope: Scope, nodes: list[Node], users: dict[Node, list[Node]]) -> None:
        """The first copy jumps into the second when something rare happens, so it need not handle that."""
        self._labels, self._is_fast = {}, True
        self._nodes(scope, nodes, users)
        self._is_fast = False
        if self._emitter.used_exits.intersection(self._labels.values()):
            scope.statements.append(Goto(done := self._emitter.name("done")))
            self._nodes(scope, nodes, users)
            scope.statements.append(Label(done))
        self._labels = None

    @contextmanager
    def _unless_stopped(self, scope: Scope, may_be_stopped: bool) -> Iterator[Scope]:
        inner = Scope()
        yield inner
        is_guarded = may_be_stopped and inner.statements
        scope.statements += [If(f"!{self._at}", inner.statements)] if is_guarded else inner.statements

    def _entered(self, part: Node | Graph, condition: Expression) -> Expression:
        """`condition`, unless the worker has stopped."""
        numbers = self._numbers.get(part)
        inside = f"{self._at} >= {numbers[0]} && {self._at} <= {numbers[-1]}" if numbers else "0"
        return apply(f"{self._at} ? {inside} : {{0}}", condition)

    def control(self, scope: Scope, node: Node) -> None:
        self._worker.synchronise(scope)
        is_divergent = any(slot_of(x) in self._storage.varying for x in deciders(node))
        if node.op == "cond":
            self._branch(scope, node, is_divergent)
        elif node not in self._numbers:
            self._loop(scope, node, is_divergent)
        else:
            with scope.when(self._entered(node, "1")) as inner:
                self._loop(inner, node, is_divergent)

    def _new_mask(self, node: Node) -> _Mask:
        mask = _Mask(self._storage.register(BOOL, self._storage.lanes), own_slots(node))
        self.saved += [mask.register] * (node in self._numbers)
        return mask

    def _set_mask(self, scope: Scope, mask: _Mask, condition: Term, within: _Mask | None) -> None:
        value = Term("bitwise_and", BOOL, [within.register.at(ZERO), condition]) if within else condition
        with self._masked(None):
            self._worker.assign(scope, mask.register, value)

    @contextmanager
    def _masked(self, mask: _Mask | None) -> Iterator[None]:
        outer, self._mask = self._mask, mask
        yield
        self._mask = outer

    def _branch(self, scope: Scope, node: Node, is_divergent: bool) -> None:
        holds, can_stop = self._worker.term(node.inputs[0]), node in self._numbers
        conditions, branches = (holds, Term("invert", BOOL, [holds])), list(subgraphs(node).values())
        masks = [self._new_mask(node) if is_divergent else self._mask for _ in branches]
        tests: list[Expression] = []
        for mask, condition in zip(masks, conditions, strict=True):
            if mask and is_divergent:
                with self._unless_stopped(scope, can_stop) as inner:
                    self._set_mask(inner, mask, condition, self._mask)
                tests.append(f"any({self._name(mask.register)})")
            elif can_stop or not tests:
                tests.append(self._worker.value(scope, condition).code)
        blocks = [Scope(), Scope()]
        for block, branch, mask in zip(blocks, branches, masks, strict=True):
            with self._masked(mask):
                self.body(block, branch)
        if not tests[1:]:
            scope.statements.append(If(tests[0], blocks[0].statements, blocks[1].statements))
            return
        for test, block, branch in zip(tests, blocks, branches, strict=True):
            scope.statements.append(If(self._entered(branch, test) if can_stop else test, block.statements))

    def _loop(self, scope: Scope, node: Node, is_divergent: bool) -> None:
        if node.op == "while":
            self._repeat(scope, node, self._worker.term(node.inputs[0]), is_divergent)
            return
        body, step = node.attrs["body"], node.attrs["step"]
        lower, upper = map(self._worker.term, node.inputs[:2])
        if not is_divergent:
            define = partial(self._set_counter, body.inputs[0])
            self.counted_loop(scope, node, (lower, upper), step, schedule_of(node).counter, define)
            return
        counter = self._storage.keep(slot_of(body.inputs[0]), body.inputs[0])
        self.saved += [counter] * (node in self._numbers)
        with self._unless_stopped(scope, node in self._numbers) as inner, self._masked(None):
            self._worker.assign(inner, counter, lower)
        following = Term("add", LONG, [counter.at(ZERO), Literal(step, LONG)])
        proceeds = Term("less" if step > 0 else "greater", BOOL, [counter.at(ZERO), upper])
        self._repeat(
            scope, node, proceeds, True, lambda inner: self._worker.assign(inner, counter, following)
        )

    def _set_counter(self, counter: Node, _: Scope, value: Term) -> None:
        self._storage.known[slot_of(counter)] = value

    def _repeat(
        self,
        scope: Scope,
        node: Node,
        proceeds: Term,
        is_divergent: bool,
        advance: Callable[[Scope], None] = lambda _: None,
    ) -> None:
        """For as long as `proceeds`. In a loop that is not divergent, that is a register."""
        mask = self._new_mask(node) if is_divergent else self._mask
        if mask and is_divergent:
            with self._unless_stopped(scope, node in self._numbers) as inner:
                self._set_mask(inner, mask, proceeds, self._mask)
            test = f"any({self._name(mask.register)})"
        else:
            test = self._name(self._storage.buffer(node.inputs[0], node.inputs[0].slot))
        self._resume_here(scope, node)
        test = f"{self._at} || {test}" if node.attrs["body"] in self._numbers else test
        with scope.block(self._emitter.ordered(While, test)) as inner, self._masked(mask):
            self._step(inner, node)
            if mask and is_divergent:
                advance(inner)
                self._set_mask(inner, mask, proceeds, mask)

    def _resume_here(self, scope: Scope, node: Node) -> None:
        if numbers := self._numbers.get(node):
            scope.statements.append(If(f"{self._at} == {numbers[0]}", [Assign(self._at, "0")]))

    def _step(self, scope: Scope, node: Node) -> None:
        body, at, fuel = node.attrs["body"], self._at, self._fuel
        if numbers := self._numbers.get(node):
            is_spent = f"!{at} && {fuel} <= 0" if body in self._numbers else f"{fuel} <= 0"
            scope.statements.append(If(is_spent, [Assign(at, str(numbers[0])), Jump("break")]))
            with self._unless_stopped(scope, body in self._numbers) as inner:
                inner.statements.append(Assign(fuel, f"{fuel} - {self._suspension.step_cost(body)}"))
        self.body(scope, body)
        if body in self._numbers:
            scope.statements.append(If(at, [Jump("break")]))

    def counted_loop(
        self,
        scope: Scope,
        node: Node,
        bounds: tuple[Term, Term],
        step: int,
        known: Range | None,
        define: Callable[[Scope, Term], None],
    ) -> None:
        """Runs the body of `node` with a counter in the range `known`, which `define` is given."""
        emitter, can_stop = self._emitter, node in self._numbers
        is_index = known is not None and max(-known[0], known[1]) + abs(step) < LARGEST_INDEX
        counter = self._storage.register(emitter.memory.index_dtype if is_index else LONG)
        name, type_name = self._name(counter), emitter.dialect.type(counter.dtype)
        self.saved += [counter] * can_stop
        emitter.memory.counters.append(name)
        value: Term = counter.at(ZERO)
        if known and is_index:
            value = Position(Var(name, known[1] - known[0] + 1, known[0]).expr, LONG)
            self._worker.agree_on(value)

        def code(bound: Term) -> Expression:
            if is_index and (expr := as_index(bound)) is not None:
                return emitter.memory.offset(expr)
            wide = self._worker.value(scope, bound).code
            if not (known and is_index):
                return wide
            return apply(
                f"({type_name})clamp({{0}}, {known[0] - (step < 0)}L, {known[1] + (step > 0)}L)", wide
            )

        start, end = map(code, bounds)
        with self._unless_stopped(scope, can_stop) as inner:
            inner.statements.append(Assign(name, start))
        self._resume_here(scope, node)
        if not can_stop or node.attrs["body"] in self._numbers:
            is_rolled = crashes_if_unrolled(node, emitter.target)
            with scope.block(emitter.ordered(For, None, name, name, end, step, is_rolled=is_rolled)) as inner:
                define(inner, value)
                self._step(inner, node)
            emitter.memory.counters.pop()
            return
        # An innermost loop works out beforehand how far its budget lasts, so that each step has one test.
        shift, first, stop = (
            self._suspension.step_cost(node.attrs["body"]).bit_length(),
            *map(emitter.name, "ii"),
        )
        reach = f"add_sat((long){name}, ((max({self._fuel}, 0L) >> {shift}) + 1) * {step}L)"
        scope.statements += [
            Define(type_name, first, name),
            Define(type_name, stop, apply(f"{'min' if step > 0 else 'max'}((long)({{0}}), {reach})", end)),
        ]
        with scope.block(emitter.ordered(For, None, name, name, stop, step)) as inner:
            define(inner, value)
            self.body(inner, node.attrs["body"])
        emitter.memory.counters.pop()
        scope.statements += [
            Assign(self._fuel, f"{self._fuel} - ((long)({name} - {first}) / {step} << {shift})"),
            If(apply(f"{name} {'<>'[step < 0]} {{0}}", end), [Assign(self._at, str(self._numbers[node][0]))]),
        ]
