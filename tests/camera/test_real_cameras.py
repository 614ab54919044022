"""The known answers of real, calibrated cameras."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import geoaqua
from geoaqua import Camera
from geoaqua.camera.attitude import camera_angles
from geoaqua.camera.place import Place
from geoaqua.camera.rig import Rig
from geoaqua.camera.view import View
from geoaqua.core.grid import transformer
from geoaqua.sources.footage import Footage, frame_files
from geoaqua.sources.timing import Timing


def views(folder, camera):
    """By file name, each photo's geometry."""
    footage = Footage.open(
        [f for f in frame_files(folder) if f.stem != "dsm"], Timing(), Rig(camera)
    )
    return {
        Path(f.path).name: View(
            f.lens,
            f.tilt,
            f.swing,
            f.azimuth,
            f.height,
            f.water_level,
            Place(footage.crs, f.x, f.y),
        )
        for f in footage.frames.itertuples()
    }


@pytest.mark.parametrize("form", ["mat", "json"])
def test_the_221_argus_points_and_their_colours(data, form):
    folder = data / "camera/cirn_argus_duck"
    points = pd.read_csv(folder / "reference_points.csv")
    assert len(points) == 221
    for name, own in points.groupby("camera"):
        camera = Camera.load(folder / f"{name.upper()}_FixedMultiCamDemo.mat")
        if form == "json":
            camera = Camera.load(folder / "cameras.json", name).updated({"water_level": 0})
        pixels = camera.to_pixel(own[["x", "y", "z"]])
        assert np.hypot(*(pixels - own[["col0", "row0"]].to_numpy()).T).max() < 0.01
        np.testing.assert_allclose(camera.to_ground(pixels, 0), own[["x", "y", "z"]], atol=1e-3)
        frame = geoaqua.open_frames(folder / "frames" / f"1444314601.*.{name}.*").compute()
        assert frame["time"].values == np.datetime64("2015-10-08T14:30:01")
        columns, rows = np.rint(pixels).astype(int).T
        colours = frame.to_dataarray().values[:, 0, rows, columns].T * 255
        np.testing.assert_array_equal(colours.round(), own[["toolbox_r", "toolbox_g", "toolbox_b"]])
    if form == "json":
        tower = Camera.load(folder / "cameras.json", "c1").place.lonlat
        assert tower == pytest.approx((-75.75137, 36.18270), abs=2e-5)


@pytest.mark.parametrize("file", ["camera.json", "uasDemo_IOEOInitial.mat"])
def test_the_surveyed_drone(data, file):
    camera = Camera.load(data / "camera/cirn_uas_gcps" / file)
    points = pd.read_csv(data / "camera/cirn_uas_gcps/gcps.csv")
    pixels, world = points[["u", "v"]].to_numpy() - 1, points[["x", "y", "z"]].to_numpy()
    assert np.hypot(*(camera.to_pixel(world) - pixels).T).max() < 1.7
    errors = (world - camera.to_ground(pixels, world[:, 2]))[:, :2]
    assert np.hypot(*errors.T).max() < 0.27
    np.testing.assert_allclose(errors, points[["toolbox_x_error", "toolbox_y_error"]], atol=0.01)


def test_calibrating_finds_the_toolboxs_drone(data):
    known = Camera.load(data / "camera/cirn_uas_gcps/camera.json")
    lens = known.model_copy(update=dict.fromkeys(["position", "grid_azimuth", "tilt", "swing"]))
    fitted = geoaqua.calibrate(data / "camera/cirn_uas_gcps/gcps.csv", lens, pixel_origin=1).camera
    assert fitted.position == pytest.approx((901727.734, 274710.522, 79.087), abs=0.02)
    angles = fitted.azimuth - fitted.place.grid_north, fitted.tilt, fitted.swing
    assert angles == pytest.approx((80.77, 62.66, 0.29), abs=0.01)


def test_calibrating_the_river_camera(data):
    folder = data / "camera/pyorc_river"
    config = json.loads((folder / "dk_cam_config.json").read_text())
    (focal, _, column), (_, _, row), _ = config["camera_matrix"]
    lens = Camera(
        size=(1920, 1080), focal_px=focal, center_px=(column, row), crs=config["crs"],
        distortion=np.ravel(config["dist_coeffs"]).tolist(), water_level=138.27,
    )  # fmt: skip
    fitted = geoaqua.calibrate(folder / "gcps.csv", lens)
    assert fitted.camera.position == pytest.approx((192113.90, 313151.04, 143.18), abs=0.01)
    misses = fitted.residuals
    assert np.hypot(misses["du_px"], misses["dv_px"]).max() == pytest.approx(6.9, abs=0.1)
    assert np.hypot(misses["dx_m"], misses["dy_m"]).max() == pytest.approx(0.23, abs=0.01)
    assert dict(geoaqua.open_frames(folder / "dk_control.mp4").sizes) == {
        "time": 10,
        "y": 1080,
        "x": 1920,
    }


def test_rtk_photos_by_their_tags_alone(data):
    folder = data / "camera/dji_p4rtk_oblique"
    tagged = views(folder, Camera(takeoff_height=86.6, water_level=86.6))
    assert tagged["100_0005_0018.tif"].place.crs == "EPSG:32651"
    assert tagged["100_0005_0018.tif"].place.grid_north == pytest.approx(-0.86, abs=0.01)
    for file, own in pd.read_csv(folder / "reference_points.csv").groupby("file"):
        landed = tagged[file].to_ground(own[["col0", "row0"]].to_numpy())
        misses = np.hypot(*(landed[:, :2] - own[["x", "y"]].to_numpy()).T)
        np.testing.assert_allclose(misses, own["xmp_only_distance_m"], atol=0.15)


def test_rtk_photos_by_their_adjusted_poses(data):
    folder = data / "camera/dji_p4rtk_oblique"
    [solved] = json.loads((folder / "reconstruction.json").read_text())
    [lens], origin = solved["cameras"].values(), solved["reference_lla"]
    origin = (
        *transformer("EPSG:4326", "EPSG:32651").transform(origin["longitude"], origin["latitude"]),
        0,
    )
    for file, own in pd.read_csv(folder / "reference_points.csv").groupby("file"):
        shot = solved["shots"].get(file) or solved["shots"][file[:-4]]
        axes = Rotation.from_rotvec(shot["rotation"]).as_matrix()
        camera = Camera(
            size=(1368, 912),
            focal_px=(1368 * lens["focal_x"], 1368 * lens["focal_y"]),
            center_px=(683.5 + 1368 * lens["c_x"], 455.5 + 1368 * lens["c_y"]),
            distortion=[lens[key] for key in ("k1", "k2", "p1", "p2", "k3")],
            crs="EPSG:32651",
            position=(origin - axes.T @ shot["translation"]).tolist(),
            **dict(
                zip(("grid_azimuth", "tilt", "swing"), map(float, camera_angles(axes)), strict=True)
            ),
        )
        landed = camera.to_ground(own[["col0", "row0"]], 86.6)
        np.testing.assert_allclose(landed, own[["x", "y", "z"]], atol=0.02)


def test_a_wrong_yaw_is_overridden_for_one_photo(data):
    folder = data / "camera/dji_p3_nadir_shore"
    ties = pd.read_csv(folder / "tie_points.csv")

    def median_miss(camera, first, second):
        seen = views(folder, camera)
        pair = ties[(ties["file_a"] == first) & (ties["file_b"] == second)]
        one = seen[first].to_ground(pair[["col0_a", "row0_a"]].to_numpy())
        other = seen[second].to_ground(pair[["col0_b", "row0_b"]].to_numpy())
        return np.median(np.linalg.norm(one - other, axis=1))

    turned = Camera(cameras={"DJI_0029.JPG": {"azimuth": 48.6}})
    assert median_miss(Camera(), "DJI_0030.JPG", "DJI_0031.JPG") == pytest.approx(2.7, abs=0.25)
    assert median_miss(Camera(), "DJI_0029.JPG", "DJI_0030.JPG") == pytest.approx(33.6, abs=0.25)
    assert median_miss(turned, "DJI_0029.JPG", "DJI_0030.JPG") == pytest.approx(1.8, abs=0.25)
    frames = geoaqua.open_frames(folder, time_zone="America/Chicago")
    assert frames["time"].values[0] == np.datetime64("2016-06-23T21:33:18")
    np.testing.assert_allclose(frames["lat"], [46.8424339, 46.8422816, 46.8423715], atol=1e-7)
    np.testing.assert_allclose(frames["lon"], [-91.9943334, -91.9940842, -91.9939536], atol=1e-7)
    np.testing.assert_allclose(frames["height"], [40.1, 40.1, 40.2])
    np.testing.assert_allclose(frames["azimuth"], [-131.4, 44.2, 41.4])
