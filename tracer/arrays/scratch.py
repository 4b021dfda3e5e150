"""Arrays that the traced function makes itself. They are NumPy's until a traced value is written in.

From then on a traced array stands for each view of that memory, which `lift` finds by address and strides.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.region import Region
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays import constants, strides
from fusecl.tracer.arrays.array import TracedArray, is_traced
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.paths import Path, Reinterpret
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.trace import Trace, operation

_LOST_VIEW = (
    "this view of an array cannot follow the traced values written to it. Take it after the write, by slicing"
)


class Symbolic:
    """A base for the stand-ins of other libraries' objects, which hold traced arrays."""


def any_symbolic(values: Any) -> bool:
    return any(map(_is_symbolic, leaves_of(values)))


def _is_symbolic(value: Any) -> bool:
    if type(value) is slice:
        return _is_symbolic(value.start) or _is_symbolic(value.stop)
    return is_traced(value) or is_padded(value) or is_size(value) or issubclass(type(value), Symbolic)


def is_numeric_array(value: Any) -> bool:
    return issubclass(type(value), np.ndarray) and value.dtype.kind in "biufc"


def whole_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that `array` is a view of, or else itself."""
    base: Any = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array = base
        # as_strided puts an object of its own between the two.
        base = base.obj if type(base) is memoryview else getattr(base, "base", None)
    return array


def _path_to(view: NDArray[Any], whole: NDArray[Any]) -> Path | None:
    """The steps from a dense array to a NumPy view of it."""
    offset, within = divmod(view.ctypes.data - whole.ctypes.data, whole.itemsize)
    last: Path = ()
    if view.dtype != whole.dtype:
        is_part = whole.dtype.kind == "c" and view.dtype == whole.real.dtype
        if not is_part and view.itemsize != whole.itemsize:
            return None
        last = (
            Reinterpret(view.shape, view.dtype, ("imag" if within else "real") if is_part else "bitcast"),
        )
    elif (view.shape, view.strides, offset) == (whole.shape, whole.strides, 0):
        return ()
    if not view.size:
        return (Region.of_axes(whole.ndim, view.shape, [None] * view.ndim), *last)
    steps = [
        stride // whole.itemsize if n > 1 else 0 for n, stride in zip(view.shape, view.strides, strict=True)
    ]
    path = strides.path_to(
        whole.shape, strides.order_of(whole.shape, whole.strides), view.shape, steps, offset
    )
    return path and (*path, *last)


def view_in(storage: Storage, view: NDArray[Any], whole: NDArray[Any]) -> TracedArray:
    """What stands for `view`, if `storage` stands for `whole`."""
    if (path := _path_to(view, whole)) is None:
        storage = Storage(storage.trace, storage.version, refusal=_LOST_VIEW)
    return TracedArray(storage, path or (), writeable=view.flags.writeable)


def storage_of(array: NDArray[Any], owner: Trace) -> Storage:
    """A new one with the present contents of `array`."""
    with operation():
        contents = owner.record(constants.snapshot(array))
    return Storage(owner, contents, strides.order_of(array.shape, array.strides))


@dataclass(eq=False)
class Memory:
    whole: Callable[[], Any]
    """A weak reference, so that temporaries are freed as usual."""
    trace: Trace
    """The one in which the array was made."""
    storage: Storage | None = None


class Scratch:
    def __init__(self) -> None:
        self._memories: dict[int, Memory] = {}
        self.traced: list[Memory] = []
        self._views: dict[int, tuple[NDArray[Any], Memory, TracedArray]] = {}

    def adopt(self, whole: NDArray[Any], trace: Trace) -> None:
        memories, key = self._memories, id(whole)
        memories[key] = Memory(weakref.ref(whole, lambda _: memories.pop(key, None)), trace)

    def memory_of(self, array: NDArray[Any]) -> Memory | None:
        """None if the array is not the function's own."""
        return self._memories.get(id(whole_of(array)))

    def start_tracing(self, memory: Memory) -> None:
        memory.storage = storage_of(memory.whole(), memory.trace)
        self.traced.append(memory)

    def roll_back(self, count: int) -> None:
        """To when only `count` memories were traced. The plain arrays still hold the values of that time."""
        while len(self.traced) > count:
            self.traced.pop().storage = None
        self._views = {key: view for key, view in self._views.items() if view[1].storage}

    def lift(self, value: Any) -> Any:
        if not self.traced or not issubclass(type(value), np.ndarray):
            return value
        if id(value) not in self._views:
            memory = self.memory_of(value)
            if not memory or not memory.storage:
                return value
            self._views[id(value)] = value, memory, view_in(memory.storage, value, memory.whole())
        return self._views[id(value)][2]
