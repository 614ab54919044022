"""The files that geoaqua lays out itself, against what GDAL and SQLite make of them."""

import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from rio_cogeo import cog_validate

from geoaqua.core.blocks import Blocks
from geoaqua.core.grid import Grid
from geoaqua.products import packing, spatial_index, tiled_tiff
from geoaqua.products.cog import RasterLayout, write_cog
from geoaqua.products.features import SCHEMA
from geoaqua.products.vector_files import VectorLayer, new_layer, write_geopackage

NORTH_UP = Affine(10, 0, 500_000, 0, -10, 2_950_000)
LAYER = VectorLayer('far"ms', SCHEMA, pyproj.CRS(32650), "<qgis/>")


def write_classes(path, pixels, block, transform=NORTH_UP, crs=32650, tags=None):
    grid = Grid(pixels.shape, transform, crs and pyproj.CRS(crs))
    layout = RasterLayout(
        grid, np.uint8, ["class"], 255, palette={1: (9, 8, 7, 255)}, tags=tags or {}
    )
    spans = [spans for _, *spans in Blocks.even("", pixels.shape, block)]
    shuffled = (spans[at] for at in np.random.default_rng(0).permutation(len(spans)))
    write_cog(path, layout, ((r, c, pixels[None, slice(*r), slice(*c)]) for r, c in shuffled))
    return path


@pytest.mark.parametrize("seed", range(8))
def test_any_blocks_make_a_valid_cog_whose_overviews_keep_every_other_pixel(
    tmp_path, monkeypatch, seed
):
    draw = np.random.default_rng(seed)
    shape = [(1, 1), (1, 1025), (1024, 1024)][seed] if seed < 3 else draw.integers(500, 2300, 2)
    pixels = draw.integers(0, 256, shape, np.uint8)
    if is_big := seed % 2:
        monkeypatch.setattr(tiled_tiff, "_CLASSIC_BYTES", 0)
    path = write_classes(tmp_path / "a.tif", pixels, draw.integers(150, 900, 2))
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    assert path.read_bytes()[2] == 42 + is_big
    with rasterio.open(path) as raster:
        np.testing.assert_array_equal(raster.read(1), pixels)
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        levels = len(raster.overviews(1))
    assert max(pixels.shape) <= 512 * 2**levels
    for level in range(levels):
        with rasterio.open(path, overview_level=level) as overview:
            step = 2 << level
            np.testing.assert_array_equal(overview.read(1), pixels[::step, ::step])


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (4326, Affine(1e-4, 0, 179.9, 0, -1e-4, -16)),
        (2263, NORTH_UP @ Affine.rotation(20)),
        (3031, Affine(10, 0, 0, 0, 10, 5)),
        ("+proj=laea +lon_0=120.5 +lat_0=26.1 +ellps=GRS80 +units=m", NORTH_UP),
        ("+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +R=6371000", Affine.scale(0.1, -0.1)),
        (None, Affine.scale(2, -2)),
    ],
)
def test_a_class_raster_is_placed_and_described_as_gdal_would(tmp_path, crs, transform):
    tags = {"GEOAQUA": '{"name": "<三沙湾> & \\"R&amp;D\\""}'}
    ours = write_classes(
        tmp_path / "a.tif", np.ones((3, 4), np.uint8), (3, 4), transform, crs, tags
    )
    place = {"crs": crs and pyproj.CRS(crs).to_wkt(), "transform": transform}
    rasterio.open(tmp_path / "b.tif", "w", "GTiff", 4, 3, 1, dtype="uint8", **place).close()
    with rasterio.open(ours) as raster, rasterio.open(tmp_path / "b.tif") as theirs:
        assert (raster.crs, raster.transform) == (theirs.crs, transform)
        assert bool(raster.crs) == bool(crs)
        assert (raster.descriptions, raster.nodata) == (("class",), 255)
        assert (raster.tags()["GEOAQUA"], raster.colormap(1)[1]) == (
            tags["GEOAQUA"],
            (9, 8, 7, 255),
        )


def farms(count, seed=0, *, multi=False):
    draw = np.random.default_rng(seed)
    centres = shapely.points(draw.uniform((5e5, 29e5), (6e5, 30e5), (count, 2)))
    shapes = shapely.buffer(centres, draw.uniform(20, 300, count), quad_segs=2)
    shapes[::3] = shapely.difference(shapes[::3], shapely.buffer(centres[::3], 5, quad_segs=1))
    if multi:
        shapes[-1] = shapely.MultiPolygon([shapes[-1], shapely.box(4e5, 29e5, 4.1e5, 29.1e5)])
    numbers = {name: draw.random(count) for name in SCHEMA.names[1:6]}
    numbers["confidence"] = pa.array(numbers["confidence"], mask=np.arange(count) % 5 == 0)
    texts = {"class": ["网箱"] * count, "scene": ["it's"] * count, "acquired": [None] * count}
    return pa.table(numbers | texts | {"geometry": shapely.to_wkb(shapes)}, SCHEMA)


def check_layer(path, expected):
    found = pyogrio.read_arrow(path, LAYER.name)[1]
    assert [one.to_pylist() for one in found.columns] == [one.to_pylist() for one in expected]
    shapes = shapely.from_wkb(expected["geometry"].to_numpy())
    info = pyogrio.read_info(path, LAYER.name)
    assert info["features"] == len(shapes)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        index = f"rtree_{LAYER.name}_geom"
        assert database.execute("SELECT rtreecheck(?)", [index]).fetchone() == ("ok",)
        numbers, boxes = spatial_index.indexed_boxes(database, index)
    assert numbers.tolist() == list(range(1, len(shapes) + 1))
    if len(shapes):
        assert info["total_bounds"] == pytest.approx(shapely.total_bounds(shapes), abs=1e-6)
        margins = (boxes[:, [0, 2, 1, 3]] - shapely.bounds(shapes)) * [-1, -1, 1, 1]
        assert 0 <= margins.min() <= margins.max() <= 0.75  # GDAL adds three steps of float32.
    view = 52e4, 292e4, 57e4, 295e4
    near = pyogrio.read_dataframe(path, LAYER.name, bbox=view, fid_as_index=True)
    assert sorted(near.index - 1) == np.flatnonzero(shapely.box(*view).intersects(shapes)).tolist()


@pytest.mark.parametrize("count", [0, 1, 51, 52, 51 * 51, 51 * 51 + 1, 9000])
def test_polygons_are_read_back_and_found_through_the_index(tmp_path, monkeypatch, count):
    monkeypatch.setattr(spatial_index, "_MOST_WAITING", 3000)
    table = farms(count, multi=count == 52)
    parts = [table[:0], *(table[start : start + 700] for start in range(0, count, 700))]
    write_geopackage(tmp_path / "a.gpkg", parts, LAYER)
    check_layer(tmp_path / "a.gpkg", table)


def test_layers_are_copied_from_our_files_and_gdals_and_can_then_be_edited(tmp_path):
    def with_gdal(path, table, **options):
        shape = {"geometry_name": "geometry", "geometry_type": "Polygon", "crs": "EPSG:32650"}
        pyogrio.write_arrow(table, path, LAYER.name, **shape | options)

    tables = [farms(count, seed) for seed, count in enumerate([3000, 0, 40, 7, 200])]
    with_gdal(tmp_path / "0.gpkg", tables[0])
    with_gdal(tmp_path / "other.gpkg", tables[0], crs="EPSG:32651")
    with new_layer(merged := tmp_path / "merged.gpkg", LAYER) as rows:
        assert rows.copy(tmp_path / "0.gpkg")
        assert not rows.copy(tmp_path / "other.gpkg")
        for number in (1, 2):
            write_geopackage(tmp_path / f"{number}.gpkg", [tables[number]], LAYER)
            assert rows.copy(tmp_path / f"{number}.gpkg")
        rows.add(tables[3])
    check_layer(merged, pa.concat_tables(tables[:4]))
    write_geopackage(merged, [tables[2]], LAYER)
    check_layer(merged, tables[2])
    with_gdal(merged, tables[2], append=True)
    assert pyogrio.read_info(merged, LAYER.name)["features"] == 80
    with closing(sqlite3.connect(merged)) as database:
        assert len(spatial_index.indexed_boxes(database, f"rtree_{LAYER.name}_geom")[0]) == 80


def test_packed_arrays_come_back_and_any_damage_shows(tmp_path):
    arrays = {
        "a": np.arange(6.0).reshape(2, 3).T,
        "none": np.empty((0, 2), bool),
        "ab": np.int8([1]),
    }
    (tmp_path / "packed").write_bytes(packed := packing.pack(arrays))
    np.testing.assert_equal(packing.unpack(packed), arrays)
    assert list(packing.read(tmp_path / "packed", "a")) == ["a", "ab"]
    np.testing.assert_equal(packing.read(tmp_path / "packed", ""), arrays)
    assert packing.is_whole(packed)
    damaged = [packed[:cut].ljust(size, b"\0") for cut in range(99) for size in (0, len(packed))]
    assert not any(map(packing.is_whole, damaged))
