"""The settings of jobs on video and photos."""

from typing import Annotated, Any

from geoaqua.core.settings import Option, Several
from geoaqua.workflow.settings import BatchSettings, PolygonSettings, WindowSettings

DEFAULT_MODELS = ("whitecap", "seastate")
# The settings that are keys of a camera file as well, and override those.
CAMERA_KEYS = (
    *("height", "takeoff_height", "water_level", "horizon"),
    *("min_range", "max_range", "mask", "crs"),
)


class FrameSettings(BatchSettings, PolygonSettings, WindowSettings):
    model: Annotated[
        Several[Any],
        Option(
            "Model",
            "A name, a model folder, a Hugging Face id, or none. Repeatable.",
            flags=("--model", "-m"),
            default=" and ".join(DEFAULT_MODELS),
            file=True,
        ),
    ] = list(DEFAULT_MODELS)  # noqa: RUF012  (pydantic copies it)
    scale: Annotated[
        float | None, Option("Model", "1 over the value of white: 0.000244 for 12 bits.")
    ] = None

    camera: Annotated[
        Several[Any], Option("Camera", "A camera file or CIRN .mat. Repeatable.", "FILE", file=True)
    ] = []  # noqa: RUF012
    track: Annotated[
        Any, Option("Camera", "Position and motion: CSV, NMEA, GPX or SRT.", "FILE", file=True)
    ] = None
    height: Annotated[float | None, Option("Camera", "The camera's height.", "METRES")] = None
    takeoff_height: Annotated[
        float | None, Option("Camera", "That of a drone's take-off above the water.", "METRES")
    ] = None
    water_level: Annotated[
        Any, Option("Camera", "On the camera's datum, or a tide table.", "METRES|FILE", file=True)
    ] = None
    horizon: Annotated[
        bool | None,
        Option("Camera", "Tilt and swing from each frame.", default="if no tilt is known"),
    ] = None
    min_range: Annotated[
        float | None, Option("Camera", "The nearest sea that counts; leaves out a wake.", "METRES")
    ] = None
    max_range: Annotated[
        float | None,
        Option("Camera", "The furthest sea that counts.", "METRES", default="29 x height"),
    ] = None
    mask: Annotated[
        Any, Option("Camera", "A picture that is black where nothing counts.", "FILE", file=True)
    ] = None
    crs: Annotated[str | None, Option("Camera", "That of positions and results.", "EPSG:N")] = None

    every: Annotated[
        Any, Option("Time", "2s, 5min or 10frames.", "STEP", default="every frame")
    ] = None
    start: Annotated[
        Any, Option("Time", "2024-05-01T12:00Z, or 1:30 from the first frame.", "WHEN")
    ] = None
    end: Annotated[Any, Option("Time", "The first moment not wanted.", "WHEN")] = None
    time_zone: Annotated[
        Any, Option("Time", "Of the camera's clock: Europe/Oslo, +08:00.", "ZONE", default="UTC")
    ] = None
    clock_offset: Annotated[Any, Option("Time", "Added to the camera's clock.", "SECONDS")] = "0"
    start_time: Annotated[
        Any, Option("Time", "Of a video's first frame, over its tags.", "TIME")
    ] = None
    log_time_zone: Annotated[
        Any, Option("Time", "Of track, tide and wind tables.", "ZONE", default="UTC")
    ] = None
    average: Annotated[Any, Option("Time", "The length of the bins of NAME_means.csv.", "SPAN")] = (
        "20min"
    )

    wind: Annotated[
        Any, Option("Wind", "A wind record, to plot coverage against.", "FILE", file=True)
    ] = None
    wind_unit: Annotated[
        str | None, Option("Wind", "Where the record states none: m/s, kn, km/h or mph.", "UNIT")
    ] = None
    wind_height: Annotated[
        float | None, Option("Wind", "The anemometer's, above the water.", "METRES")
    ] = None

    name: Annotated[
        str | None, Option("Output", "Take all inputs together, under this name.", "NAME")
    ] = None
    rectify: Annotated[bool, Option("Output", "Also write imagery and classes as maps.")] = False
    resolution: Annotated[
        float | None, Option("Output", "The maps' cell size.", "METRES", default="to suit")
    ] = None
    mosaic: Annotated[str, Option("Output", "Which frames share a map.", "time|all|none")] = "time"
    masks: Annotated[bool, Option("Output", "Also write classes as the camera saw them.")] = False
    overlay: Annotated[bool, Option("Output", "Also write a video of what was counted.")] = False

    @property
    def models(self) -> list[Any]:
        return [one for one in self.model if not (isinstance(one, str) and one.lower() == "none")]
