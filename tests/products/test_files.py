import json
import sqlite3
import warnings
from contextlib import closing
from xml.etree import ElementTree

import dask
import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
from affine import Affine
from rio_cogeo import cog_validate

import geoaqua
from tests.builders import (
    UTM,
    Counting,
    function_model,
    patchy_numbers,
    result_of,
    scene_of,
    write_raster,
)


@pytest.fixture
def result(tmp_path):
    numbers = patchy_numbers((90, 140))
    numbers[:, :10, :30] = 0
    scene = write_raster(tmp_path / "bay_2024-02-13.tif", numbers)
    return geoaqua.predict(scene, function_model(), window=32, block=64)


def test_the_class_raster(result, tmp_path):
    geoaqua.write(result, tmp_path / "out", name="bay")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "bay.gpkg",
        "bay.json",
        "bay.preview.tif",
        "bay_pixelwise.qml",
        "bay_pixelwise.tif",
    ]
    with rasterio.open(tmp_path / "out/bay_pixelwise.tif") as raster:
        assert (raster.dtypes, raster.nodata) == (("uint8",), 255)
        assert (raster.crs, raster.transform) == (UTM["crs"], UTM["transform"])
        assert raster.colormap(1)[1] != raster.colormap(1)[2]
        np.testing.assert_array_equal(raster.read(1), result["classes"])


def test_a_raster_of_ones_from_two_workers_is_a_valid_cog_with_overviews_of_ones(tmp_path):
    with dask.config.set(num_workers=2):
        geoaqua.write(result_of(np.ones((2048, 2048)), chunks=300), tmp_path)
    path = tmp_path / "scene_model.tif"
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    for level, side in enumerate([1024, 512]):
        with rasterio.open(path, overview_level=level) as overview:
            np.testing.assert_array_equal(overview.read(1), np.ones((side, side)))


def test_every_format_holds_the_same_polygons(result, tmp_path):
    written = geoaqua.write(result, tmp_path, name="bay", formats="GPKG, shp;geojson parquet")
    expected = geoaqua.vectorize(result.assign_attrs(name="bay"))
    assert set(expected["acquired"]) == {"2024-02-13"}
    for file in ["bay.gpkg", "bay_pixelwise.shp", "bay_pixelwise.geojson", "bay_pixelwise.parquet"]:
        path = tmp_path / file
        is_parquet = path.suffix == ".parquet"
        farms = geopandas.read_parquet(path) if is_parquet else geopandas.read_file(path, layer=0)
        assert farms.crs == ("EPSG:4326" if path.suffix == ".geojson" else UTM["crs"])
        points = expected.set_geometry(expected.representative_point())
        pairs = points.sjoin(farms.to_crs(expected.crs))
        assert len(pairs) == len(farms) == len(expected)
        for field in ("class", "area_m2", "confidence", "length_m", "width_m", "bearing", "scene"):
            assert pairs[f"{field}_left"].tolist() == pairs[f"{field}_right"].tolist()
    rafts = expected[expected["class"] == "raft"]
    assert written.totals["pixelwise"]["raft"] == pytest.approx(
        {"polygons": len(rafts), "area_m2": rafts.area_m2.sum()}
    )


def test_a_shapefile_keeps_large_areas_time_stamps_and_chinese_text(tmp_path):
    attrs = {"name": "三沙湾", "acquired": "2018-02-13T02:38:01Z"}
    place = {"crs": "EPSG:6933", "transform": Affine(13_717.421, 0, 0, 0, -9_000, 0)}
    result = result_of([[1]], names=["背景", "网箱"], attrs=attrs, **place)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        geoaqua.write(result, tmp_path, formats="shp")
        farms = geopandas.read_file(tmp_path / "三沙湾_model.shp")
    assert not [w for w in caught if not issubclass(w.category, PendingDeprecationWarning)]
    assert farms.area_m2[0] == pytest.approx(123_456_789, rel=1e-5)
    expected = geoaqua.vectorize(result)
    assert expected.loc[0, ["class", "scene", "acquired"]].tolist() == ["网箱", *attrs.values()]
    fields = ["geometry", "confidence"]
    pd.testing.assert_frame_equal(
        farms.drop(columns=fields), expected.drop(columns=fields), check_exact=True
    )


def test_nothing_but_no_data_runs_no_window_and_gives_an_empty_layer(tmp_path):
    counting = Counting()
    scene = write_raster(tmp_path / "void.tif", np.zeros((4, 600, 600), np.uint16))
    geoaqua.write(geoaqua.predict(scene, function_model(counting)), tmp_path, formats="gpkg,shp")
    assert not counting.calls
    for file in ("void.gpkg", "void_pixelwise.shp"):
        info = pyogrio.read_info(tmp_path / file, layer=0)
        assert (info["features"], info["crs"], info["geometry_type"]) == (0, UTM["crs"], "Polygon")
        assert list(info["fields"][:3]) == ["class", "area_m2", "confidence"]
    with rasterio.open(tmp_path / "void_pixelwise.tif") as raster:
        assert (raster.read() == 255).all()


def test_the_geopackage_is_what_old_qgis_wants_and_names_stay_text(tmp_path):
    names = ["background", "<b>&'x'\"); DROP TABLE model;--"]
    geoaqua.write(result_of([[1]], names=names), tmp_path)
    with closing(sqlite3.connect(tmp_path / "scene.gpkg")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (10300,)
        column = database.execute("SELECT column_name FROM gpkg_geometry_columns").fetchone()[0]
        *place, style = database.execute(
            "SELECT f_table_schema, f_table_name, f_geometry_column, useAsDefault, styleQML"
            " FROM layer_styles"
        ).fetchone()
    assert place == ["", "model", column, 1]
    assert [c.get("value") for c in ElementTree.fromstring(style).iter("category")] == names[1:]
    assert geopandas.read_file(tmp_path / "scene.gpkg", layer="model")["class"][0] == names[1]


@pytest.mark.parametrize("alone", [False, True])
def test_saved_probabilities_redo_the_polygons(result, tmp_path, alone):
    geoaqua.write(result, tmp_path, name="bay", probability=True)
    path = tmp_path / "bay_pixelwise_probability.tif"
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as raster:
        assert raster.descriptions == ("background", "cage", "raft")
        saved = (raster.read(masked=True) * raster.scales[0]).filled(np.nan)
    np.testing.assert_allclose(saved, result["probability"], atol=1.6e-4)
    if alone:
        (tmp_path / "bay_pixelwise.tif").unlink()
    again, first = geoaqua.vectorize(path), geoaqua.vectorize(result.assign_attrs(name="bay"))
    pd.testing.assert_frame_equal(again, first, atol=2e-4)


def test_near_ties_keep_their_class_in_saved_probabilities(tmp_path):
    probability = np.array([0.49999, 0.50001, 0])[:, None, None]
    geoaqua.write(
        result_of([[1]], probability=probability), tmp_path, probability=True, raster=False
    )
    assert geoaqua.open_result(tmp_path / "scene_model_probability.tif")["classes"].values == [[1]]


@pytest.mark.parametrize(
    ("values", "classes"),
    [([0, 255, 0], ["1"]), ([3, 255, 1], ["3", "1"]), ([2.0, np.nan, 0], ["2"])],
)
def test_class_rasters_of_other_tools_are_vectorized(tmp_path, values, classes):
    pixels = np.array([[values]], "float32" if isinstance(values[0], float) else "uint8")
    farms = geoaqua.vectorize(write_raster(tmp_path / "mask.tif", pixels, names=None))
    assert farms["class"].tolist() == [f"class {value}" for value in classes]
    assert farms["confidence"].isna().all()


def test_a_raster_of_measurements_is_not_vectorized(tmp_path):
    path = write_raster(tmp_path / "ndwi.tif", np.full((1, 3, 3), 0.4, np.float32), names=None)
    with pytest.raises(geoaqua.InputError, match="not a class raster"):
        geoaqua.vectorize(path)


def test_an_image_without_georeference_gives_metres_and_no_crs(tmp_path):
    path = write_raster(
        tmp_path / "plain.tif", patchy_numbers((16, 16)), scale=1e-4, crs=None, transform=None
    )
    model = function_model(lambda windows: windows[:, :3] * 0 + np.arange(3)[:, None, None])
    result = geoaqua.predict(geoaqua.open_scene(path, pixel_size=2), model)
    geoaqua.write(result, tmp_path / "out")
    farms = geopandas.read_file(tmp_path / "out/plain.gpkg", layer=0)
    assert (farms.crs, farms.area_m2.tolist()) == (None, [1024])
    assert geoaqua.vectorize(tmp_path / "out/plain_pixelwise.tif").area_m2.tolist() == [1024]
    with pytest.raises(geoaqua.InputError, match="GeoJSON.*no CRS"):
        geoaqua.write(result, tmp_path / "out", formats="geojson")
    with pytest.raises(geoaqua.InputError, match="--pixel-size"):
        geoaqua.write(geoaqua.predict(path, model), tmp_path / "other")


def test_provenance(tmp_path, pixel_model):
    scene = write_raster(tmp_path / "bay.tif", patchy_numbers((20, 20)))
    geoaqua.write(geoaqua.predict(scene, pixel_model, stride=384), tmp_path / "out", min_area=50)
    provenance = json.loads((tmp_path / "out/bay.json").read_text())
    record = provenance["results"]["pixelwise"]
    assert provenance["version"] == 1
    assert record["input"]["source"] == str(scene)
    assert record["input"]["bands"]["red"]["source_scale"] == 1e-4
    assert "dark pixels" in record["input"]["bands"]["red"]["why"]
    assert record["model"]["sha256"] == geoaqua.Model.load(pixel_model).sha256
    assert record["settings"] == {"window": 512, "stride": 384, "device": "auto", "min_area": 50}
    assert record["versions"]["geoaqua"] == geoaqua.__version__
    assert set(record["seconds"]) == {"blocks", "files"}


def test_two_models_share_one_read(tmp_path):
    reads = []
    scene = scene_of(patchy_numbers((128, 128)) / 1e4, chunks=32)
    counted = scene["red"].data.map_blocks(
        lambda b: reads.append(1) or b, meta=np.empty((0, 0), "f4")
    )
    scene["red"] = scene["red"].copy(data=counted)
    results = [geoaqua.predict(scene, function_model(name=name), 32, block=32) for name in "ab"]
    geoaqua.write(results, tmp_path)
    assert len(reads) == 16
    assert pyogrio.list_layers(tmp_path / "scene.gpkg")[:2, 0].tolist() == ["a", "b"]
