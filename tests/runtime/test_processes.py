"""Importing, forking, pickling, and a Dask cluster."""

import os
import pickle

import child_process
import cloudpickle
import dask.array as da
import dask_blocks
import numpy as np
from dask.distributed import Client, LocalCluster
from harness import assert_same

import fusecl


def test_no_driver_starts_before_the_first_call_so_a_fork_until_then_works():
    output = child_process.run("""
        import os, sys
        import numpy as np, pyopencl as cl

        started, get_platforms = [], cl.get_platforms
        cl.get_platforms = lambda: started.append(True) or get_platforms()
        import fusecl

        double = fusecl.compile(lambda x: x * 2)
        assert not started
        if os.fork() == 0:
            print(double(np.arange(3)), started)
        else:
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert "[0 2 4] [True]" in output


def test_a_child_forked_after_the_first_call_is_refused_and_can_exit(tmp_path, monkeypatch):
    # With empty caches, PoCL is still compiling at the fork, and holds a lock.
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "driver"))
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path / "programs"))
    output = child_process.run("""
        import gc, os, signal, sys, threading
        import numpy as np, fusecl

        tracing, forked = threading.Event(), threading.Event()

        class Model:
            @fusecl.compile
            def slow(self, x):
                tracing.set()
                forked.wait()
                return x + 1

        double, x, model = fusecl.compile(lambda x: x * 2), np.arange(3), Model()
        double(x)
        queued = double(fusecl.to_device(x))
        busy = fusecl.compile(lambda x: fusecl.fori_loop(0, 20, lambda _, x: np.sin(x), x))
        unfinished = busy(fusecl.to_device(np.ones(10**6)))
        # The child inherits this thread's locks, but not the thread.
        threading.Thread(target=model.slow, args=[x]).start()
        tracing.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            uses = [
                lambda: double(x), lambda: double(queued), lambda: double(x[1:]), lambda: model.slow(x),
                lambda: Model().slow(x), lambda: fusecl.to_device(x), queued.numpy, queued.block_until_ready,
                queued.device.memory_stats, fusecl.devices,
            ]
            for use in uses:
                try:
                    use()
                except fusecl.Error as error:
                    print(error)
            del uses, use, double, queued
            gc.collect()
            sys.exit(7)
        forked.set()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        print(double(queued).numpy())
    """)
    assert output.count("forked after OpenCL had started") == output.count('get_context("spawn")') == 10
    assert "[0 4 8]" in output


def test_functions_methods_and_arrays_rebuild_in_another_process(tmp_path):
    weights, x = np.arange(4, dtype=np.float32), np.ones((1, 4, 1, 1), np.float32)

    class Model:
        def __init__(self):
            self.weights = weights + 1

        @fusecl.compile
        def scaled(self, x):
            return x.ravel() * self.weights

    function = fusecl.compile(lambda x, k: {"a": x.ravel() * weights + k, "b": x}, outputs=["a"])
    method, array = Model().scaled, fusecl.to_device(x, layout="b_fs_yx_fsv8")
    function(array, 1), method(x)
    (tmp_path / "sent").write_bytes(cloudpickle.dumps((function, method, array)))
    output = child_process.run(f"""
        import pickle, pathlib
        function, method, array = pickle.loads(pathlib.Path({str(tmp_path / "sent")!r}).read_bytes())
        print({{k: v.numpy().tolist() for k, v in function(array, 1).items()}})
        print(method(array.numpy()), array.desc.layout)
    """)
    assert "{'a': [1.0, 2.0, 3.0, 4.0]}\n[1. 2. 3. 4.] b_fs_yx_fsv8" in output


def test_a_pickled_function_chooses_its_device_where_it_is_loaded(monkeypatch):
    compiled = fusecl.compile(np.negative)
    compiled(np.ones(3))
    loaded = pickle.loads(pickle.dumps(compiled))
    monkeypatch.setenv("FUSECL_DEVICE", "the worker's own")
    with np.testing.assert_raises_regex(fusecl.Error, "the worker's own"):
        loaded(np.ones(3))


def test_a_decorated_function_in_a_module_pickles_by_name_and_keeps_its_traces():
    for module in (pickle, cloudpickle):
        assert pickle.loads(module.dumps(dask_blocks.diffuse)) is dask_blocks.diffuse


def test_the_dask_example_on_a_cluster():
    field = np.random.default_rng(0).random((48, 20), np.float32)
    rim = dask_blocks.STEPS
    padded = np.pad(dask_blocks.standardise_rows.__wrapped__(field), rim, "wrap")
    expected = dask_blocks.diffuse.__wrapped__(padded)[rim:-rim, rim:-rim]
    closure = fusecl.compile(lambda block: block * field[0])
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        blocks = da.from_array(field, chunks=(12, -1))
        assert_same(dask_blocks.smoothed(blocks).compute(), expected)
        assert_same(blocks.map_blocks(closure, meta=field[:0]).compute(), field * field[0])
        workers = client.run(lambda: (os.getpid(), fusecl.default_device().memory_stats().peak))
    assert len({os.getpid(), *(pid for pid, _ in workers.values())}) == 3
    assert any(peak for _, peak in workers.values())
