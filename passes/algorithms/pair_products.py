"""`A @ x` and `y @ A` read a large matrix once, a few rows at a time. `y` may be a map of `A @ x`."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.axes import swapped
from fusecl.ir.costs import BEYOND_A_CORE_BYTES, CORE_CACHE_BYTES
from fusecl.ir.graph import Graph, Node, unseen_ancestors
from fusecl.ir.in_place import body_of
from fusecl.ir.loop_schedule import LoopSchedule, Place
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.surgery import dependents, placeholder
from fusecl.ir.target import Target

_FEWEST_COLUMNS, _FEWEST_ROWS, _MOST_ROWS_AT_ONCE = 32, 256, 8


def pair_products(graph: Graph, target: Target) -> Graph:
    """A GPU would need a copy of the sums for each of its many work-groups."""
    while target.is_cpu and (replacements := _one_pair(graph)):
        graph = graph.rewrite(lambda original, node: replacements.get(original, node))
    return graph


def _is_transpose(x: Node) -> bool:
    return x.op == "view" and swapped(x) is x.inputs[0]


def _as_matrix_by_vector(node: Node) -> tuple[Node, Node, bool] | None:
    """The matrix as it is stored, the vector, and whether that weighs the rows."""
    if node.op != "matmul" or node.attrs or node.ndim != 2 or node.dtype not in (np.float32, np.float64):
        return None
    weighs_rows = node.shape[0] == 1
    matrix, vector = node.inputs[:: -1 if weighs_rows else 1]
    if _is_transpose(matrix):
        matrix, weighs_rows = swapped(matrix), not weighs_rows
    rows, columns = matrix.shape
    is_large = matrix.nbytes >= BEYOND_A_CORE_BYTES and rows >= _FEWEST_ROWS and columns >= _FEWEST_COLUMNS
    fits = matrix.nbytes // rows <= CORE_CACHE_BYTES and not matrix.limits
    return (matrix, vector, weighs_rows) if 1 in node.shape and is_large and fits else None


def _one_pair(graph: Graph) -> dict[Node, Node] | None:
    products = {node: found for node in graph.nodes if (found := _as_matrix_by_vector(node))}
    for dots, (matrix, x, weighs_rows) in products.items():
        for total, (other, y, weighs_too) in products.items():
            if (
                other is matrix
                and weighs_too
                and not weighs_rows
                and total not in unseen_ancestors([x], set())
            ):
                later = dependents([dots], graph.nodes)
                steps = [node for node in unseen_ancestors([y], set()) if node in later]
                if all(_keeps_places(node) and node.size == y.size for node in steps if node is not dots):
                    return dict(
                        zip((dots, total), _Pair(matrix, x, y, steps).results(dots, total), strict=True)
                    )
    return None


def _keeps_places(node: Node) -> bool:
    """Whether element `k` of a vector comes from element `k` of its operands, or from a single number."""
    if node.op == "view":
        return node.attrs["region"] == build.reshape(placeholder(node.inputs[0]), node.shape).attrs.get(
            "region"
        )
    is_map = node.op == "reshape" or (kind_of(node) is Kind.ELEMENTWISE and node.op != "reorder")
    return is_map and max(node.shape) == node.size


class _Pair:
    def __init__(self, matrix: Node, x: Node, y: Node, steps: list[Node]) -> None:
        """`steps` lead from `A @ x` to `y`, if anything does."""
        self._matrix, self._x, self._y, self._steps = matrix, x, y, steps
        rows, row_bytes = matrix.shape[0], matrix.nbytes // matrix.shape[0]
        sizes = range(1, min(_MOST_ROWS_AT_ONCE, CORE_CACHE_BYTES // row_bytes) + 1)
        self._size = max(n for n in sizes if rows % n == 0)
        self._block = build.parameter("block", np.int64, ())
        start = build.make("multiply", self._block, build.constant(self._size, np.int64))
        self._rows = build.make("add", start, build.make("iota", size=self._size))
        self._captured: dict[Node, Node] = {}

    def _inside(self, outer: Node) -> Node:
        return self._captured.setdefault(outer, placeholder(outer))

    def _part(self, vector: Node) -> Node:
        if vector.size == 1:
            return self._inside(build.reshape(vector, ()))
        return build.make("gather", self._inside(build.reshape(vector, (vector.size,))), self._rows)

    def _weights(self, dots: Node) -> Node:
        parts = dict.fromkeys(self._steps[:1], dots)
        for node in self._steps[1:]:
            operands = [parts.get(x) or self._part(x) for x in node.inputs]
            is_map = kind_of(node) is Kind.ELEMENTWISE
            parts[node] = build.make(node.op, *operands, **node.attrs) if is_map else operands[0]
        return parts.get(self._y) or self._part(self._y)

    def results(self, *likes: Node) -> list[Node]:
        (rows, columns), dtype, column = self._matrix.shape, self._matrix.dtype, (self._size, 1)
        with build.at(likes[0].source):
            initial = build.make("empty", dtype=dtype, shape=(rows,)), build.full((columns,), 0, dtype)
            all_dots, total = map(placeholder, initial)
            places = build.reshape(self._rows, column), build.make("iota", size=columns)
            x = self._inside(build.reshape(self._x, (columns,)))

            def summed(factor: Node, axis: int) -> Node:
                block = build.make("gather", self._inside(self._matrix), *places)
                return build.reduce(build.make("multiply", block, factor), "add", [axis])

            dots = summed(x, 1)
            following = [
                build.make("scatter", all_dots, dots, self._rows, combine=None, unique=True),
                build.make("add", total, summed(build.reshape(self._weights(dots), column), 0)),
            ]
            body = body_of("body", [self._block, all_dots, total, *self._captured.values()], following)
            count, reason = rows // self._size, "it takes two products from one reading of their matrix"
            schedule = LoopSchedule(Place.HOST, reason, (0, count - 1), True, ((1, "add"),), most_steps=count)
            loop = build.counted_loop(range(count), [*initial, *self._captured], body).with_attrs(
                schedule=schedule
            )
            return [build.reshape(x, like.shape) for x, like in zip(build.results(loop), likes, strict=True)]
