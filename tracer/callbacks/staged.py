"""`callback`: the way out to any Python, from inside a compiled function."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DTypeError, ShapeError, UnsupportedError
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.registry import Value
from fusecl.ir.sizes import is_size
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, as_node, is_weak, wrap
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.callbacks.closures import detached
from fusecl.tracer.callbacks.on_host import Expected, Fetch, OnHost
from fusecl.tracer.callbacks.order import call_host
from fusecl.tracer.control_flow.carry import LeafType
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.trace import Differentiated, is_differentiated, operation, user_source
from fusecl.tracer.transforms.algebra import is_inexact, stopped
from fusecl.tracer.transforms.staging import refusing_derivatives

_NO_DERIVATIVE = (
    "a gradient cannot pass through fusecl.callback. Apply fusecl.stop_gradient to its arguments, or call it "
    "outside the differentiated function"
)


def callback(fn: Callable[..., Any], /, *args: Any, like: Any = None) -> Any:
    """`fn(*args)`, which a compiled function runs on the host each time that it gets here.

    `fn` gets numbers and read-only NumPy arrays. `like` is an array, a number, a `Spec` or a nest of those,
    with the shapes and dtypes of what `fn` returns. Without it, a compiled function drops the result.
    """
    if not (session := current_session()):
        return fn(*args)
    with operation():
        if not callable(fn):
            raise DTypeError(f"callback takes a function first, not {type(fn).__name__}")
        _refuse_repeats_under_derivatives(session)
        operands = _Operands(session)
        fetchers = list(map(operands.argument, args))
        leaves, structure = trees.flatten(like)
        leaf_types = [None if x is None else _type_like(x) for x in leaves]
        expected = [x and Expected(x.dtype, operands.shape(x.shape)) for x in leaf_types]
        function = OnHost(detached(session, fn), fetchers, structure.unflatten(expected), str(user_source()))
        likes = [_real_part(x) for x in leaf_types if x for _ in range(1 + (x.dtype.kind == "c"))]
        given = [stopped(x) if is_differentiated(session.here) else x for x in operands.nodes]
        parts = (
            refusing_derivatives(x, operands.nodes, _NO_DERIVATIVE) if is_inexact(x) else x
            for x in call_host(session.here, function, given, likes)
        )
        return structure.unflatten([x and wrap(_joined(parts, x.dtype), x.form) for x in leaf_types])


def _refuse_repeats_under_derivatives(session: Session) -> None:
    """A backward pass may run a body again."""
    if any(is_differentiated(x.parent) and type(x) is not Differentiated for x in session.here.nest()):
        raise UnsupportedError(
            "a gradient cannot be taken of a loop, a branch or a vmap that holds fusecl.callback. Return the "
            "values with has_aux=True, and call it outside the differentiated function"
        )


def _type_like(like: Any) -> LeafType:
    if type(like).__name__ == "Spec":
        if any(type(n) is str for n in like.shape):
            raise ShapeError(f"`like` cannot name a size, as {like} does. Give an array that has the shape")
        return LeafType(like.dtype, like.shape, Form.ARRAY if like.shape else Form.SCALAR)
    if not (is_weak(like) or any_symbolic([like]) or isinstance(like, np.ndarray | np.generic)):
        raise DTypeError(f"`like` holds arrays, numbers and Specs, not {like!r}")
    return LeafType.of(whole(like))


def _real_part(leaf_type: LeafType) -> Node:
    """Kernels know no complex numbers, so those travel in two parts."""
    return build.parameter("result", np.zeros(0, leaf_type.dtype).real.dtype, leaf_type.shape)


def _joined(parts: Iterator[Node], dtype: DType) -> Node:
    return build.make("complex", next(parts), next(parts)) if dtype.kind == "c" else next(parts)


class _Operands:
    """Collects what the device sends, and says how the host makes the arguments from that."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.nodes: list[Node] = []

    def _sent(self, node: Node) -> Fetch:
        dtype = node.dtype
        if dtype.kind == "c":
            real, imag = (self._sent(build.make(part, node)) for part in ("real", "imag"))
            return lambda arrays: np.stack([real(arrays), imag(arrays)], -1).view(dtype)[..., 0]
        self.nodes.append(node)
        position = len(self.nodes) - 1
        return lambda arrays: arrays[position].view(dtype)

    def shape(self, shape: Sequence[Any]) -> Fetch:
        lengths = [self._sent(as_node(n)) if is_size(n) else functools.partial(_same, n) for n in shape]
        return lambda arrays: tuple(int(n(arrays)) for n in lengths)

    def _array(self, value: Any) -> Fetch:
        form, node = LeafType.of(value).form, as_node(value)
        padded, shape = self._sent(node), self.shape(node.shape)

        def fetch(arrays: list[Value]) -> Any:
            array = np.asarray(padded(arrays)[(*map(slice, shape(arrays)), ...)], order="C")
            array.flags.writeable = False  # A write would not reach the device.
            return array if form is Form.ARRAY else array.item() if form is Form.WEAK else array[()]

        return fetch

    def argument(self, value: Any) -> Fetch:
        session = self._session
        leaves, structure = trees.flatten(value)
        leaves = list(map(session.lift, leaves))
        is_own_nest = not structure.is_leaf() and (session.birthplace(value) or type(value) is tuple)
        if not (any_symbolic(leaves) or is_own_nest or self._is_own_array(value)):
            return functools.partial(_same, session.handed_out(value))
        parts = [
            self._array(whole(x)) if any_symbolic([x]) or self._is_own_array(x) else self.argument(x)
            for x in leaves
        ]
        return lambda arrays: structure.unflatten([part(arrays) for part in parts])

    def _is_own_array(self, value: Any) -> bool:
        """The function may still change it."""
        return is_numeric_array(value) and not self._session.captures.read_of(value)


def _same(value: Any, _: object) -> Any:
    return value
