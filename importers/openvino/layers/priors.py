"""The prior boxes of single-shot detectors. They follow from shapes, and are worked out while tracing."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from fusecl.importers.arrays import Tensor, checked_shape, listed
from fusecl.importers.openvino.layers.registry import layer

Unset = Annotated[Any, lambda values: values == []]


def _priors(
    cells: Sequence[int],
    image: Sequence[int],
    steps: Sequence[float],
    offset: float,
    extents: Sequence[tuple[float, float]],
    clip: bool,
    variance: Any,
) -> Tensor:
    """The corners of a box of each width and height in each cell, and under them their variances."""
    shape = checked_shape([*cells, len(extents), 4], np.float64)
    steps = steps if any(steps) else [pixels / n for pixels, n in zip(image, cells, strict=True)]
    down, across = ((np.arange(n) + offset) * step for n, step in zip(cells, steps, strict=True))
    centres, halves = np.stack(np.meshgrid(across, down), axis=-1)[:, :, None], np.array(extents) / 2
    corners = np.concatenate([centres - halves, centres + halves], axis=-1) / np.tile(image[::-1], 2)
    variances = np.broadcast_to(listed(variance) or [0.1], shape)
    return np.stack([np.clip(corners, 0, 1) if clip else corners, variances]).reshape(2, -1)


@layer("PriorBox", static=["cells", "image"])
def prior_box(
    cells: list[int],
    image: list[int],
    *,
    offset: float,
    min_size: Any = (),
    max_size: Any = (),
    aspect_ratio: Any = (),
    flip: bool = False,
    clip: bool = False,
    step: float = 0.0,
    variance: Any = (),
    scale_all_sizes: bool = True,
    min_max_aspect_ratios_order: bool = True,
    density: Unset = (),
    fixed_ratio: Unset = (),
    fixed_size: Unset = (),
) -> Tensor:
    ratios, sides, larger = [1.0], listed(min_size), listed(max_size)
    for ratio in listed(aspect_ratio):
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    if not scale_all_sizes:  # Lengths are then fractions of the image's height.
        step = image[0] / cells[0] if step == -1 else step * image[0]
        sides, larger = [side * image[0] for side in sides], []
    extents = []
    for k, side in enumerate(sides):
        squares = [(math.sqrt(side * other),) * 2 for other in larger[k : k + 1]]
        base = side if scale_all_sizes else sides[0]
        oblongs = [(base * math.sqrt(ratio), base / math.sqrt(ratio)) for ratio in ratios[1:]]
        oblongs = oblongs if scale_all_sizes or k == len(sides) - 1 else []
        extents += [(side, side), *(squares + oblongs if min_max_aspect_ratios_order else oblongs + squares)]
    return _priors(cells, image, [step, step], offset if step else 0.5, extents, clip, variance)


@layer("PriorBoxClustered", static=["cells", "image"])
def prior_box_clustered(
    cells: list[int],
    image: list[int],
    *,
    offset: float,
    width: Any = 1.0,
    height: Any = 1.0,
    clip: bool = True,
    step: float = 0.0,
    step_h: float = 0.0,
    step_w: float = 0.0,
    variance: Any = (),
) -> Tensor:
    extents = list(zip(listed(width), listed(height), strict=True))
    return _priors(cells, image, [step_h or step, step_w or step], offset, extents, clip, variance)
