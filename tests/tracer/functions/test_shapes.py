import pytest


@pytest.mark.parametrize(
    "expression",
    [
        "np.reshape(a, (4, -1))",
        "np.reshape(a.T, (4, 6))",
        "np.reshape(a.T, (4, 6), order='F')",
        "np.reshape(a, (6, 4), order='F')",
        "np.reshape(a, -1, copy=True)",
        "np.ravel(a)",
        "np.ravel(m, 'F')",
        "np.ravel(long[::2])",
        "np.ravel(m, 'K'), np.ravel(s)",
        "np.transpose(a), np.transpose(b, (1, -1, 0))",
        "np.swapaxes(a, 0, -1), np.matrix_transpose(b)",
        "np.moveaxis(a, (0, 1), (2, 0)), np.rollaxis(b, 2)",
        "np.expand_dims(m, (0, -1)), np.squeeze(one), np.squeeze(one, 2)",
        "np.atleast_1d(s), np.atleast_2d(v), *np.atleast_3d(m, u)",
        "np.flip(a), np.flip(b, (0, 2)), np.flipud(m), np.fliplr(e)",
        "np.rot90(m), np.rot90(a, 3, (2, 0)), np.rot90(n, 4)",
        "np.split(a, 2, 2)[1], np.array_split(long, 5)[1], np.split(v, [1, 9, 2])[3]",
        "np.hsplit(m, 2)[0], np.vsplit(n, [1])[1], np.dsplit(a, 4)[2], np.unstack(b, axis=1)[1]",
        "np.meshgrid(v, u)",
        "*np.meshgrid(v, u, w, indexing='ij', sparse=True, copy=False),",
        "np.einsum('ii->i', sq), np.einsum('ij->ji', m), np.real(v)",
        "np.concatenate([v]), np.roll(m, 0), np.tile(u, 1), np.repeat(w, 1), np.pad(n, 0), np.copy(a)",
        "np.take(m, 1, 0), np.sum(a, ()), np.clip(v, None, None), np.astype(u, u.dtype), np.diff(w, 0)",
    ],
)
def test_views_and_copies(cases, expression):
    cases.sweep(f"poke(({expression}))", ("?", "f4"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.broadcast_to(v, (2, 3, 4)), np.broadcast_arrays(one, m, 1)",
        "np.diagonal(a, 1, 2, 1), np.diagonal(m, -1), np.diagonal(m, 9), la.diagonal(a)",
        "np.lib.stride_tricks.sliding_window_view(m, (2, 3))",
        "np.lib.stride_tricks.sliding_window_view(a, 2, -1)",
        "np.concatenate([a, b], -1), np.concatenate([m, v, 2.5], None)",
        "np.concatenate([e, sq]), np.concatenate(a)",
        "np.concatenate([v, idx]), np.concatenate([v, [1.5]]), np.concatenate([u, u[:1]], out=v)",
        "np.concatenate([v, w], dtype='f4')",
        "np.stack([v, w], -1), np.vstack([m, v]), np.hstack([v, s, 1]), np.hstack([m, m]), np.dstack([m, m])",
        "np.column_stack([u, m]), np.block([[m, sq], [v, u]]), np.block([s, v, 1])",
        "np.append(m, v), np.append(m, [v], 0)",
        "np.delete(v, 1), np.delete(a, [0, 2], 2)",
        "np.delete(long, slice(None, None, 2)), np.delete(u, [0, 1, 2])",
        "np.insert(v, 1, s), np.insert(m, 1, u, 1), np.insert(v, [3, 0, 3], u)",
        "np.insert(v, 2, u), np.insert(m, [1], 1, 0)",
        "np.roll(a, 5), np.roll(a, (1, -2), (1, 2)), np.roll(m, 1, (0, 1)), np.roll(e, 1, 0), np.roll(s, 1)",
        "np.tile(m, 2), np.tile(v, (2, 1, 2)), np.tile(s, 3), np.tile(v, 0), np.resize(v, (3, 3))",
        "np.roll(m, idx[0]), np.roll(a, (idx[0], -1), (2, 1)), np.roll(m, idx[:2], 1), np.roll(e, idx[0], 0)",
        "np.r_[v, 1, s, w], np.r_[m, m], np.r_[0:3, v], np.r_[v, 0.5, [s]], np.c_[v, w], np.c_[m, u]",
        "m[np.ix_(idx, idx)], m[np.ix_([True, False, True], idx)]",
        "np.apply_along_axis(np.sum, 1, a), np.apply_along_axis(lambda r, k: np.outer(r, k), 1, a, v)",
        "np.repeat(m, 2), np.repeat(m, 2, 0), np.repeat(m, [2, 0, 9], 0), np.repeat(s, 2)",
        "np.pad(a, 1), np.pad(m, ((1, 0), (2, 3)), constant_values=s)",
        "np.pad(e, 1), np.pad(m, 1, constant_values=(1, 2))",
        "np.tril(m), np.triu(a, 1), np.tril(v, -1), np.diag(v, 1)",
        "np.diag(u, -2), np.diag(m, 1), np.diagflat(m)",
        "np.fill_diagonal(m, 1), np.fill_diagonal(cube, v)",
        "np.fill_diagonal(long[:36].reshape(12, 3), v, True)",
        "np.zeros_like(a), np.ones_like(v, 'f4', shape=(2, 2)), np.full_like(m, v)",
        "np.full_like(m, 2.5), np.empty_like(e)",
        "np.shape(a), np.ndim(a), np.size(a, 1)",
        "np.iscomplexobj(a), np.result_type(a, scale) == 'f4', np.triu_indices_from(m)",
        "np.linspace(s, 5, 7), np.linspace(v, w, 3, False, axis=1)",
        "np.linspace(0, scale, 4, retstep=True), np.linspace(s, 1, 1)",
        "np.linspace(scale, 9, 4, dtype=int), np.logspace(scale, 2, 3)",
        "np.logspace(0, scale, 3, base=[2, 3]), np.geomspace(scale, 8, 4)",
    ],
)
def test_every_dtype(cases, expression):
    cases.sweep(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "'edge'",
        "'wrap'",
        "'reflect'",
        "'symmetric'",
        "'maximum'",
        "'mean'",
        "'median', stat_length=2",
        "'minimum', stat_length=(1, 2)",
        "'linear_ramp'",
        "'linear_ramp', end_values=(3, -1)",
    ],
)
def test_padding_modes(cases, expression):
    cases.sweep(f"[np.pad(m + 3, k, {expression}) for k in (1, ((2, 0), (1, 3)), (7, 11))]", ("i4", "f4"))


@pytest.mark.parametrize(
    "expression",
    [
        "reflect",
        "symmetric",
    ],
)
def test_odd_reflection(cases, expression):
    cases.sweep(f"np.pad(m, (1, 2), {expression!r}, reflect_type='odd')", ("i4", "f4"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.reshape(a, (5, -1))",
        "np.reshape(a.T, -1, copy=False)",
        "np.transpose(a, (0, 1))",
        "np.squeeze(a, 0)",
        "np.expand_dims(v, 3)",
        "np.broadcast_to(v, (4, 3))",
        "np.split(v, 3)",
        "np.concatenate([m, n])",
        "np.concatenate([s, s])",
        "np.stack([v, u])",
        "np.pad(v, -1)",
        "np.pad(v, 1.5)",
        "np.pad(e, 1, 'edge')",
        "np.pad(v, 1, 'edge', constant_values=1)",
        "np.repeat(v, [1, 2])",
        "np.delete(v, 4)",
        "poke(np.diagonal(m))",
        "poke(np.broadcast_to(v, (1, 4)))",
    ],
)
def test_mistakes(cases, expression):
    cases.refused(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "np.roll(a, (1, -2), (1, 2)) + np.flip(b), np.tile(m, 2), np.repeat(m, 2, 0)",
        "np.pad(m, 2, 'reflect'), np.pad(m, 5, 'wrap'), np.pad(m, 1, constant_values=scale)",
        "np.block([[m, sq], [v, u]]), np.tril(m), np.diag(v, 1), np.fill_diagonal(n, 7)",
    ],
)
def test_on_the_device(cases, expression):
    cases.on_device(expression)
