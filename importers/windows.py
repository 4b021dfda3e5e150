"""From a file's description of a convolution or a pooling to `nn`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fusecl import nn
from fusecl.importers.arrays import Tensor, checked_shape, choice
from fusecl.importers.errors import ModelError

Ints = list[int] | None


@dataclass(frozen=True)
class Window:
    size: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: list[tuple[int, int]]

    @classmethod
    def over(
        cls,
        x: Tensor,
        size: Sequence[int],
        strides: Sequence[int] | None,
        dilations: Sequence[int] | None,
        pads: Sequence[int] | None,
        auto_pad: str,
    ) -> "Window":
        """`pads` has the widths before each spatial axis, and then those after."""
        rank = x.ndim - 2
        strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
        if (len(size), len(strides), len(dilations), len(pads)) != (rank, rank, rank, 2 * rank):
            raise ModelError(
                f"kernel {list(size)}, strides {strides}, dilations {dilations} and pads {pads} do not all "
                f"fit an input of shape {x.shape}"
            )
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            axes = zip(x.shape[2:], size, strides, dilations, strict=True)
            totals = [
                max((n - 1) // step * step + (taps - 1) * gap + 1 - n, 0) for n, taps, step, gap in axes
            ]
            padding = [(total // 2, total - total // 2) for total in totals]
            padding = padding if auto_pad == "SAME_UPPER" else [(after, before) for before, after in padding]
        else:
            given = list(zip(pads[:rank], pads[rank:], strict=True))
            padding = choice("auto_pad", auto_pad, {"NOTSET": given, "VALID": [(0, 0)] * rank})
        padded = [n + sum(pair) for n, pair in zip(x.shape[2:], padding, strict=True)]
        checked_shape([*x.shape[:2], *padded], x.dtype)
        return cls(size, strides, dilations, padding)

    def of_rank(self, *functions: Any) -> Any:
        return choice("the number of spatial axes", len(self.size), dict(enumerate(functions, start=1)))

    def conv(self, x: Tensor, w: Tensor, bias: Tensor, groups: int) -> Tensor:
        conv = self.of_rank(nn.conv1d, nn.conv2d, nn.conv3d)
        return conv(x, w, bias, self.strides, self.padding, self.dilations, groups)

    def max_pool(self, x: Tensor, ceil_mode: bool, with_indices: bool = False) -> Any:
        pool = self.of_rank(nn.max_pool1d, nn.max_pool2d, nn.max_pool3d)
        return pool(x, self.size, self.strides, self.padding, self.dilations, ceil_mode, with_indices)

    def avg_pool(self, x: Tensor, ceil_mode: bool, count_padding: bool, divisor: int | None = None) -> Tensor:
        pool = self.of_rank(nn.avg_pool1d, nn.avg_pool2d, nn.avg_pool3d)
        options = self.size, self.strides, self.padding, ceil_mode, count_padding, divisor
        return pool(x, *options, dilation=self.dilations)
