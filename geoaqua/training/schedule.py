"""How long and how fast a network is trained."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

DEFAULT_STEPS = 1000


class Schedule(BaseModel):
    """The budget, the optimiser and the feed of one training run."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    """With both `steps` and `minutes`, the run ends at whichever comes first."""
    batch_size: int = Field(default=8, ge=2, le=4096)
    crop: int = Field(default=128, ge=32, le=2048, multiple_of=32)
    """The side of a sample, in pixels."""
    seed: int = Field(default=0, ge=0)

    optimizer: Literal["adamw", "adam", "muon", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """The share of the budget over which the learning rate rises, before its cosine decay."""
    decay: Literal["cosine", "none"] = Field(
        default="cosine", exclude_if=lambda one: one == "cosine"
    )
    gradient_limit: PositiveFloat | None = 5.0
    averaging: float = Field(default=0.99, ge=0, lt=1)
    """Decay per step of the moving average of the weights, which is the result. 0 for none."""
    freeze_statistics: bool = False
    """Keep the batch-norm statistics that the network came with."""

    checks: int = Field(default=10, ge=1, le=1000)
    """How many times the run is validated and saved."""
    keep: Literal["last", "best"] = "last"
    """`best`: the last weights that validate about as well as any, and better than the start."""
    patience: PositiveInt | None = Field(default=None, exclude_if=lambda checks: checks is None)
    """End the run once this many checks in a row have not been the best."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    cuda_graph: bool = False
    """Replay the forward and backward passes as one CUDA graph, which helps small networks."""
    reuse: int = Field(default=1, ge=1, le=64)
    """How often a sample is used, turned and flipped: for sources too slow for the GPU."""
    workers: int | None = Field(default=None, ge=0, le=256)
    """Processes that make samples. By default, the spare cores on a GPU and none on a CPU."""

    def share_spent(self, step: int, seconds: float) -> float:
        """How much of the budget is used after `step` steps: from 0 to 1."""
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        steps = self.steps or (math.inf if self.minutes else DEFAULT_STEPS)
        return min(1.0, max(by_time, step / steps))

    def learning_rate_at(self, share: float) -> float:
        """Linear warm-up, then cosine decay to zero."""
        if share < self.warmup:
            return self.learning_rate * max(share / self.warmup, 0.01)
        if self.decay == "none":
            return self.learning_rate
        decayed = (share - self.warmup) / (1 - self.warmup)
        return self.learning_rate * (1 + math.cos(math.pi * decayed)) / 2
