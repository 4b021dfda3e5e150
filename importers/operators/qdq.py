"""Where both factors of a product are dequantised, multiplies the integers and scales the sums."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusecl.importers.arrays import Tensor, along, cast, widened
from fusecl.importers.graph import Step
from fusecl.importers.narrow import Narrow
from fusecl.importers.operators.products import scaled_sum
from fusecl.importers.operators.quantization import conv_integer, matmul_integer

_MAX_TERMS = 2**31 // 255**2
"""The longest sum of products that cannot overflow int32."""


class _Factor(NamedTuple):
    values: Tensor
    scale: Tensor
    zero_point: Tensor
    axis: int

    def is_bytes(self, free_axis: int | None = None) -> bool:
        """Whether it is 8-bit, with a scale that varies at most along an axis that is not summed over."""
        if self.values.dtype.itemsize != 1 or self.values.ndim < 2:
            return False
        is_free = free_axis is not None and (self.axis - free_axis) % self.values.ndim == 0
        return self.scale.size == 1 or is_free


def _scaled(sums: Tensor, x: _Factor, w: _Factor, axis: int) -> Tensor:
    return cast(sums, np.float32) * along(widened(x.scale) * widened(w.scale), axis, sums.ndim)


def _conv(x: _Factor, w: _Factor, bias: Tensor = None, **options: Any) -> Tensor | None:
    if not (x.is_bytes() and w.is_bytes(0) and w.values.size <= _MAX_TERMS * w.values.shape[0]):
        return None
    result = _scaled(conv_integer(x.values, w.values, x.zero_point, w.zero_point, **options), x, w, 1)
    return result if bias is None else result + along(bias, 1, result.ndim)


def _gemm(
    a: _Factor,
    b: _Factor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor | None:
    if not (a.is_bytes() and b.is_bytes(-2 if transB else -1)):
        return None
    left, right = a.values.mT if transA else a.values, b.values.mT if transB else b.values
    if left.shape[-1] > _MAX_TERMS:
        return None
    return scaled_sum(
        _scaled(matmul_integer(left, right, a.zero_point, b.zero_point), a, b, -1), c, alpha, beta
    )


_PRODUCTS: dict[str, Callable[..., Tensor | None]] = {"Conv": _conv, "Gemm": _gemm, "MatMul": _gemm}
"""Each gives None if its factors do not allow an integer product."""


def _run(
    op_type: str,
    attributes: Mapping[str, Any],
    axes: Sequence[int],
    on_floats: Callable[..., Sequence[Tensor]],
    *values: Tensor,
) -> Sequence[Tensor]:
    if any(isinstance(x, Narrow) for x in values):
        return on_floats(*values[6:])
    left, right, operands = _Factor(*values[:3], axes[0]), _Factor(*values[3:6], axes[1]), values[6:]  # type: ignore[call-arg]
    result = _PRODUCTS[op_type](left, right, *operands[2:], **attributes)
    return on_floats(*operands) if result is None else [cast(result, operands[0].dtype)]


def on_integers(
    op_type: str,
    step: Step,
    attributes: Mapping[str, Any],
    dequantizers: Mapping[str, tuple[Sequence[str], Mapping[str, Any]]],
) -> Step:
    """`step`, or its 8-bit form. `dequantizers` has the inputs and attributes of those nodes, by output."""
    sources = [dequantizers[name] for name in step.inputs[:2] if name in dequantizers]
    if op_type not in _PRODUCTS or len(sources) < 2 or any(given.get("block_size") for _, given in sources):
        return step
    axes = [given.get("axis", 1) for _, given in sources]
    run = functools.partial(_run, op_type, attributes, axes, step.run)
    quantized = [name for inputs, _ in sources for name in (*inputs, "")[:3]]
    return dataclasses.replace(step, inputs=[*quantized, *step.inputs], run=run)
