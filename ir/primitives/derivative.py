"""The operations that only derivatives tell from an operand. The outermost derivative removes them."""

from typing import Any

from fusecl.ir.graph import Node
from fusecl.ir.primitives.registry import Kind, Type, Value, primitive


@primitive("stop_gradient", Kind.ELEMENTWISE, lambda x: (x.dtype, x.shape), cost=0)
def _stop_gradient(x: Value) -> Value:
    """`x`, which every derivative takes as a constant."""
    return x


@primitive("with_slopes", Kind.ELEMENTWISE, lambda x, *_, partials: (x.dtype, x.shape), cost=0)
def _with_slopes(x: Value, *_: Value, partials: Any) -> Value:
    """`x`, which is a function of the other operands with these `partials`."""
    return x


def _known_type(*operands: Node, position: int, **_: object) -> Type:
    return operands[position].dtype, operands[position].shape


@primitive("known_derivative", Kind.OTHER, _known_type, cost=0)
def _known_derivative(*operands: Value, position: int, count: int, rule: object) -> Value:
    """One of the first `count` operands, which are functions of the others. `rule` gives their tangents."""
    return operands[position]
