"""Kinds of device whose kernels any driver can run."""

import functools

import fusecl
from fusecl.ir.target import Target

TARGETS = {
    "sse": Target("cpu", vector_bytes=16, compute_units=4),
    "avx2": Target("cpu", vector_bytes=32, compute_units=8),
    "avx512": Target("cpu", vector_bytes=64, compute_units=2),
    "gpu": Target("gpu", compute_units=2, features=frozenset({"fp64", "atomics64"})),
    "large": Target(
        "gpu", compute_units=132, max_work_group=1024, max_parameter_bytes=2048, features=frozenset({"fp64"})
    ),
    "small": Target("gpu", local_memory=16 * 1024, max_work_group=64, features=frozenset()),
}


@functools.cache
def device_like(name):
    """The default device, passing for another kind unless `name` is "native"."""
    if name == "native":
        return fusecl.default_device()
    return fusecl.Device(fusecl.default_device()._device, TARGETS[name])
