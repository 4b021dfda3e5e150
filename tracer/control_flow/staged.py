"""Loops and branches that are not unrolled, with JAX's signatures. Outside a trace they run on NumPy."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.graph import Node
from fusecl.ir.region import Region
from fusecl.ir.sizes import agree
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, as_node, as_size, is_traced, wrap, wrap_result
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.paths import Path, Shift
from fusecl.tracer.arrays.storage import read, write
from fusecl.tracer.control_flow import on_numpy
from fusecl.tracer.control_flow.assembly import OpenLoop, finish_branch
from fusecl.tracer.control_flow.carry import Values
from fusecl.tracer.trace import Trace, current_trace, operation


def _parameter_name(function: Callable[..., Any], position: int) -> str:
    """What a body calls its carry."""
    code = getattr(function, "__code__", None)
    position += isinstance(function, types.MethodType)
    return code.co_varnames[position] if code and position < code.co_argcount else "carry"


class _Body(OpenLoop):
    """A loop body, traced until the types of its carry stay as they are."""

    def __init__(
        self,
        outer: Trace,
        initial: Any,
        step: Callable[[Node, Any], Any],
        name: str,
        bounds: Sequence[Node] = (),
        stride: int = 1,
    ) -> None:
        with operation():
            self.carry = Values.of(initial)
        while True:
            trace = Trace(outer, is_body=True)
            with trace.activated():
                super().__init__(trace, bounds, stride)
                self.inputs = list(map(self.parameter, self.carry.names(name), self.carry.leaf_types))
                trace.carries = {x: x for x in self.inputs}
                returned = step(self.counter, self.carry.traced(self.inputs))
                with operation():
                    result = Values.of(returned)
                    taken, self.carry = self.carry, self.carry.joined(result, on_numpy.CARRIES)
                    self.outputs = result._replace(leaf_types=self.carry.leaf_types).nodes()
            if taken.leaf_types == self.carry.leaf_types:
                break
        with operation():
            self.operands = self.carry.nodes()


def _truth(value: Any, what: str) -> Any:
    """`value` as one bool."""
    with operation():
        if np.shape(value) != () or not (is_traced(value) or np.asarray(value).dtype.kind in "biuf"):
            raise ShapeError(f"{what} must be one bool, not {value!r}. Reduce an array with .any() or .all()")
        return as_node(value, bool) if current_trace() else bool(value)


def _while(outer: Trace, condition: Callable[[Any], Any], body: _Body) -> Any:
    # The condition is traced twice: on the initial carry, and at the end of the body.
    first = condition(body.carry.traced(body.operands))
    with body.trace.activated():
        following = condition(body.carry.traced(body.outputs))
    with operation():
        body.add_carried(first, body.parameter("proceed", first), following, position=0)
        return body.carry.traced(body.finish(outer)[1:])


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """`while cond_fun(value): value = body_fun(value)`, from a copy of `init_val`."""

    def condition(carry: Any) -> Any:
        return _truth(cond_fun(carry), "the result of while_loop's condition")

    outer = current_trace()
    if outer is None:
        return on_numpy.while_loop(condition, body_fun, init_val)
    return _while(
        outer,
        condition,
        _Body(outer, init_val, lambda _, carry: body_fun(carry), _parameter_name(body_fun, 0)),
    )


def _bound(value: Any) -> Any:
    if not is_traced(value):
        return as_size(value)
    if value.shape or value.dtype.kind not in "iu":
        raise DTypeError(f"the bounds of fori_loop must be integers, not {value!r}. Convert with astype(int)")
    return wrap(as_node(value, np.int64), Form.WEAK)


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: Any = None
) -> Any:
    """`for i in range(lower, upper): value = body_fun(i, value)`. `unroll` is a hint that changes nothing."""
    with operation():
        lower, upper = _bound(lower), _bound(upper)
    outer = current_trace()
    if outer is None:
        return on_numpy.fori_loop(lower, upper, body_fun, init_val)
    with operation():
        bounds = [outer.record(as_node(bound, np.int64)) for bound in (lower, upper)]
    body = _Body(
        outer,
        init_val,
        lambda counter, carry: body_fun(wrap(counter, Form.WEAK), carry),
        _parameter_name(body_fun, 1),
        bounds,
    )
    with operation():
        return body.carry.traced(body.finish(outer))


def _scan_length(xs: Values, length: int | None) -> int:
    lengths = [leaf_type.shape[0] if leaf_type.shape else -1 for leaf_type in xs.leaf_types]
    lengths += [] if length is None else [as_size(length)]
    if not lengths or not all(agree(n, lengths[0]) for n in lengths) or lengths[0] < 0:
        raise ArgumentError(
            f"scan needs one length, from the first axis of every array in xs or from `length`, but xs has "
            f"shapes {[leaf_type.shape for leaf_type in xs.leaf_types]} and length is {length}"
        )
    return lengths.pop()


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: Any = 1,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each row `x` of `xs`. Gives the last carry, and the `y`s stacked."""

    def checked(carry: Any, x: Any) -> tuple[Any, Any]:
        pair = f(carry, x)
        with operation():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise DTypeError("scan's function must return a pair (carry, y); y may be None")
        return pair[0], pair[1]

    with operation():
        rows = Values.of(xs)
        count = _scan_length(rows, length)
    outer, order = current_trace(), (count - 1, -1, -1) if reverse else (0, count, 1)
    if outer is None:
        return on_numpy.scan(checked, init, rows, range(*order))
    traced: list[tuple[Node, Values]] = []

    def row(of: Node, position: Node) -> Path:
        shift = Shift(of.shape, (position, *[None] * (of.ndim - 1)), current_trace() or outer)
        return shift, Region.of_axes(of.ndim, of.shape[1:], range(1, of.ndim))

    def step(position: Node, carry: Any) -> Any:
        with operation():
            slices = [
                read(x, row(x, position)) if count else build.full(x.shape[1:], 0, x.dtype)
                for x in rows.nodes()
            ]
        carry, y = checked(carry, rows.tree(list(map(wrap_result, slices))))
        with operation():
            traced.append((position, Values.of(y)))
        return carry

    body = _Body(
        outer,
        init,
        step,
        _parameter_name(f, 0),
        [build.constant(n, np.int64) for n in order[:2]],
        order[2],
    )
    position, ys = traced[-1]
    with body.trace.activated(), operation():
        for y in ys.nodes():
            blank = build.make("empty", dtype=y.dtype, shape=(count, *y.shape))
            stack = body.parameter("ys", blank)
            body.add_carried(blank, stack, write(stack, row(stack, position), y) if count else stack)
    with operation():
        results = body.finish(outer)
        return body.carry.traced(results), ys.tree(list(map(wrap, results[len(body.carry.leaf_types) :])))


def _own_copy(leaf: Any) -> Any:
    if is_padded(leaf):
        return leaf.copy()
    if isinstance(leaf, np.ndarray) or (is_traced(leaf) and leaf._form is Form.ARRAY):
        return wrap(as_node(leaf)) if current_trace() else np.array(leaf, order="C")
    return leaf


def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, on copies of the operands."""
    condition, outer = _truth(pred, "cond's predicate"), current_trace()
    if outer is None or not is_traced(pred):
        result = (true_fun if pred else false_fun)(*trees.map_leaves(_own_copy, operands))
        return trees.map_leaves(_own_copy, result)
    traces, returned = (Trace(outer, is_body=True), Trace(outer, is_body=True)), []
    for trace, branch in zip(traces, (true_fun, false_fun), strict=True):
        with trace.activated():
            result = branch(*trees.map_leaves(_own_copy, operands))
            with operation():
                returned.append(Values.of(result))
    with operation():
        joined = returned[0].joined(returned[1], "the results of cond's two branches")
        outputs = []
        for trace, values in zip(traces, returned, strict=True):
            with trace.activated(), operation():
                outputs.append(values._replace(leaf_types=joined.leaf_types).nodes())
        return joined.traced(finish_branch(outer, condition, traces, outputs))
