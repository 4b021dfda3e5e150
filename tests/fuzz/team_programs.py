"""Random steps on arrays that one work-group shares, in a loop or in a chain of small kernels."""

from random import Random

import numpy as np
from fuzz.program import execute
from harness import assert_same
from targets import device_like

import fusecl

EXTENTS = 3, 7, 16, 20, 33, 40, 64, 70, 130

FORMS = {
    "scalar": [
        *("{matrix}.{fold}()", "{row}.{fold}()", "{column}.{fold}()", "{matrix}[i, 1]", "s[i % 3]"),
        *("{row} @ {row}", "{row}[i:].sum()", "{column}[: i + 1].max()", "{row}[{row}.argmax()]"),
    ],
    "row": ["{matrix}.{fold}(0)", "{matrix}[i]", "{column} @ {matrix}", "{matrix}[i:].sum(0)", "{row}[::-1]"],
    "column": [
        *("{matrix}.{fold}(1)", "{matrix}[:, i]", "{matrix} @ {row}", "{matrix}[:, : i + 1].sum(1)"),
        "{matrix}[:, {row}.argmin()]",
    ],
    "matrix": [
        "({matrix} - {row})",
        "({matrix} + {column}[:, None])",
        "np.outer({column}, {row})",
        "a[::-1]",
    ],
}
NAMES = {"scalar": "t", "row": "u", "column": "v", "matrix": "a"}
TARGETS = {
    "scalar": ["t", "s[1]", "s[i % 3]", "a[i, 2]", "u[i]", "v[:i]"],
    "row": ["u", "u[:]", "a[i]", "a[1:3]"],
    "column": ["v", "a[:, i]", "a[:, 0]"],
    "matrix": ["a", "a[:]"],
}


def expression(random, kind, depth):
    if not depth or random.random() < 0.2:
        return NAMES[kind]
    if random.random() < 0.25:
        return f"({expression(random, kind, depth - 1)} + {expression(random, 'scalar', depth - 1)})"
    parts = {other: expression(random, other, depth - 1) for other in FORMS}
    return f"({random.choice(FORMS[kind]).format(**parts, fold=random.choice(['sum', 'max', 'argmax']))})"


def source_of(random):
    """The remainders keep every value a small integer, which is exact in any order of adding."""
    lines = []
    for kind in random.choices(list(FORMS), k=random.randint(1, 4)):
        target, value = random.choice(TARGETS[kind]), expression(random, kind, random.randint(1, 2))
        lines.append(f"{target} = ({target} + {value}) % 11")
    head = random.choice(["for i in range(int(count)):", "for i in range(int(count)):", "for i in (1,):"])
    body = "".join(f"        {line}\n" for line in lines)
    state = "a, u, v, s, t"
    return f"import numpy as np\ndef program({state}, count):\n    {head}\n{body}    return {state}\n"


def check_team_program(seed, number):
    random = Random(f"{seed} {number}")
    source, (rows, columns) = source_of(random), random.choices(EXTENTS, k=2)
    function, dtype = execute(source)["program"], random.choice(["i8", "f8"])

    def arguments():
        draw = np.random.default_rng(number).integers
        arrays = (draw(0, 11, shape).astype(dtype) for shape in ((rows, columns), columns, rows, 3))
        return *arrays, np.dtype(dtype).type(2), np.int8(3)

    compiled = fusecl.compile(function, device=device_like(random.choice(["gpu", "large"])))
    try:
        assert_same(compiled(*arguments()), function(*arguments()))
    except Exception as error:
        error.add_note(f"at {rows}×{columns} of {dtype}:\n{source}")
        raise
