"""Discrete Fourier transforms along one axis: as they are traced, and as one kernel computes them."""

import enum
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir.graph import DType, Graph, Node
from fusecl.ir.index import ZERO, Index
from fusecl.ir.interpreter import interpret
from fusecl.ir.primitives.registry import Kind, Placement, Read, Type, Value, primitive, require
from fusecl.ir.region import Shape


class Domain(enum.StrEnum):
    """A real signal of `n` elements has a half spectrum of `n // 2 + 1`."""

    COMPLEX = "complex"
    TO_HALF = "to_half"
    FROM_HALF = "from_half"


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return tuple(length if k == axis else n for k, n in enumerate(shape))


def length_along(shape: Shape, axis: int) -> int:
    """An axis just past the last has one element."""
    return (*shape, 1)[axis]


def roots(turns: Any, n: int, sign: int, dtype: DType) -> Value:
    """`exp(sign * 2j * pi * turns / n)`, with more digits than `dtype` has."""
    wide = np.longdouble if np.finfo(dtype).bits > 32 else np.float64
    # Taking out the nearest quarter turn keeps the angle small, and makes the roots on the axes exact.
    quarters, rest = np.divmod(4 * np.asarray(turns, np.int64) + n // 2, n)
    angle = (rest - n // 2).astype(wide) * (sign * np.arccos(wide(0)) / n)
    return np.array([1, sign * 1j, -1, -sign * 1j])[quarters % 4] * (np.cos(angle) + 1j * np.sin(angle))


def _transformed(x: Value, axis: int, length: int, sign: int, domain: Domain, scale: float) -> Value:
    forward, inverse = (np.fft.fft, np.fft.ifft) if domain is Domain.COMPLEX else (np.fft.rfft, np.fft.irfft)
    y = forward(x, length, axis) if sign < 0 else inverse(x, length, axis, norm="forward")
    return y if scale == 1 else y * scale


def _fft_type(x: Node, *, axis: int, length: int, sign: int, domain: Domain, scale: float) -> Type:
    require((x.dtype.kind == "f") == (domain is Domain.TO_HALF), "only a real transform takes real values")
    require(domain in (Domain.COMPLEX, Domain.TO_HALF if sign < 0 else Domain.FROM_HALF), "the sign fits")
    if domain is Domain.TO_HALF:
        return np.result_type(x.dtype, np.complex64), with_length(x.shape, axis, length // 2 + 1)
    return x.dtype if domain is Domain.COMPLEX else np.finfo(x.dtype).dtype, with_length(
        x.shape, axis, length
    )


@primitive("fft", Kind.OTHER, _fft_type, placement=Placement.OWN_KERNEL, needs_host=True, title="FFT")
def _fft(x: Value, *, axis: int, length: int, sign: int, domain: Domain, scale: float) -> Value:
    """Zeros follow a signal that is shorter than `length`. A half spectrum is given whole."""
    return _transformed(x, axis, length, sign, domain, scale)


def twiddle_table(radices: Sequence[int], sign: int, domain: Domain, dtype: DType) -> Value:
    """Rows of (real, imag). Each stage after the first has `[radix - 1, span]`, and then come a real
    transform's. A stage's span is the product of the radices before it."""
    spans = list(itertools.accumulate(radices, lambda a, b: a * b))
    parts = [
        roots(np.outer(range(1, radix), range(span)).ravel(), span * radix, sign, dtype)
        for span, radix in zip(spans, radices[1:], strict=False)
    ]
    count = 1 if domain is Domain.COMPLEX else spans[-1] // 2 + 1
    table = np.concatenate([*parts, roots(np.arange(count), 2 * spans[-1], sign, dtype)])
    return np.stack([table.real, table.imag], -1).astype(np.finfo(dtype).dtype)


@dataclass(frozen=True)
class Epilogue:
    """What a kernel stores for each element: a graph of scalars, from its two parts and further operands."""

    graph: Graph

    def __repr__(self) -> str:
        return f"({', '.join(x.op for x in self.graph.nodes if x.inputs)})"


def _stockham_type(
    re: Node,
    im: Node,
    table: Node,
    *others: Node,
    axis: int,
    radices: tuple[int, ...],
    domain: Domain,
    kept: int,
    epilogue: Epilogue | None = None,
    **_: object,
) -> Type:
    length, shape = math.prod(radices), with_length(re.shape, axis, kept)
    require(re.dtype.kind == "f" and (re.dtype, re.shape) == (im.dtype, im.shape), "the parts are alike")
    require(
        length_along(re.shape, axis) <= length + (domain is Domain.FROM_HALF), "the operand is not too long"
    )
    require(kept <= length + (domain is Domain.TO_HALF), "the result is not too long")
    require(all(x.shape == shape for x in others), "an epilogue's operands have the result's shape")
    stored = list(epilogue.graph.outputs.values()) if epilogue else [re, im]
    return stored[0].dtype, (*shape, 2) if stored[1:] else shape


def _stockham_reads(node: Node, index: Index) -> list[Read]:
    re, im, _, *others = node.inputs
    axis, index = node.attrs["axis"], index[: re.ndim]
    # Fusion counts evaluations by the index, and there are none for the zeros that follow the operand.
    is_padded = 2 * length_along(re.shape, axis) <= node.attrs["kept"]
    place = (*index[:axis], *[ZERO] * (re.ndim - axis)) if is_padded else index
    return [(re, place), (im, place), *((x, index) for x in others)]


@primitive(
    "stockham",
    Kind.OTHER,
    _stockham_type,
    reads=_stockham_reads,
    random_access=(2,),
    placement=Placement.OWN_KERNEL,
    writes_anywhere=True,
    needs_host=True,
    cost=16,
    title="FFT",
    shown_as="fft",
)
def _stockham(
    re: Value,
    im: Value,
    table: Value,
    *others: Value,
    axis: int,
    radices: tuple[int, ...],
    sign: int,
    domain: Domain,
    scale: float,
    kept: int,
    epilogue: Epilogue | None = None,
) -> Value:
    """An `fft` of as many complex elements as the radices multiply to, with a last axis of (real, imag).

    Only the first `kept` results are stored, and without that axis if the epilogue gives one value.
    A real signal is twice as long. Its even elements are the real parts, and its odd ones the imaginary.
    """
    length, x = math.prod(radices) * (1 if domain is Domain.COMPLEX else 2), np.stack([re, im], -1)
    x = np.moveaxis(x, axis, -2).copy() if axis < re.ndim else x[..., None, :]
    x = x.reshape(*x.shape[:-2], -1)
    x = x if domain is Domain.TO_HALF else x.view(np.result_type(x, np.complex64))
    y = np.ascontiguousarray(_transformed(x, -1, length, sign, domain, scale)).view(re.dtype)
    shape = with_length(re.shape, axis, kept)
    parts = [np.moveaxis(y[..., k : 2 * kept : 2], -1, axis).reshape(shape) for k in range(2)]
    stored = list(interpret(epilogue.graph, [*parts, *others]).values()) if epilogue else parts
    stored = [np.broadcast_to(x, shape) for x in stored]
    return np.stack(stored, -1) if stored[1:] else stored[0]
