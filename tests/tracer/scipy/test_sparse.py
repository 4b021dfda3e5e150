"""Sparse matrices against SciPy's, as arguments, attributes and constants."""

import copy

import numpy as np
import pytest
from interpreted import run
from scipy import sparse
from scipy.sparse import linalg
from targets import device_like

import fusecl
from fusecl.tracer import trees

RNG = np.random.default_rng(0)
FORMATS = ("csr", "csc", "coo")
CLASSES = [getattr(sparse, f"{format}_{kind}") for format in FORMATS for kind in ("array", "matrix")]
X, Y = RNG.normal(size=7), RNG.normal(size=5)


def untidy(cls=sparse.csr_array, shape=(5, 7), count=14, dtype=float):
    """With duplicates, unsorted indices and an empty line."""
    format = cls.__name__[:3]
    lines, others = shape[:: -1 if format == "csc" else 1]
    owners, indices = np.sort(RNG.integers(1, lines, count)), RNG.integers(0, others, count)
    owners[1:2], indices[1:2] = owners[:1], indices[:1]
    data = (RNG.integers(1, 9, count) * (1 + 1j if np.dtype(dtype).kind == "c" else 1)).astype(dtype)
    if format == "coo":
        return cls((data, (RNG.permutation(owners), indices)), shape)
    return cls((data, indices, np.searchsorted(owners, np.arange(lines + 1))), shape)


def assert_same(found, expected):
    for ours, theirs in zip(*(x if type(x) is tuple else (x,) for x in (found, expected)), strict=True):
        assert type(ours) is type(theirs)
        ours, theirs = (x.toarray() if sparse.issparse(x) else x for x in (ours, theirs))
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-5 if np.result_type(theirs) == "f4" else 1e-12, strict=True
        )


def interpreted(program, *args):
    leaves, structure = trees.flatten(args)

    def from_arrays(*arrays):
        rest = iter(arrays)
        return program(*structure.unflatten([x if type(x) is int else next(rest) for x in leaves]))

    return run(from_arrays, *(x for x in leaves if type(x) is not int))


def products(a, x, y):
    wide = np.outer(x, y)
    return a @ x, y @ a, a.T @ y, a @ wide, wide @ a, a.dot(x), a.transpose().dot(wide.T), a @ x[:, None]


def scalings(a, x, y):
    s = x[0]
    return (
        (s * a) @ x,
        (a * s).T @ y,
        (-a / s) @ x,
        a.multiply(x) @ x,
        a.multiply(y[:, None] * x).toarray(),
        a * s,
    )


def sums(a, x, y):
    b = a * x[0]
    return (a + b) @ x, y @ (b - a.tocoo()), (sparse.eye(5, 7) - b).diagonal(), b.sum(), b.trace()


def compositions(a, x, y):
    b = sparse.csr_array(a * x[0])
    normal = (b.T @ a + sparse.eye_array(7)) * 2j
    normal *= x[1]
    return normal @ x, x @ normal.conj().T, sparse.diags_array(y) @ a @ x, (b @ b.T).sum(0)


def questions(a, x, y):
    a = a * x[0]
    facts = np.array([*a.shape, a.nnz, a.ndim, sparse.issparse(a), a.format == "csr", a.T.format == "csr"])
    return facts, a.toarray(), a.data, *(a.diagonal(k) for k in (0, 3, -2, 9))


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("program", [products, scalings, sums, compositions, questions])
def test_as_argument_and_as_constant(program, cls):
    a = untidy(cls)
    expected = program(a.copy(), X, Y)
    assert_same(interpreted(program, a, X, Y), expected)
    assert_same(run(lambda x, y: program(a, x, y), X, Y), expected)


def test_a_star_is_a_product_only_for_the_old_classes():
    a, old = untidy(), untidy(sparse.csr_matrix)

    def program(a, old, x, y):
        return (a * x).toarray(), old * x, y * old, a.sum(0), a.sum(axis=-1), a + x

    assert_same(interpreted(program, a, old, X, Y), program(a, old, X, Y))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("dtype", "other"),
    [("f4", "f4"), ("f4", "f8"), ("i8", "i4"), ("i1", "f4"), ("c16", "f8"), ("?", "?"), ("f4", "f2")],
)
def test_dtypes(format, dtype, other):
    a, x = untidy(getattr(sparse, f"{format}_array"), dtype=dtype), np.arange(7).astype(other)
    assert_same(interpreted(lambda a, x: (a @ x, a.diagonal()), a, x), (a @ x, a.diagonal()))
    assert_same(run(lambda x: a @ x, x), a @ x)


@pytest.mark.parametrize("shape", [(5, 7), (0, 7), (5, 0)])
@pytest.mark.parametrize("format", FORMATS)
def test_no_entries(format, shape):
    a, x, y = sparse.csr_array(shape).asformat(format), X[: shape[1]], Y[: shape[0]]
    assert_same(interpreted(products, a, x, y), products(a, x, y))


@pytest.mark.parametrize("format", ["dia", "lil", "bsr", "dok"])
def test_a_constant_of_any_format_leaves_infinities_where_they_are(format):
    a = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(7, 7)).asformat(format)
    x = np.where(np.arange(7) == 2, np.inf, X)
    assert_same(run(lambda x: a @ x, x), a @ x)
    with pytest.raises(fusecl.DTypeError, match="tocsr"):
        fusecl.compile(lambda a, x: a @ x)(a, x)


def test_making_one_from_traced_values():
    a, square = untidy(), untidy(sparse.coo_array, (7, 7))

    def program(data, x):
        compressed = sparse.csr_array((data, a.indices, a.indptr), shape=a.shape)
        listed = sparse.csc_matrix((data, (square.row, square.col)), shape=(7, 7))
        banded = sparse.diags([x[1:], 2.0, x], [-1, 0, 2], shape=(7, 7))
        return compressed @ x, listed * x, banded @ x, (sparse.diags_array(x) - square) @ x

    assert_same(run(program, a.data, X), program(a.data, X))


def test_derivatives_and_batches():
    a, batch = untidy(), RNG.normal(size=(3, 7))
    dense = a.toarray()

    def program(a, x, batch):
        def loss(data, x):
            return ((sparse.csr_array((data, a.indices, a.indptr), shape=a.shape) @ x) ** 2).sum() / 2

        mapped = fusecl.vmap(lambda a, x: a @ x, (None, 0))(a, batch)
        return *fusecl.grad(loss, (0, 1))(a.data, x), mapped

    by_data = (dense @ X)[a.tocoo().row] * X[a.indices]
    expected = by_data, dense.T @ dense @ X, batch @ dense.T
    assert_same(interpreted(program, a, X, batch), expected)
    assert_same(run(lambda x, batch: program(a, x, batch), X, batch), expected)


@pytest.mark.parametrize("format", ["csr", *(pytest.param(x, marks=pytest.mark.heavy) for x in FORMATS[1:])])
def test_changing_sizes_share_a_trace(format):
    def program(a, x):
        return a.T @ (a @ x)

    compiled = fusecl.compile(program, dynamic=True)
    for shape, count in ((50, 70), 300), ((50, 70), 333), ((55, 72), 310):
        a, x = untidy(getattr(sparse, f"{format}_array"), shape, count), RNG.normal(size=shape[1])
        assert_same(compiled(a, x), program(a, x))
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize("kind", ["gpu", pytest.param("avx2", marks=pytest.mark.heavy)])
def test_only_a_cpu_walks_the_columns(kind):
    a, compiled = untidy(sparse.csc_array), fusecl.compile(lambda a, x: a @ x, device=device_like(kind))
    assert_same(compiled(a, X), a @ X)
    assert ("Loop" in compiled.lower(a, X).explain()) == (kind != "gpu")


def test_long_rows_of_a_constant_take_no_vector_lanes():
    a = untidy(shape=(500, 7), count=20_000)
    compiled = fusecl.compile(lambda x: a @ x, device=device_like("avx2"))
    assert "vector lanes" not in compiled.lower(X).explain()


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["native", "gpu"])
@pytest.mark.parametrize(
    ("format", "dtype"), [("csr", "f8"), ("csc", "c8"), ("coo", "f4"), ("csc", "i8"), ("csr", "?")]
)
def test_large_products_on_the_device(format, dtype, kind):
    a = untidy(getattr(sparse, f"{format}_array"), (3000, 2000), 40_000, dtype)
    x, y = (RNG.integers(0, 4, n).astype(dtype) for n in (2000, 3000))

    def program(a, x, y):
        batch = np.stack([x, x[::-1], x * x])
        return a @ x, y @ a, a @ batch.T, a.diagonal(), fusecl.vmap(lambda v: a @ v)(batch)

    expected = *program(a, x, y)[:4], (a @ np.stack([x, x[::-1], x * x]).T).T
    assert_same(fusecl.compile(program, device=device_like(kind))(a, x, y), expected)
    assert_same(fusecl.compile(lambda x, y: program(a, x, y), device=device_like(kind))(x, y), expected)


class Diffusion:
    def __init__(self, a):
        self.a, self.u = a, np.arange(7.0)

    def step(self):
        for _ in range(20):
            self.u = self.u + self.a @ self.u / 100
        self.a *= 0.5
        self.scaled = self.a * self.u[0]


@pytest.mark.parametrize("cls", [sparse.csr_matrix, pytest.param(sparse.coo_array, marks=pytest.mark.heavy)])
def test_an_attribute_of_a_live_object_is_read_by_each_call(cls):
    step, ours = fusecl.compile(Diffusion.step), Diffusion(untidy(cls, (7, 7)))
    for _ in range(2):
        theirs, matrix = copy.deepcopy(ours), ours.a
        step(ours), theirs.step()
        assert ours.a is matrix
        assert_same((ours.u, ours.a, ours.scaled), (theirs.u, theirs.a, theirs.scaled))
        ours.a = untidy(cls, (7, 7))
    assert step.cache_info().builds == 1


def test_a_closed_over_matrix_that_is_scaled_in_place_is_state():
    a = untidy()
    before = a.toarray()

    def halve(x):
        nonlocal a
        a *= 0.5
        own = sparse.eye_array(5, format="csr")
        own *= x[0]
        return own @ (a @ x)

    assert_same(run(halve, X), X[0] * before @ X / 2)
    assert_same(a.toarray(), before / 2)


def test_a_change_to_a_small_constant_is_warned_of():
    a = untidy()
    compiled = fusecl.compile(lambda x: a.diagonal() * x)
    compiled(Y)
    a.data *= 2
    with pytest.warns(fusecl.StaleCaptureWarning, match="a.data"):
        compiled(Y)


def damaged(format, name, position, value):
    a = untidy(getattr(sparse, f"{format}_array"))
    getattr(a, name)[position] = value
    return a


DAMAGE = [
    *(("csr", "indices", 3, value) for value in (-1, 7, 2**31 - 1)),
    *(("csr", "indptr", *change) for change in ((0, -(2**31)), (2, 2**31 - 1), (-1, 15), (-1, 13), (2, -5))),
    ("csc", "indices", 3, 5),
    ("csc", "indptr", 3, 10**9),
    ("coo", "row", 3, 5),
    ("coo", "col", 3, -1),
]


@pytest.mark.parametrize("damage", DAMAGE, ids=str)
def test_a_malformed_matrix_raises(damage):
    a = damaged(*damage)
    for attempt in (lambda: interpreted(products, a, X, Y), lambda: run(lambda x: a @ x, X)):
        with pytest.raises(ValueError, match="sparse matrix is malformed"):
            attempt()


def test_a_malformed_matrix_harms_no_kernel():
    compiled = fusecl.compile(lambda a, x: a.T @ (a @ x))
    for damage in (x for x in DAMAGE if x[0] == "csr"):
        with pytest.raises(ValueError, match="sparse matrix is malformed"):
            compiled(damaged(*damage), X)
    a = untidy()
    assert_same(compiled(a, X), a.T @ (a @ X))
    a.indices = a.indices[:-1]
    with pytest.raises(ValueError, match="lengths do not agree"):
        compiled(a, X)


def test_a_callback_gets_scipys_own():
    a = (untidy(shape=(7, 7)) + 50 * sparse.eye_array(7)).tocsr()
    solved = interpreted(lambda a, x: fusecl.callback(linalg.spsolve, a * 2.0, x, like=x), a, X)
    assert_same(solved, linalg.spsolve(a * 2.0, X))


def test_a_function_without_source():
    names = {"a": untidy()}
    exec("def program(x): return a.T @ a.dot(x)", names)
    assert_same(run(names["program"], X), names["program"](X))


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda a, x: a @ x[1:], ValueError, "dimension mismatch"),
        (lambda a, x: (a.T @ a).diagonal(), fusecl.UnsupportedError, "entries of a product"),
        (lambda a, x: a @ a, ValueError, "dimension mismatch"),
        (lambda a, x: abs(a), fusecl.UnsupportedError, "abs"),
        (lambda a, x: a[0], fusecl.UnsupportedError, "indexing"),
        (lambda a, x: a.power(2), fusecl.UnsupportedError, "`power`.*callback"),
        (lambda a, x: a == 0, fusecl.UnsupportedError, "comparing"),
        (lambda a, x: a + a, fusecl.UnsupportedError, "stored form"),
        (lambda a, x: a.tocsc().indices, fusecl.UnsupportedError, "stored form"),
        (lambda a, x: a.sum(0), fusecl.UnsupportedError, "np.matrix"),
        (lambda a, x: np.dot(a, x), fusecl.UnsupportedError, "toarray"),
        (lambda a, x: a.indices.fill(9), ValueError, "read-only"),
        (lambda a, x: linalg.spsolve(a, x), Exception, "callback"),
        (lambda a, x: sparse.csr_array(x[None]), fusecl.UnsupportedError, "with `shape`"),
    ],
)
def test_refusals(program, error, message):
    with pytest.raises(error, match=message):
        interpreted(program, untidy(sparse.csr_matrix), X)
