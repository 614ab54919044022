"""The columns that a tile model adds to the table of frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from geoaqua.core.beaufort import wind_range


@dataclass(frozen=True)
class TileColumns:
    model: str
    classes: tuple[str, ...]
    # How the names of sea state's columns start; None for a model that is not of sea state.
    prefix: str | None = None

    @property
    def fields(self) -> list[tuple[str, pa.DataType]]:
        if self.prefix is None:
            return [(self.model, pa.string()), (f"{self.model}_probability", pa.float64())]
        measures = ["beaufort_probability", "beaufort_mean", "beaufort_smoothed"]
        measures += [f"wind_{end}_{unit}" for unit in ("ms", "kn") for end in ("min", "max")]
        others = [(self.prefix + name, pa.float64()) for name in measures]
        return [(f"{self.prefix}beaufort", pa.int64()), *others]

    def row(self, probability: np.ndarray) -> dict[str, Any]:
        best = answer(probability, is_ordered=self.prefix is not None)
        values: list[Any] = [self.classes[best], probability[best]]
        if self.prefix is not None:
            force, mean = int(self.classes[best]), probability @ np.array(self.classes, float)
            values = [force, probability[best], round(mean, 2), np.nan]
            values += [*wind_range(force, "m/s"), *wind_range(force, "kn")]
        return dict(zip((name for name, _ in self.fields), values, strict=True))


def answer(probability: np.ndarray, *, is_ordered: bool) -> int:
    """The likeliest class, or on an ordered scale the median, whose expected error is least."""
    if is_ordered:
        return int(np.searchsorted(np.cumsum(probability), probability.sum() / 2))
    return int(probability.argmax())
