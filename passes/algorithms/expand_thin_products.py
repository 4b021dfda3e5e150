import numpy as np

from fusecl.ir import build
from fusecl.ir.axes import moved
from fusecl.ir.costs import NEAREST_CACHE_BYTES
from fusecl.ir.graph import Graph, Node
from fusecl.ir.spans import summed_length
from fusecl.ir.target import Target

_SMALLEST_TILE = 16
_SHORTEST_SIDE = 8


def expand_thin_products(graph: Graph, target: Target) -> Graph:
    """Write a matmul that would leave its tiles nearly empty as a product and a sum, which fuse freely."""

    def expand(_: Node, node: Node) -> Node:
        if node.op == "conv" and _is_small_layer(node, target):
            (x, w), channels = node.inputs, node.inputs[1].shape[:2]
            with build.at(node.source):
                product = build.make("matmul", build.reshape(w, channels), build.reshape(x, (channels[1], 1)))
                return build.reshape(as_sum(product), node.shape)
        if node.op != "matmul":
            return node
        (a, b), (rows, columns) = node.inputs, node.shape[-2:]
        # One row against constant weights is better off with the weights packed.
        one_row = node.size == columns and b.op != "constant"
        is_thin = one_row or 1 in (columns, a.shape[-1]) or rows * columns <= _SMALLEST_TILE
        # A GPU's tiles have 16 rows, columns and steps at least.
        is_short = not target.is_cpu and max(columns, a.shape[-1]) <= _SHORTEST_SIDE and a.dtype == node.dtype
        return as_sum(node) if is_thin or (is_short and node.size >= target.busy_items) else node

    return graph.rewrite(expand)


def _is_small_layer(conv: Node, target: Target) -> bool:
    """Whether it has one pixel, as in squeeze and excitation. As a sum, it may share a GPU's launch."""
    (x, w), is_padded = conv.inputs, any(map(any, conv.attrs["window"].padding))
    is_dense = x.size == w.shape[1] and conv.size == w.shape[0] and w.size == x.size * conv.size
    return is_dense and conv.dtype == x.dtype and not (is_padded or target.is_cpu)


def as_sum(node: Node, **attrs: bool) -> Node:
    """A matmul as a product and a sum."""
    length = summed_length(node)
    # One mask on the terms does for those on the factors, and ends the loop.
    a, b = (build.broadcast(x.inputs[1], x.shape) if length else x for x in node.inputs)
    with build.at(node.source):
        wide = "float32" if node.dtype == "float16" else node.dtype
        left = build.cast(build.reshape(a, (*a.shape, 1)), wide)
        right = build.cast(build.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:])), wide)
        terms = build.make("multiply", left, right)
        if length or "depth" in node.attrs:
            end = length or build.size(node.attrs["depth"])
            is_term = build.make("less", build.iota(terms.shape, terms.ndim - 2), end)
            terms = build.make("select", is_term, terms, build.constant(0, terms.dtype))
        return build.cast(
            build.make("reduce", terms, combine="add", axes=(terms.ndim - 2,), **attrs), node.dtype
        )


def panel_of(node: Node, target: Target) -> int | None:
    """How many columns of a matmul's weights are best stored together, if they are constant and large."""
    (a, b), panel = node.inputs, target.tile_vectors * target.loop_lanes(node.dtype.itemsize)
    is_plain = not (node.attrs or summed_length(node)) and b.op == "constant" and b.ndim == a.ndim == 2
    is_large = b.shape[-1] > panel and b.nbytes > NEAREST_CACHE_BYTES
    return panel if is_plain and is_large and b.shape[1] % panel == 0 else None


def as_sum_over_panels(node: Node, target: Target) -> Node:
    """As `as_sum`. Constant weights are stored so that a CPU reads them in order, and not down columns."""
    if not (panel := panel_of(node, target)):
        return as_sum(node, contracts=True)
    a, b = node.inputs
    panels = np.ascontiguousarray(b.attrs["value"].reshape(b.shape[0], -1, panel).swapaxes(0, 1))
    with build.at(node.source):
        sums = as_sum(build.make("matmul", a, build.constant(panels)), contracts=True)
        return build.reshape(moved(sums, 0, 1), node.shape)
