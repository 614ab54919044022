import shutil
import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import geoaqua
from tests.builders import scene_of

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plug-in"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder, EXAMPLE]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture
def installed(built, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site := shutil.copytree(built, tmp_path / "site"))
    yield site
    sys.modules.pop("geoaqua_algae", None)


def bay():
    """Blue water with a green patch; the right third is brown."""
    image = np.full((100, 192, 3), (20, 40, 80), np.uint8)
    image[10:20, 30:50], image[:, 128:] = (20, 120, 40), (120, 90, 40)
    return image


def test_the_manual_shows_the_example():
    page = (ROOT / "docs/plug-ins.md").read_text()
    for name in ("pyproject.toml", "geoaqua_algae.py"):
        assert (EXAMPLE / name).read_text() in page


def test_both_kinds_of_stage_run_on_frames(installed, tmp_path, run):
    assert "algae" in run("models").printed
    Image.fromarray(bay()).save(photo := tmp_path / "bay.png")
    command = (
        "frames",
        photo,
        "-m",
        "Algae",
        "-m",
        "colour",
        "--name",
        "bay",
        "-o",
        tmp_path / "out",
    )
    assert run(*command).status == 0
    [row] = pd.read_csv(tmp_path / "out/bay.csv").itertuples()
    assert (row.algae_pixel_fraction, row.colour) == (pytest.approx(200 / 19_200), "blue")
    assert 0.5 < row.colour_probability < 1

    assert "already done" in run(*command).printed
    with (installed / "geoaqua_algae.py").open("a") as code:
        code.write("# changed\n")
    assert "--overwrite" in run(*command).errors


@pytest.mark.parametrize("block", [64, 1024])
def test_both_kinds_of_stage_run_on_a_scene(installed, tmp_path, block):
    image = bay().transpose(2, 0, 1) / np.float32(255)
    image[:, 50:, :64] = np.nan
    scene = scene_of(image, ["red", "green", "blue"])
    results = [geoaqua.predict(scene, model, block=block) for model in ("algae", "colour")]
    assert results[1]["classes"].values.tolist() == [[3, 3, 1], [255, 3, 1]]
    geoaqua.write(results, tmp_path, name="bay", probability=True)
    algae, cells = (
        geopandas.read_file(tmp_path / "bay.gpkg", layer=n) for n in ("algae", "colour")
    )
    assert algae.area.tolist() == [200 * 100]
    assert dict(zip(cells["class"], cells.area / (500 * 640), strict=True)) == {
        "blue": 3,
        "brown": 2,
    }
    assert tuple(cells.total_bounds) == scene.rio.bounds()
    reopened = geoaqua.open_result(tmp_path / "bay_colour.tif")
    assert reopened["class"].values.tolist() == ["no answer", "brown", "green", "blue"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import nothing_of_the_kind", "No module named"),
        ("def algae(): return 3", "return a Model"),
    ],
)
def test_a_broken_plug_in_is_named(installed, code, cause):
    (installed / "geoaqua_algae.py").write_text(code)
    with pytest.raises(geoaqua.InputError, match=f"geoaqua_algae:algae.*{cause}"):
        geoaqua.Model.load("algae")
    assert geoaqua.Model.load("aquaculture").card.name == "aquaculture"
