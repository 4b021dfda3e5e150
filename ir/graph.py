"""Nodes and graphs. Both are immutable: a pass builds a new graph."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.formula import Formula
from fusecl.ir.layout import BlockingDesc, plain
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import has_sizes, spelled

DType = np.dtype[Any]
Limits = tuple[Formula | None, ...]
"""One for each axis. None stands for the whole axis."""


class Source(NamedTuple):
    """A line of the user's code or, with line 0, a part of a model that `file` describes."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" if self.line else self.file


class Failure(NamedTuple):
    """What a call raises if a check on its values fails."""

    error: Callable[[str], Exception]
    message: str


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One SSA value. A node with several results has a void dtype, and `result` nodes pick from it."""

    op: str
    inputs: tuple[Node, ...]
    attrs: Mapping[str, Any]
    dtype: DType
    shape: Shape
    source: Source | None = None
    layout: BlockingDesc | None = None
    """How the value is stored if it gets a buffer. None is C order."""
    slot: int | None = None
    """Which buffer holds the value, once memory is planned."""
    limits: Limits | None = None
    """For a padded array: how far along each axis its elements matter."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def blocking(self) -> BlockingDesc:
        return self.layout or plain(self.shape)

    @property
    def nbytes(self) -> int:
        """Bytes in storage, unused lanes included."""
        return (self.layout or self).size * self.dtype.itemsize

    def with_inputs(self, inputs: Iterable[Node]) -> Node:
        inputs = tuple(inputs)
        if inputs == self.inputs:
            return self
        return Node(
            self.op,
            inputs,
            self.attrs,
            self.dtype,
            self.shape,
            self.source,
            self.layout,
            self.slot,
            self.limits,
        )

    def with_attrs(self, **attrs: Any) -> Node:
        return dataclasses.replace(self, attrs={**self.attrs, **attrs})

    def with_layout(self, layout: BlockingDesc | None) -> Node:
        layout = None if layout is None or layout == plain(self.shape) else layout
        return self if layout == self.layout else dataclasses.replace(self, layout=layout)

    def with_slot(self, slot: int | None) -> Node:
        return Node(
            self.op,
            self.inputs,
            self.attrs,
            self.dtype,
            self.shape,
            self.source,
            self.layout,
            slot,
            self.limits,
        )

    def with_limits(self, limits: Limits | None) -> Node:
        limits = limits if limits and any(limits) else None
        return self if limits == self.limits else dataclasses.replace(self, limits=limits)

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"


@dataclass(frozen=True, eq=False)
class Graph:
    """A function: `nodes` are in run order, and use only `inputs` and earlier nodes."""

    name: str
    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Node]
    writes: Mapping[str, int] = field(default_factory=dict)
    """Outputs that are the final value of an input, which the caller lends: name to input position."""
    checks: Mapping[str, Failure] = field(default_factory=dict)
    """Outputs that are a bool, true where NumPy would have raised, as for an index out of range."""
    dissolved: tuple[tuple[Source | None, str], ...] = ()
    """The loops that became array operations, and why their steps are independent."""
    demands: Mapping[int, str] = field(default_factory=dict)
    """By a size's symbol: the output that it must not be less than, or else the other outputs are void."""

    @staticmethod
    def of(name: str, inputs: Sequence[Node], outputs: Mapping[str, Node]) -> Graph:
        """The graph of just what `outputs` depend on."""
        return Graph(name, tuple(inputs), tuple(unseen_ancestors(outputs.values(), set(inputs))), outputs)

    def replace(self, **changes: Any) -> Graph:
        return dataclasses.replace(self, **changes)

    def pruned(self) -> Graph:
        """Without the nodes that no output depends on, and no shape may."""
        counts = (node for node in self.nodes if node.op == "count")
        live = set(unseen_ancestors([*self.outputs.values(), *counts], set()))
        return self.replace(nodes=tuple(node for node in self.nodes if node in live))

    def users(self) -> dict[Node, list[Node]]:
        """Each node's distinct users, in run order."""
        users: dict[Node, list[Node]] = {node: [] for node in (*self.inputs, *self.nodes)}
        for node in self.nodes:
            for operand in dict.fromkeys(node.inputs):
                users[operand].append(node)
        return users

    def rewrite(self, replacement: Callable[[Node, Node], Node]) -> Graph:
        """Replace each node by `replacement(original, node)`, in order, and prune.

        `node` is `original` with its inputs already replaced. A replacement may be built from new nodes.
        """
        replaced = {node: node for node in self.inputs}
        placed, nodes = set(self.inputs), list[Node]()
        for original in self.nodes:
            node = replacement(original, original.with_inputs([replaced[x] for x in original.inputs]))
            if original.limits and not node.limits and node not in placed and node.shape == original.shape:
                node.limits = original.limits  # It is new, and has no other use.
            replaced[original] = node
            nodes += unseen_ancestors([node], placed)
        outputs = {name: replaced[node] for name, node in self.outputs.items()}
        return self.replace(nodes=tuple(nodes), outputs=outputs).pruned()


def unseen_ancestors(roots: Iterable[Node], seen: set[Node]) -> Iterator[Node]:
    """`roots` and their ancestors, operands first, leaving out and adding to `seen`. It does not recurse."""
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if missing := [operand for operand in node.inputs if operand not in seen]:
            stack += reversed(missing)
        elif stack.pop() not in seen:
            seen.add(node)
            yield node


def slot_of(node: Node) -> int:
    assert node.slot is not None, "memory is not planned"
    return node.slot


def is_literal(node: Node) -> bool:
    """Scalar constants are written where they are used, in dumps and in kernels."""
    return node.op == "constant" and not node.shape


def is_sized(node: Node) -> bool:
    """Whether a traced node involves a run-time size."""
    region, shapes = node.attrs.get("region"), (x.shape for x in (node, *node.inputs))
    return node.op == "size" or any(map(has_sizes, shapes)) or bool(region and region.has_sizes)


def spelled_attributes(node: Node) -> tuple[Any, ...]:
    """To compare nodes by, without asking anything of their sizes."""

    def spelling(value: Any) -> Any:
        if type(value) is Region:
            return spelled(value.shape), spelled(value.start), value.steps
        return spelled(value if type(value) is tuple else [value])

    return tuple((key, spelling(value)) for key, value in node.attrs.items())


def subgraphs(node: Node) -> dict[str, Graph]:
    """The graphs among a node's attributes."""
    return {key: value for key, value in node.attrs.items() if isinstance(value, Graph)}


def all_nodes(graph: Graph) -> Iterator[Node]:
    """Inputs and nodes, those of subgraphs too."""
    for node in (*graph.inputs, *graph.nodes):
        yield node
        for body in subgraphs(node).values():
            yield from all_nodes(body)
