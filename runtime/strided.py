"""Copies between strided parts of buffers. One program serves every shape and dtype."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from fusecl.ir.plan import Plan
from fusecl.runtime import bindings
from fusecl.runtime.device import Connection
from fusecl.runtime.pool import Lease
from fusecl.runtime.programs import built_program

_MOST_AXES = 8
_CPU_RUN, _GPU_GROUP = 4096, 128
_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}

# A work-item copies a run of elements in C order. The innermost axis comes first in `axes`.
_KERNEL = """
__kernel void copy_WORD(__global WORD* to, __global const WORD* from, const Walk walk) {
    long position = get_global_id(0) * walk.run;
    const long end = min(position + walk.run, walk.size);
    while (position < end) {
        long rest = position, target = walk.target, source = walk.source, count = end - position;
        for (int k = 0; k < MOST_AXES && k < walk.rank; k++) {
            const long outer = k + 1 < walk.rank ? rest / walk.axes[k].length : 0;
            const long index = rest - outer * walk.axes[k].length;
            target += index * walk.axes[k].target;
            source += index * walk.axes[k].source;
            if (k == 0) count = min(count, walk.axes[0].length - index);
            rest = outer;
        }
        const long to_step = walk.axes[0].target, from_step = walk.axes[0].source;
        if (to_step == 1 && from_step == 1)
            for (long i = 0; i < count; i++) to[target + i] = from[source + i];
        else
            for (long i = 0; i < count; i++) to[target + i * to_step] = from[source + i * from_step];
        position += count;
    }
}
"""
_PRELUDE = f"""
#define MOST_AXES {_MOST_AXES}
typedef struct {{ long length, target, source; }} Axis;
typedef struct {{ long size, run, rank, target, source; Axis axes[MOST_AXES]; }} Walk;
"""


class Part(NamedTuple):
    """In bytes."""

    lease: Lease
    offset: int
    strides: Sequence[int]


class _Axis(NamedTuple):
    length: int
    target: int
    source: int


def copy(connection: Connection, shape: Sequence[int], itemsize: int, target: Part, source: Part) -> None:
    """Queues the copy. The parts must not overlap."""
    if 0 in shape:
        return
    to, start = target.lease.block.buffer, source.lease.block.buffer
    axes = _merged([_Axis(itemsize, 1, 1), *map(_Axis, shape, target.strides, source.strides)])
    if len(axes) == 1 and axes[0][1:] == (1, 1):
        offsets: dict[str, Any] = {"dst_offset": target.offset, "src_offset": source.offset}
        cl.enqueue_copy(connection.queue, to, start, byte_count=axes[0].length, **offsets)
    else:
        word = math.gcd(8, itemsize, target.offset, source.offset, *target.strides, *source.strides)
        words = zip(shape, target.strides, source.strides, strict=True)
        axes = _merged(
            [_Axis(itemsize // word, 1, 1), *(_Axis(n, t // word, s // word) for n, t, s in words)]
        )
        with connection.lock:
            kernel = _kernel(connection, word)
            kernel.set_arg(0, to)
            kernel.set_arg(1, start)
            _launch(connection, kernel, axes, target.offset // word, source.offset // word)
    is_shared = target.lease.is_shared or source.lease.is_shared
    connection.queue.finish() if is_shared else connection.queue.flush()


def _merged(axes: list[_Axis]) -> list[_Axis]:
    """As few as give the same pairs of elements, from the target's innermost."""
    merged: list[_Axis] = []
    for axis in sorted((x for x in axes if x.length > 1), key=lambda x: abs(x.target)):
        if merged and axis[1:] == ((last := merged[-1]).length * last.target, last.length * last.source):
            merged[-1] = _Axis(last.length * axis.length, last.target, last.source)
        else:
            merged.append(axis)
    return merged or [_Axis(1, 1, 1)]


def _kernel(connection: Connection, word: int) -> cl.Kernel:
    if not connection.copiers:
        kernels = {f"copy_{x}": _KERNEL.replace("WORD", x) for x in _WORDS.values()}
        program = built_program(connection, Plan(_PRELUDE, kernels, (), (), {}, {}, {}, {}))
        connection.copiers = {n: bindings.kernel(program, f"copy_{x}") for n, x in _WORDS.items()}
    return connection.copiers[word]


def _launch(connection: Connection, kernel: cl.Kernel, axes: list[_Axis], target: int, source: int) -> None:
    if len(axes) > _MOST_AXES:
        *inner, outer = axes
        for k in range(outer.length):
            _launch(connection, kernel, inner, target + k * outer.target, source + k * outer.source)
        return
    size, is_cpu = math.prod(x.length for x in axes), connection.target.is_cpu
    run, group = (_CPU_RUN, 1) if is_cpu else (1, min(_GPU_GROUP, connection.target.max_work_group))
    unused = [0] * 3 * (_MOST_AXES - len(axes))
    walk = [size, run, len(axes), target, source, *(n for axis in axes for n in axis), *unused]
    bindings.set_number(kernel, 2, np.array(walk, np.int64))
    cl.enqueue_nd_range_kernel(connection.queue, kernel, (-(-size // (run * group)) * group,), (group,))
