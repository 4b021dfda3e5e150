"""The interface of `onnx.backend`, on the default OpenCL device. ONNX's conformance tests use it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import fusecl
from fusecl.importers import narrow
from fusecl.importers.onnx.reader import from_proto
from fusecl.importers.onnx.tensors import dtype_of
from fusecl.ir.errors import ArgumentError, UnsupportedError

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def to_carrier(x: Any) -> Any:
    """ONNX has dtypes for the narrow types, which a model takes and gives in wider ones."""
    is_narrow = isinstance(x, np.ndarray | np.generic) and narrow.is_narrow(x.dtype)
    return x.astype(narrow.carrier(x.dtype)) if is_narrow else x


def from_carrier(x: Any, declared: onnx.ValueInfoProto) -> Any:
    element_type = declared.type.tensor_type.elem_type
    return x.astype(dtype) if element_type and narrow.is_narrow(dtype := dtype_of(element_type)) else x


class _Prepared(BackendRep):
    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._compiled = fusecl.compile(from_proto(model), **options)
        self._outputs = [onnx.ValueInfoProto(type=value.type) for value in model.graph.output]

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """`inputs` is a list, a dict by name, or the only array."""
        if options:
            raise ArgumentError(f"run takes no options; give {', '.join(options)} to prepare")
        if isinstance(inputs, Mapping):
            results = self._compiled(**{name: to_carrier(x) for name, x in inputs.items()})
        else:
            results = self._compiled(*map(to_carrier, inputs if isinstance(inputs, Sequence) else [inputs]))
        return namedtupledict("Outputs", list(results))(*map(from_carrier, results.values(), self._outputs))


class _Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX's "CPU" says that arrays are in host memory. `FUSECL_DEVICE` chooses where kernels run."""
        return device == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
        try:
            from_proto(model)
        except UnsupportedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """`options` are those of `compile`."""
        if not cls.supports_device(device):
            raise ArgumentError(f"device must be 'CPU', not {device!r}. Choose a GPU with FUSECL_DEVICE")
        return _Prepared(model, options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """`outputs_info` is a hint for backends that cannot infer the outputs."""
        helper, names = onnx.helper, [name for name in node.input if name]
        arrays = dict(inputs if isinstance(inputs, Mapping) else zip(names, inputs, strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.run_model(onnx.shape_inference.infer_shapes(model), arrays, device, **options)


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
