"""Programs and kernels, made beneath pyopencl's conveniences, which do harm inside other people's programs.

`Program.build` obeys `PYOPENCL_BUILD_OPTIONS`, saves a failed source in a file, and reports a build log as a
warning, which cannot be silenced for one thread. `Kernel` generates Python for calling it, which is never
freed, and keeps that in an sqlite file in the home folder. Nothing here calls a kernel that way.
"""

import ctypes
import functools
import importlib
import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pyopencl as cl

from fusecl.runtime.environment import without_extra_flags

Program: TypeAlias = cl._cl._Program

set_number: Any = cl.Kernel._set_arg_buf  # type: ignore[attr-defined]
queue_read: Any = cl._cl._enqueue_read_buffer
"""`enqueue_copy` takes longer to find this than a small read takes."""
SETTERS: dict[object, Any] = {
    cl.Buffer: cl.Kernel.set_arg,
    getattr(cl, "SVM", None): getattr(cl.Kernel, "_set_arg_svm", None),
}
"""By an argument's type. `set_arg` tries each type in turn, and takes 20 µs to get to a number."""

_enqueue_kernel = ctypes.CDLL("OpenCL" if os.name == "nt" else cl._cl.__file__).clEnqueueNDRangeKernel
"""That of the loader to which pyopencl is linked."""

_making = threading.local()
_lock = threading.Lock()


class BuildError(Exception):
    """Its text is the driver's log."""


def build(context: cl.Context, code: str | bytes, options: Sequence[str]) -> Program:
    """`code` is OpenCL C, or a binary that the context's device gave."""
    program, (device,) = None, context.devices
    try:
        program = Program(context, code) if isinstance(code, str) else Program(context, [device], [code])
        with without_extra_flags():
            program._build(" ".join(options).encode())
    except cl.Error as error:
        log = program.get_build_info(device, cl.program_build_info.LOG) if program else ""
        raise BuildError(f"{error}\n{log}") from None
    return program


def binary_of(program: Program) -> bytes:
    binaries: Any = program.get_info(cl.program_info.BINARIES)
    return bytes(binaries[0])


def kernel(program: Program, name: str) -> cl.Kernel:
    with _lock:
        _spare_our_kernels_an_invoker()
    try:
        _making.is_ours = True
        return cl.Kernel(program, name)
    finally:
        _making.is_ours = False


def launcher(queue: cl.CommandQueue, kernel: cl.Kernel, *sizes: Sequence[int]) -> Callable[[], int]:
    """What queues the kernel at a global and a local size, and gives the status. It keeps neither alive.

    pyopencl asks for an event with each launch, which doubles the gap between kernels on NVIDIA's GPUs.
    """
    handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    arrays = ((ctypes.c_size_t * len(size))(*size) for size in sizes)
    return functools.partial(_enqueue_kernel, *handles, len(sizes[0]), None, *arrays, 0, None, None)


def status_name(status: int) -> str:
    codes: Any = cl.status_code
    return str(codes.to_string(status, "error %d"))


def limits_of(program: Program, name: str, device: cl.Device) -> tuple[int, int]:
    """The largest work-group that a built kernel can have, and the bytes of local memory that it takes."""
    ask, info = kernel(program, name).get_work_group_info, cl.kernel_work_group_info
    return ask(info.WORK_GROUP_SIZE, device), ask(info.LOCAL_MEM_SIZE, device)


@functools.cache
def _spare_our_kernels_an_invoker() -> None:
    invoker: Any
    try:
        invoker = importlib.import_module("pyopencl.invoker")
    except (OSError, sqlite3.Error):
        cl._PYOPENCL_NO_CACHE = True  # The import opens the sqlite file, and the home folder is read-only.
        invoker = importlib.import_module("pyopencl.invoker")
    generate = invoker.generate_enqueue_and_set_args

    def generate_for_others(*args: Any, **kwargs: Any) -> Any:
        return (None, None) if getattr(_making, "is_ours", False) else generate(*args, **kwargs)

    invoker.generate_enqueue_and_set_args = generate_for_others
