import shutil

import geopandas
import numpy as np
import pytest
from affine import Affine
from shapely import box

import geoaqua
from tests.builders import UTM, function_model, patchy_numbers, scene_of
from tests.footage import PLACED, foam_model, rendered_sea, write_video
from tests.surveys import AWKWARD_NAMES, CAGE, CLOUD, RAFT, painted, write_run, zones_of
from tests.viewers import open_in_qgis


def test_two_layers_a_shapefile_and_the_raster_open_styled_with_no_warning(tmp_path):
    scene = scene_of(patchy_numbers((64, 64)) / 1e4)
    for name in ("first", "second"):
        geoaqua.write(
            geoaqua.predict(scene, function_model(name=name)), tmp_path, formats="gpkg,shp"
        )
    report, picture = open_in_qgis(
        f"{tmp_path}/scene.gpkg|layername=first",
        f"{tmp_path}/scene.gpkg|layername=second",
        tmp_path / "scene_first.shp",
        tmp_path / "scene_first.tif",
    )
    polygons = [True, "EPSG:32650", "categorizedSymbol", ["cage", "raft"]]
    raster = [True, "EPSG:32650", "paletted", ["cage", "raft", "cloud"]]
    assert report == {"layers": [polygons, polygons, polygons, raster], "messages": []}
    classes = geoaqua.open_result(tmp_path / "scene_first.tif")["classes"].values[8::16, 8::16]
    colours = np.array([[255, 255, 255], [255, 77, 77], [255, 210, 31]])
    np.testing.assert_allclose(picture[125::250, 125::250], colours[classes], atol=3)


def colour_at(found, picture, x, y):
    west, south, east, north = found["view"]
    return picture[
        int(1000 * (north - y) / (north - south)), int(1000 * (x - west) / (east - west))
    ]


def moved(folder):
    return shutil.move(folder, folder.with_name("交付 & 'moved' (2)")) / "project.qgz"


def test_a_moved_project_opens_with_every_layer_valid_styled_and_in_its_place(tmp_path):
    out, bay = tmp_path / "out", painted((60, 80), (RAFT, 5, 5, 10, 20), (CLOUD, 40, 0, 20, 20))
    write_run(out, bay, name="三沙 <bay> & co")
    east = UTM["transform"] @ Affine.translation(80, 0)
    write_run(out, painted((60, 40), (CAGE, 5, 5, 10, 10)), name="b", formats="shp", transform=east)
    lon, lat = (
        geopandas.points_from_xy([500_000], [2_949_300], crs=UTM["crs"]).to_crs(4326)[0].coords[0]
    )
    degrees = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, lon, 0, -1e-4, lat)}
    write_run(out, painted((30, 30), (CAGE, 0, 0, 20, 20)), name="c", formats="geojson", **degrees)
    geoaqua.hand_over(out)

    found, picture = open_in_qgis(moved(out))
    assert (found["messages"], found["crs"]) == ([], "EPSG:32650")
    expected = {}
    for name, crs in (("b", "EPSG:32650"), ("c", "EPSG:4326"), ("三沙 <bay> & co", "EPSG:32650")):
        legend = ["cage", "raft"]
        expected[f"Polygons/{name}: model"] = [True, crs, "categorizedSymbol", legend]
        legend = legend + ["cloud"] * (len(name) > 1)
        expected[f"Classes/{name}: model"] = [True, crs, "paletted", legend]
        expected[f"Imagery/{name}"] = [True, crs, "multibandcolor", []]
    assert found["layers"] == expected

    water = colour_at(found, picture, 500_500, 2_949_700)
    np.testing.assert_allclose(water, [70, 115, 136], atol=4)
    red, green, blue = colour_at(found, picture, 500_150, 2_949_900).astype(int)
    assert min(red, green) > blue + 80  # a yellow raft
    for cage in ((500_900, 2_949_900), (500_100, 2_949_200)):
        red, green, blue = colour_at(found, picture, *cage).astype(int)
        assert red > max(green, blue) + 50
    assert len(set(colour_at(found, picture, 500_100, 2_949_500))) == 1  # grey cloud


def test_change_and_zones_open_elsewhere_over_both_dates_with_names_as_text(tmp_path):
    before = write_run(tmp_path / "a", painted((60, 80), (RAFT, 5, 5, 8, 8)))
    after = write_run(tmp_path / "b", painted((60, 80), (RAFT, 45, 45, 8, 8)), "2024-02-01")
    zones = zones_of(
        (name, box(20 * n, 0, 20 * n + 20, 60)) for n, name in enumerate(AWKWARD_NAMES)
    )
    geoaqua.change(before, after, tmp_path / "out", zones=zones.to_crs(4326))
    shutil.rmtree(before), shutil.rmtree(after)

    found, picture = open_in_qgis(moved(tmp_path / "out"))
    legend = ["new", "removed", "persisting", "unseen"]
    assert found["layers"] == {
        "Change/zones": [True, "EPSG:4326", "singleSymbol", []],
        "Change/change": [True, "EPSG:32650", "categorizedSymbol", legend],
        "Imagery/after: bay": [True, "EPSG:32650", "multibandcolor", []],
        "Imagery/before: bay": [True, "EPSG:32650", "multibandcolor", []],
    }
    assert (found["labels"], found["messages"]) == (AWKWARD_NAMES, [])
    assert colour_at(found, picture, 500_090, 2_949_910).argmax() == 0
    assert colour_at(found, picture, 500_490, 2_949_510).argmax() == 2


def test_the_time_slider_shows_one_frame_at_a_time(tmp_path):
    discs = [(20, -4, 2), (20, 4, 2)]
    frames = [rendered_sea((320, 240), 300, 20, (90, 45, 0), [disc]) for disc in discs]
    video = write_video(tmp_path / "mast.mp4", frames, [0, 2000])
    settings = {"start_time": "2024-05-01T12:00Z", "rectify": True}
    geoaqua.process_frames(
        video, tmp_path / "out", foam_model(), geoaqua.Camera(**PLACED), **settings
    )
    beside = {"crs": PLACED["crs"], "transform": Affine(10, 0, 499_900, 0, -10, 5_000_020)}
    write_run(tmp_path / "out", painted((4, 4)), **beside)
    geoaqua.hand_over(tmp_path / "out")

    found, picture = open_in_qgis(moved(tmp_path / "out"))
    assert found["view"][0] < 499_900 and found["view"][2] > 500_040
    assert found["slider"] == ["2024-05-01T12:00:00Z", "2024-05-01T12:00:04Z", 2]
    assert all(valid and crs == "EPSG:32631" for valid, crs, _, _ in found["layers"].values())
    assert found["layers"]["Frames/mast/foam"][2:] == ["categorizedSymbol", ["whitecap"]]
    assert {one for one in found["layers"] if "mast" in one} - set(found["timed"]) == {
        "Frames/mast/whole track"
    }
    first, second = (colour_at(found, picture, 500_020, 5_000_000 + north) for north in (-4, 4))
    assert first[0] > 200 > first[1] and second.max() < 60
    assert found["messages"] == []


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_project_is_backed_up_once_qgis_has_saved_it(tmp_path, is_saved):
    _, project = geoaqua.hand_over(write_run(tmp_path, painted((20, 20), (RAFT, 5, 5, 3, 3))))
    if is_saved:
        open_in_qgis(project, "save")
    theirs = project.read_bytes()
    _, _, *backups = geoaqua.hand_over(write_run(tmp_path, painted((20, 20)), name="other"))
    assert [backup.read_bytes() for backup in backups] == [theirs] * is_saved
    assert project.read_bytes() != theirs
    assert len(geoaqua.hand_over(tmp_path)) == 2
