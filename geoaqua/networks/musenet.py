"""MUSeNet, its three forerunners and the cut GoogLeNets.

After "A Novel Deep Learning Model for Sea State Classification Using Visual-Range Sea Images".
The inception blocks are a reconstruction from the paper's prose and its count of parameters.
"""

import torch
from torch import Tensor, nn
from torchvision.models import GoogLeNet_Weights, googlenet
from torchvision.models.googlenet import BasicConv2d

_STEM = ("conv1", "maxpool1", "conv2", "conv3", "maxpool2")
_STEM_CHANNELS = 192
# For a GoogLeNet cut to 1, 2 and 3 blocks: the layers that it gains, and its last width.
_CUTS = ((("inception3a",), 256), (("inception3b",), 480), (("maxpool3", "inception4a"), 512))

_POOL = 0
# The kernel and the filters of each branch, for the paper's Models 1 to 4.
_WIDENED = ((1, 8), (_POOL, 16), (3, 32), (5, 64), (3, 128))
_BRANCHES = {
    1: ((1, 16), (_POOL, 32), (5, 64), (3, 128)),
    2: _WIDENED,
    3: (*_WIDENED, (7, 256)),
    4: (*_WIDENED, (7, 256)),
}


class _Classifier(nn.Module):
    """GoogLeNet's first layers, any further block, global pooling and a linear head."""

    def __init__(
        self, kept: list[str], added: list[nn.Module], width: int, classes: int, pretrained: bool
    ) -> None:
        super().__init__()
        weights = GoogLeNet_Weights.IMAGENET1K_V1 if pretrained else None
        whole = googlenet(weights=weights, init_weights=False, progress=False)
        self.features = nn.Sequential(*(getattr(whole, name) for name in kept), *added)
        self.head = nn.Linear(width, classes)

    def forward(self, pictures: Tensor) -> Tensor:
        # GoogLeNet's weights were trained on values from -1 to 1.
        return self.head(self.features(2 * pictures - 1).mean((2, 3)))


class CutGoogLeNet(_Classifier):
    """The paper's 1-IB, 2-IB and 3-IB."""

    def __init__(self, classes: int, pretrained: bool = False, blocks: int = 1) -> None:
        if blocks not in (1, 2, 3):
            raise ValueError("blocks is 1, 2 or 3")
        kept = [*_STEM, *(name for names, _ in _CUTS[:blocks] for name in names)]
        super().__init__(kept, [], _CUTS[blocks - 1][1], classes, pretrained)


class MuseNet(_Classifier):
    """`design` is the number of the paper's model; 4 is MUSeNet, and alone has dropout."""

    def __init__(
        self, classes: int, pretrained: bool = False, design: int = 4, dropout: float = 0.4
    ) -> None:
        if design not in _BRANCHES:
            raise ValueError("design is 1, 2, 3 or 4")
        block = _Inception(_BRANCHES[design], dropout if design == 4 else 0)
        width = sum(filters for _, filters in _BRANCHES[design])
        super().__init__(list(_STEM), [block], width, classes, pretrained)


class _Inception(nn.Module):
    def __init__(self, branches: tuple[tuple[int, int], ...], dropout: float) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_branch(kernel, filters) for kernel, filters in branches)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor) -> Tensor:
        return self.dropout(torch.cat([branch(features) for branch in self.branches], dim=1))


def _branch(kernel: int, filters: int) -> nn.Module:
    if kernel == 1:
        return BasicConv2d(_STEM_CHANNELS, filters, kernel_size=1)
    if kernel == _POOL:
        return nn.Sequential(nn.MaxPool2d(3, stride=1, padding=1), _branch(1, filters))
    wide = BasicConv2d(filters // 2, filters, kernel_size=kernel, padding=kernel // 2)
    return nn.Sequential(_branch(1, filters // 2), wide)
