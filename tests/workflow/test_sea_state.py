"""Sea-state results, from a stand-in model whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import geoaqua
from geoaqua import InputError
from geoaqua.products.tile_columns import answer
from geoaqua.sources.video import Video
from tests.builders import scene_of
from tests.footage import sea_model, write_video

FINDER = sea_model()


def force_model(name="state", **card):
    """The force is the sea's grey level over 20."""

    def logits(crops):
        return -4 * (crops.mean(axis=(1, 2, 3))[:, None] * 255 / 20 - np.arange(1, 7)) ** 2

    card = {"tasks": ["scene-classification"], "scale": "beaufort", "window": 32} | card
    bands = ["red", "green", "blue"]
    return geoaqua.Model.from_function(
        logits, name=name, bands=bands, classes=[*range(1, 7)], **card
    )


def sea(force, shape=(120, 160)):
    ripples = np.random.default_rng(0).integers(-14, 15, (*shape, 1)).repeat(3, axis=2)
    return (20 * force + ripples).astype(np.uint8)


@pytest.fixture(autouse=True)
def plain_finder(monkeypatch):
    load = geoaqua.Model.load
    monkeypatch.setattr(
        geoaqua.Model, "load", lambda one: FINDER if one == "whitecap" else load(one)
    )


def test_forces_winds_and_their_smoothing(tmp_path):
    beside_ship = sea(5)
    beside_ship[:, :30] = 250, 40, 40
    pictures = {"1200": sea(2), "1204": beside_ship, "1206": sea(2) // 9, "1230": sea(4)}
    (tmp_path / "sea").mkdir()
    for clock, image in pictures.items():
        Image.fromarray(image).save(tmp_path / f"sea/20240501T{clock}00Z.png")
    geoaqua.process_frames(tmp_path / "sea", tmp_path, force_model())
    rows = pd.read_csv(tmp_path / "sea.csv")
    np.testing.assert_array_equal(rows["beaufort"], [2, 5, np.nan, 4])
    np.testing.assert_allclose(rows["beaufort_smoothed"], [3.5, 3.5, np.nan, 4], atol=0.11)
    assert rows["quality"].tolist() == ["ok", "ok", "dark", "ok"]
    assert rows.filter(like="wind_").iloc[1].tolist() == [8.0, 10.7, 17, 21]
    assert rows["beaufort_probability"][0] == pytest.approx(1 / (1 + 2 * np.exp(-4)), abs=0.01)
    assert "whitecap_fraction" not in rows
    assert pd.read_csv(tmp_path / "sea_means.csv")["frames"].tolist() == [2, 1]


def test_all_stages_share_one_decoding_and_one_table(tmp_path, monkeypatch):
    video = write_video(tmp_path / "bow.mp4", [sea(3)] * 5, options={"crf": "5"})
    read, decoded = Video.read, []
    monkeypatch.setattr(Video, "read", lambda self, at: decoded.extend(at) or read(self, at))
    geoaqua.process_frames(video, tmp_path, ["whitecap", force_model(), force_model("other")])
    rows = pd.read_csv(tmp_path / "bow.csv")
    assert decoded == [0, 1, 2, 3, 4]
    assert (
        rows[["whitecap_pixel_fraction", "beaufort", "other_beaufort"]].values.tolist()
        == [[0, 3, 3]] * 5
    )


def test_an_ordered_answer_is_the_median():
    probability = np.array([0.35, 0.05, 0.3, 0.3])
    assert [answer(probability, is_ordered=ordered) for ordered in (False, True)] == [0, 2]


@pytest.mark.parametrize("block", [512, 4096])
def test_a_grid_of_forces_over_an_orthomosaic(tmp_path, block):
    land = np.full((512, 512, 3), (250, 40, 40), np.uint8)
    image = np.hstack([sea(2, (512, 512)), land, sea(6, (512, 512)), sea(4, (512, 512))])
    planes = image.transpose(2, 0, 1) / np.float32(255)
    planes[:, :100, 1024:] = planes[:, :, 1536:1860] = np.nan
    scene = scene_of(planes, ["red", "green", "blue"])
    result = geoaqua.predict(scene, force_model(), block=block)
    assert result["classes"].values.tolist() == [[2, 0, 6, 255]]
    assert geoaqua.vectorize(result)["class"].tolist() == ["force 2", "force 6"]
    with pytest.raises(InputError, match="10 m are too coarse to show waves"):
        geoaqua.predict(scene, force_model(coarsest_gsd=0.5))


def test_a_tile_model_cannot_take_a_column_or_give_pixels(tmp_path):
    video = write_video(tmp_path / "bow.mp4", [sea(3)])
    with pytest.raises(InputError, match="model quality: the table has a column"):
        geoaqua.process_frames(video, tmp_path, force_model("quality", scale=None))
    with pytest.raises(InputError, match="must give 3 finite logits"):
        geoaqua.process_frames(video, tmp_path, sea_model(tasks=["scene-classification"]))
