"""A kernel's arguments, and its loads and stores: whole vectors where the offsets allow, else pieces."""

import itertools
from collections import Counter
from collections.abc import Iterator

from fusecl.codegen.c.dialect import LONG, Dialect, vector_name
from fusecl.codegen.c.literals import c_name
from fusecl.codegen.elements.scopes import Lane, Scope, lane_in
from fusecl.codegen.elements.terms import Buffer
from fusecl.codegen.elements.unpadded import Unpadding
from fusecl.codegen.kernel_ir.expressions import Expression, Number, Offset, apply, lanes_of, vector
from fusecl.codegen.kernel_ir.statements import Address, Assign, Call, Load, Param, Space, Statement, Store
from fusecl.ir.formula import Formula, Symbol
from fusecl.ir.graph import DType
from fusecl.ir.index import ZERO, Expr

CACHE_LINE = 64
_MOST_IN_REGISTERS = 64
WIDEST = 16
"""The most lanes that OpenCL can name."""
SHORT_STRIDE = 4
"""Up to this, a CPU loads all that lies between a vector's elements too, and picks them out."""


class Memory:
    def __init__(self, dialect: Dialect, scalars: frozenset[int], index_dtype: DType) -> None:
        self._dialect, self._scalars, self.index_dtype = dialect, scalars, index_dtype
        self.parameters: dict[int, Param] = {}
        """By slot. A slot is one pointer, even if it is both read and written, so `restrict` is true."""
        self.own: dict[int, tuple[str, Space]] = {}
        """The slots that the kernel keeps in variables and arrays of its own."""
        self.streamed: set[int] = set()
        """The slots whose whole cache lines are written past the caches."""
        self.counters: list[str] = []
        """The variables of the kernel's own counted loops around the statement at hand."""
        self._versions = Counter[int]()
        self._numbers = itertools.count()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def space(self, buffer: Buffer) -> Space:
        if buffer.slot in self.own:
            return self.own[buffer.slot][1]
        return Space.REGISTER if buffer.slot in self._scalars else Space.GLOBAL

    def pointer(self, buffer: Buffer, writes: bool = False) -> str:
        if buffer.slot in self.own:
            return self.own[buffer.slot][0]
        if not (parameter := self.parameters.get(buffer.slot)):
            space = self.space(buffer)
            type_name = self._dialect.type(buffer.dtype) if space is Space.REGISTER else self._type(buffer)
            parameter = self.parameters[buffer.slot] = Param(type_name, f"a{len(self.parameters)}", space)
        parameter.is_written |= writes
        if parameter.space is Space.GLOBAL and parameter.type != self._type(buffer):
            # In a chain of kernels, a slot may pass from one value to another.
            return f"((__global {self._type(buffer)}*){parameter.name})"
        return parameter.name

    def share_written(self) -> None:
        """Other work-items of a team write to the same elements, which `restrict` would deny."""
        for parameter in self.parameters.values():
            parameter.is_restricted = not parameter.is_written

    def size(self, formula: Formula, dtype: DType | None = None) -> str:
        """A run-time size, by default as an index."""
        if formula.constant is not None:
            return str(formula.constant)
        if any(symbol.is_counter for symbol in formula.symbols):
            text = formula.folded(self._size_operand, _size_operation)
        else:
            text = self._passed(self._dialect.sizes.slot(formula))
        return text if (dtype or self.index_dtype) == LONG else f"(int){text}"

    def _passed(self, slot: int) -> str:
        return self.parameters.setdefault(
            slot, Param("long", f"n{len(self.parameters)}", Space.REGISTER)
        ).name

    def _size_operand(self, x: Symbol | int) -> str:
        if isinstance(x, int):
            return f"{x}L"
        sizes = self._dialect.sizes
        if x.is_counter and ~x.number >= len(sizes.counters):
            return f"(long){self.counters[~x.number - len(sizes.counters)]}"
        return self._passed(sizes.counters[~x.number] if x.is_counter else sizes.slot(x.formula))

    def unpadding(self, buffer: Buffer) -> Unpadding | None:
        sizes = self._dialect.sizes
        is_unpadded = buffer.slot in sizes.unpadded and buffer.slot not in self.own
        return (
            Unpadding(sizes.digits(buffer.slot, buffer.size), self.size, self.offset) if is_unpadded else None
        )

    def _runs(self, buffer: Buffer, offset: Expr, lane: Lane) -> tuple[list[Expr], int]:
        if (unpadding := self.unpadding(buffer)) and (lane.extent > 16 or not unpadding.stays_in_row(offset)):
            return [offset.substitute({lane: ZERO + k}) for k in range(lane.extent)], 1
        return _runs(offset, lane)

    def number(self, value: int) -> Number:
        return Number.of(self.index_dtype.type(value))

    def offset(self, expr: Expr) -> Expression:
        constant = self.number(expr.constant)
        return Offset(str(expr - expr.constant), constant) if expr.terms else constant

    def load(self, scope: Scope, buffer: Buffer, offset: Expr, may_stray: bool) -> Expression:
        """The elements at `offset`, as they are stored."""
        if not (lane := lane_in([offset])):
            return self._read(scope, buffer, offset, 1, may_stray)
        unpadding = self.unpadding(buffer)
        if offset.stride(lane) == -1 and (not unpadding or unpadding.stays_in_row(offset)):
            last = offset.substitute({lane: ZERO + lane.high})
            return lanes_of(self._read(scope, buffer, last, lane.extent, may_stray), range(lane.extent)[::-1])
        if picked := self._picked(scope, buffer, offset, lane, may_stray):
            return picked
        starts, length = self._runs(buffer, offset, lane)
        pieces = [self._read(scope, buffer, start, length, may_stray) for start in starts]
        return vector(self._type(buffer, lane.extent), pieces) if pieces[1:] else pieces[0]

    def _picked(
        self, scope: Scope, buffer: Buffer, offset: Expr, lane: Lane, may_stray: bool
    ) -> Expression | None:
        stride, width, start = offset.stride(lane) or 0, lane.extent, offset.substitute({lane: ZERO})
        is_short = 1 < stride <= SHORT_STRIDE <= width <= WIDEST
        if not (is_short and self._dialect.target.is_cpu and self.space(buffer) is Space.GLOBAL):
            return None
        # The parts of complex numbers, or the columns of points, share their loads.
        column = _remainder(start, stride) if buffer.size % stride == 0 else None
        span = width * stride if column is not None else (width - 1) * stride + 1
        start -= column or 0
        if (unpadding := self.unpadding(buffer)) and not unpadding.stays_in_row(
            start + Lane("lane", span).expr
        ):
            return None
        lanes = []
        for place in range(column or 0, span, stride):
            first = min(place // width * width, span - width)
            whole = self._read(scope, buffer, start + first, width, may_stray)
            lanes.append(lanes_of(whole, range(place - first, place - first + 1)))
        return vector(self._type(buffer, width), lanes)

    def store(self, buffer: Buffer, offset: Expr, bits: Expression) -> Iterator[Statement]:
        self._versions[buffer.slot] += 1
        pointer, space = self.pointer(buffer, writes=True), self.space(buffer)
        if space is Space.REGISTER:
            is_one_lane = buffer.size > 1 and not offset.terms
            yield Assign(f"{pointer}.s{offset.constant:x}" if is_one_lane else pointer, bits)
            return
        starts, length = self._runs(buffer, offset, lane) if (lane := lane_in([offset])) else ([offset], 1)
        for number, start in enumerate(starts):
            piece = lanes_of(bits, range(number * length, (number + 1) * length)) if starts[1:] else bits
            streams = length > 1 and buffer.slot in self.streamed and _is_whole_lines(buffer, start, length)
            address, stored = (
                Address(pointer, space, self.offset(start), length),
                self._dialect.stored(buffer.dtype),
            )
            if streams:
                address = address._replace(function=self._dialect.helper("stream", stored, length))
            elif length > 1:
                address = address._replace(cast=self._cast(buffer, start, length))
            if not (unpadding := self.unpadding(buffer)):
                yield Store(address, piece)
                continue
            function = self._dialect.helper("store_unpadded", stored, length, "streaming" * streams)
            at, room = unpadding.offset(start), unpadding.room(start)
            safe = Call(apply(f"{function}({pointer} + {{0}}, {{1}}, {{2}})", at, piece, room))
            bare = Store(address._replace(offset=at), piece)
            yield (
                unpadding.tested(safe, bare, apply(f"({{0}}) >= {length}", room), start)
                if length > 1
                else safe
            )

    def _helper(self, name: str, buffer: Buffer, length: int) -> str:
        return self._dialect.helper(
            name, self._dialect.stored(buffer.dtype), length, c_name(self.index_dtype)
        )

    def _type(self, buffer: Buffer, width: int = 1) -> str:
        return vector_name(self._dialect.stored(buffer.dtype), width)

    def _cast(self, buffer: Buffer, start: Expr, length: int) -> str | None:
        if self._misalignment(start, length) == 0:
            return self._type(buffer, length)
        if "clang" in self._dialect.target.features:
            return self._dialect.helper("unaligned", self._dialect.stored(buffer.dtype), length)
        return None

    def _misalignment(self, start: Expr, length: int) -> int | None:
        """None if it is not known. A CPU's buffer may be the caller's memory, which has no alignment."""
        return None if self._dialect.target.is_cpu else _remainder(start, length)

    def _read(self, scope: Scope, buffer: Buffer, start: Expr, length: int, may_stray: bool) -> Expression:
        key = buffer.slot, self._versions[buffer.slot], start, length, may_stray
        if key not in scope.loads:
            scope.loads[key] = self._fetch(scope, buffer, start, length, may_stray)
        return scope.loads[key]

    def _fetch(self, scope: Scope, buffer: Buffer, start: Expr, length: int, may_stray: bool) -> Expression:
        address = Address(self.pointer(buffer), self.space(buffer), self.offset(start), length)
        shift, unpadding = self._misalignment(start, length), self.unpadding(buffer)
        is_whole, vector_type = buffer.size % length == 0, self._type(buffer, length)
        if shift and is_whole and (not unpadding or unpadding.has_whole_vectors(length)):
            low, high = (self._read(scope, buffer, start - shift + k, length, True) for k in (0, length))
            lanes = [lanes_of(half, range(k, k + 1)) for half in (low, high) for k in range(length)]
            return vector(vector_type, lanes[shift : shift + length])
        if unpadding:
            function, at = self._helper("load_unpadded", buffer, length), unpadding.offset(start)
            type_name, name, address = self._type(buffer, length), self.name("v"), address._replace(offset=at)
            safe = Load(type_name, name, address._replace(function=function), unpadding.last)
            bare = Load(
                type_name,
                name,
                address._replace(cast=self._cast(buffer, start, length) if length > 1 else None),
            )
            is_inside = apply(f"{{0}} >= 0 && {{0}} <= {unpadding.last} - {length - 1}", at)
            scope.statements.append(unpadding.tested(safe, bare, is_inside, start) if length > 1 else safe)
            return name
        last, index_type, limit = buffer.size - length, c_name(self.index_dtype), None
        strays = may_stray and (start.low < 0 or start.high > last)
        if not strays:
            address = address._replace(cast=self._cast(buffer, start, length)) if length > 1 else address
        elif length == 1 or (shift == 0 and is_whole):
            clamped = apply(f"clamp({{0}}, ({index_type})0, {{1}})", address.offset, self.number(last))
            address = address._replace(offset=clamped, cast=vector_type)
        elif address.space is Space.GLOBAL or buffer.size > _MOST_IN_REGISTERS:
            definition = (
                "load_clamped"
                if address.space is Space.GLOBAL
                else f"load_clamped_{address.space.name.lower()}"
            )
            function = self._helper(definition, buffer, length)
            address, limit = address._replace(function=function), self.number(buffer.size - 1)
        else:
            return vector(vector_type, [self._read(scope, buffer, start + k, 1, True) for k in range(length)])
        scope.statements.append(Load(vector_type, name := self.name("v"), address, limit))
        return name


def _size_operation(function: str, a: str, b: str) -> str:
    """C rounds a negative quotient up, and so can only make a limit larger."""
    return f"{function}({a}, {b})" if function.isalpha() else f"({a} {function[0]} {b})"


def _remainder(start: Expr, length: int) -> int | None:
    """`start % length`, or None if that varies."""
    return None if any(scale % length for _, scale in start.terms) else start.constant % length


def _is_whole_lines(buffer: Buffer, start: Expr, length: int) -> bool:
    return (
        _remainder(start, length) == 0 and length <= 16 and length * buffer.dtype.itemsize % CACHE_LINE == 0
    )


def _runs(offset: Expr, lane: Lane) -> tuple[list[Expr], int]:
    """The lanes as equal runs of neighbours in memory: where each starts, and their length."""
    if offset.stride(lane) == 1:
        return [offset.substitute({lane: ZERO})], lane.extent
    places = [offset.substitute({lane: ZERO + k}) for k in range(lane.extent)]
    length = lane.extent
    while any(place != places[k - k % length] + k % length for k, place in enumerate(places)):
        length //= 2
    return places[::length], length
