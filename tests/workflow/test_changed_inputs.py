"""Inputs that are replaced or moved, other than local rasters."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rasterio

import geoaqua
from tests.builders import function_model, patchy_numbers, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def process(tmp_path):
    model = function_model(window=48)
    return lambda source, **settings: geoaqua.process_scenes(
        source, tmp_path / "out", model=model, offset=0, **settings
    )


def bay(folder, seed):
    path = folder / f"{seed}.tif"
    return write_raster(path, patchy_numbers((48, 48), seed), scale=1e-4, compress="deflate")


def is_map_of(folder, seed):
    expected = geoaqua.predict(bay(folder, seed), function_model(window=48))["classes"]
    with rasterio.open(folder / "out" / "bay_pixelwise.tif") as raster:
        return np.array_equal(raster.read(1), expected)


class OneFile(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.content
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start = int(asked[1]) if asked else 0
        part = content[start : int(asked[2]) + 1] if asked else content
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(part)))
        if asked:
            self.send_header(
                "Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            )
        for header in self.server.stated.items():
            self.send_header(*header)
        self.end_headers()
        return part

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), OneFile) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/{tmp_path.name}/bay.tif"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("header", ["ETag", "Last-Modified", "X-Nothing"])
def test_a_remote_input_that_is_replaced_is_noticed(process, server, tmp_path, header):
    server.content, server.stated = bay(tmp_path, 0).read_bytes(), {header: "first"}
    assert process(server.url).written["bay"].files
    assert not process(server.url).written["bay"].files
    server.content, server.stated = bay(tmp_path, 1).read_bytes(), {header: "second"}
    assert "--overwrite" in process(server.url).failed["bay"]
    assert not process(server.url, overwrite=True).failed
    assert is_map_of(tmp_path, 1)
    assert not process(server.url).written["bay"].files


def test_a_record_without_a_version_or_with_another_kind_stays_done(process, server, tmp_path):
    server.content, server.stated = bay(tmp_path, 0).read_bytes(), {"ETag": '"first"'}
    process(server.url)
    server.stated = {}
    assert not process(server.url).written["bay"].files
    record = json.loads((tmp_path / "out/bay.json").read_bytes())
    assert record["results"]["pixelwise"]["input"].pop("source_version") == 'ETag: "first"'
    (tmp_path / "out/bay.json").write_text(json.dumps(record))
    server.stated = {"ETag": '"first"'}
    assert not process(server.url).written["bay"].files


def test_a_file_of_the_old_version_never_passes_for_the_new(process, server, tmp_path):
    server.content, server.stated = bay(tmp_path, 0).read_bytes(), {"ETag": "first"}
    process(server.url)
    server.stated = {"ETag": "second"}
    (tmp_path / "out/bay_pixelwise.tif").unlink()
    assert not process(server.url, formats="shp").failed
    assert "--overwrite" in process(server.url).failed["bay"]


@pytest.mark.parametrize("ending", [".nc", ".zarr"])
def test_a_cube_keeps_its_results_when_it_moves_but_not_when_it_changes(process, tmp_path, ending):
    def save(seed, path):
        cube = geoaqua.open_scene(bay(tmp_path, seed)).compute()
        cube["scl"] = cube["red"].copy(data=np.full((48, 48), 6, np.uint8))
        return cube.to_netcdf(path) if ending == ".nc" else cube.to_zarr(path, mode="w")

    (tmp_path / "in").mkdir()
    save(0, tmp_path / f"in/bay{ending}")
    assert process(tmp_path / "in").written["bay"].files
    (tmp_path / "in").rename(tmp_path / "elsewhere")
    outcome = process(tmp_path / "elsewhere")
    assert (outcome.failed, outcome.written["bay"].files) == ({}, [])
    save(1, tmp_path / f"new{ending}")
    os.renames(tmp_path / f"new{ending}", tmp_path / f"in/bay{ending}")
    assert "--overwrite" in process(tmp_path / "in").failed["bay"]
    assert not process(tmp_path / "in", overwrite=True).failed
    assert is_map_of(tmp_path, 1)
