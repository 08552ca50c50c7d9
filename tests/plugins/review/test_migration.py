import numpy as np
import pytest

from plugat import PluginError
from plugat.part import Stored
from plugat.review.migration import migrated_weights


def stored(weights):
    detector = {"review.detector.hidden": np.zeros((2, 33)), "review.detector.output": np.zeros((1, 3))}
    arrays = {**detector, "review.clues": np.array([weights])}
    return Stored({name: array.astype(np.float32) for name, array in arrays.items()})


def test_the_clues_that_remain_keep_their_weights_and_no_tensor_is_left():
    tensors = stored([0, 0, 0.25, 1.5, 1.25, 3, 0, 0, 0.5, 0, -2])

    assert migrated_weights(tensors).tolist() == [[0.25, 1.5, 1.25, 3, 0.5, -2]]
    assert not tensors.left


def test_the_detectors_weight_goes_to_unknown_words_and_the_bias():
    [weights] = migrated_weights(stored([0.5, *[0] * 9, -1]))

    assert weights.tolist() == pytest.approx([0, 1, 0, 0, 0, -1.675])


def test_another_number_of_clues_is_refused():
    with pytest.raises(PluginError, match=r"review\.clues"):
        migrated_weights(stored([0] * 5))
