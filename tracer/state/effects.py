"""What a call does with the state: it reads the inputs before the kernels run, and stores after them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, is_traced
from fusecl.tracer.arrays.scratch import whole_of
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import UNBOUND, Binding
from fusecl.tracer.state.captures import Captures, contents_of, refill
from fusecl.tracer.state.kinds import is_a
from fusecl.tracer.state.reads import Read, Reads

_MOST_WATCHED = 64

Fetch = Callable[[Mapping[str, Any], Sequence[Any]], Any]
"""One result, from the graph's outputs and the call's values."""


class State:
    """A call's values are the graph's inputs, and then the `objects` that results or stores refer to."""

    def __init__(self, captures: Captures, objects: Sequence[Read], first_input: int) -> None:
        every, passed = list(captures.reads.values()), [*captures.arrays, *objects]
        self._live = Reads(
            [*passed, *(x for x in every if x.is_live and x not in passed)], captures.arguments
        )
        self._positions = self._live.positions[: len(passed)]
        watched = [x for x in every if not x.is_live and x.summary and x.parent is not captures.arguments]
        self.watched = Reads(watched[:_MOST_WATCHED], captures.arguments) if watched else None
        """What is constant in the trace, and cheap to compare."""
        self.paths = {first_input + k: read.path for k, read in enumerate(captures.arrays)}
        """Of the inputs, by position."""
        self.generators = [
            k for k, x in enumerate(captures.arrays, first_input) if is_a(x.value, kinds.GENERATORS)
        ]
        """The positions of the inputs that are keys."""
        self.constants = {id(whole_of(x.value)): x.path for x in captures.constant_arrays()}
        self.is_empty = not self._live.positions

    def values(self, arguments: Sequence[Any]) -> list[Any]:
        """Raises `Changed` if the trace does not suit the present state."""
        values = self._live.follow(arguments)
        return [values[k] for k in self._positions]

    def put_keys(self, values: list[Any], drawn: dict[int, np.uint64]) -> None:
        """In place of the generators. A call that is made again finds its keys in `drawn`."""
        for position in self.generators:
            if position not in drawn:
                drawn[position] = kinds.key_from(values[position])
            values[position] = drawn[position]


class Effects:
    """The stores of a finished trace."""

    def __init__(self, captures: Captures, fetcher: Callable[[str, Any], Fetch], first_object: int) -> None:
        self._captures, self._fetcher, self._first_object = captures, fetcher, first_object
        self.objects: list[Read] = []
        self._stores: list[tuple[Callable[[Any, Any], None], Fetch, Fetch]] = []
        self._made: dict[int, Fetch] = {}
        for binding, (holder, _) in captures.stores.items():
            read, value = captures.reads.get(binding), binding.get()
            if not read or value is not read.shown:
                owner = self.object(holder) if holder else partial(_fixed, binding.holder)
                name, like = (read.binding.name, read.value) if read else (binding.name, None)
                self._stores.append((_setter(binding, value), owner, self._rebuilt(name, value, like)))
        for read, (_, shown) in captures.containers.items():
            now = contents_of(read.value)
            if len(now) != len(shown) or not all(map(operator.is_, now, shown)):
                self._stores.append(
                    (refill, self.object(read), self._container(read.binding.name, read.value))
                )
        for read, item in captures.appends:
            self._stores.append((_append, self.object(read), self._rebuilt(read.binding.name, item)))

    def object(self, read: Read) -> Fetch:
        if read not in self.objects:
            self.objects.append(read)
        position = self._first_object + self.objects.index(read)
        return lambda _, values: values[position]

    def live_object(self, value: Any) -> Fetch | None:
        read = self._captures.read_of(value)
        is_object = read and read.is_live and read.value is value and not is_a(value, (tuple, np.ndarray))
        return self.object(read) if read and is_object else None

    def _container(self, name: str, container: Any) -> Fetch:
        is_dict = isinstance(container, dict)
        parts = {
            key: self._rebuilt(f"{name}.{key}", x)
            for key, x in (container.items() if is_dict else enumerate(container))
        }
        if is_dict:
            return lambda *call: {key: part(*call) for key, part in parts.items()}
        return lambda *call: [part(*call) for part in parts.values()]

    def _rebuilt(self, name: str, value: Any, like: Any = None) -> Fetch:
        """What makes `value` again in each call, with the arrays of that call."""
        cls, read = type(value), self._captures.read_of(value)
        if read and read.value is value and not is_a(value, tuple):
            return self.object(read)
        if id(value) in self._made:
            return self._made[id(value)]
        if is_a(value, tuple):
            items = self._container(name, value)
            return lambda *call: tuple.__new__(cls, items(*call))
        if cls in (*kinds.SEQUENCES, *kinds.DICTS):
            blank = value.copy()
            blank.clear()
            return self._shared(value, blank.copy, refill, partial(self._container, name, value))
        if kinds.is_plain_object(value) and kinds.class_attribute(cls, "__dict__"):
            return self._shared(
                value, partial(cls.__new__, cls), _set_all, partial(self._container, name, vars(value))
            )
        if not trees.is_leaf(value):
            leaves, structure = trees.flatten(value)
            arrays = self._container(name, leaves)
            return lambda *call: structure.unflatten(arrays(*call))
        fetch = self._fetcher(name, value)
        if is_traced(value) and (value._form is not Form.ARRAY or is_a(like, np.ndarray)):
            return partial(_on_host, fetch, value._form)
        return fetch

    def _shared(self, value: Any, new: Callable[[], Any], fill: Any, contents: Callable[[], Fetch]) -> Fetch:
        """One object for each call, however often it is referred to."""
        key, parts = f"object {len(self._made)}", list[Fetch]()

        def fetch(outputs: Any, values: Sequence[Any]) -> Any:
            if key not in outputs:
                outputs[key] = new()
                fill(outputs[key], parts[0](outputs, values))
            return outputs[key]

        self._made[id(value)] = fetch
        parts.append(contents())
        return fetch

    def after(self, result: Fetch) -> Fetch:
        """`result`, which then also stores."""
        stores = self._stores

        def fetch(outputs: Mapping[str, Any], values: Sequence[Any]) -> Any:
            for store, holder, value in stores:
                store(holder(outputs, values), value(outputs, values))
            return result(outputs, values)

        return fetch if stores else result


def _fixed(value: Any, *_: Any) -> Any:
    return value


def _setter(binding: Binding, value: Any) -> Callable[[Any, Any], None]:
    access, key = binding.access, binding.key
    if value is UNBOUND:
        return lambda holder, _: Binding(access, holder, key, "").set(UNBOUND)
    return lambda holder, new: access.set(holder, key, new)


def _append(sequence: Any, item: Any) -> None:
    sequence.append(item)


def _set_all(instance: Any, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


def _on_host(fetch: Fetch, form: Form, *call: Any) -> Any:
    if type(value := fetch(*call)) is float or not kinds.is_device_array(value):
        return value
    array = value.numpy()
    return array if form is Form.ARRAY else array.item() if form is Form.WEAK else array[()]
