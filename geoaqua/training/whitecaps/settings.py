"""The `whitecaps` section of a recipe."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from geoaqua.training.paths import RecipePath


class WhitecapSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    pictures: RecipePath
    """The folder that holds schwendeman_ship_2014, oasis_sea_sky and ndbc_buoycam_2022."""
    coasts: RecipePath | None = None
    """A folder of TIFFs like the backgrounds of simulated farms, whose land is painted in."""
    buoy_folds: tuple[Annotated[int, Field(ge=0, le=3)], ...] = (0, 1, 2, 3)
    """The folds of buoys whose photos may be used."""
