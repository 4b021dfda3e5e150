"""Says what a photo shows, with a pretrained ResNet that is written in NumPy and compiled by fusecl."""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable

import imagenet
import numpy as np
from PIL import Image
from resnet import pretrained_weights, resnet

import fusecl
from fusecl import nn

TOP_CLASSES = 5


def milliseconds(model: Callable, images: np.ndarray) -> float:
    """The median time of a call, NumPy arrays in and out."""
    return 1e3 * statistics.median(timeit.repeat(lambda: model(images), number=1, repeat=15))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="an image file (default: scikit-image's cup of coffee)")
    parser.add_argument("--depth", type=int, choices=(18, 50), default=18, help="layers (default: 18)")
    args = parser.parse_args(argv)
    try:
        photo = imagenet.sample_photo("coffee") if args.photo is None else imagenet.read_photo(args.photo)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read {args.photo!r} as a photo: {getattr(error, 'strerror', None) or error}")
    try:
        device = fusecl.default_device()
    except fusecl.Error as error:
        sys.exit(str(error))
    try:
        weights, names = pretrained_weights(args.depth), imagenet.class_names()
    except OSError as error:
        sys.exit(f"cannot fetch the model from huggingface.co, which the first run needs: {error}")

    # Weights that are closed over are constants: batch norm folds into them, and they are packed once.
    @fusecl.compile
    def model(images):
        return resnet(weights, images)

    images = imagenet.preprocess(photo)
    start = time.perf_counter()
    (logits,) = model(images)
    first_call = time.perf_counter() - start

    probabilities = nn.softmax(logits, -1)
    for index in np.argsort(-logits)[:TOP_CLASSES]:
        print(f"{probabilities[index]:7.1%}  {names[index]} ({index})")
    print(f"\nResNet-{args.depth} on {device}")
    kernels, warm_call = len(model.lower(images).kernels), milliseconds(model, images)
    print(
        f"{kernels} kernels, {warm_call:.1f} ms a photo (the first call, which compiles: {first_call:.1f} s)"
    )


if __name__ == "__main__":
    main()
