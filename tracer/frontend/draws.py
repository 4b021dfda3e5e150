"""Calls that make, seed or use a random generator, and whether they run on the device or while tracing."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.arrays.padded import is_padded, whole
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.frontend import frozen_draws
from fusecl.tracer.frontend.effects import package_of_callable
from fusecl.tracer.frontend.frozen_draws import SHARED
from fusecl.tracer.functions.common import one_axis
from fusecl.tracer.random.stream import METHODS, NotForDevice, Stream, derived_key
from fusecl.tracer.session import Session
from fusecl.tracer.state.captures import Retrace
from fusecl.tracer.state.kinds import GENERATORS, is_a, is_among, key_from, package_of_globals
from fusecl.tracer.trace import operation

_SOURCES = (*GENERATORS, np.random.BitGenerator, np.random.SeedSequence)
_NEVER_DRAW = ("fusecl", "builtins", "functools", "itertools", "collections", "types", "dataclasses")
"""These only hold a generator, or pass it on to the user's code."""
_SHARED_METHODS = {np.random.seed: "seed", np.random.ranf: "random", np.random.sample: "random"}
"""The functions of `np.random` that are not the bound methods themselves."""


def call(
    session: Session, function: Any, owner: Any, args: Sequence[Any], kwargs: dict[str, Any], library: Any
) -> Any:
    """`NotImplemented` for a call that is not about generators. `library(args, kwargs)` makes it."""
    given, name = [*args, *kwargs.values()], getattr(function, "__name__", "")
    if is_among(function, _SHARED_METHODS):
        owner, name = SHARED, _SHARED_METHODS[function]
    if function is np.random.default_rng or (is_a(function, type) and issubclass(function, _SOURCES)):
        return _made(session, given, lambda: library(args, kwargs), lambda: library((), {}))
    if is_a(owner, np.random.RandomState) and name in ("seed", "set_state"):
        return _seed(session, owner, given, lambda: library(args, kwargs))
    if is_a(owner, _SOURCES) and name == "spawn" and (stream := stream_of(session, owner)):
        children = [session.made(np.random.default_rng()) for _ in range(*given)]
        children = children if is_a(owner, GENERATORS) else owner.spawn(*given)
        session.streams |= {id(child): (child, stream) for child in children}
        return session.made(children)
    if is_a(owner, GENERATORS) and name in METHODS and (stream := stream_of(session, owner)):
        is_legacy = is_a(owner, np.random.RandomState) and f"legacy_{name}" in METHODS
        try:
            with operation(), np.errstate(all="ignore"):
                options = {key: whole(x) for key, x in kwargs.items()}
                return METHODS[f"legacy_{name}" if is_legacy else name](stream, *whole(args), **options)
        except NotForDevice:
            pass
    generators = [x for x in (owner, *given) if frozen_draws.is_generator(x)]
    if not generators or _never_draws(function):
        return NotImplemented
    generator = generators[0]
    is_fixed = not is_a(generator, GENERATORS) or _is_seeded_inside(session, generator)
    if not (is_fixed and session.birthplace(generator)):
        frozen_draws.warn_of(session, generator, name)
    if name == "shuffle" and any(is_traced(x) or is_padded(x) for x in given):
        return _shuffle_in_a_fixed_order(session, generator, *args, **kwargs)
    return frozen_draws.drawn(session, generator, lambda: library(args, kwargs))


def _shuffle_in_a_fixed_order(session: Session, generator: Any, x: Any, axis: int = 0) -> None:
    """NumPy would swap views of traced rows, and so lose some. `permutation` draws the same order."""
    with operation():
        if not is_a(generator, GENERATORS):
            raise UnsupportedError("random.shuffle cannot be compiled. Use NumPy's shuffle or permutation")
        target = whole(session.target(x, True))
        length = int(target.shape[axis := one_axis(axis, target.ndim)])
        order = frozen_draws.drawn(session, generator, lambda: generator.permutation(length))
        target[...] = np.take(target, order, axis)


def _never_draws(function: Any) -> bool:
    package = package_of_globals(function) or package_of_callable(function)
    return package in _NEVER_DRAW or (is_a(function, type) and issubclass(function, tuple))


def _new_stream(session: Session, key: Any, is_fresh: bool) -> Stream:
    return Stream(key, session if is_fresh else session.here, session.captures.lessons.demotes)


def _fresh_stream(session: Session, generator: Any) -> Stream | None:
    """Each call draws its key from `generator`. None if Python has turned out to need the numbers."""
    key = session.captures.key_of(generator)
    return None if key is None else _new_stream(session, key, is_fresh=True)


def _traced_seed(session: Session, seeds: Sequence[Any]) -> Stream | None:
    """None while there is hope that another trace makes the seed a constant, and so gives NumPy's numbers."""
    numbers = list(leaves_of(seeds))
    if not (traced := list(filter(is_traced, numbers))):
        return None
    session.has_seeded_draws = True
    with operation():
        if not (session.retreat.draws_on_device or any(map(session.is_drawn, traced))):
            return None
        key: Any = np.uint64(0)
        for number in numbers:
            for part in np.ravel(number):
                key = derived_key(key, part)
    return _new_stream(session, key, is_fresh=False)


def _made(
    session: Session, seeds: Sequence[Any], seeded: Callable[[], Any], unseeded: Callable[[], Any]
) -> Any:
    """A generator, or a part of one."""
    source = next((x for x in seeds if is_a(x, _SOURCES)), None)
    if stream := _traced_seed(session, seeds):
        made = unseeded()
    elif (made := seeded()) is source:
        return made
    elif all(x is None for x in seeds):
        stream = _fresh_stream(session, session.made(np.random.default_rng()))
        if not stream:
            frozen_draws.warn_of_frozen_draws("an unseeded generator")
    elif id(source) in session.streams:
        stream = session.streams[id(source)][1]
    elif is_a(source, np.random.BitGenerator) and not session.birthplace(source):
        stream = _fresh_stream(session, made)
    if stream:
        session.streams[id(made)] = made, stream
    return made


def _seed(session: Session, generator: Any, seeds: Sequence[Any], seed: Callable[[], Any]) -> None:
    if stream := _traced_seed(session, seeds):
        session.streams[id(generator)] = generator, stream
    elif any(x is not None for x in seeds):
        seed()
        session.streams.pop(id(generator), None)
        session.seeded[id(generator)] = generator, session.here


def _is_made_alike(session: Session, generator: Any) -> bool:
    """For one that came by no way that the hooks see: a default argument, or a dataclass's default factory.

    A second trace tells. It is seeded inside if that finds another object, in the same state.
    """
    if id(generator) not in session.strangers:
        earlier, state = session.retreat.strangers, pickle.dumps(generator)
        if len(earlier) == len(session.strangers):
            earlier.append((generator, state))
            raise Retrace
        first, its_state = earlier[len(session.strangers)]
        session.strangers[id(generator)] = generator, first is not generator and state == its_state
    return session.strangers[id(generator)][1]


def _is_seeded_inside(session: Session, generator: Any) -> bool:
    if id(generator) in session.streams:
        return False
    if id(generator) in session.seeded or session.birthplace(generator):
        return True
    is_known = generator is SHARED or session.captures.read_of(generator)
    return not is_known and _is_made_alike(session, generator)


def stream_of(session: Session, generator: Any) -> Stream | None:
    """None if NumPy is to draw, while tracing."""
    if id(generator) not in session.streams and is_a(generator, GENERATORS):
        if not _is_seeded_inside(session, generator):
            stream = _fresh_stream(session, generator)
        elif session.retreat.draws_on_device:
            home = session.seeded.get(id(generator), (None, session.birthplace(generator) or session))[1]
            stream = Stream(key_from(generator), home, session.captures.lessons.demotes)
        else:
            stream, session.has_seeded_draws = None, True
        if stream:
            session.streams[id(generator)] = generator, stream
    return session.streams.get(id(generator), (None, None))[1]
