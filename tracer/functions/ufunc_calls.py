"""Calls of elementwise ufuncs: NumPy's promotion, `out=` and `where=`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.elementwise import UFUNCS, broadcast_shape
from fusecl.tracer.arrays.array import Form, TracedArray, as_node, assign, wrap, wrap_ordered, wrap_result
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.arrays.methods import order_for
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions import composites
from fusecl.tracer.functions.common import (
    mask_of,
    stretched,
    target_of,
)

ELEMENTWISE: tuple[np.ufunc, ...] = tuple(getattr(np, name) for name in (*UFUNCS, *composites.COMPOSITES))

ON_BOOL = {"add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and"}
_COMPARISONS = frozenset(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"))
_UNCHANGED_KINDS = {"floor": "biu", "ceil": "biu", "trunc": "biu", "absolute": "bu", "conjugate": "biuf"}
_PYTHON_TYPES = {"b": np.dtype(bool), "i": int, "u": int, "f": float, "c": complex}


def operand_type(value: Any) -> Any:
    """A dtype, or the Python type of a number that yields to the other operand."""
    if isinstance(value, TracedArray):
        return _PYTHON_TYPES[value.dtype.kind] if value._form is Form.WEAK else value.dtype
    return type(value) if type(value) in (int, float, complex) else as_node(value).dtype


@functools.lru_cache(maxsize=4096, typed=True)
def resolve(ufunc: np.ufunc, signature: Any, casting: Any, *types: Any) -> tuple[DType, ...]:
    """The dtypes of NumPy's loop for these types of inputs and outputs."""
    options = {} if signature is None else {"signature": signature}
    return tuple(map(checked_dtype, ufunc.resolve_dtypes(types, casting=casting, **options)))


def apply(ufunc: np.ufunc, operands: list[Node]) -> list[Node]:
    """The results for operands that have the dtypes of one of the ufunc's loops."""
    name, kind = ufunc.__name__, operands[0].dtype.kind
    if name in composites.COMPOSITES:
        return composites.compose(name, operands)
    if name == "power":
        return [composites.power(*operands)]
    if name in _COMPARISONS and kind != operands[1].dtype.kind:
        return [composites.compare_mixed_signs(ufunc, *operands)]
    if kind in _UNCHANGED_KINDS.get(name, ""):
        return operands
    if kind in "biu" and name in ("isnan", "isinf"):
        return [build.full(operands[0].shape, False, bool)]
    return [build.make(ON_BOOL.get(name, name) if kind == "b" else name, *operands)]


def _exactly_comparable(a: Any, b: Any) -> Sequence[Any]:
    """Operands that compare as `a` and `b` do, even if one is a Python integer beyond the other's range."""
    for number, other, order in ((a, b, 1), (b, a, -1)):
        if operand_type(number) is not int or np.dtype(operand_type(other)).kind not in "iu":
            continue
        if isinstance(number, TracedArray):
            return (wrap_result(as_node(number)), other)[::order]
        limits = np.iinfo(operand_type(other))
        if not limits.min <= number <= limits.max:
            zeros = wrap_result(build.full(as_node(other).shape, 0, np.int8))
            return (1 if number > 0 else -1, zeros)[::order]
    return a, b


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    signature: Any = None,
    apply: Callable[[np.ufunc, list[Node]], list[Node]] = apply,
) -> Any:
    if ufunc.__name__ in _COMPARISONS:
        inputs = tuple(_exactly_comparable(*inputs))
    if dtype is not None:
        signature = (None,) * ufunc.nin + (checked_dtype(dtype),) * ufunc.nout
    targets = [None if x is None else target_of(x) for x in out or (None,) * ufunc.nout]
    out_types = [None if x is None else x.dtype for x in targets]
    loop = resolve(ufunc, signature, casting, *map(operand_type, inputs), *out_types)
    operands = list(map(as_node, inputs, loop))
    if ufunc is np.power and where is not True and loop[1].kind == "i":
        # A negative exponent raises only where it is used.
        operands[1] = build.make("select", mask_of(where), operands[1], build.constant(0, loop[1]))
    results = apply(ufunc, operands)
    results = list(map(build.cast, results, loop[ufunc.nin :]))
    if out is None and where is True:
        arrays = list(map(wrap_result, results))
    else:
        arrays = _store(results, targets, None if where is True else mask_of(where))
    if order != "K" and out is None:
        arrays = [wrap_ordered(as_node(x), order_for(x, order)) if x.ndim else x for x in arrays]
    return arrays[0] if ufunc.nout == 1 else tuple(arrays)


def _store(results: list[Node], targets: list[TracedArray | None], mask: Node | None) -> list[TracedArray]:
    shape = broadcast_shape(x.shape for x in (*results, *targets, mask) if x is not None)
    arrays = []
    for result, target in zip(results, targets, strict=True):
        result = build.broadcast(result, shape)
        if target is None:
            arrays.append(wrap_result(result))
            continue
        result = as_node(wrap(stretched(result, target.shape)), target.dtype)
        assign(target, result if mask is None else build.make("select", mask, result, as_node(target)))
        arrays.append(target)
    return arrays


for _ufunc in ELEMENTWISE:
    implements(_ufunc)(functools.partial(call, _ufunc))
