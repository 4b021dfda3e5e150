"""The forward and the backward pass of a counted loop."""

from collections.abc import Mapping, Sequence

from fusecl.ir import build
from fusecl.ir.graph import Node, is_literal, unseen_ancestors
from fusecl.ir.in_place import body_of
from fusecl.ir.primitives.control import Loop, fixed_steps, passed
from fusecl.ir.ranges import Affine, Facts, affine_form
from fusecl.ir.sizes import is_size, size_of, typical
from fusecl.ir.surgery import inline, placeholder
from fusecl.tracer.arrays.bounds import size_in, value_range
from fusecl.tracer.arrays.paths import integer, node_of
from fusecl.tracer.transforms.algebra import blank_stack, or_zeros, row_of, step_count, total, with_row
from fusecl.tracer.transforms.control_tangents import (
    of_passed,
    pushed_loop,
    varying,
)
from fusecl.tracer.transforms.tangents import Mode, Tangents
from fusecl.tracer.transforms.tape import smallest_tape
from fusecl.tracer.transforms.transpose import Cotangent, Cotangents, pull_back, usage_of
from fusecl.tracer.transforms.usage import Usage

_LARGEST_TAPE = 1 << 30
"""Bytes, for a loop whose number of steps has only a bound."""


def with_unit_step(node: Node) -> Node:
    """The same loop over the numbers of its steps, so that those index the tape. It captures `lower`."""
    (lower, upper), body, step = node.inputs[:2], node.attrs["body"], node.attrs["step"]
    steps = fixed_steps(node)
    count = step_count(lower, upper, step) if steps is None else integer(len(steps))
    turn, first = placeholder(lower), placeholder(lower)
    counter = node_of(Affine.of(first) + Affine.of(turn) * step)
    body = body_of("body", [turn, *body.inputs[1:], first], inline(body, [counter, *body.inputs[1:]]))
    return build.make("for", integer(0), count, *passed(node), lower, body=body, step=1)


class TapedLoop:
    """A `for` with a step of 1 or -1, which saves in one row of each stack what a step's transpose reads."""

    def __init__(self, node: Node, tangents: Tangents, mode: Mode) -> None:
        self.node, self.loop, self.traits = node, Loop.of(node), mode.traits
        self.tangents = of_passed(node, tangents)
        self.step = step = pushed_loop(node, tangents, mode)
        self.end = len(step.outputs)
        self.carried = [k for k in step.seeds if k < self.end]
        (lower, upper), self.direction = self.loop.bounds, node.attrs["step"]
        self.counter = step.inputs[0]
        carries, invariants = step.inputs[1 : 1 + self.end], step.inputs[1 + self.end :]
        count = step_count(lower, upper, self.direction)
        self.is_exact = is_size(steps := size_in(count)) or fixed_steps(node) is not None
        self.most = (
            size_of(steps.formula.maximum(1), steps.guards)
            if is_size(steps)
            else max(1, value_range(count)[1])
        )
        self.tape = smallest_tape(step, typical(self.most), [self.counter], carries, varying(invariants))
        self.captured = dict(zip(invariants, self.loop.captured, strict=True))
        first = lower if is_literal(lower) else placeholder(lower)
        self.turn = node_of((Affine.of(self.counter) - Affine.of(first)) * self.direction)
        self.first = {} if first is lower else {first: lower}

    @property
    def fits(self) -> bool:
        return self.is_exact or self.most * sum(typical(x.nbytes) for x in self.tape.saved) <= _LARGEST_TAPE

    def forward(self) -> list[Node]:
        """The loop's results, and then the stacks."""
        if not self.tape.saved:
            return build.results(self.node)
        blanks = [blank_stack(self.most, x) for x in self.tape.saved]
        stacks, captured = list(map(placeholder, blanks)), self.captured | self.first
        written = [with_row(stack, self.turn, x) for stack, x in zip(stacks, self.tape.saved, strict=True)]
        inputs = [*self.step.inputs[: 1 + self.end], *stacks, *captured]
        body = body_of("body", inputs, [*self.step.outputs, *written])
        operands = [*self.loop.bounds, *self.loop.initial, *blanks, *captured.values()]
        return build.results(build.make("for", *operands, body=body, step=self.direction))

    def needed(self) -> dict[Node, Node]:
        """The invariants that the backward loop reads, and the operand that each stands for."""
        return {x: self.captured[x] for x in self.tape.inputs if x is not self.counter}

    def _fills_rows(self, k: int) -> bool:
        """Whether each step writes a carry once, where no other step does."""
        tangent = self.step.tangents[k]
        if not tangent or tangent.op != "scatter" or tangent.inputs[0] is not self.step.seeds[k]:
            return False
        return any(set(affine_form(index, Facts()).terms) == {self.counter} for index in tangent.inputs[2:])

    def _is_only_filled(self, k: int) -> bool:
        """Whether the backward loop need only read the carry's cotangent, as that of `scan`'s stacks."""
        if self.tangents[k] or not self._fills_rows(k):
            return False
        nodes = unseen_ancestors(filter(None, self.step.tangents), set())
        readers = [*self.step.tangents, *(x for node in nodes for x in node.inputs)]
        return readers.count(self.step.seeds[k]) == readers.count(self.step.tangents[k]) == 1

    def _transposed(self, sums: Mapping[int, Node], last: Sequence[Usage]) -> dict[int, Cotangent | None]:
        """One step backwards, with the guards that any step needs. `last` is how the results are used."""
        seeds, usages = self.step.seeds, {k: x.worst(x) for k, x in zip(self.carried, last, strict=True)}
        outputs = [self.step.tangents[k] for k in self.carried]
        running = [None if k in usages else sums[k] for k in seeds]
        while True:
            given = [Cotangent(sums[k], usage) for k, usage in usages.items()]
            shares = pull_back(outputs, given, list(seeds.values()), self.traits, running)
            found = dict(zip(seeds, shares, strict=True))
            earlier = {k: usage_of(found[k]) for k in usages}
            # The row that a step overwrites is none that an earlier step wrote.
            earlier |= {k: earlier[k].either(usages[k]) for k in usages if self._fills_rows(k)}
            if all(usages[k].covers(earlier[k]) for k in usages):
                return found
            usages = {k: usages[k].worst(earlier[k]) for k in usages}

    def backward(
        self, stacks: Sequence[Node], cotangents: Cotangents, before: Sequence[Node | None]
    ) -> Cotangents:
        """It carries the cotangents of the carries, and the running sums of the other operands."""
        seeds, positions = self.step.seeds, [k for k, t in enumerate(self.tangents) if t]
        last = dict(zip(self.carried, cotangents, strict=True))
        running = dict(zip(positions, before, strict=True))
        starts = running | {k: ct.node if ct else None for k, ct in last.items()}
        sums = {k: placeholder(seed) for k, seed in seeds.items()}
        shares = self._transposed(sums, list(map(usage_of, cotangents)))
        changed = [k for k in seeds if k >= self.end or not self._is_only_filled(k)]
        following = [
            share.node if (share := shares[k]) else or_zeros(None if k in last else sums[k], sums[k])
            for k in changed
        ]
        order, needed = [*changed, *(k for k in seeds if k not in changed)], self.needed() | self.first
        inputs, tapes = [self.counter, *(sums[k] for k in order), *needed], list(map(placeholder, stacks))
        turn = body_of("body", [*inputs, *self.tape.saved], following)
        following = inline(turn, [*inputs, *(row_of(stack, self.turn) for stack in tapes)])
        bounds = [node_of(Affine.of(x) - Affine(self.direction)) for x in reversed(self.loop.bounds)]
        operands = [*bounds, *(or_zeros(starts[k], sums[k]) for k in order), *needed.values(), *stacks]
        loop = build.make(
            "for", *operands, body=body_of("body", [*inputs, *tapes], following), step=-self.direction
        )
        results = dict(zip(changed, build.results(loop), strict=True))

        def result(k: int) -> Cotangent:
            usage = usage_of(shares[k])
            # With no step, the carries pass straight through, and the other operands are not used.
            usage = usage.worst(usage if fixed_steps(self.node) else usage_of(last.get(k)))
            return Cotangent(total([running[k] if k in last else None, results[k]]) or results[k], usage)

        return list(map(result, positions))
