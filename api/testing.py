"""For your own test suites."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl import reference
from fusecl.arguments import Call, is_tensor, tensor_values
from fusecl.compiled import Compiled, unbound
from fusecl.ir.interpreter import interpret
from fusecl.runtime.array import Array
from fusecl.tracer import trees

__all__ = ["assert_matches_numpy"]

_TOLERANCES = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_TF32_TOLERANCE = 5e-3


def assert_matches_numpy(
    f: Callable[..., Any], /, *args: Any, rtol: float | None = None, atol: float | None = None, **kwargs: Any
) -> None:
    """Check that `f` compiled gives the results, and leaves its arguments, as it does on NumPy.

    Integers must be equal. By default `rtol` is 1e-2, 1e-4 or 1e-9 for float16, float32 or float64, and
    `atol` is `rtol` times the expected values' typical size. The arguments are not changed.
    """
    __tracebackhide__ = True
    compiled, args = unbound(f, args)
    options, ours, theirs = compiled._options, _remade(_copied, args, kwargs), _remade(_on_host, args, kwargs)
    call = Call(compiled._binder, *ours)
    actual = compiled(*ours[0], **ours[1])
    expected = reference.call(compiled.__wrapped__, theirs[0], theirs[1], options.outputs)

    (got, structure), (want, wanted_structure) = trees.flatten(actual), trees.flatten(expected)
    if structure != wanted_structure:
        raise AssertionError(
            f"{compiled._name}: the result is {structure}, but NumPy gives {wanted_structure}"
        )
    titles = [f"the output {'.'.join(map(str, path))}".strip() for path in structure.paths()]
    compared = list(zip(titles, got, want, strict=True))
    for name, mine, other in zip(
        call.names(), call.leaves, call.structure.flatten_up_to(theirs), strict=True
    ):
        if isinstance(mine, np.ndarray | Array):
            compared.append((f"the argument {name} after the call", mine, other))

    # A float64 that is made from narrower floats is no more accurate than they are.
    dtypes = [parameter.dtype for parameter in call.parameters()]
    is_narrow = options.float64 == "demote" or any(x.kind in "fc" and np.finfo(x).bits < 64 for x in dtypes)
    tolerance = _Tolerance(rtol, atol, 32 if is_narrow else 64, options.precision == "tf32")
    for title, mine, other in compared:
        if problem := tolerance.difference(mine, other):
            cause = _cause(compiled, args, kwargs, tolerance)
            raise AssertionError(f"{compiled._name}: {title} differs from NumPy's. {cause}\n{problem}")


@dataclass(frozen=True)
class _Tolerance:
    rtol: float | None
    atol: float | None
    most_bits: int
    is_tf32: bool

    def difference(self, actual: Any, expected: Any) -> str | None:
        got, want = np.asarray(actual), np.asarray(expected)
        if (got.dtype.newbyteorder("="), got.shape) != (want.dtype.newbyteorder("="), want.shape):
            return f"it is {got.dtype}{list(got.shape)}, but NumPy gives {want.dtype}{list(want.shape)}"
        try:
            if want.dtype.kind in "fc":
                np.testing.assert_allclose(got, want, *self._bounds(want))
            else:
                np.testing.assert_array_equal(got, want)
        except AssertionError as error:
            return str(error).strip()
        return None

    def _bounds(self, want: NDArray[Any]) -> tuple[float, float]:
        bits = min(np.finfo(want.dtype).bits, self.most_bits)
        usual = _TF32_TOLERANCE if bits == 32 and self.is_tf32 else _TOLERANCES[bits]
        rtol = usual if self.rtol is None else self.rtol
        sizes = np.abs(want[np.isfinite(want) & (want != 0)]).astype(np.float64)
        typical = float(np.median(sizes)) if sizes.size else 0
        return rtol, rtol * typical if self.atol is None else self.atol


def _copied(leaf: Any) -> Any:
    leaf = tensor_values(leaf) if is_tensor(leaf) else leaf
    return copy.copy(leaf) if isinstance(leaf, np.ndarray | Array) else leaf


def _on_host(leaf: Any) -> Any:
    return leaf.numpy() if type(leaf) is Array else _copied(leaf)


def _remade(make: Callable[[Any], Any], *tree: Any) -> Any:
    """An array that is passed twice stays one array."""
    leaves, structure = trees.flatten(tree)
    made = {id(leaf): make(leaf) for leaf in leaves}
    return structure.unflatten([made[id(leaf)] for leaf in leaves])


def _cause(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any], tolerance: _Tolerance) -> str:
    """Run each stage on the interpreter, and name the first that changes a value."""
    lowered, call = compiled.lower(*args, **kwargs), Call(compiled._binder, args, kwargs)
    if "pad" in lowered.stages:
        return "The call has run-time sizes. Compile with dynamic=False to learn which pass is the cause."
    values = [_on_host(value) for value in call.values]
    traced = interpret(lowered._graphs["traced"], values)

    def changed(outputs: Mapping[str, Any]) -> bool:
        return any(tolerance.difference(outputs[name], traced[name]) for name in traced if name in outputs)

    for stage, graph in lowered._graphs.items():
        if changed(interpret(graph, values)):
            return f"The first pass that changes it is `{stage}`."
    executable = lowered._build()
    if changed(
        executable([_copied(value) for value in call.values], bool(call.arrays), executable.sized({}))
    ):
        return (
            "Every pass keeps the value, so the difference arises in the kernels: by rounding, or by a fault."
        )
    return "The traced graph differs already. Does the function use a changed global, or rely on rounding?"
