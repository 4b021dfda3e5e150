"""Reverse-mode differentiation: runs the linear nodes that `push_forward` made, backwards.

Complex maps are transposed without conjugation, as in JAX.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, unseen_ancestors
from fusecl.ir.in_place import reads_first, stored
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import SEVERAL
from fusecl.ir.region import Region
from fusecl.ir.surgery import applied, dependents, inline, placeholder
from fusecl.tracer.arrays.bounds import value_range
from fusecl.tracer.transforms import transpose_ffts, transpose_products
from fusecl.tracer.transforms.algebra import Term, sum_to, zeros_like
from fusecl.tracer.transforms.guards import guarded_cotangent, guarded_product
from fusecl.tracer.transforms.traits import Traits, is_finite
from fusecl.tracer.transforms.transpose_reads import add_gathered, add_viewed, unmasked
from fusecl.tracer.transforms.usage import UNUSED, Usage, Zeros, usage_of_operand


class Cotangent(NamedTuple):
    node: Node
    usage: Usage


Cotangents = Sequence[Cotangent | None]
Pull = Callable[[Cotangents, Sequence[Node | None]], Cotangents]
"""From the cotangents of a map's results, and the running sums of its operands, to the new sums."""


def usage_of(cotangent: Cotangent | None) -> Usage:
    return cotangent.usage if cotangent else UNUSED


def _is_product(node: Node) -> bool:
    return node.op in ("matmul", "conv") or bool(node.attrs.get("has_product"))


def opaque(
    tangents: Iterable[Node],
    reads: Sequence[Node],
    likes: Sequence[Node],
    pull: Pull,
    continued: Mapping[int, Node],
    inside: Iterable[Node],
) -> list[Node]:
    """The results of a linear map of `tangents` that is never run, and of which `pull` is the transpose.

    That uses the values `reads`. `inside` are the map's results in its own graph.
    """
    has_product = any(map(_is_product, unseen_ancestors(inside, set())))
    attrs = {"pull": pull, "count": len(likes), "continued": continued, "has_product": has_product}
    call = Node("opaque", (*tangents, *reads), attrs, *SEVERAL, likes[0].source if likes else None)
    return [Node("result", (call,), {"position": k}, x.dtype, x.shape) for k, x in enumerate(likes)]


def _same(node: Node, ct: Node, position: int) -> Node:
    return ct


def _itself(node: Node, ct: Node, position: int) -> Node:
    """For the maps that are their own transpose."""
    return build.make(node.op, *(ct if k == position else x for k, x in enumerate(node.inputs)))


def _select(node: Node, ct: Node, position: int) -> Node:
    zero = build.constant(0, ct.dtype)
    return build.make("select", node.inputs[0], *((ct, zero) if position == 1 else (zero, ct)))


def _cast(node: Node, ct: Node, position: int) -> Node:
    dtype = node.inputs[0].dtype
    return build.cast(build.make("real", ct) if ct.dtype.kind != dtype.kind else ct, dtype)


def _update(node: Node, ct: Node, position: int) -> Node:
    region = node.attrs["region"]
    return build.view(ct, region) if position else build.update(ct, build.constant(0, ct.dtype), region)


def _reduce(node: Node, ct: Node, position: int) -> Node:
    shape = node.inputs[0].shape
    kept = tuple(1 if axis in node.attrs["axes"] else n for axis, n in enumerate(shape))
    return build.broadcast(build.reshape(ct, kept), shape)


def _accumulate(node: Node, ct: Node, position: int) -> Node:
    def flipped(x: Node) -> Node:
        axis = node.attrs["axis"]
        return build.slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    return flipped(applied(node, [flipped(ct)]))


def _pool(node: Node, ct: Node, position: int) -> Node:
    (x,), window = node.inputs, node.attrs["window"]
    region = window.region(x.shape)
    shares = build.broadcast(build.reshape(ct, ct.shape + (1,) * len(window.size)), region.shape)
    padded = add_viewed(None, shares, region, (*x.shape[:2], *window.padded(x.shape[2:])))
    return build.view(padded, Region.box((0, 0, *(before for before, _ in window.padding)), x.shape))


def _conditions_of_writing(node: Node) -> list[Term]:
    """A scatter drops what is out of range."""
    conditions = []
    for index, extent in zip(node.inputs[2:], node.shape, strict=True):
        index, masks = unmasked(index)
        (low, high), at = value_range(index), Term(index)
        conditions += [*map(Term, masks), *[at >= 0] * (low < 0), *[at < extent] * (high >= extent)]
    return conditions


def _scatter(node: Node, ct: Node, position: int) -> Node:
    (base, value, *indices), combine = node.inputs, node.attrs["combine"]
    if not position:
        return ct if combine else applied(node, (ct, zeros_like(value), *indices))
    gathered, conditions = Term(build.make("gather", ct, *indices)), _conditions_of_writing(node)
    if not combine and not node.attrs["unique"]:
        # Of the values that go to one element, only the last counts.
        turns = build.reshape(build.make("iota", size=value.size), value.shape)
        blank = build.make("empty", dtype=np.dtype(np.int64), shape=base.shape)
        last = build.make("scatter", blank, turns, *indices, **node.attrs)
        conditions.append(Term(build.make("gather", last, *indices)) == Term(turns))
    for condition in reversed(conditions):
        gathered = gathered.where(condition, 0)
    return (-gathered if combine == "subtract" else gathered).node


_RULES: dict[str, Callable[[Node, Node, int], Node]] = {
    **dict.fromkeys(("add", "reorder"), _same),
    **dict.fromkeys(("negative", "conjugate", "multiply", "divide", "ldexp"), _itself),
    "select": _select,
    "cast": _cast,
    "real": lambda node, ct, _: build.cast(ct, node.inputs[0].dtype),
    "imag": lambda node, ct, _: build.make("complex", zeros_like(ct), build.make("negative", ct)),
    "complex": lambda node, ct, k: build.make("imag" if k else "real", build.make("conjugate", ct)),
    "reshape": lambda node, ct, _: build.reshape(ct, node.inputs[0].shape),
    "update": _update,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "pool": _pool,
    "scatter": _scatter,
    "fft": transpose_ffts.fft,
}
"""`rule(node, cotangent, position)` is the cotangent of one operand, before any broadcast is summed."""


def _product(node: Node, ct: Node, position: int, usage: Usage) -> Node:
    """It is built on a stand-in, lest its views reach past a factor that a loop saves, to that one's base."""
    factor, operands = node.inputs[1 - position], list(node.inputs)
    given = placeholder(factor), placeholder(ct)
    operands[1 - position] = given[0]
    alone = node.with_inputs(operands)
    alone = alone if is_finite(factor) else guarded_product(alone, position, given[1], usage)
    rule = transpose_products.matmul if node.op == "matmul" else transpose_products.conv
    return inline(Graph.of("product", given, {"share": rule(alone, given[1], position)}), [factor, ct])[0]


def _plus(before: Node | None, share: Node) -> Node:
    return build.make("add", before, share) if before else share


class _Sweep:
    """The running cotangents of the linear nodes of one graph."""

    def __init__(self, nodes: Sequence[Node], sources: Sequence[Node], traits: Traits) -> None:
        self.traits, self.linear = traits, dependents(sources, nodes)
        self.sums: dict[Node, Node] = {}
        self.usages: dict[Node, Usage] = {}
        self.several: dict[Node, list[Cotangent | None]] = {}
        products = [node for node in nodes if node in self.linear and _is_product(node)]
        self.followed = dependents([*products, *(x for x in sources if products)], nodes)

    def cotangent(self, node: Node) -> Cotangent | None:
        return Cotangent(self.sums[node], self.usages[node]) if node in self.usages else None

    def record(self, node: Node, total: Node, usage: Usage) -> None:
        self.sums[node], self.usages[node] = total, usage.either(self.usages.get(node))

    def transpose(self, node: Node) -> None:
        if node in self.several:
            self._call(node)
        elif node in self.linear and (ct := self.cotangent(node)):
            if node.op == "result":
                call = node.inputs[0]
                self.several.setdefault(call, [None] * call.attrs["count"])[node.attrs["position"]] = ct
                return
            for position, operand in enumerate(node.inputs):
                if operand in self.linear:
                    self._add_share(node, position, *ct)

    def _call(self, node: Node) -> None:
        operands = [x for x in node.inputs if x in self.linear]
        before = [self.sums.pop(x, None) for x in operands]
        for operand, after in zip(operands, node.attrs["pull"](self.several[node], before), strict=True):
            self.record(operand, _plus(self.sums.get(operand), after.node), after.usage)

    def _add_share(self, node: Node, position: int, ct: Node, usage: Usage) -> None:
        operand = node.inputs[position]
        used = usage_of_operand(node, position, ct, usage, self.traits, operand in self.followed)
        before = self.sums.get(operand)
        if node.op == "view":
            self.record(operand, add_viewed(before, ct, node.attrs["region"], operand.shape), used)
        elif node.op == "gather":
            self._add_gathered(node, ct, used)
        else:
            if node.op == "scatter" and position and _conditions_of_writing(node):
                used = used._replace(zeros=Zeros.DROPPED)
            share = (
                _product(node, ct, position, usage)
                if _is_product(node)
                else _RULES[node.op](node, ct, position)
            )
            if node.op in ("multiply", "divide"):
                share = guarded_cotangent(share, node, position, ct, usage, self.traits)
            if kind_of(node) is Kind.ELEMENTWISE:
                share = sum_to(share, operand.shape)
            self.record(operand, _plus(before, share), used)

    def _add_gathered(self, node: Node, ct: Node, used: Usage) -> None:
        """Through a reshape it adds to the sum of the array itself, if that has begun."""
        operand, *indices = node.inputs
        array = stored(operand) if stored(operand) in self.sums else operand
        before = build.reshape(self.sums.get(array) or zeros_like(array), operand.shape)
        after = build.reshape(add_gathered(before, ct, indices), array.shape)
        self.record(array, after, used if array is operand else used.worst(used))


def pull_back(
    tangents: Sequence[Node | None],
    cotangents: Cotangents,
    sources: Sequence[Node],
    traits: Traits,
    initial: Sequence[Node | None] = (),
) -> list[Cotangent | None]:
    """The cotangents of `sources`, in which `tangents` are linear. They are added to `initial`."""
    nodes = reads_first(filter(None, tangents))
    sweep = _Sweep(nodes, sources, traits)
    sweep.sums |= {source: x for source, x in zip(sources, initial, strict=False) if x}
    for tangent, seed in zip(tangents, cotangents, strict=True):
        if tangent and seed:
            sweep.record(tangent, _plus(sweep.sums.get(tangent), seed.node), seed.usage)
    for node in reversed(nodes):
        with build.at(node.source):
            sweep.transpose(node)
    return list(map(sweep.cotangent, sources))
