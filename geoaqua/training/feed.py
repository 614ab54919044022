"""Batches for the loop. Sample n depends on the seed and on n, and on nothing else."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from geoaqua.training.samples import Source
from geoaqua.training.schedule import Schedule

MOST_WORKERS = 16
POOL_BATCHES = 32


class Batch(NamedTuple):
    """Samples stacked along a first axis."""

    image: torch.Tensor
    mask: torch.Tensor
    weight: torch.Tensor


@dataclass
class _Batches(Dataset[Batch]):
    source: Source
    schedule: Schedule

    def __getitem__(self, index: int) -> Batch:
        first = index * self.schedule.batch_size
        samples = [
            self.source.sample(np.random.default_rng([self.schedule.seed, n]), self.schedule.crop)
            for n in range(first, first + self.schedule.batch_size)
        ]
        weights = [np.ones_like(s.mask) if s.weight is None else s.weight for s in samples]
        return Batch(
            torch.from_numpy(np.stack([s.image for s in samples], dtype=np.float32)),
            torch.from_numpy(np.stack([s.mask for s in samples])),
            torch.from_numpy(np.stack(weights, dtype=np.float32)),
        )


def use_one_thread(_worker: int = 0) -> None:
    """Each worker has one core; thread pools in all of them would fight for the rest."""
    cv2.setNumThreads(0)
    threadpool_limits(1)


def _fresh(
    source: Source, schedule: Schedule, indices: Iterable[int], device: torch.device
) -> Iterator[Batch]:
    """The batches with these indices, in order, on `device`."""
    workers = schedule.workers
    if workers is None:
        spare_cores = (os.cpu_count() or 1) - 1
        workers = 0 if device.type == "cpu" else min(spare_cores, MOST_WORKERS)
    loader = DataLoader(
        _Batches(source, schedule),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        worker_init_fn=use_one_thread,
        pin_memory=device.type == "cuda",
    )
    for batch in loader:
        yield Batch(*(part.to(device, non_blocking=True) for part in batch))


def _reused(
    fresh: Iterator[Batch], schedule: Schedule, first_step: int, upright: bool
) -> Iterator[Batch]:
    """Batches drawn from a pool on the device, which takes in a fresh one every `reuse` steps."""
    size = schedule.batch_size
    oldest = first_step // schedule.reuse
    parts = zip(*itertools.islice(fresh, POOL_BATCHES), strict=True)
    # Fresh batch i always lies in slot i modulo the pool's length, so a resumed pool is the same.
    pool = [torch.cat(part).roll(oldest * size, 0) for part in parts]
    generator = torch.Generator(pool[0].device)
    for step in itertools.count(first_step):
        if step // schedule.reuse > oldest:
            for stored, part in zip(pool, next(fresh), strict=True):
                stored.narrow(0, oldest % POOL_BATCHES * size, size).copy_(part)
            oldest += 1
        seed = step_seed(schedule, step)
        generator.manual_seed(seed)
        chosen = torch.randint(len(pool[0]), (size,), generator=generator, device=pool[0].device)
        turned = (stored[chosen].rot90(0 if upright else seed % 4, (-2, -1)) for stored in pool)
        yield Batch(*(part.flip(-1) if seed & 4 else part for part in turned))


def step_seed(schedule: Schedule, step: int) -> int:
    return int(np.random.SeedSequence([schedule.seed, step, 1]).generate_state(1)[0])


def feed(
    source: Source,
    schedule: Schedule,
    device: torch.device,
    *,
    first_step: int,
    preview: int,
    upright: bool = False,
) -> Iterator[Batch]:
    """The run's first `preview` batches, and then one for each step from `first_step` on.

    Samples that are `upright` have a sky, and are mirrored for reuse but never turned.
    """
    indices = itertools.chain(range(preview), itertools.count(first_step // schedule.reuse))
    fresh = _fresh(source, schedule, indices, device)
    steps = fresh if schedule.reuse == 1 else _reused(fresh, schedule, first_step, upright)
    for image, mask, weight in itertools.chain(itertools.islice(fresh, preview), steps):
        yield Batch(image.contiguous(memory_format=torch.channels_last), mask, weight)
