"""A recipe: everything that decides the result of a training run."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PositiveFloat,
    Tag,
    model_validator,
)

from geoaqua.core.documents import read_document, validated
from geoaqua.core.errors import InputError
from geoaqua.models.locate import CARD_FILE
from geoaqua.training.augmentation import Augmentation
from geoaqua.training.label_set import LabelSet, listed
from geoaqua.training.paths import relative_to
from geoaqua.training.schedule import Schedule
from geoaqua.training.sea_state import settings as sea_state_settings
from geoaqua.training.simulation.settings import SimulationSettings
from geoaqua.training.whitecaps.settings import WhitecapSettings

VERSION = 1
DEFAULT_START = "aquaculture"
MOST_EXTENSIONS = 8

# Gentle on what the model knows; and a few scenes would give poor batch-norm statistics.
FINE_TUNING = {"learning_rate": 3e-4, "freeze_statistics": True, "keep": "best"}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Simulated(_Section):
    """Simulated farms as a source of samples."""

    simulation: SimulationSettings
    share: PositiveFloat = 1.0


class Whitecaps(_Section):
    """Real foam on real sea, among ships, sky and glint, as a source of samples."""

    whitecaps: WhitecapSettings
    share: PositiveFloat = 1.0


class Focal(_Section):
    alpha: PositiveFloat = 0.5
    gamma: float = Field(default=2.0, ge=1)


class Loss(_Section):
    """Cross-entropy, with these additions."""

    dice: float = Field(default=0.5, ge=0)
    """Without it, a class of few pixels takes several times longer to be learnt."""
    class_weights: dict[str, PositiveFloat] = {}
    focal: Focal | None = None
    """The whitecap paper's focal loss, in place of cross-entropy."""
    dice_per_image: bool = False


def _kind(source: Any) -> str:
    keys = source if isinstance(source, dict) else getattr(source, "__dict__", {})
    return "simulated" if "simulation" in keys else "foam" if "whitecaps" in keys else "labelled"


DataSource = Annotated[
    Annotated[Simulated, Tag("simulated")]
    | Annotated[Whitecaps, Tag("foam")]
    | Annotated[LabelSet, Tag("labelled")],
    Discriminator(_kind),
]


class Recipe(_Section):
    """docs/training.md describes each key."""

    version: int = Field(default=VERSION, ge=1, le=VERSION)
    start: str | None = None
    """The model to fine-tune: the shipped one, unless `model` names an architecture."""
    model: dict[str, Any] = {}
    """Fields of the model card."""
    pretrained: bool = True
    """Whether a new network's encoder starts from ImageNet weights, where it has any."""
    half: bool = False
    """Store the weights in float16."""

    data: Annotated[list[DataSource], BeforeValidator(listed)] = []
    validation: Annotated[list[LabelSet], BeforeValidator(listed)] = []
    hold_out: float = Field(default=0.2, ge=0, le=0.5)
    """Without `validation`: the share of the labelled data that is kept for it."""
    split: Literal["auto", "scene", "block"] = "auto"
    replay: float = Field(default=0.25, ge=0, lt=1)
    """The share of simulated samples when a model that learnt from them is fine-tuned."""

    schedule: Schedule = Schedule()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    sea_state: sea_state_settings.SeaState | None = Field(
        default=None, exclude_if=lambda one: one is None
    )
    """In place of `data`: pictures with one label each, for a tile model."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.starting_model and {"architecture", "options", "bands", "normalization"} & set(
            self.model
        ):
            raise ValueError(
                "a fine-tuned model keeps the architecture, options, bands and normalization of "
                "its start; give either these or a start"
            )
        return self

    @property
    def starting_model(self) -> str | None:
        shipped = sea_state_settings.DEFAULT_START if self.sea_state else DEFAULT_START
        return self.start or (None if "architecture" in self.model else shipped)

    @property
    def full_schedule(self) -> Schedule:
        """The schedule, with the defaults of fine-tuning where they apply."""
        defaults = FINE_TUNING if self.starting_model else {}
        return Schedule.model_validate(defaults | self.schedule.model_dump(exclude_unset=True))

    @property
    def label_sets(self) -> list[LabelSet]:
        return [source for source in self.data if isinstance(source, LabelSet)]

    def updated(self, changes: dict[str, Any], source: str = "options") -> "Recipe":
        """A copy with `changes`. Sections are merged key by key, and lists are replaced."""
        values = self.model_dump(exclude_unset=True)
        for key, change in changes.items():
            if (
                key == "schedule"
                and isinstance(change, dict)
                and {"steps", "minutes"} & set(change)
            ):
                change = {"steps": None, "minutes": None} | change  # a new budget replaces the old
            both_sections = isinstance(change, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | change if both_sections else change
        return validated(Recipe, values, source)


def load_recipe(path: Path, _depth: int = 0) -> Recipe:
    """The recipe in a YAML or JSON file, on top of the one that its `extends` key names."""
    if _depth > MOST_EXTENSIONS:
        raise InputError(
            f"{path}: `extends` goes in a circle, or over {MOST_EXTENSIONS} files deep."
        )
    values = read_document(path)
    if isinstance(values.get("steps"), list):
        raise InputError(f"{path}: this is a workflow, not a recipe. Use: geoaqua run {path}")
    parent = values.pop("extends", None)
    base = load_recipe(path.parent / str(parent), _depth + 1) if parent else Recipe()
    start = path.parent / str(values.get("start"))
    if (start / CARD_FILE).is_file() and values["start"] != DEFAULT_START:
        values["start"] = str(start.resolve())
    with relative_to(path.parent):
        return base.updated(values, source=str(path))
