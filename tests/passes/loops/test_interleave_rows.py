"""Batches of loops that walk the columns of an array."""

import numpy as np
import pytest
from harness import assert_same, check
from stages import AVX512, GPU, check_stages, lower

from fusecl import compile, scan, vmap
from fusecl.ir.graph import all_nodes


def floats(*shape):
    return np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)


def there_and_back(column):
    forward = scan(lambda total, x: (1 / (x + total),) * 2, 0 * column[0], column)[1]
    return scan(lambda total, x: (x + total / 2,) * 2, 0 * column[0], forward, reverse=True)[1]


def by_columns(x):
    return vmap(there_and_back, in_axes=1, out_axes=1)(x)


def into_rows(x):
    return vmap(there_and_back, in_axes=1)(x)


def over_two_axes(x):
    return vmap(vmap(there_and_back, in_axes=1), in_axes=2)(x)


def in_place(x):
    rows = x.T
    for i in range(len(rows)):
        for j in range(1, rows.shape[1]):
            rows[i, j] = 1 / (rows[i, j] + rows[i, j - 1])
    return rows[:, -1] + 1


def also_as_a_whole(x):
    rows, found = x.T, np.zeros(x.T.shape, x.dtype)
    for i in range(len(rows)):
        total = rows[i, :3].sum()
        for j in range(rows.shape[1]):
            total = found[i, j] = 1 / (total + rows[i, j])
    return found


PROGRAMS = [
    (by_columns, (70, 37)),
    (into_rows, (70, 37)),
    (over_two_axes, (70, 2, 19)),
    (in_place, (70, 37)),
    (also_as_a_whole, (70, 37)),
]


@pytest.mark.parametrize("target", [AVX512, GPU], ids=["cpu", "gpu"])
def test_columns_are_not_transposed(target):
    graph = lower(by_columns, floats(200, 4096), target=target)
    loops = [x for x in all_nodes(graph) if x.op == "for"]
    assert {x.shape for loop in loops for x in loop.inputs if x.ndim == 2} == {(200, 4096)}


@pytest.mark.parametrize(("program", "shape"), PROGRAMS)
def test_on_the_device(program, shape):
    check(program, floats(*shape))


@pytest.mark.heavy
@pytest.mark.parametrize("target", [AVX512, GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize(("program", "shape"), PROGRAMS)
def test_every_pass_keeps_the_values(program, shape, target):
    check_stages(program, [floats(*shape)], target=target)


def test_a_batch_of_a_run_time_size_is_shared_among_workers():
    compiled = compile(by_columns, dynamic=True)
    assert "schedule=parallel" in compiled.lower(floats(200, 4000)).ir()
    for shape in (20, 100), (19, 77):
        assert_same(compiled(floats(*shape)), by_columns(floats(*shape)))
