import json

import cv2
import numpy as np
import pandas as pd
import pytest

import geoaqua
from geoaqua.camera.horizon import find_horizon
from geoaqua.camera.lens import Lens
from tests.footage import rendered_sea


@pytest.mark.parametrize(("tilt", "swing"), [(90, 0), (70, 12), (100, -30)])
def test_a_rendered_horizon_through_a_wide_lens(tilt, swing):
    distortion = (-0.15, 0.02, 0, 0)
    image = rendered_sea((640, 480), 450, 10, (0, tilt, swing), distortion=distortion)
    found = find_horizon(image, Lens((640, 480), (450, 450), (319.5, 239.5), distortion))
    assert found[:2] == pytest.approx((tilt, swing), abs=0.08)


def test_no_horizon_in_open_water_darkness_or_a_caption_bar():
    sea = rendered_sea((320, 240), 300, 10, (0, 30, 0))
    captioned = sea * 3
    captioned[200:] = 0
    for image in (sea, 0 * sea, captioned, sea[:2, :2]):
        assert find_horizon(image, Lens.centred(image.shape[1::-1], 300)) is None


def test_a_rolling_ship_follows_its_motion_sensor(data, tmp_path):
    folder = data / "sea/schwendeman_ship_2014"
    lens = json.loads((folder / "calibration.json").read_text())["cameras"]["flea83"]
    keys = {key: lens[key] for key in ("size", "focal_px", "center_px", "distortion")}
    camera = geoaqua.Camera(**keys, height=12)
    geoaqua.process_frames(folder / "video/flea83.mp4", tmp_path, None, camera)
    sensor = pd.read_csv(folder / "imu.csv")
    seen = pd.read_csv(tmp_path / "flea83.csv").loc[sensor["flea83_frame"]].reset_index()
    assert (seen["quality"] == "ok").all()
    assert (seen["tilt"] - sensor["inc"]).mean() == pytest.approx(59.8, abs=0.1)
    assert (seen["tilt"] - sensor["inc"]).std() < 0.05
    assert (seen["swing"] - sensor["roll"]).std() < 0.15


def test_buoy_views_have_a_horizon_and_their_sea_and_sky_alone_have_none(data):
    found, false = [], []
    for strip in sorted((data / "sea/ndbc_buoycam_2022/strips").iterdir())[2::12]:
        for view in np.hsplit(cv2.imread(str(strip), cv2.IMREAD_COLOR_RGB)[:270], 6):
            horizon = find_horizon(view, Lens.centred((480, 270), 400))
            found.append(horizon is not None)
            if horizon:
                row = int(134.5 + 400 * np.tan(np.radians(horizon.tilt - 90)))
                slack = int(240 * abs(np.tan(np.radians(horizon.swing)))) + 10
                parts = [
                    p for p in (view[row + slack :], view[: max(row - slack, 0)]) if len(p) > 70
                ]
                false += [
                    find_horizon(p, Lens.centred((480, len(p)), 400)) is not None for p in parts
                ]
    assert np.mean(found) > 0.85
    assert np.mean(false) < 0.02
