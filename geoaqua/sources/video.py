"""Video files: an index of their frames, and the decoding of any run of them."""

import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from geoaqua.camera.camera import MAX_SIDE
from geoaqua.core.errors import InputError

VIDEO_SUFFIXES = {
    *(".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".3gp"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".h264", ".h265", ".mjpeg"),
}
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time")
_TRIES_FOR_A_FIRST_FRAME = 600

_Numbered = tuple[int, av.VideoFrame | None]


class Upright:
    """Turns decoded frames into rows x columns x RGB, as a player would show them."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame, size: tuple[int, int] | None = None) -> np.ndarray:
        turns = round(frame.rotation / 90) % 4
        width, height = (size[::-1] if turns % 2 else size) if size else (None, None)
        layout = "rgb48le" if frame.format.components[0].bits > 8 else "rgb24"
        pixels = self._converter.reformat(frame, width, height, layout, threads=1).to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, turns))


def checked_frames(
    stream: av.VideoStream, packets: Iterable[av.Packet]
) -> Iterator[tuple[av.VideoFrame | None, bool]]:
    """Each frame, or None for a lost one, and whether it is sound. Damage lasts to a keyframe."""
    # Fail on a damaged frame rather than paint over it, and on one thread, so at that very frame.
    if not stream.codec_context.is_open:
        stream.codec_context.options = {"err_detect": "explode"}
        stream.codec_context.thread_count = 1
    is_broken = is_painted_over = False
    spoilt = set()  # by time stamp, since frames come out in another order
    for packet in packets:
        is_broken = (is_broken and not packet.is_keyframe) or packet.is_corrupt
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            frames, is_broken = [], True
            yield None, False
        if is_broken:
            spoilt.add(packet.pts)
        for frame in frames:
            is_painted_over = (is_painted_over and not frame.key_frame) or frame.is_corrupt
            is_spoilt = is_broken if frame.pts is None else frame.pts in spoilt
            spoilt.discard(frame.pts)
            yield frame, not (is_spoilt or is_painted_over)


@dataclass(frozen=True)
class Video:
    path: Path
    size: tuple[int, int]  # upright
    created: datetime | None
    # For each frame in the order shown: seconds from the first, and its time stamp in the file.
    seconds: np.ndarray
    stamps: np.ndarray | None  # None where they are absent or repeat, so that it cannot seek
    keyframes: np.ndarray
    promised: int  # frames, by the header

    @classmethod
    def open(cls, path: Path) -> Self:
        """Reads through the packets, and decodes only the first frame."""
        stamps, is_key, first, discarded = array("d"), array("b"), None, 0
        with _opened(path) as (container, stream):
            for packet in _packets(container, stream):
                if first is None and len(stamps) < _TRIES_FOR_A_FIRST_FRAME:
                    with suppress(av.FFmpegError):
                        first = next(iter(stream.decode(packet)), None)
                # An edit list hides the frames that a cut needs only to decode the others.
                discarded += packet.is_discard
                if packet.size and not packet.is_discard:
                    stamps.append(np.nan if packet.pts is None else packet.pts)
                    is_key.append(packet.is_keyframe)
            if first is None:
                raise InputError(f"{path}: none of its frames can be decoded. Copy it again.")
            if max(first.width, first.height) > MAX_SIDE:
                raise InputError(f"{path}: its frames are over the limit of {MAX_SIDE} pixels.")
            height, width = Upright()(first).shape[:2]
            tick, rate = float(stream.time_base or 1), float(stream.guessed_rate or 25)
            tags, promised = stream.metadata | container.metadata, stream.frames - discarded
            # These formats store few or no time stamps, and those that FFmpeg guesses are unsound.
            is_avi_out_of_order = (
                container.format.name == "avi" and stream.codec_context.has_b_frames
            )
            is_timed = container.format.name != "mpeg" and not is_avi_out_of_order
        order = np.argsort(stamps)
        shown = np.array(stamps)[order]
        if not (is_timed and (np.diff(shown) > 0).all() and np.isfinite(shown).all()):
            seconds = np.arange(len(shown)) / rate
            return cls(
                path, (width, height), _created(tags), seconds, None, np.zeros(1, int), promised
            )
        keyframes = np.union1d([0], np.flatnonzero(np.array(is_key)[order]))
        seconds = (shown - shown[0]) * tick
        return cls(
            path,
            (width, height),
            _created(tags),
            seconds,
            shown.astype(np.int64),
            keyframes,
            promised,
        )

    def read(self, numbers: Sequence[int]) -> Iterator[np.ndarray | None]:
        """The frames of these rising numbers; None for a damaged one."""
        upright = Upright()
        decoded: Iterator[_Numbered] = iter(())
        number, frame, first_group, last_group = -1, None, -2, -2
        groups = np.searchsorted(self.keyframes, numbers, "right") - 1
        with ExitStack() as closing:
            # Opening reads the whole index, so doing it for each seek would cost length squared.
            opened = cache(lambda: closing.enter_context(_opened(self.path)))

            def decode_from(group: int) -> Iterator[_Numbered]:
                if group == 0:  # Not every format can seek back to its very start.
                    opened.cache_clear()
                return self._decode(*opened(), group)

            for wanted, group in zip(numbers, groups.tolist(), strict=True):
                # Frames more than a keyframe apart are quicker to seek than to decode up to.
                if group > last_group + 1:
                    decoded, first_group = decode_from(group), group
                if number < wanted:
                    number, frame = _reach(decoded, wanted)
                if (frame is None or number > wanted) and group == first_group > 0:
                    # In an open group, sound frames refer to those before their keyframe.
                    decoded, first_group = decode_from(group - 1), group - 1
                    number, frame = _reach(decoded, wanted)
                last_group = group
                yield upright(frame, self.size) if frame and number == wanted else None

    def _decode(
        self, container: InputContainer, stream: av.VideoStream, group: int
    ) -> Iterator[_Numbered]:
        """Numbered frames from a keyframe on."""
        stamps, packets = self.stamps, _packets(container, stream)
        if stamps is not None and group > 0:
            # From the keyframe before, since some formats seek only roughly.
            before, first = stamps[self.keyframes[[group - 1, group]]].tolist()
            container.seek(before, stream=stream)
            packets = dropwhile(lambda p: not p.is_keyframe or (p.pts or 0) < first, packets)
        for count, (frame, is_sound) in enumerate(checked_frames(stream, packets)):
            if stamps is None:
                yield count, frame if is_sound else None
            elif frame and frame.pts is not None:
                yield int(stamps.searchsorted(frame.pts)), frame if is_sound else None


def _reach(decoded: Iterator[_Numbered], wanted: int) -> _Numbered:
    return next((entry for entry in decoded if entry[0] >= wanted), (sys.maxsize, None))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        # A playlist under a video's name must not send the reader to other places.
        options = {"protocol_whitelist": "file"}
        container = av.open(f"file:{path}", container_options=options)
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"{path}: cannot be opened as a video or a photo ({error.strerror}). "
            "Check the path, and that the recording was finished."
        ) from error
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{path}: has no video in it that can be decoded.")
        yield container, stream


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """As far as the file can be read, and then an empty one, which drains the decoder."""
    try:
        yield from container.demux(stream)
    except av.FFmpegError:
        yield av.Packet()


def _created(tags: dict[str, str]) -> datetime | None:
    for name in _TIME_TAGS:
        with suppress(KeyError, ValueError):
            moment = datetime.fromisoformat(tags[name])
            if 1980 < moment.year < 2200:  # A clock that was never set says 1904 or 1970.
                return moment
    return None
