"""Hopper's kernels on a CPU, with each PTX instruction written out in C."""

import numpy as np
import ptx
import pytest
from bounds_cases import whole_numbers
from harness import assert_same

import fusecl
from fusecl import nn

pytestmark = pytest.mark.wide


def residual(a, b, c):
    return np.maximum(a @ b + c, 0)


def in_place(a, b, c):
    c = c * 2
    c += a @ b
    return c


def first_layer(x, w):
    return nn.conv2d(x, w, stride=2, padding=1)


CASES = {
    "one round": ("wgmma", residual, "f2 f2 f2", (300, 64), (64, 136), (300, 136)),
    "two rounds": ("wgmma", residual, "f4 f4 f4", (300, 40), (40, 68), (300, 68)),
    "three rounds, in place": ("wgmma", in_place, "f4 f4 f4", (259, 72), (72, 132), (259, 132)),
    "many rounds, odd columns": ("wgmma", np.matmul, "f4 f4", (130, 260), (260, 67)),
    "bytes": ("wgmma", lambda x, w: nn.linear(x, w), "u1 i1", (261, 144), (72, 144)),
    "window": ("wgmma", lambda x, w: nn.conv2d(x, w, padding=1), "f2 f2", (2, 16, 12, 13), (40, 16, 3, 3)),
    "few rows": ("mma.sync", residual, "f4 f4 f4", (12, 200), (200, 72), (12, 72)),
    "turned halves": ("mma.sync", lambda a, b: a.T @ b, "f2 f2", (72, 40), (72, 56)),
    "doubles": ("mma.sync", residual, "f8 f8 f8", (67, 36), (36, 44), (67, 44)),
    "first layer": ("mma", first_layer, "f4 f4", (1, 3, 29, 37), (24, 3, 3, 3)),
}


def case(name):
    instruction, function, dtypes, *shapes = CASES[name]
    return instruction, function, list(map(whole_numbers, dtypes.split(), shapes))


@pytest.mark.parametrize("name", CASES)
def test_products_are_exact(name):
    instruction, function, args = case(name)
    with ptx.imitated_hopper() as device:
        compiled = fusecl.compile(function, device=device, precision="tf32")
        assert any(instruction in kernel.source for kernel in compiled.lower(*args).kernels)
        np.testing.assert_array_equal(compiled(*args), function(*args), strict=True)


@pytest.mark.parametrize("name", ["two rounds", "few rows"])
@pytest.mark.parametrize("options", [{}, {"precision": "tf32", "dynamic": True}], ids=["split", "dynamic"])
def test_split_products_and_run_time_sizes(name, options):
    _, function, args = case(name)
    with ptx.imitated_hopper() as device:
        np.testing.assert_array_equal(
            fusecl.compile(function, device=device, **options)(*args), function(*args)
        )


def test_a_copy_that_is_not_waited_for_is_missed(monkeypatch):
    monkeypatch.setattr(ptx, "PRELUDE", ptx.PRELUDE.replace("group - pending", "group - pending - 1"))
    _, function, args = case("few rows")
    with ptx.imitated_hopper() as device:
        assert np.isnan(fusecl.compile(function, device=device, precision="tf32")(*args)).all()


def test_attention():
    args = [whole_numbers("f2", (2, n, 16)) / 4 for n in (70, 45, 45)]
    with ptx.imitated_hopper() as device:
        result = fusecl.compile(nn.scaled_dot_product_attention, device=device)(*args)
    np.testing.assert_allclose(result, nn.scaled_dot_product_attention(*args), atol=2**-10)


@pytest.mark.parametrize(
    "function",
    [lambda x: x - x.max(1, keepdims=True), lambda x: x[1:, 4:] + x[:-1, 1:-3], lambda x: x - x.sum(0)],
    ids=["rows", "stencil", "columns"],
)
def test_vectors_of_unpadded_rows(function):
    with ptx.imitated_hopper() as device:
        compiled = fusecl.compile(function, device=device, dynamic=True)
        for columns in 260, 259, 257, 254:
            x = whole_numbers("f4", (301, columns))
            assert_same(compiled(x), function(x))
        assert "@p ld.global" in compiled.lower(x).kernels[0].source
