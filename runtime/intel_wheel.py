"""Starts the CPU driver of the `cpu` extra, whatever the process has loaded before.

The wheel registers itself under a path that does not exist. And it is only for Linux on x86-64.
"""

import contextlib
import ctypes
import os
import struct
from collections.abc import Sequence
from importlib import metadata

import pyopencl as cl

from fusecl.runtime import environment

_DRIVERS_VARIABLE = "OCL_ICD_FILENAMES"
_GetPlatforms = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)


def library() -> str | None:
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    return next((os.path.realpath(file.locate()) for file in files if file.name == "libintelocl.so"), None)


def load(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError:
        # OpenVINO, for one, loads an older libtbb under the name that the driver asks for.
        return _load_together([os.path.join(os.path.dirname(path), "libtbb.so.12"), path])


def _load_together(paths: Sequence[str]) -> ctypes.CDLL:
    """Through an empty library that needs them, so that the last takes its symbols from the first.

    `RTLD_GLOBAL` would do that too, but also for the plugins that OpenVINO loads later.
    """
    names = [os.fsencode(path) + b"\0" for path in paths]
    needed, strings, symbols = 1, 5, 6
    tags_at = 64 + 3 * 56
    names_at = tags_at + 16 * (len(names) + 3)
    tags = [(needed, sum(map(len, names[:k]))) for k in range(len(names))]
    tags += [(strings, names_at), (symbols, 0), (0, 0)]
    size = names_at + sum(map(len, names))
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, 62, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    # PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the stack would become executable.
    segments = [(1, 0, size), (2, tags_at, names_at - tags_at), (0x6474E551, 0, 0)]
    parts = [struct.pack("<II6Q", kind, 6, at, at, at, length, length, 4096) for kind, at, length in segments]
    # Python that was built for an old C library, as conda's is, has no `os.memfd_create`.
    with open(ctypes.CDLL(None).memfd_create(b"fusecl", 0), "wb", buffering=0) as file:
        file.write(b"".join([header, *parts, *(struct.pack("<2Q", *tag) for tag in tags), *names]))
        # The path is the library's name from now on, so no other file may get that number.
        ctypes.CDLL(f"/proc/self/fd/{os.dup(file.fileno())}")
    return ctypes.CDLL(paths[-1])


def announced(path: str) -> contextlib.AbstractContextManager[None]:
    """To the ICD loader, which looks only the first time that it is called."""
    libraries = dict.fromkeys([*os.environ.get(_DRIVERS_VARIABLE, "").split(os.pathsep), path])
    return environment.changed({_DRIVERS_VARIABLE: os.pathsep.join(filter(None, libraries))})


def platform_of(driver: ctypes.CDLL, listed: Sequence[cl.Platform]) -> cl.Platform:
    """A handle carries its driver's functions, so it serves even if the ICD loader has not `listed` it."""
    find, handle = driver.clGetExtensionFunctionAddress, ctypes.c_void_p()
    find.restype = ctypes.c_void_p
    if status := _GetPlatforms(find(b"clIcdGetPlatformIDsKHR"))(1, ctypes.byref(handle), None):
        raise OSError(f"it has no platform (error {status})")
    if find(b"clIcdSetPlatformDispatchDataKHR") and all(handle.value != x.int_ptr for x in listed):
        raise OSError("OpenCL was started without it. Call fusecl.devices() before any other use of pyopencl")
    return cl.Platform.from_int_ptr(handle.value or 0)
