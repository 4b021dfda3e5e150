"""The kinds of line that a random program is made of. Each adds one, after any lines that prepare for it."""

import contextlib
import math

import numpy as np
from fuzz.exactness import require_castable, require_exact, require_moderate, rounds_safely
from fuzz.operands import DTYPES, Operands, without_signed_zero
from fuzz.program import Unsuitable, require

STEPS = []


def step(weight):
    return lambda function: STEPS.extend([function] * weight)


@step(5)
def view(pick, program):
    a, array = pick.variable(1)
    order = pick.random.sample(range(array.ndim), array.ndim)
    axis, shuffled = pick.axis(array), tuple(array.shape[k] for k in order)
    program.define(
        pick.one_of(
            *[f"{a}[{pick.key(array)}]"] * 6,
            *(f"{a}.T", f"{a}.transpose({order})", f"np.flip({a}, {axis})", f"{a}.real", f"{a}.imag"),
            *(f"{a}.reshape({shuffled})", f"{a}.reshape(-1, {pick.one_of(2, 3, 4, array.shape[-1])})"),
            *(f"{a}.ravel()", f"np.expand_dims({a}, {axis})", f"np.diagonal({a}, {pick.one_of(0, 1, -2)})"),
            f"np.broadcast_to({a}, {(pick.one_of(1, 2, 3), *array.shape)})",
            f"np.lib.stride_tricks.sliding_window_view({a}, {pick.one_of(1, 2, 3)}, {axis})",
        )
    )


@step(3)
def rearrange(pick, program):
    a, array = pick.variable(1)
    axis, mode = pick.axis(array), pick.one_of("constant", "constant", "edge", "wrap", "reflect")
    widths = [(pick.one_of(0, 1, 2), pick.one_of(0, 1, 3)) for _ in array.shape]
    program.define(
        pick.one_of(
            *(f"{a}.copy()", f"np.roll({a}, {pick.one_of(1, -1, 5)}, {axis})", f"np.tril({a})"),
            *(f"np.pad({a}, {widths}, {mode!r})", f"np.tile({a}, 2)", f"np.repeat({a}, 2, {axis})"),
            *(f"np.sort({a}, {axis})", f"np.argsort({a}, {axis}, kind='stable')", f"np.zeros_like({a})"),
            f"np.zeros({array.shape}, np.{pick.one_of(array.dtype, *DTYPES)})",
        )
    )


@step(2)
def join(pick, program):
    a, array = pick.variable(1)
    axis, shape = pick.axis(array), list(array.shape)
    if pick.chance(0.3):
        return program.define(f"np.stack([{a}, {pick.shaped(array.shape)}], {axis})")
    shape[axis] = pick.one_of(shape[axis], pick.extent())
    pieces = pick.random.sample([a, a, pick.shaped(tuple(shape))], pick.one_of(2, 3))
    program.define(f"np.concatenate([{', '.join(pieces)}], {axis})")


@step(3)
def unary(pick, program):
    a, array = pick.variable()
    forms = [
        "-{}",
        "np.conjugate({})",
        "np.isnan({})",
        "np.isfinite({})",
        "np.logical_not({})",
        "np.rint({})",
    ]
    if array.dtype.kind != "c":
        forms += ["abs({})", "np.sign({})", "np.floor({})", "np.ceil({})", "np.trunc({})", "~{}"]
        forms += ["np.clip({}, 1, 4)", "np.maximum({}, 0)", "np.isinf({})"]
    program.define(pick.one_of(*forms).format(a))


@step(2)
def cast(pick, program):
    (a, array), dtype = pick.variable(), pick.one_of(*DTYPES)
    require_castable(array, dtype)
    program.define(f"{a}.astype(np.{dtype})")


@step(4)
def choose(pick, program):
    a, array = pick.variable()
    b = pick.partner(array.shape)
    if pick.chance(0.3):
        return program.define(f"np.where({pick.mask(array.shape)}, {a}, {b})")
    forms = [f"{{}} {symbol} {{}}" for symbol in ("<", ">=", "==", "!=", "&", "|", "^", "<<", ">>")]
    forms += [f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "fmax", "logical_and") * 2]
    program.define(pick.one_of(*forms).format(*pick.random.sample([a, b], 2)))


def _arithmetic(pick, program, a, b):
    """An operator and its right operand, which are exact on `a`."""
    symbol = pick.one_of("+", "+", "+", "-", "-", "*", "*", "*", "//", "%")
    is_integral = all(program[x].dtype.kind in "biu" for x in (a, b))
    b = without_signed_zero(program, b) if symbol in ("//", "%") and not is_integral else b
    require_exact(program, f"{a} {symbol} {b}", factors=1 if symbol in "+-" else 2)
    return symbol, b


@step(9)
def arithmetic(pick, program):
    a, array = pick.variable()
    if pick.chance(0.1):
        exponent = pick.one_of(2, 3)
        require_exact(program, f"{a} ** {exponent}", factors=exponent, terms=4)
        return program.define(f"{a} ** {exponent}")
    b = pick.partner(array.shape)
    if pick.chance(0.1):
        a, b = program.define(f"{a}[..., None]"), pick.shaped((pick.extent(),))
    a, b = pick.random.sample([a, b], 2)
    symbol, b = _arithmetic(pick, program, a, b)
    program.define(f"np.asarray({a} {symbol} {b})")


@step(6)
def reduce(pick, program):
    a, array = pick.variable(1)
    keep = ", keepdims=True" * pick.chance(0.5)
    some, one = f"{a}, axis={pick.axes(array)}{keep}", f"{a}, axis={pick.axis(array)}"
    sums = [f"np.sum({some})"] * 5 + [f"np.nansum({some})", f"np.cumsum({one})", f"np.diff({one})"]
    others = [f"np.{name}({some})" for name in ("max", "max", "min", "any", "all", "count_nonzero")]
    others += [f"np.argmax({one}{keep})", f"np.argmin({a})", f"np.maximum.accumulate({one})"]
    others += [f"np.prod({some})"] * (array.dtype.kind in "biu")
    expression = pick.one_of(*sums, *others) if pick.chance(0.95) else f"{a}[{pick.mask(array.shape)}].sum()"
    if expression not in others:
        # NumPy rounds partial sums of float16, and another order would round others.
        require(array.dtype != np.float16 or np.nansum(abs(array[np.isfinite(array)]), dtype=float) < 64)
        require_exact(program, expression, terms=max(array.size, 2))
    program.define(expression)


@step(4)
def contract(pick, program):
    a, array = pick.variable(1)
    depth, width = array.shape[-1], pick.extent()
    forms = [
        ("{} @ {}", (depth, width)),
        ("{} @ {}", (depth, width)),
        ("{} @ {}.T", (width, depth)),
        ("{} @ {}", (depth,)),
        ("{} @ {}", (*array.shape[:-2], depth, width)),
        ("{1} @ {0}", (width, array.shape[max(-2, -array.ndim)])),
        ("np.einsum('...i,...i->...', {}, {})", array.shape),
        ("np.tensordot({}, {}, (0, 1))", (width, array.shape[0])),
    ]
    form, shape = pick.one_of(*forms)
    b = pick.shaped(shape)
    # BLAS may skip a zero, and with it the NaN from zero times infinity.
    require(np.isfinite(array).all() and np.isfinite(program[b]).all())
    require(array.size * width <= 2_000_000)
    require_exact(program, form.format(a, b), factors=2, terms=max(*array.shape, 2))
    program.define(form.format(a, b))


@step(3)
def gather(pick, program):
    a, array = pick.variable(1)
    axis = pick.axis(array)
    if pick.chance(0.2):
        return program.define(
            f"np.take_along_axis({a}, {pick.indices(array.shape[axis], array.shape)}, {axis})"
        )
    shape = pick.one_of(None, None, (), (pick.one_of(1, 2, 3), pick.extent()))
    program.define(f"{a}[{pick.advanced_key(array, shape)}]")


@step(4)
def rounding(pick, program):
    a, array = pick.variable()
    b, axis = pick.partner(array.shape), pick.axis(array) if array.ndim else None
    real = program.define(f"np.real({a}).astype(np.{pick.one_of('float32', 'float64')})")
    powers = f"np.exp({real} - np.max({real}, {axis}, keepdims=True))"
    forms = [f"np.exp({a} / 4)", f"np.sin({a} / 4)", f"np.sqrt(abs({a}))", f"np.tanh({real})"]
    forms += [f"np.log1p(abs({real}))", f"1 / (1 + np.exp(-{real}))", f"np.var({real}, {axis}) + 1"]
    forms += [f"np.mean({real}, {axis})", f"{powers} / np.sum({powers}, {axis}, keepdims=True)"]
    forms += [f"{real} / {without_signed_zero(program, b)}", f"np.hypot({real}, {b})"] * 2
    expression = pick.one_of(*forms)
    require_moderate(program, expression)
    is_safe = pick.chance(0.6) and rounds_safely(program[f"({expression}) * 4"])
    program.define(f"np.rint(({expression}) * 4)" if is_safe else expression, is_exact=is_safe)


def _store(pick, program, a, target, b):
    """`target = b` or `target += b`, where `target` is part of the variable `a`."""
    if pick.chance(0.5):
        symbol, b = _arithmetic(pick, program, target, b)
        result = program[f"{target} {symbol} {b}"]
        require_castable(result, program[a].dtype)
        # For a scalar target, NumPy casts the result unsafely.
        require(np.can_cast(result.dtype, program[a].dtype, "same_kind"))
        return program.write(f"{target} {symbol}= {b}")
    require_castable(program[b], program[a].dtype)
    require(program[b].dtype.kind != "c" or program[a].dtype.kind == "c")
    # NumPy misses some overlaps of vectors with unequal strides, and checks the range of scalars only.
    is_overlapping = np.may_share_memory(program[a], program[b]) and program[target].ndim == 1
    program.write(f"{target} = {b}{'.copy()' * is_overlapping}")


@step(7)
def write(pick, program):
    a, array = pick.variable(1)
    target = f"{a}[{pick.key(array) if pick.chance(0.75) else pick.advanced_key(array)}]"
    shape = program[target].shape
    shifted = [x for x in (f"{a}[{pick.key(array)}]" for _ in range(8)) if program[x].shape == shape]
    b = program.define(shifted[0]) if shifted and pick.chance(0.5) else pick.partner(shape)
    _store(pick, program, a, target, b)


@step(2)
def write_masked(pick, program):
    a, array = pick.variable(1)
    mask = pick.mask(array.shape[: pick.random.randint(1, array.ndim)])
    b = f"{pick.shaped(array.shape)}[{mask}]" if pick.chance(0.5) else pick.partner(())
    _store(pick, program, a, f"{a}[{mask}]", b)


@step(1)
def write_by_ufunc(pick, program):
    a, array = pick.variable(1, "biuf")
    if pick.chance(0.5):
        return program.write(
            f"np.maximum({pick.partner(array.shape)}, 1, out={a}, where={pick.mask(array.shape)})"
        )
    index, name = pick.indices(len(array)), pick.one_of("add", "add", "maximum", "minimum")
    b = program.define(f"np.asarray({pick.partner(program[f'{a}[{index}]'].shape)})")
    # ufunc.at ignores the read-only flag.
    require(
        array.flags.writeable and array.dtype != np.float16 and np.can_cast(program[b].dtype, array.dtype)
    )
    require_exact(program, f"{a}[{index}] + {b}", terms=program[index].size + 1)
    program.write(f"np.{name}.at({a}, {index}, {b}.copy())")


@step(1)
def control_flow(pick, program):
    a, array = pick.variable(1, "iuf")
    b = program.define(f"np.asarray({pick.partner(array.shape)})")
    require(np.can_cast(program[b].dtype, array.dtype) and array.dtype != np.float16 and array.size)
    require_exact(program, f"{a} + {b}", terms=len(array) + 4)
    program.define(
        pick.one_of(
            f"fori_loop(0, 3, lambda i, c: np.roll(c, 1, -1) + {b}, {a})",
            f"cond({a}.ravel()[0] > 0, lambda c: c + {b}, lambda c: c[::-1], {a})",
            f"scan(lambda c, row: (c + row, np.maximum(c, row)), {a}[0], {a})[1]",
        )
    )


def random_program(random):
    pick, length = Operands(random), random.randint(2, 16)
    while not any(math.prod(pick.program[x].shape) != 1 for x in pick.program.arguments):
        with contextlib.suppress(Unsuitable):
            pick = Operands(random)
            pick.argument()
    for _ in range(20 * length):
        with contextlib.suppress(Unsuitable):
            pick.one_of(*STEPS)(pick, pick.program)
        if len(pick.program.lines) >= length:
            break
    return pick.program
