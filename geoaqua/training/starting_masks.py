"""`label`: frames with a model's masks, to be corrected and then trained or scored on."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from geoaqua.camera.camera import camera_of
from geoaqua.camera.rig import Rig
from geoaqua.core.classes import WHITECAP
from geoaqua.core.errors import InputError
from geoaqua.core.files import atomic_path
from geoaqua.sources.footage import Footage, PathLike, frame_files, recordings
from geoaqua.sources.inputs import distinct_names
from geoaqua.sources.photos import Photo
from geoaqua.sources.timing import Timing, Typed
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import ModelLike, PixelStage

DEFAULT_COUNT = 20


@dataclass
class StartingMasks:
    """The names of the frames, by what became of them."""

    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Their masks were there already, and may hold corrections."""
    damaged: list[str] = field(default_factory=list)


def label(
    inputs: PathLike | Sequence[PathLike],
    output: str | os.PathLike[str],
    model: ModelLike = WHITECAP,
    *,
    count: int | None = None,
    every: str | float | None = None,
    start: Typed = None,
    end: Typed = None,
    scale: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> StartingMasks:
    """Write frames to `output`/images, and the model's classes as colours to `output`/masks.

    From each video or folder of photos, `count` frames are taken at even steps: 20, unless
    `every` chooses them. A mask that is already there is replaced only with `overwrite`.
    """
    if count is not None and count < 1:
        raise InputError(f"--count {count}: ask for at least one frame.")
    timing, output = Timing.of(every, start, end, None, 0, None), Path(output).expanduser()
    rig, most = Rig(camera_of(None), None, None), count or (None if every else DEFAULT_COUNT)
    chosen = {
        name: _thinned(Footage.open(files, timing, rig), most)
        for name, files in recordings(frame_files(inputs)).items()
    }
    total = sum(len(footage.frames) for footage in chosen.values())
    pixel_stage = PixelStage.of(model, device=device)
    card = pixel_stage.model.card
    if card.is_tile_model:
        raise InputError(f"model {card.name}: it gives no masks. Choose a pixel model.")
    stage = FrameStage.of(pixel_stage, total, scale)
    colours = np.array([(0, 0, 0), *(entry.rgb for entry in card.classes[1:])], np.uint8)

    masks, done = StartingMasks(), 0
    for recording, footage in chosen.items():
        for name, image in zip(_names(recording, footage), footage.images(), strict=True):
            image_file, mask_file = (output / part / f"{name}.png" for part in ("images", "masks"))
            if image is None:
                masks.damaged.append(name)
            elif mask_file.exists() and not overwrite:
                masks.kept.append(name)
            else:
                _write_png(image_file, image)
                _write_png(mask_file, colours[stage(image, np.ones(image.shape[:2], bool)).classes])
                masks.written.append(name)
            done += 1
            if progress:
                progress(done, total)
    return masks


def _thinned(footage: Footage, count: int | None) -> Footage:
    frames = footage.frames
    if count is None or count >= len(frames):
        return footage
    rows = ((np.arange(count) + 0.5) * len(frames) / count).astype(int)
    return replace(footage, frames=frames.iloc[rows])


def _names(recording: str, footage: Footage) -> list[str]:
    if isinstance(next(iter(footage.clips.values())), Photo):
        stems = dict(zip(footage.clips, distinct_names(list(footage.clips)), strict=True))
        return [f"{recording}_{stems[path]}" for path in footage.frames["path"]]
    return [f"{recording}_{number:06}" for number in footage.frames["frame"]]


def _write_png(path: Path, rgb: np.ndarray) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())
