"""Continues a text with distilgpt2, written in NumPy. Its key-value cache grows, and stays on the device.

Needs `pip install 'fusecl[examples]'`. The first run downloads the model, which has 350 MB.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

import fusecl
from fusecl import nn

REPOSITORY = "distilbert/distilgpt2"
HEAD_WIDTH = 64
Weights = dict[str, np.ndarray]
Cache = list[np.ndarray]
"""For each layer, the keys and values of all tokens so far, side by side."""


def pretrained_weights() -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return {name.removeprefix("transformer."): value for name, value in weights.items()}


def layer_count(weights: Weights) -> int:
    return sum(name.endswith("ln_1.weight") for name in weights)


def empty_cache(weights: Weights) -> Cache:
    return [np.zeros((0, 2 * weights["wte.weight"].shape[1]), np.float32)] * layer_count(weights)


def decoder(weights: Weights) -> Callable:
    def norm(x, name):
        return nn.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def heads(x):
        return x.reshape(len(x), -1, HEAD_WIDTH).swapaxes(0, 1)

    def step(tokens, cache):
        """The likeliest token after `tokens`, which follow those in the cache, and the cache with them."""
        tokens, past, grown = np.atleast_1d(tokens), len(cache[0]), []
        places = past + np.arange(len(tokens))
        is_visible = np.arange(past + len(tokens)) <= places[:, None]
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][places]
        for k, earlier in enumerate(cache):
            queries, pairs = np.split(dense(norm(x, f"h.{k}.ln_1"), f"h.{k}.attn.c_attn"), [x.shape[1]], 1)
            grown.append(np.concatenate([earlier, pairs]))
            keys, values = np.split(grown[-1], 2, 1)
            mixed = nn.scaled_dot_product_attention(heads(queries), heads(keys), heads(values), is_visible)
            x = x + dense(mixed.swapaxes(0, 1).reshape(x.shape), f"h.{k}.attn.c_proj")
            hidden = nn.gelu(dense(norm(x, f"h.{k}.ln_2"), f"h.{k}.mlp.c_fc"), "tanh")
            x = x + dense(hidden, f"h.{k}.mlp.c_proj")
        return np.argmax(weights["wte.weight"] @ norm(x[-1], "ln_f")), grown

    return step


def generate(step: Callable, weights: Weights, prompt: list[int], count: int) -> Iterator[int]:
    """With arguments on the device, results stay there too. Only each new token comes back."""
    tokens, cache = np.int64(prompt), [fusecl.to_device(x) for x in empty_cache(weights)]
    for _ in range(count):
        tokens, cache = step(tokens, cache)
        yield int(tokens.numpy())


def main(argv: list[str] | None = None) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="The history of the city begins in")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add (default: 64)")
    args = parser.parse_args(argv)
    try:
        device = fusecl.default_device()
    except fusecl.Error as error:
        sys.exit(str(error))
    try:
        weights = pretrained_weights()
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    except OSError as error:
        sys.exit(f"cannot fetch the model from huggingface.co, which the first run needs: {error}")
    prompt, most = list(tokenizer.encode(args.text).ids), len(weights["wpe.weight"])
    if not prompt or not 0 < args.tokens <= most - len(prompt):
        sys.exit(f"give a text and a number of tokens above 0, which together make at most {most} tokens")

    step, seconds = fusecl.compile(decoder(weights)), []
    for _ in range(2):
        start = time.perf_counter()
        tokens = list(generate(step, weights, prompt, args.tokens))
        seconds.append(time.perf_counter() - start)
    print(tokenizer.decode(prompt + tokens).rstrip())
    print(f"\ndistilgpt2 on {device}")
    print(
        f"{args.tokens / seconds[1]:.0f} tokens a second "
        f"(the first run, with {step.cache_info().builds} builds: {seconds[0]:.1f} s)"
    )


if __name__ == "__main__":
    main()
