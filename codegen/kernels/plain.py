"""Kernels that need no template, spread over the whole device."""

from collections.abc import Sequence

from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.terms import Store
from fusecl.codegen.grids.cpu import CpuGrid
from fusecl.codegen.grids.gpu import gpu_grid
from fusecl.codegen.grids.grid import Grid, Spread
from fusecl.codegen.grids.loops import Loop
from fusecl.codegen.kernel_ir.peeling import peeled
from fusecl.codegen.kernels.kernel import Fused, Kernel, finished
from fusecl.codegen.kernels.maps import emit_map, emit_scan, emit_stores
from fusecl.codegen.kernels.scatter import emit_scatter
from fusecl.ir.costs import SHARED_CACHE_BYTES
from fusecl.ir.index import Var
from fusecl.ir.primitives import Placement, placement_of

_LEAST_STREAMED = 6 * SHARED_CACHE_BYTES
"""A kernel that moves this many bytes evicts its own results, so they may as well skip the caches."""


def emit(fused: Fused, emitter: Emitter, spread: Spread) -> Grid:
    family = {"accumulate": emit_scan, "scatter": emit_scatter}.get(fused.roots[0].op, emit_map)
    return family(fused, emitter, spread)


def _over_device(
    emitter: Emitter,
    pattern: AccessPattern,
    parallel: list[Loop],
    owned: list[Loop],
    lanes: Sequence[Loop] | None,
) -> Grid:
    chosen = pattern.vectorised([*parallel, *owned] if lanes is None else lanes)
    grid = CpuGrid if emitter.target.is_cpu else gpu_grid
    return grid(emitter, pattern, parallel, owned, chosen, is_ordered=lanes is not None)


def _kernel(emitter: Emitter, grid: Grid) -> Kernel:
    body = emitter.kernel.statements
    if emitter.target.is_cpu:
        body = list(peeled(body))
    return finished(emitter, body, grid.global_size, grid.local_size, grid.pattern.flops)


def plain_kernel(fused: Fused) -> Kernel:
    emitter = fused.emitter()
    is_map = placement_of(fused.roots[0]) is not Placement.OWN_KERNEL
    if is_map and "cache_hints" in emitter.target.features and fused.traffic >= _LEAST_STREAMED:
        emitter.memory.streamed = {x.slot for x in fused.outputs} - {x.slot for x in fused.buffers.values()}
    return _kernel(emitter, emit(fused, emitter, _over_device))


def kernel_of_stores(emitter: Emitter, variables: Sequence[Var], stores: Sequence[Store]) -> Kernel:
    return _kernel(emitter, emit_stores(emitter, _over_device, variables, stores, {}))
