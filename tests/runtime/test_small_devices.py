"""No fp64 or fp16, 16 KB of local memory, work-groups of 64, and 1,024 bytes of arguments."""

import functools
import re

import numpy as np
import pyopencl as cl
import pytest
from bounds_cases import SCHEDULES, schedule_case, whole_numbers
from harness import assert_same
from targets import TARGETS, device_like

import fusecl
from fusecl import Spec, nn
from fusecl.ir.errors import DeviceError
from fusecl.ir.plan import launches
from fusecl.runtime import bindings
from fusecl.runtime.device import connect

SMALL = TARGETS["small"]
SCALAR_BYTES = {"char": 1, "short": 2, "int": 4, "long": 8, "float": 4}
LOCAL_ARRAYS = re.compile(r"^\s*__local u?([a-z]+)(\d*) (.*);", re.MULTILINE)


def local_bytes(source):
    total = 0
    for scalar, lanes, arrays in LOCAL_ARRAYS.findall(source):
        for array in arrays.split(","):
            extents = list(map(int, re.findall(r"\[(\d+)\]", array)))
            total += SCALAR_BYTES[scalar] * int(lanes or 1) * int(np.prod(extents))
    return total


def within_limits(function, *args, **options):
    compiled = fusecl.compile(function, device=device_like("small"), **options)
    plan = compiled.lower(*args)._plan
    assert not re.search(r"\bdouble\d*\b|cl_khr_fp(16|64)|\bhalf\d* \w", plan.source)
    assert not re.search(r"(?<![\w.])\d+\.\d*(e[-+]?\d+)?(?![\w.])", plan.source), "a double literal"
    for launch in launches(plan.steps):
        assert np.prod(launch.local_size) <= SMALL.max_work_group
        assert 8 * len(launch.arguments) <= SMALL.max_parameter_bytes
        assert local_bytes(plan.kernels[launch.kernel]) <= SMALL.local_memory, launch.kernel
    return compiled


def test_local_memory_is_counted_as_the_driver_counts_it():
    source = """__kernel void k(__global float4* x) {
        __local float4 a[3][16], b[32];
        a[get_local_id(0)][1] = b[get_local_id(0)] = x[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[1] = a[(int)x[2].x][1] + b[(int)x[3].x];
    }"""
    connection = connect(fusecl.default_device())
    kernel = bindings.kernel(bindings.build(connection.context, source, []), "k")
    counted = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, connection.device)
    assert local_bytes(source) == 1280 <= counted < 2 * 1280


@pytest.mark.parametrize("name", SCHEDULES)
def test_each_kind_of_kernel_fits(name):
    function, args = schedule_case(name)
    assert within_limits(function, *args).lower(*args).kernels


@pytest.mark.parametrize("name", ["matmul", "row reductions", "transposes", "attention", "sorts"])
def test_kernels_for_small_groups_are_right(name):
    function, args = schedule_case(name)
    assert_same(within_limits(function, *args)(*args), function(*args))


def many_statistics(x):
    return [(x * k).argmax(axis=1) + (x + k).sum(axis=1, dtype=np.int64) for k in range(16)]


def many_transposes(*xs):
    return functools.reduce(np.add, [x.T for x in xs[1:]], xs[0])


LARGE = {
    "matmul": (np.matmul, [Spec((4096, 4096))] * 2),
    "int64 matmul": (np.matmul, [Spec((512, 4096), "i8"), Spec((4096, 512), "i8")]),
    "half matmul": (np.matmul, [Spec((1024, 1024), "f2")] * 2),
    "conv": (nn.conv2d, [Spec((8, 256, 56, 56)), Spec((256, 256, 3, 3))]),
    "attention": (nn.scaled_dot_product_attention, [Spec((8, 1024, 128))] * 3),
    "wide attention": (nn.scaled_dot_product_attention, [Spec((8, 1024, 256))] * 3),
    "widest attention": (nn.scaled_dot_product_attention, [Spec((8, 2048, 1024))] * 3),
    "softmax": (lambda x: nn.softmax(x, -1), [Spec((64, 50_000))]),
    "sort": (np.sort, [Spec((4, 100_000), "i8")]),
    "many statistics": (many_statistics, [Spec((4, 4096), "i8")]),
    "many transposes": (many_transposes, [Spec((512, 512), "i8")] * 12),
    "many scalars": (lambda x, *scales: sum(x * s for s in scales), [Spec(9), *[0.5] * 260]),
    "many results": (lambda x: [x + k for k in range(130)], [Spec(9)]),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_problems_fit(name):
    function, args = LARGE[name]
    assert within_limits(function, *args).lower(*args).kernels


def test_float64_is_refused_or_demoted():
    x = np.arange(1.0, 6)
    with pytest.raises(DeviceError, match='float64="demote"'):
        within_limits(lambda x: np.sqrt(x * x), x)
    assert_same(within_limits(lambda x: x * 0.5 + x.sum(), x, float64="demote")(x), x * 0.5 + 15)


def test_float16_and_python_floats_need_no_extension():
    def function(x, scale):
        return np.exp(x * scale) + 0.1, x.sum()

    x = whole_numbers("f2", (37,))
    assert_same(within_limits(function, x, 0.5)(x, 0.5), function(x, 0.5))


def test_a_concatenation_of_500_inputs():
    parts = [np.full(1 + number % 3, number, np.float32) for number in range(500)]
    assert_same(within_limits(np.concatenate, parts)(parts), np.concatenate(parts))
