"""An element that every step updates, as in `x[i] -= a[i, j] * x[j]`, is carried as a number."""

from collections.abc import Callable

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, unseen_ancestors
from fusecl.ir.primitives.control import Loop
from fusecl.ir.ranges import Facts
from fusecl.ir.spans import are_apart, spans_of
from fusecl.ir.surgery import applied, inline, numbered
from fusecl.passes.loops.accesses import accesses_of, indices_of
from fusecl.passes.loops.rewriting import Results, is_straight, parameter_like, with_body


def _element(loop: Loop, body: Graph, position: int, facts: Facts) -> list[Node] | None:
    """The accesses to the one element of a carry that is written, if no other read can meet it."""
    accesses = accesses_of(body, loop.carries[position], loop.following[position]) or []
    writes = [x.node for x in accesses if x.is_write]
    if not writes or any(x.op != "scatter" or x.inputs[1].shape for x in writes):
        return None
    place = indices_of(writes[0])
    if any(indices_of(x) != place for x in writes):
        return None
    if any(x.op == "input" and x not in loop.invariants for x in unseen_ancestors(place, set())):
        return None
    own = [x.node for x in accesses if x.node.op in ("gather", "scatter") and indices_of(x.node) == place]
    others = (spans_of(x.node, facts) for x in accesses if x.node not in own)
    return own if all(are_apart(x, spans_of(writes[0], facts), facts) for x in others) else None


def promoted(node: Node, facts: Facts) -> tuple[Node, Callable[[Results], Results]] | None:
    """A new `for`, and what makes the old results from its own. `facts` knows the counter."""
    loop, body = Loop.of(node), node.attrs["body"]
    elements = {
        k: x for k in range(len(loop.carries)) if is_straight(body) and (x := _element(loop, body, k, facts))
    }
    if not elements:
        return None
    places = {
        k: inline(Graph.of("place", loop.invariants, numbered(indices_of(own[0]))), loop.captured)
        for k, own in elements.items()
    }
    numbers = {k: build.parameter(loop.carries[k].attrs["name"], loop.carries[k].dtype, ()) for k in elements}
    arrays = {k: parameter_like(loop.carries[k]) for k in elements}
    value = {x: x for x in body.inputs} | {loop.carries[k]: arrays[k] for k in elements}
    held = {loop.carries[k]: numbers[k] for k in elements}
    """What the element is in each version of its array."""
    promoted_accesses = {x for own in elements.values() for x in own}
    for x in body.nodes:
        given = [value[operand] for operand in x.inputs]
        if x not in promoted_accesses:
            value[x] = applied(x, given)
        elif x.op == "gather":
            value[x] = held[x.inputs[0]]
        else:
            combine = x.attrs["combine"]
            with build.at(x.source):
                value[x] = given[0]
                held[x] = build.make(combine, held[x.inputs[0]], given[1]) if combine else given[1]
    initial = [
        build.make("gather", x, *places[k]) if k in elements else x for k, x in enumerate(loop.initial)
    ]
    new = with_body(
        node,
        [*loop.bounds, *initial, *loop.captured, *(loop.initial[k] for k in elements)],
        [
            *loop.counters,
            *(numbers.get(k, x) for k, x in enumerate(loop.carries)),
            *loop.invariants,
            *arrays.values(),
        ],
        [held[x] if k in elements else value[x] for k, x in enumerate(loop.following)],
    )
    return new, lambda results: {
        k: build.make("scatter", loop.initial[k], x, *places[k], combine=None, unique=True)
        if k in elements
        else x
        for k, x in results.items()
    }
