"""Finished runs and zones for tests, drawn in pixels."""

import csv

import geopandas
import numpy as np
import shapely

import geoaqua
from tests.builders import UTM, result_of, scene_of

CAGE, RAFT, CLOUD, NO_DATA = 1, 2, 254, 255
AWKWARD_NAMES = [
    "<img src=x onerror=document.title='run'></script>&amp;",
    """O'Brien's "north", lease; 7""",
    "=1+2",
    "三沙湾 宁德",
]


def painted(shape, *patches):
    """Each patch is a class, a top row, a left column, a height and a width."""
    classes = np.zeros(shape, np.uint8)
    for value, top, left, height, width in patches:
        classes[top : top + height, left : left + width] = value
    return classes


def write_run(folder, classes, acquired="2021-02-10", name="bay", *, sha="1" * 64, **options):
    """A run with imagery in which farms are darker than the water."""
    place = {key: options.pop(key) for key in ("crs", "transform") if key in options}
    attrs = {"name": name, "acquired": acquired, "model_sha256": sha}
    attrs |= options.pop("source", {"cloud_from": "scl"})
    confidence = options.pop("confidence", np.full(classes.shape, 0.9))
    probability = np.stack([np.where(classes == value, confidence, 0.05) for value in range(3)])
    result = result_of(classes, attrs=attrs, probability=probability, **place)
    shade = np.select([classes >= CLOUD, classes > 0], [np.nan, 0.5], 1)
    result.encoding["scene"] = scene_of(np.multiply.outer([0.03, 0.06, 0.08, 0.01], shade), **place)
    geoaqua.write(result, folder, **options)
    return folder


def on_map(shape):
    """From columns and rows."""
    return shapely.transform(shape, lambda x, y: UTM["transform"] @ (x, y), interleaved=False)


def zones_of(shapes, field="name"):
    """From a mapping or pairs of names and shapes in pixels."""
    names, shapes = zip(*(shapes.items() if isinstance(shapes, dict) else shapes), strict=True)
    return geopandas.GeoDataFrame({field: names}, geometry=on_map(shapes), crs=UTM["crs"])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scattered(rng, shape, count, largest=6):
    """Patches that touch and overlap at random."""
    sizes = rng.integers(1, largest + 1, (count, 2))
    corners = rng.integers(0, np.subtract(shape, sizes) + 1)
    return np.column_stack([rng.integers(CAGE, RAFT + 1, count), corners, sizes]).tolist()


def patches_of(classes):
    """The class and the mask of each farm, by SciPy."""
    from scipy import ndimage

    for value in (CAGE, RAFT):
        labels, count = ndimage.label(classes == value)
        yield from ((value, labels == number) for number in range(1, count + 1))
