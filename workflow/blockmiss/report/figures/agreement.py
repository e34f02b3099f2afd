"""Imputation error on the synthetic datasets against imputation error on the real dataset."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blockmiss.report.figures import style
from blockmiss.studies.check.agreement import compute_gains, summarize_scaled_errors
from blockmiss.studies.simulation.labels import MASKING_LABELS, get_method_label


def plot_agreement(scores: pd.DataFrame) -> Figure:
    """Plot one column for each masking scheme: median errors above, gains by variable below."""
    medians = summarize_scaled_errors(scores)
    gains = compute_gains(scores).dropna().reset_index()
    scheme_count = len(MASKING_LABELS)
    figure, axes = style.create_panels(2 * scheme_count, max_columns=scheme_count, row_height=2.7)
    for column, (scheme, title) in enumerate(MASKING_LABELS.items()):
        _plot_medians(
            axes[column], medians[medians["hiding"] == scheme], title, add_labels=column == 0
        )
        _plot_gains(axes[scheme_count + column], gains[gains["mechanism"] == scheme], title)
    for panel in axes:
        _add_identity_line(panel)
    if len(medians):
        figure.legend(loc="outside upper center", ncols=5)
    return figure


def _plot_medians(panel: Axes, medians: pd.DataFrame, title: str, add_labels: bool) -> None:
    """Plot one point for each setting. `add_labels` adds the methods to the figure's legend."""
    for method_index, (method, rows) in enumerate(medians.groupby("method")):
        panel.plot(
            rows["real"],
            rows["twin"],
            style.get_marker(method_index),
            ms=4,
            color=style.get_method_colour(str(method)),
            label=get_method_label(str(method)) if add_labels else None,
        )
    panel.set(
        title=f"{title}: each setting",
        xlabel="Median scaled MSE, real table",
        ylabel="Median scaled MSE, twins",
    )


def _plot_gains(panel: Axes, gains: pd.DataFrame, title: str) -> None:
    """Plot one point for each variable and setting."""
    panel.plot(
        gains["real"], gains["twin"], ".", ms=3, color=style.BLUE, alpha=0.4, mew=0, rasterized=True
    )
    panel.set(
        title=f"{title}: each variable and setting",
        xlabel="Gain over the mean, real table",
        ylabel="Gain over the mean, twins",
    )
    if gains.empty:
        panel.text(
            0.5, 0.8, "No variable is scored in both", ha="center", transform=panel.transAxes
        )


def _add_identity_line(panel: Axes) -> None:
    """Add the line y = x, and give both axes the same limits."""
    limits = np.append(panel.get_xlim(), panel.get_ylim())
    panel.axline((0, 0), slope=1, color=style.GREY, lw=0.7, zorder=0)
    panel.set(xlim=(limits.min(), limits.max()), ylim=(limits.min(), limits.max()))
