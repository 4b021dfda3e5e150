"""ONNX's types and tensors as NumPy's."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto

from fusecl.importers import narrow
from fusecl.importers.arrays import checked_shape
from fusecl.importers.errors import ModelError, blamed_on
from fusecl.importers.files import read_weights, weights_path
from fusecl.importers.inputs import TensorInfo
from fusecl.ir.errors import UnsupportedError

_SUPPORTED = (
    "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE COMPLEX64 COMPLEX128 "
    "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT4E2M1 INT4 UINT4 INT2 UINT2"
)


def element_lack(element_type: int) -> str | None:
    """Its name, if it is not supported."""
    name = TensorProto.DataType.Name(element_type)
    return None if name in _SUPPORTED.split() else f"the element type {name}"


def dtype_of(element_type: int) -> np.dtype[Any]:
    if lack := element_lack(element_type):
        raise UnsupportedError(f"{lack} is not supported")
    return onnx.helper.tensor_dtype_to_np_dtype(element_type)


def unwrapped(declared: TypeProto) -> tuple[TypeProto, bool, bool]:
    """What it holds, whether it is a sequence of that, and whether it is optional."""
    if is_optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if is_sequence := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    return declared, is_sequence, is_optional


def type_lack(declared: TypeProto, role: str) -> str | None:
    """What keeps it from being the type of an input or an output."""
    held, is_sequence, is_optional = unwrapped(declared)
    if (kind := held.WhichOneof("value")) is None:
        return None if role == "output" else "an input without a type"
    if kind != "tensor_type":
        return f"an {role} that holds a {kind.removesuffix('_type').replace('_', ' ')}"
    if lack := element_lack(held.tensor_type.elem_type):
        return lack
    if (is_sequence or is_optional) and narrow.is_narrow(dtype := dtype_of(held.tensor_type.elem_type)):
        return f"a sequence or an optional value of {dtype}"
    return None


def info_of(value: onnx.ValueInfoProto, role: str) -> TensorInfo:
    def extent(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return dim.dim_param if dim.dim_param not in ("", "?") else None

    with blamed_on(f"{role} {value.name!r}"):
        held, is_sequence, is_optional = unwrapped(value.type)
        tensor = held.tensor_type
        dtype = narrow.carrier(dtype_of(tensor.elem_type)) if held.HasField("tensor_type") else None
        shape = tuple(map(extent, tensor.shape.dim)) if tensor.HasField("shape") else None
        return TensorInfo(str(value.name), dtype, shape, is_sequence, is_optional)


def _external(tensor: TensorProto, model: Path | None, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    if model is None:
        raise ModelError("its data is in another file. Load the model with its external data")
    entries, size = {entry.key: entry.value for entry in tensor.external_data}, count * dtype.itemsize
    if int(entries.get("length", size)) != size:
        raise ModelError(f"it has {entries['length']} bytes, but its type and shape take {size}")
    path = weights_path(model, entries.get("location", ""))
    return read_weights(path, int(entries.get("offset", 0)), dtype, [count])


def _bytes_of(tensor: TensorProto, model: Path | None, dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    size = -(-math.prod(tensor.dims) * narrow.bits_of(dtype) // 8)
    if tensor.data_location == TensorProto.EXTERNAL:
        return _external(tensor, model, np.dtype(np.uint8), size)
    if tensor.HasField("raw_data"):
        octets = np.frombuffer(tensor.raw_data, np.uint8)
    else:
        octets = np.array(tensor.int32_data, np.int32).astype(f"<u{dtype.itemsize}").view(np.uint8)
    if octets.size != size:
        raise ModelError(f"it has {octets.size} bytes, but its type and shape take {size}")
    return octets


def array_of(tensor: TensorProto, model: Path | None) -> NDArray[Any] | narrow.Narrow:
    """`model` is the file that `tensor` is from."""
    with blamed_on(f"tensor {tensor.name!r}"):
        dtype = dtype_of(tensor.data_type)
        shape = checked_shape(tensor.dims, narrow.carrier(dtype))
        if narrow.is_narrow(dtype):
            return narrow.from_bytes(_bytes_of(tensor, model, dtype), dtype, shape)
        if tensor.data_location != TensorProto.EXTERNAL:
            return onnx.numpy_helper.to_array(tensor)
        return _external(tensor, model, dtype, math.prod(shape)).reshape(shape)


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights among the inputs too."""
    weights = {x.name for x in graph.initializer}
    return [value for value in graph.input if value.name not in weights]
