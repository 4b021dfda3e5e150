"""Photos as an ImageNet classifier takes them, and the names of its classes."""

import json
from pathlib import Path

import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

SIZE = 224
CROPPED_PART = 0.95
MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])


def read_photo(path: str | Path) -> Image.Image:
    """Upright 8-bit RGB, with white behind what is transparent."""
    with Image.open(path) as stored:
        photo = ImageOps.exif_transpose(stored)
    if photo.mode.startswith(("I", "F")):
        # Pillow would clip these greys at 255. Floats run to 1, or else to the brightest pixel.
        grey = np.nan_to_num(np.asarray(photo, np.float64))
        white = max(1 if photo.mode == "F" else 65535, grey.max())
        photo = Image.fromarray(np.rint(grey.clip(0) / white * 255).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA")).convert("RGB")


def sample_photo(name: str) -> Image.Image:
    """A photo that scikit-image ships, such as `coffee` or `cat`."""
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def preprocess(photo: Image.Image) -> np.ndarray:
    """The middle square, normalised, as a batch of one."""
    x, y, half = photo.width / 2, photo.height / 2, min(photo.size) * CROPPED_PART / 2
    square = photo.resize((SIZE, SIZE), Image.Resampling.BICUBIC, (x - half, y - half, x + half, y + half))
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def class_names() -> list[str]:
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    names = json.loads(config.read_text(encoding="utf-8"))["id2label"]
    return [names[str(index)].split(",")[0] for index in range(len(names))]
