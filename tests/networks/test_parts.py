import pytest
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional

from geoaqua.core.errors import InputError
from geoaqua.networks.improved_unet import StripPooling, warp
from geoaqua.networks.normalization import LocalContrast
from geoaqua.networks.registry import build_network


def test_no_data_enters_no_statistic():
    water = torch.full((1, 2, 64, 64), 0.05)
    water[:, :, 21:, 30:] = torch.nan
    water[:, 1] = torch.nan
    level, absent_level, contrast, absent_contrast = LocalContrast()(water)[0]
    assert torch.equal(level > 0, ~water[0, 0].isnan())
    assert contrast.abs().max() < 1e-3
    assert not absent_level.any()
    assert not absent_contrast.any()


def test_negative_and_infinite_reflectance_stay_finite_and_valid():
    extremes = torch.tensor([-torch.inf, -0.1, 0.0, torch.inf]).repeat(1, 1, 32, 8)
    level, contrast = LocalContrast()(extremes)[0]
    assert (level > 0).all()
    assert contrast.isfinite().all()


def test_contrast_ignores_distant_land():
    water = torch.full((1, 1, 64, 160), 0.05)
    water[..., 20:30, 20:30] = 0.049
    coast = water.clone()
    coast[..., 96:] = 0.4
    near = (..., slice(32))
    assert torch.equal(LocalContrast()(water)[near], LocalContrast()(coast)[near])
    assert LocalContrast()(water)[0, 1, 25, 25] < -0.05


def test_zero_offsets_warp_like_bilinear_upsampling_and_others_move_by_fine_pixels():
    coarse = torch.rand(1, 2, 6, 9, generator=torch.Generator().manual_seed(0))
    doubled = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
    offsets = torch.zeros(1, 2, 12, 18)
    torch.testing.assert_close(warp(coarse, offsets), doubled)
    offsets[:, 0], offsets[:, 1] = 3, 1
    torch.testing.assert_close(warp(coarse, offsets)[..., :-1, :-3], doubled[..., 1:, 3:])


def test_half_precision_addresses_a_wide_map_exactly():
    stripes = (torch.arange(2048) % 2).half().expand(1, 1, 2, -1)
    with torch.autocast("cpu", torch.float16):
        warped = warp(stripes, torch.zeros(1, 2, 2, 2048).half())
    torch.testing.assert_close(warped, stripes, atol=1e-3, rtol=0)


def test_strip_pooling_reaches_along_rows_and_columns_only():
    torch.manual_seed(0)
    pooling, features = StripPooling(8), torch.rand(1, 8, 16, 16)
    marked = features.clone()
    marked[..., 8, 8] += 50
    changed = (pooling(marked) != pooling(features)).any(dim=1)[0]
    assert changed[8].all()
    assert changed[:, 8].all()
    assert not changed[:7, :7].any()


def test_without_normalization_a_bare_smp_state_dict_loads():
    theirs = smp.Unet("resnet18", encoder_weights=None, in_channels=2, classes=2)
    options = {"encoder_name": "resnet18"}
    ours = build_network("unet", options, bands=2, classes=2, normalization="none")
    ours.load_state_dict(theirs.state_dict())
    assert torch.equal(ours.encoder.conv1.weight, theirs.encoder.conv1.weight)


@pytest.mark.parametrize(
    ("architecture", "options", "normalization", "message"),
    [
        ("u-net", {}, "none", "'u-net' is unknown: use one of compact_unet, .*improved_unet, unet"),
        ("compact_unet", {}, "zscore", "'zscore' is unknown: use one of none, local_contrast"),
        ("compact_unet", {"width": 8}, "none", "unexpected keyword argument 'width'"),
        ("improved_unet", {"encoder_name": "tu-nonesuch"}, "none", "nonesuch"),
    ],
)
def test_wrong_names_are_refused_in_one_line(architecture, options, normalization, message):
    with pytest.raises(InputError, match=message) as refusal:
        build_network(architecture, options, bands=4, classes=3, normalization=normalization)
    assert "\n" not in str(refusal.value)
