"""A model of either format: steps in order, over named values."""

import graphlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fusecl.importers.arrays import Tensor
from fusecl.importers.errors import ModelError, blamed_on
from fusecl.tracer.trace import attributed_to


@dataclass(frozen=True)
class Step:
    label: str
    inputs: Sequence[str]
    """An empty name, here or in `outputs`, is an optional value that is left out."""
    outputs: Sequence[str]
    run: Callable[..., Sequence[Tensor]]
    """Never a closure, so that a model can be pickled."""
    static: frozenset[str] = frozenset()
    """The inputs whose values decide a shape."""
    unread: frozenset[str] = frozenset()
    """The inputs of which only the shape or the dtype matters."""


def _in_order(steps: Sequence[Step]) -> list[Step]:
    """Each step after those it reads from, and otherwise as in the file."""
    makers = {name: k for k, step in enumerate(steps) for name in step.outputs if name}
    sorter = graphlib.TopologicalSorter(
        {k: [makers[name] for name in step.inputs if name in makers] for k, step in enumerate(steps)}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(steps[k].label for k in error.args[1])
        raise ModelError(f"the graph has a cycle: {cycle}") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for k in sorter.get_ready():
            heapq.heappush(ready, k)
        sorter.done(k := heapq.heappop(ready))
        ordered.append(steps[k])
    return ordered


class Graph:
    def __init__(
        self,
        inputs: Sequence[str],
        weights: Mapping[str, Tensor],
        steps: Sequence[Step],
        outputs: Sequence[str],
    ) -> None:
        defined = Counter([*inputs, *weights, *(name for step in steps for name in step.outputs if name)])
        if twice := [name for name, count in defined.items() if count > 1]:
            raise ModelError(f"the value {twice[0]!r} is defined more than once")
        self.inputs, self.outputs = inputs, outputs
        self._weights, self._steps = weights, _in_order(steps)
        self._last_reader = {name: step for step in self._steps for name in step.inputs if name}
        self.captured = [
            name for name in dict.fromkeys([*self._last_reader, *outputs]) if name not in defined
        ]
        """The values that an enclosing graph has to supply."""

    def known_first(self, wanted: Iterable[str] = (), data: Iterable[str] = ()) -> set[str]:
        """The values that must be known while tracing, for every shape and `wanted` to be known.

        What follows from `data` cannot be, so it asks nothing of its other sources.
        """
        needed, unknown = set(wanted), set(data)
        for step in self._steps if unknown else ():
            if not unknown.isdisjoint(set(step.inputs) - step.unread - step.static):
                unknown.update(filter(None, step.outputs))
        for step in reversed(self._steps):
            if any(name in needed and name not in unknown for name in step.outputs if name):
                needed |= set(step.inputs) - step.unread
            needed |= step.static
        return needed - unknown

    def run(self, given: Mapping[str, Tensor]) -> list[Tensor]:
        """`given` has the inputs and the captured values."""
        values = {**self._weights, **given}
        for step in self._steps:
            # The formats define overflow and NaN as results, not as faults.
            with blamed_on(step.label), attributed_to(step.label), np.errstate(all="ignore"):
                results = step.run(*(values[name] if name else None for name in step.inputs))
                if any(step.outputs[len(results) :]):
                    raise ModelError(f"it names {len(step.outputs)} outputs, but gives {len(results)}")
            values.update(zip(step.outputs, results, strict=False))
            for name in set(step.inputs).difference(self.outputs):
                if self._last_reader.get(name) is step:
                    del values[name]
        return [values[name] for name in self.outputs]
