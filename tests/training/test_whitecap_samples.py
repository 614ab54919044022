"""What the whitecap model learns from, and what is kept from it."""

import numpy as np
import pytest

from geoaqua.core.errors import InputError
from geoaqua.stages.whitecap_classes import CLASSES, GLINT, SEA, SKY, WHITECAP
from geoaqua.training import buoys
from geoaqua.training.whitecaps.buoy_labels import labelled_view
from geoaqua.training.whitecaps.foam import lay_foam
from geoaqua.training.whitecaps.pictures import HELD_OUT_MOMENTS, TRAINING_MOMENTS
from geoaqua.training.whitecaps.settings import WhitecapSettings
from geoaqua.training.whitecaps.simulator import WhitecapSimulator
from tests.seascapes import iou, seascape


def test_samples_are_seeded_hold_every_class_and_keep_to_their_folds(data, monkeypatch):
    opened, image_of = set(), buoys.Strip.image
    monkeypatch.setattr(buoys.Strip, "image", lambda s: opened.add(s.fold) or image_of(s))
    monkeypatch.setattr("geoaqua.training.whitecaps.simulator.TRAINING_MOMENTS", range(20))
    settings = {"pictures": data / "sea", "coasts": data / "coast" / "ports", "buoy_folds": [1]}
    simulator = WhitecapSimulator(WhitecapSettings(**settings))
    samples = [simulator.sample(np.random.default_rng(seed), 96) for seed in range(60)]
    assert opened == {1}
    assert set(np.unique([s.mask for s in samples])) == {*range(len(CLASSES)), 255}
    assert all(s.image.shape == (3, 96, 96) and 0 <= s.image.min() <= 1 for s in samples)
    np.testing.assert_equal(simulator.sample(np.random.default_rng(7), 96), samples[7])


def test_held_out_ship_frames_come_at_least_five_seconds_later():
    assert min(HELD_OUT_MOMENTS) - max(TRAINING_MOMENTS) >= 25


def test_without_the_pictures_it_says_where_they_are_looked_for(tmp_path):
    with pytest.raises(InputError, match="GEOAQUA_DATA"):
        WhitecapSimulator(WhitecapSettings(pictures=tmp_path))


def test_laid_foam_is_labelled_where_it_shows():
    view, mask = seascape(whitecaps=0)
    image, excess = view / np.float32(255), np.zeros(mask.shape, np.float32)
    excess[100:110, 50:90], excess[150:160, 50:90] = 150, 30
    lay_foam(np.random.default_rng(0), image, mask, excess)
    np.testing.assert_array_equal(mask == WHITECAP, excess == 150)
    np.testing.assert_array_equal(image[excess == 0], (view / np.float32(255))[excess == 0])
    assert (image - view / 255)[mask == WHITECAP].mean() > 0.1


def test_bright_patches_on_a_buoy_view_are_foam_only_in_a_wind():
    view, truth = seascape(shape=(270, 480), horizon=120)
    windy, calm = labelled_view(view, 6).mask, labelled_view(view, 1).mask
    assert iou(windy == WHITECAP, truth == WHITECAP) > 0.9
    assert set(np.unique(calm[truth == WHITECAP])) <= {SEA, GLINT}
    assert iou(calm == SKY, truth == SKY) > 0.95
