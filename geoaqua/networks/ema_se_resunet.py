"""EMA-SE-ResUNet, the network of the whitecap paper, and its three ablations.

The layout is the one that reproduces the paper's parameter counts.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet50

SKIP_WIDTHS = (1024, 512, 256, 64)
DECODER_WIDTHS = (512, 256, 128, 64)


class MultiScaleAttention(nn.Module):
    """EMA: within each group of channels, two branches weigh each other's pixels."""

    def __init__(self, channels: int, groups: int = 32) -> None:
        super().__init__()
        self.width = channels // groups
        self.along_axes = nn.Conv2d(self.width, self.width, 1)
        self.norm = nn.GroupNorm(self.width, self.width)
        self.nearby = nn.Conv2d(self.width, self.width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        groups = features.reshape(-1, self.width, *features.shape[2:])
        rows = self.along_axes(groups.mean(3, keepdim=True)).sigmoid()
        columns = self.along_axes(groups.mean(2, keepdim=True)).sigmoid()
        gated, nearby = self.norm(groups * rows * columns), self.nearby(groups)
        weights = _pooled_by(gated, nearby) + _pooled_by(nearby, gated)
        return (groups * weights.sigmoid()).reshape(features.shape)


def _pooled_by(query: Tensor, features: Tensor) -> Tensor:
    """One plane: the channels of `features`, weighted by the softmax of the means of `query`."""
    return (query.mean((2, 3), keepdim=True).softmax(1) * features).sum(1, keepdim=True)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // reduction, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(channels // reduction, channels, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3)))[:, :, None, None]


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    first, second = (nn.Conv2d(width, outputs, 3, padding=1) for width in (inputs, outputs))
    for layer in (first, second):
        # With no normalisation between them, torch's default would let the signal die away.
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="bilinear", align_corners=True)


class EmaSeResUnet(nn.Module):
    """A U-Net on ResNet-50. With neither `ema` nor `se` it is the paper's plain ResUNet."""

    def __init__(
        self, *, in_channels: int, classes: int, ema: bool = True, se: bool = True
    ) -> None:
        super().__init__()
        resnet = resnet50()
        first = nn.Conv2d(in_channels, 64, 7, stride=2, padding=3, bias=False)
        self.encoder = nn.ModuleList(
            [
                nn.Sequential(first, resnet.bn1, resnet.relu),
                nn.Sequential(resnet.maxpool, resnet.layer1),
                resnet.layer2,
                resnet.layer3,
                resnet.layer4,
            ]
        )
        for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4) if ema else ():
            shortcut = stage[0].downsample
            shortcut.append(MultiScaleAttention(shortcut[0].out_channels))
        self.decoder = nn.ModuleList(
            nn.Sequential(
                SqueezeExcitation(below + skip) if se else nn.Identity(),
                _two_convolutions(below + skip, width),
            )
            for below, skip, width in zip(
                (2048, *DECODER_WIDTHS[:-1]), SKIP_WIDTHS, DECODER_WIDTHS, strict=True
            )
        )
        self.refine = _two_convolutions(64, 64)
        self.head = nn.Conv2d(64, classes, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for step, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            features = step(torch.cat([skip, _doubled(features)], dim=1))
        return self.head(self.refine(_doubled(features)))
