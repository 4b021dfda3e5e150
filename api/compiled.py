"""`compile`: traces a function once for each signature, and replays what was built."""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from fusecl import reference
from fusecl.arguments import Binder, Call, Live, Spec, Static, quick_call
from fusecl.cache import Cache, RetracingWarning
from fusecl.entry import Entry, StaleCaptureWarning
from fusecl.inspection.profiling import RUNS, Profile, copied_arguments, profile_of
from fusecl.ir.errors import ArgumentError, DeviceError, DTypeError
from fusecl.ir.plan import Launch
from fusecl.options import Options, names, positions
from fusecl.runtime.array import Array
from fusecl.runtime.device import Device, choose_device
from fusecl.runtime.sizing import Outgrown
from fusecl.tracer.boundary import call_inline
from fusecl.tracer.frontend.calls import entry_point, numba_source
from fusecl.tracer.trace import current_trace

if TYPE_CHECKING:
    from fusecl.inspection.lowered import Lowered

__all__ = ["Compiled", "RetracingWarning", "StaleCaptureWarning", "compile"]


class CacheInfo(NamedTuple):
    traces: int
    """How often the Python was traced."""
    builds: int
    """How many plans were built."""


class Compiled:
    """What `compile` returns. Call it as you would the function, which stays at `__wrapped__`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._name = str(getattr(function, "__name__", type(function).__name__))
        self._options, self._binder = options, Binder(function, options)
        self._cache = Cache(
            self._name, function, options, self._binder, functools.partial(_device, self._name, options)
        )
        self._receivers: dict[int, object] = {}
        self._live_classes: set[type] = set()
        """Those whose objects have turned out to be live as `self`, and so need no token."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_trace():
            args = tuple(x.value if type(x) is Static else x for x in args)
            return call_inline(lambda: entry_point(self.__wrapped__)(*args, **kwargs), self._options.outputs)
        if reference.is_running():
            return reference.call(self.__wrapped__, args, kwargs, self._options.outputs)
        keys: dict[int, Any] = {}
        rooms: dict[int, int] = {}
        while True:
            found = None
            if not kwargs:
                key, passed, objects = quick_call(args)
                found = self._cache.found(key, passed, objects)
            if type(found) is tuple and found[0].is_plainly_safe(found[1]):
                entry, values = found
            else:
                entry, values, call = self._prepared(args, kwargs)
                entry.refuse_unsafe_writes(values)
                objects = call.objects
            try:
                return entry.run(values, objects, keys)
            except Outgrown as outgrown:
                short = outgrown.rooms
            rooms = self._cache.grow(entry, args, kwargs, short, rooms)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace, optimise and generate code, but run nothing. A `Spec` may stand for an array."""
        return self._cache.lowered(args, kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Time each kernel on the device. The arguments and the state are not changed."""
        runs: list[dict[Launch, list[float]]] = []
        rooms: dict[int, int] = {}
        while len(runs) < RUNS:
            entry, values, _ = self._prepared(args, kwargs)
            state = entry.traced.state
            state.put_keys(values, dict.fromkeys(state.generators, np.uint64(len(runs))))
            copies = copied_arguments(values[: entry.input_count], entry.executable.written)
            seconds = dict[Launch, list[float]]()
            entry.refuse_unsafe_writes(copies)
            try:
                entry.executable(copies, entry.on_device, entry.sized, seconds)
                runs.append(seconds)
            except Outgrown as outgrown:
                rooms = self._cache.grow(entry, args, kwargs, outgrown.rooms, rooms)
        return profile_of(runs, entry.sized.fullness)

    def cache_info(self) -> CacheInfo:
        """How often the function was traced, and how many plans were built, since `cache_clear`."""
        return CacheInfo(self._binder.lessons.traces, self._cache.builds)

    def cache_clear(self) -> None:
        """Forget the traces, so that captured values are read again."""
        self._cache.clear()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        is_argument = type(instance) in self._live_classes or dataclasses.is_dataclass(instance)
        return _Method(self, instance, instance if is_argument else self._receiver(instance))

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if a worker can import it, which lets all its tasks there share the traces."""
        name, module = getattr(self, "__qualname__", ""), sys.modules.get(self.__module__)
        if self.__module__ != "__main__" and getattr(module, name, None) is self:
            return name
        return Compiled, (self.__wrapped__, self._options)

    def __repr__(self) -> str:
        return f"<compiled {self._name}>"

    def _receiver(self, instance: object) -> Static:
        """An object's attributes are constants, so each object has its own traces, which go when it does."""
        # No lock: it is held for a whole compile, and methods reach each other while they are traced.
        if id(instance) not in self._receivers:
            try:
                weakref.finalize(instance, _forget, weakref.ref(self), id(instance))
                token = object()
            except TypeError:
                token = Static(instance, None)  # Keeps the id from being reused.
            self._receivers.setdefault(id(instance), token)
        return Static(instance, self._receivers[id(instance)])

    def _prepared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Entry, list[Any], Call]:
        while True:
            call = Call(self._binder, args, kwargs)
            if Spec in map(type, call.values):
                raise ArgumentError(
                    f"a Spec has no values, so it suits {self._name}.lower(...) but not a call"
                )
            (entry, values), call = self._cache.entry(call, args, kwargs)
            if args and type(args[0]) is Static and type(call.leaves[0]) is Live:
                self._live_classes.add(type(args[0].value))
            if not entry.learns_of_overlap(values, call, self._binder.lessons):
                return entry, values, call
            self._cache.drop_traces()


def _device(name: str, options: Options, values: Sequence[Any]) -> Device:
    arrays = [x for x in values if type(x) is Array]
    device = arrays[0].device if arrays and options.device is None else choose_device(options.device)
    if stray := next((array.device for array in arrays if array.device is not device), None):
        raise DeviceError(f"{name} runs on {device}, but got an Array on {stray}. Move it with to_device")
    return device


def _forget(owner: weakref.ref[Compiled], identity: int) -> None:
    if (compiled := owner()) and (token := compiled._receivers.pop(identity, None)):
        compiled._cache.forget(token)


class _Method:
    """A compiled function bound to an object."""

    def __init__(self, compiled: Compiled, instance: object, receiver: Any) -> None:
        self._compiled, self._instance, self._receiver = compiled, instance, receiver
        self.__doc__, self.__module__ = compiled.__doc__, compiled.__module__

    def __getattr__(self, name: str) -> Any:
        """What `functools.wraps` would copy. One of these is made for each call, so that would be slow."""
        if name not in (*functools.WRAPPER_ASSIGNMENTS, "__wrapped__"):
            raise AttributeError(f"a compiled method has no attribute {name!r}")
        method = types.MethodType(self._compiled.__wrapped__, self._instance)
        return method if name == "__wrapped__" else getattr(method, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(self._receiver, *args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        return self._compiled.lower(self._receiver, *args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        return self._compiled.profile(self._receiver, *args, **kwargs)

    def cache_info(self) -> CacheInfo:
        return self._compiled.cache_info()

    def cache_clear(self) -> None:
        self._compiled.cache_clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._compiled.__get__, (self._instance,)

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is _Method and other._compiled is self._compiled and other._instance is self._instance
        )

    def __hash__(self) -> int:
        return hash((self._compiled, id(self._instance)))


def unbound(function: Any, args: tuple[Any, ...]) -> tuple[Compiled, tuple[Any, ...]]:
    """A compiled function or method, or a plain function, as a `Compiled` and its whole arguments."""
    if isinstance(function, _Method):
        return function._compiled, (function._receiver, *args)
    return function if isinstance(function, Compiled) else compile(function), args


class _Keywords(TypedDict, total=False):
    static_argnums: int | Iterable[int]
    static_argnames: str | Iterable[str]
    outputs: Iterable[str] | None
    device: Device | str | int | None
    layout: str
    precision: str
    float64: str
    disable: Iterable[str]
    tune: bool
    captures: str
    dynamic: bool | str


@overload
def compile(fn: Callable[..., Any], **options: Unpack[_Keywords]) -> Compiled: ...
@overload
def compile(fn: None = None, **options: Unpack[_Keywords]) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(
    fn: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    outputs: Iterable[str] | None = None,
    device: Device | str | int | None = None,
    layout: str = "auto",
    precision: str = "highest",
    float64: str = "keep",
    disable: Iterable[str] = (),
    tune: bool = False,
    captures: str = "snapshot",
    dynamic: bool | str = "auto",
) -> Any:
    """Run a NumPy function as fused OpenCL kernels. Use it bare, or with options.

    What the function only reads from globals, closures and attributes is a constant, captured when it is
    traced. An object or a variable that it writes is read and written by each call.

    static_argnums, static_argnames: arguments that get a trace for each value, as strings always do.
    outputs: return a dict of only these keys of the result, or values tagged by `name`.
    device: "gpu", "cpu", an index into `devices()`, part of a name, or a `Device`.
    layout: the format that convolution and pooling must use, or "auto".
    precision: "tf32" lets float32 matmuls and convolutions round their operands to TF32.
    float64: "demote" computes float64 in float32.
    disable: optional passes to skip.
    tune: time candidate schedules, and keep the fastest on disk.
    captures: "follow" lets each call see the present values of all that the function reads.
    dynamic: lengths and ints are run-time sizes once they change ("auto"), from the first call, or never.
    """
    options = Options(
        positions("static_argnums", static_argnums),
        names("static_argnames", static_argnames),
        None if outputs is None else names("outputs", outputs),
        device,
        layout,
        precision,
        float64,
        names("disable", disable),
        tune,
        captures,
        dynamic,
    )

    def decorate(function: Callable[..., Any]) -> Compiled:
        if not callable(function):
            raise DTypeError(
                f"compile takes a function, not {type(function).__name__}. Pass options by keyword"
            )
        # A loaded model knows which of its inputs decide a shape.
        own = {
            key: getattr(options, key) + getattr(function, key, ())
            for key in ("static_argnums", "static_argnames")
        }
        return Compiled(numba_source(function) or function, dataclasses.replace(options, **own))

    return decorate if fn is None else decorate(fn)
