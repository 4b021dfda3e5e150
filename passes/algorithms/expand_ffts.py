"""Replaces each `fft` by the nodes that compute it on the target."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, all_nodes, subgraphs, unseen_ancestors
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.fourier import Domain
from fusecl.ir.target import Target
from fusecl.passes.algorithms.fft_transforms import InlineTransform, Transform
from fusecl.passes.algorithms.fuse_fft_epilogues import fuse_fft_epilogues

_LARGEST_INLINE_FFT = 512
"""So few elements take less time than a launch. Without their kernel, a loop can stay on the device."""


def expand_ffts(graph: Graph, target: Target, is_in_loop: bool = False) -> Graph:
    if not any(node.op == "fft" for node in all_nodes(graph)):
        return graph

    def transform_of(node: Node) -> Transform:
        (x,), axis = node.inputs, node.attrs["axis"]
        is_inline = is_in_loop and x.size // x.shape[axis] * node.attrs["length"] <= _LARGEST_INLINE_FFT
        return (InlineTransform if is_inline else Transform)(
            target, axis, np.result_type(x.dtype, np.complex64)
        )

    def expand(_: Node, node: Node) -> Node:
        if kind_of(node) is Kind.CONTROL:
            repeats, bodies = is_in_loop or node.op != "cond", subgraphs(node).items()
            return node.with_attrs(**{role: expand_ffts(x, target, repeats) for role, x in bodies})
        if node.op != "fft":
            return node
        transform, attrs = transform_of(node), node.attrs
        arguments = node.inputs[0], attrs["length"], attrs["sign"], attrs["scale"]
        with build.at(node.source):
            if attrs["domain"] is Domain.COMPLEX:
                return transform.complex(*arguments)
            return (transform.to_half if attrs["domain"] is Domain.TO_HALF else transform.from_half)(
                *arguments
            )

    expanded = fuse_fft_epilogues(graph.rewrite(expand))
    outputs = dict(expanded.outputs)
    for name, z in expanded.outputs.items():
        if graph.outputs[name].op == "fft" and z.dtype.kind == "c":
            with build.at(z.source):
                outputs[name] = transform_of(graph.outputs[name]).interleaved(z).with_limits(z.limits)
    added = unseen_ancestors(outputs.values(), {*expanded.inputs, *expanded.nodes})
    return expanded.replace(nodes=(*expanded.nodes, *added), outputs=outputs)
