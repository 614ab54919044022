"""Training objectives. None reads a value back from the GPU, so steps stay queued."""

from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.nn import functional

from geoaqua.training.feed import Batch
from geoaqua.training.samples import AS_BEFORE

# Softened, "surely water" differs from "just water", and that margin keeps false alarms away.
TEMPERATURE = 3.0
AS_BEFORE_WEIGHT = 4.0
SMOOTHING = 1e-5

Objective = Callable[[nn.Module, Batch], torch.Tensor]
"""Runs the network on a batch and returns the number to minimise."""


def cross_entropy(logits: torch.Tensor, mask: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The weighted mean over pixels; zero where all weights are."""
    per_pixel = functional.cross_entropy(logits, mask, reduction="none")
    return (per_pixel * weight).sum() / weight.sum().clamp(min=1e-6)


def dice(logits: torch.Tensor, mask: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """One minus the soft Dice score over the batch, averaged over the farm classes in it."""
    overlap, predicted, labelled = _soft_counts(logits, mask, weight, (0, 2, 3))
    score = (2 * overlap + 1) / (predicted + labelled + 1)
    present = labelled > 0
    return ((1 - score) * present).sum() / present.sum().clamp(min=1)


def focal(
    logits: torch.Tensor,
    mask: torch.Tensor,
    weight: torch.Tensor,
    class_weight: torch.Tensor,
    alpha: float,
    gamma: float,
) -> torch.Tensor:
    """Equation 8 of the whitecap paper: the mean of -alpha w (1 - p^w)^gamma log p.

    As printed there, the class weight w is also the power of the probability.
    """
    surprise = class_weight * functional.cross_entropy(logits, mask, reduction="none")
    per_pixel = alpha * (-torch.expm1(-surprise)) ** gamma * surprise
    return (per_pixel * weight).sum() / weight.sum().clamp(min=1e-6)


def image_dice(logits: torch.Tensor, mask: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Equation 9 of the whitecap paper: one minus the mean of each image's soft Dice score."""
    overlap, predicted, labelled = _soft_counts(logits, mask, weight, (2, 3))
    return 1 - ((2 * overlap + SMOOTHING) / (predicted + labelled + SMOOTHING)).mean()


def _soft_counts(
    logits: torch.Tensor, mask: torch.Tensor, weight: torch.Tensor, pixels: tuple[int, ...]
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Overlap, predicted and labelled area of each class but the background."""
    classes = torch.arange(1, logits.shape[1], device=logits.device)
    weight = weight[:, None]
    truth = (mask[:, None] == classes[:, None, None]) * weight
    probability = logits.softmax(1)[:, 1:]
    return (probability * truth).sum(pixels), (probability * weight).sum(pixels), truth.sum(pixels)


def departure(logits: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
    """Per pixel, how far softened probabilities have moved: the loss of distillation."""
    now, then = ((each / TEMPERATURE).log_softmax(1) for each in (logits, before))
    return TEMPERATURE**2 * functional.kl_div(now, then, reduction="none", log_target=True).sum(1)


class SegmentationLoss(nn.Module):
    """Cross-entropy plus `dice` times the Dice loss. Pixels labelled 255 affect no term.

    With `focal`, which is alpha and gamma, the focal loss replaces cross-entropy.
    On pixels labelled AS_BEFORE, the network is held to the answers of `start` instead.
    """

    value_weights: torch.Tensor

    def __init__(
        self,
        dice: float = 0.0,
        class_weights: Sequence[float] = (),
        start: nn.Module | None = None,
        *,
        focal: tuple[float, float] | None = None,
        dice_per_image: bool = False,
    ) -> None:
        super().__init__()
        self.dice, self.focal, self.dice_per_image = dice, focal, dice_per_image
        self.start = None if start is None else start.eval().requires_grad_(False)
        value_weights = torch.ones(256)
        value_weights[: len(class_weights)] = torch.tensor(class_weights)
        self.register_buffer("value_weights", value_weights)

    def forward(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        logits = network(batch.image).float()
        labelled = batch.mask < AS_BEFORE
        mask = batch.mask.long() * labelled
        weight = batch.weight * labelled
        if self.focal:
            loss = focal(logits, mask, weight, self.value_weights[mask], *self.focal)
        else:
            loss = cross_entropy(logits, mask, weight * self.value_weights[mask])
        if self.dice:
            loss = loss + self.dice * (image_dice if self.dice_per_image else dice)(
                logits, mask, weight
            )
        if self.start is not None:
            held = batch.mask == AS_BEFORE
            # Picking out the samples that need it saves a CPU time, but would make a GPU wait.
            rows = held.flatten(1).any(1) if held.is_cpu else slice(None)
            if len(images := batch.image[rows]):
                moved = departure(logits[rows], self.start(images).float())
                loss = loss + AS_BEFORE_WEIGHT * (moved * held[rows]).sum() / held.numel()
        return loss
