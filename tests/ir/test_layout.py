import numpy as np
import pytest
from random_programs import LAYOUTS

from fusecl.ir import layout
from fusecl.ir.errors import Error
from fusecl.ir.index import Var
from fusecl.ir.layout import BlockingDesc, TensorDesc

DIMS = (2, 5, 3, 2)
BLOCKINGS = [
    *(layout.resolve(name, DIMS) for name in LAYOUTS),
    layout.blocked(DIMS, (1, 0, 2, 3, 1, 2, 1), (2, 2, 2)),
]
NUMBERS = np.arange(1, 61).reshape(DIMS)


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_pack_offset_and_unpack_agree(blocking):
    stored, desc = layout.pack(NUMBERS, blocking).ravel(), TensorDesc(np.int64, DIMS, blocking)
    assert stored.size == blocking.size and np.count_nonzero(stored) == NUMBERS.size
    assert [stored[desc.offset(k)] for k in range(NUMBERS.size)] == NUMBERS.ravel().tolist()
    np.testing.assert_array_equal(layout.unpack(stored, blocking, DIMS), NUMBERS)


@pytest.mark.parametrize("blocking", BLOCKINGS[:-1])
def test_walking_in_storage_order_needs_no_division(blocking):
    stored = [Var(f"s{k}", n).expr for k, n in enumerate(blocking.block_dims)]
    offset = layout.offset_of(blocking, layout.logical_index(blocking, stored))
    assert all(isinstance(atom, Var) for atom, _ in offset.terms)
    assert (offset.low, offset.high) == (0, blocking.size - 1)


def test_fsv4_keeps_four_channels_together():
    x = np.arange(1, 11).reshape(1, 5, 1, 2)
    stored = layout.pack(x, layout.resolve("b_fs_yx_fsv4", x.shape))
    assert stored.ravel().tolist() == [1, 3, 5, 7, 2, 4, 6, 8, 9, 0, 0, 0, 10, 0, 0, 0]


@pytest.mark.parametrize("dims", [DIMS, (1, 4, 3, 2), (1, 8, 1, 1), (1, 1, 3, 2), (3, 4, 1, 1)])
def test_stores_alike_means_the_same_bytes(dims):
    x, blockings = (
        np.arange(1, np.prod(dims) + 1).reshape(dims),
        [layout.resolve(name, dims) for name in LAYOUTS],
    )
    for a in blockings:
        for b in blockings:
            assert layout.stores_alike(a, b) == (layout.pack(x, a).tobytes() == layout.pack(x, b).tobytes())


def test_two_names_for_one_layout_are_equal():
    assert len({TensorDesc("f4", DIMS, name) for name in ("NCHW", "bfyx", "NHWC", "byxf")}) == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TensorDesc("f4", DIMS, "nchw"), "unknown layout 'nchw'; the names are .*NCHW"),
        (lambda: TensorDesc("f4", (2, -1), "NC"), "must not be negative"),
        (lambda: TensorDesc("f4", (2.5,), "C"), "sequence of integers"),
        (lambda: TensorDesc("f4", (9,), BlockingDesc((2, 4), (0, 0))), r"need block dims \(3, 4\)"),
        (lambda: TensorDesc("f4", (9,), BlockingDesc((2, 0), (0, 0))), "stores nothing"),
        (lambda: BlockingDesc((2, 4), (0,)), "differ in length"),
        (lambda: BlockingDesc((2, 4), (0, 2)), "every axis from 0 to 2"),
    ],
)
def test_bad_descriptors(make, message):
    with pytest.raises(ValueError, match=message) as caught:
        make()
    assert isinstance(caught.value, Error)


@pytest.mark.parametrize("index", [-1, 60])
def test_an_offset_outside_the_tensor(index):
    with pytest.raises(IndexError, match="out of range"):
        TensorDesc("f4", DIMS).offset(index)
