"""A Fourier transform as passes that each hold theirs on the chip, and arithmetic that fuses into them."""

import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.fourier import Domain, roots, twiddle_table, with_length
from fusecl.ir.region import Region, Shape
from fusecl.ir.target import Target
from fusecl.passes.algorithms.fft_factors import divisors, is_smooth, next_smooth, pass_lengths, radices_of

_LONGEST_ON_CPU = 4096
"""Two copies of a vector of such transforms are about as large as a core's second cache."""
_LONGEST_WITH_IDLE_LANES = 128
_MEMBER_BYTES = 128
"""Of registers, for the real parts that one work-item of a GPU holds."""
_USUAL_TEAM = 256
_SECTOR_BYTES = 32
"""A GPU's memory is read and written in pieces of this size."""
_LARGEST_TWIDDLE_TABLE = 2**15
_LONGEST_INLINE_PASS = 32
_LONGEST_INLINE_PRIME = 61


def _parts(z: Node) -> tuple[Node, Node]:
    return build.make("real", z), build.make("imag", z)


def _product(a: Node, b: Node) -> Node:
    return build.make("multiply", a, b)


class Transform:
    """Along one axis, in one complex dtype."""

    def __init__(self, target: Target, axis: int, dtype: DType) -> None:
        self._target, self._axis, self._dtype, self._real = target, axis, dtype, np.finfo(dtype).dtype

    def complex(self, z: Node, n: int, sign: int, scale: float, kept: int | None = None) -> Node:
        """Its first `kept` results, by default all."""
        axis, kept = self._axis, kept or n
        if self._needs_bluestein(n):
            return self._bluestein(z, n, sign, scale, kept)
        *earlier, last = self._lengths(z, n)
        if not earlier:
            return self._pass(z, axis, n, sign, scale, kept, with_length(z.shape, axis, kept))
        before, after, span, row = z.shape[:axis], z.shape[axis + 1 :], 1, n // earlier[0]
        z = self._padded(z, -(-z.shape[axis] // row) * row)
        # These are Stockham's stages again, with a whole kernel for a butterfly.
        for length in *earlier, last:
            z = build.reshape(z, (*before, z.shape[axis] * length // n, n // (length * span), span, *after))
            z = self._twiddled(z, sign) if span > 1 else z
            z = build.transpose(z, [*range(axis), axis + 1, axis, *range(axis + 2, z.ndim)])
            count, factor = (length, 1.0) if span * length < n else (-(-kept // span), scale)
            z = self._pass(z, axis + 1, length, sign, factor, count, (*before, n // length * count, *after))
            span *= length
        return self._sliced(z, 0, kept)

    def to_half(self, x: Node, n: int, sign: int, scale: float) -> Node:
        if not self._takes_pairs(n):
            return self.complex(build.cast(x, self._dtype), n, sign, scale, n // 2 + 1)
        half, count = n // 2, -(-x.shape[self._axis] // 2)
        even, odd = (self._sliced(self._padded(x, 2 * count), k, count, 2) for k in (0, 1))
        if self._is_one_kernel(x, half):
            return build.make(
                "pairs", self._kernel(even, odd, self._axis, half, sign, scale, Domain.TO_HALF, half + 1)
            )
        z = self.complex(build.make("complex", even, odd), half, sign, scale / 2)
        wrapped = build.broadcast(self._sliced(z, 0, 1), with_length(z.shape, self._axis, half + 1))
        wrapped = build.update(wrapped, z, Region.box([0] * z.ndim, z.shape))
        return self._untangled(wrapped, self._sliced(wrapped, half, half + 1, -1), n, sign)

    def from_half(self, z: Node, n: int, sign: int, scale: float) -> Node:
        axis, half = self._axis, n // 2
        if not self._takes_pairs(n):
            # An element that stands for its conjugate too adds twice its real part.
            weights = self._constant(np.where(2 * np.arange(half + 1) % n, 1, 0.5), z, self._real)
            z = build.make("complex", *(_product(x, weights) for x in _parts(self._real_at_ends(z, n))))
            return build.make("real", self.complex(z, n, sign, 2 * scale))
        if self._is_one_kernel(z, half):
            pairs = self._kernel(*_parts(z), axis, half, sign, scale, Domain.FROM_HALF)
        else:
            first, last = (
                self._real_at_ends(self._sliced(z, k, half, step), n) for k, step in ((0, 1), (half, -1))
            )
            packed = self.complex(self._untangled(first, last, n, sign), half, sign, scale)
            pairs = self.interleaved(packed).inputs[0]
        order = [*range(axis + 1), z.ndim, *range(axis + 1, z.ndim)]
        return build.reshape(build.transpose(pairs, order), with_length(z.shape, axis, n))

    def interleaved(self, z: Node) -> Node:
        """A transform of length 1 stores both parts in one trip."""
        if z.op == "pairs":
            return z
        return build.make("pairs", self._kernel(*_parts(z), z.ndim, 1, 1, 1))

    def _pass(self, z: Node, axis: int, n: int, sign: int, scale: float, kept: int, shape: Shape) -> Node:
        """One trip through memory. Its result is reshaped to `shape`."""
        pairs = self._kernel(*_parts(z), axis, n, sign, scale, kept=kept)
        return build.make("pairs", build.reshape(pairs, (*shape, 2)))

    def _needs_bluestein(self, n: int) -> bool:
        return not is_smooth(n)

    def _takes_pairs(self, n: int) -> bool:
        """Whether `n` real values are transformed as half as many complex ones."""
        return n % 2 == 0

    def _kernel(
        self,
        re: Node,
        im: Node,
        axis: int,
        n: int,
        sign: int,
        scale: float,
        domain: Domain = Domain.COMPLEX,
        kept: int | None = None,
    ) -> Node:
        radices = radices_of(n, self._target.is_cpu, math.prod(re.shape[axis + 1 :]) == 1)
        table = build.constant(twiddle_table(radices, sign, domain, self._dtype))
        attrs = {"axis": axis, "radices": radices, "sign": sign, "domain": domain, "scale": scale}
        return build.make("stockham", re, im, table, **attrs, kept=kept or n)

    def _lengths(self, x: Node, n: int) -> tuple[int, ...]:
        """Of the transforms in each trip through memory."""
        target, itemsize = self._target, self._real.itemsize
        if target.is_cpu:
            has_idle_lanes = 4 * x.size // x.shape[self._axis] <= target.lanes(self._real)
            alone = _LONGEST_WITH_IDLE_LANES if has_idle_lanes else _LONGEST_ON_CPU
            return pass_lengths(n, alone, _LONGEST_ON_CPU)
        in_registers = min(target.max_work_group, _USUAL_TEAM) * _MEMBER_BYTES
        tile = min(target.local_memory * 3 // 4, in_registers) // itemsize
        # Where a transform's elements are apart, a tile holds enough neighbouring ones to fill a sector.
        neighbours = _SECTOR_BYTES // self._dtype.itemsize
        alone = tile // min(math.prod(x.shape[self._axis + 1 :]), neighbours)
        return pass_lengths(n, alone, tile // neighbours)

    def _is_one_kernel(self, x: Node, n: int) -> bool:
        return not self._needs_bluestein(n) and len(self._lengths(x, n)) == 1

    def _twiddled(self, z: Node, sign: int) -> Node:
        """From the axis on, `z` is `[length, rest, span]`. A large table is the product of two small ones."""
        axis, shape = self._axis, z.shape
        length, _, span = shape[axis : axis + 3]
        is_large = length * span > _LARGEST_TWIDDLE_TABLE
        fine = max(k for k in divisors(length) if k * k <= length) if is_large else 1
        z = build.reshape(z, (*shape[:axis], length // fine, fine, *shape[axis + 1 :]))
        for steps in np.arange(0, length, fine)[:, None], np.arange(fine)[None]:
            if steps.size > 1:
                table = roots(steps[..., None, None] * np.arange(span), length * span, sign, self._dtype)
                z = _product(z, self._constant(table, z, self._dtype))
        return build.reshape(z, shape)

    def _bluestein(self, z: Node, n: int, sign: int, scale: float, kept: int) -> Node:
        """A transform is a convolution with a chirp, which transforms of any greater length can compute."""
        given = z.shape[self._axis]
        padded, chirp = next_smooth(kept + given - 1), roots(np.arange(n) ** 2, 2 * n, sign, self._dtype)
        taps = np.concatenate(
            [chirp[:kept], np.zeros(padded - kept - given + 1), chirp[given - 1 : 0 : -1]]
        ).conj()
        response = self._constant(np.fft.fft(taps) * (taps.real.dtype.type(scale) / padded), z, self._dtype)
        spectrum = self.complex(_product(z, self._constant(chirp[:given], z, self._dtype)), padded, -1, 1)
        convolved = self.complex(_product(spectrum, response), padded, 1, 1, kept)
        return _product(convolved, self._constant(chirp[:kept], z, self._dtype))

    def _untangled(self, z: Node, mirrored: Node, n: int, sign: int) -> Node:
        """Between the half spectrum of `n` real values and the spectrum of their pairs, either way."""
        turns = roots(np.arange(z.shape[self._axis]), n, sign, self._dtype) * (sign * 1j)
        mirrored = build.make("conjugate", mirrored)
        odd = _product(build.make("subtract", z, mirrored), self._constant(turns, z, self._dtype))
        return build.make("add", build.make("add", z, mirrored), odd)

    def _real_at_ends(self, z: Node, n: int) -> Node:
        """Without the imaginary parts that `n` real values cannot give, even if they are NaN."""
        (re, im), position = _parts(z), build.iota(z.shape, self._axis)
        for end in (0, n // 2) if 2 * z.shape[self._axis] - 2 == n else (0,):
            is_end = build.make("equal", position, build.size(end))
            im = build.make("select", is_end, build.constant(0, im.dtype), im)
        return build.make("complex", re, im)

    def _constant(self, values: Any, like: Node, dtype: DType) -> Node:
        """Its first axis is the transform's."""
        ones = (1,) * (like.ndim - self._axis - values.ndim)
        return build.constant(values.astype(dtype).reshape(values.shape + ones))

    def _sliced(self, x: Node, start: int, count: int, step: int = 1) -> Node:
        return build.slice_axis(x, self._axis, start, count, step)

    def _padded(self, x: Node, n: int) -> Node:
        return build.pad(x, [(0, (n - m) * (k == self._axis)) for k, m in enumerate(x.shape)], 0)


class InlineTransform(Transform):
    """Its passes are sums of products, which need no kernel of their own."""

    def interleaved(self, z: Node) -> Node:
        return z

    def _pass(self, z: Node, axis: int, n: int, sign: int, scale: float, kept: int, shape: Shape) -> Node:
        weights = roots(np.outer(range(z.shape[axis]), range(kept)), n, sign, self._dtype) * scale
        ones = (1,) * (z.ndim - axis - 1)
        spread = build.reshape(z, (*z.shape[: axis + 1], 1, *z.shape[axis + 1 :]))
        terms = _product(spread, build.constant(weights.reshape(weights.shape + ones), self._dtype))
        return build.reshape(build.reduce(terms, "add", [axis]), shape)

    def _lengths(self, x: Node, n: int) -> tuple[int, ...]:
        return pass_lengths(n, _LONGEST_INLINE_PASS, _LONGEST_INLINE_PASS) if is_smooth(n) else (n,)

    def _needs_bluestein(self, n: int) -> bool:
        return n > _LONGEST_INLINE_PRIME and not is_smooth(n)

    def _takes_pairs(self, n: int) -> bool:
        return False
