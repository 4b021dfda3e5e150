"""Turns OpenCL C into a built program, through the disk cache."""

import contextlib
from importlib import metadata

import pyopencl as cl

from fusecl.ir.errors import DeviceError
from fusecl.ir.plan import HOPPER_ONLY, Plan
from fusecl.runtime import disk_cache
from fusecl.runtime.bindings import BuildError, Program, binary_of, build
from fusecl.runtime.device import Connection
from fusecl.runtime.drivers import processor_features

_VERSION = metadata.version("fusecl")


def built_program(connection: Connection, plan: Plan) -> Program:
    device, options = connection.device, ["-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if connection.driver_caches:
        return _from_source(connection, plan, options)
    builder = device.name, device.version, device.driver_version, device.platform.version
    key = disk_cache.key_of(plan.source, options, builder, processor_features(), _VERSION)
    if binary := disk_cache.read(key):
        with contextlib.suppress(BuildError):
            return build(connection.context, binary, options)
    program = _from_source(connection, plan, options)
    binary = binary_of(program)
    if HOPPER_ONLY in plan.source:
        binary = binary.replace(HOPPER_ONLY.encode(), b"").replace(b".target sm_90", b".target sm_90a", 1)
        try:
            program = build(connection.context, binary, options)
        except BuildError as error:
            raise DeviceError(f"the driver refused wgmma in {', '.join(plan.kernels)}:\n{error}") from None
    disk_cache.write(key, binary)
    return program


def _from_source(connection: Connection, plan: Plan, options: list[str]) -> Program:
    try:
        return build(connection.context, plan.source, options)
    except BuildError as error:
        raise _blame(connection, plan, options, error) from None


def _blame(connection: Connection, plan: Plan, options: list[str], error: BuildError) -> DeviceError:
    """Build the kernels one by one, to show just the one that fails."""
    for name, kernel in plan.kernels.items():
        source = f"{plan.prelude}\n{kernel}"
        try:
            build(connection.context, source, options)
        except BuildError as own:
            return DeviceError(f"the driver could not build the kernel {name}:\n{own}\n{source}")
    return DeviceError(f"the driver could not build the kernels {', '.join(plan.kernels)}:\n{error}")
