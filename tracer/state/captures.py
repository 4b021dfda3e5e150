"""Notes what the function reads from globals, closures and objects, while it is traced.

All that is reached from one global, closed-over variable or argument is constant until the function writes
to a part of it. Then the trace starts again with that root *live*: its arrays and numbers become inputs.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusecl.ir.graph import Node
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, TracedArray
from fusecl.tracer.arrays.scratch import is_numeric_array, view_in, whole_of
from fusecl.tracer.parameters import Parameter, add_parameter, parameter_for
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import ATTRIBUTE, ITEM, UNBOUND, Access, Binding
from fusecl.tracer.state.kinds import is_a
from fusecl.tracer.state.reads import Path, Read
from fusecl.tracer.trace import Trace

_SMALL_ARRAY = 1024
"""Bytes. The contents of a larger constant are not compared at each call."""
_FEW_ITEMS = 32
_UNNAMED_GENERATOR = "generator"
_WHOLE = Access(lambda array, _: whole_of(array), ITEM.set, ITEM.delete)


class Retrace(BaseException):
    """Something was learnt that the trace should have known from its start."""


@dataclass
class Lessons:
    """What the traces of one function have shown."""

    package: str = "__main__"
    """The function's own, which is the user's wherever it is installed."""
    follows: bool = False
    """Whether every root is live."""
    demotes: bool = False
    """Whether float64 is computed in float32, and so not as Python would."""
    live: set[Hashable] = field(default_factory=set)
    varying: set[Path] = field(default_factory=set)
    """The integers that change."""
    overlapping: set[Path] = field(default_factory=set)
    """The arrays that share memory with another, and so are passed as the whole that they are views of."""
    shapes: dict[Path, tuple[int | None, ...]] = field(default_factory=dict)
    """Of the live arrays, with None for an axis that has changed."""
    takes_sizes: bool = False
    """Whether such an axis is a run-time size in the next trace."""
    traces: int = 0

    @property
    def has_varying_axes(self) -> bool:
        return any(None in shape for shape in self.shapes.values())

    def varying_axes(self, path: Path, shape: tuple[int, ...]) -> list[int]:
        known = self.shapes.get(path, shape)
        pairs = zip(known if len(known) == len(shape) else shape, shape, strict=True)
        self.shapes[path] = tuple(n if n == old else None for old, n in pairs)
        return [k for k, n in enumerate(self.shapes[path]) if n is None and self.takes_sizes]

    def learn(self, known: set[Any], fact: Hashable) -> None:
        if fact not in known:
            known.add(fact)
            raise Retrace


def argument_root(name: str) -> Hashable:
    return "argument", name


def _names_in(attributes: Any) -> Any:
    return attributes.keys()


def contents_of(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) in kinds.DICTS else list(container)


class Captures:
    def __init__(
        self, trace: Trace, lessons: Lessons, pinned: set[Path], installed: Callable[[str], bool]
    ) -> None:
        """`pinned` values are constants though they are live, since Python needs them."""
        self._trace, self.lessons, self._pinned, self._installed = trace, lessons, pinned, installed
        self.reads: dict[Binding, Read] = {}
        self.arguments = Read(Binding(ITEM, None, None, ""), None, (), None, False)
        """It stands for the objects that a call passes."""
        self.inputs: dict[Node, Read] = {}
        self.arrays: dict[Read, TracedArray] = {}
        """For each input that is an array or a number, an object that the function never gets."""
        self._objects: dict[int, Read] = {}
        """The first read of each object, and of each constant array's memory."""
        self.stores: dict[Binding, tuple[Read | None, Any]] = {}
        """The read of each assigned binding's holder, and what the binding held."""
        self.containers: dict[Read, tuple[Any, list[Any]]] = {}
        """For each live list and dict, a copy, and what the function was shown in it."""
        self.appends: list[tuple[Read, Any]] = []

    def read_of(self, value: Any) -> Read | None:
        """None for what the function made, or got from a library."""
        return self._objects.get(id(whole_of(value) if is_a(value, np.ndarray) else value))

    def argument(self, objects: list[Any], position: int, name: str, is_live: bool) -> Any:
        root = argument_root(name)
        is_live = is_live or root in self.lessons.live or self.lessons.follows
        return self._note(Binding(ITEM, objects, position, name), self.arguments, (root,), is_live).shown

    def root(self, value: Any, name: str) -> None:
        """An object that came with a function, as the `self` of a bound method does."""
        if id(value) not in self._objects:
            self.load(Binding(ITEM, [value], 0, name), root=id(value))

    def load(self, binding: Binding, root: Hashable = None) -> Any:
        """`root` is for a binding whose holder is no object that was read, such as a global."""
        if (read := self.reads.get(binding)) is None:
            parent = None if root else self._objects.get(id(binding.holder))
            if binding in self.stores or not (root or parent):
                return binding.get()
            read = self._child(binding, parent) if parent else self._start(binding, root)
        value = binding.get()
        return read.shown if value is read.value and binding not in self.stores else value

    def _start(self, binding: Binding, root: Hashable) -> Read:
        return self._note(binding, None, (root,), self.lessons.follows or root in self.lessons.live)

    def _child(self, binding: Binding, parent: Read, is_among_many: bool = False) -> Read:
        suffix = f"[{binding.key!r}]" if binding.access is ITEM and binding.name == "" else f".{binding.key}"
        named = Binding(binding.access, binding.holder, binding.key, parent.binding.name + suffix)
        return self._note(named, parent, (*parent.path, binding.key), parent.is_live, is_among_many)

    def _note(
        self, binding: Binding, parent: Read | None, path: Path, is_live: bool, is_among_many: bool = False
    ) -> Read:
        value = binding.get()
        read = self.reads[binding] = Read(binding, parent, path, value, is_live, shown=value)
        if is_numeric_array(value) or kinds.is_device_array(value):
            self._array(read)
        elif is_a(value, (*kinds.PLAIN, *kinds.NUMBERS)):
            is_number = is_a(value, kinds.NUMBERS) and not is_among_many
            is_counter = kinds.by_size(value) and path in self.lessons.varying
            if is_live and (is_number or is_counter) and path not in self._pinned:
                self._admit(read, kinds.by_type if is_number else kinds.by_size)
            else:
                read.expect(kinds.by_value)
        elif kinds.is_sparse(value) and value.ndim == 2 and not trees.is_leaf(value):
            self._sparse(read)
        else:
            self._object(read)
        return read

    def _admit(self, read: Read, summary: Callable[[Any], Any]) -> None:
        parameter = parameter_for(read.binding.name, read.value)
        if parameter.shape and read.path not in self.lessons.overlapping:
            parameter = parameter.varying(self.lessons.varying_axes(read.path, parameter.shape))
            summary = parameter.suits if parameter.sizes else summary
        self.arrays[read] = kept = add_parameter(self._trace, parameter)
        self.inputs[kept._storage.version] = read
        read.shown = TracedArray(kept._storage, (), kept._form)
        read.expect(summary)

    def _array(self, read: Read) -> None:
        value, is_on_host = read.value, is_a(read.value, np.ndarray)
        if not read.is_live or read.path in self._pinned:
            read.shown = value if is_on_host else value.numpy()
            self._objects.setdefault(id(whole_of(read.shown)), read)
            is_small = is_on_host and value.nbytes <= _SMALL_ARRAY
            return read.expect(kinds.by_value if is_small or read.is_live else id)
        if is_on_host and read.path in self.lessons.overlapping and whole_of(value) is not value:
            whole = self._child(Binding(_WHOLE, value, "base", ""), read)
            read.shown = view_in(whole.shown._storage, value, whole.value)
            return read.expect(kinds.by_place)
        read.is_mutable = True
        if twin := next((x for x in self.arrays if x.value is value), None):
            read.shown = twin.shown
        else:
            self._admit(read, kinds.by_layout)

    def _sparse(self, read: Read) -> None:
        """If it is live, its arrays are inputs, and its shape is fixed."""
        matrix = read.value
        if not read.is_live:
            self._object(read)
            self.load(Binding(ATTRIBUTE, matrix, "data", "data"))  # To see a change of it.
            return
        read.expect(kinds.by_shape)
        first = self._objects.setdefault(id(matrix), read)
        if not first.is_live:
            self.make_live(first)
        names = ("data", "coords") if matrix.format == "coo" else ("data", "indices", "indptr")
        data, *indices = (self.load(Binding(ATTRIBUTE, matrix, name, name)) for name in names)
        arrays = data, *(indices[0] if matrix.format == "coo" else indices)
        # The checks belong to the whole call, wherever the function first reads the matrix.
        with self._trace.activated():
            read.shown = trees.flatten(matrix)[1].unflatten([*arrays, *matrix.shape])
        read.shown._is_callers, read.is_mutable = True, True

    def _object(self, read: Read) -> None:
        value, cls = read.value, type(read.value)
        is_container = cls in (*kinds.SEQUENCES, *kinds.DICTS, set) or is_a(value, tuple)
        has_parts = cls in (MethodType, functools.partial) or kinds.is_plain_object(value, self._installed)
        if is_container or has_parts:
            read.expect(kinds.by_keys if is_container and read.is_live else kinds.by_type)
            read.is_mutable = read.is_live and not is_a(value, (tuple, MethodType))
        elif is_a(value, kinds.GENERATORS) and read.path not in self._pinned:
            read.expect(kinds.by_type)
            read.is_mutable = read.is_live
        elif read.is_live or value is UNBOUND or not self._is_fixture(value):
            read.expect(id)
        if value is UNBOUND or (is_a(value, (type, ModuleType)) and self._is_fixture(value)):
            return
        for appended, _ in self.appends:
            if appended.value is value:
                self.lessons.learn(self._pinned, appended.path)
        first = self._objects.setdefault(id(value), read)
        if first is not read and read.is_live and not first.is_live and is_container | has_parts:
            self.make_live(first)
        if first is not read and is_container:
            read.shown = first.shown
        elif is_container and cls is not set:
            self._items(read)
        elif cls in (MethodType, functools.partial):
            for part in ("__self__",) if cls is MethodType else ("func", "args", "keywords"):
                self._child(Binding(ATTRIBUTE, value, part, ""), read)

    def _is_fixture(self, value: Any) -> bool:
        """A library's module, class or function, which nobody rebinds."""
        if is_a(value, ModuleType):
            return self._installed(kinds.package_of(vars(value).get("__name__")))
        if type(value) is FunctionType:
            return self._installed(kinds.package_of(value.__module__))
        return (
            self._installed(kinds.package_of(kinds.module_of_class(value)))
            if is_a(value, type)
            else callable(value)
        )

    def _items(self, read: Read) -> None:
        """Python reaches items in ways that no hook sees, so they are noted, and replaced, at once."""
        container, is_tuple = read.value, is_a(read.value, tuple)
        is_dict = type(container) in kinds.DICTS
        items = list(
            container.items() if is_dict else enumerate(tuple.__iter__(container) if is_tuple else container)
        )
        is_many, shown = len(items) > _FEW_ITEMS, dict(items)
        original = None if is_tuple or not read.is_live else container.copy()
        for key, item in items:
            if read.is_live or not (is_many and is_a(item, (*kinds.PLAIN, *kinds.NUMBERS))):
                shown[key] = self._child(Binding(ITEM, container, key, ""), read, is_many).shown
        if is_tuple and any(shown[key] is not item for key, item in items):
            read.shown = tuple.__new__(type(container), shown.values())
        elif original is not None:
            for key, item in shown.items():
                container[key] = item
            self.containers[read] = original, contents_of(container)

    def key_of(self, generator: Any) -> TracedArray | None:
        """An input that each call draws from the generator that is then in this one's place."""
        if id(generator) not in self._objects:
            self.load(Binding(ITEM, [generator], 0, "a random generator"), root=_UNNAMED_GENERATOR)
        if (read := self._objects[id(generator)]).path in self._pinned:
            return None
        if read not in self.arrays:
            key = Parameter(read.binding.name, np.dtype(np.uint64), (), Form.SCALAR)
            self.arrays[read] = add_parameter(self._trace, key)
            self.inputs[self.arrays[read]._storage.version] = read
        return self.arrays[read]

    def make_live(self, read: Read) -> None:
        self.lessons.learn(self.lessons.live, read.path[0])

    def will_write(self, value: Any) -> None:
        """`value` is an array or a container."""
        if (read := self.read_of(value)) and not read.is_live:
            self.make_live(read)

    def will_store(self, binding: Binding, root: Hashable = None) -> None:
        holder = None if root else self._objects.get(id(binding.holder))
        if binding in self.stores or not (root or holder):
            return
        if not (holder.is_live if holder else self.lessons.follows):
            self.lessons.learn(self.lessons.live, holder.path[0] if holder else root)
        read = self.reads.get(binding)
        if read and type(read.value) is int and read.path not in self._pinned:
            self.lessons.learn(self.lessons.varying, read.path)
        if holder not in self.containers:
            self.stores[binding] = holder, binding.get()
            if read:
                binding.set(read.shown)

    def expose(self, value: Any) -> None:
        """Code that no hook sees is about to use the attributes of `value`."""
        if (read := self._objects.get(id(value))) and read.is_live:
            if not kinds.class_attribute(type(value), "__dict__"):
                return
            if (names := Binding(ATTRIBUTE, value, "__dict__", read.binding.name)) not in self.reads:
                assigned = (
                    x.key for x, (_, old) in self.stores.items() if x.holder is value and old is UNBOUND
                )
                self.reads[names] = keys = Read(names, read, (*read.path, names.key), vars(value), True)
                keys.summary, keys.expected = _names_in, vars(value).keys() - assigned
            for name in list(vars(value)):
                if (binding := Binding(ATTRIBUTE, value, name, name)) not in self.stores:
                    shown, self.stores[binding] = self.load(binding), (read, binding.get())
                    binding.set(shown)

    def is_live(self, value: Any) -> bool:
        return id(value) in self._objects and self._objects[id(value)].is_live

    def appender(self, binding: Binding) -> Callable[[Any], None] | None:
        """None unless the binding holds a list of which the function has read nothing."""
        holder = self._objects.get(id(binding.holder))
        if not holder or type(value := binding.get()) not in kinds.SEQUENCES or binding in self.stores:
            return None
        if not holder.is_live:
            self.make_live(holder)
        if (path := (*holder.path, binding.key)) in self._pinned or id(value) in self._objects:
            return None
        read = next(
            (x for x, _ in self.appends if x.value is value), Read(binding, holder, path, value, True)
        )
        read.expect(kinds.by_type)
        return lambda item: self.appends.append((read, item))

    def pin(self, inputs: list[Node]) -> bool:
        """Whether Python can have the value that depends on `inputs`, in the next trace."""
        inputs = [x for x in inputs if x in self._trace.inputs]
        reads = [self.inputs[x] for x in inputs if x in self.inputs]
        numbers = [x for x in reads if self.arrays[x]._form is not Form.ARRAY]
        if not reads or len(reads) < len(inputs):
            return False
        self._pinned.update(x.path for x in numbers or reads)
        return True

    def constant_arrays(self) -> Iterator[Read]:
        return (x for x in self.reads.values() if is_a(x.value, np.ndarray) and x.shown is x.value)

    def restore(self, keeps_plain_changes: bool = False) -> None:
        """Tracing leaves everything as it was. It is the call that changes it.

        A function that raises is never called, so what it has changed by then may have to stay.
        """
        values = {id(x.shown): x.value for x in self.reads.values()} if keeps_plain_changes else {}
        for binding, (_, original) in self.stores.items():
            now = values.get(id(binding.get()), binding.get())
            binding.set(now if keeps_plain_changes and _is_plain([now]) else original)
        for read, (original, _) in self.containers.items():
            items = read.value.items() if isinstance(read.value, dict) else enumerate(read.value)
            now = {key: values.get(id(x), x) for key, x in items}
            changed = [x for x in contents_of(read.value) if id(x) not in values]
            if keeps_plain_changes and _is_plain(changed):
                original = now if isinstance(original, dict) else now.values()
            refill(read.value, original)


def _is_plain(values: list[Any]) -> bool:
    return all(is_a(x, (*kinds.PLAIN, *kinds.NUMBERS)) for x in values)


def refill(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, item in contents.items():
            container[key] = item
    else:
        container.extend(contents)
