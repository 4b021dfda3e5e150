"""From a function and the types of its arguments to a graph, and from the graph's outputs to its result."""

import copy
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, Error, TracedValueError, UnsupportedError
from fusecl.ir.graph import Graph, Node
from fusecl.ir.region import Region
from fusecl.ir.sizes import is_counted, is_size, on_device, value_of
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, TracedArray, as_node, is_traced, wrap
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.paths import Path, shape_after
from fusecl.tracer.arrays.scratch import any_symbolic
from fusecl.tracer.frontend.calls import entry_point
from fusecl.tracer.frontend.frozen_draws import watching_shared_generators
from fusecl.tracer.parameters import Parameter, add_parameter
from fusecl.tracer.session import Retreat, Session
from fusecl.tracer.sizing import SIZES, Sizing
from fusecl.tracer.state import kinds
from fusecl.tracer.state.captures import Lessons, Retrace
from fusecl.tracer.state.effects import Effects, Fetch, State
from fusecl.tracer.state.formulas import Formula, host_formula
from fusecl.tracer.statements.merging import ConflictError
from fusecl.tracer.statements.raising import Refusal, as_python_raises, defer
from fusecl.tracer.trace import TooLongError, current_trace

_MAX_FLAGS = 4
_MOST_ATTEMPTS = 1000
_FEW_STEPS = 256
_PRINTED_TRACER = re.compile(r"<traced \w+\[.*\]>")


@dataclass(frozen=True)
class Traced:
    graph: Graph
    """Its inputs are the parameters, in order, and then those of the state."""
    assemble: Fetch
    """`assemble(outputs, arguments)` is the function's result.

    `outputs` holds every graph output but the checks, as NumPy arrays or as device arrays; one in
    `graph.writes` is the argument itself. `arguments` are the caller's objects, one for each parameter, and
    then the values of `state`. It also stores what the function stores.
    """
    state: State
    on_device: bool
    sizing: Sizing
    is_idle: bool
    """Whether the function computes and returns nothing."""


class _Outputs:
    """Decides for each result whether the graph computes it, or the caller already has it."""

    def __init__(self, trace: Session, arguments: Sequence[TracedArray], on_device: bool) -> None:
        self.nodes: dict[str, Node] = {}
        self._trace, self._on_device = trace, on_device
        self._fetchers: dict[int, tuple[Any, Fetch]] = {}
        self._positions = {x._storage: position for position, x in enumerate(arguments)}

    def add(self, wanted: str, node: Node) -> str:
        key = wanted
        while key in self.nodes:
            key += "'"
        self.nodes[key] = self._trace.record(node)
        return key

    def fetcher(self, key: str, leaf: Any) -> Fetch:
        if id(leaf := self._trace.lift(leaf)) not in self._fetchers:
            self._fetchers[id(leaf)] = leaf, self._new_fetcher(key, leaf)
        return self._fetchers[id(leaf)][1]

    def stored(self, key: str, leaf: Any) -> Fetch:
        """As `fetcher`, for the state. There a view has to stay a view of what else is stored."""
        leaf = self._trace.lift(leaf)
        if (
            type(leaf) is np.ndarray
            and (memory := self._trace.scratch.memory_of(leaf))
            and memory.trace is self._trace
        ):
            leaf = self._trace.traced(leaf)
        if is_traced(leaf) and leaf._storage.trace is not self._trace:
            return lambda *_: leaf
        if formula := self._formula(leaf):
            return lambda _, values: formula(values)
        is_array = is_traced(leaf) and leaf._form is Form.ARRAY
        if (
            not is_array
            or leaf._storage in self._positions
            or self._on_device
            or not _is_viewable(leaf._path)
        ):
            return self.fetcher(key, leaf)
        if id(leaf._storage) not in self._fetchers:
            base = self.fetcher(key, TracedArray(leaf._storage) if leaf._path else leaf)
            self._fetchers[id(leaf._storage)] = leaf._storage, base
        base = self._fetchers[id(leaf._storage)][1]
        return _view_of(base, leaf) if leaf._path else base

    def _formula(self, leaf: Any) -> Formula | None:
        # With results on the device, it is reading the number that raises a failed check before the store.
        if self._on_device or self._trace.captures.lessons.demotes:
            return None
        if not is_traced(leaf) or leaf._form is not Form.WEAK:
            return None
        return host_formula(as_node(leaf), self._trace.inputs)

    def _new_fetcher(self, key: str, leaf: Any) -> Fetch:
        if is_size(leaf := on_device(leaf) if is_counted(leaf) else leaf):
            return lambda outputs, _: value_of(leaf, outputs[SIZES])
        if is_padded(leaf):
            leaf = leaf.whole()
        if isinstance(leaf, np.ndarray):
            if not self._on_device:
                kept = copy.copy(leaf)
                return lambda *_: copy.copy(kept)
            leaf = wrap(as_node(leaf))
        if not is_traced(leaf):
            _check_static(leaf)
            return lambda *_: leaf
        if (fetch := self._from_argument(leaf)) is not None:
            return fetch
        key = self.add(key, as_node(leaf))
        if leaf._form is Form.ARRAY:
            return lambda outputs, _: outputs[key]
        unbox = operator.methodcaller("item") if leaf._form is Form.WEAK else operator.itemgetter(())
        return lambda outputs, _: unbox(x) if isinstance(x := outputs[key], np.ndarray) else x._as_scalar()

    def _from_argument(self, leaf: TracedArray) -> Fetch | None:
        position = self._positions.get(leaf._storage)
        if position is None or not _is_viewable(leaf._path) or (leaf._path and self._on_device):
            return None

        def argument(_: Mapping[str, Any], arguments: Sequence[Any]) -> Any:
            return arguments[position]

        return _view_of(argument, leaf) if leaf._path else argument


def _is_viewable(path: Path) -> bool:
    if not all(isinstance(step, Region | tuple) for step in path):
        return False
    numbers = ((*step.shape, *step.start) if isinstance(step, Region) else shape_after(step) for step in path)
    return not any(map(is_counted, itertools.chain(*numbers)))


def _view_of(base: Fetch, leaf: TracedArray) -> Fetch:
    path, writeable = leaf._path, leaf._writeable

    def view(outputs: Mapping[str, Any], arguments: Sequence[Any]) -> Any:
        array = np.asarray(base(outputs, arguments))
        sizes = outputs.get(SIZES, {})
        for step in path:
            if isinstance(step, Region):
                array = step.at(sizes).of(array)
            else:
                array = array.reshape([value_of(n, sizes) for n in shape_after(step)])
        if not writeable:
            array.flags.writeable = False
        return array

    return view


def _check_static(leaf: Any) -> None:
    if type(leaf) is str and _PRINTED_TRACER.search(leaf):
        raise TracedValueError(
            f"the result has the text {leaf!r}, made from a value that is only known when the function "
            "runs. Make the argument static, or format the value outside the compiled function"
        )
    attributes = getattr(leaf, "__dict__", {})
    if isinstance(leaf, Iterator) or any_symbolic(trees.flatten(list(attributes.values()))[0]):
        raise UnsupportedError(
            f"a {type(leaf).__name__} cannot carry arrays out of a compiled function. Return them in a "
            "tuple, list, dict, named tuple or dataclass"
        )


def _is_tagged(leaf: Any, tagged: TracedArray) -> bool:
    return (
        is_traced(leaf)
        and leaf._storage.version is tagged._storage.version
        and (leaf is tagged or leaf._path == tagged._path)
    )


def _requested(result: Any, tags: Mapping[str, TracedArray], names: Sequence[str]) -> dict[str, Any]:
    returned = result if isinstance(result, Mapping) else {}
    known = {**tags, **returned}
    if isinstance(names, str) or len(set(names)) != len(names):
        raise ArgumentError(f"outputs must be a list of distinct names, not {names!r}")
    for name in names:
        if name not in known:
            raise ArgumentError(
                f"there is no output named {name!r}. The known names are: "
                f"{', '.join(map(repr, known)) or 'none'}. Return a dict, or tag values with fusecl.name"
            )
        if name in tags and name in returned and not _is_tagged(returned[name], tags[name]):
            raise ArgumentError(f"{name!r} is both a key of the result and the name of another value")
    return {name: known[name] for name in names}


def call_inline(function: Callable[[], Any], requested: Sequence[str] | None) -> Any:
    """Call a compiled function inside the trace in progress. If it has `outputs`, its tags are its own."""
    trace = current_trace()
    if trace is None or requested is None:
        return function()
    outer_tags, trace.named = trace.named, {}
    try:
        return _requested(function(), trace.named, requested)
    finally:
        trace.named = outer_tags


def _assembler(result: Any, outputs: _Outputs, effects: Effects, tags: Mapping[str, TracedArray]) -> Fetch:
    if fetch := effects.live_object(result):
        return fetch
    leaves, structure = trees.flatten(result)
    for entry in itertools.chain(*structure.paths()):
        _check_static(entry)
    fetchers: list[Fetch] = []
    slots: dict[int, int] = {}
    for leaf, path in zip(leaves, structure.paths(), strict=True):
        if id(leaf) not in slots:
            keys = [".".join(map(str, path)) or "0"]
            if not any(isinstance(entry, str) for entry in path):
                keys += [tag for tag, tagged in tags.items() if _is_tagged(leaf, tagged)]
            slots[id(leaf)] = len(fetchers)
            fetchers.append(effects.live_object(leaf) or outputs.fetcher(keys[-1], leaf))
    if structure.is_leaf():
        return fetchers[0]
    order = [slots[id(leaf)] for leaf in leaves]

    def assemble(values: Mapping[str, Any], arguments: Sequence[Any]) -> Any:
        results = [fetch(values, arguments) for fetch in fetchers]
        return structure.unflatten([results[slot] for slot in order])

    return assemble


def _run(function: Callable[[list[TracedArray]], Any], arguments: list[TracedArray]) -> Any:
    try:
        with watching_shared_generators():
            return entry_point(function)(arguments)
    except Refusal as refusal:
        raise refusal.args[0].with_traceback(refusal.__traceback__) from None
    except NameError as error:
        raise as_python_raises(error) from None
    except ValueError as error:
        # NumPy answers a refused float() with "setting an array element with a sequence".
        if not isinstance(error, Error) and isinstance(error.__cause__, Error):
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise


def _unless_outgrown(sizing: Sizing, final: Node, first: Node) -> Node:
    """A call that will be made again leaves its arguments as they are."""
    return build.make("select", sizing.is_outgrown(), first, final) if sizing.demands else final


def _trace_once(
    session: Session,
    name: str,
    function: Callable[[list[TracedArray]], Any],
    parameters: Sequence[Parameter],
    requested: Sequence[str] | None,
    on_device: bool,
) -> Traced:
    captures = session.captures
    arguments = [add_parameter(session, p) for p in parameters]
    # The function may give an argument another shape, so it gets objects of its own.
    try:
        result = _run(function, [TracedArray(x._storage, (), x._form) for x in arguments])
    except Exception as error:
        # The data may make an earlier line raise, and only a call can tell.
        has_effects = captures.stores or captures.containers or captures.appends
        if (
            not (session.checks or session.tokens)
            or has_effects
            or isinstance(error, Error)
            or not defer(error, session, session)
        ):
            raise
        result = requested = None
    session.check_mirrors()
    if requested is not None:
        result = _requested(session.lifted(result), session.named, requested)
    arguments += captures.arrays.values()
    on_device = on_device or any(kinds.is_device_array(x.value) for x in captures.arrays)
    outputs = _Outputs(session, arguments, on_device)
    effects = Effects(captures, outputs.stored, len(arguments))
    assemble = effects.after(_assembler(result, outputs, effects, session.named))
    finals = list(map(as_node, arguments))
    rooms = session.sizing.give_rooms(session, [*session.inputs, *session.nodes])
    writes = {
        outputs.add(
            f"updated {first.attrs['name']}", _unless_outgrown(session.sizing, final, first)
        ): position
        for position, (first, final) in enumerate(zip(session.inputs, finals, strict=True))
        if final is not first
    }
    checks = {
        outputs.add("out of range", flag): failure for flag, failure in session.merged_checks(_MAX_FLAGS)
    }
    if session.tokens:
        outputs.add("<callbacks>", session.tokens[-1])
        if session.sizing.demands:
            raise UnsupportedError(
                f"{name} has a length without a limit or a rank that the data decide, so a call may have to "
                "be made again, which would repeat its callbacks. Give that array a fixed shape"
            )
    demands = {number: outputs.add("<demand>", x) for number, x in session.sizing.demands.items()}
    graph = Graph(
        name, tuple(session.inputs), tuple(session.nodes), outputs.nodes, writes, checks, demands=demands
    )
    if rooms:
        graph = graph.rewrite(
            lambda old, x: build.make("minimum", x, build.size(rooms[old])) if old in rooms else x
        )
    state = State(captures, effects.objects, len(parameters))
    return Traced(
        graph,
        assemble,
        state,
        on_device,
        session.sizing,
        result is None and not graph.outputs and state.is_empty,
    )


def _retreats(session: Session, error: Error) -> bool:
    """Whether another trace could leave to Python the value that this one could not give it."""
    retreat, staged = session.retreat, session.staged_by_choice
    if not isinstance(error, TracedValueError | UnsupportedError | DTypeError) or type(error) is TooLongError:
        return False
    if session.captures.pin(getattr(error, "inputs", [])):
        return True
    if not staged or retreat.unrolled_steps > _FEW_STEPS:
        return False
    is_first = not retreat.unrolled_steps and min(staged) <= _FEW_STEPS
    retreat.unrolled_steps = _FEW_STEPS if is_first else 2**63
    return True


def _may_defer(session: Session, error: Error) -> bool:
    """As a last resort. A type may be wrong only because a run-time size stands for an `int`."""
    is_last = not (isinstance(error, DTypeError) and session.sizing.origins)
    return error is session.misuse and is_last and not session.retreat.defers_misuse


def _guesses_again(session: Session, known: int) -> bool:
    """Whether a count that no call has spoken for yet may be 1, as `float(np.squeeze(x))` needs."""
    answers = list(session.sizing.answers.values())
    if guesses := [k for k in range(known, len(answers)) if not answers[k]]:
        answers[guesses[-1]] = True
        session.retreat.answers = [*answers, *session.retreat.answers[len(answers) :]]
    return bool(guesses)


def trace_function(
    name: str,
    function: Callable[[list[TracedArray]], Any],
    parameters: Sequence[Parameter],
    requested: Sequence[str] | None = None,
    on_device: bool = False,
    lessons: Lessons | None = None,
    answers: Sequence[bool] = (),
) -> Traced:
    """Trace `function`, which takes one array for each parameter. `requested` is `compile`'s `outputs`.

    `on_device` says that results are device arrays, so that views of arguments and concrete arrays
    among them have to be outputs of the graph too. A call has found the `answers` for `Sizing.is_single`.
    """
    lessons, retreat, cause, unguessed = lessons or Lessons(), Retreat(answers=answers), None, None
    conflict = None
    for _ in range(_MOST_ATTEMPTS):
        session, has_raised = Session(lessons, retreat), False
        lessons.traces += 1
        try:
            with session.activated():
                return _trace_once(session, name, function, parameters, requested, on_device)
        except Retrace:
            continue
        except Error as error:
            if _retreats(session, error):
                cause = cause or error
            elif session.has_seeded_draws and not retreat.draws_on_device:
                retreat, cause = Retreat(draws_on_device=True, answers=answers), None
            elif _may_defer(session, error):
                retreat.defers_misuse = True
            elif _guesses_again(session, len(answers)):
                unguessed = unguessed or error
            elif isinstance(error, ConflictError) and not retreat.merges_lengths:
                # This comes last, since unrolling keeps the shapes fixed.
                retreat.merges_lengths, retreat.unrolled_steps, conflict = True, 0, error
            else:
                if conflict and isinstance(error, TracedValueError):
                    error = conflict  # It has the shapes as the user knows them.
                failure = unguessed or (cause if cause and type(error) is TooLongError else error)
                raise failure from failure.__cause__
        except BaseException as error:
            has_raised = bool(session.raised and session.raised[0] is error)
            raise
        finally:
            session.captures.restore(has_raised)
            session.sizing.guards.is_closed = True
    raise UnsupportedError(f"{name} writes to objects that are new in each trace, and that it did not make")
