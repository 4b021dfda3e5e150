"""Statistics, learning and finance."""

import numpy as np
from harness import check


def sample(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def test_correlation_of_data_with_gaps():
    def correlation(data):
        data = np.where(np.isnan(data), np.nanmean(data, axis=0), data)
        data -= data.mean(axis=0)
        spread = data.std(axis=0, ddof=1)
        spread[spread < 1e-8] = 1.0
        data /= spread
        return np.cov(data, rowvar=False)

    data = sample(37, 5)
    data[data > 1.5], data[:, 2] = np.nan, 4
    check(correlation, data)


def test_logistic_regression():
    def fit(features, labels, rate):
        design = np.hstack([np.ones((len(features), 1)), features])
        weights, losses = np.zeros(design.shape[1]), []
        for _ in range(3):
            logits = design @ weights
            losses.append(np.mean(np.logaddexp(0, logits) - labels * logits))
            weights -= rate * design.T @ (1 / (1 + np.exp(-logits)) - labels) / labels.size
        return weights, np.array(losses)

    check(fit, sample(41, 4), sample(41) > 0, 0.5)


def test_gaussian_mixture():
    def expect_and_maximise(x, means, variances, shares):
        for _ in range(2):
            log_density = np.log(shares) - 0.5 * (
                np.log(2 * np.pi * variances) + (x[:, None] - means) ** 2 / variances
            )
            belief = np.exp(log_density - log_density.max(axis=1, keepdims=True))
            belief /= belief.sum(axis=1, keepdims=True)
            mass = belief.sum(0)
            means, shares = x @ belief / mass, mass / len(x)
            variances = np.einsum("nk,nk->k", belief, np.subtract.outer(x, means) ** 2) / mass
        return {"means": means, "variances": variances, "shares": shares}

    check(expect_and_maximise, sample(67), sample(3), np.ones(3), np.full(3, 1 / 3))


def test_viterbi():
    def decode(transition, emission, seen):
        score = np.log(emission[:, seen[0]])
        came_from = np.zeros((len(seen), len(score)), dtype=int)
        for t in range(1, len(seen)):
            options = score[:, None] + np.log(transition)
            came_from[t] = options.argmax(axis=0)
            score = options.max(axis=0) + np.log(emission[:, seen[t]])
        path = np.empty(len(seen), dtype=np.int64)
        path[-1] = score.argmax()
        for t in range(len(seen) - 1, 0, -1):
            path[t - 1] = came_from[t, path[t]]
        return path

    check(decode, np.exp(sample(3, 3)), np.exp(sample(3, 5)), np.array([4, 0, 2, 2]))


def test_nearest_neighbours():
    def classify(known, labels, queries):
        squared = (queries**2).sum(1)[:, None] - 2 * queries @ known.T + (known**2).sum(1)
        nearest = np.argsort(squared, axis=1)[:, :3]
        votes = np.eye(3)[labels[nearest]].sum(axis=1)
        return votes.argmax(axis=1), np.sqrt(np.take_along_axis(squared, nearest, axis=1))

    check(classify, sample(29, 4), np.arange(29) % 3, sample(7, 4))


def test_bootstrap_interval():
    def interval(values, resamples):
        means = np.sort(values[resamples].mean(axis=-1))
        return means[[2, -3]], np.median(means), means.var(ddof=1)

    check(interval, sample(17), np.random.default_rng(0).integers(17, size=(40, 17)))


def test_asian_option_with_a_barrier():
    def price(shocks, spot, strike, rate, volatility):
        dt = 1 / shocks.shape[1]
        paths = spot * np.exp(
            np.cumsum((rate - volatility**2 / 2) * dt + volatility * dt**0.5 * shocks, axis=1)
        )
        payoff = np.maximum(paths.mean(axis=1) - strike, 0)
        payoff[(paths > 1.4 * spot).any(axis=1)] = 0
        drawdown = 1 - paths / np.maximum.accumulate(paths, axis=1)
        return np.exp(-rate) * payoff.mean(), payoff.std() / np.sqrt(len(payoff)), drawdown.max(axis=1)

    check(price, sample(67, 12), 100.0, 95.0, 0.03, 0.3)


def test_kalman_filter():
    def track(readings, dt, noise):
        motion = np.array([[1, dt], [0, 1]])
        state, covariance = np.zeros(2), np.eye(2)
        history = np.empty((len(readings), 2))
        for t, reading in enumerate(readings):
            state = motion @ state
            covariance = motion @ covariance @ motion.T + 0.01 * np.identity(2)
            gain = covariance[:, 0] / (covariance[0, 0] + noise)
            state += gain * (reading - state[0])
            covariance -= np.outer(gain, covariance[0])
            history[t] = state
        return history, np.trace(covariance)

    check(track, sample(3), 0.1, 0.5)
