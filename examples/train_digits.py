"""Trains a small conv net on scikit-learn's digits, with one compiled step that updates it in place."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fusecl
from fusecl import nn

BATCH = 32
EPOCHS = 15


def initial_parameters(rng):
    shapes = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
    return {
        name: (
            rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32),
            np.zeros(shape[0], np.float32),
        )
        for name, shape in shapes.items()
    }


def logits(parameters, images):
    x = nn.relu(nn.conv2d(images, *parameters["conv1"], padding=1))
    x = nn.max_pool2d(nn.relu(nn.conv2d(x, *parameters["conv2"], padding=1)), 2)
    return nn.linear(x.reshape(len(x), -1), *parameters["dense"])


def loss(parameters, images, labels):
    is_label = labels[:, None] == np.arange(10)
    return -(nn.log_softmax(logits(parameters, images)) * is_label).sum(axis=1).mean()


@fusecl.compile
def step(parameters, velocities, images, labels, rate):
    """Gradient descent with momentum, in place."""
    value, gradients = fusecl.value_and_grad(loss)(parameters, images, labels)
    for name in parameters:
        for weights, velocity, gradient in zip(
            parameters[name], velocities[name], gradients[name], strict=True
        ):
            velocity[...] = 0.9 * velocity + gradient
            weights -= rate * velocity
    return value


@fusecl.compile
def accuracy(parameters, images, labels):
    return (logits(parameters, images).argmax(axis=1) == labels).mean(dtype=np.float32)


def train(epochs=EPOCHS):
    """Prints its progress, and gives the accuracy on the quarter of the digits that it holds out."""
    digits, rng = load_digits(), np.random.default_rng(0)
    pixels = (digits.images[:, None] / 16 - 0.3).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(pixels, digits.target, random_state=0)
    start = initial_parameters(rng)
    parameters = fusecl.to_device(start)
    velocities = fusecl.to_device({name: tuple(map(np.zeros_like, layer)) for name, layer in start.items()})
    for epoch in range(epochs):
        rate = 0.03 * (1 - epoch / epochs)
        batches = rng.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(-1, BATCH)
        losses = [step(parameters, velocities, images[rows], labels[rows], rate) for rows in batches]
        mean_loss = np.mean([value.numpy() for value in losses])
        score = float(accuracy(parameters, test_images, test_labels).numpy())
        print(f"epoch {epoch + 1:2}/{epochs}   loss {mean_loss:.4f}   held-out accuracy {score:.1%}")
    return score


if __name__ == "__main__":
    train()
