from fusecl.ir.graph import Graph


def prune(graph: Graph) -> Graph:
    """Drop every node that no requested output depends on."""
    return graph.pruned()
