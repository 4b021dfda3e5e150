"""Matrix products."""

import numpy as np

from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor
from fusecl.importers.operators.registry import operator


@operator("MatMul", widen=True)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return np.matmul(a, b)


def scaled_sum(product: Tensor, c: Tensor, alpha: float, beta: float) -> Tensor:
    """The end of `Gemm`."""
    product = product if alpha == 1 else alpha * product
    if c is None or beta == 0:
        return product
    return product + arrays.filled(product.shape, c if beta == 1 else beta * c)


@operator("Gemm", widen=True)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    return scaled_sum(np.matmul(a.mT if transA else a, b.mT if transB else b), c, alpha, beta)


@operator("Einsum", widen=True)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *operands)


@operator("Det", widen=True)
def det(x: Tensor) -> Tensor:
    return np.linalg.det(x)
