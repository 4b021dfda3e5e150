"""For your own test suites."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fusecl.arguments import Call, Static
from fusecl.compiled import Compiled, unbound
from fusecl.ir.graph import Graph
from fusecl.ir.interpreter import interpret
from fusecl.runtime.array import Array
from fusecl.tracer import trees
from fusecl.tracer.annotations import recording_names

__all__ = ["assert_matches_numpy"]

_TOLERANCES = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_TF32_TOLERANCE = 5e-3

Compare = Callable[[Any, Any], str | None]


def assert_matches_numpy(
    f: Callable[..., Any], /, *args: Any, rtol: float | None = None, atol: float | None = None, **kwargs: Any
) -> None:
    """Check that `f` compiled gives the results, and leaves its arguments, as it does on NumPy.

    Integers must be equal. By default `rtol` is 1e-2, 1e-4 or 1e-9 for float16, float32 or float64, and
    `atol` is `rtol` times the expected values' typical size. The arguments are not changed.
    """
    __tracebackhide__ = True
    compiled, args = unbound(f, args)
    options = compiled._options

    def difference(actual: Any, expected: Any) -> str | None:
        got, want = np.asarray(actual), np.asarray(expected)
        if (got.dtype.newbyteorder("="), got.shape) != (want.dtype.newbyteorder("="), want.shape):
            return f"it is {got.dtype}{list(got.shape)}, but NumPy gives {want.dtype}{list(want.shape)}"
        try:
            if want.dtype.kind not in "fc":
                return np.testing.assert_array_equal(got, want)
            bits = min(np.finfo(want.dtype).bits, 32 if options.float64 == "demote" else 64)
            usual = _TF32_TOLERANCE if (bits, options.precision) == (32, "tf32") else _TOLERANCES[bits]
            relative, sizes = usual if rtol is None else rtol, np.abs(want[np.isfinite(want) & (want != 0)])
            typical = float(np.median(sizes)) if sizes.size else 0
            return np.testing.assert_allclose(
                got, want, relative, relative * typical if atol is None else atol
            )
        except AssertionError as error:
            return str(error).strip()

    ours, theirs = (trees.map_leaves(make, (args, kwargs)) for make in (_copied, _on_host))
    with np.errstate(all="ignore"), recording_names() as named:
        expected = compiled.__wrapped__(*theirs[0], **theirs[1])
    if options.outputs is not None:
        named |= expected if isinstance(expected, Mapping) else {}
    actual = compiled(*ours[0], **ours[1])
    if options.outputs is not None:
        expected = {name: named[name] for name in options.outputs}

    (got, structure), (want, wanted_structure) = trees.flatten(actual), trees.flatten(expected)
    assert structure == wanted_structure, f"the result is {structure}, but NumPy gives {wanted_structure}"
    titles = [f"the output {'.'.join(map(str, path))}".strip() for path in structure.paths()]
    compared = list(zip(titles, got, want, strict=True))
    call = Call(compiled._binder, *ours)
    for name, mine, other in zip(
        call.names(), call.leaves, call.structure.flatten_up_to(theirs), strict=True
    ):
        if isinstance(mine, np.ndarray | Array):
            compared.append((f"the argument {name} after the call", mine, other))
    for title, mine, other in compared:
        if problem := difference(mine, other):
            cause = _cause(compiled, args, kwargs, difference)
            raise AssertionError(f"{compiled._name}: {title} differs from NumPy's. {cause}\n{problem}")


def _copied(leaf: Any) -> Any:
    return copy.copy(leaf) if isinstance(leaf, np.ndarray | Array) else leaf


def _on_host(leaf: Any) -> Any:
    return leaf.value if type(leaf) is Static else leaf.numpy() if type(leaf) is Array else _copied(leaf)


def _cause(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any], difference: Compare) -> str:
    """Run each stage on the interpreter, and name the first that changes a value."""
    lowered, call = compiled.lower(*args, **kwargs), Call(compiled._binder, args, kwargs)
    values = [_on_host(value) for value in call.values]
    traced = interpret(lowered._graphs["traced"], values)

    def changed(outputs: Mapping[str, Any]) -> bool:
        return any(difference(outputs[name], traced[name]) for name in traced if name in outputs)

    graph: Graph
    for stage, graph in lowered._graphs.items():
        if changed(interpret(graph, values)):
            return f"The first pass that changes it is `{stage}`."
    if changed(lowered._build()([_copied(value) for value in call.values], bool(call.arrays))):
        return (
            "Every pass keeps the value, so the difference arises in the kernels: by rounding, or by a fault."
        )
    return "The traced graph differs already. Does the function use a changed global, or rely on rounding?"
