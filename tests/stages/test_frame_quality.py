import cv2
import numpy as np
import pytest

from geoaqua.models.card import ModelCard
from geoaqua.stages.frame_quality import judge
from geoaqua.stages.whitecap_classes import CLASSES, DROPLET, GLINT, NAMES, OBSTACLE
from tests.seascapes import seascape

CARD = ModelCard(name="a", architecture="a", bands=["red"], classes=CLASSES, not_sea=NAMES[2:])
TWO_CLASSES = CARD.updated(classes=CLASSES[:2], not_sea=[])


@pytest.mark.parametrize(
    ("gain", "veil", "quality"),
    [(1, 0, "ok"), (0.4, 0, "ok"), (0.08, 0, "dark"), (0.1, 170, "fog")],
)
def test_light(gain, veil, quality):
    image, classes = seascape()
    assert judge((image * gain + veil).astype(np.uint8), classes, CARD) == quality


@pytest.mark.parametrize(
    ("value", "columns", "quality"),
    [
        (GLINT, 4, "ok"),
        (GLINT, 150, "glint"),
        (DROPLET, 10, "ok"),
        (DROPLET, 130, "wet_lens"),
        (OBSTACLE, 150, "ok"),
        (OBSTACLE, 215, "no_sea"),
        (OBSTACLE, 252, "no_sea"),
        (255, 252, "ok"),
    ],
)
def test_what_hides_the_sea(value, columns, quality):
    image, classes = seascape()
    classes[:, :columns] = value
    assert judge(image, classes, CARD) == quality


def test_a_model_with_no_glint_class_is_not_trusted_in_the_suns_path():
    image, classes = seascape(horizon=0)
    assert judge(image, classes, TWO_CLASSES) == "ok"
    image[:, :100], classes[:, :100] = 255, 1
    assert judge(image, classes, TWO_CLASSES) == "glint"


def test_a_smeared_frame_is_a_wet_lens():
    image, classes = seascape()
    assert judge(cv2.GaussianBlur(image, (0, 0), 3), classes, CARD) == "wet_lens"


def test_a_frame_that_is_all_excluded_has_no_sea():
    image, classes = seascape()
    assert judge(image, np.full_like(classes, 255), CARD) == "no_sea"
