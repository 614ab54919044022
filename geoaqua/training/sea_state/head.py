"""Solves for the head of a `WaveTexture`, whose encoder stays as it is, and calibrates it.

A few dozen seas are too few to move an encoder for the better, and a linear head has a closed form.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from geoaqua.networks.classifiers import WaveTexture
from geoaqua.training.sea_state.samples import PictureSource, as_planes
from geoaqua.training.sea_state.splits import independent_groups

# Each picture is seen as it is, and augmented until there are this many views or copies.
ENOUGH_VIEWS, MOST_COPIES = 8000, 4
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # for each unit of weight, on standardised textures
MOST_FOLDS = 10
# How far, in logits, the commonness of a force is expected to differ from a bell curve.
BUMPINESS = 0.5
_BATCH = 32

Floats = NDArray[np.float64]


def solve_head(
    network: WaveTexture,
    source: PictureSource,
    side: int,
    seed: int,
    progress: Callable[[float], None],
) -> Floats:
    """Sets the head, and returns each picture's logits from heads that never saw its group."""
    pictures, forces = source.pictures, np.array(source.classes, float)
    copies = int(np.clip(ENOUGH_VIEWS // len(pictures), 1, MOST_COPIES))
    textures = _textures(network, source, side, copies, np.random.default_rng(seed), progress)
    usual, spread = textures.mean((0, 1)), textures.std((0, 1))
    spread += 1e-3 * spread.mean()
    features = (textures - usual) / spread
    labels = np.array([source.classes.index(picture.label) for picture in pictures])
    targets = np.array([picture.force for picture in pictures])
    targets = np.where(np.isnan(targets), forces[labels], targets)
    weights = np.array([picture.weight for picture in pictures])

    def solved(rows: NDArray[np.intp], penalties: Sequence[float]) -> Ridge:
        shares = np.tile(weights[rows], copies) / (copies * weights[rows].sum())
        wanted = np.tile(targets[rows, None], (copies, len(penalties)))
        ridge = Ridge(np.array(penalties), solver="svd" if len(rows) < len(usual) else "cholesky")
        return ridge.fit(np.concatenate(features[:, rows]), wanted, shares)

    groups = independent_groups(pictures)
    unseen = np.empty((len(pictures), len(PENALTIES)))
    for rows, held in GroupKFold(min(len(set(groups)), MOST_FOLDS)).split(labels, groups=groups):
        unseen[held] = solved(rows, PENALTIES).predict(features[0, held])
    best = int(np.argmin(weights @ (unseen - targets[:, None]) ** 2))
    ridge = solved(np.arange(len(pictures)), [PENALTIES[best]])
    scores = unseen[:, best] - ridge.intercept_
    slopes, offsets = _lines(scores, labels, forces, weights, len(set(groups)))
    head = {
        "usual": usual,
        "score.weight": ridge.coef_.reshape(1, -1) / spread,
        "lines.weight": slopes[:, None],
        "lines.bias": offsets,
    }
    network.load_state_dict({key: torch.tensor(part) for key, part in head.items()}, strict=False)
    return scores[:, None] * slopes + offsets


@torch.no_grad()
def _textures(
    network: WaveTexture,
    source: PictureSource,
    side: int,
    copies: int,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Floats:
    """Copies x pictures x features, each the mean over a picture's crops."""
    device, found = network.usual.device, []
    for start in range(0, len(source.pictures), _BATCH // copies):
        progress(start / len(source.pictures))
        views = []
        for picture in source.pictures[start : start + _BATCH // copies]:
            crops = list(picture.crops(side))
            views += [crops] + [[source.changed(c, rng) for c in crops] for _ in range(copies - 1)]
        planes = torch.from_numpy(as_planes(np.concatenate(views))).to(device)
        textures = torch.cat([network.texture(part) for part in planes.split(_BATCH)]).cpu()
        found += [part.mean(0).numpy() for part in textures.split([len(view) for view in views])]
    return np.array(found, float).reshape(len(source.pictures), copies, -1).swapaxes(0, 1)


def _lines(
    scores: Floats, labels: NDArray[np.intp], forces: Floats, weights: Floats, groups: int
) -> tuple[Floats, Floats]:
    """The slope and the offset of each class's logit that make the labels likeliest."""
    steps = forces - forces.mean()

    def lines(values: Floats) -> tuple[Floats, Floats]:
        sharpness, lean, curvature, *bumps = values
        return sharpness * steps, lean * steps - curvature * steps**2 + bumps

    def loss(values: Floats) -> float:
        slopes, offsets = lines(values)
        logs = log_softmax(scores[:, None] * slopes + offsets, axis=1)
        surprise = -np.average(logs[np.arange(len(labels)), labels], weights=weights)
        # Pictures of one group repeat each other, so it is groups that count as evidence.
        return float(surprise + np.sum(values[3:] ** 2) / (2 * BUMPINESS**2 * groups))

    # A rougher sea never means less wind, and nothing is ever certain.
    bounds = [(0, 20), *[(None, None)] * (2 + len(forces))]
    return lines(minimize(loss, np.r_[1, 0, 0.5, np.zeros(len(forces))], bounds=bounds).x)
