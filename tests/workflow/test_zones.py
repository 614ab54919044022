import geopandas
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from affine import Affine
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from shapely import box

import geoaqua
from geoaqua.products.analysis.zoning import OUTSIDE
from tests.builders import PIXEL_AREA, UTM
from tests.surveys import (
    AWKWARD_NAMES,
    CAGE,
    CLOUD,
    RAFT,
    on_map,
    painted,
    patches_of,
    read_csv,
    scattered,
    write_run,
    zones_of,
)

HECTARE = 1e4 / PIXEL_AREA  # in pixels
BAY = painted(
    (60, 100),
    (RAFT, 5, 5, 4, 10),  # in the west
    (RAFT, 20, 37, 2, 10),  # 3 columns in the west, 7 in the east
    (CAGE, 5, 50, 3, 3),  # in the east
    (CAGE, 30, 78, 2, 10),  # 2 columns in the east, 8 outside
    (RAFT, 50, 90, 5, 5),  # outside
    (CLOUD, 45, 0, 15, 40),
)
HALVES = {"west": box(0, 0, 40, 60), "east": box(40, 0, 80, 60)}


@pytest.fixture(scope="module")
def bay(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("bay"), BAY)


def in_pixels(hectares):
    return (np.asarray(hectares, float) * HECTARE).round(2).tolist()


@pytest.mark.parametrize("crs", [UTM["crs"], "EPSG:4326", "EPSG:3857"])
def test_area_is_split_and_each_farm_counts_once(bay, crs):
    zones = zones_of({name: shape.segmentize(1) for name, shape in HALVES.items()})
    found = geoaqua.zone_statistics(bay, zones.to_crs(crs))
    table = found.table
    assert table["zone"].tolist() == ["west", "east", OUTSIDE]
    assert in_pixels(table["size_ha"][:2]) == [2400, 2400]
    assert table["seen_percent"][:2].tolist() == [75, 100]
    assert table[["raft_polygons", "cage_polygons"]].to_numpy().tolist() == [[1, 0], [1, 1], [1, 1]]
    assert in_pixels(table["raft_area_ha"]) == [46, 14, 25]
    assert in_pixels(table["cage_area_ha"]) == [0, 13, 16]
    outside = found.layers["outside"].sort_values("outside_m2")
    assert outside["place"].tolist() == ["partly outside", "outside"]
    assert in_pixels(outside["outside_m2"] / 1e4) == [16, 25]


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_ragged_zones_agree_with_counting_pixels(tmp_path, seed):
    rng, shape = np.random.default_rng(seed), (70, 90)
    classes = painted(shape, *scattered(rng, shape, 90), (CLOUD, *rng.integers(10, 40, 4)))
    masks = [ndimage.gaussian_filter(rng.normal(size=shape), 3) > 0.02 for _ in range(3)]
    outlines = [
        shapely.coverage_union_all(box(x, y, x + 1, y + 1)) for y, x in map(np.nonzero, masks)
    ]
    assert (
        shapely.get_num_coordinates(shapely.get_parts(outlines)).max() > 256
    )  # so they are cut up
    zones = zones_of(zip("abc", outlines, strict=True))
    table = geoaqua.zone_statistics(write_run(tmp_path, classes), zones).table

    masks.append(~np.any(masks, axis=0))
    for value, name in ((CAGE, "cage"), (RAFT, "raft")):
        assert in_pixels(table[f"{name}_area_ha"]) == [(classes[m] == value).sum() for m in masks]
    counts = np.zeros(4, int)
    for _, farm in patches_of(classes):
        shares = np.array([mask[farm].mean() for mask in masks])
        counts += (shares > 0.5) | (np.arange(4) == shares.argmax())
    assert table["polygons"].tolist() == counts.tolist()
    seen = [100 * (classes[mask] != CLOUD).mean() for mask in masks[:3]]
    np.testing.assert_allclose(table["seen_percent"][:3], seen, atol=0.6)


def test_overlapping_scenes_count_each_place_once_from_the_newest_clear_view(tmp_path):
    old = painted((40, 60), (RAFT, 2, 35, 2, 5), (RAFT, 10, 25, 2, 10), (CAGE, 30, 40, 3, 3))
    old[20:22, 40:45] = RAFT  # gone since
    old[5:7, 2:4] = CAGE
    new = painted((40, 60), (RAFT, 2, 5, 2, 5), (RAFT, 10, 0, 2, 5), (CLOUD, 28, 5, 12, 12))
    write_run(tmp_path, old, "2021-02-01", "old")
    write_run(
        tmp_path, new, "2021-02-09", "new", transform=UTM["transform"] @ Affine.translation(30, 0)
    )
    found = geoaqua.zone_statistics(tmp_path, zones_of({"all": box(0, 0, 90, 40)}))
    assert found.table.loc[0, ["raft_polygons", "cage_polygons"]].tolist() == [2, 2]
    assert in_pixels(found.table.loc[0, ["raft_area_ha", "cage_area_ha"]]) == [30, 13]
    assert found.table.loc[0, "seen_percent"] == 100  # The older scene saw what is now cloud.


def test_a_world_of_zones_and_one_across_the_antimeridian(tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, 32660, always_xy=True).transform(180, 20)
    place = {"crs": "EPSG:32660", "transform": Affine(10, 0, x - 500, 0, -10, y + 300)}
    run = write_run(tmp_path, painted((60, 100), (RAFT, 9, 5, 4, 10), (CAGE, 9, 80, 3, 3)), **place)
    shapes = [box(0, -90, 180, 90), box(-180, -90, 0, 90)]
    world = geopandas.GeoDataFrame({"name": ["east", "west"]}, geometry=shapes, crs=4326)
    table = geoaqua.zone_statistics(run, world).table
    assert table[["raft_polygons", "cage_polygons"]].to_numpy().tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("formats", ["gpkg", "shp", "geojson", "parquet"])
def test_every_polygon_format_gives_the_same_table(tmp_path, formats):
    table = geoaqua.zone_statistics(
        write_run(tmp_path, BAY, formats=formats), zones_of(HALVES)
    ).table
    assert in_pixels(table["area_ha"]) == [46, 27, 41]


def test_edits_count_and_the_report_says_when_its_table_is_older_than_they(tmp_path):
    run = write_run(tmp_path, BAY)
    geoaqua.zone_statistics(run, zones_of(HALVES), run)
    assert "have changed since" not in (run / "report.html").read_text("utf-8")
    farms = geopandas.read_file(run / "bay.gpkg", layer="model")
    farms.loc[farms["area_m2"].idxmax(), "geometry"] = on_map(box(5, 5, 10, 9))  # halved
    farms.loc[len(farms), ["class", "geometry"]] = "pond", on_map(box(60, 40, 62, 42))
    farms.set_crs(UTM["crs"]).to_file(run / "bay.gpkg", layer="model")
    geoaqua.hand_over(run)
    assert "have changed since" in (run / "report.html").read_text("utf-8")
    with pytest.raises(geoaqua.OutputError, match="--overwrite"):
        geoaqua.zone_statistics(run, zones_of(HALVES), run)
    table = geoaqua.zone_statistics(run, zones_of(HALVES), run, overwrite=True).table
    assert in_pixels(table["raft_area_ha"]) == [26, 14, 25]
    assert in_pixels(table["pond_area_ha"]) == [0, 4, 0]
    assert "have changed since" not in (run / "report.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:Layer name")
@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".kml", ".parquet", ".shp.zip"])
def test_names_stay_text_from_any_file_to_the_table_and_the_layer(run, bay, tmp_path, suffix):
    zones = zones_of(
        (name, box(20 * n, 0, 20 * n + 20, 60)) for n, name in enumerate(AWKWARD_NAMES)
    )
    file = tmp_path / f"许可 a{suffix}"
    zones.to_parquet(file) if suffix == ".parquet" else zones.to_file(
        file, "KML" if suffix == ".kml" else None
    )
    done = run("zones", bay, file, "-o", tmp_path / "out", "--name", "z")
    assert (done.status, done.errors) == (0, "")
    assert AWKWARD_NAMES[3] in done.printed
    in_table = [row["zone"] for row in read_csv(tmp_path / "out/z.csv")]
    assert in_table == [*AWKWARD_NAMES[:2], "'=1+2", AWKWARD_NAMES[3], OUTSIDE]
    layer = pyogrio.read_dataframe(tmp_path / "out/z.gpkg", layer="zones")
    assert layer["zone"].tolist() == AWKWARD_NAMES
    assert in_pixels(layer["area_ha"]) == [40, 6, 23, 4]
    assert "already done" in run("zones", bay, file, "-o", tmp_path / "out", "--name", "z").printed


def test_untidy_zones(bay):
    bow_tie = shapely.Polygon([(40, 0), (80, 60), (80, 0), (40, 60)])
    zones = zones_of(
        [
            (7, box(0, 0, 40, 10)),
            (7, box(0, 10, 40, 60)),
            (None, bow_tie),
            (9, shapely.Point(1, 1)),
        ],
        field="Licence",
    )
    found = geoaqua.zone_statistics(bay, zones.assign(country="CN"), field="LICENCE")
    assert found.table["zone"].tolist() == ["7", "feature 3", OUTSIDE]
    assert in_pixels(found.table["size_ha"][:2]) == [2400, 1200]
    assert len(found.notes) == 2


def test_the_name_field_is_the_one_that_tells_zones_apart(bay):
    zones = zones_of(HALVES, "NAME_2").assign(GID=["c.1", "c.2"], NAME_1="Fujian")
    assert geoaqua.zone_statistics(bay, zones).table["zone"][0] == "west"
    numbered = zones_of(zip((4, 5), HALVES.values(), strict=True), "lease").assign(
        status=["on", "off"]
    )
    assert geoaqua.zone_statistics(bay, numbered).table["zone"][0] == "4"


@pytest.mark.parametrize(
    ("zones", "options", "message"),
    [
        (zones_of(HALVES).set_crs(None, allow_override=True), {}, "has no CRS"),
        (zones_of(HALVES).set_crs(4326, allow_override=True), {}, "not longitude and then"),
        (zones_of(HALVES).set_crs(32651, allow_override=True), {}, "no zone lies on"),
        (zones_of({"buoy": shapely.Point(1, 1)}), {}, "holds no polygon"),
        (zones_of(HALVES), {"field": "id"}, "has no field id. Its fields are: name"),
        (zones_of(HALVES), {"model": "kelp"}, "Choose one with --model"),
        (zones_of(HALVES), {"site_gap": 0}, "gap 0"),
        (zones_of(HALVES), {"name": "../x"}, "cannot hold a path"),
        (zones_of(HALVES), {"folder": "s3://bucket/x"}, "to a folder only"),
        ("absent.gpkg", {}, "no such file"),
    ],
)
def test_bad_input_is_named(bay, zones, options, message):
    with pytest.raises(geoaqua.InputError, match=message):
        geoaqua.zone_statistics(bay, zones, **options)


def test_a_scene_is_never_overwritten_by_a_table(bay):
    with pytest.raises(geoaqua.OutputError, match="another --name"):
        geoaqua.sites(bay, bay, name="bay", overwrite=True)


def test_a_site_has_both_structure_area_and_footprint(run, tmp_path):
    rows = [(RAFT, top, 5, 2, 20) for top in (5, 10, 15)]
    write_run(tmp_path, painted((60, 100), *rows, (CAGE, 15, 29, 2, 2), (CAGE, 40, 38, 2, 4)))
    assert run("sites", tmp_path, "--gap", 30).status == 0
    found = [
        [row["polygons"], *in_pixels([row["area_ha"], row["footprint_ha"]])]
        for row in read_csv(tmp_path / "sites.csv")
    ]
    assert found == [["3", 120, 240], ["1", 8, 8], ["1", 4, 4]]
    table = geoaqua.zone_statistics(tmp_path, zones_of(HALVES), site_gap=40).table
    assert table["sites"].tolist() == [2, 0, 0]
    assert in_pixels(table["footprint_ha"]) == [240 + 4 + 8 + 4, 4, 0]


@pytest.mark.parametrize("seed", range(4))
def test_sites_agree_with_all_distances(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("geoaqua.products.analysis.sites._BATCH", 7)
    rng, shape = np.random.default_rng(seed), (90, 90)
    classes, gap = painted(shape, *scattered(rng, shape, 60)), 15 + 20 * seed
    found = geoaqua.sites(write_run(tmp_path, classes), gap=gap).layers["sites"]

    farms = [np.argwhere(mask) for _, mask in patches_of(classes)]
    gaps = [[np.hypot(*(abs(a[:, None] - b) - 1).clip(0).T).min() for a in farms] for b in farms]
    _, site = connected_components(10 * np.array(gaps) <= gap)
    expected = zip(np.bincount(site), np.bincount(site, list(map(len, farms))), strict=True)
    assert sorted(zip(found["polygons"], in_pixels(found["area_ha"]), strict=True)) == sorted(
        expected
    )
    assert found.is_valid.all()
    whole = found.union_all()
    assert whole.buffer(1e-6).contains(geoaqua.vectorize(tmp_path / "bay_model.tif").union_all())


def test_an_empty_sea_gives_zeros(tmp_path):
    run = write_run(tmp_path, painted((20, 80)))
    table = geoaqua.zone_statistics(run, zones_of(HALVES), run, site_gap=50).table
    assert table[["polygons", "area_ha", "sites"]].to_numpy().tolist() == [[0, 0, 0]] * 3
    assert geoaqua.sites(run, run).table.empty
    assert "Missing from" not in (run / "report.html").read_text("utf-8")
