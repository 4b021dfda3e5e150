"""From an ONNX file to a model."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from fusecl.importers.errors import ModelError
from fusecl.importers.model import Model
from fusecl.importers.onnx.cutting import cut
from fusecl.importers.onnx.nodes import opsets_of
from fusecl.importers.onnx.tensors import info_of, inputs_of
from fusecl.importers.onnx.translation import model_graph
from fusecl.ir.errors import UnsupportedError


def parse(content: bytes, path: Path, outputs: Sequence[str] | None) -> Model:
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        raise ModelError(
            "the file is truncated, or is not ONNX. Download it again; a Git LFS pointer needs `git lfs pull`"
        ) from None
    if outputs is not None:
        _require_graph(proto)
        cut(proto, outputs)
    return from_proto(proto, path)


def _require_graph(proto: onnx.ModelProto) -> None:
    if not proto.HasField("graph") or not proto.opset_import:
        raise ModelError("there is no graph or no opset. The file is truncated, or is not ONNX")


def _inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.inliner.inline_local_functions(proto)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise ModelError(f"the model's own functions cannot be expanded: {error}") from None


def from_proto(proto: onnx.ModelProto, path: Path | None = None) -> Model:
    _require_graph(proto)
    proto = _inlined(proto) if proto.functions else proto
    opsets = opsets_of(proto.opset_import)
    if (opset := opsets.get("", 0)) > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"opset {opset} is newer than the onnx package. Run `pip install -U onnx`")
    graph = model_graph(proto.graph, opsets, path)
    inputs = [info_of(value, "input") for value in inputs_of(proto.graph)]
    outputs = [info_of(value, "output") for value in proto.graph.output]
    return Model(path.stem if path else proto.graph.name, inputs, outputs, graph)
