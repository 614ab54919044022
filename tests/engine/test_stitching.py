import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from scipy.special import softmax

import geoaqua
from geoaqua.core.grid import Grid
from tests.builders import (
    UTM,
    Counting,
    function_model,
    random_numbers,
    scene_of,
    write_raster,
)


def contextual(windows):
    """Logits that depend on the whole window, and on a pixel's place in it."""
    ramp = np.linspace(0, 1, windows.shape[-1], dtype=np.float32)
    centred = windows[:, :3] - windows[:, :3].mean(axis=(2, 3), keepdims=True)
    return 20 * centred + np.roll(windows[:, 1:], 1, axis=2) * ramp * 10


def plain_blend(image, window, stride):
    """Whole-image sliding windows, written as plainly as can be."""
    _, height, width = image.shape
    padded = np.full((4, max(height, window), max(width, window)), np.nan)
    padded[:, :height, :width] = np.where(np.isnan(image).any(axis=0), np.nan, image)
    taper = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    sums, weights = np.zeros((3, *padded.shape[1:])), np.zeros(padded.shape[1:])
    tops, lefts = ({*range(0, n - window, stride), n - window} for n in padded.shape[1:])
    for top in tops:
        for left in lefts:
            place = np.s_[..., top : top + window, left : left + window]
            weights[place] += np.outer(taper, taper)
            pixels = padded[place]
            if not np.isnan(pixels).all():
                means = np.nanmean(pixels, axis=(1, 2), keepdims=True)
                logits = contextual(np.where(np.isnan(pixels), means, pixels)[None])[0]
                sums[place] += logits * np.outer(taper, taper)
    return np.where(np.isnan(padded[0]), np.nan, softmax(sums / weights, axis=0))[
        :, :height, :width
    ]


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape, window = rng.integers(1, 70, 2), int(rng.integers(2, 25))
    image = rng.uniform(0, 0.3, (4, *shape)).astype(np.float32)
    top, left = rng.integers(0, shape)
    image[rng.integers(4), top : top + rng.integers(40), left : left + rng.integers(40)] = np.nan
    stride = int(rng.integers(max(window // 4, 1), window + 1))
    return image, window, stride, rng


def assert_matches(result, expected):
    np.testing.assert_allclose(result["probability"], expected, atol=2e-5)
    is_gap = np.isnan(expected[0])
    ranked = np.sort(expected, axis=0)
    is_clear = ranked[-1] - ranked[-2] > 1e-4
    np.testing.assert_array_equal(result["classes"] == 255, is_gap)
    np.testing.assert_array_equal(result["classes"].values[is_clear], expected.argmax(0)[is_clear])


@pytest.mark.parametrize("seed", range(40))
def test_any_blocks_and_chunks_give_the_plain_blend(seed):
    image, window, stride, rng = random_case(seed)
    scene = scene_of(image, chunks=tuple(rng.integers(6, 70, 2).tolist()))
    block = tuple(rng.integers(6, 70, 2).tolist())
    result = geoaqua.predict(scene, function_model(contextual), window, stride, block=block)
    scheduler = ["threads", "synchronous"][seed % 2]
    assert_matches(result.compute(scheduler=scheduler), plain_blend(image, window, stride))


def test_every_scheduler_gives_the_same_rasters_and_polygons(tmp_path, pixel_model):
    from distributed import Client

    def run(block):
        result = geoaqua.predict(path, pixel_model, block=block)
        return result.compute(), geoaqua.vectorize(result)

    numbers = random_numbers((70, 80)).repeat(10, axis=1).repeat(10, axis=2)
    path = write_raster(tmp_path / "scene.tif", numbers)
    with dask.config.set(scheduler="synchronous"):
        expected, expected_farms = run(block=1024)
    outcomes = [run(block=512)]
    with dask.config.set(scheduler="processes", num_workers=2):
        outcomes.append(run(block=600))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        outcomes.append(run(block=256))
    for result, farms in outcomes:
        np.testing.assert_array_equal(result["classes"], expected["classes"])
        np.testing.assert_allclose(result["probability"], expected["probability"], atol=1e-5)
        assert farms.geometry.to_wkb().equals(expected_farms.geometry.to_wkb())


@pytest.mark.parametrize(
    "shape", [(56, 67), (300, 300), (400, 1537), (513, 515), (600, 600), (1, 1)]
)
def test_a_pixelwise_model_equals_its_whole_image_result(tmp_path, shape):
    numbers = random_numbers(shape)
    numbers[:3] = numbers[:3] // 3 * 3 + np.arange(1, 4, dtype=np.uint16)[:, None, None]  # no ties
    scene = geoaqua.open_scene(write_raster(tmp_path / "scene.tif", numbers, scale=1e-4))
    result = geoaqua.predict(scene, function_model()).compute()
    np.testing.assert_array_equal(result["classes"], numbers[:3].argmax(axis=0))
    np.testing.assert_allclose(result["probability"], softmax(numbers[:3] * 64e-4, 0), atol=1e-5)
    assert Grid.of(result) == Grid.of(scene)
    assert (result.rio.crs, result.rio.transform()) == (UTM["crs"], UTM["transform"])


def test_one_block_plus_one_pixel_equals_the_unchunked_result():
    image = np.random.default_rng(0).uniform(0, 0.3, (4, 520, 2049)).astype(np.float32)
    result = geoaqua.predict(scene_of(image, chunks=(1024, 2048)), function_model(contextual))
    assert result["classes"].data.numblocks == (1, 2)
    assert_matches(result.compute(), plain_blend(image, 512, 256))


@pytest.mark.parametrize(
    ("stride", "reason"), [(0, "not advance"), (-5, "not advance"), (513, "larger than the window")]
)
def test_an_impossible_stride_is_refused_with_the_reason(stride, reason):
    with pytest.raises(geoaqua.InputError, match=f"stride {stride}.*{reason}"):
        geoaqua.predict(scene_of(np.ones((4, 8, 8))), function_model(), stride=stride)


def test_predict_is_lazy(tmp_path):
    scene = geoaqua.open_scene(write_raster(tmp_path / "scene.tif", random_numbers((40, 40))))
    started = []
    with Callback(start=started.append):
        result = geoaqua.predict(scene, function_model(resolution=5))
        assert not started
        result.compute()
    assert started


def test_each_window_runs_once_for_all_products(tmp_path):
    counting = Counting()
    scene = scene_of(random_numbers((100, 130)) / 1e4, chunks=37)
    result = geoaqua.predict(scene, function_model(counting), window=32, stride=16, block=48)
    geoaqua.write(result, tmp_path, formats="gpkg,shp,parquet", probability=True)
    assert sum(counting.calls) == 6 * 8


def test_windows_without_data_never_reach_the_network():
    image = np.full((4, 128, 128), np.nan)
    image[:, 0, 0] = 0.1
    counting = Counting()
    result = geoaqua.predict(scene_of(image), function_model(counting), window=32, stride=16)
    assert (result["classes"].values != 255).sum() == 1
    assert sum(counting.calls) == 1


def test_a_slice_computes_only_the_blocks_that_it_needs():
    counting = Counting()
    scene = scene_of(np.full((4, 256, 256), 0.1), chunks=64)
    result = geoaqua.predict(scene, function_model(counting), window=32, stride=32, block=64)
    result["classes"][:10, :10].compute()
    assert sum(counting.calls) == 4


def test_bands_are_matched_by_name(tmp_path):
    numbers = random_numbers((30, 30))
    straight = write_raster(tmp_path / "rgb.tif", numbers)
    swapped = write_raster(
        tmp_path / "bgr.tif", numbers[[2, 1, 0, 3]], ["B02", "B03", "B04", "B08"]
    )
    first, second = (geoaqua.predict(path, function_model()) for path in (straight, swapped))
    np.testing.assert_array_equal(first["probability"], second["probability"])


def test_a_missing_band_is_named():
    scene = scene_of(np.ones((2, 8, 8)), ["red", "green"])
    with pytest.raises(geoaqua.InputError, match="needs the bands red,green,blue,nir.*red,green"):
        geoaqua.predict(scene, function_model())


def test_optional_bands_and_stand_ins():
    seen = []

    def remember(windows):
        seen.append(windows[0, :, 0, 0])
        return windows[:, :3]

    model = function_model(remember, band_sets=[["red", "nir"]], stand_ins={"nir": "B8A"})
    scene = scene_of(np.array([0.25, 0.5])[:, None, None] * np.ones((8, 8)), ["B04", "B8A"])
    geoaqua.predict(scene, model, window=8).compute()
    np.testing.assert_array_equal(seen, [[0.25, 0, 0, 0.5]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda windows: windows, r"shape \(4, 16, 16\).*not \(3, 16, 16\)"),
        (lambda windows: windows[:, :3] * np.nan, "NaN or infinite"),
        (lambda windows: windows[:, 7], "failed on a 16 x 16 window"),
    ],
)
def test_a_faulty_model_is_an_error_and_never_a_map(function, message):
    result = geoaqua.predict(scene_of(np.ones((4, 8, 8))), function_model(function), window=16)
    with pytest.raises(geoaqua.InputError, match=message):
        result.compute()


@pytest.mark.parametrize("spread", [1, 30, 3000])
def test_probabilities_are_the_softmax_of_margins_of_any_size(spread):
    from scipy import special

    from geoaqua.engine.inference import softmax

    rng = np.random.default_rng(0)
    margins = rng.normal(0, spread, (2, 300, 400)).astype(np.float32)
    margins[:, 7, 9] = np.nan
    rows, columns = (rng.uniform(0.5, 2, size).astype(np.float32) for size in (300, 400))
    logits = np.concatenate([np.zeros((1, 300, 400)), margins / np.outer(rows, columns)])
    np.testing.assert_allclose(
        softmax(margins, rows, columns), special.softmax(logits, 0), atol=1e-3
    )
