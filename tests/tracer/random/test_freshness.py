"""Where generators come from, and that no two draws share their numbers."""

import copy
import dataclasses
import functools

import numpy as np
import pytest
from interpreted import run, run_traced, traced
from scipy import stats
from targets import device_like

import fusecl
from fusecl.ir import build
from fusecl.ir.interpreter import evaluate

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def assert_independent(uniform):
    """Distinct, even, and not correlated with a neighbour along any axis."""
    assert len(np.unique(uniform)) == uniform.size
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-5
    for axis in range(uniform.ndim):
        rows = np.moveaxis(uniform, axis, 0)
        assert stats.pearsonr(rows[1:].ravel(), rows[:-1].ravel()).pvalue > 1e-5


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, 0, 0x99BA4EFE_6B200159),
        (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C),
    ],
)
def test_the_published_answers_of_threefry(key, counter, expected):
    words = [np.array(x, np.uint64) for x in (key, 0, counter)]
    assert evaluate(build.make("random_bits", *map(build.constant, words)), words) == expected


def nested_loops(x):
    for i in range(20):
        for j in range(15):
            x[i, j, 0] = RNG.random()
            x[i, j, 1:] = RNG.random(3)
    return x


def while_in_for(x):
    for i in range(20):
        j = 0
        while x[i, 14, 3] == 0:
            x[i, j] = RNG.random(4)
            j += 1
    return x


def loop_with_break(x):
    for i in range(100, -1, -1):
        x[i % 20] = RNG.random((15, 4))
        if x.all():
            break
    return x


def branches(x):
    for i in range(20):
        if RNG.random() < 0.5:
            x[i] = RNG.random((15, 4))
        else:
            x[i] = 1 - RNG.random((15, 4))
    return x


def sibling_loops(x):
    for half in (x[:10], x[10:]):
        for i in range(10):
            half[i] = RNG.random((15, 4))
    return x


def functional_loops(x):
    def row(_, x):
        def step(state):
            j, x = state
            x[j] = RNG.random(4)
            return j + 1, x

        return None, fusecl.while_loop(lambda state: state[0] < 15, step, (0, x))[1]

    return fusecl.scan(row, None, x)[1]


def loop_under_vmap(x):
    return fusecl.vmap(lambda _: fusecl.scan(lambda *_: (None, RNG.random(4)), None, length=15)[1])(x)


def vmap_in_loop(x):
    for i in range(20):
        x[i] = fusecl.vmap(fusecl.vmap(lambda _: RNG.random()))(x[i])
    return x


def spawned(x):
    return np.stack([child.random((15, 4)) for child in RNG.spawn(20)])


LOOPS = [nested_loops, while_in_for, loop_with_break, branches, sibling_loops]
LOOPS += [functional_loops, loop_under_vmap, vmap_in_loop, spawned]


@pytest.mark.parametrize("program", LOOPS)
def test_elements_steps_and_calls_are_independent(program):
    assert_independent(np.stack([run(program, np.zeros((20, 15, 4))) for _ in range(2)]))


@pytest.mark.parametrize(
    "program", [LOOPS[0], *(pytest.param(x, marks=pytest.mark.heavy) for x in LOOPS[1:])]
)
def test_the_device_draws_what_the_interpreter_does(program):
    state = RNG.bit_generator.state
    expected = run(program, np.zeros((20, 15, 4)))
    RNG.bit_generator.state = state
    np.testing.assert_array_equal(fusecl.compile(program)(np.zeros((20, 15, 4))), expected)


def test_a_draw_leaves_a_loop_parallel_and_a_sum_stores_none():
    def hits(rng):
        count = 0
        for _ in range(10**7):
            count += rng.random() ** 2 + rng.random() ** 2 < 1
        return count

    def mean(rng):
        return np.maximum(np.exp(rng.standard_normal(10**7)) - 1, 0).mean()

    def spread(rng):
        x, y = rng.random((2, 10**7))
        return (x - y).std()

    for program, expected in ((hits, np.pi / 4 * 10**7), (mean, 0.88714), (spread, 6**-0.5)):
        compiled = fusecl.compile(program)
        assert compiled(RNG) == pytest.approx(expected, rel=3e-3)
        assert "sequential" not in compiled.lower(RNG).explain()
        assert max(compiled.lower(RNG)._plan.sizes.values()) < 10**6


class Noise:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    @fusecl.compile
    def draw(self):
        return self.rng.random(4)


def test_an_attribute_is_followed():
    noise = Noise(1)
    first, second = noise.draw(), noise.draw()
    noise.rng = np.random.default_rng(1)
    np.testing.assert_array_equal([noise.draw(), noise.draw()], [first, second])
    assert not np.isin(first, second).any()
    assert noise.draw.cache_info().traces == 1


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_an_argument_repeats_from_its_seed(make):
    draw = fusecl.compile(lambda rng: rng.random(4))
    rng = make(1)
    first, second = draw(rng), draw(rng)
    np.testing.assert_array_equal(draw(make(1)), first)
    assert not np.isin(first, [second, draw(make(2))]).any()
    assert draw.cache_info().traces == 1


def test_seeding_np_random_repeats_it():
    draw = fusecl.compile(lambda: np.random.rand(4))
    np.random.seed(3)
    first, second = draw(), draw()
    np.random.seed(3)
    np.testing.assert_array_equal([draw(), draw()], [first, second])
    assert not np.isin(first, second).any()


def test_lowering_and_profiling_leave_the_generator_alone():
    draw, state = fusecl.compile(lambda rng: rng.random(4)), RNG.bit_generator.state
    draw.lower(RNG)
    draw.profile(RNG)
    assert RNG.bit_generator.state == state


def without_source():
    names = {"RNG": RNG}
    exec("def draw(): return RNG.random(4)", names)
    return names["draw"]


@dataclasses.dataclass
class Unseeded:
    rng: np.random.Generator = dataclasses.field(default_factory=np.random.default_rng)


BOUND, BITS = RNG.random, np.random.PCG64(0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: BOUND(4),
        lambda rng=RNG: rng.random(4),
        lambda: np.random.default_rng(RNG).random(4),
        lambda: np.random.default_rng().random(4),
        lambda: np.random.default_rng(RNG.integers(2**32)).random(4),
        lambda: np.random.Generator(np.random.PCG64()).random(4),
        lambda: np.random.Generator(BITS).random(4),
        lambda: np.random.RandomState().rand(4),
        lambda: Unseeded().rng.random(4),
        lambda: functools.partial(lambda rng: rng.random(4), RNG)(),
        lambda: fusecl.vmap(lambda rng: rng.random(), None, axis_size=4)(RNG),
        lambda: RNG.random(RNG.poisson(30)),
        without_source(),
    ],
)
def test_other_ways_to_a_generator(draw):
    result = traced(draw)
    assert not np.isin(run_traced(result), run_traced(result)).any()


def test_changing_sizes_share_a_trace():
    draw = fusecl.compile(
        lambda x, n: (RNG.random((n, len(x))), RNG.permutation(x), RNG.poisson(x[x > 3])), dynamic=True
    )
    for length in (20, 23):
        table, mixed, counts = draw(x := np.arange(float(length)), length + 5)
        assert table.shape == (length + 5, length)
        assert_independent(table)
        np.testing.assert_array_equal(np.sort(mixed), x)
        assert counts.shape == (length - 4,)
        assert abs(counts.mean() - x[4:].mean()) < 4
    assert draw.cache_info().traces == 1


def test_a_call_that_outgrows_its_room_draws_once():
    draw = fusecl.compile(lambda rng: np.bincount(rng.integers(5000, 6000, 3)))
    np.testing.assert_array_equal(draw(np.random.default_rng(0)), draw(np.random.default_rng(0)))


@dataclasses.dataclass
class Seeded:
    rng: np.random.Generator = dataclasses.field(default_factory=lambda: np.random.default_rng(5))


def steps_with_seeds(x):
    for i in range(20):
        x[i] = np.random.default_rng(i).normal()
    return x


def steps_of_one_seed(x):
    rng = np.random.RandomState(4)
    for i in range(20):
        x[i] += rng.poisson(i)
    return x


@pytest.mark.parametrize(
    "program",
    [
        steps_with_seeds,
        steps_of_one_seed,
        lambda x: x + Seeded().rng.random(20),
        lambda x: x[np.random.default_rng(2).spawn(2)[1].permutation(20)],
    ],
)
def test_a_generator_that_is_seeded_inside_gives_numpys_numbers(program):
    np.testing.assert_array_equal(run(program, np.arange(20.0)), program(np.arange(20.0)))


def test_seeding_np_random_inside_gives_numpys_numbers():
    def program():
        np.random.seed(7)
        return np.random.rand(3)

    with pytest.warns(fusecl.FrozenRandomWarning):
        np.testing.assert_array_equal(run(program), np.random.RandomState(7).rand(3))


def test_a_seeded_generator_goes_to_the_device_where_numpy_cannot_draw():
    def program(x, seed):
        rng, twin, i = np.random.default_rng(seed), np.random.default_rng(seed), 0
        while x[-1, 0] == 0:
            x[i] = rng.uniform(x[i, 0] - 1), twin.uniform(x[i, 0] - 1), np.random.default_rng(3).random()
            i += 1
        return x

    first, again, other = (run(program, np.zeros((200, 3)), np.int64(seed)) for seed in (1, 1, 2))
    assert_independent((first[:, 0] + 1) / 2)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[:, 0], first[:, 1])
    assert not np.isin(first[:, 0], other).any()
    assert len(set(first[:, 2])) == 1


def test_both_passes_of_a_gradient_see_the_same_numbers():
    def product(x):
        total = 1.0
        for _ in range(100):
            total = total * x * RNG.uniform(0.5, 1.5) * (1 + RNG.poisson(x))
        return total

    value, slope = run(lambda x: fusecl.value_and_grad(product)(x), np.float64(1.1))
    assert slope == pytest.approx(100 * value / 1.1)


def test_a_gradient_passes_through_location_and_scale():
    def moment(loc, scale):
        return (RNG.normal(loc, scale, 100_000) ** 2).mean()

    slopes = run(lambda *x: fusecl.grad(moment, (0, 1))(*x), 1.0, 2.0)
    np.testing.assert_allclose(slopes, (2, 4), rtol=0.04)


def test_a_gradient_by_a_gamma_shape_is_refused():
    for transform in (fusecl.grad, lambda f: lambda a: fusecl.jvp(f, [a], [a])):
        with pytest.raises(fusecl.UnsupportedError, match="no derivative by the shape"):
            traced(transform(lambda a: RNG.beta(a, 2.0)), 1.5)
    value, slope = run(fusecl.value_and_grad(lambda a: RNG.gamma(fusecl.stop_gradient(a), a)), 1.5)
    assert slope == pytest.approx(value / 1.5)


def test_demoted_numbers_stay_below_one():
    extremes = fusecl.compile(lambda rng: rng.random(2**26).max(), float64="demote")
    assert 0.999999 < extremes(copy.deepcopy(RNG)) < 1


def test_a_device_without_float64_draws_float32_and_integers():
    def draws(rng, x):
        return x + rng.standard_normal(x.shape, np.float32), rng.integers(10**12, size=9), x + rng.random()

    x = np.zeros(9, np.float32)
    small, native = (
        fusecl.compile(draws, device=device_like(name))(np.random.default_rng(0), x)
        for name in ("small", "native")
    )
    for ours, expected in zip(small, native, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_a_scan_of_draws_takes_a_row_in_each_lane(dynamic):
    steps = fusecl.compile(lambda rng, x: rng.normal(x), dynamic=dynamic)
    paths = fusecl.compile(lambda rng, x: rng.normal(x).cumsum(axis=1), dynamic=dynamic)
    x = np.zeros((37, 11))
    expected = steps(np.random.default_rng(0), x).cumsum(axis=1)
    np.testing.assert_allclose(paths(np.random.default_rng(0), x), expected, atol=1e-12)
