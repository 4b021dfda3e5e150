"""A model that was run before starts from the disk. A new load stands for a new process."""

import dataclasses
import gc
import json
import pickle

import child_process
import numpy as np
import onnx
import pytest

import fusecl
from fusecl.runtime import disk_cache, threads
from fusecl.runtime.device import Device, connect
from fusecl.stored import catalogue, encoding

LAYER = """(float[n, 8] x, int64[n] rows) => (float[n, 8] y, float[n, 8] picked) {
    product = MatMul(x, w)
    y = Relu(product)
    picked = Gather(w, rows)
}"""
WEIGHT = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def saved(tmp_path):
    def save(graph=LAYER, is_external=False, **weights):
        proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> main {graph}')
        weights = weights or ({"w": WEIGHT} if graph is LAYER else {})
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
        (tmp_path / "weights").unlink(missing_ok=True)
        apart = {"save_as_external_data": is_external, "location": "weights", "size_threshold": 0}
        onnx.save(proto, tmp_path / "model.onnx", **apart)
        return tmp_path / "model.onnx"

    return save


def inputs(n):
    return np.linspace(-1, 1, 8 * n, dtype=np.float32).reshape(n, 8), np.arange(n) % 8


def traces(path, *calls, **options):
    """Checks the calls on a newly loaded model."""
    gc.collect()  # Else the device may still hold the weights.
    model = fusecl.load_model(path)
    compiled = fusecl.compile(model, **options)
    for arguments in calls:
        got, wanted = compiled(*arguments), model(*map(np.asarray, arguments))
        assert list(got) == list(options.get("outputs", wanted))
        for name, x in got.items():
            assert (x.dtype, type(x)) == (wanted[name].dtype, type(arguments[0]))
            np.testing.assert_allclose(np.asarray(x), wanted[name], 1e-5, 1e-6, strict=True)
    return compiled.cache_info().traces


def test_a_new_process_does_not_trace_and_still_checks_indices(saved):
    path = saved()
    assert traces(path, inputs(3)) == 1
    printed = child_process.run(f"""
import sys, numpy as np, fusecl
compiled = fusecl.compile(fusecl.load_model({str(path)!r}))
x = np.ones((3, 8), np.float32)
print(compiled(x, np.arange(3))["y"][0].tolist())
try:
    compiled(x, np.arange(3) + 6)
except IndexError as error:
    print(error)
print(compiled.cache_info(), bool({{"onnx", "fusecl.codegen.program"}} & sys.modules.keys()))
""").splitlines()
    np.testing.assert_allclose(json.loads(printed[0]), np.maximum(WEIGHT.sum(0), 0), 1e-5)
    assert "Gather node 'picked'" in printed[1] and printed[2] == "CacheInfo(traces=0, builds=1) False"


def test_a_plan_with_run_time_sizes_serves_shapes_that_were_never_seen(saved):
    path = saved()
    assert traces(path, inputs(3), inputs(5)) == 2
    assert traces(path, inputs(40), inputs(3), inputs(1), inputs(7)) == 0
    assert traces(path, inputs(40), inputs(0)) == 1
    with pytest.raises(fusecl.ShapeError, match="n is 4 in input 'x', but 6"):
        fusecl.compile(fusecl.load_model(path))(inputs(4)[0], inputs(6)[1])


@pytest.mark.parametrize("is_external", [False, True])
def test_other_weights_under_the_same_name_are_another_model(saved, is_external):
    assert [traces(saved(LAYER, is_external, w=w), inputs(3)) for w in (WEIGHT, -WEIGHT, WEIGHT)] == [1, 1, 0]


def test_options_and_the_place_of_the_arguments_have_plans_of_their_own(saved):
    path, resident = saved(), tuple(map(fusecl.to_device, inputs(3)))
    for expected in (1, 0):
        assert traces(path, inputs(3)) == traces(path, resident) == expected
        assert traces(path, inputs(3), outputs=["picked"]) == expected


def test_another_fusecl_traces_again(saved, monkeypatch):
    path = saved()
    assert traces(path, inputs(3)) == 1
    monkeypatch.setattr(catalogue, "release", lambda: "another")
    assert traces(path, inputs(3)) == 1


def test_each_value_of_a_static_input_has_its_plan(saved):
    path = saved("(float[6] x, int64[2] shape) => (float[a, b] y) { z = Neg(x) y = Reshape(z, shape) }")
    calls = [(np.arange(6, dtype=np.float32), np.array(shape)) for shape in ((2, 3), (3, 2))]
    assert [traces(path, calls[0]), traces(path, *calls), traces(path, *calls[::-1])] == [1, 1, 0]


def test_a_stored_plan_that_is_outgrown_is_followed_by_one_with_more_room(saved):
    path = saved("""(int64[100] x) => (int64[n] y) <int64 zero = {0}, int64 one = {1}> {
        most = ReduceMax<keepdims = 0>(x)
        y = Range(zero, most, one)
    }""")
    short, long = ((np.full(100, n),) for n in (5, 3_000_000))
    assert [traces(path, short), traces(path, short, long), traces(path, long, short)] == [1, 1, 0]


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:-1] + bytes([x[-1] ^ 1]), None])
def test_a_damaged_or_missing_file_costs_one_trace(saved, damage):
    path = saved()
    assert traces(path, inputs(3)) == 1
    files = [*disk_cache.entries(disk_cache.PLANS), *disk_cache.entries(disk_cache.WEIGHTS)]
    counts = []
    for file in files:
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
        counts.append((traces(path, inputs(3)), traces(path, inputs(3))))
    # The file with the model's inputs and outputs costs only its parsing.
    assert len(files) >= 4 and sorted(counts) == [(0, 0), *[(1, 0)] * (len(files) - 1)]


def test_a_model_that_is_not_parsed_yet_is_the_same_and_needs_its_file_no_more(saved):
    path = saved()
    first, second = fusecl.load_model(path), fusecl.load_model(path)
    path.unlink()
    copy = pickle.loads(pickle.dumps(second))
    assert (copy.inputs, copy.outputs, repr(copy)) == (first.inputs, first.outputs, repr(first))
    np.testing.assert_equal(copy(*inputs(3)), first(*inputs(3)))


def test_a_restored_model_can_be_looked_at(saved):
    path = saved()
    assert traces(path, inputs(3)) == 1
    compiled = fusecl.compile(fusecl.load_model(path))
    assert len(compiled.profile(*inputs(3))) and compiled.cache_info().traces == 0
    assert "matmul" in compiled.lower(*inputs(3)).ir()


def test_the_files_say_their_format_and_make_only_listed_classes(saved):
    traces(saved(), inputs(3))
    for shelf, header in (
        (disk_cache.PLANS, b"fusecl plan 1\n"),
        (disk_cache.WEIGHTS, b"fusecl weights 1\n"),
    ):
        assert {x.read_bytes()[: len(header)] for x in disk_cache.entries(shelf)} == {header}
    with pytest.raises(KeyError):
        encoding.loads(b'["print", "text"]')
    with pytest.raises(encoding.NotStorable):
        encoding.dumps([print])


@pytest.mark.parametrize("seed", ["", "<seed = 1.0>"])
def test_a_stored_model_draws_anew_and_repeats_from_a_seed(saved, seed):
    path = saved(f"(float[64] x) => (float[64] y) {{ z = RandomNormalLike{seed}(x) y = Add(x, z) }}")
    runs, counts = [], []
    for _ in range(2):
        compiled = fusecl.compile(fusecl.load_model(path))
        np.random.seed(3)
        runs.append([compiled(np.zeros(64, np.float32))["y"] for _ in range(2)])
        counts.append(compiled.cache_info().traces)
    np.testing.assert_array_equal(*runs)
    assert bool(counts[1]) == bool(seed) and not np.array_equal(*runs[1])


def test_a_number_and_an_array_that_change_places_are_another_call(saved):
    path = saved("(int64 a, int64 b) => (int64 y) { y = Sub(a, b) }")
    assert fusecl.compile(fusecl.load_model(path))(3, np.array(10))["y"] == -7
    assert fusecl.compile(fusecl.load_model(path))(np.array(10), 3)["y"] == 7


def test_a_cut_model_does_not_take_the_inputs_that_it_has_dropped(saved):
    path, x = saved("(float[3] a, float[3] b) => (float[3] y) { y = Neg(b) }"), np.ones(3, np.float32)
    assert traces(path, (x, x)) == 1
    with pytest.raises(fusecl.ArgumentError, match="2 inputs are given"):
        fusecl.compile(fusecl.load_model(path, "y"))(x, x)


def test_a_plan_is_found_whichever_call_came_first(saved):
    path = saved("(float[n] x, int64 k) => (float[n] y) { f = Cast<to = 1>(k) y = Sub(x, f) }")
    calls = (np.ones(0, np.float32), 2), (np.ones(3, np.float32), 5)
    assert [traces(path, *calls, dynamic=False), traces(path, *calls[::-1], dynamic=False)] == [2, 0]


def test_a_call_that_outgrows_each_stored_plan_along_another_axis_gets_a_new_one(saved):
    path = saved("""(int64[100] p, int64[100] q) => (int64[n] y, int64[m] z) <int64 o = {0}, int64 i = {1}> {
        a = ReduceMax<keepdims = 0>(p)  y = Range(o, a, i)
        b = ReduceMax<keepdims = 0>(q)  z = Range(o, b, i)
    }""")
    short, long = np.full(100, 5), np.full(100, 3_000_000)
    assert [traces(path, x) for x in ((long, short), (short, long), (long, long))] == [1, 1, 1]


def test_files_are_read_by_a_thread_that_outlives_the_main_one(monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    assert threads.mapped(abs, [-1, -2]) == [1, 2]


def test_a_plan_is_stored_for_the_device_that_it_was_built_for(saved, monkeypatch):
    path, first = saved(), fusecl.default_device()
    compiled = fusecl.compile(fusecl.load_model(path), dynamic=False)
    compiled(*inputs(3))
    with monkeypatch.context() as patch:
        other = Device(first._device, dataclasses.replace(first._target, compute_units=999))
        patch.setattr("fusecl.compiled.choose_device", lambda _: other)
        compiled(*inputs(5))
    assert traces(path, inputs(5), dynamic=False) == 1


def test_a_plan_with_more_room_than_the_device_now_has_is_built_again(saved, monkeypatch):
    path = saved()
    assert traces(path, inputs(3), dynamic=True) == 1
    monkeypatch.setattr(connect(fusecl.default_device()).pool, "largest", 2**18)
    assert traces(path, inputs(3), dynamic=True) == 1
