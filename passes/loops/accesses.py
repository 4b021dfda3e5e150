"""Follows a carry through a loop's body, from version to version, and lists what reads and writes it."""

from collections.abc import Sequence
from typing import NamedTuple

from fusecl.ir.graph import Graph, Node, subgraphs, unseen_ancestors
from fusecl.ir.primitives import primitive_of
from fusecl.ir.primitives.control import passed, result_nodes
from fusecl.ir.primitives.reduction import COMBINERS
from fusecl.passes.loops.rewriting import is_control


class Access(NamedTuple):
    node: Node
    is_write: bool
    combine: str | None = None
    """For a write that merges its values into the old ones: the reduction that it is a step of."""

    @property
    def is_partial(self) -> bool:
        return _is_partial(self.node)


def _is_partial(node: Node) -> bool:
    """Whether a region or run-time indices say which part of its first operand a node touches."""
    return "region" in node.attrs or primitive_of(node).first_index > 0


class _Tangled(Exception):
    """The carry is used as a whole, or in a way that is not one line of versions."""


def accesses_of(body: Graph, carry: Node, following: Node) -> list[Access] | None:
    """None unless `following` is `carry` after a line of writes, and all else only reads parts of it."""
    found: list[Access] = []
    try:
        last = _follow(body, carry, found)
    except _Tangled:
        return None
    return found if last is following and list(body.outputs.values()).count(last) == 1 else None


def _follow(graph: Graph, version: Node, found: list[Access]) -> Node:
    """Gives the last version."""
    users, outputs = graph.users(), set(graph.outputs.values())
    while successors := [x for user in users[version] for x in _use(user, version, users, found)]:
        if successors[1:] or version in outputs:
            raise _Tangled
        (version,) = successors
    return version


def _use(user: Node, version: Node, users: dict[Node, list[Node]], found: list[Access]) -> list[Node]:
    """The next version, if `user` makes one."""
    if user.inputs.count(version) > 1:
        raise _Tangled
    is_base = user.inputs[0] is version
    if is_control(user) and version in passed(user):
        position = _through(user, passed(user).index(version), found)
        results = [x for x in users[user] if x.attrs["position"] == position]
        if position is not None and not results:
            raise _Tangled
        return results
    if is_base and _is_partial(user) and primitive_of(user).overwrites is None:
        found.append(Access(user, is_write=False))
        return []
    if is_base and _is_partial(user):
        found.append(Access(user, True, _reduction(user.attrs.get("combine"))))
    elif user.shape == version.shape and (user.op in COMBINERS or (is_base and user.op == "subtract")):
        found.append(Access(user, True, _reduction(user.op)))
    else:
        raise _Tangled
    return [user]


def _reduction(op: str | None) -> str | None:
    return "add" if op == "subtract" else op if op in COMBINERS else None


def _through(control: Node, operand: int, found: list[Access]) -> int | None:
    """The position of the result that continues an operand, or None if that is only read."""
    positions = set[int | None]()
    for body in subgraphs(control).values():
        given, outputs = body.inputs[operand - len(passed(control))], list(body.outputs.values())
        last = _follow(body, given, found)
        if outputs.count(last) > 1 or (last is not given and last not in outputs):
            raise _Tangled
        positions.add(outputs.index(last) if last in outputs else None)
    if control.op != "cond":
        positions.add(operand if operand < len(result_nodes(control)) else None)
    # A while loop also reads its first carry, as its condition.
    if len(positions) > 1 or (control.op, operand) == ("while", 0):
        raise _Tangled
    return positions.pop()


def indices_of(access: Node) -> tuple[Node, ...]:
    """Of a gather or a scatter."""
    return access.inputs[primitive_of(access).first_index :]


def follows_a_gather(nodes: Sequence[Node]) -> bool:
    """Whether they are computed from elements of arrays, and not from counters and numbers alone."""
    return any(x.op == "gather" for x in unseen_ancestors(nodes, set()))
