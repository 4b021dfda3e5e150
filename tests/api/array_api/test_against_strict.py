"""Every function of the namespace, against the standard's reference implementation."""

import inspect
import itertools

import array_api_strict as strict
import numpy as np
import pytest
from harness import assert_same
from interpreted import run
from targets import device_like

import fusecl
from fusecl import Array
from fusecl import array_api as xp
from fusecl.array_api._elementwise import FUNCTIONS
from fusecl.tracer import trees

DTYPES = list(xp.__array_namespace_info__().dtypes())
NOT_IN_THE_STANDARD = ("Device", "ArrayAPIStrictFlags", "__version__")
INEXACT = ("float32", "float64", "complex64", "complex128")
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.0, 2.0]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="]


def on_host(result):
    return trees.map_leaves(lambda x: np.array(np.from_dlpack(x)) if hasattr(x, "__dlpack__") else x, result)


def evaluate(namespace, expression, arrays):
    with np.errstate(all="ignore"):
        result = eval(expression, {"xp": namespace, **arrays})
    return {**result._asdict()} if hasattr(result, "_asdict") else result


def expected(expression, arrays):
    return on_host(evaluate(strict, expression, {k: strict.asarray(x.copy()) for k, x in arrays.items()}))


def eager(expression, arrays):
    result = evaluate(xp, expression, {k: xp.asarray(x) for k, x in arrays.items()})
    assert not any(type(x) is np.ndarray or isinstance(x, np.generic) for x in trees.flatten(result)[0])
    return on_host(result)


def traced(expression, arrays):
    return run(
        lambda *values: evaluate(xp, expression, dict(zip(arrays, values, strict=True))), *arrays.values()
    )


@pytest.fixture(params=["interpreter", "traced", pytest.param("device", marks=pytest.mark.heavy)])
def actual(request):
    if request.param == "interpreter":
        request.getfixturevalue("interpreted_operations")
    return traced if request.param == "traced" else eager


@pytest.mark.parametrize("part", ["", "linalg", "fft"])
def test_names_and_signatures(part):
    ours, theirs = (getattr(x, part) if part else x for x in (xp, strict))
    names = {x for x in theirs.__all__ if x not in NOT_IN_THE_STANDARD and "strict" not in x}
    names |= {"eig", "eigvals"} if part == "linalg" else set()
    assert set(ours.__all__) == names
    for name in (x for x in names if inspect.isfunction(getattr(theirs, x))):
        signatures = (inspect.signature(getattr(x, name)).parameters.values() for x in (ours, theirs))
        for mine, other in zip(*signatures, strict=True):
            assert (mine.name, mine.kind) == (other.name, other.kind), name
            is_given = other.default is not other.empty and "Undef" not in repr(other.default)
            assert not is_given or mine.default == other.default, name


def test_members():
    wanted = set(dir(strict.asarray(0))) - {"__annotations__", "__buffer__"}
    assert {x for x in wanted if x.startswith("__") or x[0] != "_"} <= set(dir(Array))
    assert xp.asarray(0).__array_namespace__(api_version="2023.12") is xp
    assert xp.__array_api_version__ == strict.__array_api_version__
    with pytest.raises(ValueError, match="api_version"):
        xp.asarray(0).__array_namespace__(api_version="1999.12")


def name_of(dtype):
    return str(dtype).rpartition(".")[2]


def test_promotion_and_limits():
    for first, second in itertools.product(DTYPES, repeat=2):
        ours, theirs = ((getattr(x, first), getattr(x, second)) for x in (xp, strict))
        assert xp.can_cast(*ours) == strict.can_cast(*theirs), ours
        if strict.can_cast(*theirs) or strict.isdtype(theirs[0], "numeric") == (first[:3] == second[-5:-2]):
            try:
                wanted = name_of(strict.result_type(*theirs))
            except TypeError:
                continue
            assert xp.result_type(xp.zeros(1, dtype=ours[0]), ours[1]).name == wanted
    for name in DTYPES[1:]:
        which = "finfo" if name in INEXACT else "iinfo"
        ours, theirs = (vars(getattr(x, which)(getattr(x, name))) for x in (xp, strict))
        assert name_of(ours.pop("dtype")) == name_of(theirs.pop("dtype")) and repr(ours) == repr(theirs)
    assert xp.result_type(xp.float32, 1j) == xp.complex64 and xp.result_type(xp.int8, 1) == xp.int8


def test_the_namespace_describes_its_devices():
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities() == theirs.capabilities()
    assert ours.default_device() in ours.devices()
    for kind in (None, "bool", "integral", "numeric", ("unsigned integer", "complex floating")):
        assert ours.dtypes(kind=kind).keys() == theirs.dtypes(kind=kind).keys()
    assert {k: x.name for k, x in ours.default_dtypes().items()} == {
        k: name_of(x) for k, x in theirs.default_dtypes().items()
    }
    small = device_like("small")
    assert "float64" not in ours.dtypes(device=small)
    made = xp.ones(2, device=small), xp.asarray([0.5], device=small), xp.linspace(0, 1, 3, device=small)
    assert {(x.dtype, x.device) for x in made} == {
        (ours.default_dtypes(device=small)["real floating"], small)
    }


def values_of(dtype):
    if dtype in INEXACT:
        return np.array([0.3, -0.7, 1.5, -2.5, 4.25]) * np.asarray(1 - 0.4j if "complex" in dtype else 1)
    return np.array([1, 0, 3, 2, 5])


def elementwise_expressions():
    for name, function in FUNCTIONS.items():
        yield f"xp.{name}(x, y)" if "x2" in inspect.signature(function).parameters else f"xp.{name}(x)"
    yield from (f"x {x} y" for x in OPERATORS)
    yield from ("-x", "+x", "~x", "abs(x)", "xp.where(x == y, x, y)", "xp.clip(x, y)", "xp.clip(x, 1, 3)")


def check_where_defined(actual, expression, arrays):
    """Whether the standard defines it."""
    try:
        want = expected(expression, arrays)
    except (TypeError, ValueError):
        return False
    assert_same(actual(expression, arrays), want)
    return True


def sweep(actual, expression, pairs, scalars):
    checked = 0
    for first, second in (
        pairs
        if "y" in expression.replace("copysign", "").replace("ply", "")
        else zip(DTYPES, DTYPES, strict=True)
    ):
        x, y = values_of(first).astype(first), values_of(second)[::-1].astype(second)[:, None]
        checked += check_where_defined(actual, expression, {"x": x, "y": y})
    for dtype, number in scalars if expression.endswith((" y", ", y)")) and "where" not in expression else ():
        for spelled in (f"(lambda x, y: {expression})({x})" for x in (f"x, {number}", f"{number}, x")):
            if "clip" not in expression or "(x," in spelled:
                check_where_defined(actual, spelled, {"x": values_of(dtype).astype(dtype)})
    assert checked


@pytest.mark.parametrize("expression", list(elementwise_expressions()))
@pytest.mark.wide
def test_elementwise_dtypes(expression, actual):
    pairs = [
        ("bool", "bool"),
        ("int8", "uint8"),
        ("uint16", "uint64"),
        ("float32", "float64"),
        ("float64", "complex64"),
    ]
    sweep(actual, expression, pairs, [("bool", True), ("int16", 2), ("float32", 1.5), ("float32", 1j)])


@pytest.mark.heavy
@pytest.mark.parametrize("expression", list(elementwise_expressions()))
def test_every_promotion(expression):
    sweep(eager, expression, itertools.product(DTYPES, repeat=2), [])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(name, dtype, actual):
    x = np.array(SPECIAL, dtype)
    arrays = dict(zip("xy", np.meshgrid(x, x), strict=True))
    expression = next(x for x in elementwise_expressions() if x.startswith(f"xp.{name}("))
    try:
        want = expected(expression, arrays)
    except (TypeError, ValueError):
        assert name.startswith(("bitwise", "logical", "imag"))
        return
    got = actual(expression, arrays)
    assert_same(got, want)
    if name not in ("maximum", "minimum", "sign"):  # The standard leaves their zeros' signs open.
        np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


@pytest.mark.parametrize(
    "name",
    ["abs", "acos", "acosh", "asinh", "atanh", "cosh", "exp", "log", "log1p", "sinh", "sqrt", "tanh"],
)
def test_special_complex_values(name, actual):
    arrays = {"x": np.array([complex(a, b) for a in SPECIAL for b in SPECIAL])}
    got, want = (evaluate(f"xp.{name}(x)", arrays) for evaluate in (actual, expected))
    for part in (np.real, np.imag):
        # Beside a NaN, the standard leaves the sign of an infinity open.
        np.testing.assert_allclose(
            *(np.where(np.isnan(want), abs(part(x)), part(x)) for x in (got, want)), atol=1e-14
        )


def test_special_values_of_complex_expm1(actual):
    """They are the standard's, where the reference has NumPy's."""
    inf, nan = np.inf, np.nan
    cases = {
        (-0.0, 0): (0, 0),
        (inf, 0): (inf, 0),
        (-inf, inf): (-1, 0),
        (-inf, nan): (-1, 0),
        (nan, 0): (nan, 0),
    }
    got = actual("xp.expm1(x)", {"x": np.array([complex(*z) for z in cases])})
    np.testing.assert_array_equal(np.stack([got.real, got.imag], 1), list(cases.values()))


RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.normal(size=(2, 3, 4)),
    "v": np.float32([2, np.nan, -1, 2, 0, np.nan]),
    "i": RANDOM.integers(-3, 3, (3, 4), np.int16),
    "k": np.array([2, 0, 1, 1]),
    "z": (RANDOM.normal(size=(3, 4)) + 1j * RANDOM.normal(size=(3, 4))).astype(np.complex64),
    "m": RANDOM.normal(size=(2, 2, 3, 3)),
    "e": np.zeros((0, 3), np.uint8),
    "s": np.array(1.5),
}
CALLS = """
arange(5); arange(1, 2, 0.25); arange(7, 0, -2, dtype=xp.uint8); linspace(0, 1j, 4, endpoint=False)
asarray([[1, 2.5]]); asarray(True); asarray(i, dtype=xp.int32); asarray(x, copy=True); from_dlpack(x)
empty((2, 0)); empty_like(e); eye(2, 3, k=1); eye(2, dtype=xp.bool); full(2, 7); full((), 1j); full_like(i, 3)
ones((2, 1), dtype=xp.int8); ones_like(z); zeros(3); zeros_like(x, dtype=xp.bool); meshgrid(k, k[:2], k[:3])
meshgrid(k, k[:2], indexing="ij"); meshgrid(); tril(x, k=1); triu(i); triu(i > 0, k=-1); astype(x, xp.int32)
astype(v, xp.bool); astype(i, xp.complex128); astype(s, xp.float32); astype(e, xp.int8)
broadcast_arrays(i, k, s); broadcast_to(k, (2, 4)); broadcast_shapes((2, 1), (3,))
isdtype(x.dtype, "numeric"); concat([i, k[None, :]]); concat((x, x), axis=-2); concat([i, k], axis=None)
concat([e, e], axis=1); expand_dims(x, -1); expand_dims(i, axis=(0, 2)); flip(x); flip(x, axis=(0, 2))
flip(s); matrix_transpose(x); moveaxis(x, 0, -1); permute_dims(x, (1, 2, 0)); repeat(i, 2)
repeat(x, k, axis=2); repeat(i, k[:1], axis=0); reshape(x, (-1, 2)); reshape(i.T, (12,), copy=True)
reshape(s, (1, 1)); squeeze(x[:1, :1, :], (0, 1)); roll(x, 5); roll(x, (1, -2), axis=(0, 2))
roll(i, 1, axis=(0, 1)); roll(e, 1, axis=0); roll(s, 1); stack([k, k]); stack((i, i), axis=-1); stack([s, s])
tile(i, (2,)); tile(k, (2, 0, 1)); unstack(i, axis=1); unstack(k); take(x, k - 1, axis=1); take(v, k)
take_along_axis(i, xp.argsort(i)); take(x, k[:0], axis=2); take_along_axis(i, k[None, :], axis=0); all(i)
all(e, axis=0); any(z, axis=1, keepdims=True); any(s); argmax(x, axis=1); argmin(x, keepdims=True); argmax(v)
count_nonzero(i, axis=0); count_nonzero(z); max(v); max(x, axis=(0, 2)); min(i, axis=-1, keepdims=True)
mean(z, axis=0); mean(x, axis=()); mean(x[:0, ...]); prod(i, axis=0); prod(e, axis=0)
prod(x, dtype=xp.float32); sum(i); sum(e); sum(i, dtype=xp.int8); sum(v); std(x, axis=1, correction=1)
var(x, axis=(0, 1), correction=0.5, keepdims=True); var(v); std(s); cumulative_sum(k)
cumulative_sum(i, axis=0, include_initial=True); cumulative_sum(e, axis=0, include_initial=True)
cumulative_prod(x, axis=-2, dtype=xp.float32, include_initial=True); diff(x); diff(i, axis=0, n=2, prepend=i)
diff(k, n=5); diff(k, append=k); sort(v); sort(x, axis=0, descending=True); argsort(i, axis=0)
argsort(i, descending=True); nonzero(i); nonzero(z); nonzero(e); where(i > 0, x, 1.5); where(i > 0, 1, i)
searchsorted(xp.sort(k), i); searchsorted(k, k, side="right", sorter=xp.argsort(k))
searchsorted(xp.sort(k), 1); isin(i, k); isin(k, 1); isin(2, k); unique_all(i); unique_all(v)
unique_counts(v); unique_all(e); unique_inverse(i); unique_inverse(s); sort(xp.unique_values(i))
sort(xp.unique_values(v)); unique_counts(z); matmul(x, x.mT); matmul(k, k); matmul(e.T, e)
tensordot(x, x[0, ...]); tensordot(i, i, axes=([0], [0])); vecdot(z, z); vecdot(x, x, axis=-2)
linalg.matmul(i, k); linalg.tensordot(k, k, axes=0); linalg.vecdot(i, k); linalg.cholesky(m @ m.mT)
linalg.cholesky(m @ m.mT, upper=True); linalg.cross(m, m[0, ...]); linalg.det(m); linalg.diagonal(x, offset=1)
linalg.inv(m); linalg.matrix_norm(m); linalg.matrix_norm(x, ord=1, keepdims=True); linalg.matrix_power(m, 3)
linalg.matrix_power(m, -1); linalg.matrix_transpose(i); linalg.outer(k, k[:2]); linalg.slogdet(m)
linalg.solve(m, x[:, :, :2]); linalg.solve(m, x[0, :, 0]); linalg.trace(i, offset=-1); linalg.vector_norm(x)
linalg.vector_norm(z, axis=0, ord=xp.inf); linalg.vector_norm(x, axis=(0, 2), ord=-1.5)
linalg.eigvalsh(m + m.mT); abs(xp.linalg.eigh(m + m.mT).eigenvectors); linalg.svdvals(x); linalg.pinv(x)
abs(xp.linalg.qr(x.mT).R); abs(xp.linalg.qr(m, mode="complete").Q)
abs(xp.linalg.svd(x, full_matrices=False).Vh); linalg.matrix_rank(m)
linalg.matrix_rank(x, rtol=xp.asarray([0.5, 0.1])); linalg.pinv(m, rtol=0.3); linalg.matrix_norm(x, ord="nuc")
linalg.matrix_norm(z, ord=2)
linalg.slogdet(xp.tile(m, (5, 1, 1, 1))); linalg.inv(m[:0, ...])
linalg.det(m[0, 0, ...]); sort(xp.abs(xp.linalg.eigvals(m)))
sort(xp.abs(xp.linalg.eig(z[:, :3]).eigenvalues)); fft.fft(z, n=6, axis=0); fft.ifft(z, norm="ortho")
fft.fftn(z); fft.ifftn(z, s=(2,), axes=(1,)); fft.rfft(x, axis=1); fft.irfft(z, n=5)
fft.rfftn(x, axes=(0, 2)); fft.irfftn(z, norm="forward"); fft.hfft(z); fft.hfft(z, n=5, norm="forward")
fft.ihfft(x, norm="ortho"); fft.ihfft(x, n=3, axis=0); fft.fftfreq(5, d=0.5)
fft.rfftfreq(4, dtype=xp.float32); fft.fftshift(x); fft.ifftshift(x, axes=1)
"""
CALLS = [f"xp.{x}" for line in CALLS.strip().splitlines() for x in line.split("; ")]


def with_its_cost(expression):
    is_slow = any(
        x in expression for x in ("pinv", "matrix_rank", "nuc", "ord=2", "svd(", "eig(", "eigvals(")
    )
    return pytest.param(expression, marks=[pytest.mark.heavy] * is_slow)


@pytest.mark.parametrize("expression", list(map(with_its_cost, CALLS)))
@pytest.mark.wide
def test_other_functions(expression, actual):
    assert_same(actual(expression, ARRAYS), expected(expression, ARRAYS))


def test_isin_inverts(actual):
    """The reference ignores the option."""
    assert_same(actual("xp.isin(k, 1, invert=True)", ARRAYS), ARRAYS["k"] != 1)


def test_every_function_is_tried():
    tried = " ".join([*CALLS, *elementwise_expressions(), "xp.can_cast( xp.finfo( xp.iinfo( xp.result_type("])
    for prefix, module in {"xp": xp, "xp.linalg": xp.linalg, "xp.fft": xp.fft}.items():
        functions = [x for x in module.__all__ if inspect.isfunction(getattr(module, x))]
        assert [x for x in functions if f"{prefix}.{x}(" not in tried] == []


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "asarray([1], copy=False)",
            "asarray(i, dtype=xp.int8, copy=False)",
        ),
        *("expand_dims(x, 4)", "squeeze(x, 0)", "concat([x, x[0, ...]])", "stack([k, k[:2]])", "zeros(-1)"),
        *("cumulative_sum(x)", "matmul(x, x)", "matmul(s, s)", "nonzero(s)", "matrix_transpose(k)", "max(e)"),
        *(
            "vecdot(i, i.T)",
            "broadcast_to(k, (3,))",
            "take(k, k + 2)",
            "linalg.inv(m * 0)",
            "linalg.outer(i, k)",
        ),
    ],
)
def test_errors(expression, interpreted_operations):
    with pytest.raises((ValueError, IndexError)) as theirs:
        expected(f"xp.{expression}", ARRAYS)
    with pytest.raises(IndexError if isinstance(theirs.value, IndexError) else ValueError):
        eager(f"xp.{expression}", ARRAYS)


def test_a_list_is_no_array():
    with pytest.raises(fusecl.DTypeError, match="asarray"):
        xp.sum([1, 2])


def standardised(x):
    xp = x.__array_namespace__()
    result = xp.zeros(x.shape, dtype=x.dtype, device=x.device)
    result[1:, ...] = (x - xp.mean(x, axis=0))[1:, ...] * xp.arange(x.shape[1], dtype=x.dtype)
    return result


def test_one_function_serves_numpy_arrays_and_traces():
    compiled = fusecl.compile(standardised, dynamic=True)
    for rows in (3, 9):
        x = RANDOM.normal(size=(rows, 4))
        assert_same((compiled(x), standardised(xp.asarray(x))), (standardised(x),) * 2)
    assert compiled.cache_info().traces == 1
    fusecl.testing.assert_matches_numpy(fusecl.grad(lambda x: xp.sum(xp.sin(x))), x)
    fusecl.testing.assert_matches_numpy(lambda x: xp.sin(x) + xp.ones(4), x)
