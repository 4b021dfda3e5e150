"""Finds the OpenCL devices, and says what each can do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

import numpy as np
import pyopencl as cl

from fusecl.ir.target import Target

POCL = "Portable Computing Language"
_DRIVERS_VARIABLE = "OCL_ICD_FILENAMES"
_INTEL_WITH_INTRINSICS = "2026.22."
"""Calling LLVM's intrinsic with a signature that the driver does not expect ends the process."""
_FIRST_DRIVER_WITH_WGMMA = 530


def opencl_devices() -> list[cl.Device]:
    """This starts the drivers."""
    try:
        with _announcing_intel_runtime():
            platforms = cl.get_platforms()
    except cl.Error:
        return []
    found = []
    for platform in platforms:
        try:
            found += [d for d in platform.get_devices() if d.available and d.compiler_available]
        except cl.Error:
            continue  # A driver whose hardware is absent.
    return list(dict.fromkeys(found))


def _intel_libraries() -> list[str]:
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return []
    return [os.path.realpath(file.locate()) for file in files if file.name == "libintelocl.so"]


@contextmanager
def _announcing_intel_runtime() -> Iterator[None]:
    """The `cpu` extra's wheel registers itself under a path that does not exist."""
    before = os.environ.get(_DRIVERS_VARIABLE)
    libraries = dict.fromkeys([*(before or "").split(os.pathsep), *_intel_libraries()])
    os.environ[_DRIVERS_VARIABLE] = os.pathsep.join(filter(None, libraries))
    try:
        yield
    finally:
        # Child processes inherit the environment, and may run in another installation.
        if before is None:
            del os.environ[_DRIVERS_VARIABLE]
        else:
            os.environ[_DRIVERS_VARIABLE] = before


def processor_features() -> list[str]:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return [*extensions.get("baseline", ()), *extensions.get("found", ())]


def target_of(device: cl.Device) -> Target:
    features = {"fp64"} if "cl_khr_fp64" in device.extensions.split() else set()
    is_cpu, capability = not device.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR), 0
    vector_bytes = min(64, max(16, 4 * device.native_vector_width_float)) if is_cpu else 16
    is_pocl, is_intel = device.platform.name == POCL, "Intel" in device.platform.name
    if is_cpu and (is_pocl or is_intel):
        features.add("clang")
        if is_pocl or device.driver_version.startswith(_INTEL_WITH_INTRINSICS):
            features.add("cache_hints")
    if vector_bytes >= 32 and is_pocl and not {"AVX2", "X86_V3"}.isdisjoint(processor_features()):
        features.add("avx2_asm")
    if vector_bytes == 64 and not {"AVX512_ICL", "AVX512_CLX"}.isdisjoint(processor_features()):
        if is_pocl:
            features.add("vnni_asm")
        elif is_intel and device.driver_version.startswith(_INTEL_WITH_INTRINSICS):
            features.add("vnni_intrinsic")
    if device.platform.name == "NVIDIA CUDA" and device.compute_capability_major_nv >= 7:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
        features.add("dp4a")
        if capability == 90 and int(device.driver_version.split(".")[0]) >= _FIRST_DRIVER_WITH_WGMMA:
            features.add("wgmma")
    return Target(
        kind="cpu" if is_cpu else "gpu",
        vector_bytes=vector_bytes,
        compute_units=device.max_compute_units,
        local_memory=device.local_mem_size,
        max_work_group=1 << (min(device.max_work_group_size, device.max_work_item_sizes[0]).bit_length() - 1),
        max_parameter_bytes=device.max_parameter_size,
        features=frozenset(features),
        compute_capability=capability,
    )
