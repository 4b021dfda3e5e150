"""Makes small ONNX models, and runs models on the interpreter and on ONNX Runtime."""

import interpreted
import numpy as np
import onnx
import onnxruntime
from harness import assert_same

from fusecl.importers.onnx.reader import from_proto

onnxruntime.disable_telemetry_events()


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).normal(size=shape).astype(dtype)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng([len(shape), *shape]).integers(limits.min, limits.max, shape, dtype, True)


def parsed(graph, opset=17, **weights):
    """`graph` is in ONNX's text format."""
    domains = f'"": {opset}, "own": 1' + ', "com.microsoft": 1' * ("com.microsoft" in graph)
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> main {graph}")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), k) for k, x in weights.items())
    return proto


def inferred(nodes, inputs, outputs="y", opset=21, **weights):
    """A model that takes the dict `inputs`. The types of its `outputs` are left open."""
    proto = parsed(f"() => () {{ {nodes} }}", opset, **weights)
    proto.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    )
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return proto


def with_static(model, inputs):
    """The model as a function of its other inputs, and those inputs."""
    arrays = [k for k, x in enumerate(inputs) if x is not None and not model.inputs[k].is_sequence]
    free = [k for k in arrays if k not in model.static_argnums]

    def function(*arrays):
        given = dict(enumerate(inputs)) | dict(zip(free, arrays, strict=True))
        return model(*given.values())

    return function, *(np.array(inputs[k]) for k in free)


def on_interpreter(model, *inputs):
    with np.errstate(all="ignore"):
        return interpreted.run(*with_static(model, inputs))


def on_onnxruntime(proto, *inputs):
    options = onnxruntime.SessionOptions()
    # Its fused 8-bit kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    results = session.run(
        None, {x.name: value for x, value in zip(session.get_inputs(), inputs, strict=True)}
    )
    return {x.name: value for x, value in zip(session.get_outputs(), results, strict=True)}


def assert_matches_onnxruntime(proto, *inputs):
    """On NumPy, and traced."""
    model, expected = from_proto(proto), on_onnxruntime(proto, *inputs)
    assert_same(model(*inputs), expected)
    assert_same(on_interpreter(model, *inputs), expected)
    return model
