"""Everything here talks to a server of its own on loopback."""

import json
import logging
import os

import dask
import geopandas
import numpy as np
import pytest
import rasterio

import geoaqua
from geoaqua.sources import remote
from tests.builders import patchy_numbers, random_numbers
from tests.products_on_disk import WATER, filled, value_at, write_tile
from tests.sources.sentinel2.loopback import Loopback

BOX = "117.001,26.666,117.005,26.670"
PIXEL_DATA = r"GET /files/.* bytes=[1-9]"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "PAUSES", (0.01,) * 6)
    monkeypatch.setattr(remote, "STALL_SECONDS", 1)
    server = Loopback()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def season(server, tmp_path):
    """Five dates, with and without the offset; one is cloud and one too cloudy to take."""
    for day in range(5):
        numbers = random_numbers((160, 160), day) // 64 + patchy_numbers((160, 160))
        item = write_tile(
            tmp_path / "items" / f"day{day}",
            numbers + np.uint16(1000 * (day % 2)),
            np.full((80, 80), 9 if day == 2 else WATER),
            time=f"2021-02-0{day + 1}T02:40:00Z",
            offset=-0.1 * (day % 2),
            properties={"eo:cloud_cover": 95 if day == 4 else 10},
        )
        server.add(item)
    return geoaqua.composite(tmp_path / "items", aoi=BOX, dates="2021-02-01/2021-02-04")


@pytest.mark.parametrize("paging", ["POST", "GET"])
def test_one_command_from_a_box_and_dates_to_a_geopackage(
    run, server, season, pixel_model, tmp_path, paging
):
    server.paging = paging
    server.faults = {
        "search": [429, None, 503, "stall", None, "cut"],
        "HEAD /files/day0/B04": [503, 429],
        "GET /files/day1/B03.tif bytes=0": [429, 503],
        "GET /files/day3/B08.tif bytes=[1-9]": ["stall"],
        PIXEL_DATA: [503, 429, "cut", None, 503],
    }
    out = tmp_path / "out"
    outcome = run(
        "predict",
        "--aoi",
        BOX,
        "--dates",
        "2021-01/2021-03",
        "--catalog",
        server.url,
        "-o",
        out,
        "-m",
        pixel_model,
    )
    assert (outcome.status, outcome.errors) == (0, "")
    assert not any(server.faults.values())
    assert server.searches[0]["bbox"] == pytest.approx([117.001, 26.666, 117.005, 26.67])
    assert server.searches[0]["datetime"] == "2021-01-01T00:00:00Z/2021-03-31T23:59:59.999Z"
    expected = geoaqua.predict(season, pixel_model)
    with rasterio.open(out / "composite_2021-01-01_2021-03-31_pixelwise.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), expected["classes"])
    farms = geopandas.read_file(out / "composite_2021-01-01_2021-03-31.gpkg", layer="pixelwise")
    assert len(farms) == len(geoaqua.vectorize(expected)) > 0


def test_real_items_give_the_real_median(run, server, data, tmp_path):
    for item in sorted((data / "sentinel2/earthsearch_multidate").glob("*/*.json")):
        server.add(item)
    server.faults = {"search": [503, None, 429], PIXEL_DATA: [429, 503]}
    search = [
        "--aoi",
        "15.5,46.4,15.7,46.6",
        "--dates",
        "2023-08",
        "--catalog",
        server.url,
        "--max-cloud",
        100,
    ]
    assert run("composite", *search, "-o", tmp_path / "a.tif").status == 0
    assert value_at(
        geoaqua.open_scene(tmp_path / "a.tif"), "red", 548040, 5151960
    ) == pytest.approx(0.03205, abs=5.1e-5)
    assert "boa_offset_applied" in run("inspect", *search).printed
    assert (
        run("predict", *search, "-o", tmp_path, "-m", "aquaculture").errors.count("too coarse") == 1
    )


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({PIXEL_DATA: [503] * 999}, "still failing after 7 tries"),
        ({PIXEL_DATA: ["cut"] * 999}, "still failing after 7 tries"),
        ({"day1/B04": [404] * 99}, "B04.tif: the server answered HTTP 404"),
        ({"day1/SCL": [403] * 99}, "SCL.tif: the server answered HTTP 403"),
        ({"search": [None, *[500] * 99]}, "HTTP 500"),
        ({"search": [400]}, "HTTP 400"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_read_is_an_error_and_never_no_data(server, season, faults, message):
    server.faults = faults
    with pytest.raises(geoaqua.InputError, match=message):
        geoaqua.composite(aoi=BOX, dates="2021", catalog=server.url).compute(
            scheduler="synchronous"
        )


def test_circular_paging_and_an_empty_search(server, season):
    with pytest.raises(geoaqua.InputError, match="raise --max-cloud"):
        geoaqua.composite(aoi=BOX, dates="2021", catalog=server.url, max_cloud=1)
    server.paging = "circle"
    with pytest.raises(geoaqua.InputError, match="circle"):
        geoaqua.composite(aoi=BOX, dates="2021", catalog=server.url)


def test_a_box_across_the_antimeridian_is_searched_on_both_sides(server):
    with pytest.raises(geoaqua.InputError, match="no sentinel-2-l2a scene"):
        geoaqua.composite(aoi="179,-17,-179,-16", dates="2021", catalog=server.url)
    assert [search["bbox"] for search in server.searches] == [
        [179, -17, 180, -16],
        [-180, -17, -179, -16],
    ]


def test_signatures_are_renewed_and_never_shown(run, server, season, tmp_path, caplog):
    server.uses_per_token = 40
    search = ["--aoi", BOX, "--dates", "2021", "--catalog", f"{server.url}/api/stac/v1"]
    with caplog.at_level(logging.DEBUG):
        outcome = run("composite", *search, "-o", tmp_path / "out/a.tif")
        server.faults = {"/files/": [500] * 9999}
        server.items[0]["assets"]["red"]["href"] += "x"
        failure = run("composite", *search, "-o", tmp_path / "out/b.tif")
    assert (outcome.status, failure.status) == (0, 1) and len(server.tokens) > 1
    np.testing.assert_allclose(
        geoaqua.open_scene(tmp_path / "out/a.tif")["red"], season["red"], atol=1e-4
    )
    shown = [caplog.text, *vars(outcome).values(), *vars(failure).values()]
    assert "SECRET" not in str(
        [*shown, *(path.read_bytes() for path in (tmp_path / "out").glob("a.*"))]
    )


def test_a_signed_url_of_the_users_own(run, server, pixel_model, tmp_path):
    from tests.builders import write_raster

    server.files["/bay.tif"] = write_raster(
        tmp_path / "a.tif", patchy_numbers((64, 64))
    ).read_bytes()
    for signature, word in (("SECRET1", "wrote"), ("SECRET2", "already done")):
        outcome = run(
            "predict",
            f"{server.url}/bay.tif?se=1&sig={signature}",
            "-o",
            tmp_path / "out",
            "-m",
            pixel_model,
        )
        assert word in outcome.printed
    assert not [path for path in (tmp_path / "out").iterdir() if b"SECRET" in path.read_bytes()]
    assert "SECRET" not in run("inspect", f"{server.url}/gone.tif?sig=SECRET").errors


def test_only_the_blocks_of_the_area_are_fetched(server, tmp_path):
    server.add(
        write_tile(
            tmp_path / "tile",
            random_numbers((2048, 2048)),
            blocksize=256,
            overviews="none",
            level=1,
        )
    )
    scene = geoaqua.composite(aoi=BOX, dates="2021", catalog=server.url)
    assert np.isfinite(scene.to_dataarray().values[:, 20, 20]).all()
    assert server.bytes_sent < 0.05 * sum(map(len, server.files.values()))


@pytest.mark.parametrize("keys", [False, True])
def test_s3(server, tmp_path, monkeypatch, keys):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "HOME": str(tmp_path),
        "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
    }
    if keys:
        settings |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server.add(write_tile(tmp_path / f"tile{keys}", filled(300)), href="s3://{key}")
    server.files["/item.json"] = json.dumps(server.items[0]).encode()
    assert float(geoaqua.open_scene(f"{server.url}/item.json")["red"][0, 0]) == pytest.approx(0.03)
    assert any("Authorization" in headers for headers in server.headers_seen) == keys
    if not keys:
        with pytest.raises(geoaqua.InputError, match="needs your S3 keys"):
            geoaqua.open_scene("s3://eodata/B04.jp2")


def test_an_outage_loses_no_finished_block(server, tmp_path):
    numbers = random_numbers((3072, 256))
    server.add(write_tile(tmp_path / "tile", numbers, blocksize=256, overviews="none"))
    scene = geoaqua.composite(aoi="116,25,118,27", dates="2021", catalog=server.url)

    def go_down(done, total):
        server.faults = {PIXEL_DATA: [503] * 999} if done else {}

    with dask.config.set(num_workers=1), pytest.raises(geoaqua.InputError, match="still failing"):
        geoaqua.write_scene(scene, tmp_path / "a.tif", progress=go_down)
    server.faults, steps = {}, []
    geoaqua.write_scene(scene, tmp_path / "a.tif", progress=lambda *step: steps.append(step))
    assert steps == [(1, 3), (2, 3), (3, 3)]
    np.testing.assert_allclose(
        geoaqua.open_scene(tmp_path / "a.tif")["red"], numbers[0] / 1e4, 1e-6
    )
