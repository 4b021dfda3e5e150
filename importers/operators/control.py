"""Branches and loops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import fusecl
from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor, single
from fusecl.importers.declaration import static_value
from fusecl.importers.extents import is_from_data, positions
from fusecl.importers.graph import Graph
from fusecl.importers.narrow import DType, Narrow, carried
from fusecl.importers.operators.registry import operator
from fusecl.importers.shape_tensors import listed_values
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import greatest
from fusecl.tracer.arrays.array import is_traced

_MAX_UNROLLED = 10_000


def _narrow_type(x: Any) -> DType | None:
    return x.dtype if isinstance(x, Narrow) else None


def _narrowed(values: Sequence[Tensor], types: Sequence[DType | None]) -> list[Tensor]:
    """The last types are those of the last values."""
    aligned = [*[None] * len(values), *types][len(types) :]
    return [x if dtype is None else Narrow(dtype, x) for x, dtype in zip(values, aligned, strict=True)]


class Body:
    """A node's graph. Loops and branches carry only arrays, so it remembers their narrow types."""

    def __init__(self, graph: Graph, scope: Mapping[str, Tensor], operands: Sequence[Tensor]) -> None:
        self.graph, self._scope = graph, scope
        self._input_types = list(map(_narrow_type, operands))
        self._output_types: list[DType | None] = []

    @property
    def has_run(self) -> bool:
        return bool(self._output_types)

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        captured = {name: self._scope[name] for name in self.graph.captured}
        given = zip(self.graph.inputs, _narrowed(operands, self._input_types), strict=True)
        results = self.graph.run(captured | dict(given))
        self._output_types = list(map(_narrow_type, results))
        return list(map(carried, results))

    def narrowed(self, results: Sequence[Tensor]) -> list[Tensor]:
        """The node's results. A loop that ran no step gives its operands back."""
        return _narrowed(results, self._output_types or self._input_types)


@operator("If")
def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> tuple[Tensor, ...]:
    if not is_traced(answer := listed_values(condition.reshape(()))):
        return tuple((then_branch if answer else else_branch)())
    forms: list[list[int | None]] = []

    def taken(body: Body) -> list[Tensor]:
        results = body()
        forms.append([None if x is None else len(x) if type(x) is list else -1 for x in results])
        if forms[-1] != forms[0]:
            raise UnsupportedError(
                "the data decide the length of a sequence, or whether an optional value is empty. If its "
                "condition comes from an argument, make that argument static"
            )
        return results

    return tuple(fusecl.cond(condition.reshape(()), lambda: taken(then_branch), lambda: taken(else_branch)))


def _shapes_vary(body: Graph) -> bool:
    return not body.known_first().isdisjoint(body.inputs)


def _stacks_rows(body: Graph) -> bool:
    return len(body.outputs) >= len(body.inputs)


def static_operands(body: Graph, inputs: Sequence[str]) -> list[str]:
    """Those inputs of a `Loop` that decide a shape."""
    needed = body.known_first()
    carried = [outer for outer, inner in zip(inputs[2:], body.inputs[2:], strict=True) if inner in needed]
    return [*inputs[:2], *carried] if _shapes_vary(body) or _stacks_rows(body) else []


def _unrolled(
    count: int | None, condition: Tensor, state: Sequence[Tensor], body: Body
) -> tuple[Tensor, ...]:
    rows: list[list[Tensor]] = []
    while len(rows) != count and (condition is None or single(static_value(condition, "its condition"))):
        if len(rows) == _MAX_UNROLLED:
            raise UnsupportedError(
                f"its shapes vary, so it is unrolled, and it runs past {len(rows):,} steps"
            )
        proceed, *results = body(np.array(len(rows), np.int64), np.array(True), *state)
        condition, state = None if condition is None else proceed, results[: len(state)]
        rows.append(results[len(state) :])
    if not rows and _stacks_rows(body.graph):
        raise UnsupportedError("it runs no step, so the shape of what it stacks is not known")
    return *state, *map(np.stack, zip(*rows, strict=True))


@operator("Loop")
def loop(count: Tensor, condition: Tensor, *initial: Tensor, body: Body) -> tuple[Tensor, ...]:
    if count is None and condition is None:
        raise UnsupportedError("it has neither a trip count nor a condition, so it never ends")
    is_uniform = not _shapes_vary(body.graph) and not any(x is None or type(x) is list for x in initial)
    if is_uniform and not _stacks_rows(body.graph):
        limit = np.iinfo(np.int64).max if count is None else count.reshape(())

        def advance(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            proceed, *state = body(*(x[...] for x in carry))
            return carry[0] + 1, carry[1] if condition is None else proceed.reshape(()), *state

        start = (np.int64(0), np.True_ if condition is None else condition.reshape(()), *initial)
        return tuple(fusecl.while_loop(lambda carry: carry[1] & (carry[0] < limit), advance, start)[2:])
    steps = None if count is None else single(listed_values(count))
    if is_from_data(steps):
        raise UnsupportedError("its trip count depends on the data, but must follow from shapes alone")
    steps = None if steps is None else greatest(steps, 0)
    ignores_state = body.graph.known_first(body.graph.outputs[:1]).isdisjoint(
        [body.graph.inputs[0], *body.graph.inputs[2:]]
    )
    if not is_uniform or steps is None or (condition is not None and not ignores_state):
        return _unrolled(steps, condition, initial, body)
    if condition is not None and not single(static_value(condition, "its condition")):
        steps = 0
    elif condition is not None:
        proceed = body(np.array(0, np.int64), np.array(True), *initial)[0]
        steps = steps if single(static_value(proceed, "its condition")) else min(steps, 1)

    def step(state: list[Tensor], counter: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        results = body(counter[...], np.array(True), *state)[1:]
        return results[: len(state)], results[len(state) :]

    state, stacks = fusecl.scan(step, list(initial), positions(*arrays.checked_shape([steps], np.int64)))
    return *state, *stacks


@operator("Scan", since=9)
def scan(
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    def options(values: Sequence[Tensor], axes: Sequence[int], reverse: Sequence[int]) -> Any:
        return zip(values, axes or [0] * len(values), reverse or [0] * len(values), strict=True)

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = body(*state, *(row[...] for row in rows))
        return results[: len(state)], results[len(state) :]

    inputs = options(operands[-num_scan_inputs:], scan_input_axes, scan_input_directions)
    rows = [np.moveaxis(x, axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in inputs]
    state, stacks = fusecl.scan(step, list(operands[:-num_scan_inputs]), rows)
    outputs = options(stacks, scan_output_axes, scan_output_directions)
    return *state, *(np.moveaxis(y[:: -1 if backwards else 1], 0, axis) for y, axis, backwards in outputs)
