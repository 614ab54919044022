"""Solves for the head of a `WaveTexture`, whose encoder stays as it is, and calibrates it.

A few dozen seas are too few to move an encoder for the better, and a linear head has a closed form.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from geoaqua.networks.classifiers import WaveTexture
from geoaqua.training.sea_state.pictures import Picture
from geoaqua.training.sea_state.samples import PictureSource, as_planes
from geoaqua.training.sea_state.splits import independent_groups

# Each picture is seen as it is, and augmented until there are this many views or copies.
ENOUGH_VIEWS, MOST_COPIES = 4000, 4
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # for each unit of weight, on standardised textures
MOST_FOLDS = 10
# Answers are averaged over frames, which removes much of the scatter between frames of one sea.
# Counted in full, that scatter would pull every answer towards the middle of the scale.
SCATTER_WEIGHT = 0.5
WIDTHS = (0.3, 10.0)  # of the probabilities' bell curve, in forces; nothing is ever certain
_BATCH = 32

type Floats = NDArray[np.float64]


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

    steady = _steadied(features, pictures)

    def solved(rows: NDArray[np.intp], penalties: Sequence[float]) -> Ridge:
        shares = np.tile(weights[rows], copies) / (copies * weights[rows].sum())
        wanted = np.tile(targets[rows, None], (copies, len(penalties)))
        with threadpool_limits(1, "blas"):  # Its threads would mostly wait for each other.
            return Ridge(np.array(penalties)).fit(np.concatenate(steady[:, rows]), wanted, shares)

    groups = independent_groups(pictures)
    unseen, errors = np.empty((len(pictures), len(PENALTIES))), np.zeros(len(PENALTIES))
    for rows, held in GroupKFold(min(len(set(groups)), MOST_FOLDS)).split(labels, groups=groups):
        ridge = solved(rows, PENALTIES)
        unseen[held] = ridge.predict(features[0, held])
        errors += weights[held] @ (ridge.predict(steady[0, held]) - targets[held, None]) ** 2
    best = int(errors.argmin())
    ridge = solved(np.arange(len(pictures)), [PENALTIES[best]])
    centre, width = (
        ridge.intercept_.item(),
        _likeliest_width(unseen[:, best], labels, forces, weights),
    )
    slopes, offsets = _bell(forces, centre, width)
    head = {
        "usual": usual,
        "score.weight": ridge.coef_.reshape(1, -1) / spread,
        "lines.weight": slopes[:, None],
        "lines.bias": offsets,
    }
    network.load_state_dict({key: torch.tensor(part) for key, part in head.items()}, strict=False)
    return (unseen[:, [best]] - centre) * slopes + offsets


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


def _steadied(features: Floats, pictures: Sequence[Picture]) -> Floats:
    """The features, moved part of the way to the mean of those that were labelled with them."""
    occasions = [f"{picture.occasion or picture.group} {picture.label}" for picture in pictures]
    means = pd.DataFrame(features.mean(axis=0)).groupby(occasions).transform("mean").to_numpy()
    return means + np.sqrt(SCATTER_WEIGHT) * (features - means)


def _bell(forces: Floats, centre: float, width: float) -> tuple[Floats, Floats]:
    """Slopes and offsets in x whose softmax is a bell curve over the forces, at centre + x."""
    return (forces - centre) / width**2, -((forces - centre) ** 2) / (2 * width**2)


def _likeliest_width(
    estimates: Floats, labels: NDArray[np.intp], forces: Floats, weights: Floats
) -> float:
    def surprise(width: float) -> float:
        logs = log_softmax(-((forces - estimates[:, None]) ** 2) / (2 * width**2), axis=1)
        return -weights @ logs[np.arange(len(labels)), labels]

    return float(minimize_scalar(surprise, bounds=WIDTHS).x)
