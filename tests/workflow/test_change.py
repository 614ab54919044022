import numpy as np
import pyogrio
import pytest
import rasterio.warp
from affine import Affine
from scipy import ndimage
from shapely import box

import geoaqua
from tests.builders import PIXEL_AREA, UTM
from tests.surveys import (
    AWKWARD_NAMES,
    CAGE,
    CLOUD,
    NO_DATA,
    RAFT,
    painted,
    patches_of,
    read_csv,
    scattered,
    write_run,
    zones_of,
)

SHAPE = (60, 80)
# Each farm has an area of its own, by which the tests know it.
BEFORE = painted(
    SHAPE,
    (RAFT, 2, 2, 3, 10),  # stays
    (RAFT, 10, 2, 1, 11),  # drifts by its own width
    (CAGE, 20, 2, 1, 1),  # drifts diagonally
    (RAFT, 30, 2, 2, 6),  # is removed
    (CAGE, 2, 22, 2, 2),  # moves away
    (RAFT, 40, 22, 2, 7),  # is under cloud afterwards
    (RAFT, 50, 22, 2, 16),  # is half under cloud afterwards
    (RAFT, 10, 42, 3, 5),  # grows
    (CAGE, 50, 70, 2, 4),  # is in no data afterwards
    (CLOUD, 25, 60, 10, 20),
)
AFTER = painted(
    SHAPE,
    (RAFT, 2, 2, 3, 10),
    (RAFT, 6, 2, 1, 9),  # new, a pixel from its neighbour
    (RAFT, 11, 2, 1, 11),
    (CAGE, 21, 3, 1, 1),
    (CAGE, 2, 26, 2, 2),
    (RAFT, 50, 30, 2, 8),
    (RAFT, 10, 42, 3, 15),
    (CAGE, 28, 65, 1, 5),  # was under cloud
    (CLOUD, 38, 20, 16, 10),
    (NO_DATA, 45, 60, 15, 20),
)


def compared(place, before, after, **options):
    runs = write_run(place / "a", before), write_run(place / "b", after, "2024-03-01")
    return geoaqua.change(*runs, **options)


def listed(layer):
    pixels = (layer[["area_m2", "change_m2"]] / PIXEL_AREA).round(2).to_numpy().tolist()
    return sorted((kind, *areas) for kind, areas in zip(layer["change"], pixels, strict=True))


def test_known_changes_and_their_zone_totals_come_out_exactly(run, tmp_path):
    write_run(tmp_path / "2021", BEFORE)
    write_run(tmp_path / "2024", AFTER, "2024-03-01")
    strips = [(name, box(20 * n, 0, 20 * n + 20, 60)) for n, name in enumerate(AWKWARD_NAMES)]
    zones_of(strips).to_file(tmp_path / "zones.geojson")
    out = tmp_path / "out"
    done = run(
        "change",
        tmp_path / "2021",
        tmp_path / "2024",
        "-o",
        out,
        "--zones",
        tmp_path / "zones.geojson",
    )
    assert (done.status, done.errors) == (0, "")
    assert listed(pyogrio.read_dataframe(out / "change.gpkg", layer="change")) == [
        *[("new", 4, 4), ("new", 9, 9)],
        *[("persisting", area, 0) for area in (1, 11, 16, 30)],
        ("persisting", 45, 30),
        *[("removed", 4, -4), ("removed", 12, -12)],
        *[("unseen", area, 0) for area in (5, 8, 14)],
    ]

    def table(file, *columns):
        return [
            [round(float(row[c]) * (1e4 / PIXEL_AREA if "_ha" in c else 1), 2) for c in columns]
            for row in read_csv(out / file)
        ]

    assert table("change.csv", "polygons", "area_ha", "change_ha") == [
        *([1, 4, 4], [1, 4, -4], [1, 1, 0], [2, 13, 0]),  # cages
        *([1, 9, 9], [1, 12, -12], [4, 102, 30], [1, 14, 0]),
    ]
    columns = "new", "new_ha", "removed", "removed_ha", "persisting", "unseen", "change_ha"
    assert table("change_zones.csv", *columns) == [
        [1, 9, 1, 12, 3, 0, -3],
        [1, 4, 1, 4, 1, 1, 0],
        [0, 0, 0, 0, 1, 0, 30],
        [0, 0, 0, 0, 0, 2, 0],
        [0, 0, 0, 0, 0, 0, 0],
    ]
    rows = read_csv(out / "change_zones.csv")
    assert [row["seen_percent"] for row in rows] == ["100.0", "87.0", "100.0", "58.0", ""]
    assert [row["zone"].removeprefix("'") for row in rows[:4]] == AWKWARD_NAMES
    assert rows[2]["zone"] == "'=1+2"


def plain_changes(before, after):
    """The rule in pixels, with no geometry."""

    def grown(mask, edge=False):
        return ndimage.binary_dilation(mask, np.ones((3, 3)), border_value=edge)

    old, new = ([mask for _, mask in patches_of(classes)] for classes in (before, after))
    near = [[grown(mask) for mask in masks] for masks in (old, new)]
    match = np.array(
        [
            [
                max(around[b].mean(), beside[a].mean()) > 0.501
                for b, beside in zip(new, near[1], strict=True)
            ]
            for a, around in zip(old, near[0], strict=True)
        ]
    )
    old_area, new_area = (np.sum(masks, axis=(1, 2)) for masks in (old, new))
    gone, come = match @ new_area < 0.099 * old_area, old_area @ match < 0.099 * new_area
    stays = (match & ~gone[:, None] & ~come).any(axis=0)
    found = [("persisting", area) for area in new_area[stays]]
    for farms, alone, other, kind in ((old, gone, after, "removed"), (new, come, before, "new")):
        hidden, beside = other >= CLOUD, grown(other >= CLOUD, edge=True)
        for index in np.flatnonzero(alone):
            farm = farms[index]
            is_unseen = hidden[farm].any() or beside[farm].mean() > 0.501
            found.append(("unseen" if is_unseen else kind, farm.sum()))
    return sorted(found)


@pytest.mark.parametrize("seed", range(8))
def test_random_pairs_agree_with_a_plain_reference(tmp_path, seed):
    rng = np.random.default_rng(seed)
    farms = np.array(scattered(rng, SHAPE, 70))
    moved = farms.copy()
    moved[:, 1:3] = (moved[:, 1:3] + rng.integers(-2, 3, (70, 2))).clip(0)
    before, after = (
        painted(SHAPE, *patches, (hidden, *rng.integers(5, 30, 4)))
        for patches, hidden in ((farms[:55], CLOUD), (moved[15:], NO_DATA))
    )
    found = listed(compared(tmp_path, before, after).layers["change"])
    assert [row[:2] for row in found] == plain_changes(before, after)


@pytest.mark.parametrize("seed", range(5))
def test_drift_and_cloud_alone_are_never_a_change(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sea = painted((62, 82), *scattered(rng, (62, 82), 60))
    down, right = rng.choice([0, 2], 2)
    before, after = sea[1:61, 1:81].copy(), sea[down : down + 60, right : right + 80].copy()
    for classes in (before, after):
        classes[ndimage.gaussian_filter(rng.normal(size=SHAPE), 4) > 0.06] = CLOUD
    farms = compared(tmp_path, before, after).layers["change"]
    assert set(farms["change"]) == {"persisting", "unseen"}


def test_without_cloud_the_changes_add_up_to_the_difference_in_area(tmp_path):
    rng = np.random.default_rng(0)
    before, after = (np.pad(painted(SHAPE, *scattered(rng, SHAPE, 90)), 2) for _ in range(2))
    total = compared(tmp_path, before, after).table["change_ha"].sum() * 1e4 / PIXEL_AREA
    assert total == pytest.approx(np.count_nonzero(after) - np.count_nonzero(before), abs=1e-3)


def test_a_speck_does_not_make_a_raft_persist(tmp_path):
    rafts = painted(SHAPE, (RAFT, 5, 5, 30, 30), (RAFT, 5, 40, 30, 30))
    specks = painted(SHAPE, (CAGE, 9, 9, 1, 1), (RAFT, 9, 50, 1, 2), (CLOUD, 20, 40, 15, 30))
    found = compared(tmp_path / "x", rafts, specks).layers["change"]
    assert listed(found) == [("removed", 900, -899), ("unseen", 900, 0)]
    found = compared(tmp_path / "y", specks, rafts).layers["change"]
    assert listed(found) == [("new", 900, 899), ("unseen", 900, 0)]


def test_runs_on_other_grids_and_of_other_extents(tmp_path):
    before = painted(SHAPE, (RAFT, 10, 30, 4, 10), (RAFT, 30, 30, 4, 12), (CAGE, 30, 3, 4, 4))
    later = painted(SHAPE, (RAFT, 10, 30, 4, 10), (CAGE, 45, 50, 5, 5))
    (x,), (y,) = rasterio.warp.transform(UTM["crs"], "EPSG:4326", [500_200], [2_950_000])
    place = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, x, 0, -1e-4, y)}
    after = np.zeros((50, 55), np.uint8)
    rasterio.warp.reproject(
        later,
        after,
        UTM["transform"],
        None,
        None,
        UTM["crs"],
        dst_crs=place["crs"],
        dst_transform=place["transform"],
    )
    runs = write_run(tmp_path / "a", before), write_run(tmp_path / "b", after, **place)
    found = geoaqua.change(*runs, tmp_path / "out").layers["change"]
    assert sorted(zip(found["change"], found["class"], strict=True)) == [
        *[("new", "cage"), ("persisting", "raft"), ("removed", "raft"), ("unseen", "cage")]
    ]


def test_a_farm_that_crosses_the_smallest_area_is_not_new(tmp_path):
    before = painted(SHAPE, (CAGE, 5, 5, 2, 2), (CAGE, 20, 5, 2, 3), (CAGE, 40, 5, 1, 1))
    after = painted(SHAPE, (CAGE, 5, 5, 2, 3), (CAGE, 20, 5, 2, 2), (CAGE, 50, 5, 1, 1))
    write_run(tmp_path, before, name="a", min_area=500)
    write_run(tmp_path, after, name="b", min_area=500)
    found = geoaqua.change(tmp_path / "a.gpkg", tmp_path / "b.json").layers["change"]
    assert listed(found) == [("persisting", 4, -2), ("persisting", 6, 2)]


@pytest.mark.parametrize(
    ("later", "message", "option"),
    [
        ({"sha": "2" * 64}, "two versions of model", "any_model"),
        ({"acquired": "2023-07-20T02:00:00Z"}, "different seasons .*harvested", "any_season"),
        ({"acquired": "2022-08-15/2023-08-10"}, "different seasons", "any_season"),
        ({"acquired": None}, "has no date", "any_season"),
        ({"acquired": "2019-02-10"}, "earlier run first", None),
        ({"crs": "EPSG:32651"}, "no ground in common", None),
    ],
)
def test_runs_that_would_mislead_are_refused_unless_allowed(tmp_path, later, message, option):
    runs = write_run(tmp_path / "a", BEFORE), write_run(tmp_path / "b", AFTER, **later)
    with pytest.raises(geoaqua.InputError, match=message):
        geoaqua.change(*runs, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    if option:
        (note,) = geoaqua.change(*runs, tmp_path / "out", **{option: True}).notes
        assert note in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_run_without_a_cloud_mask_is_noted_and_a_masked_composite_is_not(tmp_path):
    before = write_run(tmp_path / "a", BEFORE, source={"items": '[{"cloud_from": "scl"}]'})
    assert geoaqua.change(before, write_run(tmp_path / "b", AFTER)).notes == []
    (note,) = geoaqua.change(before, write_run(tmp_path / "c", AFTER, source={})).notes
    assert "cloud mask" in note


def test_a_season_reaches_across_new_year(tmp_path):
    write_run(tmp_path / "a", BEFORE, "2020-12-20")
    write_run(tmp_path / "b", BEFORE, "2023-12-15/2024-02-10")
    assert not geoaqua.change(tmp_path / "a", tmp_path / "b").table["change_ha"].any()


def test_a_run_is_refused_against_itself_or_without_its_raster(tmp_path):
    runs = write_run(tmp_path / "a", BEFORE), write_run(tmp_path / "b", AFTER)
    with pytest.raises(geoaqua.InputError, match="the same scene"):
        geoaqua.change(runs[0], runs[0] / "bay.gpkg")
    (runs[1] / "bay_model.tif").unlink()
    with pytest.raises(geoaqua.InputError, match="tells cloud from empty sea"):
        geoaqua.change(*runs)


def test_empty_seas(tmp_path):
    assert (
        compared(tmp_path / "x", painted(SHAPE), painted(SHAPE), folder=tmp_path)
        .layers["change"]
        .empty
    )
    found = compared(tmp_path / "y", painted(SHAPE), painted(SHAPE, (RAFT, 5, 5, 2, 2)))
    assert listed(found.layers["change"]) == [("new", 4, 4)]
