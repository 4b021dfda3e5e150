"""How the values that a variable may have, after a branch or in a loop, become one traced value."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import Error, TracedValueError
from fusecl.ir.graph import Node
from fusecl.ir.sizes import Size, formula_of, is_counted, is_size, spelled
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import (
    PYTHON_NUMBERS,
    Form,
    TracedArray,
    as_node,
    axis_order,
    is_traced,
    view_of,
    wrap,
)
from fusecl.tracer.arrays.bounds import value_range
from fusecl.tracer.arrays.padded import is_padded, whole
from fusecl.tracer.arrays.paths import integer
from fusecl.tracer.arrays.scratch import is_numeric_array
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.control_flow.carry import LeafType
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import CELL, UNBOUND, Binding, Marker
from fusecl.tracer.statements.body import Body
from fusecl.tracer.statements.ragged import Ragged, ragged_axes
from fusecl.tracer.trace import Trace, active_trace, is_differentiated, located, operation, user_source

ANYTHING = Marker("a value that is never used")


class ConflictError(TracedValueError):
    """A variable has values that no one type holds."""


class UnboundError(Error, UnboundLocalError):
    """A variable is read, but the branch or the loop that assigns it did not run."""


@dataclass(frozen=True)
class Unsettled:
    """What a variable holds if reading it may be an error. Only then is it one."""

    name: str
    value: Any = None
    is_bound: Any = True
    conflict: str | None = None
    inputs: tuple[Node, ...] = ()
    """What decides between the values."""

    def read(self) -> Any:
        if self.conflict:
            error = ConflictError(self.conflict)
            error.inputs = list(self.inputs)  # type: ignore[attr-defined]
            raise located(error)
        with operation():
            unbound = build.make("invert", as_node(self.is_bound))
            active_trace(unbound).check(
                unbound, UnboundError, f"`{self.name}` is read, but was never assigned"
            )
        return self.value


class Sample(NamedTuple):
    """One value of a variable, taken apart. A leaf that is a `LeafType` or `ANYTHING` stands for others."""

    value: Any
    structure: trees.Structure | None = None
    leaves: Sequence[Any] = ()
    is_bound: Any = True

    @staticmethod
    def of(value: Any, session: Session, body: Body | None = None) -> Sample:
        """`body` has left the value, and has ended."""
        if type(value) is Unsettled and not value.conflict:
            return Sample.of(value.value, session, body)._replace(value=value, is_bound=value.is_bound)
        if value is UNBOUND or value is ANYTHING or type(value) is Unsettled:
            return Sample(value, is_bound=value is not UNBOUND)
        leaves, structure = trees.flatten(value)
        return Sample(value, structure, [_whole(session.lift(x), body) for x in leaves])


def _whole(leaf: Any, body: Body | None) -> Any:
    """Only the body that has made a slice can work out its length."""
    with body.entered() if body and is_padded(leaf) and leaf._trace is body else contextlib.nullcontext():
        return whole(leaf)


def _is_array(leaf: Any) -> bool:
    return is_numeric_array(leaf) or (is_traced(leaf) and leaf._form is Form.ARRAY)


def _is_numeric(leaf: Any) -> bool:
    if type(leaf) is int:
        return -(2**63) <= leaf < 2**63
    is_number = type(leaf) in (*PYTHON_NUMBERS, LeafType, Size) or kinds.is_a(leaf, kinds.NUMBERS)
    return is_number or is_traced(leaf) or is_numeric_array(leaf)


def _are_same(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and kinds.is_a(a, (*kinds.PLAIN, *kinds.NUMBERS))
    if is_size(a) and is_size(b):
        return a.formula == b.formula
    return a is b or (is_plain and kinds.by_value(a) == kinds.by_value(b))


def _described(leaf: Any) -> str:
    if not _is_numeric(leaf):
        return repr(leaf) if leaf is None or type(leaf) in (str, int) else f"a {type(leaf).__name__}"
    leaf_type = leaf if type(leaf) is LeafType else LeafType.of(leaf)
    return (
        f"a {leaf_type.dtype} array of shape {leaf_type.shape}"
        if leaf_type.form is Form.ARRAY
        else f"a number ({leaf_type.dtype})"
    )


def common_type(leaves: Sequence[Any]) -> LeafType | None:
    """Arrays must agree. Numbers are promoted."""
    if not all(map(_is_numeric, leaves)):
        return None
    leaf_types = [x if type(x) is LeafType else LeafType.of(x) for x in leaves]
    if any(x.shape for x in leaf_types) or all(x.form is Form.ARRAY for x in leaf_types):
        return leaf_types[0] if all(x.agrees_with(leaf_types[0]) for x in leaf_types) else None
    dtype = np.result_type(*(x.promoter() for x in leaf_types))
    if dtype.kind == "f" and all(x.dtype.kind in "biu" for x in leaf_types):
        return None
    if dtype.kind in "iu" and dtype != np.int64:
        limits = np.iinfo(dtype)
        weak = (
            x
            for x, leaf_type in zip(leaves, leaf_types, strict=True)
            if leaf_type.form is Form.WEAK and type(x) is not LeafType
        )
        extremes = [
            n
            for x in weak
            for n in (value_range(x._storage.version) if is_traced(x) else formula_of(x).range())
        ]
        dtype = dtype if all(limits.min <= n <= limits.max for n in extremes) else np.dtype(np.int64)
    return LeafType(dtype, (), Form.WEAK if all(x.form is Form.WEAK for x in leaf_types) else Form.SCALAR)


def _merged_type(leaves: Sequence[Any], may_be_ragged: bool) -> LeafType | Ragged | None:
    session = current_session()
    assert session
    leaf_types = [x if type(x) is LeafType else LeafType.of(x) for x in leaves if _is_numeric(x)]
    takes_fixed = session.retreat.merges_lengths
    if len(leaf_types) < len(leaves) or not (axes := ragged_axes(leaf_types, session.sizing, takes_fixed)):
        return common_type(leaves)
    is_possible = may_be_ragged and not is_differentiated(session.here)
    return Ragged.of(leaf_types, axes, session.sizing) if is_possible else None


class _Merge:
    """Of one variable."""

    def __init__(
        self,
        name: str,
        samples: Sequence[Sample],
        outer: Collection[int],
        is_loose: bool,
        may_be_ragged: bool,
    ) -> None:
        """A leaf that is always the same stays as it is, unless it is a number and the merge `is_loose`.

        `outer` has the ids of the leaves that exist outside the bodies. Other arrays have to be handed out.
        """
        self.name, self.is_partial = name, any(x.is_bound is not True for x in samples)
        self.conflict = next(
            (x.value.conflict for x in samples if type(x.value) is Unsettled and x.value.conflict), None
        )
        present = [x for x in samples if x.structure is not None]
        self.first, self.leaf_types = present[0] if present else samples[0], list[LeafType | Ragged | None]()
        if other := next((x for x in present if x.structure != self.first.structure), None):
            self._refuse(
                *(
                    x.leaves[0] if x.structure and x.structure.is_leaf() else x.value
                    for x in (self.first, other)
                )
            )
        for column in zip(*(x.leaves for x in present), strict=True) if not self.conflict else ():
            first, *others = leaves = [x for x in column if x is not ANYTHING]
            is_inner = (is_traced(first) or _is_array(first) or type(first) is LeafType) and id(
                first
            ) not in outer
            may_change = is_inner or (is_loose and _is_numeric(first) and not _is_array(first))
            is_fixed = not may_change and all(_are_same(first, x) for x in others)
            self.leaf_types.append(None if is_fixed else _merged_type(leaves, may_be_ragged))
            if not (is_fixed or self.leaf_types[-1]):
                unlike = (x for x in others if not (_are_same(first, x) or _merged_type([first, x], False)))
                self._refuse(first, next(unlike, leaves[-1]))
        self.is_void = bool(self.conflict) or not present
        self.is_unchanged = not any(self.leaf_types) and all(x.value is self.first.value for x in present)

    def _refuse(self, first: Any, second: Any) -> None:
        self.conflict = self.conflict or (
            f"{self.name} may be {_described(first)} or {_described(second)}, by a loop or a branch at "
            f"{user_source()} that runs on the device. Give it one type and shape before, as with np.zeros"
        )

    def outline(self) -> Hashable:
        leaf_types = (
            x and (x.dtype, spelled(x.shape), x.form, getattr(x, "axes", ())) for x in self.leaf_types
        )
        return bool(self.conflict) or (self.is_void, self.is_partial, self.first.structure, *leaf_types)

    def hint(self) -> list[Sample]:
        """What stands for the samples when the loop is traced again with other objects."""
        if any(type(x) is Ragged or (x and any(map(is_counted, x.shape))) for x in self.leaf_types):
            return []  # The counts will be others.
        leaves = [leaf_type or ANYTHING for leaf_type in self.leaf_types]
        is_useful = not self.is_void and (
            all(self.leaf_types) or (any(self.leaf_types) and not self.is_partial)
        )
        return [Sample(ANYTHING, self.first.structure, leaves)] if is_useful else []

    def used_types(self) -> list[tuple[int, LeafType | Ragged]]:
        return (
            []
            if self.is_void
            else [(k, leaf_type) for k, leaf_type in enumerate(self.leaf_types) if leaf_type]
        )


class Taken(NamedTuple):
    """The values of all variables at one place."""

    nodes: list[Node]
    names: list[str]
    arrays: list[TracedArray | None]


class Kinship(NamedTuple):
    """Which memory each merged array may be."""

    originals: list[dict[Storage, None]]
    aliases: list[dict[Storage, None]]
    pairs: set[tuple[int, int]]
    orders: list[set[tuple[int, ...] | None]]

    @staticmethod
    def of(places: Sequence[Sequence[TracedArray | None]], outer: Trace) -> Kinship:
        count, visible = len(places[0]), set(outer.nest())
        found = Kinship(
            [{} for _ in range(count)], [{} for _ in range(count)], set(), [set() for _ in range(count)]
        )
        for arrays in places:
            present = [(k, x, x._storage) for k, x in enumerate(arrays) if x is not None]
            for k, array, storage in present:
                same = storage.originals if storage.identity else (storage,)
                others = [
                    *storage.aliases,
                    *([storage] if storage.identity else []),
                    *(same if array._path else ()),
                ]
                found.originals[k] |= {x: None for x in same if x.trace in visible and not array._path}
                found.aliases[k] |= {x: None for x in others if x.trace in visible}
                found.orders[k].add(axis_order(array))
            for (j, _, a), (k, _, b) in itertools.combinations(present, 2):
                if a is b or a in (*b.aliases, *b.originals) or b in a.originals:
                    found.pairs.add((j, k))
        return found

    def relate(self, storages: Sequence[Storage]) -> None:
        for storage, originals, aliases, orders in zip(
            storages, self.originals, self.aliases, self.orders, strict=True
        ):
            storage.originals = tuple(originals)
            storage.link(x for x in aliases if x not in originals)
            for original in originals:
                original.aliases.append(storage)
            order = next(iter(orders)) if len(orders) == 1 else None
            storage.order, storage.is_dense = order or tuple(range(storage.version.ndim)), order is not None
        for j, k in self.pairs:
            storages[j].link([storages[k]])


class Merges:
    """Of several variables."""

    def __init__(
        self,
        session: Session,
        samples: Mapping[Binding, Sequence[Sample]],
        outer: Collection[int],
        is_loose: bool,
        may_be_ragged: bool = True,
    ) -> None:
        self._session = session
        self.each = {
            x: _Merge(_title(x), found, outer, is_loose, may_be_ragged) for x, found in samples.items()
        }

    def take(self, samples: Mapping[Binding, Sample]) -> Taken:
        taken = Taken([], [], [])
        for binding in filter(samples.__contains__, self.each):
            merge, sample, count = self.each[binding], samples[binding], len(taken.nodes)
            for position, leaf_type in merge.used_types():
                leaf = self._session.traced(sample.leaves[position]) if sample.structure else None
                node = (
                    build.full(leaf_type.shape, 0, leaf_type.dtype)
                    if leaf is None
                    else as_node(leaf, leaf_type.dtype)
                )
                taken.nodes.extend(leaf_type.parts(node) if isinstance(leaf_type, Ragged) else [node])
                if isinstance(leaf_type, Ragged) and leaf is not None:
                    # As of any view, a write cannot be passed on to an array of another shape.
                    leaf = view_of(leaf, leaf.shape)
                if leaf_type.form is Form.ARRAY:
                    taken.arrays.append(leaf)
                    taken.nodes.append(integer(-1) if leaf is None or leaf._path else leaf._storage.number())
            if merge.is_partial and not merge.is_void:
                taken.nodes.append(as_node(sample.is_bound))
            taken.names.extend([binding.name] * (len(taken.nodes) - count))
        return taken

    def give(
        self, nodes: Sequence[Node], kinship: Kinship, deciders: Sequence[Node] = ()
    ) -> dict[Binding, Any]:
        """The variables' values, from nodes like those that `take` gives."""
        remaining, storages = iter(nodes), list[Storage]()
        values = {x: self._value(x, merge, remaining, storages, deciders) for x, merge in self.each.items()}
        kinship.relate(storages)
        return values

    def _value(
        self,
        binding: Binding,
        merge: _Merge,
        nodes: Iterator[Node],
        storages: list[Storage],
        deciders: Sequence[Node],
    ) -> Any:
        if merge.conflict:
            inputs = [x for node in deciders for x in self._session.here.inputs_behind(node)]
            return Unsettled(binding.name, conflict=merge.conflict, inputs=tuple(inputs))
        if merge.first.structure is None:
            return UNBOUND if merge.is_partial else ANYTHING
        leaves = list(merge.first.leaves)
        for position, leaf_type in merge.used_types():
            node = (
                leaf_type.joined(nodes, self._session.sizing)
                if isinstance(leaf_type, Ragged)
                else next(nodes)
            )
            leaves[position] = array = wrap(node, leaf_type.form)
            if leaf_type.form is Form.ARRAY:
                array._storage.identity = wrap(next(nodes))._storage
                storages.append(array._storage)
        value = merge.first.value.value if type(merge.first.value) is Unsettled else merge.first.value
        if not merge.is_unchanged:
            value = self._frozen(merge.first.structure.unflatten(leaves))
        return Unsettled(binding.name, value, wrap(next(nodes), Form.WEAK)) if merge.is_partial else value

    def _frozen(self, value: Any) -> Any:
        """Its lists and dicts are copies, so a change to them would not reach what they stand for."""
        if not trees.flatten(value)[1].is_leaf():
            self._session.frozen[id(value)] = value
            parts = value if kinds.is_a(value, (list, tuple)) else getattr(value, "__dict__", value)
            for part in parts.values() if type(parts) in kinds.DICTS else parts if parts is value else ():
                self._frozen(part)
        return value


def _title(binding: Binding) -> str:
    return "the result" if binding.name == "<result>" else f"`{binding.name}`"


def leaf_ids(samples: Collection[Sample]) -> set[int]:
    return {id(leaf) for sample in samples for leaf in sample.leaves}


def assign_all(values: Mapping[Binding, Any], variables: Collection[Binding]) -> None:
    """Only a variable is read through a hook, so anything else has to be settled now."""
    session = current_session()
    assert session
    for binding, value in values.items():
        is_local = binding in variables or (binding.access is CELL and session.birthplace(binding.holder))
        if type(value) is Unsettled and not is_local:
            problem = f"`{binding.name}` is first assigned in a loop or a branch on the device. Set it before"
            Unsettled(binding.name, conflict=value.conflict or problem, inputs=value.inputs).read()
        binding.set(value)
