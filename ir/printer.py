"""The text form of a graph. It holds no addresses, so it is the same from run to run."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusecl.ir.graph import DType, Graph, Node, is_literal, subgraphs
from fusecl.ir.layout import name_of
from fusecl.ir.primitives import shown_name
from fusecl.ir.primitives.control import SEVERAL, result_nodes
from fusecl.ir.region import Region

_SHOWN_ELSEWHERE = {"dtype", "shape", "size", "to", "reasons", "anchor", "overwritable", "results"}
_BARE = {"formula", "combine", "window", "position", "function"}
_DEFAULTS = {"groups": 1, "step": 1}
_LISTED_ELEMENTS = 6


def dtype_text(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"


def shortest_text(number: Any) -> str:
    """The fewest digits that tell a NumPy scalar from all others of its dtype. Print options have no say."""
    if number.dtype.kind == "c":
        return repr(complex(float(shortest_text(number.real)), float(shortest_text(number.imag))))
    return repr(float(np.format_float_scientific(number)) if number.dtype.kind == "f" else number.item())


def layout_text(node: Node) -> str:
    """The layout's name or, where it has none, each stored axis as `axis:extent`."""
    blocking = node.blocking
    name = name_of(blocking)
    if name != "blocked":
        return name
    if node.layout is None:
        return "plain"
    return " ".join(f"{axis}:{n}" for axis, n in zip(blocking.order, blocking.block_dims, strict=True))


def type_text(node: Node) -> str:
    if (node.dtype, node.shape) == SEVERAL:
        return f"({', '.join(map(type_text, result_nodes(node)))})"
    layout = f"{{{layout_text(node)}}}" if node.layout else ""
    limits = node.limits or (None,) * node.ndim
    axes = (f"{limit}<={n}" if limit else str(n) for limit, n in zip(limits, node.shape, strict=True))
    return f"{dtype_text(node.dtype)}[{','.join(axes)}]{layout}"


def quoted(name: str) -> str:
    """A user's name, in quotes unless it is plainly a name."""
    return name if re.fullmatch(r"[\w.\[\]<>']+", name) else json.dumps(name, ensure_ascii=False)


def graph_text(graph: Graph) -> str:
    names = {node: f"%{quoted(node.attrs['name'])}" for node in graph.inputs}
    parameters = ", ".join(f"{names[node]}: {type_text(node)}" for node in graph.inputs)
    lines = [f"graph {quoted(graph.name)}({parameters}) {{", *_body(graph, names, itertools.count()), "}"]
    return "\n".join(lines) + "\n"


def _body(graph: Graph, names: dict[Node, str], numbers: Iterator[int]) -> list[str]:
    lines = []
    for node in graph.nodes:
        if is_literal(node):
            names[node] = shortest_text(node.attrs["value"][()])
            continue
        names[node] = f"%{next(numbers)}"
        comment = f"  # {json.dumps(str(node.source), ensure_ascii=False)[1:-1]}" if node.source else ""
        slot = "" if node.slot is None else f" @{node.slot}"
        head = f"{names[node]}: {type_text(node)}{slot} = {_operation(node, names)}"
        if node.op == "fused":
            body = node.attrs["body"]
            inner = {own: names[outer] for own, outer in zip(body.inputs, node.inputs, strict=True)}
            lines += [f"{head} {{", *_body(body, inner, numbers), "}"]
            continue
        lines.append(head + comment)
        for role, body in subgraphs(node).items():
            inner = {own: f"%{next(numbers)}" for own in body.inputs}
            parameters = ", ".join(f"{name}: {type_text(own)}" for own, name in inner.items())
            lines += [f"{role}({parameters}) {{", *_body(body, inner, numbers), "}"]
    returned = (
        names[n] if key.isdigit() else f"{quoted(key)}: {names[n]}" for key, n in graph.outputs.items()
    )
    return [f"  {line}" for line in (*lines, f"return {', '.join(returned)}".rstrip())]


def _indices(region: Region) -> list[str]:
    if not region.has_sizes:
        return list(map(str, region.symbolic()))
    moves = Region((2,) * len(region.shape), (0,) * len(region.start), region.steps).symbolic()
    parts = (
        [text for text in map(str, pair) if text != "0"] for pair in zip(moves, region.start, strict=True)
    )
    return [" + ".join(texts) or "0" for texts in parts]


def _operation(node: Node, names: dict[Node, str]) -> str:
    operands = [names[operand] for operand in node.inputs]
    words = []
    for key, value in node.attrs.items():
        if key == "region":
            operands[0] += f"[{', '.join(_indices(value))}]" if value.start else ""
        elif key == "value":
            words += [str(value.tolist())] if value.size <= _LISTED_ELEMENTS else []
        elif key in _SHOWN_ELSEWHERE or isinstance(value, Graph) or value is None or value is False:
            continue
        elif value != _DEFAULTS.get(key):
            words.append(key if value is True else str(value) if key in _BARE else f"{key}={value}")
    if node.op == "fused":
        return " ".join([f"fused({', '.join(operands)})", *words])
    return " ".join(filter(None, [shown_name(node), ", ".join(operands), *words]))
