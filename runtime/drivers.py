"""Finds the OpenCL devices, and says what each can do."""

import contextlib
import os
import re
from typing import Literal

import numpy as np
import pyopencl as cl

from fusecl.ir.target import Target
from fusecl.runtime import intel_wheel, probes

POCL, NVIDIA = "Portable Computing Language", "NVIDIA CUDA"
_WITH_PAIR_SUMS = {32: {"AVX2", "X86_V3"}, 64: {"AVX512_SKX", "X86_V4"}}
"""By the bytes of a vector, what NumPy calls the processors that have them."""
_FIRST_DRIVER_WITH_WGMMA = 530
_IMITATIONS = ("llvmpipe", "Basic Render Driver", "FPGA Emulation", "Oclgrind")
"""Software that passes for other hardware, the most useful first."""


def opencl_devices() -> tuple[list[cl.Device], list[str]]:
    """The usable ones, and why each other device or driver is not. This starts the drivers."""
    platforms, obstacles = _platforms()
    found = []
    for platform in platforms:
        with contextlib.suppress(cl.Error):  # A driver whose hardware is absent.
            found += platform.get_devices()
    usable = []
    for device in dict.fromkeys(found):
        if lack := _lack(device):
            obstacles.append(f"{device.name.strip()} ({device.platform.name.strip()}) {lack}")
        else:
            usable.append(device)
    return usable, obstacles


def _platforms() -> tuple[list[cl.Platform], list[str]]:
    if not (path := intel_wheel.library()):
        return _listed_platforms(), []
    try:
        driver = intel_wheel.load(path)
        with intel_wheel.announced(path):
            listed = _listed_platforms()
        return [*listed, intel_wheel.platform_of(driver, listed)], []
    except OSError as error:
        return _listed_platforms(), [f"Intel's CPU runtime is installed, but did not start: {error}"]


def _listed_platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:
        return []


def _lack(device: cl.Device) -> str | None:
    if old := re.match(r"OpenCL 1\.[01]\b", device.version):
        return f"has {old[0]}, and fusecl needs 1.2"
    return (
        "is not available"
        if not device.available
        else None
        if device.compiler_available
        else "has no compiler"
    )


def imitation_rank(device: cl.Device) -> int:
    """0 for true hardware, and more for software that is less fit to be the default."""
    name = f"{device.name} {device.platform.name}"
    return next((rank for rank, part in enumerate(_IMITATIONS, 1) if part in name), 0)


def kind_of(device: cl.Device) -> Literal["cpu", "gpu"]:
    is_accelerator = device.type & cl.device_type.ACCELERATOR and not imitation_rank(device)
    return "gpu" if device.type & cl.device_type.GPU or is_accelerator else "cpu"


def processor_features() -> list[str]:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return [*extensions.get("baseline", ()), *extensions.get("found", ())]


def target_of(device: cl.Device) -> Target:
    features = {"fp64"} if "cl_khr_fp64" in device.extensions.split() else set()
    if "cl_khr_int64_base_atomics" in device.extensions.split():
        features.add("atomics64")
    is_cpu, capability = kind_of(device) == "cpu", 0
    vector_bytes = min(64, max(16, 4 * device.native_vector_width_float)) if is_cpu else 16
    is_pocl = device.platform.name == POCL
    is_intel = "Intel" in device.platform.name and not imitation_rank(device)
    if is_cpu and (is_pocl or is_intel):
        features.add("clang")
        if is_pocl or probes.works(device, "cache_hints"):
            features.add("cache_hints")
    # An intrinsic that the processor it compiles for lacks would end the process.
    takes_intrinsics = is_intel and not os.environ.get("CL_CONFIG_CPU_TARGET_ARCH")
    if not _WITH_PAIR_SUMS.get(vector_bytes, set()).isdisjoint(processor_features()):
        if is_pocl:
            features.add("avx2_asm")
        elif takes_intrinsics and probes.works(device, f"pair_sums_{vector_bytes}"):
            features.add("avx2_intrinsic")
    if vector_bytes == 64 and not {"AVX512_ICL", "AVX512_CLX"}.isdisjoint(processor_features()):
        if is_pocl:
            features.add("vnni_asm")
        elif takes_intrinsics and probes.works(device, "vnni_intrinsic"):
            features.add("vnni_intrinsic")
    if device.platform.name == NVIDIA and device.compute_capability_major_nv >= 7:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
        features.add("dp4a")
        if capability == 90 and int(device.driver_version.split(".")[0]) >= _FIRST_DRIVER_WITH_WGMMA:
            features.add("wgmma")
    return Target(
        kind=kind_of(device),
        vector_bytes=vector_bytes,
        compute_units=device.max_compute_units,
        local_memory=device.local_mem_size,
        max_work_group=1 << (min(device.max_work_group_size, device.max_work_item_sizes[0]).bit_length() - 1),
        max_parameter_bytes=device.max_parameter_size,
        features=frozenset(features),
        compute_capability=capability,
    )
