"""The transposes of `matmul` and `conv`, which are again `matmul` and `conv` nodes."""

from fusecl.ir import build
from fusecl.ir.axes import merged, moved, split, swapped
from fusecl.ir.graph import Node
from fusecl.ir.region import Shape
from fusecl.ir.sizes import is_size, typical
from fusecl.ir.window import Window
from fusecl.tracer.nn.convolution import _conv_by_phases
from fusecl.tracer.transforms.algebra import sum_to
from fusecl.tracer.transforms.expansions import windows_of

_PARTIAL_SUMS = 1 << 17
"""The elements of partial sums that a filter's gradient may use, to have work for every core."""


def _is_transposed(x: Node) -> bool:
    return x.op == "view" and x.attrs["region"].steps[-2][-1:] == (1,)


def _product_like(operand: Node, left: Node, right: Node) -> Node:
    """`left @ right`, summed over the batch axes that `operand` lacks, and stored as `operand` is."""
    if operand.ndim == 2 < left.ndim and left.shape[:-2] == right.shape[:-2]:
        batch = left.ndim - 2
        left, right = merged(moved(left, batch, 0), 1, batch + 1), merged(right, 0, batch + 1)
    if _is_transposed(operand):
        return sum_to(swapped(build.make("matmul", swapped(right), swapped(left))), operand.shape)
    return sum_to(build.make("matmul", left, right), operand.shape)


def matmul(node: Node, ct: Node, position: int) -> Node:
    a, b = node.inputs
    return _product_like(b, swapped(a), ct) if position else _product_like(a, ct, swapped(b))


def _filter_gradient(x: Node, w: Node, ct: Node, window: Window, groups: int) -> Node:
    """Patches times cotangents. As a convolution it would have a huge filter and next to no outputs."""
    batch, rank = x.shape[0], len(window.size)
    divisors = [1] if is_size(batch) else [n for n in range(1, batch + 1) if batch % n == 0]
    parts = (
        batch
        if is_size(batch) and typical(batch * w.size) <= _PARTIAL_SUMS
        else max(n for n in divisors if n == 1 or n * w.size <= _PARTIAL_SUMS)
    )

    def by_part_and_group(array: Node) -> Node:
        """`(part, group, channel, example, *spatial)`."""
        grouped = split(array, 1, (groups, array.shape[1] // groups))
        return moved(split(grouped, 0, (parts, batch // parts)), 1, 3)

    places = range(3, 4 + rank)
    patches = by_part_and_group(windows_of(x, window, 0))
    patches = build.transpose(patches, (0, 1, 2, *range(places.stop, patches.ndim), *places))
    rows = merged(merged(patches, 2, rank + 1), 3, rank + 1)
    columns = swapped(merged(by_part_and_group(ct), 3, rank + 1))
    sums = build.make("matmul", rows, columns)
    return build.reshape(swapped(sum_to(sums, sums.shape[1:])), w.shape)


def input_gradient(ct: Node, w: Node, window: Window, groups: int, spatial: Shape) -> Node:
    start = tuple(before for before, _ in window.padding)
    return _conv_by_phases(ct, w, groups, window.stride, window.dilation, start, spatial)


def conv(node: Node, ct: Node, position: int) -> Node:
    (x, w), window, groups = node.inputs, node.attrs["window"], node.attrs["groups"]
    if position:
        return _filter_gradient(x, w, ct, window, groups)
    return input_gradient(ct, w, window, groups, x.shape[2:])
