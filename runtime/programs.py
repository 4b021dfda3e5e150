"""Turns OpenCL C into a built program, through the disk cache."""

import contextlib
import os
import warnings

import pyopencl as cl

from fusecl.ir.errors import DeviceError
from fusecl.ir.plan import Plan
from fusecl.runtime import disk_cache
from fusecl.runtime.device import Connection
from fusecl.runtime.drivers import processor_features


def built_program(connection: Connection, plan: Plan) -> cl.Program:
    device, source = connection.device, plan.source
    options = ["-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    builder = [
        device.name,
        device.version,
        device.driver_version,
        device.platform.version,
        processor_features(),
    ]
    key = disk_cache.key_of(source, options, os.environ.get("PYOPENCL_BUILD_OPTIONS"), builder)
    if not connection.driver_caches and (binary := disk_cache.read(key)):
        with contextlib.suppress(cl.Error):
            return _build(cl.Program(connection.context, [device], [binary]), options)
    try:
        program = _build(cl.Program(connection.context, source), options)
    except cl.Error as error:
        raise _blame(connection, plan, options, error) from None
    if not connection.driver_caches:
        disk_cache.write(key, program.binaries[0])
    return program


def _build(program: cl.Program, options: list[str]) -> cl.Program:
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        return program.build(options, cache_dir=False)


def _blame(connection: Connection, plan: Plan, options: list[str], error: cl.Error) -> DeviceError:
    """Build the kernels one by one, to show just the one that fails."""
    for name, kernel in plan.kernels.items():
        try:
            _build(cl.Program(connection.context, plan.prelude + kernel), options)
        except cl.Error as own:
            return DeviceError(
                f"the driver could not build the kernel {name}:\n{own}\n{plan.prelude}{kernel}"
            )
    return DeviceError(f"the driver could not build the kernels {', '.join(plan.kernels)}:\n{error}")
