"""Compile NumPy functions to fused OpenCL kernels. The names in `__all__` are the public surface."""

from importlib import metadata as _metadata
from typing import TYPE_CHECKING as _TYPE_CHECKING

from fusecl import array_api, nn, testing
from fusecl.arguments import Spec
from fusecl.compiled import Compiled, RetracingWarning, StaleCaptureWarning, compile
from fusecl.importers import load_model
from fusecl.ir.errors import (
    ArgumentError,
    AxisError,
    DeviceError,
    DTypeError,
    Error,
    EscapedTracerError,
    IndexingError,
    LayoutError,
    OutOfMemoryError,
    ShapeError,
    TracedValueError,
    UnsupportedError,
)
from fusecl.ir.layout import BlockingDesc, TensorDesc
from fusecl.placement import from_dlpack, from_pyopencl, to_device
from fusecl.runtime.array import Array
from fusecl.runtime.device import Device, default_device, devices
from fusecl.tracer.annotations import name, reorder
from fusecl.tracer.callbacks.staged import callback
from fusecl.tracer.control_flow import cond, fori_loop, scan, while_loop
from fusecl.tracer.frontend.frozen_draws import FrozenRandomWarning
from fusecl.transforms import grad, jvp, stop_gradient, value_and_grad, vjp, vmap

if _TYPE_CHECKING:
    from fusecl.inspection.lowered import Lowered
else:

    def __getattr__(name: str) -> type:
        """`Lowered` brings the passes and the code generator, which a stored plan does not need."""
        if name != "Lowered":
            raise AttributeError(f"module 'fusecl' has no attribute {name!r}")
        from fusecl.inspection.lowered import Lowered

        return Lowered


__version__ = _metadata.version("fusecl")

__all__ = [
    "ArgumentError",
    "Array",
    "AxisError",
    "BlockingDesc",
    "Compiled",
    "DTypeError",
    "Device",
    "DeviceError",
    "Error",
    "EscapedTracerError",
    "FrozenRandomWarning",
    "IndexingError",
    "LayoutError",
    "Lowered",
    "OutOfMemoryError",
    "RetracingWarning",
    "ShapeError",
    "Spec",
    "StaleCaptureWarning",
    "TensorDesc",
    "TracedValueError",
    "UnsupportedError",
    "array_api",
    "callback",
    "compile",
    "cond",
    "default_device",
    "devices",
    "fori_loop",
    "from_dlpack",
    "from_pyopencl",
    "grad",
    "jvp",
    "load_model",
    "name",
    "nn",
    "reorder",
    "scan",
    "stop_gradient",
    "testing",
    "to_device",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
