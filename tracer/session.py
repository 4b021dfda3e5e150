"""The outermost trace, with all that the front end has seen during it."""

import operator
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.graph import Node, Source
from fusecl.ir.ranges import Affine
from fusecl.ir.sizes import Size
from fusecl.tracer import dispatch
from fusecl.tracer.arrays.array import TracedArray, as_node, is_traced, outer_write
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import Memory, Scratch, is_numeric_array, storage_of, whole_of
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.sizing import Sizing
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import Binding
from fusecl.tracer.state.captures import Captures, Lessons, Retrace
from fusecl.tracer.state.reads import Path
from fusecl.tracer.statements.body import Body, Restart, bodies_around
from fusecl.tracer.trace import Trace, current_trace, located


class StandIn:
    """What a function without source holds in place of an object."""

    __slots__ = ("_object",)


def revealed(value: Any) -> Any:
    return object.__getattribute__(value, "_object") if issubclass(type(value), StandIn) else value


@dataclass
class Retreat:
    """What a trace gives up, because an earlier attempt needed in Python what it had left to the device."""

    pinned: set[Path] = field(default_factory=set)
    unrolled_steps: int = 0
    """Loops of up to so many steps are unrolled."""
    compacts_early: bool = False
    answers: Sequence[bool] = ()
    """To the first questions whether a count is 1."""
    defers_misuse: bool = False
    """Whether wrong shapes, dtypes and arguments under a traced condition raise only if their line runs."""
    merges_lengths: bool = False
    """Whether two fixed lengths that a variable may have become a count."""
    draws_on_device: bool = False
    """Whether the generators that the function seeds give up NumPy's own numbers."""
    strangers: list[tuple[Any, bytes]] = field(default_factory=list)
    """The generators of unknown origin that earlier attempts have met, each with its state."""


class Session(Trace):
    def __init__(self, lessons: Lessons, retreat: Retreat) -> None:
        super().__init__()
        self.sizing, self.compacts_early = Sizing(retreat.answers), retreat.compacts_early
        self.retreat, self._package = retreat, lessons.package
        self.scratch, self.captures = Scratch(), Captures(self, lessons, retreat.pinned, self.is_installed)
        self.lift = lambda value: self.scratch.lift(revealed(value))
        self._births: dict[int, tuple[Any, Trace]] = {}
        self._mirrors: dict[Storage, tuple[NDArray[Any], object]] = {}
        self.staged_by_choice: list[int] = []
        """The steps of each loop that could have been unrolled."""
        self.handlers: list[tuple[Trace, Callable[[], Any]]] = []
        """For each `try` that is running, what gives the classes that it catches."""
        self.raised: tuple[BaseException, Source | None] | None = None
        """By the latest `raise` statement."""
        self.misuse: Exception | None = None
        """The latest error that `defers_misuse` could leave to the call."""
        self.implications: dict[tuple[Node, bool], list[Affine]] = {}
        """For the results of `and` and `or`."""
        self.visits, self.steps_taken = Counter[Hashable](), 0
        self.unrolled_copies, self.plain_steps = 1, 0
        """How often the short loops around repeat a statement, and the steps that may still run plainly."""
        self.hints: dict[Hashable, Any] = {}
        self.frozen: dict[int, Any] = {}
        """The lists and dicts that stand for one of several."""
        self.stand_ins: dict[Hashable, Any] = {}
        self.streams: dict[int, tuple[Any, Any]] = {}
        """By their ids, the generators that draw on the device, each with its `Stream`."""
        self.seeded: dict[int, tuple[Any, Trace]] = {}
        """Those whose `seed` was called, and where."""
        self.strangers: dict[int, tuple[Any, bool]] = {}
        """Those of unknown origin, and whether the function seeds them."""
        self.has_seeded_draws = False
        self.held_by_callbacks: list[Any] = []
        self.outer_cells: set[int] = set()
        """The ids of the closed-over variables that outlive the trace."""

    def unspoil(self, kept: int) -> None:
        """Takes back all that is `spoiled` but the first few, since the trace that wrote is dropped."""
        while len(self.spoiled) > kept:
            self.spoiled.pop().refusal = None

    def compact_early(self) -> NoReturn:
        self.retreat.compacts_early = True
        raise Retrace

    def is_installed(self, package: str) -> bool:
        return package != self._package and kinds.is_installed(package)

    @property
    def here(self) -> Trace:
        return current_trace() or self

    def is_in_traced_body(self) -> bool:
        """The body of `fori_loop` or `cond` is traced once, and its effects happen once."""
        return any(x.is_staged and type(x) is not Body for x in self.here.nest())

    def is_drawn(self, value: TracedArray) -> bool:
        """Whether it depends on the key of a random generator."""
        reads = map(self.captures.inputs.get, self.here.inputs_behind(as_node(value)))
        return any(x and kinds.is_a(x.value, kinds.GENERATORS) for x in reads)

    def made(self, value: Any) -> Any:
        self._births[id(value)] = value, self.here
        return value

    def handed_out(self, value: Any) -> Any:
        """A callback keeps this very object, so the trace serves no other in its place."""
        self.held_by_callbacks.append(value)
        if (read := self.captures.read_of(value)) and read.is_live and read.value is value:
            read.expect(id)
        return value

    def birthplace(self, value: Any) -> Trace | None:
        return self._births.get(id(value), (None, None))[1]

    def adopt(self, box: list[Any]) -> Any:
        """The one item of `box`, a result. What nobody else refers to is new, and so the function's own."""
        self._adopt(box, 0)
        return self.lift(box[0])

    def _adopt(self, holder: Any, key: int) -> None:
        cls = type(holder[key])
        if (
            issubclass(cls, (*kinds.PLAIN, *kinds.NUMBERS, TracedArray, Size))
            or sys.getrefcount(holder[key]) > 2
        ):
            return
        if not issubclass(cls, np.ndarray):
            self.made(holder[key])
            is_sequence = cls is list or issubclass(cls, tuple)
            for position in range(len(holder[key]) if is_sequence else 0):
                self._adopt(holder[key], position)
        elif is_numeric_array(array := holder[key]) and not self.scratch.memory_of(array):
            is_alone = array.base is None or (
                sys.getrefcount(array.base) == 2 and type(array.base) is np.ndarray
            )
            if is_alone and whole_of(array).flags.owndata:
                self.scratch.adopt(whole_of(array), self.here)

    def lifted(self, value: Any) -> Any:
        """`lift`, also inside lists, tuples and dicts. One that holds no such array stays the same object."""
        cls = type(value)
        if cls not in (list, tuple, dict):
            return self.lift(value)
        items = list(value.values() if cls is dict else value)
        new = list(map(self.lifted, items))
        return (
            value
            if all(map(operator.is_, new, items))
            else cls(zip(value, new, strict=True) if cls is dict else new)
        )

    def may_write_plainly(self, array: NDArray[Any]) -> bool:
        memory = self.scratch.memory_of(array)
        return (
            memory.trace is self.here if memory else not (self.here.is_staged or self.captures.read_of(array))
        )

    def traced(self, array: Any) -> Any:
        """A traced array for a plain one, whose writes that one will see."""
        if not is_numeric_array(array := self.lift(array)):
            return array
        memory = self.scratch.memory_of(array)
        if not memory or memory.trace not in self.here.nest():
            mirror = storage_of(array, self.here)
            self._mirrors[mirror] = array, mirror.version
            return TracedArray(mirror)
        self._start_tracing(memory)
        return self.lift(array)

    def _start_tracing(self, memory: Memory) -> None:
        self.scratch.start_tracing(memory)
        # A loop that is under way may have taken the plain values for constants.
        if loops := [x for x in bodies_around(self.here, memory.trace) if x.is_loop]:
            raise Restart(loops[-1])

    def target(self, array: Any, is_symbolic: bool) -> Any:
        """What a write to `array` goes to. `is_symbolic` says whether it writes anything traced."""
        array = self.lift(array)
        view = array._values if is_padded(array) else array
        if is_traced(view) and view._storage in self._mirrors:
            self._refuse_write(self._mirrors[view._storage][0])
        if not is_numeric_array(array) or (not is_symbolic and self.may_write_plainly(array)):
            return array
        memory, here = self.scratch.memory_of(array), self.here
        if not memory or memory.trace not in here.nest():
            self._refuse_write(array)
        if any(type(x) is not Body for x in _between(here, memory.trace)):
            raise located(outer_write())
        return self.traced(array)

    def _refuse_write(self, array: NDArray[Any]) -> NoReturn:
        self.captures.will_write(array)
        raise located(dispatch.untraceable_write())

    def check_mirrors(self) -> None:
        for mirror, (array, first) in self._mirrors.items():
            if mirror.version is not first and mirror.trace is self:
                self._refuse_write(array)

    def load(self, binding: Binding, root: Hashable = None) -> Any:
        return self.lift(self.captures.load(binding, root))

    def will_store(self, binding: Binding, root: Hashable = None) -> None:
        here, birthplace = self.here, self.birthplace(binding.holder)
        bodies = bodies_around(here, birthplace)
        if birthplace is None and not self.is_in_traced_body():
            if bodies:
                self.captures.load(binding, root)
            self.captures.will_store(binding, root)
        for body in bodies:
            body.remember(binding)


def _between(inner: Trace, outer: Trace) -> list[Trace]:
    nest = list(inner.nest())
    return nest[: nest.index(outer)]


def current_session() -> Session | None:
    trace = current_trace()
    return trace.root if trace else None  # type: ignore[return-value]
