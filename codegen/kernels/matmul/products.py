"""A matmul or a convolution as products of matrices, and the hooks through which templates reach memory."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fusecl.codegen.c import operations
from fusecl.codegen.c.dialect import INT, vector_name
from fusecl.codegen.c.printer import literally
from fusecl.codegen.c.rendering import Writer
from fusecl.codegen.elements.emitter import bound
from fusecl.codegen.elements.lowering import Lowering, cast, index_of, masked, sum_dtype, variables_for
from fusecl.codegen.elements.memory import CACHE_LINE
from fusecl.codegen.elements.scopes import Binding, Scope, Value, lane_in
from fusecl.codegen.elements.terms import Given, Literal, Load, Store, Term
from fusecl.codegen.kernel_ir.statements import Define
from fusecl.codegen.kernels.kernel import Fused, Kernel, finished
from fusecl.ir.access import Bound, broadcast_index
from fusecl.ir.formula import Formula
from fusecl.ir.graph import Graph, Limits, Node
from fusecl.ir.index import ZERO, Expr, Index, unflatten
from fusecl.ir.primitives.contraction import DEPTH_GRAIN, is_byte, is_depthwise
from fusecl.ir.region import Shape
from fusecl.ir.window import Window

WORD = 4
"""Bytes that one dot-product instruction takes from each operand."""
_SMALL_WEIGHT = 2**15 // (2 * 255)


class Product:
    """`out[batch, row, column]` is the sum over taps and channels of `left * right`.

    A convolution's batches are its groups, and its rows are all positions of all images.
    """

    def __init__(self, node: Node, merges_batches: bool = True) -> None:
        self.node, (self.left, self.right) = node, node.inputs[:2]
        self.window: Window | None = node.attrs.get("window")
        self.is_depthwise = is_depthwise(node)
        self.in_words = is_byte(self.left.dtype) and not self.is_depthwise
        self.dtype = sum_dtype(node.dtype)
        if self.window:
            self.batch_shape: Shape = (1 if self.is_depthwise else node.attrs["groups"],)
            self.row_shape: Shape = (node.shape[0], *node.shape[2:])
            self.columns, self.channels = node.shape[1] // self.batch_shape[0], self.right.shape[1]
        else:
            # Batch axes that share their right operand only add rows.
            own = ((1,) * node.ndim + self.right.shape)[-node.ndim : -2]
            split = max((axis + 1 for axis, extent in enumerate(own) if extent > 1), default=0)
            split = split if merges_batches else node.ndim - 2
            self.batch_shape, self.row_shape = node.shape[:split], node.shape[split:-1]
            self.columns, self.channels = node.shape[-1], self.left.shape[-1]
        self.taps: Shape = self.window.size if self.window else ()
        self.batches, self.rows = math.prod(self.batch_shape), math.prod(self.row_shape)
        self.unit = WORD if self.in_words else 1
        self.steps_per_tap = -(-self.channels // self.unit)
        self.steps = self.steps_per_tap * math.prod(self.taps)
        self.flops = 2 * node.size * self.channels * math.prod(self.taps)

    def grid(self, rows: int, columns: int) -> tuple[int, int, int]:
        """How many tiles of this size there are along the batches, the rows and the columns."""
        return self.batches, -(-self.rows // rows), -(-self.columns // columns)

    def left_index(self, batch: Expr, row: Index, taps: Index, channel: Expr, column: Expr = ZERO) -> Index:
        if not self.window:
            return broadcast_index(self.left.shape, (*unflatten(batch, self.batch_shape), *row, channel))
        source = (
            column // (self.columns // self.left.shape[1]) if self.is_depthwise else batch * self.channels
        )
        return (row[0], source + channel, *self.window.locate(row[1:], taps))

    def unpadded(self, left_index: Index) -> list[Bound]:
        """When the left operand's element is not on padding."""
        return list(zip(left_index[2:], self.left.shape[2:], strict=True)) if self.window else []

    def right_index(self, batch: Expr, taps: Index, channel: Expr, column: Expr) -> Index:
        if self.window:
            return (batch * self.columns + column, channel, *taps)
        outer = (*unflatten(batch, self.batch_shape), *[ZERO] * (len(self.row_shape) - 1))
        return (*broadcast_index(self.right.shape[:-2], outer), channel, column)

    def out_index(self, batch: Expr, row: Index, column: Expr) -> Index:
        if self.window:
            return (row[0], batch * self.columns + column, *row[1:])
        return (*unflatten(batch, self.batch_shape), *row, column)


def _has_small_weights(product: Product, fused: Fused) -> bool:
    """Whether x86's sums of two byte products serve. They saturate, unless the weights have 7 bits."""
    target, weights = fused.dialect.target, fused.constants.get(product.right)
    if weights is None or not product.in_words or target.has_byte_dot or not target.has_pair_sums:
        return False
    is_mixed = (product.left.dtype.kind, weights.dtype.kind) == ("u", "i")
    return is_mixed and weights.min() >= -_SMALL_WEIGHT and weights.max() <= _SMALL_WEIGHT


def _result_axes(body: Graph, anchor: Node, root: Node) -> Sequence[int]:
    """For each axis of the product, that of the kernel's result. An epilogue may hold one transposition."""
    following = {anchor}
    for node in body.nodes:
        if not following.isdisjoint(node.inputs):
            if node.op == "view":
                return node.blocking.order
            following.add(node)
    return range(root.ndim)


class Hooks:
    """A template owns the loops. These write the statements that touch the graph's values into it."""

    def __init__(self, fused: Fused) -> None:
        anchor, root = fused.anchor, fused.roots[0]
        assert anchor
        self.product, self.emitter, self._root = Product(anchor, root.op != "attend"), fused.emitter(), root
        self.dialect, self.lane = fused.dialect, self.emitter.lane
        total = Given(self.product.dtype)
        given = {node: cast(total, node.dtype) for node in (anchor, *[root] * (root.op == "attend"))}
        self._lowering = Lowering(fused.buffers, given)
        order = _result_axes(fused.body, anchor, root)
        self._limits = root.limits and tuple(root.limits[k] for k in order)
        self._variables = variables_for([root.shape[k] for k in order])
        index = index_of([self._variables[order.index(k)] for k in range(root.ndim)])
        self._stores = [Store(fused.target(0, index), self._lowering.value(root, index))]
        self._axes = functools.cache(lambda *shape: variables_for(shape))
        self.code = Writer(self.emitter.index_type)
        self._has_small_weights = _has_small_weights(self.product, fused)

    def kernel(self, template: str, groups: int, group_size: int, **values: object) -> Kernel:
        """The template also gets these `hooks`, their `product`, and the type of its sums as `Scalar`."""
        body = self.code.filled(template, hooks=self, product=self.product, Scalar=self.type(), **values)
        flops = self.product.flops + (self.weighing.flops if self._root.op == "attend" else 0)
        return finished(self.emitter, body, groups * group_size, group_size, flops)

    def tiled_kernel(self, template: str, tile: tuple[int, int], group_size: int, **values: object) -> Kernel:
        """For a GPU. The template also gets its group's `batch`, `tile_row` and `tile_column`, and `item`."""
        grid = self.result.grid(*tile)
        group = self.code.index("group", "get_group_id(0)", math.prod(grid))
        extents = dict(zip(("batch", "tile_row", "tile_column"), grid, strict=True))
        values |= zip(extents, place := self.code.indices(group, **extents), strict=True)
        self.leave_in_padding(place[0], place[1] * tile[0], tile[0], place[2] * tile[1])
        if test := self.below_diagonal(place[1] * tile[0], (place[2] + 1) * tile[1]):
            self.code.insert(f"if ({test}) return;\n")
        item = self.code.index("item", "get_local_id(0)", group_size)
        return self.kernel(template, math.prod(grid), group_size, item=item, size=group_size, **values)

    @property
    def result(self) -> Product:
        return self.weighing if self._root.op == "attend" else self.product

    @property
    def row_limits(self) -> Limits:
        """For the axes of `row_shape`."""
        limits = self._limits or (None,) * self._root.ndim
        return (limits[0], *limits[2:]) if self.result.window else limits[len(self.result.batch_shape) : -1]

    def in_padding(self, first: Expr, count: int, shape: Shape, limits: Limits) -> list[str]:
        """Conditions under which none is needed of `count` places from `first` on, in C order."""
        tests = []
        for axis, limit in enumerate(limits):
            if limit:
                period, end = math.prod(shape[axis:]), self.size(limit * math.prod(shape[axis + 1 :]))
                place = first % period if period < math.prod(shape) else first
                may_wrap = period < math.prod(shape) and place.high + count > period
                tests.append(f"({place} >= {end}{f' && {place + count} <= {period}' * may_wrap})")
        return tests

    def below_diagonal(self, first_row: Expr, column_end: Expr) -> str | None:
        """The condition under which an `upper` product can do without a tile."""
        is_upper = self.product.node.attrs.get("upper") and self.product.rows == self.product.columns
        return f"({first_row} >= {column_end})" if is_upper else None

    def leave_in_padding(self, batch: Expr, row: Expr, rows: int, column: Expr) -> None:
        """Ends a worker whose `rows` from `row` on, and whose columns from `column` on, are all padding."""
        result, limits = self.result, self._limits
        if not limits:
            return
        tests = self.in_padding(row, rows, result.row_shape, self.row_limits)
        if not result.window:
            tests += self.in_padding(batch, 1, result.batch_shape, limits[: len(result.batch_shape)])
            tests += self.in_padding(column, 1, (result.columns,), limits[-1:])
        if tests:
            self.code.insert(f"if ({' || '.join(tests)}) return;\n")

    def size(self, formula: Formula) -> str:
        return self.emitter.memory.size(formula)

    def rounds(self, steps: int, product: Product | None = None, is_exact: bool = False) -> int | str:
        """How many rounds of so many steps the sums of `product` take. It is text if that varies.

        Unless it `is_exact`, the last round takes all its steps.
        """
        product = product or self.product
        most, depth = -(-product.steps // steps), product.node.attrs.get("depth")
        if not depth:
            return most
        assert is_exact or DEPTH_GRAIN % (steps * product.unit) == 0
        return self.size(depth.ceiling(steps * product.unit).minimum(most))

    @property
    def weighing(self) -> Product:
        """In attention, the product of the weights and the values."""
        return Product(self._root, merges_batches=False)

    @contextmanager
    def _statements(self) -> Iterator[Scope]:
        scope = self.emitter.root = Scope()
        yield scope
        for statement in scope.statements:
            self.code.insert(statement)

    def offset(self, expr: Expr) -> str:
        """A variable for an offset, so that kernels which read at other offsets are still built once."""
        name = self.emitter.name("i")
        self.code.insert(Define(self.emitter.index_type, name, self.emitter.memory.offset(expr)))
        return name

    def type(self, width: int = 1) -> str:
        return self.dialect.type(self.product.dtype, width)

    def term(self, operand: Node, index: Index) -> Term:
        return self._lowering.value(operand, index)

    def load(self, operand: Node, index: Index, width: int = 1, overruns: Sequence[int] = ()) -> str:
        """The template promises that `index` is inside the operand, apart from the axes in `overruns`."""
        shape = [
            max(n, index[axis].high + 1) if axis in overruns else n for axis, n in enumerate(operand.shape)
        ]
        variables = self._axes(*shape)
        return self._emit(
            self.term(operand, index_of(variables)), dict(zip(variables, index, strict=True)), width
        )

    def right_vectors(
        self, product: Product, batch: Expr, step: Expr, column: Expr, vectors: int, width: int
    ) -> list[str]:
        """Neighbouring vectors of a matmul's right operand, which may reach past its last column."""
        columns = (column + vector * width + self.lane(width) for vector in range(vectors))
        indices = (product.right_index(batch, (), step, at) for at in columns)
        return [self.load(product.right, index, width, [product.right.ndim - 1]) for index in indices]

    def address(self, operand: Node, index: Index) -> str | None:
        """Where an element lies, as an integer to prefetch by. None if that cannot be done."""
        # A single element may be passed by value.
        if "cache_hints" not in self.dialect.target.features or operand.size == 1:
            return None
        variables = self._axes(*operand.shape)
        if not isinstance(term := self.term(operand, index_of(variables)), Load):
            return None
        memory, offset = self.emitter.memory, bound(term.offset, dict(zip(variables, index, strict=True)))
        return (
            f"(size_t){memory.pointer(term.buffer)} + (size_t){self.offset(offset)} * {term.dtype.itemsize}"
        )

    def prefetch(self, address: str, nbytes: int) -> str:
        """Statements that bring `nbytes` into L2, and move the variable `address` past them."""
        lines = (
            f"__builtin_prefetch((const void*)({address} + {at}), 0, 2);"
            for at in range(0, nbytes, CACHE_LINE)
        )
        return " ".join([*lines, f"{address} += {nbytes};"])

    def load_or_zero(self, operand: Node, index: Index, bounds: Sequence[Bound], width: int = 1) -> str:
        return self._emit(masked(self.term(operand, index), bounds, Literal(0, operand.dtype)), {}, width)

    def _emit(self, term: Term, place: Binding, width: int) -> str:
        with self._statements():
            value = self.emitter.value(
                term if self.product.in_words else cast(term, self.product.dtype), place
            )
        text = literally(self.emitter.widened(value, width))
        return f"as_{vector_name(INT, width // WORD)}({text})" if self.product.in_words else text

    def multiply_add(self, left: str, right: str, total: str, width: int = 1) -> str:
        product = self.product
        if self._has_small_weights:
            return f"{self.dialect.helper('small_dot4', INT, width)}({left}, {right}, {total})"
        if product.in_words:
            signs = "".join("s" if x.dtype.kind == "i" else "u" for x in (product.left, product.right))
            return f"{self.dialect.helper('dot4', INT, width, signs)}({left}, {right}, {total})"
        if product.dtype.kind == "f":
            dtype = self.dialect.computed(product.dtype)
            name = self.dialect.helper("multiply_add", dtype, width) if self.dialect.target.is_cpu else "fma"
            return f"{name}({left}, {right}, {total})"
        for op, other in (("multiply", right), ("add", total)):
            operands = [operations.Operand(text, product.dtype) for text in (left, other)]
            left = f"({operations.expression(self.dialect, op, operands, product.dtype, width)})"
        return left

    def least(self, name: str) -> str:
        return literally(self.dialect.literal(self._root.attrs[name], self.product.dtype))

    def function(self, op: str, operand: str, width: int) -> str:
        dtype = self.product.dtype
        return operations.expression(
            self.dialect, op, [operations.Operand(f"({operand})", dtype)], dtype, width
        )

    def score(self, batch: Expr, row: Expr, key: Expr, total: str) -> str:
        """In attention, what follows the first product. Keys past the last get no weight."""
        product, width = self.product, lane.extent if (lane := lane_in([key])) else 1
        score = cast(self.term(self._root.inputs[0], product.out_index(batch, (row,), key)), product.dtype)
        with self._statements() as scope:
            self.emitter.given = self.emitter.define(total, product.dtype, width, scope)
            value = self.emitter.value(
                masked(score, [(key, product.columns)], Literal(-math.inf, product.dtype)), {}
            )
        return literally(self.emitter.widened(value, width))

    def store(self, index: Index, total: str) -> str:
        """Run the epilogue on a finished sum. The template promises that `index` is inside the result."""
        with self._statements() as scope:
            self.emitter.store_all(scope, self._stores, [self._given(scope, index, total)])
        return ""

    def epilogue(self, index: Index, total: str) -> Value:
        """The first half of `store`. The loads of several epilogues can be under way together."""
        with self._statements() as scope:
            return self.emitter.value(self._stores[0].value, self._given(scope, index, total))

    def store_finished(self, index: Index, value: Value) -> str:
        with self._statements() as scope:
            place = dict(zip(self._variables, index, strict=True))
            self.emitter.store(scope, self._stores[0].target, place, dataclasses.replace(value, scope=scope))
        return ""

    def _given(self, scope: Scope, index: Index, total: str) -> Binding:
        width = lane.extent if (lane := lane_in(index)) else 1
        self.emitter.given = self.emitter.define(total, self.product.dtype, width, scope)
        return dict(zip(self._variables, index, strict=True))
