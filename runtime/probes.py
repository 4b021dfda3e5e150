"""Finds out which of LLVM's intrinsics a release of Intel's CPU runtime takes.

A call that the driver does not expect ends the process, so a child makes it, once for each driver.
Format 1: `probes/KEY.json` holds `{"format": 1, "works": bool}`.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

from fusecl.runtime import bindings, disk_cache

KNOWN_TO_WORK = "2026.22."
_FORMAT = 1
_SECONDS = 60
_STARTED, _PASSED = "probe started", "probe passed"

_PAIR_SUMS = """
    typedef char bytes __attribute__((ext_vector_type({bytes})));
    typedef short words __attribute__((ext_vector_type({bytes} / 2)));
    words of_bytes(bytes, bytes) __asm("llvm.x86.{of_bytes}");
    int{lanes} of_words(words, words) __asm("llvm.x86.{of_words}");
    __kernel void probe(__global int{lanes}* x) {{
        for (int k = 0; k < 16 / {lanes}; k++) {{
            const bytes a = __builtin_astype(x[k], bytes), b = __builtin_astype(x[k] - 1, bytes);
            x[k] += of_words(of_bytes(a, b), (words)(1));
        }}
    }}"""
_PROBES = {
    "pair_sums_32": _PAIR_SUMS.format(
        bytes=32, lanes=8, of_bytes="avx2.pmadd.ub.sw", of_words="avx2.pmadd.wd"
    ),
    "pair_sums_64": _PAIR_SUMS.format(
        bytes=64, lanes=16, of_bytes="avx512.pmaddubs.w.512", of_words="avx512.pmaddw.d.512"
    ),
    "cache_hints": """
        __kernel void probe(__global int16* x) {
            __builtin_prefetch((const void*)(size_t)x, 0, 2);
            __builtin_nontemporal_store(x[0] - 510, x);
        }""",
    "vnni_intrinsic": """
        typedef char bytes64 __attribute__((ext_vector_type(64)));
        int16 dot_bytes(int16, bytes64, bytes64) __asm("llvm.x86.avx512.vpdpbusd.512");
        __kernel void probe(__global int16* x) {
            x[0] = dot_bytes(x[0], __builtin_astype(x[0], bytes64), __builtin_astype(x[0] - 1, bytes64));
        }""",
}
"""Each takes 510 from sixteen 255s. As bytes, 255 times 254 is that only if it is unsigned times signed."""

_CHILD = """
import sys
from fusecl.runtime import drivers, probes
probes.attempt(next(x for x in drivers.opencl_devices()[0] if probes.identity(x) == sys.argv[1]), sys.argv[2])
"""


def folder() -> Path:
    return disk_cache.root() / "probes"


def identity(device: cl.Device) -> str:
    return disk_cache.key_of(device.platform.name, device.name, device.driver_version)


def works(device: cl.Device, feature: str) -> bool:
    if device.driver_version.startswith(KNOWN_TO_WORK):
        return True
    path = folder() / f"{disk_cache.key_of(identity(device), _PROBES[feature])}.json"
    with contextlib.suppress(OSError, ValueError):
        match json.loads(path.read_bytes()):
            case {"format": version, "works": bool(answer)} if version == _FORMAT:
                return answer
    said = _ask_a_child(identity(device), _PROBES[feature])
    if _STARTED in said:  # Else it is not the driver that failed.
        disk_cache.replace(path, json.dumps({"format": _FORMAT, "works": _PASSED in said}).encode())
    return _PASSED in said


def _ask_a_child(*arguments: str) -> str:
    if not sys.executable or getattr(sys, "frozen", False):
        return ""  # The child would be the application itself.
    command = [sys.executable, "-P", "-c", _CHILD, *arguments]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path)))}
    try:
        child = subprocess.run(command, env=variables, input=b"", capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return child.stdout.decode(errors="replace")


def attempt(device: cl.Device, source: str) -> None:
    context = cl.Context([device])
    queue, values = cl.CommandQueue(context), np.full(16, 255, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    print(_STARTED, flush=True)
    kernel = bindings.kernel(bindings.build(context, source, ["-w"]), "probe")
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, values, buffer)
    if np.all(values == -255):
        print(_PASSED, flush=True)
