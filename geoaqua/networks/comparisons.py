"""The whitecap paper's comparison networks that segmentation-models-pytorch lacks."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from geoaqua.networks.layers import convolution


class ClassicUnet(nn.Module):
    """The original U-Net, with padding and batch normalisation."""

    def __init__(self, *, in_channels: int, classes: int, width: int = 64) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(5)]

        def pair(inputs: int, outputs: int) -> nn.Sequential:
            return nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs))

        self.down = nn.ModuleList(map(pair, [in_channels, *widths[:-1]], widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(pair(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            features = level(functional.max_pool2d(features, 2) if skips else features)
            skips.append(features)
        for widen, merge, skip in zip(self.widen, self.merge, reversed(skips[:-1]), strict=True):
            features = merge(torch.cat([skip, widen(features)], dim=1))
        return self.head(features)


class HrNet(nn.Module):
    """HRNetV2: timm's four parallel branches, joined at the finest one's stride of 4."""

    def __init__(self, *, in_channels: int, classes: int, variant: str = "hrnet_w48") -> None:
        super().__init__()
        self.branches = timm.create_model(
            variant,
            in_chans=in_channels,
            features_only=True,
            feature_location="",
            out_indices=(1, 2, 3, 4),
        )
        width = sum(self.branches.feature_info.channels())  # type: ignore[operator, union-attr]
        self.head = nn.Sequential(convolution(width, width, 1), nn.Conv2d(width, classes, 1))

    def forward(self, image: Tensor) -> Tensor:
        finest, *others = self.branches(image)
        others = [functional.interpolate(x, finest.shape[2:], mode="bilinear") for x in others]
        logits = self.head(torch.cat([finest, *others], dim=1))
        return functional.interpolate(logits, scale_factor=4.0, mode="bilinear")
