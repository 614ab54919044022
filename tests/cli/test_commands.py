import json
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio

from tests.builders import patchy_numbers, write_raster


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "bay.tif", patchy_numbers((64, 64)))


def test_predict_then_again_then_vectorize(run, scene, pixel_model, tmp_path):
    out = tmp_path / "out"
    command = ["predict", scene, "-o", out, "--model", pixel_model, "--probability"]
    first = run(*command)
    assert (first.status, first.errors) == (0, "")
    assert "bay, pixelwise:" in first.printed and str(out / "bay.gpkg") in first.printed
    assert "already done" in run(*command).printed

    arguments = ["-o", tmp_path / "large", "--min-area", 30_000, "--format", "shp"]
    assert run("vectorize", out / "bay_pixelwise.tif", *arguments).status == 0
    farms = geopandas.read_file(out / "bay.gpkg", layer="pixelwise")
    large = geopandas.read_file(tmp_path / "large/bay_pixelwise.shp")
    expected = farms[farms.area_m2 >= 30_000]
    assert 0 < len(large) < len(farms)
    assert sorted(large.confidence) == pytest.approx(sorted(expected.confidence), abs=2e-4)


def test_a_bad_input_does_not_stop_the_others_and_equal_names_stay_apart(
    run, pixel_model, tmp_path
):
    for seed, year in enumerate(["2018", "2021"]):
        (tmp_path / year).mkdir()
        write_raster(tmp_path / year / "bay.TIF", patchy_numbers((32, 32), seed))
    inputs = tmp_path / "2018", tmp_path / "gone.tif", tmp_path / "2021" / "*.TIF"
    outcome = run("predict", *inputs, "-o", tmp_path / "out", "-m", pixel_model)
    assert outcome.status == 1
    assert "1 of 3 inputs failed: gone" in outcome.errors
    assert len(list((tmp_path / "out").glob("bay_*.gpkg"))) == 2


def test_inspect_says_how_and_why(run, tmp_path):
    path = write_raster(tmp_path / "a.tif", patchy_numbers((64, 64)), ["B2", "B3", "B4", "B8A"])
    printed = run("inspect", path).printed
    for fact in ("EPSG:32650", "blue, green, red, nir08", "value x 0.0001 + 0", "dark pixels"):
        assert fact in printed
    report = json.loads(run("inspect", path, "--json").printed)
    assert report["models"]["aquaculture"]["bands"] == ["red", "green", "blue", "nir08"]


def test_models_lists_and_describes(run):
    assert "background, cage, raft" in run("models").printed
    assert "trained on" in run("models", "aquaculture").printed


def test_the_demo_says_that_it_is_generated_and_finds_the_farms(run, tmp_path):
    from geoaqua.training.simulation.scene import demo_scene
    from geoaqua.workflow.samples import write_cruise

    write_cruise(tmp_path, frames=2)  # The demo then spares itself a longer one.
    outcome = run("demo", "-o", tmp_path)
    assert outcome.status == 0 and "generated" in outcome.printed
    with rasterio.open(tmp_path / "simulated_bay_aquaculture.tif") as raster:
        found = raster.read(1)
    truth = demo_scene()[1]
    for value in (1, 2):
        assert np.mean(found[truth == value] == value) > 0.7


def test_help_loads_nothing_heavy():
    program = (
        "import sys, geoaqua.cli.app; print({'torch', 'numpy', 'rasterio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_results_in_the_input_folder_are_not_taken_for_scenes(run, scene, pixel_model, tmp_path):
    for _ in range(2):
        outcome = run("predict", tmp_path, "-o", tmp_path, "-m", pixel_model, "--probability")
        assert (outcome.status, outcome.errors) == (0, "")
    scene.unlink()
    assert run("vectorize", tmp_path, "-o", tmp_path / "again").status == 0
