"""Discrete Fourier transforms along one axis: as they are traced, and as one kernel computes them."""

import enum
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.graph import DType, Node
from fusecl.ir.index import ZERO, Index
from fusecl.ir.primitives.registry import Kind, Placement, Read, Type, Value, primitive, require
from fusecl.ir.region import Shape


class Domain(enum.StrEnum):
    """A real signal of `n` elements has a half spectrum of `n // 2 + 1`."""

    COMPLEX = "complex"
    TO_HALF = "to_half"
    FROM_HALF = "from_half"


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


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


def _stockham_type(
    re: Node, im: Node, table: Node, *, axis: int, radices: tuple[int, ...], domain: Domain, **_: object
) -> Type:
    length = math.prod(radices)
    require(re.dtype.kind == "f" and (re.dtype, re.shape) == (im.dtype, im.shape), "the parts are alike")
    require(re.shape[axis] <= length + (domain is Domain.FROM_HALF), "the operand is not too long")
    return re.dtype, (*with_length(re.shape, axis, length + (domain is Domain.TO_HALF)), 2)


def _stockham_reads(node: Node, index: Index) -> list[Read]:
    re, im, _ = node.inputs
    axis = node.attrs["axis"]
    # Fusion counts evaluations by the index, and there are none for the zeros that follow the operand.
    is_padded = 2 * re.shape[axis] <= node.shape[axis]
    place = (*index[:axis], *[ZERO] * (re.ndim - axis)) if is_padded else index[:-1]
    return [(re, place), (im, place)]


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
    *,
    axis: int,
    radices: tuple[int, ...],
    sign: int,
    domain: Domain,
    scale: float,
) -> Value:
    """An `fft` of as many complex elements as the radices multiply to, with a last axis of (real, imag).

    A real signal is twice as long. Its even elements are the real parts, and its odd ones the imaginary.
    """
    length, x = math.prod(radices) * (1 if domain is Domain.COMPLEX else 2), np.stack([re, im], -1)
    x = np.moveaxis(x, axis, -2).copy()
    x = x.reshape(*x.shape[:-2], -1)
    x = x if domain is Domain.TO_HALF else x.view(np.result_type(x, np.complex64))
    y = np.ascontiguousarray(_transformed(x, -1, length, sign, domain, scale)).view(re.dtype)
    return np.moveaxis(y.reshape(*y.shape[:-1], -1, 2), -2, axis)
