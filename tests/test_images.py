import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actpred.images import prepare
from actpred.utils.fields import Crop, Size


@given(st.integers(1, 40), st.integers(1, 40))
def test_each_pixel_is_the_mean_of_its_cell(down, across):
    picture = np.random.default_rng(0).integers(256, size=(4 * down, 5 * across, 3), dtype=np.uint8)
    means = picture.reshape(4, down, 5, across, 3).mean((1, 3))
    assert abs(prepare(picture, Size(4, 5)) - means).max() <= 0.5


@pytest.mark.parametrize("length", [120, 480, 640, 1080])
@pytest.mark.parametrize("upright", [False, True])
def test_a_thin_line_leaves_a_trace_wherever_it_lies(length, upright):
    traces = []
    for place in range(40, 80):
        picture = np.zeros((length, 8, 3), np.uint8)
        picture[place : place + 2] = 255
        traces.append(prepare(picture.swapaxes(0, 1) if upright else picture, Size(64, 64)).sum())
    assert min(traces) > 0.6 * max(traces)


def test_a_crop_cuts_each_edge_by_its_percentage():
    picture = np.random.default_rng(0).integers(256, size=(100, 200, 3), dtype=np.uint8)
    assert np.array_equal(prepare(picture, Size(50, 140), crop=Crop.of("40%, 10, 5, 25")), picture[40:90, 10:150])
