"""The pretrained ResNet-18 of examples/, on real photos."""

import re
from functools import partial

import classify
import classify_int8
import imagenet
import numpy as np
import pytest
from PIL import ExifTags, Image
from resnet import pretrained_weights, random_weights, resnet

import fusecl

ESPRESSO = 967


def test_coffee_is_espresso():
    model, images = (
        partial(resnet, pretrained_weights()),
        imagenet.preprocess(imagenet.sample_photo("coffee")),
    )
    compiled, expected = fusecl.compile(model), model(images)
    logits = compiled(images)
    assert logits.argmax() == ESPRESSO
    assert np.abs(logits - expected).max() <= 1e-4 * np.abs(expected).max()
    assert len(compiled.lower(images).kernels) <= 26
    assert "Reorder" not in [step.type for step in compiled.lower(images).exec_graph()]


def test_a_narrow_resnet_50_on_a_batch_of_odd_size():
    model = partial(resnet, random_weights(50, width=5))
    images = np.random.default_rng(0).standard_normal((3, 3, 45, 61), np.float32)
    np.testing.assert_allclose(fusecl.compile(model)(images), model(images), atol=1e-5)


def test_the_command_names_the_class_and_the_device(capsys):
    classify.main([])
    printed = capsys.readouterr().out
    assert printed.splitlines()[0].endswith(f"espresso ({ESPRESSO})")
    assert str(fusecl.default_device()) in printed and re.search(r"\d+ kernels, [\d.]+ ms", printed)


def test_int8_keeps_the_top_class(capsys):
    classify_int8.main()
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split()[0] for line in lines] == ["float32", "int8"]
    assert [re.findall(r"(\w+): [^(]+\((\d+)\)", line) for line in lines] == [
        [("cat", "285"), ("coffee", "967")]
    ] * 2


GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.png", GREY),
        ("deep.png", GREY.astype(np.uint16) * 257),
        ("deep.pgm", GREY.astype(np.uint16) * 257),
        ("float.tiff", GREY / np.float32(255)),
        ("black with holes.png", np.dstack([GREY * 0] * 3 + [255 - GREY])),
    ],
)
def test_photos_of_every_kind_read_alike(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    photo = imagenet.read_photo(tmp_path / name)
    np.testing.assert_array_equal(photo, np.dstack([GREY] * 3))
    assert imagenet.preprocess(photo).shape == (1, 3, 224, 224)


def test_a_photo_taken_sideways_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "sideways.png", exif=exif)
    np.testing.assert_array_equal(np.asarray(imagenet.read_photo(tmp_path / "sideways.png"))[..., 0], GREY)


@pytest.mark.parametrize("length", [None, 0, 5, 2000])
def test_a_missing_or_broken_photo_gives_one_line(tmp_path, length):
    path = tmp_path / "photo.jpg"
    if length is not None:
        imagenet.sample_photo("cat").save(path)
        path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(SystemExit, match=r"^cannot read '.*photo\.jpg' as a photo: .+\Z"):
        classify.main([str(path)])
