"""A long loop stops when its budget of work is spent, and the next launch goes on from there.

Each loop that can stop has a number. The variable `at` is 0 while the worker runs, and else that number.
While it is not 0, all plain statements are passed over and only the loops and branches around that loop are
entered. So the same tests leave the nest when it stops, and find the way back when it goes on.
"""

import math
from collections.abc import Iterator

from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.work import most_work

FINISHED = -1
_UNBROKEN_WORK = 2**16
"""A loop that cannot do more than this is not worth a test in each step."""


class Suspension:
    def __init__(self, root: Node, is_needed: bool) -> None:
        self.numbers: dict[Node | Graph, range] = {}
        """Those of the loops in a node or a subgraph, if it has any. A loop's own is the first."""
        self.live: set[int] = set()
        """The slots whose values must outlast a launch."""
        self._next = 1
        if is_needed:
            self._number(root)

    def _number(self, node: Node) -> None:
        first = self._next
        self._next += node.op != "cond"
        for body in subgraphs(node).values():
            start = self._next
            long = [x for x in body.nodes if kind_of(x) is Kind.CONTROL and most_work(x) > _UNBROKEN_WORK]
            for inner in long:
                self._number(inner)
            if self._next > start:
                self.numbers[body] = range(start, self._next)
                self.live.update(_live_across(body, [x for x in long if x in self.numbers]))
        if self._next > first:
            self.numbers[node] = range(first, self._next)
            self.live.update(x.slot for x in node.inputs if x.slot is not None)

    def step_cost(self, body: Graph) -> int:
        """The work of one step, without that of the loops inside which count their own."""
        cost = 1.0
        for node in body.nodes:
            if node not in self.numbers:
                cost += most_work(node)
            elif node.op == "cond":
                cost += max(map(self.step_cost, subgraphs(node).values()))
        return math.ceil(cost)


def _live_across(graph: Graph, stops: list[Node]) -> Iterator[int]:
    position = {node: number for number, node in enumerate(graph.nodes)}
    for node, users in graph.users().items():
        is_output = node in graph.outputs.values()
        end = math.inf if is_output else max((position[user] for user in users), default=-1)
        # One of several results is written with the others, wherever its own node stands.
        start = position.get(node.inputs[0] if node.op == "result" else node, -1)
        if node.slot is not None and any(start < position[stop] <= end for stop in stops):
            yield node.slot
