"""External weights, and files that are damaged or that break the format's rules."""

import numpy as np
import onnx
import pytest
from harness import assert_same

from fusecl.importers import ModelError, load_model
from fusecl.ir.errors import Error, UnsupportedError

from .models import normal, parsed

X, W = normal(2, 3), normal(3, 4)


def dense():
    return parsed("(float[2, 3] x) => (float[2, 4] y) { p = MatMul(x, w)  y = Add(p, b) }", w=W, b=W[0])


def loaded(folder, proto):
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return load_model(folder / "m.onnx")


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its weights in w.bin."""
    (folder := tmp_path / "modèle 1").mkdir()
    onnx.save(dense(), folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    return folder / "m.onnx"


def with_entry(path, key, value):
    proto = onnx.load(path, load_external_data=False)
    next(x for x in proto.graph.initializer[0].external_data if x.key == key).value = value
    return loaded(path.parent, proto)


def test_external_weights(external):
    assert_same(load_model(external)(X), {"y": X @ W + W[0]})


def test_a_cache_that_links_both_files_into_one_store(external, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in "m.onnx", "w.bin":
        (snapshot / name).symlink_to(external.parent / name)
    assert_same(load_model(snapshot / "m.onnx")(X), {"y": X @ W + W[0]})


def test_weights_outside_the_folder_are_refused(external, tmp_path):
    outside = (external.parent / "w.bin").rename(tmp_path / "w.bin")
    (external.parent / "link.bin").symlink_to(outside)
    for location in "../w.bin", str(outside), "link.bin":
        with pytest.raises(ModelError, match="outside the model's folder"):
            with_entry(external, "location", location)


@pytest.mark.parametrize(
    ("key", "value"), [("offset", "-4"), ("offset", "60"), ("offset", "x"), ("length", "8")]
)
def test_weights_that_are_not_where_the_model_says(external, key, value):
    with pytest.raises(ModelError, match="tensor 'w'"):
        with_entry(external, key, value)


def test_missing_files(external):
    (external.parent / "w.bin").unlink()
    for path, text in (external, r"w\.bin does not exist"), (external.with_stem("n"), "does not exist"):
        with pytest.raises(FileNotFoundError, match=text) as caught:
            load_model(path)
        assert isinstance(caught.value, ModelError)


def test_every_truncation_is_refused(tmp_path):
    proto = dense()
    del proto.opset_import[1:]
    whole = proto.SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        with pytest.raises(ModelError, match="truncated"):
            load_model(tmp_path / "m.onnx")


def test_damage_gives_only_our_errors(tmp_path):
    whole, rng, refused = dense().SerializeToString(), np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        (tmp_path / "m.onnx").write_bytes(damaged)
        try:
            load_model(tmp_path / "m.onnx")(X)
        except Error:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.onnx", b"<?xml version='1.0'?><net/>", "not ONNX"),
        ("m.xml", dense().SerializeToString(), "not XML"),
        ("m.pt", b"PK", r"Give an \.onnx file"),
    ],
    ids=["pointer", "xml", "onnx", "zip"],
)
def test_mislabelled_files(tmp_path, name, content, text):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=text):
        load_model(tmp_path / name)


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    proto = parsed(
        """(float[2] x, bool c) => (float[2] y) {
        a = ImageDecoder(x)  b = ImageDecoder(x)  d = own.Mystery(x)
        y = If<then_branch = t() => (float[2] e) { e = StringNormalizer(x) },
               else_branch = f() => (float[2] g) { g = Neg(x) }>(c) }""",
        20,
    )
    with pytest.raises(
        UnsupportedError, match=r"ImageDecoder at 'a', 'b'; StringNormalizer at 'e'; own\.Mystery at"
    ):
        loaded(tmp_path, proto)


@pytest.mark.parametrize(
    ("nodes", "text"),
    [
        ("a = Add(x, y)  y = Neg(a)", "cycle: .*Neg node 'y'"),
        ("y = Add(x, ghost)", "'ghost' is used, but nothing defines it"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined more than once"),
        ("y = Add(x)", "does not take 1 inputs"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Flatten<axis=1.5>(x)", "'axis' must be of type INT"),
        ("y = Neg<sign=1>(x)", "Neg with the attribute 'sign'"),
        ("y = Cast<to=8>(x)", "the element type STRING at 'y'"),
        ("i = Shape(x)  y = Add(x, i)", "Add node 'y'.*float32 and int64"),
        ("y = MatMul(x, x)", "MatMul node 'y'"),
        ("s = Constant<value_ints=[99999, 99999]>()  y = ConstantOfShape(s)", "past the limit of 8 GiB"),
        ("s = Constant<value_ints=[99999, 99999]>()  y = Tile(x, s)", "past the limit of 8 GiB"),
        ("s = Constant<value_ints=[0, 0, 99999, 99999]>()  y = Pad(x, s)", "past the limit of 8 GiB"),
    ],
)
def test_broken_graphs(tmp_path, nodes, text):
    with pytest.raises(Error, match=text) as caught:
        loaded(tmp_path, parsed(f"(float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}"))(X)
    assert "\n" not in str(caught.value)


def test_nodes_may_be_out_of_order(tmp_path):
    proto = parsed("(float[2, 3] x) => (float[2, 3] y) { y = Add(a, x)  a = Abs(x) }")
    assert_same(loaded(tmp_path, proto)(X), {"y": abs(X) + X})


def test_a_weight_past_the_limit(tmp_path):
    proto = dense()
    proto.graph.initializer[0].dims[:] = [2**20, 2**20]
    with pytest.raises(ModelError, match="past the limit of 8 GiB"):
        loaded(tmp_path, proto)


def test_an_opset_from_the_future(tmp_path):
    with pytest.raises(UnsupportedError, match="pip install -U onnx"):
        loaded(tmp_path, parsed("(float[2] x) => (float[2] y) { y = Neg(x) }", 999))
