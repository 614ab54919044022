import io
import sqlite3
from base64 import b64decode
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from PIL import Image
from scipy.spatial import KDTree
from shapely import box

import geoaqua
from geoaqua.products import output_folder
from geoaqua.products.contents import FolderContents
from geoaqua.products.holdings import Holding
from geoaqua.products.report import scenes
from geoaqua.products.report.charts import Chart
from tests.builders import PIXEL_AREA, result_of
from tests.footage import PLACED, foam_model, rendered_sea, write_video
from tests.surveys import AWKWARD_NAMES, CAGE, CLOUD, NO_DATA, RAFT, painted, write_run, zones_of
from tests.viewers import open_in_chromium

BAY = painted(
    (100, 100),
    (RAFT, 10, 10, 20, 30),
    (RAFT, 50, 10, 10, 10),
    (CAGE, 50, 60, 10, 20),
    (CAGE, 40, 40, 1, 1),
    (CLOUD, 80, 0, 20, 50),
    (NO_DATA, 95, 60, 5, 40),
)
TEXTS = "const texts = selector => all(selector).map(one => one.textContent.trim());"


def test_the_page_shows_the_map_the_figures_the_doubts_and_the_failures(tmp_path):
    confidence = np.full(BAY.shape, 0.9)
    confidence[50:60, :30], confidence[10:30], confidence[40, 40] = 0.6, 0.7, 0.5
    write_run(tmp_path, BAY, confidence=confidence)
    failed = {"far": "https://user:pw@host.invalid/far.tif?sig=secret: cannot be read."}
    report, _ = geoaqua.hand_over(tmp_path, failed)
    found, errors, picture = open_in_chromium(
        report,
        TEXTS
        + """
        const view = all(".view")[0], bar = () => texts(".scale")[0], bars = [bar()];
        all("[data-zoom='2']")[0].click(); bars.push(bar());
        all("[data-zoom='0.5']")[0].click();
        const hidden = () => getComputedStyle(all(".filled")[0]).display, shown = [];
        for (const _ of "12") { view.querySelector("input").click(); shown.push(hidden()); }
        return {figures: texts(".figures b"), doubts: texts("#check b"),
                failed: texts("#failed dd"),
                limits: texts("#models li"), bars, shown,
                frame: view.getBoundingClientRect()};""",
    )
    assert errors == []
    hectares = [f"{pixels * PIXEL_AREA / 1e4:.2f}ha" for pixels in (201, 700)]
    assert found["figures"] == [*hectares, "0.881km²", "10.0%", "2.0%"]
    assert found["doubts"] == ["raft, 60%", "raft, 70%", "cage, 90%", "cage, 50%"]
    assert found["failed"][0] == "https://host.invalid/far.tif cannot be read."
    assert b"secret" not in report.read_bytes()
    assert "states no limits" in found["limits"][0]
    assert (found["bars"], found["shown"]) == (["200 m", "100 m"], ["none", "inline"])

    def colour(column, row):
        x, y, side = (found["frame"][key] for key in ("x", "y", "width"))
        return picture[int(y + row / 100 * side), int(x + column / 100 * side)].astype(int)

    np.testing.assert_allclose(colour(70, 25), [70, 115, 136], atol=5)  # the water's imagery
    assert colour(25, 20)[1] > colour(25, 20)[2] + 50  # yellow
    assert colour(70, 55)[0] > colour(70, 55)[1] + 40  # red
    np.testing.assert_allclose(colour(35, 88), 200, atol=2)  # cloud


def test_users_text_stays_text_and_frames_get_their_series_and_overlays(tmp_path):
    out = write_run(tmp_path / "<b>out", BAY, name="<i>三沙 & 'co'")
    zones = zones_of(
        (name, box(25 * n, 0, 25 * n + 25, 99)) for n, name in enumerate(AWKWARD_NAMES)
    )
    geoaqua.zone_statistics(out, zones, out)
    frames = [rendered_sea((320, 240), 300, 20, (90, 45, 0), [(20, 0, r)]) for r in (1, 2, 3)]
    video = write_video(tmp_path / "mast.mp4", frames)
    geoaqua.process_frames(video, out, foam_model(), geoaqua.Camera(**PLACED), mosaic="all")
    report, _ = geoaqua.hand_over(out, dict.fromkeys(AWKWARD_NAMES, AWKWARD_NAMES[0]))
    found, errors, _ = open_in_chromium(
        report,
        TEXTS
        + """return {title: document.title, failed: texts("#failed b"), labels: texts(".label"),
            zones: texts(".zones tbody td:first-child"), scene: texts("#model-1 tbody th"),
            dots: all("path.dots").map(one => one.getAttribute("d")),
            pictures: all("img").map(one => one.naturalWidth), maps: all(".view").length};""",
    )
    assert errors == []
    assert found["title"] == "<b>out: survey report"
    assert sorted(found["failed"]) == sorted(AWKWARD_NAMES)
    assert found["zones"][:4] == found["labels"] == AWKWARD_NAMES
    assert (found["scene"], found["maps"]) == (["<i>三沙 & 'co'"], 3)
    (dots,), (sheet,) = found["dots"], found["pictures"]
    heights = [float(dot.split()[1].removesuffix("h0")) for dot in dots.split("M")[1:]]
    assert len(heights) == 3 and heights == sorted(heights, reverse=True)  # rising coverage
    assert sheet > 300


def test_a_chart_stays_small_and_keeps_its_gaps():
    times = pd.Series(np.r_[np.arange(100_000), np.arange(200_000, 300_000)], dtype=float)
    values = pd.Series(np.random.default_rng(0).random(len(times)))
    chart = Chart("noise", 0, 300_000, True, 1)
    chart.add_line("line", times, values)
    chart.add_dots("dots", times, values)
    line, dots = chart.traces
    assert line.path.count("M") == 2
    assert len(line.path) + len(dots.path) < 400_000


@pytest.mark.parametrize("crs", ["EPSG:32650", "EPSG:4326"])
def test_a_crowded_class_is_drawn_as_dots_where_its_shapes_would_be(tmp_path, monkeypatch, crs):
    def drawn():
        (section,) = scenes.model_sections(FolderContents.read(tmp_path, {}))
        return section.maps[0]

    classes = np.zeros((90, 90), np.uint8)
    classes[3:40:4, 5:80:3], classes[60:70, 10:30] = RAFT, CAGE
    place = {"crs": crs, "transform": Affine(1e-4, 0, 120, 0, -1e-4, 60)} if "4326" in crs else {}
    geoaqua.write(result_of(classes, **place), tmp_path, raster=False)
    monkeypatch.setattr(scenes, "MAX_POINTS", 100)
    from_index = drawn()
    monkeypatch.setattr(Holding, "unedited_package", None)
    from_shapes = drawn()
    assert from_index.shapes == from_shapes.shapes != []
    dots = [
        np.argwhere(Image.open(io.BytesIO(b64decode(one.pictures[0].address.partition(",")[2]))))
        for one in (from_index, from_shapes)
    ]
    assert len(dots[0]) == len(dots[1]) == 250
    assert KDTree(dots[0]).query(dots[1])[0].max() <= 2


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_geopackage_is_hashed_once_at_most(tmp_path, monkeypatch, is_edited):
    write_run(tmp_path, BAY)
    with closing(sqlite3.connect(tmp_path / "bay.gpkg")) as database, database:
        database.execute("DELETE FROM model WHERE fid = 1 AND ?", [is_edited])
    monkeypatch.setattr(output_folder, "digest_of", hashed := Mock(wraps=output_folder.digest_of))
    geoaqua.hand_over(tmp_path)
    assert hashed.call_count == is_edited
