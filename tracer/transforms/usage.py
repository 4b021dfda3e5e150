"""Which elements of a value the result may not use.

Their cotangent is zero, but their slope may be infinite or NaN, and the product must not count. Guards cost
time, so reverse mode follows how cotangents come about, and guards only where one can be needed.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.graph import Graph, Node, is_sized
from fusecl.ir.interpreter import interpret
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, is_one
from fusecl.tracer.transforms.traits import Traits, is_finite, is_nonzero
from fusecl.tracer.transforms.transpose_reads import distinct_axis

Pattern = NDArray[np.bool_]
"""It broadcasts to the value's shape."""
_ALL, _NONE = np.array(True), np.array(False)


class Zeros(enum.IntEnum):
    """Why a cotangent may be zero."""

    NONE = 0
    SCALED = 1
    """The value is multiplied by zero. Were it not finite, the result would show that."""
    DROPPED = 2


class Usage(NamedTuple):
    zeros: Zeros = Zeros.NONE
    is_steep: bool = False
    """Whether the cotangent may be infinite."""
    reaching: Pattern = _ALL
    """The elements in which a NaN would surely reach the result. Matmuls and convolutions ask."""
    witness: Node | None = None
    """A later cotangent of the same shape, which is zero just where this one is zero for want of use."""

    def either(self, other: Usage | None) -> Usage:
        """Of a value that is used in both ways."""
        if other is None:
            return self
        witness = self.witness if self.witness is other.witness else None
        zeros, is_steep = min(self.zeros, other.zeros), self.is_steep or other.is_steep
        return Usage(zeros, is_steep, self.reaching | other.reaching, witness)

    def worst(self, other: Usage) -> Usage:
        """Of a value that is used in one of two ways. It holds for any shape."""
        reaching = _ALL if self.reaching.all() and other.reaching.all() else _NONE
        return Usage(max(self.zeros, other.zeros), self.is_steep or other.is_steep, reaching)

    def covers(self, other: Usage) -> bool:
        """Whether the guards for this usage do for the other."""
        worst = self.worst(other)
        return worst[:2] == self[:2] and bool(worst.reaching) == bool(self.reaching.all())


UNUSED = Usage(Zeros.DROPPED, reaching=_NONE)


def _ranked(pattern: Pattern, rank: int) -> Pattern:
    return pattern.reshape((1,) * (rank - pattern.ndim) + pattern.shape)


def reaches_along(usage: Usage, node: Node, axes: tuple[int, ...]) -> bool:
    """Whether each line along `axes` of the node has an element that reaches the result."""
    return bool(_ranked(usage.reaching, node.ndim).any(axes).all())


def _unbroadcast(pattern: Pattern, shape: Shape) -> Pattern:
    pattern = np.asarray(pattern.any(tuple(range(pattern.ndim - len(shape)))))
    return np.asarray(pattern.any(tuple(k for k, n in enumerate(shape) if is_one(n)), keepdims=True))


def _viewed(pattern: Pattern, region: Region, base: Shape) -> Pattern:
    shape, extents = list(region.shape), list(base)
    for axis, steps in enumerate(zip(*region.steps, strict=True)):
        # An axis that is read whole and alike need not be spelled out.
        walkers = [k for k, step in enumerate(steps) if step]
        k = walkers[0] if len(walkers) == 1 else None
        if k is None or sum(map(bool, region.steps[k])) > 1:
            continue
        if (region.shape[k], pattern.shape[k], region.start[axis]) == (base[axis], 1, 0):
            shape[k] = extents[axis] = 1
    repeated = tuple(k for k, step in enumerate(region.steps) if not any(step))
    smaller = tuple(1 if k in repeated else n for k, n in enumerate(shape))
    found = np.zeros(extents, bool)
    where = pattern.any(repeated, keepdims=True)
    np.copyto(Region(smaller, region.start, region.steps).of(found), True, where=where)
    return found


def _updated(pattern: Pattern, node: Node, position: int) -> Pattern:
    if position and pattern.size == 1:
        return pattern.reshape(())
    found = np.broadcast_to(pattern, node.shape).copy()
    if position:
        return node.attrs["region"].of(found)
    node.attrs["region"].of(found)[...] = False
    return found


def _gathered(pattern: Pattern, node: Node, position: int) -> Pattern:
    """If one element of each row is picked, as labels pick scores, the first stands for it."""
    x, *indices = node.inputs
    whole = [(axis := distinct_axis(i)) and i.shape[axis] == n for i, n in zip(indices, x.shape, strict=True)]
    rows = np.broadcast_shapes(*(i.shape for i, is_whole in zip(indices, whole, strict=True) if is_whole))
    found = np.zeros([1 if is_whole else n for n, is_whole in zip(x.shape, whole, strict=True)], bool)
    kept = x.size // max(found.size, 1)
    found.flat[:1] = any(whole) and np.prod(rows) == kept == node.size and pattern.all()
    return found


def _pooled(pattern: Pattern, node: Node, position: int) -> Pattern:
    (x,), window = node.inputs, node.attrs["window"]
    padded = (*x.shape[:2], *window.padded(x.shape[2:]))
    found = _viewed(pattern.reshape(pattern.shape + (1,) * len(window.size)), window.region(x.shape), padded)
    inside = zip(window.padding, x.shape[2:], found.shape[2:], strict=True)
    return found[(..., *(slice(pad[0], pad[0] + n) if m > 1 else slice(1) for pad, n, m in inside))]


def _convolved(pattern: Pattern, node: Node, position: int) -> Any:
    places = tuple(range(2, node.ndim))
    if position:
        return np.asarray(pattern.any((0, *places)).all())
    channels = pattern.any if node.attrs["groups"] == 1 else pattern.all
    return np.asarray(channels(1, keepdims=True)).all(places, keepdims=True)


def _reshaped(pattern: Pattern, node: Node, position: int) -> Pattern:
    return np.broadcast_to(pattern, node.shape).reshape(node.inputs[0].shape) if pattern.size > 1 else pattern


_REACHING: dict[str, Callable[[Pattern, Node, int], Any]] = {
    "view": lambda pattern, node, _: _viewed(pattern, node.attrs["region"], node.inputs[0].shape),
    "reshape": _reshaped,
    "update": _updated,
    "reduce": lambda pattern, node, _: np.expand_dims(pattern, node.attrs["axes"]),
    "accumulate": lambda pattern, node, _: pattern.all(node.attrs["axis"], keepdims=True),
    "fft": lambda pattern, node, _: pattern.any(node.attrs["axis"], keepdims=True),
    "gather": _gathered,
    "scatter": lambda pattern, node, k: pattern.all() if k else pattern & bool(node.attrs["combine"]),
    "pool": _pooled,
    "conv": _convolved,
    "matmul": lambda pattern, node, k: pattern.any(-1 - k, keepdims=True),
}


def _chosen(node: Node, position: int, traits: Traits) -> Pattern:
    """Where a NaN in one side of a `select` would be chosen."""
    condition = node.inputs[0]
    if not traits[condition].is_variable:
        mask = Graph.of("mask", (), {"mask": condition})
        if any(map(is_sized, mask.nodes)):
            return _NONE
        known = interpret(mask, ())["mask"]
        return np.asarray(known if position == 1 else ~known)
    # `where(x <= 0, 0, x)` keeps NaN, and so does the choice of an extreme by its position.
    is_by_order = position == 2 and condition.op in ("less", "less_equal", "greater", "greater_equal")
    is_by_position = condition.op == "equal" and condition.inputs[0].dtype.kind == "i"
    is_by_itself = not traits[node.inputs[position]].origins & ~traits[condition].origins
    return _ALL if (is_by_order or is_by_position) and is_by_itself else _NONE


def _drops(node: Node, position: int) -> bool:
    if node.op == "view":
        region = node.attrs["region"]
        moving = [(n, step) for n, step in zip(region.shape, region.steps, strict=True) if any(step)]
        distinct = Region(tuple(n for n, _ in moving), region.start, tuple(step for _, step in moving))
        return not are_same([distinct.size], [node.inputs[0].size]) or not distinct.is_writable
    if node.op == "scatter":
        return not node.attrs["combine"] and not (position and node.attrs["unique"])
    return node.op in ("select", "gather", "pool") or (node.op == "update" and not position)


def _reaching(usage: Usage, node: Node, position: int, traits: Traits) -> Pattern:
    pattern = _ranked(usage.reaching, node.ndim)
    if node.op == "select":
        pattern = pattern & _chosen(node, position, traits)
    elif node.op in _REACHING:
        pattern = np.asarray(_REACHING[node.op](pattern, node, position))
    shape = node.inputs[position].shape
    if pattern.all() or not pattern.any():
        return _ALL if pattern.all() else _NONE
    return _unbroadcast(_ranked(pattern, len(shape)), shape)


def usage_of_operand(
    node: Node, position: int, ct: Node, usage: Usage, traits: Traits, is_followed: bool
) -> Usage:
    """For a linear node with the cotangent `ct`. Elements are followed one by one only if `is_followed`."""
    operand, zeros, is_steep = node.inputs[position], usage.zeros, usage.is_steep
    drops = _drops(node, position)
    reaching = _NONE if drops or not usage.reaching.all() else _ALL
    # A pattern cannot be spelled out along an axis of run-time length.
    is_spelled = node.op in ("view", "update", "gather", "pool", "reshape")
    if is_followed and operand.size and not (is_spelled and is_sized(node)):
        reaching = _reaching(usage, node, position, traits)
    witness = usage.witness if node.op in ("add", "negative", "cast") else None
    if drops:
        zeros = Zeros.DROPPED
    elif node.op in ("matmul", "conv"):
        zeros = Zeros.SCALED if reaching.all() else Zeros.DROPPED
    elif node.op in ("multiply", "divide"):
        factor = node.inputs[1 - position]
        is_steep |= traits[factor].is_singular or (node.op == "divide" and not is_nonzero(factor))
        if node.op == "multiply" and traits.can_drop(factor, operand):
            zeros = max(zeros, Zeros.DROPPED if is_finite(factor) else Zeros.SCALED)
        else:
            witness = usage.witness or ct
    return Usage(zeros, is_steep, reaching, witness if are_same(operand.shape, node.shape) else None)
