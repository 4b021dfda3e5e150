"""Moves the elementwise nodes after a Fourier transform into its kernel.

Fusion would not: it sees one array of floats, of which those nodes read two elements at a time.
"""

from collections.abc import Mapping, Sequence

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.primitives import Kind, kind_of, primitive_of
from fusecl.ir.primitives.fourier import Epilogue
from fusecl.ir.surgery import applied, inline, numbered
from fusecl.passes.algorithms.split_complex import split_complex
from fusecl.passes.simplify import simplify

_MOST_EPILOGUE_NODES = 12
_COSTLIEST_EPILOGUE = 64
"""A GPU's kernel repeats it for each element that a work-item holds."""


def fuse_fft_epilogues(graph: Graph) -> Graph:
    users, outputs, taken = graph.users(), set(graph.outputs.values()), set[Node]()
    position = {node: number for number, node in enumerate(graph.nodes)}
    found: dict[Node, tuple[Node, list[Node], Epilogue]] = {}
    # From the end, so that a product of two spectra goes to the later one.
    for kernel in (x for x in reversed(graph.nodes) if x.op == "stockham"):
        result = kernel
        while result not in outputs and [x.op for x in users[result]] in (["reshape"], ["pairs"]):
            (result,) = users[result]
        for chain in reversed(_chains(result, users, position, outputs, taken)):
            operands, epilogue = _outlined(chain)
            if sum(primitive_of(x).cost for x in epilogue.graph.nodes) <= _COSTLIEST_EPILOGUE:
                found[chain[-1]] = kernel, operands, epilogue
                taken.update(chain)
                break
    new = {x: x for x in graph.inputs}

    def absorb(original: Node, node: Node) -> Node:
        if original in found:
            kernel, operands, epilogue = found[original]
            with build.at(kernel.source):
                node = _absorbed(new[kernel], [new[x] for x in operands], epilogue, node)
        new[original] = node
        return node

    return graph.rewrite(absorb) if found else graph


def _chains(
    first: Node,
    users: Mapping[Node, list[Node]],
    position: Mapping[Node, int],
    outputs: set[Node],
    taken: set[Node],
) -> list[list[Node]]:
    """The runs of elementwise nodes from `first` of which only the last is needed elsewhere."""
    chain, pending, found = [first], set[Node](), []
    while chain[-1] not in outputs and len(chain) <= _MOST_EPILOGUE_NODES:
        pending.update(users[chain[-1]])
        pending.remove(node := min(pending, key=position.__getitem__))
        is_plain = kind_of(node) is Kind.ELEMENTWISE and node.op not in ("reorder", "rarely", "copy")
        if not is_plain or node.shape != first.shape or node in taken:
            break
        chain.append(node)
        # A real signal is stored in pairs, which leaves no place for imaginary parts.
        if not pending and (first.dtype.kind == "c" or node.dtype.kind != "c"):
            found.append(list(chain))
    return found


def _parts(x: Node) -> list[Node]:
    return [build.make("real", x), build.make("imag", x)] if x.dtype.kind == "c" else [x]


def _outlined(chain: Sequence[Node]) -> tuple[list[Node], Epilogue]:
    """The chain's other operands, and the chain on real scalars."""
    others = dict.fromkeys(x for node in chain[1:] for x in node.inputs if x not in chain)
    operands, parameters = [x for x in others if not is_literal(x)], list[Node]()
    values = {x: applied(x, ()) for x in others if is_literal(x)}
    for x in chain[0], *operands:
        parts = [build.parameter("part", part.dtype, ()) for part in _parts(x)]
        values[x] = build.make("complex", *parts) if parts[1:] else parts[0]
        parameters += parts
    for node in chain[1:]:
        with build.at(node.source):
            values[node] = build.make(node.op, *(values[x] for x in node.inputs), **node.attrs)
    graph = simplify(split_complex(Graph.of("epilogue", parameters, numbered(_parts(values[chain[-1]])))))
    if chain[0].dtype.kind != "c":
        pairs = [[build.parameter("part", x.dtype, ()) for _ in range(2)] for x in parameters]
        results = [inline(graph, [pair[k] for pair in pairs])[0] for k in range(2)]
        graph = Graph.of("epilogue", [x for pair in pairs for x in pair], numbered(results))
    return operands, Epilogue(graph)


def _absorbed(kernel: Node, operands: Sequence[Node], epilogue: Epilogue, last: Node) -> Node:
    shape, parts = kernel.shape[:-1], []
    for part in (build.broadcast(part, last.shape) for x in operands for part in _parts(x)):
        if last.size == kernel.size:
            halves = (build.slice_axis(build.reshape(part, kernel.shape), len(shape), k, 1) for k in range(2))
            parts += [build.reshape(x, shape) for x in halves]
        else:
            parts.append(build.reshape(part, shape))
    stored = build.make("stockham", *kernel.inputs, *parts, **kernel.attrs, epilogue=epilogue)
    if last.dtype.kind == "c":
        return build.make("pairs", build.reshape(stored, (*last.shape, 2)))
    return build.reshape(stored, last.shape)
