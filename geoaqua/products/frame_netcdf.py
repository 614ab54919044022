"""NAME.nc: the table of frames and its means over time, by the CF conventions."""

import re
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geoaqua import __version__
from geoaqua.products.time_means import CONFIDENCE, clock_of

NETCDF_VERSION = 1
_HDF5 = threading.Lock()  # It is not safe in threads, and two recordings may end at once.
QUALITIES = "ok course_as_heading no_horizon no_sea damaged dark glint fog wet_lens no_range"

# By the end of a column's name: what it is, its units and its CF standard name. The first fits.
_MEANINGS = {
    "pixel_fraction": ("share of the sea's pixels", "1", None),
    "fraction": ("share of the sea's area", "1", None),
    "area_m2": ("area", "m2", None),
    "count": ("number of polygons", "1", None),
    "probability": ("probability of the answer", "1", None),
    "beaufort": ("force estimated from the picture", "1", "beaufort_wind_force"),
    "beaufort_mean": ("expected force", "1", None),
    "beaufort_smoothed": ("expected force over ten minutes", "1", None),
    "wind_min_ms": ("least wind of the estimated force", "m s-1", None),
    "wind_max_ms": ("greatest wind of the estimated force", "m s-1", None),
    "wind_min_kn": ("least wind of the estimated force", "knot", None),
    "wind_max_kn": ("greatest wind of the estimated force", "knot", None),
    "wind_ms": ("measured true wind at 10 m", "m s-1", "wind_speed"),
    "lon": ("longitude of the camera", "degrees_east", "longitude"),
    "lat": ("latitude of the camera", "degrees_north", "latitude"),
    "height_m": ("camera's height above the water", "m", None),
    "water_level_m": ("water level on the camera's datum", "m", None),
    "azimuth": ("direction of view from true north", "degree", None),
    "tilt": ("angle of view from straight down", "degree", None),
    "swing": ("camera's turn about its axis", "degree", None),
    "seconds": ("time since the first frame", "s", None),
    "frame": ("frame's number in its file", "1", None),
    "frames": ("frames measured", "1", None),
    "frames_left_out": ("frames without a measurement", "1", None),
    "sea_pixels": ("pixels of sea", "1", None),
}
_ENDS = {"_low": "lower", "_high": "upper"}


def write_netcdf(
    path: Path, rows: pd.DataFrame, means: pd.DataFrame, attrs: dict[str, Any]
) -> None:
    """Frames lie along `obs`, and the means, whose names start with `bin_`, along `bin`."""
    flags = QUALITIES.split()
    variables = {_legal(name): _variable("obs", name, rows[name]) for name in rows.columns}
    variables["quality"] = xr.Variable(
        "obs",
        pd.Categorical(rows["quality"], flags).codes,
        {"long_name": "quality of the frame", "flag_meanings": QUALITIES}
        | {"flag_values": np.arange(len(flags), dtype=np.int8)},
    )
    for name in means.columns.drop(["start", "end"]):
        variables[f"bin_{_legal(name)}"] = _variable("bin", name, means[name])
    clock: dict[str, Any] = {"long_name": "time since the first frame", "units": "s"}
    if rows["time"].notna().any():
        clock = {"standard_name": "time", "units": "seconds since 1970-01-01 00:00:00"}
        clock |= {"calendar": "standard"}
    edges = means[["start", "end"]].to_numpy(float)
    variables["time"] = xr.Variable("obs", clock_of(rows).to_numpy(), clock)
    variables["bin_time"] = xr.Variable("bin", edges.mean(1), clock | {"bounds": "bin_bounds"})
    variables["bin_bounds"] = xr.Variable(("bin", "end"), edges, encoding={"_FillValue": None})
    header = {"Conventions": "CF-1.10", "source": f"geoaqua {__version__}"}
    header["history"] = "measured in camera frames by geoaqua frames"
    dataset = xr.Dataset(variables, attrs=header | attrs | {"format_version": NETCDF_VERSION})
    places = [start + name for start in ("", "bin_") for name in ("time", "lon", "lat")]
    try:
        with _HDF5:
            dataset.set_coords(places).to_netcdf(path, engine="netcdf4")
    except RuntimeError as error:  # as netCDF4 reports a full disk
        raise OSError(f"{path.name} was cut short") from error


def _variable(dimension: str, name: str, values: pd.Series) -> xr.Variable:
    end = next((end for end in _ENDS if name.endswith(f"fraction{end}")), "")
    stem = name.removesuffix(end)
    key = next((key for key in _MEANINGS if f"_{stem}".endswith(f"_{key}")), None)
    if key is None or not pd.api.types.is_numeric_dtype(values):
        return xr.Variable(
            dimension, values.astype(str).fillna("").to_numpy(object), {"long_name": name}
        )
    meaning, units, standard = _MEANINGS[key]
    subject = stem.removesuffix(key).replace("_", " ").strip()
    meaning = f"{subject}: {meaning}" if subject else meaning
    if end:
        meaning += f", {_ENDS[end]} end of the mean's {CONFIDENCE:.0%} confidence interval"
    attrs = {"long_name": meaning, "units": units}
    attrs |= {"standard_name": standard} if standard else {}
    if dimension == "bin" and not end and key not in ("lon", "lat", "frames", "frames_left_out"):
        attrs["cell_methods"] = "bin_time: mean"
    return xr.Variable(dimension, values.to_numpy(float), attrs, {"zlib": True, "complevel": 1})


def _legal(name: str) -> str:
    return re.sub(r"\W", "_", name)
