"""Networks that give one answer for a picture: the shipped sea-state network, and timm's."""

import timm
import torch
from torch import Tensor, nn

from geoaqua.networks.musenet import CutGoogLeNet, MuseNet

# Even the smoothest water is taken to vary by this much, so that noise is not amplified.
LEAST_VARIATION = 0.01


class TimmClassifier(nn.Module):
    """Any of timm's classifiers, with the normalisation that its weights were trained with."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, classes: int, pretrained: bool = False, encoder_name: str = "resnet18"
    ) -> None:
        super().__init__()
        self.network = timm.create_model(encoder_name, pretrained=pretrained, num_classes=classes)
        config = timm.data.resolve_model_data_config(self.network)
        self.register_buffer("mean", torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("spread", torch.tensor(config["std"])[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network((pictures - self.mean) / self.spread)


class WaveTexture(nn.Module):
    """The sea's texture, as the mean and the spread of each channel of an encoder's early stages.

    It sees grey pictures of equal contrast, so it cannot learn a buoy's weather from colour or
    exposure. The texture gives one number, and each class's logit is a line in that number. So the
    classes are ordered, and the mean of several crops' logits is that of their mean texture.
    """

    def __init__(
        self,
        classes: int,
        pretrained: bool = False,
        encoder_name: str = "mobilenetv3_small_100",
        stages: int = 5,
    ) -> None:
        super().__init__()
        encoder = timm.create_model(encoder_name, pretrained=pretrained, in_chans=1).eval()
        if not hasattr(encoder, "conv_stem"):
            raise ValueError("encoder_name is one of timm's MobileNets or EfficientNets")
        layers = dict(encoder.named_children())
        self.stem = nn.Sequential(layers["conv_stem"], layers["bn1"])
        self.stages = nn.ModuleList(list(layers["blocks"].children())[:stages])
        with torch.no_grad():
            width = self.texture(torch.zeros(1, 3, 64, 64)).shape[1]
        # Measured from its usual value, a texture leaves small terms for float16 weights to add.
        self.usual = nn.Parameter(torch.zeros(width))
        self.score = nn.Linear(width, 1, bias=False)
        self.lines = nn.Linear(1, classes)

    def texture(self, pictures: Tensor) -> Tensor:
        grey, spread = _centred(pictures.float().mean(1, keepdim=True))[1:]
        features = self.stem(grey / (spread + LEAST_VARIATION))
        moments: list[Tensor] = []
        for stage in self.stages:
            features = stage(features)
            moments += _centred(features.float())[::2]
        return torch.cat(moments, dim=1).flatten(1)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.lines(self.score(self.texture(pictures) - self.usual))


def _centred(planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each plane's mean, the plane less its mean, and its standard deviation."""
    mean = planes.mean((2, 3), keepdim=True)
    rest = planes - mean
    return mean, rest, ((rest * rest).mean((2, 3), keepdim=True) + 1e-6).sqrt()


class Tempered(nn.Module):
    """A classifier whose logits are divided by a temperature, which is fitted after training."""

    temperature: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(pictures) / self.temperature


def build_classifier(
    name: str, pretrained: bool, in_channels: int, classes: int, **options: object
) -> nn.Module:
    if in_channels != 3:
        raise ValueError("it takes the bands red, green and blue, with no normalization")
    kinds: dict[str, type[nn.Module]] = {
        "wave_texture": WaveTexture,
        "musenet": MuseNet,
        "googlenet": CutGoogLeNet,
        "timm": TimmClassifier,
    }
    network = kinds[name](classes, pretrained, **options)
    return network if isinstance(network, WaveTexture) else Tempered(network)
