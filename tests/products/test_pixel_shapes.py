import numpy as np
import pytest
import shapely
from affine import Affine

from geoaqua.products.analysis.pixel_shapes import PixelShapes

PIXELS = Affine.translation(500_000, 3_000_000) @ Affine.scale(10, -10)


def random_shapes(rng, count):
    """Unions of boxes: in several parts, with holes, and with corners that touch."""
    corners = rng.integers(-12, 12, (count, 25, 2))
    boxes = np.dstack([corners, corners + rng.integers(1, 5, corners.shape)])
    shapes = [shapely.union_all(shapely.box(*own[: rng.integers(1, 26)].T)) for own in boxes]
    return shapely.transform(shapes, lambda x, y: PIXELS @ (x, y), interleaved=False)


def grown(shapes, metres):
    return shapely.buffer(shapes, metres, join_style="mitre")


@pytest.mark.parametrize("seed", range(8))
def test_growing_and_intersecting_agree_with_geos(seed, monkeypatch):
    monkeypatch.setattr("geoaqua.products.analysis.pixel_shapes._BATCH", 5)
    rng = np.random.default_rng(seed)
    shapes, reach = random_shapes(rng, 12), seed % 4
    pixelated, fits = PixelShapes.of(shapes, PIXELS, reach)
    assert fits.all() and shapely.equals(pixelated.polygons(12), shapes).all()
    wider, expected = pixelated.grown(reach), grown(shapes, 10 * reach)
    assert shapely.is_valid(wider.polygons(12)).all()
    assert shapely.area(wider.polygons(12) ^ expected).max() < 1e-3
    first, second = rng.integers(12, size=(2, 40))
    shared = shapely.area(expected[first] & shapes[second]) / 100
    np.testing.assert_allclose(wider.shared_pixels(first, pixelated, second), shared, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_closing_agrees_with_a_raster(seed):
    from rasterio.features import rasterize
    from scipy import ndimage

    def raster(shapes):
        return rasterize(shapes, (80, 80), transform=PIXELS @ Affine.translation(-40, -40)) > 0

    rng = np.random.default_rng(seed)
    shapes, groups = random_shapes(rng, 6), rng.permutation(6) // 2
    across, down = rng.integers(0, 9, 2).tolist()
    pixelated, _ = PixelShapes.of(shapes, PIXELS, max(across, down))
    closed = pixelated.grouped(groups).closed(across, down).polygons(3)
    for group, shape in enumerate(closed):
        square = np.ones((down + 1, across + 1))
        expected = ndimage.binary_closing(raster(shapes[groups == group]), square)
        assert shape.is_valid and (raster([shape]) == expected).all()


def test_shapes_off_the_pixels_are_left_to_geos():
    square = shapely.box(500_000, 3_000_000, 500_020, 3_000_020)
    triangle = shapely.Polygon(square.exterior.coords[:3])
    shapes = np.array([triangle, square, square.buffer(1, join_style="mitre")])
    pixelated, fits = PixelShapes.of(shapes, PIXELS, 1)
    assert fits.tolist() == [False, True, False]
    assert shapely.area(pixelated.polygons(3)).tolist() == pytest.approx(
        [np.nan, 400, np.nan], nan_ok=True
    )
