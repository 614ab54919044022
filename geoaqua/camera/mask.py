"""A picture that says which of a camera's pixels count: white does, and black does not."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, ImageOps

from geoaqua.core.errors import InputError, root_cause

# A soft brush or JPEG leaves some grey along the edges; a photo is grey nearly everywhere.
_MOST_GREY = 0.2


@dataclass(frozen=True)
class Mask:
    digest: str
    size: tuple[int, int]
    source: str = field(compare=False, repr=False)
    bits: bytes = field(compare=False, repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file, Image.open(file) as picture:
                ImageOps.exif_transpose(picture, in_place=True)  # as the frames are
                # Strokes on an empty layer are saved with nothing behind them.
                paper = Image.new("RGBA", picture.size, "white")
                grey = np.asarray(
                    Image.alpha_composite(paper, picture.convert("RGBA")).convert("L")
                )
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{path}: cannot be read as a mask ({root_cause(error)}).") from error
        grey = grey * np.uint8(255) if grey.max() == 1 else grey
        if np.mean((grey > 32) & (grey < 224)) > _MOST_GREY:
            raise InputError(
                f"{path}: a mask is black where pixels are left out and white elsewhere, and this "
                "holds other colours. Save the painted layer without the photo."
            )
        if grey.max() < 128 or grey.min() >= 128:
            raise InputError(
                f"{path}: this mask leaves out {'everything' if grey.max() < 128 else 'nothing'}. "
                "Paint what is not to count solid black, on white or on an empty layer."
            )
        bits = np.packbits(grey >= 128).tobytes()
        return cls(hashlib.sha256(bits).hexdigest(), grey.shape[::-1], str(path), bits)

    def check_fits(self, size: tuple[int, int]) -> None:
        if abs(size[0] * self.size[1] / (size[1] * self.size[0]) - 1) > 0.01:
            raise InputError(
                f"{self.source}: its {self.size[0]} x {self.size[1]} pixels are not in the "
                f"proportions of the frames' {size[0]} x {size[1]}. Paint it over one of them."
            )

    def counts(self, shape: tuple[int, int]) -> np.ndarray:
        width, height = self.size
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=width * height)
        own = bits.reshape(height, width)
        return cv2.resize(own, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
