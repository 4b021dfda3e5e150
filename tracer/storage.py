"""Mutation ends here: an array is a path of views into a base that changes version when written."""

from dataclasses import dataclass

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.ir.region import Region, Shape
from fusecl.tracer.trace import Trace

Path = tuple[Region | Shape, ...]
"""From a base to a view of it. A shape stands for a reshape."""


@dataclass(eq=False, slots=True)
class Storage:
    """What all views of one array share."""

    trace: Trace
    version: Node


def extend(path: Path, step: Region | Shape) -> Path:
    last = path[-1] if path else None
    if isinstance(last, Region) and isinstance(step, Region):
        return (*path[:-1], last.then(step))
    return (*path, step)


def read(base: Node, path: Path) -> Node:
    for step in path:
        base = build.view(base, step) if isinstance(step, Region) else build.reshape(base, step)
    return base


def write(base: Node, path: Path, value: Node) -> Node:
    """The next version of `base`, with `value` at the end of `path`."""
    if not path:
        return build.broadcast(value, base.shape)
    inner = value if len(path) == 1 else write(read(base, path[:1]), path[1:], value)
    if isinstance(path[0], Region):
        return build.update(base, inner, path[0])
    return build.reshape(build.broadcast(inner, path[0]), base.shape)
