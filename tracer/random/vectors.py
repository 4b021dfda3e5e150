"""The distributions of vectors. The vector is the last axis, after those of `size`."""

import warnings
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.ir.sizes import shapes_agree
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.control_flow.staged import scan
from fusecl.tracer.functions.common import Array, choice, fresh
from fusecl.tracer.random import rejection
from fusecl.tracer.random.distributions import NOT_NEGATIVE, PROBABILITY, checked
from fusecl.tracer.random.operands import parameter, refuse, result_shape
from fusecl.tracer.random.stream import Stream, method


@method
def dirichlet(stream: Stream, alpha: Any, size: Any = None) -> Array:
    if (alpha := checked("alpha", alpha, NOT_NEGATIVE)).ndim != 1:
        raise ArgumentError(f"alpha must have one axis, but has the shape {alpha.shape}")
    body, exponent = rejection.gamma_factors(stream, (*result_shape(size), *alpha.shape), alpha)
    if is_traced(exponent):
        body = body * np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    return body / body.sum(axis=-1, keepdims=True)


@method
def multinomial(stream: Stream, n: Any, pvals: Any, size: Any = None) -> Array:
    """Each outcome takes a binomial share of the trials that are left. The last takes them all."""
    n, pvals = checked("n", n, NOT_NEGATIVE, np.int64), checked("pvals", pvals, PROBABILITY)
    if not pvals.ndim or not pvals.shape[-1]:
        raise ArgumentError("pvals must have at least one axis, and an element on the last")
    shape, chances = result_shape(size, n.shape, pvals.shape[:-1]), np.moveaxis(pvals, -1, 0)[:-1]
    refuse(
        chances.sum(axis=0) > 1 + max(1e-12, 8 * float(np.finfo(stream.computed()).eps)),
        "sum(pvals[:-1]) > 1.0",
    )

    def take(state: tuple[Array, Array], chance: Array) -> tuple[Any, Array]:
        trials, rest = state
        count = rejection.binomial(stream, shape, trials, np.where(chance < rest, chance / rest, 1.0))
        return (trials - count, rest - chance), count

    (left, _), counts = scan(take, (fresh(np.broadcast_to(n, shape)), np.ones(pvals.shape[:-1])), chances)
    return fresh(np.concatenate([np.moveaxis(counts, 0, -1), np.expand_dims(left, -1)], axis=-1))


def _root(cov: Array, check_valid: str, tol: float) -> Array:
    """A matrix whose product with its transpose is `cov`. A traced one has to be positive definite."""
    if is_traced(cov):
        return np.linalg.cholesky(cov)
    values, vectors = np.linalg.eigh(cov)
    root = vectors * np.sqrt(np.abs(values))
    if check_valid != "ignore" and not np.allclose(root @ root.T, cov, rtol=tol, atol=tol):
        problem = "covariance is not symmetric positive-semidefinite"
        refuse(check_valid == "raise", problem)
        warnings.warn(problem, RuntimeWarning, stacklevel=1)
    return root


@method
def multivariate_normal(
    stream: Stream,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    *,
    method: str = "svd",
) -> Array:
    """Every `method` gives the same distribution."""
    choice("check_valid", check_valid, ("warn", "raise", "ignore"))
    choice("method", method, ("svd", "eigh", "cholesky"))
    mean, cov = parameter(mean), parameter(cov)
    if mean.ndim != 1 or not shapes_agree(cov.shape, mean.shape * 2):
        raise ArgumentError(f"mean must be a vector and cov its square, not {mean.shape} and {cov.shape}")
    return mean + stream.normal((*result_shape(size), *mean.shape)) @ _root(cov, check_valid, tol).T
