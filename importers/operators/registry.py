"""The table of operators.

A function has ONNX's operands, attribute names and defaults. Where an attribute became an operand in a later
opset, one parameter serves both. Results are cast to the dtype that the schema ties them to.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from fusecl.importers.declaration import NO_LIMITS, Limits, Operator, in_opset

Function = TypeVar("Function", bound=Callable[..., Any])

OPERATORS: dict[str, dict[int, Operator]] = defaultdict(dict)
"""By name, and by the first opset that the implementation is for."""


def operator(
    *names: str,
    since: int = 1,
    static: Collection[str] = (),
    unread: Collection[str] = (),
    widen: bool = False,
    sizes: Collection[str] = (),
    narrow: Collection[str] = (),
    limits: Limits = NO_LIMITS,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in names:
            OPERATORS[name][since] = Operator(function, static, unread, widen, sizes, narrow, limits)
        return function

    return register


def find(name: str, opset: int) -> Operator | None:
    return in_opset(OPERATORS.get(name, {}), opset)
