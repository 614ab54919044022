"""When frames were taken, and which of them are wanted."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd

from geoaqua.core.errors import InputError
from geoaqua.core.times import (
    NO_TIME,
    as_duration,
    in_utc,
    parse_moment,
    parse_seconds,
    parse_zone,
)

Typed = str | float | datetime | None


@dataclass(frozen=True)
class Timing:
    zone: tzinfo | None = None
    clock_offset: float = 0.0
    start_time: np.datetime64 | None = None
    every_seconds: float = 0.0
    every_frames: int = 1
    # Each is a moment, or seconds from the first frame.
    start: np.datetime64 | float | None = None
    end: np.datetime64 | float | None = None

    @classmethod
    def of(
        cls,
        every: str | float | None = None,
        start: Typed = None,
        end: Typed = None,
        time_zone: str | None = None,
        clock_offset: str | float = 0,
        start_time: Typed = None,
    ) -> Self:
        """From the options as they are typed."""
        zone = parse_zone(time_zone)

        def bound(typed: Typed, option: str) -> np.datetime64 | float | None:
            if typed is None:
                return None
            if re.match(r"\s*(\d{4}-|\d{8}T)", str(typed)):
                return in_utc(parse_moment(str(typed), option), zone)
            return parse_seconds(str(typed), option)

        counted = re.fullmatch(r"(\d{1,9}) ?f(rames?)?", str(every).strip().lower())
        seconds = 0.0 if counted or every is None else parse_seconds(every, "every")
        if every is not None and (int(counted[1]) if counted else seconds) <= 0:
            raise InputError(f"every {every}: give a step above zero, such as 2s or 10frames.")
        first = in_utc(parse_moment(str(start_time), "start-time"), zone) if start_time else None
        return cls(
            zone,
            parse_seconds(clock_offset, "clock-offset"),
            first,
            seconds,
            int(counted[1]) if counted else 1,
            bound(start, "start"),
            bound(end, "end"),
        )

    def true_time(self, by_camera: datetime | None) -> np.datetime64:
        if by_camera is None:
            return NO_TIME
        offset: np.timedelta64 = as_duration(self.clock_offset)[()]
        return in_utc(by_camera, self.zone) + offset

    def chosen(self, frames: pd.DataFrame, cameras: pd.Series, source: str) -> pd.DataFrame:
        """The rows in range, thinned for each camera on its own."""
        keep = pd.Series(True, frames.index)
        for limit, is_start in ((self.start, True), (self.end, False)):
            if limit is not None:
                values = self._column(frames, isinstance(limit, float), source)
                keep &= values >= limit if is_start else values < limit
        frames, cameras = frames[keep], cameras[keep]
        if frames.empty:
            raise InputError(f"{source}: no frame lies between --start and --end. Widen them.")
        if self.every_seconds:
            seconds = self._column(frames, True, source)
            steps = self.step_of(seconds - seconds.groupby(cameras).transform("min"))
            return frames[~pd.concat([cameras, steps], axis=1).duplicated() & steps.notna()]
        return frames[frames.groupby(cameras).cumcount() % self.every_frames == 0]

    def step_of(self, seconds: Any) -> Any:
        # Time stamps are rounded, often to milliseconds.
        return (seconds + 0.001) // self.every_seconds

    @staticmethod
    def _column(frames: pd.DataFrame, in_seconds: bool, source: str) -> pd.Series:
        values = frames["seconds" if in_seconds else "time"]
        if values.isna().all():
            fix = (
                "Count frames: --every 10frames" if in_seconds else "Give --start-time, or seconds"
            )
            raise InputError(f"{source}: its frames have no times to choose by. {fix}.")
        return values
