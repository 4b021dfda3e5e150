"""Turns OpenCL C into a built program, through the disk cache."""

import contextlib
import math
import re
from importlib import metadata

import pyopencl as cl

from fusecl.ir.plan import HOPPER_ONLY, Plan, launches
from fusecl.runtime import disk_cache, environment
from fusecl.runtime.bindings import BuildError, Program, binary_of, build, limits_of
from fusecl.runtime.device import Connection
from fusecl.runtime.drivers import NVIDIA, processor_features
from fusecl.runtime.misfits import BuildFailure, GroupTooLarge, LocalMemoryTooLarge, WgmmaFailure

_VERSION = metadata.version("fusecl")


def built_program(connection: Connection, plan: Plan) -> Program:
    """It raises a `Misfit` if the device cannot run the plan."""
    program = _program(connection, plan)
    # NVIDIA's driver understates both limits, and fails the build of a kernel that truly exceeds them.
    groups = {x.kernel: size for x in launches(plan.steps) if (size := math.prod(x.local_size)) > 1}
    if groups and connection.platform != NVIDIA:
        for name, size in groups.items():
            largest, local_bytes = limits_of(program, name, connection.device)
            if size > largest:
                raise GroupTooLarge(f"{name} has work-groups of {size}, but may have {largest}", largest)
            if local_bytes > (most := connection.device.local_mem_size):
                raise LocalMemoryTooLarge(f"{name} takes {local_bytes:,} bytes of local memory, of {most:,}")
    return program


def _program(connection: Connection, plan: Plan) -> Program:
    device, options = connection.device, ["-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if connection.driver_caches:
        return _from_source(connection, plan, options)
    builder = device.name, device.version, device.driver_version, device.platform.version
    key = disk_cache.key_of(
        plan.source, options, builder, processor_features(), _VERSION, *environment.compiler_settings()
    )
    if binary := disk_cache.read(key):
        with contextlib.suppress(BuildError):
            return build(connection.context, binary, options)
    program = _from_source(connection, plan, options)
    binary = binary_of(program)
    if HOPPER_ONLY in plan.source:
        binary = _with_wgmma(binary)
        try:
            program = build(connection.context, binary, options)
        except BuildError as error:
            raise WgmmaFailure(f"the driver refused wgmma in {', '.join(plan.kernels)}:\n{error}") from None
    disk_cache.write(key, binary)
    return program


def _with_wgmma(ptx: bytes) -> bytes:
    marker, architecture = HOPPER_ONLY.encode(), re.compile(rb"\.target sm_90a?\b")
    if marker not in ptx or not architecture.search(ptx):
        raise WgmmaFailure(
            "the driver's binary is not sm_90 PTX with comments, so wgmma cannot be put into it"
        )
    return architecture.sub(b".target sm_90a", ptx.replace(marker, b""), 1)


def _from_source(connection: Connection, plan: Plan, options: list[str]) -> Program:
    try:
        return build(connection.context, plan.source, options)
    except BuildError as error:
        raise _blame(connection, plan, options, error) from None


def _blame(connection: Connection, plan: Plan, options: list[str], error: BuildError) -> BuildFailure:
    """Build the kernels one by one, to show just the one that fails."""
    for name, kernel in plan.kernels.items():
        source = f"{plan.prelude}\n{kernel}"
        try:
            build(connection.context, source, options)
        except BuildError as own:
            return BuildFailure(f"the driver could not build the kernel {name}:\n{own}\n{source}")
    return BuildFailure(f"the driver could not build the kernels {', '.join(plan.kernels)}:\n{error}")
