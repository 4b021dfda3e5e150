"""NVIDIA's tensor cores, through inline PTX: the kinds of product, and tiles in local memory.

In every kind, one instruction multiplies 16 rows by 8 columns over 32 bytes of steps.
"""

import math
from dataclasses import dataclass

from fusecl.codegen.c.dialect import DOUBLE, FLOAT, HALF, Dialect
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Product
from fusecl.ir.index import Expr, unflatten

WARP = 32
SLICE_BYTES = 32
_COPY_BYTES = 16


@dataclass(frozen=True)
class Cores:
    instruction: str
    step_bytes: int
    rounds: bool = False
    """Float32 operands are rounded to TF32."""
    splits: bool = False
    """Float32 operands are each two TF32 values, and three products give float32's accuracy."""

    @property
    def steps(self) -> int:
        """Of one instruction."""
        return SLICE_BYTES // self.step_bytes

    @property
    def is_double(self) -> bool:
        return self.step_bytes == DOUBLE.itemsize

    @property
    def sum_bytes(self) -> int:
        return max(self.step_bytes, FLOAT.itemsize)


def cores_for(product: Product, dialect: Dialect) -> Cores | None:
    dtype, capability = product.left.dtype, dialect.target.compute_capability
    if capability < 80:
        return None
    if product.in_words:
        left, right = ("s" if x.dtype.kind == "i" else "u" for x in (product.left, product.right))
        return Cores(f"m16n8k32.row.col.s32.{left}8.{right}8.s32", 4)
    if dtype == HALF:
        return Cores("m16n8k16.row.col.f32.f16.f16.f32", 2)
    # Only the data-centre chips run TF32 more than three times as fast as float32.
    if dtype == FLOAT and (dialect.allows_tf32 or capability in (80, 90)):
        return Cores("m16n8k8.row.col.f32.tf32.tf32.f32", 4, dialect.allows_tf32, not dialect.allows_tf32)
    if dialect.computed(dtype) == DOUBLE and capability == 90:
        return Cores("m16n8k4.row.col.f64.f64.f64.f64", 8)
    return None


@dataclass(frozen=True)
class Tile:
    """Part of a matrix in local memory, laid out as it is in global memory so that it can be copied whole."""

    matrix: Matrix
    cores: Cores
    outers: int
    steps: int
    along_steps: bool
    width: int
    is_run: bool
    """Whether `cp.async` can copy it, without passing through registers."""
    pairs_steps: bool = False
    """Whether a work-item reads two neighbouring steps, as they lie in another product's sums."""
    is_swizzled: bool = False
    """Whether the 16-byte pieces of each line are permuted as `wgmma` expects, in the place of padding."""

    @staticmethod
    def of(matrix: Matrix, cores: Cores, outers: int, steps: int, pairs_steps: bool = False) -> "Tile":
        along_steps, width = matrix.direction(_COPY_BYTES // cores.step_bytes)
        if matrix.product.in_words and not along_steps:
            along_steps, width = True, 1
        if pairs_steps and along_steps:
            along_steps, width = False, 1
        is_run = width > 1 or (cores.step_bytes >= 4 and matrix.has_runs(along_steps, 1))
        return Tile(matrix, cores, outers, steps, along_steps, width, is_run, pairs_steps)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.outers, self.steps) if self.along_steps else (self.steps, self.outers)

    @property
    def is_reread(self) -> bool:
        """Whether its windows have so few channels that the nearest cache keeps them for the next tap."""
        product = self.matrix.product
        is_shallow = product.steps_per_tap * self.cores.step_bytes <= SLICE_BYTES
        return self.matrix.is_left and math.prod(product.taps) > 1 and is_shallow

    @property
    def pitch(self) -> int:
        """Bytes from line to line, padded so that the lines that a warp reads lie in different banks."""
        padding = 0 if self.is_swizzled else 16 if self.suits_ldmatrix or self.pairs_steps else 32
        return self.shape[1] * self.cores.step_bytes + padding

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.pitch

    @property
    def pieces(self) -> int:
        """How many vectors it is copied in."""
        return math.prod(self.shape) // self.width

    def piece(self, number: Expr, start: Expr) -> tuple[Expr, Expr, Expr | str]:
        """A vector's outer and step in the tile, and its byte in local memory if the tile is at `start`."""
        line, place = unflatten(number, (self.shape[0], self.shape[1] // self.width))
        outer, step = (line, place * self.width) if self.along_steps else (place * self.width, line)
        first = start + line * self.pitch
        if self.is_swizzled:
            return outer, step, f"{first} + (({place}) ^ ({line % 8})) * {_COPY_BYTES}"
        return outer, step, first + place * (self.width * self.cores.step_bytes)

    @property
    def suits_ldmatrix(self) -> bool:
        """That instruction can transpose only 16-bit elements, and gives no work-item more than 32 bits."""
        return (self.along_steps and not self.cores.is_double) or self.cores.step_bytes == 2

    def ldmatrix_byte(self, lane: Expr, outer: Expr, step: Expr) -> Expr:
        """The line that `lane` points at, for a warp to read 16 outers by one instruction's steps."""
        size = self.cores.step_bytes
        if self.along_steps:
            return (outer + lane % 16) * self.pitch + step * size + lane // 16 * 16
        return (step + lane // 16 * 8 + lane % 8) * self.pitch + (outer + lane // 8 % 2 * 8) * size

    def fragment_word(self, lane: Expr, outer: Expr, step: Expr, register: int) -> Expr:
        """Without `ldmatrix`: what `lane` reads into one of its four registers."""
        own_step = lane % 4 * 2 + register // 2 if self.pairs_steps else lane % 4 + register // 2 * 4
        return (step + own_step) * self.pitch // 4 + outer + lane // 4 + register % 2 * 8

    def fragment_double(self, lane: Expr, outer: Expr, step: Expr, register: int) -> Expr:
        """What `lane` reads into one of its two registers."""
        outer, step = outer + lane // 4 + register * 8, step + lane % 4
        line, place = (outer, step) if self.along_steps else (step, outer)
        return line * (self.pitch // 8) + place
