"""Works out how much of each padded array is needed, where padding did not say: slices, masks, new nodes."""

import math
from collections.abc import Iterator

from fusecl.ir.formula import Formula
from fusecl.ir.graph import Graph, Limits, Node, subgraphs
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.contraction import DEPTH_GRAIN
from fusecl.ir.region import Shape
from fusecl.passes.sizes.masks import Masks, lesser

Limit = Formula | None


def find_limits(graph: Graph) -> Graph:
    return _limited(graph, Masks(graph, {}, 0))


def _limited(graph: Graph, masks: Masks) -> Graph:
    def prepare(original: Node, node: Node) -> Node:
        if node.op == "matmul" and "depth" not in node.attrs and (depth := masks.depth(original)):
            return node.with_attrs(depth=depth)
        if kind_of(node) is not Kind.CONTROL:
            return node
        bodies = subgraphs(node).items()
        return node.with_attrs(**{role: _limited(x, masks.inside(original, x)) for role, x in bodies})

    if not masks.loops and not any(x.limits or kind_of(x) is Kind.CONTROL for x in graph.nodes):
        return graph
    graph = graph.rewrite(prepare)
    needed: dict[Node, Limits] = {x: _whole(x) for x in graph.outputs.values()}
    for node in reversed(graph.nodes):
        pairs = zip(node.limits or _whole(node), needed.get(node, _whole(node)), node.shape, strict=True)
        needed[node] = limits = tuple((own or wanted) if n > 1 else None for own, wanted, n in pairs)
        for x, wanted in zip(node.inputs, _needs(node, limits, masks), strict=False):
            needed[x] = tuple(map(_either, wanted, needed[x])) if x in needed else wanted
    return graph.rewrite(lambda original, node: node.with_limits(needed[original]) if node.inputs else node)


def _whole(x: Node) -> Limits:
    return (None,) * x.ndim


def _either(a: Limit, b: Limit) -> Limit:
    return a and b and a.maximum(b)


def _trailing(x: Node, limits: Limits) -> Limits:
    return limits[len(limits) - x.ndim :]


def _needs(node: Node, limits: Limits, masks: Masks) -> Iterator[Limits]:
    """Of each operand, for the elements of `node` within `limits`."""
    op, operands = node.op, node.inputs
    if op == "select":
        chosen = lesser(limits, masks.ends(operands[0]))
        yield from map(_trailing, operands, (limits, chosen, limits))
    elif op == "scatter":
        yield _whole(operands[0])
        yield masks.written(node)
        yield from map(_whole, operands[2:])
    elif kind_of(node) is Kind.ELEMENTWISE or (op == "accumulate" and limits[node.attrs["axis"]] is None):
        yield from (_trailing(x, limits) for x in operands)
    elif op == "accumulate_rows":
        yield limits
    elif op == "view":
        yield tuple(_through_view(node, limits, axis) for axis in range(operands[0].ndim))
    elif op == "reshape":
        yield tuple(_through_reshape(operands[0].shape, node.shape, limits))
    elif op == "pairs":
        yield (*limits, None)[: operands[0].ndim]
    elif op == "reduce":
        kept = iter(limits)
        yield tuple(None if k in node.attrs["axes"] else next(kept) for k in range(operands[0].ndim))
    elif op in ("matmul", "attend"):
        depth = node.attrs.get("depth") and node.attrs["depth"].ceiling(DEPTH_GRAIN) * DEPTH_GRAIN
        yield _trailing(operands[0], (*limits[:-1], depth))
        yield _trailing(operands[1], (*limits[:-2], depth, limits[-1]))
    elif "window" in node.attrs:
        yield (limits[0], None, *_under_windows(node, limits[2:]))
        yield from map(_whole, operands[1:])
    elif op == "update":
        yield limits
        is_aligned = node.attrs["region"].steps == node.attrs["region"].whole(operands[1].shape).steps
        yield limits if is_aligned and operands[1].ndim == node.ndim else _whole(operands[1])
    elif op == "stockham":
        columns = tuple(
            None if k == node.attrs["axis"] else x for k, x in enumerate(limits[: operands[0].ndim])
        )
        yield from (columns, columns, _whole(operands[2]), *[columns] * len(operands[3:]))
    elif op == "gather":
        yield from (_whole(operands[0]), *(_trailing(x, limits) for x in operands[1:]))
    else:
        yield from map(_whole, operands)


def _through_view(node: Node, limits: Limits, axis: int) -> Limit:
    region = node.attrs["region"]
    end, is_limited = Formula.of(region.start[axis] + 1), False
    for limit, extent, step in zip(limits, region.shape, region.steps, strict=True):
        if step[axis] > 0:
            end, is_limited = (
                end + ((limit or Formula.of(extent)) - 1) * step[axis],
                is_limited or bool(limit),
            )
    return end if is_limited else None


def _through_reshape(old: Shape, new: Shape, limits: Limits) -> Iterator[Limit]:
    """An axis has a limit if one after the reshape starts at the same place and has one."""
    starts = {math.prod(new[:k]): (limits[k], math.prod(new[k + 1 :])) for k, n in enumerate(new) if n > 1}
    for k, n in enumerate(old):
        limit, inner = starts.get(math.prod(old[:k]), (None, 1))
        yield (limit * inner).ceiling(math.prod(old[k + 1 :])) if limit and n > 1 else None


def _under_windows(node: Node, limits: Limits) -> Iterator[Limit]:
    """Winograd's method takes outputs in pairs."""
    window, spare = node.attrs["window"], node.op == "winograd_conv"
    for k, limit in enumerate(limits):
        span = (window.size[k] - 1) * window.dilation[k] + 1
        yield limit and (limit + spare - 1) * window.stride[k] + span - window.padding[k][0]
