"""The schedule of a matmul or a convolution on a CPU: register tiles along a line of rows."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from fusecl.codegen.elements.memory import CACHE_LINE
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.cpu_factors import Factors
from fusecl.codegen.kernels.matmul.products import Hooks, Product
from fusecl.ir.costs import CORE_CACHE_BYTES, SHARED_CACHE_BYTES
from fusecl.ir.index import ZERO, Index
from fusecl.ir.region import Shape
from fusecl.ir.target import Target

_WIDEST_UNROLLED_WINDOW = 7
_MOST_ROWS = 14
_CACHED_BYTES = CORE_CACHE_BYTES // 2
"""Of the left operand, which then stays in L2 while every panel passes."""


@dataclass(frozen=True)
class Run:
    """Neighbouring tiles that have the same code."""

    first_tile: int
    tiles: int
    first_row: int
    rows: int
    on_padding: frozenset[tuple[int, int]] | None
    """The (row, tap) pairs to leave out. None if that is only known when the kernel runs."""

    def live_rows(self, unrolled_tap: Index) -> list[int]:
        """Those that are not known to be on padding, at the last axis's tap if that is unrolled."""
        skipped = {row for row, tap in self.on_padding or () if (ZERO + tap,) == unrolled_tap}
        return [row for row in range(self.rows) if row not in skipped]


@dataclass(frozen=True)
class CpuSchedule:
    width: int
    vectors: int
    """A tile has this many vectors a row, and the right operand's panels are as wide."""
    lines: Shape
    """The row axes outside a line. A window that slides keeps its last axis as the line."""
    runs: tuple[Run, ...]
    block: int
    """Steps along the channels inside the loops over taps."""
    unrolls_taps: bool
    tiles_per_item: int
    panels_first: bool
    """Whether neighbouring work-items share their rows, and not their panel."""
    unroll: int = 1
    """Compilers hoist the loads of unrolled steps, and then run out of registers."""

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        product, tiles = hooks.product, sum(run.tiles for run in self.runs)
        panels = -(-product.columns // (self.width * self.vectors))
        counts = {"panel": panels, "line": math.prod(self.lines), "part": -(-tiles // self.tiles_per_item)}
        order = ("line", "part", "panel") if self.panels_first else ("panel", "line", "part")
        grid = {"batch": product.batches} | {name: counts[name] for name in order}
        item = hooks.code.index("item", "get_global_id(0)", math.prod(grid.values()))
        place = dict(zip(grid, hooks.code.indices(item, **grid), strict=True))
        first_column = place["panel"] * (self.width * self.vectors)
        line_length = product.row_shape[-1] if self.lines else product.rows
        hooks.leave_in_padding(place["batch"], place["line"] * line_length, line_length, first_column)
        first_tile = place["part"] * self.tiles_per_item
        step_bytes = self.width * self.vectors * product.unit * product.right.dtype.itemsize
        sharers = self.tiles_per_item if self.panels_first else tiles * grid["line"]
        # Of run-time rows only the first few tiles are sure to run, so those take all of the next panel.
        if takes_turns := any(hooks.row_limits):
            sharers = min(sharers, max(1, step_bytes // CACHE_LINE))
        return hooks.kernel(
            "cpu_product",
            math.prod(grid.values()),
            1,
            schedule=self,
            factors=Factors(hooks, self.width, self.lines, place["batch"], place["line"], first_column),
            batch=place["batch"],
            panel=place["panel"],
            line=place["line"],
            panels=panels,
            tiles=tiles,
            first_tile=first_tile,
            line_length=line_length,
            line_shape=product.row_shape[len(self.lines) :],
            line_limits=hooks.row_limits[len(self.lines) :],
            blocks=-(-product.steps_per_tap // self.block),
            looped_taps=product.taps[:-1] if self.unrolls_taps else product.taps,
            unrolled_taps=[(ZERO + n,) for n in range(product.taps[-1])] if self.unrolls_taps else [()],
            step_bytes=step_bytes,
            prefetched_bytes=-(-step_bytes // sharers),
            turns=sharers if takes_turns else None,
            earlier_sharers=ZERO if self.panels_first else place["line"] * tiles + first_tile,
            width=self.width,
            Vector=hooks.type(self.width),
        )


def cpu_schedules(product: Product, target: Target) -> Iterator[CpuSchedule]:
    """The likely fastest first."""
    yield (usual := _schedule(product, target))
    yield dataclasses.replace(usual, panels_first=not usual.panels_first)
    yield from (dataclasses.replace(usual, unroll=unroll) for unroll in (2, 4))
    yield from (_schedule(product, target, more_rows) for more_rows in (1, -1))


def _schedule(product: Product, target: Target, more_rows: int = 0) -> CpuSchedule:
    width = target.lanes(product.node.dtype)
    vectors = _vectors(product, target, width)
    window = product.window
    slides = window is not None and (set(window.size) != {1} or any(map(any, window.padding)))
    # Rows of run-time length each start with a tile, so that no tile is spent on two rows' ends.
    has_lines = slides or bool(product.node.limits and product.node.limits[-1 if window else -2])
    length = product.row_shape[-1] if has_lines else product.rows
    rows = target.tile_rows(vectors) + more_rows
    if product.in_words and not target.has_byte_dot:
        rows = rows * 3 // 4  # Bytes need spare registers to be taken apart in.
    count = -(-length // max(1, min(rows, _MOST_ROWS if slides else 8)))
    sizes = [length // count + (tile < length % count) for tile in range(count)]
    unrolls_taps = slides and product.taps[-1] <= _WIDEST_UNROLLED_WINDOW
    runs = _runs(product, sizes, slides, unrolls_taps)
    if len(runs) > 5:
        unrolls_taps, runs = False, _runs(product, sizes, slides, False)

    steps = product.steps_per_tap
    block = steps if window is None else 1 if product.in_words else min(steps, width)
    lines = product.row_shape[:-1] if has_lines else ()
    row_bytes = product.channels * product.left.dtype.itemsize
    others = product.batches * math.prod(lines) * -(-product.columns // (width * vectors))
    most = max(1, count * others // (8 * target.compute_units))
    tiles_per_item = max(1, min(count, most, _CACHED_BYTES // (row_bytes * sizes[0])))
    tiles_per_item = -(-count // -(-count // tiles_per_item))
    right_bytes = product.columns * math.prod(product.taps) * row_bytes
    panels_first = right_bytes <= 2 * _CACHED_BYTES or (not slides and tiles_per_item < count)
    if has_lines and not window and product.rows * row_bytes <= SHARED_CACHE_BYTES:
        # Few of the rows may be in use. Then every panel is equal work, and is read once.
        panels_first = False
    return CpuSchedule(width, vectors, lines, runs, block, unrolls_taps, tiles_per_item, panels_first)


def _vectors(product: Product, target: Target, width: int) -> int:
    """As many as the right operand was packed for, unless a group has fewer."""
    needed, packed = -(-product.columns // width), product.right.layout
    most = 4 if product.rows < 3 else target.tile_vectors
    if packed:
        axis = 0 if product.window else product.right.ndim - 1
        blocks = [n for owner, n in zip(packed.order, packed.block_dims, strict=True) if owner == axis]
        most = min(max(1, blocks[-1] // width), 8) if blocks[1:] else most
    if product.is_depthwise:
        return 1
    return math.gcd(most, needed) if product.window and product.batches > 1 else min(most, needed)


def _runs(product: Product, sizes: list[int], slides: bool, unrolls_taps: bool) -> tuple[Run, ...]:
    def padding(start: int, rows: int) -> frozenset[tuple[int, int]] | None:
        if not slides or not product.window:
            return frozenset()
        window, extent = product.window, product.left.shape[-1]
        first = start * window.stride[-1] - window.padding[-1][0]
        if (
            first >= 0
            and first + (rows - 1) * window.stride[-1] + (window.size[-1] - 1) * window.dilation[-1] < extent
        ):
            return frozenset()
        if not unrolls_taps:
            return None
        pairs = itertools.product(range(rows), range(window.size[-1]))
        return frozenset(
            (r, t)
            for r, t in pairs
            if not 0 <= first + r * window.stride[-1] + t * window.dilation[-1] < extent
        )

    def kind(tile: int) -> Hashable:
        return sizes[tile], padding(starts[tile], sizes[tile])

    starts = [0, *itertools.accumulate(sizes)]
    groups = (list(tiles) for _, tiles in itertools.groupby(range(len(sizes)), kind))
    return tuple(
        Run(g[0], len(g), starts[g[0]], sizes[g[0]], padding(starts[g[0]], sizes[g[0]])) for g in groups
    )
