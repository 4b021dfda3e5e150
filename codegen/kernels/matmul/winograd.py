"""The schedule of a 3×3 convolution on a CPU by Winograd's F(2×2, 3×3), in one kernel."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.products import Hooks
from fusecl.ir.costs import CORE_CACHE_BYTES
from fusecl.ir.formula import Formula, product
from fusecl.ir.graph import Node
from fusecl.ir.target import Target

_MOST_PATCHES = 30
_PRIVATE_BYTES = 5 * CORE_CACHE_BYTES // 4
"""The transformed inputs and the sums of a work-item stay in L2."""


@dataclass(frozen=True)
class WinogradSchedule:
    rows: int
    tiles: int
    """A work-item has `tiles` register tiles, each of `rows` patches of 2×2 outputs."""
    panels: int

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        conv, width = hooks.product.node, fused.dialect.target.lanes(hooks.product.dtype)
        filters, patches = conv.inputs[2], _patches(conv)
        panels, *_, chunk, panel = filters.blocking.block_dims
        item_patches = self.rows * self.tiles
        limits = (
            limit and limit.ceiling(1 + bool(k)).minimum(n)
            for k, (limit, n) in enumerate(zip(hooks.row_limits, patches, strict=True))
        )
        needed = [limit or Formula.of(n) for limit, n in zip(limits, patches, strict=True)]
        parts, shares = panels // self.panels, -(-math.prod(patches) // item_patches)
        return hooks.kernel(
            "winograd",
            parts * shares,
            1,
            schedule=self,
            filters=filters,
            patches=patches,
            all_patches=math.prod(patches),
            needed=list(map(hooks.size, needed)) if any(hooks.row_limits) else None,
            count=hooks.size(product(needed)),
            item_patches=item_patches,
            parts=parts,
            shares=shares,
            chunks=hooks.product.channels // chunk,
            chunk_channels=chunk,
            chunk_vectors=chunk // width,
            panel_columns=panel,
            panel_vectors=panel // width,
            prefetched_bytes=-(-panel * conv.dtype.itemsize // self.tiles),
            input_transform=_input_transform,
            output_transform=_output_transform,
            width=width,
            Vector=hooks.type(width),
        )


def _input_transform(names: Iterable[str]) -> list[str]:
    """Along one axis: four inputs become four points."""
    a, b, c, d = names
    return [f"{a} - {c}", f"{b} + {c}", f"{c} - {b}", f"{b} - {d}"]


def _output_transform(names: Iterable[str]) -> list[str]:
    """Along one axis: the sums at four points become two outputs."""
    a, b, c, d = names
    return [f"{a} + {b} + {c}", f"{b} - {c} - {d}"]


def _patches(conv: Node) -> tuple[int, ...]:
    return conv.shape[0], *(-(-extent // 2) for extent in conv.shape[2:])


def winograd_schedules(conv: Node, target: Target) -> list[WinogradSchedule]:
    """The likely fastest first."""
    panels, *_, chunk, panel = conv.inputs[2].blocking.block_dims
    count, vectors = math.prod(_patches(conv)), panel // target.lanes(conv.dtype)
    most_rows = min(12, target.tile_rows(vectors))

    def cost(s: WinogradSchedule) -> float:
        size = s.rows * s.tiles
        items = -(-count // size) * panels // s.panels
        # Beside the products: transforming the inputs for each set of panels, and streaming the filters.
        work = size * s.panels * (1 + 10 / (s.panels * panel) + 2 / size + 0.5 / s.rows)
        return work * (-(-items // target.compute_units) + 0.25)

    fitting = (
        WinogradSchedule(rows, tiles, n)
        for rows in range(most_rows, most_rows - 3, -1)
        for tiles in range(1, _MOST_PATCHES // rows + 1)
        for n in range(1, panels + 1)
        if panels % n == 0 and 16 * rows * tiles * (chunk + n * panel) * 4 <= _PRIVATE_BYTES
    )
    return sorted(fitting, key=cost)[:8]
