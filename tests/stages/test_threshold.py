import numpy as np
import pytest

from geoaqua.stages.threshold import horizon_rows, threshold_classes
from tests.seascapes import iou, seascape


@pytest.mark.parametrize("exposure", [1, 0.4])
def test_finds_foam_below_the_horizon_at_any_exposure(exposure):
    image, mask = seascape()
    classes = threshold_classes((image * exposure).astype(np.uint8))
    assert iou(classes == 1, mask == 1) > 0.95
    assert iou(classes == 2, mask == 2) > 0.9


def test_a_sea_without_foam_or_horizon_is_all_sea():
    assert not threshold_classes(seascape(horizon=0, whitecaps=0)[0]).any()


def test_follows_a_tilted_horizon():
    image = seascape(horizon=0, whitecaps=0)[0]
    rows = 40 + 0.2 * np.arange(256)
    image[np.arange(192)[:, None] < rows] = 220
    np.testing.assert_allclose(horizon_rows(image), rows, atol=1.5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (64, 64)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_frames_of_any_shape_hold_no_foam(shape, level):
    assert not threshold_classes(np.full((*shape, 3), level, np.uint8)).any()
