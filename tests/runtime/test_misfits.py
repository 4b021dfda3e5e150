"""Kernels that a device cannot run are lowered again, smaller."""

import dataclasses
import math
import re

import numpy as np
import pytest
from bounds_cases import schedule_case
from harness import assert_same
from targets import TARGETS

import fusecl
from fusecl.ir.errors import DeviceError
from fusecl.ir.plan import HOPPER_ONLY
from fusecl.ir.target import Target
from fusecl.runtime import bindings, programs, replay
from fusecl.runtime.device import connect
from fusecl.runtime.drivers import NVIDIA

HOPPER = Target("gpu", 16, 132, 48 * 1024, 1024, 4096, frozenset({"fp64", "dp4a", "wgmma"}), 90)
HALVES = [np.ones((2048, 2048), np.float16)] * 2


def like(target):
    return fusecl.Device(fusecl.default_device()._device, target)


@pytest.fixture
def plans(monkeypatch):
    """Each plan that reaches the driver."""
    seen, build = [], replay.built_program
    monkeypatch.setattr(replay, "built_program", lambda c, plan: seen.append(plan) or build(c, plan))
    monkeypatch.setattr(programs, "NVIDIA", "a driver whose limits are not believed")
    return seen


def largest_group(plan):
    return max(math.prod(step.local_size) for step in plan.steps)


@pytest.mark.parametrize(
    ("name", "limit"),
    [("matmul", 48), ("row reductions", 16), ("transposes", 8), ("attention", 32), ("sorts", 1)],
)
@pytest.mark.wide
def test_a_kernel_whose_own_work_groups_are_small(monkeypatch, plans, name, limit):
    monkeypatch.setattr(programs, "limits_of", lambda *_: (limit, 0))
    function, args = schedule_case(name)
    assert_same(fusecl.compile(function, device=like(TARGETS["gpu"]))(*args), function(*args))
    assert [largest_group(plan) <= limit for plan in plans] == [False, True]


@pytest.mark.parametrize("name", ["matmul", "row reductions"])
def test_a_kernel_that_takes_too_much_local_memory(monkeypatch, plans, name):
    device, taken = like(TARGETS["gpu"]), []

    def limits_of(*arguments):
        """The driver keeps for itself all but a half of what the first kernel takes."""
        largest, nbytes = bindings.limits_of(*arguments)
        taken.extend([nbytes] * bool(nbytes))
        return largest, nbytes and nbytes + connect(device).device.local_mem_size - taken[0] // 2

    monkeypatch.setattr(programs, "limits_of", limits_of)
    function, args = schedule_case(name)
    assert_same(fusecl.compile(function, device=device)(*args), function(*args))
    assert len(plans) > 1 and largest_group(plans[-1]) < largest_group(plans[0])


@pytest.mark.parametrize(
    ("target", "refused"),
    [
        (TARGETS["avx512"], "float16"),
        (dataclasses.replace(HOPPER, compute_units=2), "asm"),
        (TARGETS["gpu"], "256"),
    ],
    ids=["wide vectors", "inline PTX", "large groups"],
)
def test_a_failed_build_is_tried_again_with_a_warning(monkeypatch, target, refused):
    def build(context, code, options):
        if isinstance(code, bytes) or re.search(refused, code):
            raise bindings.BuildError("out of registers")
        return bindings.build(context, code, options)

    monkeypatch.setattr(programs, "build", build)
    function, args = schedule_case("matmul" if refused != "256" else "row reductions")
    compiled = fusecl.compile(function, device=like(target), precision="tf32")
    with pytest.warns(RuntimeWarning, match=r"(?s)runs on simpler kernels.*out of registers"):
        assert_same(compiled(*args), function(*args))


def test_if_nothing_builds_the_first_failure_is_raised(monkeypatch, plans):
    def build(*_):
        raise bindings.BuildError(f"attempt {len(plans)}")

    monkeypatch.setattr(programs, "build", build)
    with pytest.raises(DeviceError, match="attempt 1\n"):
        fusecl.compile(np.exp, device=like(HOPPER))(np.ones(9))
    assert 1 < len(plans) < 8


def test_wgmma_is_uncovered():
    ptx = f".target sm_90, texmode_independent\n{HOPPER_ONLY}wgmma.fence;\n{HOPPER_ONLY}wgmma.wait;".encode()
    assert programs._with_wgmma(ptx) == b".target sm_90a, texmode_independent\nwgmma.fence;\nwgmma.wait;"


class Reached(Exception):
    pass


@pytest.mark.parametrize("binary", [b".target sm_90\nret;", f".target sm_100\n{HOPPER_ONLY}wgmma".encode()])
def test_without_the_marker_the_next_plan_has_mma_sync(monkeypatch, binary):
    def build(_, source, __):
        if HOPPER_ONLY not in source:
            raise Reached(source)

    device = like(HOPPER)
    connect(device).driver_caches = False
    monkeypatch.setattr(programs, "build", build)
    monkeypatch.setattr(programs, "binary_of", lambda _: binary)
    compiled = fusecl.compile(np.matmul, device=device)
    assert HOPPER_ONLY in compiled.lower(*HALVES)._plan.source
    with pytest.raises(Reached, match=r"mma\.sync"):
        compiled(*HALVES)


@pytest.mark.gpu
def test_a_driver_that_drops_comments_still_gives_the_sums(monkeypatch, tmp_path, plans):
    assert "wgmma" in fusecl.default_device()._target.features
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "NVIDIA", NVIDIA)
    monkeypatch.setattr(programs, "binary_of", lambda x: re.sub(rb"//sm_90a .*", b"", bindings.binary_of(x)))
    with pytest.warns(RuntimeWarning, match="wgmma"):
        assert np.all(fusecl.compile(np.matmul)(*HALVES) == 2048)
    assert [HOPPER_ONLY in plan.source for plan in plans] == [True, False]
