"""Why a planned graph stores what it stores."""

from fusecl.exec_graph import operations_of, step_source, step_type, steps_of
from fusecl.ir.graph import Graph, Node
from fusecl.ir.printer import layout_text, type_text


def explain(graph: Graph) -> str:
    lines = []
    for number, kernel in enumerate(node for node in steps_of(graph) if node.op == "fused"):
        operations = operations_of(kernel)
        listed = ", ".join(x.op for x in operations) or "copy"
        lines.append(f"kernel {number}, {step_type(kernel)} at {step_source(kernel) or graph.name}: {listed}")
        lines += [f"  {_reorder(x, kernel)}" for x in operations if x.op == "reorder"]
        for value, reason in zip(kernel.attrs["body"].outputs.values(), kernel.attrs["reasons"], strict=True):
            lines.append(f"  {value.source or graph.name}: {type_text(value)} has a buffer, because {reason}")
    return "\n".join(lines or ["no kernel runs"]) + "\n"


def _reorder(node: Node, kernel: Node) -> str:
    if node.attrs.get("pinned"):
        cause = "reorder() asks for it"
    elif any("result" in reason or "argument" in reason for reason in kernel.attrs["reasons"]):
        cause = "the caller gets it in that layout"
    else:
        cause = "the operation that reads it wants that layout"
    change = f"from {layout_text(node.inputs[0])} to {layout_text(node)}"
    return f"{node.source or 'an argument'}: a reorder {change}, because {cause}"
