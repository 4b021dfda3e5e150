"""Draws resnet-block.svg. It needs Graphviz's `dot` program."""

from pathlib import Path

import numpy as np

import fusecl
from fusecl import Spec, nn

random = np.random.default_rng(0)
first = random.normal(size=(128, 64, 3, 3)).astype(np.float32)
second = random.normal(size=(128, 128, 3, 3)).astype(np.float32)
shortcut = random.normal(size=(128, 64, 1, 1)).astype(np.float32)
mean, variance = random.random((2, 128), np.float32)


@fusecl.compile
def block(x: np.ndarray) -> dict[str, np.ndarray]:
    y = nn.relu(nn.batch_norm(nn.conv2d(x, first, stride=2, padding=1), mean, variance))
    y = nn.batch_norm(nn.conv2d(y, second, padding=1), mean, variance)
    return {"y": nn.relu(y + nn.conv2d(x, shortcut, stride=2))}


picture = block.lower(Spec((1, 64, 56, 56))).dot().svg()
Path(__file__).with_name("resnet-block.svg").write_text(picture, encoding="utf-8")
