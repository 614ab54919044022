"""The `sea_state` section of a recipe. docs/sea-state-training.md describes each key."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from geoaqua.training.label_set import listed
from geoaqua.training.paths import RecipePath

DEFAULT_START = "seastate"

Share = Annotated[float, Field(ge=0, le=1)]


class PictureAugmentation(BaseModel):
    """The share of samples that get each change. These are all that the MUSeNet paper allows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    flip: Share = 0.5
    brightness_contrast: Share = 0.5
    shift_scale_rotate: Share = 0.5
    noise: Share = 0.2
    motion_blur: Share = 0.1
    grid_shuffle: Share = 0
    histogram_matching: Share = 0
    histogram_equalization: Share = 0


class SeaState(BaseModel):
    """Pictures with one label each, and how they are learnt."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    pictures: RecipePath | None = None
    """A folder per class, or a folder of buoy strips with their `labels.csv`."""
    cropped: bool | None = None
    """Whether the pictures show only sea. By default, square ones are taken to."""
    leave_out: Annotated[list[int], BeforeValidator(listed)] = []
    """Folds of buoys that are neither trained nor validated on."""
    epochs: PositiveInt = 10
    """The budget, where the schedule gives none."""
    validate_every: PositiveInt = 50
    augmentation: PictureAugmentation = PictureAugmentation()
