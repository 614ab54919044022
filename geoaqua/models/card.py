"""The model card: what a model takes, what it gives, and how far to trust it."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    field_validator,
    model_validator,
)

from geoaqua.core.bands import band_name
from geoaqua.core.classes import CLOUD, MapClass

CARD_VERSION = 1
TILE_TASK = "scene-classification"
# A network that takes frames whole gets sides that are multiples of this.
SIDE_STEP = 32

Band = Annotated[str, AfterValidator(band_name)]


def _rare(default: Any, **checks: Any) -> Any:
    """A key that is written only where it is used, so other models keep their identity."""
    return Field(default=default, exclude_if=lambda value: value == default, **checks)


class Score(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    metric: str
    value: float
    measured_on: str


class ModelCard(BaseModel):
    """The content of `model.json`. Keys are those of STAC MLM wherever it has one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )

    version: int = CARD_VERSION
    # The name goes into file and layer names.
    name: str = Field(alias="mlm:name", pattern=r"^\w[\w .+-]*$", max_length=80)
    description: str = ""
    architecture: str = Field(alias="mlm:architecture")
    options: dict[str, Any] = Field(default={}, alias="mlm:hyperparameters")
    tasks: list[str] = Field(default=["semantic-segmentation"], alias="mlm:tasks")

    bands: list[Band] = Field(min_length=1)
    # Sets of bands that are enough on their own. Without any, every band is needed.
    band_sets: list[list[Band]] = []
    # A band to use where the wanted one is absent, such as {"nir": "nir08"}.
    stand_ins: dict[Band, Band] = {}
    normalization: str = "none"
    # Metres per pixel. Without it, images are taken at their own resolution.
    resolution: float | None = Field(default=None, alias="gsd", gt=0, allow_inf_nan=False)
    coarsest_gsd: float | None = _rare(None, gt=0, allow_inf_nan=False)
    window: int = Field(default=512, gt=0)
    stride: int = Field(default=256, gt=0)
    # How a camera's frame reaches the network. Scenes are always tiled.
    feed: Literal["tiled", "letterboxed", "whole"] = _rare("tiled")

    # A pixel model's first class is the background, which never becomes polygons.
    classes: list[MapClass] = Field(alias="classification:classes", min_length=2, max_length=CLOUD)
    # Classes such as sky and ship. They are no polygons either, and no part of the sea's area.
    not_sea: list[str] = _rare([])
    # With "beaufort", a tile model's classes are forces, and it is shown crops of the sea.
    scale: Literal["beaufort"] | None = _rare(None)
    # Their width and height, in heights of the frame. By default the sea-state paper's.
    crop: tuple[PositiveFloat, PositiveFloat] | None = _rare(None)

    training_data: str = ""
    scores: list[Score] = []
    limits: list[str] = []
    license: str = ""

    @model_validator(mode="before")
    @classmethod
    def _is_known_version(cls, values: Any) -> Any:
        version = values.get("version", CARD_VERSION) if isinstance(values, dict) else CARD_VERSION
        if version not in (CARD_VERSION, str(CARD_VERSION)):
            raise ValueError(f"card version {version} is unknown to this geoaqua; upgrade it")
        return values

    @field_validator("bands", mode="before")
    @classmethod
    def _split_typed_list(cls, bands: Any) -> Any:
        return bands.split(",") if isinstance(bands, str) else bands

    @field_validator("classes", mode="before")
    @classmethod
    def _number_plain_names(cls, classes: Any) -> Any:
        if not isinstance(classes, list | tuple):
            return classes
        return [
            {"value": value, "name": str(entry)} if isinstance(entry, str | int) else entry
            for value, entry in enumerate(classes)
        ]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if [entry.value for entry in self.classes] != list(range(len(self.classes))):
            raise ValueError("class values must count up from 0, in the order of the logits")
        for kind, names in (("class", self.class_names), ("band", self.bands)):
            if len(set(names)) < len(names):
                raise ValueError(f"a {kind} is listed twice in {', '.join(names)}")
        if any(not bands or not set(bands) <= set(self.bands) for bands in self.band_sets):
            raise ValueError("each of band_sets must be made of the model's bands")
        if not set(self.not_sea) <= set(self.class_names[1:]):
            raise ValueError("not_sea must name classes of the model, other than its first")
        forces = [str(force) for force in range(13) if str(force) in self.class_names]
        if self.scale and not (self.is_tile_model and forces == self.class_names):
            raise ValueError(
                f"on the Beaufort scale, the task is {TILE_TASK} and the classes are forces "
                "from 0 to 12, in rising order"
            )
        return self

    @property
    def is_tile_model(self) -> bool:
        """Whether it gives one answer for a whole window or frame."""
        return TILE_TASK in self.tasks

    @property
    def mapped_classes(self) -> list[MapClass]:
        """The background, and the classes that become polygons."""
        return [entry for entry in self.classes if entry.name not in self.not_sea]

    @property
    def mapped_values(self) -> list[int]:
        return [entry.value for entry in self.mapped_classes]

    @property
    def class_names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def takes_gaps(self) -> bool:
        """Whether the network handles NaN itself, which every normalising front end does."""
        return self.normalization != "none"

    def match_bands(self, available: Collection[str]) -> list[str | None] | None:
        """The available band to feed for each of the model's, or None if they are not enough."""
        fed = {
            band: next((b for b in (band, self.stand_ins.get(band)) if b in available), None)
            for band in self.bands
        }
        enough = any(all(fed[band] for band in bands) for bands in self.band_sets or [self.bands])
        return list(fed.values()) if enough else None

    def updated(self, **changes: Any) -> "ModelCard":
        """A checked copy with some fields changed."""
        return ModelCard.model_validate(self.model_dump(by_alias=False) | changes)
