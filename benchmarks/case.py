"""What a benchmark is: a NumPy program, its inputs, and the options of the run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]

_BLOCK = 1_000_003
"""A prime, so that the rows of a tiled input differ."""


@dataclass(frozen=True)
class Options:
    on_gpu: bool = False
    only: str = ""
    peers: tuple[str, ...] | None = None
    """None is each case's usual peers."""
    odd: bool = False
    tiny: bool = False
    precision: str = "highest"
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    dynamic: bool = False

    def wants(self, name: str) -> bool:
        return self.only.lower() in name.lower()

    def shape(self, cpu: Shape, gpu: Shape | None = None) -> Shape:
        """The sizes for this run. With `odd`, 4096×4096 becomes 4093×4099."""
        sizes = gpu if self.on_gpu and gpu else cpu
        sizes = tuple(min(n, 64) for n in sizes) if self.tiny else sizes
        return tuple(n + (3 if k % 2 else -3) if self.odd and n >= 64 else n for k, n in enumerate(sizes))


@dataclass(frozen=True)
class Input:
    """Uniform random values. They repeat a block, so that a gigabyte of them can be made on the device."""

    shape: Shape
    dtype: DTypeLike
    low: float = -2
    high: float = 2
    shared: bool = False
    """Whether every slice of the result needs all of this input, as it does weights."""
    layout: str | None = None
    """How fusecl stores it."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def block(self, seed: int) -> np.ndarray:
        values = np.random.default_rng(seed).uniform(self.low, self.high, min(self.size, _BLOCK))
        return values.astype(self.dtype)

    def tiled(self, block: Any, xp: Any = np) -> Any:
        """The whole input, from its block. `xp` is NumPy, or a library with the same `tile`."""
        return xp.tile(block, (-(-self.size // len(block)),))[: self.size].reshape(self.shape)

    def part(self, seed: int, index: tuple[slice, ...]) -> np.ndarray:
        """`tiled(block(seed))[index]`, without making the rest."""
        slices = (*index, *[slice(None)] * (len(self.shape) - len(index)))
        axes = np.ix_(*(range(n)[part] for n, part in zip(self.shape, slices, strict=True)))
        return self.block(seed).take(np.ravel_multi_index(axes, self.shape) % _BLOCK)


@dataclass(frozen=True)
class Case:
    name: str
    program: Callable[..., Any]
    """Plain NumPy. Unless there is a port, JAX and PyTorch run it too, passed to it as `xp`."""
    inputs: tuple[Input, ...]
    peers: tuple[str, ...]
    flops: int = 0
    """Multiplications and additions in contractions."""
    ports: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """What makes the same program for "fusecl", "numpy", "jax", "torch" or "onnx", where it has to differ."""
    slice_axis: int = 0
    """An axis along which the end of the result needs only the end of each input that is not shared."""
    check_in_float64: bool = True
    """False where the program has a precision of its own, as a quantised model does."""
    checked: int | None = None
    """How many slices along `slice_axis` are checked, if the usual number would take too long."""
    chaotic: float = 0
    """The share of the elements that rounding may change altogether."""
    tolerance: float | None = None
    """For a program that rounds to 8 bits as it goes, where a last bit decides a whole step."""
    is_timed_from_host: bool = True


def array_peers(options: Options) -> tuple[str, ...]:
    return ("jax", "torch", "torch.compile") if options.on_gpu else ("numpy", "jax", "torch", "torch.compile")
