"""What the code generator hands to the runtime: kernels, and the order to launch them in.

Buffers and run-time scalars are numbered, and each number is called a slot.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.formula import Formula
from fusecl.ir.layout import TensorDesc

HOPPER_ONLY = "//sm_90a "
"""Hides PTX that NVIDIA's driver refuses in source. The runtime uncovers it in the built program's text."""


@dataclass(eq=False)
class Launch:
    kernel: str
    arguments: tuple[int | np.generic, ...]
    """An int is a slot, and a NumPy scalar is passed as it is."""
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    operations: tuple[str, ...]
    flops: int
    traffic: int
    """Bytes read and written, counting each element once."""


@dataclass(eq=False)
class For:
    bounds: tuple[int | np.generic, int | np.generic]
    """As for a launch's arguments, an int is a slot."""
    stride: int
    counter: int
    steps: Sequence[Step]


@dataclass(eq=False)
class While:
    condition: int
    steps: Sequence[Step]


@dataclass(eq=False)
class Branch:
    condition: int | np.generic
    steps: Sequence[Step]
    otherwise: Sequence[Step]


class Budget(NamedTuple):
    """The slots through which the host paces a kernel that can stop early and go on later."""

    work: int
    """How many operations each worker may do."""
    is_resumed: int
    is_unfinished: int
    """A buffer of one byte, which a worker that stops sets."""


@dataclass(eq=False)
class Resume:
    """Launches such a kernel until it has finished."""

    slots: Budget
    first_budget: int
    steps: Sequence[Step]


@dataclass(eq=False)
class Callback:
    function: Callable[[list[NDArray[Any]]], Sequence[NDArray[Any]]]
    operands: Sequence[tuple[int, TensorDesc]]
    results: Sequence[tuple[int | None, TensorDesc]]
    """One that nothing uses has no slot."""


Step: TypeAlias = Launch | For | While | Branch | Resume | Callback


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if not isinstance(step, Launch | Callback):
            yield from all_steps([*step.steps, *(step.otherwise if isinstance(step, Branch) else ())])


def launches(steps: Sequence[Step]) -> Iterator[Launch]:
    return (step for step in all_steps(steps) if isinstance(step, Launch))


class Unpadded(NamedTuple):
    """An array of the caller's, whose strides follow its run-time lengths and not their bounds."""

    bounds: tuple[int, ...]
    lengths: tuple[Formula | None, ...]


@dataclass(frozen=True)
class Edges:
    """Where a padded graph meets its caller."""

    inputs: dict[int, Unpadded] = field(default_factory=dict)
    outputs: dict[str, Unpadded] = field(default_factory=dict)
    shapes: dict[str, tuple[Formula, ...]] = field(default_factory=dict)
    """The true shapes of the outputs that have run-time sizes. Their elements come first in their buffers."""
    counts: dict[int, str] = field(default_factory=dict)
    """By symbol: the output that holds each count in those shapes."""


@dataclass(frozen=True)
class Plan:
    prelude: str
    """The pragmas and helper functions that the kernels share."""
    kernels: Mapping[str, str]
    steps: Sequence[Step]
    inputs: Sequence[int]
    outputs: Mapping[str, tuple[int, TensorDesc]]
    constants: Mapping[int, NDArray[Any]]
    """Already in storage order."""
    sizes: Mapping[int, int]
    """Bytes of every slot that is a buffer."""
    scalars: Mapping[int, np.dtype[Any]]
    """The other slots, and the dtype in which kernels take each."""
    formulas: Mapping[int, Formula] = field(default_factory=dict)
    """More slots, whose int64 values the host computes from the sizes of a call."""

    @property
    def source(self) -> str:
        return "\n".join([self.prelude, *self.kernels.values()])
