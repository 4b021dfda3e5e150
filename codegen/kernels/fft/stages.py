"""The stages of a transform. Each has independent butterflies, which read some elements and write as many."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fusecl.codegen.kernels.fft.butterflies import Arithmetic, Pair
from fusecl.ir.graph import Node
from fusecl.ir.index import Expr
from fusecl.ir.primitives.fourier import Domain

Twiddle = Callable[[Expr], Pair]
"""Loads a row of the node's table."""


class Stage(Protocol):
    @property
    def radix(self) -> int: ...

    @property
    def butterflies(self) -> int: ...

    def source(self, butterfly: Expr, leg: int) -> Expr: ...

    def destination(self, butterfly: Expr, leg: int) -> Expr: ...

    def results(
        self, on: Arithmetic, twiddle: Twiddle, butterfly: Expr, xs: Sequence[Pair]
    ) -> list[Pair]: ...


@dataclass(frozen=True)
class Stockham:
    """Joins `radix` transforms of length `span`. It writes them in order, so no digits need reversing."""

    radix: int
    butterflies: int
    span: int
    first_row: int

    def source(self, butterfly: Expr, leg: int) -> Expr:
        return butterfly + leg * self.butterflies

    def destination(self, butterfly: Expr, leg: int) -> Expr:
        return (butterfly // self.span * self.radix + leg) * self.span + butterfly % self.span

    def results(self, on: Arithmetic, twiddle: Twiddle, butterfly: Expr, xs: Sequence[Pair]) -> list[Pair]:
        if self.span > 1:
            row = butterfly % self.span + self.first_row
            xs = [xs[0], *(on.multiply(x, twiddle(row + k * self.span)) for k, x in enumerate(xs[1:]))]
        return on.transform(xs)


@dataclass(frozen=True)
class Untangle:
    """Between a half spectrum of `length + 1` elements and the spectrum of the signal's `length` pairs."""

    length: int
    to_half: bool
    first_row: int
    radix: int = 2

    @property
    def butterflies(self) -> int:
        return self.length // 2 + 1

    def source(self, butterfly: Expr, leg: int) -> Expr:
        place = self.destination(butterfly, leg)
        return place % self.length if self.to_half else place

    def destination(self, butterfly: Expr, leg: int) -> Expr:
        return butterfly * -1 + self.length if leg else butterfly

    def results(self, on: Arithmetic, twiddle: Twiddle, butterfly: Expr, xs: Sequence[Pair]) -> list[Pair]:
        if not self.to_half:
            # The imaginary parts of the first and last elements do not count, even if they are NaN.
            xs = [on.named(Pair(x.re, f"{butterfly} ? {x.im} : 0")) for x in xs]
        return on.untangled(xs[0], xs[1], twiddle(butterfly + self.first_row))


def stages_of(node: Node) -> list[Stage]:
    """Their rows are those of `twiddle_table`."""
    length, domain = math.prod(node.attrs["radices"]), node.attrs["domain"]
    stages, span, row = list[Stage](), 1, 0
    for radix in node.attrs["radices"]:
        stages.append(Stockham(radix, length // radix, span, row))
        row += (radix - 1) * span * (span > 1)
        span *= radix
    if domain is not Domain.COMPLEX:
        to_half = domain is Domain.TO_HALF
        stages.insert(len(stages) * to_half, Untangle(length, to_half, row))
    return stages
