"""Means of the table of frames over time bins, with intervals that allow for correlated frames.

A whitecap lasts seconds and waves break in groups, so neighbouring frames are far from
independent. A bin is therefore cut into batches, whose means are nearly so, and the interval comes
from their spread.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

CONFIDENCE = 0.95
_SHORTEST_BATCH = 20.0  # seconds; several lifetimes of a whitecap
_FEWEST_BATCHES, _MOST_BATCHES = 3, 10
_RUNNING_SECONDS = 600  # A force is defined by the mean wind over ten minutes.


def clock_of(rows: pd.DataFrame) -> pd.Series:
    """Seconds since 1970 if any frame has a time, or else since the first frame."""
    if rows["time"].notna().any():
        return (rows["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return rows["seconds"].astype(float)


def _series_of(rows: pd.DataFrame) -> list[pd.Series]:
    """Frames on one clock: a camera's, or a file's if it is a video that counts from its start."""
    is_undated_video = rows["time"].isna() & rows["seconds"].notna()
    return [rows["camera"], rows["file"].where(is_undated_video, "")]


def running_mean(rows: pd.DataFrame, column: str) -> pd.Series:
    """For each frame with a value, the mean of its camera's values in the time around it."""
    means, clock = pd.Series(np.nan, rows.index), clock_of(rows)
    for _, own in clock[rows[column].notna()].dropna().sort_values().groupby(_series_of(rows)):
        sums = np.append(0, np.cumsum(rows[column][own.index]))
        first = np.searchsorted(own, own - _RUNNING_SECONDS / 2)
        last = np.searchsorted(own, own + _RUNNING_SECONDS / 2, "right")
        means[own.index] = (sums[last] - sums[first]) / (last - first)
    return means


def time_means(
    rows: pd.DataFrame, fractions: Sequence[str], others: Sequence[str], seconds: float
) -> pd.DataFrame:
    """A row per camera and bin. `fractions` get intervals; `others` are only averaged.

    `start` and `end` are on `clock_of`, and NaN for the one bin of frames that have no time.
    """
    rows = rows.assign(clock=clock_of(rows)).sort_values("clock", kind="stable")
    rows["start"] = rows["clock"] // seconds * seconds
    means = []
    for (start, camera, file), own in rows.groupby(
        [rows["start"], *_series_of(rows)], dropna=False
    ):
        clock = own["clock"].to_numpy()
        measured = own[list(fractions or others)].notna().any(axis=1).to_numpy()
        mean = {"start": start, "end": start + seconds, "camera": camera, "file": file}
        mean |= {"frames": int(measured.sum()), "frames_left_out": int((~measured).sum())}
        for name in fractions:
            values = own[name].to_numpy(float)
            known = ~np.isnan(values)
            estimate = mean_with_interval(values[known], clock[known])
            mean |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        means.append(mean | own[list(others)].astype(float).mean().to_dict() | _place(own))
    return pd.DataFrame(means)


def mean_with_interval(values: np.ndarray, clock: np.ndarray) -> tuple[float, float, float]:
    """For fractions in order of time. Without a clock, they are taken as separate looks."""
    if not len(values):
        return np.nan, np.nan, np.nan
    mean, starts = float(values.mean()), _batch_starts(clock)
    if len(starts) < _FEWEST_BATCHES or mean == 0:
        return mean, np.nan, np.nan
    count = len(starts)
    residuals = np.add.reduceat(values - mean, starts)
    error = np.sqrt(count / (count - 1) * (residuals**2).sum()) / len(values)
    # Coverage is positive and skewed, so the interval is even on a logarithmic scale.
    factor = float(np.exp(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error / mean))
    return mean, mean / factor, min(mean * factor, 1.0)


def _batch_starts(clock: np.ndarray) -> np.ndarray:
    if len(clock) < 2 or np.isnan(clock).any():
        return np.unique(np.arange(_MOST_BATCHES) * len(clock) // _MOST_BATCHES)
    span = clock[-1] - clock[0] + np.median(np.diff(clock))
    count = int(np.clip((span + 1e-3) // _SHORTEST_BATCH, 1, _MOST_BATCHES))
    batch = (clock - clock[0]) * count // max(span, _SHORTEST_BATCH)
    return np.unique(batch, return_index=True)[1]


def _place(rows: pd.DataFrame) -> dict[str, float]:
    """The middle frame's, since a mean of longitudes fails at the antimeridian."""
    places = rows[["lon", "lat"]].dropna()
    return places.iloc[len(places) // 2].to_dict() if len(places) else dict.fromkeys(places, np.nan)
