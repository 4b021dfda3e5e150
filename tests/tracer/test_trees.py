import dataclasses

import numpy as np
import pytest

import fusecl


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    gain = 1

    def __post_init__(self):
        self.gain = 2


def test_a_dataclass_keeps_the_attributes_that_are_no_fields():
    assert fusecl.compile(lambda layer: layer.weights * layer.gain)(Layer(np.ones(2))).tolist() == [2, 2]


def test_a_new_attribute_on_an_argument_is_refused():
    def annotate(layer):
        layer.shifted = layer.weights + 1

    with pytest.raises(fusecl.UnsupportedError, match="dataclass"):
        fusecl.compile(annotate)(Layer(np.ones(2)))
