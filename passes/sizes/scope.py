"""What the sizes of a traced graph are in the padded one: a bound, a limit, a scalar and a mask."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fusecl.ir import build
from fusecl.ir.formula import Formula, Symbol
from fusecl.ir.graph import Limits, Node
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import formula_of, is_counted, is_one


def is_fixed(n: Any) -> bool:
    return formula_of(n).constant is not None


def resized(x: Node, shape: Shape) -> Node:
    """With more or less padding. Equal sizes may have been given different bounds."""
    if x.shape == shape:
        return x
    x = build.view(x, Region.box([0] * x.ndim, list(map(min, x.shape, shape))))
    return build.pad(x, [(0, wanted - n) for n, wanted in zip(x.shape, shape, strict=True)], 0)


class Scope:
    """For one graph. Its arguments are traced sizes and shapes."""

    def __init__(self, symbols: Mapping[int, Formula], count: Callable[[Symbol], Node]) -> None:
        self.symbols = symbols
        self._ranged = functools.cache(lambda formula: formula.replaced(symbols))
        self._scalar = functools.cache(lambda formula: build.scalar(formula, count))
        self._mask = functools.cache(self._new_mask)

    def formula(self, n: Any) -> Formula:
        return self._ranged(n if isinstance(n, Formula) else formula_of(n))

    def bound(self, n: Any) -> int:
        if type(n) is int:
            return n
        formula = self.formula(n)
        return max(formula.range()[1], 1) if formula.constant is None else formula.constant

    def bounds(self, shape: Iterable[Any]) -> Shape:
        return tuple(map(self.bound, shape))

    def limit(self, n: Any) -> Formula | None:
        """The host cannot pass a count to a kernel, but only what it cannot exceed."""
        limit = None if is_fixed(n) else self.formula(n).at_most()
        return limit if limit and limit.constant is None else None

    def limits(self, shape: Shape) -> Limits:
        return tuple(map(self.limit, shape))

    def scalar(self, n: Any) -> Node:
        return self._scalar(self.formula(n))

    def _new_mask(self, length: Node, bound: int, rank: int, axis: int) -> Node:
        return build.make("less", build.iota((bound,) * rank, axis), length)

    def mask(self, shape: Shape, axes: Iterable[int], bounds: Shape | None = None) -> Node | None:
        """Which places are no padding of `axes`. None if these have none."""
        bounds = bounds or self.bounds(shape)
        masks = [
            self._mask(self.scalar(shape[k]), bounds[k], len(shape), k)
            for k in axes
            if not is_fixed(shape[k])
        ]
        return functools.reduce(functools.partial(build.make, "bitwise_and"), masks) if masks else None

    def filled(self, x: Node, shape: Shape, axes: Iterable[int], fill: Any) -> Node:
        """`x`, which stands for an array of `shape`, with `fill` in the padding of `axes`."""
        if (mask := self.mask(shape, axes := list(axes), x.shape)) is None:
            return x
        limits = tuple(None if k in axes else limit for k, limit in enumerate(self.limits(shape)))
        return build.make("select", mask, x, build.constant(fill, x.dtype)).with_limits(limits)

    def beside(self, x: Node, own: Shape, shape: Shape) -> Node:
        """`x`, which stands for an array of shape `own`, ready to broadcast against the bounds of `shape`."""
        wanted = shape[len(shape) - len(own) :]
        for axis, (n, length) in enumerate(zip(own, wanted, strict=True)):
            x = self.stretched(x, axis, n, length, self.bound(length))
        return resized(
            x, tuple(1 if is_one(n) else self.bound(length) for n, length in zip(own, wanted, strict=True))
        )

    def stretched(self, x: Node, axis: int, own: Any, length: Any, bound: int) -> Node:
        """An axis whose length is a count repeats its element in a call where that is 1."""
        if not is_counted(own) or (self.formula(own) - self.formula(length)).range()[0] >= 0:
            return x
        whole = resized(x, tuple(bound if k == axis else n for k, n in enumerate(x.shape)))
        is_single = build.make("equal", self.scalar(own), build.size(1))
        return build.make("select", is_single, build.slice_axis(x, axis, 0, 1), whole)
