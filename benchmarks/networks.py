"""Varied networks with random weights, exported from PyTorch to ONNX. It needs timm and transformers."""

import copy
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fusecl
from benchmarks.case import Case, Input, Options
from benchmarks.table import compare

NETWORKS = {
    "MobileNetV2": "mobilenetv2_100",
    "MobileNetV3": "mobilenetv3_large_100",
    "EfficientNet-B0": "efficientnet_b0",
    "DenseNet-121": "densenet121",
    "ConvNeXt-T": "convnext_tiny",
    "ViT-S": "vit_small_patch16_224",
    "Swin-T": "swin_tiny_patch4_window7_224",
    "BERT": None,
}


def _bert() -> Any:
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

        def forward(self, tokens: Any) -> Any:
            return self.bert(tokens).last_hidden_state

    return Encoder()


def _network(name: str) -> Any:
    import timm
    import torch

    torch.manual_seed(0)
    network = (timm.create_model(kind) if (kind := NETWORKS[name]) else _bert()).eval().requires_grad_(False)
    # Some scales start at zero, which would hide their layers from the check.
    for key, values in network.named_parameters():
        if values.ndim == 1:
            values.uniform_(*((-0.1, 0.1) if key.endswith("bias") else (0.8, 1.2)))
    return network


def network_case(name: str, batch: int, options: Options) -> Case:
    import torch

    network = _network(name)
    x = Input((batch, 3, 224, 224), np.float32) if NETWORKS[name] else Input((batch, 128), np.int64, 0, 30000)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        example = torch.from_numpy(x.tiled(x.block(0)))
        torch.onnx.export(network, (example,), path := Path(folder, "network.onnx"), dynamo=False)
        model, content = fusecl.load_model(path), path.read_bytes()

    def in_float64(x: np.ndarray) -> np.ndarray:
        return copy.deepcopy(network).double()(torch.from_numpy(x)).numpy()

    ports = {"fusecl": lambda: model, "torch": lambda: copy.deepcopy(network).cuda(), "onnx": lambda: content}
    peers = ("torch.graph",) if options.on_gpu else ("onnxruntime", "openvino")
    return Case(
        f"{name}, batch {batch}", in_float64, (x,), peers, 0, ports, checked=1, is_timed_from_host=False
    )


def cases(batch: int, options: Options) -> Iterator[Case]:
    return (
        network_case(name, batch, options) for name in NETWORKS if options.wants(f"{name}, batch {batch}")
    )


def run(options: Options) -> list[bool]:
    batches = (1, 32) if options.on_gpu else (1,)
    return [outcome for batch in batches for outcome in compare(cases(batch, options), options)]
