"""Sorts a call's arguments into run-time values, and what a trace is specialised to."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusecl.importers.model import Model
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.options import Options
from fusecl.runtime.array import Array
from fusecl.tracer import trees
from fusecl.tracer.arrays import constants
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.frontend.calls import entry_point
from fusecl.tracer.parameters import Parameter, about_argument, axis_order_of, parameter_for
from fusecl.tracer.session import current_session
from fusecl.tracer.sizing import Origin
from fusecl.tracer.state import kinds
from fusecl.tracer.state.captures import Lessons, argument_root

_ALWAYS_STATIC = (
    int,
    str,
    bytes,
    range,
    frozenset,
    enum.Enum,
    np.dtype,
    type,
    types.NoneType,
    types.EllipsisType,
)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)

Place = tuple[int, int | None]
"""A leaf of the arguments, and one of its axes. An integer has none."""


class Spec:
    """Stands for an array in `lower`. A name in its shape is a run-time size."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: int | Iterable[int | str], dtype: DTypeLike = np.float32) -> None:
        try:
            extents: Any = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
            self.shape: tuple[Any, ...] = tuple(
                n if type(n) is str and n.isidentifier() else operator.index(n) for n in extents
            )
        except TypeError:
            raise DTypeError(
                f"a Spec's shape must be whole numbers, or names of sizes, not {shape!r}"
            ) from None
        if any(type(extent) is int and extent < 0 for extent in self.shape):
            raise ShapeError(f"a Spec's shape cannot be negative, but is {self.shape}")
        try:
            self.dtype = constants.checked_dtype(dtype)
        except TypeError as error:
            raise DTypeError(f"a Spec cannot have the dtype {dtype!r}: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"


class Static:
    """An argument that reaches the function as it is. Calls with equal keys share a trace."""

    def __init__(self, value: Any, key: object) -> None:
        self.value, self.key = value, key


def _static_key(value: Any) -> Hashable:
    """Equal values of different types, and 0.0 and -0.0, give different results."""

    def key(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic | float | complex | Array):
            constants.refuse_subclass(leaf)
            array = np.asarray(leaf)
            return type(leaf), array.dtype, array.shape, array.tobytes()
        if isinstance(leaf, set | frozenset):
            return type(leaf), *map(_static_key, leaf)
        if type(leaf) is Spec:
            raise DTypeError("its value decides the trace, so a Spec cannot stand for it")
        if isinstance(leaf, slice | range):
            return type(leaf), repr(leaf)
        try:
            hash(leaf)
        except TypeError:
            raise DTypeError(
                f"a static {type(leaf).__name__} must be hashable. Make it a dataclass, or close over it"
            ) from None
        return type(leaf), leaf

    leaves, structure = trees.flatten(value)
    return structure, *map(key, leaves)


class Live(Static):
    """An object of which each call reads what the function uses. Objects of one class share their traces."""

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, (Live, type(value))


def _as_static(value: Any, name: str) -> Static:
    if type(value) is Static:
        return value
    try:
        return Static(value.numpy() if type(value) is Array else value, _static_key(value))
    except DTypeError as error:
        raise about_argument(name, error) from None


_NEVER_LIVE = (*_ALWAYS_STATIC, Live, Spec, *kinds.NUMBERS)
_LEAVES = frozenset((np.ndarray, Array, float, int, Static, Live))
_RUN_TIME_NUMBERS = frozenset((float, complex, *(np.dtype(x).type for x in "?bBhHiIlLqQefdFD")))
_SIMPLE_STATICS = frozenset((int, bool, str, types.NoneType))
_LEAF = trees.flatten(0)[1]


class Rebind(BaseException):
    """An argument has turned out to be live, which changes the key of the call."""


def _package_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    package = kinds.package_of(getattr(function, "__module__", None))
    return "__main__" if package in ("fusecl", "numpy", "scipy", *sys.stdlib_module_names) else package


class Binder:
    """What is known about a function's parameters before any call."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.lessons = Lessons(
            _package_of(function), options.captures == "follow", options.float64 == "demote"
        )
        self._model = function if type(function) is Model else None
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
        self.positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        parameter_kinds, known = {p.kind for p in parameters}, [p.name for p in parameters]
        self.static_names = set(options.static_argnames)
        self.static_positions = {k for k, name in enumerate(self.positional) if name in self.static_names}
        for name in self.static_names.difference(known):
            if inspect.Parameter.VAR_KEYWORD not in parameter_kinds:
                raise ArgumentError(
                    f"static_argnames has {name!r}, but the parameters are {', '.join(known)}"
                )
        count, takes_more = len(self.positional), inspect.Parameter.VAR_POSITIONAL in parameter_kinds
        for position in options.static_argnums:
            if position < -count or (position >= count and not takes_more):
                raise ArgumentError(
                    f"static_argnums has {position}, but there are {count} positional parameters"
                )
            self.static_positions.add(position + count * (position < 0))
        self.static_names.update(name for k, name in enumerate(self.positional) if k in self.static_positions)

    def marked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With the static and the live arguments wrapped, so that they are not taken apart."""
        if self._model:
            args, kwargs = self._model._with_arrays(args, kwargs)
        if not (self.static_positions or self.static_names or self.lessons.live):
            return args, kwargs
        marked = list(args)
        for position, value in enumerate(args):
            if position in self.static_positions:
                marked[position] = _as_static(value, self.name_at(position))
            elif type(value) is not float:
                marked[position] = self._live_or_not(value, self.name_at(position))
        if kwargs:
            marks = {name: _as_static if name in self.static_names else self._live_or_not for name in kwargs}
            kwargs = {name: mark(kwargs[name], name) for name, mark in marks.items()}
        return tuple(marked), kwargs

    def _live_or_not(self, value: Any, name: str) -> Any:
        if argument_root(name) not in self.lessons.live:
            return value
        inner = value.value if type(value) is Static else value
        return (
            value if isinstance(inner, _NEVER_LIVE) or is_traced(inner) or is_tensor(inner) else Live(inner)
        )

    def name_at(self, position: int) -> str:
        return self.positional[position] if position < len(self.positional) else f"arg{position}"


def is_tensor(leaf: Any) -> bool:
    """Whether it is another library's array, such as PyTorch's."""
    cls = type(leaf)
    return hasattr(cls, "__dlpack__") and not issubclass(cls, np.ndarray | Array)


def tensor_values(tensor: Any) -> NDArray[Any]:
    """A NumPy array on its memory."""
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise DTypeError(
            f"a {type(tensor).__name__} must be in the host's memory and have one of NumPy's dtypes, and "
            f"DLPack must export it: {error}"
        ) from None


def _run_time_key(leaf: Any) -> Any:
    """None for a static value."""
    if type(leaf) in (float, complex):
        return type(leaf)
    if is_traced(leaf):
        np.asarray(leaf)  # Raises: it has escaped from its trace.
    if isinstance(leaf, np.ndarray | Spec):
        constants.refuse_subclass(leaf)
        return leaf.dtype, leaf.shape, axis_order_of(leaf)
    if isinstance(leaf, np.number | np.bool_):
        return type(leaf)
    if isinstance(leaf, (Static, slice, *_ALWAYS_STATIC)) or callable(leaf) or _is_always_live(leaf):
        return None
    if kinds.is_sparse(leaf):
        raise DTypeError(f"a {type(leaf).__name__} cannot be traced. Convert it with .tocsr()")
    raise DTypeError(
        f"a {type(leaf).__name__} cannot be traced. Pass arrays and scalars, nested in tuples, lists, dicts, "
        "named tuples and your own objects (np.asarray converts other arrays), or name it in static_argnames"
    )


def _is_always_live(leaf: Any) -> bool:
    return isinstance(leaf, kinds.GENERATORS) or (
        not isinstance(leaf, (Static, *_ALWAYS_STATIC)) and not callable(leaf) and kinds.is_plain_object(leaf)
    )


def quick_call(args: tuple[Any, ...]) -> tuple[tuple[Hashable, ...], list[Any], list[Any]]:
    """The key, values and objects of a `Call` on the usual arguments. For others, the key is no call's."""
    key: list[Any] = [None]
    values, objects = [], []
    for x in args:
        cls = type(x)
        if cls is np.ndarray:
            key.append((x.dtype, x.shape, None if x.flags.c_contiguous else axis_order_of(x)))
            values.append(x)
        elif cls is Array:
            key.append(x._signature)
            values.append(x)
        elif cls in _RUN_TIME_NUMBERS:
            key.append(cls)
            values.append(x)
        elif cls is Static:
            key.append(x.key)
            objects.append(x.value)
        else:
            # A trace has the key of a live object only if all objects of that class are live there.
            key.append((_LEAF, (cls, x)) if cls in _SIMPLE_STATICS else (Live, cls))
            objects.append(x)
    return tuple(key), values, objects


class Call:
    __slots__ = ("_binder", "_marked", "arrays", "key", "leaves", "objects", "values")

    def __init__(self, binder: Binder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._binder = binder
        args, kwargs = self._marked = binder.marked(args, kwargs)
        self.leaves, nesting = list(args), None
        if kwargs or not _LEAVES.issuperset(map(type, args)):
            self.leaves, structure = trees.flatten(self._marked)
            is_flat = not kwargs and structure.num_nodes == len(args) + 3 == len(self.leaves) + 3
            nesting = None if is_flat else structure
        self.values: list[Any] = []
        """The run-time ones among the leaves."""
        self.objects: list[Any] = []
        """The others."""
        self.arrays: list[Array] = []
        keys: list[Any] = [nesting]
        for position, leaf in enumerate(self.leaves):
            if type(leaf) is Array:
                keys.append(leaf._signature)
                self.arrays.append(leaf)
            elif type(leaf) is np.ndarray and leaf.flags.c_contiguous:
                keys.append((leaf.dtype, leaf.shape, None))
            elif type(leaf) is Live or type(leaf) is Static:
                keys.append(leaf.key)
                self.objects.append(leaf.value)
                continue
            else:
                try:
                    if is_tensor(leaf):
                        leaf = self.leaves[position] = tensor_values(leaf)
                    if (key := _run_time_key(leaf)) is None:
                        leaf = self.leaves[position] = Live(leaf) if _is_always_live(leaf) else leaf
                        keys.append(leaf.key if isinstance(leaf, Static) else _static_key(leaf))
                        self.objects.append(leaf.value if isinstance(leaf, Static) else leaf)
                        continue
                except DTypeError as error:
                    raise about_argument(self.names()[position], error) from None
                keys.append(key)
            self.values.append(leaf)
        self.key = tuple(keys)

    @property
    def structure(self) -> trees.Structure:
        return trees.flatten(self._marked)[1]

    def names(self) -> list[str]:
        """Each leaf's, as in `params.w`."""
        found = []
        for is_keyword, first, *rest in self.structure.paths():
            name = first if is_keyword else self._binder.name_at(first)
            found.append(".".join(map(str, (name, *rest))))
        return found

    def are_run_time(self) -> list[bool]:
        return [type(x) is Array or _run_time_key(x) is not None for x in self.leaves]

    def parameters(self, varying: Collection[Place] = ()) -> list[Parameter]:
        described = enumerate(zip(self.names(), self.leaves, self.are_run_time(), strict=True))
        return [
            parameter_for(name, leaf).varying(
                [axis for at, axis in varying if at == position and axis is not None]
            )
            for position, (name, leaf, is_run_time) in described
            if is_run_time
        ]

    def lengths(self) -> tuple[tuple[Hashable, ...], dict[Place, int]]:
        """The key without the numbers that may become run-time sizes, and those numbers."""
        key, found = list(self.key), dict[Place, int]()
        for position, leaf in enumerate(self.leaves):
            if type(leaf) is int and -(2**63) <= leaf < 2**63:
                key[1 + position], found[position, None] = int, leaf
            elif type(leaf) is Array and leaf.desc.blocking.order == tuple(range(leaf.ndim)):
                key[1 + position] = leaf.device, leaf.dtype, leaf.ndim
            elif isinstance(leaf, np.ndarray):
                key[1 + position] = leaf.dtype, leaf.ndim, axis_order_of(leaf)
            if key[1 + position] is not self.key[1 + position] and type(leaf) is not int:
                found |= {(position, axis): n for axis, n in enumerate(leaf.shape)}
        return tuple(key), found

    def applier(
        self, function: Callable[..., Any], varying: Collection[Place] = ()
    ) -> Callable[[Sequence[Any]], Any]:
        """`function` as a function of just the run-time values."""
        return lambda values: self._apply(function, values, varying)

    def _apply(self, function: Callable[..., Any], values: Sequence[Any], varying: Collection[Place]) -> Any:
        session, names, lessons = current_session(), self.names(), self._binder.lessons
        assert session
        traced, objects, leaves = iter(values), enumerate(self.objects), list[Any]()
        for name, leaf, is_run_time in zip(names, self.leaves, self.are_run_time(), strict=True):
            position, value = (0, next(traced)) if is_run_time else next(objects)
            if type(leaf) is Live or (not is_run_time and kinds.is_plain_object(value, session.is_installed)):
                value = session.captures.argument(self.objects, position, name, type(leaf) is Live)
            if (len(leaves), None) in varying:
                value = session.sizing.size(name, value, Origin(position, None))
            leaves.append(value)
        args, kwargs = tree = self.structure.unflatten(leaves)
        before = [trees.flatten(x) for x in (*args, *kwargs.values())]
        result = entry_point(function)(*args, **kwargs)
        # The function has copies of lists, dicts and dataclasses. One that it changes has to be the caller's.
        named = [*map(self._binder.name_at, range(len(args))), *kwargs]
        for name, argument, (old, structure) in zip(named, (*tree[0], *kwargs.values()), before, strict=True):
            new, new_structure = trees.flatten(argument)
            is_held = not structure.is_leaf() and any(x is argument for x in session.held_by_callbacks)
            if not session.captures.read_of(argument) and (
                is_held or new_structure != structure or any(map(operator.is_not, new, old))
            ):
                lessons.live.add(argument_root(name))
                raise Rebind
        return result
