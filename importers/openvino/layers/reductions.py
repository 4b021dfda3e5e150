"""Reductions, running totals, and selections of elements."""

from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers.arrays import Tensor, indexable, listed, single
from fusecl.importers.extents import is_from_data
from fusecl.importers.openvino.layers.registry import IndexType, layer, shared
from fusecl.importers.operators import reductions, selection
from fusecl.ir.sizes import least, on_device


def distinct_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """An axis may be named twice."""
    return tuple(sorted(set(normalize_axis_tuple(listed(axes), rank, allow_duplicate=True))))


def _register_reduction(kind: str, name: str) -> None:
    @layer(kind, static=["axes"], widen=True)
    def reduce(x: Tensor, axes: Any, *, keep_dims: bool = False) -> Tensor:
        return shared(name)(x, distinct_axes(axes, x.ndim), keepdims=keep_dims, noop_with_empty_axes=True)


for _name in ("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"):
    _register_reduction(_name, _name)
_register_reduction("ReduceLogicalAnd", "ReduceMin")
_register_reduction("ReduceLogicalOr", "ReduceMax")


@layer("CumSum", static=["axis"], widen=True)
def cum_sum(x: Tensor, axis: Any = 0, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return shared("CumSum")(x, axis, exclusive=exclusive, reverse=reverse)


@layer("TopK", sizes=["k"])
def top_k(
    x: Tensor,
    k: Any,
    *,
    axis: int,
    mode: Literal["max", "min"],
    sort: Literal["value", "index", "none"],
    stable: bool = False,
    index_element_type: IndexType = "i32",
) -> tuple[Tensor, Tensor]:
    """Always stable. A `k` past the axis takes all of it."""
    k, extent = single(k), x.shape[axis]
    is_open = is_from_data(k) or is_from_data(extent)
    k = np.minimum(on_device(k), on_device(extent)) if is_open else least(k, extent)
    values, places = reductions.top_k(x, k, axis=axis, largest=mode == "max")
    if sort != "index":
        return values, places
    places = np.sort(places, axis)
    return np.take_along_axis(indexable(x, places), places, axis), places


@layer("NonZero")
def non_zero(x: Tensor, *, output_type: IndexType = "i64") -> Tensor:
    return selection.non_zero(x if x.ndim else x[None])


@layer("Unique", static=["axis"])
def unique(
    x: Tensor,
    axis: Any = None,
    *,
    sorted: bool = True,
    index_element_type: IndexType = "i64",
    count_element_type: IndexType = "i64",
) -> tuple[Tensor, ...]:
    return selection.unique(x, axis=single(axis), sorted=sorted)


@layer("Bucketize")
def bucketize(
    x: Tensor, edges: Tensor, *, with_right_bound: bool = True, output_type: IndexType = "i64"
) -> Tensor:
    return np.searchsorted(indexable(edges, x), x, "left" if with_right_bound else "right")
