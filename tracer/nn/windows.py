"""From the options of a convolution or a pooling to its window."""

from collections.abc import Sequence
from typing import Any

from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.region import Shape
from fusecl.ir.sizes import reaches
from fusecl.ir.window import Window
from fusecl.tracer.nn.operands import Tensor, integer

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]


def spread(value: Any, name: str, rank: int) -> tuple[Any, ...]:
    """An option as one entry for each of `rank` axes."""
    entries = tuple(value) if isinstance(value, Sequence) or getattr(value, "ndim", False) else (value,)
    if len(entries) not in (1, rank):
        raise ArgumentError(f"{name}={value!r} has {len(entries)} entries. Give one, or {rank}")
    return entries * (rank // len(entries))


def per_axis(value: Any, name: str, rank: int, least: int = 1) -> Shape:
    return tuple(integer(entry, name, least) for entry in spread(value, name, rank))


def padding_pairs(padding: Padding, rank: int) -> tuple[tuple[int, int], ...]:
    if isinstance(padding, str):
        if padding != "valid":
            raise ArgumentError(f"padding={padding!r} is not understood here. Give 'valid' or integers")
        padding = 0
    sides = (per_axis(entry, "padding", 2, least=0) for entry in spread(padding, "padding", rank))
    return tuple((before, after) for before, after in sides)


def spans(size: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True))


def make_window(spatial: Shape, size: Shape, stride: PerAxis, padding: Padding, dilation: PerAxis) -> Window:
    rank = len(spatial)
    strides, gaps = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    if isinstance(padding, str) and padding == "same":
        axes = zip(spatial, strides, spans(size, gaps), strict=True)
        totals = (max((n - 1) // step * step + span - n, 0) for n, step, span in axes)
        padding = [(total // 2, total - total // 2) for total in totals]
    window = Window(size, strides, gaps, padding_pairs(padding, rank))
    for extent, span in zip(window.padded(spatial), spans(size, gaps), strict=True):
        reaches(extent, span)  # A length that the data decide is checked by the call.
    return window


def batched(x: Tensor, rank: int) -> Tensor:
    """`x` as `(batch, channel, *spatial)`, with `rank` spatial axes."""
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[-rank:]:
        raise ShapeError(
            f"x has shape {x.shape}, but must be (batch, channel, *spatial) or (channel, *spatial) "
            f"with {rank} spatial axes, none of them empty"
        )
    return x if x.ndim == rank + 2 else x.reshape((1, *x.shape))


def batched_like(result: Tensor, x: Tensor) -> Tensor:
    """Undo `batched(x)`."""
    return result if result.ndim == x.ndim else result.reshape(result.shape[1:])
