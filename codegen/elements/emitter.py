"""Writes terms as statements, as scalars or vectors, each once and as far out as it can stand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from fusecl.codegen.c import operations
from fusecl.codegen.c.dialect import BOOL, INT, LONG, Dialect, converted, vector_name
from fusecl.codegen.c.literals import c_name
from fusecl.codegen.c.workarounds import reorders_steps
from fusecl.codegen.elements import terms
from fusecl.codegen.elements.memory import SHORT_STRIDE, WIDEST, Memory
from fusecl.codegen.elements.scopes import Binding, Lane, Scope, Value, lane_in
from fusecl.codegen.elements.terms import Term
from fusecl.codegen.elements.unpadded import linear_variables
from fusecl.codegen.kernel_ir.expressions import Expression, apply, lanes_of, vector
from fusecl.codegen.kernel_ir.statements import Define, For, Goto, If, Load, Space, Tested, While
from fusecl.ir.access import never_holds, undecided
from fusecl.ir.graph import DType
from fusecl.ir.index import ZERO, Expr, Var, recombine


def bound(expr: Expr, place: Binding) -> Expr:
    return recombine(expr.substitute(place))


def _is_mask(comparison: Term) -> bool:
    position, end = comparison.operands
    return isinstance(position, terms.Position) and position.dtype == LONG and not end.variables


class Emitter:
    fold: Callable[[terms.Fold, Sequence[Binding]], list[Value]]
    """Set by a kernel that can hold reductions."""

    def __init__(self, dialect: Dialect, memory: Memory) -> None:
        self.dialect, self.memory, self.target = dialect, memory, dialect.target
        self.index_type, self.name = c_name(memory.index_dtype), memory.name
        self.kernel = self.root = Scope()
        """The kernel's outermost block, and the one beyond which no value is hoisted."""
        self.given: Value | None = None
        self.active: Callable[[terms.Buffer], Value | None] = lambda _: None
        """In a loop whose lanes have parted: the lanes that may write to a buffer."""
        self.steps_meet = False
        """Whether the steps of a `loop` may touch the same element, from here on."""
        self.exit: str | None = None
        """In the fast copy of some statements: the label from which the slow copy computes `root` again."""
        self.used_exits: set[str] = set()
        self._homes: dict[Var, Scope] = {}
        self._lanes: dict[int, Lane] = {}

    def lane(self, width: int) -> Expr:
        return self._lanes.setdefault(width, Lane("lane", width)).expr

    def variable(self, scope: Scope, code: Expression, extent: int, low: int = 0) -> Expr:
        """An index that `code` computes, which is one of `extent` values from `low` on."""
        if extent == 1:
            return ZERO + low
        if code not in scope.variables:
            variable = scope.variables[code] = Var(self.name("i"), extent, low)
            self._homes[variable] = scope
            scope.statements.append(Define(self.index_type, variable.name, code))
        return scope.variables[code].expr

    @contextmanager
    def loop(
        self,
        scope: Scope,
        extent: int,
        start: Expression = "0",
        end: Expression | None = None,
        step: int = 1,
        is_rolled: bool = False,
    ) -> Iterator[tuple[Scope, Expr]]:
        if extent == 1 and not end:
            yield scope, ZERO
            return
        variable = Var(self.name("i"), extent)
        header = self.index_type, variable.name, start, end or self.memory.number(extent), step
        with scope.block(self.ordered(For, *header, is_rolled=is_rolled, when=self.steps_meet)) as inner:
            self._homes[variable] = inner
            yield inner, variable.expr

    def ordered(
        self, loop: Callable[..., For | While], *header: Any, when: bool = True, **hints: bool
    ) -> partial:
        """A loop, less its body, whose steps the driver must not reorder."""
        return partial(loop, *header, is_ordered=when and reorders_steps(self.target), **hints)

    def scope_of(self, exprs: Iterable[Expr], values: Iterable[Value] = ()) -> Scope:
        homes = (self._homes.get(variable, self.root) for expr in exprs for variable in expr.variables)
        return max((self.root, *homes, *(value.scope for value in values)), key=lambda scope: scope.depth)

    def define(self, code: Expression, dtype: DType, width: int, scope: Scope) -> Value:
        if not (value := scope.values.get((code, dtype))):
            name = self.name("v")
            scope.statements.append(Define(self.dialect.type(dtype, width), name, code))
            value = scope.values[code, dtype] = Value(name, dtype, width, scope)
        return value

    def literal(self, value: Any, dtype: DType) -> Value:
        return Value(self.dialect.literal(value, dtype), dtype, 1, self.root, value)

    def widened(self, value: Value, width: int) -> Expression:
        if value.width == width:
            return value.code
        return apply(
            f"(({self.dialect.type(value.dtype, width)})({'-' * (value.dtype == BOOL)}{{0}}))", value.code
        )

    def part(self, value: Value, start: int, count: int = 1) -> Value:
        """Some of a vector's lanes. A scalar is all of its own."""
        if value.width == 1:
            return value
        code = lanes_of(value.code, range(start, start + count))
        # Not `-lane`: NVIDIA's assembler miscompiles tests of a negated mask.
        code = apply("({0} & 1)", code) if value.dtype == BOOL and count == 1 else code
        return Value(code, value.dtype, count, value.scope)

    def apply(self, op: str, *operands: Value, dtype: DType | None = None) -> Value:
        """The result has the last operand's dtype, unless one is given."""
        dtype, width = dtype or operands[-1].dtype, max(operand.width for operand in operands)
        codes = [self.widened(x, width) for x in operands]
        if op == "select" and operands[0].width < width:
            form, codes[0] = "{0} ? {1} : {2}", operands[0].code
        else:
            places = [operations.Operand(f"{{{k}}}", x.dtype, x.known) for k, x in enumerate(operands)]
            form = operations.expression(self.dialect, op, places, dtype, width)
        return self.define(apply(form, *codes), dtype, width, self.scope_of((), operands))

    def values(self, roots: Sequence[Term], places: Sequence[Binding]) -> list[list[Value]]:
        """Each root's value at each place. Reductions at several places share their loops."""
        found: dict[Term, list[Value]] = {}
        for term in terms.in_order(roots, lambda term: term.operands):
            if isinstance(term, terms.Fold):
                found[term] = self.fold(term, places)
            else:
                operands = [found[operand] for operand in term.operands]
                found[term] = [
                    self._emit(term, place, rest) for place, *rest in zip(places, *operands, strict=True)
                ]
        return [found[root] for root in roots]

    def value(self, root: Term, place: Binding) -> Value:
        return self.values([root], [place])[0][0]

    def load(self, term: terms.Load, place: Binding, scope: Scope | None = None) -> Value:
        offset, dtype = bound(term.offset, place), term.dtype
        width, scope = lane.extent if (lane := lane_in([offset])) else 1, scope or self.scope_of([offset])
        if self.memory.space(term.buffer) is Space.REGISTER:
            name, size = self.memory.pointer(term.buffer), term.buffer.size
            # A variable of the kernel's own may be assigned before this value is used.
            is_own = term.buffer.slot in self.memory.own
            whole = self.define(name, dtype, size, scope) if is_own else Value(name, dtype, size, scope)
            return whole if lane else self.part(whole, offset.constant)
        bits, form = (
            self.memory.load(scope, term.buffer, offset, term.may_stray),
            self.dialect.decoded("{0}", dtype, width),
        )
        if form == "{0}" and isinstance(bits, str):
            return Value(bits, dtype, width, scope)
        return self.define(apply(form, bits), dtype, width, scope)

    def store(
        self, scope: Scope, target: terms.Load, place: Binding, value: Value, guard: Value | None = None
    ) -> None:
        """Only where `guard` holds, if there is one."""
        offset = bound(target.offset, place)
        lane, is_inside = lane_in([offset]), offset.low >= 0 and offset.high < target.buffer.size
        if lane and (active := self.active(target.buffer)):
            guard = self.apply("bitwise_and", guard, active) if guard else active
        if guard is None:
            self._write(scope, target, offset, value)
        elif guard.width == 1 or not lane:
            with scope.when(self.part(guard, 0).code) as inner:
                self._write(inner, target, offset, value)
        elif is_inside and self.memory.space(target.buffer) in (Space.PRIVATE, Space.REGISTER):
            self._write(
                scope, target, offset, self.apply("select", guard, value, self.load(target, place, scope))
            )
        else:
            whole, parts = Scope(scope.depth + 1), Scope(scope.depth + 1)
            self._write(whole, target, offset, value)
            for k in range(lane.extent):
                with parts.when(self.part(guard, k).code) as inner:
                    self._write(inner, target, offset.substitute({lane: ZERO + k}), self.part(value, k))
            scope.statements.append(If(apply("all({0})", guard.code), whole.statements, parts.statements))

    def _write(self, scope: Scope, target: terms.Load, offset: Expr, value: Value) -> None:
        width = lane.extent if (lane := lane_in([offset])) else 1
        bits = self.widened(value, width)
        if self.memory.space(target.buffer) is not Space.REGISTER:
            form = self.dialect.encoded("{0}", target.dtype, width)
            bits = bits if form == "{0}" else apply(form, bits)
            if width > 1 and not isinstance(bits, str):
                stored, name = vector_name(self.dialect.stored(target.dtype), width), self.name("v")
                scope.statements.append(Define(stored, name, bits))
                bits = name
        scope.statements += self.memory.store(target.buffer, offset, bits)

    def store_all(self, scope: Scope, stores: Sequence[terms.Store], places: Sequence[Binding]) -> None:
        """Everything is computed before anything is stored, because an output may replace an operand."""
        for store, values in zip(stores, self.values([store.value for store in stores], places), strict=True):
            if lane := self._interleaving(store.target, places):
                start = bound(store.target.offset, places[0]).substitute({lane: ZERO})
                for k, whole in enumerate(self._interleaved(scope, values, lane.extent)):
                    self._write(scope, store.target, start + k * lane.extent + lane.expr, whole)
                continue
            for place, value in zip(places, values, strict=True):
                self.store(scope, store.target, place, value)

    def _interleaving(self, target: terms.Load, places: Sequence[Binding]) -> Lane | None:
        """The lane of the vectors at `places`, if they are the columns of short rows in memory."""
        if not 1 < len(places) <= SHORT_STRIDE or self.active(target.buffer):
            return None
        first, *others = (bound(target.offset, place) for place in places)
        lane = lane_in([first])
        is_dense = lane and first.stride(lane) == len(places) and lane.extent <= WIDEST
        return lane if is_dense and all(x == first + k for k, x in enumerate(others, 1)) else None

    def _interleaved(self, scope: Scope, columns: Sequence[Value], width: int) -> Iterator[Value]:
        dtype = columns[0].dtype
        wholes = [self.define(self.widened(x, width), dtype, width, scope).code for x in columns]
        lanes = [lanes_of(whole, range(k, k + 1)) for k in range(width) for whole in wholes]
        for k in range(0, len(lanes), width):
            yield self.define(
                vector(self.dialect.type(dtype, width), lanes[k : k + width]), dtype, width, scope
            )

    def with_indices(self, place: Binding, own: Sequence[Var], indices: Sequence[Value]) -> Binding:
        """`place`, with each variable set to a scalar run-time index, clamped."""
        for variable, index in zip(own, indices, strict=True):
            low, high = variable.low, variable.high
            is_inside = self.exits_if(apply(f"{{0}} < {low}L || {{0}} > {high}L", index.code), index)
            clamped = index.code if is_inside else apply(f"clamp({{0}}, {low}L, {high}L)", index.code)
            place = place | {variable: self.variable(index.scope, clamped, variable.extent, variable.low)}
        return place

    def exits_if(self, condition: Expression, tested: Value) -> bool:
        """Whether the code that follows can take the condition for false."""
        statements = self.root.statements
        if not self.exit or tested.scope is not self.root or tested.width > 1:
            return False
        if not all(type(x) in (Define, Load, Goto) for x in statements):
            return False  # The slow copy would repeat a store.
        statements.append(Goto(self.exit, condition))
        self.used_exits.add(self.exit)
        return True

    def in_lane(self, place: Binding, width: int, number: int) -> Binding:
        """`place`, for one lane of its vectors."""
        one: Binding = {self._lanes[width]: ZERO + number}
        return {variable: expr.substitute(one) for variable, expr in place.items()} | one

    def _emit(self, term: Term, place: Binding, operands: Sequence[Value]) -> Value:
        if isinstance(term, terms.Literal):
            return self.literal(term.value, term.dtype)
        if isinstance(term, terms.Load):
            return self.load(term, place)
        if isinstance(term, terms.Position):
            return self._position(bound(term.exprs[0], place), term.dtype)
        if isinstance(term, terms.Size):
            return Value(self.memory.size(term.formula, LONG), LONG, 1, self.root)
        if term.op == "less" and self.memory.index_dtype == INT and _is_mask(term):
            return self._mask(bound(term.operands[0].exprs[0], place), operands[1])
        if isinstance(term, terms.Within):
            return self._within(term, place)
        if isinstance(term, terms.Indexed):
            return self._indexed(term, place, operands)
        if isinstance(term, terms.Given):
            assert self.given
            return self.given
        if term.op == "rarely":
            return self.literal(False, BOOL) if self.exits_if(operands[0].code, operands[0]) else operands[0]
        if term.op == "select" and operands[0].known is not None:
            return operands[1 if operands[0].known else 2]
        return self.apply(term.op, *operands, dtype=term.dtype)

    def _mask(self, position: Expr, size: Value) -> Value:
        # Lanes of 32 bits compare twice as fast, and give a mask that needs no narrowing.
        end = self.define(apply("convert_int_sat({0})", size.code), INT, 1, size.scope)
        mask = self.apply("less", self._position(position, INT), end, dtype=BOOL)
        lane, statements = lane_in([position]), mask.scope.statements
        is_new = isinstance(safe := statements[-1], Define) and safe.name == mask.code
        if is_new and lane and (position.stride(lane) or 0) > 0:
            last = position.substitute({lane: ZERO + lane.high})
            if (names := linear_variables([last])) is not None:
                assert isinstance(safe, Define)
                is_inside = apply("{0} < {1}", self.memory.offset(last), end.code)
                bare = Define(safe.type, safe.name, f"({safe.type})(-1)")
                statements[-1] = Tested(safe, bare, is_inside, names | {str(end.code)})
        return mask

    def _position(self, expr: Expr, dtype: DType) -> Value:
        lane, own = lane_in([expr]), self.memory.index_dtype
        width = lane.extent if lane else 1
        if lane is None:
            code = self.memory.offset(expr)
        elif stride := expr.stride(lane):
            name, steps = vector_name(own, width), ", ".join(str(k * stride) for k in range(width))
            code = apply(
                f"({name})({{0}}) + ({name})({steps})", self.memory.offset(expr.substitute({lane: ZERO}))
            )
        else:
            lanes = [self.memory.offset(expr.substitute({lane: ZERO + k})) for k in range(width)]
            code = vector(vector_name(own, width), lanes)
        code = code if dtype == own else apply(converted("{0}", self.dialect.computed(dtype), width), code)
        return self.define(code, dtype, width, self.scope_of([expr]))

    def _within(self, term: terms.Within, place: Binding) -> Value:
        bounds = undecided([(bound(expr, place), limit) for expr, limit in term.bounds])
        if not bounds or never_holds(bounds):
            return self.literal(not bounds, BOOL)
        result = None
        for expr, limit in sorted(bounds, key=lambda pair: self.scope_of(pair[:1]).depth):
            position = self._position(expr, self.memory.index_dtype)
            bits = f"u{self.index_type}"
            test = f"as_{bits}{position.width if position.width > 1 else ''}({{0}}) < ({bits}){{1}}"
            if position.dtype == LONG and position.width > 1:
                test = converted(test, BOOL, position.width)
            inside = self.define(
                apply(test, position.code, self.memory.number(limit)), BOOL, position.width, position.scope
            )
            result = self.apply("bitwise_and", result, inside) if result else inside
        assert result
        return result

    def _indexed(self, term: terms.Indexed, place: Binding, indices: Sequence[Value]) -> Value:
        width = max(index.width for index in indices)
        if width == 1:
            return self.value(term.body, self.with_indices(place, term.own, indices))
        lanes = []
        for k in range(width):
            single = self.in_lane(place, width, k)
            lanes.append(
                self.value(term.body, self.with_indices(single, term.own, [self.part(i, k) for i in indices]))
            )
        code = vector(self.dialect.type(term.dtype, width), [value.code for value in lanes])
        return self.define(
            apply("-{0}", code) if term.dtype == BOOL else code, term.dtype, width, self.scope_of((), lanes)
        )
