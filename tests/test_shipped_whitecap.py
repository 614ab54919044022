"""The shipped whitecap weights on real pictures, through the code that `frames` runs."""

import cv2
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image

from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.whitecap_classes import CLASSES, OBSTACLE, SKY, WHITECAP
from tests.seascapes import iou, seascape


@pytest.fixture(scope="module")
def see():
    stage = FrameStage.of(PixelStage.of("whitecap", device="cpu"), 1)
    return lambda image: Sighting.of(stage, image, np.ones(image.shape[:2], bool))


def read(path):
    return np.array(Image.open(path).convert("RGB"))


def test_its_classes_are_those_of_exported_masks(see):
    card = see(seascape()[0]).card
    assert card.classes[1:] == list(CLASSES[1:])
    assert [entry.name for entry in card.mapped_classes] == ["sea", "whitecap"]


@pytest.mark.parametrize("width", [480, 1280, 1920])
def test_a_held_out_ship_frame_at_any_size(see, data, width):
    frame = read(data / "sea/schwendeman_ship_2014/frames/flea83_0270.png")
    seen = see(cv2.resize(frame, (width, width * 3 // 4), interpolation=cv2.INTER_AREA))
    classes = cv2.resize(seen.found.classes, (1280, 960), interpolation=cv2.INTER_NEAREST)
    assert seen.quality == "ok"
    assert 0.003 < seen.whitecap_pixel_fraction < 0.04
    assert (classes[20:220, 400:900] == SKY).mean() > 0.97
    assert not (classes[:220] == WHITECAP).any()
    sea, grey = classes[350:], frame[350:, :, 0]
    assert (sea[grey > 180] == WHITECAP).mean() > 0.85
    assert (sea[grey < 45] == 0).mean() > 0.98


def test_cloud_over_an_unseen_camera_is_sky(see, data):
    classes = see(read(data / "sea/schwendeman_horizon/frame_03.png")).found.classes
    assert (classes[:100] == SKY).mean() > 0.95
    assert (classes[140:400] <= WHITECAP).mean() > 0.98


def test_coverage_rises_along_the_beaufort_series_and_rails_are_no_foam(see, data):
    paths = sorted((data / "sea/beaufort_series/cropped").iterdir())
    seen = [see(read(path)) for path in paths]
    coverage = pd.Series([each.whitecap_pixel_fraction for each in seen])
    assert coverage[:4].max() < 0.001
    assert coverage.corr(coverage.index.to_series(), method="spearman") > 0.8
    white_rails = read(paths[1])[170:, :, 1] > 170
    assert (seen[1].found.classes[170:][white_rails] == OBSTACLE).mean() > 0.9


def test_grey_and_colour_agree(see, data):
    colour = read(sorted((data / "sea/beaufort_series/cropped").iterdir())[7])
    grey = np.dstack([cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)] * 3)
    assert iou(*(see(image).found.classes == WHITECAP for image in (colour, grey))) > 0.6


def test_land_from_a_drone_and_a_flower_get_no_number(see, data):
    drone = [
        data / "camera/dji_p3_nadir_shore/DJI_0029.JPG",
        data / "camera/dji_p4rtk_oblique/100_0005_0018.tif",
    ]
    portrait = get_sample_data("grace_hopper.jpg", asfileobj=False)
    for image in [*map(read, [*drone, portrait]), load_sample_image("flower.jpg")]:
        assert see(image).quality == "no_sea"


def test_pictures_that_show_no_sea_get_no_number(see):
    page = np.full((480, 640, 3), 250, np.uint8)
    for row in range(30, 480, 38):
        cv2.putText(page, "The quick brown fox jumps", (10, row), 0, 1, (0, 0, 0), 2)
    noise = np.random.default_rng(0).integers(256, size=page.shape, dtype=np.uint8)
    for image in (page, noise, *(np.full_like(page, level) for level in (0, 128, 255))):
        assert np.isnan(see(image).whitecap_pixel_fraction)
