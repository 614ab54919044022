import pytest
import torch

from geoaqua.networks.foam_unet import FoamUnet, widen_glint


@pytest.mark.parametrize("shape", [(64, 64), (288, 480)])
def test_takes_any_size_and_learns_in_every_layer(shape):
    network = FoamUnet(in_channels=3, classes=6, glint=4)
    logits = network(torch.rand(2, 3, *shape))
    assert logits.shape == (2, 6, *shape)
    logits.square().mean().backward()
    assert all(weights.grad.abs().sum() > 0 for weights in network.parameters())


def test_glint_takes_the_water_around_it_but_only_if_it_is_burnt_out():
    classes = torch.zeros(256, 256, dtype=torch.long)
    classes[:100], classes[112:128, 16:32] = 2, 4
    classes[140:144, 50:54] = classes[140:144, 200:204] = 1
    logits = 10.0 * torch.nn.functional.one_hot(classes, 6).permute(2, 0, 1)[None]
    logits[0, 1, 112:128, 16:32] = 5

    def widened(white):
        rgb = torch.where(classes == 4, white, 0.3).expand(1, 3, -1, -1)
        planes = widen_glint(torch.pixel_unshuffle(logits, 2), rgb, glint=4, least_share=0.1)
        return torch.pixel_shuffle(planes, 2)[0].argmax(0)

    assert torch.equal(widened(0.8), torch.where(classes == 4, 1, classes))
    found = widened(1.0)
    assert (found[100:170, :60] == 4).all()
    assert torch.equal(found[:, 100:], classes[:, 100:])
    assert (found[:100] == 2).all()
