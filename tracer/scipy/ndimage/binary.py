"""Binary morphology."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.ir.sizes import on_device, shapes_agree
from fusecl.tracer.arrays.array import is_traced, result_type
from fusecl.tracer.control_flow import fori_loop, while_loop
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple
from fusecl.tracer.scipy.ndimage.options import Placement, delivered, real_array
from fusecl.tracer.scipy.windows import table_of

_MOST_UNROLLED_STEPS = 2


def _cross(rank: int) -> Array:
    return abs(np.indices((3,) * rank) - 1).sum(0) <= 1


def _repeated(step: Callable[[Array], Array], image: Array, iterations: Any) -> Array:
    """Fewer than one iteration means until nothing changes."""
    iterations = on_device(iterations)
    if result_type(iterations).kind not in "biu":
        raise DTypeError("iterations must be an integer")
    if not is_traced(iterations) and iterations > _MOST_UNROLLED_STEPS:
        return fori_loop(0, iterations, lambda _, x: step(x), image)
    if not is_traced(iterations) and iterations > 0:
        for _ in range(iterations):
            image = step(image)
        return image

    def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
        before, done, _ = state
        after = step(before)
        return after, done + 1, np.any(after != before) & (done + 1 != iterations)

    return while_loop(lambda state: state[2], advance, (image, np.int64(0), np.True_))[0]


def _morphology(dilates: bool) -> Callable[..., Array]:
    def morph(
        input: Array,
        structure: Array = None,
        iterations: int = 1,
        mask: Array = None,
        output: Any = None,
        border_value: Any = 0,
        origin: Any = 0,
        brute_force: bool = False,
        *,
        axes: Any = None,
    ) -> Array:
        image = array_of(real_array(input), bool)
        structure = (
            _cross(len(axis_tuple(axes, image.ndim))) if structure is None else table_of(structure, bool)
        )
        place = Placement(image, structure.shape, origin, axes, dilates)
        mask = None if mask is None else array_of(mask, bool)
        if mask is not None and not shapes_agree(mask.shape, image.shape):
            raise ShapeError(f"the mask has the shape {mask.shape}, but the input {image.shape}")

        def step(x: Array) -> Array:
            # As bytes, of which a vector holds the most.
            windows = place.windows(x.astype(np.uint8), "constant", int(bool(border_value)))
            combine, neutral = (np.bitwise_or, 0) if dilates else (np.bitwise_and, 1)
            result = windows.fold(combine, neutral, footprint=place.table(structure)) != 0
            return result if mask is None else np.where(mask, result, x)

        return delivered(_repeated(step, image, iterations), output)

    return morph


_LIMITS = "`brute_force` changes nothing"
_erode = implements("scipy.ndimage.binary_erosion", limits=_LIMITS)(_morphology(dilates=False))
_dilate = implements("scipy.ndimage.binary_dilation", limits=_LIMITS)(_morphology(dilates=True))


def _register_pair(name: str, first: Callable[..., Array], second: Callable[..., Array]) -> None:
    @implements(f"scipy.ndimage.{name}", limits=_LIMITS)
    def both(
        input: Array,
        structure: Array = None,
        iterations: int = 1,
        output: Any = None,
        origin: Any = 0,
        mask: Array = None,
        border_value: Any = 0,
        brute_force: bool = False,
        *,
        axes: Any = None,
    ) -> Array:
        between = first(input, structure, iterations, mask, None, border_value, origin, axes=axes)
        return second(between, structure, iterations, mask, output, border_value, origin, axes=axes)


_register_pair("binary_opening", _erode, _dilate)
_register_pair("binary_closing", _dilate, _erode)


@implements(
    "scipy.ndimage.binary_fill_holes", limits="It takes a pass for each step that the background spreads"
)
def binary_fill_holes(
    input: Array, structure: Array = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> Array:
    background = ~array_of(real_array(input), bool)
    outside = _dilate(np.zeros_like(background), structure, 0, background, None, 1, origin, axes=axes)
    result = delivered(~outside, output)
    return None if is_traced(output) else result
