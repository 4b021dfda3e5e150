"""The operations that only derivatives tell from their first operand."""

from typing import Any

from fusecl.ir.primitives.registry import Kind, Value, primitive


@primitive("stop_gradient", Kind.ELEMENTWISE, lambda x: (x.dtype, x.shape), cost=0)
def _stop_gradient(x: Value) -> Value:
    """`x`, which every derivative takes as a constant. The outermost one removes it, so no pass sees it."""
    return x


@primitive("with_slopes", Kind.ELEMENTWISE, lambda x, *_, partials: (x.dtype, x.shape), cost=0)
def _with_slopes(x: Value, *_: Value, partials: Any) -> Value:
    """`x`, which is a function of the other operands with these `partials`. It is removed likewise."""
    return x
