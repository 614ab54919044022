"""Small videos, cameras and rendered seas for tests."""

from fractions import Fraction

import av
import cv2
import numpy as np
import yaml

import geoaqua

LENS = {"size": [320, 240], "focal_px": [300, 300]}
# On the zone's central meridian, where grid north is true north.
PLACED = LENS | {
    "crs": "EPSG:32631",
    "position": [500_000, 5_000_000, 20],
    "azimuth": 90,
    "tilt": 45,
}


def write_video(path, frames, stamps=None, *, codec="libx264", rate=10, gop=10, turn=0, **settings):
    """`stamps` are milliseconds."""
    with av.open(str(path), "w") as container:
        container.metadata.update(settings.pop("tags", {}))
        stream = container.add_stream(codec, rate, options=settings.pop("options", {}))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.gop_size = settings.pop("pix_fmt", "yuv420p"), gop
        stream.codec_context.time_base = Fraction(1, 1000 if stamps else rate)
        if turn:
            stream.set_display_rotation(turn)
        for number, pixels in enumerate(frames):
            layout = "rgb24" if pixels.dtype == np.uint8 else "rgb48le"
            frame = av.VideoFrame.from_ndarray(pixels, layout)
            frame.pts, frame.time_base = (
                stamps[number] if stamps else number,
                stream.codec_context.time_base,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def counting_frames(count, shape=(48, 64)):
    """Frame n has a bar n % 60 pixels from the left, over a fixed texture."""
    texture = np.random.default_rng(0).integers(0, 60, (*shape, 1), np.uint8).repeat(3, axis=2)
    frames = [texture.copy() for _ in range(count)]
    for number, frame in enumerate(frames):
        frame[:, number % 60 : number % 60 + 2] = 255
    return frames


def shown_number(red):
    return int((np.asarray(red).mean(axis=0) > 0.6).argmax())


def write_camera(path, **keys):
    path.write_text(yaml.safe_dump(keys))
    return path


def plain_axes(azimuth, tilt, swing):
    """The rotation as the field's convention states it, written out."""
    a, t, s = np.radians([azimuth, tilt, swing])
    forward = np.array([np.sin(t) * np.sin(a), np.sin(t) * np.cos(a), -np.cos(t)])
    right = np.array([np.cos(a), -np.sin(a), 0])
    down = np.cross(forward, right)
    return np.array(
        [np.cos(s) * right - np.sin(s) * down, np.sin(s) * right + np.cos(s) * down, forward]
    )


def opencv_pixels(points, centre, angles, focal, center, distortion=(0, 0, 0, 0)):
    matrix = np.array([[focal[0], 0, center[0]], [0, focal[1], center[1]], [0, 0, 1.0]])
    seen = (np.asarray(points, float) - centre) @ plain_axes(*angles).T
    still = np.zeros(3)
    return cv2.projectPoints(seen, still, still, matrix, np.array(distortion, float))[0][:, 0]


def rendered_sea(size, focal, height, angles, discs=(), distortion=(0.0, 0, 0, 0)):
    """White discs (east, north, radius) on a flat sea under a grey sky, traced by OpenCV alone."""
    matrix = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1).reshape(-1, 1, 2).astype(float)
    plane = cv2.undistortPoints(pixels, matrix, np.array(distortion, float))[:, 0]
    east, north, up = (np.column_stack([plane, np.ones(len(plane))]) @ plain_axes(*angles)).T
    steps = np.where(up < 0, -height / np.minimum(up, -1e-12), np.nan)
    grey = np.where(up < 0, np.random.default_rng(0).integers(30, 50, len(up)), 200)
    for x, y, radius in discs:
        grey[np.hypot(east * steps - x, north * steps - y) < radius] = 255
    return grey.reshape(size[1], size[0], 1).repeat(3, axis=2).astype(np.uint8)


def foam_model(name="foam", classes=("sea", "whitecap"), **card):
    """What is brighter than 0.6 is foam, as the grey sky would be."""
    card = {"window": 256, "stride": 256, "bands": ["red"]} | card
    return geoaqua.Model.from_function(
        lambda windows: 20 * (windows[:, :1] - 0.6), name=name, classes=classes, **card
    )


def sea_model(name="whitecap", **card):
    """Takes frames whole: what is red is a ship, and what else is bright is foam."""

    def logits(frames):
        red, green = frames[:, 0], frames[:, 1]
        return np.stack([0 * red, 20 * (green - 0.6), 60 * (red - green - 0.2)], axis=1)

    card = {"classes": ["sea", "whitecap", "ship"], "not_sea": ["ship"], "feed": "whole"} | card
    return geoaqua.Model.from_function(logits, name=name, bands=["red", "green", "blue"], **card)
