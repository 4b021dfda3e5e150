"""Model files as ordinary functions of NumPy arrays, which `compile` can trace."""

import os
from pathlib import Path

from fusecl.importers.errors import ModelError
from fusecl.importers.model import Model, TensorInfo
from fusecl.ir.errors import UnsupportedError

__all__ = ["Model", "ModelError", "TensorInfo", "load_model"]


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read an `.onnx` file, or an OpenVINO `.xml` file with the `.bin` file beside it."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".xml":
        from fusecl.importers.openvino import read
    elif suffix == ".onnx":
        try:
            from fusecl.importers.onnx.reader import read
        except ModuleNotFoundError as error:
            raise UnsupportedError(f"reading ONNX needs `pip install 'fusecl[onnx]'`: {error}") from error
    else:
        raise ModelError(f"{path} is not named like a model. Give an .onnx file, or OpenVINO's .xml file")
    try:
        return read(path)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{path}: {error}") from error
