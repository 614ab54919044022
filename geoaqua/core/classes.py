"""Classes of a map: their codes, names and colours."""

from pydantic import BaseModel, ConfigDict, Field

BACKGROUND = 0
CLOUD = 254
NO_DATA = 255
# The name of the class that is foam, and of the shipped model that finds it.
WHITECAP = "whitecap"

# Warm and light colours, which stand out against water.
_PALETTE = ["FF4D4D", "FFD21F", "4DE3FF", "FF7AE0", "8CFF66", "FF9A2E", "B48CFF", "FFFFFF"]


class MapClass(BaseModel):
    """One class, with the field names of the STAC classification extension."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: int = Field(ge=0, lt=CLOUD)
    name: str = Field(min_length=1, max_length=80)
    color_hint: str | None = Field(default=None, pattern="^[0-9A-Fa-f]{6}$")

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(
            self.color_hint or _PALETTE[(self.value - 1) % len(_PALETTE)]
        )
        return red, green, blue
