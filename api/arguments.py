"""Sorts a call's arguments into run-time values, and what a trace is specialised to."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from fusecl.options import Options
from fusecl.runtime.array import Array
from fusecl.tracer import constants, trees
from fusecl.tracer.array import Form, is_traced
from fusecl.tracer.boundary import Parameter
from fusecl.tracer.strides import order_of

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


class Spec:
    """Stands for an array in `lower`."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> None:
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        self.dtype = constants.checked_dtype(dtype)
        if any(extent < 0 for extent in self.shape):
            raise ShapeError(f"a Spec's shape cannot be negative, but is {self.shape}")

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"


class Static:
    """An argument that reaches the function as it is. Calls with equal keys share a trace."""

    def __init__(self, value: Any, key: Hashable) -> None:
        self.value, self.key = value, key


def _static_key(value: Any) -> Hashable:
    """Equal values of different types, and 0.0 and -0.0, give different results."""

    def key(leaf: Any) -> Hashable:
        if isinstance(leaf, np.ndarray | np.generic | float | complex | Array):
            array = np.asarray(leaf)
            return type(leaf), array.dtype, array.shape, array.tobytes()
        return (slice, repr(leaf)) if isinstance(leaf, slice) else (type(leaf), leaf)

    leaves, structure = trees.flatten(value)
    found = structure, *map(key, leaves)
    try:
        hash(found)
    except TypeError as error:
        raise DTypeError(
            f"a static argument must be hashable, or a container of such values: {error}"
        ) from None
    return found


class Binder:
    """What is known about a function's parameters before any call."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
        self.positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        kinds, known = {p.kind for p in parameters}, [p.name for p in parameters]
        self.static_names = set(options.static_argnames)
        self.static_positions = {k for k, name in enumerate(self.positional) if name in self.static_names}
        for name in self.static_names.difference(known):
            if inspect.Parameter.VAR_KEYWORD not in kinds:
                raise ArgumentError(
                    f"static_argnames has {name!r}, but the parameters are {', '.join(known)}"
                )
        count = len(self.positional)
        for position in options.static_argnums:
            if position < -count or (position >= count and inspect.Parameter.VAR_POSITIONAL not in kinds):
                raise ArgumentError(
                    f"static_argnums has {position}, but there are {count} positional parameters"
                )
            self.static_positions.add(position + count * (position < 0))
        self.static_names.update(name for k, name in enumerate(self.positional) if k in self.static_positions)

    def marked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def mark(value: Any, is_static: bool) -> Any:
            if not is_static or type(value) is Static:
                return value
            return Static(value.numpy() if type(value) is Array else value, _static_key(value))

        args = tuple(mark(value, k in self.static_positions) for k, value in enumerate(args))
        return args, {name: mark(value, name in self.static_names) for name, value in kwargs.items()}


class Call:
    __slots__ = ("_binder", "arrays", "key", "leaves", "structure", "values")

    def __init__(self, binder: Binder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._binder = binder
        has_static = binder.static_positions or binder.static_names
        self.leaves, self.structure = trees.flatten(
            binder.marked(args, kwargs) if has_static else (args, kwargs)
        )
        self.values: list[Any] = []
        """The run-time ones among the leaves."""
        self.arrays: list[Array] = []
        keys: list[Hashable] = [self.structure]
        for position, leaf in enumerate(self.leaves):
            if type(leaf) is Array:
                keys.append(leaf._desc)
                self.arrays.append(leaf)
            elif type(leaf) is np.ndarray and leaf.flags.c_contiguous:
                keys.append((leaf.dtype, leaf.shape, None))
            elif (key := self._run_time_key(leaf, position)) is not None:
                keys.append(key)
            else:
                keys.append(leaf.key if type(leaf) is Static else _static_key(leaf))
                continue
            self.values.append(leaf)
        self.key = tuple(keys)

    def _run_time_key(self, leaf: Any, position: int) -> Hashable | None:
        if type(leaf) in (float, complex):
            return type(leaf)
        if is_traced(leaf):
            np.asarray(leaf)  # Raises: it has escaped from its trace.
        if isinstance(leaf, np.ndarray):
            constants.refuse_subclass(leaf)
            return (
                leaf.dtype,
                leaf.shape,
                None if leaf.flags.c_contiguous else order_of(leaf.shape, leaf.strides),
            )
        if type(leaf) is Spec:
            return leaf.dtype, leaf.shape, None
        if isinstance(leaf, np.number | np.bool_):
            return type(leaf)
        if isinstance(leaf, (Static, slice, *_ALWAYS_STATIC)) or callable(leaf):
            return None
        raise DTypeError(
            f"the argument `{self.names()[position]}` is a {type(leaf).__name__}. Pass arrays and scalars, nested in "
            "tuples, lists, dicts, named tuples and dataclasses (np.asarray converts other arrays), or name the "
            "argument in static_argnames"
        )

    def names(self) -> list[str]:
        """Each leaf's, as in `params.w`."""
        known, found = self._binder.positional, []
        for is_keyword, first, *rest in self.structure.paths():
            name = first if is_keyword else known[first] if first < len(known) else f"arg{first}"
            found.append(".".join(map(str, (name, *rest))))
        return found

    def _is_run_time(self) -> list[bool]:
        return [type(x) is Array or self._run_time_key(x, k) is not None for k, x in enumerate(self.leaves)]

    def parameters(self) -> list[Parameter]:
        found = []
        for name, leaf, is_run_time in zip(self.names(), self.leaves, self._is_run_time(), strict=True):
            if not is_run_time:
                continue
            if type(leaf) is Array:
                found.append(Parameter(name, leaf.dtype, leaf.shape, layout=leaf.desc.blocking))
            elif isinstance(leaf, np.ndarray | Spec):
                order = (
                    None
                    if isinstance(leaf, Spec) or leaf.flags.c_contiguous
                    else order_of(leaf.shape, leaf.strides)
                )
                found.append(Parameter(name, leaf.dtype, leaf.shape, axis_order=order))
            else:
                form = Form.SCALAR if isinstance(leaf, np.generic) else Form.WEAK
                found.append(Parameter(name, np.asarray(leaf).dtype, (), form))
        return found

    def applier(self, function: Callable[..., Any]) -> Callable[[Sequence[Any]], Any]:
        """`function` as a function of just the run-time values."""
        fixed = {
            position: leaf.value if type(leaf) is Static else leaf
            for position, (leaf, is_run_time) in enumerate(zip(self.leaves, self._is_run_time(), strict=True))
            if not is_run_time
        }
        return functools.partial(_apply, function, self.structure, fixed, self.names())


def _apply(
    function: Callable[..., Any],
    structure: trees.Structure,
    fixed: dict[int, Any],
    names: list[str],
    values: Sequence[Any],
) -> Any:
    remaining = iter(values)
    leaves = [fixed[k] if k in fixed else next(remaining) for k in range(structure.num_leaves)]
    tree: Any = structure.unflatten(leaves)
    result = function(*tree[0], **tree[1])
    try:
        after = structure.flatten_up_to(tree)
    except ValueError:
        changed = ["one of its arguments"]
    else:
        changed = [f"`{name}`" for name, old, new in zip(names, leaves, after, strict=True) if old is not new]
    if changed:
        raise UnsupportedError(
            f"the function replaces {changed[0]} inside a list, dict or dataclass, which the caller would not see. "
            "Update the array in place (`x[...] = value`), or return the new value"
        )
    return result
