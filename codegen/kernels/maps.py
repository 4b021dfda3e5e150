"""Visits each element of a result: a map with reductions inside, or a scan."""

import functools
from collections.abc import Mapping, Sequence

from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.lowering import index_of, variables_for
from fusecl.codegen.elements.scopes import Value, lane_in
from fusecl.codegen.elements.terms import Size, Store, Term
from fusecl.codegen.grids.grid import Grid, Spread
from fusecl.codegen.grids.loops import limited, merged
from fusecl.codegen.kernel_ir.statements import Alloc, Assign
from fusecl.codegen.kernels.kernel import Fused
from fusecl.ir.formula import Formula
from fusecl.ir.graph import Node
from fusecl.ir.index import Index, Var
from fusecl.ir.layout import logical_index
from fusecl.ir.primitives.reduction import neutral

_COSTLY_TERM = 32
"""With so many operations for each term, a scan takes a row in each lane, though that scatters its stores."""


def emit_map(fused: Fused, emitter: Emitter, spread: Spread) -> Grid:
    lowering, root = fused.lowering(), fused.roots[0]
    if fused.in_place:
        variables = variables_for(root.inputs[1].shape)
        index = index_of(variables)
        limits = _limits(index, [root.inputs[1]])
        stores = [
            Store(fused.target(0, root.attrs["region"].locate(index)), lowering.value(root.inputs[1], index))
        ]
    else:
        variables = variables_for(root.blocking.block_dims)
        index = logical_index(root.blocking, index_of(variables))
        stores = [Store(fused.target(k, index), lowering.value(x, index)) for k, x in enumerate(fused.roots)]
        limits = _limits(index, fused.roots)
    return emit_stores(emitter, spread, variables, stores, limits)


def _limits(index: Index, results: Sequence[Node]) -> dict[Var, Term]:
    """Where the loops may stop. Of an axis that is stored in blocks, that is the loop over the blocks."""
    found: dict[Var, Term] = {}
    for axis, expr in enumerate(index):
        ends = [
            x.limits[axis] for x in results if x.limits and x.limits[axis] and x.shape == results[0].shape
        ]
        if len(ends) == len(results) and expr.terms:
            variable, scale = max(expr.terms, key=lambda term: term[1])
            assert isinstance(variable, Var)
            found[variable] = Size(functools.reduce(Formula.maximum, filter(None, ends)).ceiling(scale))
    return found


def emit_stores(
    emitter: Emitter,
    spread: Spread,
    variables: Sequence[Var],
    stores: Sequence[Store],
    limits: Mapping[Var, Term],
) -> Grid:
    variables = [variable for variable in variables if variable.extent > 1]
    pattern = AccessPattern(
        emitter.dialect, [term for store in stores for term in (store.value, store.target)], variables
    )
    # The loops inside the outermost reduction stay together, so that it runs once for all of them.
    depths = [
        max((depth for depth, variable in enumerate(variables, 1) if variable in fold.variables), default=0)
        for fold in pattern.outer_folds
    ]
    split = min(depths, default=len(variables))
    strides = {variable: abs(stores[0].target.offset.stride(variable) or 0) for variable in variables}
    if not pattern.folds and all(strides.values()):
        variables.sort(key=strides.__getitem__, reverse=True)
    parts = (merged(part, pattern.exprs, limits) for part in (variables[:split], variables[split:]))
    parallel, owned = (limited(emitter, loops, limits, [{}]) for loops in parts)
    grid = spread(emitter, pattern, parallel, owned, None)
    for item in grid.items():
        for body in grid.sweep(item):
            emitter.store_all(body.scope, stores, body.places)
    return grid


def emit_scan(fused: Fused, emitter: Emitter, spread: Spread) -> Grid:
    (root,) = fused.roots
    combine, variables = root.attrs["combine"], variables_for(root.shape)
    term = fused.lowering().value(root.inputs[0], index_of(variables))
    target = fused.target(0, index_of(variables))
    limits = _limits(index_of(variables), [root])
    along = variables.pop(root.attrs["axis"])
    pattern = AccessPattern(fused.dialect, [term, target], [*variables, along])
    parallel = limited(emitter, merged(variables, pattern.exprs, limits), limits, [{}])
    contiguous = [loop for loop in parallel if pattern.stride(target, loop) == 1]
    is_costly = emitter.target.is_cpu and pattern.work > _COSTLY_TERM * root.size
    lanes = contiguous or (parallel if is_costly else [])
    grid = spread(emitter, pattern, parallel, limited(emitter, merged([along], ()), limits, [{}]), lanes)
    start = emitter.literal(neutral(combine, root.dtype), root.dtype)
    for item in grid.items():
        width = lane.extent if (lane := lane_in([target.offset, *item.places[0].values()])) else 1
        names = [emitter.name("acc") for _ in item.places]
        declared = fused.dialect.type(root.dtype, width)
        item.scope.statements += [
            Alloc(declared, name, initial=emitter.widened(start, width)) for name in names
        ]
        for body in grid.sweep(item):
            values = emitter.values([term], body.places)[0]
            for name, place, value in zip(names, body.places, values, strict=True):
                total = emitter.apply(combine, Value(name, root.dtype, width, body.scope), value)
                body.scope.statements.append(Assign(name, total.code))
                emitter.store(body.scope, target, place, total)
    return grid
