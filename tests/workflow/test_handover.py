import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree.ElementTree import fromstring

import geopandas
import numpy as np
import pytest
import rasterio
from affine import Affine

import geoaqua
from geoaqua.products.merged import write_merged
from tests.builders import UTM, Counting, function_model, patchy_numbers, scene_of
from tests.products_on_disk import WATER, filled, write_tile
from tests.surveys import CAGE, RAFT, painted, write_run

BAY = painted((40, 40), (RAFT, 5, 5, 10, 10), (CAGE, 25, 25, 5, 10))


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def sources_in(folder):
    with zipfile.ZipFile(folder / "project.qgz") as archive:
        return [one.text for one in fromstring(archive.read("project.qgs")).iter("datasource")]


def test_the_report_follows_edits_and_reads_nothing_else_again(run, tmp_path, monkeypatch):
    geoaqua.hand_over(write_run(write_run(tmp_path, BAY), BAY, name="other"))
    assert "raft, 2 polygons" in page_of(tmp_path) and "These scenes overlap" in page_of(tmp_path)
    farms = geopandas.read_file(tmp_path / "bay.gpkg", layer="model")
    farms[farms["class"] == "cage"].to_file(tmp_path / "bay.gpkg", layer="model")

    from geoaqua.products.digests import digest

    read = []
    monkeypatch.setattr(
        "geoaqua.products.contents.digest", lambda one: read.append(one.name) or digest(one)
    )
    assert run("report", tmp_path).status == 0
    assert read == ["bay"]
    assert "raft, 1 polygon<" in page_of(tmp_path) and "have been edited" in page_of(tmp_path)


def test_the_merged_layer_follows_edits_too(tmp_path):
    write_merged(write_run(write_run(tmp_path, BAY), BAY, name="other"))
    farms = geopandas.read_file(tmp_path / "bay.gpkg", layer="model").query("area_m2 > 9000")
    farms.set_geometry(farms.scale(0.5, 0.5)).to_file(tmp_path / "bay.gpkg", layer="model")
    geoaqua.hand_over(tmp_path)
    merged = geopandas.read_file(tmp_path / "merged.gpkg", layer="model")
    assert sorted((merged["area_m2"] / 100).round()) == [25, 50, 100]


def test_a_failure_is_listed_until_its_input_is_mapped_or_forgotten(run, tmp_path):
    geoaqua.hand_over(tmp_path / "out", {"bay": "bay is cut short", "cove": "cove is empty"})
    geoaqua.hand_over(write_run(tmp_path / "out", BAY))
    assert "cove is empty" in page_of(tmp_path / "out")
    assert "cut short" not in page_of(tmp_path / "out")
    assert run("report", tmp_path / "out", "--forget-failures").status == 0
    assert "cove is empty" not in page_of(tmp_path / "out")
    assert "no such folder" in run("report", tmp_path / "absent").errors


def test_a_report_that_is_not_ours_is_kept(tmp_path):
    report, _ = geoaqua.hand_over(write_run(tmp_path, BAY))
    theirs = report.read_bytes().replace(b"Survey report", b"For the minister")
    report.write_bytes(theirs)
    _, _, backup = geoaqua.hand_over(tmp_path)
    assert backup.read_bytes() == theirs


@pytest.mark.parametrize("ending", [".gpkg", ".json", "_model.tif", ".preview.tif"])
def test_a_damaged_file_is_named_and_the_rest_is_still_handed_over(tmp_path, ending):
    write_run(write_run(tmp_path, BAY), BAY, name="torn")
    path = tmp_path / f"torn{ending}"
    path.write_bytes(path.read_bytes()[:100])
    (tmp_path / "notes.json").write_text('["geoaqua", "is not the format here"]')
    geoaqua.hand_over(tmp_path)
    assert re.search(rf"Missing from.*torn{ending}: cannot be read", page_of(tmp_path), re.DOTALL)
    assert "notes" not in page_of(tmp_path).split("<h2>Model")[0]
    assert "./bay.gpkg|layername=model" in sources_in(tmp_path)


def test_runs_that_end_together_all_reach_the_report(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(lambda name: geoaqua.hand_over(write_run(tmp_path, BAY, name=name)), "abcd")
        assert [len(files) for files in made] == [2] * 4
    assert len(sources_in(tmp_path)) == 12 and "raft, 4 polygons" in page_of(tmp_path)
    assert not list(tmp_path.glob(".*"))


def test_many_scenes_and_many_farms_keep_the_page_small(tmp_path, monkeypatch):
    monkeypatch.setattr("geoaqua.products.report.scenes._MAX_POLYGONS", 400)
    for number in range(7):
        classes = np.pad(BAY, 20)
        classes[::2, : 20 * (number == 3) : 2] = CAGE
        place = UTM["transform"] @ Affine.translation(80 * number, 0)
        write_run(tmp_path, classes, name=f"s{number}", transform=place)
    geoaqua.hand_over(tmp_path)
    page = page_of(tmp_path)
    assert (page.count('class="view"'), page.count("<polygon")) == (5, 18)
    assert page.count("<path") < 30 and "overlap" not in page
    assert "cage, 407 polygons" in page and len(sources_in(tmp_path)) == 21


def test_a_folder_without_previews_is_handed_over_and_gains_them_without_the_network(tmp_path):
    model, scene = Counting(), scene_of(patchy_numbers((64, 64)) / 1e4)
    result = geoaqua.predict(scene, function_model(model))
    geoaqua.write(result.drop_encoding(), tmp_path)  # as the first release wrote it
    geoaqua.hand_over(tmp_path)
    assert len(sources_in(tmp_path)) == 2 and "Missing from" not in page_of(tmp_path)
    model.calls.clear()
    assert geoaqua.write(result, tmp_path).files[0].name == "scene.preview.tif"
    geoaqua.hand_over(tmp_path)
    assert (model.calls, sources_in(tmp_path)[-1]) == ([], "./scene.preview.tif")


@pytest.mark.parametrize("block", [(300, 700), (1024, 2048)])
def test_the_preview_shows_the_scene_in_its_place_at_every_level(tmp_path, block):
    reflectance = (
        patchy_numbers((70, 135)).repeat(16, axis=1).repeat(16, axis=2)[:, :1101, :2151] / 1e4
    )
    reflectance[:, :512, 1536:] = np.nan
    result = geoaqua.predict(
        scene_of(reflectance, chunks=777), function_model(stride=512), block=block
    )
    geoaqua.write(result, tmp_path, formats=[])
    tones = 306 * reflectance[:3] / (reflectance[:3] + 0.1)
    with rasterio.open(tmp_path / "scene.preview.tif") as raster:
        assert (raster.crs, raster.transform) == (UTM["crs"], UTM["transform"])
        assert raster.overviews(1) == [2, 4, 16]
        np.testing.assert_array_equal(raster.read_masks(1) > 0, np.isfinite(tones[0]))
    for level, factor in enumerate([1, 2, 4, 16]):
        with rasterio.open(tmp_path / "scene.preview.tif", overview_level=level - 1) as raster:
            shown = raster.read(masked=True).astype(float).filled(np.nan)
        middles = slice(None), *[slice(128 // factor, -1, 256 // factor)] * 2
        np.testing.assert_allclose(shown[middles], tones[:, 128::256, 128::256], atol=8)


def test_a_composite_of_stac_items_keeps_its_imagery(run, pixel_model, tmp_path):
    for day in (1, 9):
        time, flags = f"2021-02-0{day}T02:40:00Z", np.full((32, 32), WATER)
        write_tile(tmp_path / f"in/day{day}", filled(1000), flags, time=time)
    done = run("predict", tmp_path / "in", "--composite", "-m", pixel_model, "-o", tmp_path / "out")
    assert done.status == 0 and "without a cloud mask" not in page_of(tmp_path / "out")
    with rasterio.open(tmp_path / "out" / sources_in(tmp_path / "out")[-1]) as preview:
        np.testing.assert_allclose(preview.read()[:, :48, :48], 153, atol=1)


def test_a_cut_result_has_a_cut_preview(tmp_path):
    result = geoaqua.predict(scene_of(patchy_numbers((64, 64)) / 1e4), function_model())
    geoaqua.write(result.isel(x=slice(10, 30), y=slice(5, 6)), tmp_path)
    with rasterio.open(tmp_path / "scene.preview.tif") as raster:
        assert (raster.shape, raster.xy(0, 0)) == ((1, 20), (500_105, 2_949_945))


def test_it_imports_nothing_heavy(tmp_path):
    program = "import geoaqua, sys; geoaqua.hand_over(sys.argv[1]); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program, write_run(tmp_path, BAY)])
    assert not {"torch", "onnxruntime", "matplotlib", "distributed"} & set(printed.decode().split())
