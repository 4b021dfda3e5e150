"""What a user waits for besides kernels: first calls, the overhead of a call, and the compiler itself."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from resnet import resnet

import fusecl
from benchmarks import bare
from benchmarks.case import Options
from benchmarks.clock import median_seconds
from benchmarks.models import images, minilm_file, resnet_weights

_CACHE_VARIABLES = ("FUSECL_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
"""Drivers keep caches of their own, which a cold start must not find."""


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _in_new_process(measure: Callable[[Options], float], options: Options, cache: str) -> float:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _use_cache, (cache,)) as pool:
        return pool.submit(measure, options).result()


def _use_cache(folder: str) -> None:
    os.environ.update(dict.fromkeys(_CACHE_VARIABLES, folder))


def _first_resnet_call(options: Options) -> float:
    model, x = partial(resnet, resnet_weights(18, options)), images(1, options).part(0, ())
    return _seconds(lambda: fusecl.compile(model)(x))


def _first_small_call(options: Options) -> float:
    x = np.ones(options.shape((1024,)), np.float32)
    fusecl.compile(lambda x: x + 1)(x)
    return _seconds(lambda: fusecl.compile(lambda x: np.tanh(x) * 2 + x)(x))


def resnet_first_call(options: Options) -> str:
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (_in_new_process(_first_resnet_call, options, cache) for _ in range(2))
    return f"{cold:.2f} s with empty caches, {warm:.2f} s in a new process with warm ones"


def small_first_call(options: Options) -> str:
    with tempfile.TemporaryDirectory() as cache:
        return f"{_in_new_process(_first_small_call, options, cache):.3f} s, once the driver has started"


_FIRST_RESULT = """
import sys, time
import numpy as np
{imports}
imported = time.time()
feed = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((1, 128), np.int64))
{call}
print(imported, time.time())
"""
_ENGINES = (
    _FIRST_RESULT.format(
        imports="import fusecl", call="fusecl.compile(fusecl.load_model(sys.argv[1]))(**feed)"
    ),
    _FIRST_RESULT.format(
        imports="import onnxruntime; onnxruntime.disable_telemetry_events()",
        call="onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)",
    ),
)


def _to_first_result(script: str, cache: str) -> tuple[float, float]:
    """From the start of the process, and from the end of its imports."""
    variables = os.environ | dict.fromkeys(_CACHE_VARIABLES, cache)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    command, start = [sys.executable, "-c", script, str(minilm_file())], time.time()
    imported, end = map(float, subprocess.check_output(command, env=variables).split())
    return end - start, end - imported


def model_first_result(options: Options) -> str:
    """With warm caches, as the median of seven processes in turn with the peer's."""
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = ([_to_first_result(script, cache) for script in _ENGINES] for _ in range(8))
    parts = [
        f"{ours:.2f} s {since}, {ours / theirs:.2f}× ONNX Runtime's time"
        for since, (ours, theirs) in zip(
            ("from the start", "after imports"), np.median(warm, 0).T, strict=True
        )
    ]
    return f"{'; '.join(parts)}. With empty caches, {cold[0][0]:.2f} s"


def _over_bare_launch(call: Callable[[], object], options: Options) -> str:
    ours = median_seconds(call, options.tiny)
    floor = median_seconds(bare.launcher("y[i] = x[i] + 1;", "float16", 1, 64), options.tiny)
    return f"{ours * 1e6:.1f} µs, {(ours - floor) * 1e6:.1f} µs over a bare pyopencl launch and finish"


def warm_tiny_call(options: Options) -> str:
    compiled, x = fusecl.compile(lambda x: x + 1), fusecl.to_device(np.zeros(16, np.float32))
    return _over_bare_launch(lambda: compiled(x).block_until_ready(), options)


class _Particle:
    def __init__(self) -> None:
        self.position, self.velocity, self.time = np.zeros(16, np.float32), np.ones(16, np.float32), 0.0

    @fusecl.compile
    def step(self, force: np.ndarray, dt: float) -> None:
        self.velocity += dt * force
        self.position += dt * self.velocity
        self.time += dt


def warm_call_with_state(options: Options) -> str:
    particle, force = _Particle(), np.ones(16, np.float32)
    return _over_bare_launch(lambda: particle.step(force, 0.01), options)


def long_program(options: Options) -> str:
    count = 100 if options.tiny else 10_000

    def iterate(x, y):
        for _ in [None] * (count // 5):  # A loop over a list is unrolled.
            x = np.sin(x) * y + np.sqrt(x * x)
        return x

    spec = fusecl.Spec(options.shape((1024, 1024)), np.float32)
    seconds = _seconds(lambda: fusecl.compile(iterate).lower(spec, spec).ir())
    return f"{seconds:.2f} s to trace and lower {count} operations"


ROWS = {
    "ResNet-18's first call": resnet_first_call,
    "MiniLM's first result": model_first_result,
    "a small first call": small_first_call,
    "a warm tiny call": warm_tiny_call,
    "a warm call with state": warm_call_with_state,
    "a long program": long_program,
}


def run(options: Options) -> list[bool]:
    names = [name for name in ROWS if options.wants(name)]
    for name in names:
        print(f"  {name:26}{ROWS[name](options)}", flush=True)
    return [True] * len(names)
