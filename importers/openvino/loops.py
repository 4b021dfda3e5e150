"""`Loop` and `TensorIterator`. Each body is given the form that the shared `Loop` takes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from fusecl.importers.arrays import Tensor, cast, checked_shape, filled, indexable
from fusecl.importers.graph import Graph, Step
from fusecl.importers.openvino.document import Layer, Net, child, required
from fusecl.importers.openvino.element_types import DTYPES
from fusecl.importers.openvino.port_maps import Translate, check_supplied, inner_value, links, operands_of
from fusecl.importers.operators import control
from fusecl.importers.shape_tensors import listed_values, tensor_of
from fusecl.ir.errors import ShapeError, UnsupportedError
from fusecl.ir.sizes import agree, least
from fusecl.tracer.arrays.array import is_traced

_COUNTER, _CONDITION = "counter", "condition"


@dataclass(frozen=True)
class _Slicing:
    """How a tensor is cut into one part for each step, or joined from them."""

    axis: int
    start: int
    end: int
    stride: int
    part_size: int

    @classmethod
    def of(cls, link: Element) -> "_Slicing | None":
        if "axis" not in link.attrib:
            return None
        defaults = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1}
        return cls(*(int(link.get(name, default)) for name, default in defaults.items()))

    @property
    def ends(self) -> tuple[int, int]:
        return (self.start, self.end) if self.stride > 0 else (self.end, self.start)

    def count(self, x: Tensor) -> int:
        extent, last = x.shape[self.axis], self.ends[1]
        if last != -1 and last not in (extent - 1, extent):
            raise UnsupportedError(f"its slices end at {last}, but must cover all of an axis of {extent}")
        if not agree(extent // self.part_size * self.part_size, extent):
            raise ShapeError(f"parts of {self.part_size} do not make up axis {self.axis} of shape {x.shape}")
        return extent // self.part_size

    def part(self, x: Tensor, counter: Tensor) -> list[Tensor]:
        first = counter * self.stride if self.stride > 0 else (counter + 1) * self.stride
        return [
            np.take(
                indexable(x, counter),
                first + np.arange(*checked_shape([self.part_size], np.int64)),
                self.axis,
            )
        ]

    def joined(self, parts: Tensor) -> Tensor:
        shape, axis = list(parts.shape[1:]), self.axis % (parts.ndim - 1)
        shape[axis] *= parts.shape[0]
        return np.moveaxis(parts if self.stride > 0 else parts[::-1], 0, axis).reshape(shape)


def unsupported_slices(layer: Layer) -> Iterator[str]:
    for cut in filter(None, map(_Slicing.of, layer.element.findall("port_map/*"))):
        if cut.ends[0] != 0 or not 0 < cut.part_size == abs(cut.stride):
            given = f"start={cut.start}, end={cut.end}, stride={cut.stride}, part_size={cut.part_size}"
            yield f"{layer.kind} layer with slices that skip or overlap ({given})"


@dataclass(frozen=True)
class _Loop:
    body: Graph
    """Takes the counter, the condition and the carries. Gives the condition, the carries and the parts."""
    is_counted: bool
    """Whether the first two operands are a trip count and a condition."""
    initial: Sequence[int]
    """The operand that each carry starts from. Further carries only keep a value of the last step."""
    captured: Mapping[str, int]
    cuts: Mapping[int, _Slicing]
    results: Sequence[tuple[int, _Slicing | None]]
    """For each output, its place among the carries and parts."""

    def _trip_count(self, operands: Sequence[Tensor]) -> Tensor:
        """None if only the condition ends the loop."""
        counts = [cut.count(operands[k]) for k, cut in self.cuts.items()]
        given = listed_values(operands[0].reshape(())) if self.is_counted else -1
        if is_traced(given):
            most = functools.reduce(least, counts) if counts else np.iinfo(np.int64).max
            limit = tensor_of([most], np.int64, ())
            return np.where(given < 0, limit, np.minimum(given, limit))
        counts += [] if type(given) is int and given < 0 else [given]
        return tensor_of([functools.reduce(least, counts)], np.int64, ()) if counts else None

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        body = control.Body(self.body, {name: operands[k] for name, k in self.captured.items()}, ())
        count, carries = self._trip_count(operands), [operands[k] for k in self.initial]
        if kept := len(self.body.inputs) - 2 - len(carries):
            # One step shows the shapes of those carries. The compiler drops its arithmetic.
            sample = body(np.array(0, np.int64), np.array(True), *carries, *[None] * kept)
            carries += [filled(x.shape, x.dtype.type(0)) for x in sample[1 + len(carries) :][:kept]]
        condition = operands[1] if self.is_counted else None
        values = control.loop(count, condition, *carries, body=body)
        return [cut.joined(values[k]) if cut else values[k] for k, cut in self.results]


def _counter_as(dtype: np.dtype[np.generic], rank: int, counter: Tensor) -> list[Tensor]:
    return [cast(counter, dtype).reshape((1,) * rank)]


def _special(net: Net, port_map: Element, purpose: str) -> str | None:
    link = port_map.find(f"*[@purpose='{purpose}']")
    return None if link is None else inner_value(net, link)


def loop_step(layer: Layer, inputs: list[str], translate: Translate) -> Step:
    (net,), port_map = layer.bodies, child(layer.element, "port_map")
    sources, cuts, added = operands_of(net, port_map), {}, []
    following = {
        net.value_at(required(x, "to-layer"), "Parameter"): net.value_at(required(x, "from-layer"), "Result")
        for x in layer.element.findall("back_edges/edge")
    }
    if counter := _special(net, port_map, "current_iteration"):
        port = net.ports[counter]
        run = functools.partial(_counter_as, DTYPES[port.element_type], len(port.shape))
        added.append(Step("its counter", [_COUNTER], [counter], run))
        following.pop(counter, None)
    for link in links(port_map, "input"):
        if cut := _Slicing.of(link):
            part = inner_value(net, link)
            sources[whole := f"all of {part}"] = sources.pop(part)
            cuts[sources[whole]] = cut
            added.append(Step("its sliced input", [whole, _COUNTER], [part], cut.part))

    wanted = [(inner_value(net, link), _Slicing.of(link)) for link in links(port_map, "output")]
    carried, parts = list(following.values()), [value for value, cut in wanted if cut]
    kept = list(dict.fromkeys(value for value, cut in wanted if not cut and value not in carried))
    carried += kept
    results = [(len(carried) + parts.index(x) if cut else carried.index(x), cut) for x, cut in wanted]
    takes = [_COUNTER, _CONDITION, *following, *(f"last of {value}" for value in kept)]
    gives = [_special(net, port_map, "execution_condition") or _CONDITION, *carried, *parts]
    body = translate(net, takes, gives, added=added)
    check_supplied(body, sources, inputs)

    is_counted, initial = layer.kind == "Loop", [sources[name] for name in following]
    loop = _Loop(body, is_counted, initial, {name: sources[name] for name in body.captured}, cuts, results)
    outer = [*(inputs[:2] if is_counted else ["", ""]), *(inputs[k] for k in initial), *[""] * len(kept)]
    static = {inputs[sources[name]] for name in body.known_first() if name in body.captured}
    static.update(filter(None, control.static_operands(body, outer)))
    return Step(layer.label, inputs, [port.value for port in layer.outputs], loop, frozenset(static))
