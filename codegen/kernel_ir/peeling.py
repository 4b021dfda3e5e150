"""Splits a loop over an array without padding into steps that need no tests, and the last ones that do."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.codegen.kernel_ir.statements import (
    Alloc,
    Assign,
    Call,
    Define,
    For,
    If,
    Load,
    Nested,
    Statement,
    Store,
    Tested,
)

_LONGEST_BODY = 200
"""A longer one hides the tests' cost, and a second copy would slow its build."""


def peeled(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        if isinstance(statement, For) and (accesses := _testable_beforehand(statement)):
            yield _split(statement, accesses)
        elif isinstance(statement, For | If | Nested):
            yield dataclasses.replace(statement, body=list(peeled(statement.body)))
        else:
            yield statement


def _testable_beforehand(loop: For) -> list[Tested]:
    is_straight = all(isinstance(x, Define | Load | Store | Assign | Call | Tested) for x in loop.body)
    if not (is_straight and loop.type and loop.step == 1 and len(loop.body) <= _LONGEST_BODY):
        return []
    inner = (x.safe if isinstance(x, Tested) else x for x in loop.body)
    changing = {x.name for x in inner if isinstance(x, Define | Load | Assign)}
    return [x for x in loop.body if isinstance(x, Tested) and changing.isdisjoint(x.variables)]


def _split(loop: For, accesses: Sequence[Tested]) -> Nested:
    """The tests are linear, so what holds in two steps holds in those between."""
    assert loop.type
    is_inside, middle = f"{loop.name}_is_inside", f"{loop.name}_middle"
    tests = [Assign(is_inside, apply(f"{is_inside} && {{0}}", x.is_inside)) for x in accesses]
    probes = [Nested([Define(loop.type, loop.name, step), *tests]) for step in (loop.start, f"{middle} - 1")]
    bare = [x.bare if isinstance(x, Tested) and x in accesses else x for x in loop.body]
    return Nested(
        [
            Alloc(loop.type, middle, initial=apply("({0}) - 1", loop.end)),
            Alloc("int", is_inside, initial=apply(f"{middle} > ({{0}})", loop.start)),
            *probes,
            Assign(middle, apply(f"{is_inside} ? {middle} : ({{0}})", loop.start)),
            dataclasses.replace(loop, end=middle, body=bare),
            dataclasses.replace(loop, start=middle),
        ]
    )
