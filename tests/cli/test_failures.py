import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from tests.builders import patchy_numbers, random_numbers, write_raster

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def command(*arguments):
    return [sys.executable, "-m", "geoaqua", *map(str, arguments)]


def assert_one_line_and_no_result(outcome, cause, out):
    assert outcome.status == 1
    (line,) = outcome.errors.splitlines()
    assert cause in line
    assert not out.is_dir() or not [path for path in out.iterdir() if path.suffix != ".partial"]


def truncated(path):
    write_raster(path, patchy_numbers((1200, 300)), scale=1e-4)
    with rasterio.open(path) as source:
        rasterio.shutil.copy(source, path.with_suffix(".cog"), driver="COG", overviews="none")
    content = path.with_suffix(".cog").read_bytes()
    path.write_bytes(content[: len(content) * 9 // 10])


BAD_INPUTS = {
    "no such file": lambda path: None,
    "not a raster": lambda path: path.write_text("<html>Sign in</html>"),
    "truncated": truncated,
    "--pixel-size": lambda path: write_raster(
        path, random_numbers((9, 9)), crs=None, transform=None
    ),
    "--bands": lambda path: write_raster(path, random_numbers((9, 9)), None),
    "needs the bands": lambda path: write_raster(path, random_numbers((9, 9), bands=1), ["B11"]),
    "--offset": lambda path: write_raster(path, random_numbers((9, 9)) + 1000),
}


@pytest.mark.parametrize("cause", BAD_INPUTS)
def test_bad_input(run, pixel_model, tmp_path, cause):
    path, out = tmp_path / "bay.tif", tmp_path / "out"
    BAD_INPUTS[cause](path)
    outcome = run("predict", path, "-o", out, "-m", pixel_model)
    assert_one_line_and_no_result(outcome, cause, out)
    assert "bay.tif" in outcome.errors
    assert not list(out.glob(".*"))


@pytest.mark.parametrize(
    "options",
    [
        ["--stride", 0],
        ["--window", 0],
        ["--format", "kml"],
        ["--min-area", -1],
        ["--device", "tpu"],
        ["--pixel-size", 0],
    ],
    ids=lambda options: options[0],
)
def test_bad_options(run, tmp_path, options):
    path, out = write_raster(tmp_path / "bay.tif", random_numbers((9, 9))), tmp_path / "out"
    assert_one_line_and_no_result(run("predict", path, "-o", out, *options), options[0][2:], out)


def test_an_unwritable_output(run, pixel_model, tmp_path):
    path = write_raster(tmp_path / "bay.tif", random_numbers((9, 9)))
    outcome = run("predict", path, "-o", path / "out", "-m", pixel_model)
    assert_one_line_and_no_result(outcome, "cannot write there", path / "out")


def test_a_full_disk_is_found_before_the_work(run, pixel_model, tmp_path, monkeypatch):
    path, out = write_raster(tmp_path / "bay.tif", random_numbers((99, 99))), tmp_path / "out"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert_one_line_and_no_result(
        run("predict", path, "-o", out, "-m", pixel_model), "no space", out
    )


@posix_only
@pytest.mark.parametrize(
    ("limit", "kind"),
    [(1_000, "gpkg"), (50_000, "gpkg"), *((500_000, k) for k in ("gpkg", "shp", "geojson"))],
)
def test_a_disk_that_fills_during_the_work(pixel_model, tmp_path, limit, kind):
    path, out = write_raster(tmp_path / "bay.tif", random_numbers((100, 100))), tmp_path / "out"
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        "from geoaqua.cli.app import main; main()"
    )
    arguments = ["predict", path, "-o", out, "-m", pixel_model, "--format", kind]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    outcome = SimpleNamespace(status=done.returncode, errors=done.stderr)
    assert_one_line_and_no_result(outcome, "cannot write there", out)


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_killed_halfway_leaves_no_result_and_resumes(run, pixel_model, tmp_path, stop):
    numbers = patchy_numbers((12_000, 512))
    numbers[:3] = numbers[:3] // 3 * 3 + np.arange(1, 4, dtype=np.uint16)[:, None, None]  # no ties
    path, out = write_raster(tmp_path / "bay.tif", numbers), tmp_path / "out"
    arguments = ["predict", path, "-o", out, "-m", pixel_model, "--stride", 64]
    with subprocess.Popen(
        command(*arguments),
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would hand on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(out.glob(".*/*/1.block")):
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not list(out.glob("bay*"))
    assert run(*arguments).status == 0
    with rasterio.open(out / "bay_pixelwise.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), numbers[:3].argmax(axis=0))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_scene_16_times_larger_needs_about_the_same_memory(pixel_model, tmp_path):
    program = (
        "import sys, dask, geoaqua; dask.config.set(num_workers=3);"
        "result = geoaqua.predict(sys.argv[1], sys.argv[2], stride=448, device='cpu');"
        "geoaqua.write(result, sys.argv[3]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    tile = patchy_numbers((256, 256)).repeat(16, axis=1).repeat(16, axis=2)
    write_raster(tmp_path / "tile.tif", tile, tiled=True, compress="zstd", zstd_level=1)
    peaks = []
    for repeats in (1, 4):
        path = mosaic(tmp_path / f"mosaic{repeats}.vrt", "tile.tif", 4096, repeats)
        printed = subprocess.check_output(
            [sys.executable, "-c", program, path, pixel_model, tmp_path]
        )
        peaks.append(int(printed))
    assert peaks[1] < 1.35 * peaks[0]


def mosaic(path, tile, side, repeats):
    size = f'xSize="{side}" ySize="{side}"'
    bands = [
        f'<VRTRasterBand dataType="UInt16"><Description>{name}</Description>'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{tile}</SourceFilename>'
            f'<SourceBand>{index}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{column * side}" yOff="{row * side}" {size}/></SimpleSource>'
            for row, column in np.ndindex(repeats, repeats)
        )
        + "</VRTRasterBand>"
        for index, name in enumerate(["red", "green", "blue", "nir"], start=1)
    ]
    path.write_text(
        f'<VRTDataset rasterXSize="{side * repeats}" rasterYSize="{side * repeats}">'
        "<SRS>EPSG:32650</SRS><GeoTransform>500000,10,0,2950000,0,-10</GeoTransform>"
        f"{''.join(bands)}</VRTDataset>"
    )
    return path
