from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives.control import passed
from fusecl.ir.surgery import inline
from fusecl.ir.target import Target
from fusecl.passes.loops.rewriting import Results, results_of, rewrite_control


def choose_for_target(graph: Graph, target: Target) -> Graph:
    """A trace serves any device. Where it has one way for a CPU and one for a GPU, keep the right one."""

    def choose(node: Node, _: set[int]) -> Results:
        if node.op != "cond" or node.inputs[0].op != "is_cpu":
            return results_of(node)
        return dict(enumerate(inline(node.attrs["then" if target.is_cpu else "otherwise"], passed(node))))

    return rewrite_control(graph, choose) if any(node.op == "is_cpu" for node in graph.nodes) else graph
