import itertools
import operator
from random import Random

from fusecl.ir.formula import Formula, Symbol

A, B = Symbol(0, "a", 1, 6).formula, Symbol(1, "b", -3, 4).formula
OPERATIONS = {
    **{x: x for x in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)},
    **{Formula.minimum: min, Formula.maximum: max},
}


def test_simplified_formulas_keep_their_values_within_their_ranges():
    random, points = Random(0), list(itertools.product(range(1, 7), range(-3, 5)))
    for _ in range(300):
        known = [(A, [a for a, _ in points]), (B, [b for _, b in points])]
        known += [(Formula.of(n), [n] * len(points)) for n in (-2, 1, 2, 3)]
        for _ in range(5):
            (x, xs), (y, ys) = random.choice(known[-3:] + known[:2]), random.choice(known)
            symbolic, plain = random.choice(list(OPERATIONS.items()))
            if plain in (operator.floordiv, operator.mod) and 0 in ys:
                continue
            formula, values = symbolic(x, y), list(map(plain, xs, ys))
            assert [formula.value(dict(enumerate(point))) for point in points] == values, formula
            assert formula.range()[0] <= min(values) and max(values) <= formula.range()[1], formula
            known.append((formula, values))


def test_whole_multiples_cancel():
    assert (B * 3, B, Formula.of(0)) == (A * B * 12 // (A * 4), (A + 1) * B // (A + 1), (A * 4 + 6) % 2)
    assert str(A * 2 - (A + 1) // 2) == "-((a + 1) // 2) + a * 2"
