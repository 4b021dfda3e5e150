"""The way from a function to each value that it has read, and how a later call follows it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from fusecl.tracer.state.bindings import MISSING, UNBOUND, Binding

Path = tuple[Hashable, ...]
"""It starts with a global, a cell, an object or an argument, and is the same in each trace."""


@dataclass(eq=False)
class Read:
    binding: Binding
    parent: Read | None
    """The read that gave the binding's holder."""
    path: Path
    value: Any
    is_live: bool
    shown: Any = UNBOUND
    """What the function gets in place of the value."""
    summary: Callable[[Any], Any] | None = None
    """A later value is as good as this one if it has the same summary."""
    expected: Any = None
    is_mutable: bool = False

    def expect(self, summary: Callable[[Any], Any]) -> None:
        self.summary, self.expected = summary, summary(self.value)


class Changed(Exception):
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path


class Reads:
    """Some reads and those that lead to them. It keeps nothing alive that the arguments hold."""

    def __init__(self, reads: Sequence[Read], arguments: Read) -> None:
        self._steps: list[tuple[int, Any, Any, Any, Any, Any]] = []
        self._labels: list[tuple[str, Path]] = []
        self._kept = [x.value for x in reads if x.summary is id]
        positions = {arguments: 0}
        self.positions = [self._add(read, positions) for read in reads]
        self._mutable = [positions[x] for x in reads if x.is_mutable]
        self._sameness = _sameness([x.value for x in reads if x.is_mutable])

    def _add(self, read: Read, positions: dict[Read, int]) -> int:
        if read not in positions:
            binding, parent = read.binding, self._add(read.parent, positions) if read.parent else -1
            holder = None if read.parent else binding.holder
            self._steps.append((parent, holder, binding.access.get, binding.key, read.summary, read.expected))
            self._labels.append((binding.name, read.path))
            positions[read] = len(self._steps)
        return positions[read]

    def follow(self, arguments: Sequence[Any]) -> list[Any]:
        """The present values, by position. Raises `Changed` at the first that is not as it was."""
        values = [arguments]
        for parent, holder, get, key, summary, expected in self._steps:
            try:
                value = get(holder if parent < 0 else values[parent], key)
            except MISSING:
                value = UNBOUND
            if summary and summary(value) != expected:
                raise Changed(*self._labels[len(values) - 1])
            values.append(value)
        if len(self._mutable) > 1 and _sameness([values[k] for k in self._mutable]) != self._sameness:
            raise Changed("which objects are the same", ())
        return values


def _sameness(objects: list[Any]) -> list[int] | None:
    """For each, the position of the first that is the same object. None if no two are."""
    if len(set(map(id, objects))) == len(objects):
        return None
    first: dict[int, int] = {}
    return [first.setdefault(id(x), k) for k, x in enumerate(objects)]
