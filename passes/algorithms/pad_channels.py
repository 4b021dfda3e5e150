"""Tensor cores are fed in pieces of 16 bytes, which an image's three channels do not fill."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node
from fusecl.ir.target import Target

_LEAST_POSITIONS = 4 * LAUNCH_ELEMENTS
"""With fewer, the launch that pads the image costs more than it gains."""


def pad_channels(graph: Graph, target: Target) -> Graph:
    """Give both operands of such a convolution further channels of zeros."""

    def pad(_: Node, node: Node) -> Node:
        if node.op != "conv" or node.attrs["groups"] > 1 or node.inputs[1].op != "constant":
            return node
        (x, w), whole = node.inputs, target.vector_bytes // node.inputs[0].dtype.itemsize
        is_large = node.size // node.shape[1] >= _LEAST_POSITIONS
        if x.dtype.kind != "f" or not (is_large and whole <= 3 * x.shape[1] < 3 * whole):
            return node
        missing = whole - x.shape[1]
        with build.at(node.source):
            zeros = build.full((x.shape[0], missing, *x.shape[2:]), 0, x.dtype)
            filters = np.pad(w.attrs["value"], [(0, missing * (axis == 1)) for axis in range(w.ndim)])
            return node.with_inputs([build.concatenate([x, zeros], 1), build.constant(filters)])

    return graph.rewrite(pad) if target.compute_capability >= 80 else graph
