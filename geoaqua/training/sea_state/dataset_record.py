"""`dataset.json`: how the pictures of a data set were cut and labelled."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveFloat

from geoaqua.core.beaufort import Limits
from geoaqua.core.documents import load_document

RECORD_FILE = "dataset.json"


class DatasetRecord(BaseModel):
    version: Literal[1] = 1
    crop: tuple[PositiveFloat, PositiveFloat]
    """As in a model card. A model is later shown the same share of a frame."""
    limits: Limits
    wind_log: str
    wind_height: float | None
    seed: int
    pictures: dict[str, dict[str, int]]
    """By split and force."""


def crop_of_dataset(folder: Path) -> tuple[float, float] | None:
    """That of the data set in `folder`, or of which it is a split."""
    files = (place / RECORD_FILE for place in (folder, folder.parent))
    return next((load_document(file, DatasetRecord).crop for file in files if file.is_file()), None)
