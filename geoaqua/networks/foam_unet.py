"""The shipped whitecap network: a small U-Net for detail, and an overview of the whole frame."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from geoaqua.networks.compact_unet import Residual
from geoaqua.networks.layers import convolution

# Keeps the logarithm from amplifying the noise of black pixels.
DARK_OFFSET = 0.04
# The surroundings of a pixel are 5 x 5 cells of 8 x 8 pixels.
CELL, CELLS_ACROSS = 8, 5
OVERVIEW_CELLS = 12
# The sun's path reaches this many cells of 16 x 16 pixels, down and across, around one with glint.
SUN_PATH_CELLS = 9, 7
BURNT_OUT = 0.88, 0.96  # of white: from not at all to surely


def light_and_colour(rgb: Tensor) -> Tensor:
    """Brightness, its ratio to the surroundings, and two hues, all as logarithms.

    Exposure then changes only the first, so foam at dusk looks as it does at noon.
    """
    red, green, blue = torch.log(rgb.float().clamp(0, 1) + DARK_OFFSET).split(1, dim=1)
    level = (red + green + blue) / 3
    cells = level.unflatten(2, (-1, CELL)).mean(3).unflatten(3, (-1, CELL)).mean(4)
    around = functional.avg_pool2d(
        cells, CELLS_ACROSS, stride=1, padding=CELLS_ACROSS // 2, count_include_pad=False
    )
    around = functional.interpolate(around, scale_factor=float(CELL), mode="bilinear")
    return torch.cat([level + 1, 4 * (level - around), 2 * (red - green), 2 * (blue - green)], 1)


class Overview(nn.Module):
    """Reads a fixed grid of cells across the frame, so its reach is the frame at any size.

    Smooth sky and smooth water look alike from close by. What tells them apart, the horizon,
    may be a hundred pixels away in one camera and a thousand in another.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.look = nn.Sequential(convolution(channels, width, 4, stride=2), Residual(width))
        self.whole = nn.Conv2d(width, width, 1)
        self.tell = nn.Sequential(Residual(width), convolution(width, channels, 1, activate=False))

    def forward(self, features: Tensor) -> Tensor:
        cells = self.look(functional.interpolate(features, OVERVIEW_CELLS, mode="bilinear"))
        cells = self.tell(cells + self.whole(cells.mean((2, 3), keepdim=True)))
        return features + functional.interpolate(cells, features.shape[2:], mode="bilinear")


def widen_glint(logits: Tensor, rgb: Tensor, glint: int, least_share: float) -> Tensor:
    """Give the class `glint` all sea and foam near a cell that has over `least_share` of it.

    At the edge of the sun's path, single sparks cannot be told from foam. Leaving out the water
    between them too keeps coverage unbiased. Where nothing is burnt out, nothing is glint.
    `logits` hold four planes a class, for 2 x 2 pixels.
    """

    def enlarged(cells: Tensor) -> Tensor:
        return functional.interpolate(cells, scale_factor=8.0, mode="bilinear").to(logits.dtype)

    brightest = rgb.float().amax(1, keepdim=True).unflatten(2, (-1, 16)).amax(3)
    brightest = functional.max_pool2d(brightest.unflatten(3, (-1, 16)).amax(4), 3, 1, 1)
    burnt = ((brightest - BURNT_OUT[0]) / (BURNT_OUT[1] - BURNT_OUT[0])).clamp(0, 1)
    share = functional.avg_pool2d(logits[:, ::4, ::2, ::2].float().softmax(1)[:, glint, None], 4)
    reach = [cells // 2 for cells in SUN_PATH_CELLS]
    near = functional.max_pool2d(share * burnt, SUN_PATH_CELLS, 1, reach).clamp(min=1e-4)
    lead = enlarged(4 * (near / least_share).log()).clamp(max=0.5)
    planes = list(logits.split(4, dim=1))
    water = torch.maximum(planes[0], planes[1]) + lead
    planes[glint] = torch.maximum(planes[glint] - enlarged(10 * (1 - burnt)), water)
    return torch.cat(planes, dim=1)


class FoamUnet(nn.Module):
    """Takes RGB from 0 to 1. Level i has `widths[i]` channels at stride 2 ** (i + 1).

    The first two classes are sea and foam. With the number of a `glint` class, that class is
    widened wherever the network is used, though not while it learns.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        classes: int,
        widths: Sequence[int] = (16, 32, 48, 64),
        blocks: Sequence[int] = (0, 0, 1, 1),
        overview: int = 64,
        glint: int | None = None,
        least_glint: float = 0.1,
    ) -> None:
        super().__init__()
        if in_channels != 3:
            raise ValueError("it takes the bands red, green and blue, with no normalization")
        self.glint, self.least_glint = glint, least_glint
        self.down = nn.ModuleList(
            nn.Sequential(
                convolution(inputs, width, 3 if level else 4, stride=2),
                *(Residual(width) for _ in range(count)),
            )
            for level, (inputs, width, count) in enumerate(
                zip([4, *widths[:-1]], widths, blocks, strict=True)
            )
        )
        self.overview = nn.Sequential(
            Overview(widths[-1], overview), convolution(widths[-1], widths[-1])
        )
        upwards = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(
            convolution(coarse, fine, 1, activate=False) for coarse, fine in upwards
        )
        self.merge = nn.ModuleList(convolution(fine, fine) for _, fine in upwards)
        self.head = nn.Conv2d(widths[0], 4 * classes, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        features = light_and_colour(rgb).contiguous(memory_format=torch.channels_last)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        features = self.overview(features)
        for narrow, merge, skip in zip(self.narrow, self.merge, reversed(skips[:-1]), strict=True):
            features = merge(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
        logits = self.head(features)
        if self.glint is not None and not self.training:
            logits = widen_glint(logits, rgb, self.glint, self.least_glint)
        return functional.pixel_shuffle(logits, 2)
