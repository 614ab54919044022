"""The settings of jobs on scenes, and the groups of them that other jobs share."""

from typing import Annotated, Any

from geoaqua.core.settings import Option, Settings, Several

_PLACE = "Place and season"


class ReadingSettings(Settings):
    bands: Annotated[
        str | list[str] | None,
        Option("Reading", "Every band in file order; - skips one: blue,green,red,-,nir.", "NAMES"),
    ] = None
    scale: Annotated[
        float | None, Option("Reading", "Reflectance = value x scale + offset. Sentinel-2: 0.0001.")
    ] = None
    offset: Annotated[
        float | None, Option("Reading", "In reflectance. Sentinel-2 from baseline 04.00: -0.1.")
    ] = None
    clouds: Annotated[
        bool, Option("Reading", "Mask cloud and shadow, where the input flags them.")
    ] = True


class PlaceSettings(Settings):
    aoi: Annotated[
        Any, Option(_PLACE, "A box in degrees, or a vector file.", "W,S,E,N|FILE", file=True)
    ] = None
    dates: Annotated[
        Any, Option(_PLACE, "Take the cloud-free median of these days: 2021-01/2021-03.", "FROM/TO")
    ] = None
    catalog: Annotated[
        str | None,
        Option(
            _PLACE,
            "earth-search, planetary-computer, cdse or a STAC API's URL.",
            default="earth-search",
        ),
    ] = None
    collection: Annotated[
        str | None, Option(_PLACE, "The catalog's collection.", default="sentinel-2-l2a")
    ] = None
    max_cloud: Annotated[
        float | None, Option(_PLACE, "Search only for scenes this clear.", "PERCENT", default="60")
    ] = None


class PixelSizeSettings(Settings):
    pixel_size: Annotated[
        float | None,
        Option("Reading", "For an image with no georeference; its results carry no CRS.", "METRES"),
    ] = None


class SceneSettings(PlaceSettings, PixelSizeSettings, ReadingSettings):
    """Which scenes to open, and how."""

    composite: Annotated[bool, Option(_PLACE, "Combine all inputs into one cloud-free median.")] = (
        False
    )


class WindowSettings(Settings):
    window: Annotated[
        int | None, Option("Model", "The side of a window in pixels.", default="the model's")
    ] = None
    stride: Annotated[
        int | None, Option("Model", "Pixels from one window to the next.", default="the model's")
    ] = None
    device: Annotated[str, Option("Model", "auto, cpu, cuda or cuda:N.")] = "auto"


class PolygonSettings(Settings):
    min_area: Annotated[
        float, Option("Output", "The smallest polygon to keep, in square metres.", "M2")
    ] = 0
    formats: Annotated[
        Several[str],
        Option("Output", "Any of gpkg,shp,geojson,parquet.", flags=("--format",), default="gpkg"),
    ] = ["gpkg"]  # noqa: RUF012  (pydantic copies it)


class BatchSettings(Settings):
    """Where a batch runs, and what it does about earlier results."""

    overwrite: Annotated[
        bool, Option("Output", "Replace results; edited ones are backed up first.")
    ] = False
    workers: Annotated[
        int | str | None,
        Option(
            "Workers",
            "Start N worker processes, and one more for each GPU.",
            "N|auto",
            default="threads of this process",
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option("Workers", "Join a Dask cluster: tcp://HOST:8786.", "ADDRESS|FILE", file=True),
    ] = None


class NameSettings(Settings):
    name: Annotated[
        str | None,
        Option("Output", "The NAME of the files, for one scene.", "NAME", default="the input's"),
    ] = None


class CompositeSettings(BatchSettings, NameSettings, PlaceSettings, ReadingSettings):
    pass


class ModelSettings(Settings):
    model: Annotated[
        Several[Any],
        Option(
            "Model",
            "A shipped name, a model folder or a Hugging Face id. Repeatable.",
            flags=("--model", "-m"),
            default="aquaculture",
            file=True,
        ),
    ] = []  # noqa: RUF012


class VectorizeSettings(BatchSettings, PolygonSettings, PixelSizeSettings):
    pass


class InspectSettings(ModelSettings, SceneSettings):
    pass


class PredictSettings(
    BatchSettings, NameSettings, PolygonSettings, WindowSettings, ModelSettings, SceneSettings
):
    probability: Annotated[bool, Option("Output", "Also write the probabilities.")] = False
