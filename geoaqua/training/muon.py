"""Muon (Jordan et al. 2024): orthogonal momentum, so that rare features learn like common ones.

torch's own Muon takes no convolution kernels.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
# A narrower layer, such as a head or a depthwise convolution, is left to AdamW.
NARROWEST = 16
# The root mean square of a typical AdamW update. Matching it lets both share one learning rate.
UPDATE_SIZE = 0.2


def orthogonalized(matrices: Tensor) -> Tensor:
    """N matrices with their singular values brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    matrices = torch.nn.functional.normalize(matrices, dim=(1, 2))
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.AdamW):
    """Muon for wide layers, and AdamW for all other parameters."""

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        gradients = {}
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weights in group["params"]:
                narrow = (
                    weights.ndim < 2 or min(weights.shape[0], weights.shape[1:].numel()) < NARROWEST
                )
                if weights.grad is not None and not narrow:
                    by_shape[weights.shape].append(weights)
                    gradients[weights] = weights.grad
            for layers in by_shape.values():
                self._update(layers, group["lr"], group["weight_decay"])
        for weights in gradients:
            weights.grad = None  # which makes AdamW pass over them
        super().step()
        for weights, gradient in gradients.items():
            weights.grad = gradient

    def _update(self, layers: list[Tensor], rate: float, decay: float) -> None:
        """Layers of one shape go together: a GPU waits longer for calls than for arithmetic."""
        directions = []
        for weights in layers:
            state = self.state[weights]
            if not state:
                state.update(step=torch.tensor(0.0), exp_avg=torch.zeros_like(weights))
            momentum = state["exp_avg"].lerp_(weights.grad, 1 - MOMENTUM)
            directions.append(momentum.lerp(weights.grad, 1 - MOMENTUM))
        updates = orthogonalized(torch.stack(directions).flatten(2))
        size = UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
        for weights, update in zip(layers, updates, strict=True):
            weights.mul_(1 - rate * decay).add_(update.reshape(weights.shape), alpha=-rate * size)
