"""The settings of `geoaqua dataset`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from geoaqua.core.settings import Option, Settings

_LOWER = BeforeValidator(lambda typed: str(typed).lower())


class DatasetSettings(Settings):
    wind: Annotated[
        Any, Option("Wind", "The station's log: a table, NDBC text or NMEA.", "FILE", file=True)
    ] = None
    wind_unit: Annotated[
        str | None, Option("Wind", "Where the log states none: m/s, kn, km/h or mph.", "UNIT")
    ] = None
    wind_height: Annotated[
        float | None, Option("Wind", "The anemometer's, above the water.", "METRES")
    ] = None
    track: Annotated[
        Any, Option("Wind", "The ship's, to make an apparent wind true.", "FILE", file=True)
    ] = None
    limits: Annotated[
        Literal["wmo", "paper"], _LOWER, Option("Wind", "The table of forces.", "wmo|paper")
    ] = "wmo"

    every: Annotated[Any, Option("Time", "2s, 5min or 10frames.", "STEP")] = "1s"
    time_zone: Annotated[
        Any, Option("Time", "Of the camera's clock: Europe/Oslo, +08:00.", "ZONE", default="UTC")
    ] = None
    clock_offset: Annotated[Any, Option("Time", "Added to the camera's clock.", "SECONDS")] = "0"
    log_time_zone: Annotated[
        Any, Option("Time", "Of the wind log and the track.", "ZONE", default="UTC")
    ] = None

    per_class: Annotated[
        int, Field(ge=5), Option("Output", "The most pictures of a force.", "COUNT")
    ] = 6000
    balance: Annotated[bool, Option("Output", "Keep as many pictures of each force.")] = True
    paper_crops: Annotated[
        bool, Option("Output", "Cut the paper's large crops, not the shipped model's.")
    ] = False
    seed: Annotated[int, Field(ge=0, lt=2**32), Option("Output", "Of the splits and draws.")] = 0
    overwrite: Annotated[bool, Option("Output", "Replace the data set in DIR.")] = False
    device: Annotated[str, Option("Output", "Where the sea is found: auto, cpu or cuda.")] = "auto"
