"""How each primitive runs on a whole batch. A batched node has the batch as an extra first axis."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fusecl.ir import build
from fusecl.ir.axes import merged, moved, split, swapped
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import Node
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives import PRIMITIVES, Kind
from fusecl.ir.region import Region


class Lanes(NamedTuple):
    """A value for each member of the batch, or one that all share."""

    node: Node
    is_batched: bool

    def spread(self, size: int) -> Node:
        return self.node if self.is_batched else build.broadcast(self.node, (size, *self.node.shape))

    def aligned(self, rank: int) -> Node:
        """Ready to broadcast against batched values whose members have `rank` axes."""
        if not self.is_batched:
            return self.node
        return split(self.node, 0, (self.node.shape[0], *[1] * (rank + 1 - self.node.ndim)))


def _elementwise(node: Node, size: int, *operands: Lanes) -> Node:
    return build.make(node.op, *(x.aligned(node.ndim) for x in operands), **node.attrs)


def _reorder(node: Node, size: int, x: Lanes) -> Node:
    to = node.attrs["to"]
    stacked = BlockingDesc((size, *to.block_dims), (0, *(axis + 1 for axis in to.order)))
    return build.reorder(x.node, **{**node.attrs, "to": stacked})


def _region(node: Node, size: int) -> Region:
    region = node.attrs["region"]
    steps = ((1, *[0] * len(region.start)), *((0, *step) for step in region.steps))
    return Region((size, *region.shape), (0, *region.start), steps)


def _update(node: Node, size: int, base: Lanes, value: Lanes) -> Node:
    return build.update(base.spread(size), value.spread(size), _region(node, size))


def _reduce(node: Node, size: int, x: Lanes) -> Node:
    return build.reduce(x.node, node.attrs["combine"], [axis + 1 for axis in node.attrs["axes"]])


def _accumulate(node: Node, size: int, x: Lanes) -> Node:
    return build.make("accumulate", x.node, combine=node.attrs["combine"], axis=node.attrs["axis"] + 1)


def _more_images(node: Node, size: int, x: Lanes, *shared: Lanes) -> Node:
    result = build.make(node.op, merged(x.node, 0), *(w.node for w in shared), **node.attrs)
    return split(result, 0, (size, node.shape[0]))


def _conv(node: Node, size: int, x: Lanes, w: Lanes) -> Node:
    if not w.is_batched:
        return _more_images(node, size, x, w)
    window, groups = node.attrs["window"], node.attrs["groups"]
    if x.is_batched:
        images = merged(moved(x.node, 0, 1), 1)
        sums = build.make("conv", images, merged(w.node, 0), window=window, groups=groups * size)
        return moved(split(sums, 1, (size, node.shape[1])), 1, 0)
    each = node.shape[1] // groups
    filters = merged(moved(split(w.node, 1, (groups, each)), 0, 1), 0, 3)
    sums = build.make("conv", x.node, filters, window=window, groups=groups)
    return merged(moved(split(sums, 1, (groups, size, each)), 2, 0), 2)


def _one_product(rows: Node, matrix: Node) -> Node:
    return split(build.make("matmul", merged(rows, 0, rows.ndim - 1), matrix), 0, rows.shape[:-1])


def _matmul(node: Node, size: int, a: Lanes, b: Lanes) -> Node:
    # Many vectors against one matrix fill the tiles of a single product.
    if not b.is_batched and b.node.ndim == 2:
        return _one_product(a.node, b.node)
    if not a.is_batched and a.node.ndim == 2 and node.shape[-1] == 1:
        return swapped(_one_product(swapped(b.node), swapped(a.node)))
    return _elementwise(node, size, a, b)


def _indices(size: int, rank: int, indices: Sequence[Lanes]) -> list[Node]:
    return [build.iota((size, *[1] * rank), 0), *(index.aligned(rank) for index in indices)]


def _gather(node: Node, size: int, x: Lanes, *indices: Lanes) -> Node:
    return build.make("gather", x.node, *_indices(size, node.ndim, indices)[0 if x.is_batched else 1 :])


def _scatter(node: Node, size: int, base: Lanes, value: Lanes, *indices: Lanes) -> Node:
    operands = _indices(size, node.inputs[1].ndim, indices)
    return build.make("scatter", base.spread(size), value.spread(size), *operands, **node.attrs)


def _compact(node: Node, size: int, x: Lanes, flags: Lanes) -> Node:
    if flags.is_batched:
        return _gather(node, size, x, Lanes(build.make("argsort", build.make("invert", flags.node)), True))
    return _gather(node, size, x, Lanes(build.make("compact", build.iota(node.shape, 0), flags.node), False))


def _fourier(node: Node, size: int, *operands: Lanes) -> Node:
    """For `stockham` too, whose table all members share."""
    inputs = (
        x.node if k in PRIMITIVES[node.op].random_access else x.spread(size) for k, x in enumerate(operands)
    )
    return build.make(node.op, *inputs, **{**node.attrs, "axis": node.attrs["axis"] + 1})


def _count(node: Node, size: int, count: Lanes) -> Node:
    raise UnsupportedError(
        f"{node.source}: this length depends on the data, and so may differ within a batch. Keep the full "
        "shape: np.where(mask, x, fill), x[mask] = value, or a reduction like x[mask].sum()"
    )


RULES: dict[str, Callable[..., Node]] = {
    **{op: _elementwise for op, primitive in PRIMITIVES.items() if primitive.kind is Kind.ELEMENTWISE},
    "argsort": lambda node, size, x: build.make("argsort", x.node),
    "compact": _compact,
    "count": _count,
    "fft": _fourier,
    "known_derivative": lambda node, size, *xs: build.make(
        node.op, *(x.spread(size) for x in xs), **node.attrs
    ),
    "reorder": _reorder,
    "view": lambda node, size, x: build.view(x.node, _region(node, size)),
    "reshape": lambda node, size, x: build.reshape(x.node, (size, *node.shape)),
    "update": _update,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "pool": _more_images,
    "conv": _conv,
    "matmul": _matmul,
    "gather": _gather,
    "scatter": _scatter,
}
"""`rule(node, batch size, *operands)`, where at least one operand is batched."""
