"""Many inputs as one run."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import dask
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import geoaqua
from geoaqua.core.blocks import token
from geoaqua.core.files import locked
from geoaqua.core.pace import Pace
from geoaqua.products import merged as merging
from geoaqua.products.early_merge import EarlyMerge
from geoaqua.workflow import batch
from tests.builders import (
    Counting,
    brightest_band,
    function_model,
    patchy_numbers,
    scene_of,
    write_raster,
)


def scene(path, seed=0, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_raster(path, patchy_numbers((48, 48), seed), scale=1e-4, **profile)


@pytest.fixture
def counting():
    return Counting()


@pytest.fixture
def process(counting, tmp_path):
    model = function_model(counting, window=48)

    def process(*inputs, **settings):
        return geoaqua.process_scenes(inputs, tmp_path / "out", **{"model": model} | settings)

    return process


def source_of(folder, name):
    return json.loads((folder / f"{name}.json").read_text())["results"]["pixelwise"]["input"][
        "source"
    ]


def test_bad_inputs_are_listed_and_stop_nothing(run, pixel_model, tmp_path):
    for name in ("bay", "cove"):
        scene(tmp_path / "in" / f"{name}.tif")
    (tmp_path / "in" / "broken.tif").write_text("<html>")
    (tmp_path / "in" / "cut.SAFE").mkdir()
    (tmp_path / "in" / "cut.SAFE" / "MTD_MSIL2A.xml").write_text("<n1:Level")
    out = tmp_path / "out"
    done = run("predict", tmp_path / "in", tmp_path / "*.jp2", "-o", out, "-m", pixel_model)
    assert done.status == 1
    listed = done.errors.splitlines()[-1]
    assert all(word in listed for word in ("3 of 5 inputs failed", "broken", "cut", "*.jp2"))
    assert set(geopandas.read_file(out / "merged.gpkg", layer="pixelwise").scene) == {"bay", "cove"}
    assert "broken.tif" in (out / "report.html").read_text()
    assert not list(out.glob(".*"))


def test_an_unforeseen_error_costs_one_input(process, tmp_path, monkeypatch):
    def write(results, *arguments, **options):
        if results[0].attrs["name"] == "bay":
            raise MemoryError
        return geoaqua.write(results, *arguments, **options)

    monkeypatch.setattr("geoaqua.workflow.scene_batch.write", write)
    outcome = process(scene(tmp_path / "bay.tif"), scene(tmp_path / "cove.tif"))
    assert list(outcome.written) == ["cove"]
    assert "MemoryError" in outcome.failed["bay"]


def test_scenes_overlap(tmp_path, monkeypatch):
    """The first scene cannot finish writing until the network has seen the second."""
    from geoaqua.products import drafting

    seen, assemble = threading.Semaphore(0), drafting.assemble_raster
    overlaps = []

    def network(windows):
        seen.release()
        return brightest_band(windows)

    def assemble_late(path, *others):
        if path.name.startswith("a"):
            overlaps.append(seen.acquire(timeout=30) and seen.acquire(timeout=30))
        return assemble(path, *others)

    monkeypatch.setattr(drafting, "assemble_raster", assemble_late)
    inputs = [scene(tmp_path / f"{name}.tif", seed) for seed, name in enumerate("ab")]
    geoaqua.process_scenes(inputs, tmp_path / "out", model=function_model(network, window=48))
    assert overlaps == [True]


def test_a_scene_waits_while_the_one_before_has_many_blocks_left():
    pace, started = Pace(), threading.Event()

    def follow():
        with pace.turn(5, ahead=3):
            started.set()

    with pace.turn(4, ahead=3) as finish:
        threading.Thread(target=follow).start()
        finish()
        assert not started.wait(0.05)
        finish()
        assert started.wait(30)


def test_namesakes_keep_their_names_in_any_company(process, counting, tmp_path):
    a, b, c = (scene(tmp_path / f / "bay.tif", seed) for seed, f in enumerate("abc"))
    assert list(process(a).written) == ["bay"]
    (second,) = process(b).written
    names = set(process(c, b, a).written)
    assert len(counting.calls) == len(names) == 3
    assert {"bay", second} < names
    assert {source_of(tmp_path / "out", name) for name in names} == {str(a), str(b), str(c)}
    assert list(process(b).written) == [second]


def test_a_name_from_a_collision_outlasts_it(process, counting, tmp_path):
    a, b = scene(tmp_path / "a" / "bay.tif"), scene(tmp_path / "b" / "Bay.tif", 1)
    names = set(process(a, b).written)
    assert names == {f"{path.stem}_{token(str(path))[:6]}" for path in (a, b)}
    assert set(process(a).written) | set(process(b).written) == names
    assert len(counting.calls) == 2


def test_moved_inputs_are_not_redone_but_changed_ones_are_noticed(process, counting, tmp_path):
    for seed, path in enumerate(["a/bay.tif", "b/bay.tif", "b/cove.tif"]):
        scene(tmp_path / "in" / path, seed)
    names = set(process(tmp_path / "in/*/*.tif").written)
    for old, new in (("in", "moved"), ("moved", "again")):
        (tmp_path / old).rename(tmp_path / new)
        outcome = process(tmp_path / new / "*/*.tif", formats="gpkg,shp" if old == "in" else "gpkg")
        assert (set(outcome.written), outcome.failed) == (names, {})
    assert len(counting.calls) == 6  # once more for the shapefiles

    os.utime(scene(tmp_path / "again/b/cove.tif", seed=2), ns=(0, 0))
    assert "--overwrite" in process(tmp_path / "again/b/cove.tif").failed["cove"]


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("earthsearch_2020_cog", "S2*"),
        ("earthsearch_2020_cog", "*/S2*.json"),
        ("safe_l1c_pixels", "*T56JMM*.zip"),
        ("sinergise_l1c_tile", ""),
    ],
)
def test_real_products_are_known_again_after_a_move(data, tmp_path, kind, pattern):
    def process(folder):
        outcome = geoaqua.process_scenes(
            tmp_path / folder / kind / pattern, tmp_path / "out", model=model
        )
        assert not outcome.failed
        return outcome.written

    model = function_model(lambda windows: windows[:, [0, 0, 0]], bands=["red"], stride=512)
    shutil.copytree(data / "sentinel2" / kind, tmp_path / "in" / kind)
    (name,) = process("in")
    assert not process("in")[name].files
    (tmp_path / "in").rename(tmp_path / "moved")
    assert not process("moved")[name].files


def test_another_input_does_not_replace_the_result_of_a_deleted_one(process, tmp_path):
    process(old := scene(tmp_path / "2021" / "bay.tif"))
    old.unlink()
    (name,) = process(scene(tmp_path / "2022" / "bay.tif", 1), overwrite=True).written
    assert (name != "bay", source_of(tmp_path / "out", "bay")) == (True, str(old))


def test_the_first_releases_results_are_still_known():
    """Its folders record this name, which must not change with new fields of a card."""
    zeros = scene_of(np.zeros((4, 8, 8)))
    for band in zeros:
        zeros[band].data = dask.array.zeros((8, 8), dtype=np.float32, name=band)
    card = geoaqua.Model.load("aquaculture").card.updated(stride=480)
    result = geoaqua.predict(zeros, geoaqua.Model(card, weights=b"weights"))
    assert result["classes"].data.name == "classes-9d2f3b180b3e2669f1abda6fb3350307"


def test_composites_of_two_places_share_a_folder(run, tmp_path):
    scene(tmp_path / "bay_20210105.tif")
    east = Affine(10, 0, 600_000, 0, -10, 2_950_000)
    scene(tmp_path / "cove_20210106.tif", transform=east)
    for name in ("bay_20210105", "cove_20210106", "bay_20210105", "cove_20210106"):
        done = run("composite", tmp_path / f"{name}.tif", "--dates", "2021", "-o", tmp_path / "out")
        assert done.status == 0
    assert "already done" in done.printed
    wests = []
    for path in sorted((tmp_path / "out").glob("composite_2021-01-01_2021-12-31*.tif")):
        with rasterio.open(path) as raster:
            wests.append(raster.bounds.left)
    assert wests == [500_000, 600_000]


@pytest.mark.parametrize("kind", ["gpkg", "shp", "parquet", "geojson"])
def test_the_merged_layer_holds_every_scene_in_one_crs(process, tmp_path, kind):
    inputs = scene(tmp_path / "merged.tif"), scene(tmp_path / "far.tif", 1, crs="EPSG:32651")
    outcome = process(*inputs, formats=kind)
    merged = geopandas.read_file(tmp_path / "out" / "merged.gpkg", layer="pixelwise")
    assert (merged.crs.to_epsg(), outcome.failed) == (4326, {})
    for name, written in outcome.written.items():
        own, totals = merged[merged.scene == name], written.totals["pixelwise"].values()
        assert len(own) == sum(total["polygons"] for total in totals) > 0
        assert own.geometry.bounds.minx.round().unique().tolist() == [123 if name == "far" else 117]


def test_the_merged_layer_follows_the_scenes_and_keeps_edits(process, tmp_path):
    def delete_a_farm(name):
        with closing(sqlite3.connect(tmp_path / "out" / name)) as database, database:
            database.execute("DELETE FROM pixelwise WHERE fid = 1")

    def count(path):
        return len(geopandas.read_file(path, layer="pixelwise"))

    bay, merged = scene(tmp_path / "bay.tif"), tmp_path / "out" / "merged.gpkg"
    assert merged not in process(bay).summary.files
    process(scene(tmp_path / "cove.tif"))
    assert count(merged) == 2 * (each := count(tmp_path / "out" / "bay.gpkg"))
    assert process(bay).summary.kept == [merged]
    delete_a_farm("merged.gpkg")
    delete_a_farm("cove.gpkg")
    (backup,) = process(bay).summary.backups
    assert count(backup) == count(merged) == 2 * each - 1


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_batch_merges_as_it_goes_unless_a_scene_changes_meanwhile(
    process, tmp_path, monkeypatch, is_edited
):
    def result(merge):
        drafts.append(real(merge))
        with closing(sqlite3.connect(tmp_path / "out/a.gpkg")) as database, database:
            database.execute("DELETE FROM pixelwise WHERE fid = 1 AND ?", [is_edited])
        return drafts[0]

    def farms(*names):
        files = (tmp_path / "out" / f"{name}.gpkg" for name in names)
        return [shape for file in files for shape in geopandas.read_file(file, layer=0).geometry]

    drafts, real, late = [], EarlyMerge.result, Mock(wraps=merging.draft_layer)
    process(scene(tmp_path / "b.tif"))
    monkeypatch.setattr(EarlyMerge, "result", result)
    monkeypatch.setattr(merging, "draft_layer", late)
    process(scene(tmp_path / "c.tif", 1), tmp_path / "absent.tif", scene(tmp_path / "a.tif", 2))
    assert (len(drafts[0].stamps), late.call_count) == (3, is_edited)
    assert all(map(shapely.equals, farms("merged"), farms(*"abc")))
    assert len(farms("merged")) == len(farms(*"abc"))
    assert not list((tmp_path / "out").glob(".*"))


def test_a_scene_that_another_run_holds_is_tried_again(process, tmp_path, monkeypatch):
    holding = locked(tmp_path / "out", "bay")
    holding.__enter__()
    monkeypatch.setattr(batch, "_BUSY_SECONDS", 0)
    monkeypatch.setattr(batch.Listener, "note", lambda *_: holding.__exit__(None, None, None))
    outcome = process(scene(tmp_path / "bay.tif"), scene(tmp_path / "cove.tif"))
    assert (set(outcome.written), outcome.failed) == ({"bay", "cove"}, {})


def test_an_interrupted_overwrite_resumes(process, counting, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    inputs = [scene(tmp_path / f"{name}.tif", seed) for seed, name in enumerate("abc")]
    process(*inputs)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch.Listener, "finished", interrupt)
        patch.setattr(batch, "_MOST_AT_ONCE", 1)
        process(*inputs, min_area=30_000, overwrite=True)
    assert not process(*inputs, min_area=30_000, overwrite=True).failed
    assert len(counting.calls) == 6
    process(*inputs, min_area=30_000, overwrite=True)
    assert len(counting.calls) == 9
    assert not list((tmp_path / "out").glob(".*"))


@pytest.mark.parametrize("saved", [1, 4, 7])
def test_no_window_of_a_finished_block_runs_again(counting, tmp_path, saved):
    def interrupt(done, total):
        if done == saved:
            raise KeyboardInterrupt

    bands = scene_of(np.random.default_rng(0).random((4, 96, 96)), chunks=32)
    result = geoaqua.predict(bands, function_model(counting), window=32, stride=16, block=32)
    with dask.config.set(scheduler="sync", num_workers=1):
        with pytest.raises(KeyboardInterrupt):
            geoaqua.write(result, tmp_path, probability=True, progress=interrupt)
        finished = [int(path.stem) for path in tmp_path.rglob("?.block")]
        counting.calls.clear()
        geoaqua.write(result, tmp_path, probability=True)
    windows_by_block = np.outer([1, 2, 2], [1, 2, 2]).ravel()
    assert len(finished) == saved
    assert len(counting.calls) == np.delete(windows_by_block, finished).sum()
    geoaqua.write(result, tmp_path / "whole", probability=True)
    for name in ("scene_pixelwise.tif", "scene_pixelwise_probability.tif"):
        assert (tmp_path / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.parametrize("renames", range(0, 11, 2))
def test_a_crash_between_two_renames_loses_nothing(
    process, counting, tmp_path, monkeypatch, renames
):
    bay, replace, left = scene(tmp_path / "bay.tif"), Path.replace, iter(range(renames))

    def crashing(draft, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crashing)
        process(bay, formats="gpkg,shp")
    if (shapefile := tmp_path / "out" / "bay_pixelwise.shp").exists():
        assert geopandas.read_file(shapefile).area_m2.all()
    assert not process(bay, formats="gpkg,shp").failed
    assert len(counting.calls) == 1
    assert len(geopandas.read_file(shapefile)) > 0
    assert not [*(tmp_path / "out").glob(".*"), *(tmp_path / "out").glob("*backup*")]


def test_a_video_keeps_its_results_when_it_moves_and_when_a_namesake_follows_it(tmp_path):
    from tests.footage import counting_frames, write_video

    def process(day, **settings):
        return geoaqua.process_recordings(tmp_path / day, tmp_path / "out", model=None, **settings)

    for day, count in (("monday", 4), ("tuesday", 6)):
        (tmp_path / day).mkdir()
        write_video(tmp_path / day / "GOPR0001.MP4", counting_frames(count))
    process("monday")
    (tmp_path / "monday").rename(tmp_path / "archive")
    assert process("archive").written["GOPR0001"].files == []
    shutil.rmtree(tmp_path / "archive")
    (name,) = process("tuesday", overwrite=True).written
    rows = [
        (tmp_path / "out" / f"{one}.csv").read_text().count("\n") - 1 for one in ("GOPR0001", name)
    ]
    assert rows == [4, 6]


def test_recordings_are_a_batch_too(tmp_path):
    from PIL import Image

    for day in ("monday", "tuesday"):
        (tmp_path / day / "bow").mkdir(parents=True)
        Image.new("RGB", (32, 24), "navy").save(tmp_path / day / "bow" / "20240501_120000.png")
    (tmp_path / "cut.mp4").write_bytes(b"\0" * 64)
    out = tmp_path / "out"
    assert list(geoaqua.process_recordings(tmp_path / "monday/bow", out, model=None).written) == [
        "bow"
    ]
    inputs = [tmp_path / "tuesday/bow", tmp_path / "cut.mp4", tmp_path / "monday/bow"]
    outcome = geoaqua.process_recordings(inputs, out, model=None)
    assert (len(outcome.written), list(outcome.failed)) == (2, ["cut"])
    assert outcome.written["bow"].kept == [out / "bow.csv"]
