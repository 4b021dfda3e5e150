"""OpenVINO's layers as NumPy functions, with its operand order and attribute names."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusecl import nn
from fusecl.importers import arrays, openvino_windows
from fusecl.importers.arrays import Tensor, along, cast, choice, listed, single
from fusecl.importers.declaration import Operator
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.errors import DTypeError, ShapeError, UnsupportedError
from fusecl.ir.sizes import is_size, shapes_agree
from fusecl.tracer.arrays.array import is_traced

Function = TypeVar("Function", bound=Callable[..., Any])

LAYERS: dict[str, Operator] = {}

_DTYPES = {
    "boolean": "bool",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind}{bits // 8}" for kind in "iu" for bits in (8, 16, 32, 64)},
}


def dtype_of(element_type: str) -> np.dtype[Any]:
    return np.dtype(choice("element_type", element_type, _DTYPES))


def _layer(
    name: str, static: Collection[str] = (), widen: bool = False, sizes: Collection[str] = ()
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LAYERS[name] = Operator(function, static, widen=widen, sizes=sizes)
        return function

    return register


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Operator:
    def layer(a: Tensor, b: Tensor, *, auto_broadcast: str = "numpy") -> Tensor:
        choice("auto_broadcast", auto_broadcast, dict.fromkeys(["numpy", "none"]))
        if a.dtype != b.dtype:
            raise DTypeError(f"its operands must have one dtype, but have {a.dtype} and {b.dtype}")
        return function(a, b)

    return Operator(layer)


def _distinct_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """An axis may be named twice."""
    return tuple(set(normalize_axis_tuple(listed(axes), rank, allow_duplicate=True)))


def _reduction(function: Callable[..., Tensor]) -> Operator:
    def layer(x: Tensor, axes: Any, *, keep_dims: bool = False) -> Tensor:
        return cast(function(x, axis=_distinct_axes(axes, x.ndim), keepdims=keep_dims), x.dtype)

    return Operator(layer, ["axes"], widen=True)


def _activation(function: Callable[..., Tensor]) -> Operator:
    """Integers are computed as floats, and rounded."""

    @functools.wraps(function)
    def layer(x: Tensor, *operands: Tensor, **attributes: Any) -> Tensor:
        if x.dtype.kind == "f":
            return function(x, *operands, **attributes)
        return cast(np.rint(function(cast(x, np.float32), *operands, **attributes)), x.dtype)

    return Operator(layer, widen=True)


def _hard_sigmoid(x: Tensor) -> Tensor:
    return np.clip(x + 3, 0, 6) / 6


_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Elu": lambda x, *, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "Erf": nn.erf,
    "Exp": lambda x: np.exp(x),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "HSigmoid": _hard_sigmoid,
    "HSwish": lambda x: x * _hard_sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Sigmoid": nn.sigmoid,
    "SoftPlus": lambda x: np.logaddexp(x, 0),
    "Sqrt": lambda x: np.sqrt(x),
    "Swish": lambda x, beta=None: x * nn.sigmoid(x if beta is None else beta * x),
    "Tanh": lambda x: np.tanh(x),
    "SoftMax": lambda x, *, axis=1: nn.softmax(x, axis),
    "LogSoftmax": lambda x, *, axis=1: nn.log_softmax(x, axis),
}
LAYERS |= {name: _activation(function) for name, function in _ACTIVATIONS.items()}
LAYERS |= {
    "Add": _binary(np.add),
    "Maximum": _binary(np.maximum),
    "Minimum": _binary(np.minimum),
    "Multiply": _binary(np.multiply),
    "Power": _binary(arrays.power),
    "SquaredDifference": _binary(lambda a, b: np.square(a - b)),
    "Subtract": _binary(np.subtract),
    "ReduceMax": _reduction(np.max),
    "ReduceMean": _reduction(np.mean),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "AvgPool": Operator(openvino_windows.avg_pool),
    "Convolution": Operator(openvino_windows.convolution),
    "GroupConvolution": Operator(openvino_windows.group_convolution),
    "MaxPool": Operator(openvino_windows.max_pool),
    "Concat": Operator(lambda *parts, axis: np.concatenate(parts, axis)),
    "Convert": Operator(lambda x, *, destination_type: cast(x, dtype_of(destination_type))),
    "Identity": Operator(lambda x: x),
    "ReLU": Operator(nn.relu),
    "Reshape": Operator(
        lambda x, shape, *, special_zero: arrays.reshape(x, shape, special_zero), sizes=["shape"]
    ),
    "ShapeOf": Operator(
        lambda x, *, output_type="i64": tensor_of(x.shape, dtype_of(output_type)), unread=["x"]
    ),
    "ShuffleChannels": Operator(lambda x, *, axis=1, group=1: nn.channel_shuffle(x, group, axis)),
    "Transpose": Operator(lambda x, order: np.transpose(x, order or None), ["order"]),
    "Unsqueeze": Operator(lambda x, axes: np.expand_dims(x, tuple(set(listed(axes)))), ["axes"]),
}


@_layer("Divide")
def _divide(a: Tensor, b: Tensor, *, m_pythondiv: bool = True, auto_broadcast: str = "numpy") -> Tensor:
    quotient = np.floor_divide if m_pythondiv and a.dtype.kind != "f" else arrays.truncated_quotient
    return _binary(quotient).function(a, b, auto_broadcast=auto_broadcast)


@_layer("Clamp")
def _clamp(x: Tensor, *, min: float, max: float) -> Tensor:
    return cast(
        np.clip(x, min, max) if x.dtype.kind == "f" else np.clip(x, np.ceil(min), np.floor(max)), x.dtype
    )


@_layer("Gelu")
def _gelu(x: Tensor, *, approximation_mode: str = "erf") -> Tensor:
    return nn.gelu(x, choice("approximation_mode", approximation_mode, {"erf": "none", "tanh": "tanh"}))


@_layer("PReLU")
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    is_per_channel = x.ndim > 1 and slope.shape == x.shape[1:2]
    return np.where(x < 0, x * (along(slope, 1, x.ndim) if is_per_channel else slope), x)


@_layer("MatMul", widen=True)
def _matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = a.mT if transpose_a and a.ndim > 1 else a, b.mT if transpose_b and b.ndim > 1 else b
    if a.dtype.itemsize > 1:
        return np.matmul(a, b)
    limits = np.iinfo(a.dtype)
    return cast(np.clip(np.matmul(cast(a, np.int32), cast(b, np.int32)), limits.min, limits.max), a.dtype)


@_layer("AdaptiveAvgPool", ["extents"], widen=True)
def _adaptive_avg_pool(x: Tensor, extents: list[int]) -> Tensor:
    for axis, (n, extent) in enumerate(zip(x.shape[2:], extents, strict=True), start=2):
        bins = [arrays.sliced(x, k * n // extent, -(-(k + 1) * n // extent), axis) for k in range(extent)]
        x = np.stack([part.mean(axis=axis) for part in bins], axis)
    return x


@_layer("BatchNormInference")
def _batch_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float
) -> Tensor:
    if x.ndim == 1:
        # Before opset 5 the data comes third.
        x, gamma, beta = beta, x, gamma
    return nn.batch_norm(x, mean, variance, gamma, beta, eps=epsilon)


@_layer("LRN", ["axes"], widen=True)
def _lrn(x: Tensor, axes: Any, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    if listed(axes) != [1] or size % 2 == 0:
        raise UnsupportedError(f"it takes an odd size across channels, not size {size} over axes {axes}")
    return arrays.local_response_norm(x, size, alpha, beta, bias)


@_layer("MVN", ["axes"], widen=True)
def _mvn(
    x: Tensor,
    axes: Any = None,
    *,
    eps: float,
    normalize_variance: bool,
    eps_mode: str = "inside_sqrt",
    across_channels: bool = False,
    reduction_axes: Any = (),
) -> Tensor:
    if axes is None:  # Before opset 6.
        axes = listed(reduction_axes) or list(range(1 if across_channels else 2, x.ndim))
    axes = _distinct_axes(axes, x.ndim)
    is_inside = choice("eps_mode", eps_mode, {"inside_sqrt": True, "outside_sqrt": False})
    if normalize_variance and is_inside:
        return arrays.standardized(x, axes, eps)[0]
    centred = x - x.mean(axis=axes, keepdims=True)
    return centred / (x.std(axis=axes, keepdims=True) + eps) if normalize_variance else centred


@_layer("Range", sizes=["start", "stop", "step"])
def _range(start: Any, stop: Any, step: Any, *, output_type: str) -> Tensor:
    dtype = dtype_of(output_type)

    def converted(x: Any) -> Any:
        if is_size(x) and dtype.kind == "i":
            return x
        return cast(x, dtype) if is_traced(x) else dtype.type(x).item()

    return arrays.progression(*(converted(single(x)) for x in (start, stop, step))).astype(dtype)


@_layer("Squeeze", ["axes"])
def _squeeze(x: Tensor, axes: Any = (), *, allow_axis_skip: bool = False) -> Tensor:
    """An axis of another extent stays. `allow_axis_skip` is only about extents that are not known."""
    axes = _distinct_axes(listed(axes) or list(range(x.ndim)), x.ndim)
    return np.squeeze(x, tuple(axis for axis in axes if x.shape[axis] == 1))


@_layer("Split", ["axis"])
def _split(x: Tensor, axis: Any, *, num_splits: int) -> tuple[Tensor, ...]:
    return tuple(np.split(x, num_splits, single(axis)))


@_layer("VariadicSplit", ["axis"], sizes=["sizes"])
def _variadic_split(x: Tensor, axis: Any, sizes: list[int]) -> tuple[Tensor, ...]:
    rest = x.shape[single(axis)] - sum(sizes) - 1
    return tuple(
        arrays.split(x, [rest if type(size) is int and size == -1 else size for size in sizes], single(axis))
    )


@_layer("Gather", ["axis"])
def _gather(x: Tensor, indices: Tensor, axis: Any, *, batch_dims: int = 0) -> Tensor:
    """An index that is out of range gives zeros."""
    axis = normalize_axis_index(single(axis), x.ndim)
    batch, extent = indices.shape[:batch_dims], x.shape[axis]
    if len(batch) > axis or not shapes_agree(x.shape[: len(batch)], batch):
        raise ShapeError(f"batch_dims={batch_dims} does not fit shapes {x.shape} and {indices.shape}")
    if indices.dtype.kind == "u" or indices.dtype.itemsize < 4:
        indices = cast(indices, np.int64)
    inside = (indices >= -extent) & (indices < extent)
    places, x = np.where(inside, indices, 0), arrays.indexable(x, indices)
    own, before, after = indices.shape[len(batch) :], x.shape[:axis], x.shape[axis + 1 :]
    spread = (*batch, *[1] * (axis - len(batch)))
    if batch:
        places = places.reshape((*spread, math.prod(own), *[1] * len(after)))
        taken = np.take_along_axis(x, places, axis).reshape((*before, *own, *after))
    else:
        taken = np.take(x, places, axis)
    if arrays.is_known(inside) and inside.all():
        return taken
    return np.where(inside.reshape((*spread, *own, *[1] * len(after))), taken, np.zeros((), x.dtype))


@_layer("Slice", ["steps", "axes"], sizes=["starts", "stops"])
def _slice(x: Tensor, starts: Any, stops: Any, steps: Any, axes: Any = None) -> Tensor:
    return arrays.sliced(x, starts, stops, axes, steps)


@_layer("StridedSlice", ["steps"], sizes=["starts", "stops"])
def _strided_slice(
    x: Tensor,
    starts: list[int],
    stops: list[int],
    steps: Any = None,
    *,
    begin_mask: Any,
    end_mask: Any,
    new_axis_mask: Any = (),
    shrink_axis_mask: Any = (),
    ellipsis_mask: Any = (),
) -> Tensor:
    def is_set(mask: Any, k: int) -> bool:
        return any(listed(mask)[k : k + 1])

    if any(map(is_traced, (*starts, *stops))):
        raise UnsupportedError("its ends depend on the data, but must follow from shapes alone")
    x, entries = arrays.sizable(x, *starts, *stops), range(len(starts))
    takes_axis = [not is_set(ellipsis_mask, k) and not is_set(new_axis_mask, k) for k in entries]
    key: list[Any] = []
    axis = 0
    for k in entries:
        start = None if is_set(begin_mask, k) else starts[k]
        stop = None if is_set(end_mask, k) else stops[k]
        if is_set(ellipsis_mask, k):
            key.append(...)
            axis = x.ndim - sum(takes_axis[k:])
        elif is_set(new_axis_mask, k):
            key.append(None)
        elif is_set(shrink_axis_mask, k):
            key.append(start or 0)
        else:
            key.append(arrays.slice_within(x.shape[axis], start, stop, steps[k] if steps else 1))
        axis += takes_axis[k]
    return x[tuple(key)]


@_layer("Broadcast", ["axes"], sizes=["shape"])
def _broadcast(x: Tensor, shape: Any, axes: Any = None, *, mode: str = "numpy") -> Tensor:
    """In the explicit mode, which opset 1 calls "none", `axes` has the place of each axis of `x`."""
    if choice("mode", mode, {"numpy": False, "bidirectional": False, "explicit": True, "none": True}):
        extents = dict(zip(listed(axes), x.shape, strict=False))
        x = x.reshape([extents.get(axis, 1) for axis in range(len(shape))])
    return arrays.expand(x, shape)


@_layer("Pad", ["before", "after"])
def _pad(x: Tensor, before: list[int], after: list[int], value: Tensor = None, *, pad_mode: str) -> Tensor:
    mode = choice("pad_mode", pad_mode, {name: name for name in ("constant", "edge", "reflect", "symmetric")})
    # Unlike ONNX, OpenVINO mirrors and repeats what a negative width then crops.
    pairs = list(zip(before, after, strict=True))
    padded = arrays.pad(x, [(max(first, 0), max(last, 0)) for first, last in pairs], mode, value)
    return arrays.pad(padded, [(min(first, 0), min(last, 0)) for first, last in pairs])
