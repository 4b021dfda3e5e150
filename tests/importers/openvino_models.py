"""Makes small IR files with OpenVINO, and compares them with its CPU plugin."""

import importlib
from dataclasses import dataclass, field

import numpy as np
from harness import assert_same

import fusecl

from .models import on_interpreter

EXACT = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
"""By default the plugin may compute in bfloat16, and quantise the activations that meet integer weights."""


def opset(number=15):
    return importlib.import_module(f"openvino.opset{number}")


def saved(ov, folder, results, parameters):
    outputs = [x.output(0) if isinstance(x, ov.Node) else x for x in results]
    ov.save_model(ov.Model(outputs, parameters), folder / "m.xml", False)
    return folder / "m.xml"


def on_openvino(ov, path, *inputs):
    return list(ov.Core().compile_model(path, "CPU", EXACT)(list(inputs)).values())


def assert_agrees(ov, path, *inputs, on_device=False):
    """On NumPy, and traced."""
    model, expected = fusecl.load_model(path), on_openvino(ov, path, *inputs)
    assert_same(list(model(*inputs).values()), expected)
    traced = fusecl.compile(model)(*inputs) if on_device else on_interpreter(model, *inputs)
    assert_same(list(traced.values()), expected)
    return model


@dataclass
class Case:
    """One layer. Its first `inputs` operands are inputs of the model, and the others constants."""

    kind: str
    version: int
    operands: tuple
    attributes: dict = field(default_factory=dict)
    inputs: int = 1


def case(kind, version, *operands, inputs=1, **attributes):
    return Case(kind, version, tuple(map(np.asarray, operands)), attributes, inputs)


def saved_side_by_side(ov, folder, cases):
    """One file for all the cases, and its inputs."""
    factory = importlib.import_module("openvino.utils.node_factory").NodeFactory
    parameters, given, results = [], [], []
    for one in cases:
        own = [opset().parameter(x.shape, x.dtype) for x in one.operands[: one.inputs]]
        sources = [*own, *map(opset().constant, one.operands[one.inputs :])]
        results += factory(f"opset{one.version}").create(one.kind, sources, dict(one.attributes)).outputs()
        parameters += own
        given += one.operands[: one.inputs]
    return saved(ov, folder, results, parameters), *given
