"""Reverse mode through loops and branches."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import Graph, Node, unseen_ancestors
from fusecl.tracer.trace import located
from fusecl.tracer.transforms.algebra import or_zeros, row_indices, zeros_like
from fusecl.tracer.transforms.control_tangents import FORWARD, Pushed, placed, pushed_branches, pushed_loop
from fusecl.tracer.transforms.graphs import cut, inline, placeholder, residuals
from fusecl.tracer.transforms.tangents import ControlRules, Duals, Tangents
from fusecl.tracer.transforms.transpose import Cotangents, opaque, pull_back


def _duals(results: list[Node], active: Sequence[int], tangents: Sequence[Node]) -> Duals:
    return results, placed(active, tangents, len(results))


def _pulled(
    step: Pushed, active: Sequence[int], cotangents: Sequence[Node], initial: Cotangents = ()
) -> list[Node]:
    seeds = list(step.seeds.values())
    shares = pull_back([step.tangents[k] for k in active], cotangents, seeds, initial)
    return list(map(or_zeros, shares, seeds))


def _cond(node: Node, tangents: Tangents) -> Duals:
    """The branch that was taken runs again, so that the other keeps no memory."""
    (branches, active), results = pushed_branches(node, tangents, REVERSE), build.results(node)
    likes = [results[k] for k in active]

    def pull(cotangents: Cotangents) -> Cotangents:
        with build.at(node.source):
            given = [placeholder(x) for x in likes]
            bodies = {
                role: cut(role, [*node.attrs[role].inputs, *given], _pulled(branch, active, given))
                for role, branch in branches.items()
            }
            return build.results(
                build.make("cond", *node.inputs, *map(or_zeros, cotangents, likes), **bodies)
            )

    return _duals(results, active, opaque(filter(None, tangents), likes, pull))


def _kept(outputs: Sequence[Node], carries: Sequence[Node], cotangents: Sequence[Node]) -> list[Node]:
    """What each turn saves: the values that its transpose reads, or the carries that they come from."""
    values = residuals(outputs, carries, cotangents)
    behind = set(unseen_ancestors(values, set()))
    return min(values, [x for x in carries if x in behind], key=lambda kept: sum(x.nbytes for x in kept))


def _taped(node: Node, outputs: Sequence[Node], kept: Sequence[Node]) -> list[Node]:
    """The loop's results, and then for each of `kept` a stack of its values in all turns."""
    inputs, count, end = node.attrs["body"].inputs, node.attrs["count"], len(outputs)
    blanks = [build.make("empty", dtype=x.dtype, shape=(count, *x.shape)) for x in kept]
    stacks = [placeholder(x) for x in blanks]
    written = [
        build.make("scatter", stack, x, *row_indices(x, inputs[0]), combine=None, unique=True)
        for stack, x in zip(stacks, kept, strict=True)
    ]
    body = cut("body", [*inputs[: end + 1], *stacks, *inputs[end + 1 :]], [*outputs, *written])
    operands = (*node.inputs[:end], *blanks, *node.inputs[end:])
    return build.results(build.make("repeat", *operands, body=body, count=count))


def _backwards(
    turn: Graph, count: int, sums: Sequence[Node], rest: Sequence[Node], stacks: Sequence[Node]
) -> Node:
    """`sums = turn(i, *sums, *rest, *(stack[i] for stack in stacks))`, for `i` from `count - 1` down."""
    counter, *inputs = map(placeholder, (turn.inputs[0], *sums, *rest, *stacks))
    position, first = (
        build.make("subtract", build.constant(count - 1, np.int64), counter),
        len(sums) + len(rest),
    )
    rows = [
        build.make("gather", stack, *row_indices(row, position))
        for stack, row in zip(inputs[first:], turn.inputs[first + 1 :], strict=True)
    ]
    body = cut("body", [counter, *inputs], inline(turn, [position, *inputs[:first], *rows]))
    return build.make("repeat", *sums, *rest, *stacks, body=body, count=count)


def _repeat(node: Node, tangents: Tangents) -> Duals:
    step = pushed_loop(node, tangents, REVERSE)
    (counter, *inputs), end = node.attrs["body"].inputs, len(step.outputs)
    carried = [k for k in step.seeds if k < end]
    likes = [node.inputs[k] for k in step.seeds]
    # The backward loop carries the cotangents of the carries, and running sums for the other operands.
    sums = [placeholder(x) for x in likes]
    following = _pulled(step, carried, sums[: len(carried)], [*[None] * len(carried), *sums[len(carried) :]])
    kept = _kept(following, inputs[:end], sums)
    turn = cut("body", [counter, *sums, *inputs[end:], *kept], following)
    results = _taped(node, step.outputs, kept)

    def pull(cotangents: Cotangents) -> Cotangents:
        with build.at(node.source):
            first = [*map(or_zeros, cotangents, likes), *map(zeros_like, likes[len(carried) :])]
            shares = build.results(
                _backwards(turn, node.attrs["count"], first, node.inputs[end:], results[end:])
            )
        return [share for k, share in zip(step.seeds, shares, strict=True) if tangents[k]]

    return _duals(results[:end], carried, opaque(filter(None, tangents), likes[: len(carried)], pull))


def _while(node: Node, tangents: Tangents) -> Duals:
    def refuse(_: Cotangents) -> NoReturn:
        error = UnsupportedError(
            "a gradient cannot pass backwards through while_loop, or through fori_loop with traced bounds: "
            "the number of turns to remember is not known when compiling. Use scan or fori_loop with Python "
            "ints as bounds, or use jvp, or apply stop_gradient to the loop's result"
        )
        raise located(error, node.source)

    results = build.results(node)
    carried = [k for k in pushed_loop(node, tangents, FORWARD).seeds if k < len(results)]
    return _duals(results, carried, opaque(filter(None, tangents), [results[k] for k in carried], refuse))


REVERSE: ControlRules = {"repeat": _repeat, "while": _while, "cond": _cond}
