"""Finds the files of a label set, and which labels go with which image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from geoaqua.core.errors import InputError
from geoaqua.sources.inputs import RASTER_SUFFIXES, expand_inputs, expand_scenes
from geoaqua.training.class_table import some

VECTOR_SUFFIXES = {".gpkg", ".shp", ".geojson", ".fgb", ".kml", ".kmz", ".gml", ".gdb", ".parquet"}

_LABEL_WORDS = {"mask", "masks", "label", "labels", "gt", "truth", "annotation", "annotations"}
_IMAGE_WORDS = {"image", "images", "img"}


@dataclass(frozen=True)
class Pair:
    image: Path
    labels: list[Path]
    by_name: bool
    """False where the labels are shared, so that only their place ties them to the image."""


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTER_SUFFIXES


def _label_files(entries: Sequence[Path]) -> list[Path]:
    # A file geodatabase is a folder, but stands for itself.
    databases = [entry for entry in entries if entry.suffix.lower() == ".gdb"]
    others = [entry for entry in entries if entry not in databases]
    return databases + list(map(Path, expand_inputs(others, RASTER_SUFFIXES | VECTOR_SUFFIXES)))


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", path.stem.casefold())


def _key(path: Path) -> tuple[str, ...]:
    """The name without the words that only tell an image from a label."""
    words = _words(path)
    return tuple(word for word in words if word not in _LABEL_WORDS | _IMAGE_WORDS)


def pair_files(image_entries: Sequence[Path], label_entries: Sequence[Path]) -> list[Pair]:
    """Each image with the labels that bear its name, or else with those that bear no image's."""
    images = [Path(image) for image in expand_scenes(image_entries)]
    labels = _label_files(label_entries)
    for missing in (path for path in images + labels if not path.exists()):
        raise InputError(f"{missing}: no such file or folder. Check the path.")
    # Where one folder holds both, only their names can tell masks from images.
    for path in set(images) & set(labels):
        is_mask = _LABEL_WORDS & set(_words(path)) or path in label_entries
        (images if is_mask else labels).remove(path)
    if not images or not labels:
        raise InputError(
            f"{some(label_entries)}: the masks cannot be told from the images. "
            "Keep them in a folder of their own, or end their names in _mask."
        )
    labels = _without_products(labels)

    named: dict[tuple[str, ...], list[Path]] = {}
    for path in labels:
        named.setdefault(_key(path), []).append(path)
    taken = {_key(image) for image in images}

    def own_labels(image: Path) -> list[Path]:
        key = _key(image)
        # bay_rgb.png goes with bay_mask.png, unless there is a bay.png.
        shorter = (key[:end] for end in range(len(key) - 1, 0, -1) if not key[end].isdigit())
        keys = [key, *(short for short in shorter if short not in taken)]
        return next((named[key] for key in keys if key in named), [])

    own = {image: own_labels(image) for image in images}
    _refuse_namesakes(own)
    claimed = {path for paths in own.values() for path in paths}
    shared = [path for path in labels if path not in claimed]
    if len(images) == 1 and set(labels) <= set(label_entries):
        return [Pair(images[0], labels, by_name=True)]
    return [Pair(image, own[image] or shared, by_name=bool(own[image])) for image in images]


def _without_products(labels: list[Path]) -> list[Path]:
    """Beside a GeoPackage, its exports and the rasters from `predict` hold none of its edits."""
    packages = {(path.parent, path.stem) for path in labels if path.suffix.lower() == ".gpkg"}

    def is_product(path: Path) -> bool:
        parts = path.stem.removesuffix(".preview").split("_")
        stems = ("_".join(parts[: end + 1]) for end in range(len(parts)))
        return path.suffix.lower() != ".gpkg" and any((path.parent, s) in packages for s in stems)

    return [path for path in labels if not is_product(path)]


def _refuse_namesakes(own: dict[Path, list[Path]]) -> None:
    first_with: dict[str, Path] = {}
    for image, labels in own.items():
        first = first_with.setdefault(image.stem.casefold(), image)
        if first != image and labels:
            raise InputError(
                f"{first} and {image} have the same name, so their labels cannot be told apart. "
                "Rename one, or give each folder its own entry in a recipe."
            )
