"""What cannot be compiled is refused, and what is wrong only at run time is reported then."""

import numpy as np
import pytest
from interpreted import traced

from fusecl.ir.errors import Error, TracedValueError, UnsupportedError


@pytest.mark.parametrize(
    ("expression", "cure"),
    [
        ("np.histogram(v, 'auto')", "number of bins"),
        ("np.pad(v, 9, 'reflect', reflect_type='odd')", "in steps"),
        ("np.r_['0,2', v, w]", "np.concatenate"),
        ("np.quantile(v, 0.5, method='inverted_cdf', weights=w)", "weights"),
        ("np.subtract.accumulate(np.tile(long, 99))", "fusecl.scan"),
    ],
)
def test_refusals_name_the_line_and_the_cure(cases, expression, cure):
    with pytest.raises(UnsupportedError, match=f"<string>:1: .*{cure}"):
        cases.run(expression)


@pytest.mark.parametrize("expression", ["np.tile(v, idx[0])"])
def test_shapes_cannot_be_traced(cases, expression):
    with pytest.raises(TracedValueError):
        cases.run(expression)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("np.bincount(idx, minlength=2)", ValueError, "minlength"),
        ("np.bincount(-idx, minlength=9)", ValueError, "minlength"),
        ("np.take(v, idx + 2)", IndexError, "out of bounds"),
        ("np.choose(idx, [v, w])", ValueError, "invalid entry"),
        ("np.unravel_index(idx, (1, 2))", ValueError, "out of bounds"),
        ("np.histogram(holes)", ValueError, "not finite"),
        ("idx ** (idx - 1)", ValueError, "negative integer powers"),
        ("np.negative.at(u, idx + 1)", IndexError, "out of bounds"),
        ("la.inv(sq * 0)", np.linalg.LinAlgError, "Singular"),
        ("la.cholesky(-abs(sq))", np.linalg.LinAlgError, "positive definite"),
        ("np.quantile(v, scale * 5)", ValueError, "range"),
        ("np.nanargmax(holes[:1], 0)", ValueError, "All-NaN"),
    ],
)
def test_bad_values_raise_at_run_time(cases, expression, error, message):
    with pytest.raises(error, match=message) as caught:
        cases.run(expression)
    assert isinstance(caught.value, Error)


@pytest.mark.parametrize(
    "chain", [lambda a, v: np.einsum("ij,jk,k", a, a, v), lambda a, v: np.linalg.multi_dot([a, a, v])]
)
def test_contractions_take_the_cheap_order(chain):
    graph = traced(chain, np.ones((9, 9)), np.ones(9)).graph
    assert [node.size for node in graph.nodes if node.op == "matmul"] == [9, 9]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.std(x, where=x > 0) + np.nanmean(x) + np.median(x),
        lambda x: np.gradient(x) + np.sinc(x) + np.round(x, 2) + np.logaddexp(x, 1),
        lambda x: np.linalg.norm(x) + np.isclose(x, 1) + np.pad(x, 1, "mean").sum(),
        lambda x: np.quantile(x, 0.3) + np.histogram(x)[1],
    ],
)
def test_float32_programs_need_no_float64(function):
    graph = traced(function, np.ones(9, "f4")).graph
    assert not [node for node in graph.pruned().nodes if node.dtype == np.float64]
