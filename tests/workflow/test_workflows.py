"""Workflow files and the data catalog."""

import json
import os
import shutil
from pathlib import Path

import geopandas
import pandas as pd
import pytest
import yaml

import geoaqua
from geoaqua.sources.sentinel2 import search
from tests.builders import patchy_numbers, write_raster
from tests.sources.sentinel2.loopback import Loopback

ROOT = Path(__file__).parents[2]
SHIPPED = [
    path.name
    for path in sorted((ROOT / "workflows").glob("*.yaml"))
    if "steps" in yaml.safe_load(path.read_bytes())
]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "workflows", folder / "workflows")
    shutil.copy(ROOT / "data_catalog.yaml", folder)
    return folder


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_workflow_passes_its_dry_run(run, clone, name, monkeypatch):
    monkeypatch.setattr(search, "fetch_json", lambda *_: pytest.fail("it went online"))
    done = run("run", clone / "workflows" / name, "--dry-run")
    assert (done.status, name.startswith("run_")) == (0, True)
    assert "writes" in done.printed
    assert not (clone / "runs" / name.removeprefix("run_").removesuffix(".yaml")).exists()


def test_the_scene_folder_runs_as_planned(run, clone):
    file, out = clone / "workflows" / "run_scene_folder.yaml", clone / "scenes"
    plan = run("run", file, "-o", out, "--dry-run").printed
    assert run("run", file, "-o", out).status == 0
    lines = [line.strip() for line in plan.splitlines()]
    planned = [n for one in lines if one.startswith("writes") for n in one[7:].split(", ")]
    assert len(planned) > 12
    assert all((out / name).exists() for name in planned)
    assert "27 windows" in lines[-1]
    assert geopandas.read_file(out / "merged.gpkg", layer="aquaculture").scene.nunique() == 3
    assert pd.read_csv(out / "leases.csv").area_ha.sum() > 100
    record = json.loads((out / "bay_1.json").read_text())["results"]["aquaculture"]
    assert (record["input"]["licence"], record["settings"]["min_area"]) == ("MIT", 200)
    assert "keeps bay_1_aquaculture.tif" in run("run", file, "-o", out, "--dry-run").printed


def test_the_cruise_runs(clone):
    assert not geoaqua.run_workflow(clone / "workflows/run_ship_cruise.yaml", clone / "ship").failed
    rows = pd.read_csv(clone / "ship" / "simulated_cruise.csv")
    assert rows.whitecap_fraction[-8:].mean() > rows.whitecap_fraction[:8].mean()
    assert rows.beaufort.notna().any()
    assert (clone / "ship" / "simulated_cruise_wind.png").exists()


def test_the_drone_survey_runs(clone):
    outcome = geoaqua.run_workflow(clone / "workflows/run_drone_survey.yaml", clone / "drone")
    calm, windy = (outcome.written[name].totals["whitecap"] for name in ("morning", "afternoon"))
    assert windy["whitecap"]["area_m2"] > calm["whitecap"]["area_m2"]
    assert (clone / "drone" / "morning_seastate.tif").exists()


def test_the_sansha_workflow_runs_against_a_stand_in_for_earth_search(
    run, clone, tmp_path, monkeypatch
):
    from affine import Affine

    server = Loopback()
    monkeypatch.setitem(search.CATALOGS, "earth-search", server.url)
    place = {"crs": "EPSG:32650", "transform": Affine(10, 0, 780_000, 0, -10, 2_945_000)}
    for seed, day in enumerate(["2018-02-13", "2021-01-20", "2021-03-05"]):
        assets = {}
        for band, pixels in zip(
            ["red", "green", "blue", "nir"], patchy_numbers((64, 64), seed), strict=True
        ):
            write_raster(tmp_path / f"{day}_{band}.tif", pixels[None], None, **place)
            assets[band] = {
                "href": f"{day}_{band}.tif",
                "raster:bands": [{"scale": 1e-4, "offset": 0}],
            }
        item = {"type": "Feature", "stac_version": "1.0.0", "id": f"S2_{day}", "assets": assets}
        item["properties"] = {"datetime": f"{day}T02:30:00Z", "eo:cloud_cover": 1}
        (tmp_path / "item.json").write_text(json.dumps(item))
        server.add(tmp_path / "item.json")
    file, out = clone / "workflows" / "run_sansha_bay.yaml", tmp_path / "out"
    try:
        plan = run("run", file, "-o", out, "--dry-run", "--online").printed
        done = run("run", file, "-o", out)
    finally:
        server.shutdown()
        server.server_close()
    assert "reads S2_2021-01-20, S2_2021-03-05" in plan
    assert (done.status, done.errors) == (0, "")
    assert {"sansha_2018.gpkg", "sansha_2021.gpkg", "change.csv"} < {p.name for p in out.iterdir()}


@pytest.fixture
def project(tmp_path, pixel_model, monkeypatch):
    """A folder with awkward characters, used from another folder."""
    folder = tmp_path / "海 [2021]"
    (folder / "scenes").mkdir(parents=True)
    (folder / "jobs").mkdir()
    write_raster(folder / "scenes" / "bay.tif", patchy_numbers((32, 32)), None)
    shutil.copytree(pixel_model, folder / "model")
    (folder / "data_catalog.yaml").write_text(
        "scenes:\n"
        "  bays:\n"
        "    path: scenes\\*.tif\n"
        "    bands: red,green,blue,nir\n"
        "    License: CC0\n"
        "models:\n"
        "  mine: model\n"
    )
    monkeypatch.chdir(tmp_path)

    def write(text):
        (folder / "jobs" / "job.yaml").write_text(text, "utf-8-sig")
        return folder / "jobs" / "job.yaml"

    return write


GOOD = "output: out\nsteps:\n  - predict:\n      inputs: bays\n      model: mine\n"


def test_paths_start_from_the_file_that_holds_them(project):
    second = (
        "  - Predict: {input: ../scenes, model: ../model, bands: [red, green, blue, nir],\n"
        "      folder: 2021, Min-Area: 1e4, name: 010, probability: yes, window: }\n"
    )
    file = project(GOOD + second)
    outcome = geoaqua.run_workflow(file)
    assert (list(outcome.written), outcome.failed) == (["bay", "2021/010"], {})
    assert (file.parent / "out" / "2021" / "010_pixelwise_probability.tif").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no colon in a name")
def test_a_time_in_a_name_is_no_address_and_a_key_in_a_source_is_dropped(run, project):
    file = project("output: out\nsteps:\n- predict: {inputs: noon, model: mine, composite: no}")
    write_raster(file.parents[1] / "2024-05-01T12:00.tif", patchy_numbers((32, 32)))
    catalog = file.parents[1] / "data_catalog.yaml"
    entry = "  noon: {path: '*T12:00.tif', source: 'https://example.org/x?token=SECRET'}\nmodels:"
    catalog.write_text(catalog.read_text().replace("models:", entry))
    assert "example.org/x)" in run("run", file, "--dry-run").printed
    assert run("run", file).status == 0
    record = (file.parent / "out" / "2024-05-01T12_00.json").read_text("utf-8")
    assert ("example.org/x" in record, "SECRET" in record) == (True, False)


def test_clocks_stay_as_typed(project):
    from PIL import Image

    file = project("output: out\nsteps:\n- frames: {inputs: bow, model: none, time_zone: +08:00}")
    (file.parent / "bow").mkdir()
    Image.new("RGB", (32, 24)).save(file.parent / "bow" / "20240501_120000.png")
    geoaqua.run_workflow(file)
    assert pd.read_csv(file.parent / "out" / "bow.csv").time[0].startswith("2024-05-01T04:00")


def test_a_label_set_of_the_catalog_is_scored(clone):
    file = clone / "score.yaml"
    file.write_text(
        "output: scores\nsteps:\n- evaluate: {labels: simulated_true_farms, model: farms}"
    )
    geoaqua.run_workflow(file)
    scores = json.loads((clone / "scores" / "aquaculture_scores.json").read_text())
    assert list(scores["scenes"]) == ["bay_1", "bay_2", "bay_3"]


@pytest.mark.parametrize(
    ("added", "line", "cause"),
    [
        ("      min_aera: 5\n", 6, "did you mean 'min_area'"),
        ("      window: wide\n", 6, "window: .*integer"),
        ("      stride: 0\n", 6, "would not advance"),
        ("      format: kml\n", 6, "format kml: unknown"),
        ("      dates: last spring\n", 6, "the year first"),
        ("      aoi: bay.gpkg\n", 6, "nothing is at"),
        ("      model: mine\n", 6, "given twice"),
        ("      workers: 2\n", 6, "top of the file"),
        ("      folder: ../up\n", 6, "within the workflow's output"),
        ("      name: !!python/object/apply:print [hello]\n", 6, "tag .* is not allowed"),
        ("\tstride: 4\n", 6, "not valid YAML"),
        ("  - predcit: {}\n", 6, "did you mean 'predict'"),
        ("  - predict:\n    inputs: bays\n", 6, "indented under it"),
        ("  - predict:\n      imputs: bays\n", 7, "did you mean 'inputs'"),
        ("  - predict:\n      inputs:\n        - bays\n        - bayz\n", 9, "Did you mean 'bays'"),
        ("  - predict: {inputs: bays, model: mien}\n", 6, "Did you mean 'mine'"),
        ("  - predict: {inputs: ＢＡＹＳ}\n", 6, "Did you mean 'bays'"),  # noqa: RUF001
        ("  - predict: {model: mine}\n", 6, "needs inputs"),
        ("  - frames: {inputs: bays}\n", 6, "catalog's scenes, and here footage"),
        ("  - zones: {feild: name}\n", 6, "did you mean 'field'"),
        ("  - change: {before: a}\n", 6, "after: Field required"),
        ("  - change:\n      before: .\n      after: 2012\n", 8, "no earlier step writes"),
        ("  - change: {before: ., after: ., drift: 99}\n", 6, "drift 99"),
        ("  - sites: {gap: -5}\n", 6, "gap -5"),
        ("  - zones: {zones: job.yaml}\n", 6, "not a vector file"),
        ("  - frames: {inputs: job.yaml, track: [a.csv, b.csv]}\n", 6, "give one file"),
        ("  - predict: {inputs: bays, model: [mine, mine]}\n", 6, "the same name"),
        ("      input: bays\n", 6, "the same key"),
        ("worker: 2\n", 6, "did you mean 'workers'"),
        ("workers: lots\n", 6, "give auto"),
        ("version: 2\n", 6, "upgrade"),
    ],
)
def test_a_fault_gets_its_line_before_any_work(project, added, line, cause):
    file = project(GOOD + added)
    with pytest.raises(geoaqua.InputError, match=f"job.yaml, line {line}: .*{cause}"):
        geoaqua.run_workflow(file)
    assert not (file.parent / "out").exists()


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        ("  other: {path: model, sorce: us}\n", "line 8: .*did you mean 'source'"),
        ("  bays: model\n", "line 8: bays is in scenes too"),
        ("camras: {}\n", "line 8: .*did you mean 'cameras'"),
        ("footage:\n  bow: {path: a.mp4, evry: 2s}\n", "line 9: .*did you mean 'every'"),
    ],
)
def test_so_does_a_fault_in_the_catalog(project, added, cause):
    file = project(GOOD)
    with (file.parents[1] / "data_catalog.yaml").open("a") as catalog:
        catalog.write(added)
    with pytest.raises(geoaqua.InputError, match=f"data_catalog.yaml, {cause}"):
        geoaqua.run_workflow(file)


def test_a_file_that_multiplies_itself_is_refused(project):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(geoaqua.InputError, match="over the limit"):
        geoaqua.run_workflow(project("\n".join(["a0: &a0 x", *levels])))


def test_recipes_and_workflows_are_told_apart(run, tmp_path):
    assert "Use: geoaqua train" in run("run", ROOT / "workflows" / "paper.yaml").errors
    workflow = ROOT / "workflows" / "run_scene_folder.yaml"
    assert "Use: geoaqua run" in run("train", workflow, "-o", tmp_path / "model").errors


def test_a_dry_run_lists_what_would_fail(run, project):
    file = project(GOOD.replace("bays", "[bays, ../scenes]"))
    done = run("run", file, "--dry-run")
    assert (done.status, "--bands" in done.errors) == (1, True)
    assert "bay: 32 x 32 pixels, 1 window" in done.printed
