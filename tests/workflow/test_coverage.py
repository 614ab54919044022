"""Whitecap results, from a stand-in model whose right answers are known."""

import json
import shutil

import av
import cv2
import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from PIL import Image

import geoaqua
from geoaqua import Camera, InputError, OutputError
from geoaqua.camera.mask import Mask
from geoaqua.stages.frame_survey import FrameSurvey
from tests.builders import scene_of
from tests.footage import LENS, PLACED, foam_model, rendered_sea, sea_model, write_video

CAMERA = Camera(**PLACED)
SHIP = (200, 30, 30)
MODEL = sea_model()


def disc():
    return rendered_sea((320, 240), 300, 20, (90, 45, 0), [(20, 0, 3)])


def saved(folder, **images):
    (folder / "sea").mkdir(exist_ok=True)
    for name, image in images.items():
        Image.fromarray(image).save(folder / "sea" / f"{name}.png")
    return folder / "sea"


def area_of(pixels, camera=CAMERA):
    return camera.pixel_area(np.argwhere(pixels)[:, ::-1]).sum()


@pytest.fixture(scope="module")
def cruise(tmp_path_factory):
    """Two minutes at a frame a second; the second has foam of twice the radius."""
    views = [rendered_sea((320, 240), 300, 20, (90, 45, 0), [(20, 0, r)]) for r in (2, 4)]
    path = tmp_path_factory.mktemp("cruise") / "bow_20240501T120000Z.mp4"
    return write_video(path, [views[0]] * 60 + [views[1]] * 60, rate=1)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_not_sea_leaves_the_denominator_and_makes_no_polygon(tmp_path, seed):
    image, rng = disc(), np.random.default_rng(seed)
    is_ship = cv2.resize(rng.random((12, 16)), (320, 240)) > 0.7
    is_ship |= rng.random((240, 320)) > 0.99
    image[is_ship] = SHIP
    geoaqua.process_frames(saved(tmp_path, a=image), tmp_path, MODEL, CAMERA)
    [row] = pd.read_csv(tmp_path / "sea.csv").itertuples()
    is_foam = image[..., 1] == 255
    assert row.sea_pixels == (~is_ship).sum()
    assert row.whitecap_pixel_fraction == pytest.approx(is_foam.sum() / (~is_ship).sum())
    assert row.whitecap_fraction == pytest.approx(area_of(is_foam) / area_of(~is_ship), rel=1e-3)
    assert not hasattr(row, "ship_fraction")
    polygons = geopandas.read_file(tmp_path / "sea.gpkg", layer="whitecap")
    assert set(polygons["class"]) == {"whitecap"}


def test_a_frame_that_cannot_be_measured_gets_a_flag_and_no_number(tmp_path):
    ship = np.full((240, 320, 3), SHIP, np.uint8)
    folder = saved(tmp_path, a=disc(), b=disc() // 12, c=ship, d=np.full_like(ship, 120))
    written = geoaqua.process_frames(folder, tmp_path, MODEL, CAMERA, masks=True)
    rows = pd.read_csv(tmp_path / "sea.csv")
    assert rows["quality"].tolist() == ["ok", "dark", "no_sea", "fog"]
    assert rows.filter(like="whitecap").notna().sum(axis=1).tolist() == [4, 0, 0, 0]
    assert set(geopandas.read_file(tmp_path / "sea.gpkg", layer="whitecap")["frame"]) == {0}
    assert np.unique(Image.open(tmp_path / "sea_whitecap_masks/b.png")).tolist() == [255]
    [mean] = pd.read_csv(tmp_path / "sea_means.csv").itertuples()
    assert (mean.frames, mean.frames_left_out) == (1, 3)
    assert mean.whitecap_fraction == written.means["whitecap_fraction"]
    assert mean.whitecap_fraction == rows["whitecap_fraction"][0]


@pytest.mark.parametrize("saved_as", ["grey.png", "ones.tif", "strokes.png", "half.jpg"])
def test_a_mask_leaves_out_what_is_black(tmp_path, saved_as):
    counts = np.ones((240, 320), np.uint8)
    counts[:, :160] = 0
    pictures = {
        "grey.png": 255 * counts,
        "ones.tif": counts,
        "strokes.png": np.dstack([0 * counts] * 3 + [255 - 255 * counts]),
        "half.jpg": 255 * counts[::2, ::2],
    }
    Image.fromarray(pictures[saved_as]).save(tmp_path / saved_as)
    (tmp_path / "camera.yaml").write_text(json.dumps(PLACED | {"mask": saved_as}))
    folder = saved(tmp_path, a=disc())
    geoaqua.process_frames(folder, tmp_path, MODEL, tmp_path / "camera.yaml")
    [row] = pd.read_csv(tmp_path / "sea.csv").itertuples()
    assert row.sea_pixels == 240 * 160
    assert row.whitecap_area_m2 == pytest.approx(np.pi * 9 / 2, rel=0.01)
    assert row.sea_area_m2 == pytest.approx(area_of(counts), rel=1e-3)

    Image.fromarray(pictures[saved_as][:, ::-1]).save(tmp_path / saved_as)
    with pytest.raises(OutputError, match="--overwrite"):
        geoaqua.process_frames(folder, tmp_path, MODEL, tmp_path / "camera.yaml")


def test_a_mask_is_turned_upright_by_its_tag(tmp_path):
    counts = np.ones((24, 32), bool)
    counts[:8, :10] = False
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(counts[::-1, ::-1]).save(tmp_path / "mask.png", exif=exif)
    assert (Mask.load(tmp_path / "mask.png").counts((24, 32)) == counts).all()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.full((240, 320), 120, np.uint8), "holds other colours"),
        (np.zeros((240, 320), np.uint8), "leaves out everything"),
        (np.full((240, 320), 255, np.uint8), "leaves out nothing"),
        (255 * np.tri(240, dtype=np.uint8), "proportions"),
        (None, "cannot be read as a mask"),
    ],
)
def test_a_bad_mask_is_refused(tmp_path, mask, cause):
    if mask is not None:
        Image.fromarray(mask).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=cause):
        geoaqua.process_frames(
            saved(tmp_path, a=disc()), tmp_path, None, mask=tmp_path / "mask.png"
        )


def test_ranges_leave_out_a_wake_and_the_distance(tmp_path):
    folder = saved(tmp_path, a=disc())
    geoaqua.process_frames(folder, tmp_path, MODEL, CAMERA, min_range=24, max_range=40)
    [row] = pd.read_csv(tmp_path / "sea.csv").itertuples()
    pixels = np.argwhere(np.ones((320, 240)))
    ranges = np.hypot(*(CAMERA.to_ground(pixels)[:, :2] - PLACED["position"][:2]).T)
    assert row.sea_pixels == pytest.approx(((ranges > 24) & (ranges < 40)).sum(), rel=0.005)
    assert row.whitecap_fraction == 0
    with pytest.raises(InputError, match="max_range need a lens and a height"):
        geoaqua.process_frames(folder, tmp_path / "other", MODEL, Camera(**LENS), min_range=9)


def test_means_netcdf_and_a_wind_record_added_later(cruise, tmp_path, monkeypatch):
    def process(**settings):
        return geoaqua.process_frames(cruise, tmp_path, MODEL, CAMERA, name="bow", **settings)

    process()
    rows = pd.read_csv(tmp_path / "bow.csv")
    [whole] = pd.read_csv(tmp_path / "bow_means.csv").itertuples()
    assert (whole.time, whole.time_end) == ("2024-05-01T12:00:00.000Z", "2024-05-01T12:20:00.000Z")
    assert whole.whitecap_fraction == pytest.approx(rows["whitecap_fraction"].mean(), abs=1e-8)
    assert whole.whitecap_fraction_low < whole.whitecap_fraction < whole.whitecap_fraction_high

    monkeypatch.setattr(FrameSurvey, "__call__", lambda *_: pytest.fail("read the frames again"))
    readings = {"12:00:10": 10, "12:00:40": 20, "12:30:00": 30}
    lines = [f"2024-05-01 {clock},{knots}" for clock, knots in readings.items()]
    (tmp_path / "wind.csv").write_text("\n".join(["time,wind speed (kn)", *lines]))
    written = process(wind=tmp_path / "wind.csv", average="1min")
    names = ["bow_means.csv", "bow.nc", "bow_wind.png", "bow.json"]
    assert [file.name for file in written.files] == names
    means = pd.read_csv(tmp_path / "bow_means.csv")
    assert means["wind_ms"].tolist() == pytest.approx([15 * 0.5144, 20 * 0.5144], abs=0.01)
    assert means["whitecap_fraction"][1] / means["whitecap_fraction"][0] == pytest.approx(4, 0.03)
    with xr.open_dataset(tmp_path / "bow.nc") as stored:
        np.testing.assert_allclose(stored["whitecap_fraction"], rows["whitecap_fraction"])
        np.testing.assert_allclose(stored["bin_whitecap_fraction"], means["whitecap_fraction"])
        assert stored["time"][61] == np.datetime64("2024-05-01T12:01:01")
        assert stored["bin_bounds"][1, 0] == np.datetime64("2024-05-01T12:01:00")
        assert stored["bin_wind_ms"].attrs["standard_name"] == "wind_speed"
        flags = stored["quality"].attrs["flag_meanings"].split()
        assert {flags[code] for code in stored["quality"].values} == {"ok"}
    assert not process(wind=tmp_path / "wind.csv", average="1min").files

    with pytest.raises(InputError, match="no frame lies within an hour"):
        process(wind=tmp_path / "wind.csv", log_time_zone="+08:00")
    assert "--wind-height" in written.notes[-1]
    process()
    assert not (tmp_path / "bow_wind.png").exists()


def test_summaries_never_come_from_a_table_that_was_edited(cruise, tmp_path):
    settings = {"name": "bow", "every": 10}
    geoaqua.process_frames(cruise, tmp_path, MODEL, **settings)
    (tmp_path / "bow.csv").write_text("my notes")
    geoaqua.process_frames(cruise, tmp_path, MODEL, average="1min", **settings)
    assert pd.read_csv(tmp_path / "bow_means.csv")["frames"].tolist() == [6, 6]
    assert (tmp_path / "bow.csv").read_text() == "my notes"


def test_a_video_without_a_clock_has_bins_in_seconds(cruise, tmp_path):
    video = shutil.copy(cruise, tmp_path / "bow.mp4")
    for average, starts in (("1min", [0, 60]), ("50s", [0, 50, 100])):
        geoaqua.process_frames(video, tmp_path, MODEL, every=10, average=average)
        assert pd.read_csv(tmp_path / "bow_means.csv")["time"].tolist() == starts
        with xr.open_dataset(tmp_path / "bow.nc") as stored:
            assert stored["time"].attrs["units"] == "s"


def test_overlays_show_what_was_counted(tmp_path):
    image = disc()
    image[:, :40] = SHIP
    folder = saved(tmp_path, **dict.fromkeys("abc", image))
    geoaqua.process_frames(folder, tmp_path, MODEL, overlay=True)
    with av.open(tmp_path / "sea_overlay.mp4") as video:
        shown = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(shown) == 3
    for picture in (shown[2], np.asarray(Image.open(tmp_path / "sea_sheet.jpg"))[2:, 2:]):
        foam, sea = (picture[120, column].astype(int) for column in (160, 280))
        assert foam[0] > foam[1] + 60
        assert np.ptp(picture[110:130, 20, 0]) > 25  # stripes across the ship
        assert np.ptp(sea) < 12


@pytest.mark.parametrize("feed", ["whole", "letterboxed"])
@pytest.mark.parametrize("shape", [(37, 91), (300, 130), (1200, 2000)])
def test_a_resized_frame_gets_its_classes_back_in_place(tmp_path, feed, shape):
    import torch

    layer = torch.nn.Conv2d(3, 1, 1)
    layer.weight.data[:], layer.bias.data[:] = 10, -18
    card = {"bands": ["red", "green", "blue"], "classes": ["sea", "foam"], "window": 256}
    model = geoaqua.Model.from_torch(layer, name="m", feed=feed, **card)
    image = np.full((*shape, 3), 51, np.uint8)
    image[shape[0] // 2 :, : shape[1] // 3] = 255
    folder = saved(tmp_path, a=image)
    geoaqua.process_frames(folder, tmp_path, model, masks=True)
    found = np.asarray(Image.open(tmp_path / "sea_m_masks/a.png"))
    assert (found != (image[..., 0] == 255)).mean() < 0.004
    lazy = geoaqua.predict(geoaqua.open_frames(folder), model)["classes"][0]
    assert (lazy.values != found).mean() < 0.001


def test_the_whitecap_model_keeps_its_columns_beside_another(tmp_path):
    geoaqua.process_frames(saved(tmp_path, a=disc()), tmp_path, [foam_model(), MODEL])
    [row] = pd.read_csv(tmp_path / "sea.csv").itertuples()
    assert row.whitecap_pixel_fraction == row.foam_whitecap_pixel_fraction > 0


def test_coverage_of_an_orthomosaic_is_of_its_sea(tmp_path):
    image = np.full((3, 100, 200), 0.1, np.float32)
    image[0, :, :50], image[:, 10:20, 100:130], image[:, 80:] = 0.9, 1, np.nan
    scene = scene_of(image, ["red", "green", "blue"])
    written = geoaqua.write(geoaqua.predict(scene, MODEL, 64, 48), tmp_path, name="bay")
    assert written.totals["whitecap"]["whitecap"]["fraction"] == pytest.approx(300 / (80 * 150))
    assert geopandas.read_file(tmp_path / "bay.gpkg", layer=0)["class"].tolist() == ["whitecap"]
    with rasterio.open(tmp_path / "bay_whitecap.tif") as raster:
        assert np.unique(raster.read()).tolist() == [0, 1, 2, 255]
    with pytest.raises(InputError, match="too coarse to show a whitecap; model whitecap needs 0.5"):
        geoaqua.predict(scene, sea_model(coarsest_gsd=0.5))


def test_a_frame_without_distances_does_not_count_what_a_range_leaves_out(tmp_path):
    seen = rendered_sea((320, 240), 300, 20, (0, 75, 0), [(0, 40, 8)])
    folder = saved(tmp_path, a=seen, b=disc())
    geoaqua.process_frames(folder, tmp_path, MODEL, Camera(**LENS, height=20), min_range=60)
    rows = pd.read_csv(tmp_path / "sea.csv")
    assert rows["quality"].tolist() == ["ok", "no_horizon"]
    np.testing.assert_array_equal(rows["whitecap_pixel_fraction"], [0, np.nan])


def test_results_among_the_photos_are_not_taken_for_frames(tmp_path):
    folder = saved(tmp_path, a=disc(), my_sheet=disc())
    geoaqua.process_frames(folder, folder, MODEL)
    assert not geoaqua.process_frames(folder, folder, MODEL).files
    assert geoaqua.process_frames(folder, folder, MODEL, overwrite=True).frames == {"ok": 2}


def test_videos_without_clocks_never_share_a_bin(cruise, tmp_path):
    videos = [shutil.copy(cruise, tmp_path / name) for name in ("calm.mp4", "=storm.mp4")]
    geoaqua.process_frames(videos, tmp_path, MODEL, every=30, name="all")
    assert pd.read_csv(tmp_path / "all_means.csv")["file"].tolist() == ["'=storm.mp4", "calm.mp4"]
