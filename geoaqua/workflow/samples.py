"""Generated inputs, for the demo, the notebooks and trying things offline. None is a real place."""

import os
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyproj
import shapely
import yaml
from affine import Affine

from geoaqua.core.files import atomic_path, writing_to
from geoaqua.core.grid import Grid
from geoaqua.products.cog import RasterLayout, write_cog
from geoaqua.products.writer import WRITE_FAILURES
from geoaqua.sources.scaling import SENTINEL2_SCALE

File = str | os.PathLike[str]

# The open Pacific, so that nobody takes it for a real coast.
_CRS = pyproj.CRS(32655)
_CORNER = 500_000, 2_900_000
_NOTICE = "Simulated by geoaqua; not a real place or image."
_BAY_PIXELS = 1024

_START = pd.Timestamp("2024-02-14T01:00Z")
_MINUTES = 120
_WINDS = 3.0, 14.0  # m/s, at the start and the end
_SIZE, _FOCAL, _HEIGHT = (640, 400), 560.0, 12.0
# In shares of the bay's side, east and south of its corner: along the channel and out to sea.
_ROUTE = (0.30, 0.58), (0.98, 0.74)


class Cruise(NamedTuple):
    video: Path
    camera: Path
    track: Path
    wind: Path

    @classmethod
    def under(cls, folder: File) -> "Cruise":
        names = "cruise.mp4", "camera.yaml", "track.csv", "wind.csv"
        return cls(*(Path(folder, f"simulated_{name}") for name in names))


def write_bay(
    path: File,
    *,
    seed: int = 0,
    size: int = _BAY_PIXELS,
    corner: tuple[float, float] = _CORNER,
    acquired: str = "2024-02-14",
    cleared: tuple[float, float, float, float] | None = None,
    labels: File | None = None,
) -> Path:
    """A bay with farms, in red, green, blue and NIR at 10 m.

    Args:
        corner: The top left, in metres of UTM zone 55N.
        cleared: Leaves out the farms in this left, top, right and bottom, as shares of the side.
        labels: Where to write the true farms too, as a GeoPackage.
    """
    from geoaqua.training.simulation.scene import demo_scene

    reflectance, classes = demo_scene(size, seed)
    if cleared:
        _clear(reflectance, classes, np.multiply(cleared, size))
    grid = Grid((size, size), Affine(10, 0, corner[0], 0, -10, corner[1]), _CRS)
    if labels:
        _write_labels(Path(labels), classes, grid)
    tags = {"TIFFTAG_IMAGEDESCRIPTION": _NOTICE, "ACQUIRED": acquired}
    names = ["red", "green", "blue", "nir"]
    layout = RasterLayout(grid, np.uint16, names, nodata=0, scale=SENTINEL2_SCALE, tags=tags)
    stored = np.rint(reflectance / SENTINEL2_SCALE).clip(1, 65534).astype(np.uint16, order="C")
    return _write_raster(Path(path), layout, stored)


def write_zones(path: File, *, size: int = _BAY_PIXELS) -> Path:
    """Three licensed areas in the bay, which leave some of its farms outside."""
    import geopandas

    outlines = {
        "North lease": [
            (0.36, 0.36),
            (0.5, 0.14),
            (0.76, 0.05),
            (0.99, 0.12),
            (0.99, 0.42),
            (0.6, 0.52),
        ],
        "Island cages": [(0.32, 0.5), (0.42, 0.42), (0.54, 0.52), (0.4, 0.63)],
        "South lease": [(0.07, 0.6), (0.5, 0.65), (0.56, 0.82), (0.42, 0.99), (0.12, 0.99)],
    }
    shapes = [shapely.Polygon(_in_bay(np.array(points), size)) for points in outlines.values()]
    with atomic_path(Path(path)) as draft:
        zones = geopandas.GeoDataFrame({"name": list(outlines)}, geometry=shapes, crs=_CRS)
        zones.to_crs(4326).to_file(draft)
    return Path(path)


def write_cruise(folder: File, *, frames: int = 60, seed: int = 0) -> Cruise:
    """A two-hour time lapse from a ship that leaves the bay in a rising wind, with its logs."""
    cruise = Cruise.under(folder)
    progress = np.linspace(0, 1, _MINUTES + 1)
    times = (_START + pd.to_timedelta(np.arange(_MINUTES + 1), "min")).strftime(
        "%Y-%m-%dT%H:%M:%SZ"
    )
    start, end = _in_bay(np.array(_ROUTE), _BAY_PIXELS)
    places = start + np.outer(progress, end - start)
    lon, lat = pyproj.Transformer.from_crs(_CRS, 4326, always_xy=True).transform(*places.T)
    heading = np.degrees(np.arctan2(*(end - start)))
    track = pd.DataFrame({"time": times, "lon": lon, "lat": lat, "heading": heading})
    wind = pd.DataFrame(
        {"time": times, "true wind speed (m/s)": np.interp(progress, (0, 1), _WINDS)}
    )
    camera: dict[str, object] = {"size": list(_SIZE), "focal_px": [_FOCAL] * 2, "height": _HEIGHT}
    camera |= {"azimuth": 0, "max_range": 200}
    for path, text in (
        (cruise.camera, f"# {_NOTICE}\n{yaml.safe_dump(camera, default_flow_style=None)}"),
        (cruise.track, track.round(6).to_csv(index=False, lineterminator="\n")),
        (cruise.wind, wind.round(2).to_csv(index=False, lineterminator="\n")),
    ):
        with atomic_path(path) as draft:
            draft.write_text(text, "utf-8")
    with atomic_path(cruise.video) as draft:
        _film(draft, frames, np.random.default_rng(seed))
    return cruise


def write_orthomosaic(path: File, *, wind: float = 12, size: int = 1024, seed: int = 0) -> Path:
    """A drone's view straight down on a breaking sea, in 8-bit colour at 10 cm."""
    from geoaqua.training.simulation.seaway import Seaway

    rng = np.random.default_rng(seed)
    colours = Seaway.in_wind(rng, wind).from_above(rng, size, 0.1).transpose(2, 0, 1)
    west, north = _in_bay(np.array(_ROUTE[1]), _BAY_PIXELS).round().tolist()
    grid = Grid((size, size), Affine(0.1, 0, west, 0, -0.1, north), _CRS)
    tags = {"TIFFTAG_IMAGEDESCRIPTION": _NOTICE}
    layout = RasterLayout(grid, np.uint8, ["red", "green", "blue"], nodata=0, tags=tags)
    return _write_raster(Path(path), layout, np.maximum(colours, 1, order="C"))


def _film(path: Path, frames: int, rng: np.random.Generator) -> None:
    import av

    from geoaqua.training.simulation.seaway import Seaway

    with av.open(str(path), "w") as container:
        container.metadata.update(creation_time=_START.isoformat(), comment=_NOTICE)
        stream = container.add_stream("libx264", 1, options={"crf": "17", "preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *_SIZE, "yuv420p"
        for number in range(frames):
            wind = float(np.interp(number / frames, (0, 1), _WINDS))
            pitch, roll = rng.normal(0, 0.12 * wind, 2).tolist()
            sea = Seaway.in_wind(rng, wind)
            frame = av.VideoFrame.from_ndarray(
                sea.from_deck(rng, _SIZE, _FOCAL, _HEIGHT, 11 + pitch, roll)
            )
            frame.pts, frame.time_base = 60 * _MINUTES * number // frames, Fraction(1)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _in_bay(shares: np.ndarray, size: int) -> np.ndarray:
    return _CORNER + shares * (10 * size, -10 * size)


def _clear(reflectance: np.ndarray, classes: np.ndarray, box: np.ndarray) -> None:
    """Replaces each farm whose middle is in the box by the water around it."""
    from scipy import ndimage

    farms, count = ndimage.label(classes)
    y, x = np.transpose(ndimage.center_of_mass(farms > 0, farms, np.arange(1, count + 1)))
    is_gone = np.append(False, (box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3]))[farms]
    is_water = ~ndimage.binary_dilation(farms, iterations=2)
    is_filled = ndimage.binary_dilation(is_gone, iterations=2)
    weight = ndimage.gaussian_filter(is_water.astype(np.float32), 6)
    for band in reflectance:
        band[is_filled] = ndimage.gaussian_filter(band * is_water, 6)[is_filled] / weight[is_filled]
    classes[is_gone] = 0


def _write_labels(path: Path, classes: np.ndarray, grid: Grid) -> None:
    import geopandas
    from rasterio.features import shapes

    names = {1: "cage", 2: "raft"}
    features = [
        {"geometry": shape, "properties": {"class": names[int(value)]}}
        for shape, value in shapes(classes, np.isin(classes, list(names)), transform=grid.transform)
    ]
    with atomic_path(path) as draft:
        geopandas.GeoDataFrame.from_features(features, grid.crs).to_file(draft)


def _write_raster(path: Path, layout: RasterLayout, pixels: np.ndarray) -> Path:
    height, width = layout.grid.shape
    with writing_to(path, *WRITE_FAILURES), atomic_path(path) as draft:
        write_cog(draft, layout, [((0, height), (0, width), pixels)])
    return path
