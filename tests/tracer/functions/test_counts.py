"""Functions of arrays whose length the data decide, at the lengths where NumPy's own code branches."""

import warnings

import numpy as np
import pytest
from fuzz.program import execute
from harness import assert_same
from padding import Interpreted

from fusecl import OutOfMemoryError, UnsupportedError, callback, compile, cond

PROGRAM = """import numpy as np
from fusecl import fori_loop, grad
def program(x, keep):
    at = np.flatnonzero(keep)
    v, m, r = x[at], np.outer(x, x[:3])[at], x.copy()
    {}
"""
ON_THE_DEVICE = [
    "b = v > 0; np.add.at(b, at // 2, 1); np.power.at(v, at // 2, 2); return b, v",
    "np.putmask(r, x > 0, v); np.put(x, [1, 2, 3], v); return r, np.resize(v, 7), np.array_equal(v, x[:2])",
    "return np.insert(x, at[::-1], v), np.insert(v, len(v), 5), np.digitize(x, np.sort(v))",
    "return np.gradient(v), np.quantile(v, 0.25)",
    "return np.fft.rfft(v * np.hamming(len(v))), np.fft.rfftfreq(len(v), 0.5)",
]
STATEMENTS = [
    *ON_THE_DEVICE,
    "np.putmask(v, v > 0, x); np.put(r, at, v); return v, r, np.resize(x, len(v)), np.tile(x, len(v))",
    "np.place(r, x > 99, v); return r",
    "np.place(r, x > 0, v); return r",
    "return np.resize(x, len(v) - 1)",
    "return np.array_equal(v, v[v > 0]), np.array_equal(m, m[:, :2]), np.array_equal(m, v)",
    "return np.percentile(m, [10, 50], 0)",
    "return np.median(v), np.nanquantile(v, 0.5), np.quantile(m, 0.5, 1), np.average(m, 1, m * m + 1)",
    "return np.average(v, weights=at + 1)",
    "return np.gradient(v, edge_order=2), np.gradient(m, at * at, axis=0, edge_order=2)",
    "return np.insert(v, 0, v), np.insert(v, slice(0, None, 2), 9), np.insert(m, -1, v, 1)",
    "return np.insert(m, 1, x[:3], 0), np.insert(v, [0, -1, 0], [1, 2, 3]), np.insert(x, at[0], v)",
    "return np.digitize(x, np.sort(v)[::-1], True)",
    "return np.squeeze(m, 0) + 1",
    "r = m.squeeze(); r += 1; x += r.ndim; return m, np.squeeze(np.argwhere(v > 2)), np.squeeze(v)",
    "return np.squeeze(np.bincount(at * 300)), np.bincount(np.squeeze(at).reshape(-1) * 99)",
    "return np.fft.fft2(m), np.fft.ifft(v, norm='ortho'), np.fft.fftshift(np.fft.fftfreq(len(v)))",
    "return np.fft.irfft(v + 2j * v[::-1]), np.fft.irfft(x, len(v))",
    "return np.fft.rfft(v, 4), np.fft.fft(v, 2 * len(v) + 1), np.fft.irfft(np.append(v, 1), 7)",
    "return grad(lambda y: (np.fft.irfft(np.fft.rfft(y[at]) ** 2, len(at)) ** 2).sum())(x)",
    "return [f(len(v) - 1) + 1 for f in (np.hanning, np.hamming, np.blackman, np.bartlett)]",
    "return np.pad(v, 4, 'reflect'), np.pad(m, 2, 'wrap'), np.pad(v, (0, 3), 'symmetric')",
    "return np.pad(m, {0: (1, len(v))}), np.pad(m, {0: len(v), -1: (0, 2)})",
    "return np.pad(v, (0, 4 - len(v))), np.pad(m, [(len(v), 1), np.array([0, 2])]), np.pad(x, keep.sum())",
    "return np.sort(x[:0][at[at > 2]]), m[:, :0][:, np.arange(6)[x > 9]]",
    "return np.broadcast_to(x[:1], (len(v) - 2, 1)) + 0",
    "return np.linspace(0, 1, len(v) - 2)",
    "return np.vander(x, len(v) - 1)",
    "w = x[keep]; return np.split(x, [len(v)]), np.c_[w, w], np.r_[w, 1], np.split(v, 2)",
    "w = x[keep]; return np.sort(w), w.std(ddof=1), w.argmax(), np.ones_like(w)",
    "d = np.outer(v, x); np.fill_diagonal(d, 0); return d",
    "return fori_loop(0, 3, lambda _, u: u + x[np.flatnonzero(keep * 2)], v)",
    "return np.lib.stride_tricks.sliding_window_view(v, 3).sum(1)",
    "return [f(v, x[:4], mode) for f in (np.convolve, np.correlate) for mode in ('same', 'valid', 'full')]",
    "return np.int64(3)[np.int64(3) > keep.sum()]",
]


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    monkeypatch.setattr("fusecl.passes.sizes.bounds._ROOMY", 2**11)


def check_every_count(statement, **options):
    function = execute(PROGRAM.format(statement))["program"]
    compiled, x = compile(function, **options), np.array([3.0, -1, 4, 2, -5, 9])
    for count in (6, 0, 1, 2, 3, 4):
        keep = np.arange(6) < count
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = function(theirs := x.copy(), keep)
        except (ValueError, IndexError, ZeroDivisionError) as error:
            with pytest.raises(type(error)):
                compiled(x.copy(), keep)
        else:
            assert_same((compiled(ours := x.copy(), keep), ours), (expected, theirs))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_every_count(interpreted, statement, dynamic):
    check_every_count(statement, dynamic=dynamic)


@pytest.mark.parametrize("statement", ON_THE_DEVICE)
def test_on_the_device(statement):
    check_every_count(statement)


@pytest.mark.parametrize(
    "expression", ["np.quantile(e, 0.5)", "np.percentile(e, [5], 0)", "np.insert(v, idx + 3, 0)"]
)
def test_what_numpy_refuses(cases, expression):
    cases.refused(expression)


def test_insertion_at_traced_places(cases):
    cases.sweep(
        "np.insert(v, idx, w), np.insert(m, idx[0], u, 1), np.insert(m, -idx, v, 0)", ("?", "i1", "c8")
    )


def test_each_rank_of_a_squeezed_count_is_traced_once():
    def places(x):
        return np.argwhere(x > 0).squeeze()

    compiled = compile(places, dynamic=True)
    for x in map(np.array, ([1, 0, 1], [0, 1, 0], [0, 0, 0], [0, 0, 1], [1, 1, 0, 0], [0, 0, 0, 1, 0])):
        assert_same(compiled(x), places(x))
    assert compiled.cache_info() == (2, 2)


def test_a_squeezed_count_may_have_to_be_a_number(interpreted):
    def picked(x, y):
        first, second = x[x > 0].squeeze(), y[y > 0].squeeze()
        return float(first) + float(second)

    compiled, one, two = compile(picked), np.array([-1.0, 2]), np.array([1.0, 2])
    assert compiled(one, one) == 4
    with pytest.raises(TypeError, match=r"test_counts\.py"):
        compiled(one, two)
    assert compiled(one, one[::-1] * 2) == 6


def test_a_chain_of_broadcasts_has_a_short_length(interpreted):
    def chain(x):
        total = np.sort(x[x > 0])
        for least in (1, 2, 3, 4, 5, 6, 1, 2, 3):
            total = total + np.sort(x[x > least])
        return total, len(total.shape[0].formula.symbols)

    assert_same(compile(chain)(np.array([7.0, 0, 8])), (np.array([70.0, 80]), 14))


def test_slices_of_one_length_are_known_to_agree():
    def second_differences(x):
        v = np.sort(x[x > 0])
        return np.diff(v)[1:] - v[1:-1] + v[2:] - v[:-2]

    assert not compile(second_differences).lower(np.ones(9))._traced.checks


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.wide
def test_products_of_counts_take_the_memory_that_they_need(dynamic):
    def tables(labels, calls):
        calls += 1
        kinds = np.unique(labels)
        return np.outer(kinds, kinds), (labels[:9000, None] == kinds).T, len(kinds)

    compiled, calls = compile(tables, dynamic=dynamic), np.zeros(1)
    for kinds in (3, 700, 5):
        labels = np.arange(300_000, dtype=np.int32) % kinds
        assert_same(compiled(labels, calls), tables(labels, 0))
    assert calls == 3 and compiled.lower(labels, calls).planned_bytes < 2**27


@pytest.mark.parametrize("distinct", [np.unique, np.bincount])
def test_a_product_of_many_counts_starts_small(interpreted, distinct):
    def table(labels):
        a, b, c, d = map(distinct, labels)
        return np.multiply.outer(np.outer(a, b), np.outer(c, d))

    compiled, labels = compile(table), np.arange(900) % np.array([[2], [3], [70], [4]])
    assert compiled.lower(labels).planned_bytes < 2**26
    assert_same(compiled(labels), table(labels))


def test_rooms_that_one_call_needed_do_not_burden_another(interpreted):
    def table(a, b, x):
        return np.outer(np.bincount(a), np.bincount(b))[..., None] * x

    compiled, few, many = compile(table, dynamic=True), np.array([1, 0]), np.array([40_000, 0])
    for args in (many, few, np.ones(2)), (few, many, np.ones(2)), (few, few, np.ones(3000)):
        assert_same(compiled(*args), table(*args))
        assert compiled.lower(*args).planned_bytes < 2**26


def test_a_product_of_counts_that_has_no_room_is_a_clear_error():
    def total(x):
        def cube(y):
            return np.sort(y[y > 0][:, None, None] * y[y > 1][:, None] * y[y > 2], None)[::2].sum()

        return cond(x[0] > 0, cube, np.sum, x)

    compiled = compile(total)
    with pytest.raises(OutOfMemoryError):
        compiled(np.ones(20_000))
    assert_same(compiled(x := np.arange(1.0, 6)), total(x))


@pytest.mark.wide
def test_a_product_of_counts_may_stand_beside_a_callback():
    seen = []

    def table(x):
        callback(seen.append, x.sum())
        return np.outer(kinds := np.unique(x), kinds)

    assert compile(table)(np.arange(2100, dtype=np.int16) % 2).tolist() == [[0, 0], [0, 1]]
    assert seen == [1050]


@pytest.mark.wide
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_transforms_of_counts_share_one_plan(dtype):
    compiled, x = compile(lambda x, least: np.fft.fft(x[x > least])), np.random.default_rng(0).random(70_000)
    for least in (0.0, 0.3, 0.999):
        actual, expected = compiled(y := x.astype(dtype), least), np.fft.fft(y[y > least].astype("f8"))
        assert np.linalg.norm(actual - expected) < 8 * np.finfo(dtype).eps * np.linalg.norm(expected)
    assert compiled.cache_info() == (1, 1)


@pytest.mark.parametrize(
    "indices",
    [
        lambda a: np.nonzero(a)[1],
        np.argwhere,
        lambda a: np.unravel_index(a[0], (3, 4))[1],
        lambda a: np.unravel_index(a, (3, 4))[1],
    ],
)
def test_a_write_to_flattened_coordinates_never_reaches_them(indices, monkeypatch):
    def program(a):
        flat = (found := indices(a)).ravel()
        flat += 100
        return found, flat

    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    a = np.arange(12).reshape(3, 4)
    try:
        assert_same(compile(program)(a), program(a))
    except UnsupportedError as error:
        # NumPy makes a view if there is just one, which only the data can tell.
        assert "may or may not" in str(error) and len(indices(a)) == np.count_nonzero(a)
