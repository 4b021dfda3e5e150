"""Batch normalisation at inference, however it is written, is a change of the convolution's weights."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node

_AFFINE = ("add", "subtract", "multiply", "divide")


def fold_scale_shift(graph: Graph) -> Graph:
    """Turn per-channel constant arithmetic after a conv with constant weights into new weights and a bias."""
    users, outputs = graph.users(), set(graph.outputs.values())
    chains: dict[Node, list[Node]] = {}
    for conv in graph.nodes:
        if conv.op == "conv" and conv.inputs[1].op == "constant" and conv.dtype in (np.float32, np.float64):
            chain = [conv]
            while chain[-1] not in outputs and len(users[chain[-1]]) == 1:
                (user,) = users[chain[-1]]
                if not (_is_affine(user, chain[-1]) or _is_half_cast(user, conv)):
                    break
                chain.append(user)
            if halves := [k for k, node in enumerate(chain) if node.dtype == np.float16]:
                del chain[halves[-1] + 1 :]
            if [node.op for node in chain[1:] if node.op != "cast"] not in ([], ["add"]):
                chains[chain[-1]] = chain
    current: dict[Node, Node] = {}

    def fold(original: Node, node: Node) -> Node:
        current[original] = node
        if original not in chains:
            return node
        with np.errstate(all="ignore"):
            return _folded(current[chains[original][0]], chains[original]) or node

    return graph.rewrite(fold)


def _is_half_cast(node: Node, conv: Node) -> bool:
    """A float16 layer is computed in float32, and so there are casts between its steps."""
    x = conv.inputs[0]
    is_half_layer = conv.dtype == np.float32 and x.op == "cast" and x.inputs[0].dtype == np.float16
    return is_half_layer and node.op == "cast" and node.dtype in (np.float16, np.float32)


def _as_halves(weights: NDArray[Any]) -> NDArray[Any]:
    """Rounded to float16, as tensor cores take them, unless a filter would leave that type's normal range."""
    rounded, filters = weights.astype(np.float16).astype(weights.dtype), tuple(range(1, weights.ndim))
    error, size = (np.abs(x).sum(filters) for x in (rounded - weights, weights))
    return rounded if (error <= size * np.finfo(np.float16).eps / 2).all() else weights


def _is_affine(node: Node, value: Node) -> bool:
    if node.op not in _AFFINE or node.shape != value.shape:
        return False
    other = node.inputs[node.inputs[0] is value]
    shape = (1,) * (node.ndim - other.ndim) + other.shape
    is_per_channel = other.op == "constant" and other.size == shape[1]
    return is_per_channel and (node.op != "divide" or node.inputs[0] is value)


def _folded(conv: Node, chain: list[Node]) -> Node | None:
    channels = conv.shape[1]
    scale: NDArray[Any] = np.ones(channels)
    shift: NDArray[Any] = np.zeros(channels)
    for value, node in itertools.pairwise(chain):
        if node.op == "cast":
            continue
        comes_first = node.inputs[0] is value
        constant = node.inputs[comes_first].attrs["value"].astype(np.float64).ravel()
        if node.op in ("multiply", "divide"):
            scale, shift = (getattr(np, node.op)(part, constant) for part in (scale, shift))
        elif comes_first:
            shift = getattr(np, node.op)(shift, constant)
        else:
            scale, shift = (scale, constant + shift) if node.op == "add" else (-scale, constant - shift)
    x, w = conv.inputs
    trailing = (1,) * (conv.ndim - 2)
    weights = w.attrs["value"] * scale.astype(conv.dtype).reshape(-1, 1, *trailing)
    bias = shift.astype(conv.dtype).reshape(1, -1, *trailing)
    # An infinite scale would give inf - inf inside the sum, where the original gives inf.
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        return None
    if chain[-1].dtype == np.float16:
        weights = _as_halves(weights)
    with build.at(conv.source):
        result = conv.with_inputs([x, build.constant(weights)])
    with build.at(chain[-1].source):
        shifted = build.make("add", result, build.constant(bias)) if bias.any() else result
        return build.cast(shifted, chain[-1].dtype)
