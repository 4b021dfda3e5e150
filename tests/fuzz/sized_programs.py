"""Random programs that take arrays of any size. Values are small integers, so sums are exact."""

import copy
import warnings

import numpy as np
from fuzz.program import execute

LENGTHS = (2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 33)
NUMPY_ERRORS = (ValueError, IndexError, ZeroDivisionError)
_LARGEST_VALUE, _LARGEST_ARRAY = 2**20, 20_000

NUMBERS = (
    *("k", "len({a})", "{a}.size", "{a}.shape[-1]", "len({a}) // 2", "len({a}) - 1", "(len({a}) + k) % 3"),
    *("min(len({a}), 4)", "max(k, 1)", "abs(k)", "k * 2 - len({a})", "-k", "1", "2", "3", "-1", "-2"),
)
EXPRESSIONS = (
    *("{a} + {b}", "{a} - {b}", "{a} * {b} % 7", "np.maximum({a}, {b})", "np.where({a} > 0, {b}, {n})"),
    *("{a} + {n}", "{a} * {n}", "{a}[..., None] - {b}", "{a} + {b}[:1]", "{a}.astype(np.int32)", "{a} > {n}"),
    *("{a}.T", "{a}[::-1]", "{a}[1:]", "{a}[:-1]", "{a}[1:-1]", "{a}[::2]", "{a}[{n}:]", "{a}[:{n}]"),
    *("{a}[..., {n}:{m}]", "{a}[{n}:{m}:-1]", "{a}[..., ::-2]", "{a}[{n}]", "{a}[..., {n}]", "{a}[None]"),
    *("{a}.ravel()", "{a}.reshape(-1, 1)", "{a}.reshape(len({a}), -1)", "{a}.reshape({a}.shape[::-1])"),
    *(
        "{a}[: len({a}) // 2 * 2].reshape(2, -1)",
        "np.squeeze({a}[None], 0)",
        "np.diagonal({a}).copy()",
        "np.tril({a})",
    ),
    *(
        "{a}.sum({x})",
        "{a}.sum({x}, keepdims=True)",
        "{a}.sum()",
        "{a}.max({x})",
        "{a}.min()",
        "{a}.any({x})",
    ),
    *("{a}.argmax({x})", "{a}.argmin()", "np.round({a}.mean({x}) * {a}.shape[{x}])", "{a}.cumsum({x})"),
    *("np.maximum.accumulate({a}, {x})", "np.diff({a}, axis={x})", "np.count_nonzero({a}, {x})"),
    *("{a} @ {b}", "{a} @ {a}.T", "{a}.T @ {a}", "np.outer({a}, {b})", "np.einsum('...i,...i', {a}, {a})"),
    *("np.sort({a}, {x})", "np.argsort({a}, {x}, kind='stable')", "np.searchsorted(np.sort({a}, None), {b})"),
    *("np.concatenate([{a}, {b}], {x})", "np.concatenate([{a}, {a}[:1], {a}])", "np.stack([{a}, {a}], {x})"),
    *("np.pad({a}, (1, 2))", "np.pad({a}, 1, 'edge')", "np.roll({a}, {n}, {x})", "np.tile({a}, 2)"),
    *("np.repeat({a}, 2, {x})", "np.convolve({a}, [1, 2, 1])", "np.flip({a}, {x})", "np.isin({a}, {b})"),
    *("np.arange({n})", "np.arange(len({a})) * 2", "np.arange({n}, {m}, -2)", "np.zeros(({n}, 2)) + {m}"),
    *("np.full({a}.shape, {n})", "np.eye(len({a}))", "np.broadcast_to({a}, ({n}, *{a}.shape)) + 0"),
    *(
        "{a}[{b}.astype(int) % len({a})]",
        "{a}[[0, -1]]",
        "TABLE[:{n}] * 1",
        "TABLE[np.arange({a}.shape[-1])]",
    ),
    *("{a} if len({a}) % 3 else -{a}", "{a}[1:] if len(v0) > k else {a}", "{a} * sum({a}.shape)"),
    *(
        "{a}[{a} > 0]",
        "{a}[{a} > {n}]",
        "{a}[{a}[::-1] > 0]",
        "{a}[..., {a}.sum(0) > 0]",
        "np.flatnonzero({a})",
    ),
    *(
        "np.argwhere({a} > 1)",
        "np.nonzero({a})[-1]",
        "np.unique({a})",
        "np.unique({a}, return_counts=True)[1]",
    ),
    *("np.unique({a}, return_inverse=True)[1]", "np.bincount(abs({a}).astype(int).ravel() % 99)"),
    *("np.repeat({a}, abs({b}).astype(int) % 3, {x})", "np.delete({a}, {n}, {x})", "np.setdiff1d({a}, {b})"),
    *("np.trim_zeros({a}.ravel())", "np.intersect1d({a}, {b})", "{a}[: ({b} > 0).sum()]"),
    *(
        "np.squeeze({a})",
        "np.pad({a}, (min({n}, 40), 1))",
        "{a}[{a} > 0] if {b}.sum() > 0 else {a}.flatten()",
    ),
    "np.round(np.fft.irfft(np.fft.rfft({a}.astype(float) % 7, axis={x}) ** 2, {a}.shape[{x}], {x}))",
    *("vmap(lambda row: row.sum() - row)({a})", "grad(lambda y: (y * y[::-1]).sum())({a} * 1.0)"),
    "scan(lambda total, row: ((total + row) % 5, total), {a}[0] * 1, {a} * 1)[1]",
)
STATEMENTS = (
    *("{a}[{n}] = {m}", "{a}[{n}:] += 1", "{a}[: len({a}) // 2] = {n}", "{a}[1:-1] = {a}[2:] - {a}[:-2]"),
    *("{a}[::2] *= -1", "{a}[..., -1] = {a}[..., 0]", "{a}[{a} > 1] = 0", "{a}[...] = {b}", "{a}.sort()"),
    *("{a}[{a} > 0] = np.arange(({a} > 0).sum())", "np.add.at({a}, {b}.astype(int) % len({a}), 1)"),
    "for i in range(1, len({a})):\n        {a}[i] = ({a}[i] + {a}[i - 1]) % 5",
    "for i in range(len({a})):\n        {a}[i] = {a}[: i + 1].sum(0) % 3 + i",
    "{a} = {a}.flatten()\n    while abs({a}).sum() > 9:\n        {a} = {a}[{a} < {a}.max()][1:]",
    "for i in range({n}):\n        {a}[...] = ({a} + i) % 4",
    "for row in {b}:\n        {a}[...] = ({a} + row.sum()) % 4",
    "for i in range(len({a})):\n        {a}[i] = np.sort({b}[{b} > i - 2])[:2].sum() % 5",
)
HEADER = "import numpy as np\nfrom fusecl import grad, scan, vmap\nTABLE = np.arange(40) % 7\n\n\n"


def random_calls(random):
    """The arguments of each call. Lengths of 0 and 1 are among them."""
    dtypes = [random.choice(["i4", "i8", "f4", "f8"]) for _ in range(2)]
    patterns = [random.choice(["n", "n", "nm", "nm", "mn", "n3", "1n", "nn", "2nm", "m"]) for _ in range(3)]
    lengths = [(random.choice(LENGTHS), random.choice(LENGTHS)) for _ in range(4)]
    lengths += [(1, random.choice(LENGTHS)), random.choice([(1, 1), (3, 1)]), random.choice([(0, 3), (4, 0)])]
    lengths[1:] = random.sample(lengths[1:], len(lengths) - 1)
    data, calls = np.random.default_rng(random.getrandbits(32)), []
    for n, m in lengths:
        shapes = ([{"n": n, "m": m}.get(x, x) for x in pattern] for pattern in patterns)
        low, high = random.choice([(-3, 5), (-3, 5), (-3, 5), (-3, 1), (1, 3)])
        arrays = [data.integers(low, high, [*map(int, x)]).astype(random.choice(dtypes[:1])) for x in shapes]
        arrays[-1] = arrays[-1].astype(dtypes[1])
        calls.append((*arrays, random.randint(-2, 6)))
    return calls


def source_of(lines, results):
    body = "".join(f"    {line}\n" for line in lines)
    return f"{HEADER}def program(v0, v1, v2, k):\n{body}    return {', '.join(results)},\n"


def outcome(function, args):
    """The result and the arguments after the call, or the class of NumPy's error."""
    args = copy.deepcopy(args)
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args), args
    except NUMPY_ERRORS as error:
        return next(cls for cls in NUMPY_ERRORS if isinstance(error, cls))


def _is_exact(result):
    arrays = [np.asarray(x) for part in result for x in part]
    return all(x.size <= _LARGEST_ARRAY and (abs(x * 1.0) < _LARGEST_VALUE).all() for x in arrays)


def _suits(source, calls):
    """NumPy may refuse some sizes, but takes most."""
    try:
        outcomes = [outcome(execute(source)["program"], args) for args in calls]
    except (TypeError, AttributeError, OverflowError):
        return False
    results = [x for x in outcomes if type(x) is tuple]
    return len(results) >= len(calls) - 2 and all(map(_is_exact, results))


def random_program(random, calls):
    names, lines = ["v0", "v1", "v2"], []

    def filled(pattern):
        a, b = names[-1] if random.random() < 0.6 else random.choice(names), random.choice(names)
        n, m = (random.choice(NUMBERS).format(a=random.choice([a, b])) for _ in range(2))
        return pattern.format(a=a, b=b, n=f"({n})", m=f"({m})", x=random.choice([0, -1]))

    for _ in range(random.randint(3, 12)):
        if random.random() < 0.2:
            line, defined = filled(random.choice(STATEMENTS)), []
        else:
            defined = [f"v{len(names)}"]
            line = f"{defined[0]} = {filled(random.choice(EXPRESSIONS))}"
        if _suits(source_of([*lines, line], names + defined), calls):
            names, lines = names + defined, [*lines, line]
    return lines, names[3:] or names
