"""The record of how a result was made."""

import json
import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import rasterio

from geoaqua import __version__
from geoaqua.core.grid import Grid
from geoaqua.products.result import Result

_PACKAGES = ("numpy", "dask", "xarray", "rasterio", "shapely", "pyogrio", "torch", "onnxruntime")
_RESULT_ATTRS = ("model", "model_card", "model_sha256", "settings")
_JSON_ATTRS = ("bands", "items")


def record_of(result: Result, settings: dict[str, Any]) -> dict[str, Any]:
    attrs = result.attrs
    return scene_record(attrs, result.legend.grid) | {
        "model": {
            "sha256": attrs.get("model_sha256") or None,
            "card": json.loads(attrs["model_card"]),
        },
        "settings": json.loads(attrs.get("settings", "{}")) | settings,
    }


def scene_record(attrs: dict[str, Any], grid: Grid) -> dict[str, Any]:
    return {
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "input": {
            key: json.loads(value) if key in _JSON_ATTRS and isinstance(value, str) else value
            for key, value in attrs.items()
            if key not in _RESULT_ATTRS
        },
        "grid": {
            "shape": grid.shape,
            "transform": grid.transform[:6],
            "crs": grid.crs.to_string() if grid.crs else None,
            **({} if grid.crs else {"metres_per_unit": grid.unit_m}),
        },
        "versions": versions(),
    }


@cache  # Reading them takes longer than a small scene does.
def versions(*others: str) -> dict[str, str]:
    return {
        "geoaqua": __version__,
        "python": platform.python_version(),
        "gdal": rasterio.__gdal_version__,
        **{package: version(package) for package in (*_PACKAGES, *others)},
    }
