"""Whole networks. The ResNets have seeded random weights, which run as fast as trained ones."""

import dataclasses
import importlib.util
import itertools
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


def minilm_file(name: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def minilm_case(name: str, batch: int, options: Options, file: str = "model") -> Case:
    path = minilm_file(file)
    shape, layers, width = (batch, *options.shape((128,))), 6, 384
    tokens, mask, segments = (Input(shape, np.int64, *limits) for limits in ((1000, 20000), (1, 1), (0, 0)))
    flops = 2 * layers * tokens.size * (12 * width * width + 2 * shape[1] * width)
    return Case(
        name, fusecl.load_model(path), (tokens, mask, segments), CPU_PEERS, flops, {"onnx": path.read_bytes}
    )


def lstm_case(name: str, batch: int, width: int, options: Options) -> Case:
    """Two layers over 128 steps."""
    import onnx

    steps, batch, width = options.shape((128, batch, width))
    text = f"""<ir_version: 8, opset_import: ["": 17]>
    lstm (float[{steps}, {batch}, {width}] x) => (float[{steps}, {batch}, {width}] y) {{
        axis = Constant<value_ints = [1]>()
        first = LSTM<hidden_size = {width}>(x, w0, r0, b0)
        between = Squeeze(first, axis)
        second = LSTM<hidden_size = {width}>(between, w1, r1, b1)
        y = Squeeze(second, axis)
    }}"""
    proto, rng = onnx.parser.parse_model(text), np.random.default_rng(0)
    shapes = {"w": (1, 4 * width, width), "r": (1, 4 * width, width), "b": (1, 8 * width)}
    for layer, (kind, shape) in itertools.product(range(2), shapes.items()):
        values = (rng.uniform(-1, 1, shape) * width**-0.5).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, f"{kind}{layer}"))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := Path(folder, "lstm.onnx"))
        model = fusecl.load_model(path)
    x, flops = Input((steps, batch, width), np.float32), 2 * steps * batch * 16 * width * width
    ports = {"onnx": proto.SerializeToString}
    return Case(name, model, (x,), CPU_PEERS, flops, ports, slice_axis=1, check_in_float64=False)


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
    for batch in (1, 8):
        if options.wants(name := f"quantised MiniLM, batch {batch}"):
            case = minilm_case(name, batch, options, "model_quantized")
            yield dataclasses.replace(case, peers=("onnxruntime",), flops=0, tolerance=0.1)
    for batch, width in ((1, 64), (1, 256), (32, 256)):
        if options.wants(name := f"LSTM of width {width}, batch {batch}"):
            yield lstm_case(name, batch, width, options)


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
