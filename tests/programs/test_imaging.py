"""Images and signals."""

import numpy as np
from harness import check
from numpy.lib.stride_tricks import sliding_window_view


def picture(*shape):
    return np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)


def test_harris_corners():
    def box_sum(values):
        return sliding_window_view(values, (3, 3)).sum(axis=(-2, -1))

    def corners(rgb, k):
        grey = rgb @ np.array([0.299, 0.587, 0.114]) / 255
        dy, dx = np.gradient(grey)
        xx, xy, yy = box_sum(dx * dx), box_sum(dx * dy), box_sum(dy * dy)
        response = xx * yy - xy**2 - k * (xx + yy) ** 2
        return response, np.unravel_index(response.argmax(), response.shape)

    check(corners, picture(11, 13, 3), 0.05)


def test_histogram_equalisation():
    def equalise(image):
        counts, _ = np.histogram(image, bins=256, range=(0, 256))
        table = (255 * counts.cumsum() // image.size).astype(np.uint8)
        return table[image]

    check(equalise, picture(17, 19) // 2)


def test_threshold_by_local_mean():
    def binarise(image):
        integral = np.zeros((image.shape[0] + 1, image.shape[1] + 1), np.int64)
        integral[1:, 1:] = image.cumsum(axis=0).cumsum(axis=1)
        sums = integral[5:, 5:] - integral[:-5, 5:] - integral[5:, :-5] + integral[:-5, :-5]
        return np.where(image[2:-2, 2:-2] > sums // 25, np.uint8(255), np.uint8(0))

    check(binarise, picture(13, 17))


def test_rotation_by_bilinear_sampling():
    def rotate(image, angle):
        height, width = image.shape
        y, x = np.meshgrid(np.arange(height) - height / 2, np.arange(width) - width / 2, indexing="ij")
        row = np.clip(np.cos(angle) * y - np.sin(angle) * x + height / 2, 0, height - 1.001)
        column = np.clip(np.sin(angle) * y + np.cos(angle) * x + width / 2, 0, width - 1.001)
        i, j = row.astype(np.intp), column.astype(np.intp)
        down, across = row - i, column - j
        top = image[i, j] * (1 - across) + image[i, j + 1] * across
        bottom = image[i + 1, j] * (1 - across) + image[i + 1, j + 1] * across
        return top + down * (bottom - top)

    check(rotate, picture(11, 14), 0.4)


def test_total_variation_denoising():
    def denoise(image, weight):
        dual, result = np.zeros((2, *image.shape), image.dtype), image
        for _ in range(2):
            slope = np.zeros_like(dual)
            slope[0, :-1], slope[1, :, :-1] = np.diff(result, axis=0), np.diff(result, axis=1)
            dual = (dual - slope / 4) / (1 + np.sqrt(np.square(slope).sum(axis=0)) / (4 * weight))
            result = image - dual.sum(axis=0)
            result[1:] += dual[0, :-1]
            result[:, 1:] += dual[1, :, :-1]
        return result

    check(denoise, picture(9, 17) / np.float32(255), 0.1)


def test_game_of_life():
    def live(board):
        for _ in range(3):
            padded = np.pad(board, 1).astype(np.uint8)
            height, width = board.shape
            around = sum(padded[i : i + height, j : j + width] for i in range(3) for j in range(3)) - board
            board[...] = (around == 3) | (board & (around == 2))
        return np.count_nonzero(board)

    check(live, picture(13, 19) > 150)


def test_mandelbrot():
    def escape_times(xs, ys):
        c = xs + 1j * ys[:, None]
        z, times = np.zeros(c.shape, complex), np.zeros(c.shape, int)
        for _ in range(4):
            inside = np.abs(z) < 2
            z[inside] = z[inside] ** 2 + c[inside]
            times += inside
        return times

    check(escape_times, np.linspace(-1.93, 0.71, 19), np.linspace(-1.21, 1.17, 13))


def test_spectrogram():
    def power(signal):
        frames = sliding_window_view(signal - signal.mean(), 16)[::8] * np.hanning(16)
        waves = np.exp(-2j * np.pi * np.outer(np.arange(16), np.arange(9)) / 16)
        return 10 * np.log10(np.abs(frames @ waves) ** 2 + 1e-3)

    check(power, picture(72))
