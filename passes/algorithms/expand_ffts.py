"""Writes each Fourier transform as kernels that hold theirs on the chip, and arithmetic that fuses into them."""

import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Graph, Node, unseen_ancestors
from fusecl.ir.primitives.fourier import Domain, roots, twiddle_table, with_length
from fusecl.ir.region import Region
from fusecl.ir.target import Target
from fusecl.passes.algorithms.fft_factors import (
    divisors,
    is_smooth,
    next_smooth,
    pass_lengths,
    radices_of,
)
from fusecl.passes.algorithms.fuse_fft_epilogues import fuse_fft_epilogues

_LONGEST_ON_CPU = 2048
"""Two copies of a vector of such transforms fit a core's second cache."""
_LONGEST_WITH_IDLE_LANES = 128
_MEMBER_BYTES = 128
"""Of registers, for the real parts that one work-item of a GPU holds."""
_USUAL_TEAM = 256
_SECTOR_BYTES = 32
"""A GPU's memory is read and written in pieces of this size."""
_LARGEST_TWIDDLE_TABLE = 2**15


def expand_ffts(graph: Graph, target: Target) -> Graph:
    if not any(node.op == "fft" for node in graph.nodes):
        return graph

    def expand(_: Node, node: Node) -> Node:
        if node.op != "fft":
            return node
        (x,), attrs = node.inputs, node.attrs
        with build.at(node.source):
            transform = _Transform(target, attrs["axis"], np.result_type(x.dtype, np.complex64))
            return {
                Domain.COMPLEX: transform.complex,
                Domain.TO_HALF: transform.to_half,
                Domain.FROM_HALF: transform.from_half,
            }[attrs["domain"]](x, attrs["length"], attrs["sign"], attrs["scale"])

    expanded = fuse_fft_epilogues(graph.rewrite(expand))
    outputs = dict(expanded.outputs)
    for name, z in expanded.outputs.items():
        if graph.outputs[name].op == "fft" and z.dtype.kind == "c":
            with build.at(z.source):
                outputs[name] = _Transform(target, 0, z.dtype).interleaved(z).with_limits(z.limits)
    added = unseen_ancestors(outputs.values(), {*expanded.inputs, *expanded.nodes})
    return expanded.replace(nodes=(*expanded.nodes, *added), outputs=outputs)


def _parts(z: Node) -> tuple[Node, Node]:
    return build.make("real", z), build.make("imag", z)


def _product(a: Node, b: Node) -> Node:
    return build.make("multiply", a, b)


class _Transform:
    """Along one axis, in one complex dtype."""

    def __init__(self, target: Target, axis: int, dtype: DType) -> None:
        self._target, self._axis, self._dtype, self._real = target, axis, dtype, np.finfo(dtype).dtype

    def complex(self, z: Node, n: int, sign: int, scale: float, kept: int | None = None) -> Node:
        """Its first `kept` results, by default all."""
        axis, kept = self._axis, kept or n
        if not is_smooth(n):
            return self._bluestein(z, n, sign, scale, kept)
        *earlier, last = self._lengths(z, n)
        if not earlier:
            return build.make("pairs", self._kernel(*_parts(z), axis, n, sign, scale, kept=kept))
        before, after, span, row = z.shape[:axis], z.shape[axis + 1 :], 1, n // earlier[0]
        z = self._padded(z, -(-z.shape[axis] // row) * row)
        # These are Stockham's stages again, with a whole kernel for a butterfly.
        for length in *earlier, last:
            z = build.reshape(z, (*before, z.shape[axis] * length // n, n // (length * span), span, *after))
            z = self._twiddled(z, sign) if span > 1 else z
            parts = _parts(build.transpose(z, [*range(axis), axis + 1, axis, *range(axis + 2, z.ndim)]))
            if span * length < n:
                pairs = self._kernel(*parts, axis + 1, length, sign, 1)
            else:
                pairs = self._kernel(*parts, axis + 1, length, sign, scale, kept=-(-kept // span))
            stored = math.prod(pairs.shape[axis : axis + 3])
            z, span = build.make("pairs", build.reshape(pairs, (*before, stored, *after, 2))), span * length
        return self._sliced(z, 0, kept)

    def to_half(self, x: Node, n: int, sign: int, scale: float) -> Node:
        if n % 2:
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
        if n % 2 == 0 and self._is_one_kernel(z, half):
            pairs = self._kernel(*_parts(z), axis, half, sign, scale, Domain.FROM_HALF)
        elif n % 2 == 0:
            ends = (self._real_at_first(self._sliced(z, k, half, step)) for k, step in ((0, 1), (half, -1)))
            packed = self.complex(self._untangled(next(ends), next(ends), n, sign), half, sign, scale)
            pairs = self.interleaved(packed).inputs[0]
        else:
            # Each element but the first stands for its conjugate too, which doubles the real part.
            weights = self._constant(np.where(np.arange(half + 1), 1, 0.5), z, self._real)
            z = build.make("complex", *(_product(x, weights) for x in _parts(self._real_at_first(z))))
            return build.make("real", self.complex(z, n, sign, 2 * scale))
        order = [*range(axis + 1), z.ndim, *range(axis + 1, z.ndim)]
        return build.reshape(build.transpose(pairs, order), with_length(z.shape, axis, n))

    def interleaved(self, z: Node) -> Node:
        """A transform of length 1 stores both parts in one trip."""
        if z.op == "pairs":
            return z
        return build.make("pairs", self._kernel(*_parts(z), z.ndim, 1, 1, 1))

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
        radices = radices_of(n, self._target.is_cpu)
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
        return is_smooth(n) and len(self._lengths(x, n)) == 1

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

    def _real_at_first(self, z: Node) -> Node:
        re, im = _parts(z)
        is_later = build.make("greater", build.iota(z.shape, self._axis), build.size(0))
        return build.make("complex", re, build.make("select", is_later, im, build.constant(0, im.dtype)))

    def _constant(self, values: Any, like: Node, dtype: DType) -> Node:
        """Its first axis is the transform's."""
        ones = (1,) * (like.ndim - self._axis - values.ndim)
        return build.constant(values.astype(dtype).reshape(values.shape + ones))

    def _sliced(self, x: Node, start: int, count: int, step: int = 1) -> Node:
        return build.slice_axis(x, self._axis, start, count, step)

    def _padded(self, x: Node, n: int) -> Node:
        return build.pad(x, [(0, (n - m) * (k == self._axis)) for k, m in enumerate(x.shape)], 0)
