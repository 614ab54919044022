"""Writing to a folder that already holds results."""

import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio

import geoaqua
from geoaqua.products.output_folder import OutputFolder
from tests.builders import Counting, function_model, patchy_numbers, scene_of, write_raster


@pytest.fixture
def counting():
    return Counting()


@pytest.fixture
def result(counting):
    scene = scene_of(patchy_numbers((256, 64)) / 1e4, chunks=32)
    return geoaqua.predict(scene, function_model(counting), window=32, stride=16, block=32)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def farms_in(path, layer="pixelwise"):
    return geopandas.read_file(path, layer=layer)


def delete_a_farm(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM pixelwise WHERE fid = 1")


def test_the_same_run_again_does_nothing(result, counting, tmp_path):
    first = geoaqua.write(result, tmp_path)
    before, windows = contents(tmp_path), len(counting.calls)
    second = geoaqua.write(result, tmp_path)
    assert (second.files, len(second.kept), second.totals) == ([], 2, first.totals)
    assert (contents(tmp_path), len(counting.calls)) == (before, windows)


def test_only_missing_files_are_written(result, tmp_path):
    geoaqua.write(result, tmp_path)
    (tmp_path / "scene_pixelwise.tif").unlink()
    written = geoaqua.write(result, tmp_path, formats="gpkg,shp")
    assert [path.name for path in written.kept] == ["scene.gpkg"]
    assert {path.suffix for path in written.files} == {".tif", ".shp", ".json"}


def test_other_settings_need_overwrite(result, tmp_path):
    geoaqua.write(result, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(geoaqua.OutputError, match="--overwrite"):
        geoaqua.write(result, tmp_path, min_area=30_000)
    assert contents(tmp_path) == before
    written = geoaqua.write(result, tmp_path, min_area=30_000, overwrite=True)
    assert farms_in(tmp_path / "scene.gpkg").area_m2.min() >= 30_000
    assert not written.backups


def test_a_changed_input_is_noticed(tmp_path, pixel_model):
    path = write_raster(tmp_path / "bay.tif", patchy_numbers((32, 32)))
    geoaqua.write(geoaqua.predict(path, pixel_model), tmp_path / "out")
    assert geoaqua.write(geoaqua.predict(path, pixel_model), tmp_path / "out").kept
    write_raster(path, patchy_numbers((32, 32), seed=1))
    with pytest.raises(geoaqua.OutputError, match="did not make it"):
        geoaqua.write(geoaqua.predict(path, pixel_model), tmp_path / "out")


def test_an_edited_layer_survives_a_new_model_and_is_backed_up_when_replaced(result, tmp_path):
    package = tmp_path / "scene.gpkg"
    geoaqua.write(result, tmp_path)
    count = len(farms_in(package))
    delete_a_farm(package)
    other = geoaqua.predict(scene_of(patchy_numbers((256, 64)) / 1e4), function_model(name="other"))
    assert not geoaqua.write(other, tmp_path).backups
    assert len(farms_in(package)) == count - 1

    (backup,) = geoaqua.write(result, tmp_path, overwrite=True).backups
    assert (len(farms_in(backup)), len(farms_in(package))) == (count - 1, count)
    assert len(farms_in(package, "other")) == count
    assert len(pyogrio.read_dataframe(package, layer="layer_styles")) == 2


def test_a_style_saved_by_the_user_stays_the_default(result, tmp_path):
    geoaqua.write(result, tmp_path)
    with closing(sqlite3.connect(tmp_path / "scene.gpkg")) as database, database:
        database.execute("UPDATE layer_styles SET styleName = 'mine'")
    geoaqua.write(result, tmp_path, overwrite=True)
    styles = pyogrio.read_dataframe(tmp_path / "scene.gpkg", layer="layer_styles")
    assert styles[styles.useAsDefault].styleName.tolist() == ["mine"]


def test_a_geopackage_that_is_open_elsewhere_is_left_alone(result, tmp_path):
    geoaqua.write(result, tmp_path)
    with closing(sqlite3.connect(tmp_path / "scene.gpkg")) as qgis:
        qgis.executescript("PRAGMA journal_mode = WAL; DELETE FROM pixelwise WHERE fid = 1")
        with pytest.raises(geoaqua.OutputError, match="open in another program"):
            geoaqua.write(result, tmp_path, overwrite=True)


def test_a_sidecar_is_never_taken_for_provenance(result, tmp_path):
    (tmp_path / "scene.json").write_text('{"reflectance_offset": -0.1}')
    with pytest.raises(geoaqua.OutputError, match="in the way"):
        geoaqua.write(result, tmp_path, overwrite=True)
    assert list(contents(tmp_path)) == ["scene.json"]


def test_two_runs_cannot_write_one_scene(result, tmp_path):
    with (
        OutputFolder.claim(tmp_path, "scene"),
        pytest.raises(geoaqua.OutputError, match="another run"),
    ):
        geoaqua.write(result, tmp_path)


def test_an_interrupted_run_resumes(result, counting, tmp_path):
    def interrupt(done, total):
        if done == total - 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geoaqua.write(result, tmp_path, progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == [".scene.partial"]
    damaged = next(tmp_path.rglob("0.block"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    counting.calls.clear()
    geoaqua.write(result, tmp_path)
    assert len(counting.calls) < 15 * 3 / 2
    with rasterio.open(tmp_path / "scene_pixelwise.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), result["classes"])
    assert len(farms_in(tmp_path / "scene.gpkg")) == len(geoaqua.vectorize(result))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(("folder", "name"), [("out", "a!b"), ("x!y", "b"), ("out", "b;c#d")])
def test_names_that_look_like_addresses(result, tmp_path, monkeypatch, folder, name):
    monkeypatch.chdir(tmp_path)
    geoaqua.write(result, tmp_path / folder, name=name, formats="gpkg,shp")
    assert [path.name for path in tmp_path.iterdir()] == [folder]
    assert (tmp_path / folder / f"{name}_pixelwise.dbf").exists()
    with closing(sqlite3.connect(tmp_path / folder / f"{name}.gpkg")) as database:
        assert database.execute("SELECT count(*) FROM pixelwise").fetchone()[0] > 0


def test_overwrite_leaves_no_file_of_the_old_result(result, tmp_path):
    geoaqua.write(result, tmp_path, formats="gpkg,shp")
    geoaqua.write(result, tmp_path, min_area=30_000, overwrite=True)
    assert geopandas.read_file(tmp_path / "scene_pixelwise.shp").area_m2.min() >= 30_000


def test_a_copy_of_a_raster_does_not_take_the_originals_name(result, tmp_path):
    geoaqua.write(result, tmp_path)
    original = tmp_path / "scene_pixelwise.tif"
    (tmp_path / "clip.tif").write_bytes(original.read_bytes())
    names = [geoaqua.open_result(path).attrs["name"] for path in (original, tmp_path / "clip.tif")]
    assert names == ["scene", "clip"]
