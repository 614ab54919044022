"""The pose of every frame, from its tags, a track, the tide and the camera file, in rising rank."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geoaqua.camera.attitude import camera_angles, camera_axes, ship_axes
from geoaqua.camera.camera import Camera
from geoaqua.camera.lens import Lens
from geoaqua.camera.logs import read_once, read_tide, read_track
from geoaqua.camera.mask import Mask
from geoaqua.camera.place import GEOD, WGS84, crs_around, is_projected
from geoaqua.camera.track import Track, clock_seconds
from geoaqua.core.errors import InputError
from geoaqua.core.grid import transformer
from geoaqua.core.times import NO_TIME, in_utc

# What a frame's own tags can say. Altitude is above a drone's take-off.
TAGGED = ("lon", "lat", "altitude", "azimuth", "tilt", "swing")
_LOWEST = 0.1  # metres above the water; a drone that has not taken off sees no sea

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Poses:
    """A row per frame, with NaN for what is not known.

    The columns are camera, lens, lon, lat, x, y, height (above the water), water_level, azimuth,
    tilt, swing, max_range, horizon (whether to look for it) and from_course (of the azimuth).
    Only where a camera has them are there min_range and pixel_mask.
    """

    table: pd.DataFrame
    crs: str | None  # of x and y
    notes: list[str]


@dataclass(frozen=True)
class Rig:
    camera: Camera
    track: Path | None = None
    log_zone: tzinfo | None = None
    _logs: dict[Path, Track] = field(default_factory=dict, repr=False)

    def poses(self, frames: pd.DataFrame) -> Poses:
        """For frames with path, frame, time, seconds, width, height_px, lens and `TAGGED`."""
        names = {path: self.camera.name_for(Path(path)) or "" for path in frames["path"].unique()}
        if self.camera.cameras and not any(names.values()):
            raise InputError(
                f"{next(iter(names))}: its name has none of the cameras' names in it "
                f"({', '.join(self.camera.cameras)}). Rename the cameras or the files."
            )
        cameras = {n: self.camera.named(n) if n else self.camera for n in sorted({*names.values()})}
        track = self._log(self.track, read_track, frames) if self.track else None
        groups = dict(list(frames.groupby(frames["path"].map(names).astype(str))))
        table = pd.concat(
            pd.DataFrame(self._pose(cameras[name], rows, track, frames), rows.index).assign(
                camera=name
            )
            for name, rows in groups.items()
        ).loc[frames.index]

        crs = _map_crs(list(cameras.values()), table)
        if crs:
            table["x"], table["y"] = transformer(WGS84, crs).transform(table["lon"], table["lat"])
        for name, camera in cameras.items():
            # Exactly as typed, rather than by way of another datum.
            if camera.position and camera.crs == crs and not (track and "lon" in track):
                table.loc[groups[name].index, ["x", "y"]] = camera.position[:2]
        # A column under an unknown heading is passed over, which only this can show.
        notes = [f"the track gives {', '.join(track.series)}"] if track else []
        if table.pop("from_takeoff").any():
            notes.append(
                "heights are above the drone's take-off, which is taken to be at the water; "
                "if it is not, give --takeoff-height"
            )
        return Poses(table.replace([np.inf, -np.inf], np.nan), crs, notes)

    def _pose(
        self, camera: Camera, rows: pd.DataFrame, track: Track | None, frames: pd.DataFrame
    ) -> dict[str, Any]:
        pose: Columns = {name: rows[name].to_numpy(float) for name in TAGGED}
        has_gimbal = bool(np.isfinite(pose["tilt"]).any())
        pose["z"] = np.full(len(rows), np.nan)
        if camera.place:
            pose["lon"], pose["lat"] = (np.full(len(rows), one) for one in camera.place.lonlat)
        if track:
            for name, key in {**{name: name for name in TAGGED}, "height": "z"}.items():
                pose[key] = track.at(name, _moments(track, rows)) if name in track else pose[key]
        typed = {"z": camera.z, "azimuth": camera.true_azimuth}
        typed |= {"tilt": camera.tilt, "swing": camera.swing}
        pose |= {key: np.full(len(rows), one) for key, one in typed.items() if one is not None}
        pose["swing"] = np.where(np.isnan(pose["tilt"]), np.nan, np.nan_to_num(pose["swing"]))
        from_takeoff = np.isnan(pose["z"]) & np.isfinite(pose["altitude"])
        pose["z"] = np.where(
            from_takeoff, pose["altitude"] + (camera.takeoff_height or 0), pose["z"]
        )

        horizon = camera.horizon
        if horizon is None:
            horizon = camera.z is not None and bool(np.isnan(pose["tilt"]).all())
        from_course = False
        if track and not (track.carries_camera or has_gimbal):
            from_course = _move_with_ship(pose, camera, track, _moments(track, rows), horizon)
        if horizon:
            pose["tilt"] = pose["swing"] = np.full(len(rows), np.nan)

        level = self._water_level(camera, rows, frames)
        height = pose["z"] - level
        if camera.z is not None and np.all(height < _LOWEST):
            raise InputError(
                f"camera: at {camera.z:g} m it is not above the water at {level[0]:g} m. "
                "Give both on one datum."
            )
        lenses = _lenses(camera, rows, track)
        has_ranges = any(lenses) and np.isfinite(height).any()
        has_ranges &= horizon or np.isfinite(pose["tilt"]).any()
        if (camera.min_range or camera.max_range) and not has_ranges:
            raise InputError(
                "camera: min_range and max_range need a lens and a height, to tell distances. "
                "Give them, or leave the pixels out with a mask."
            )
        return {
            **_limits(camera, rows),
            "lens": lenses,
            **{name: pose[name] for name in ("lon", "lat", "azimuth", "tilt", "swing")},
            "x": np.nan,
            "y": np.nan,
            "height": np.where(height >= _LOWEST, height, np.nan),
            "water_level": level,
            "max_range": camera.max_range or np.nan,
            "horizon": horizon,
            "from_course": from_course,
            "from_takeoff": from_takeoff & (camera.takeoff_height is camera.water_level is None),
        }

    def _water_level(self, camera: Camera, rows: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
        given = camera.water_level
        if isinstance(given, Path):
            tide = self._log(given, read_tide, frames)
        elif isinstance(given, dict):
            moments = clock_seconds(
                np.array([in_utc(time, self.log_zone) for time in given], "M8[ns]")
            )
            tide = Track.of(
                "water_level", "time", {"level": (moments, np.array([*given.values()]))}
            )
            tide.require_overlap(_moments(tide, frames))
        else:
            return np.full(len(rows), given or 0.0)
        return tide.at("level", _moments(tide, rows))

    def _log(self, path: Path, read: Callable[..., Track], frames: pd.DataFrame) -> Track:
        if path not in self._logs:
            times = frames["time"].dropna().to_numpy()
            near = times[len(times) // 2] if len(times) else NO_TIME
            log = read_once(read, path, near, zone=self.log_zone)
            log.require_overlap(_moments(log, frames))
            self._logs[path] = log
        return self._logs[path]


def _moments(track: Track, rows: pd.DataFrame) -> np.ndarray:
    values = rows[track.clock].to_numpy()
    return clock_seconds(values) if track.clock == "time" else values.astype(float)


def _move_with_ship(
    pose: Columns, camera: Camera, track: Track, moments: np.ndarray, horizon: bool
) -> bool:
    """Takes the pose's angles as those on the deck. Returns whether the course was the heading."""
    pitch, roll, heave = (
        track.at(name, moments) if name in track else np.zeros(len(moments))
        for name in ("pitch", "roll", "heave")
    )
    from_course = "heading" not in track and "lon" in track and camera.grid_azimuth is None
    heading = np.zeros(len(moments))
    if from_course:
        heading = track.course_at(moments)
    elif "heading" in track and camera.grid_azimuth is None:
        heading = track.at("heading", moments)
    deck = ship_axes(0, pitch, roll)
    if ("pitch" in track or "roll" in track) and camera.tilt is not None and not horizon:
        if camera.true_azimuth is None:
            raise InputError(
                f"{track.source}: to apply its roll and pitch, the camera file needs `azimuth`: "
                "degrees clockwise from the bow."
            )
        mount = camera_axes(pose["azimuth"], pose["tilt"], pose["swing"])
        pose["azimuth"], pose["tilt"], pose["swing"] = camera_angles(mount @ deck)
    pose["azimuth"] = (pose["azimuth"] + heading) % 360
    pose["z"] = pose["z"] + heave
    if camera.offset:
        forward, starboard, up = camera.offset
        right, ahead, above = (np.array([starboard, forward, up]) @ deck).T
        pose["z"] = pose["z"] + above - up
        bearing = heading + np.degrees(np.arctan2(right, ahead))
        pose["lon"], pose["lat"], _ = GEOD.fwd(
            pose["lon"], pose["lat"], bearing, np.hypot(right, ahead)
        )
    return from_course


def _limits(camera: Camera, rows: pd.DataFrame) -> dict[str, Any]:
    limits: dict[str, Any] = {"min_range": camera.min_range} if camera.min_range else {}
    if camera.mask:
        limits["pixel_mask"] = mask = Mask.load(camera.mask.expanduser())
        for size in set(zip(rows["width"], rows["height_px"], strict=True)):
            if all(size):  # A file that cannot be opened has none.
                mask.check_fits(size)
    return limits


def _lenses(camera: Camera, rows: pd.DataFrame, track: Track | None) -> list[Lens | None]:
    focal = track.at("focal", _moments(track, rows)) if track else np.zeros(len(rows))
    columns = rows["width"], rows["height_px"], rows["lens"], np.nan_to_num(focal).round(1)
    known: dict[tuple[Any, ...], Lens | None] = {}
    lenses = []
    for path, key in zip(rows["path"], zip(*columns, strict=True), strict=True):
        if key not in known:
            width, height, tagged, millimetres = key
            tagged = Lens.from_35mm((width, height), float(millimetres)) if millimetres else tagged
            try:
                # A file that cannot be opened has no size.
                known[key] = camera.lens((width, height), tagged) if width else None
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
        lenses.append(known[key])
    return lenses


def _map_crs(cameras: list[Camera], table: pd.DataFrame) -> str | None:
    """The cameras' own grid, or else one that suits where they were."""
    places = table[["lon", "lat"]].dropna()
    if places.empty:
        return None
    if any(camera.position and not camera.crs for camera in cameras):
        raise InputError("camera: its position has no `crs`. Give one, such as EPSG:32119.")
    own = next((camera.crs for camera in cameras if is_projected(camera.crs)), None)
    return own or crs_around(places["lon"].to_numpy(), places["lat"].to_numpy())
