"""DLPack and `pyopencl.array`."""

import gc
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import array_api as xp
from fusecl import compile, from_dlpack, from_pyopencl, to_device

X = np.arange(24, dtype=np.float32).reshape(4, 6)
KEYS = [np.s_[:], np.s_[1:], np.s_[::-1, 1::2], np.s_[1, 1, ...]]


class Tensor:
    """It has DLPack and nothing else."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


@compile(dynamic=True)
def double(x):
    x *= 2
    return x.sum()


@pytest.fixture
def cpu():
    return device_like("sse")


def test_exported_memory_is_shared_both_ways(cpu):
    placed = to_device(X, cpu)
    assert placed.__dlpack_device__() == (1, 0)
    parts, want = [np.from_dlpack(placed[key], copy=False) for key in KEYS], X.copy()
    parts[0][1], want[1] = -1, -1
    double(placed)
    placed[:, 1], want[:, 1] = 5, 2.5
    assert_same(parts, [2 * want[key] for key in KEYS])
    assert not np.shares_memory(np.from_dlpack(placed, copy=True), parts[0])


def test_an_export_keeps_its_block(cpu):
    exported = np.from_dlpack(to_device(X, cpu))
    gc.collect()
    others = [to_device(X * 0, cpu) for _ in range(3)]
    assert_same((exported, others[0]), (X, X * 0))


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_imported_memory_is_shared_both_ways(key, cpu):
    memory, want = X.copy(), X.copy()
    imported = from_dlpack(Tensor(memory[key]), device=cpu, copy=False)
    memory += 1
    want += 1
    assert float(double(imported)) == 2 * want[key].sum()
    want[key] *= 2
    assert_same((memory, imported), (want, want[key]))
    assert np.shares_memory(np.from_dlpack(imported), memory)


def test_an_import_keeps_its_producer_for_as_long_as_it_is_viewed(cpu):
    memory = X.copy()
    watch, part = weakref.ref(memory), from_dlpack(memory, device=cpu)[1]
    del memory
    assert watch() is not None and part.tolist() == X[1].tolist()
    del part
    assert watch() is None


def test_read_only_memory_stays_so(cpu):
    imported = from_dlpack(np.broadcast_to(X[0], (2, 6)), device=cpu)
    assert imported.tolist() == [X[0].tolist()] * 2 and not np.from_dlpack(imported).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        imported[0] = 1


def test_two_imports_of_one_memory_are_known_to_overlap(cpu):
    memory = np.arange(50_000.0)
    first, second = from_dlpack(memory[1:], device=cpu), xp.asarray(memory[:-1], device=cpu, copy=False)
    first[:] = second
    assert_same(memory[1:], np.arange(49_999.0))
    for other in (second, memory[:-1]):
        with pytest.raises(fusecl.UnsupportedError, match="shares memory"):
            compile(lambda a, b: np.copyto(a, b))(first, other)


def test_other_devices_and_layouts_copy_unless_told_not_to(cpu):
    memory, gpu = X.copy(), device_like("gpu")
    imported = from_dlpack(memory, device=gpu)
    memory[:] = 0
    assert imported.__dlpack_device__()[0] == 4
    assert_same(np.from_dlpack(imported.T, device="cpu"), X.T)
    blocked = to_device(X.reshape(1, 4, 3, 2), cpu, "b_fs_yx_fsv8")
    assert_same(np.from_dlpack(blocked), X.reshape(blocked.shape))
    for array in (imported, blocked):
        with pytest.raises(BufferError, match="copy"):
            np.from_dlpack(array, copy=False)
    with pytest.raises(BufferError, match="copy"):
        from_dlpack(memory, device=gpu, copy=False)
    with pytest.raises(BufferError, match="host"):
        imported.__dlpack__(dl_device=(2, 0))


def test_a_tensor_is_an_argument_as_a_numpy_array_is():
    tensor = Tensor(X.copy())
    assert_same((double(tensor), double(x=tensor), tensor.values), (2 * X.sum(), 4 * X.sum(), 4 * X))
    assert_same((to_device([tensor]), xp.asarray(tensor)), ([4 * X], 4 * X))
    fusecl.testing.assert_matches_numpy(double, tensor)
    with pytest.raises(fusecl.DTypeError, match=r"`x`.*DLPack"):
        double(Tensor(np.array(["text"])))


@pytest.mark.heavy
def test_pytorch(cpu):
    import torch

    tensor = torch.arange(24.0).reshape(4, 6)
    assert double(tensor.T) == 2 * X.sum()
    shared = from_dlpack(tensor, device=cpu)
    shared += 1
    torch.from_dlpack(shared[1:].T).neg_()
    assert_same(tensor.numpy(), (2 * X + 1) * np.float32([[1], [-1], [-1], [-1]]))
    for refused in (torch.ones(2, requires_grad=True), torch.ones(2, dtype=torch.bfloat16)):
        with pytest.raises(fusecl.DTypeError, match="DLPack"):
            double(refused)


def test_pyopencl_works_in_the_same_memory():
    placed = to_device(X)
    queue, theirs = placed.device.queue, placed[1:].to_pyopencl()
    cl.enqueue_fill_buffer(queue, theirs.base_data, np.float32(7), theirs.offset, theirs.nbytes)
    double(placed)
    assert placed[:, 1].tolist() == [2, 14, 14, 14] and (theirs.get() == 14).all()
    assert from_pyopencl(theirs)._lease is placed._lease
    row = theirs[0]
    del placed, theirs
    assert to_device(X).tolist() == X.tolist() and (row.get() == 14).all()


def test_an_array_of_pyopencl_becomes_an_array():
    queue = fusecl.default_device().queue
    theirs = cl_array.to_device(queue, X)
    ours = from_pyopencl(theirs[1:, ::2])
    double(ours)
    want = X.copy()
    want[1:, ::2] *= 2
    assert_same((theirs.get(), from_pyopencl(theirs[:0])), (want, X[:0]))
    del theirs
    assert_same(ours, want[1:, ::2])


def test_what_pyopencl_cannot_share():
    queue = fusecl.default_device().queue
    other = cl.Context([queue.device])
    with pytest.raises(fusecl.DeviceError, match="queue"):
        from_pyopencl(cl_array.to_device(cl.CommandQueue(other), X))
    with pytest.raises(fusecl.DTypeError, match="ndarray"):
        from_pyopencl(X)
    with pytest.raises(fusecl.ArgumentError, match="outside"):
        from_pyopencl(cl_array.Array(queue, (9,), np.float32, data=cl.Buffer(queue.context, 1, 8)))
    with pytest.raises(fusecl.LayoutError, match="NHWC"):
        to_device(X.reshape(1, 4, 3, 2), layout="NHWC").to_pyopencl()
