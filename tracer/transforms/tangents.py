"""Forward-mode differentiation: a tangent for each node, linear in the tangents of the inputs.

None stands for a tangent of zeros.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.region import Region
from fusecl.ir.surgery import applied, cut, placeholder
from fusecl.tracer.transforms.algebra import Term, is_inexact, or_zeros, total
from fusecl.tracer.transforms.elementwise import PARTIALS, PIECEWISE
from fusecl.tracer.transforms.expansions import EXPANSIONS, windows_of
from fusecl.tracer.transforms.guards import guarded_tangent
from fusecl.tracer.transforms.known_derivatives import known_tangent
from fusecl.tracer.transforms.traits import Traits

Tangents = Sequence[Node | None]
Duals = tuple[list[Node], list[Node | None]]
"""Values, and the tangent of each."""
ControlRules = Mapping[str, Callable[[Node, Tangents, "Mode"], Duals]]


class Mode(NamedTuple):
    """One derivative in the making."""

    control: ControlRules
    """Loops and branches are the only primitives that forward and reverse mode treat differently."""
    is_forward: bool
    """Whether the tangents will run, and so need guards. Reverse mode guards their transposes."""
    traits: Traits


NOT_DIFFERENTIABLE = frozenset(
    [
        *(
            "input",
            "constant",
            "empty",
            "iota",
            "is_cpu",
            "size",
            "count",
            "copy",
            "argsort",
            "bitcast",
            "stop_gradient",
            "random_bits",
        ),
        *("floor", "ceil", "trunc", "rint", "floor_divide", "gcd"),
        *(
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "isnan",
            "isinf",
            "signbit",
            "rarely",
        ),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift", "bitwise_count"),
    ]
)
_LINEAR = (
    *("negative", "conjugate", "cast", "select", "reorder", "real", "imag", "complex"),
    *("view", "reshape", "update", "gather", "fft"),
)
_MOST_UNROLLED_TAPS = 16


def _linear(node: Node, tangents: Tangents) -> Node:
    pairs = zip(node.inputs, tangents, strict=True)
    return applied(node, [or_zeros(t, x) if is_inexact(x) else x for x, t in pairs])


def _bilinear(node: Node, tangents: Tangents) -> Node | None:
    (a, b), (da, db) = node.inputs, tangents
    return total([da and applied(node, (da, b)), db and applied(node, (a, db))])


def _extreme_of_axes(node: Node, tangents: Tangents) -> Node:
    (x,), axes = node.inputs, node.attrs["axes"]
    peak = build.reshape(node, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    loses = Term(build.make("less" if node.attrs["combine"] == "maximum" else "greater", x, peak))
    sums = build.reduce(Term(x).number(0).where(loses, Term(or_zeros(tangents[0], x))).node, "add", axes)
    ties = Term(build.reduce(build.cast(build.make("equal", x, peak), x.dtype), "add", axes))
    return (Term(sums) / ties.where(ties > 0, np.nan)).node


def _extreme_of_windows(node: Node, tangents: Tangents) -> Node:
    """The tangent of the first tap that holds the extreme."""
    (x,), window = node.inputs, node.attrs["window"]
    windows, taps = windows_of(x, window, np.nan), range(x.ndim, x.ndim + len(window.size))
    count, spread = math.prod(window.size), (*node.shape, *[1] * len(taps))
    numbers = build.constant(np.arange(count).reshape(window.size), np.int32)
    first = none = build.constant(count, np.int32)
    if count <= _MOST_UNROLLED_TAPS:
        # Strided views keep the axes of `x`, and with them its layout.
        for number, tap in reversed(list(enumerate(itertools.product(*map(range, window.size))))):
            values = build.view(windows, Region.box((*[0] * x.ndim, *tap), spread))
            hit = build.make("equal", build.reshape(values, node.shape), node)
            first = build.make("select", hit, build.constant(number, np.int32), first)
    else:
        hits = build.make("equal", windows, build.reshape(node, spread))
        first = build.reduce(build.make("select", hits, numbers, none), "minimum", taps)
    wins = Term(build.reshape(first, spread)) == Term(numbers)
    return build.reduce(
        Term(windows_of(or_zeros(tangents[0], x), window, 0)).where(wins, 0).node, "add", taps
    )


def _extreme_of_scattered(node: Node, tangents: Tangents) -> Node:
    """It touches only the elements that the indices name."""
    base, value, *indices = node.inputs
    of_base, of_value = map(or_zeros, tangents, (base, value))

    def named(array: Node) -> Term:
        return Term(build.make("gather", array, *indices))

    def summed(into: Node, old: Term, new: Term) -> Node:
        replaced = applied(node.with_attrs(combine=None), (into, old.node, *indices))
        return applied(node.with_attrs(combine="add"), (replaced, new.node, *indices))

    one, peak = Term(value).number(1), named(node)
    stays, wins = named(base) == peak, Term(value) == peak
    blank = build.make("empty", dtype=base.dtype, shape=base.shape)
    ties = named(summed(blank, one.where(stays, 0), one.where(wins, 0)))
    return summed(of_base, (named(of_base) / ties).where(stays, 0), (Term(of_value) / ties).where(wins, 0))


def _compacted(node: Node, tangents: Tangents) -> Node:
    x, flags = node.inputs
    places = build.make("compact", build.iota(x.shape, 0), flags)
    return build.make("gather", or_zeros(tangents[0], x), places)


RULES: dict[str | tuple[str, str | None], Callable[[Node, Tangents], Node | None]] = {
    **dict.fromkeys(_LINEAR, _linear),
    **dict.fromkeys(("matmul", "conv"), _bilinear),
    "compact": _compacted,
    "known_derivative": known_tangent,
    **{(op, "add"): _linear for op in EXPANSIONS},
    **{("scatter", combine): _linear for combine in (None, "subtract")},
    **{("reduce", combine): _extreme_of_axes for combine in ("maximum", "minimum")},
    **{("pool", combine): _extreme_of_windows for combine in ("maximum", "minimum")},
    **{("scatter", combine): _extreme_of_scattered for combine in ("maximum", "minimum")},
}
"""By primitive, with its `combine` if it has one. The other values of `combine` are expanded."""


def _elementwise(node: Node, tangents: Tangents, mode: Mode) -> Node | None:
    shares, values = [], [Term(x) for x in (node, *node.inputs)]
    partials = node.attrs.get("partials") or PARTIALS[node.op]
    for position, (partial, t) in enumerate(zip(partials, tangents, strict=True)):
        if partial and t:
            share = partial(Term(t), *values).node
            if node.op not in PIECEWISE:
                mode.traits.add_slopes(share, t, node)
            shares.append(
                guarded_tangent(share, node, position, t, mode.traits) if mode.is_forward else share
            )
    result = total(shares)
    return result and build.broadcast(result, node.shape)


def _tangent(node: Node, tangents: Tangents, mode: Mode) -> Node | None:
    if node.op in PARTIALS or node.op == "with_slopes":
        return _elementwise(node, tangents, mode)
    if node.op not in EXPANSIONS:
        return RULES[node.op](node, tangents)
    if rule := RULES.get((node.op, node.attrs["combine"])):
        return rule(node, tangents)
    operands = [placeholder(x) for x in node.inputs]
    expansion = cut(node.op, operands, [EXPANSIONS[node.op](*operands, **node.attrs)])
    return push_forward(expansion, node.inputs, tangents, mode)[1][0]


def _feeding(graph: Graph, outputs: Iterable[Node]) -> set[Node]:
    """The nodes whose tangents can reach those of `outputs`."""
    found = set(filter(is_inexact, outputs))
    for node in reversed(graph.nodes):
        if node in found and node.op not in NOT_DIFFERENTIABLE:
            found.update(x for x in node.inputs if is_inexact(x) or node.op == "result")
    return {node for node in found if node.size and node.op not in NOT_DIFFERENTIABLE - {"input"}}


def push_forward(
    graph: Graph,
    operands: Sequence[Node],
    tangents: Tangents,
    mode: Mode,
    count: int | None = None,
) -> Duals:
    """The outputs of `graph` for `operands`, and the tangents of the first `count`, by default of all."""
    outputs = list(graph.outputs.values())
    wanted = _feeding(graph, outputs[:count])
    value = dict(zip(graph.inputs, operands, strict=True))
    tangent = {x: t for x, t in zip(graph.inputs, tangents, strict=True) if x in wanted}
    several: dict[Node, Duals] = {}
    for original in graph.nodes:
        if original.op == "result" and original.inputs[0] in several:
            position = original.attrs["position"]
            value[original], tangent[original] = (xs[position] for xs in several[original.inputs[0]])
            continue
        node = value[original] = applied(original, [value[x] for x in original.inputs])
        incoming = [tangent.get(x) for x in original.inputs]
        if original in wanted and any(incoming):
            with build.at(node.source):
                if kind_of(node) is Kind.CONTROL:
                    several[original] = mode.control[node.op](node, incoming, mode)
                else:
                    tangent[original] = _tangent(node, incoming, mode)
    return [value[x] for x in outputs], [tangent.get(x) for x in outputs[:count]]
