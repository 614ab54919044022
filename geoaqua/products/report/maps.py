"""Maps as SVG, with their imagery inside."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from geoaqua.core.classes import CLOUD, MapClass
from geoaqua.core.grid import Grid
from geoaqua.products.digests import reduced_shape
from geoaqua.products.ground import Ground, polygon_parts
from geoaqua.products.holdings import grid_of, opened
from geoaqua.products.styles import CLOUD_COLOUR, Colour

# The longer side in the drawing's own units, so that whole numbers are fine enough.
_UNITS = 50_000
MAX_TIPS = 1500
_DOT_CELLS = 900
_MIN_ASPECT = 0.45


class Picture(NamedTuple):
    """Fills the unit square, which `matrix` lays on the map."""

    address: str
    matrix: str
    mask: str | None = None
    is_sharp: bool = False


class Shapes(NamedTuple):
    colour: str
    is_filled: bool
    paths: list[tuple[str, str]]  # with the text that shows on hovering


@dataclass
class Map:
    ground: Ground
    bounds: Sequence[float]
    caption: str = ""
    most_height: int = 860  # on the page
    pictures: list[Picture] = field(default_factory=list)
    shapes: list[Shapes] = field(default_factory=list)
    labels: list[tuple[int, int, str]] = field(default_factory=list)
    legend: dict[str, tuple[str, bool]] = field(default_factory=dict)  # colour, and whether filled

    def __post_init__(self) -> None:
        west, south, east, north = self.bounds
        side = max(east - west, north - south)
        wide, high = (max(size, _MIN_ASPECT * side) for size in (east - west, north - south))
        self._step = side / _UNITS
        self._corner = (west + east - wide) / 2, (south + north + high) / 2
        self.width, self.height = round(wide / self._step), round(high / self._step)
        self.metres_per_unit = self._step * self.ground.metres_per_unit

    def add_imagery(self, path: Path, side: float) -> None:
        with opened(path) as raster:
            shape = reduced_shape(raster, side)
            colours = raster.read(out_shape=(raster.count, *shape))
            is_seen = raster.read_masks(1, out_shape=shape) > 0
            matrix = self._matrix(grid_of(raster))
        if colours.dtype == np.uint16:
            colours = (colours >> 8).astype(np.uint8)
        picture = Image.merge("RGB", list(map(Image.fromarray, colours)))
        mask = None if is_seen.all() else address_of(Image.fromarray(is_seen))
        self.pictures.append(Picture(address_of(picture), matrix, mask))

    def add_classes(self, path: Path, classes: Sequence[MapClass], side: float) -> None:
        """The cloud in a class raster, and `classes`."""
        with opened(path) as raster:
            values = raster.read(1, out_shape=reduced_shape(raster, side))
            matrix = self._matrix(grid_of(raster))
        palette = np.zeros((256, 4), np.uint8)
        for entry in classes:
            palette[entry.value] = *entry.rgb, 200
            self.legend[entry.name] = css(entry.rgb), True
        if (values == CLOUD).any():
            palette[CLOUD] = *CLOUD_COLOUR, 255
            self.legend["cloud"] = css(CLOUD_COLOUR), True
        picture = Image.fromarray(values)
        picture.putpalette(palette.tobytes(), "RGBA")
        self.pictures.append(Picture(address_of(picture), matrix, is_sharp=True))

    def add_shapes(
        self,
        name: str,
        shapes: np.ndarray,
        rgb: Colour,
        max_points: float,
        tips: Sequence[str] | None = None,
        *,
        is_filled: bool = True,
    ) -> None:
        """Polygons on the map's ground. Past `max_points` corners they become dots."""
        self.legend[name] = css(rgb), is_filled
        if shapely.get_num_coordinates(shapes).sum() > max_points and not is_filled:
            shapes = shapely.simplify(shapes, self._step * _UNITS / 2000)
        if shapely.get_num_coordinates(shapes).sum() > max_points:
            self.add_dots(name, shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1), rgb)
            return
        parts, owner = polygon_parts(shapes)
        rings, part = shapely.get_rings(parts, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        places = self._placed(points).round().astype(int)
        starts = np.searchsorted(ring, np.arange(len(rings) + 1))
        # Steps from the last corner have fewer digits than places do.
        steps = np.diff(places, axis=0, prepend=0)
        steps[starts[:-1]] = places[starts[:-1]]
        numbers = list(map(str, steps.ravel().tolist()))
        paths = [""] * len(shapes)
        for shape, start, end in zip(owner[part], 2 * starts[:-1], 2 * starts[1:], strict=True):
            paths[shape] += (
                f"M{numbers[start]} {numbers[start + 1]}l{' '.join(numbers[start + 2 : end - 2])}z"
            )
        has_tips = tips is not None and len(paths) <= MAX_TIPS
        drawn = list(zip(paths, tips, strict=True)) if tips and has_tips else [("".join(paths), "")]
        self.shapes.append(Shapes(css(rgb), is_filled, drawn))

    def add_dots(self, name: str, points: np.ndarray, rgb: Colour, size: int = 1) -> None:
        self.legend[name] = css(rgb), True
        cell = _UNITS / _DOT_CELLS * size
        shape = int(self.height / cell) + 1, int(self.width / cell) + 1
        columns, rows = (self._placed(points) // cell).T
        is_shown = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        dots = np.zeros(shape, np.uint8)
        dots[rows[is_shown].astype(int), columns[is_shown].astype(int)] = 1
        picture = Image.fromarray(dots)
        picture.putpalette(bytes([0, 0, 0, 0, *rgb, 255]), "RGBA")
        matrix = f"{shape[1] * cell} 0 0 {shape[0] * cell} 0 0"
        self.pictures.append(Picture(address_of(picture), matrix, is_sharp=True))

    def add_labels(self, shapes: np.ndarray, names: Sequence[str]) -> None:
        shown = shapely.intersection(shapes, shapely.box(*self.bounds))
        for shape, name in zip(shown, names, strict=True):
            if shape is not None and shape.area:
                x, y = self._placed(shapely.get_coordinates(shape.point_on_surface()))[0]
                self.labels.append((round(x), round(y), name))

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return (points - self._corner) / (self._step, -self._step)

    def _matrix(self, grid: Grid) -> str:
        height, width = grid.shape
        corners = shapely.points(*grid.to_map(np.array([0, width, 0]), np.array([0, 0, height])))
        origin, right, below = self._placed(
            shapely.get_coordinates(self.ground.take(corners, grid.crs))
        )
        return " ".join(f"{value:.1f}" for value in (*right - origin, *below - origin, *origin))


def address_of(picture: Image.Image) -> str:
    """A data URL: JPEG for colours, and PNG for the rest."""
    content, kind = io.BytesIO(), "jpeg" if picture.mode == "RGB" else "png"
    picture.save(content, kind, quality=82, compress_level=3)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def css(rgb: Colour) -> str:
    return f"#{bytes(rgb).hex()}"
