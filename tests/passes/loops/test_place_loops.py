"""Where loops run, what they cost there, and how `explain()` says so."""

import numpy as np
import pytest
from harness import assert_same
from loop_cases import CASES, floats, heat, linear_filter, lu, smooth, tridiagonal
from stages import AVX512, GPU, check_stages, kernels, lower
from targets import device_like

import fusecl
from fusecl import Spec, cond, fori_loop, grad, scan
from fusecl.ir.graph import all_nodes

SLOW_TO_INTERPRET = ("scan of rows", "batch of scans", "ensemble", "tridiagonal", "collatz")


def schedules(function, *args, target):
    return [
        str(x.attrs["schedule"])
        for x in all_nodes(lower(function, *args, target=target))
        if "schedule" in x.attrs
    ]


@pytest.mark.parametrize("target", [AVX512, GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.heavy] * (name in SLOW_TO_INTERPRET))
        for name in CASES
        if "escape" not in name and name != "reductions"
    ],
)
@pytest.mark.wide
def test_every_pass_keeps_the_values(name, target):
    check_stages(*CASES[name], target=target)


def recurrent(weights):
    return fori_loop(0, 99, lambda _, h: np.tanh(h[None] @ weights)[0], weights[0])


@pytest.mark.parametrize(
    ("function", "shapes", "on_cpu", "on_gpu"),
    [
        (smooth, [(999,)], "work_item", "work_item"),
        (smooth, [(99, 5000)], "parallel work_item x16", "parallel work_item"),
        (linear_filter, [(100, 100), (99,)], "work_item", "work_group x128"),
        (recurrent, [(256, 256)], "work_item", "work_group x256"),
        (heat, [(5000,)], "work_item", "work_group x1024"),
        (linear_filter, [(2000, 2000), (99,)], "host", "host"),
        (heat, [(2**22,)], "host", "host"),
        (tridiagonal, [(50,), (50, 999)], "parallel work_item x16", "parallel work_item"),
        (lambda x: fori_loop(0, 99, lambda _, x: np.sort(x) - x, x), [(9,)], "host", "host"),
    ],
)
def test_each_loop_runs_in_the_place_that_suits_it(function, shapes, on_cpu, on_gpu):
    args = [np.zeros(shape, np.float32) for shape in shapes]
    assert [schedules(function, *args, target=target)[0] for target in (AVX512, GPU)] == [on_cpu, on_gpu]


def test_a_straight_nest_becomes_array_operations():
    function, *args = CASES["triple loop"]
    graph = lower(function, *args)
    assert len(graph.dissolved) == 3 and "matmul" in [node.op for node in all_nodes(graph)]


def test_a_nest_of_divergent_steps_is_one_grid():
    assert schedules(*CASES["nested escape times"], target=GPU) == ["parallel work_item", "enclosing"]


def whole_copies(graph, size):
    """The kernels inside loops that write an array of `size` elements."""
    inside = (x for node in graph.nodes if node.op == "for" for x in all_nodes(node.attrs["body"]))
    return [x for x in inside if x.op == "fused" and not x.attrs["in_place"] and x.size >= size]


def recurrence(x):
    def step(i, x):
        x[i] = np.sin(x[i - 1]) + fori_loop(i - 1, i + 2, lambda j, total: total + x[j], 0 * x[0])
        return x

    def sometimes(i, x):
        return cond(x[i, 0] > 0, lambda x: step(i, x), lambda x: x, x)

    return fori_loop(1, len(x) - 1, sometimes, x)


@pytest.mark.parametrize("disabled", [(), ("place_loops",)], ids=["in a kernel", "on the host"])
@pytest.mark.parametrize(
    "function", [lu, recurrence, grad(lambda x: recurrence(x).sum())], ids=["lu", "rows", "gradient"]
)
def test_a_step_that_updates_a_part_copies_no_array(function, disabled):
    x = floats(40, 40) + 40 * np.eye(40, dtype=np.float32)
    assert not whole_copies(check_stages(function, x, disabled=disabled), x.size // 2)


@pytest.mark.parametrize("steps", [40, 41, 43])
def test_a_stencil_alternates_between_two_buffers(steps):
    def smoothed(u):
        return fori_loop(3, 3 + steps, lambda i, u: 0.5 * u + np.float32(0.01) * u[::-1] + i, u)

    graph = check_stages(smoothed, floats(400), disabled=["place_loops"])
    (loop,) = (node for node in graph.nodes if node.op == "for")
    assert loop.attrs["step"] == 4 and all(kernels(loop.attrs["body"]))


def test_the_gradient_of_recurrent_weights_is_one_product_after_the_loop():
    def loss(w, x):
        return scan(lambda h, row: (np.tanh(h @ w + row), None), x[0], x)[0].sum()

    graph = check_stages(grad(loss), floats(20, 20) / 4, floats(30, 3, 20))
    assert not whole_copies(graph, 400)
    assert sum("matmul" in kernel for kernel in kernels(graph)) == 1


def test_a_step_that_must_copy_a_shared_array_is_not_run_in_parallel():
    def step(i, x):
        old = x.copy()
        x[i] = fusecl.while_loop(lambda v: v < 2, lambda v: v + 1, x[i, 0])
        x[i, 1] = old[i, x[i].argmin()]
        return x

    def function(x):
        return fori_loop(0, len(x), step, x)

    assert schedules(function, floats(40, 3), target=AVX512)[0] == "work_item"
    fusecl.testing.assert_matches_numpy(function, floats(40, 3))


def test_explain_says_where_each_loop_runs_and_why():
    lowered = fusecl.compile(tridiagonal, device=device_like("gpu")).lower(Spec(50), Spec((50, 999)))
    outer, inner = lowered.explain().splitlines()[:2]
    assert outer.startswith("loop_cases.py:") and "fori_loop(0, rhs.shape[1], column, rhs)" in outer
    assert outer.endswith("parallel: each step writes its own part of `rhs`; each step runs in a work-item")
    assert inner.endswith("sequential: `state[0]` is carried; runs inside the work-item")
    large = fusecl.compile(heat).lower(Spec(2**24)).explain()
    assert "runs on the host, because a step has work for the whole device" in large
    function, *args = CASES["triple loop"]
    assert "`total` is a sum; runs as array operations" in fusecl.compile(function).lower(*args).explain()


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 65, 128), (3, 65, 192), (1, 64, 128), (1, 65, 129)]
)
def test_weights_of_a_recurrence_in_panels_or_not(rows, depth, columns):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, (depth, columns)).astype(np.float32)

    def recurrence(xs):
        def step(h, x):
            return (h := np.tanh(h[:, -depth:] @ weights + x)), h

        return fusecl.scan(step, xs[0], xs)[1]

    xs = random.normal(size=(20, rows, columns)).astype(np.float32)
    fusecl.testing.assert_matches_numpy(recurrence, xs, atol=1e-5)


def replaced_or_marked(x):
    y = x * 2
    if x[0] > 0:
        y = x
    else:
        y[0] = 3
    return y


def test_a_branch_that_copies_a_large_array_is_not_left_to_one_work_item():
    kernels = (
        fusecl.compile(replaced_or_marked, device=device_like("gpu")).lower(fusecl.Spec((2**22,))).kernels
    )
    assert not any("cond" in kernel.operations for kernel in kernels)


def recurrent(weights):
    def run(xs, lengths):
        def step(carry, x):
            t, h = carry
            gate, value = np.split(h @ weights, 2, 1)
            h = np.where(
                (t < lengths)[:, None], np.tanh(x + value * gate + np.arange(len(h))[:, None] / 9), h
            )
            return (t + 1, h), h

        return scan(step, (0, np.zeros_like(xs[0])), xs)

    return run


@pytest.mark.parametrize(
    ("batch", "width", "steps", "blocks"),
    [
        (1, 64, 17, None),
        (8, 64, 16, None),
        (8, 32, 17, None),
        (8, 64, 17, "2 blocks of 4 rows"),
        (7, 50, 17, "7 rows"),
        (48, 64, 17, "3 blocks of 16 rows"),
    ],
)
def test_the_cores_share_out_the_batch_of_a_recurrent_layer(batch, width, steps, blocks):
    rng = np.random.default_rng(0)
    run = recurrent(rng.normal(0, 0.05, (width, 2 * width)))
    arguments = rng.normal(size=(steps, batch, width)), rng.integers(0, 20, batch)
    compiled = fusecl.compile(run, device=device_like("avx512"))
    assert_same(compiled(*arguments), run(*arguments))
    explained = compiled.lower(*arguments).explain()
    assert f"its {blocks} never meet" in explained if blocks else "never meet" not in explained
