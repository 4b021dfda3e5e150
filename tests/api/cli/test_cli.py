"""The `fusecl` command."""

import io
import json
import re
import subprocess
import sys
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_same

import fusecl
from fusecl import tuning
from fusecl.cli import commands, main
from fusecl.runtime import device, disk_cache, tuning_file

X, B = np.float32([[1, 2], [-3, 4]]), np.float32([[1, 1, 1], [0, 0, 0]])
RESULTS = {"y": np.float32([[2, 3, 0], [0, 4, 0]]), "file": -X}
MODELS = {
    "net": """(float[batch, 2] x, float[batch, 3] b) => (float[batch, 3] y, float[batch, 2] file)
        <float[2, 3] w = {1, 0, -1, 0, 1, -1}>
        { p = MatMul(x, w) s = Add(p, b) y = Relu(s) file = Neg(x) }""",
    "reshape": "(float[?, 2] x, int64[1] to) => (float[?] y) { r = Reshape(x, to) y = Neg(r) }",
    "odd": "(float[2] x) => (int64[1, ?] y) { u = Neg(x) y = StringNormalizer(u) }",
    "list": "(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }",
    "cycle": "(float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }",
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in MODELS.items():
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {name} {text}'), f"{name}.onnx"
        )
    for name, array in {"x": X, "b": B, "to": np.int64([4]), "wide": X.astype(np.float64), "a=b": X}.items():
        np.save(name, array)
    np.savez_compressed("both", b=B.astype(">f4"), x=np.asfortranarray(X))


@pytest.fixture
def command(capsys):
    def output_of(line):
        assert main(line.split()) == 0
        out, err = capsys.readouterr()
        assert not err
        return json.loads(out) if "--json" in line else out

    return output_of


@pytest.fixture
def failure(capsys):
    def message_of(line):
        before = set(Path().iterdir())
        assert main(line.split()) == 1
        out, err = capsys.readouterr()
        assert not out and err.startswith("fusecl: error: ") and err.count("\n") == 1
        assert set(Path().iterdir()) == before
        return err

    return message_of


def test_python_m_fusecl_passes_on_the_exit_status():
    done = subprocess.run([sys.executable, "-m", "fusecl", "run", "no.onnx"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "fusecl: error: no.onnx: the file does not exist\n")


@pytest.mark.parametrize("name", ["devices", "run", "inspect", "bench", "cache"])
def test_help_has_an_example_and_the_manual_has_each_option(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    text, manual = capsys.readouterr().out, (Path(__file__).parents[3] / "docs/command-line.md").read_text()
    assert f"example: fusecl {name}" in text
    assert [x for x in re.findall(r"--\w+", text) if x not in manual] == []


@pytest.mark.parametrize(
    "line",
    [
        *("", "bench net.onnx --runs 0", "bench net.onnx --dim 3", "inspect net.onnx --shape x=2,a"),
        *("cache wipe", "devices all", "run net.onnx --fast"),
    ],
)
def test_misuse_shows_the_usage(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert capsys.readouterr().err.startswith("usage: fusecl")


def test_devices(command):
    found = command("devices --json")["devices"]
    assert [x["name"] for x in found] == [x.name for x in fusecl.devices()]
    assert [x["driver"] for x in found if x["default"]] == [fusecl.default_device().driver]
    assert command("devices").count("(default)") == 1


def test_devices_says_what_to_install(failure, monkeypatch):
    monkeypatch.setattr(device, "devices", list)
    monkeypatch.setattr(device.intel_wheel, "library", lambda: None)
    assert "pip install 'fusecl[cpu]'" in failure("devices")


@pytest.mark.parametrize(
    "inputs", ["x.npy b.npy", "b=b.npy x=a=b.npy", "b.npy x=x.npy", "a=b.npy b.npy", "both.npz"]
)
def test_run_takes_inputs_by_position_or_name(command, inputs):
    report = command(f"run net.onnx {inputs} -o out.npz --json")
    assert report["outputs"][0] == {"name": "y", "dtype": "float32", "shape": [2, 3]}
    with np.load("out.npz") as saved:
        assert_same(dict(saved), RESULTS)


def test_inputs_may_follow_options(command):
    assert "y: float32[2, 3]" in command("run net.onnx -o y.npy --only y x.npy --float64 keep b.npy")
    assert_same(np.load("y.npy"), RESULTS["y"])


def test_an_input_may_decide_a_shape(command):
    command("run reshape.onnx x.npy to.npy -o y.npy")
    assert_same(np.load("y.npy"), -X.ravel())
    assert command("bench reshape.onnx to=to.npy --shape x=2,2 --runs 1 --json")["kernels"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run x.npy", "not named like a model"),
        ("run odd.onnx x.npy", "StringNormalizer"),
        ("run list.onnx x.npy", "the model has y: list of float32[2]"),
        ("run net.onnx x.npy --cut files", "The nearest names are 'file'"),
        ("run cycle.onnx x.npy", "cycle"),
        ("run net.onnx x.npy", "input 'b' is missing"),
        ("run net.onnx x.npy b.npy x.npy", "3 inputs are given"),
        ("run net.onnx z=x.npy", "no input 'z'. The model takes x: float32[batch, 2]"),
        ("run reshape.onnx both.npz", "no input 'b'"),
        ("run net.onnx both.npz x=x.npy", "'x' is given twice"),
        ("run net.onnx x=both.npz", "names its own arrays"),
        ("run net.onnx wide.npy b.npy -o out.npz", "'x' has dtype float64"),
        ("run net.onnx b.npy b.npy -o out.npz", "'x' has shape (2, 3)"),
        ("run net.onnx none.npy", "none.npy cannot be read"),
        ("run net.onnx net.onnx", "net.onnx is not a usable .npy"),
        ("run net.onnx both.npz -o out.npy", "holds one array"),
        ("run net.onnx both.npz -o out.txt", "must be named .npz"),
        ("run net.onnx both.npz -o no/out.npz", "folder that exists"),
        ("run net.onnx both.npz --only p", "The outputs are 'y', 'file'"),
        ("run net.onnx both.npz --device abacus", "matches no device"),
        ("run net.onnx both.npz --layout nhwc", "unknown layout"),
        ("inspect net.onnx --ir late", "The stages are traced"),
        ("inspect net.onnx --dim size=2", "no free extent 'size'"),
        ("inspect net.onnx x.npy --dim batch=3", "batch is 2 in input 'x', but 3"),
        ("inspect net.onnx x.npy --shape x=2,2", "both a file and a --shape"),
        ("inspect net.onnx --shape z=2", "no input 'z'"),
        ("inspect reshape.onnx", "Give to=FILE.npy"),
        ("bench net.onnx --dim batch=99999999999", "limit of 8 GiB"),
    ],
)
def test_a_mistake_gets_one_line(failure, line, message):
    assert message in failure(line)


def test_bad_array_files(failure):
    huge = io.BytesIO()
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2)})
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x.npy", huge.getvalue())
    Path("huge.npy").write_bytes(huge.getvalue())
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-3])
    Path("short.npz").write_bytes(Path("both.npz").read_bytes()[:-30])
    np.save("pickled.npy", np.array([print], object))
    expected = {"huge.npy": "8 GiB", "huge.npz": "8 GiB", "pickled.npy": "dtype object"}
    for file, message in (expected | {"short.npy": "not a usable", "short.npz": "not a usable"}).items():
        assert message in failure(f"run net.onnx {file}")


def test_a_failed_write_leaves_the_old_file(failure, monkeypatch):
    def fill_the_disk(file, _):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "save", fill_the_disk)
    assert "out.npz cannot be written: No space" in failure("run net.onnx both.npz -o out.npz")
    assert Path("out.npz").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("sizes", "batch"), [("", 1), ("--dim batch=5", 5), ("--shape b=7,3", 7), ("x.npy", 2)]
)
def test_inspect_sizes_the_inputs(command, sizes, batch):
    report = command(f"inspect net.onnx {sizes} --json")
    assert [x["shape"] for x in report["inputs"]] == [[batch, 2], [batch, 3]]
    assert [x["names"] for x in report["steps"] if x["type"] == "Output"] == [["y"], ["file"]]


@pytest.mark.parametrize(
    ("view", "key", "text"),
    [
        ("", "steps", "Output"),
        ("--ir", "ir", "fused("),
        ("--ir traced", "ir", "matmul %x"),
        ("--kernels", "kernels", "kernel"),
        ("--explain", "explain", "has a buffer"),
        ("--dot", "dot", "digraph"),
        pytest.param("--svg", "svg", "<svg", marks=pytest.mark.graphviz),
    ],
)
def test_inspect_views(command, view, key, text):
    shown = command(f"inspect net.onnx {view}")
    assert text in shown and text in str(command(f"inspect net.onnx {view} --json")[key])
    assert ".py:" not in shown, "a model file has no lines of Python"


def test_cut_ends_a_model_at_any_tensor_and_drops_other_inputs(command):
    command("run net.onnx x.npy --cut p -o p.npy")
    assert_same(np.load("p.npy"), np.float32([[1, 2, -3], [-3, 4, -1]]))


def test_explain_names_the_models_nodes(command):
    assert "Eltwise at Neg node 'file': negative" in command("inspect net.onnx --explain")


def test_compile_options_reach_the_compiler(command):
    report = command("inspect net.onnx --only file --disable simplify --disable merge_common --json")
    assert report["kernel_count"] == 1 and {"simplify", "merge_common"}.isdisjoint(report["stages"])


def test_bench(command):
    report = command("bench net.onnx both.npz --runs 3 --json")
    assert 0 < report["best_seconds"] <= report["median_seconds"] and report["runs"] == 3
    table = command("bench net.onnx --dim batch=2")
    assert report["kernels"] and all(x["name"] in table and x["seconds"] > 0 for x in report["kernels"])


def test_cache_clears_only_its_own_files(command, monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    assert command("cache --json")["bytes"] == 0
    disk_cache.write("key", bytes(5000))
    tuning_file.add("device", "key", "schedule")
    report = command("cache --json")
    assert (report["programs"], report["tuned_devices"]) == (1, 1) and report["bytes"] > 5000
    assert "removed" in command("cache clear")
    assert command("cache --json")["bytes"] == 0 and Path("x.npy").exists()


def test_bench_tunes(command, monkeypatch, tmp_path):
    square = "(float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {square}'), "square.onnx")
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "SECONDS_PER_KERNEL", 0)
    command("bench square.onnx --tune --runs 1")
    assert command("cache --json")["tuned_devices"] == 1


def test_a_terminal_sees_progress_while_a_stage_takes_long(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def slow_load(path, outputs):
        deadline = time.monotonic() + 10
        while sys.stderr.getvalue().count("loading (1/2)") < 3:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return fusecl.load_model(path, outputs)

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(commands, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(commands, "load_model", slow_load)
    assert main(["inspect", "net.onnx"]) == 0
    assert "compiling (2/2)" in sys.stderr.getvalue()


@pytest.fixture
def narrow_terminal(monkeypatch):
    """Runs a command on a model whose names a Western Windows terminal partly lacks."""
    proto = onnx.load("net.onnx")
    proto.graph.output[1].name = proto.graph.node[-1].output[0] = "é出力"
    proto.graph.node[0].name = "積"
    onnx.save(proto, "模型.ONNX")
    monkeypatch.setenv("FUSECL_CACHE_DIR", "キャッシュ")

    def bytes_of(line):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main(line.split()) == 0
        return sys.stdout.buffer.getvalue()

    return bytes_of


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("run 模型.ONNX both.npz -o 模型.NPZ", rb"\u6a21\u578b.NPZ"),
        ("inspect 模型.ONNX", b"\xe9\\u51fa\\u529b"),
        ("inspect 模型.ONNX --explain", rb"\u7a4d"),
        ("inspect 模型.ONNX --ir", rb"\u6a21\u578b"),
        ("inspect 模型.ONNX --dot", "é出力".encode()),  # Graphviz reads UTF-8.
        ("bench 模型.ONNX --runs 1", b"later calls"),
        ("cache", rb"\u30ad"),
    ],
)
def test_a_terminal_that_lacks_some_letters(narrow_terminal, line, shown):
    assert shown in narrow_terminal(line)


def test_a_warning_is_one_line(monkeypatch, capsys):
    def load_with_doubts(path, outputs):
        warnings.warn("the weights\nlook odd", stacklevel=1)
        return fusecl.load_model(path, outputs)

    monkeypatch.setattr(commands, "load_model", load_with_doubts)
    assert main(["inspect", "net.onnx"]) == 0
    assert capsys.readouterr().err == "fusecl: warning: the weights look odd\n"
