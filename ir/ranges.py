"""What the graph alone tells about the values of integer nodes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from fusecl.ir import build
from fusecl.ir.formula import Formula, Monomial
from fusecl.ir.graph import Node, is_literal, spelled_attributes
from fusecl.ir.primitives.reduction import ARG_COMBINERS
from fusecl.ir.sizes import formula_of

Range = tuple[int, int]
"""The least and the greatest value."""
Ranges = Mapping[Node, Range]

_DEPTH = 8
"""How far back to look, which keeps tracing linear."""
_SUBSTITUTIONS = 5
"""How many terms of a sum are replaced by their limits, one after the other."""


@dataclass(frozen=True)
class Affine:
    """`constant + sum(factor * node)`, in integers that do not overflow."""

    constant: int = 0
    terms: Mapping[Node, int] = field(default_factory=dict)

    @staticmethod
    def of(node: Node) -> Affine:
        return Affine(int(node.attrs["value"])) if is_literal(node) else Affine(0, {node: 1})

    def __add__(self, other: Affine) -> Affine:
        sums = {x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in (*self.terms, *other.terms)}
        return Affine(self.constant + other.constant, {x: factor for x, factor in sums.items() if factor})

    def __mul__(self, by: int) -> Affine:
        return Affine(self.constant * by, {x: factor * by for x, factor in self.terms.items() if by})

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1


class Facts(dict[Node, Range]):
    """Ranges, and relations between nodes. They prove `i - j > 0` inside `for j in range(i)`."""

    def __init__(self, ranges: Ranges | None = None) -> None:
        super().__init__(ranges or {})
        self.same: dict[Node, Node] = {}
        """For an input of a subgraph, the outer node whose value it always has."""
        self.limits: dict[Node, tuple[Affine, Affine]] = {}
        """The least and the greatest value of each counter, outer loops first."""
        self._representatives: dict[Hashable, Node] = {}
        self._derived: dict[tuple[Node, int], Range] = {}

    def add_counter(self, counter: Node, lower: Node, upper: Node, step: int) -> None:
        first, end = affine_form(lower, self), affine_form(upper, self)
        self[counter] = counter_range(lower, upper, step, self)
        if _is_exact(first, lower, self, _DEPTH) and _is_exact(end, upper, self, _DEPTH):
            self.limits[counter] = (first, end - Affine(1)) if step > 0 else (end + Affine(1), first)

    def representative(self, node: Node) -> Node:
        """One node for all that are the same expression, such as `i // 2` written twice."""
        return self._representatives.setdefault(self._spelling(node, _DEPTH // 2), node)

    def term_range(self, node: Node, depth: int) -> Range:
        """Of a node that is no sum."""
        if (node, depth) not in self._derived:
            found = None if node.dtype.kind == "b" else self.get(node) or _derived_range(node, self, depth)
            self._derived[node, depth] = found if found and _holds(node, found) else _dtype_range(node)
        return self._derived[node, depth]

    def _spelling(self, node: Node, depth: int) -> Hashable:
        while node in self.same:
            node = self.same[node]
        if is_literal(node):
            return node.dtype, node.attrs["value"].tobytes()
        if node.op == "size":
            return node.attrs["formula"]
        if not depth or not node.inputs or not all(isinstance(x, Hashable) for x in node.attrs.values()):
            return node
        return node.op, *spelled_attributes(node), *(self._spelling(x, depth - 1) for x in node.inputs)


def _is_integer(node: Node) -> bool:
    return node.dtype.kind in "biu"


def _holds(node: Node, found: Range) -> bool:
    least, greatest = _dtype_range(node)
    return least <= found[0] and found[1] <= greatest


def _dtype_range(node: Node) -> Range:
    bits = 8 * node.dtype.itemsize
    if node.dtype.kind == "i":
        return -(1 << bits - 1), (1 << bits - 1) - 1
    return 0, 1 if node.dtype.kind == "b" else (1 << bits) - 1


def _is_exact(form: Affine, node: Node, known: Facts, depth: int) -> bool:
    """Whether `node`, which is `form` wrapped to its dtype, is `form` itself."""
    return _holds(node, affine_range(form, known, depth))


def _term(node: Node, known: Facts) -> Affine:
    return Affine.of(node if node in known else known.representative(node))


def _monomial(atoms: Monomial, known: Facts) -> Affine:
    return _term(build.size(Formula([(atoms, 1)])), known)


def affine_form(node: Node, known: Facts, depth: int = _DEPTH) -> Affine:
    """A sum that equals the integer `node`, apart from overflow in the node's own dtype."""
    while node in known.same:
        node = known.same[node]
    op, operands = node.op, node.inputs
    if not depth or node in known or node.dtype.kind == "b" or not all(map(_is_integer, operands)):
        return _term(node, known)
    if op == "size":
        parts = (_monomial(atoms, known) * factor for atoms, factor in node.attrs["formula"].terms)
        return sum(parts, Affine())
    if op == "cast":
        is_wider = node.dtype.itemsize > operands[0].dtype.itemsize
        return (exact_form if is_wider else affine_form)(operands[0], known, depth - 1)
    if op in ("negative", "invert"):
        return Affine(-(op == "invert")) - affine_form(operands[0], known, depth - 1)
    if op in ("add", "subtract", "multiply", "left_shift"):
        a, b = (affine_form(x, known, depth - 1) for x in operands)
        if op in ("add", "subtract"):
            return a + b if op == "add" else a - b
        if op == "multiply" and not (a.terms and b.terms):
            return b * a.constant if b.terms else a * b.constant
        if op == "left_shift" and not b.terms and 0 <= b.constant < 8 * node.dtype.itemsize:
            return a * (1 << b.constant)
    return _term(node, known)


def exact_form(node: Node, known: Facts, depth: int = _DEPTH) -> Affine:
    """A sum that equals the integer `node`."""
    form = affine_form(node, known, depth)
    return form if _is_exact(form, node, known, depth) else _term(node, known)


def _quotients(dividend: Range, divisor: Range) -> Range | None:
    if divisor[0] <= 0 <= divisor[1]:
        return None
    corners = [x // y for x in dividend for y in divisor]
    return min(corners), max(corners)


def _binary_range(op: str, first: Range, second: Range) -> Range | None:
    (a, b), (c, d) = first, second
    if op == "multiply":
        return min(corners := (a * c, a * d, b * c, b * d)), max(corners)
    if op == "floor_divide":
        return _quotients(first, second)
    if op == "right_shift" and c >= 0:
        return _quotients(first, (1 << min(c, 64), 1 << min(d, 64)))
    if op == "left_shift" and min(a, c) >= 0 and d < 64:
        return a << c, b << d
    if op == "remainder" and c >= 0:
        return first if a >= 0 and b < c else (0, max(min(b, d - 1) if a >= 0 else d - 1, 0))
    if op == "bitwise_and" and max(a, c) >= 0:
        return 0, min(high for low, high in (first, second) if low >= 0)
    if op in ("bitwise_or", "bitwise_xor") and min(a, c) >= 0:
        return 0, (1 << max(b, d).bit_length()) - 1
    return {
        "add": (a + c, b + d),
        "subtract": (a - d, b - c),
        "minimum": (min(a, c), min(b, d)),
        "maximum": (max(a, c), max(b, d)),
        "select": (min(a, c), max(b, d)),
    }.get(op)


_BINARY = (
    *("add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum", "select"),
    *("left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor"),
)


def _derived_range(node: Node, known: Facts, depth: int) -> Range | None:
    op, operands = node.op, node.inputs
    if op == "constant" and node.size:
        return int(node.attrs["value"].min()), int(node.attrs["value"].max())
    if op == "size":
        return node.attrs["formula"].range()
    if op in ("iota", "argsort"):
        return 0, formula_of(node.shape[-1]).range()[1] - 1
    if op == "reduce" and node.attrs["combine"] in ARG_COMBINERS:
        return 0, formula_of(math.prod(operands[0].shape[k] for k in node.attrs["axes"])).range()[1] - 1
    if depth <= 0 or not all(map(_is_integer, operands)):
        return None
    if op in ("view", "reshape", "cast", "gather", "copy", "compact"):
        return value_range(operands[0], known, depth - 1)
    if op == "absolute":
        low, high = value_range(operands[0], known, depth - 1)
        return max(low, -high, 0), max(-low, high)
    if op in _BINARY:
        return _binary_range(op, *(value_range(x, known, depth - 1) for x in operands[-2:]))
    return None


def _greatest(form: Affine, known: Facts, depth: int, substitutions: int) -> int:
    """Terms may move together. So the innermost is replaced by its limits, which others may cancel."""
    apart = form.constant + sum(by * known.term_range(x, depth)[by > 0] for x, by in form.terms.items())
    if not substitutions or depth <= 0 or len(form.terms) < 2:
        return apart
    extremes = (x for x in form.terms if x.op in ("minimum", "maximum") and x.dtype.kind != "b")
    term = next(extremes, None) or next((x for x in reversed(known.limits) if x in form.terms), None)
    if term is None:
        return apart
    factor = form.terms[term]
    if term in known.limits:
        limits = [known.limits[term][factor > 0]]
    else:
        limits = [exact_form(x, known, depth // 2) for x in term.inputs]
    replaced = (form + (limit - Affine.of(term)) * factor for limit in limits)
    found = [_greatest(x, known, depth, substitutions - 1) for x in replaced]
    return min(apart, min(found) if (term.op == "minimum") == (factor > 0) else max(found))


def affine_range(form: Affine, known: Facts, depth: int = _DEPTH) -> Range:
    low = -_greatest(form * -1, known, depth, _SUBSTITUTIONS)
    # They cross only where the code never runs.
    return low, max(low, _greatest(form, known, depth, _SUBSTITUTIONS))


def value_range(node: Node, known: Ranges, depth: int = _DEPTH) -> Range:
    """Bounds on the elements of an integer node."""
    known = known if isinstance(known, Facts) else Facts(known)
    form = affine_form(node, known, depth)
    found = affine_range(form, known, depth)
    return found if _holds(node, found) else _dtype_range(node)


def counter_range(lower: Node, upper: Node, step: int, known: Ranges) -> Range:
    """Of the counter of a `for` loop. If the loop never runs, any range is true."""
    (first_low, first_high), (end_low, end_high) = value_range(lower, known), value_range(upper, known)
    low, high = (first_low, end_high - 1) if step > 0 else (end_low + 1, first_high)
    return low, max(low, high)
