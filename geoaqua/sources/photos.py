"""Photos: their size, time and tags, and their pixels turned upright."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from geoaqua.camera.dji import tagged_lens, tagged_pose, xmp_tags
from geoaqua.camera.lens import Lens
from geoaqua.core.errors import InputError

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"}

_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError, cv2.error)
_GDAL_METADATA = 42112  # the TIFF tag to which GDAL moves EXIF
_EXIF_NAMES = {
    ExifTags.Base.DateTimeOriginal: "DateTimeOriginal",
    ExifTags.Base.SubsecTimeOriginal: "SubSecTime_Original",
    ExifTags.Base.OffsetTimeOriginal: "OffsetTimeOriginal",
    ExifTags.Base.FocalLengthIn35mmFilm: "FocalLengthIn35mmFilm",
    ExifTags.Base.ExifImageWidth: "PixelXDimension",
    ExifTags.Base.ExifImageHeight: "PixelYDimension",
}


@dataclass(frozen=True)
class Photo:
    path: Path
    size: tuple[int, int]  # upright; (0, 0) if the file cannot be opened
    created: datetime | None
    pose: dict[str, float]
    lens: Lens | None

    @classmethod
    def open(cls, path: Path) -> Self:
        """Reads only the header."""
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
                # Asking a PNG for its EXIF would decode all of it.
                has_exif = image.format != "PNG" or "exif" in image.info
                exif = image.getexif() if has_exif else Image.Exif()
                # Pillow turns a TIFF by itself.
                is_sideways = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                size = image.size[:: -1 if is_sideways and image.format != "TIFF" else 1]
                packet = bytes(image.info.get("xmp", b"")).decode(errors="replace")
                tags = _exif_tags(exif) | xmp_tags(packet)
        except _UNREADABLE:
            size, tags = (0, 0), {}
        width, height = size
        lens = tagged_lens(tags, (width, height))
        return cls(path, (width, height), _taken(tags), tagged_pose(tags), lens)

    def pixels(self) -> np.ndarray:
        """Of a photo that must be sound."""
        if (image := next(self.read([0]))) is None:
            raise InputError(f"{self.path}: the photo is damaged. Copy it again, or remove it.")
        return image

    def read(self, numbers: Sequence[int]) -> Iterator[np.ndarray | None]:
        """Rows x columns x RGB, of 8 or 16 bits; None if the file is damaged."""
        pixels = None
        # From a path, Pillow maps a grey TIFF into memory and then turns it wrongly.
        with suppress(*_UNREADABLE), self.path.open("rb") as file, Image.open(file) as image:
            # Pillow would keep only the upper 8 bits of 16-bit colour.
            if image.mode in ("I", "I;16", "I;16B") or ";16" in str(image.tile[:1]):
                flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
                pixels = cv2.imdecode(np.fromfile(self.path, np.uint8), flags)
            elif image.mode != "F":
                ImageOps.exif_transpose(image, in_place=True)
                pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        is_whole = pixels is not None and pixels.shape[1::-1] == self.size
        yield pixels if is_whole and np.asarray(pixels).dtype in (np.uint8, np.uint16) else None


def _exif_tags(exif: Image.Exif) -> dict[str, str]:
    tags = dict(re.findall(r'name="EXIF_(\w+)">\(?([^<()]*)\)?<', str(exif.get(_GDAL_METADATA))))
    details, gps = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.GPSInfo)
    tags |= {
        name: str(details[tag]).strip("\0 ") for tag, name in _EXIF_NAMES.items() if tag in details
    }
    for name in ("GPSLatitude", "GPSLongitude"):
        with suppress(KeyError, TypeError, ValueError):
            degrees, minutes, seconds = map(float, gps[ExifTags.GPS[name]])
            sign = -1 if gps[ExifTags.GPS[f"{name}Ref"]].startswith(("S", "W")) else 1
            tags[name] = str(sign * (degrees + minutes / 60 + seconds / 3600))
    return tags


def _taken(tags: dict[str, str]) -> datetime | None:
    clock = tags.get("DateTimeOriginal", "").replace(":", "-", 2)
    fraction, offset = tags.get("SubSecTime_Original", ""), tags.get("OffsetTimeOriginal", "")
    clock += f".{fraction}" if fraction.isdigit() else ""
    with suppress(ValueError):
        moment = datetime.fromisoformat(clock + (offset if offset.startswith(("+", "-")) else ""))
        return moment if 1900 < moment.year < 2200 else None
    return None
