"""Whole networks. The ResNets have seeded random weights, which run as fast as trained ones."""

import importlib.util
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from resnet import Weights, random_weights, resnet

import fusecl
from benchmarks import resnet_ports
from benchmarks.case import Case, Input, Options
from benchmarks.contenders import import_openvino
from benchmarks.table import compare

CPU_PEERS = ("onnxruntime", "openvino")
GPU_PEERS = ("jax", "torch", "torch.compile")


def resnet_weights(depth: int, options: Options) -> Weights:
    weights = random_weights(depth, width=4 if options.tiny else 64)
    return {name: value.astype(options.dtype) for name, value in weights.items()}


def images(batch: int, options: Options) -> Input:
    return Input((batch, 3, *options.shape((224, 224))), options.dtype)


def resnet_case(name: str, depth: int, batch: int, options: Options) -> Case:
    weights, x = resnet_weights(depth, options), images(batch, options)
    ports = {
        "torch": partial(resnet_ports.for_torch, weights, options),
        "jax": partial(resnet_ports.for_jax, weights),
        "onnx": partial(resnet_ports.for_onnx, weights, x.shape),
    }
    peers, flops = (
        GPU_PEERS if options.on_gpu else CPU_PEERS,
        resnet_ports.contraction_flops(weights, x.shape),
    )
    return Case(name, partial(resnet, weights), (x,), peers, flops, ports)


def resnet_file_case(name: str, suffix: str, options: Options) -> Case:
    """ResNet-50 as a model file, to set beside the function's row."""
    weights, x = resnet_weights(50, options), images(1, options)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet.onnx")
        path.write_bytes(resnet_ports.for_onnx(weights, x.shape))
        if suffix == ".xml":
            openvino = import_openvino()
            openvino.save_model(openvino.Core().read_model(path), path.with_suffix(suffix), False)
        model = fusecl.load_model(path.with_suffix(suffix))
    flops = resnet_ports.contraction_flops(weights, x.shape)
    return Case(name, partial(resnet, weights), (x,), (), flops, {"fusecl": lambda: model})


def minilm_case(name: str, batch: int, options: Options) -> Case:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    shape, layers, width = (batch, *options.shape((128,))), 6, 384
    tokens, mask, segments = (Input(shape, np.int64, *limits) for limits in ((1000, 20000), (1, 1), (0, 0)))
    flops = 2 * layers * tokens.size * (12 * width * width + 2 * shape[1] * width)
    return Case(
        name, fusecl.load_model(path), (tokens, mask, segments), CPU_PEERS, flops, {"onnx": path.read_bytes}
    )


def cases(options: Options) -> Iterator[Case]:
    for depth, batch in ((18, 1), (50, 1), (50, 64)) if options.on_gpu else ((18, 1), (50, 1)):
        if options.wants(name := f"ResNet-{depth}, batch {batch}"):
            yield resnet_case(name, depth, batch, options)
    if options.on_gpu or options.dtype != np.float32:
        return  # The files are float32, and the libraries that write and run them are for the CPU.
    for kind, suffix in (("ONNX", ".onnx"), ("OpenVINO IR", ".xml")):
        if not options.wants(name := f"ResNet-50 from {kind}"):
            continue
        if suffix == ".xml" and not importlib.util.find_spec("openvino"):
            print(f"\n{name}: absent, since openvino is not installed to write the file")
        else:
            yield resnet_file_case(name, suffix, options)
    for batch in (1, 32):
        if options.wants(name := f"MiniLM, batch {batch}"):
            yield minilm_case(name, batch, options)


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
