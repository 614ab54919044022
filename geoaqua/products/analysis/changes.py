"""Which farms are new, removed or persisting between two runs."""

from datetime import date

import numpy as np
import pandas as pd
import shapely
from affine import Affine

from geoaqua.core.errors import InputError
from geoaqua.products.analysis.inventory import Inventory
from geoaqua.products.analysis.pixel_shapes import PixelShapes
from geoaqua.products.ground import linked_groups
from geoaqua.products.holdings import Holding, days

NEW, REMOVED, PERSISTING, UNSEEN = CHANGES = "new", "removed", "persisting", "unseen"
# Between the middles of two periods, whatever their years; and between their lengths.
SEASON_DAYS = 45
_LENGTH_DAYS = 92
_YEAR = 365.25
# Of a farm's area. Just off a half and a tenth, so that rounding never decides exact ones.
_MOST = 0.501
_TRACE = 0.099
_BATCH = 50_000


def check_comparable(
    before: Inventory, after: Inventory, *, any_model: bool, any_season: bool
) -> list[str]:
    """Refuses runs whose difference would not be change. Returns what was allowed all the same."""
    both = f"{before.label} and {after.label}"
    first, second = shapely.STRtree(after.edges).query(before.edges, "intersects")
    shared = shapely.area(shapely.intersection(before.edges[first], after.edges[second])) > 0
    pairs = [
        (before.scenes[i], after.scenes[j])
        for i, j in zip(first[shared], second[shared], strict=True)
    ]
    if not pairs:
        raise InputError(f"{both}: have no ground in common. Give two runs of the same place.")
    if any(one.folder.samefile(other.folder) and one.name == other.name for one, other in pairs):
        raise InputError(f"{both}: hold the same scene. Give each run's folder or NAME.gpkg.")
    notes = []
    for is_allowed, option, check in (
        (any_model, "--any-model", _model_difference),
        (any_season, "--any-season", _season_difference),
    ):
        if difference := next(filter(None, (check(*pair) for pair in pairs)), None):
            if not is_allowed:
                raise InputError(f"{both}: {difference}. To compare them anyway, give {option}.")
            notes.append(f"{difference[0].upper()}{difference[1:]}.")
    for one, other in pairs:
        if (earlier := _period(one)) and (later := _period(other)) and earlier[0] > later[1]:
            raise InputError(f"{both}: the first is the later one. Give the earlier run first.")
    return notes


def compare(before: Inventory, after: Inventory, drift: float) -> pd.DataFrame:
    """A row for each farm of `after`, and for each that only `before` has. `drift` is in pixels.

    `change_m2` is what a farm adds to the total. It is 0 where hidden ground could explain it.
    """
    reach = drift * max(before.pixel, after.pixel)
    old, new = before.farms(with_small=True), after.farms(with_small=True)
    farms = pd.concat([old, new], ignore_index=True)
    is_after = np.arange(len(farms)) >= len(old)
    shapes = farms["geometry"].to_numpy()
    first, second = _matches(shapes[~is_after], shapes[is_after], reach, after.pixels)
    area = farms["area_m2"].to_numpy()
    links, is_firm, is_trace = _weighed(np.stack([first, second + len(old)]), area)
    # Farms that split or merged are one group.
    group = linked_groups(len(farms), links[0], links[1])

    def over_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values)[group]

    earlier, later = over_group(area * ~is_after), over_group(area * is_after)
    persists = over_group(is_firm) > 0
    is_near_hidden, is_unseen = np.zeros((2, len(farms)), bool)
    for own, other in ((~is_after, after), (is_after, before)):
        is_near_hidden[own] = ~other.sees(shapes[own], reach)
        unsure = own & is_near_hidden & ~persists
        is_unseen[unsure] = _could_be_hidden(shapes[unsure], other, reach)
    farms["change"] = np.select([persists, is_unseen, is_after], [PERSISTING, UNSEEN, NEW], REMOVED)
    gain = (later - earlier) * area / np.where(is_after, later, earlier)
    farms["change_m2"] = np.where(is_unseen | persists & (over_group(is_near_hidden) > 0), 0, gain)

    is_listed = np.where(persists, is_after, ~is_trace) & (
        over_group(~farms["is_small"].to_numpy(bool)) > 0
    )
    columns = ["change", "class", "area_m2", "change_m2", "confidence", "scene", "acquired"]
    return farms.loc[is_listed, [*columns, "geometry"]].reset_index(drop=True)


def _matches(
    old: np.ndarray, new: np.ndarray, reach: float, pixels: Affine | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs in which most of either farm lies within `reach` of the other, along each axis."""
    old_boxes, new_boxes = (shapely.bounds(shapes).reshape(-1, 4) for shapes in (old, new))
    around = shapely.box(*(old_boxes + np.array([-1, -1, 1, 1]) * reach).T)
    first, second = shapely.STRtree(new).query(around)
    old_areas, new_areas = shapely.area(old)[first], shapely.area(new)[second]

    # Most pairs fill so much of their joint box that they must overlap, which spares the geometry.
    one, other = old_boxes[first], new_boxes[second]
    moved = one + np.tile((other[:, :2] - one[:, :2]).clip(-reach, reach), 2)
    sides = np.maximum(moved[:, 2:], other[:, 2:]) - np.minimum(moved[:, :2], other[:, :2])
    overlap = old_areas + new_areas - sides.prod(axis=1)
    is_match = overlap > _MOST * np.minimum(old_areas, new_areas)

    unsure = np.flatnonzero(~is_match)
    if pixels is not None and (steps := _whole_steps(pixels, reach)) is not None:
        pairs = np.stack([first[unsure], second[unsure] + len(old)])
        is_match[unsure], fits = _pixel_matches(np.append(old, new), pairs, pixels, steps)
        unsure = unsure[~fits]
    unsure = unsure[shapely.dwithin(old[first[unsure]], new[second[unsure]], 1.5 * reach)]
    for (shapes, own), (others, theirs), areas in (
        ((old, first), (new, second), new_areas),
        ((new, second), (old, first), old_areas),
    ):
        needed, index = np.unique(own[unsure], return_inverse=True)
        grown = shapely.buffer(shapes[needed], reach, join_style="mitre")[index]
        covered = shapely.area(shapely.intersection(grown, others[theirs[unsure]]))
        is_match[unsure] = covered > _MOST * areas[unsure]
        unsure = unsure[~is_match[unsure]]
    return first[is_match], second[is_match]


def _whole_steps(pixels: Affine, reach: float) -> int | None:
    """The pixels in `reach`, if that is one whole number along both axes."""
    steps = reach / np.hypot(*np.transpose(pixels.column_vectors[:2]))
    return round(steps[0]) if np.allclose(steps, round(steps[0]), atol=1e-3) else None


def _pixel_matches(
    shapes: np.ndarray, pairs: np.ndarray, pixels: Affine, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each pair matches, and whether that holds: both must be made of whole pixels."""
    is_match, fits = np.zeros((2, pairs.shape[1]), bool)
    for start in range(0, len(fits), _BATCH):
        batch = slice(start, start + _BATCH)
        needed, index = np.unique(pairs[:, batch], return_inverse=True)
        pixelated, is_whole = PixelShapes.of(shapes[needed], pixels, steps)
        grown, counts = (
            pixelated.grown(steps),
            shapely.area(shapes[needed]) / abs(pixels.determinant),
        )
        fits[batch] = is_whole[index].all(axis=0)
        for own, other in (index, index[::-1]):
            is_match[batch] |= grown.shared_pixels(own, pixelated, other) > _MOST * counts[other]
    return is_match & fits, fits


def _weighed(links: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The links that stand, the farms that truly persist, and those that are a mere trace of one.

    A speck where a raft was is the model's noise, and does not make that raft persist.
    """
    matched = np.bincount(links.ravel(), area[links[::-1].ravel()], len(area))
    is_alone = matched < _TRACE * area
    is_weak = is_alone[links].any(axis=0)
    is_firm = np.bincount(links[:, ~is_weak].ravel(), minlength=len(area)) > 0
    return links[:, ~is_weak | ~is_firm[links].any(axis=0)], is_firm, ~is_alone & ~is_firm


def _could_be_hidden(shapes: np.ndarray, run: Inventory, reach: float) -> np.ndarray:
    """Whether `run` missed any of each shape, or most of it is within `reach` of such ground."""
    is_hidden = ~run.sees(shapes, 0)
    beside = np.flatnonzero(~is_hidden)
    samples = [_pixel_centres(shape, run.pixel) for shape in shapes[beside]]
    if samples:
        steps = np.linspace(-reach, reach, 2 * int(np.ceil(reach / run.pixel)) + 1)
        around = np.vstack(samples)[:, None] + np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)
        is_clear = run.sees_points(*around.reshape(-1, 2).T).reshape(around.shape[:2]).all(axis=1)
        owner = np.repeat(np.arange(len(samples)), list(map(len, samples)))
        is_hidden[beside] = np.bincount(owner, ~is_clear) > _MOST * np.bincount(owner)
    return is_hidden


def _pixel_centres(shape: shapely.Geometry, pixel: float) -> np.ndarray:
    west, south, east, north = shape.bounds
    x, y = np.mgrid[west + pixel / 2 : east : pixel, south + pixel / 2 : north : pixel]
    is_inside = shapely.contains_xy(shape, x, y)
    if not is_inside.any():
        return shapely.get_coordinates(shape.point_on_surface())
    return np.column_stack([x[is_inside], y[is_inside]])


def _model_difference(one: Holding, other: Holding) -> str | None:
    # A function has no weights to hash, so its card stands for it.
    old, new = ((s.key, s.models[0]["sha256"] or s.models[0]["card"]) for s in (one, other))
    if old == new:
        return None
    which = f"two versions of {one.key}" if one.key == other.key else f"{one.key} and {other.key}"
    return f"they were mapped by different models ({which}), whose differences pass for change"


def _season_difference(one: Holding, other: Holding) -> str | None:
    earlier, later = _period(one), _period(other)
    if not earlier or not later:
        return f"{(other if earlier else one).name} has no date, so the seasons may differ"
    apart = (sum(later) - sum(earlier)) / 2 % _YEAR
    lengths = abs(np.ptp(later) - np.ptp(earlier))
    if min(apart, _YEAR - apart) <= SEASON_DAYS and lengths <= _LENGTH_DAYS:
        return None
    return (
        f"they are of different seasons ({days(one.acquired)} and {days(other.acquired)}), "
        "so a harvested raft passes for a removed farm"
    )


def _period(scene: Holding) -> tuple[int, int] | None:
    """The first and last day, as ordinals."""
    try:
        ends = [date.fromisoformat(part[:10]) for part in (scene.acquired or "").split("/")]
    except ValueError:
        return None
    return ends[0].toordinal(), ends[-1].toordinal()
