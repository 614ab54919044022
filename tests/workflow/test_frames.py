import json
import subprocess

import cv2
import dask
import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image
from rio_cogeo import cog_validate
from scipy import ndimage

import geoaqua
from geoaqua import Camera, InputError, OutputError
from geoaqua.camera.lens import Lens
from geoaqua.camera.place import Place
from geoaqua.camera.view import View
from geoaqua.engine.windows import Windows
from geoaqua.products.patches import find_patches, on_map, sea_in
from geoaqua.products.rectified import MapMaker
from geoaqua.sources.footage import Footage
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from tests.builders import scene_of
from tests.footage import (
    LENS,
    PLACED,
    counting_frames,
    foam_model,
    rendered_sea,
    write_camera,
    write_video,
)
from tests.viewers import QGIS_PYTHON, open_in_qgis


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "sea").mkdir()

    def save(name, image):
        cv2.imwrite(str(tmp_path / "sea" / name), image)
        return tmp_path / "sea"

    return save


@pytest.fixture
def disc(photos):
    """A disc of radius 3 m, 20 m east of the camera that PLACED describes."""
    return photos(
        "20240501T120000Z.png", rendered_sea((320, 240), 300, 20, (90, 45, 0), [(20, 0, 3)])
    )


def rows_of(folder, name="sea"):
    return pd.read_csv(folder / f"{name}.csv")


def layer(folder, name, file="sea.gpkg"):
    return geopandas.read_file(folder / file, layer=name)


@pytest.mark.parametrize("tilt", [0, 30, 60, 75])
def test_patches_of_known_area_from_height_and_tilt_alone(photos, tmp_path, tilt):
    ahead, slant = 20 * np.tan(np.radians(tilt)), 20 / np.cos(np.radians(tilt))
    discs = [
        (-0.2 * slant, ahead, 0.06 * slant),
        (0, 1.3 * ahead, 0.08 * slant),
        (0.2 * slant, 0.8 * ahead, 0.1 * slant),
    ]
    distortion = (-0.15, 0.03, 0.001, 0)
    folder = photos("a.png", rendered_sea((1280, 960), 1100, 20, (0, tilt, 4), discs, distortion))
    camera = Camera(focal_px=1100, distortion=distortion, height=20, tilt=tilt, swing=4)
    geoaqua.process_frames(folder, tmp_path, foam_model(), camera)
    found, [row] = layer(tmp_path, "foam").sort_values("area_m2"), rows_of(tmp_path).itertuples()
    areas = [np.pi * radius**2 for _, _, radius in discs]
    np.testing.assert_allclose(found["area_m2"], areas, rtol=0.005)
    centres = shapely.get_coordinates(found.centroid)
    np.testing.assert_allclose(centres, [one[:2] for one in discs], atol=0.002 * slant)
    assert row.whitecap_fraction == pytest.approx(sum(areas) / row.sea_area_m2, rel=0.005)
    assert row.sea_area_m2 == pytest.approx(layer(tmp_path, "footprints").area[0], rel=0.03)
    # Nothing says where the camera was, or which way it looked.
    assert (found.crs, row.missing) == (None, "position azimuth")
    assert found["bearing"].isna().all() and np.isnan(row.lon)


def test_foam_everywhere_covers_all_of_the_sea_and_none_of_the_sky(photos, tmp_path):
    folder = photos("a.png", np.full((240, 320, 3), 255, np.uint8))
    camera = Camera(**LENS, height=10, tilt=80, swing=7, max_range=100)
    geoaqua.process_frames(folder, tmp_path, foam_model(), camera, masks=True)
    [row] = rows_of(tmp_path).itertuples()
    assert (row.whitecap_fraction, row.whitecap_pixel_fraction) == pytest.approx((1, 1))
    mask = np.asarray(Image.open(tmp_path / "sea_foam_masks/a.png"))
    assert (mask[0, 0], mask[-1, 0], (mask == 1).sum()) == (255, 1, row.sea_pixels)
    assert row.sea_area_m2 == pytest.approx(
        camera.pixel_area(np.argwhere(mask == 1)[:, ::-1]).sum(), rel=2e-3
    )


def test_without_geometry_there_are_pixel_results_and_nothing_else(disc, tmp_path):
    written = geoaqua.process_frames(disc, tmp_path, foam_model())
    [row] = rows_of(tmp_path).itertuples()
    bright = cv2.imread(str(next(disc.iterdir())))[..., 0] > 200
    assert (row.whitecap_pixel_fraction, row.whitecap_count) == pytest.approx((bright.mean(), 1))
    assert np.isnan([row.whitecap_fraction, row.whitecap_area_m2, row.lon, row.sea_area_m2]).all()
    assert [file.name for file in written.files] == [
        "sea.csv",
        "sea_means.csv",
        "sea.nc",
        "sea_sheet.jpg",
        "sea.json",
    ]
    with pytest.raises(InputError, match="--rectify needs"):
        geoaqua.process_frames(disc, tmp_path / "other", None, rectify=True)


@pytest.mark.parametrize("shape", [(40, 50), (100, 230)])
def test_a_frame_gets_the_classes_and_confidence_of_a_scene(shape):
    def blurred(windows):  # depends on the window, so that blending matters
        return 9 * (windows - windows.mean(axis=(2, 3), keepdims=True))

    card = {"bands": ["blue", "red", "nir"], "band_sets": [["blue", "red"]], "classes": list("abc")}
    model = geoaqua.Model.from_function(blurred, name="m", **card)
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    scene = scene_of(image.transpose(2, 0, 1) * np.float32(1 / 255), ["red", "green", "blue"])
    expected = geoaqua.predict(scene, model, 64, 40).compute()
    found = FrameStage.of(PixelStage(model, Windows(64, 40)), 1)(image, np.ones(shape, bool))
    np.testing.assert_array_equal(found.classes, expected["classes"])
    confidence = expected["probability"].max("class").values[found.rows, found.columns]
    np.testing.assert_allclose(found.confidence, confidence, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_sparse_patches_keep_their_place(seed):
    rng = np.random.default_rng(seed)
    classes = (rng.integers(1, 3, (20, 30)) * (rng.random((20, 30)) < 0.06 * (seed + 1))).astype(
        np.uint8
    )
    classes[rng.random(20) < 0.4] = classes[:, rng.random(30) < 0.4] = 0
    from_above = View(Lens((30, 20), (10, 10), (0, 0)), tilt=0, height=10)  # a metre a pixel
    rows, columns = np.nonzero(classes)
    patches = find_patches(rows, columns, classes[rows, columns], rows, from_above)
    rows, columns = np.indices(classes.shape)
    shapes = patches.outlines.polygons(*patches.outlines[:2])
    assert len(shapes) == sum(ndimage.label(classes == value)[1] for value in (1, 2))
    np.testing.assert_allclose(patches.areas, shapely.area(shapes))
    for value, confidence, shape in zip(patches.value, patches.confidence, shapes, strict=True):
        inside = shapely.contains_xy(shape, columns, -rows)
        assert shape.is_valid and (classes[inside] == value).all()
        assert (shape.area, confidence) == pytest.approx((inside.sum(), rows[inside].mean()))
    assert patches.pixels.sum() == np.count_nonzero(classes)


@pytest.mark.parametrize("seed", range(4))
def test_hidden_sea_has_the_area_of_its_pixels(seed):
    rng = np.random.default_rng(seed)
    lens = Lens((90, 60), (80, 80), (44, 30), (-0.1, 0.02, 0.001, 0))
    view = View(lens, tilt=rng.uniform(0, 50), swing=rng.uniform(-9, 9), height=10)
    sea = sea_in(view, (60, 90))
    visible = sea.mask & (rng.random((60, 90)) < 0.3 + 0.2 * seed)
    hidden = view.pixel_area(np.argwhere(sea.mask > visible)[:, ::-1].astype(float)).sum()
    left = sea.within(visible, view)
    assert (left.pixels, sea.area - left.area) == (visible.sum(), pytest.approx(hidden, rel=2e-4))


@pytest.mark.parametrize("seed", range(4))
def test_each_cell_of_a_map_shows_the_pixel_that_sees_it(seed, tmp_path):
    rng = np.random.default_rng(seed)
    lens = Lens((200, 120), (180, 180), (99, 60), (-0.1, 0.02, 0.001, 0))
    place = Place("EPSG:32631", 500_000, 5_000_000)
    view = View(lens, rng.uniform(0, 85), 3, rng.uniform(0, 360), 40, 1.5, place)
    sea, classes = sea_in(view, (120, 200)), rng.integers(0, 200, (120, 200), np.uint8)
    footprint = on_map(sea.footprint, view)
    cell = np.sqrt(footprint.area) / 300
    maker, image = MapMaker(tmp_path, place.crs, cell, {}), np.dstack([classes] * 3)
    sheet = maker.rectify(view, footprint, sea.mask, image, {"own": classes})
    mapped = sheet.layers["own"][0]
    row, column = np.nonzero(mapped != 255)
    assert len(row) == pytest.approx(300**2, rel=0.05)
    x, y = (column + sheet.left + 0.5) * cell, -(row + sheet.top + 0.5) * cell
    pixels = np.rint(view.to_pixel(np.column_stack([x, y, 0 * x + 1.5]))).astype(int)
    assert (classes[*pixels.clip(0, (199, 119)).T[::-1]] == mapped[row, column]).mean() > 0.999


def test_polygons_and_maps_lie_on_the_same_place(disc, tmp_path):
    options = {"formats": "gpkg,shp,geojson,parquet", "resolution": 0.05}
    written = geoaqua.process_frames(disc, tmp_path, foam_model(), Camera(**PLACED), **options)
    assert written.totals == {
        "foam": {"whitecap": {"polygons": 1, "area_m2": pytest.approx(28.27, rel=0.01)}}
    }
    maps = [tmp_path / f"sea_{name}/20240501T120000Z.tif" for name in ("foam", "rectified")]
    files = (geopandas.read_file(tmp_path / f"sea_foam.{kind}") for kind in ("shp", "geojson"))
    parquet = geopandas.read_parquet(tmp_path / "sea_foam.parquet")
    for found in (layer(tmp_path, "foam"), *files, parquet, geoaqua.vectorize(maps[0])):
        [centre] = shapely.get_coordinates(found.to_crs(32631).centroid)
        assert centre == pytest.approx([500_020, 5_000_000], abs=0.03)
        assert found["area_m2"][0] == pytest.approx(28.27, rel=0.01)
        assert pd.Timestamp(found["acquired"][0]) == pd.Timestamp("2024-05-01T12:00Z")
    with rasterio.open(maps[1]) as imagery:
        foam, behind = imagery.sample([(500_020, 5_000_000), (500_010, 5_000_020)])
    assert (foam.tolist(), behind.tolist()) == ([255] * 3, [0] * 3)
    assert all(cog_validate(path)[0] for path in maps)
    assert layer(tmp_path, "track").geometry[0].coords[0] == (500_000, 5_000_000)


def test_videos_from_two_cameras_make_a_mosaic_for_each_moment(tmp_path):
    videos = []
    for name, azimuth in (("left", 60), ("right", 120)):
        image = rendered_sea((320, 240), 300, 20, (azimuth, 45, 0), [(20, 0, 7)])
        videos.append(write_video(tmp_path / f"{name}_20240501_120000.mp4", [image] * 11))
    cameras = Camera(**PLACED, cameras={"left": {"azimuth": 60}, "right": {"azimuth": 120}})
    geoaqua.process_frames(
        videos, tmp_path, foam_model(), cameras, every=1, name="both", rectify=True
    )
    maps = sorted((tmp_path / "both_foam").iterdir())
    assert [path.name for path in maps] == ["20240501T120000Z.tif", "20240501T120001Z.tif"]
    assert geoaqua.vectorize(maps[0])["area_m2"].tolist() == pytest.approx([np.pi * 49], rel=0.02)
    assert (
        rows_of(tmp_path, "both")["whitecap_area_m2"].max() < 0.97 * np.pi * 49
    )  # each sees a part


def test_a_mosaic_may_have_more_photos_than_can_be_open(tmp_path):
    resource = pytest.importorskip("resource")
    maker = MapMaker(tmp_path, "EPSG:32631", 1, {})
    view = View(Lens.centred((8, 8), 8), tilt=0, height=8)
    sea, image = sea_in(view, (8, 8)), np.full((8, 8, 3), 90, np.uint8)
    sheet = maker.rectify(view, sea.footprint, sea.mask, image, {})
    for number in range(300):
        maker.put_aside("flight", number, sheet._replace(left=6 * number))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        maker.write_mosaic("flight", None)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with rasterio.open(tmp_path / "rectified/flight.tif") as mosaic:
        assert (mosaic.read(1)[4, 1:1800] == 90).all()


def test_the_argus_mosaic_matches_the_toolbox(data, tmp_path, run):
    folder = data / "camera/cirn_argus_duck"
    cameras = [word for file in folder.glob("*.mat") for word in ("--camera", file)]
    options = "--crs", "EPSG:32119", "--end", "60", "--resolution", "2"
    assert (
        run("frames", folder / "frames", *cameras, *options, "-m", "none", "-o", tmp_path).status
        == 0
    )
    theirs = cv2.imread(str(folder / "toolbox_mean_of_16_local_2m.png")).mean(axis=2)
    rows, columns = np.indices(theirs.shape)
    place = (
        901951.6805
        + 274093.1562j
        + (2 * columns + 1j * (1000 - 2 * rows)) * np.exp(1j * np.radians(20.0253))
    )
    with rasterio.open(tmp_path / "frames_rectified/20151008T143001Z.tif") as mosaic:
        column, row = np.float32(~mosaic.transform * (place.real, place.imag)) - 0.5
        ours = cv2.remap(mosaic.read().mean(axis=0), column, row, cv2.INTER_LINEAR)
    assert ((ours > 0) == (theirs > 0)).mean() > 0.99
    # Theirs is the mean of a whole day's light, so only the detail is compared.
    details = [one - cv2.GaussianBlur(one, None, 4) for one in (ours, theirs)]
    assert np.corrcoef(*(one.ravel() for one in details))[0, 1] > 0.7
    assert np.abs(cv2.phaseCorrelate(*details)[0]).max() < 0.5


def test_a_dataset_of_frames_gets_lazy_classes_along_time(photos):
    images = counting_frames(3, (70, 100))
    for number, image in enumerate(images):
        folder = photos(f"{number}.png", image)
    (folder / "3.png").touch()
    frames = geoaqua.open_frames(folder)
    result = geoaqua.predict(frames, foam_model(bands=["grey"]), 64, 40)
    assert result["classes"].chunks and result["file"].values[1] == "1.png"
    expected = [*(image[..., 0] == 255 for image in images), np.full((70, 100), 255)]
    np.testing.assert_array_equal(result["classes"], expected)
    assert result["probability"].sel({"class": "whitecap"})[0, 0, 0].values == pytest.approx(
        1 / (1 + np.exp(-8))
    )


def test_qgis_styles_the_layers_and_filters_them_by_time(disc, tmp_path):
    geoaqua.process_frames(disc, tmp_path, foam_model(), Camera(**PLACED))
    layers = [f"{tmp_path}/sea.gpkg|layername={name}" for name in ("track", "foam", "footprints")]
    report, _ = open_in_qgis(*layers)
    renderers = [renderer for _, _, renderer, _ in report["layers"]]
    assert (renderers, report["messages"]) == (
        ["singleSymbol", "categorizedSymbol", "singleSymbol"],
        [],
    )
    script = (
        "import sys; from qgis.core import *; app = QgsApplication([], False); app.initQgis()\n"
        "for source in sys.argv[1:]:\n"
        "    layer = QgsVectorLayer(source); layer.loadDefaultStyle()  # as the desktop does\n"
        "    times, [one] = layer.temporalProperties(), layer.getFeatures()\n"
        "    ends = [one[f].toSecsSinceEpoch() for f in (times.startField(), times.endField())]\n"
        "    print(times.isActive(), *ends, flush=True)\n"
        "import os; os._exit(0)  # QGIS can crash while it shuts down"
    )
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path)}
    printed = subprocess.check_output(
        [QGIS_PYTHON, "-c", script, *layers], env=environment, text=True
    )
    assert printed.splitlines() == ["True 1714564800 1714564801"] * 3


def test_the_horizon_stands_in_for_a_motion_sensor_and_its_absence_is_reported(photos, tmp_path):
    for number, (tilt, swing) in enumerate([(78, 5), (84, -6), (40, 0)]):
        folder = photos(
            f"{number}.png", rendered_sea((640, 480), 600, 10, (0, tilt, swing), [(0, 25, 4)])
        )
    (folder / "3.png").write_bytes((folder / "0.png").read_bytes()[:5000])
    written = geoaqua.process_frames(
        folder, tmp_path, foam_model(), Camera(focal_px=600, height=10)
    )
    rows = rows_of(tmp_path)
    assert rows["quality"].tolist() == ["ok", "ok", "no_horizon", "damaged"]
    np.testing.assert_allclose(rows["whitecap_area_m2"], [50.3, 50.3, np.nan, np.nan], rtol=0.03)
    assert rows["whitecap_pixel_fraction"].notna().tolist() == [True, True, True, False]
    assert written.damaged == [("3.png", 3)]


def test_a_ship_crosses_the_antimeridian_and_outruns_its_log(tmp_path):
    image = rendered_sea((320, 240), 300, 20, (0, 45, 0), [(0, 20, 3)])
    video = write_video(tmp_path / "sea.mp4", [image] * 16, rate=1)
    (tmp_path / "track.csv").write_text("seconds,lat,lon\n0,-17,179.9995\n10,-17,-179.9995")
    camera = Camera(**LENS, height=20, tilt=45, azimuth=-90)
    geoaqua.process_frames(video, tmp_path, foam_model(), camera, tmp_path / "track.csv", every=5)
    rows, found = rows_of(tmp_path), layer(tmp_path, "foam")
    assert rows["quality"].tolist() == ["course_as_heading"] * 3 + ["ok"]
    assert rows["time"].tolist() == [0, 5, 10, 15]
    np.testing.assert_allclose(found["area_m2"], 28.27, rtol=0.02)
    assert found.geometry.isna().tolist() == [False] * 3 + [True]
    centres = shapely.get_coordinates(found.centroid.to_crs(4326))
    np.testing.assert_allclose(centres[:, 0] % 360, [179.9995, 180, 180.0005], atol=2e-6)
    np.testing.assert_allclose(centres[:, 1], -17 + 20 / 110_670, atol=2e-6)


def test_a_rerun_keeps_adds_refuses_or_replaces(disc, tmp_path):
    out, model = tmp_path / "out", foam_model()

    def again(camera=PLACED, **options):
        return geoaqua.process_frames(disc, out, model, Camera(**camera), **options)

    first = again()
    assert (again().files, again().totals) == ([], first.totals)
    assert [path.name for path in again(rectify=True).files] == [
        "sea_rectified",
        "sea_foam",
        "sea.json",
    ]
    with pytest.raises(OutputError, match="sea.csv: already holds.*--overwrite"):
        again(PLACED | {"tilt": 46})
    (out / "sea.csv").write_text("edited")
    (out / "sea_foam/notes.txt").write_text("mine")
    table, folder = again(PLACED | {"tilt": 46}, rectify=True, overwrite=True).backups
    assert (table.read_text(), (folder / "notes.txt").read_text()) == ("edited", "mine")
    assert (
        rows_of(out)["tilt"][0]
        == json.loads((out / "sea.json").read_text())["results"]["frames"]["camera"]["tilt"]
        == 46
    )
    assert len(again(overwrite=True).backups) == 2 and not (out / "sea_rectified").exists()
    assert not list(out.glob(".*"))


def test_an_interrupted_run_leaves_no_file_and_resumes(tmp_path, monkeypatch):
    video, model = write_video(tmp_path / "sea.mp4", counting_frames(150)), foam_model(window=64)
    camera = Camera(focal_px=60, height=5, tilt=30)

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), dask.config.set(scheduler="sync"):
        geoaqua.process_frames(video, tmp_path / "out", model, camera, progress=interrupt)
    assert not list((tmp_path / "out").glob("[!.]*"))
    decoded, images = [], Footage.images
    monkeypatch.setattr(
        Footage, "images", lambda part: decoded.append(len(part.frames)) or images(part)
    )
    geoaqua.process_frames(video, tmp_path / "out", model, camera)
    assert 0 < sum(decoded) < 150
    geoaqua.process_frames(video, tmp_path / "whole", model, camera)
    pd.testing.assert_frame_equal(rows_of(tmp_path / "out"), rows_of(tmp_path / "whole"))


def test_two_models_share_a_table_and_unfit_ones_are_refused(disc, tmp_path):
    models = [foam_model("one"), foam_model("two", bands=["grey"])]
    geoaqua.process_frames(disc, tmp_path, models, Camera(**PLACED), min_area=50)
    rows = rows_of(tmp_path)
    assert rows["one_whitecap_fraction"][0] == rows["two_whitecap_fraction"][0] > 0
    assert pyogrio.list_layers(tmp_path / "sea.gpkg")[:4, 0].tolist() == [
        "one",
        "two",
        "footprints",
        "track",
    ]
    assert rows["one_whitecap_count"][0] == len(layer(tmp_path, "one")) == 0
    for model, message in (
        (foam_model(bands=["nir"]), "needs the bands nir"),
        (foam_model("track"), "name"),
    ):
        with pytest.raises(InputError, match=message):
            geoaqua.process_frames(disc, tmp_path / "other", model)


def test_from_corners_to_areas_by_the_commands(disc, tmp_path, run):
    corners = Camera(**PLACED).to_pixel(
        [[500_000 + x, 5_000_000 + y, 0] for x, y in ((15, -5), (30, -5), (30, 6), (15, 6))]
    )
    typed = " ".join(f"{u:.2f},{v:.2f}" for u, v in corners)
    command = (
        "calibrate",
        "--corners",
        typed,
        "--rectangle",
        "15x11",
        "--image",
        next(disc.iterdir()),
    )
    fitted = run(*command, "-o", tmp_path / "camera.yaml")
    assert (fitted.status, "4 points, 0.00 px RMS" in fitted.printed) == (0, True)
    assert "--overwrite" in run(*command, "-o", tmp_path / "camera.yaml").errors
    done = run("frames", disc, "--camera", tmp_path / "camera.yaml", "-m", "none", "-o", tmp_path)
    assert done.printed.startswith("sea: 1 frames (1 ok)")
    assert rows_of(tmp_path)[["height_m", "tilt"]].iloc[0].tolist() == pytest.approx(
        [20, 45], abs=0.02
    )


def test_one_bad_input_does_not_stop_the_others(disc, tmp_path, run):
    (disc / "bad.mp4").write_text("no video")
    camera = write_camera(tmp_path / "camera.yaml", **PLACED)
    done = run(
        "frames", disc, "--camera", camera, "--water-level", "2,5", "-m", "none", "-o", tmp_path
    )
    assert (done.status, done.errors.count("Error:")) == (1, 1)
    assert rows_of(tmp_path)["height_m"].tolist() == [17.5]
