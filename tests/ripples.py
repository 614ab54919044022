"""Pictures in a folder per class, which any network can tell apart."""

import cv2
import numpy as np
from PIL import Image


def write_textures(folder, names, videos=("a", "b", "c"), frames=2, seed=0):
    """Each class has coarser ripples than the one before."""
    rng = np.random.default_rng(seed)
    for rank, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for video, frame in ((video, frame) for video in videos for frame in range(frames)):
            ripples = cv2.GaussianBlur(rng.normal(size=(64, 64)), (0, 0), 0.5 * 3**rank)
            picture = (120 + 30 * ripples / ripples.std()).clip(0, 255).astype(np.uint8)
            Image.fromarray(picture).save(folder / name / f"{video}{rank}_FA_{frame}.png")
    return folder
