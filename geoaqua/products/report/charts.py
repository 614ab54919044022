"""Time series as SVG, of the same size however many frames there are."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

WIDTH, HEIGHT = 900, 200
_MAX_POINTS = 450
_ROUND_SECONDS = [
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(86400 * days for days in (1, 2, 7, 14, 30, 90, 365, 3650, 36500)),
]


class Trace(NamedTuple):
    kind: str  # dots, line or band
    label: str
    path: str


@dataclass
class Chart:
    """Times are seconds: since 1970 in UTC if `has_clock`, else from the first frame."""

    title: str
    start: float
    end: float
    has_clock: bool
    highest: float
    min_step: float = 1e-4
    traces: list[Trace] = field(default_factory=list)

    def __post_init__(self) -> None:
        steps = np.outer(10.0 ** np.arange(-4, 6), [1, 2, 5]).ravel()
        self._step = steps[(steps >= self.min_step) & (steps * 5 >= self.highest)][0]
        self._top = self._step * max(np.ceil(self.highest / self._step), 1)
        self.end = max(self.end, self.start + 1)

    @property
    def levels(self) -> list[tuple[float, str]]:
        values = np.arange(round(self._top / self._step) + 1) * self._step
        return [(float(self._y(value)), f"{value:g}") for value in values]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = next(step for step in _ROUND_SECONDS if step * 7 >= self.end - self.start)
        times = np.arange(np.ceil(self.start / step), self.end // step + 1) * step
        if not self.has_clock:
            return [(float(self._x(time)), f"{time:,.0f} s") for time in times]
        pattern = "%H:%M:%S" if step < 60 else "%H:%M" if step < 3 * 3600 else "%d %b %H:%M"
        labels = pd.to_datetime(times, unit="s").strftime("%Y-%m-%d" if step >= 86400 else pattern)
        return list(zip(self._x(times), labels, strict=True))

    def add_dots(self, label: str, times: pd.Series, values: pd.Series) -> None:
        """A dot for each frame, but only one where several fall together."""
        points = np.column_stack([self._x(times), self._y(values)])
        cells = np.unique((points[np.isfinite(points).all(axis=1)] / 2).round(), axis=0) * 2
        self.traces.append(Trace("dots", label, "".join(f"M{x:g} {y:g}h0" for x, y in cells)))

    def add_line(self, label: str, times: pd.Series, values: pd.Series) -> None:
        runs = self._runs(times, values, values)
        self.traces.append(Trace("line", label, "".join(f"M{_joined(r[:, :2])}h0" for r in runs)))

    def add_band(self, label: str, times: pd.Series, low: pd.Series, high: pd.Series) -> None:
        outlines = [np.vstack([r[:, :2], r[::-1, ::2]]) for r in self._runs(times, low, high)]
        self.traces.append(Trace("band", label, "".join(f"M{_joined(one)}z" for one in outlines)))

    def _runs(self, times: pd.Series, low: pd.Series, high: pd.Series) -> list[np.ndarray]:
        """Stretches of x, y and y. A gap in the record stays a gap."""
        points = pd.DataFrame({"x": self._x(times), "low": self._y(low), "high": self._y(high)})
        cell = WIDTH / _MAX_POINTS
        usual = max(
            np.nan_to_num(points["x"].drop_duplicates().sort_values().diff().median()), cell
        )
        points = points.dropna()
        thinned = points.groupby((points["x"] // cell).to_numpy()).mean().to_numpy()
        runs = np.split(thinned, np.flatnonzero(np.diff(thinned[:, 0]) > 2.5 * usual) + 1)
        return [run for run in runs if len(run)]

    def _x(self, times: np.ndarray | pd.Series) -> np.ndarray:
        return np.round((np.asarray(times) - self.start) / (self.end - self.start) * WIDTH, 1)

    def _y(self, values: np.ndarray | pd.Series) -> np.ndarray:
        return np.round(HEIGHT * (1 - np.asarray(values, float) / self._top).clip(0, 1), 1)


def _joined(points: np.ndarray) -> str:
    return " ".join(f"{value:.1f}" for value in points.ravel())
