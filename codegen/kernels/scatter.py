"""Writes at run-time indices. An index that is out of range writes nothing."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter, bound
from fusecl.codegen.elements.indices import limits
from fusecl.codegen.elements.lowering import index_of, variables_for
from fusecl.codegen.elements.scopes import Binding, Scope, Value
from fusecl.codegen.elements.terms import Within, in_order
from fusecl.codegen.grids.grid import Grid, Spread
from fusecl.codegen.grids.loops import limited, merged, units
from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.codegen.kernel_ir.statements import Address, Space, Store
from fusecl.codegen.kernels.kernel import Fused

_FEW = 256
_LONGEST_SCALAR_INDEX = 12
"""In terms. A CPU computes a longer one for a vector of elements, and then writes those in order."""


def _atomic(fused: Fused, combine: str) -> str | None:
    """The function with which a GPU's work-items can merge values into one element, if there is one."""
    dtype, target = fused.roots[0].dtype, fused.dialect.target
    if target.is_cpu or dtype.itemsize < 4 or fused.dialect.stored(dtype) != dtype:
        return None
    is_integer, is_word = dtype.kind in "iu", dtype.itemsize == 4
    if (combine == "add" and target.compute_capability) or (is_integer and is_word and combine != "multiply"):
        way = "atomically"
    elif is_integer and combine.startswith(("add", "bitwise")):
        way = "in_halves"
    elif is_word or "atomics64" in target.features:
        way = "by_swaps"
    else:
        return None
    return fused.dialect.helper(way, dtype, variant=combine)


def _where_any(scope: Scope, masks: Sequence[Value]) -> AbstractContextManager[Scope]:
    """Skips a vector in which no lane is to be written."""
    mask = next((x for x in reversed(masks) if x.width > 1), None)
    return scope.when(apply("any({0})", mask.code)) if mask else nullcontext(scope)


def emit_scatter(fused: Fused, emitter: Emitter, spread: Spread) -> Grid:
    (root,), lowering = fused.roots, fused.lowering()
    combine, variables = root.attrs["combine"], variables_for(root.inputs[1].shape)
    term = lowering.value(root.inputs[1], index_of(variables))
    where, indices, masks = lowering.addressed(root, index_of(variables))
    target, inside = fused.target(0, where), Within(list(zip(where, root.shape, strict=True)))
    # Elements that differ in an axis that is simply kept never meet. All others are written in order.
    uneven = {at for at, index in indices.items() if not index.variables.isdisjoint(variables)}
    moving = ([atom for atom, _ in x.terms if atom.variables & {*variables, *uneven}] for x in where)
    kept = {atoms[0] for atoms in moving if len(atoms) == 1}
    apart = [variable for variable in variables if root.attrs["unique"] or variable in kept]
    ordered = [variable for variable in variables if variable not in apart]
    is_crowded = units(merged(apart, ())) < emitter.target.busy_items and units(merged(ordered, ())) > _FEW
    atomic = _atomic(fused, combine) if is_crowded and combine and not fused.is_in_loop else None
    apart, ordered = (variables, []) if atomic else (apart, ordered)
    pattern = AccessPattern(fused.dialect, [term, target, *indices.values(), *masks], [*apart, *ordered])
    ends, exprs = limits(masks, variables), [*pattern.exprs, *(expr for expr, _ in inside.bounds)]
    parallel, owned = (limited(emitter, merged(part, exprs), ends, [{}]) for part in (apart, ordered))
    rows = [
        loop
        for loop in parallel
        if pattern.stride(target, loop) == 1
        and all(loop.variable not in i.variables for i in indices.values())
    ]
    computed = in_order([*indices.values(), *masks], lambda term: term.parts())
    is_costly = emitter.target.is_cpu and not fused.is_in_loop and len(computed) > _LONGEST_SCALAR_INDEX
    if is_costly and not rows:
        rows = [x for x in owned[-1:] if any(x.variable in index.variables for index in indices.values())]

    def write(scope: Scope, place: Binding, value: Value, positions: list[Value], held: list[Value]) -> None:
        place = emitter.with_indices(place, list(indices), positions)
        tests = [test for test in (emitter.value(inside, place), *held) if not test.known]
        guard = functools.reduce(functools.partial(emitter.apply, "bitwise_and"), tests) if tests else None
        if atomic:
            pointer, offset = emitter.memory.pointer(target.buffer, writes=True), bound(target.offset, place)
            address = Address(pointer, Space.GLOBAL, emitter.memory.offset(offset), function=atomic)
            with scope.when(guard.code if guard else "1") as inner:
                inner.statements.append(Store(address, value.code))
            return
        if guard and not held and emitter.exits_if(apply("!{0}", guard.code), guard):
            guard = None
        if combine and guard and guard.width == 1:
            # Under the guard all of it is inside, so its load needs no test of its own.
            with scope.when(guard.code) as inner:
                old = emitter.load(target.kept_inside(), place, inner)
                emitter.store(inner, target, place, emitter.apply(combine, old, value))
            return
        value = emitter.apply(combine, emitter.load(target, place, scope), value) if combine else value
        emitter.store(scope, target, place, value, guard)

    emitter.steps_meet |= bool(ordered)
    grid = spread(emitter, pattern, parallel, owned, [] if atomic else rows)
    for item in grid.items():
        for body in grid.sweep(item):
            for place in body.places:
                value, *rest = (x for (x,) in emitter.values([term, *indices.values(), *masks], [place]))
                positions, held = rest[: len(indices)], rest[len(indices) :]
                if (width := max((position.width for position in positions), default=1)) == 1:
                    write(body.scope, place, value, positions, held)
                    continue
                held += filter(None, [emitter.active(target.buffer)])
                with _where_any(body.scope, held if is_costly else []) as scope:
                    values = [replace(x, scope=scope) if is_costly else x for x in (value, *positions, *held)]
                    for k in range(width):
                        one, *parts = (emitter.part(x, k) for x in values)
                        single = emitter.in_lane(place, width, k)
                        write(scope, single, one, parts[: len(indices)], parts[len(indices) :])
    return grid
