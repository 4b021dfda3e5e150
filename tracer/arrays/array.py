"""The symbolic array that stands in for a NumPy array or scalar while a function is traced."""

from __future__ import annotations

import enum
import functools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, Error, ShapeError, UnsupportedError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Shape
from fusecl.ir.sizes import (
    Size,
    agree,
    has_sizes,
    is_counted,
    is_many,
    is_size,
    on_device,
    settled,
    shapes_agree,
    spelled,
    stretches,
)
from fusecl.tracer import dispatch
from fusecl.tracer.arrays import constants, integers, paths, storage, strides
from fusecl.tracer.arrays.bounds import size_in, value_range
from fusecl.tracer.arrays.compaction import count_of_flags
from fusecl.tracer.arrays.paths import Path, Reinterpret, Step
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.arrays.surface import (
    COMPARISONS,
    ArraySurface,
    class_seen_from,
    disguise,
    leaves_of,
)
from fusecl.tracer.trace import (
    active_trace,
    current_trace,
    escaped,
    is_library,
    located,
    operation,
    user_line,
)

PYTHON_NUMBERS = (bool, int, float, complex)
PYTHON_DTYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}
_KEEP_BOOL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, *COMPARISONS.values())
PROBES = frozenset(("__len__", "__iter__", "__getitem__", "shape", "ndim", "size", "dtype"))
_PLAIN_ARRAY_CURE = (
    "To change a dtype, use astype. Join a list of traced values with np.stack. Call other libraries outside "
    "the compiled function, or on the host through fusecl.callback"
)


class Form(enum.Enum):
    """What the undecorated function would hold."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """A NumPy scalar: `+=` rebinds it."""
    WEAK = enum.auto()
    """A Python number: it also yields to the other operand's dtype."""


def _method(name: str) -> Any:
    """A method that `methods.py` or `indexing.py` implements."""
    return lambda self, *args, **options: traced_call(getattr(np.ndarray, name), (self, *args), options)


class TracedArray(ArraySurface):
    def __new__(
        cls, base: Storage, path: Path = (), form: Form = Form.ARRAY, writeable: bool = True
    ) -> TracedArray:
        return object.__new__(TracedArray if form is Form.ARRAY else TracedScalar)

    def __init__(
        self, base: Storage, path: Path = (), form: Form = Form.ARRAY, writeable: bool = True
    ) -> None:
        self._storage, self._path, self._form, self._writeable = base, path, form, writeable

    def _imitated(self) -> type:
        if self._form is Form.ARRAY:
            return np.ndarray
        return self.dtype.type if self._form is Form.SCALAR else type(self.dtype.type(0).item())

    __class__ = disguise(_imitated)

    @property
    def dtype(self) -> DType:
        for step in reversed(self._path):
            if type(step) is Reinterpret:
                return step.dtype
        return self._storage.version.dtype

    @property
    def shape(self) -> Shape:
        return paths.shape_after(self._path[-1]) if self._path else self._storage.version.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        view = self.reshape(shape, copy=False)
        self._storage, self._path = view._storage, view._path

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    device = "cpu"
    """As NumPy's arrays say."""
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    real = property(lambda self: _part(self, "real"), lambda self, value: _set_part(self, "real", value))
    imag = property(lambda self: _part(self, "imag"), lambda self, value: _set_part(self, "imag", value))
    flat = property(_method("flat"), lambda self, value: self.flat.__setitem__(slice(None), value))
    astype, copy, fill, flatten = _method("astype"), _method("copy"), _method("fill"), _method("flatten")
    view, reshape, transpose = _method("view"), _method("reshape"), _method("transpose")
    sort, partition = _method("sort"), _method("partition")
    __getitem__ = _method("__getitem__")

    def __setitem__(self, key: Any, value: Any) -> None:
        traced_call(np.ndarray.__setitem__, (self, key, value), {})

    def conjugate(self, out: Any = None, /) -> Any:
        if self._form is Form.WEAK and self.dtype.kind == "c":
            return self._operate(np.conjugate, self)
        return super().conjugate(out)

    def to_device(self, device: Any, /, *, stream: Any = None) -> TracedArray:
        """All of a compiled function's arrays are on its device."""
        return self

    def __copy__(self) -> TracedArray:
        return self.copy("K") if self._form is Form.ARRAY else self

    def __deepcopy__(self, _: object) -> TracedArray:
        return self.__copy__()

    def __len__(self) -> int:
        if not self.shape:
            raise located(DTypeError("len() of unsized object"))
        return self.shape[0]

    def __iter__(self) -> Iterator[TracedArray]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"

    def __round__(self, ndigits: int | None = None) -> TracedArray:
        rounded = np.round(self, ndigits or 0)
        if ndigits is None:
            return wrap(as_node(rounded, np.int64), Form.WEAK)
        return wrap(as_node(rounded), self._form)

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        if ufunc is np.power and self._form is Form.ARRAY and _is_two(operands[1], self.dtype):
            # NumPy's operator takes this short cut, which gives another dtype for bools.
            return np.square(self)
        operands = tuple(map(on_device, operands))
        is_count = ufunc is np.multiply and self._form is not Form.ARRAY and self.dtype.kind in "iu"
        if is_count and any(type(x) in (list, tuple) for x in operands):
            self._refuse("It says how often a list is repeated. To multiply the items, use np.array")
        if self._form is not Form.WEAK or not all(map(is_weak, operands)):
            return ufunc(*operands)
        with operation():
            return _as_python_computes(ufunc, operands)

    def _operate_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        if self._form is Form.ARRAY:
            return ufunc(self, other, out=(self,))
        return self._operate(ufunc, self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(_outranks(type(x)) for x in (*inputs, *options.get("out", ()))):
            return NotImplemented
        inputs = tuple(map(on_device, inputs)) if method == "__call__" else inputs
        return traced_call(ufunc if method == "__call__" else (ufunc, method), inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Mapping[str, Any]
    ) -> Any:
        return NotImplemented if any(map(_outranks, types)) else traced_call(function, args, kwargs)

    def _refuse(self, cure: str) -> NoReturn:
        with operation():
            node = as_node(self)
            needs = f"{user_line()} needs a value that is only known when the function runs"
            raise active_trace(node).needs_value(node, lambda remark: f"{needs}{remark}. {cure}.")

    def __bool__(self) -> bool:
        self._refuse(
            "Python's own statements take one only in a function whose source can be found, and that is no "
            "generator. Elsewhere use np.where, fusecl.cond or fusecl.while_loop (and np.maximum, & and | "
            "for max, and, or), or make the argument static"
        )

    def __index__(self) -> int:
        if not self._path and self.dtype == np.int64 and is_size(known := size_in(self._storage.version)):
            return int(known)
        self._refuse(
            "Sizes, steps and the length of a list are fixed when compiling: make the argument static, or "
            "fill an array of fixed size in a `for` loop or in fusecl.fori_loop"
        )

    def __float__(self) -> float:
        self._refuse(
            "Leave out float(), use np.sqrt for math.sqrt and so on, or make the argument static. "
            + _PLAIN_ARRAY_CURE
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        # A masked array on the left of an operator converts the other operand, and never dispatches.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("numpy.ma."):
            raise located(DTypeError(constants.MASKED_ARRAY_REFUSAL))
        self._refuse(_PLAIN_ARRAY_CURE)

    def item(self, *index: Any) -> TracedArray:
        with operation():
            if not index and self.size != 1:
                raise ArgumentError("can only convert an array of size 1 to a Python scalar")
            is_flat = len(index) < 2 and not (index and isinstance(index[0], tuple))
            element = self.ravel()[index or 0] if is_flat else self[index if index[1:] else index[0]]
            return wrap(as_node(element, PYTHON_DTYPES[self.dtype.kind]), Form.WEAK)

    def tolist(self, *_: Any) -> NoReturn:
        self._refuse("Keep it as an array, and convert it outside the compiled function")

    def __format__(self, spec: str) -> str:
        trace = current_trace()
        return self.tolist() if spec and not (trace and trace.root.is_raising) else repr(self)

    __int__ = __trunc__ = __index__
    __complex__ = __float__
    tobytes = __contains__ = __reduce__ = tolist


class TracedScalar(TracedArray):
    """It answers "is this a sequence?" and "is this an array?" as the number that it stands for does."""

    __iter__ = None  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return class_seen_from(sys._getframe(1), self, TracedArray._imitated)
        is_probe = name in PROBES and not is_library(sys._getframe(1).f_globals.get("__name__", ""))
        if is_probe and not hasattr(self._imitated(), name):
            raise AttributeError(name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name in PROBES:
            raise AttributeError(f"{self._imitated().__name__!r} object has no attribute {name!r}")
        return super().__getattr__(name)

    def __hash__(self) -> int:  # type: ignore[override]
        self._refuse("A key of a dict or a set is fixed when compiling: make the argument static")


def _is_two(exponent: Any, dtype: DType) -> bool:
    return (type(exponent) is int or (is_size(exponent) and dtype.kind == "b")) and exponent == 2


def _as_python_computes(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    dtype = result_type(*operands)
    if dtype.kind == "b" and ufunc not in _KEEP_BOOL:
        dtype = np.dtype(np.int64)
    is_integral = dtype.kind == "i"
    if is_integral and ufunc is np.power and integers.is_reciprocal(as_node(operands[1], dtype)):
        dtype, is_integral = np.dtype(np.float64), False
    earlier = [x._storage.overflow for x in operands if is_traced(x) and x._storage.overflow]
    if is_exact := is_integral and integers.needs_only_low_bits(ufunc, operands):
        operands = [
            _wrapped(x) if k == 0 or ufunc is not np.left_shift else x for k, x in enumerate(operands)
        ]
    result = ufunc(*(wrap(as_node(x, dtype), Form.SCALAR) if is_traced(x) else x for x in operands))
    if is_integral and ufunc in integers.DIVISIONS:
        integers.check_divisor(as_node(operands[1], dtype))
    if type(result) is tuple:
        return tuple(wrap(as_node(x), Form.WEAK) for x in result)
    result = wrap(node := as_node(result), Form.WEAK)
    if is_integral and ufunc in integers.GROWING:
        flags = [x.current() for x in earlier if is_exact]
        flags += integers.overflows(ufunc, [as_node(x, dtype) for x in operands], node)
        if flags:
            result._storage.overflow = wrap(
                functools.reduce(partial(build.make, "bitwise_or"), flags)
            )._storage
    return result


def _wrapped(number: Any) -> Any:
    """The low 64 bits of a Python integer."""
    if not is_traced(number) or not number._storage.overflow:
        return number
    return TracedArray(Storage(number._storage.trace, number._storage.version), (), Form.WEAK)


def _outranks(cls: type) -> bool:
    return getattr(cls, "_handles_traced_operands", False)


def traced_call(target: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    # Our own arithmetic on constants is not the user's, whose error state should not judge it.
    with operation(), np.errstate(all="ignore"):
        for axis in filter(is_traced, leaves_of([kwargs.get("axis")])):
            axis._refuse("An axis is fixed when compiling: make the argument static")
        result = dispatch.call(target, args, kwargs)
        for array in result if type(result) in (tuple, list) else (result,):
            if is_traced(array) and array._storage.order is None:
                _inherit_order(array, target, args)
        return result


def _inherit_order(result: TracedArray, target: object, args: Sequence[Any]) -> None:
    """NumPy lays most results out like their operands."""
    base = result._storage
    base.order = tuple(range(base.version.ndim))
    if strides.is_line(base.version.shape):
        return
    arrays = [x for x in leaves_of(args) if isinstance(x, TracedArray | np.ndarray)]
    if any(getattr(x, "_storage", None) is base for x in arrays):
        return
    orders = {(spelled(x.shape), axis_order(x)) for x in arrays if not strides.is_line(x.shape)}
    if not result._path and all(order == tuple(range(len(shape))) for shape, order in orders):
        return
    shape, order = orders.pop() if len(orders) == 1 else (None, None)
    if (
        isinstance(target, np.ufunc)
        and not target.signature
        and order
        and shape == spelled(base.version.shape)
    ):
        base.order = order
    else:
        base.is_dense = False


def axis_order(array: Any) -> tuple[int, ...] | None:
    """The axes as NumPy would have them in memory, outermost first. None if that is not known."""
    if not isinstance(array, TracedArray):
        return strides.order_of(array.shape, array.strides)
    base = array._storage
    if strides.is_line(array.shape):
        return tuple(range(array.ndim))
    if not base.is_dense and base.version.ndim > 1:
        return None
    if not array._path:
        return base.order or tuple(range(array.ndim))
    steps = strides.of_view(base, array._path)
    return steps and strides.order_of(array.shape, steps)


def _part(array: TracedArray, part: str) -> TracedArray:
    with operation():
        if array.dtype.kind == "c":
            view = view_of(array, Reinterpret(array.shape, np.finfo(array.dtype).dtype, part))
            return view if array._form is Form.ARRAY else wrap(as_node(view), array._form)
        if part == "real":
            return array
        zeros = wrap(build.full(array.shape, 0, array.dtype), array._form)
        zeros._writeable = False
        return zeros


def _set_part(array: TracedArray, part: str, value: Any) -> None:
    _part(array, part)[...] = value


def is_traced(value: object) -> bool:
    return type(value) in (TracedArray, TracedScalar)


def is_weak(value: Any) -> bool:
    """Whether the undecorated function would hold a Python number."""
    return value._form is Form.WEAK if is_traced(value) else type(value) in (*PYTHON_NUMBERS, Size)


def holds_traced(value: Any) -> bool:
    """Whether `value` is traced, or is a nest of lists and tuples with a traced item."""
    return any(is_traced(x) or is_size(x) for x in leaves_of([value]))


def wrap(node: Node, form: Form = Form.ARRAY) -> TracedArray:
    """A new array, which shares storage with no other."""
    trace = active_trace(node)
    return TracedArray(Storage(trace, trace.record(node)), (), form)


def wrap_result(node: Node) -> TracedArray:
    """As `wrap`, for the operations that give a NumPy scalar in place of a 0-d array."""
    return wrap(node, Form.ARRAY if node.shape else Form.SCALAR)


def wrap_ordered(node: Node, order: Sequence[int] | None) -> TracedArray:
    """As `wrap`, with the axes in memory as `order` says, or in an unknown order for None."""
    array = wrap(node)
    array._storage.order = tuple(order or range(node.ndim))
    array._storage.is_dense = order is not None or strides.is_line(node.shape)
    return array


def as_columns(arrays: Sequence[TracedArray]) -> tuple[TracedArray, ...]:
    """New arrays that NumPy makes as the columns of one, so that `ravel` copies them."""
    if len(arrays) < 2 or not arrays[0].ndim:
        return tuple(arrays)
    if arrays[0].ndim > 1:
        whole: Any = np.stack(arrays, axis=-1)
        return tuple(wrap_ordered(as_node(whole), range(whole.ndim))[..., k] for k in range(len(arrays)))
    columns = tuple(wrap_ordered(as_node(x), (0,)) for x in arrays)
    for column in columns:
        column._storage.is_dense = False
    return columns


def view_of(array: TracedArray, step: Step, writeable: bool = True) -> TracedArray:
    """A region or a reshape of `array` that shares its storage."""
    active_trace(array._storage.version)
    if array._form is not Form.ARRAY:
        array = wrap(as_node(array))
    path = strides.shortened(array._storage, paths.extend(array._path, step))
    return TracedArray(array._storage, path, Form.ARRAY, array._writeable and writeable)


def as_size(n: Any) -> int:
    """`operator.index`, which leaves a run-time size as it is, also one that has become a traced number."""
    if is_traced(n) and not n.shape and n.dtype.kind == "i":
        if is_size(known := size_in(node := as_node(n))):
            return known
        if flags := _flags_counted_by(node):
            return count_of_flags(build.reshape(flags, (flags.size,)))
        if (most := n._storage.most) is not None:
            return active_trace(node).root.sizing.counted(node, most)
    return settled(n) if is_size(n) else operator.index(n)


def _flags_counted_by(total: Node) -> Node | None:
    """The mask in `mask.sum()`."""
    is_sum = total.op == "reduce" and total.attrs["combine"] == "add" and total.dtype == np.int64
    terms = total.inputs[0] if is_sum else total
    if is_sum and terms.op == "select" and value_range(terms) in ((0, 0), (0, 1)):
        return build.cast(terms, bool)
    return terms.inputs[0] if is_sum and terms.op == "cast" and terms.inputs[0].dtype == bool else None


def _is_negative(n: Any) -> bool:
    return not is_counted(n) and n < 0


def reshaped(array: TracedArray, shape: Shape) -> TracedArray:
    """`array.reshape(shape)` in C order: a view if NumPy's is one, else a copy. One extent may be -1."""
    shape = tuple(map(as_size, shape))
    known: Any = math.prod(n for n in shape if not _is_negative(n))
    if is_counted(known) and any(map(_is_negative, shape)):
        known.guards.tracer.require(on_device(known) > 0)
    full = tuple(array.size // known if _is_negative(n) and known else n for n in shape)
    if (
        sum(map(_is_negative, shape)) > 1
        or any(map(_is_negative, full))
        or not agree(math.prod(full), array.size)
    ):
        raise ShapeError(f"cannot reshape array of size {array.size} into shape {shape}")
    base = array._storage
    if not is_many(array.size) or strides.only_splits(array.shape, full):
        return view_of(array, full)
    steps = strides.of_view(base, array._path) if base.is_dense else None
    if steps is not None and strides.after_reshape(array.shape, steps, full) is not None:
        return view_of(array, full)
    copy = wrap_ordered(build.reshape(as_node(array), full), range(len(full)))
    # With a run-time length of 1, NumPy may need no copy.
    if steps is None or has_sizes(array.shape):
        base.may_alias(copy._storage)
    return copy


def as_node(value: Any, dtype: DTypeLike | None = None) -> Node:
    """The present value of a traced array, or a copy of a concrete one, cast to `dtype`."""
    if not is_traced(value) and (trace := current_trace()):
        value = trace.lift(on_device(value))
    if is_traced(value):
        if value._form is Form.ARRAY:
            active_trace(value._storage.version).borrow(value._storage)
        node = storage.read(value._storage.current(), value._path)
        return (
            node if dtype is None or dtype == node.dtype else _convert(node, constants.checked_dtype(dtype))
        )
    if type(value) not in (list, tuple) or not holds_traced(value):
        return constants.snapshot(value, dtype)
    items = [as_node(item, dtype) for item in value]
    if not all(shapes_agree(item.shape, items[0].shape) for item in items):
        raise ShapeError(f"the items of a list have unequal shapes: {[item.shape for item in items]}")
    common = np.result_type(*{item.dtype for item in items})
    return build.concatenate([build.reshape(build.cast(x, common), (1, *x.shape)) for x in items], 0)


def _convert(node: Node, dtype: DType) -> Node:
    if node.dtype.kind == "c" and dtype.kind == "b":
        return build.make("not_equal", node, build.constant(0, node.dtype))
    return build.cast(build.make("real", node) if node.dtype.kind == "c" != dtype.kind else node, dtype)


def as_traced(value: Any, dtype: DTypeLike | None = None) -> TracedArray:
    """`np.asarray` for the tracer: the array itself if it is traced and has that dtype."""
    if is_traced(value) and value._form is not Form.WEAK and (dtype is None or dtype == value.dtype):
        return value
    return wrap(as_node(value, dtype))


def outer_write() -> Error:
    return UnsupportedError(
        "a loop body or branch writes to an array from outside it. Put the array in the carry or the "
        "operands, and return it"
    )


def assign(target: TracedArray, value: Node) -> None:
    """Write `value`, which has the target's dtype, so that every view of the target sees it."""
    base = target._storage
    if target._form is not Form.ARRAY:
        raise DTypeError("a scalar cannot be written in place; assign to its name")
    if not target._writeable:
        raise ArgumentError("assignment destination is read-only; write to a .copy() of it")
    trace = active_trace(base.version)
    trace.borrow(base)
    if base.trace is not trace:
        raise outer_write() if base.trace.root is trace.root else escaped(base.version)
    base.replace(storage.write(base.current(), target._path, fitted(value, target.shape)))


def fitted(value: Node, shape: Shape) -> Node:
    """`value` broadcast to `shape` as in an assignment, which may also drop leading axes of extent 1."""
    extra = max(value.ndim - len(shape), 0)
    pairs = zip(reversed(value.shape), (*reversed(shape), *[1] * extra), strict=False)
    if not all(stretches(n, wanted) for n, wanted in pairs):
        raise ShapeError(f"could not broadcast input array from shape {value.shape} into shape {shape}")
    return build.broadcast(build.reshape(value, value.shape[extra:]) if extra else value, shape)


def result_type(*values: Any) -> DType:
    """NumPy 2 promotion over traced and concrete values."""

    def stand_in(value: Any) -> Any:
        if is_traced(value):
            return value.dtype.type(0).item() if value._form is Form.WEAK else value.dtype
        if is_size(value):
            return 0
        return as_node(value).dtype if isinstance(value, list | tuple | range) else value

    return np.result_type(*map(stand_in, values))
