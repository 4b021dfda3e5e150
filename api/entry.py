"""A built trace of a compiled function, the sizes to run it with, and what a call checks first."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.arguments import Call
from fusecl.families import SharedTrace
from fusecl.ir.formula import Values
from fusecl.runtime.aliasing import are_safe_to_write, refuse_unsafe_writes
from fusecl.runtime.executable import Executable
from fusecl.tracer.arrays.scratch import whole_of
from fusecl.tracer.boundary import Traced
from fusecl.tracer.sizing import SIZES
from fusecl.tracer.state.captures import Lessons, argument_root
from fusecl.tracer.state.reads import Changed, Path
from fusecl.tracer.trace import warn_user


class StaleCaptureWarning(UserWarning):
    """A value that was captured as a constant has changed, and the compiled function does not see that."""


class Entry:
    def __init__(
        self, name: str, executable: Executable, traced: Traced, sizes: Values, trace: SharedTrace | None
    ) -> None:
        """A plan from the disk has no `trace` from which others could be built."""
        self.trace, self.traced = trace, traced
        self._name, self.executable, self.on_device = name, executable, traced.on_device
        self._assemble, self._state, self.input_count = (
            traced.assemble,
            traced.state,
            len(traced.graph.inputs),
        )
        self._parameters, self._sizes = traced.graph.inputs, sizes
        self.sized = executable.sized(sizes)
        self._state_sizes = [
            (at, axis, sizes[k])
            for k, (at, axis) in traced.sizing.origins.items()
            if axis is not None and at in traced.state.paths
        ]

    @property
    def rooms(self) -> Values:
        """What the plan allows the lengths without a limit."""
        return {k: self._sizes[k] for k in self.traced.graph.demands}

    def values(self, passed: list[Any], objects: Sequence[Any]) -> list[Any]:
        """With those of the state. Raises `Changed` if the trace does not suit it."""
        if self._state.is_empty:
            return passed
        values = passed + self._state.values(objects)
        for position, axis, length in self._state_sizes:
            if values[position].shape[axis] != length:
                raise Changed(self._parameters[position].attrs["name"], self._state.paths[position])
        return values

    def is_plainly_safe(self, values: Sequence[Any]) -> bool:
        """If not, `learns_of_overlap` and `refuse_unsafe_writes` have to look closer."""
        written = self.executable.written
        return not written or are_safe_to_write(values[: self.input_count], written, self._state.constants)

    def refuse_unsafe_writes(self, values: Sequence[Any]) -> None:
        if not self.is_plainly_safe(values):
            names = [x.attrs["name"] for x in self._parameters]
            refuse_unsafe_writes(values[: self.input_count], names, self.executable.written)

    def run(self, values: list[Any], objects: Sequence[Any], keys: dict[int, np.uint64]) -> Any:
        """`keys` keeps what the call draws from its generators, should it have to be made again."""
        if self._state.watched:
            try:
                self._state.watched.follow(objects)
            except Changed as change:
                self._state.watched = None
                message = (
                    f"`{change.name}` has changed since {self._name} was traced, which still uses the old "
                    'value. Pass it as an argument, compile with captures="follow", or call '
                    f"{self._name}.cache_clear()"
                )
                warn_user(message, StaleCaptureWarning)
        if self._state.generators:
            self._state.put_keys(values, keys)
        outputs = self.executable(values[: self.input_count], self.on_device, self.sized)
        if self._sizes:
            outputs[SIZES] = self._sizes
        return self._assemble(outputs, values)

    def learns_of_overlap(self, values: Sequence[Any], call: Call, lessons: Lessons) -> bool:
        """A trace takes each array for memory of its own. Whether one has to be made that knows better."""
        if not (self._state.paths or self._state.constants) or self.is_plainly_safe(values):
            return False
        wholes = {
            k: id(whole_of(x)) for k, x in enumerate(values[: self.input_count]) if isinstance(x, np.ndarray)
        }
        written, state = self.executable.written, self._state
        if len({*wholes.values(), *state.constants}) == len(wholes) + len(state.constants):
            return False
        names = [
            name
            for name, leaf in zip(call.names(), call.leaves, strict=True)
            if any(leaf is x for x in call.values)
        ]
        paths = state.paths | {k: _path_of(name) for k, name in enumerate(names)}
        shared = [
            (paths[k], state.constants[wholes[k]])
            for k in wholes
            if k in written and wholes[k] in state.constants
        ]
        shared += [
            (paths[j], paths[k])
            for j, k in itertools.combinations(wholes, 2)
            if k in state.paths and {j, k} & written and np.may_share_memory(values[j], values[k])
        ]
        found = {path for pair in shared for path in pair} - lessons.overlapping
        lessons.overlapping |= found
        lessons.live |= {path[0] for path in found}
        return bool(found)


def _path_of(name: str) -> Path:
    """As the array is known once its argument is live."""
    first, *rest = name.split(".")
    return argument_root(first), *(int(key) if key.isdigit() else key for key in rest)
