"""A planned graph as Graphviz text: a box for each step, and a label for each tensor."""

import html
import textwrap

import graphviz

from fusecl.exec_graph import is_step, operations_of, producer, results_of, step_source, step_type, steps_of
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.printer import dtype_text, layout_text

_FILLS = {
    "Input": "#e3f1e3",
    "Output": "#e3f1e3",
    "Reorder": "#fde7c8",
    "Conv": "#d6e6fb",
    "MatMul": "#d6e6fb",
}
_GREY = "#5f6b7a"


class Dot(str):
    def _repr_svg_(self) -> str:
        return str(graphviz.Source(self).pipe("svg", encoding="utf-8"))


def _label(title: str, details: list[str]) -> str:
    """An HTML label. Users' names are escaped, and what cannot be printed is spelled out."""

    def text(line: str) -> str:
        printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        return html.escape(printable).replace("\\", "&#92;&#92;")

    lines = [f'<font point-size="10" color="{_GREY}">{text(line)}</font>' for line in details if line]
    return f"<{'<br/>'.join([f'<b>{text(title)}</b>'] * bool(title) + lines)}>"


def picture(graph: Graph) -> Dot:
    drawing = graphviz.Digraph(
        graph_attr={"ranksep": "0.22", "nodesep": "0.35", "bgcolor": "white", "pad": "0.15"}
    )
    drawing.attr("node", fontname="Helvetica", fontsize="12")
    drawing.attr("edge", color=_GREY, arrowsize="0.6")
    names: dict[object, str] = {}

    def step(key: object, kind: str, details: list[str]) -> str:
        fill = _FILLS.get(kind.partition("_")[0], "#ece8f7")
        names[key] = f"step{len(names)}"
        style = {"shape": "box", "style": "rounded,filled", "color": _GREY, "margin": "0.18,0.07"}
        drawing.node(names[key], _label(kind, details), fillcolor=fill, **style)
        return names[key]

    def tensor(value: Node) -> str | None:
        """None for a constant, which belongs to the step that uses it."""
        if not is_step(source := producer(value)):
            return None
        if ("tensor", value) not in names:
            name = names["tensor", value] = f"tensor{len(names)}"
            text = f"{dtype_text(value.dtype)} [{', '.join(map(str, value.shape))}]  {layout_text(value)}"
            drawing.node(name, _label("", [text]), shape="plaintext", height="0.2", margin="0.04,0.02")
            drawing.edge(names[source], name, arrowhead="none")
        return names["tensor", value]

    for node in (*graph.inputs, *filter(is_step, graph.nodes)):
        name = step(node, step_type(node), _details(node))
        for operand in filter(None, dict.fromkeys(map(tensor, node.inputs))):
            drawing.edge(operand, name)
    for output, node in results_of(graph).items():
        name = step(output, "Output", [output])
        if value := tensor(node):
            drawing.edge(value, name)
    return Dot(drawing.source)


def _details(node: Node) -> list[str]:
    if node.op == "input":
        return [node.attrs["name"]]
    if node.op != "fused":
        inside = [step_type(x) for body in subgraphs(node).values() for x in steps_of(body)]
        return [*textwrap.wrap(", ".join(inside), 40, max_lines=3), step_source(node) or ""]
    words = [
        " ".join(map(str, (x.op, *filter(None, map(x.attrs.get, ("combine", "window"))))))
        for x in operations_of(node)
    ]
    return [*textwrap.wrap(", ".join(words), 40, max_lines=3), step_source(node) or ""]
