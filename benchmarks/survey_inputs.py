"""Generated inputs for the survey, each made once. Sizes of rasters are in megapixels."""

import json
import math
import os
from collections.abc import Callable, Iterable
from functools import cache, reduce, wraps
from itertools import product
from operator import xor
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine

import geoaqua
from geoaqua.core.files import atomic_path

WORK = Path(__file__).parent / "work" / "survey"
BANDS = ["red", "green", "blue", "nir"]
CRS, WEST, NORTH = "EPSG:32650", 400_000, 3_000_000
START = pd.Timestamp("2024-02-14T01:00Z")
LAYOUTS = {
    "tiled": {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1},
    "striped": {"driver": "GTiff", "compress": "deflate", "zlevel": 1},
    "one-strip": {"driver": "GTiff", "compress": "deflate", "zlevel": 1, "blockysize": 10**6},
    "jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
    "png": {"driver": "PNG", "zlevel": 1},
    "jpg": {"driver": "JPEG"},
}


def kept(name: str) -> Callable[[Callable[..., object]], Callable[..., Path]]:
    """`make(path, *arguments)` becomes a function of the arguments that gives the path."""

    def decorate(make: Callable[..., object]) -> Callable[..., Path]:
        @wraps(make)
        def path_of(*arguments: object) -> Path:
            folder = WORK / "-".join(map(str, [make.__name__, *arguments]))
            file = name.format(*arguments)
            if not folder.exists():
                with atomic_path(folder) as draft:
                    draft.mkdir()
                    make(draft / file, *arguments)
            return folder / file

        return path_of

    return decorate


def side_of(megapixels: float) -> int:
    return round(math.sqrt(megapixels * 1e6))


def save(path: Path, pixels: np.ndarray, layout: str = "tiled", metres=10, names=(), corner=(0, 0)):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    profile = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    transform = Affine(metres, 0, WEST, 0, -metres, NORTH) @ Affine.translation(*corner)
    profile |= {"crs": CRS, "transform": transform}
    with rasterio.open(path, "w", **profile, **LAYOUTS[layout]) as raster:
        raster.write(pixels)
        if names:
            raster.descriptions, raster.scales = names, [1e-4] * count


def repeated(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Bands x rows x columns, mirrored over and over."""
    extra = np.subtract((0, height, width), pixels.shape).clip(0)
    return np.pad(pixels, [(0, more) for more in extra], "symmetric")[:, :height, :width]


@cache
def _bay() -> tuple[np.ndarray, np.ndarray]:
    from geoaqua.training.simulation.scene import demo_scene

    reflectance, classes = demo_scene(1024, 0)
    return (reflectance * 1e4).clip(1, 65534).astype(np.uint16), classes


def bays(megapixels: float) -> np.ndarray:
    return repeated(_bay()[0], side_of(megapixels), side_of(megapixels))


@kept("bays.tif")
def scene(path: Path, megapixels: float, layout: str = "tiled") -> None:
    save(path, bays(megapixels), layout, names=BANDS)


@kept("bays.jp2")
def jp2_scene(path: Path, megapixels: float) -> None:
    save(path, bays(megapixels), "jp2", names=BANDS)


@kept("bays.tif")
def many_bands(path: Path, count: int) -> None:
    names = [*BANDS, *(f"band{number}" for number in range(4, count))]
    save(path, bays(1)[np.arange(count) % 4], names=names)


@kept("tile.SAFE")
def safe(path: Path, megapixels: float) -> None:
    for key, band in zip(("B04", "B03", "B02", "B08"), bays(megapixels), strict=True):
        save(path / f"GRANULE/L1C/IMG_DATA/T50RQQ_{key}.jp2", band[None] + 1000, "jp2")
    (path / "MTD_MSIL1C.xml").write_text(
        "<Product><PROCESSING_BASELINE>05.11</PROCESSING_BASELINE>"
        "<QUANTIFICATION_VALUE>10000</QUANTIFICATION_VALUE></Product>"
    )


@kept("chips")
def chips(path: Path, count: int) -> None:
    for number in range(count):
        save(path / f"chip{number}.tif", np.roll(bays(0.07), number, 2), names=BANDS)


@kept("parts")
def scene_parts(path: Path, megapixels: float) -> None:
    """The scene in squares of 100 pixels."""
    pixels = bays(megapixels)
    for top, left in product(range(0, pixels.shape[1], 100), repeat=2):
        part = pixels[:, top : top + 100, left : left + 100]
        save(path / f"{top}_{left}.tif", part, names=BANDS, corner=(left, top))


@kept("tiles")
def dated_tiles(path: Path, dates: int) -> None:
    """STAC items of two megapixels, each with a third under cloud."""
    for day in range(dates):
        folder, pixels = path / f"day{day}", np.roll(bays(2), day, 2)
        assets = {"scl": {"href": "scl.tif"}}
        for name, band in zip(BANDS, pixels, strict=True):
            save(folder / f"{name}.tif", band[None])
            assets[name] = {"href": f"{name}.tif", "raster:bands": [{"scale": 1e-4, "offset": 0}]}
        scl = np.where(_clouds(pixels.shape[1] // 2, day, 0.3), 9, 6).astype(np.uint8)
        save(folder / "scl.tif", scl[None], metres=20)
        item = {"type": "Feature", "stac_version": "1.0.0", "id": folder.name, "assets": assets}
        item["properties"] = {"datetime": (START + pd.Timedelta(days=day)).isoformat()}
        (folder / f"{folder.name}.json").write_text(json.dumps(item))


def _clouds(side: int, seed: int, share: float) -> np.ndarray:
    field = np.random.default_rng(seed).normal(size=(side // 60 + 2,) * 2).astype(np.float32)
    field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC)
    return field > np.quantile(field[::7, ::7], 1 - share)


@cache
def _sea() -> np.ndarray:
    """Bands x rows x columns of a breaking sea."""
    from geoaqua.training.simulation.seaway import Seaway

    rng = np.random.default_rng(0)
    return Seaway.in_wind(rng, 14).from_above(rng, 1024, 0.1).transpose(2, 0, 1).clip(1)


@kept("orthomosaic.{1}")
def orthomosaic(path: Path, megapixels: float, kind: str) -> None:
    """At 3 m, so that a model of 10 m needs it resampled."""
    save(path, repeated(_sea(), side_of(megapixels), side_of(megapixels)), kind, metres=3)


def _farms(count: int, seed: int = 0) -> np.ndarray:
    """Turned rectangles of 2 to 11 pixels a side, 15 apart, in fields of 25.

    With another seed they have moved by up to a pixel, and a tenth are missing.
    """
    across, rng, own = math.isqrt(count - 1) + 1, *map(np.random.default_rng, (0, seed))
    places = np.column_stack(np.divmod(np.arange(count), across))
    centres = 15 * (places + 1) + 15 * (places // 5) + bool(seed) * own.uniform(-1, 1, (count, 2))
    sizes, angles = rng.uniform((4, 2), (11, 5), (count, 2)), rng.uniform(0, 180, count)
    classes = np.zeros((18 * across + 30,) * 2, np.uint8)
    for number in np.flatnonzero(own.random(count) >= 0.1 * bool(seed)).tolist():
        corners = cv2.boxPoints((centres[number].tolist(), sizes[number].tolist(), angles[number]))
        cv2.fillConvexPoly(classes, corners.round().astype(np.int32), 1 + number % 2)
    return classes


def _cloudy_farms(count: int, seed: int) -> np.ndarray:
    classes = _farms(count, seed)
    return np.where(_clouds(len(classes), seed, 0.15), np.uint8(254), classes)


def _sieve(holes: int, seed: int) -> np.ndarray:
    """One polygon."""
    classes = np.full((8 * math.isqrt(holes) + 4,) * 2, 2, np.uint8)
    classes[4 + seed :: 8, 4::8] = 0
    return np.pad(classes, 8)


def _snake(corners: int, seed: int) -> np.ndarray:
    """One ragged line to and fro, with about so many corners."""
    side = 40 * round(math.sqrt(20 * corners) / 40)
    classes = np.zeros((side + 1, side), np.uint8)
    classes[::20] = classes[1::20, seed::4] = 2
    for turn, top in enumerate(range(0, side, 20)):
        classes[top : top + 20, -(turn % 2)] = 2
    return np.pad(classes, 8)


def _speckle(megapixels: float, seed: int) -> np.ndarray:
    shape = (side_of(megapixels),) * 2
    return np.random.default_rng(seed).choice(np.uint8([0, 1, 2]), shape, p=[0.8, 0.1, 0.1])


PATTERNS = {
    "farms": _farms,
    "cloudy": _cloudy_farms,
    "sieve": _sieve,
    "snake": _snake,
    "speckle": _speckle,
}


@kept("run")
def run(path: Path, pattern: str, size: int, seed: int = 0) -> None:
    """A finished run of `predict` that found this pattern. Each seed is a year later."""
    import dask.array as da
    import pyproj

    from geoaqua.core.grid import Grid

    classes = PATTERNS[pattern](size, seed)
    grid = Grid(classes.shape, Affine(10, 0, WEST, 0, -10, NORTH), pyproj.CRS(CRS))
    attrs = {"name": "bay", "acquired": f"{2021 + seed}-02-10", "cloud_from": "scl"}
    attrs |= {"model": "farms", "model_card": dark_farms().card.model_dump_json()}
    pixels = da.from_array(classes, (1024, 2048))
    geoaqua.write(grid.dataset({"classes": (("y", "x"), pixels)}, attrs), path)


@kept("zones.gpkg")
def zones(path: Path, count: int, corners: int, kilometres: float) -> None:
    """Wavy outlines, side by side over a square at the corner of every run."""
    import geopandas

    across = math.isqrt(count - 1) + 1
    turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radius = 0.45 + 0.03 * np.sin(9 * turn) + 2 / corners * np.sin(turn * (corners // 5))
    ring = radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    centres = np.column_stack(np.divmod(np.arange(count), across)) + 0.5
    points = (centres[:, None] + ring) * (1000, -1000) * kilometres / across + (WEST, NORTH)
    names = {"name": [f"lease {number}" for number in range(count)]}
    layer = geopandas.GeoDataFrame(names, geometry=shapely.polygons(points), crs=CRS)
    layer.to_crs(4326).to_file(path)


@kept("bays.gpkg")
def farm_labels(path: Path, megapixels: float) -> None:
    import geopandas
    from rasterio.features import shapes

    classes = repeated(_bay()[1][None], side_of(megapixels), side_of(megapixels))[0].copy()
    found = shapes(classes, np.isin(classes, (1, 2)), 4, Affine(10, 0, WEST, 0, -10, NORTH))
    features = [
        {"geometry": shape, "properties": {"class": ["cage", "raft"][int(value) - 1]}}
        for shape, value in found
    ]
    geopandas.GeoDataFrame.from_features(features, CRS).to_file(path)


def _film(path: Path, frames: Iterable[np.ndarray], rate: int = 25, start=START) -> None:
    with av.open(str(path), "w") as container:
        container.metadata["creation_time"] = start.isoformat()
        stream = container.add_stream("libx264", rate, {"preset": "superfast", "g": "50"})
        for number, pixels in enumerate(frames):
            if not number:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def _views(count: int, width: int, height: int) -> Iterable[np.ndarray]:
    """The sea drifts by under a grey sky, which takes the top eighth."""
    sea = repeated(_sea(), height + 1024, width).transpose(1, 2, 0).copy()
    for number in range(count):
        view = sea[number * 2 % 1024 :][:height].copy()
        view[: height // 8] = 165
        yield view


@kept("bow.mp4")
def video(path: Path, frames: int, width: int = 1280, height: int = 720, rate: int = 25) -> None:
    _film(path, _views(frames, width, height), rate)


@kept("bow.mp4")
def speckled_video(path: Path, frames: int) -> None:
    rng = np.random.default_rng(0)
    specks = (rng.choice(np.uint8([70, 220]), (270, 480, 1), p=[0.9, 0.1]) for _ in range(frames))
    _film(path, (one.repeat(2, 0).repeat(2, 1).repeat(3, 2) for one in specks))


@kept("videos")
def videos(path: Path, count: int) -> None:
    """Of four seconds, an hour apart."""
    from geoaqua.training.simulation.seaway import Seaway

    path.mkdir()
    rng = np.random.default_rng(0)
    views = [Seaway.in_wind(rng, 9).from_deck(rng, (640, 400), 560, 12, 11, 0) for _ in range(4)]
    for number in range(count):
        _film(path / f"leg{number}.mp4", views, 1, START + pd.Timedelta(hours=number + 1))


@kept("flight")
def photos(path: Path, count: int, width: int = 160, height: int = 120) -> None:
    """With the tags of a DJI drone that looks straight down from 50 m, in lines 30 m apart."""
    from PIL import Image

    path.mkdir()
    angles = {"GimbalPitchDegree": -90, "GimbalYawDegree": 0, "RelativeAltitude": 50}
    tags = " ".join(f'drone-dji:{name}="{value}"' for name, value in angles.items())
    xmp = f"<x:xmpmeta><rdf:Description {tags}/></x:xmpmeta>".encode()
    for number, view in enumerate(_views(count, width, height)):
        north, east = divmod(number, math.isqrt(count))
        exif = Image.Exif()
        taken = f"{START + pd.Timedelta(seconds=2 * number):%Y:%m:%d %H:%M:%S}"
        exif.get_ifd(0x8769).update({0x9003: taken, 0xA405: 24})
        place = {2: (26, *divmod(north, 60)), 4: (147, *divmod(east, 60))}
        exif.get_ifd(0x8825).update({1: "N", 3: "E"} | place)
        Image.fromarray(view).save(path / f"DJI_{number:05}.JPG", exif=exif, xmp=xmp)


@kept("labels")
def labelled_photos(path: Path, count: int) -> None:
    for part in ("images", "masks"):
        (path / part).mkdir(parents=True)
    for number, view in enumerate(_views(count, 640, 400)):
        cv2.imwrite(path / f"images/{number}.jpg", view[..., ::-1])
        cv2.imwrite(path / f"masks/{number}.png", (view[..., 0] > 200) * np.uint8(255))


@kept("forces")
def class_folders(path: Path, count: int) -> None:
    for number, view in enumerate(_views(count, 224, 256)):
        folder = path / str(3 + number % 2)
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folder / f"leg{number % 10}_FA_{number}.png", view[32:, :, ::-1])


@kept("tiles")
def training_tiles(path: Path) -> None:
    from geoaqua.training.tiles import Tile

    pixels, classes = _bay()
    for number, (top, left) in enumerate(np.ndindex(2, 2)):
        part = np.s_[..., 512 * top : 512 * top + 512, 512 * left : 512 * left + 512]
        Tile(path / str(number)).write(classes[part], pixels[part] * 1e-4)


@cache
def whitecap_simulator() -> object:
    """It keeps the real pictures that it has read."""
    from geoaqua.training.whitecaps.settings import WhitecapSettings
    from geoaqua.training.whitecaps.simulator import WhitecapSimulator

    if not (pictures := Path(os.environ.get("GEOAQUA_DATA", ""), "sea")).is_dir():
        raise FileNotFoundError("it needs the pictures in GEOAQUA_DATA")
    return WhitecapSimulator(WhitecapSettings(pictures=pictures))


@kept("log.{1}")
def log(path: Path, seconds: int, kind: str) -> None:
    """A ship's position, heading and wind, each second from the start of every video."""
    times = (START + pd.to_timedelta(np.arange(seconds) - 1, "s")).tz_localize(None)
    stamps = np.datetime_as_string(times.to_numpy(), "s", "UTC")
    lat, lon = 26 + np.arange(seconds) * 9e-7, 147 + np.arange(seconds) * 9e-7
    wind = 9 + 3 * np.sin(np.arange(seconds) / 9000)
    if kind == "csv":
        columns = {"time": stamps, "lat": lat, "lon": lon, "heading": 45, "wind (m/s)": wind}
        pd.DataFrame(columns).round(7).to_csv(path, index=False)
    elif kind == "gpx":
        points = (
            f'<trkpt lat="{y:.7f}" lon="{x:.7f}"><time>{time}</time></trkpt>\n'
            for y, x, time in zip(lat, lon, stamps, strict=True)
        )
        path.write_text(f"<gpx><trk><trkseg>\n{''.join(points)}</trkseg></trk></gpx>")
    else:
        sentences = (
            sentence
            for time, y, x, speed in zip(times, lat % 1 * 60, lon % 1 * 60, wind, strict=True)
            for sentence in (
                f"GPRMC,{time:%H%M%S}.00,A,26{y:08.5f},N,147{x:08.5f},E,8.0,45.0,{time:%d%m%y},,",
                "HEHDT,45.0,T",
                f"WIMWV,30.0,T,{speed:.1f},M,A",
            )
        )
        path.write_text("".join(f"${one}*{reduce(xor, one.encode()):02X}\n" for one in sentences))


@kept("points.csv")
def control_points(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    camera = geoaqua.Camera(size=(1280, 720), **CAMERA)
    pixels = rng.uniform((5, 200), (1275, 715), (count, 2))
    table = np.column_stack([pixels + rng.normal(0, 0.5, pixels.shape), camera.to_ground(pixels)])
    pd.DataFrame(table, columns=list("uvxyz")).to_csv(path, index=False)


ON_DECK = {"field_of_view": 80, "azimuth": 30, "tilt": 70}
CAMERA = ON_DECK | {"crs": CRS, "position": (WEST, NORTH, 12)}


def dark_farms(bands: tuple[str, ...] = tuple(BANDS)) -> "geoaqua.Model":
    """Stands in for a network, whose arithmetic would hide all else."""

    def logits(windows: np.ndarray) -> np.ndarray:
        green = windows[:, 1:2]
        return np.concatenate([0 * green, green - 0.8, 0.035 - green], axis=1)

    classes = ["background", "cage", "raft"]
    return geoaqua.Model.from_function(
        logits, name="farms", bands=bands, classes=classes, resolution=10
    )


def bright_foam() -> "geoaqua.Model":
    card = {"name": "foam", "bands": ["red"], "classes": ["sea", "whitecap"], "feed": "whole"}
    return geoaqua.Model.from_function(lambda frames: 20 * (frames - 0.7), **card)
