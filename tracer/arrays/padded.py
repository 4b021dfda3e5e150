"""Arrays with run-time extents: `x[i:j]` and `x[mask]`. What lies in the padding never reaches a result."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region
from fusecl.ir.sizes import are_same, greatest, is_one, least
from fusecl.tracer import dispatch
from fusecl.tracer.arrays import extents
from fusecl.tracer.arrays.array import (
    TracedArray,
    as_node,
    as_traced,
    assign,
    fitted,
    holds_traced,
    is_weak,
    result_type,
    traced_call,
    view_of,
    wrap,
    wrap_ordered,
)
from fusecl.tracer.arrays.compaction import compacted
from fusecl.tracer.arrays.extents import Extent, Length, NeedsCompaction, Selected, bound_of
from fusecl.tracer.arrays.paths import Limit, is_indexed
from fusecl.tracer.arrays.surface import ArraySurface, disguise, leaves_of
from fusecl.tracer.trace import active_trace, current_trace, is_differentiated, operation, user_source

Axes = tuple[Extent, ...]

HANDLERS: dict[object, Callable[..., Any]] = {}
"""By function, ufunc or ufunc's method. A handler takes that first, and may give `NotImplemented`."""


def _through_whole(name: str) -> Any:
    return lambda self, *args, **options: getattr(self.whole(), name)(*args, **options)


class Padded(ArraySurface):
    """Elementwise work applies to the padding too. A reduction or an assignment then drops it."""

    _handles_traced_operands = True
    __class__ = disguise(lambda _: np.ndarray)

    def __init__(self, values: TracedArray, axes: Axes) -> None:
        self._values, self._axes = values, axes
        """For a slice, `values` is a view that may reach past its base. So it is used through `limited`."""
        self._source, self._trace = user_source(), current_trace()
        values._storage.selections += any(isinstance(x, Selected) for x in axes)

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def ndim(self) -> int:
        return len(self._axes)

    @property
    def shape(self) -> tuple[Any, ...]:
        with operation():
            return tuple(map(extents.as_length, self._axes))

    size = property(lambda self: functools.reduce(operator.mul, self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real)
    imag = property(np.imag)
    reshape, flatten, view = _through_whole("reshape"), _through_whole("flatten"), _through_whole("view")
    sort, __float__ = _through_whole("sort"), _through_whole("__float__")
    __bool__ = _through_whole("__bool__")

    def __repr__(self) -> str:
        return f"<traced part of {self._values}>"

    def whole(self) -> TracedArray:
        """As an ordinary array, whose shape may hold counts. `x[i : i + n]` must have all its elements."""
        with operation():
            for axis, extent in enumerate(self._axes):
                if isinstance(extent, Selected):
                    trace = active_trace(self._values._storage.version)
                    if trace is not self._trace or self._values._storage.selections > 1:
                        trace.root.compact_early()
                    # For good, so that a write to either array shows in both.
                    kept = compacted(as_node(limited(self._values, self._axes)), as_node(extent.flags), axis)
                    self._values = wrap_ordered(kept, None)
                    self._axes = (*self._axes[:axis], self._values.shape[axis], *self._axes[axis + 1 :])
            shape = [self._size_of(x) for x in self._axes]
            return (
                self._values
                if are_same(shape, list(self._values.shape))
                else view_of(self._values, Region.box([0] * self.ndim, shape))
            )

    def _size_of(self, extent: Extent) -> int:
        if not isinstance(extent, Length) or not extent.is_usually_full:
            return extent if isinstance(extent, int) else extent.size()
        message = (
            f"the slice from {self._source} is cut short by an end of its array, but is used where "
            f"it must have all its {extent.bound} elements"
        )
        extents.fail_if(extent.n != extent.bound, ShapeError, message)
        return extent.bound

    def __len__(self) -> int:
        with operation():
            return self._size_of(self._axes[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.whole()._refuse("If a function of fusecl takes this slice, pass it np.ascontiguousarray(x)")

    def __getitem__(self, key: Any) -> Any:
        return traced_call(np.ndarray.__getitem__, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        traced_call(np.ndarray.__setitem__, (self, key, value), {})

    def fill(self, value: Any) -> None:
        self[...] = value

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, *args: Any, copy: bool = True, **options: Any) -> Any:
        with operation():
            keeps = not copy and dtype == self.dtype
            return self if keeps else padded(contents(self).astype(dtype, *args, **options), self._axes)

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, _: object) -> Any:
        return self.copy("K")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            return call(getattr(ufunc, method), inputs, options, HANDLERS.get(method))
        return call(ufunc, inputs, options, HANDLERS.get(ufunc) if ufunc.signature else elementwise)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Mapping[str, Any]
    ) -> Any:
        return call(function, args, kwargs, HANDLERS.get(function))


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], handler: Any) -> Any:
    """Without a handler, or if that declines, the function needs ordinary arrays."""
    with operation():
        # A selection that has been compacted is an ordinary array by now.
        args = [x.whole() if is_padded(x) and all(isinstance(n, int) for n in x._axes) else x for x in args]
        is_needed = holds_padded([args, *kwargs.values()])
        with contextlib.suppress(NeedsCompaction):
            if handler and is_needed and (result := handler(function, *args, **kwargs)) is not NotImplemented:
                return result
        args, kwargs = whole(args), {name: whole(value) for name, value in kwargs.items()}
        is_known = dispatch.key_of(function) is not None
        return traced_call(function, args, kwargs) if is_known else function(*args, **kwargs)


def is_padded(value: object) -> bool:
    return type(value) is Padded


def holds_padded(value: Any) -> bool:
    return any(map(is_padded, leaves_of([value])))


def whole(value: Any) -> Any:
    """`value` with ordinary arrays in place of padded ones."""
    cls = type(value)
    return value.whole() if cls is Padded else cls(map(whole, value)) if cls in (list, tuple) else value


def padded(values: Any, axes: Sequence[Extent]) -> Any:
    """`values` itself if no extent is a run-time one. `axes` may leave out leading static axes."""
    if all(isinstance(x, int) for x in axes):
        return values
    result = Padded(values, (*values.shape[: values.ndim - len(axes)], *axes))
    is_early = result._trace and result._trace.root.compacts_early
    return result.whole() if is_early and any(isinstance(x, Selected) for x in axes) else result


def _shape(value: Any) -> Axes:
    """Of an array. A number, and a setting such as a dtype, has no axes."""
    return () if isinstance(value, type) else getattr(value, "shape", ())


def axes_of(value: Any) -> Axes:
    if is_padded(value):
        return value._axes
    return as_node(whole(value)).shape if type(value) in (list, tuple, range) else _shape(value)


def limited(view: TracedArray, axes: Axes) -> TracedArray:
    """The view for one read or write, which leaves out the padding if it takes a gather or a scatter."""
    lengths = tuple(as_node(x.n) if isinstance(x, Length) else None for x in axes)
    return view_of(view, Limit(view.shape, lengths)) if any(lengths) and is_indexed(view._path) else view


def contents(value: Any) -> Any:
    """The present elements of an array, with its padding."""
    return wrap(as_node(limited(value._values, value._axes))) if is_padded(value) else value


def mask_of(axes: Axes, chosen: Collection[int] | None = None) -> Any:
    """Which places are no padding of the `chosen` axes. It is True if none has any."""
    shape = tuple(map(bound_of, axes))
    masks = [
        x.mask(shape, k)
        for k, x in enumerate(axes)
        if not isinstance(x, int) and (chosen is None or k in chosen)
    ]
    return wrap(functools.reduce(functools.partial(build.make, "bitwise_and"), masks)) if masks else True


def guarded(values: Any, axes: Axes, chosen: Collection[int] | None = None) -> Any:
    """For elements that have been copied into padding, where a derivative may be anything, even NaN."""
    if (
        not is_differentiated(current_trace())
        or not holds_traced(values)
        or result_type(values).kind not in "fc"
    ):
        return values
    mask = mask_of(axes, chosen)
    return values if mask is True else np.where(mask, as_traced(values), 0)


def _resized(x: Node, axis: int, size: int) -> Node:
    x = build.slice_axis(x, axis, 0, least(size, x.shape[axis]))
    return build.pad(x, [(0, (size - n) * (k == axis)) for k, n in enumerate(x.shape)], 0)


def _cropped(value: Padded, wanted: Axes) -> Padded:
    """With less padding, where the wanted extents have less. One element stays, for it may be broadcast."""
    axes = tuple(
        dataclasses.replace(own, bound=greatest(least(own.bound, bound_of(other)), 1))
        if type(own) is Length
        else own
        for own, other in zip(value._axes, wanted, strict=True)
    )
    region = Region.box([0] * value.ndim, list(map(bound_of, axes)))
    return Padded(view_of(value._values, region), axes)


def conformed(value: Any, axes: Axes) -> Any:
    """An ordinary operand that stands for `value` beside others that are padded as `axes` says."""
    own = axes_of(value)
    lead = len(axes) - len(own)
    values = contents(_cropped(value, axes[lead:])) if is_padded(value) else whole(value)
    repeated = list(range(lead))
    for k, (mine, wanted) in enumerate(zip(own, axes[lead:], strict=True)):
        if is_one(mine):
            repeated.append(lead + k)
        elif not (isinstance(mine, int) and isinstance(wanted, int)):
            node = as_node(values)
            resized = _resized(node, k, bound_of(wanted))
            if isinstance(mine, Length) and not extents.are_equal(mine, wanted) and extents.may_stretch(mine):
                resized = build.make("select", as_node(mine.n == 1), _resized(node, k, 1), resized)
                repeated.append(lead + k)
            elif isinstance(mine, int):
                repeated.append(lead + k)
            values = wrap(resized)
    return guarded(values, axes, repeated)


def common_axes(operands: Sequence[Any]) -> Axes:
    columns = itertools.zip_longest(*(reversed(axes_of(x)) for x in operands), fillvalue=1)
    return tuple(functools.reduce(extents.broadcast, column) for column in columns)[::-1]


def assignable(value: Any, axes: Axes) -> Any:
    """As `conformed`, for a value that is to fill `axes`."""
    own = axes_of(value)
    axes = (1,) * (len(own) - len(axes)) + axes
    for mine, wanted in zip(reversed(own), reversed(axes), strict=False):
        extents.require_equal(mine, wanted, "could not broadcast input array, as lengths differ", (mine,))
    return conformed(value, axes)


def store(view: TracedArray, axes: Axes, value: Any) -> None:
    """Write `value` to the padded `view`."""
    value = wrap(as_node(value, view.dtype)) if is_weak(value) else value
    assign(limited(view, axes), fitted(as_node(assignable(value, axes), view.dtype), view.shape))


def _is_weak_float(value: Any) -> bool:
    return is_weak(value) and holds_traced(value) and value.dtype.kind in "fc"


def elementwise(function: Any, /, *args: Any, out: Any = None, **options: Any) -> Any:
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if type(out) is tuple or dispatch.written_arguments(function) & set(range(len(args))):
        return NotImplemented
    axes = common_axes([*args, *options.values()]) if out is None else axes_of(out)
    if is_differentiated(current_trace()):
        # A guard would make a Python number an array, which no longer yields to other dtypes.
        dtype = result_type(*(getattr(x, "_values", x) for x in args if x is not None))
        args = tuple(as_traced(x, dtype) if _is_weak_float(x) else x for x in args)
    align = conformed if out is None else assignable
    operands = [align(x, axes) for x in args]
    options = {name: align(x, axes) for name, x in options.items()}
    if function is np.power and is_padded(args[1]) and args[1].dtype.kind == "i":
        operands[1] = np.where(mask_of(axes), operands[1], 0)  # A negative one would raise.
    if out is None:
        result = function(*operands, **options)
        return tuple(padded(x, axes) for x in result) if type(result) is tuple else padded(result, axes)
    if not is_padded(out):
        return function(*operands, out=out, **options)
    assign(limited(out._values, axes), as_node(function(*operands, out=contents(out), **options)))
    return out
