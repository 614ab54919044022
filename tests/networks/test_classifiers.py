import pytest
import torch

from geoaqua.core.errors import InputError
from geoaqua.models.model import Model
from geoaqua.networks.registry import build_network


def build(architecture, bands=3, **options):
    torch.manual_seed(0)
    return build_network(architecture, options, bands=bands, classes=4, normalization="none")


def size(network):
    return sum(weights.numel() for weights in network.parameters())


def test_musenet_has_about_two_million_parameters():
    sizes = [size(build("musenet", design=design)) for design in (1, 2, 3)]
    assert sizes == sorted(sizes)
    assert size(build("musenet")) == sizes[2] == pytest.approx(2e6, rel=0.06)


@pytest.mark.parametrize(("design", "has_dropout"), [(3, False), (4, True)])
def test_only_the_last_design_has_dropout(design, has_dropout):
    network, pictures = build("musenet", design=design), torch.rand(2, 3, 32, 32)
    assert torch.equal(network(pictures), network(pictures)) != has_dropout


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("musenet", {}),
        ("musenet", {"design": 1}),
        ("googlenet", {"blocks": 3}),
        ("timm", {"encoder_name": "test_resnet"}),
        ("wave_texture", {}),
    ],
)
def test_every_parameter_bears_on_one_answer_a_picture(architecture, options):
    network = build(architecture, **options)
    logits = network(torch.rand(2, 3, 64, 64))
    assert logits.shape == (2, 4)
    logits.square().sum().backward()
    assert all(weights.grad.isfinite().all() for weights in network.parameters())


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("musenet", {"design": 5}), ("timm", {"encoder_name": "nonesuch"}), ("musenet", {"bands": 4})],
)
def test_a_wrong_option_is_named(architecture, options):
    with pytest.raises(InputError, match="cannot be built"):
        build(architecture, **options)


@torch.no_grad()
def test_the_shipped_network_is_ordered_and_blind_to_colour():
    network = Model.load("seastate").network()
    assert (network.lines.weight.flatten().diff() > 0).all()
    grey = torch.rand(2, 1, 96, 96, generator=torch.Generator().manual_seed(0)) / 2
    blue = grey + torch.tensor([0.0, 0.1, 0.4])[:, None, None]
    torch.testing.assert_close(
        network(blue), network(grey.expand(-1, 3, -1, -1)), atol=1e-2, rtol=0
    )
