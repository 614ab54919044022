"""Pictures with one label each, and the folder per class that holds them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from geoaqua.core.beaufort import HIGHEST_FORCE
from geoaqua.core.classes import WHITECAP
from geoaqua.core.errors import InputError
from geoaqua.engine.image import resized
from geoaqua.models.card import ModelCard
from geoaqua.sources.photos import PHOTO_SUFFIXES, Photo
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sea_crops import LEAST_SEA, sea_crops
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.tile import HIDES_THE_WAVES
from geoaqua.training.class_table import some

PAPER_WINDOW = 224
# For crops of nothing but sea: the share of each, and the frame heights kept from all else.
ONLY_SEA, MARGIN = 0.99, 0.02
SPLITS = {"train": r"train(ing)?", "validation": r"val(id(ation)?)?|dev", "test": r"test(ing)?"}
_FORCE = re.compile(
    r"(?:ss|seastate|state|beaufort|beaufortforce|bft|bf|b|force|f)?(\d\d?)(?:bft)?"
)
# The paper's names, and ours: the video, then F and a letter for the crop, then the frame.
_FROM_VIDEO = re.compile(r"(.+)_F[A-Z]_\d+")


@dataclass(frozen=True)
class Picture:
    path: Path
    """A photo, or a .npy file of a frame's crops."""
    label: str
    group: str
    """What its near-duplicates share: a video, a subfolder, a region."""
    occasion: str = ""
    """What shares one reading of the wind, where that is less than the group."""
    force: float = np.nan
    """The label as a continuous number, where that is known."""
    weight: float = 1.0
    crop_count: int = 1

    def pixels(self) -> NDArray[np.uint8]:
        image = Photo.open(self.path).pixels()
        return image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8)

    def crops(self, side: int) -> NDArray[np.uint8]:
        """N x side x side x 3. A photo is one crop."""
        if self.path.suffix == ".npy":
            return np.load(self.path)
        return resized(self.pixels(), (side, side))[None]

    def is_crop(self, cropped: bool | None) -> bool:
        """Whether it is to be taken whole, where a frame would have its sea cut out."""
        return len(set(Photo.open(self.path).size)) == 1 if cropped is None else cropped

    def with_crops(self, crops: NDArray[np.uint8], path: Path) -> "Picture":
        np.save(path, crops)
        return replace(self, path=path, crop_count=len(crops))


def frame_crops(
    image: np.ndarray, card: ModelCard, device: str = "auto", only_sea: bool = False
) -> NDArray[np.uint8]:
    """The crops that `frames` shows a sea-state model; none where it would give no force."""
    finder = _finder(device)
    seen = Sighting.of(finder, image, np.ones(image.shape[:2], bool))
    sea = seen.water & (seen.quality not in HIDES_THE_WAVES)
    if only_sea:
        margin = np.ones((2 * round(MARGIN * min(sea.shape)) + 1,) * 2, np.uint8)
        sea = cv2.erode(sea.view(np.uint8), margin).view(bool)
    return sea_crops(finder.as_8_bits(image), sea, card, ONLY_SEA if only_sea else LEAST_SEA)


@cache
def _finder(device: str) -> FrameStage:
    return FrameStage.of(PixelStage.of(WHITECAP, device=device), 1)


def read_class_folders(root: Path) -> dict[str, list[Picture]]:
    """By split: "train", "validation" and "test", or "" for a folder that is not divided."""
    if not root.is_dir():
        raise InputError(f"{root}: not a folder. Give one that holds a folder for each class.")
    parts = {
        split: folder
        for folder in _folders(root)
        for split, spelling in SPLITS.items()
        if re.fullmatch(rf"({spelling})(set|data|images)?", _plain(folder.name))
    }
    found = {split: _read_split(folder) for split, folder in (parts or {"": root}).items()}
    found = {split: pictures for split, pictures in found.items() if pictures}
    if not found:
        raise InputError(
            f"{root}: holds no folders of pictures. Give one folder for each class, such as "
            "1, 2 and 3, or give --labels."
        )
    return found


def class_names(pictures: Sequence[Picture]) -> list[str]:
    labels = {picture.label for picture in pictures}
    return sorted(labels, key=int) if are_forces(labels) else sorted(labels)


def are_forces(labels: Collection[str]) -> bool:
    return all(label.isdecimal() and int(label) <= HIGHEST_FORCE for label in labels)


def _read_split(folder: Path) -> list[Picture]:
    files = {part: photos for part in _folders(folder) if (photos := _photos(part))}
    forces = {part: _FORCE.fullmatch(_plain(part.name)) for part in files}
    others = [part.name for part, found in forces.items() if not found]
    if 0 < len(others) < len(files) / 2:
        raise InputError(
            f"{folder}: its folders are forces, except for {some(others)}. Rename or move those."
        )
    labels = {part: part.name for part in files}
    labels |= {part: str(int(found[1])) for part, found in forces.items() if found and not others}
    return [
        Picture(file, labels[part], _group(file.relative_to(part), part.name))
        for part, photos in files.items()
        for file in photos
    ]


def _group(file: Path, folder: str) -> str:
    if found := _FROM_VIDEO.match(file.stem):
        return found[1]
    return file.parts[0] if len(file.parts) > 1 else f"{folder}/{file}"


def _photos(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.suffix.lower() in PHOTO_SUFFIXES)
    return sorted(f for f in files if not any(map(_is_hidden, f.relative_to(folder).parts)))


def _folders(root: Path) -> list[Path]:
    return sorted(part for part in root.iterdir() if part.is_dir() and not _is_hidden(part.name))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
