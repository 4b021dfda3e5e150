"""How a tensor's logical elements are ordered in memory. Every kernel addresses through this."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusecl.ir.errors import IndexingError, LayoutError
from fusecl.ir.index import ZERO, Expr, Index, flatten, unflatten

_ORDERS = {
    "C": (0,),
    "NC": (0, 1),
    "CHW": (0, 1, 2),
    "NCHW": (0, 1, 2, 3),
    "bfyx": (0, 1, 2, 3),
    "NHWC": (0, 2, 3, 1),
    "byxf": (0, 2, 3, 1),
    "yxfb": (2, 3, 1, 0),
    "NCDHW": (0, 1, 2, 3, 4),
    "NDHWC": (0, 2, 3, 4, 1),
}
_CHANNEL_BLOCKS = {f"b_fs_yx_fsv{block}": block for block in (4, 8, 16, 32)}


def _integers(values: Sequence[int], what: str) -> tuple[int, ...]:
    try:
        result = tuple(map(operator.index, values))
    except TypeError:
        raise LayoutError(f"{what} must be a sequence of integers, not {values!r}") from None
    if any(value < 0 for value in result):
        raise LayoutError(f"{what} must not be negative, but are {result}")
    return result


@dataclass(frozen=True)
class BlockingDesc:
    """Storage as a C-ordered array of shape `block_dims`, whose axis `k` walks logical axis `order[k]`.

    A logical axis that appears again is split into blocks, the later appearance being the inner part.
    """

    block_dims: tuple[int, ...]
    order: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "block_dims", _integers(self.block_dims, "block dims"))
        object.__setattr__(self, "order", _integers(self.order, "the axes of an order"))
        if len(self.block_dims) != len(self.order):
            raise LayoutError(f"block dims {self.block_dims} and order {self.order} differ in length")
        if set(self.order) != set(range(self.rank)):
            raise LayoutError(f"order {self.order} must name every axis from 0 to {max(self.order)}")

    @cached_property
    def rank(self) -> int:
        return len(set(self.order))

    @property
    def size(self) -> int:
        """Stored elements, the unused lanes of partly filled blocks included."""
        return math.prod(self.block_dims)

    @cached_property
    def _parts(self) -> list[list[int]]:
        return [[k for k, owner in enumerate(self.order) if owner == axis] for axis in range(self.rank)]

    @cached_property
    def _blocks(self) -> list[list[int]]:
        return [[self.block_dims[k] for k in parts] for parts in self._parts]

    def _offset(self, index: Sequence[Expr]) -> Expr:
        stored = [ZERO] * len(self.order)
        for expr, parts, blocks in zip(index, self._parts, self._blocks, strict=True):
            for k, digit in zip(parts, unflatten(expr, blocks), strict=True):
                stored[k] = digit
        return flatten(stored, self.block_dims)


def offset_of(blocking: BlockingDesc, index: Sequence[Expr]) -> Expr:
    """The position in storage of a logical index."""
    return blocking._offset(index)


def logical_index(blocking: BlockingDesc, stored: Sequence[Expr]) -> Index:
    """The logical index of an index into `block_dims`."""
    pairs = zip(blocking._parts, blocking._blocks, strict=True)
    return tuple(flatten([stored[k] for k in parts], blocks) for parts, blocks in pairs)


def blocked(dims: Sequence[int], order: Sequence[int], blocks: Sequence[int] = ()) -> BlockingDesc:
    """The blocking of `dims` in `order`, where `blocks` sizes each repeated axis, left to right."""
    sizes, remaining = [0] * len(order), list(blocks)
    outer = list(dims)
    for k in reversed(range(len(order))):
        axis = order[k]
        sizes[k] = remaining.pop() if axis in order[:k] else outer[axis]
        outer[axis] = -(-outer[axis] // max(sizes[k], 1))
    return BlockingDesc(tuple(sizes), tuple(order))


def plain(dims: Sequence[int]) -> BlockingDesc:
    return BlockingDesc(tuple(dims), tuple(range(len(dims))))


def channel_blocked(dims: Sequence[int], block: int) -> BlockingDesc:
    return blocked(dims, (*range(len(dims)), 1), (block,))


def with_dims(blocking: BlockingDesc, dims: Sequence[int]) -> BlockingDesc:
    """The same order and block sizes, for other dims of the same rank."""
    order = blocking.order
    return blocked(dims, order, [n for k, n in enumerate(blocking.block_dims) if order[k] in order[:k]])


def stores_alike(first: BlockingDesc, second: BlockingDesc) -> bool:
    """Whether two blockings of the same dims put every element in the same place."""

    def walk(blocking: BlockingDesc) -> list[tuple[int, int]]:
        runs: list[tuple[int, int]] = []
        for axis, extent in zip(blocking.order, blocking.block_dims, strict=True):
            if runs and runs[-1][0] == axis:
                runs[-1] = (axis, runs[-1][1] * extent)
            elif extent != 1:
                runs.append((axis, extent))
        return runs

    return walk(first) == walk(second)


def rank_of(name: str) -> int:
    """The rank that a named layout stores."""
    if not isinstance(name, str) or (name not in _ORDERS and name not in _CHANNEL_BLOCKS):
        raise LayoutError(f"unknown layout {name!r}; the names are {', '.join([*_ORDERS, *_CHANNEL_BLOCKS])}")
    return len(_ORDERS.get(name, _ORDERS["NCHW"]))


def resolve(layout: str | BlockingDesc, dims: Sequence[int]) -> BlockingDesc:
    """The blocking that a user's layout gives to `dims`, checked."""
    dims = tuple(dims)
    rank = layout.rank if isinstance(layout, BlockingDesc) else rank_of(layout)
    if rank != len(dims):
        raise LayoutError(f"layout {layout} has rank {rank}, but dims {dims} have rank {len(dims)}")
    if isinstance(layout, str):
        if layout in _ORDERS:
            return blocked(dims, _ORDERS[layout])
        return channel_blocked(dims, _CHANNEL_BLOCKS[layout])
    if 0 in layout.block_dims and 0 not in dims:
        raise LayoutError(f"{layout} stores nothing, but dims {dims} are not empty")
    if (fitting := with_dims(layout, dims)) != layout:
        raise LayoutError(f"{layout} does not fit dims {dims}, which need block dims {fitting.block_dims}")
    return layout


def name_of(blocking: BlockingDesc) -> str:
    for name, order in _ORDERS.items():
        if order == blocking.order:
            return name
    name = f"b_fs_yx_fsv{blocking.block_dims[-1]}" if blocking.order == (0, 1, 2, 3, 1) else ""
    return name if name in _CHANNEL_BLOCKS else "blocked"


def pack(array: NDArray[Any], blocking: BlockingDesc) -> NDArray[Any]:
    """`array` in storage order, with zeros in the unused lanes."""
    padding = [(0, math.prod(b) - n) for b, n in zip(blocking._blocks, array.shape, strict=True)]
    if any(after for _, after in padding):
        array = np.pad(array, padding)
    split = array.reshape([n for blocks in blocking._blocks for n in blocks])
    return np.asarray(split.transpose(np.argsort([k for p in blocking._parts for k in p])), order="C")


def unpack(stored: NDArray[Any], blocking: BlockingDesc, dims: Sequence[int]) -> NDArray[Any]:
    """The inverse of `pack`: a view where strides can express it."""
    split = stored.reshape(blocking.block_dims).transpose([k for parts in blocking._parts for k in parts])
    padded = split.reshape([math.prod(blocks) for blocks in blocking._blocks])
    used: Any = (*(slice(n) for n in dims), ...)
    return padded[used]


class TensorDesc:
    """A tensor's dtype, logical dims and layout. With neither dims nor layout, an empty `NCHW` one."""

    __slots__ = ("_blocking", "_dims", "_dtype", "_name")

    def __init__(
        self,
        dtype: DTypeLike = np.float32,
        dims: Sequence[int] | None = None,
        layout: str | BlockingDesc | None = None,
    ) -> None:
        self._dtype = np.dtype(dtype)
        if dims is None and isinstance(layout, BlockingDesc):
            dims = [math.prod(blocks) for blocks in layout._blocks]
        if dims is None:
            self._name = "NCHW" if layout is None else str(layout)
            rank_of(self._name)
            self._dims: tuple[int, ...] = ()
            self._blocking = plain(())
            return
        self._dims = _integers(dims, "dims")
        self._blocking = plain(self._dims) if layout is None else resolve(layout, self._dims)
        self._name = layout if isinstance(layout, str) else name_of(self._blocking)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def dims(self) -> tuple[int, ...]:
        return self._dims

    @property
    def layout(self) -> str:
        """The layout's name, or "blocked" if it has none."""
        return self._name

    @property
    def blocking(self) -> BlockingDesc:
        return self._blocking

    def offset(self, logical_flat_index: int) -> int:
        """The position in storage of the element that `array.flat[logical_flat_index]` names."""
        if not 0 <= logical_flat_index < math.prod(self._dims):
            raise IndexingError(f"index {logical_flat_index} is out of range for dims {self._dims}")
        position = ZERO + operator.index(logical_flat_index)
        return offset_of(self._blocking, unflatten(position, self._dims)).constant

    def _key(self) -> tuple[object, ...]:
        return self._dtype, self._dims, self._blocking, _ORDERS.get(self._name, self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorDesc) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        layout = self._blocking if self._name == "blocked" else self._name
        return f"TensorDesc({self._dtype.name!r}, {self._dims}, {layout!r})"
