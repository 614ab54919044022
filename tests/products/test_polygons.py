import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage

import geoaqua
from geoaqua.core.grid import Grid
from geoaqua.products import features
from tests.builders import CLASSES, PIXEL_AREA, UTM, result_of

FIELDS = ["class", "area_m2", "confidence", "length_m", "width_m", "bearing", "scene", "acquired"]


def plain_polygons(classes, probability):
    """Each 4-connected patch as a union of pixel squares, from the top left."""
    found = []
    for value in (1, 2):
        labels, count = ndimage.label(classes == value)
        for label in range(1, count + 1):
            rows, columns = np.nonzero(labels == label)
            x, y = 500_000 + 10 * columns, 2_950_000 - 10 * rows
            shape = shapely.union_all(shapely.box(x, y - 10, x + 10, y))
            confidence = probability[value, rows, columns].mean()
            found.append(((rows[0], columns[0]), CLASSES[value], shape, len(rows), confidence))
    return sorted(found, key=lambda entry: entry[0])


@pytest.mark.parametrize("seed", range(60))
def test_polygons_equal_unions_of_pixels_whatever_the_blocks(seed, monkeypatch):
    monkeypatch.setattr(features, "_BATCH_CORNERS", 50)
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 26, 2)
    classes = rng.choice([0, 1, 2, 254, 255], shape, p=rng.dirichlet([3, 6, 2, 0.3, 0.3]))
    probability = rng.uniform(size=(3, *shape))
    chunks = tuple(rng.integers(1 if seed % 10 == 0 else 3, 26, 2).tolist())
    farms = geoaqua.vectorize(result_of(classes, chunks, probability=probability))

    expected = plain_polygons(classes, probability)
    assert len(farms) == len(expected)
    for (_, farm), (_, name, outline, pixels, confidence) in zip(
        farms.iterrows(), expected, strict=True
    ):
        assert farm["class"] == name
        assert farm.geometry.is_valid and farm.geometry.equals(outline)
        assert farm.geometry.exterior.is_ccw
        assert farm.area_m2 == pytest.approx(pixels * PIXEL_AREA, rel=1e-6)
        assert farm.confidence == pytest.approx(confidence, abs=1e-4)
    whole = geoaqua.vectorize(result_of(classes, probability=probability))
    assert farms.geometry.to_wkb().equals(whole.geometry.to_wkb())


def test_a_ring_across_the_corner_of_four_blocks_is_one_feature_with_its_hole():
    classes = np.zeros((20, 20))
    classes[6:14, 6:14], classes[8:12, 8:12] = 1, 0
    (ring,) = geoaqua.vectorize(result_of(classes, chunks=10)).geometry
    assert [len(part.coords) for part in (ring.exterior, *ring.interiors)] == [5, 5]
    assert ring.area == 4800


@pytest.mark.parametrize("chunks", [1, 2])
def test_a_checkerboard_gives_valid_shapes_and_keeps_its_area(chunks):
    farms = geoaqua.vectorize(result_of([[1, 0], [0, 1]], chunks))
    assert farms.is_valid.tolist() == [True, True]
    assert farms.area.sum() == 200


def test_100_000_small_shapes_and_one_on_a_seam(monkeypatch):
    joined = []
    join = features.join_fragments
    monkeypatch.setattr(
        features,
        "join_fragments",
        lambda rows: (joined.append(len(r.value)) or r for r in join(rows)),
    )
    classes = np.zeros((1004, 1600))
    classes[1:1000:4, 1::4] = 1
    classes[1002, 790:810] = 2
    farms = geoaqua.vectorize(result_of(classes, chunks=(400, 800)))
    assert len(farms) == 100_001
    assert farms.area.sum() == np.count_nonzero(classes) * 100
    assert sum(joined) == 1  # The others never enter the join, which is what keeps it linear.


def test_min_area_applies_after_joining():
    classes = np.zeros((4, 12))
    classes[0, 4:8] = classes[3, :3] = 1
    farms = geoaqua.vectorize(result_of(classes, chunks=6), min_area=350)
    assert farms.area.tolist() == [400]


def test_nothing_found_still_has_its_crs_and_fields():
    farms = geoaqua.vectorize(result_of(np.full((5, 5), 255)))
    assert (len(farms), list(farms.columns), farms.crs) == (0, [*FIELDS, "geometry"], UTM["crs"])


PLACES = {
    "degrees": ("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 60)),
    "web mercator": ("EPSG:3857", Affine(20, 0, 1e6, 0, -20, 8.4e6)),
    "feet": ("EPSG:2263", Affine(30, 0, 1e6, 0, -30, 2e5)),
    "rotated": ("EPSG:32650", Affine(8, 6, 300_000, 6, -8, 2_950_000)),
    "south up": ("EPSG:32650", Affine(10, 0, 700_000, 0, 10, 2_950_000)),
    "antimeridian": ("EPSG:32601", Affine(10, 0, 373_700, 0, -10, 7_550_000)),
    "polar": ("EPSG:3413", Affine(10, 0, -300, 0, -10, 300)),
    "grads": ("EPSG:27572", Affine(10, 0, 200_000, 0, -10, 2_400_000)),
    "continental": ("EPSG:4326", Affine(0.2, 0, 10, 0, -0.2, 70)),
}


@pytest.mark.parametrize("place", PLACES)
def test_areas_are_true_ground_areas_in_any_crs(place):
    crs, transform = PLACES[place]
    classes = np.zeros((60, 60))
    classes[5:55, 10:50], classes[10:20, 20:30] = 1, 0
    farms = geoaqua.vectorize(result_of(classes, 25, crs=crs, transform=transform))
    outline = farms.segmentize(abs(transform.a)).to_crs(4326).geometry[0]
    expected = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0])
    assert farms.area_m2[0] == pytest.approx(expected, rel=1e-4)
    np.testing.assert_array_equal(rasterize(farms.geometry, (60, 60), transform=transform), classes)


@pytest.mark.parametrize("bearing", [0, 30, 90, 135, 170])
@pytest.mark.parametrize("place", ["degrees", "rotated", "south up"])
def test_length_width_and_bearing_from_true_north(place, bearing):
    crs, (a, b, c, d, e, f, *_) = PLACES[place]
    transform = Affine(a / 10, b / 10, c, d / 10, e / 10, f)
    centre = c + (a + b) * 50, f + (d + e) * 50
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*centre)
    local = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +ellps=WGS84"
    raft = shapely.affinity.rotate(shapely.box(-30, -200, 30, 200), -bearing)
    to_map = pyproj.Transformer.from_crs(local, crs, always_xy=True).transform
    outline = shapely.transform(raft, to_map, interleaved=False)
    classes = rasterize([outline], (1000, 1000), transform=transform)
    farm = geoaqua.vectorize(result_of(classes, crs=crs, transform=transform)).iloc[0]
    assert (farm.length_m, farm.width_m) == pytest.approx((400, 60), abs=2)
    assert abs((farm.bearing - bearing + 90) % 180 - 90) < 0.3


@pytest.mark.parametrize("place", ["degrees", "rotated"])
def test_a_sliced_result_stays_in_place(place):
    crs, transform = PLACES[place]
    classes = np.zeros((30, 30))
    classes[12:15, 20:24] = 1
    result = result_of(classes, 8, crs=crs, transform=transform)
    part = geoaqua.vectorize(result.isel(y=slice(10, None), x=slice(7, 28)))
    assert part.geometry[0].equals_exact(geoaqua.vectorize(result).geometry[0], 1e-9)


def test_a_result_masked_with_xarray_can_be_vectorized():
    result = result_of([[1, 0, 2]])
    result["classes"] = result["classes"].where(result["classes"] != 1)
    assert geoaqua.vectorize(result)["class"].tolist() == ["raft"]


@pytest.mark.parametrize("seed", range(12))
def test_each_rectangle_is_the_smallest_around_its_polygon(seed):
    """From specks to blobs whose hulls have dozens of vertices, in pixels of 10 x 4 m."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(300, 300)), [0.6, 2, 6, 30][seed % 4])
    result = result_of(np.digitize(noise / noise.std(), [0.6, 1.6]), chunks=128)
    grid = Grid((300, 300), Affine(10, 0, 0, 0, -4, 0), unit_m=1)
    farms = geoaqua.vectorize(grid.dataset({"classes": result["classes"].variable}, result.attrs))
    smallest = shapely.oriented_envelope(farms.geometry.values)
    np.testing.assert_allclose(farms["length_m"] * farms["width_m"], shapely.area(smallest), 1e-3)
    for farm in farms[:: len(farms) // 100 + 1].itertuples():
        turned = shapely.affinity.rotate(farm.geometry, farm.bearing)
        west, south, east, north = turned.bounds
        sides = pytest.approx((farm.length_m, farm.width_m), abs=farm.length_m / 500)
        assert (north - south, east - west) == sides
