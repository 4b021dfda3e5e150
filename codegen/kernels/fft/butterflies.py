"""Straight-line arithmetic for short transforms, on scalars or on vectors alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fusecl.ir.primitives.fourier import roots


class Pair(NamedTuple):
    """The C expressions of a complex value."""

    re: str
    im: str

    def turned(self, sign: int) -> "Pair":
        """Times `sign * 1j`."""
        return Pair(_negated(self.im), self.re) if sign > 0 else Pair(self.im, _negated(self.re))

    def conjugate(self) -> "Pair":
        return Pair(self.re, _negated(self.im))


def _negated(text: str) -> str:
    return text[1:] if text.startswith("-") else f"-{text}"


class Arithmetic:
    def __init__(self, define: Callable[[str], str], literal: Callable[[float], str], sign: int) -> None:
        """`define` gives a name to an expression."""
        self._define, self._literal, self._sign = define, literal, sign

    def named(self, z: Pair) -> Pair:
        return Pair(*map(self._define, z))

    def add(self, a: Pair, b: Pair) -> Pair:
        return Pair(*(self._define(f"{x} + {y}".replace("+ -", "- ")) for x, y in zip(a, b, strict=True)))

    def subtract(self, a: Pair, b: Pair) -> Pair:
        return self.add(a, Pair(*map(_negated, b)))

    def multiply(self, z: Pair, w: Pair) -> Pair:
        re = f"fma({z.re}, {w.re}, {_negated(z.im)} * {w.im})"
        return self.named(Pair(re, f"fma({z.re}, {w.im}, {z.im} * {w.re})"))

    def scaled(self, z: Pair, factor: float) -> Pair:
        return z if factor == 1 else Pair(*(self._define(f"{x} * {self._literal(factor)}") for x in z))

    def untangled(self, z: Pair, mirrored: Pair, root: Pair) -> list[Pair]:
        """Between elements `k` and `n / 2 - k` of a real signal's spectrum and of its pairs'."""
        even, odd = self.add(z, mirrored.conjugate()), self.subtract(z, mirrored.conjugate())
        odd = self.multiply(odd, root).turned(self._sign)
        return [self.add(even, odd), self.subtract(even, odd).conjugate()]

    def transform(self, xs: Sequence[Pair]) -> list[Pair]:
        n = len(xs)
        if n <= 2:
            return [self.add(*xs), self.subtract(*xs)] if n == 2 else list(xs)
        outer = 4 if n % 4 == 0 and n > 4 else next(k for k in range(2, n + 1) if n % k == 0)
        if outer == n:
            return self._odd_prime(xs)
        inner = [self.transform(xs[j::outer]) for j in range(outer)]
        columns = [
            self.transform([self._rotated(inner[j][k], j * k, n) for j in range(outer)])
            for k in range(n // outer)
        ]
        return [column[j] for j in range(outer) for column in columns]

    def _root(self, turns: int, n: int) -> complex:
        return complex(roots(turns, n, self._sign, np.dtype(np.float64)))

    def _rotated(self, z: Pair, turns: int, n: int) -> Pair:
        if 4 * turns % n:
            root = self._root(turns, n)
            return self.multiply(z, Pair(self._literal(root.real), self._literal(root.imag)))
        for _ in range(4 * turns // n):
            z = z.turned(self._sign)
        return z

    def _odd_prime(self, xs: Sequence[Pair]) -> list[Pair]:
        """Elements `k` and `n - k` share their cosines and their sines."""
        n, steps = len(xs), range(1, len(xs) // 2 + 1)
        sums, differences = ([combine(xs[j], xs[-j]) for j in steps] for combine in (self.add, self.subtract))
        found = list(xs)
        for term in sums:
            found[0] = self.add(found[0], term)
        for k in steps:
            turns = [self._root(j * k, n) for j in steps]
            cosines = self._weighted(xs[0], sums, [w.real for w in turns])
            first = self.scaled(differences[0], turns[0].imag)
            sines = self._weighted(first, differences[1:], [w.imag for w in turns[1:]]).turned(1)
            found[k], found[-k] = self.add(cosines, sines), self.subtract(cosines, sines)
        return found

    def _weighted(self, total: Pair, terms: Sequence[Pair], weights: Sequence[float]) -> Pair:
        for term, weight in zip(terms, map(self._literal, weights), strict=True):
            total = Pair(
                *(self._define(f"fma({x}, {weight}, {y})") for x, y in zip(term, total, strict=True))
            )
        return total
