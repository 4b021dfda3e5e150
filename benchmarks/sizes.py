"""Shapes that change from call to call: a service's requests, and a decoder's growing cache.

On a GPU, and with `--tiny`, the weights are random, so that nothing is downloaded.
"""

import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import generate_text
import numpy as np

import fusecl
from benchmarks import transformer_ports
from benchmarks.case import Options
from benchmarks.models import minilm_file

Work = Callable[[], list[Any]]

_PROMPT = [464, 2106, 286, 262, 1748, 6140, 287]
"""The history of the city begins in"""
_ROUNDS = 5
_TOLERANCE = 1e-4


def _timed(work: Work) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    results = work()
    return time.perf_counter() - start, results


def _compare(
    compiled: Any,
    ours: Work,
    peers: dict[str, Callable[[], Work]],
    is_right: Callable[[list[Any]], bool],
    options: Options,
) -> bool:
    """The first run includes building, or a peer's set-up. Later ones take turns, and the best counts."""
    device = fusecl.default_device()
    gc.collect()
    device.release_memory()
    seconds, results = _timed(ours)
    works, first, peak = {"fusecl": ours}, {"fusecl": seconds}, device.memory_stats().peak
    print(
        f"  {compiled.cache_info().builds} builds, at most {peak / 1e6:.0f} MB of device memory", flush=True
    )
    if not is_right(results):
        print("  fusecl        WRONG")
        return False
    for name in filter(lambda name: options.peers is None or name in options.peers, peers):
        try:
            start, work = time.perf_counter(), peers[name]()
        except ModuleNotFoundError as missing:
            print(f"  {name:14}absent: {missing.name} is not installed")
            continue
        results = work()
        works[name], first[name] = work, time.perf_counter() - start
        if not is_right(results):
            print(f"  {name:14}WRONG")
            return False
    best = dict.fromkeys(works, np.inf)
    for _ in range(1 if options.tiny else _ROUNDS):
        for name, work in works.items():
            # The threads of the contender before this one spin for a while after their last call.
            time.sleep(0 if options.tiny else 0.3)
            best[name] = min(best[name], _timed(work)[0])
    for name, seconds in best.items():
        print(f"  {name:14}{seconds * 1e3:10.1f} ms   first run {first[name]:.1f} s")
    for name in list(best)[1:]:
        print(f"  => fusecl: {best[name] / best['fusecl']:.2f}× the speed of {name}", flush=True)
    return True


def _minilm_file(options: Options, folder: str) -> Path:
    if not (options.on_gpu or options.tiny):
        return minilm_file()
    path = Path(folder, "minilm.onnx")
    path.write_bytes(transformer_ports.random_minilm(*(1, 64) if options.tiny else ()))
    return path


def _request(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Its sentences are padded to the longest."""
    batch, length = rng.integers(1, 9), rng.integers(4, 129)
    ids = rng.integers(1000, transformer_ports.VOCABULARY, (batch, length))
    mask = np.arange(length) < np.append(length, rng.integers(2, length + 1, batch - 1))[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def _minilm(options: Options) -> bool:
    rng = np.random.default_rng(0)
    requests = [_request(rng) for _ in range(6 if options.tiny else 150)]
    with tempfile.TemporaryDirectory() as folder:
        path = _minilm_file(options, folder)
        model, content = fusecl.load_model(path), path.read_bytes()
    compiled, checked = fusecl.compile(model), range(0, len(requests), 5)
    expected = {k: model(**requests[k])["last_hidden_state"] for k in checked}

    def serving(answer: Callable[[dict[str, np.ndarray]], np.ndarray]) -> Work:
        """As a service does, it lets go of each answer. Those that are checked are copied first."""
        return lambda: [y.copy() for k, y in enumerate(map(answer, requests)) if k in checked]

    def onnxruntime() -> Work:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        return serving(lambda request: session.run(None, request)[0])

    def is_right(results: list[np.ndarray]) -> bool:
        pairs = zip(results, expected.values(), strict=True)
        return all(np.abs(got - want).max() <= _TOLERANCE * np.abs(want).max() for got, want in pairs)

    ours = serving(lambda request: compiled(**request)["last_hidden_state"])
    return _compare(compiled, ours, {} if options.on_gpu else {"onnxruntime": onnxruntime}, is_right, options)


def _distilgpt2(options: Options) -> bool:
    if options.on_gpu or options.tiny:
        weights = transformer_ports.random_gpt2(*(1, 64) if options.tiny else ())
    else:
        weights = generate_text.pretrained_weights()
    step, count = generate_text.decoder(weights), 6 if options.tiny else 64
    compiled = fusecl.compile(step)

    def torch() -> Work:
        generate = transformer_ports.gpt2_for_torch(weights, "cuda" if options.on_gpu else "cpu")
        return lambda: generate(_PROMPT, count)

    def ours() -> list[int]:
        return list(generate_text.generate(compiled, weights, _PROMPT, count))

    expected, tokens, cache = [], np.int64(_PROMPT), generate_text.empty_cache(weights)
    for _ in range(count):
        tokens, cache = step(tokens, cache)
        expected.append(int(tokens))
    return _compare(compiled, ours, {"torch": torch}, expected.__eq__, options)


ROWS = {
    "MiniLM, 150 requests of batch 1 to 8 and length 4 to 128": _minilm,
    "distilgpt2, 64 new tokens with a cache": _distilgpt2,
}


def run(options: Options) -> list[bool]:
    outcomes = []
    for name in filter(options.wants, ROWS):
        print(f"\n{name}{', random weights' * (options.on_gpu or options.tiny)}", flush=True)
        try:
            outcomes.append(ROWS[name](options))
        except ModuleNotFoundError as missing:
            print(f"  absent: {missing.name} is not installed")
    return outcomes
