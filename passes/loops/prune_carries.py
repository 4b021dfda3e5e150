"""Loops and branches carry, take and give only what is needed, and only real numbers."""

from collections.abc import Sequence

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal, subgraphs, unseen_ancestors
from fusecl.ir.primitives.control import Loop, passed
from fusecl.ir.surgery import applied, inline, numbered
from fusecl.passes.loops.rewriting import Results, parameter_like, rewrite_control, subgraph, with_body


def prune_carries(graph: Graph) -> Graph:
    """A number that a body takes becomes a literal in it. A complex array becomes two real ones.

    As one array, it would be taken apart and put together again in every step.
    """
    # An outer loop learns what an inner one has dropped only in a second round.
    return _prune(_prune(graph))


def _prune(graph: Graph) -> Graph:
    return rewrite_control(graph, lambda node, used: (_branch if node.op == "cond" else _loop)(node, used))


def _parts(node: Node) -> list[Node]:
    if node.dtype.kind != "c":
        return [node]
    if node.op == "complex":
        return [build.broadcast(part, node.shape) for part in node.inputs]
    return [build.make(part, node) for part in ("real", "imag")]


def _split(nodes: Sequence[Node]) -> list[Node]:
    return [part for node in nodes for part in _parts(node)]


def _joined(parts: Sequence[Node], likes: Sequence[Node]) -> list[Node]:
    rest = iter(parts)
    return [
        build.make("complex", next(rest), next(rest)) if x.dtype.kind == "c" else next(rest) for x in likes
    ]


def _parameters(likes: Sequence[Node]) -> list[Node]:
    return [parameter_like(part, x.attrs.get("name")) for x in likes for part in _parts(x)]


class _Captures:
    """One parameter for each distinct operand that is not a literal."""

    def __init__(self, operands: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.parameters: dict[Node, Node] = {}
        """The operand that each parameter stands for."""
        inner: dict[Node, Node] = {}
        for operand, own in zip(operands, inputs, strict=True):
            if operand not in inner and is_literal(operand):
                inner[operand] = applied(operand, ())
            elif operand not in inner:
                parameters = _parameters([own])
                self.parameters.update(zip(parameters, _parts(operand), strict=True))
                (inner[operand],) = _joined(parameters, [own])
        self.values = [inner[operand] for operand in operands]

    def used_by(self, outputs: Sequence[Node]) -> dict[Node, Node]:
        needed = set(unseen_ancestors(outputs, set()))
        return {own: operand for own, operand in self.parameters.items() if own in needed}


def _pruned(inputs: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    return list(_prune(Graph.of("body", inputs, numbered(outputs))).outputs.values())


def _live(loop: Loop, used: set[int]) -> list[int]:
    live, behind = set[int](), set[Node]()
    while used:
        live |= used
        behind.update(list(unseen_ancestors([loop.following[k] for k in used], behind)))
        used = {k for k, carry in enumerate(loop.carries) if carry in behind} - live
    return sorted(live)


def _loop(node: Node, used: set[int]) -> Results:
    loop, conditions = Loop.of(node), {0} if node.op == "while" else set[int]()
    steady = [k for k, carry in enumerate(loop.carries) if loop.following[k] is carry and k not in conditions]
    live = [k for k in _live(loop, used | conditions) if k not in steady]
    results = {k: loop.initial[k] for k in steady}
    if not live:
        return results
    likes = [loop.carries[k] for k in live]
    invariants = [*loop.invariants, *(loop.carries[k] for k in steady)]
    counters, carries = [parameter_like(x) for x in loop.counters], _parameters(likes)
    captures = _Captures([*loop.captured, *results.values()], invariants)
    body = Graph.of("body", [*loop.counters, *likes, *invariants], numbered(loop.following[k] for k in live))
    following = inline(body, [*counters, *_joined(carries, likes), *captures.values])
    outputs = _pruned([*counters, *carries, *captures.parameters], _split(following))
    captured = captures.used_by(outputs)
    operands = [*loop.bounds, *_split([loop.initial[k] for k in live]), *captured.values()]
    pruned = with_body(node, operands, [*counters, *carries, *captured], outputs)
    return results | dict(zip(live, _joined(build.results(pruned), likes), strict=True))


def _branch(node: Node, used: set[int]) -> Results:
    live, captures = sorted(used), _Captures(passed(node), node.attrs["then"].inputs)
    likes, outputs = [], {}
    for role, branch in subgraphs(node).items():
        values = inline(branch, captures.values)
        likes = [values[k] for k in live]
        outputs[role] = _pruned(list(captures.parameters), _split(likes))
    captured = captures.used_by([x for values in outputs.values() for x in values])
    bodies = {role: subgraph(role, list(captured), values) for role, values in outputs.items()}
    pruned = build.make("cond", node.inputs[0], *captured.values(), **{**node.attrs, **bodies})
    return dict(zip(live, _joined(build.results(pruned), likes), strict=True))
