"""Fits a camera to control points, or to the four corners of a rectangle on the water."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from geoaqua.camera.attitude import camera_angles
from geoaqua.camera.camera import Camera
from geoaqua.camera.lens import Lens
from geoaqua.camera.logs import POSITION_HEADINGS, read_positions
from geoaqua.camera.place import WGS84, Place, crs_around
from geoaqua.camera.view import View
from geoaqua.core.errors import InputError
from geoaqua.core.grid import transformer
from geoaqua.core.tables import METRES, read_table

_HEADINGS = POSITION_HEADINGS | {
    "u": r"(u|ud|col(umn)?0?|px|(pixel|image|img|im|src)(x|u|col(umn)?)|x(pixel|px|img|image))",
    "v": r"(v|vd|row0?|py|(pixel|image|img|im|src)(y|v|row)|y(pixel|px|img|image))",
    "x": r"(map|world|geo|dst)?x|e|east(ing)?",
    "y": r"(map|world|geo|dst)?y|n|north(ing)?",
    "z": r"(map|world|geo|dst)?z|h|elev(ation)?|height|alt(itude)?",
}
# Focal lengths to start from where it is unknown, in frame widths.
_FOCAL_STARTS = (0.4, 0.8, 1.5, 3, 8)
_MAX_FOCAL_DOUBT = 0.15  # its standard error for clicks that are a pixel off
_MAX_MISS = 0.02  # RMS, in frame widths
_LOST_PX = 1e5


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    # A row per point: u, v, and the fitted minus the given du_px, dv_px, dx_m and dy_m.
    residuals: pd.DataFrame

    @property
    def rms_px(self) -> float:
        return float(np.sqrt((self.residuals[["du_px", "dv_px"]] ** 2).sum(axis=1).mean()))


def calibrate(
    points: str | os.PathLike[str],
    camera: Camera,
    *,
    pixel_origin: int = 0,
    keep_position: bool = False,
) -> Calibration:
    """The pose, and the focal length if `camera` has none, that best fits a table of points.

    Args:
        points: Columns u, v (pixels), x, y (in the camera's `crs`) or lon, lat, and z in metres.
            Points without z lie on the water.
        camera: At least the frame's `size`. Its lens and its other keys are kept.
        pixel_origin: The number of the first pixel's centre: 1 for tables from MATLAB.
        keep_position: Fit only the angles, which two points are enough for.
    """
    table = read_table(Path(points), _HEADINGS)
    is_lonlat = not ("x" in table and "y" in table) and "lat" in table
    for column in ("u", "v") if is_lonlat else ("u", "v", "x", "y"):
        if column not in table:
            table.missing({"u": "u, the pixel's column", "v": "v, its row"}.get(column, column))
    x, y = read_positions(table) if is_lonlat else map(table.numbers, "xy")
    z = table.numbers("z", METRES) if "z" in table else np.full(len(x), camera.level)
    pixels = np.column_stack([table.numbers("u"), table.numbers("v")]) - pixel_origin
    is_seen = ~np.isnan(pixels).all(axis=1)  # A survey may list points that the frame lacks.
    ground = ("lon", "lat") if is_lonlat else ("x", "y")
    for column, values in zip(("u", "v", *ground, "z"), (*pixels.T, x, y, z), strict=True):
        table.refuse(column, is_seen & np.isnan(values), "is empty")
    for column, values, side in zip("uv", pixels.T, _size(camera), strict=True):
        table.refuse(column, (values < -1) | (values > side), f"is outside the {side} pixels")
    if is_lonlat and is_seen.any():
        crs = camera.crs or crs_around(x[is_seen], y[is_seen])
        camera, (x, y) = camera.updated({"crs": crs}), transformer(WGS84, crs).transform(x, y)
    if keep_position and not camera.position:
        raise InputError("--keep-position: the camera file has no position to keep.")
    world = np.column_stack([x, y, z])[is_seen]
    names = pd.Index(table.cells.index[is_seen], name="line")
    return _fit(pixels[is_seen], world, camera, keep_position, names, str(points))


def calibrate_rectangle(
    corners: ArrayLike, sides: tuple[float, float], camera: Camera
) -> Calibration:
    """Height, tilt and swing from a rectangle on the water.

    Args:
        corners: 4 x 2 pixels, in order around it.
        sides: Metres from the first corner to the second, and from the second to the third.
    """
    pixels = np.asarray(corners, float)
    if pixels.shape != (4, 2) or not (np.isfinite(pixels).all() and 0 < min(sides) < np.inf):
        raise InputError("corners: give four pixels as u,v and two sides in metres.")
    if not cv2.isContourConvex(pixels.astype(np.float32)):
        raise InputError("corners: they do not go round a rectangle. List them in order.")
    # Rows grow downwards, so corners that go clockwise in the picture have a positive area.
    turn = -np.sign(cv2.contourArea(pixels.astype(np.float32), oriented=True))
    world = np.array([[0, 0], [1, 0], [1, turn], [0, turn]]) * sides
    world = np.column_stack([world, np.full(4, camera.level)])
    local = camera.model_copy(update={"crs": None})
    fitted = _fit(pixels, world, local, False, pd.RangeIndex(1, 5, name="corner"), "corners")
    found = fitted.camera
    kept = found.model_copy(update={"position": None, "azimuth": None}).updated({"height": found.z})
    return replace(fitted, camera=kept)


def _size(camera: Camera) -> tuple[int, int]:
    if camera.size is None:
        raise InputError("the frame's size is unknown. Give --image, --size or a --camera with it.")
    return camera.size


def _fit(
    pixels: np.ndarray,
    world: np.ndarray,
    camera: Camera,
    keep_position: bool,
    names: pd.Index,
    source: str,
) -> Calibration:
    size = _size(camera)
    given = camera.lens(size)
    needed = 2 + (given is None) if keep_position else 4
    if len(np.unique(pixels, axis=0)) < needed:
        raise InputError(f"{source}: has fewer than {needed} different points. Add more.")
    origin = camera.place if keep_position else Place(camera.crs, *world[0, :2].tolist())
    assert origin is not None
    if camera.crs and not abs(origin.lonlat[1]) <= 90:
        raise InputError(f"{source}: its points are not in {camera.crs}. Check --crs.")
    local = np.column_stack([origin.to_offsets(world[:, :2]), world[:, 2]])
    spread = np.linalg.svd(local - local.mean(axis=0), compute_uv=False)
    if not keep_position and spread[1] < 1e-3 * spread[0]:
        raise InputError(f"{source}: its points lie on one line. Add some to either side.")

    guesses = (camera.updated({"focal_px": share * size[0]}).lens(size) for share in _FOCAL_STARTS)
    fixed_z = camera.z if keep_position else None
    fits = [
        _solve(pixels, local, lens, given is None, fixed_z)
        for lens in ([given] if given else guesses)
        if lens
    ]
    best = min(fits, key=lambda fit: fit.cost)
    misses = np.hypot(*best.fun.reshape(-1, 2).T)
    if np.sqrt(np.mean(misses**2)) > _MAX_MISS * size[0] or best.position[2] <= local[:, 2].min():
        raise InputError(
            f"{source}: no camera above these points fits them (the worst is {names.name} "
            f"{names[misses.argmax()]}). Check their order, x against y, and the lens."
        )
    if (
        given is None
        and np.linalg.pinv(best.jac, 1e-12)[-1].std() * best.fun.size**0.5 > _MAX_FOCAL_DOUBT
    ):
        raise InputError(
            f"{source}: these points leave the focal length open. Give it in --camera, "
            "or add points at other distances and heights."
        )

    place = Place(camera.crs, *origin.to_map(best.position[None, :2])[0].tolist())
    view: View = best.view
    keys: dict[str, Any] = {
        "position": camera.position if keep_position else (place.x, place.y, best.position[2]),
        "azimuth": ((view.azimuth or 0) + place.grid_north - origin.grid_north) % 360,
        "tilt": view.tilt,
        "swing": view.swing,
        "focal_px": view.lens.focal,
    }
    keys = {
        key: np.round(value, 9 if key == "position" else 5).tolist() for key, value in keys.items()
    }
    fitted = camera.model_copy(update={"height": None}).updated(keys)
    view = fitted.view()
    landed = view.to_ground(pixels, world[:, 2])[:, :2]
    metres = place.to_offsets(landed) - place.to_offsets(world[:, :2])
    columns = np.column_stack([pixels, view.to_pixel(world) - pixels, metres])
    return Calibration(
        fitted, pd.DataFrame(columns, names, ["u", "v", "du_px", "dv_px", "dx_m", "dy_m"])
    )


def _solve(
    pixels: np.ndarray, local: np.ndarray, lens: Lens, fits_focal: bool, fixed_z: float | None
) -> OptimizeResult:
    """Least squares in pixels. The result also holds the `position` and the `view`."""
    rays = np.nan_to_num(lens.to_ray(pixels))
    if fixed_z is None:
        _, turn, shift = cv2.solvePnP(
            local, rays[:, :2].copy(), np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
        )
        start = Rotation.from_rotvec(turn.ravel())
        centre = -start.inv().apply(shift.ravel())
    else:
        centre = np.array([0, 0, fixed_z])
        seen = local - centre
        start, *_ = Rotation.align_vectors(
            *(one / np.linalg.norm(one, axis=1, keepdims=True) for one in (rays, seen))
        )
    floor = float(local[:, 2].min())

    def posed(steps: np.ndarray) -> tuple[np.ndarray, View]:
        position = centre + (steps[3:6] if fixed_z is None else 0)
        # Small turns from the start, since azimuth and swing merge when looking straight down.
        axes = (Rotation.from_rotvec(steps[:3]) * start).as_matrix()
        azimuth, tilt, swing = map(float, camera_angles(axes))
        zoom = float(np.exp(np.clip(steps[-1], -5, 5))) if fits_focal else 1.0
        zoomed = replace(lens, focal=(lens.focal[0] * zoom, lens.focal[1] * zoom))
        return position, View(zoomed, tilt, swing, azimuth, position[2] - floor, floor)

    def misses(steps: np.ndarray) -> np.ndarray:
        position, view = posed(steps)
        found = view.to_pixel(local - (*position[:2], 0))
        return np.nan_to_num(found - pixels, nan=_LOST_PX).ravel()

    unknowns = 3 + 3 * (fixed_z is None) + fits_focal
    with threadpool_limits(1):  # With so few unknowns, further threads only wait.
        result = least_squares(misses, np.zeros(unknowns), x_scale="jac", max_nfev=200)
    result.position, result.view = posed(result.x)
    return result
