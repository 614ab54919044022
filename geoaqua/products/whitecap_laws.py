"""Published laws of whitecap coverage against wind, and a plot of measurements beside them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Law(NamedTuple):
    name: str
    percent: Callable[[np.ndarray], np.ndarray]  # of the wind at 10 m, in m/s
    winds: tuple[float, float]  # over which it is drawn


def _callaghan(wind: np.ndarray) -> np.ndarray:
    return np.where(wind < 10.18, 3.18e-3 * (wind - 3.70) ** 3, 4.82e-4 * (wind + 1.98) ** 3)


LAWS = (
    Law("Monahan & O'Muircheartaigh 1980", lambda wind: 3.84e-4 * wind**3.41, (2, 17)),
    Law("Callaghan 2008", _callaghan, (3.70, 23.09)),
    Law("Salisbury 2013, 10 GHz", lambda wind: 4.6e-3 * wind**2.26, (2, 20)),
    Law("Brumer 2017", lambda wind: 7.38e-2 * (wind - 4.23) ** 1.42, (4.56, 25.1)),
    Law("Scanlon & Ward, active only", lambda wind: 1.39e-4 * (wind - 1.80) ** 3, (2, 20)),
)
_FLOOR = 1e-4  # percent; a logarithmic axis has no place for zero


def plot_against_wind(path: Path, means: pd.DataFrame, columns: Sequence[str], title: str) -> None:
    """`means` has `wind_ms`, and each of `columns` with its `_low` and `_high`."""
    from matplotlib.figure import Figure

    figure = Figure((8, 5))
    # Fitting the margins would draw everything twice.
    axes = figure.add_axes((0.115, 0.1, 0.865, 0.83))
    for law in LAWS:
        winds = np.linspace(*law.winds, 200)
        axes.plot(winds, law.percent(winds), linewidth=1.2, label=law.name)
    for column, colour in zip(columns, ["black", "grey", "brown"] * len(columns), strict=False):
        own = means.dropna(subset=["wind_ms", column])
        low, mean, high = (100 * own[column + end] for end in ("_low", "", "_high"))
        seen, wind = mean > _FLOOR, own["wind_ms"]
        spread = np.nan_to_num([(mean - low)[seen], (high - mean)[seen]]).clip(0)
        label = f"{_plain(column)}, with 95% intervals"
        style: dict[str, Any] = {"fmt": "o", "markersize": 4, "elinewidth": 0.7, "color": colour}
        axes.errorbar(wind[seen], mean[seen], spread, label=label, **style)
        if not seen.all():
            axes.plot(wind[~seen], [_FLOOR] * (~seen).sum(), "v", color=colour, label="none seen")
    share = "pixels" if columns[0].endswith("pixel_fraction") else "area"
    axes.set(yscale="log", ylim=(_FLOOR * 0.7, 100), title=_plain(title))
    axes.set(xlabel="Wind at 10 m (m/s)", ylabel=f"Whitecap coverage (% of sea {share})")
    # Powers of ten would go through the parser of formulas, which is slow and not for threads.
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="lower right")
    figure.savefig(path, dpi=150)


def _plain(text: str) -> str:
    """Text that matplotlib neither takes for a formula nor lacks the letters for."""
    return text.encode("latin-1", "replace").decode("latin-1").replace("$", r"\$")
