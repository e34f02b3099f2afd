"""Figure 7: the distribution of the variables' scores under each method, over all replicates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from blockmiss.report.figures import style
from blockmiss.studies.simulation.labels import MECHANISM_LABELS, format_candidate_label
from blockmiss.studies.simulation.summary import CANDIDATE_KEYS, ORACLE_METHOD, assign_measures

_AXIS_LABELS = {"mse": "MSE (continuous)", "balanced_accuracy": "Balanced accuracy\n(binary)"}
_TRIM_QUANTILES = (0.01, 0.99)  # untrimmed, a few outliers would compress every violin
_MSE_AXIS_LIMIT = 2.0  # twice the MSE of mean imputation; larger values are outliers too
_MEDIAN_STYLE: dict[str, Any] = {
    "ms": 2.6,
    "mfc": "white",
    "mec": style.NEAR_BLACK,
    "mew": 0.6,
    "zorder": 4,
}


def plot_violins(scores: pd.DataFrame) -> Figure:
    """Plot one row of panels for each cluster, and one column for each measure and mechanism.

    `scores` must have a single value in its `cells` column.
    """
    scores = assign_measures(scores).dropna(subset="value")
    candidates = scores[CANDIDATE_KEYS].drop_duplicates().itertuples(index=False, name=None)
    positions = {candidate: position for position, candidate in enumerate(candidates)}
    clusters = sorted(scores["cluster"].unique())
    measures = [measure for measure in _AXIS_LABELS if (scores["measure"] == measure).any()]
    mechanisms = [name for name in MECHANISM_LABELS if (scores["mechanism"] == name).any()]

    column_count = len(measures) * len(mechanisms)
    figure, axes = style.create_panels(
        len(clusters) * column_count,
        max_columns=column_count,
        row_height=0.85 + 0.19 * len(positions),
        sharey=True,
    )
    grid = np.reshape(np.array(axes), (len(clusters), len(measures), len(mechanisms)))
    for (cluster, measure), rows in scores.groupby(["cluster", "measure"]):
        lower_limit, upper_limit = _compute_axis_limits(rows)
        margin = 0.04 * (upper_limit - lower_limit) or 0.05
        for mechanism, mechanism_rows in rows.groupby("mechanism"):
            panel = grid[
                clusters.index(cluster), measures.index(measure), mechanisms.index(mechanism)
            ]
            _plot_candidates(
                panel, mechanism_rows, positions, upper_limit, lower_is_better=measure == "mse"
            )
            panel.set(
                title=f"Cluster {cluster}, {MECHANISM_LABELS[str(mechanism)]}",
                xlabel=_AXIS_LABELS[str(measure)],
                xlim=(lower_limit - margin, upper_limit + margin),
            )
    labels = [style.truncate_text(format_candidate_label(*candidate)) for candidate in positions]
    for panel in axes:
        _format_panel(panel, labels)
    _add_legend(figure)
    return figure


def _compute_axis_limits(rows: pd.DataFrame) -> tuple[float, float]:
    """Return the x limits that all mechanisms share, for `rows` of one cluster and measure."""
    groups = rows.groupby(["mechanism", *CANDIDATE_KEYS])["value"]
    quantiles = groups.quantile(list(_TRIM_QUANTILES))
    outlier_threshold = max(_MSE_AXIS_LIMIT, 2 * rows["value"].median())
    return quantiles.min(), min(quantiles.max(), outlier_threshold)


def _plot_candidates(
    panel: Axes,
    rows: pd.DataFrame,
    positions: dict[tuple[str, str], int],
    upper_limit: float,
    lower_is_better: bool,
) -> None:
    """Plot each candidate's violin and quartiles. `positions` maps (method, setting) to y."""
    ranked_medians = []
    for (method, setting), values in rows.groupby(CANDIDATE_KEYS)["value"]:
        position = positions[method, setting]
        minimum, maximum = values.quantile(list(_TRIM_QUANTILES))
        lower_quartile, median, upper_quartile = values.quantile([0.25, 0.5, 0.75])
        trimmed_values = values[values.between(minimum, min(maximum, upper_limit))]
        _plot_violin(panel, trimmed_values, position, style.get_method_colour(method, setting))
        panel.plot(
            [lower_quartile, upper_quartile],
            [position, position],
            color=style.NEAR_BLACK,
            lw=0.9,
            zorder=3,
        )
        marker = "o" if median <= upper_limit else ">"
        panel.plot(min(median, upper_limit), position, marker, **_MEDIAN_STYLE)
        if method != ORACLE_METHOD:
            ranked_medians.append(median)
    best_median = min(ranked_medians) if lower_is_better else max(ranked_medians)
    panel.axvline(best_median, color=style.RED, lw=0.9, zorder=2)
    constant_prediction_score = 1.0 if lower_is_better else 0.5
    panel.axvline(constant_prediction_score, color=style.GREY, lw=0.5, ls=":", zorder=1)
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2.5, 5, 10]))


def _plot_violin(panel: Axes, values: pd.Series, position: int, colour: str) -> None:
    """Plot the density of `values`. A density estimate needs two distinct values."""
    if values.nunique() < 2:
        return
    artists = panel.violinplot(
        values, [position], orientation="horizontal", widths=0.8, points=60, showextrema=False
    )
    setp(artists["bodies"], facecolor=colour, edgecolor=style.NEAR_BLACK, linewidth=0.3, alpha=1)


def _format_panel(panel: Axes, candidate_labels: list[str]) -> None:
    """Label the y axis, and remove the x ticks and spines if `panel` is empty."""
    panel.set_yticks(range(len(candidate_labels)), candidate_labels)
    panel.set(ylim=(len(candidate_labels) - 0.4, -0.6), ylabel="")
    panel.tick_params(axis="y", length=0)
    if not panel.lines:
        panel.set_xticks([])
        panel.spines[:].set_visible(False)


def _add_legend(figure: Figure) -> None:
    handles = [
        Line2D([], [], color=style.RED, lw=1, label="Best median"),
        Line2D(
            [],
            [],
            color=style.NEAR_BLACK,
            lw=1,
            marker="o",
            ms=3,
            mfc="white",
            label="Median and quartiles",
        ),
        Line2D([], [], color=style.GREY, lw=0.8, ls=":", label="Nothing learned"),
        Line2D([], [], ls="", label="Tails are cut at the 1st and 99th percentiles"),
    ]
    figure.legend(handles=handles, loc="outside upper right", ncols=4)
