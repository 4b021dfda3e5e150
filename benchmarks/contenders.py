"""Sets a case up for fusecl and for each peer, at the same precision and with its inputs on the device."""

import dataclasses
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fusecl
from benchmarks.case import Case, Options


class Contender(NamedTuple):
    call: Callable[[], list[Any]]
    """Runs the program, waits for it, and gives its results."""
    fetch: Callable[[Any, tuple[slice, ...]], np.ndarray] = lambda result, index: np.asarray(result[index])
    """A part of one result, on the host."""


def as_list(results: Any) -> list[Any]:
    if isinstance(results, dict):
        return list(results.values())
    return list(results) if isinstance(results, tuple | list) else [results]


def _host_inputs(case: Case) -> list[np.ndarray]:
    return [x.tiled(x.block(seed)) for seed, x in enumerate(case.inputs)]


def _program(case: Case, library: str, xp: Any) -> Callable[..., Any]:
    return case.ports[library]() if library in case.ports else partial(case.program, xp=xp)


def _compiled(case: Case, options: Options, dynamic: bool = False) -> Callable[..., Any]:
    program = case.ports["fusecl"]() if "fusecl" in case.ports else case.program
    return fusecl.compile(program, precision=options.precision, dynamic=dynamic)


def fusecl_on_device(
    case: Case, options: Options, device: fusecl.Device | None = None, dynamic: bool = False
) -> Contender:
    def resident(seed: int) -> Any:
        x = case.inputs[seed]
        make = fusecl.compile(
            lambda block: fusecl.reorder(x.tiled(block), x.layout) if x.layout else x.tiled(block)
        )
        return make(fusecl.to_device(x.block(seed), device))

    arguments = [resident(seed) for seed in range(len(case.inputs))]
    compiled = _compiled(case, options, dynamic)
    return Contender(
        lambda: [result.block_until_ready() for result in as_list(compiled(*arguments))],
        lambda result, index: np.asarray(fusecl.compile(lambda y: y[index])(result)),
    )


def fusecl_portable(case: Case, options: Options) -> Contender:
    """With only the kernels that every vendor's GPU gets."""
    device = fusecl.default_device()
    target = dataclasses.replace(device._target, features=frozenset({"fp64"}), compute_capability=0)
    return fusecl_on_device(case, options, fusecl.Device(device._device, target))


def fusecl_from_host(case: Case, options: Options) -> Contender:
    arguments, compiled = _host_inputs(case), _compiled(case, options)
    return Contender(lambda: as_list(compiled(*arguments)))


def _numpy(case: Case, _: Options) -> Contender:
    arguments, program = _host_inputs(case), case.ports["numpy"]() if "numpy" in case.ports else case.program
    return Contender(lambda: as_list(program(*arguments)))


def _jax(case: Case, options: Options, port: str = "jax") -> Contender:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_device", jax.devices("gpu" if options.on_gpu else "cpu")[0])
    jax.config.update(
        "jax_default_matmul_precision", "tensorfloat32" if options.precision == "tf32" else "highest"
    )
    arguments = [jax.jit(partial(x.tiled, xp=jnp))(x.block(seed)) for seed, x in enumerate(case.inputs)]
    compiled = jax.jit(_program(case, port, jnp))
    return Contender(lambda: as_list(jax.block_until_ready(compiled(*arguments))))


def _torch(case: Case, options: Options, compiles: bool = False, captures: bool = False) -> Contender:
    import torch

    device = torch.cuda if options.on_gpu else torch.cpu
    place = "cuda" if options.on_gpu else "cpu"
    device_blocks = (torch.from_numpy(x.block(seed)).to(place) for seed, x in enumerate(case.inputs))
    arguments = [x.tiled(block, torch) for x, block in zip(case.inputs, device_blocks, strict=True)]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    program = _program(case, "torch", torch)
    if compiles:
        torch.compiler.reset()
        program = torch.compile(program, dynamic=False, fullgraph=True)

    if captures:
        program = _captured(program, arguments)

    def call() -> list[Any]:
        results = program(*arguments)
        device.synchronize()
        return as_list(results)

    return Contender(call, lambda result, index: result[index].cpu().numpy())


def _captured(program: Callable[..., Any], arguments: list[Any]) -> Callable[..., Any]:
    """A CUDA graph, which spares PyTorch a launch for each kernel."""
    import torch

    for _ in range(3):
        program(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = program(*arguments)
    return lambda *_: graph.replay() or results


def _onnxruntime(case: Case, _: Options) -> Contender:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(case.ports["onnx"](), providers=["CPUExecutionProvider"])
    feed = {port.name: x for port, x in zip(session.get_inputs(), _host_inputs(case), strict=True)}
    return Contender(lambda: session.run(None, feed))


def import_openvino() -> Any:
    # Without this package OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def _openvino(case: Case, options: Options) -> Contender:
    core, arguments = import_openvino().Core(), _host_inputs(case)
    model = core.read_model(case.ports["onnx"]())
    model.reshape({position: list(x.shape) for position, x in enumerate(arguments)})
    settings = {"INFERENCE_PRECISION_HINT": f"f{options.dtype.itemsize * 8}", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return Contender(lambda: list(request.infer(arguments, share_inputs=True, share_outputs=True).values()))


PEERS: dict[str, Callable[[Case, Options], Contender]] = {
    "numpy": _numpy,
    "jax": _jax,
    "jax.unroll": partial(_jax, port="jax.unroll"),
    "torch": _torch,
    "torch.compile": partial(_torch, compiles=True),
    "torch.graph": partial(_torch, captures=True),
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
}
