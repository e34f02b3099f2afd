"""Imputation accuracy against CPU time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from blockmiss.report.figures import style
from blockmiss.studies.simulation.labels import MEASURE_LABELS, format_candidate_label
from blockmiss.studies.simulation.summary import ORACLE_METHOD

_MIN_SECONDS = 1e-3  # a time of 0 has no position on the log axis


def plot_cost(summary: pd.DataFrame) -> Figure:
    """Plot each candidate's score on all missing cells under the first mechanism in `summary`.

    The score is the MSE, or balanced accuracy if no variable is continuous.
    """
    rows = summary[(summary["cells"] == "all") & (summary["method"] != ORACLE_METHOD)]
    rows = rows[rows["mechanism"] == rows["mechanism"].iloc[0]]
    measure = "mse" if (rows["measure"] == "mse").any() else "balanced_accuracy"
    rows = rows[rows["measure"] == measure].fillna({"setting": ""})
    rows = rows.assign(seconds=rows["core_seconds"].clip(_MIN_SECONDS))
    figure, axes = style.create_panels(rows["cluster"].nunique(), max_columns=2, row_height=2.7)
    for panel, (cluster, cluster_rows) in zip(axes, rows.groupby("cluster"), strict=True):
        for row in cluster_rows.to_dict("records"):
            colour = style.get_method_colour(row["method"], row["setting"])
            error = 2 * np.nan_to_num(row["score_mcse"])
            panel.errorbar(row["seconds"], row["score"], error, fmt="o", ms=4, lw=0.7, color=colour)
        panel.set(xscale="log", title=f"Cluster {cluster}", xlabel="Core-seconds a twin")
        panel.set_ylabel(MEASURE_LABELS[measure])
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
        _label_points(panel, cluster_rows)
    return figure


def _label_points(panel: Axes, rows: pd.DataFrame) -> None:
    """Label `rows` to the right of `panel`, sorted by score and evenly spaced to avoid overlap."""
    sorted_rows = rows.sort_values("score").to_dict("records")
    label_positions = np.linspace(0.02, 0.98, len(sorted_rows))
    for row, label_position in zip(sorted_rows, label_positions, strict=True):
        colour = style.get_method_colour(row["method"], row["setting"])
        panel.annotate(
            style.truncate_text(format_candidate_label(row["method"], row["setting"]), 32),
            (row["seconds"], row["score"]),
            (1.08, label_position),
            textcoords="axes fraction",
            va="center",
            fontsize=6,
            arrowprops={"arrowstyle": "-", "lw": 0.4, "color": colour, "relpos": (0, 0.5)},
        )
