"""What the schedules of attention share."""

from typing import Any

from fusecl.codegen.c.dialect import HALF
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Hooks


def matrices(hooks: Hooks) -> tuple[Matrix, Matrix, Matrix]:
    """Queries, keys and values."""
    return (
        Matrix(hooks, hooks.product, True),
        Matrix(hooks, hooks.product, False),
        Matrix(hooks, hooks.weighing, False),
    )


def template_values(hooks: Hooks, keys_per_block: int) -> dict[str, Any]:
    """Sums of float16 values are kept in float32, where they cannot overflow."""
    return {
        "weighing": hooks.weighing,
        "blocks": -(-hooks.product.columns // keys_per_block),
        "needed": hooks.rounds(keys_per_block, hooks.weighing, is_exact=hooks.dialect.target.is_cpu),
        "may_overflow": hooks.weighing.right.dtype != HALF,
    }
