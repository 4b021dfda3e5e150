"""Views, joining and indexing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.array_api._calls import Axes, Shape, call


def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    return tuple(call(np.broadcast_arrays, *arrays))


def broadcast_shapes(*shapes: Shape) -> Shape:
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Any, /, shape: Shape) -> Any:
    return call(np.broadcast_to, x, shape)


def concat(arrays: Sequence[Any], /, *, axis: int | None = 0) -> Any:
    return call(np.concatenate, arrays, axis=axis)


def expand_dims(x: Any, /, axis: int | tuple[int, ...] = 0) -> Any:
    return call(np.expand_dims, x, axis)


def flip(x: Any, /, *, axis: Axes = None) -> Any:
    return call(np.flip, x, axis)


def moveaxis(x: Any, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> Any:
    return call(np.moveaxis, x, source, destination)


def permute_dims(x: Any, /, axes: tuple[int, ...]) -> Any:
    return call(np.transpose, x, axes)


def repeat(x: Any, repeats: Any, /, *, axis: int | None = None) -> Any:
    return call(np.repeat, x, repeats, axis=axis)


def reshape(x: Any, /, shape: Shape, *, copy: bool | None = None) -> Any:
    return call(np.reshape, x, shape, copy=copy)


def roll(x: Any, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> Any:
    return call(np.roll, x, shift, axis=axis)


def squeeze(x: Any, /, axis: int | tuple[int, ...]) -> Any:
    return call(np.squeeze, x, axis)


def stack(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    return call(np.stack, arrays, axis=axis)


def take(x: Any, indices: Any, /, *, axis: int | None = None) -> Any:
    return call(np.take, x, indices, axis=axis)


def take_along_axis(x: Any, indices: Any, /, *, axis: int = -1) -> Any:
    return call(np.take_along_axis, x, indices, axis=axis)


def tile(x: Any, repetitions: tuple[int, ...], /) -> Any:
    return call(np.tile, x, repetitions)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return call(np.unstack, x, axis=axis)
