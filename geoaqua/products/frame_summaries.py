"""What is made from the table of frames alone: means over time, NetCDF, and the wind plot."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from geoaqua.core.blocks import token
from geoaqua.core.classes import WHITECAP
from geoaqua.core.errors import InputError
from geoaqua.core.times import as_duration, iso
from geoaqua.products.frame_netcdf import write_netcdf
from geoaqua.products.frame_tables import FrameTables
from geoaqua.products.spreadsheets import as_text_cells
from geoaqua.products.time_means import time_means
from geoaqua.products.whitecap_laws import plot_against_wind

MEANS, NETCDF, WIND_PLOT = "_means.csv", ".nc", "_wind.png"
# A bin without a reading of its own takes the nearest, if that is this many seconds away or fewer.
_FURTHEST_WIND = 3600


@dataclass(frozen=True)
class Summaries:
    tables: FrameTables
    seconds: float
    wind: pd.Series | None  # m/s at 10 m, by UTC time
    wind_source: dict[str, str | None]
    models: str

    @property
    def endings(self) -> list[str]:
        if not (self.tables.classes or self.tables.tiles):
            return []
        return [MEANS, NETCDF, *[WIND_PLOT] * (self.wind is not None and bool(self._foam))]

    @cached_property
    def identity(self) -> str:
        wind = None if self.wind is None else int(pd.util.hash_pandas_object(self.wind).sum())
        return token(self.seconds, wind)

    @property
    def settings(self) -> dict[str, object]:
        return {"average_seconds": self.seconds} | self._wind_facts

    @property
    def notes(self) -> list[str]:
        if self.wind is None or self.wind.attrs["height"] is not None:
            return []
        return ["the wind is taken to be measured at 10 m; if it is not, give --wind-height"]

    @property
    def _wind_facts(self) -> dict[str, object]:
        if self.wind is None:
            return {}
        height = self.wind.attrs["height"] or "not stated; taken as 10"
        return {"anemometer_height_m": height} | {k: v for k, v in self.wind_source.items() if v}

    def check_wind(self, times: pd.Series, source: str) -> None:
        """Refuses a wind record that is of no use for frames at these naive UTC times."""
        if self.wind is None:
            return
        if not self.endings:
            raise InputError(f"{source}: --wind is compared with a model's results. Give a model.")
        if times.isna().all():
            raise InputError(f"{source}: its frames have no times for --wind. Give --start-time.")
        clock = _seconds(times.dropna())
        if np.isnan(self._wind_over(clock, clock)).all():
            first, last = self.wind.index[[0, -1]]
            raise InputError(
                f"{source}: no frame lies within an hour of a reading in the wind record, which "
                f"runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC. "
                "Check --time-zone and --log-time-zone."
            )

    def write(self, folder: Path, endings: list[str], rows: pd.DataFrame) -> None:
        tables = self.tables
        prefixes = [prefix for own in tables.prefixes.values() for prefix in own]
        fractions = [f"{one}_{end}" for one in prefixes for end in ("fraction", "pixel_fraction")]
        forces = [f"{tile.prefix}beaufort_mean" for tile in tables.tiles if tile.prefix is not None]
        means = time_means(rows, fractions, forces, self.seconds)
        means["wind_ms"] = self._wind_over(means["start"].to_numpy(), means["end"].to_numpy())
        means = means.round(8).round(dict.fromkeys([*forces, "wind_ms"], 2))
        for ending in endings:
            path = folder / f"{tables.name}{ending}"
            if ending == MEANS:
                _write_means(path, means, is_dated=rows["time"].notna().any())
            elif ending == NETCDF:
                attrs = {"title": tables.name, "models": self.models} | self._wind_facts
                write_netcdf(path, rows, means, attrs)
            else:
                has_areas = means[f"{self._foam[0]}_fraction"].notna().any()
                columns = [f"{one}{'' if has_areas else '_pixel'}_fraction" for one in self._foam]
                plot_against_wind(path, means, columns, f"{tables.name}: {self._span} means")

    @property
    def _span(self) -> str:
        return f"{self.seconds:g}-second" if self.seconds % 60 else f"{self.seconds / 60:g}-minute"

    @property
    def _foam(self) -> list[str]:
        prefixes = (prefix for own in self.tables.prefixes.values() for prefix in own)
        return [prefix for prefix in prefixes if prefix.endswith(WHITECAP)]

    @cached_property
    def _readings(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.wind is not None
        return _seconds(self.wind.index), self.wind.to_numpy(float)

    def _wind_over(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The mean of the readings in each span, or else the reading nearest to its middle."""
        if self.wind is None:
            return np.full(len(starts), np.nan)
        clock, speeds = self._readings
        first, last = np.searchsorted(clock, starts), np.searchsorted(clock, ends)
        sums, middles = np.append(0, np.cumsum(speeds)), (starts + ends) / 2
        nearest = np.searchsorted((clock[1:] + clock[:-1]) / 2, middles)
        lone = np.where(np.abs(clock[nearest] - middles) <= _FURTHEST_WIND, speeds[nearest], np.nan)
        return np.where(last > first, (sums[last] - sums[first]) / (last - first).clip(1), lone)


def _seconds(times: pd.Series | pd.Index) -> np.ndarray:
    return times.to_numpy("M8[ms]").astype(np.int64) / 1000


def _write_means(path: Path, means: pd.DataFrame, is_dated: bool) -> None:
    means = means.rename(columns={"start": "time", "end": "time_end"})
    means = means.assign(camera=as_text_cells(means["camera"]), file=as_text_cells(means["file"]))
    for name in ("time", "time_end") if is_dated else ():
        known = means[name].notna()
        moments = np.datetime64(0, "s") + as_duration(means[name].fillna(0).to_numpy())
        means[name] = np.where(known, iso(moments), "")
    means.to_csv(path, index=False, lineterminator="\n")
