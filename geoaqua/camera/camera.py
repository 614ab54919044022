"""The camera file: whatever is known of a lens and its pose."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyproj
import yaml
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from geoaqua.camera.cirn import is_cirn, read_cirn_mat, settings_from_cirn
from geoaqua.camera.lens import Lens
from geoaqua.camera.place import Place
from geoaqua.camera.view import View
from geoaqua.core.documents import read_document, validated
from geoaqua.core.errors import InputError
from geoaqua.core.files import atomic_path

CAMERA_VERSION = 1
MAX_SIDE = 32_768

Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
Positive = Annotated[float, Field(gt=0)]
Angle = Annotated[float, Field(ge=-360, le=360)]

# Ways of saying the same thing: a key that is set over another camera's displaces the others.
_ALTERNATIVES = (("focal_px", "focal_35mm", "field_of_view"), ("azimuth", "grid_azimuth"))


class Camera(BaseModel):
    """The keys of a camera file. Each is optional, and overrides what the frames' tags say."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: int = CAMERA_VERSION
    size: tuple[Side, Side] | None = None
    focal_px: tuple[Positive, Positive] | None = None
    focal_35mm: Positive | None = None
    field_of_view: Annotated[float, Field(gt=0, lt=180)] | None = None  # degrees, side to side
    center_px: tuple[float, float] | None = None
    distortion: Annotated[tuple[float, ...], Field(max_length=8)] | None = None

    crs: str | None = None
    position: tuple[float, float, float] | None = None
    height: float | None = None
    takeoff_height: float | None = None
    azimuth: Angle | None = None
    grid_azimuth: Angle | None = None
    tilt: Annotated[float, Field(ge=0, le=180)] | None = None
    swing: Angle | None = None
    # Metres forward, to starboard and up from the point that a ship's track describes.
    offset: tuple[float, float, float] | None = None
    horizon: bool | None = None

    # A level, the levels at some times, or a table of them.
    water_level: float | dict[datetime, float] | Path | None = Field(
        default=None, union_mode="left_to_right"
    )
    min_range: Annotated[float, Field(ge=0)] | None = None
    max_range: Positive | None = None
    mask: Path | None = None
    # Keys for the frames whose file or folder bears the name, over the keys above.
    cameras: dict[str, "Camera"] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str], name: str | None = None) -> "Camera":
        """A camera file or a CIRN calibration. `name` picks one of a file's `cameras`."""
        path = Path(path).expanduser()
        values = read_cirn_mat(path) if path.suffix.lower() == ".mat" else read_document(path)
        if is_cirn(values):
            values = settings_from_cirn(values, str(path))
        camera = validated(cls, values, source=str(path))._beside(path.parent)
        if name is None:
            return camera
        if name not in camera.cameras:
            raise InputError(f"{path}: has no camera {name}; it has {list(camera.cameras)}.")
        return camera.named(name)

    def save(self, path: str | os.PathLike[str]) -> None:
        values = self.model_dump(mode="json", exclude_defaults=True)
        text = yaml.safe_dump(
            {"version": CAMERA_VERSION} | values, default_flow_style=None, sort_keys=False
        )
        with atomic_path(Path(path)) as draft:
            draft.write_text(text, "utf-8")

    def to_pixel(self, xyz: ArrayLike) -> np.ndarray:
        """N x 2 pixels (column, row) of N x 3 points; NaN for those that the lens cannot see.

        Without a position, x is metres to the right of the camera and y metres ahead of it.
        """
        return self.view().to_pixel(_points(xyz, 3))

    def to_ground(self, uv: ArrayLike, z: ArrayLike | None = None) -> np.ndarray:
        """N x 3 points where N x 2 pixels meet the level `z`, by default the water; else NaN."""
        level = self.level if z is None else np.asarray(z, float)
        return self.view().to_ground(_points(uv, 2), level)

    def pixel_area(self, uv: ArrayLike) -> np.ndarray:
        """The square metres of sea in each of N x 2 pixels; NaN above the horizon."""
        return self.updated({"water_level": self.level}).view().pixel_area(_points(uv, 2))

    def view(self) -> View:
        """The geometry of a camera that stands still."""
        if self.cameras and not (self.size and self.tilt is not None):
            raise InputError(f"camera: choose one of {', '.join(self.cameras)}: load(path, name).")
        lens = self.lens(self.size) if self.size else None
        place = self.place
        needs = {"size and focal_px": lens, "tilt": self.tilt, "height or position": self.z}
        if place:
            needs["azimuth"] = self.true_azimuth
        if missing := [key for key, value in needs.items() if value is None]:
            raise InputError(f"camera: its geometry needs {', '.join(missing)}. Add that to it.")
        assert lens and self.tilt is not None and self.z is not None
        # Under a tide, points come with their own z, and the level only sets the curvature.
        level = self.water_level if isinstance(self.water_level, float) else 0.0
        if self.z <= level:
            raise InputError(f"camera: at {self.z:g} m it is not above the water at {level:g} m.")
        pose = self.tilt, self.swing or 0.0, self.true_azimuth, self.z - level
        return View(lens, *pose, level, place, self.max_range, self.min_range)

    def lens(self, size: tuple[int, int], tagged: Lens | None = None) -> Lens | None:
        """The lens for frames of this size; `tagged` fills in what the camera does not say."""
        own = self.size or size
        if self.focal_px:
            lens = Lens(own, self.focal_px, Lens.centred(own, 1).center)
        elif self.focal_35mm:
            lens = Lens.from_35mm(own, self.focal_35mm)
        elif self.field_of_view:
            lens = Lens.centred(own, own[0] / 2 / float(np.tan(np.radians(self.field_of_view / 2))))
        elif tagged:
            lens = tagged.resized(own)
        else:
            return None
        if not lens.fits(size):
            raise InputError(
                f"its {size[0]} x {size[1]} pixels are not in the proportions of the camera's "
                f"{own[0]} x {own[1]}. Calibrate this format, or give it an entry under `cameras`."
            )
        distortion = lens.distortion if self.distortion is None else self.distortion
        return Lens(own, lens.focal, self.center_px or lens.center, distortion).resized(size)

    @property
    def place(self) -> Place | None:
        return Place(self.crs, *self.position[:2]) if self.position else None

    @property
    def level(self) -> float:
        """The water level, which a tide does not have without a time."""
        if isinstance(self.water_level, Path | dict):
            raise InputError("camera: its water level changes with time. Give z, or one level.")
        return self.water_level or 0.0

    @property
    def z(self) -> float | None:
        return self.position[2] if self.height is None and self.position else self.height

    @property
    def true_azimuth(self) -> float | None:
        place = self.place
        if self.grid_azimuth is None or place is None:
            return self.azimuth
        return self.grid_azimuth + place.grid_north

    def updated(self, changes: Mapping[str, Any], source: str = "camera") -> "Camera":
        """A checked copy, with `changes` over its keys and over those of its `cameras`."""
        changes = {key: value for key, value in changes.items() if value is not None}
        values = self.model_dump(exclude_defaults=True)
        for keys in _ALTERNATIVES:
            if changes.keys() & set(keys):
                values = {key: value for key, value in values.items() if key not in keys}
        values["cameras"] = {n: one.updated(changes, source) for n, one in self.cameras.items()}
        return validated(Camera, values | changes, source)

    def named(self, name: str) -> "Camera":
        own = self.cameras[name].model_dump(exclude_defaults=True)
        return self.model_copy(update={"cameras": {}}).updated(own, f"camera {name}")

    def name_for(self, file: Path) -> str | None:
        """The entry of `cameras` for a file: by its name, a pattern, or words in it or its folder.

        Words that all the entries share are passed over, so `C1_site` finds `1444.c1.jpg`.
        """
        own_name = file.name.lower()
        for name in self.cameras:
            if name.lower() in (own_name, file.stem.lower()) or fnmatchcase(own_name, name.lower()):
                return name
        words = {name: _words(name) for name in self.cameras}
        shared = set.intersection(*words.values()) if len(words) > 1 else set()
        for text in (file.name, file.parent.name):
            fitting = [n for n, own in words.items() if set() < own - shared <= _words(text)]
            if fitting:
                return max(fitting, key=lambda name: len(words[name]))
        return None

    def _beside(self, folder: Path) -> "Camera":
        """With tide files and masks found from the folder of the camera file."""
        changes: dict[str, Any] = {
            "cameras": {name: camera._beside(folder) for name, camera in self.cameras.items()}
        }
        for key in ("water_level", "mask"):
            if isinstance(path := getattr(self, key), Path):
                changes[key] = (folder / path.expanduser()).absolute()
        return self.model_copy(update=changes)

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_it(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = {
            re.sub(r"[ -]", "_", str(key).strip().lower()).replace("centre", "center"): value
            for key, value in values.items()
            if value is not None
        }
        if str(values.get("version", CAMERA_VERSION)) not in ("1", "1.0"):
            raise ValueError(f"version {values['version']} is unknown to this geoaqua; upgrade it")
        if isinstance(values.get("focal_px"), int | float):
            values["focal_px"] = [values["focal_px"]] * 2
        if isinstance(values.get("cameras"), dict):
            values["cameras"] = {str(name): one for name, one in values["cameras"].items()}
        for key, value in values.items():
            if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d+,\d+\s*", value):
                values[key] = value.replace(",", ".")
            elif isinstance(value, bool) and key != "horizon":
                raise ValueError(f"{key}: {value} is not a value for it")
        return values

    @field_validator("crs", mode="before")
    @classmethod
    def _is_known_crs(cls, crs: Any) -> str:
        try:
            return pyproj.CRS.from_user_input(crs).to_string()
        except pyproj.exceptions.CRSError:
            raise ValueError(f"{crs!r} is unknown; give a code such as EPSG:32119") from None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for keys in _ALTERNATIVES:
            if len(given := [key for key in keys if getattr(self, key) is not None]) > 1:
                raise ValueError(f"give only one of {' and '.join(given)}")
        if (self.min_range or 0) >= (self.max_range or np.inf):
            raise ValueError("min_range must be less than max_range")
        place = self.place
        if place and place.crs and not (abs(place.lonlat[1]) <= 90 and abs(place.lonlat[0]) <= 360):
            raise ValueError(f"position is not in {self.crs}; give x or longitude first")
        return self


CameraLike = Camera | str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def camera_of(given: CameraLike) -> Camera:
    """One Camera for all that a user gave. Several files become `cameras`, under their names."""
    if isinstance(given, Camera):
        return given
    paths = [given] if isinstance(given, str | os.PathLike) else list(given or [])
    if len(paths) == 1:
        return Camera.load(paths[0])
    cameras = {Path(path).stem: Camera.load(path) for path in paths}
    if len(cameras) < len(paths) or any(camera.cameras for camera in cameras.values()):
        raise InputError(
            "camera: each of several files must hold one camera and have a name of its own."
        )
    return Camera(cameras=cameras)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _points(values: ArrayLike, width: int) -> np.ndarray:
    points = np.atleast_2d(np.asarray(values, float))
    if points.ndim != 2 or points.shape[1] != width:
        raise InputError(f"points of shape {points.shape}: give an N x {width} array.")
    return points
