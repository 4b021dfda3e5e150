"""The table of primitives."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from fusecl.ir.errors import InvalidGraphError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Shape

Type = tuple[DType, Shape]
Value = NDArray[Any]
Evaluate = TypeVar("Evaluate", bound=Callable[..., Any])


class Kind(enum.Enum):
    LEAF = enum.auto()
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()
    REDUCTION = enum.auto()
    CONTROL = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True)
class Primitive:
    kind: Kind
    infer: Callable[..., Type]
    """`infer(*operand_nodes, **attrs)` checks the operands and gives the result's type."""
    evaluate: Callable[..., Any]
    """`evaluate(*operand_arrays, **attrs)` never changes an operand."""


PRIMITIVES: dict[str, Primitive] = {}


def primitive(name: str, kind: Kind, infer: Callable[..., Type]) -> Callable[[Evaluate], Evaluate]:
    def register(evaluate: Evaluate) -> Evaluate:
        PRIMITIVES[name] = Primitive(kind, infer, evaluate)
        return evaluate

    return register


def kind_of(node: Node) -> Kind:
    return PRIMITIVES[node.op].kind


def require(condition: object, rule: str) -> None:
    """Check a rule that only a fault in fusecl can break."""
    if not condition:
        raise InvalidGraphError(rule)
