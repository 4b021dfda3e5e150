"""ONNX's types and tensors as NumPy's."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from fusecl.importers.arrays import checked_shape
from fusecl.importers.errors import ModelError, blamed_on
from fusecl.importers.files import read_weights, weights_path
from fusecl.importers.model import TensorInfo
from fusecl.ir.errors import UnsupportedError

_SUPPORTED = (
    "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE COMPLEX64 COMPLEX128"
)


def dtype_of(element_type: int) -> np.dtype[Any]:
    name = TensorProto.DataType.Name(element_type)
    if name not in _SUPPORTED.split():
        raise UnsupportedError(
            f"the element type {name} is not supported. Export with float16, float32 or 8-bit integers"
        )
    return onnx.helper.tensor_dtype_to_np_dtype(element_type)


def info_of(value: onnx.ValueInfoProto, role: str) -> TensorInfo:
    def extent(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return dim.dim_param if dim.dim_param not in ("", "?") else None

    with blamed_on(f"{role} {value.name!r}"):
        if (kind := value.type.WhichOneof("value")) != "tensor_type":
            raise UnsupportedError(f"its type is {kind or 'not given'}, but a model takes and gives tensors")
        tensor = value.type.tensor_type
        shape = tuple(map(extent, tensor.shape.dim)) if tensor.HasField("shape") else None
        return TensorInfo(str(value.name), dtype_of(tensor.elem_type), shape)


def array_of(tensor: TensorProto, model: Path | None) -> NDArray[Any]:
    """`model` is the file that `tensor` is from."""
    with blamed_on(f"tensor {tensor.name!r}"):
        dtype = dtype_of(tensor.data_type)
        shape = checked_shape(tensor.dims, dtype)
        if tensor.data_location != TensorProto.EXTERNAL:
            return onnx.numpy_helper.to_array(tensor)
        if model is None:
            raise ModelError("its data is in another file. Load the model with its external data")
        entries, size = {entry.key: entry.value for entry in tensor.external_data}, math.prod(shape)
        if int(entries.get("length", size * dtype.itemsize)) != size * dtype.itemsize:
            raise ModelError(f"it has {entries['length']} bytes, which is not {dtype} of shape {shape}")
        path = weights_path(model, entries.get("location", ""))
        return read_weights(path, int(entries.get("offset", 0)), dtype, shape)
