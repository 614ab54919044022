import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import geoaqua
from geoaqua.core.errors import InputError, OutputError
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from tests.footage import sea_model, write_video

KNOTS_BY_HOUR = [3.9, 3.9, 3.9, 14, 14, 14, 14]


@pytest.fixture(autouse=True)
def red_is_no_sea(monkeypatch):
    finder = FrameStage.of(PixelStage.of(sea_model()), 1)
    monkeypatch.setattr("geoaqua.training.sea_state.pictures._finder", lambda device: finder)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """A video at half past each hour, with a red ship along the top. The last has no wind."""
    folder, rng = tmp_path_factory.mktemp("campaign"), np.random.default_rng(0)
    for hour in range(len(KNOTS_BY_HOUR) + 1):
        waves = cv2.resize(rng.integers(40, 130, (36, 32), np.uint8), (256, 144))
        frame = np.dstack([waves] * 3)
        frame[:50] = 220, 20, 20
        write_video(folder / f"sea_20240513_{hour:02}3000.mp4", [frame] * (3 + hour), rate=1)
    times = pd.date_range("2024-05-13", periods=60 * len(KNOTS_BY_HOUR), freq="min")
    gusts = np.resize([-2, 2], len(times))
    log = pd.DataFrame({"time": times, "wind (kn)": np.repeat(KNOTS_BY_HOUR, 60) + gusts})
    log.to_csv(folder / "wind.csv", index=False)
    return folder


def test_videos_and_a_log_become_balanced_splits_of_sea(campaign, run, tmp_path):
    result = run("dataset", campaign, "--wind", campaign / "wind.csv", "-o", tmp_path)
    assert result.status == 0
    assert "no wind for their times: sea_20240513_073000" in result.errors
    listed = pd.read_csv(tmp_path / "pictures.csv")
    assert sorted(listed["file"]) == sorted(
        file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*.png")
    )
    counts = pd.crosstab(listed["force"], listed["split"])[["train", "validation", "test"]]
    assert list(counts.index) == [2, 4]
    assert counts.loc[2].tolist() == counts.loc[4].tolist()
    np.testing.assert_allclose(counts.loc[2] / counts.loc[2].sum(), [0.6, 0.2, 0.2], atol=0.02)
    videos = listed["file"].str.extract(r"/(sea_\d+_\d+)_F")[0]
    assert (listed.groupby(videos)["split"].nunique() == 1).all()
    assert set(listed["wind_ms"]) == {2.01, 7.2}
    for file in listed["file"]:
        crop = np.array(Image.open(tmp_path / file), int)
        assert (crop[..., 0] - crop[..., 1]).max() < 100


def test_a_data_set_is_replaced_only_on_request_and_then_trains(campaign, tmp_path):
    given = {"wind": campaign / "wind.csv", "per_class": 10, "note": print}
    geoaqua.make_dataset(campaign, tmp_path / "set", **given)
    with pytest.raises(OutputError, match="--overwrite"):
        geoaqua.make_dataset(campaign, tmp_path / "set", **given)
    record = geoaqua.make_dataset(
        campaign, tmp_path / "set", limits="paper", overwrite=True, **given
    )
    assert record.pictures["train"] == {"1": 6, "4": 6}
    geoaqua.train(images=tmp_path / "set", output=tmp_path / "model")
    card, shipped = (geoaqua.Model.load(one).card for one in (tmp_path / "model", "seastate"))
    assert (card.class_names, card.crop, card.window) == (["1", "4"], shipped.crop, shipped.window)


def test_a_users_own_folders_are_never_replaced(campaign, tmp_path):
    (tmp_path / "train").mkdir()
    with pytest.raises(OutputError, match="not made by this command"):
        geoaqua.make_dataset(campaign, tmp_path, wind=campaign / "wind.csv", overwrite=True)


def test_a_wrong_clock_is_named(campaign, tmp_path):
    with pytest.raises(InputError, match=r"covers 2024-05-13T00:00.*--time-zone"):
        geoaqua.make_dataset(campaign, tmp_path, wind=campaign / "wind.csv", time_zone="+12")
