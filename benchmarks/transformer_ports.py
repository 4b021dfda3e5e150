"""Transformers with seeded random weights, which need no download, and distilgpt2 for PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from generate_text import HEAD_WIDTH, Weights, layer_count

VOCABULARY = 30522


class _Draws(dict[str, np.ndarray]):
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def table(self, name: str, rows: int, width: int) -> None:
        self[f"{name}.weight"] = self._rng.standard_normal((rows, width), np.float32) * rows**-0.5

    def dense(self, name: str, inward: int, outward: int) -> None:
        self.table(name, inward, outward)
        self[f"{name}.bias"] = self._rng.standard_normal(outward, np.float32) / 50

    def norm(self, name: str, width: int) -> None:
        self[f"{name}.weight"] = self._rng.uniform(0.8, 1.2, width).astype(np.float32)
        self[f"{name}.bias"] = self._rng.standard_normal(width, np.float32) / 50


def random_gpt2(layers: int = 6, width: int = 768) -> Weights:
    weights = _Draws()
    weights.table("wte", 50257, width)
    weights.table("wpe", 1024, width)
    weights.norm("ln_f", width)
    for k in range(layers):
        weights.norm(f"h.{k}.ln_1", width)
        weights.norm(f"h.{k}.ln_2", width)
        weights.dense(f"h.{k}.attn.c_attn", width, 3 * width)
        weights.dense(f"h.{k}.attn.c_proj", width, width)
        weights.dense(f"h.{k}.mlp.c_fc", width, 4 * width)
        weights.dense(f"h.{k}.mlp.c_proj", 4 * width, width)
    return dict(weights)


def random_minilm(layers: int = 6, width: int = 384) -> bytes:
    """An ONNX file with MiniLM's layers, and with its inputs and outputs."""
    import onnx

    weights, lines = _Draws(), []

    def add(op: str, *operands: str) -> str:
        lines.append(f"v{len(lines)} = {op}({', '.join(operands)})")
        return f"v{len(lines) - 1}"

    def parameters(draw: Callable[..., None], *sizes: int) -> tuple[str, str]:
        draw(name := f"w{len(lines)}", *sizes)
        return f"{name}_weight", f"{name}_bias"

    def dense(x: str, inward: int = width, outward: int = width) -> str:
        weight, bias = parameters(weights.dense, inward, outward)
        return add("Add", add("MatMul", x, weight), bias)

    def normed_sum(x: str, y: str) -> str:
        return add("LayerNormalization<epsilon=1e-12>", add("Add", x, y), *parameters(weights.norm, width))

    def embedded(ids: str, rows: int) -> str:
        return add("Gather", parameters(weights.table, rows, width)[0], ids)

    shape = add("Shape", "input_ids")
    in_heads, joined = (add("Concat<axis=0>", shape, rest) for rest in ("head", "rest"))
    places = embedded(add("Range", "zero", add("Gather", shape, "one"), "one"), 512)
    x = normed_sum(add("Add", embedded("input_ids", VOCABULARY), embedded("token_type_ids", 2)), places)
    is_hidden = add("Sub", "unit", add("Cast<to=1>", add("Unsqueeze", "attention_mask", "inner")))
    mask = add("Mul", is_hidden, "lowest")
    for _ in range(layers):
        queries, keys, values = (
            add(f"Transpose<perm={order}>", add("Reshape", dense(x), in_heads))
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        shares = add("Softmax", add("Add", add("Mul", add("MatMul", queries, keys), "scale"), mask))
        mixed = add("Reshape", add("Transpose<perm=[0, 2, 1, 3]>", add("MatMul", shares, values)), joined)
        x = normed_sum(x, dense(mixed))
        x = normed_sum(x, dense(add("Gelu", dense(x, outward=4 * width)), inward=4 * width))
    inputs = ", ".join(f"int64[batch, n] {x}" for x in ("input_ids", "attention_mask", "token_type_ids"))
    proto = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        minilm ({inputs}) => (float[batch, n, {width}] last_hidden_state)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[2] head = {{-1, 32}}, int64[1] rest = {{-1}},
         int64[2] inner = {{1, 2}}, float unit = {{1}}, float lowest = {{-1e30}},
         float scale = {{{32**-0.5}}}>
        {{ {" ".join(lines)} last_hidden_state = Identity({x}) }}""")
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name.replace(".", "_")) for name, value in weights.items()
    )
    return proto.SerializeToString()


def gpt2_for_torch(weights: Weights, place: str) -> Callable[[list[int], int], list[int]]:
    """Greedy generation with a growing cache. It makes the calls that the transformers package makes."""
    import torch
    from torch.nn import functional

    w = {name: torch.from_numpy(value).to(place) for name, value in weights.items()}

    def norm(x: Any, name: str) -> Any:
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def dense(x: Any, name: str) -> Any:
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    def step(tokens: Any, past: int, cache: dict[int, Any]) -> Any:
        x = w["wte.weight"][tokens] + w["wpe.weight"][past : past + len(tokens)]
        for k in range(layer_count(weights)):
            parts = dense(norm(x, f"h.{k}.ln_1"), f"h.{k}.attn.c_attn").view(1, len(x), 3, -1, HEAD_WIDTH)
            queries, *pair = parts.permute(2, 0, 3, 1, 4)
            cache[k] = [torch.cat(both, 2) for both in zip(cache[k], pair, strict=True)] if past else pair
            mixed = functional.scaled_dot_product_attention(queries, *cache[k], is_causal=not past)
            x = x + dense(mixed.transpose(1, 2).reshape(x.shape), f"h.{k}.attn.c_proj")
            hidden = functional.gelu(dense(norm(x, f"h.{k}.ln_2"), f"h.{k}.mlp.c_fc"), approximate="tanh")
            x = x + dense(hidden, f"h.{k}.mlp.c_proj")
        return functional.linear(norm(x[-1:], "ln_f"), w["wte.weight"]).argmax(1)

    @torch.inference_mode()
    def generate(prompt: list[int], count: int) -> list[int]:
        tokens, cache, found = torch.tensor(prompt, device=place), dict[int, Any](), list[int]()
        for _ in range(count):
            tokens = step(tokens, len(prompt) + len(found) - len(tokens), cache)
            found.append(int(tokens))
        return found

    return generate
