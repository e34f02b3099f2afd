"""The most frequent missingness patterns of a few variables."""

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from blockmiss.report.figures import style

_MAX_PATTERN_COUNT = 12  # limits the figure's height
_CELL_COLOURS = {"Observed": style.SKY, "Missing": style.NEAR_BLACK}


def plot_patterns(frames: dict[str, pd.DataFrame]) -> Figure:
    """Plot one panel for each of `frames`, whose keys are the panels' titles."""
    frequencies_by_title = {
        title: frame.isna().value_counts(normalize=True).head(_MAX_PATTERN_COUNT)
        for title, frame in frames.items()
    }
    row_count = max(map(len, frequencies_by_title.values()))
    figure, axes = style.create_panels(len(frames), row_height=1 + 0.2 * row_count)
    for panel, (title, frame) in zip(axes, frames.items(), strict=True):
        frequencies = frequencies_by_title[title]
        panel.pcolormesh(
            frequencies.index.to_frame().to_numpy(int),
            cmap=ListedColormap(list(_CELL_COLOURS.values())),
            vmin=0,
            vmax=1,
            edgecolors="white",
            lw=1,
        )
        x_labels = [f"{name}\n{rate:.0%} missing" for name, rate in frame.isna().mean().items()]
        y_labels = [f"{frequency:.1%}" for frequency in frequencies]
        panel.set_xticks(np.arange(len(x_labels)) + 0.5, x_labels)
        panel.set_yticks(np.arange(len(y_labels)) + 0.5, y_labels)
        panel.set(title=title, ylabel="Share of subjects", ylim=(len(frequencies), 0))
    figure.legend(
        handles=[Patch(color=colour, label=label) for label, colour in _CELL_COLOURS.items()],
        loc="outside upper right",
        ncols=2,
    )
    return figure
