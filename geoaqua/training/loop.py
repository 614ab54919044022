"""The one training loop. It knows nothing of maps, files of labels or kinds of network."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.training.checkpoints import read_checkpoint, write_checkpoint
from geoaqua.training.curves import Row, write_curves
from geoaqua.training.feed import Batch, feed
from geoaqua.training.learner import Learner
from geoaqua.training.losses import Objective
from geoaqua.training.samples import Source
from geoaqua.training.schedule import Schedule

CHECKPOINT = "checkpoint.safetensors"
ROWS_PER_CHECK = 10
LONGEST_UNSAVED_SECONDS = 120
STATISTICS_BATCHES = 24
# Scores this close differ by the luck of the validation data, and later weights have settled more.
AS_GOOD = 0.01

Validator = Callable[[nn.Module], dict[str, float]]
"""Scores a network by name. The first score ranks the checks, from 0 up to 1."""


@dataclass
class History:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    share: float = 0.0
    """Of the budget, from 0 to 1."""
    checked: bool = False
    """Whether the last step ended with a check."""
    rows: list[Row] = field(default_factory=list)
    first_scores: dict[str, float] = field(default_factory=dict)
    kept_scores: dict[str, float] = field(default_factory=dict)
    kept_step: int = 0
    kept_change: float = 1.0
    """The share that was kept of the way from the starting weights to those of `kept_step`."""

    def is_among_best(self, scores: dict[str, float]) -> bool:
        """Whether these scores beat the start's, and are about as good as any check's."""
        ranking = next(iter(scores))
        best = max(row[ranking] for row in self.rows if ranking in row)
        return self.first_scores[ranking] < scores[ranking] >= best - AS_GOOD

    @property
    def checks_since_best(self) -> int:
        ranking = next(iter(self.first_scores), None)
        scores = [row[ranking] for row in self.rows if ranking in row]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def fit(
    network: nn.Module,
    source: Source,
    schedule: Schedule,
    *,
    objective: Objective,
    folder: Path,
    checkpoint: str = CHECKPOINT,
    device: str | torch.device = "cpu",
    validate: Validator | None = None,
    progress: Callable[[History], None] | None = None,
    upright: bool = False,
) -> History:
    """Train `network` in place, and leave it on the CPU in evaluation mode.

    The curves and a checkpoint are kept in `folder`. A run that finds a checkpoint there goes
    on from it, and with a budget in steps ends with the weights of an unbroken run.
    """
    device = torch.device(device)
    folder.mkdir(parents=True, exist_ok=True)
    learner = Learner(network, objective, schedule, device)
    history = History()
    if (folder / checkpoint).exists():
        state = read_checkpoint(folder / checkpoint)
        learner.restore(state)
        history = History(**state["history"])
    elif validate:
        history.first_scores = history.kept_scores = validate(learner.average.network)
        history.rows.append({"step": 0, "seconds": 0.0, **history.first_scores})

    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.cuda.device(device if gpus else -1):
        batches = partial(feed, source, schedule, device, upright=upright)
        _run(learner, history, batches, folder / checkpoint, validate, progress)
    network.load_state_dict(learner.kept)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return history


def _run(
    learner: Learner,
    history: History,
    start_feed: Callable[..., Iterator[Batch]],
    checkpoint: Path,
    validate: Validator | None,
    progress: Callable[[History], None] | None,
) -> None:
    schedule = learner.schedule
    # The first batches of the run are also the ones that batch-norm statistics are measured on.
    measured = 0 if schedule.freeze_statistics else STATISTICS_BATCHES
    batches = start_feed(first_step=history.step, preview=measured)
    statistics_images = [batch.image for batch in itertools.islice(batches, measured)]

    saved = time.monotonic()
    started = saved - history.seconds
    losses = []
    while history.share < 1:
        before = history.share
        learning_rate = schedule.learning_rate_at(before)
        losses.append(learner.learn(next(batches), history.step, learning_rate))
        history.step += 1
        history.seconds = time.monotonic() - started
        history.share = schedule.share_spent(history.step, history.seconds)

        history.checked = _passed(before, history.share, schedule.checks)
        saving = history.checked or time.monotonic() - saved > LONGEST_UNSAVED_SECONDS
        if saving or _passed(before, history.share, schedule.checks * ROWS_PER_CHECK):
            _record(history, torch.stack(losses).mean().item(), learning_rate)
            losses.clear()
        if history.checked and (validate or history.share == 1):
            if statistics_images:
                with learner.autocast:
                    learner.average.measure_statistics(statistics_images)
            _check(learner, history, validate)
            if schedule.patience and history.checks_since_best >= schedule.patience:
                history.share = 1
        if saving:
            write_checkpoint(checkpoint, learner.state() | {"history": asdict(history)})
            write_curves(history.rows, checkpoint.parent)
            saved = time.monotonic()
        if progress:
            progress(history)


def _passed(before: float, after: float, marks: int) -> bool:
    """Whether a step went past one of `marks` evenly spaced shares of the budget."""
    return int(after * marks) > int(before * marks)


def _record(history: History, loss: float, learning_rate: float) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"training diverged by step {history.step}: the loss is {loss}; "
            "lower the learning rate, or set `precision: float32` in the schedule"
        )
    row = {"step": history.step, "seconds": history.seconds, "learning_rate": learning_rate}
    history.rows.append(row | {"loss": loss})


def _check(learner: Learner, history: History, validate: Validator | None) -> None:
    scores = validate(learner.average.network) if validate else {}
    history.rows[-1] |= scores
    if scores and learner.schedule.keep == "best" and not history.is_among_best(scores):
        return
    learner.kept = copy.deepcopy(learner.average.network.state_dict())
    history.kept_scores, history.kept_step = scores, history.step
