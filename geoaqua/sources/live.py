"""Live streams and capture devices, of which a slow consumer gets the newest frame."""

import re
import sys
import threading
import time
from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from itertools import dropwhile
from typing import NamedTuple

import av
import numpy as np

from geoaqua.camera.rig import Rig
from geoaqua.core.errors import InputError, redact
from geoaqua.core.times import as_duration, in_utc
from geoaqua.sources.footage import Footage, untagged_rows
from geoaqua.sources.timing import Timing
from geoaqua.sources.video import Upright, checked_frames

_LIVE = re.compile(r"(rtsps?|rtmps?|rtp|srt|udp|tcp|https?)://|device:|/dev/video\d", re.IGNORECASE)
_CAPTURE_FORMATS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
_SILENCE_SECONDS = 15.0


class LiveFrame(NamedTuple):
    number: int  # Dropped frames count too.
    time: np.datetime64  # when it arrived, by this computer's clock
    seconds: float
    image: np.ndarray | None  # None if damaged


def is_live(source: object) -> bool:
    return _LIVE.match(str(source)) is not None


def live_name(source: str) -> str:
    """The address without its password, and the time, so that no run replaces another."""
    address = re.sub(r"\W+", "_", redact(source).rpartition("://")[2]).strip("_")
    return f"{address[:60]}_{datetime.now(UTC):%Y%m%dT%H%M%SZ}"


class LiveStream:
    """One thread decodes everything as it comes. Iterating gives the newest frame each time."""

    def __init__(self, source: str) -> None:
        self.failure: str | None = None  # why it ended, unless it was closed at either end
        self.received = 0
        self._container = _open(source)
        self._arrived = threading.Condition()
        self._newest: tuple[int, float, av.VideoFrame | None] | None = None
        self._is_over = False

    def __iter__(self) -> Iterator[LiveFrame]:
        upright, first = Upright(), None
        started, clock = time.monotonic(), in_utc(datetime.now(UTC), None)
        threading.Thread(target=self._receive, daemon=True).start()
        try:
            while True:
                with self._arrived:
                    # In short waits, which Ctrl-C can end on Windows too.
                    while not self._arrived.wait_for(lambda: self._newest or self._is_over, 0.2):
                        pass
                    newest, self._newest = self._newest, None
                if newest is None:
                    return
                number, arrival, frame = newest
                first = first or arrival
                since: np.timedelta64 = as_duration(arrival - started)[()]
                moment = (clock + since).astype("M8[ms]").astype("M8[ns]")
                image = upright(frame) if frame else None
                yield LiveFrame(number, moment, round(arrival - first, 3), image)
        finally:
            self._is_over = True

    def _receive(self) -> None:
        try:
            with self._container as container:
                stream = container.streams.video[0]
                # Joining between two keyframes is not damage.
                packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
                for frame, is_sound in checked_frames(stream, packets):
                    with self._arrived:
                        self._newest = self.received, time.monotonic(), frame if is_sound else None
                        self.received += 1
                        self._arrived.notify()
                    if self._is_over:
                        break
        except av.FFmpegError as error:
            self.failure = error.strerror
        finally:
            with self._arrived:
                self._is_over = True
                self._arrived.notify()


def live_footage(
    stream: LiveStream, name: str, timing: Timing, rig: Rig
) -> Generator[tuple[Footage, np.ndarray | None], None, None]:
    """Each wanted frame as footage of its own, with its pixels."""
    last_step = None
    for frame in stream:
        before_start, before_end = (
            None
            if limit is None
            else (frame.seconds if isinstance(limit, float) else frame.time) < limit
            for limit in (timing.start, timing.end)
        )
        if before_end is not None and not before_end:
            return
        step = (
            timing.step_of(frame.seconds)
            if timing.every_seconds
            else frame.number // timing.every_frames
        )
        # A damaged frame has no size, from which the first one's geometry would follow.
        if before_start or step == last_step or (frame.image is None and last_step is None):
            continue
        last_step = step
        height, width = (0, 0) if frame.image is None else frame.image.shape[:2]
        columns = {"frame": [frame.number], "time": [frame.time], "seconds": [frame.seconds]}
        rows = untagged_rows(name, (width, height), view="", **columns)
        yield Footage.posed({}, rows, rig, []), frame.image


def _open(source: str) -> av.container.InputContainer:
    address, layout = source, None
    if "://" not in source:
        address, layout = source.removeprefix("device:"), _CAPTURE_FORMATS.get(sys.platform)
        if layout == "dshow":
            address = f"video={address}"
        elif layout == "v4l2" and address.isdigit():
            address = f"/dev/video{address}"
    # TCP loses no packets, and a short look at the stream leaves no backlog to start with.
    options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
    try:
        container = av.open(
            address, "r", layout, container_options=options, timeout=_SILENCE_SECONDS
        )
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"{source}: cannot be opened ({cause}). Check the address and the camera."
        ) from error
    is_file = source.lower().startswith("http") and container.duration
    if is_file or not container.streams.video:
        container.close()
        cause = "is a recording, not a live stream. Download it" if is_file else "sends no video"
        raise InputError(f"{source}: {cause}.")
    return container
