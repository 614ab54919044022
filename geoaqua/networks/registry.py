"""Builds a network from the names that a model card or a recipe gives."""

from collections import OrderedDict
from typing import Any

from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.networks.compact_unet import CompactUnet
from geoaqua.networks.foam_unet import FoamUnet
from geoaqua.networks.ndwi_svm import NdwiSvm
from geoaqua.networks.normalization import LocalContrast

NORMALIZATIONS = ("none", "local_contrast")
CLASSIFIERS = ("wave_texture", "musenet", "googlenet", "timm")


def build_network(
    architecture: str,
    options: dict[str, Any],
    *,
    bands: int,
    classes: int,
    normalization: str,
    pretrained: bool = False,
) -> nn.Module:
    """A module from N x bands x H x W reflectance to logits; H and W are multiples of 32.

    `architecture` names a network of this package, or is any name that
    segmentation-models-pytorch knows, and `options` are its keyword arguments. With normalization
    "none" the result is the bare network. `pretrained` downloads ImageNet weights for the encoder,
    where there is one to have.
    """
    if normalization not in NORMALIZATIONS:
        raise InputError(
            f"Normalization {normalization!r} is unknown: use one of {', '.join(NORMALIZATIONS)}."
        )
    if normalization == "none":
        return _bare_network(architecture, options, bands, classes, pretrained)
    channels = bands * LocalContrast.channels_per_band
    network = _bare_network(architecture, options, channels, classes, pretrained)
    return nn.Sequential(OrderedDict(normalize=LocalContrast(), network=network))


def _bare_network(
    architecture: str, options: dict[str, Any], channels: int, classes: int, pretrained: bool
) -> nn.Module:
    arguments = {**options, "in_channels": channels, "classes": classes}
    name = architecture.lower()
    try:
        if name == "compact_unet":
            return CompactUnet(**arguments)
        if name == "foam_unet":
            return FoamUnet(**arguments)
        if name == "ndwi_svm":
            return NdwiSvm(**arguments)
        if name in CLASSIFIERS:
            from geoaqua.networks.classifiers import build_classifier  # timm is slow to import

            return build_classifier(name, pretrained, **arguments)
        return _encoder_network(name, arguments, pretrained)
    except InputError:
        raise
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"Network {architecture!r} cannot be built with options {options}: {cause}. "
            "Correct or remove the option."
        ) from error


def _encoder_network(name: str, arguments: dict[str, Any], pretrained: bool) -> nn.Module:
    # Imported late: smp and timm take seconds to load, and the shipped network needs neither.
    import segmentation_models_pytorch as smp

    from geoaqua.networks.comparisons import ClassicUnet, HrNet
    from geoaqua.networks.ema_se_resunet import EmaSeResUnet
    from geoaqua.networks.improved_unet import ImprovedUnet

    untrained = {"ema_se_resunet": EmaSeResUnet, "classic_unet": ClassicUnet, "hrnet": HrNet}
    if name in untrained:
        return untrained[name](**arguments)
    known = {"improved_unet": ImprovedUnet, **smp.MODEL_ARCHITECTURES_MAPPING}
    if name not in known:
        names = ", ".join(["compact_unet", "foam_unet", *untrained, *known])
        raise InputError(f"Architecture {name!r} is unknown: use one of {names}.")
    # timm encoders have one set of weights, which smp asks for with True and not by name.
    default = True if arguments.get("encoder_name", "").startswith("tu-") else "imagenet"
    weights = arguments.get("encoder_weights", default) if pretrained else None
    return known[name](**{**arguments, "encoder_weights": weights})
