"""Scatters whose elements meet, shared among many work-items."""

import numpy as np
import pytest
from harness import assert_same
from stages import AVX2, GPU, check_stages
from targets import device_like
from thresholds import around, set_threshold, threshold

import fusecl

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
heavy = pytest.mark.heavy
UFUNCS = ["add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"]


def whole(shape, dtype, low=-3, high=9):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def check(function, *args, device="gpu", **options):
    assert_same(fusecl.compile(function, device=device_like(device), **options)(*args), function(*args))


def fewest_work_items(function, *args):
    kernels = fusecl.compile(function, device=device_like("gpu")).lower(*args).kernels
    return min(x.global_size[0] for x in kernels if any(op.startswith("scatter") for op in x.operations))


def assigned(base, at, values):
    result = base.copy()
    result[at] = values
    return result


def in_columns(base, at, values):
    result = base.copy()
    result[:, at] = values
    return result


def along_rows(base, at, values):
    result = base.copy()
    np.put_along_axis(result, at, values, 1)
    return result


def merged_by(name):
    def merged(base, at, values):
        result = base.copy()
        getattr(np, name).at(result, at, values)
        return result

    return merged


def operands(base, at, values, dtype="f4"):
    extent = base[-1] if len(at) > 1 or values[:1] not in ((), at) else base[0]
    return whole(base, dtype), whole(at, "i8", -extent, extent), whole(values, dtype, high=99)


ASSIGNMENTS = {
    "few places": (assigned, (7,), (3001,), (3001,)),
    "dense": (assigned, (3000,), (3001,), (3001,)),
    "sparse": (assigned, (9000,), (3001,), (3001,)),
    "one value": (assigned, (3000,), (3001,), ()),
    "rows": (assigned, (500, 5), (3001,), (3001, 5)),
    "one value a row": (assigned, (500, 5), (3001,), (3001, 1)),
    "columns": (in_columns, (3, 500), (3001,), (3, 3001)),
    "along rows": (along_rows, (3, 4000), (3, 1500), (3, 1500)),
}


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_the_last_write_wins(name):
    function, *shapes = ASSIGNMENTS[name]
    check_stages(function, *operands(*shapes, "c8"), target=GPU)
    assert fewest_work_items(function, *operands(*shapes)) > 1000


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[heavy] * (x not in ("dense", "rows"))) for x in ASSIGNMENTS]
)
def test_the_last_write_wins_on_the_device(name):
    function, *shapes = ASSIGNMENTS[name]
    check(function, *operands(*shapes))


@pytest.mark.parametrize("name", ["add", "maximum", "bitwise_xor"])
@pytest.mark.parametrize("target", [GPU, AVX2], ids=["gpu", "cpu"])
def test_private_bins(monkeypatch, name, target):
    set_threshold(monkeypatch, "_SHORTEST_CPU_SHARE", 300)
    for length in (*around(threshold("_MOST_IN_ORDER")), 4096):
        check_stages(merged_by(name), *operands((7,), (length,), (length,), "i2"), target=target)
    check_stages(merged_by(name), *operands((7, 3), (2001,), (2001, 3), "?"), target=target)


def check_merging(name, dtype, bins, device="gpu"):
    base, at, values = operands((bins,), (2003,), (2003,), dtype)
    if name == "multiply":
        values = np.where(values == 5, 2, np.where(values % 2, -1, 1)).astype(dtype)
    elif values.dtype.kind == "f":
        values = values % 4
        values[5], base[1] = np.nan, np.inf
    elif values.dtype.kind != "b":
        values = values * np.array(0x1234567812345679).astype(dtype)
    check(merged_by(name), base, at, values, device=device)


@pytest.mark.parametrize(
    ("name", "dtype"), [("add", "f4"), ("maximum", "f8"), ("bitwise_or", "i8"), ("multiply", "i4")]
)
def test_each_kind_of_atomic(name, dtype):
    check_merging(name, dtype, 500)
    assert fewest_work_items(merged_by(name), *operands((500,), (2003,), (2003,), dtype)) > 1000


@heavy
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc_and_dtype(name, dtype):
    if not (name.startswith("bitwise") and dtype[0] == "f"):
        check_merging(name, dtype, 20 if len(name) % 2 else 500)


@pytest.mark.parametrize(
    "device", ["gpu", pytest.param("small", marks=heavy), pytest.param("native", marks=heavy)]
)
def test_run_time_sizes_and_indices_out_of_range(device):
    def both(base, at, values):
        return assigned(base, at, values), merged_by("add")(base, at, values)

    compiled = fusecl.compile(both, device=device_like(device), dynamic=True)
    for bins, length in (900, 3001), (5, 2000), (700, 2):
        args = operands((bins,), (length,), (length,))
        assert_same(compiled(*args), both(*args))
    with pytest.raises(IndexError):
        compiled(args[0], args[1] + 1400, args[2])


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=heavy), pytest.param("i8", marks=heavy)])
@pytest.mark.parametrize("device", ["native", pytest.param("gpu", marks=heavy)])
def test_histograms_count_values_beside_their_edges(device, dtype):
    edges = np.histogram_bin_edges(np.zeros(0, dtype), 37, (-300.1, 700.7))
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [-1e9, 1e9]]
    x = np.resize(np.concatenate(near).astype(dtype), 200_003)
    check(lambda x: (np.histogram(x, 37, (-300.1, 700.7))[0], np.histogram(x[:111], 1)[0]), x, device=device)


@pytest.mark.parametrize("target", [AVX2, GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_many_subtractions_share_bins(target, dtype):
    check_stages(merged_by("subtract"), *operands((3,), (140_000,), (140_000,), dtype), target=target)
