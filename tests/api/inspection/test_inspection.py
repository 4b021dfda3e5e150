"""`lower` and what it returns, `FUSECL_DUMP` and `profile`."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from harness import assert_same

import fusecl
from fusecl import Spec, compile, nn, to_device
from fusecl.runtime.device import connect

X = np.float32([1, 2, 3, 4])
IMAGE = Spec((1, 8, 6, 6))
FILTERS = np.random.default_rng(0).normal(size=(8, 8, 3, 3)).astype(np.float32)


def block(x):
    y = nn.relu(nn.conv2d(x, FILTERS, padding=1))
    return {"out": nn.conv2d(y, FILTERS, padding=1) + x}


def line_of(text):
    lines, first = inspect.getsourcelines(block)
    return f"test_inspection.py:{first + next(k for k, line in enumerate(lines) if text in line)}"


def test_a_spec_stands_for_an_array():
    compiled = compile(block)
    assert compiled.lower(IMAGE).ir() == compiled.lower(np.zeros(IMAGE.shape, np.float32)).ir()
    assert {Spec(np.array([2, 3]), "f4"), Spec([2, 3])} == {Spec((2, 3), np.float32)}
    assert Spec(2) != Spec(2, np.int8)
    with pytest.raises(fusecl.ArgumentError, match=r"block\.lower"):
        compiled(IMAGE)


@pytest.mark.parametrize("arguments", [(1.5,), ((None, 3),), ((2, -1),), (2, "real"), (2, object)], ids=str)
def test_bad_specs(arguments):
    with pytest.raises(fusecl.Error, match="a Spec"):
        Spec(*arguments)


def test_lower_allocates_nothing():
    before = fusecl.default_device().memory_stats()
    lowered = compile(lambda x: x.astype(np.int8)).lower(Spec((2**20, 2**20)))
    assert lowered.planned_bytes == 5 * 2**40
    assert fusecl.default_device().memory_stats().peak == before.peak


def test_constants_are_counted_apart():
    lowered = compile(lambda x: x * X).lower(X)
    assert (lowered.planned_bytes, lowered.constant_bytes) == (2 * X.nbytes, X.nbytes)


def test_every_stage_has_its_text():
    lowered = compile(block).lower(IMAGE)
    assert lowered.stages[0] == "traced" and lowered.ir() == lowered.ir(lowered.stages[-1])
    assert all(lowered.ir(stage).startswith("graph block(%x: f32[1,8,6,6])") for stage in lowered.stages)
    assert line_of("relu") in lowered.ir("traced")
    assert "fused" not in lowered.ir("traced") and "fused" in lowered.ir("fuse")
    for unknown in ("fusion", 0, []):
        with pytest.raises(fusecl.ArgumentError, match="The stages are traced, prune"):
            lowered.ir(unknown)


def test_all_texts_are_the_same_in_every_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np\nimport fusecl\n"
        "def f(p, x):\n"
        "    y = fusecl.nn.max_pool2d(fusecl.nn.conv2d(x, p['w']), 2).reshape(4, -1)\n"
        "    z = fusecl.fori_loop(0, 3, lambda i, z: np.tanh(z @ z), y @ y.T)\n"
        "    return {'a': fusecl.nn.softmax(z), 'b': np.sort(y), 'c': y.var(), 'd': y[z.argmax(1)]}\n"
        "fusecl.compile(f).lower({'w': fusecl.Spec((4, 8, 3, 3))}, fusecl.Spec((1, 8, 10, 10)))\n"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed, "FUSECL_DUMP": str(tmp_path / seed)}
        subprocess.run([sys.executable, script], env=environment, check=True)
    first, second = ({x.name: x.read_text() for x in (tmp_path / seed).glob("*/*")} for seed in "12")
    assert first == second and "00-traced.ir" in first


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_each_kernel_builds_by_itself():
    kernels = compile(lambda x: np.sort(x // 3)).lower(Spec(8, np.int32)).kernels
    assert "floor_divide" in kernels[0].operations
    for kernel in kernels:
        program = cl.Program(connect(fusecl.default_device()).context, kernel.source).build(
            ["-w"], cache_dir=False
        )
        assert program.kernel_names == kernel.name
        assert all(n % group == 0 for n, group in zip(kernel.global_size, kernel.local_size, strict=True))


def test_the_execution_graph_is_in_run_order():
    steps = compile(block, layout="b_fs_yx_fsv4", disable="fold_reorders").lower(IMAGE).exec_graph()
    assert [(x.type, x.names, x.layout) for x in steps] == [
        ("Input", ("x",), "NCHW"),
        ("Reorder", (), "b_fs_yx_fsv4"),
        ("Conv_Activ", (), "b_fs_yx_fsv4"),
        ("Conv", (), "b_fs_yx_fsv4"),
        ("Reorder", ("out",), "NCHW"),
        ("Output", ("out",), "NCHW"),
    ]
    assert (steps[2].operations, steps[2].source) == (("conv", "maximum"), line_of("relu"))


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda x: np.exp(x) + 1, "Eltwise"),
        (lambda x: x.sum(1), "Reduce"),
        (lambda x: x.cumsum(1), "Scan"),
        (lambda x: x.argsort(), "Sort"),
        (lambda x: x @ x + 1, "MatMul"),
        (lambda x: np.tanh(x @ x), "MatMul_Activ"),
        (lambda x: fusecl.fori_loop(0, 5, lambda _, y: y.T + 1, x), "Loop"),
        (lambda x: fusecl.while_loop(lambda y: y.sum() < 9, lambda y: y.T + 1, x), "While"),
        (lambda x: fusecl.cond(x.sum() > 0, lambda y: y @ y, np.exp, x), "If"),
    ],
)
def test_step_types(function, kind):
    lowered = compile(function).lower(Spec((64, 64)))
    (step,) = (x for x in lowered.exec_graph() if x.type == kind)
    assert step.layout == ("C" if kind == "Reduce" else "NC")
    assert f"<b>{kind}</b>" in lowered.dot()


def test_explain_gives_a_reason_and_a_line_for_each_buffer_and_reorder():
    text = compile(block, layout="NHWC", disable="fold_reorders").lower(IMAGE).explain()
    assert f"{{NHWC}} at {line_of('relu')} has a buffer, because it ends the kernel of a conv" in text
    assert "from NCHW to NHWC, because the operation that reads it wants that layout" in text
    assert f"from NHWC to NCHW at {line_of('return')}, because the caller gets it in that layout" in text
    assert text.count("has a buffer") == 4 and text.endswith("it is a result (out)\n")
    assert "reorder() asks" in compile(lambda x: fusecl.reorder(x + 1, "yxfb")).lower(IMAGE).explain()


def test_explain_does_not_blame_the_caller_for_an_operands_reorder():
    compiled = compile(lambda a, b: a + b, disable="fold_reorders")
    zeros = np.zeros((2, 8, 6, 6), np.float32)
    text = compiled.lower(to_device(zeros, layout="NHWC"), to_device(zeros, layout="yxfb")).explain()
    assert "from yxfb to NHWC, because the operation" in text and "caller" not in text


def test_a_function_without_kernels_can_be_inspected():
    compiled = compile(lambda x: x[1:])
    assert (compiled.lower(X).kernels, compiled.lower(X).explain()) == ([], "no kernel runs\n")
    assert compiled.profile(X).seconds == 0


@pytest.mark.parametrize(
    "name", ["plain", "../../up", "/root", "<lambda>", "", "a\nb\0", "é" * 300, "\udc80"], ids=ascii
)
def test_a_dump_stays_in_its_folder(tmp_path, monkeypatch, name):
    def function(x):
        return x + 1

    renamed = type("Callable", (), {"__call__": staticmethod(function)})()
    renamed.__name__ = name
    monkeypatch.setenv("FUSECL_DUMP", str(tmp_path / "a" / "dump"))
    lowered = compile(renamed).lower(X)
    (folder,) = {path.parent for path in tmp_path.rglob("*") if path.is_file()}
    assert folder.parent == tmp_path / "a" / "dump" and folder.name[0].isalnum()
    assert len(list(folder.glob("*.ir"))) == len(lowered.stages)
    assert (folder / f"{lowered.kernels[0].name}.cl").read_text() == lowered.kernels[0].source


def test_each_signature_of_a_call_has_its_own_dump(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSECL_DUMP", str(tmp_path))
    compiled = compile(np.negative)
    assert_same((compiled(X), compiled(X[:2])), (-X, -X[:2]))
    assert len(list(tmp_path.glob("negative-*/00-traced.ir"))) == 2


def test_a_dump_that_cannot_be_written_names_the_variable(monkeypatch):
    monkeypatch.setenv("FUSECL_DUMP", __file__)
    with pytest.raises(fusecl.ArgumentError, match="FUSECL_DUMP"):
        compile(np.negative).lower(X)


def test_profile_gives_rates_and_changes_no_argument():
    def accumulate(total, a):
        total += a @ weights

    total, a, weights = (
        np.zeros((64, 64), np.float32),
        *np.random.default_rng(0).random((2, 64, 64), np.float32),
    )
    for arguments in ((total, a), to_device((total, a))):
        profile = compile(accumulate).profile(*arguments)
        (product,) = (kernel for kernel in profile if "matmul" in kernel.operations)
        assert product.gflops * 1e9 * product.seconds == pytest.approx(2 * 64**3, rel=0.05)
        assert product.gbps * 1e9 * product.seconds >= 2.99 * a.nbytes
        assert not np.asarray(arguments[0]).any()
        assert product.name in str(profile) and "GFLOP/s" in str(profile)


def test_profile_counts_the_launches_in_a_loop():
    compiled = compile(lambda x: fusecl.fori_loop(0, 7, lambda _, y: np.tanh(y @ y), x))
    assert [x.launches for x in compiled.profile(np.eye(32, dtype="f4")) if "matmul" in x.operations] == [7]


def test_rates_count_the_call_and_not_the_bounds_of_its_plan():
    x = np.ones((70, 300), np.float32)
    (kernel,) = fusecl.compile(np.negative, dynamic=True).profile(x)
    assert kernel.gbps * 1e9 * kernel.seconds == pytest.approx(2 * x.nbytes)


def test_a_loop_whose_count_the_data_decide_claims_no_rate():
    def ragged_sums(values, ends):
        total = 0.0
        for k in range(ends[0], ends[1]):
            total = total * 0.5 + values[k]
        return total

    profile = compile(ragged_sums).profile(np.ones(10**6), np.array([2, 5]))
    assert [kernel.gflops for kernel in profile if "for" in kernel.operations] == [0]
