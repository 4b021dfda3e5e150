"""The statements of a kernel. `c/printer.py` alone turns them into text."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from fusecl.codegen.kernel_ir.expressions import Expression


class Space(enum.Enum):
    """Where something is kept. The value is its qualifier."""

    GLOBAL = "__global "
    LOCAL = "__local "
    PRIVATE = "__private "
    REGISTER = ""


class Address(NamedTuple):
    """`width` neighbouring elements of an array."""

    array: str
    space: Space
    offset: Expression
    width: int = 1
    cast: str | None = None
    """A vector type whose alignment the address has. Without one, vectors go through `vload` and `vstore`."""
    function: str | None = None
    """A helper that makes the access instead."""


@dataclass(slots=True)
class Param:
    type: str
    name: str
    space: Space
    is_written: bool = False
    is_restricted: bool = True


@dataclass(slots=True)
class Alloc:
    """A variable that can be assigned or, with a `size`, an array."""

    type: str
    name: str
    space: Space = Space.REGISTER
    size: int | None = None
    initial: Expression | None = None


@dataclass(slots=True)
class Define:
    """A variable that never changes."""

    type: str
    name: str
    value: Expression


@dataclass(slots=True)
class Assign:
    name: str
    value: Expression


@dataclass(slots=True)
class Load:
    type: str
    name: str
    address: Address
    last: Expression | None = None
    """For a helper that clamps: the array's last offset."""


@dataclass(slots=True)
class Store:
    address: Address
    value: Expression


@dataclass(slots=True)
class Call:
    """An expression that is evaluated for its effect."""

    value: Expression


@dataclass(slots=True)
class Tested:
    """An access or a mask that heeds a run-time size. Where it `is_inside`, `bare` does the same."""

    safe: Load | Call | Define
    bare: Load | Store | Define
    is_inside: Expression
    variables: frozenset[str]
    """The test compares sums of these."""


@dataclass(slots=True)
class For:
    """Counts up to `end`, or down to it if `step` is a negative number."""

    type: str | None
    """None if the variable is declared outside the loop, and has its first value."""
    name: str
    start: Expression
    end: Expression
    step: int
    body: Sequence[Statement]
    is_rolled: bool = False
    is_ordered: bool = False
    """Whether the driver is told not to vectorise it."""


@dataclass(slots=True)
class While:
    condition: Expression
    body: Sequence[Statement]
    is_ordered: bool = False


@dataclass(slots=True)
class If:
    condition: Expression
    body: Sequence[Statement]
    otherwise: Sequence[Statement] = ()


@dataclass(slots=True)
class Nested:
    """Statements whose names end with them."""

    body: Sequence[Statement]


@dataclass(slots=True)
class Jump:
    kind: Literal["return", "break"]


@dataclass(slots=True)
class Label:
    name: str


@dataclass(slots=True)
class Goto:
    """Forward, and into no loop. If it has a condition, that seldom holds."""

    label: str
    condition: Expression | None = None


@dataclass(slots=True)
class Barrier:
    """All work-items of the group wait here, and then see each other's stores."""


Statement: TypeAlias = (Alloc | Define | Assign | Load | Store | Call | Tested | Barrier | str) | (
    For | While | If | Nested | Jump | Label | Goto
)
"""A string is a piece of a template's own text."""
