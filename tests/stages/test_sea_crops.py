import numpy as np
import pytest

from geoaqua.models.model import Model
from geoaqua.stages.sea_crops import MOST_CROPS, sea_boxes, sea_crops


@pytest.fixture(scope="module")
def card():
    return Model.load("seastate").card


def below_horizon(shape, left=0.4, right=0.5):
    return np.arange(shape[0])[:, None] > np.linspace(left, right, shape[1]) * shape[0]


@pytest.mark.parametrize("seed", range(40))
def test_boxes_lie_in_the_frame_and_on_the_sea(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 1500, 2))
    sea = below_horizon(shape, *rng.uniform(-0.2, 1, 2))
    sea[:, : rng.integers(shape[1]) // 2] = False  # a ship's side
    least = rng.choice([0.7, 0.99])
    boxes = sea_boxes(sea, tuple(rng.uniform(0.2, 1.2, 2)), least)
    assert len(boxes) <= MOST_CROPS
    for left, top, width, height in boxes:
        part = sea[top : top + height, left : left + width]
        assert part.shape == (height, width)
        assert part.mean() > least - 0.06


def test_boxes_follow_the_picture_and_not_its_resolution(card):
    small, large = (sea_boxes(below_horizon((270 * n, 480 * n)), card.crop) for n in (1, 4))
    assert len(small) == 4
    np.testing.assert_allclose(np.divide(large, 4), small, atol=8)


def test_a_panorama_is_cut_within_its_views_and_a_tile_all_over(card):
    boxes = sea_boxes(below_horizon((270, 2880)), card.crop)
    assert [box.left // 480 for box in boxes] == [(box.left + box.width) // 480 for box in boxes]
    assert {box.left // 480 for box in boxes} == set(range(6))
    assert len(sea_boxes(np.ones((512, 512), bool), card.crop)) >= 4


def test_black_or_burnt_out_sea_gives_no_crop(card):
    image, sea = np.full((270, 480, 3), 90, np.uint8), below_horizon((270, 480))
    assert sea_crops(image, ~np.ones_like(sea), card).shape == (0, card.window, card.window, 3)
    image[:, :120], image[:, 360:] = 0, 255
    crops = sea_crops(image, sea, card)
    assert len(crops) == 2
    assert (crops == 90).all()
