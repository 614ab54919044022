"""Divides pictures so that no video, or other group of near-duplicates, is on two sides."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from geoaqua.training.sea_state.pictures import Picture


def independent_groups(pictures: Sequence[Picture]) -> list[str]:
    """Each picture's group; or its own name, if holding out any group would hold out its class."""
    pairs = {(picture.label, picture.group) for picture in pictures}
    can_split = len(pairs) > len({label for label, _ in pairs})
    return [picture.group if can_split else str(picture.path) for picture in pictures]


def split_groups(
    labels: Sequence[str], groups: Sequence[str], shares: Sequence[float], seed: int
) -> list[int]:
    """The part that each item goes to. Each class is divided as near to `shares` as groups allow.

    The first part gets every class, and the others get it if it has groups enough.
    """
    holdings: dict[str, Counter[str]] = {}
    for label, group in zip(labels, groups, strict=True):
        holdings.setdefault(group, Counter())[label] += 1
    totals, wanted = Counter(labels), np.divide(shares, sum(shares))
    had = {label: np.zeros(len(shares)) for label in totals}
    names = sorted(holdings)
    shuffled = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    part_of = {}
    for group in sorted(shuffled, key=lambda group: -holdings[group].total()):
        counts = holdings[group]
        filled = sum(count * had[label] / totals[label] for label, count in counts.items())
        is_first = any(had[label][0] == 0 for label in counts)
        fullness = np.divide(filled, wanted, out=np.full(len(shares), np.inf), where=wanted > 0)
        part_of[group] = 0 if is_first else int(np.argmin(fullness))
        for label, count in counts.items():
            had[label][part_of[group]] += count
    return [part_of[group] for group in groups]


def hold_out(
    pictures: Sequence[Picture], share: float, seed: int
) -> tuple[list[Picture], list[Picture]]:
    """The pictures to train on, and those to validate on."""
    labels = [picture.label for picture in pictures]
    parts = split_groups(labels, independent_groups(pictures), (1 - share, share), seed)
    kept, held = ([p for p, part in zip(pictures, parts, strict=True) if part == n] for n in (0, 1))
    return kept, held
